"""Sorting a large copy's rows into cells by k-means, so that a search can scan only the cells near its query.

Only each row's cell number is saved. A cell's centre is worked out from the rows that are live, so no file holds
anything of a deleted row's vector. The cells depend on all the rows, so a search under a scope makes no use of them.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from queryveil.copy.segments.codec import signs_of
from queryveil.core.progress import track
from queryveil.core.similarity import unit
from queryveil.types import Indices, Mask, Matrix

Cells: TypeAlias = NDArray[np.uint16]  # a number for each row

FEWEST_ROWS = 2**17  # among fewer, a scan of every row is as quick
_TRAINING_ROWS_A_CELL, _ROUNDS = 40, 8
_ROWS_AT_ONCE = 4096
_LEAST_IN_USE = 0.8  # of the cells that would suit the rows
_MOST_UNSORTED = 0.25  # of the rows


class SegmentRows(NamedTuple):
    digits: Callable[[], NDArray[np.int8]]  # read each time, so that only one segment's are in memory
    order: NDArray[np.uint32]
    live: Mask
    cells: Cells | None


def sort_into_cells(segments: Sequence[SegmentRows]) -> dict[int, Cells]:
    """New cells, by the place of their segment. New rows join the cells that there are, while those suit the copy."""
    rows = sum(int(each.live.sum()) for each in segments)
    wanted = min(round(2 * rows**0.5), 2**16)
    unsorted = [at for at, each in enumerate(segments) if each.cells is None]
    if not unsorted:
        return {}
    kept = [(each, each.cells[each.live]) for each in segments if each.cells is not None]
    cells = np.concatenate([np.empty(0, np.uint16), *(cells for _, cells in kept)])
    used = np.unique(cells)
    if len(used) >= _LEAST_IN_USE * wanted and len(cells) >= (1 - _MOST_UNSORTED) * rows:
        signs = np.concatenate([signs_of(each.digits())[each.live] for each, _ in kept])
        centres = centres_of(signs, members_of(cells))
    else:
        centres, unsorted = _trained(segments, wanted), list(range(len(segments)))
        used = np.arange(len(centres), dtype=np.uint16)
    return {
        at: used[_nearest_centres(segments[at].digits(), centres)]
        for at in track(unsorted, "Sorting the copy's rows into cells")
    }


def members_of(cells: NDArray[np.integer]) -> list[Indices]:
    """The rows of each cell that has any."""
    rows = cells.argsort(kind="stable")
    edges = np.unique(np.append(0, np.bincount(cells).cumsum())).tolist()
    return [rows[start:end] for start, end in pairwise(edges)]


def centres_of(signs: NDArray[np.uint8], members: Sequence[Indices]) -> Matrix:
    """At length 1, with a number for each bit of `signs`."""
    ones = [np.unpackbits(signs.take(rows, 0), axis=1).sum(axis=0, dtype=np.int32) for rows in members]
    return unit(2 * np.array(ones) - np.array([[len(rows)] for rows in members]))


def _trained(segments: Sequence[SegmentRows], count: int) -> Matrix:
    """On the rows that are lowest in `order`, so that it is no matter how they lie."""
    orders = np.sort(np.concatenate([each.order[each.live] for each in segments]))
    bar = orders[: _TRAINING_ROWS_A_CELL * count][-1]
    chosen = [(each, each.live & (each.order <= bar)) for each in segments]
    sample = np.concatenate([each.digits()[mask] for each, mask in chosen])
    sample = sample[np.concatenate([each.order[mask] for each, mask in chosen]).argsort()]
    centres = unit(sample[:count].astype(np.float32))
    for _ in track(range(_ROUNDS), "Finding the copy's cells"):
        members = members_of(_nearest_centres(sample, centres))
        centres = unit(np.array([sample[rows].sum(axis=0) for rows in members]))
    return centres


def _nearest_centres(digits: NDArray[np.int8], centres: Matrix) -> Indices:
    """In whole numbers, whose sums do not depend on where a row stands."""
    whole = np.rint(1024 * centres[:, : digits.shape[1]])
    pieces = np.array_split(digits, 1 + len(digits) // _ROWS_AT_ONCE)
    return np.concatenate([(piece.astype(np.float32) @ whole.T).argmax(axis=1) for piece in pieces])
