"""One profile in a running server: its client, its threads and its readiness probe."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from queryveil.client import Client
from queryveil.core.progress import log, say
from queryveil.errors import InputError, ProfileError, QueryveilError

PROBE_SECONDS = 1.0


class ServedProfile:
    """It has threads of its own, so that a store which hangs holds up no other profile."""

    def __init__(self, name: str, open_client: Callable[[], Client], threads: int) -> None:
        self.name, self._open = name, open_client
        self.threads = ThreadPoolExecutor(threads, "queryveil-search")
        self.opened: Client | None = None
        self._opening = threading.Lock()
        self._fault = ""
        self._probing: asyncio.Future[bool] | None = None
        self._probed = 0.0

    def start(self) -> Client:
        """Raise a wrong setting, since no wait will mend it. A store that is down, or an old copy, is logged."""
        if self.opened is None:
            self.opened = self._open()
            self.probe(starting=True)
        return self.opened

    def client(self) -> Client:
        """A profile that joins a running server is opened at its first use, and tried again until it opens."""
        with self._opening:
            try:
                self.opened = self.opened or self._open()
            except (QueryveilError, OSError) as error:
                raise ProfileError(str(error)) from None
            return self.opened

    def probe(self, *, starting: bool = False) -> bool:
        """Whether a search would work now."""
        try:
            self.client().probe()
            fault = ""
        except Exception as error:  # a probe has no query, so its message holds none
            if starting and isinstance(error, InputError | ImportError):
                raise
            fault = str(error) or type(error).__name__
        if fault and not self._fault:
            log.warning(f"warning: searches of {self.name} will fail until this is mended: {fault}")
        elif self._fault and not fault:
            say(f"{self.name} can be searched again.")
        self._fault, self._probed = fault, time.monotonic()
        return not fault

    async def ready(self) -> bool:
        """Callers share one probe, since they need no token to ask. The store's answer holds for a moment."""
        is_copy = self.opened is not None and self.opened.synced is not None
        if self._probing is None or (
            self._probing.done()
            and ((is_copy and not self._fault) or time.monotonic() > self._probed + PROBE_SECONDS)
        ):
            self._probing = asyncio.ensure_future(asyncio.to_thread(self.probe))
        return await asyncio.shield(self._probing)

    def close(self) -> None:
        self.threads.shutdown(cancel_futures=True)
        if self.opened is not None:
            self.opened.close()
