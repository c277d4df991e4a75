"""Bringing a live profile up to date with its store."""

from dataclasses import replace

from queryveil.errors import InputError
from queryveil.fitting.access import Access
from queryveil.fitting.context import ContextBuilder
from queryveil.fitting.mode import Synced
from queryveil.live.check import compare_replies_of, model_test
from queryveil.live.context import LiveContext
from queryveil.live.fitting import complete, share_for_reading
from queryveil.live.fittings import fitting_for
from queryveil.live.profile import LiveProfile
from queryveil.snapshot.delta import refuse_mass_removal
from queryveil.snapshot.drift import ModelTest, OtherModel
from queryveil.snapshot.manifest import Changes, RowManifest
from queryveil.snapshot.reading import Reading

RESUME_SECONDS = 3600  # for which a stopped sync's crawl can be resumed


def sync_live(
    profile: LiveProfile, access: Access, *, rebuild: bool, upgrade: bool, force: bool, new_anchors: bool
) -> Synced:
    """Learn again all that `fit` did from the rows, but the store's own phrases, which a planted name could join."""
    assert profile.folder is not None
    reading, may_skip = access.reading(), not (rebuild or upgrade or new_anchors)
    if may_skip and (changes := _changes(profile, reading.listed())) == (0, 0, 0):
        return Synced(changes, None)
    test = model_test(profile, reading)
    builder = ContextBuilder.again(
        profile, access, reading, will_search=True, rebuild=rebuild, known=profile.known_rows
    )
    rows = builder.read(share_for_reading(builder, profile.fetch, len(profile.guard.covers or ())))
    _refuse_changes(profile, access, reading, test, force)
    context = LiveContext.of(builder.build(rows), profile.fetch)
    changes = _changes(profile, reading.manifest() if reading.complete else None)
    if may_skip and changes == (0, 0, 0):
        return Synced(changes, reading)
    fitted = fitting_for(profile.guard.kind).refresh(profile, context, new_anchors)
    done = complete(replace(profile, **context.profile_fields()), fitted, context)
    done.profile.save(profile.folder)
    return Synced(changes, reading, [*done.choices, done.recall_note(), *done.notices, *done.caveats])


def check_new_anchors(profile: object) -> None:
    if not isinstance(profile, LiveProfile) or profile.guard.table is None:
        raise InputError("--new-anchors is for a profile that has anchors, and this one has none")


def _changes(profile: LiveProfile, now: RowManifest | None) -> Changes | None:
    before = profile.row_manifest
    return None if now is None or before is None or before.coverage != 1 else now.since(before)


def _refuse_changes(
    profile: LiveProfile, access: Access, reading: Reading, test: ModelTest, force: bool
) -> None:
    """After the `reading`. Raises `StoreError` if the store has another model, or has lost most of its rows."""
    test.refuse_another()
    if (
        (before := profile.row_manifest) is not None
        and not reading.cut
        and (reading.complete or reading.coverage)
    ):
        refuse_mass_removal(reading.manifest().since(before).removed, len(before), force)
    elif not reading.cut:
        held = profile.info.rows or (0 if before is None else len(before))
        refuse_mass_removal(held - (access.info.rows or len(reading.present)), held, force)
    # Where the store shows no vectors, only its replies can tell, and a mass removal looks the same.
    hidden = not (profile.canaries.ids or profile.info.takes_text or force)
    if hidden and (replies := compare_replies_of(profile, access.store)) and replies.other_model:
        raise OtherModel(replies)
