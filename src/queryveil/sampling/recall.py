"""Recall: the share of the unprotected top 10 that is among the fetched rows.

Rows that are equally near a query are equally good answers, and a store may return any of them. So a place
in the top 10 that is tied counts as found if a row as near was fetched.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from queryveil.core.progress import track
from queryveil.core.similarity import row_terms
from queryveil.guards import Guard
from queryveil.sampling.capacity import search_patiently
from queryveil.stores.base import Backend
from queryveil.stores.snapshot import Snapshot
from queryveil.types import Matrix, Metric, Rows, Vector

TOP = 10
SLACK = 0.03  # each fit cuts its own test queries, so a table that just met a goal may just miss it
_ROUNDING = 2e-6  # of the largest score that the lengths allow: what float32 leaves between copies of a row


@dataclass(frozen=True)
class Measured:
    recall: float
    bytes_per_search: int


class RecallTest:
    """Public queries with their unprotected top 10. Never give it private ones: it may send exact vectors."""

    def __init__(
        self, texts: Sequence[str], exact: Matrix, backend: Backend, metric: Metric, snapshot: Snapshot | None
    ) -> None:
        self.texts, self.exact, self._metric = texts, exact, metric
        if snapshot is not None and snapshot.complete and not snapshot.reembedded:
            self.best = [snapshot.rows.take(row) for row in snapshot.nearest(exact, TOP).tolist()]
        else:
            self.best = [
                search_patiently(backend, vector, TOP) for vector in track(exact, "Finding top rows")
            ]

    def run(self, guard: Guard, backend: Backend, fetch: int) -> Measured:
        """Search `backend` with what `guard` sends for each query."""
        sent = guard.protect(self.texts, self.exact)
        distinct, which = np.unique(sent, axis=0, return_inverse=True)
        shares, sizes = np.empty(len(sent)), []
        for number, vector in enumerate(track(distinct, "Measuring recall")):
            rows = search_patiently(backend, vector, fetch)
            for query in np.flatnonzero(which == number):
                shares[query] = share_found(self.best[query], rows, self.exact[query], self._metric)
            if number % (len(distinct) // 20 + 1) == 0:
                text = "".join([*rows.ids, *rows.texts, *map(str, filter(None, rows.metadata))])
                sizes.append(len(text.encode()) + (0 if rows.vectors is None else rows.vectors.nbytes))
        return Measured(float(shares.mean()), int(np.mean(sizes)))


def recall_of(snapshot: Snapshot, exact: Matrix, fetched: Sequence[Iterable[str]]) -> float:
    """The recall of searches already made, given the ids that each query `fetched`. Nothing is sent."""
    rows, positions = snapshot.rows, {id_: number for number, id_ in enumerate(snapshot.rows.ids)}
    shares = [
        share_found(
            rows.take(best), rows.take(positions[i] for i in ids if i in positions), query, snapshot.metric
        )
        for query, best, ids in zip(exact, snapshot.nearest(exact, TOP).tolist(), fetched, strict=True)
    ]
    return float(np.mean(shares))


def share_found(best: Rows, fetched: Rows, query: Vector, metric: Metric) -> float:
    """The share of `best` that is in `fetched`, itself or by a stand-in. A fetched row fills one place."""
    wanted, got = set(best.ids), set(fetched.ids)
    missing = [i for i, id_ in enumerate(best.ids) if id_ not in got]
    others = [i for i, id_ in enumerate(fetched.ids) if id_ not in wanted] if missing else []
    if others and best.vectors is not None and fetched.vectors is not None:
        longest = 1 if metric == "cosine" else np.linalg.norm(best.vectors, axis=1).max()
        slack = _ROUNDING * np.linalg.norm(query) * longest
        spare = sorted(_scores(fetched.vectors, query, metric)[others].tolist())
        unfilled = 0
        for score in np.sort(_scores(best.vectors, query, metric)[missing])[::-1]:
            if spare and spare[-1] >= score - slack:
                spare.pop()
            else:
                unfilled += 1
    else:  # where the store shows no vectors, only rows with the same text are known to tie
        lacking = Counter(best.texts[i] for i in missing)
        unfilled = (lacking - Counter(filter(None, (fetched.texts[i] for i in others)))).total()
    return (len(best) - unfilled) / max(1, len(best))


def _scores(rows: Matrix, query: Vector, metric: Metric) -> Vector:
    scale, bias = row_terms(rows, metric)
    return (rows @ query) * scale + bias
