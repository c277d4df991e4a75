"""A segment's word index, as it is saved."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable
from hashlib import blake2b
from itertools import chain, count
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from queryveil.copy.segments.rows import compress_numbers, decompress_numbers
from queryveil.core.words import terms_for, words_and_codes
from queryveil.types import Mask

INDEX_FORMAT = 1
MOST_ROWS = 2**16


class Postings(NamedTuple):
    """Of one segment. The rows that hold the term `keys[i]` are `rows[starts[i] : starts[i + 1]]`."""

    keys: NDArray[np.uint64]  # sorted
    starts: NDArray[np.uint32]
    rows: NDArray[np.uint16]
    counts: NDArray[np.uint8]  # of the term in each of those rows
    lengths: NDArray[np.uint32]  # of each row, in terms

    @classmethod
    def of(cls, words_by_row: Iterable[Iterable[str]]) -> Self:
        numbers: dict[str, int] = defaultdict(count().__next__)
        found, ends = array("I"), [0]
        for words in words_by_row:
            found.fromlist(list(map(numbers.__getitem__, words)))
            ends.append(len(found))
        assert len(ends) - 1 <= MOST_ROWS
        terms = terms_for(numbers)
        used, places = np.fromiter(map(bool, terms), bool), np.zeros(len(terms), np.int64)
        keys, places[used] = np.unique(keys_of(filter(None, terms)), return_inverse=True)
        kept = used[np.asarray(found)]
        rows = np.repeat(np.arange(len(ends) - 1, dtype=np.uint16), np.diff(ends))[kept]
        lengths = np.diff(np.append(0, rows.searchsorted(np.arange(len(ends) - 1, dtype=np.uint16), "right")))
        pairs = (places * MOST_ROWS)[
            np.asarray(found)[kept]
        ]  # these arrays are large, so none is kept for long
        del found, kept
        pairs += rows
        pairs.sort()
        firsts = np.append(True, pairs[1:] != pairs[:-1])[: len(pairs)].nonzero()[0]
        total, pairs = len(pairs), pairs[firsts]
        counts = np.diff(firsts.astype(np.int32), append=np.int32(total)).clip(max=255).astype(np.uint8)
        starts = pairs.searchsorted(np.arange(len(keys) + 1) * MOST_ROWS).astype(np.uint32)
        return cls(keys, starts, pairs.astype(np.uint16), counts, lengths.astype(np.uint32))

    @classmethod
    def of_texts(cls, texts: Iterable[str], word_rules: int) -> Self:
        return cls.of(chain(*words_and_codes(text, word_rules)) for text in texts)

    def of_rows(self, kept: Mask) -> Self:
        """Less the other rows' postings. Every row keeps its number, and every term its place."""
        if kept.all():
            return self
        held = kept[self.rows]
        starts = np.append(0, held.cumsum())[self.starts].astype(np.uint32)
        return self._replace(
            starts=starts, rows=self.rows[held], counts=self.counts[held], lengths=self.lengths * kept
        )

    def pack(self) -> dict[str, bytes]:
        """Rising numbers are kept as their steps. The step down to a term's first row wraps around."""
        sections = {}
        for name, (kind, rises) in _LAYOUT.items():
            numbers = getattr(self, name)
            steps = np.diff(numbers, prepend=np.zeros(1, kind)) if rises else numbers
            sections[f"words.{name}"] = compress_numbers(steps)
        return sections

    @classmethod
    def unpack(cls, section: Callable[[str], bytes]) -> Self:
        arrays = []
        for name, (kind, rises) in _LAYOUT.items():
            numbers = decompress_numbers(section(f"words.{name}"), kind)
            arrays.append(np.cumsum(numbers, dtype=kind) if rises else numbers)
        return cls(*arrays)


_LAYOUT = {
    "keys": ("u8", True),
    "starts": ("u4", True),
    "rows": ("u2", True),
    "counts": ("u1", False),
    "lengths": ("u4", False),
}


def keys_of(terms: Iterable[str]) -> NDArray[np.uint64]:
    """48 bits of a hash. Part of the saved format."""
    digests = (blake2b(term.encode(), digest_size=6).digest() + b"\0\0" for term in terms)
    return np.frombuffer(b"".join(digests), "<u8")
