"""A generation as a search reads it: by vector, by words and by metadata."""

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np

from queryveil.copy.index.matches import Matches, Statistics
from queryveil.copy.index.vectors import VectorIndex
from queryveil.copy.index.words import WordIndex
from queryveil.copy.segments.fields import join_fields
from queryveil.copy.segments.generation import Generation
from queryveil.core.cores import CORES
from queryveil.core.filters.conditions import Condition
from queryveil.core.filters.matching import Field, Fields
from queryveil.core.filters.schema import Schema
from queryveil.core.words import RULES, terms
from queryveil.ranking import Scored
from queryveil.types import Encoded, Indices, Mask

_CODES_HELD = 1_500_000_000  # bytes. The rest are read from their files as searches need them.


class Index:
    """Safe across threads and forks."""

    def __init__(self, generation: Generation, *, light: bool = False) -> None:
        """A `light` one gives the same hits in a quarter of the memory, if it is searched by vector alone."""
        segments, coding = generation.segments, generation.coding
        self.generation, self.order = generation, generation.order()
        self.word_rules = min(generation.commit.word_rules, RULES)
        held = np.cumsum([len(each) * coding.codec.dtype.itemsize for each in segments]) <= _CODES_HELD
        codes = [
            each.codes if fits and not light else each for each, fits in zip(segments, held, strict=True)
        ]
        self.vectors = VectorIndex(
            codes, generation.live, self.order, coding.codec, coding.metric, generation.cells
        )
        self.fields = Fields(len(generation.live), partial(_field, generation))
        self.schema = Schema([(self.fields, generation.live)])
        if not light:
            self.words  # noqa: B018 - now, so that no search waits for it and forked workers share it

    @cached_property
    def words(self) -> WordIndex:
        generation = self.generation
        postings = [partial(segment.postings, self.word_rules) for segment in generation.segments]
        return WordIndex(postings, generation.live, self.order, large=generation.cells is not None)

    def passing(self, condition: Condition) -> Mask:
        return np.asarray(self.fields.passing(condition) & self.generation.live)


def _field(generation: Generation, name: str) -> Field | None:
    fields = [segment.fields.field(name) for segment in generation.segments]
    return join_fields(fields, generation.starts, generation.live)


class CopyCandidates:
    """For each query, the best `depth` rows by vector and the best by words, of those that pass its filter.

    They are what a copy of the rows in `scope` alone would give, with the same scores and in the same order.
    """

    shortfall = ""

    def __init__(self, index: Index, depth: int, scope: Condition | None) -> None:
        self._index, self._depth = index, depth
        self._scope = None if scope is None else index.passing(scope)
        self._statistics: Statistics | None = None
        self._last: tuple[Condition | None, Mask | None] = scope, self._scope

    def score(self, query: Encoded, where: Condition | None, *, words: bool) -> Scored:
        index, allowed = self._index, self._allowed(where)
        generation, vectors = index.generation, index.vectors
        vector = query.local if generation.coding.reembedded else query.exact
        matches: Matches | None = None

        def best_by_words() -> Indices:
            nonlocal matches
            wanted = list(dict.fromkeys(terms(query.text, index.word_rules)))
            self._statistics = self._statistics or index.words.statistics(self._scope)
            matches = index.words.match(wanted, self._statistics, allowed)
            return matches.best(self._depth)

        with CORES:
            # The scan is one long call outside the interpreter, during which another thread can have it.
            also = CORES.start(best_by_words) if words else lambda: np.empty(0, np.intp)
            rows, nearness = vectors.nearest(vector, self._depth, allowed, also)
        return Scored(
            nearness,
            nearness if vectors.metric == "cosine" else vectors.cosines(vector, rows),
            None if matches is None else matches.scores_of(rows),
            lambda chosen: generation.rows(rows[chosen].tolist()),
            lambda chosen: vectors.directions(rows[chosen]),
            self._ids(rows),
        )

    def _allowed(self, where: Condition | None) -> Mask | None:
        """The queries of a batch share one filter."""
        if where is None:
            return self._scope
        if (last := self._last)[0] is not where:
            passing = self._index.passing(where)
            self._last = last = where, passing if self._scope is None else passing & self._scope
        return last[1]

    def _ids(self, rows: Indices) -> Iterator[str]:
        """Looked up only if they are wanted, as they are by `eval`."""
        yield from self._index.generation.rows(rows.tolist()).ids
