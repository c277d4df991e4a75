"""Connections to PostgreSQL that answer in one round trip, in binary, and within a time-out.

psycopg connects, and its libpq layer does the rest: its cursors have no time-out for a server that has
stopped answering, and build a Python object for each value where a whole column can be decoded at once.
"""

import math
import selectors
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from queryveil.errors import StoreError, require
from queryveil.stores.urls import Address

psycopg = require("psycopg", "pgvector", "A PostgreSQL store")

Statement: TypeAlias = tuple[str, Sequence[bytes]]  # SQL, and its parameters in binary form
Columns: TypeAlias = list[list[bytes]]  # values in binary form; NULL is empty

MAX_CONNECTIONS = 8
_BINARY = psycopg.pq.Format.BINARY
_STATUS = psycopg.pq.ExecStatus
_MOVED = (b"42P01", b"42703", b"57P01")  # the table or a column is gone; the server is shutting down


class Stale(StoreError):
    """The connection broke, or the table is no longer as it was."""


def connect(address: Address, timeout: float) -> Any:
    """libpq takes what the URL leaves out from PGPASSWORD, ~/.pgpass and the like."""
    return psycopg.connect(
        address.public,
        autocommit=True,
        client_encoding="utf8",
        connect_timeout=math.ceil(timeout),
        **address.secrets,
    )


def identifier(*names: str) -> str:
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def literal(text: str) -> str:
    """An E-string means the same whatever the server's `standard_conforming_strings`."""
    if "\0" in text:
        raise StoreError("PostgreSQL cannot hold the character NUL")
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


class Connection:
    def __init__(self, address: Address, timeout: float) -> None:
        self._owner = connect(address, timeout)
        self._libpq = self._owner.pgconn
        self._timeout = timeout
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._libpq.socket, selectors.EVENT_READ)
        self._libpq.enter_pipeline_mode()

    def run(self, *statements: Statement, patience: int = 1) -> Columns:
        """Run `statements` as one transaction, and return the last one's columns. Close after an error.

        `patience` multiplies the time-out.
        """
        libpq, seconds = self._libpq, patience * self._timeout
        try:
            for sql, parameters in statements:
                formats = [_BINARY] * len(parameters)
                libpq.send_query_params(sql.encode(), parameters, None, formats, _BINARY)
            libpq.pipeline_sync()
            while libpq.flush():
                self._wait(selectors.EVENT_WRITE, seconds)
            for _ in statements:
                result = self._next_result(seconds)
                self._next_result(seconds)  # None ends each statement
            self._next_result(seconds)  # the sync
        except psycopg.OperationalError as error:
            raise Stale(str(error)) from None
        value, rows = result.get_value, range(result.ntuples)
        return [[value(row, column) or b"" for row in rows] for column in range(result.nfields)]

    def close(self) -> None:
        self._selector.close()
        self._owner.close()

    def _next_result(self, seconds: float) -> Any:
        while self._libpq.is_busy():
            self._wait(selectors.EVENT_READ, seconds)
            self._libpq.consume_input()
        result = self._libpq.get_result()
        if result is not None and result.status == _STATUS.FATAL_ERROR:
            state = result.error_field(psycopg.pq.DiagnosticField.SQLSTATE)
            message = result.error_field(psycopg.pq.DiagnosticField.MESSAGE_PRIMARY) or result.error_message
            raise (Stale if not state or state in _MOVED else StoreError)(message.decode(errors="replace"))
        return result

    def _wait(self, event: int, seconds: float) -> None:
        self._selector.modify(self._libpq.socket, event)
        if not self._selector.select(seconds):
            raise StoreError(f"timed out after {seconds:g} s with no reply")


class Pool:
    """Lends each thread a connection of its own, opening at most `MAX_CONNECTIONS`."""

    def __init__(self, address: Address, timeout: float) -> None:
        self._address = address
        self._timeout = timeout
        self._idle: list[Connection] = []
        self._closed = False
        self._lock = threading.Lock()
        self._slots = threading.Semaphore(MAX_CONNECTIONS)

    @contextmanager
    def lend(self) -> Iterator[Connection]:
        if not self._slots.acquire(timeout=self._timeout):
            raise StoreError(f"timed out after {self._timeout:g} s waiting for a free connection")
        connection = None
        try:
            with self._lock:
                connection = self._idle.pop() if self._idle else None
            connection = connection or Connection(self._address, self._timeout)
            yield connection
            with self._lock:
                if not self._closed:
                    self._idle.append(connection)
                    connection = None
        finally:
            self._slots.release()
            if connection is not None:
                connection.close()

    def run(self, *statements: Statement, patience: int = 1) -> Columns:
        with self.lend() as connection:
            return connection.run(*statements, patience=patience)

    def close(self) -> None:
        with self._lock:
            self._closed, idle, self._idle = True, self._idle, []
        for connection in idle:
            connection.close()
