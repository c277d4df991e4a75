"""Training a table of anchors, so that each one's rows hold the answers of the queries routed to it.

Two steps alternate, as in k-means. Each training query goes to the anchor that fetches most of its answers. Each anchor
then turns towards the answers that it misses or barely holds, and away from the rows at the edge of its fetch, which
are the ones that must make room.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from queryveil.core.limits import MAX_BITS
from queryveil.core.progress import track
from queryveil.core.similarity import top, unit
from queryveil.core.sparse import Sparse, spans
from queryveil.core.synthetic_queries import synthetic_queries
from queryveil.core.term_counts import TermCounts
from queryveil.live.anchor.sketch import MOST_REPLY_ROWS, Sketch, Space, k_means
from queryveil.live.guards import AnchorGuard
from queryveil.models.encoders import embed_public
from queryveil.snapshot import Snapshot
from queryveil.types import CoverText, Embedder, Indices, Matrix, Rows, Vector

Table: TypeAlias = Matrix | Sequence[CoverText]

_MOST_SYNTHETIC_QUERIES = 8000
_ANSWERS = 24
_NEIGHBOURS = 16
_CELLS_SEARCHED = 30

_RATE = 0.2
_MOMENTUM = 0.6
_SOFTNESS = 0.2  # the width of the edge of a fetch, as a share of the standard deviation of its rows' scores
_STEPS_PER_ASSIGNMENT = 3


@dataclass(frozen=True)
class Coverage:
    """Which of the store's rows a table fetches."""

    share: float  # of the snapshot's rows, those that some anchor fetches
    narrowest: list[list[str]]  # for the anchors whose rows are most alike, their nearest titles


