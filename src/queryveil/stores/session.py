"""What all the built-in stores share: connecting late, reconnecting, and checking a request."""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TypeVar

import numpy as np

from queryveil.core.limits import check_vectors
from queryveil.errors import InputError, StoreError
from queryveil.stores.base import Backend, StoreInfo, StoreSettings
from queryveil.stores.filters import check_filter
from queryveil.stores.urls import Address
from queryveil.types import Metric, Rows, Vector

T = TypeVar("T")


class Session(ABC):
    """One collection, opened with its maker's client. Thread-safe; raises whatever that client raises."""

    metric: Metric
    dimension: int | None = None
    max_rows: int | None = None

    @abstractmethod
    def count(self) -> int | None: ...

    @abstractmethod
    def search(self, vector: Vector, limit: int) -> Rows: ...

    @abstractmethod
    def scan(self) -> Iterator[Rows] | None: ...

    def safe_rows(self) -> int | None:
        """The most rows to plan for. Unlike `max_rows` it may be an estimate, so it is not enforced."""
        return self.max_rows

    def is_stale(self, error: Exception) -> bool:
        """Whether `error` means only that the server restarted, or the collection was replaced."""
        return False

    def close(self) -> None:  # noqa: B027 - a session that holds nothing need not override it
        """Release connections."""


class Reconnecting(Backend):
    """Opens a session on first use, and a new one when that has gone stale."""

    def __init__(
        self,
        connect: Callable[[], Session],
        address: Address,
        collection: str,
        before_send: Callable[[], None] | None,
        metric: Metric | None,
    ) -> None:
        self._before_send = before_send
        self._metric = metric
        self._connect = connect
        self._address = address
        self._action = f"read {collection!r}"
        self._session: Session | None = None
        self._lock = threading.Lock()

    def describe(self) -> StoreInfo:
        return self._ask(
            lambda it: StoreInfo(
                metric=it.metric, dimension=it.dimension, rows=it.count(), max_rows=it.safe_rows()
            )
        )

    def search(self, vector: Vector, limit: int) -> Rows:
        vector = check_request(vector, limit)

        def search(session: Session) -> Rows:
            check_fit(len(vector), limit, session.dimension, session.max_rows)
            if self._metric not in (None, session.metric):
                raise StoreError(
                    f"the collection's metric is now {session.metric}, and the profile was fitted for "
                    f"{self._metric}: run fit again"
                )
            if self._before_send:
                self._before_send()
            rows = session.search(vector, limit)
            if rows.vectors is not None and not np.isfinite(rows.vectors).all():
                rows = rows.take(np.flatnonzero(np.isfinite(rows.vectors).all(axis=1)).tolist())
            return rows

        return self._ask(search)

    def scan(self) -> Iterator[Rows] | None:
        batches = self._ask(lambda session: session.scan())
        return None if batches is None else self._reported(batches)

    def close(self) -> None:
        self._drop(self._session)

    def _reported(self, batches: Iterator[Rows]) -> Iterator[Rows]:
        with self._address.reporting(self._action):
            yield from filter(len, batches)

    def _ask(self, request: Callable[[Session], T]) -> T:
        with self._address.reporting(self._action):
            session = self._session
            if session is not None:
                try:
                    return request(session)
                except Exception as error:
                    # The one retry: it depends on the connection alone, and sends the same request.
                    if session is self._session and not session.is_stale(error):
                        raise
                    self._drop(session)
            return request(self._open())

    def _open(self) -> Session:
        # Connecting outside the lock keeps threads from queueing for a time-out each on a dead store.
        opened = self._session or self._connect()
        with self._lock:
            session = self._session = self._session or opened
        if session is not opened:
            opened.close()
        return session

    def _drop(self, session: Session | None) -> None:
        with self._lock:
            if session is None or session is not self._session:
                return
            self._session = None
        with suppress(Exception):
            session.close()


def check_settings(settings: StoreSettings, timeout: float) -> None:
    if not 0 < timeout < math.inf:
        raise InputError(f"the time-out must be a positive number of seconds, not {timeout!r}")
    if not settings.collection or not settings.collection.isprintable():
        raise InputError(f"{settings.collection!r} cannot be the name of a collection")
    check_filter(settings.filter or {})


def check_request(vector: Vector, limit: int) -> Vector:
    """`vector` as float32, once it and `limit` are fit to send."""
    vector = np.ascontiguousarray(vector, dtype=np.float32)
    if vector.ndim != 1 or limit < 1:
        raise InputError("a search takes one vector and asks for at least one row")
    check_vectors(vector[None], "the vector to send")
    return vector


def check_fit(size: int, limit: int, dimension: int | None, max_rows: int | None) -> None:
    """Refuse a search that the collection is known not to take."""
    if dimension is not None and size != dimension:
        raise StoreError(
            f"the collection holds {dimension}-dimensional vectors, not {size}-dimensional ones: "
            "run fit again, which aligns the model with the collection"
        )
    if max_rows is not None and limit > max_rows:
        raise StoreError(
            f"a search may ask for at most {max_rows:,} rows, not {limit:,}: fit with a smaller --fetch"
        )
