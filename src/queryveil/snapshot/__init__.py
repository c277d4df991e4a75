"""Reading a store's rows, with no use of a private query, and working out what has changed in them.

Start at `reading`, which every job reads a store through. `delta` decides which rows leave a copy, and `drift` tells
when the store's embedding model has changed. A `Snapshot` holds the rows, or a sample of them, in memory.
"""

from collections.abc import Iterator

from queryveil.core.similarity import nearest, row_terms, top
from queryveil.errors import StoreError
from queryveil.stores.base import Backend, StoreInfo
from queryveil.types import Indices, Matrix, Metric, Rows, Vector

NEARLY_ALL = 0.95  # of a store's rows: with this share at hand, a figure about them is one about the store


class Snapshot(Backend):
    """Rows in memory, searched exactly. Nothing asked of a snapshot leaves the machine.

    `complete` is True if it is known to hold every row, and `reembedded` if the vectors are made from texts.
    `coverage` is the share of the store's rows that the reading met, or None if that is not known.
    `sampled` is True if it holds fewer rows than could have been read.
    """

    def __init__(
        self,
        rows: Rows,
        metric: Metric = "cosine",
        *,
        complete: bool = True,
        reembedded: bool = False,
        coverage: float | None = None,
        sampled: bool = False,
    ) -> None:
        if rows.vectors is None or not len(rows):
            raise StoreError("the collection has no rows with vectors")
        self.rows = rows
        self.vectors: Matrix = rows.vectors
        self.metric: Metric = metric
        self.complete, self.reembedded = complete, reembedded
        self.coverage, self.sampled = 1.0 if complete else coverage, sampled
        self._scale, self._bias = row_terms(self.vectors, metric)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def nearly_whole(self) -> bool:
        return not self.sampled and (self.coverage or 0) >= NEARLY_ALL

    def describe(self) -> StoreInfo:
        return StoreInfo(metric=self.metric, dimension=self.vectors.shape[1], rows=len(self))

    def nearest(self, queries: Matrix, count: int) -> Indices:
        """For each query, the positions of its `count` nearest rows, best first."""
        return nearest(queries, self.vectors, self.metric, count)

    def titles_near(self, vectors: Matrix) -> list[list[str]]:
        """For each vector, a few titles of the rows nearest to it, to show a reader what it is about."""
        return [
            list(dict.fromkeys(map(self.rows.title, rows)))[:3] for rows in self.nearest(vectors, 20).tolist()
        ]

    def search(self, vector: Vector, limit: int) -> Rows:
        return self.rows.take(top((self.vectors @ vector) * self._scale + self._bias, limit).tolist())

    def scan(self) -> Iterator[Rows]:
        yield self.rows
