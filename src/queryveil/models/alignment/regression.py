"""The alignments that need no training loop: least squares, Procrustes, and a direction for each word."""

import math
from collections.abc import Sequence

import numpy as np

from queryveil.core.progress import track
from queryveil.core.sparse import Sparse
from queryveil.core.term_counts import TermCounts, bm25
from queryveil.models.alignment.maps import LexicalAlignment, LinearAlignment, TermTable
from queryveil.models.alignment.pairs import Examples
from queryveil.models.int8 import to_int8
from queryveil.types import Matrix

MAX_TABLE_BYTES = 64_000_000

# The table is fitted closely, and weighs most, up to this many rows. Past that, many rows share each word,
# and a close fit leads a query to the wrong ones among them and away from rows that are added later.
# These numbers were tuned on real queries, since with synthetic ones the best depend on how those are cut.
_FEW_ROWS = 6_000
_LEAST_RIDGE, _MOST_RIDGE = 0.1, 4.0
_LEAST_WEIGHT, _MOST_WEIGHT = 0.25, 0.75

_ITERATIONS = 12
_WHITENING, _WHITENING_FLOOR = 0.5, 0.1
_COLUMNS_AT_ONCE = 128  # more take more memory, and fewer more time


def common_length(vectors: Matrix) -> float | None:
    """The length that all `vectors` share (1 for a model that normalises), or None."""
    lengths = np.linalg.norm(vectors, axis=1)
    return round(float(lengths.mean()), 3) or None if lengths.std() < 0.01 * lengths.mean() else None


def fit_linear(examples: Examples) -> LinearAlignment:
    """STEER's least squares (Eq. 4), with no offset. Directions that the pairs barely span are left out."""
    local, target = examples.local.astype(np.float64), examples.target.astype(np.float64)
    matrix = np.linalg.lstsq(local, target, rcond=1e-4)[0]
    offset = np.zeros(target.shape[1], dtype=np.float32)
    return LinearAlignment("linear", matrix.astype(np.float32), offset, common_length(examples.target))


def fit_procrustes(examples: Examples) -> LinearAlignment:
    """The rotation between the centred spaces, scaled so that their variances match.

    Least squares shrinks whatever it predicts poorly; a rotation keeps the local model's own geometry.
    """
    local, target = examples.local.astype(np.float64), examples.target.astype(np.float64)
    local_mean, target_mean = local.mean(axis=0), target.mean(axis=0)
    local, target = local - local_mean, target - target_mean
    left, strengths, right = np.linalg.svd(local.T @ target, full_matrices=False)
    spanned = strengths > 1e-9 * strengths[0]  # with few pairs, the rest of the rotation is arbitrary
    matrix = left[:, spanned] @ right[spanned] * np.linalg.norm(target) / max(np.linalg.norm(local), 1e-30)
    offset = target_mean - local_mean @ matrix
    return LinearAlignment("procrustes", matrix, offset, common_length(examples.target))


def fit_table(texts: Sequence[str], vectors: Matrix) -> TermTable | None:
    """A direction for each term, by ridge regression from the rows' BM25 weights to their stored vectors.

    No row is embedded, so this can use far more rows than the local encoder has time for. Past `MAX_TABLE_BYTES`,
    the terms in the fewest rows are left out. None if the texts have no terms.
    """
    counted = TermCounts.of(texts)
    frequencies = np.diff(counted.counts.indptr)  # 0 for a stop word
    count = min(int(np.count_nonzero(frequencies)), MAX_TABLE_BYTES // vectors.shape[1])
    if not count:
        return None
    kept = np.sort(np.argsort(-frequencies, kind="stable")[:count])
    weights = counted.weights().take(kept).transposed()
    lengths = np.sqrt(weights.with_data(weights.data**2).sums())
    features = weights.with_data(weights.data / np.maximum(lengths, 1e-9)[weights.rows()])

    targets = _whitened(vectors - vectors.mean(axis=0))
    ridge = min(_MOST_RIDGE, _LEAST_RIDGE * _crowding(len(texts)) ** 2)
    table = np.empty((len(kept), targets.shape[1]), dtype=np.float32)
    for start in track(range(0, targets.shape[1], _COLUMNS_AT_ONCE), "Learning the store's words"):
        span = slice(start, start + _COLUMNS_AT_ONCE)
        table[:, span] = _ridge(features, np.ascontiguousarray(targets[:, span]), ridge)

    idf = bm25(np.ones(1), np.ones(1), frequencies[kept], len(texts))
    codes, steps = to_int8(table)
    return TermTable(counted.keys[kept], codes, steps[:, 0] * idf, idf)


def table_weight(rows: int, share: float) -> float:
    """For a table fitted on `rows`, which are `share` of the store. It favours the rows that it has seen."""
    return max(_LEAST_WEIGHT, _MOST_WEIGHT * share / math.sqrt(_crowding(rows)))


def with_words(base: LinearAlignment, table: TermTable, weight: float, vectors: Matrix) -> LexicalAlignment:
    """`base` with the table added, for a store whose rows are like `vectors`."""
    centre = vectors.mean(axis=0)
    radius = float(np.sqrt(vectors.var(axis=0).sum()))
    return LexicalAlignment(base.matrix, base.offset, centre, table, weight, radius, base.length)


def _crowding(rows: int) -> float:
    return max(1.0, rows / _FEW_ROWS)


def _whitened(centred: Matrix) -> Matrix:
    """Damp the few strong directions, which tell topics apart and drown out single words."""
    variances, axes = np.linalg.eigh((centred.T @ centred).astype(np.float64))
    gains = (np.maximum(variances, 0) / max(variances.mean(), 1e-30) + _WHITENING_FLOOR) ** -_WHITENING
    return np.asarray(centred @ ((axes * gains) @ axes.T).astype(np.float32))


def _ridge(features: Sparse, targets: Matrix, ridge: float) -> Matrix:
    """Conjugate gradients on the dual problem, every column at once. The base install has no SciPy."""
    transposed = features.transposed()
    solution, residual, direction = np.zeros_like(targets), targets.copy(), targets.copy()
    error = np.einsum("ij,ij->j", residual, residual)
    for _ in range(_ITERATIONS):
        image = features @ (transposed @ direction) + ridge * direction
        step = error / np.maximum(np.einsum("ij,ij->j", direction, image), 1e-30)
        solution += step * direction
        residual -= step * image
        error, before = np.einsum("ij,ij->j", residual, residual), error
        direction = residual + error / np.maximum(before, 1e-30) * direction
    return transposed @ solution
