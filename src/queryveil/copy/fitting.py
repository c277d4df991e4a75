"""Fitting the copy mode, which is to write the copy."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from queryveil.copy.folder import OTHER_WAYS
from queryveil.copy.keeper import Kept, Sample
from queryveil.copy.profile import DEFAULT_MAX_AGE, CopyProfile, CopySettings
from queryveil.copy.segments.directory import new_name
from queryveil.core.limits import is_word, parse_duration, parse_size, spell_duration
from queryveil.core.progress import disclose
from queryveil.errors import InputError
from queryveil.fitting.context import ContextBuilder, FitContext
from queryveil.fitting.mode import Fitted, Fitting, cost_of_the_limit
from queryveil.fitting.precision import AUTO
from queryveil.fitting.previous import PreviousProfile
from queryveil.fitting.recall import TOP, BestSoFar, PublicQueries, share_found
from queryveil.fitting.settings import FitSettings
from queryveil.models.encoders.bulk import embed_rows
from queryveil.snapshot import NEARLY_ALL, Snapshot
from queryveil.snapshot.budget import Budget, Spent, size_of
from queryveil.snapshot.delta import Delta
from queryveil.snapshot.reading import Batch, Reading
from queryveil.snapshot.sampling import MOST_ROWS, batches_of
from queryveil.types import Queries, Rows

_MOST_TEXTS = 2000
_LONGEST_TEXT = 1000  # characters
# Shares of the budget. A sync of a partial copy must meet all the rows that it holds, or look the others up.
FOR_A_NEW_PARTIAL_COPY, _FOR_A_PARTIAL_SYNC = 0.7, 0.85


class CopyFitting(Fitting):
    flags = ("max_age", "keep_in")
    default_precision = AUTO
    searches_the_store = False

    def __init__(self, settings: FitSettings, previous: PreviousProfile | None) -> None:
        super().__init__(settings, previous)
        whole = is_word(settings.keep, "all")
        self._size = None if whole else parse_size("--keep", settings.keep, "all, none, or ")
        self._max_age: float | None = DEFAULT_MAX_AGE
        if is_word(settings.max_age, "never", "inf"):
            self._max_age = None
        elif settings.max_age is not None:
            self._max_age = parse_duration("--max-age", settings.max_age, "never, ")
            if not self._max_age:
                raise InputError(
                    "--max-age 0 would refuse every search: to set no limit, pass --max-age never"
                )
        self._cluster = None if is_word(settings.keep_in, "none") else settings.keep_in
        if self._cluster is not None and self._size is not None:
            raise InputError(
                "--keep SIZE is a limit on the profile's folder, and a cluster's size cannot be held to one: pass "
                "--keep all, with --filter to copy fewer rows, or --keep-in none"
            )
        before = None if previous is None else previous.outlines.get("copy")
        self._replaced = None if before is None else before.settings["name"]
        self._previous_texts: list[str] = []
        if self._size is not None and not settings.texts:
            if previous is not None and "keep" in previous.settings:
                self._previous_texts = list(CopySettings.load(previous.part("copy")).texts)
            if not self._previous_texts:
                raise InputError(
                    "--keep SIZE needs --texts: public texts on your subject, to choose the rows by"
                )

    def resume_seconds(self) -> float:
        """A copy is as old as the first reply that it was made from, and must not be born nearly expired."""
        return min(super().resume_seconds(), (self._max_age or np.inf) / 2)

    def plan_reading(self, builder: ContextBuilder) -> float:
        sample, rows = builder.sample, builder.info.rows
        planned = CopySettings(new_name(), self._size, cluster=self._cluster)
        planned.keeper().prepare(planned, self.settings, self._replaced, sample, builder.info)
        if len(sample) and rows and not self.settings.force:
            unread = (2 if rows > MOST_ROWS else 1) * rows - len(sample)  # a large store is sampled first
            requests, size = unread // builder.rows_a_request, unread * size_of(sample) / len(sample)
            if flag := builder.budget.short_of(requests, size):
                raise _over_budget(flag)
        return FOR_A_NEW_PARTIAL_COPY if self.settings.force else 1

    def check_reading(self, builder: ContextBuilder) -> None:
        refuse_a_cut(builder.reading, builder.budget, self.settings.force)

    def fit(self, context: FitContext, shared: dict[str, Any]) -> Fitted:
        texts = list(dict.fromkeys(text[:_LONGEST_TEXT] for text in context.texts or self._previous_texts))
        texts = texts[:: 1 + len(texts) // _MOST_TEXTS] if self._size is not None else []
        partial = self.settings.force and context.budget.limited
        profile = CopyProfile(
            **shared, copy=CopySettings(new_name(), self._size, texts, self._max_age, partial, self._cluster)
        )
        disclose(
            f"Writing a copy of the store's rows to {profile.keeper.wording().place}. Check that your licence or "
            "contract allows one."
        )
        return write_copy(profile, context, Delta(*all_rows(profile, context)))[0]


def all_rows(profile: CopyProfile, context: FitContext) -> tuple[Reading, Iterable[Batch]]:
    """Those at hand, unless they are a sample: the store is then read again."""
    if not context.snapshot.sampled:
        return context.reading, batches_of(context.snapshot)
    reading = context.reading.again()
    return reading, whole_batches(
        reading, reading.batches(context.crawl), context.budget, profile.copy.partial
    )


def whole_batches(
    reading: Reading, batches: Iterable[Batch], budget: Budget, partial: bool
) -> Iterator[Batch]:
    with budget.only(_FOR_A_PARTIAL_SYNC if partial else 1):
        yield from batches
    refuse_a_cut(reading, budget, partial)


def refuse_a_cut(reading: Reading, budget: Budget, partial: bool) -> None:
    """Unless the user has accepted a `partial` copy."""
    if reading.cut and not partial:
        raise _over_budget(budget.stopped_by)


def write_copy(
    profile: CopyProfile, context: FitContext, delta: Delta, old: Kept | None = None
) -> tuple[Fitted, Kept]:
    """A new copy, with its recall measured."""
    snapshot, known, reading, settings = context.snapshot, context.known_rows(), delta.reading, profile.copy
    best = BestSoFar(context.chosen.exact, snapshot.metric)
    if snapshot.sampled:
        reading.watchers = [*reading.watchers, best.see]
    vectors = snapshot.vectors
    if snapshot.reembedded:  # the copy ranks in the local model's space, as a client does fetched rows
        vectors = embed_rows(profile.encoder, snapshot.rows.texts, known)
    kept = profile.keeper.write_new(delta, Sample(vectors, snapshot.metric, snapshot.reembedded, known), old)

    judged = Snapshot(best.rows, snapshot.metric) if len(best.rows) else snapshot
    store = context.backend, context.info, judged
    queries = PublicQueries.of(context.test_texts, context.chosen.exact, *store, frugal=True)
    recall, held = _recall(profile, queries, snapshot.reembedded), kept.count()
    unknown = "" if queries.known else "the store is too large to hold"
    if (unknown and context.partly_read) or (not unknown and (reading.coverage or 0) < NEARLY_ALL):
        unknown = "part of the store was not read"
    measured = f"{recall:.2f} of the store's top 10 is the copy's, over {len(queries.texts)} test queries"
    wording = profile.keeper.wording()
    expires = "never" if settings.max_age is None else f"{spell_duration(settings.max_age)} after each sync"
    table = {
        "Sends": wording.sends,
        "Recall": f"not known: {unknown}" if unknown else measured,
        "Holds": f"{holding(held, reading)}, {wording.holds}outside the store's access control",
        "Expires": expires,
    }
    profile = replace(
        profile,
        recall=recall,
        info=replace(profile.info, rows=len(reading.present) if reading.complete else None),
        copy=replace(settings, partial=settings.partial and reading.cut),
    )
    fitted = Fitted(
        profile,
        table,
        recall_known=not unknown,
        notices=[cost_of_the_limit(context, "are not in the copy, and no search finds them")],
        caveats=[*kept.caveats, "" if reading.complete else _CRAWLED, wording.caveat],
    )
    return fitted, kept


_CRAWLED = (
    "The copy holds the rows that the reading turned up, which may not be all. A row that a later sync does "
    "not meet is removed only if a search for that very row shows it to be gone."
)


def holding(held: int, reading: Reading) -> str:
    if not reading.complete:
        found = f"about {reading.coverage:.1%}" if reading.coverage else "not known"
        return f"{held:,} rows (the share of the store that was read is {found})"
    rows = len(reading.present)
    return f"all {held:,} rows" if held >= rows else f"{held:,} of the store's {rows:,} rows"


def _over_budget(flag: str) -> Spent:
    return Spent(
        f"{flag} allows too little to read the whole store, so nothing was written. Run fit with more, or with "
        f"--force to keep the rows that it does allow; or {OTHER_WAYS}"
    )


def _recall(profile: CopyProfile, test: PublicQueries, reembedded: bool) -> float:
    """By the path that a search takes."""
    queries = profile.encode(test.texts) if reembedded else Queries(list(test.texts), test.exact, test.exact)
    with closing(profile.keeper.trial_source()) as source:
        pages = source.answer(queries, replace(profile.ranking(1, "vector"), k=TOP))
    shares = []
    for best, (hits, *_), vector in zip(test.best, pages, test.exact, strict=True):
        got = Rows([hit.id for hit in hits], [hit.text for hit in hits], [{}] * len(hits), None)
        shares.append(share_found(best, got, vector, profile.info.metric))
    return float(np.mean(shares)) * test.met
