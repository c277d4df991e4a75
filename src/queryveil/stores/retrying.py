"""The one wrapper around every store's reader, which does what all stores need so that no reader has to.

It connects on first use and again after a failure, waits out throttles, and checks each request. It normalises the
rows that come back, and applies the filter to them.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from queryveil.core.connection import Connection
from queryveil.core.filters.matching import passing
from queryveil.core.limits import check_vectors
from queryveil.errors import InputError, StoreError
from queryveil.stores.backoff import with_backoff
from queryveil.stores.base import TAKES_TEXT, TAKES_VECTORS, Backend, StoreInfo, StoreSettings, Versions
from queryveil.stores.faults import StaleConnection, error_class
from queryveil.stores.layouts import Layout
from queryveil.stores.metadata import has_unread
from queryveil.stores.normalise import normalised, usable, with_digests, with_versions_from
from queryveil.stores.reader import StoreReader, check_size
from queryveil.types import CoverText, Metric, Rows, Vector

T = TypeVar("T")
_Batches: TypeAlias = Callable[[StoreReader], Iterator[Rows] | None]

_CANNOT_SEARCH = (
    "this store has a scan but no search, so it can be copied but not searched live: fit it with no guard"
)


class RetryingBackend(Backend):
    """`connect` opens a reader, and `reporting` turns what that raises into a `StoreError`.

    `before_send` and `metric` are `stores.open_backend`'s.
    """

    def __init__(
        self,
        connect: Callable[[], StoreReader],
        settings: StoreSettings,
        reporting: Callable[[], AbstractContextManager[None]] = nullcontext,
        before_send: Callable[[], None] = lambda: None,
        metric: Metric | None = None,
    ) -> None:
        self._connection, self._reporting = Connection(connect), reporting
        self._before_send, self._metric = before_send, metric
        self._filter = settings.filter if settings.layout_version >= 3 else None
        self._version_field = settings.version_field
        self._filtered_out: int | None = None  # of the rows that the server gave in the last whole reading
        self._discard: Callable[[Rows], object] = len

    def describe(self) -> StoreInfo:
        info = self._wait_for(lambda reader: reader.describe())
        if info.rows is None or (self.filters_locally and self._filtered_out is None):
            return replace(info, rows=None)
        return replace(info, rows=max(0, info.rows - (self._filtered_out or 0)))

    def ping(self) -> None:
        self._ask(lambda reader: reader.ping())

    def layout(self) -> Layout | None:
        return self._wait_for(lambda reader: reader.layout())

    def found(self) -> dict[str, Any]:
        return self._wait_for(lambda reader: reader.found())

    def watch_discards(self, listener: Callable[[Rows], object]) -> None:
        self._discard = listener

    def search(self, vector: Vector, limit: int) -> Rows:
        vector = np.ascontiguousarray(vector, dtype=np.float32)
        if vector.ndim != 1 or limit < 1:
            raise InputError("a search takes one vector and asks for at least one row")
        check_vectors(vector[None], "the vector to send")

        def search(reader: StoreReader) -> Rows:
            if reader.takes_text or not reader.searchable:
                raise StoreError(TAKES_TEXT if reader.searchable else _CANNOT_SEARCH)
            self._check_search(reader, len(vector), limit)
            self._before_send()
            return self._reply(reader, reader.search(vector, limit))

        return self._ask(search)

    def search_text(self, cover: CoverText, limit: int) -> Rows:
        if not isinstance(cover, CoverText):  # a `str` may be a query
            raise TypeError(f"a store can be sent a CoverText, and not a {type(cover).__name__}")

        def search(reader: StoreReader) -> Rows:
            if not reader.takes_text:
                raise StoreError(TAKES_VECTORS if reader.searchable else _CANNOT_SEARCH)
            _check_limit(limit, reader.max_rows)
            self._before_send()
            return self._reply(reader, reader.search_text(cover, limit))

        return self._ask(search)

    def scan(self) -> Iterator[Rows] | None:
        def scan(reader: StoreReader) -> Iterator[Rows] | None:
            batches = reader.scan()
            return (
                None if batches is None else (with_digests(self._cleaned(reader, rows)) for rows in batches)
            )

        begun, reconnects = self._wait_for(lambda reader: (scan(reader), reader.reconnects))
        if begun is None:
            return None
        # If it can, a scan begins at its first batch, with the connection that there is then.
        return self._all_passing(self._resuming(scan, None if reconnects else begun))

    def versions(self) -> Iterator[Versions] | None:
        """The store's own list if it obeys the whole filter, or else one made from the rows' metadata."""

        def own(reader: StoreReader) -> Iterator[Rows] | None:
            batches = None if self.filters_locally else reader.versions()
            return None if batches is None else map(_as_rows, batches)

        def listing(reader: StoreReader) -> Iterator[Rows] | None:
            batches = reader.listing() if self._version_field or reader.versions() is not None else None
            return None if batches is None else (self._cleaned(reader, rows) for rows in batches)

        def listed() -> Iterator[Versions]:
            for rows in self._all_passing(self._resuming(listing)):
                self._discard(rows)
                yield _as_versions(rows)

        if self._wait_for(own) is not None:
            return map(_as_versions, self._resuming(own))
        return None if self._wait_for(listing) is None else listed()

    def get(self, ids: Sequence[str]) -> Rows | None:
        wanted = dict.fromkeys(ids)

        def get(reader: StoreReader) -> Rows | None:
            if (rows := reader.get(list(wanted))) is None:
                return None
            rows = self._passing(with_digests(self._cleaned(reader, rows)))
            return rows.where([id_ in wanted for id_ in rows.ids])

        return self._wait_for(get)

    # Connecting and retrying

    def connect(self) -> StoreReader:
        reader = self._connection.open()
        self.costs, self.searchable = reader.costs, reader.searchable
        self.filters_locally = bool(self._filter) and not reader.filters_exactly
        return reader

    def close(self) -> None:
        self._connection.close()

    def _ask(self, request: Callable[[StoreReader], T]) -> T:
        """The answer to `request`. It is sent once more, unchanged, if the connection turns out to be lost."""
        with self._reporting():
            if (reader := self._connection.held) is not None:
                try:
                    if reader.is_current():
                        return request(reader)
                except Exception as error:
                    if not (reader.reconnects and self._is_lost(reader, error)):
                        raise
                self._connection.drop(reader)
            return request(self.connect())

    def _wait_for(self, request: Callable[[StoreReader], T]) -> T:
        return with_backoff(lambda: self._ask(request))

    def _is_lost(self, reader: StoreReader, error: Exception) -> bool:
        kind = error_class(error)
        closed_meanwhile = reader is not self._connection.held and not isinstance(error, StoreError)
        return kind is StaleConnection or (
            kind is StoreError and (closed_meanwhile or reader.is_stale(error))
        )

    def _resuming(self, start: _Batches, begun: Iterator[Rows] | None = None) -> Iterator[Rows]:
        """A throttle that reaches here has ended the reader's iterator, so another is begun, and caught up with."""
        given: list[NDArray[np.int64]] = []  # the ids so far, hashed
        rest = None if begun is None else _new_rows(begun, [])
        process = os.getpid()

        def begin(reader: StoreReader) -> tuple[Rows | None, Iterator[Rows]]:
            batches = _new_rows(start(reader) or (), given)
            return next(batches, None), batches

        def next_batch() -> Rows | None:
            nonlocal rest, process
            batches, rest = rest, None
            if batches is None:
                (rows, batches), process = self._ask(begin), os.getpid()
            elif os.getpid() != process:
                raise StoreError("a scan cannot go on in a forked process")
            else:
                with self._reporting():
                    rows = next(batches, None)
            rest = batches
            return rows

        while (rows := with_backoff(next_batch)) is not None:
            given.append(np.fromiter(map(hash, rows.ids), np.int64))
            yield rows

    # Requests and rows

    def _check_search(self, reader: StoreReader, size: int, limit: int) -> None:
        try:
            check_size(size, reader.dimension)
            _check_limit(limit, reader.max_rows)
            if self._metric not in (None, reader.metric):
                raise StoreError(
                    f"the collection's metric is now {reader.metric}, and the profile was fitted for "
                    f"{self._metric}: run fit again"
                )
        except StoreError:
            self._connection.drop(reader)  # so that the next search sees if it has been put right
            raise

    def _reply(self, reader: StoreReader, rows: Rows) -> Rows:
        """A search gives only rows that can be ranked and served."""
        rows = self._passing(normalised(rows, reader.dimension))
        return rows.where(usable(rows))

    def _cleaned(self, reader: StoreReader, rows: Rows) -> Rows:
        """Normalised, and with versions if they can be listed. The store's own come before a field's."""
        rows = normalised(rows, reader.dimension)
        if rows.versions is None and self._version_field and reader.listing() is not None:
            return with_versions_from(rows, self._version_field)
        return rows

    def _passing(self, rows: Rows) -> Rows:
        """A row whose metadata cannot be read is unusable anyway, and stays so that it can be named."""
        if not self._filter:
            return rows
        kept = passing(rows.metadata, self._filter) | np.fromiter(map(has_unread, rows.metadata), bool)
        if not kept.all():
            self._discard(rows.where(~kept))
        return rows.where(kept)

    def _all_passing(self, batches: Iterator[Rows]) -> Iterator[Rows]:
        filtered_out = 0
        for rows in batches:
            kept = self._passing(rows)
            filtered_out += len(rows) - len(kept)
            yield kept
        self._filtered_out = filtered_out


def _check_limit(limit: int, max_rows: int | None) -> None:
    if max_rows is not None and limit > max_rows:
        raise StoreError(
            f"a search may ask for at most {max_rows:,} rows, not {limit:,}: fit with a smaller --fetch"
        )


def _new_rows(batches: Iterable[Rows], given: list[NDArray[np.int64]]) -> Iterator[Rows]:
    """Without each id as often as it was `given` before this began, and without empty batches."""
    owed = Counter(each for some in given for each in some.tolist())
    for batch in batches:
        kept = np.ones(len(batch), dtype=bool)
        for place, key in enumerate(map(hash, batch.ids) if owed else ()):
            if owed[key]:
                kept[place], owed[key] = False, owed[key] - 1
        if kept.any():
            yield batch.where(kept)


def _as_rows(pairs: Versions) -> Rows:
    blank = Rows([id_ for id_, _ in pairs], [""] * len(pairs), [{}] * len(pairs), None)
    return replace(normalised(blank), versions=[version for _, version in pairs])


def _as_versions(rows: Rows) -> Versions:
    return list(zip(rows.ids, rows.versions or [], strict=True))
