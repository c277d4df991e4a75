"""The rows that hold a query's terms, with their BM25 scores."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from queryveil.copy.index.ordering import best_of
from queryveil.types import Indices, Mask, Vector

K1 = 1.2
PostingList: TypeAlias = NDArray[
    Any
]  # of one term, rising. A posting is a row's number, and then a byte of count.

_LEAST = np.finfo(np.float32).tiny
_FEW_POSTINGS = 10_000
_DECISIVE_TERMS, _MINOR_SHARE = 4, 0.4
_SHORTLIST = 10  # times the rows that are wanted


class Statistics(NamedTuple):
    """Of the rows that count."""

    counted: Mask | None  # None is every live row
    rows: int
    lengths: NDArray[np.uint8]  # of every row, as a place in `saturation`
    saturation: Vector  # for each length, the count at which a term has half of its most weight


class Matches(ABC):
    """A row's score is the same, to the bit, whichever segment it is in and whichever rows do not count."""

    def __init__(self, lists: list[PostingList], statistics: Statistics, order: NDArray[np.uint32]) -> None:
        """No list is empty. `order` settles ties."""
        self._lists, self._statistics, self._order = lists, statistics, order
        self._sizes = np.array([len(each) for each in lists], np.intp)
        idf = np.log1p((statistics.rows - self._sizes + 0.5) / (self._sizes + 0.5))
        self._most = ((1 + K1) * idf).astype(np.float32)  # that each term can add

    @abstractmethod
    def best(self, wanted: int) -> Indices:
        """The `wanted` best of the rows that hold a term, unsorted."""

    @abstractmethod
    def scores_of(self, rows: Indices) -> Vector: ...

    def _saturation(self, rows: Indices) -> Vector:
        return self._statistics.saturation.take(self._statistics.lengths.take(rows))

    def _weights(self, postings: PostingList, most: Vector) -> tuple[Indices, Vector]:
        rows, counts = (
            np.right_shift(postings, 8, dtype=np.intp),
            postings.astype(np.uint8).astype(np.float32),
        )
        weights = self._saturation(rows)
        weights += counts
        np.divide(counts, weights, out=weights)
        weights *= most
        return rows, weights


class AllMatches(Matches):
    """Scores every row, and chooses among the `allowed` ones."""

    def __init__(
        self,
        lists: list[PostingList],
        statistics: Statistics,
        order: NDArray[np.uint32],
        allowed: Mask | None,
    ) -> None:
        super().__init__(lists, statistics, order)
        self._scores, self._allowed = np.zeros(len(order), np.float32), allowed
        if lists:
            np.add.at(self._scores, *self._weights(np.concatenate(lists), self._most.repeat(self._sizes)))

    def best(self, wanted: int) -> Indices:
        scores, bar = self._scores if self._allowed is None else self._scores * self._allowed, _LEAST
        if long_enough := [each for each in self._lists if len(each) >= wanted]:
            bar = max(bar, np.partition(scores.take(min(long_enough, key=len) >> 8), -wanted)[-wanted])
        rows = (scores >= bar).nonzero()[0]
        return rows[best_of(scores.take(rows), self._order.take(rows), wanted)]

    def scores_of(self, rows: Indices) -> Vector:
        return self._scores.take(rows)


class LikelyMatches(Matches):
    """For a large copy: the rarer terms make a shortlist, and the others are looked up in it alone.

    This is Moffat and Zobel's "continue" strategy (1996). It can miss a row that only the commonest terms single out.
    Those are left to the look-up while they weigh under 40% of the four rarest.
    """

    def best(self, wanted: int) -> Indices:
        if not self._lists:
            return np.empty(0, np.intp)
        terms = self._sizes.argsort(kind="stable")
        most, cheap = self._most[terms], self._sizes[terms].cumsum() <= _FEW_POSTINGS
        major = cheap | (most[::-1].cumsum()[::-1] > _MINOR_SHARE * most[:_DECISIVE_TERMS].sum())
        rows, scores = self._shortlist(terms[major], _SHORTLIST * wanted)
        if not major.all():
            scores += self._looked_up(rows, terms[~major])
        return rows[best_of(scores, self._order.take(rows), wanted)]

    def scores_of(self, rows: Indices) -> Vector:
        return (
            self._looked_up(rows, np.arange(len(self._lists)))
            if self._lists
            else np.zeros(len(rows), np.float32)
        )

    def _shortlist(self, terms: Indices, wanted: int) -> tuple[Indices, Vector]:
        """Each posting's count gives way to its weight, in a byte. One sort then brings a row's weights together."""
        postings, step = np.concatenate([self._lists[term] for term in terms]), self._most.max() / 255
        _, weights = self._weights(postings, (self._most[terms] / step).repeat(self._sizes[terms]))
        postings ^= postings.astype(np.uint8) ^ weights.astype(np.uint8)
        postings.sort()
        ends = np.append((postings[1:] ^ postings[:-1]) > 255, True).nonzero()[0]
        sums = (postings & 255).cumsum(dtype=postings.dtype).take(ends)
        sums[1:] -= sums[:-1].copy()
        if len(sums) > wanted:
            near = (sums >= np.partition(sums, -wanted)[-wanted]).nonzero()[0]
            ends, sums = ends.take(near), sums.take(near)
        rows, scores = (postings.take(ends) >> 8).astype(np.intp), sums.astype(np.float32) * step
        if len(rows) > 2 * wanted:  # the last place is a long tie
            near = np.sort(best_of(scores, self._order.take(rows), wanted))
            return rows[near], scores[near]
        return rows, scores

    def _looked_up(self, rows: Indices, terms: Indices) -> Vector:
        lists = [self._lists[term] for term in terms]
        sought = rows.astype(lists[0].dtype) << 8
        found = np.array([each.take(each.searchsorted(sought), mode="clip") for each in lists]) ^ sought
        counts = np.where(found < 256, found, 0).astype(np.float32)
        weights = counts / (self._saturation(rows) + counts) * self._most[terms, None]
        return np.asarray(weights.cumsum(axis=0)[-1])  # `sum` may add in another order
