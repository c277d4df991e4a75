"""Choosing an anchor: search a local sketch of the store, then take the anchor that fetches most of the result."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from queryveil.core.numpy_lock import NUMPY_LOCK
from queryveil.core.similarity import standardised, top
from queryveil.core.sparse import spans
from queryveil.core.words import RULES, term_keys, terms
from queryveil.types import Indices, Matrix, Vector

# Part of the saved format: under other values a repeated query could go to a second anchor.
_ROWS_PROBED = 900
_WORD_MATCHES = 48
_LIKELY = 100
_SHARPNESS = 0.6  # sharper weights follow details such as names, and so reveal more of them


@dataclass(frozen=True)
class Router:
    """The sketch holds every row of a small store and a sample of a large one, sorted into cells."""

    cells: Matrix  # the mean of each cell's codes
    cell_bias: Vector
    cell_starts: NDArray[np.uint32]
    codes: NDArray[np.int8]  # a row is about the store's mean + code @ basis
    basis: Matrix
    bias: Vector  # the metric's own term for each row
    term_keys: NDArray[np.uint32]  # sorted
    term_starts: NDArray[np.uint32]
    term_rows: NDArray[np.uint16]
    term_weights: NDArray[np.uint8]  # BM25
    cover_starts: NDArray[np.uint32]
    cover_anchors: NDArray[np.uint16]  # for each row, the anchors that fetch it
    rules: int = RULES  # of `core.words`

    def route(self, text: str, vector: Vector, table: Matrix) -> int:
        with NUMPY_LOCK:
            rows, weights = self.likely_answers(text, vector)
            positions, lengths = spans(self.cover_starts, rows)
        if not len(positions):
            return int(np.linalg.norm(table - vector, axis=1).argmin())
        return int(np.bincount(self.cover_anchors[positions], np.repeat(weights, lengths)).argmax())

    def likely_answers(self, text: str, vector: Vector) -> tuple[Indices, Vector]:
        """The sketch's best rows for a query, and how much it matters that each is fetched."""
        reduced = self.basis @ vector
        probes = -(-_ROWS_PROBED * len(self.cells) // len(self.codes))
        rows, _ = spans(self.cell_starts, top(self.cells @ reduced + self.cell_bias, probes))
        by_words = np.zeros(len(self.codes), dtype=np.float32)
        matched = self._match(text, by_words)
        rows = np.concatenate([rows, matched[top(by_words[matched], _WORD_MATCHES)]])
        rows.sort()
        rows = np.concatenate([rows[:1], rows[1:][rows[1:] != rows[:-1]]])
        # einsum widens the codes a few at a time, which is quicker than making a float copy of them all.
        by_vector = np.einsum("ij,j->i", self.codes.take(rows, axis=0), reduced) + self.bias[rows]
        best = top(by_vector, _LIKELY)
        rows = rows[best]
        scores = standardised(by_vector[best]) + standardised(by_words[rows])
        weights = np.exp(_SHARPNESS * (scores - scores.max()))
        return rows, weights / weights.sum()

    def _match(self, text: str, scores: Vector) -> Indices:
        """Add each row's BM25 score to `scores`, and return the rows that have one."""
        keys = term_keys(sorted(set(terms(text, self.rules))))
        for key, at in zip(keys, np.searchsorted(self.term_keys, keys).tolist(), strict=True):
            if at < len(self.term_keys) and self.term_keys[at] == key:
                span = slice(self.term_starts[at], self.term_starts[at + 1])
                np.add.at(
                    scores, self.term_rows[span].astype(np.intp), self.term_weights[span].astype(np.float32)
                )
        return np.flatnonzero(scores > 0)
