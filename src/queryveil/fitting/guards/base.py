"""What `fit` needs from a guard's fitting."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from queryveil.fitting.earlier import Earlier
from queryveil.fitting.settings import FitSettings
from queryveil.fitting.survey import Survey
from queryveil.guards import Guard


@dataclass(frozen=True)
class FittedGuard:
    """A guard, with its lines in the report."""

    guard: Guard
    sends: str  # completes "A search sends …"
    choices: Sequence[str] = ()  # what was decided, shown above the table
    caveats: Sequence[str] = ()  # shown below it
    recall_goal: float | None = None
    rows_reached: float | None = None


class GuardFitting(ABC):
    """A guard's flags, their checks, and how it is learned."""

    flags: ClassVar[tuple[str, ...]] = ()  # fields of `FitSettings` that another guard may ignore
    default_fetch: ClassVar[int] = 100
    default_withhold: ClassVar[str] = "declared"

    def __init__(self, settings: FitSettings, earlier: Earlier | None) -> None:
        """Runs before the store is touched, so it is the place to refuse a bad flag."""
        self.settings = settings

    @abstractmethod
    def fit(self, found: Survey) -> FittedGuard: ...

    @classmethod
    def kept_with_guard(cls, given: FitSettings) -> tuple[str, ...]:
        """The settings that go with what this fitting keeps of an earlier guard, even under `--store`."""
        return ()

    @classmethod
    def infer(cls, earlier: Earlier) -> dict[str, Any]:
        """The flags that a profile which does not record them must have been fitted with."""
        flags = {k: v for k, v in earlier.outlines["guard"].settings.items() if k in cls.flags}
        fetch, cap = earlier.manifest["fetch"], earlier.manifest["info"]["max_rows"]
        return flags if fetch in (cls.default_fetch, cap) else flags | {"fetch": fetch}
