"""Anchors' rows kept in memory, so that a later search under the same anchor sends nothing."""

import threading
import time
from collections import OrderedDict

from queryveil.errors import InputError
from queryveil.ranking.candidates import Candidates

DEFAULT_MEGABYTES, DEFAULT_SECONDS = 256, 300


class RowCache:
    """Least recently used goes first. It holds the store's rows and nothing of any query."""

    def __init__(self, megabytes: float, seconds: float) -> None:
        if not (megabytes >= 0 and seconds >= 0):
            raise InputError("the cache's size and expiry must be zero or more")
        self._room, self._seconds = megabytes * 1e6, seconds
        self._entries: OrderedDict[int, tuple[Candidates, int, float]] = OrderedDict()
        self._used = 0
        self._lock = threading.Lock()

    def get(self, anchor: int) -> Candidates | None:
        with self._lock:
            if anchor not in self._entries or self._entries[anchor][2] <= time.monotonic():
                self._drop(anchor)
                return None
            self._entries.move_to_end(anchor)
            return self._entries[anchor][0]

    def put(self, anchor: int, candidates: Candidates) -> None:
        size = candidates.size
        with self._lock:
            self._drop(anchor)
            self._entries[anchor] = (candidates, size, time.monotonic() + self._seconds)
            self._used += size
            while self._used > self._room:
                self._drop(next(iter(self._entries)))

    def _drop(self, anchor: int) -> None:
        if anchor in self._entries:
            self._used -= self._entries.pop(anchor)[1]
