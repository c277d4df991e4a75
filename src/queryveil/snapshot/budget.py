"""Counting what is asked of a store, and stopping before a limit is passed."""

import heapq
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from rich.filesize import decimal

from queryveil.errors import InputError
from queryveil.stores.base import Backend, BackendProxy, StoreInfo, Versions
from queryveil.types import Payload, Rows

_GUESSED_ROW = 4000  # bytes, until enough rows have been seen
_MARGIN = 2  # a reply's rows may be this much larger than any reply's so far
_LARGEST_KEPT = 4096  # rows: as many as the longest batch of a scan


class Spent(InputError):
    """The next request could pass a limit, so it was not sent."""


def size_of(rows: Rows) -> int:
    """The bytes of ids, texts, metadata and float32 vectors, before the store's own encoding."""
    text = "".join([*rows.ids, *rows.texts, *map(str, filter(None, rows.metadata))])
    return len(text.encode(errors="replace")) + (0 if rows.vectors is None else rows.vectors.nbytes)


class Budget:
    """`most_requests` and `most_bytes` are None for no limit.

    No store tells a reply's size before sending it. So a request goes only if there is room for the largest
    rows seen to come all together, and for rows twice as large as any reply's so far.
    """

    def __init__(self, most_requests: int | None = None, most_bytes: int | None = None) -> None:
        self.requests = self.bytes = 0
        self.listing_bytes = 0  # of those, what the last list of versions took
        self.stopped_by = ""  # the flag that last kept a request from being sent
        self._most_requests = math.inf if most_requests is None else most_requests
        self._most_bytes = math.inf if most_bytes is None else most_bytes
        self._limit = self._most_bytes  # which `only` does not lower
        self._rows = 0
        self._largest: dict[str, int] = {}  # bytes by id
        self._densest = 0.0  # of any reply, the mean bytes of a row
        self._paid = False

    @property
    def limited(self) -> bool:
        return min(self._most_requests, self._most_bytes) < math.inf

    @property
    def row_bytes(self) -> float:
        return self.bytes / max(1, self._rows)

    @property
    def bytes_over(self) -> int:
        """By how much the limit was passed, which only a reply of unforeseen size can do."""
        return int(max(0, self.bytes - self._limit))

    def _room_for(self, rows: int) -> float:
        heaviest = self._densest if self._rows >= 10 else max(self._densest, _GUESSED_ROW)
        return max(_MARGIN * rows * heaviest, sum(heapq.nlargest(rows, self._largest.values())))

    def searches_left(self, limit: int) -> float:
        """About how many more searches for `limit` rows fit. Infinite without a limit."""
        room = self._most_bytes - self.bytes - self._room_for(limit)
        by_bytes = 1 + room / max(1, limit * self.row_bytes)
        return max(0, min(self._most_requests - self.requests, by_bytes))

    def short_of(self, requests: float, size: float) -> str:
        """The flag that has no room for so many more requests and bytes, or ""."""
        if self.requests + requests > self._most_requests:
            return "--max-requests"
        return "--max-download" if self.bytes + size > self._most_bytes else ""

    def rows_left(self) -> float:
        return (self._most_bytes - self.bytes) / max(1, self.row_bytes or _GUESSED_ROW)

    @contextmanager
    def only(self, share: float) -> Iterator[None]:
        """Hold back all but a `share` of what is left, for the steps that follow."""
        before = self._most_requests, self._most_bytes
        self._most_requests = self.requests + share * (before[0] - self.requests)
        self._most_bytes = self.bytes + share * (before[1] - self.bytes)
        try:
            yield
        finally:
            self._most_requests, self._most_bytes = before

    def ask_for(self, rows: int, requests: int = 1) -> None:
        """Count a request that is about to be sent, or raise `Spent`."""
        if flag := self.short_of(requests, self._room_for(rows)):
            self.stopped_by = flag
            raise self.refusal()
        self.requests += requests
        self._paid = True

    def refusal(self) -> Spent:
        return Spent(
            f"{self.stopped_by} allows too little for this store: raise it. {describe_overshoot(self)}".rstrip()
        )

    def before_send(self) -> None:
        """For `open_backend`, whose stores may send a search again, or ask for its next page."""
        if not self._paid:
            self.ask_for(0)
        self._paid = False

    def got(self, rows: Rows) -> Rows:
        size = size_of(rows)
        self.bytes, self._rows = self.bytes + size, self._rows + len(rows)
        self._densest = max(self._densest, size / max(10, len(rows)), self.row_bytes)
        if self._limit < math.inf:
            self._largest.update((id_, size_of(rows.take([at]))) for at, id_ in enumerate(rows.ids))
            if len(self._largest) > 2 * _LARGEST_KEPT:
                self._largest = dict(Counter(self._largest).most_common(_LARGEST_KEPT))
        return rows


def describe_overshoot(budget: Budget) -> str:
    """What the user must be told if the limit on bytes was passed, or ""."""
    if not budget.bytes_over:
        return ""
    return (
        f"WARNING: --max-download was passed by {decimal(budget.bytes_over)}: the last reply's "
        "rows were far larger than all before them. Nothing was asked for after it."
    )


class Metered(BackendProxy):
    """Raises `Spent` in place of a request that `budget` cannot pay for."""

    def __init__(self, backend: Backend, budget: Budget) -> None:
        super().__init__(backend)
        self._budget = budget
        backend.watch_discards(budget.got)
        self._count: float = math.inf  # of the store's rows

    def describe(self) -> StoreInfo:
        self._budget.ask_for(0, self.costs.describe)
        info = self.backend.describe()
        self._count = math.inf if info.rows is None else info.rows
        return info

    def send(self, payload: Payload, limit: int) -> Rows:
        self._budget.ask_for(limit)
        return self._budget.got(self.backend.send(payload, limit))

    def get(self, ids: Sequence[str]) -> Rows | None:
        before = self._budget.requests
        self._budget.ask_for(len(ids), self.costs.batch * math.ceil(len(ids) / self.costs.batch_rows))
        if (rows := self.backend.get(ids)) is None:
            self._budget.requests = before
            return None
        return self._budget.got(rows)

    def scan(self) -> Iterator[Rows] | None:
        batches = self.backend.scan()
        return None if batches is None else self._scanned(batches)

    def versions(self) -> Iterator[Versions] | None:
        """None if they would take much of the budget, since all that they save is a later download."""
        if (batches := self.backend.versions()) is None:
            return None
        listed, before = [], self._budget.bytes
        with self._budget.only(0.1), suppress(Spent):
            self._budget.ask_for(0)
            for batch in batches:
                listed.append(batch)
                self._budget.bytes += sum(len(id_) + len(version) for id_, version in batch)
                self._budget.ask_for(0)
            self._budget.listing_bytes = self._budget.bytes - before
            return iter(listed)
        return None

    def _scanned(self, batches: Iterator[Rows]) -> Iterator[Rows]:
        most, left = 0, self._count
        self._budget.ask_for(int(min(left, self.costs.batch_rows)), max(1, self.costs.batch))
        for batch in batches:
            yield self._budget.got(batch)
            most, left = max(most, len(batch)), left - len(batch)
            self._budget.ask_for(int(min(most, left)) if left >= 0 else most, self.costs.batch)
