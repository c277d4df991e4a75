"""What `fit`, `sync` and `check` ask of a mode, and what it gives back for their reports."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from queryveil.fitting.context import ContextBuilder, FitContext
from queryveil.fitting.previous import PreviousProfile
from queryveil.fitting.settings import FitSettings
from queryveil.profile import Profile
from queryveil.snapshot.manifest import Changes
from queryveil.snapshot.reading import Reading
from queryveil.stores.base import Backend, StoreInfo

ANOTHER_MODEL = "Searches may give wrong rows. Run fit again, with --new-anchors if the model changed."


@dataclass(frozen=True)
class Fitted:
    """A profile that is ready to save, with what was measured on it."""

    profile: Profile
    table: dict[str, str]  # the report's lines, by label
    recall_known: bool
    bits: int | None = 0  # the most that a search reveals; None where there is no limit
    bytes_per_search: int = 0
    rows_reached: float | None = None
    choices: Sequence[str] = ()  # what was decided, shown above the table
    notices: Sequence[str] = ()  # shown below it, even in the brief report
    caveats: Sequence[str] = ()  # shown only in the full report

    def recall_note(self) -> str:
        """The table's line, for `sync`'s report."""
        return f"Recall: {self.table['Recall']}."


class Fitting(ABC):
    """One run of `fit` in one mode. `fit` calls the methods in the order in which they stand here."""

    flags: ClassVar[tuple[str, ...]]  # the settings that it uses, and that another mode or guard may not
    searches_the_store: ClassVar[bool]
    default_fetch: ClassVar[int] = 100
    default_precision: ClassVar[str] = "float32"

    def __init__(self, settings: FitSettings, previous: PreviousProfile | None) -> None:
        """Runs before the store is touched, so it is the place to refuse a bad setting."""
        self.settings, self.fetch = settings, settings.fetch or self.default_fetch

    def resume_seconds(self) -> float:
        """How long ago a stopped run may have begun, for its crawl to be resumed."""
        return 24 * 3600

    def check_store(self, backend: Backend, info: StoreInfo) -> None:  # noqa: B027 - any store can be copied
        """Refuse a store that cannot be asked in the way that this mode needs."""

    @abstractmethod
    def plan_reading(self, builder: ContextBuilder) -> float:
        """The share of the budget that the reading may take. It is the last moment to refuse at little cost."""

    def check_reading(self, builder: ContextBuilder) -> None:  # noqa: B027 - a guard makes do with a part
        """Refuse a reading that the budget cut short."""

    @abstractmethod
    def fit(self, context: FitContext, shared: dict[str, Any]) -> Fitted:
        """`shared` holds the fields that a profile of either mode has."""


def cost_of_the_limit(context: FitContext, consequence: str) -> str:
    """What to tell the user if the budget ended the reading. `consequence` is what becomes of the other rows."""
    if not context.cut_by:
        return ""
    met = context.snapshot.coverage
    rest = "The rows" if met is None else f"The {1 - met:.1%} of the rows"
    return f"{context.cut_by} ended the reading early, which costs quality. {rest} that were not read {consequence}."


@dataclass(frozen=True)
class Synced:
    changes: Changes | None  # None where they cannot be known
    reading: Reading | None  # None if a list of the rows' versions showed no change
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class CheckFinding:
    name: Literal["size", "vectors", "recall", "rows"]
    status: Literal["ok", "changed", "unknown"]
    detail: str


@dataclass(frozen=True)
class RowCounts:
    """None is not known. `out_of_reach` counts the rows that no anchor fetches."""

    new: int | None = None
    changed: int | None = None
    gone: int | None = None
    out_of_reach: int | None = None
    fresh_out_of_reach: int | None = None  # those of them that are new or changed

    def describe(self, *, whole: bool) -> str:
        """`whole` is whether every row of the store was compared."""
        named = {"new": self.new, "changed": self.changed, "gone": self.gone}
        named["out of every anchor's reach"] = self.out_of_reach
        words = ", ".join(f"{count:,} {name}" for name, count in named.items() if count is not None)
        if self.fresh_out_of_reach:
            words += f" ({self.fresh_out_of_reach:,} of them new or changed)"
        return words if whole else f"{words}, among the rows that searching met"


@dataclass(frozen=True)
class CheckReport:
    """What `check` found. `ok` is False if anything has changed; `str()` gives it in plain words."""

    findings: list[CheckFinding]
    rows: RowCounts = field(default_factory=RowCounts)
    advice: str = "Run sync."  # if it is not `ok`

    @property
    def ok(self) -> bool:
        return all(finding.status != "changed" for finding in self.findings)

    def __str__(self) -> str:
        lines = [f"{each.name:<8} {each.status:<8} {each.detail}" for each in self.findings]
        return "\n".join([*lines, "The profile still fits the store." if self.ok else self.advice])
