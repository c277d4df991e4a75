"""`check`: whether a profile still fits its store. Only the profile's public canaries are sent."""

from collections import deque
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from queryveil.errors import InputError, StoreError
from queryveil.evaluation.drift import Drift, observe
from queryveil.fitting.guards.copy import crawl, home_of
from queryveil.profile import Profile
from queryveil.sampling.recall import SLACK, RecallTest, named_rows
from queryveil.sources.opening import open_store
from queryveil.stores.base import DEFAULT_TIMEOUT, Backend, Store, StoreInfo, TextStore
from queryveil.syncing.reading import Reading

_ESTIMATE_NOISE = 0.05  # an approximate index may answer the same search a little differently
_MOST_MOVED = 0.1  # a few edited rows have new vectors in any living store
_LEAST_STILL_NEAR = 0.8
_MISSED = "below the goal"


@dataclass(frozen=True)
class Finding:
    name: Literal["size", "vectors", "recall", "rows"]
    status: Literal["ok", "changed", "unknown"]
    detail: str


@dataclass(frozen=True)
class CheckReport:
    """What `check` found. `ok` is False if anything has changed; `str()` gives it in plain words."""

    findings: list[Finding]

    @property
    def ok(self) -> bool:
        return not self._changed()

    def _changed(self) -> set[str]:
        return {finding.name for finding in self.findings if finding.status == "changed"}

    def __str__(self) -> str:
        advice = "The profile still fits the store."
        if "vectors" in self._changed():
            advice = "Searches may give wrong rows. Run fit again, with --new-anchors if the model changed."
        elif any(finding.detail.startswith(_MISSED) for finding in self.findings):
            advice = "Run fit again with --new-anchors or a larger --fetch, or accept less with --recall."
        elif "rows" in self._changed():
            advice = "Run sync."
        elif not self.ok:
            advice = "Run fit again. It keeps the anchor table unless you pass --new-anchors."
        return "\n".join([*(f"{f.name:<8} {f.status:<8} {f.detail}" for f in self.findings), advice])


def check(
    profile: str | Path,
    *,
    store: str | Path | Store | TextStore | Backend | None = None,
    collection: str | None = None,
    max_growth: float = 0.0,
    max_recall_drop: float = 0.05,
    timeout: float = DEFAULT_TIMEOUT,
) -> CheckReport:
    """Whether the store has grown, been re-embedded or lost recall since `fit` wrote the folder `profile`.

    `max_growth` is a share of the rows that `fit` saw (0.1 lets a tenth more pass), and `max_recall_drop`
    is subtracted from the recall that it measured. A refit that kept its anchors and missed its recall goal
    fails too. Raises `InputError`, `ProfileError` or `StoreError`.
    """
    if not (max_growth >= 0 and 0 <= max_recall_drop <= 1):
        raise InputError("--max-growth must be 0 or more, and --max-recall-drop from 0 to 1")
    fitted = Profile.load(profile)
    with closing(open_store(fitted, store, collection, timeout)) as backend:
        info = backend.describe()
        if not fitted.guard.sends:
            return CheckReport(_copy_findings(fitted, backend, info, max_growth))
        if info.rows == 0:
            raise StoreError("the collection is empty, or no row passes its filter")
        if other_space := info.other_space_than(fitted.info):
            drift = Drift(rows=info.rows)
            vectors = Finding("vectors", "changed", f"re-embedded: {other_space}")
        else:
            drift = observe(fitted, backend, info)
            vectors = _vectors(drift, len(fitted.canaries.ids))
        recall = Finding("recall", "unknown", "means nothing until the vectors match the profile")
        if vectors.status != "changed":
            queries, named = fitted.canaries.queries, fitted.canaries.replies.get("best")
            best = None if named is None else list(map(named_rows, named))
            test = RecallTest(queries, fitted.encode(queries).exact, backend, info, drift.snapshot, best=best)
            now = test.run(fitted.guard, fitted.fetch).recall
            recall = _recall(fitted, now, max_recall_drop)
    return CheckReport([_size(fitted.info.rows, drift, vectors, max_growth), vectors, recall])


def _copy_findings(profile: Profile, backend: Backend, info: StoreInfo, allowed: float) -> list[Finding]:
    """A copy goes on serving a row that was changed or removed, so one such row fails."""
    if other_space := info.other_space_than(profile.info):
        return [Finding("vectors", "changed", f"re-embedded: {other_space}")]
    edition, _ = home_of(profile).open()
    held, reading = edition.rows.marks(), Reading(backend, may_be_empty=info.rows == 0)
    if not reading.stamped:
        deque(reading.unknown((), partial(crawl, profile, backend, info)), maxlen=0)
    outdated, ids = reading.outdated(held), set(reading.present.values())
    changed = sum(mark in outdated and id_ in ids for id_, mark in held)
    known = {mark for _, mark in held}.union(edition.passed().tolist())
    new = sum(mark not in known for mark in reading.present) - changed
    detail = f"{new:,} new, {changed:,} changed, {len(outdated) - changed:,} gone"
    if not edition.knows_passed:
        new, detail = 0, f"{detail.partition(', ')[2]}; this copy is too small to list the rows it left out"
    if not reading.whole:
        detail += ", among the rows that searching met"
    return [Finding("rows", "changed" if outdated or new > allowed * len(known) else "ok", detail)]


def _size(before: int | None, drift: Drift, vectors: Finding, allowed: float) -> Finding:
    if before and drift.rows is not None:
        growth = drift.rows / before - 1
        counts = f"{drift.rows:,} rows, " + (f"was {before:,} ({growth:+.1%})" if growth else "as before")
        grown = round(growth, 12) > allowed
        return Finding("size", "changed" if grown else "ok", f"grown: {counts}" if grown else counts)
    if drift.new_share is None or vectors.status == "changed":
        return Finding("size", "unknown", "the store does not count its rows")
    grown = drift.new_share > max(allowed / (1 + allowed), _ESTIMATE_NOISE)
    estimate = f"about {drift.new_share:.0%} of the rows that searching finds are new"
    return Finding("size", "changed" if grown else "ok", f"grown: {estimate}" if grown else estimate)


def _vectors(drift: Drift, canaries: int) -> Finding:
    if drift.moved is not None:
        found, moved = len(drift.moved), int(np.sum(drift.moved))
        if found < canaries / 4:
            return Finding("vectors", "changed", f"replaced: {found} of {canaries} canary rows are left")
        if moved > _MOST_MOVED * found:
            return Finding("vectors", "changed", f"re-embedded: {moved} of {found} canary rows have moved")
        return Finding("vectors", "ok", f"{found - moved} of {canaries} canary rows are as they were")
    if drift.still_near is None:
        return Finding("vectors", "unknown", "the store no longer shows its vectors")
    finding = f"canary queries find {drift.still_near:.0%} of their old rows"
    if drift.still_near < _LEAST_STILL_NEAR:
        return Finding("vectors", "changed", f"re-embedded or replaced: {finding}")
    return Finding("vectors", "ok", finding)


def _recall(profile: Profile, now: float, allowed: float) -> Finding:
    was = f"{profile.recall:.2f}" if profile.recall else "not measured"
    figures = f"{now:.2f}, was {was}, on {len(profile.canaries.queries)} canary queries"
    if profile.recall_goal is not None and max(now, profile.recall) < profile.recall_goal - SLACK:
        return Finding("recall", "changed", f"{_MISSED} of {profile.recall_goal}: {figures}")
    if now < profile.recall - allowed:
        return Finding("recall", "changed", f"lost recall: {figures}")
    return Finding("recall", "ok", figures)
