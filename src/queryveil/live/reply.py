"""The rows of one reply from the store, as candidates."""

import sys
from typing import NamedTuple

import numpy as np

from queryveil.core.filters.conditions import Condition
from queryveil.core.filters.matching import Fields
from queryveil.core.filters.schema import Schema
from queryveil.core.numpy_lock import NUMPY_LOCK
from queryveil.core.similarity import row_terms, similarities, unit
from queryveil.core.words import WordPositions
from queryveil.ranking.bm25 import Bm25Statistics
from queryveil.ranking.candidates import Scored
from queryveil.types import Embedder, Encoded, Matrix, Metric, Rows, Vector


class Origin(NamedTuple):
    """What is known of a reply beside its rows."""

    shortfall: str = ""
    fetched: int | None = (
        None  # how many rows came, if the store may have left out some that are nearer a query
    )
    scoped: bool = False  # the rows outside a scope were dropped
    refusal: str = ""  # of the scope, where only the rows that came could tell


class Reply:
    """What scoring needs is worked out at its first use, and so never between two requests.

    Rows without vectors, from a store that keeps them to itself, are ranked in `encoder`'s own space.
    """

    def __init__(
        self,
        rows: Rows,
        metric: Metric,
        bm25: Bm25Statistics,
        encoder: Embedder,
        origin: Origin | None = None,
    ) -> None:
        self.rows, self._bm25, self._encoder, self.origin = rows, bm25, encoder, origin or Origin()
        self.shortfall = self.origin.shortfall
        self._metric: Metric = "cosine" if rows.vectors is None else metric
        self._words: WordPositions | None = None
        self._fields = Fields.of(rows.metadata)
        self._space: tuple[Matrix, Vector, Vector, Vector] | None = None
        width = encoder.dimension if rows.vectors is None else rows.vectors.shape[-1]
        text = sum(map(sys.getsizeof, rows.texts)) + WordPositions.size_for(rows.texts)
        # Roughly the bytes that it holds once it has been scored.
        self.size = 5000 + text + len(rows) * (4 * width + len(str(rows.metadata[:20])) // 20 + 400)

    def schema(self) -> Schema:
        return Schema([(self._fields, None)])

    def score(self, query: Encoded, where: Condition | None, *, words: bool) -> Scored:
        rows = self.rows
        nearness, cosines = self._nearness(query) if len(rows) else np.empty((2, 0), dtype=np.float32)
        usable = np.isfinite(nearness)
        if where:
            usable &= self._fields.passing(where)
        kept = np.flatnonzero(usable)
        by_words = None
        if words:
            with NUMPY_LOCK:
                self._words = self._words or WordPositions(rows.texts, self._bm25.rules)
                by_words = self._bm25.scores(query.text, self._words, alone=self.origin.scoped)[kept]
        return Scored(
            nearness[kept],
            cosines[kept],
            by_words,
            lambda chosen: rows.take(kept[chosen].tolist()),
            lambda chosen: unit(self._vectors()[0][kept[chosen]]),
            rows.ids,
            len(kept) / self.origin.fetched if where and self.origin.fetched else 1.0,
        )

    def _nearness(self, query: Encoded) -> tuple[Vector, Vector]:
        """In the store's metric, and as cosines."""
        vectors, scale, bias, to_unit = self._vectors()
        vector = query.local if self.rows.vectors is None else query.exact
        products = vectors @ vector
        cosines = similarities(products * to_unit, vector, "cosine")
        if self._metric == "cosine":
            return cosines, cosines
        return similarities(products * scale + bias, vector, self._metric), cosines

    def _vectors(self) -> tuple[Matrix, Vector, Vector, Vector]:
        if self._space is None:
            given = self.rows.vectors
            vectors = self._encoder.encode(self.rows.texts, "document") if given is None else given
            self._space = (vectors, *row_terms(vectors, self._metric), row_terms(vectors, "cosine")[0])
        return self._space
