"""A user's own `Store` or `TextStore`, as a backend."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import Any, get_args

import numpy as np

from queryveil.core.limits import check_choice, check_range
from queryveil.core.terminal import printable
from queryveil.errors import InputError, QueryveilError, StoreError, one_line
from queryveil.stores.base import TAKES_TEXT, TAKES_VECTORS, Backend, Costs, Store, StoreInfo, TextStore
from queryveil.stores.faults import as_store_error
from queryveil.stores.relay import Relay
from queryveil.stores.session import check_cover, check_fit, check_request
from queryveil.types import CoverText, Metric, Rows, Vector

_SCAN_BATCH = 250
_SCAN_TEXT = 250_000  # characters, after which a batch ends: a budget can stop a scan only between two


def as_backend(store: Store | TextStore | Backend, metric: Metric | None = None) -> Backend:
    """Adapt the public protocol. Closing the result leaves `store` open."""
    return Relay(store) if isinstance(store, Backend) else _Custom(store, metric)


class _Custom(Backend):
    costs = Costs(opening=0, batch=0, batch_rows=_SCAN_BATCH)  # its scan is one call

    def __init__(self, store: Store | TextStore, metric: Metric | None) -> None:
        self._store: Any = store
        self._takes_text = not callable(getattr(store, "search", None))
        if self._takes_text and not callable(getattr(store, "search_text", None)):
            raise InputError(
                "a store is a URL or has search(vector, limit) or search_text(text, limit); "
                f"{type(store).__name__} is neither"
            )
        self._metric: Metric = metric or getattr(store, "metric", None) or "cosine"
        self._max_rows = _optional_size(store, "max_rows")
        self._dimension = _optional_size(store, "dimension")
        check_choice("the store's metric", self._metric, get_args(Metric))

    def describe(self) -> StoreInfo:
        if self._takes_text:
            return StoreInfo(metric="cosine", max_rows=self._max_rows, takes_text=True)
        return StoreInfo(metric=self._metric, dimension=self._dimension, max_rows=self._max_rows)

    def search(self, vector: Vector, limit: int) -> Rows:
        vector = check_request(vector, limit)
        if self._takes_text:
            raise StoreError(TAKES_TEXT)
        check_fit(len(vector), limit, self._dimension, self._max_rows)
        with _reporting("search"):
            # A copy, so that a store which scales its argument in place cannot change an anchor.
            rows = _read(islice(self._store.search(vector.copy(), limit), limit))
        if rows.vectors is not None:
            check_fit(len(vector), limit, rows.vectors.shape[1], None)
        return rows

    def search_text(self, cover: CoverText, limit: int) -> Rows:
        check_cover(cover, limit, self._max_rows)
        if not hasattr(self._store, "search_text"):
            raise StoreError(TAKES_VECTORS)
        with _reporting("search_text"):
            return replace(_read(islice(self._store.search_text(cover.text, limit), limit)), vectors=None)

    def scan(self) -> Iterator[Rows] | None:
        scan = getattr(self._store, "scan", None)
        with _reporting("scan"):
            records = scan() if scan else None
            batches = None if records is None else _batches(iter(records))
        return (replace(rows, vectors=None) for rows in batches) if batches and self._takes_text else batches


def _optional_size(store: object, name: str) -> int | None:
    size = getattr(store, name, None)
    if size is None:
        return None
    check_range(f"the store's {name}", size, 1, 2**31)
    return int(size)


def _batches(records: Iterator[Any]) -> Iterator[Rows]:
    with _reporting("scan"):
        while batch := list(_within_size(islice(records, _SCAN_BATCH))):
            yield _read(batch)


def _within_size(records: Iterable[Any]) -> Iterator[Any]:
    size = 0
    for record in records:
        yield record
        size += len(str(record.get("text"))) if isinstance(record, Mapping) else 0
        if size >= _SCAN_TEXT:
            return


@contextmanager
def _reporting(method: str) -> Iterator[None]:
    try:
        yield
    except QueryveilError:
        raise
    except Exception as error:
        raise as_store_error(error, printable(f"the store's {method}() failed: {one_line(error)}")) from error


def _read(records: Iterable[Any]) -> Rows:
    """Check a reply. A repeated id is kept once, and the -1 that FAISS pads a short reply with is dropped."""
    found: dict[str, Mapping[str, Any]] = {}
    for record in records:
        if not isinstance(record, Mapping) or record.get("id") is None:
            raise StoreError("the store gave a row that is not a mapping with 'id' and 'text'")
        if record["id"] == -1:
            continue
        if not isinstance(record.get("text"), str) or not isinstance(record.get("metadata") or {}, Mapping):
            raise StoreError("the store gave a row whose 'text' is not a string or 'metadata' not a mapping")
        found.setdefault(str(record["id"]), record)
    rows = found.values()
    vectors = None
    if rows and all(row.get("vector") is not None for row in rows):
        each = [np.asarray(row["vector"], dtype=np.float32) for row in rows]
        if any(one.shape != (each[0].size,) or not np.isfinite(one).all() for one in each):
            raise StoreError("the store gave vectors that differ in size, or hold NaN or infinity")
        vectors = np.stack(each)
    metadata = [dict(row.get("metadata") or {}) for row in rows]
    return Rows(list(found), [row["text"] for row in rows], metadata, vectors)
