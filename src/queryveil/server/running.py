"""Running the application under uvicorn: its settings, idle connections and memory."""

import asyncio
import ctypes
import os
import platform
import signal
import socket
from contextlib import suppress

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

IDLE_SECONDS = 10
MAX_HEAD_BYTES = 256 * 1024
_M_ARENA_MAX = -8


class IdleClosingProtocol(HttpToolsProtocol):
    """Closes connections that make no request. They need no token, and each holds a file descriptor.

    uvicorn times only the silence after a reply, and a single byte ends that.
    """

    _timer: asyncio.TimerHandle | None = None
    _head_bytes: int | None = None  # while headers are arriving

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._restart_idle_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self._timer is not None:
            self._timer.cancel()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._head_bytes is not None:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES:
                self.transport.abort()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._head_bytes = 0

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._restart_idle_timer()

    def _restart_idle_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer = self.loop.call_later(IDLE_SECONDS, self._close_if_idle)

    def _close_if_idle(self) -> None:
        """A request in hand may take longer, unless it is the caller who holds it up by reading nothing."""
        in_hand = self.cycle is not None and not self.cycle.response_complete
        if in_hand and not self.flow.write_paused and not self.transport.is_closing():
            self._restart_idle_timer()
        else:
            self.transport.abort()


def run(app: FastAPI, listener: socket.socket, grace_seconds: int) -> None:
    """Serve until SIGINT or SIGTERM, then finish the searches in hand, and return."""
    config = uvicorn.Config(
        app,
        http=IdleClosingProtocol,
        access_log=False,  # a caller may put a query in a URL by mistake
        log_level="warning",
        ws="none",
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=grace_seconds,
    )
    # uvicorn raises the signal again once it has stopped, and SIGTERM's own handler would skip our clean-up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])


def share_one_heap() -> None:
    """Give all threads one heap. Call this before any thread starts.

    glibc gives each thread a heap of its own. Cached replies are fetched by one thread and dropped by another, so
    each heap grows to its own peak, and the process goes on growing long after the cache is full.
    """
    if platform.libc_ver()[0] == "glibc" and "MALLOC_ARENA_MAX" not in os.environ:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
