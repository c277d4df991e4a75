"""What queryveil needs from a store."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias

from pydantic import BaseModel, ConfigDict

from queryveil.errors import StoreError
from queryveil.stores.layouts import Layout
from queryveil.types import Metric, Rows, Vector

Scalar: TypeAlias = bool | int | float | str
Filter: TypeAlias = dict[str, Scalar | list[Scalar]]
"""Metadata conditions that must all hold: a field equals the value, or one of a list of values."""

DEFAULT_COLLECTION = "documents"
DEFAULT_TIMEOUT = 10.0


class Store(Protocol):
    """A vector store of your own. Only `search` is required.

    A row is a mapping with `id` and `text`, and optionally `metadata` and `vector`. Optional members:
    `scan()` yields every row, `metric` is "cosine" (the default), "dot" or "l2", `dimension` is the size
    of its vectors (by default the local model's), and `max_rows` is the most rows that one search may ask
    for. queryveil never closes a store that it did not open.
    """

    def search(self, vector: Vector, limit: int, /) -> Iterable[Mapping[str, Any]]:
        """Up to `limit` rows nearest to `vector` (float32, one dimension), in any order."""
        ...


class StoreSettings(BaseModel):
    """Where a collection is and how to read it. A field left as None is found from the collection."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    url: str
    collection: str = DEFAULT_COLLECTION
    metric: Metric | None = None
    text_field: str | None = None
    vector_field: str | None = None
    filter: Filter | None = None
    layout_version: Literal[1, 2] = 2
    """Which rules find the ids, text and metadata. A profile keeps those that it was fitted under."""


class StoreInfo(BaseModel):
    """What a collection says of itself. None means that the store does not tell."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    metric: Metric
    dimension: int | None = None
    rows: int | None = None
    max_rows: int | None = None

    def other_space_than(self, before: "StoreInfo") -> str:
        """How the vectors differ in kind from what they were, or "" if they do not."""
        if self.dimension not in (None, before.dimension):
            return f"{self.dimension} dimensions, was {before.dimension}"
        return f"the metric is {self.metric}, was {before.metric}" if self.metric != before.metric else ""


class Backend(ABC):
    """A read-only, thread-safe connection to one collection, with no way to send text.

    Every method raises `StoreError` on failure, and works again once the store is back; `stores.faults` has
    its subclasses. The settings' filter applies to every row that is counted or read.
    """

    @abstractmethod
    def describe(self) -> StoreInfo:
        """May be slow (it counts rows), so a search never calls it."""

    @abstractmethod
    def search(self, vector: Vector, limit: int) -> Rows:
        """The `limit` nearest rows in one request, whose bytes depend on nothing but the two arguments."""

    def layout(self) -> Layout | None:
        """Which fields are read, or None for a store that gives finished rows."""
        return None

    def scan(self) -> Iterator[Rows] | None:
        """Every row in batches, or None for a store that can only be searched.

        It misses no row that is there from start to end, and raises if it is cut short.
        """
        return None

    def stamps(self) -> Iterator[dict[str, str]] | None:
        """Every row's id with a short stamp, in batches, without downloading the rows. As whole as a scan.

        A stamp changes whenever the row's text, metadata or vector does. None if the store cannot tell.
        """
        return None

    def get(self, ids: Sequence[str]) -> Rows:
        """The rows that have these ids, in any order. Only a backend with `stamps` need have it."""
        raise StoreError("this store is not read by id")

    def close(self) -> None:  # noqa: B027 - a backend that holds nothing need not override it
        """Release connections."""
