"""Fitting the anchor guard."""

from contextlib import suppress
from typing import Any

from queryveil.core.limits import MAX_BITS, check_range
from queryveil.core.progress import disclose
from queryveil.errors import InputError, ProfileError
from queryveil.fitting.earlier import Earlier
from queryveil.fitting.guards.anchor.fitter import AnchorFitter, Spread
from queryveil.fitting.guards.anchor.goal import (
    DEFAULT_MOST_BITS,
    DEFAULT_RECALL,
    Choice,
    held_to,
    keep,
    keep_or_train,
    train,
)
from queryveil.fitting.guards.base import FittedGuard, GuardFitting
from queryveil.fitting.settings import FitSettings
from queryveil.fitting.survey import Survey
from queryveil.guards import AnchorGuard
from queryveil.profile import Profile
from queryveil.types import Matrix

__all__ = ["AnchorFitter", "Fitting"]


class Fitting(GuardFitting):
    flags = ("bits", "recall", "new_anchors")
    default_fetch = 1000
    default_withhold = "auto"

    def __init__(self, settings: FitSettings, earlier: Earlier | None) -> None:
        super().__init__(settings, earlier)
        if settings.bits is not None:
            check_range("bits", settings.bits, 0, MAX_BITS)
        if settings.recall is not None and not 0 < settings.recall <= 1:
            raise InputError(f"recall must be above 0 and at most 1, not {settings.recall}")
        self._kept = None if earlier is None else _table_to_keep(settings, earlier)

    def fit(self, found: Survey) -> FittedGuard:
        settings = self.settings
        fitter = AnchorFitter(found.snapshot, found.counts, found.embedder, settings.seed)
        if self._kept is None:
            choice = train(fitter, found, settings.bits, settings.recall)
        else:
            choice = keep(fitter, found, *self._kept, settings.recall)
        return _described(choice, fitter, found)

    @classmethod
    def refresh(cls, profile: Profile, found: Survey) -> FittedGuard:
        assert profile.guard.table is not None
        fitter = AnchorFitter(
            found.snapshot, found.counts, found.embedder, (profile.fit_settings or {}).get("seed", 0)
        )
        goal = held_to(profile.recall) if profile.recall_goal is None else profile.recall_goal
        return _described(keep_or_train(fitter, found, profile.guard.table, goal), fitter, found)

    @classmethod
    def kept_with_guard(cls, given: FitSettings) -> tuple[str, ...]:
        return () if given.new_anchors else ("fetch",)  # a table is trained for its fetch

    @classmethod
    def infer(cls, earlier: Earlier) -> dict[str, Any]:
        """Bits at which the default search would not have stopped were asked for."""
        flags = super().infer(earlier)
        with suppress(ProfileError):  # it is reported if the table is to be kept
            bits = (len(earlier.part("guard").arrays["table"]) - 1).bit_length()
            if bits > DEFAULT_MOST_BITS or earlier.manifest["recall"] < DEFAULT_RECALL:
                flags["bits"] = bits
        return flags


def _described(choice: Choice, fitter: AnchorFitter, found: Survey) -> FittedGuard:
    guard = choice.guard
    spread = fitter.spread(guard.table, found.fetch_in_snapshot)
    return FittedGuard(
        guard,
        f"one of {len(guard.table):,} fixed vectors" if guard.bits else "the same vector every time",
        choices=[choice.note],
        caveats=[choice.shortfall, *_caveats(guard, spread, found)],
        recall_goal=choice.goal,
        rows_reached=spread.reached,
    )


def _table_to_keep(settings: FitSettings, earlier: Earlier) -> tuple[Matrix, float] | None:
    """The earlier table and the recall that it is held to. Other `--bits` are a request for a new one."""
    if settings.new_anchors or earlier.outlines["guard"].kind != AnchorGuard.kind:
        return None
    try:
        table = earlier.part("guard").arrays["table"]
    except ProfileError as error:
        raise ProfileError(f"{error}; to replace it and its anchors, pass --new-anchors") from None
    if settings.bits is not None and "bits" not in settings.inherited and len(table) != 2**settings.bits:
        disclose("Other --bits need a new anchor table: a query repeated under it reveals new bits.")
        return None
    goal = earlier.manifest.get("recall_goal")
    return table, held_to(earlier.manifest["recall"]) if goal is None else goal


def _caveats(guard: AnchorGuard, spread: Spread, found: Survey) -> list[str]:
    lines = []
    if found.fetch_in_snapshot < len(found.snapshot):
        lines.append(
            "The test queries are cut from the store's rows; one that it cannot answer gets less recall."
        )
    if spread.reached < 1:
        rows = "rows" if found.snapshot.complete else "sampled rows"
        share = min(spread.reached, 0.999)  # never rounded up to all
        lines.append(f"Reach: some anchor fetches {share:.1%} of the {rows}; no search finds the others.")
    if guard.bits:
        lines.append("The narrowest anchors, and so the most telling, stand nearest to:")
        lines += [f"- {' | '.join(titles)}" for titles in spread.narrowest]
    return lines
