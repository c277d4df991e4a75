"""`serve --sync-every`: running `queryveil sync` on a clock that no search can move."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from queryveil.cli.options import STORE_VARIABLE
from queryveil.core.progress import disclose

_POLL_SECONDS = 0.2


@contextmanager
def syncing_every(seconds: float, flags: Sequence[str], store: str | None) -> Iterator[None]:
    """Each sync is a process of its own, so that it holds neither the server's interpreter nor its memory.

    The first starts at once. One that fails is reported and leaves the profile as it was; so does one that
    is cut off by the server's stop.
    """
    stop = threading.Event()
    command = [sys.executable, "-P", "-m", "queryveil", "sync", *flags]
    environment = {name: value for name, value in os.environ.items() if name != STORE_VARIABLE}
    if store is not None:  # it may hold a password, so it stays off the command line
        environment[STORE_VARIABLE] = store

    def keep_time() -> None:
        start = time.monotonic()
        while True:
            try:
                _run(command, environment, stop)
            except OSError as error:
                disclose(f"warning: sync could not be started: {error.strerror}")
            if stop.wait(seconds - (time.monotonic() - start) % seconds):
                return

    clock = threading.Thread(target=keep_time, name="queryveil-sync")
    clock.start()
    try:
        yield
    finally:
        stop.set()
        clock.join()


def _run(command: list[str], environment: dict[str, str], stop: threading.Event) -> None:
    with subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=sys.stderr) as process:
        while process.poll() is None:
            if stop.wait(_POLL_SECONDS):
                process.kill()
                return
    if process.returncode:
        disclose("warning: sync failed, so searches go on with the profile as it was.")
