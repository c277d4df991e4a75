"""A generation: the rows of one commit. It never changes, so a reader needs no lock."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, compress

import numpy as np
from numpy.typing import NDArray

from queryveil.copy.segments.cells import Cells
from queryveil.copy.segments.commit import Commit
from queryveil.copy.segments.rows import PackedRow
from queryveil.copy.segments.segment import Segment
from queryveil.types import Rows


class Generation:
    """Safe across threads and forks. Its files are open, and outlive their names.

    A row's *number* counts on through the segments, deleted rows included. Its *position* counts only live rows.
    """

    def __init__(self, commit: Commit, segments: Sequence[Segment], cells: Cells | None = None) -> None:
        self.commit, self.coding, self.segments, self.cells = commit, commit.coding, segments, cells
        self.knows_passed = commit.passed is not None
        self.starts: list[int] = np.cumsum([0, *map(len, segments)]).tolist()
        masks = (entry.live(len(segment)) for entry, segment in zip(commit.entries, segments, strict=True))
        self.live = np.concatenate([np.empty(0, bool), *masks])

    def __len__(self) -> int:
        return int(np.count_nonzero(self.live))

    def row_hashes(self) -> list[tuple[str, int]]:
        """Every row's id and row hash, by position."""
        return self._row_hashes

    def take(self, positions: Sequence[int]) -> Rows:
        """With their decoded vectors."""
        numbers = self._numbers[np.array(positions, dtype=np.intp)].tolist()
        codes = b"".join(segment.code(at) for segment, at in map(self._find, numbers))
        codec = self.coding.codec
        return replace(self.rows(numbers), vectors=codec.decode(np.frombuffer(codes, codec.dtype)))

    def rows(self, numbers: Sequence[int]) -> Rows:
        rows = [segment.row(at) for segment, at in map(self._find, numbers)]
        return Rows([row[0] for row in rows], [row[1] for row in rows], [row[2] for row in rows], None)

    def order(self) -> NDArray[np.uint32]:
        """By number: of rows that score alike, the lowest comes first."""
        return np.concatenate([np.empty(0, np.uint32), *(segment.order() for segment in self.segments)])

    def passed(self) -> NDArray[np.int64]:
        """The hashes of the rows that were read and left out."""
        return np.frombuffer(self.commit.passed or b"", "<i8")

    def records(self) -> Iterator[PackedRow]:
        return compress(chain.from_iterable(segment.records() for segment in self.segments), self.live)

    @cached_property
    def _row_hashes(self) -> list[tuple[str, int]]:
        each = (zip(segment.ids(), segment.hashes().tolist(), strict=True) for segment in self.segments)
        return list(compress(chain.from_iterable(each), self.live.tolist()))

    @cached_property
    def _numbers(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.live)

    def _find(self, number: int) -> tuple[Segment, int]:
        which = bisect_right(self.starts, number) - 1
        return self.segments[which], number - self.starts[which]
