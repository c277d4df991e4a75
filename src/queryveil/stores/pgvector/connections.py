"""Connections to PostgreSQL that answer in one round trip, in binary, and within a time-out.

psycopg connects, and its libpq layer does the rest: its cursors have no time-out for a server that has
stopped answering, and build a Python object for each value where a whole column can be decoded at once.
"""

import logging
import math
import os
import selectors
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from time import monotonic
from typing import Any, Self, TypeAlias

from queryveil.errors import StoreError, require
from queryveil.stores.faults import StaleConnection, StoreThrottle, TransientStoreError
from queryveil.stores.urls import Address

require("psycopg", "pgvector", "A PostgreSQL store")
require("psycopg_pool", "pgvector", "A PostgreSQL store")

import psycopg  # noqa: E402
from psycopg_pool import ConnectionPool, PoolTimeout  # noqa: E402

Statement: TypeAlias = tuple[str, Sequence[bytes]]  # SQL, and its parameters in binary form
Columns: TypeAlias = list[list[bytes]]  # values in binary form; NULL is empty

MAX_CONNECTIONS = 8
_POOL_NAME = "queryveil"
_BINARY = psycopg.pq.Format.BINARY
_FIELD = psycopg.pq.DiagnosticField
_FAILURES: dict[bytes | None, type[StoreError]] = {
    None: StaleConnection,  # libpq's own: the connection broke
    b"42P01": StaleConnection,  # the table is gone
    b"42703": StaleConnection,  # a column is gone
    b"57P01": StaleConnection,  # the server is shutting down
    b"57P05": StaleConnection,  # the server closed an idle connection
    b"57014": TransientStoreError,  # the statement timed out
    b"40001": TransientStoreError,  # a replica cancelled it
    b"53300": StoreThrottle,  # too many connections
}


def connect(address: Address, timeout: float) -> Any:
    return psycopg.connect(address.public, **_options(address, timeout))


def _options(address: Address, timeout: float) -> dict[str, Any]:
    """libpq takes what the URL leaves out from PGPASSWORD, ~/.pgpass and the like."""
    usual = {"autocommit": True, "client_encoding": "utf8", "connect_timeout": math.ceil(timeout)}
    return usual | address.secrets


def identifier(*names: str) -> str:
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def literal(text: str) -> str:
    """An E-string means the same whatever the server's `standard_conforming_strings`."""
    if "\0" in text:
        raise StoreError("PostgreSQL cannot hold the character NUL")
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


class PipelinedConnection(psycopg.Connection[Any]):
    @classmethod
    def connect(cls, conninfo: str = "", **options: Any) -> Self:
        """The option `ready` holds connections to hand out before making any."""
        ready: list[Self] = options.pop("ready", [])
        if ready:
            return ready.pop()
        connection = super().connect(conninfo, **options)
        connection.pgconn.enter_pipeline_mode()
        return connection

    def run(self, statements: Sequence[Statement], seconds: float) -> list[Columns]:
        """Run `statements` as one transaction, and return each one's columns. Close after an error."""
        libpq, deadline, results = self.pgconn, monotonic() + seconds, []
        selector = selectors.DefaultSelector()

        def wait(event: int) -> None:
            selector.modify(libpq.socket, event)
            left = deadline - monotonic()
            if left <= 0 or not selector.select(left):
                raise TransientStoreError(f"timed out after {seconds:g} s")

        try:
            selector.register(libpq.socket, selectors.EVENT_READ)
            for sql, parameters in statements:
                formats = [_BINARY] * len(parameters)
                libpq.send_query_params(sql.encode(), parameters, None, formats, _BINARY)
            libpq.pipeline_sync()
            while libpq.flush():
                wait(selectors.EVENT_WRITE)
            for _ in statements:
                results.append(self._next_result(wait))
                self._next_result(wait)  # None ends each statement
            self._next_result(wait)  # the sync
        except psycopg.OperationalError as error:
            raise StaleConnection(str(error)) from None
        finally:
            selector.close()
        return list(map(_columns, results))

    def _next_result(self, wait: Callable[[int], None]) -> Any:
        while self.pgconn.is_busy():
            wait(selectors.EVENT_READ)
            self.pgconn.consume_input()
        result = self.pgconn.get_result()
        if result is not None and result.status == psycopg.pq.ExecStatus.FATAL_ERROR:
            message = result.error_field(_FIELD.MESSAGE_PRIMARY) or result.error_message
            failure = _FAILURES.get(result.error_field(_FIELD.SQLSTATE), StoreError)
            raise failure(message.decode(errors="replace"))
        return result


class Pool(ConnectionPool[PipelinedConnection]):
    """Lends each thread a connection of its own."""

    def __init__(self, address: Address, timeout: float) -> None:
        self._process = os.getpid()
        options = _options(address, timeout)
        # The pool connects in the background, where a wrong password would show only as a time-out.
        first = PipelinedConnection.connect(address.public, **options)
        super().__init__(
            address.public,
            connection_class=PipelinedConnection,
            kwargs=options | {"ready": [first]},
            min_size=1,
            max_size=MAX_CONNECTIONS,
            name=_POOL_NAME,
            timeout=timeout,
            reconnect_timeout=0,  # it tries again at the next request, and not by itself
            num_workers=2,
            open=True,
        )
        self.wait()  # for `first`, or else the first request would start a second connection

    def __del__(self) -> None:
        if self._is_ours():
            super().__del__()

    @contextmanager
    def lend(self) -> Iterator[PipelinedConnection]:
        try:
            connection = self.getconn()
        except PoolTimeout:
            raise TransientStoreError(
                f"timed out after {self.timeout:g} s waiting for a connection"
            ) from None
        try:
            yield connection
        except BaseException:
            if self._is_ours():
                connection.close()  # the rest of a reply may be on its way
            raise
        finally:
            if self._is_ours():
                self.putconn(connection)

    def run(self, *statements: Statement, patience: int = 1) -> Columns:
        """The last statement's columns. `patience` multiplies the time-out."""
        with self.lend() as connection:
            return connection.run(statements, patience * self.timeout)[-1]

    def _is_ours(self) -> bool:
        """False in a forked child, which must neither use its parent's sockets nor wait for its locks."""
        return os.getpid() == self._process


def _columns(result: Any) -> Columns:
    value, rows = result.get_value, range(result.ntuples)
    return [[value(row, column) or b"" for row in rows] for column in range(result.nfields)]


def _about_another_pool(record: logging.LogRecord) -> bool:
    """What this pool would log is raised to the caller as well."""
    return not any(each == _POOL_NAME or isinstance(each, PipelinedConnection) for each in record.args or ())


logging.getLogger("psycopg.pool").addFilter(_about_another_pool)
