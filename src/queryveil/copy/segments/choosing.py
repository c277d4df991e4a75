"""Choosing a part of a store: the rows that public texts on the user's subject retrieve best."""

from collections.abc import Container, Sequence

import numpy as np

from queryveil.core.similarity import row_terms, top
from queryveil.fitting.recall import TOP
from queryveil.types import Matrix, Metric

_DEPTH = 1000
_SOFTENING = 10  # a text's first row counts for 1/10, its tenth for about half that
_MOST_HELD_OUT = 100


class Chooser:
    """Sees each row once, and keeps only each text's best rows so far.

    A row is worth the sum, over the texts, of 1 / (10 + its rank). Some texts have no say in that, and so
    can tell how good the choice is.
    """

    def __init__(self, texts: Matrix, metric: Metric) -> None:
        self._texts, self._metric = texts, metric
        self.held_out = min(len(texts) // 5, _MOST_HELD_OUT)
        self._choosing = np.ones(len(texts), dtype=bool)
        self._choosing[np.linspace(0, len(texts), self.held_out, endpoint=False).astype(int)] = False
        self._scores = np.empty((len(texts), 0), dtype=np.float32)
        self._best = np.empty((len(texts), 0), dtype=np.int64)  # marks
        self._rows: dict[int, tuple[float, float]] = {}  # by mark: bytes, and the best score for any text
        self.bytes = 0.0

    def add(self, marks: Sequence[int], vectors: Matrix, sizes: Sequence[float]) -> None:
        scale, bias = row_terms(vectors, self._metric)
        new = (self._texts @ vectors.T) * scale + bias
        self._rows.update(
            zip(marks, zip(sizes, new[self._choosing].max(axis=0).tolist(), strict=True), strict=True)
        )
        self.bytes += sum(sizes)
        scores = np.hstack([self._scores, new])
        whose = np.hstack([self._best, np.broadcast_to(np.array(marks, dtype=np.int64), new.shape)])
        kept = top(scores, _DEPTH)
        self._scores, self._best = np.take_along_axis(scores, kept, 1), np.take_along_axis(whose, kept, 1)

    def narrow(self, room: float) -> Container[int]:
        """Give up all rows but those worth most for their size, up to `room` bytes. Returns their marks."""
        best = self._best[self._choosing]
        ranked, which = np.unique(best, return_inverse=True)
        shares = np.broadcast_to(1 / (_SOFTENING + np.arange(best.shape[1])), best.shape)
        worth = dict(zip(ranked.tolist(), np.bincount(which.ravel(), shares.ravel()).tolist(), strict=True))
        rows, self._rows, self.bytes = self._rows, {}, 0.0
        for mark in sorted(rows, key=lambda m: (worth.get(m, 0) / rows[m][0], rows[m][1], m), reverse=True):
            if self.bytes + rows[mark][0] <= room:
                self._rows[mark] = rows[mark]
                self.bytes += rows[mark][0]
        return self._rows

    def share_held(self) -> float | None:
        """Of the best rows of the texts that had no say. None if there were too few texts to spare any."""
        best = self._best[~self._choosing, :TOP]
        return float(np.mean([mark in self._rows for mark in best.ravel().tolist()])) if best.size else None
