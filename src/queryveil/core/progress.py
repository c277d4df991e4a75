"""Telling the user how a long step is going. Nothing passed here may hold a query."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

T = TypeVar("T")

log = logging.getLogger("queryveil")

_QUIET_SECONDS = 1.0
_LOG_EVERY_SECONDS = 15.0


def say(message: str) -> None:
    """Report a step. The command line prints it; a program sees it at logging level INFO."""
    log.info(message)


def disclose(message: str) -> None:
    """Say that something is about to leave the machine. Shown even where logging is not set up."""
    log.warning(message)


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield `items`; once that has taken a second, count them on a terminal or in the log."""
    total = len(items) if total is None and isinstance(items, Sized) else total
    live = sys.stderr.isatty()
    due = time.monotonic() + _QUIET_SECONDS
    try:
        for done, item in enumerate(items, 1):
            yield item
            if time.monotonic() >= due:
                line = f"{description}: {done / total:.0%}" if total else f"{description}: {done:,}"
                if live:
                    print(f"\r\x1b[K{line}\r", end="", file=sys.stderr, flush=True)
                else:
                    say(line)
                due = time.monotonic() + (0.2 if live else _LOG_EVERY_SECONDS)
    finally:
        if live:
            print("\x1b[K", end="", file=sys.stderr, flush=True)
