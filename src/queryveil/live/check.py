"""Whether a live profile still fits its store: the store's size, its model, and the guard's recall."""

from functools import partial

from queryveil.errors import StoreError
from queryveil.fitting.access import Access
from queryveil.fitting.mode import ANOTHER_MODEL, CheckFinding, CheckReport, RowCounts
from queryveil.fitting.recall import PublicQueries, named_rows
from queryveil.live.anchor.coverage import CoverageCheck
from queryveil.live.profile import LiveProfile
from queryveil.live.recall import SLACK, RecallTest
from queryveil.snapshot import Snapshot
from queryveil.snapshot.drift import Drift, ModelTest, OtherModel
from queryveil.snapshot.reading import Reading
from queryveil.snapshot.replies import PROBES, ReplyDrift, compare_replies, probes
from queryveil.snapshot.sampling import MOST_ROWS, sample_rows
from queryveil.stores.base import Backend
from queryveil.types import Rows

_ESTIMATE_NOISE = 0.05  # an approximate index may answer the same search a little differently
_NO_RECALL = CheckFinding("recall", "unknown", "means nothing until the vectors match the profile")
_NO_LIST = "the profile has no list of its rows, so which are new, changed or gone is not known"


def check_live(
    profile: LiveProfile, access: Access, max_growth: float, max_recall_drop: float
) -> CheckReport:
    try:
        access.refuse_another_space(profile)
        return _check(profile, access, max_growth, max_recall_drop)
    except OtherModel as error:
        size = _size(profile.info.rows, access.info.rows, None, max_growth)
        vectors = CheckFinding("vectors", "changed", f"re-embedded: {error.how}")
        return CheckReport([size, vectors, _NO_RECALL], advice=ANOTHER_MODEL)


def model_test(profile: LiveProfile, reading: Reading) -> ModelTest:
    """Watching `reading`. A live profile keeps its canaries' ids and vectors, and none of their text."""
    ids, manifest = profile.canaries.ids, profile.row_manifest
    canaries = Rows(ids, [""] * len(ids), [{}] * len(ids), profile.canaries.vectors)
    known = set() if manifest is None else set(manifest.hashes.tolist())
    test = ModelTest(canaries, profile.info.metric, profile.own_model(), known=known)
    reading.watchers.append(test.see)
    return test


def compare_replies_of(profile: LiveProfile, backend: Backend) -> ReplyDrift | None:
    """None for a profile that was fitted on all the rows with their vectors, and so recorded no replies."""
    queries, replies = profile.canaries.queries, profile.canaries.replies
    if "near" not in replies:
        return None
    sent = probes(profile.info, queries, profile.encode(queries[:PROBES]).exact)
    return compare_replies(backend, sent, replies, profile.fetch)


def _check(profile: LiveProfile, access: Access, max_growth: float, max_recall_drop: float) -> CheckReport:
    reading, reach, info = access.reading(), CoverageCheck(profile), access.info
    test = model_test(profile, reading)
    reading.watchers.append(reach.see)
    replies = compare_replies_of(profile, access.unmetered)
    rows = sample_rows(reading, partial(access.crawl, profile), MOST_ROWS, whole_crawl=True)
    if not len(rows):
        raise (
            access.budget.refusal()
            if reading.cut
            else StoreError("the collection is empty, or no row passes its filter")
        )
    vectors = _vectors(profile, test.result(), replies, reading)
    count = len(reading.present) if reading.complete else info.rows
    size = _size(profile.info.rows, count, None if vectors.status == "changed" else replies, max_growth)
    if vectors.status == "changed":
        return CheckReport([size, vectors, _NO_RECALL], advice=ANOTHER_MODEL)
    counts, stale, detail = _rows(profile, access.store, reading, reach, max_growth)
    size = CheckFinding("size", "changed" if stale else size.status, f"{size.detail}; {detail}")

    whole = reading.complete and len(rows) == len(reading.present) and rows.vectors is not None
    now = _recall_now(profile, access, Snapshot(rows, info.metric) if whole else None)
    was = f"{profile.recall:.2f}" if profile.recall else "not measured"
    figures = f"{now:.2f}, was {was}, on {len(profile.canaries.queries)} canary queries"
    recall, advice = CheckFinding("recall", "ok", figures), "Run sync."
    if now < profile.recall - max_recall_drop:
        recall = CheckFinding("recall", "changed", f"lost recall: {figures}")
        advice = "Run fit again. It keeps the anchor table unless you pass --new-anchors."
    if counts.fresh_out_of_reach:
        advice = "Run sync, with --new-anchors to bring the new rows within reach."
    if profile.recall_goal is not None and max(now, profile.recall) < profile.recall_goal - SLACK:
        recall = CheckFinding("recall", "changed", f"below the goal of {profile.recall_goal}: {figures}")
        advice = "Run fit again with --new-anchors or a larger --fetch, or accept less with --recall."
    return CheckReport([size, vectors, recall], counts, advice)


