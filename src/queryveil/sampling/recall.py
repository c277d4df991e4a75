"""Recall: the share of the unprotected top 10 that is among the fetched rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from queryveil.core.progress import track
from queryveil.guards import Guard
from queryveil.stores.base import Backend
from queryveil.stores.snapshot import Snapshot
from queryveil.types import Matrix

TOP = 10


@dataclass(frozen=True)
class Measured:
    recall: float
    bytes_per_search: int


class RecallTest:
    """Public queries with their unprotected top 10. Never give it private ones: it may send exact vectors."""

    def __init__(
        self, texts: Sequence[str], exact: Matrix, backend: Backend, snapshot: Snapshot | None
    ) -> None:
        self.texts, self.exact = texts, exact
        if snapshot is not None and snapshot.complete and not snapshot.reembedded:
            self._best = [
                {snapshot.rows.ids[i] for i in row} for row in snapshot.nearest(exact, TOP).tolist()
            ]
        else:
            self._best = [set(backend.search(vector, TOP).ids) for vector in track(exact, "Finding top rows")]

    def run(self, guard: Guard, backend: Backend, fetch: int) -> Measured:
        """Search `backend` with what `guard` sends for each query."""
        sent = guard.protect(self.texts, self.exact)
        distinct, which = np.unique(sent, axis=0, return_inverse=True)
        shares, sizes = np.empty(len(sent)), []
        for number, vector in enumerate(track(distinct, "Measuring recall")):
            rows = backend.search(vector, fetch)
            ids = set(rows.ids)
            for query in np.flatnonzero(which == number):
                shares[query] = len(self._best[query] & ids) / max(1, len(self._best[query]))
            if number % (len(distinct) // 20 + 1) == 0:
                text = "".join([*rows.ids, *rows.texts, *map(str, filter(None, rows.metadata))])
                sizes.append(len(text.encode()) + (0 if rows.vectors is None else rows.vectors.nbytes))
        return Measured(float(shares.mean()), int(np.mean(sizes)))