class AnchorTrainer:
    """Tables and routers for one snapshot. `fetch` is how many of its rows a search returns."""

    def __init__(self, snapshot: Snapshot, counts: TermCounts, embedder: Embedder, seed: int) -> None:
        self._snapshot, self._embedder, self._seed = snapshot, embedder, seed
        self._space = Space(snapshot)
        self._sketch = Sketch(self._space, counts, np.random.default_rng(seed))

    def affordable_bits(self) -> int:
        """The most that the budget leaves room for. A vector's reply is learned from the snapshot, for free."""
        return MAX_BITS

    def train(self, bits: int, fetch: int) -> AnchorGuard:
        rng = np.random.default_rng(self._seed)
        return self.adopt(_train_table(self._space, self._queries, 2**bits, fetch, rng), fetch)

    def adopt(self, table: Table, fetch: int) -> AnchorGuard:
        """A guard with this table and a new router."""
        assert isinstance(table, np.ndarray)
        replies, _ = self._space.ranked(table, min(fetch, MOST_REPLY_ROWS // len(table)))
        return AnchorGuard(table, self._sketch.router(replies))

    def coverage(self, guard: AnchorGuard, fetch: int) -> Coverage:
        table = guard.table
        fetched = np.zeros(len(self._space), dtype=bool)
        alike = np.empty(len(table))
        for start in range(0, len(table), 256):
            replies, _ = self._space.ranked(table[start : start + 256], fetch)
            for number, rows in enumerate(replies, start):
                fetched[rows] = True
                alike[number] = -self._space.centred[rows].var(axis=0).sum()
        titles = self._snapshot.titles_near(table[np.argsort(-alike)[:3]])
        return Coverage(float(fetched[self._space.first].mean()), titles)

    @cached_property
    def _queries(self) -> Sparse:
        return _training_queries(self._space, self._sketch, self._snapshot.rows, self._embedder, self._seed)


def _training_queries(space: Space, sketch: Sketch, rows: Rows, embedder: Embedder, seed: int) -> Sparse:
    """How much each training query needs each row. Every row is a query, and so are synthetic ones cut from some."""
    texts, _ = synthetic_queries(rows, min(_MOST_SYNTHETIC_QUERIES, 2 * len(rows)), seed)
    vectors = embed_public(embedder, texts)
    needs = _neighbours(space, sketch)
    for number, text in enumerate(track(texts, "Answering synthetic queries")):
        answers, weights = sketch.without_table.likely_answers(text, vectors[number])
        best = top(weights, _ANSWERS)
        needs.append((sketch.order[answers[best]], weights[best]))
    found, shares = zip(*needs, strict=True)
    starts = np.cumsum([0, *map(len, found)])
    return Sparse(np.concatenate(shares), np.concatenate(found), starts, len(rows))


def _neighbours(space: Space, sketch: Sketch) -> list[tuple[Indices, Matrix]]:
    """Each row's nearest rows, sought cell by cell. A row counts for half a synthetic query."""
    router, needs = sketch.without_table, []
    for cell in track(range(len(router.cells)), "Finding neighbours"):
        members = space.rows[sketch.order[router.cell_starts[cell] : router.cell_starts[cell + 1]]]
        around = top(router.cells @ (router.basis @ members.mean(axis=0)) + router.cell_bias, _CELLS_SEARCHED)
        candidates = sketch.order[spans(router.cell_starts, around)[0]]
        known = space.centred[candidates].T
        for start in range(0, len(members), 256):  # near copies can make one very large cell
            found = candidates[
                top(members[start : start + 256] @ known + space.bias[candidates], _NEIGHBOURS)
            ]
            weights = 1 / np.arange(1, found.shape[1] + 1, dtype=np.float32)
            needs += [(row, weights / (2 * weights.sum())) for row in found]
    return needs


def _train_table(space: Space, queries: Sparse, count: int, fetch: int, rng: np.random.Generator) -> Matrix:
    """`count` anchors. `queries` is sparse, (queries, rows): how much each query needs each row."""
    # An anchor that starts on copies sees only ties, and stays there.
    starts = np.resize(space.distinct, max(count, len(space.distinct)))
    anchors = _sendable(space, k_means(space.rows[starts], count, 6 if count <= 4096 else 3, rng)[0])
    if fetch >= len(space):
        return anchors
    # Directions in which rows barely differ need longer steps to change any order.
    preconditioner = (space.axes.T / np.sqrt(space.variances + 0.05 * space.variances.mean())) @ space.axes
    rate = _RATE * np.sqrt(space.variances.sum()) / (1 if space.metric == "l2" else space.length)
    steps = 18 if count <= 1024 else 12 if count <= 4096 else 6
    velocity = np.zeros_like(anchors)
    for step in track(range(steps), f"Training {count:,} anchors"):
        near, scores = space.ranked(anchors, max(fetch + 8, fetch * 5 // 4))
        edge = scores[:, fetch - 1 : fetch + 1].mean(axis=1)
        width = _SOFTNESS * scores.std(axis=1) + 1e-9
        if step % _STEPS_PER_ASSIGNMENT == 0:
            needed = _assign(queries, near, _sigmoid((scores - edge[:, None]) / width[:, None]))
        pull = _pull(space, anchors, needed, edge, width)
        border = near[:, fetch * 4 // 5 :]
        push = np.repeat(pull.sums() / border.shape[1], border.shape[1])
        gradient = pull @ space.centred - _by_anchor(push, border, len(space)) @ space.centred
        velocity = _MOMENTUM * velocity + (1 - _MOMENTUM) * unit(gradient @ preconditioner)
        anchors = _sendable(space, anchors + rate * (1 - step / steps) * velocity)
    return anchors


def _assign(queries: Sparse, near: Indices, held: Matrix) -> Sparse:
    """Route every query, and sum what each anchor's queries need: sparse, (anchors, rows)."""
    not_a_repeat = np.diff(near, prepend=-1) != 0
    holders = _by_anchor(held * not_a_repeat, near, queries.width).transposed()
    chosen = queries.largest_in_product(holders)
    return Sparse.of(queries.data, chosen[queries.rows()], queries.indices, (len(near), queries.width))


def _by_anchor(values: Matrix, rows: Indices, width: int) -> Sparse:
    """Sparse, (anchors, `width`), with `values` at each anchor's `rows`."""
    starts = np.arange(len(rows) + 1) * rows.shape[1]
    return Sparse(values.ravel(), rows.ravel(), starts, width)


def _pull(space: Space, anchors: Matrix, needed: Sparse, edge: Vector, width: Vector) -> Sparse:
    """How hard each needed row pulls its anchor: most just outside the edge, and less where hopelessly far."""
    pull = needed.with_data(needed.data.copy())
    for number, anchor in enumerate(anchors):
        span = slice(needed.indptr[number], needed.indptr[number + 1])
        rows = needed.indices[span]
        outside = (edge[number] - space.centred[rows] @ anchor - space.bias[rows]) / width[number]
        pull.data[span] *= _sigmoid(outside) / (1 + np.maximum(outside, 0))
    return pull


def _sigmoid(values: Matrix) -> Matrix:
    return np.exp(-np.logaddexp(0, -values))


def _sendable(space: Space, anchors: Matrix) -> Matrix:
    anchors = np.where(anchors.any(axis=1, keepdims=True), anchors, space.axes[0])  # no store takes a zero
    return anchors.astype(np.float32) if space.metric == "l2" else unit(anchors)