def _recall_now(profile: LiveProfile, access: Access, snapshot: Snapshot | None) -> float:
    texts, best = profile.canaries.queries, profile.canaries.replies.get("best")
    exact, store = profile.encode(texts).exact, (access.unmetered, access.info, snapshot)
    if best is None:
        queries = PublicQueries.of(texts, exact, *store)
    else:
        queries = PublicQueries(texts, exact, list(map(named_rows, best)))
    return RecallTest(queries, *store).run(profile.guard, profile.fetch).recall


def _rows(
    profile: LiveProfile, backend: Backend, reading: Reading, reach: CoverageCheck, allowed: float
) -> tuple[RowCounts, bool, str]:
    """With whether the profile is stale, and the counts in words. A removed row does no harm here."""
    before, reached, ids = profile.row_manifest, reach.worked_out(), set(reading.present.values())
    if before is None:
        counts = RowCounts(out_of_reach=None if reached is None else len(ids - reached))
        return counts, False, "; ".join(filter(None, [counts.describe(whole=True), _NO_LIST]))
    new, changed, gone = reading.manifest().since(before)
    known = set(before.hashes.tolist())
    fresh = {id_ for row_hash, id_ in reading.present.items() if row_hash not in known}
    # A row that the profile's crawl missed looks new, and the estimate of how many it missed is rough.
    doubtful = new if before.coverage is None else min(new, 2 * (1 - before.coverage) * len(ids))
    stale = new - doubtful + changed > round(allowed * len(known), 9)
    if reached is None and stale:
        reached = reach.asked(backend)
    out = None if reached is None else ids - reached
    whole = reading.complete and before.coverage == 1
    unreached = () if out is None else (len(out), len(out & fresh))
    counts = RowCounts(new, changed, gone if reading.complete else None, *unreached)
    return counts, stale, counts.describe(whole=whole)


def _size(before: int | None, now: int | None, replies: ReplyDrift | None, allowed: float) -> CheckFinding:
    if before and now is not None:
        growth = now / before - 1
        counts = f"{now:,} rows, " + (f"was {before:,} ({growth:+.1%})" if growth else "as before")
        grown = round(growth, 12) > allowed
        return CheckFinding("size", "changed" if grown else "ok", f"grown: {counts}" if grown else counts)
    if replies is None:
        return CheckFinding("size", "unknown", "the store does not count its rows")
    grown = replies.new_share > max(allowed / (1 + allowed), _ESTIMATE_NOISE)
    estimate = f"about {replies.new_share:.0%} of the rows that searching finds are new"
    return CheckFinding("size", "changed" if grown else "ok", f"grown: {estimate}" if grown else estimate)


def _vectors(
    profile: LiveProfile, drift: Drift, replies: ReplyDrift | None, reading: Reading
) -> CheckFinding:
    canaries = len(profile.canaries.ids)
    if drift.other_model:
        return CheckFinding("vectors", "changed", f"re-embedded: {drift}")
    if canaries and reading.complete and drift.compared < canaries / 4:
        return CheckFinding(
            "vectors", "changed", f"replaced: {drift.compared} of {canaries} canary rows are left"
        )
    if drift.compared:
        return CheckFinding(
            "vectors", "ok", f"{drift.compared - drift.moved} of {canaries} canary rows are as they were"
        )
    if replies is None:
        return CheckFinding("vectors", "unknown", "the store no longer shows its vectors")
    if replies.other_model:
        return CheckFinding("vectors", "changed", f"re-embedded or replaced: {replies}")
    return CheckFinding("vectors", "ok", str(replies))
