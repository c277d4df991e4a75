"""Steps that threads take in turn, because together they take longer.

numpy lets go of the interpreter's lock in each call. A step of a hundred short calls is then handed from thread to
thread a hundred times, which costs more than its arithmetic. A step under `NUMPY_LOCK` runs no model and waits for
nothing, so the next thread is held up for milliseconds.
"""

import threading

from queryveil.core.forks import renew_after_fork


class _Lock:
    def __init__(self) -> None:
        renew_after_fork(self)

    def renew(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *exception: object) -> None:
        self._lock.release()


NUMPY_LOCK = _Lock()
