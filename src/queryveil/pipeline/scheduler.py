"""The one scheduler behind `sync --every`, `serve --sync-every` and `Client.open(sync_every=…)`.

Its ticks lie on a grid that is fixed when it starts. Nothing that a search does can reach it.
"""

import atexit
import math
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self

from rich.filesize import decimal

from queryveil.copy.profile import CopyProfile
from queryveil.copy.segments.directory import FOLDER
from queryveil.core.keys import FILE_VARIABLE, VARIABLE, Key
from queryveil.core.limits import MAX_SYNC_SECONDS, Duration, parse_duration, spell_duration
from queryveil.core.progress import disclose, log, say, stopping_on
from queryveil.errors import InputError, ProfileError, QueryveilError, one_line
from queryveil.modes import load_profile
from queryveil.profile import Profile, storage
from queryveil.profile.source import StoreArgument
from queryveil.stores.base import STORE_VARIABLE

_POLL_SECONDS = 0.2
_MONTH = 30 * 86_400
_WORTH_A_WARNING = 10**9  # bytes a month, which is where some hosted stores' allowances end


def interval(name: str, every: Duration) -> float:
    if not 0 < (seconds := parse_duration(name, every)) <= MAX_SYNC_SECONDS:
        raise InputError(f"{name} must be above 0 and at most {MAX_SYNC_SECONDS:,} seconds")
    return seconds


class Scheduler:
    """Calls `tick` after `delay` seconds, and then every `seconds`. A tick that overruns skips the next ones.

    `tick` is given an event, which is set when the scheduler is closed.
    """

    def __init__(self, seconds: float, tick: Callable[[threading.Event], object], delay: float = 0) -> None:
        self._seconds, self._tick, self._delay = seconds, tick, delay
        self._stop, self._process = threading.Event(), os.getpid()
        self._thread = threading.Thread(target=self.run, name="queryveil-sync", daemon=True)

    def run(self) -> None:
        """On this thread, until `close`."""
        wait, first = self._delay, time.monotonic() + self._delay
        while not self._stop.wait(wait):
            self._tick(self._stop)
            wait = self._seconds - (time.monotonic() - first) % self._seconds

    def start(self) -> Self:
        """On a thread of its own. A forked process has no such thread, and follows its parent's syncs."""
        self._thread.start()
        atexit.register(self.close)  # a thread that is still in native code at exit can crash the interpreter
        return self

    def close(self) -> None:
        """A sync that is under way stops, and leaves the profile as it was."""
        atexit.unregister(self.close)
        if os.getpid() == self._process:
            self._stop.set()
            if self._thread.is_alive():
                self._thread.join()


@dataclass(frozen=True, repr=False)  # no repr: `store` may hold a password
class SyncJob:
    """The arguments of `sync`. Its `run` methods say whether it worked, and never raise."""

    profile: Path
    store: StoreArgument = None
    collection: str | None = None
    timeout: float | None = None
    key: Key | None = None

    def prepare(self, seconds: float, profile: Profile | None = None) -> None:
        """Refuse a schedule that no wait will make work, and say what it will download. Nothing is sent."""
        profile = profile or load_profile(self.profile, self.key)
        profile.open_store(self.store, self.collection).close()
        for folder in filter(Path.exists, [self.profile, self.profile / FOLDER]):
            try:
                tempfile.TemporaryFile(dir=folder).close()
            except OSError as error:
                raise ProfileError(
                    f"cannot sync, since {folder} cannot be written: {error.strerror}"
                ) from None
        every = spell_duration(seconds)
        if profile.sync_bytes is None:
            disclose(f"Syncing every {every}. What each sync downloads is not known until the first has run.")
        else:
            monthly = int(profile.sync_bytes * _MONTH / seconds)
            metered = " If the store meters its traffic, check your allowance." * (
                monthly >= _WORTH_A_WARNING
            )
            disclose(f"Syncing every {every} will download at least {decimal(monthly)} a month.{metered}")
        if isinstance(profile, CopyProfile) and seconds >= (limit := profile.copy.max_age or float("inf")):
            disclose(
                f"warning: the copy expires after {spell_duration(limit)}, so searches will fail between syncs."
            )

    def run(
        self, stop: threading.Event, tell: Callable[[object], None] = lambda _: None, **flags: bool
    ) -> bool:
        """In this process. `tell` is given the report, and `flags` are more of `sync`'s arguments."""
        from queryveil.pipeline.sync import sync  # here, so that a server which syncs apart does not load it

        with stopping_on(stop):
            try:
                tell(
                    sync(
                        self.profile,
                        self.store,
                        collection=self.collection,
                        timeout=self.timeout,
                        key=self.key,
                        **flags,
                    )
                )
                return True
            except Exception as error:  # whatever it was, the next tick must come
                self.failed(str(error) if isinstance(error, QueryveilError) else one_line(error))
        return False

    def run_apart(self, stop: threading.Event) -> bool:
        """In a process of its own, which holds neither a server's interpreter nor its memory."""
        flags = {"profile": self.profile, "collection": self.collection, "timeout": self.timeout}
        command = [sys.executable, "-P", "-m", "queryveil", "sync"]
        command += [f"--{name}={value}" for name, value in flags.items() if value is not None]
        environment = {name: value for name, value in os.environ.items() if name != STORE_VARIABLE}
        if self.store is not None:  # it may hold a password, so it stays off the command line
            environment[STORE_VARIABLE] = str(self.store)
        if self.key is not None:
            environment.pop(FILE_VARIABLE, None)
            environment[VARIABLE] = self.key.secret.hex()
        try:
            with subprocess.Popen(
                command, env=environment, stdin=subprocess.DEVNULL, stdout=sys.stderr
            ) as child:
                while child.poll() is None:
                    if stop.wait(_POLL_SECONDS):
                        child.kill()
                        return False
        except OSError as error:
            self.failed(one_line(error))
            return False
        if child.returncode:
            self.failed(f"it ended with status {child.returncode}")
        return not child.returncode

    def failed(self, why: str) -> None:
        log.warning(f"warning: sync failed, so {self.profile} stays as it was: {why}")


class Searcher(Protocol):
    """What the scheduler needs of a `Client`."""

    @property
    def synced(self) -> float | None: ...

    def probe(self) -> None: ...


def keep_fresh(client: Searcher, profile: Profile, job: SyncJob, every: Duration) -> Scheduler:
    """Ticks count from the copy's last sync, so that opening a client is not by itself a reason to read the store."""
    job.prepare(seconds := interval("sync_every", every), profile)

    def age() -> float:
        """Infinite for a copy that does not answer."""
        try:
            client.probe()
        except (ProfileError, InputError):  # the second, if no row has the field of the client's scope
            return math.inf
        return abs(time.time() - (client.synced or 0))

    def tick(stop: threading.Event) -> None:
        """Workers that share a folder take turns, and one sync serves them all."""
        try:
            with storage.locked(job.profile):
                if client.synced is None or age() >= seconds / 2:
                    upgrades = storage.read(job.profile, only=(), key=job.key)[0]["format"] < storage.FORMAT
                    job.run(stop, lambda report: (disclose if upgrades else say)(str(report)))
        except QueryveilError as error:
            job.failed(str(error))

    if client.synced is None:
        return Scheduler(seconds, tick).start()
    if (then := age()) == math.inf:
        tick(threading.Event())
        then = 0
    return Scheduler(seconds, tick, max(0, seconds - then)).start()
