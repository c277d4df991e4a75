"""From scored rows to hits: by vector, then with the words, then with the cross-encoder."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from queryveil.core.filters.conditions import Condition
from queryveil.core.numpy_lock import NUMPY_LOCK
from queryveil.core.similarity import standardised, top
from queryveil.errors import fall_short
from queryveil.ranking.candidates import Candidates, Scored
from queryveil.ranking.cross_encoder import CrossEncoder
from queryveil.ranking.diversity import Diversity
from queryveil.stores.metadata import for_hit
from queryveil.types import Encoded, Hit, Indices, Vector

RANKS = ("vector", "hybrid", "cross-encoder")
HYBRID_DEPTH = 100
CROSS_ENCODER_DEPTH = 10
# `fit` measures how many of the best 10 of all rows are fetched. The best k of a share of them lie k / share deep.
_MEASURED_HITS, _DEEPEST_PROMISED = 10, 13


class Page(NamedTuple):
    hits: list[Hit]
    fetched: Iterable[str]  # the ids of all the rows that were ranked
    shortfalls: tuple[str, str, str]  # of the query, the rows and the hits; "" for none


@dataclass(frozen=True, repr=False)  # no repr: `where` is private
class Ranking:
    """The best `k` by vector, with BM25 if `words`, and with a cross-encoder if one is given.

    No score depends on `k`, so asking for more hits only adds to the end of the list.
    """

    k: int
    words: bool = True
    cross_encoder: CrossEncoder | None = None
    where: Condition | None = None
    words_weight: float = 1.0  # where the vector's is 1
    min_similarity: float | None = None
    diversity: Diversity | None = None

    def page(self, candidates: Candidates, query: Encoded) -> Page:
        scored = candidates.score(query, self.where, words=self.words and bool(query.text))
        best, scores = self._best(scored, query)
        cosines = scored.cosines[best].clip(-1, 1)
        chosen: Indices | slice = slice(self.k)
        if self.diversity and len(best):
            pool = slice(max(self.k, self.diversity.pool))
            chosen = self.diversity.choose(cosines[pool], scored.directions(best[pool]), self.k)
        rows = scored.take(best[chosen])
        columns = (scores[chosen].tolist(), rows.texts, map(for_hit, rows.metadata), cosines[chosen].tolist())
        shortfalls = (query.shortfall, candidates.shortfall, self._shortfall(scored))
        return Page(list(map(Hit, rows.ids, *columns)), scored.ids, shortfalls)

    def _shortfall(self, scored: Scored) -> str:
        if self.where and len(scored.cosines) < self.k:
            return f"fewer than {self.k} of the rows at hand pass the filter, which is applied locally"
        if min(self.k, _MEASURED_HITS) > _DEEPEST_PROMISED * scored.share:
            return (
                "the scope or filter dropped many of the fetched rows, so the recall that fit reported does not "
                "hold for this search: use a copy, or fit a profile for these rows with --filter"
            )
        return ""

    def _best(self, scored: Scored, query: Encoded) -> tuple[Indices, Vector]:
        """The rows that may become hits, best first, and their scores."""
        cross_encoder = self.cross_encoder if query.text else None
        depth = max(
            self.k, CROSS_ENCODER_DEPTH if cross_encoder else 0, self.diversity.pool if self.diversity else 0
        )
        scores = _fused(scored, self.words_weight)
        if self.min_similarity is None:
            best = top(scores, depth)
        else:
            near = np.flatnonzero(scored.cosines.clip(-1, 1).astype(float) >= self.min_similarity)
            best = near[top(scores[near], depth)]
        scores = scores[best]
        if not (cross_encoder and len(best)):
            return best, scores
        logits = standardised(cross_encoder.scores(query.text, scored.take(best[:CROSS_ENCODER_DEPTH]).texts))
        scores[: len(logits)] += (logits - logits.min()) * scores[: len(logits)].std()
        order = top(scores, len(scores))
        return best[order], scores[order]


def report_shortfalls(pages: Sequence[Page]) -> None:
    """One warning of each kind for a whole batch."""
    for messages in zip(*(page.shortfalls for page in pages), strict=True):
        if message := next(filter(None, messages), ""):
            fall_short(message)


def _fused(scored: Scored, words_weight: float) -> Vector:
    if scored.words is None or not len(scored.words):
        return scored.similarities
    with NUMPY_LOCK:
        return _z_scores(scored.similarities) + words_weight * _z_scores(scored.words)


def _z_scores(scores: Vector) -> Vector:
    """Standard deviations from the mean of the best scores, or of all where the best are equal.

    Falling short counts for less and less, so that a row which one way of matching singles out, as words
    do for a code, is not sunk by the other.
    """
    z = standardised(scores, np.sort(scores)[: -HYBRID_DEPTH - 1 : -1].copy())
    if not z.any():
        z = standardised(scores)
    return np.where(z < 0, np.arcsinh(z), z)
