"""The anchor guard's part in `fit` and `sync`, and the sentences in which they report its table."""

import math

from queryveil.core.progress import disclose
from queryveil.errors import InputError, ProfileError
from queryveil.fitting.precision import AUTO
from queryveil.fitting.previous import PreviousProfile
from queryveil.fitting.settings import FitSettings
from queryveil.live.anchor.choosing import (
    ASK_FOR_NEW_TABLE,
    DEFAULT_MOST_BITS,
    MOST_BITS_SEARCHED,
    TableChoice,
    for_sync,
    held_to,
    keep,
    train,
)
from queryveil.live.anchor.cover import saved_covers
from queryveil.live.anchor.cover_training import CoverTrainer
from queryveil.live.anchor.training import AnchorTrainer, Table
from queryveil.live.context import LiveContext
from queryveil.live.fitting import FittedGuard, GuardFitting
from queryveil.live.guards import AnchorGuard
from queryveil.live.profile import LiveProfile


class AnchorFitting(GuardFitting):
    flags = (*GuardFitting.flags, "bits", "recall", "new_anchors")
    default_fetch = 1000
    default_withhold = "auto"
    default_precision = AUTO
    serves_text = True

    def __init__(self, settings: FitSettings, previous: PreviousProfile | None) -> None:
        super().__init__(settings, previous)
        self._kept = None if previous is None else _table_to_keep(settings, previous)

    def covers_to_send(self) -> int:
        bits, recall = self.settings.bits, self.settings.recall
        if self._kept is not None:
            return len(self._kept[0])
        if bits is not None and recall is None:
            return 1 << bits
        most = bits or (DEFAULT_MOST_BITS if recall is None else MOST_BITS_SEARCHED)
        return 2 << most  # several tables are tried

    def fit_guard(self, context: LiveContext) -> FittedGuard:
        settings = self.settings
        trainer = _trainer(context, settings.seed)
        if self._kept is None:
            choice = train(trainer, context, settings.bits, settings.recall)
        else:
            choice = keep(trainer, context, *self._kept, settings.recall)
        if choice.missed is not None and settings.recall is not None:
            remedy = ": raise --fetch or lower --recall" if choice.origin == "searched" else ""
            raise InputError(f"{_shortfall(choice)}{remedy}; nothing was written")
        return _described(choice, trainer, context)

    @classmethod
    def refresh(cls, profile: LiveProfile, context: LiveContext, new_anchors: bool) -> FittedGuard:
        assert isinstance(profile.guard, AnchorGuard)
        trainer = _trainer(context, profile.fit_settings.get("seed", 0))
        goal = held_to(profile.recall) if profile.recall_goal is None else profile.recall_goal
        choice = for_sync(trainer, context, profile.guard.payloads, goal, new_anchors)
        return _described(choice, trainer, context)

    @classmethod
    def kept_with_guard(cls, given: FitSettings) -> tuple[str, ...]:
        return () if given.new_anchors else ("fetch",)  # a table is trained for its fetch


def _trainer(context: LiveContext, seed: int) -> AnchorTrainer:
    if context.info.takes_text:
        return CoverTrainer(context, seed)
    return AnchorTrainer(context.snapshot, context.counts, context.embedder, seed)


def _table_to_keep(settings: FitSettings, previous: PreviousProfile) -> tuple[Table, float] | None:
    """The previous table and the recall that it is held to. Other `--bits` are a request for a new one."""
    if settings.new_anchors or previous.settings.get("guard") != AnchorGuard.kind:
        return None
    try:
        saved = previous.part("guard")
    except ProfileError as error:
        raise ProfileError(f"{error}; to replace it and its anchors, pass --new-anchors") from None
    table: Table = saved_covers(saved) or saved.arrays["table"]
    # A table may be smaller than its --bits allowed, so the same --bits never ask for another.
    if settings.bits not in (None, previous.settings.get("bits"), math.log2(len(table))):
        disclose("Other --bits need a new anchor table: a query repeated under it reveals new bits.")
        return None
    goal = previous.manifest.get("recall_goal")
    return table, held_to(previous.manifest["recall"]) if goal is None else goal


def _described(choice: TableChoice, trainer: AnchorTrainer, context: LiveContext) -> FittedGuard:
    guard, snapshot = choice.guard, context.snapshot
    coverage = trainer.coverage(guard, context.fetch_in_snapshot)
    # A table is trained for the rows at hand, so the rest of the store counts as not fetched.
    share = coverage.share * (snapshot.coverage or 0) if snapshot.nearly_whole else None
    caveats = []
    if context.fetch_in_snapshot < len(snapshot):
        caveats.append(
            "The test queries are cut from the store's rows; one that it cannot answer gets less recall."
        )
    if share is None:
        caveats.append(
            "Coverage: not known. The anchors were made for the rows at hand, and may miss many others."
        )
    elif share < 1:
        shown = min(share, 0.999)  # never rounded up to all
        caveats.append(f"Coverage: some anchor fetches {shown:.1%} of the rows; no search finds the others.")
    if guard.bits:
        are = "are" if guard.sends_text else "stand nearest to"
        caveats.append(f"The narrowest anchors, and so the most telling, {are}:")
        caveats += [f"- {' | '.join(titles)}" for titles in coverage.narrowest]
    what = "cover text" if guard.sends_text else "vector"
    return FittedGuard(
        guard,
        f"one of {len(guard.table):,} fixed {what}s" if guard.bits else f"the same {what} every time",
        choices=[_origin(choice)],
        caveats=caveats,
        notices=[_notice(choice)],
        recall_goal=choice.goal,
        rows_reached=share,
    )


def _origin(choice: TableChoice) -> str:
    bits = choice.guard.bits
    match choice.origin:
        case "too few rows":
            return f"The store has too few rows for {choice.most_bits} bits, so {bits} are used."
        case "over budget":
            return f"The limits leave room for the cover texts of only {bits} bits, which costs recall."
        case "searched" if choice.missed is None:
            return f"The fewest bits found to reach recall {choice.goal}: {bits}."
        case "kept":
            return "The earlier profile's anchor table was kept; --new-anchors trains another."
        case "synced":
            return "The anchor table was kept."
        case "retrained":
            return "A new anchor table was trained. That counts as a refit: a query repeated under it reveals new bits."
        case _:
            return ""


def _shortfall(choice: TableChoice) -> str:
    if choice.origin == "searched":
        best = f"{choice.guard.bits} bits reach {choice.recall:.3f}"
        return f"no table of up to {choice.most_bits} bits reaches recall {choice.missed} ({best})"
    return (
        f"the profile's anchors reach recall {choice.recall:.3f} and miss the goal of {choice.missed}: "
        f"{ASK_FOR_NEW_TABLE}, raise --fetch, or accept less with --recall"
    )


def _notice(choice: TableChoice) -> str:
    if choice.missed is None:
        return ""
    if choice.origin == "searched":
        return f"Note: {_shortfall(choice)}. Raise --fetch, or allow more bits with --bits or --recall."
    return f"WARNING: {_shortfall(choice)}. Until then, check fails."
