"""`sync`: bringing a profile up to date with its store. Nothing that it sends depends on a private query."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from queryveil.copy.profile import CopyProfile
from queryveil.copy.sync import sync_copy
from queryveil.core.cache import forget_job
from queryveil.core.keys import KeyArgument
from queryveil.core.terminal import printable
from queryveil.fitting.access import access_for
from queryveil.live.sync import RESUME_SECONDS, check_new_anchors, sync_live
from queryveil.modes import load_profile
from queryveil.pipeline.doubts import unusable_rows
from queryveil.pipeline.saving import writing
from queryveil.profile import storage
from queryveil.profile.migrations import FIRST_RELEASE
from queryveil.snapshot.budget import describe_overshoot
from queryveil.snapshot.reading import Reading
from queryveil.stores.base import Backend, OwnStore


@dataclass(frozen=True)
class SyncReport:
    """How many of the profile's rows were `added`, `changed` and `removed`. `str()` gives it in plain words.

    The three are None where they cannot be known. `read_everything` is False if only the changes moved.
    """

    added: int | None
    changed: int | None
    removed: int | None
    read_everything: bool
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        counts = "How many rows were added, changed or removed is not known."
        if self.added is not None:
            counts = f"Rows: {self.added:,} added, {self.changed:,} changed, {self.removed:,} removed."
        return "\n".join(map(printable, [counts, *self.notes]))


def sync(
    profile: str | Path,
    store: str | Path | OwnStore | Backend | None = None,
    *,
    collection: str | None = None,
    rebuild: bool = False,
    force: bool = False,
    new_anchors: bool = False,
    timeout: float | None = None,
    key: KeyArgument = None,
) -> SyncReport:
    """Bring the profile in a folder up to date with its store, or with `store`, in one step.

    A copy gains and loses rows, and its age starts again. A live profile learns the new rows, and gets new anchors
    only with `new_anchors`. `force` allows more than half the rows to be removed. `rebuild` reads every row
    again, and leaves no trace of a removed one in a copy. Open clients follow at their next search.

    Raises `InputError`, `ProfileError` or `StoreError`; the profile is then left as it was.
    """
    with writing(Path(profile), key, must_exist=True):
        old = load_profile(profile)
        if rebuild:
            forget_job()
        if new_anchors:
            check_new_anchors(old)
        if isinstance(old, CopyProfile) and isinstance(store, str):
            old.keeper.check_provider(store)
        upgrade = old.format < storage.FORMAT
        # A copy's sync never resumes, since its rows must be fresh.
        with access_for(old, store, collection, timeout, 0 if old.holds_rows else RESUME_SECONDS) as access:
            access.refuse_another_space(old)
            if upgrade and store is None and collection is None:
                old = replace(old, store=access.pinned(old.store))
            if isinstance(old, CopyProfile):
                synced = sync_copy(old, access, rebuild=rebuild, upgrade=upgrade, force=force)
            else:
                synced = sync_live(
                    old, access, rebuild=rebuild, upgrade=upgrade, force=force, new_anchors=new_anchors
                )
        notes, reading = list(synced.notes), synced.reading
        if reading is not None:
            notes = [_how(reading), *notes, unusable_rows(reading)]
        notes = [describe_overshoot(access.budget), *notes, _upgraded(old.format) if upgrade else ""]
    added, changed, removed = synced.changes or (None, None, None)
    read_everything = reading is not None and not reading.incremental
    return SyncReport(added, changed, removed, read_everything, list(filter(None, notes)))


def _how(reading: Reading) -> str:
    if reading.cut:
        return "The profile's budget ended the reading early, so new rows may have been missed."
    if reading.crawl is not None:
        return "The store has no scan, so it was read by a crawl, which may miss a few new rows."
    if reading.incremental:
        return ""
    return "Every row was read" + (
        ", since this store cannot tell which have changed." if reading.listed_rows is None else "."
    )


def _upgraded(old: int) -> str:
    return (
        f"The profile moved from format {old} (queryveil {FIRST_RELEASE[old]}) to format {storage.FORMAT}, which "
        f"only queryveil {FIRST_RELEASE[storage.FORMAT]} or later opens: upgrade whatever reads it."
    )
