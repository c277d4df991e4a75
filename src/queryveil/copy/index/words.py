"""BM25 over a copy's live rows, by the statistics of any set of them.

A search library counts every row that it holds. Its scores would show which words lie in another tenant's rows,
and would drift with the deleted ones. Here the counting is part of each search.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from queryveil.copy.index.matches import K1, AllMatches, LikelyMatches, Matches, Statistics
from queryveil.copy.index.ordering import distinct
from queryveil.copy.segments.postings import Postings, keys_of
from queryveil.core.memory import return_freed_memory
from queryveil.types import Indices, Mask

_B = 0.75
# A row's length is rounded down to one of these, as Lucene and tantivy do, so that a copy scores alike in every format.
_ROUNDED = np.array(
    [*range(32), *(24 + (top << shift) for shift in range(28) for top in range(8, 16))], np.uint32
)
_ROWS_HELD_TWICE = 2**18  # a larger copy's postings are read twice instead


class WordIndex:
    """The postings of all segments, joined by term."""

    def __init__(
        self,
        segments: Sequence[Callable[[], Postings]],
        live: Mask,
        order: NDArray[np.uint32],
        *,
        large: bool = False,
    ) -> None:
        """`order` settles ties. A `large` copy may miss a few of the best rows, to save time."""
        if len(live) < _ROWS_HELD_TWICE:
            segments = [cache(segment) for segment in segments]
        self._order, self._large, self._lengths = order, large, np.zeros(len(live), np.uint32)
        self._keys, self._starts = self._lay_out(_live_postings(segments, live))
        if large:
            return_freed_memory()
        self._postings = np.empty(self._starts[-1], np.uint32 if len(live) < 2**24 else np.int64)
        ends = self._starts[:-1].copy()
        for first, postings in _live_postings(segments, live):
            terms, sizes = self._keys.searchsorted(postings.keys), np.diff(postings.starts)
            places = (ends[terms] - postings.starts[:-1]).repeat(sizes)
            places += np.arange(len(places), dtype=np.int32)
            self._postings[places] = (
                postings.rows.astype(self._postings.dtype) + first
            ) << 8 | postings.counts
            ends[terms] += sizes
        self._classes = _ROUNDED[1:].searchsorted(self._lengths, "right").astype(np.uint8)
        self._whole = self._statistics(live)._replace(counted=None)

    def _lay_out(self, segments: Iterator[tuple[int, Postings]]) -> tuple[NDArray[np.uint64], Indices]:
        """Every term's key, and where its postings start. It notes the rows' lengths."""
        listed = []
        for first, postings in segments:
            self._lengths[first : first + len(postings.lengths)] = postings.lengths
            listed.append((postings.keys, np.diff(postings.starts)))
        every = distinct(np.concatenate([np.empty(0, np.uint64), *(keys for keys, _ in listed)]))
        totals = np.zeros(len(every), np.intp)
        for keys, sizes in listed:
            totals[every.searchsorted(keys)] += sizes
        return every, np.append(0, totals.cumsum())

    def statistics(self, counted: Mask | None) -> Statistics:
        return self._whole if counted is None else self._statistics(counted)

    def _statistics(self, counted: Mask) -> Statistics:
        rows = int(np.count_nonzero(counted))
        mean_length = int((self._lengths * counted).sum(dtype=np.int64)) / max(1, rows)
        saturation = _ROUNDED.astype(np.float32) * np.float32(K1 * _B / (mean_length or 1))
        saturation += K1 * (1 - _B)
        return Statistics(counted, rows, self._classes, saturation)

    def match(self, terms: Sequence[str], statistics: Statistics, allowed: Mask | None) -> Matches:
        """Where only some rows count or are `allowed`, every posting is read."""
        keys = keys_of(terms)
        spans = self._starts.take(self._keys.searchsorted(np.concatenate([keys, keys + 1]))).tolist()
        lists = [self._postings[start:end] for start, end in zip(spans, spans[len(keys) :], strict=False)]
        if statistics.counted is not None:
            lists = [each[statistics.counted.take(each >> 8)] for each in lists]
        lists = [each for each in lists if len(each)]
        if self._large and statistics.counted is None and allowed is None:
            return LikelyMatches(lists, statistics, self._order)
        return AllMatches(lists, statistics, self._order, allowed)


def _live_postings(segments: Sequence[Callable[[], Postings]], live: Mask) -> Iterator[tuple[int, Postings]]:
    """Each segment's, with the number of its first row."""
    first = 0
    for read in segments:
        postings = read()
        yield first, postings.of_rows(live[first : first + len(postings.lengths)])
        first += len(postings.lengths)
