"""Nearest rows in two steps: a scan reads one bit of every number, and the best rows' whole codes decide.

In a large copy the scan reads only the cells near the query, unless only some rows are allowed. Which rows are
found, and their scores, then depend on those alone. They never depend on how the rows lie in segments.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from queryveil.copy.index.ordering import best_of
from queryveil.copy.index.scanning import scanner_for
from queryveil.copy.segments.cells import Cells
from queryveil.copy.segments.codec import Codec, rotated_query, signs_of
from queryveil.copy.segments.segment import Segment
from queryveil.core.similarity import similarities, unit
from queryveil.types import Indices, Mask, Matrix, Metric, Vector

_NUMBERS_DECODED = 200_000  # for one search: the first step is the rougher, the shorter the vectors
_MANY_ROWS = 1_000_000  # among fewer, half of that is enough
_FEWER_IN_CELLS = 16  # times the rows that a scan meets
_MEAN_DISTANCE = 0.8  # of a normal number from its mean, in standard deviations
_BAND = 1.1


class VectorIndex:
    def __init__(
        self,
        segments: Sequence[NDArray[np.uint8] | Segment],
        live: Mask,
        order: NDArray[np.uint32],
        codec: Codec,
        metric: Metric,
        cells: Cells | None = None,
    ) -> None:
        """`segments` are a row of bytes for each code, or are left in their files. `order` settles ties."""
        self._codec, self.metric, self._order = codec, metric, order
        self._segments, self._starts = segments, np.cumsum([0, *map(len, segments)])
        self._live, self._count, self._in_cells = live, int(np.count_nonzero(live)), cells is not None
        signs = np.empty((len(live), -(-codec.dimension // 8)), np.uint8)
        self._lengths = np.empty(len(live), np.float32)
        for segment, (start, end) in zip(segments, pairwise(self._starts), strict=True):
            codes = (
                (segment.read_codes() if isinstance(segment, Segment) else segment).view(codec.dtype).ravel()
            )
            signs[start:end], self._lengths[start:end] = signs_of(codes["digits"]), codes["length"]
        self._bands = [scanner_for(rows, signs, order, cells) for rows in self._like_lengths()]

    def nearest(
        self, query: Vector, count: int, allowed: Mask | None, also: Callable[[], Indices]
    ) -> tuple[Indices, Vector]:
        """The `count` nearest of the `allowed` rows (None is every live one) and the rows `also`, by `order`.

        With each comes its cosine, dot product, or minus its distance. `also` is called last.
        """
        turned, total = rotated_query(query), self._count if allowed is None else np.count_nonzero(allowed)
        rivals = total // _FEWER_IN_CELLS if self._in_cells and allowed is None else total
        crowding = min(1, max(0.5, (rivals / _MANY_ROWS) ** 0.25))
        # Where all vectors lean one way, as E5's do, that part of a query is noise to the first step.
        leaning = max(self._codec.spread, 0.5) ** -2
        wanted = int(max(4 * count, _NUMBERS_DECODED / len(query)) * crowding * leaning)
        if total <= 2 * wanted:
            likely = np.flatnonzero(self._live if allowed is None else allowed)
        else:
            likely = self._likely(turned, wanted, allowed)
        likely.sort()
        scores = self._similarities(turned, likely)
        best = best_of(scores, self._order.take(likely), count)
        rows, scores = likely[best], scores[best]
        if others := set(also().tolist()).difference(rows.tolist()):
            more = np.array(sorted(others))
            rows, scores = (
                np.concatenate([rows, more]),
                np.concatenate([scores, self._similarities(turned, more)]),
            )
        ordered = self._order.take(rows).argsort()
        return rows[ordered], scores[ordered]

    def cosines(self, query: Vector, rows: Indices) -> Vector:
        return np.asarray(np.vecdot(self.directions(rows), unit(rotated_query(query))))

    def directions(self, rows: Indices) -> Matrix:
        """At length 1, and rotated."""
        ascending = rows.argsort()
        return unit(self._codec.directions(self._codes(rows[ascending])[ascending.argsort()]))

    def _codes(self, ascending: Indices) -> NDArray[Any]:
        if len(self._segments) == 1 and isinstance(only := self._segments[0], np.ndarray):
            return only.take(ascending, 0).view(self._codec.dtype).ravel()
        cuts = ascending.searchsorted(self._starts)
        within = ascending - self._starts[:-1].repeat(cuts[1:] - cuts[:-1])
        codes = np.empty((len(ascending), self._codec.dtype.itemsize), np.uint8)
        for segment, (start, end) in zip(self._segments, pairwise(cuts.tolist()), strict=True):
            if isinstance(segment, Segment):
                read = b"".join(map(segment.code, within[start:end].tolist()))
                codes[start:end].reshape(-1)[:] = np.frombuffer(read, np.uint8)
            elif end > start:
                segment.take(within[start:end], 0, codes[start:end], "clip")  # any other mode copies twice
        return codes.view(self._codec.dtype).ravel()

    def _similarities(self, turned: Vector, ascending: Indices) -> Vector:
        codes = self._codes(ascending)
        # vecdot gives a row the same bits wherever it stands, so that equal rows tie.
        directions = codes["digits"].astype(np.float32)
        directions += self._codec.origin  # before the product, or its rounding would depend on the centre
        along = np.vecdot(directions, turned)
        along /= codes["norm"]
        return similarities(self._in_metric(along, ascending), turned, self.metric)

    def _in_metric(self, along: Vector, rows: Indices) -> Vector:
        """From the query's reach along each row's direction to a score in the metric's order."""
        if self.metric == "cosine":
            return along
        lengths = self._lengths[rows]
        return np.asarray(lengths * (along - lengths / 2 if self.metric == "l2" else along))

    def _likely(self, turned: Vector, count: int, allowed: Mask | None) -> Indices:
        codec, found, scores = self._codec, list[Indices](), []
        for scanner in self._bands:
            rows, agreement = scanner.best(turned, count, allowed)
            if self.metric == "cosine":
                return rows
            found.append(rows)
            along = turned @ codec.centre + _MEAN_DISTANCE * codec.spread * agreement
            scores.append(self._in_metric(along / codec.dimension**0.5, found[-1]))
        rows = np.concatenate(found)
        return np.asarray(rows[best_of(np.concatenate(scores), self._order[rows], count)])

    def _like_lengths(self) -> list[Indices]:
        """Signs say nothing of a vector's length. Where that counts, rows of like length are scanned apart."""
        live = np.flatnonzero(self._live)
        if self.metric == "cosine":
            return [live] if len(live) else []
        bands = np.round(np.log(self._lengths[live].clip(1e-30, 1e30)) / np.log(_BAND))
        return [live[bands == band] for band in np.unique(bands)]
