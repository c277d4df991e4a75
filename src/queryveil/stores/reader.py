"""The base class of every vendor's reader, and what the readers share."""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

from queryveil.core.filters.saved import check_filter
from queryveil.errors import InputError, StoreError
from queryveil.stores.base import DEFAULT_COLLECTION, Backend, StoreInfo, StoreSettings
from queryveil.stores.detection import dotted
from queryveil.stores.layouts import Layout
from queryveil.stores.urls import Address
from queryveil.types import Metric, Rows, Vector


@dataclass(frozen=True)
class StoreTarget:
    """What a reader is made from."""

    address: Address
    settings: StoreSettings
    timeout: float
    metric: Metric | None
    """The profile's, if there is a profile."""
    before_send: Callable[[], None]
    """It has been called for the first request of a search. Call it before each further one."""
    on_close: Callable[[Callable[[], object]], object] = lambda close: None
    """Pass it a client's `close`, which is then called when the reader closes, or fails to open."""


class StoreReader(Backend):
    """One collection, opened with its maker's client. A vendor's subclass is named `Reader`.

    It may do less than a `Backend` promises, since it is only used inside a `RetryingBackend`: it raises whatever
    its client raises, gives odd rows as they are, and may give rows that fail the filter. It should ask for each
    page of a scan `with_backoff`, or else a throttle makes the scan begin again.
    """

    metric: Metric
    dimension: int | None = None
    max_rows: int | None = None  # of one search
    takes_text = False  # and no vector
    filters_exactly = False  # whether `count` and `versions` obey the whole of the settings' filter
    reconnects = True  # whether a new reader would have a new connection
    _layout: Layout | None = None
    _clients: ExitStack | None = None

    @staticmethod
    def open(make: Callable[[StoreTarget], "StoreReader"], target: StoreTarget) -> "StoreReader":
        with ExitStack() as clients:
            reader = make(replace(target, on_close=clients.callback))
            reader._clients = clients.pop_all()
        return reader

    def count(self) -> int | None:
        """The number of rows, or None if the store cannot tell."""
        return None

    def describe(self) -> StoreInfo:
        return StoreInfo(
            metric=self.metric,
            dimension=self.dimension,
            rows=self.count(),
            max_rows=self.safe_rows(),
            takes_text=self.takes_text,
        )

    def ping(self) -> None:
        self.count()

    def search(self, vector: Vector, limit: int) -> Rows:
        """Needed if it is `searchable`, unless it `takes_text`."""
        raise NotImplementedError

    def listing(self) -> Iterator[Rows] | None:
        """Every row's id and metadata, with no vector and as little text as can be, or None if it cannot tell.

        This is what `--version-field` reads. Like `scan` and `versions`, it sends nothing until a batch is asked
        for. A reader that has it also has `get`.
        """
        return None

    def layout(self) -> Layout | None:
        return self._layout

    def found(self) -> dict[str, Any]:
        """A subclass adds whatever else it works out, and obeys it when the settings have it."""
        if self._layout is None:
            return {}
        return {
            "text_field": dotted(self._layout.text.path),
            "vector_field": self._layout.vector,
            "metadata_field": self._layout.metadata or "",
            "found_metric": self.metric,
        }

    def safe_rows(self) -> int | None:
        """The most rows to plan for. Unlike `max_rows` it may be an estimate, so it is not enforced."""
        return self.max_rows

    def is_current(self) -> bool:
        """False if the collection is known to have changed, without asking a server."""
        return True

    def is_stale(self, error: Exception) -> bool:
        """Whether what looks like a refusal means only that the collection was replaced."""
        return False

    def close(self) -> None:
        if self._clients is not None:
            self._clients.close()


class TextReader(StoreReader):
    """A service that takes only text, and gives finished passages with no vectors. It needs `search_text`."""

    metric = "cosine"  # in the local encoder's space
    takes_text = True

    def __init__(self, target: StoreTarget) -> None:
        settings = target.settings
        if settings.collection != DEFAULT_COLLECTION or settings.text_field or settings.vector_field:
            raise StoreError("this service has no collections or fields to choose: its URL says it all")


def batched(ids: Sequence[str], size: int = 1000) -> Iterator[list[str]]:
    """`ids` in batches of up to `size`."""
    return (list(ids[start : start + size]) for start in range(0, len(ids), size))


def check_settings(settings: StoreSettings, timeout: float) -> None:
    if not 0 < timeout < math.inf:
        raise InputError(f"the time-out must be a positive number of seconds, not {timeout!r}")
    if not (
        isinstance(settings.collection, str) and settings.collection and settings.collection.isprintable()
    ):
        raise InputError(f"{settings.collection!r} cannot be the name of a collection")
    check_filter(settings.filter)
    if settings.version_field is not None and not (
        isinstance(settings.version_field, str) and settings.version_field
    ):
        raise InputError("the version field must be the name of a metadata field")


def passage_id(document: str, text: str) -> str:
    """For a service that names only the document. An edited passage is then a new row."""
    return f"{document}#{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:16]}"


def passages(found: Iterable[tuple[str, str, dict[str, Any]]]) -> Rows:
    """Rows from ids, texts and metadata. A document may hold one passage twice."""
    distinct = {id_: (text, metadata) for id_, text, metadata in found}
    return Rows(
        list(distinct), [text for text, _ in distinct.values()], [m for _, m in distinct.values()], None
    )


def check_size(size: int, dimension: int | None) -> None:
    """Refuse a vector of `size` numbers if the collection is known to have another `dimension`."""
    if dimension not in (None, size):
        raise StoreError(
            f"the collection holds {dimension}-dimensional vectors, not {size}-dimensional ones: "
            "run fit again, which aligns the model with the collection"
        )
