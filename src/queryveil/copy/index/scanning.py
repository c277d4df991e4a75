"""The first step of a search by vector: how well each row's signs agree with the query."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from queryveil.copy.index.ordering import best_of
from queryveil.copy.segments.cells import FEWEST_ROWS, Cells, centres_of, members_of
from queryveil.core.openmp import load_faiss
from queryveil.core.similarity import top
from queryveil.types import Indices, Mask, Matrix, Vector

_SIGNS: Matrix = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1) * np.float32(2) - 1
_SHARE_PROBED = 0.05  # of a million rows' cells. More rows need a smaller share.


class Scanner(ABC):
    """Of some rows, given as the `members` of each cell. `signs` and `order` are of every row."""

    def __init__(
        self, signs: NDArray[np.uint8], order: NDArray[np.uint32], members: Sequence[Indices]
    ) -> None:
        self._width, self._order, self._cells = 8 * signs.shape[1], order, len(members)
        share = _SHARE_PROBED * (1e6 / sum(map(len, members))) ** 0.5
        self._probes = min(self._cells, 1 + int(share * self._cells))
        one = np.zeros((1, self._width), np.float32)
        self._centres = centres_of(signs, members) if self._cells > 1 else one

    def best(self, query: Vector, count: int, allowed: Mask | None) -> tuple[Indices, Vector]:
        """The `count` best rows of the nearest cells, or of all the `allowed` rows, with their agreement."""
        if len(query) < self._width:
            query = np.pad(query, (0, self._width - len(query)))
        asked, probes = count + count // 8 + 1, self._probes if allowed is None else self._cells
        while True:
            rows, agreement = self._top(query, asked, probes, allowed)
            if len(rows) < asked and probes < self._cells:
                probes = self._cells
            elif len(rows) <= count or agreement[count - 1] > agreement[count]:
                return rows[:count], agreement[:count]
            elif len(rows) < asked or agreement[count - 1] > agreement[-1]:  # every row in the tie is here
                chosen = best_of(agreement, self._order.take(rows), count)
                return rows[chosen], agreement[chosen]
            else:
                asked *= 4

    @abstractmethod
    def _top(self, query: Vector, count: int, probes: int, allowed: Mask | None) -> tuple[Indices, Vector]:
        """Best first. A row's agreement does not depend on its cell."""


class _FastScan(Scanner):
    """faiss's inverted file of product codes, in which each half of a byte stands for its four signs."""

    def __init__(
        self, signs: NDArray[np.uint8], order: NDArray[np.uint32], members: Sequence[Indices], faiss: Any
    ) -> None:
        super().__init__(signs, order, members)
        halves, self._faiss, self._router = 2 * signs.shape[1], faiss, faiss.IndexFlatIP(self._width)
        self._router.add(self._centres)
        plain = faiss.IndexIVFPQ(
            self._router, self._width, self._cells, halves, 4, faiss.METRIC_INNER_PRODUCT
        )
        faiss.copy_array_to_vector(np.tile(_SIGNS[:16, 4:], (halves, 1)).ravel(), plain.pq.centroids)
        plain.is_trained, plain.by_residual = True, False
        for cell, rows in enumerate(members):
            codes, ids = signs.take(rows, 0), rows.astype(np.int64)
            swapped = codes << 4 | codes >> 4  # faiss reads the low half first
            plain.invlists.add_entries(cell, len(rows), faiss.swig_ptr(ids), faiss.swig_ptr(swapped))
            plain.ntotal += len(rows)
        self._index = faiss.IndexIVFPQFastScan(plain)
        self._index.nprobe, self._index.orig_invlists = self._probes, None
        plain.replace_invlists(None, True)  # the new index has its own

    def _top(self, query: Vector, count: int, probes: int, allowed: Mask | None) -> tuple[Indices, Vector]:
        options = None if probes == self._probes else self._faiss.SearchParametersIVF(nprobe=probes)
        if allowed is not None:
            bits = np.packbits(allowed, bitorder="little")
            options = self._faiss.SearchParametersIVF(nprobe=probes, sel=self._faiss.IDSelectorBitmap(bits))
        agreement, rows = self._index.search(query[None], count, params=options)
        found = count if rows[0, -1] >= 0 else np.count_nonzero(rows >= 0)
        return rows[0, :found], agreement[0, :found]


class _TableScan(Scanner):
    """Some twenty times slower, for where faiss cannot be loaded."""

    def __init__(
        self, signs: NDArray[np.uint8], order: NDArray[np.uint32], members: Sequence[Indices]
    ) -> None:
        super().__init__(signs, order, members)
        self._members = [(rows, np.ascontiguousarray(signs.take(rows, 0).T)) for rows in members]

    def _top(self, query: Vector, count: int, probes: int, allowed: Mask | None) -> tuple[Indices, Vector]:
        near = [self._members[cell] for cell in top(self._centres @ query, probes)]
        rows, columns = (np.concatenate(each, axis=-1) for each in zip(*near, strict=True))
        agreement = np.zeros(len(rows), dtype=np.float32)
        for table, column in zip(query.reshape(-1, 8) @ _SIGNS.T, columns, strict=True):
            agreement += table.take(column)
        places = np.arange(len(rows)) if allowed is None else np.flatnonzero(allowed.take(rows))
        places = places[top(agreement[places], count)]
        return rows[places], agreement[places]


def scanner_for(
    rows: Indices, signs: NDArray[np.uint8], order: NDArray[np.uint32], cells: Cells | None
) -> Scanner:
    """Of some `rows`. The other arrays are of every row."""
    members = [rows]
    if cells is not None and len(rows) >= FEWEST_ROWS:
        members = [rows[some] for some in members_of(cells[rows])]
    faiss = load_faiss()
    return _TableScan(signs, order, members) if faiss is None else _FastScan(signs, order, members, faiss)
