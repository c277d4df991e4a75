"""One heap for all of the server's threads.

glibc gives each thread a heap of its own. Cached replies are fetched by one thread and dropped by another, so each
heap grows to its own peak, and the process goes on growing long after the cache is full.
"""

import ctypes
import os
import platform

_M_ARENA_MAX = -8


def share_one_heap() -> None:
    """Call this before any thread starts."""
    if platform.libc_ver()[0] == "glibc" and "MALLOC_ARENA_MAX" not in os.environ:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
