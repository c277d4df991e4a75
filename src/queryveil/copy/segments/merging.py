"""Which segments a sync writes again: few enough to stay in step with the change, and enough to keep the copy trim."""

from collections.abc import Sequence
from typing import NamedTuple

from queryveil.copy.segments.postings import MOST_ROWS

MOST_BYTES = 128_000_000  # of a segment's rows before they are compressed: a writer holds them in memory
PURGE_SECONDS = 14 * 86_400  # so a deleted row's bytes last under 30 days, if syncs are at most 15 days apart
_MOST_DELETED = 1 / 8
_GROWTH = 4  # a segment is left alone while it is this many times the rows that are being written
_FEW_ROWS = 8


class Candidate(NamedTuple):
    rows: int
    live: int
    size: int  # in bytes
    must_go: bool


def is_overdue(deleted_since: float | None, now: float) -> bool:
    """A time far in the future counts too, or one sync under a wrong clock would keep the rows for good."""
    return deleted_since is not None and abs(now - deleted_since) >= PURGE_SECONDS


def to_merge(segments: Sequence[Candidate], new_rows: int) -> set[int]:
    """The places of the segments whose live rows are to be written again, together with the new ones."""
    chosen = {
        at for at, each in enumerate(segments) if each.must_go or each.live < (1 - _MOST_DELETED) * each.rows
    }
    writing = new_rows + sum(segments[at].live for at in chosen)
    for at in sorted(set(range(len(segments))) - chosen, key=lambda at: segments[at].live):
        _, live, size, _ = segments[at]
        has_room = live < MOST_ROWS / 2 and size < MOST_BYTES / 8
        if writing and has_room and live <= max(_FEW_ROWS, _GROWTH * writing):
            chosen.add(at)
            writing += live
    return chosen
