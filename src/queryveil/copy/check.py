"""Whether a copy still holds its store's rows."""

from collections import deque

from queryveil.copy.profile import CopyProfile
from queryveil.copy.search import CopyTooOld, check_age
from queryveil.copy.sync import PreviousCopy
from queryveil.fitting.access import Access
from queryveil.fitting.mode import ANOTHER_MODEL, CheckFinding, CheckReport, RowCounts
from queryveil.snapshot.drift import OtherModel
from queryveil.snapshot.manifest import RowManifest


def check_copy(profile: CopyProfile, access: Access, max_growth: float) -> CheckReport:
    """A copy goes on serving a row that was changed or removed, so one such row makes it stale."""
    try:
        access.refuse_another_space(profile)
        copy = PreviousCopy(profile, profile.keeper.open())
        copy.kept.verify()
        delta = copy.delta(access, force=True)
        deque(delta.new_rows(), maxlen=0)
    except OtherModel as error:
        return CheckReport(
            [CheckFinding("vectors", "changed", f"re-embedded: {error.how}")], advice=ANOTHER_MODEL
        )
    held, known = copy.row_hashes(), copy.known
    stays = [(id_, row_hash) for id_, row_hash in held if row_hash not in delta.outdated]
    comes = [(id_, row_hash) for row_hash, id_ in delta.reading.present.items() if row_hash not in known]
    new, changed, gone = RowManifest.of([*stays, *comes]).since(RowManifest.of(held))
    counts = RowCounts(None if copy.kept.passed is None else new, changed, gone)
    detail = counts.describe(whole=delta.reading.complete)
    if counts.new is None:
        detail += "; this copy is too small to list the rows it left out"
    stale = bool(delta.outdated) or (counts.new or 0) + changed > max_growth * len(known)
    try:
        check_age(copy.kept.synced, profile.copy.max_age)
    except CopyTooOld:
        stale, detail = True, f"{detail}; the copy has expired"
    return CheckReport([CheckFinding("rows", "changed" if stale else "ok", detail)], counts)
