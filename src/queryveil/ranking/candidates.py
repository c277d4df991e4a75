"""Ordering fetched rows with the exact query."""

import copy

import numpy as np

from queryveil.core.similarity import row_terms, standardised, top
from queryveil.ranking.cross_encoder import CrossEncoder
from queryveil.ranking.lexicon import Lexicon
from queryveil.stores.base import Filter
from queryveil.stores.filters import matches
from queryveil.types import Hit, Matrix, Metric, Rows, Vector

RANKS = ("vector", "hybrid", "cross-encoder")
HYBRID_DEPTH = 100
CROSS_ENCODER_DEPTH = 10


class Candidates:
    """The rows of one reply, ready to be ranked for any query. Never changed, so threads can share it."""

    def __init__(self, rows: Rows, vectors: Matrix, metric: Metric) -> None:
        self.rows, self._vectors, self._metric = rows, vectors, metric
        self._scale, self._bias = row_terms(vectors, metric)

    @property
    def size(self) -> int:
        """Roughly the bytes it holds."""
        text = sum(map(len, self.rows.texts)) + len(str(self.rows.metadata[:20])) * len(self.rows) // 20
        return self._vectors.nbytes + text + 400 * len(self.rows)

    def rank(
        self,
        text: str,
        vector: Vector,
        k: int,
        *,
        lexicon: Lexicon | None = None,
        cross_encoder: CrossEncoder | None = None,
        where: Filter | None = None,
    ) -> list[Hit]:
        """The best `k` by vector, then with BM25 if given a lexicon, then with the cross-encoder if given."""
        scores = self._similarities(vector)
        usable = np.isfinite(scores)
        if where:
            usable &= np.array([matches(metadata, where) for metadata in self.rows.metadata], dtype=bool)
        kept = np.flatnonzero(usable)
        kept = kept[top(scores[kept], max(k, HYBRID_DEPTH))]
        scores = scores[kept]
        if lexicon and text and len(kept):
            words = lexicon.scores(text, [self.rows.texts[i] for i in kept.tolist()])
            # Judged at a fixed depth, so that asking for more hits changes no score.
            scores = standardised(scores, HYBRID_DEPTH) + standardised(words, HYBRID_DEPTH)
            order = top(scores, max(k, CROSS_ENCODER_DEPTH))
            kept, scores = kept[order], scores[order]
        if cross_encoder and text and len(kept):
            best = kept[:CROSS_ENCODER_DEPTH].tolist()
            read = standardised(cross_encoder.scores(text, [self.rows.texts[i] for i in best]))
            scores[: len(best)] += (read - read.min()) * scores[: len(best)].std()
        order = top(scores, k)
        rows = self.rows
        return [
            Hit(rows.ids[i], score, rows.texts[i], copy.deepcopy(rows.metadata[i]))
            for i, score in zip(kept[order].tolist(), scores[order].tolist(), strict=True)
        ]

    def _similarities(self, query: Vector) -> Vector:
        """Cosine, dot product, or minus the distance."""
        scores: Vector = (self._vectors @ query) * self._scale + self._bias
        if self._metric == "l2":
            return np.asarray(-np.sqrt(np.maximum(query @ query - 2 * scores, 0)))
        return np.asarray(scores / np.linalg.norm(query)) if self._metric == "cosine" else scores
