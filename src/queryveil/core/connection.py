"""A connection to a server that opens on first use, is shared by threads, and is never shared with a forked child."""

import atexit
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, Protocol, TypeVar
from weakref import WeakSet

from queryveil.core.forks import renew_after_fork


class Closable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=Closable)

_connections: WeakSet["Connection[Any]"] = WeakSet()
_inherited: list[Closable] = []  # a parent process's: collecting one could close the parent's sockets


class Connection(Generic[C]):
    """`held` is what `connect` last gave, or None once that has been dropped."""

    def __init__(self, connect: Callable[[], C]) -> None:
        self._connect = connect
        self.held: C | None = None
        renew_after_fork(self)
        _connections.add(self)

    def open(self) -> C:
        # Connecting outside the lock keeps threads from queueing for a time-out each on a dead server.
        opened = self.held or self._connect()
        with self._lock:
            held = self.held = self.held or opened
        if held is not opened:
            opened.close()
        return held

    def drop(self, broken: C | None) -> None:
        """Close `broken`, unless another thread has already replaced it."""
        with self._lock:
            if broken is None or broken is not self.held:
                return
            self.held = None
        with suppress(Exception):
            broken.close()

    def close(self) -> None:
        self.drop(self.held)

    def renew(self) -> None:
        """In a forked child: what is held is the parent's, and so is any thread that had the lock."""
        if self.held is not None:
            _inherited.append(self.held)
        self.held, self._lock = None, threading.Lock()


@atexit.register
def _close_all() -> None:
    """A pool's threads can no longer be stopped once the interpreter is shutting down."""
    for connection in list(_connections):
        connection.close()
