"""A store's rows in memory, searched exactly. Nothing asked of a snapshot leaves the machine."""

from collections.abc import Iterator

from queryveil.core.similarity import nearest, row_terms, top
from queryveil.errors import StoreError
from queryveil.stores.base import Backend, StoreInfo
from queryveil.types import Indices, Matrix, Metric, Rows, Vector


class Snapshot(Backend):
    """`complete` is False for a sample, and `reembedded` True where the vectors are made from the texts."""

    def __init__(
        self, rows: Rows, metric: Metric = "cosine", *, complete: bool = True, reembedded: bool = False
    ) -> None:
        if rows.vectors is None or not len(rows):
            raise StoreError("the collection has no rows with vectors")
        self.rows = rows
        self.vectors: Matrix = rows.vectors
        self.metric: Metric = metric
        self.complete, self.reembedded = complete, reembedded
        self._scale, self._bias = row_terms(self.vectors, metric)

    def __len__(self) -> int:
        return len(self.rows)

    def describe(self) -> StoreInfo:
        return StoreInfo(metric=self.metric, dimension=self.vectors.shape[1], rows=len(self))

    def nearest(self, queries: Matrix, count: int) -> Indices:
        """For each query, the positions of its `count` nearest rows, best first."""
        return nearest(queries, self.vectors, self.metric, count)

    def search(self, vector: Vector, limit: int) -> Rows:
        return self.rows.take(top((self.vectors @ vector) * self._scale + self._bias, limit).tolist())

    def scan(self) -> Iterator[Rows]:
        yield self.rows
