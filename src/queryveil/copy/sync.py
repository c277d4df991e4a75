"""Comparing a copy with its store, and bringing it up to date."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from queryveil.copy.fitting import (
    FOR_A_NEW_PARTIAL_COPY,
    all_rows,
    holding,
    refuse_a_cut,
    whole_batches,
    write_copy,
)
from queryveil.copy.keeper import Kept, Unavailable
from queryveil.copy.profile import DEFAULT_MAX_AGE, CopyProfile
from queryveil.core.limits import spell_duration
from queryveil.errors import ProfileError
from queryveil.fitting.access import Access
from queryveil.fitting.context import ContextBuilder
from queryveil.fitting.mode import Synced
from queryveil.models.alignment import NoAlignment
from queryveil.snapshot.delta import Delta, refuse_mass_removal
from queryveil.snapshot.drift import ModelTest
from queryveil.snapshot.manifest import RowManifest
from queryveil.snapshot.reading import Reading
from queryveil.types import Matrix, Rows

_CANARIES = 1024


@dataclass(frozen=True)
class PreviousCopy:
    """A copy as it is before a reading, which is compared with it."""

    profile: CopyProfile
    kept: Kept

    @classmethod
    def if_readable(cls, profile: CopyProfile) -> "PreviousCopy | None":
        try:
            (kept := profile.keeper.open()).verify()
        except Unavailable:
            raise
        except ProfileError:
            return None
        return cls(profile, kept)

    def row_hashes(self) -> Sequence[tuple[str, int]]:
        return self.kept.row_hashes()

    def take(self, positions: Sequence[int]) -> Rows:
        rows = self.kept.take(positions)
        if self.kept.reembedded and rows.vectors is not None:
            return replace(rows, vectors=self.profile.alignment.apply(rows.texts, rows.vectors))
        return rows

    @cached_property
    def known(self) -> set[int]:
        """The hashes of the rows that it holds, and of those that it left out."""
        return {row_hash for _, row_hash in self.row_hashes()}.union(self.kept.passed or ())

    def model_test(self, reading: Reading) -> ModelTest | None:
        """Watching `reading`. None where the copy's vectors are its own, so that the store's model is no matter."""
        if self.kept.reembedded:
            return None
        listed = self.row_hashes()
        places = range(0, len(listed), 1 + len(listed) // _CANARIES)

        def earlier(ids: Sequence[str]) -> Matrix:
            wanted = set(ids)
            return np.asarray(self.take([at for at, (id_, _) in enumerate(listed) if id_ in wanted]).vectors)

        test = ModelTest(
            self.take(places),
            self.profile.info.metric,
            self.profile.own_model(),
            known=self.known,
            hashes=[listed[at][1] for at in places],
            earlier=earlier,
        )
        reading.watchers.append(test.see)
        return test

    def delta(self, access: Access, *, force: bool) -> Delta:
        reading, known, settings = access.reading(), self.known, self.profile.copy
        reading.gives_vectors = not self.kept.reembedded
        reading.likely_dimension = self.profile.encoder.dimension
        crawl = partial(access.crawl, self.profile, tuple(settings.texts))
        batches = whole_batches(reading, reading.batches(crawl, known), access.budget, settings.partial)
        return Delta(reading, batches, self, known, model=self.model_test(reading), force=force)


def sync_copy(profile: CopyProfile, access: Access, *, rebuild: bool, upgrade: bool, force: bool) -> Synced:
    if upgrade:
        # An earlier release may have kept a row's content under another version, and set no age limit.
        expiring = replace(profile, copy=replace(profile.copy, max_age=DEFAULT_MAX_AGE))
        synced = _write_again(expiring, access, rebuild, force)
        expires = (
            f"From now on the copy expires {spell_duration(DEFAULT_MAX_AGE)} after each sync. To change that, run "
            "fit with --max-age DURATION or --max-age never."
        )
        return replace(synced, notes=[*synced.notes, expires])
    if rebuild:
        return _write_again(profile, access, rebuild, force)
    previous = PreviousCopy(profile, profile.keeper.open())
    delta = previous.delta(access, force=force)
    return _synced(profile.keeper.write_next(delta, previous.kept), previous, delta)


def _write_again(profile: CopyProfile, access: Access, rebuild: bool, force: bool) -> Synced:
    """This is also how a damaged copy is mended, which leaves only the profile to compare the reading with."""
    assert profile.folder is not None
    previous, reading, settings = PreviousCopy.if_readable(profile), access.reading(), profile.copy
    test: ModelTest | None
    if previous is None:
        test = ModelTest(Rows.join([]), profile.info.metric, profile.own_model())
        reading.watchers.append(test.see)
    else:
        test = previous.model_test(reading)
    builder = ContextBuilder.again(profile, access, reading, will_search=False, rebuild=rebuild)
    rows = builder.read(FOR_A_NEW_PARTIAL_COPY if settings.partial else 1)
    refuse_a_cut(reading, access.budget, settings.partial)
    if test is not None:
        test.refuse_another(reading.present)
    if previous is None and reading.complete:
        refuse_mass_removal((profile.info.rows or 0) - len(reading.present), profile.info.rows or 0, force)

    new = profile.keeper.for_rebuild()
    if previous is not None and not reading.present:  # nothing to learn from, but rows to give up
        delta = Delta(reading, (), previous, force=force)
        kept = new.keeper.write_next(delta, previous.kept, anew=True)
        new.save(profile.folder)
        notes = ["The alignment was kept, since no row is left to learn another from."]
        notes *= rebuild and not isinstance(profile.alignment, NoAlignment)
        return _synced(kept, previous, delta, *notes)
    context = builder.build(rows)
    new = replace(new, **context.profile_fields())
    delta = Delta(*all_rows(new, context), previous, force=force)
    done, kept = write_copy(new, context, delta, None if previous is None else previous.kept)
    done.profile.save(profile.folder)
    return _synced(kept, previous, delta, *done.notices, done.recall_note())


def _synced(kept: Kept, previous: PreviousCopy | None, delta: Delta, *more: str) -> Synced:
    now = RowManifest.of(kept.row_hashes())
    notes = [f"The copy holds {holding(len(now), delta.reading)}.", *more]
    if delta.unconfirmed:
        notes.append(f"{len(delta.unconfirmed):,} rows were neither met nor shown to be gone, so they stay.")
    changes = None if previous is None else now.since(RowManifest.of(previous.row_hashes()))
    return Synced(changes, delta.reading, notes)
