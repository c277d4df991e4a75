"""BM25 over fetched rows, with the whole store's word statistics."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from queryveil.core.serialization import Saved
from queryveil.core.term_counts import TermCounts, bm25
from queryveil.core.words import RULES, WordPositions, term_keys, terms
from queryveil.types import Vector


@dataclass(frozen=True)
class Bm25Statistics:
    """Of `rows` rows, how many hold each term. The fetched rows share a topic, so they cannot tell."""

    keys: NDArray[np.uint32]  # sorted
    frequencies: NDArray[np.uint32]
    rows: int
    mean_length: float
    rules: int = RULES  # of `core.words`, and so the version that is saved

    @classmethod
    def of(cls, counted: TermCounts) -> "Bm25Statistics":
        frequencies, lengths = np.diff(counted.counts.indptr).astype(np.uint32), counted.lengths
        kept = frequencies > 1  # a term that is left out counts as being in one row
        return cls(counted.keys[kept], frequencies[kept], len(lengths), max(1.0, float(lengths.mean())))

    @classmethod
    def empty(cls) -> "Bm25Statistics":
        return cls(np.empty(0, dtype=np.uint32), np.empty(0, dtype=np.uint32), 1, 1.0)

    def scores(self, query: str, texts: WordPositions, *, alone: bool = False) -> Vector:
        """`alone` takes the statistics from `texts` themselves, so that the scores show nothing of other rows."""
        wanted, lengths = list(dict.fromkeys(terms(query, self.rules))), texts.lengths
        if not wanted or not len(lengths):
            return np.zeros(len(lengths), dtype=np.float32)
        counts = texts.counts(wanted)
        if alone:
            frequencies, rows, mean_length = (counts > 0).sum(axis=1), len(lengths), max(1.0, lengths.mean())
        else:
            frequencies, rows, mean_length = self._frequencies_of(wanted), self.rows, self.mean_length
        return np.asarray(bm25(counts, lengths / mean_length, frequencies[:, None], rows).sum(axis=0))

    def _frequencies_of(self, wanted: list[str]) -> Vector:
        keys = term_keys(wanted)
        if not len(self.keys):
            return np.ones(len(keys), dtype=np.float32)
        at = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where(self.keys[at] == keys, self.frequencies[at], 1).astype(np.float32)

    def save(self) -> Saved:
        settings = {"rows": self.rows, "mean_length": self.mean_length}
        return Saved("bm25", self.rules, settings, {"keys": self.keys, "spread": self.frequencies})

    @classmethod
    def load(cls, saved: Saved) -> "Bm25Statistics":
        return cls(saved.arrays["keys"], saved.arrays["spread"], **saved.settings, rules=saved.version)
