"""The rows of one reply from the store, as candidates."""

import numpy as np

from queryveil.core.similarity import row_terms, similarities
from queryveil.core.words import WordIndex
from queryveil.ranking.candidates import Scored
from queryveil.ranking.lexicon import Lexicon
from queryveil.stores.base import Filter
from queryveil.stores.filters import matches
from queryveil.types import Embedder, Encoded, Matrix, Metric, Rows, Vector


class Reply:
    """What scoring needs is worked out at its first use, and so never between two requests.

    Rows without vectors, from a store that keeps them to itself, are ranked in `encoder`'s own space.
    `expected` is how many rows a whole reply has.
    """

    def __init__(
        self, rows: Rows, metric: Metric, lexicon: Lexicon, encoder: Embedder, expected: int = 0
    ) -> None:
        self.rows, self._lexicon, self._encoder = rows, lexicon, encoder
        self._metric: Metric = "cosine" if rows.vectors is None else metric
        self._space: tuple[Matrix, Vector, Vector] | None = None
        self._words: WordIndex | None = None
        short = f"the store returned {len(rows):,} of {expected:,} rows; run `queryveil check`"
        self.shortfall = short if len(rows) < expected else ""
        width = encoder.dimension if rows.vectors is None else rows.vectors.shape[-1]
        text = sum(map(len, rows.texts)) + WordIndex.size_for(rows.texts)
        # Roughly the bytes that it holds once it has been scored.
        self.size = text + len(rows) * (4 * width + len(str(rows.metadata[:20])) // 20 + 400)

    def score(self, query: Encoded, where: Filter | None, *, words: bool) -> Scored:
        rows = self.rows
        nearness = self._similarities(query) if len(rows) else np.empty(0, dtype=np.float32)
        usable = np.isfinite(nearness)
        if where:
            usable &= np.array([matches(metadata, where) for metadata in rows.metadata], dtype=bool)
        kept = np.flatnonzero(usable)
        by_words = None
        if words:
            self._words = self._words or WordIndex(rows.texts, self._lexicon.rules)
            by_words = self._lexicon.scores(query.text, self._words)[kept]
        return Scored(nearness[kept], by_words, lambda chosen: rows.take(kept[chosen].tolist()), rows.ids)

    def _similarities(self, query: Encoded) -> Vector:
        given = self.rows.vectors
        if self._space is None:
            vectors = self._encoder.encode(self.rows.texts, "document") if given is None else given
            self._space = (vectors, *row_terms(vectors, self._metric))
        vectors, scale, bias = self._space
        vector = query.local if given is None else query.exact
        return similarities((vectors @ vector) * scale + bias, vector, self._metric)
