"""The one interface to a store (`Backend`), its settings, and the protocols for a store object of the user's."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from queryveil.errors import StoreError
from queryveil.stores.layouts import Layout
from queryveil.types import CoverText, Metric, Payload, Rows, Vector

Scalar: TypeAlias = bool | int | float | str
Filter: TypeAlias = dict[str, Any]  # in the language of `core.filters.conditions`, as plain JSON

Versions: TypeAlias = list[tuple[str, str]]  # ids, which may repeat, with their rows' versions

DEFAULT_COLLECTION = "documents"
DEFAULT_TIMEOUT = 10.0
STORE_VARIABLE = "QUERYVEIL_STORE"  # names a store in place of the profile's
TAKES_TEXT = "this store takes only text, and the profile sends vectors: run fit on it"
TAKES_VECTORS = "this store takes only vectors, and the profile sends cover texts: run fit on it"


class ScanStore(Protocol):
    """A store of your own that can list its rows, which is all that a copy needs. Only `scan` is required.

    A row is a mapping with `id` and `text`, and optionally `metadata` and `vector`. Optional members:

    - `metric` is "cosine" (the default), "dot" or "l2", and `dimension` is the size of the vectors.
    - `count()` or `__len__()` gives the number of rows now, which shows whether a scan was cut short.
    - `get(ids)`, with that name for its argument, gives the rows that have those ids.
    - `versions()`, beside `get`, yields each row's id and version. Each row then has its `version` too.

    queryveil never closes a store that it did not open.
    """

    def scan(self) -> Iterable[Mapping[str, Any]]:
        """Every row, in any order."""
        ...


class Store(Protocol):
    """A vector store of your own that can be searched. Only `search` is required.

    Rows and the optional members are as for `ScanStore`, whose `scan()` is optional here. `max_rows` is the
    most rows that one search may ask for.
    """

    def search(self, vector: Vector, limit: int, /) -> Iterable[Mapping[str, Any]]:
        """Up to `limit` rows nearest to `vector` (float32, one dimension), in any order."""
        ...


class TextStore(Protocol):
    """A search service of your own that takes only text. Only `search_text` is required.

    Rows, `scan()` and `max_rows` are as for `Store`; any vectors are ignored. A row must keep its id from
    one reply to the next. An object that also has `search` is fitted as a `Store`.
    """

    def search_text(self, text: str, limit: int, /) -> Iterable[Mapping[str, Any]]:
        """Up to `limit` rows, the best first. `text` is public: it is never a query, or part of one."""
        ...


OwnStore: TypeAlias = ScanStore | Store | TextStore


@dataclass(frozen=True, kw_only=True)
class StoreSettings:
    """Where a collection is and how to read it.

    A field left as None is found from the collection at each connection, so a profile saves `Backend.found`.
    """

    url: str
    collection: str = DEFAULT_COLLECTION
    metric: Metric | None = None
    text_field: str | None = None
    vector_field: str | None = None
    filter: Filter | None = None
    version_field: str | None = None
    """A metadata field that changes whenever its row does. It is never guessed."""
    namespace: str | None = None
    """Where `collection` was found: Pinecone's namespace, PostgreSQL's table, Chroma's tenant and database."""
    id_fields: list[str] | None = None
    metadata_field: str | None = None  # "" if there is none
    found_metric: Metric | None = None
    """Unlike `metric` it is not imposed: a search is refused if the collection comes to tell of another."""
    layout_version: Literal[1, 2, 3] = 3
    """Which rules find the rows and their parts. A profile keeps those that it was fitted under.

    Under 1, the text field is chosen by its name. Under 2, it is chosen by its content, more fields count as metadata,
    and PostgreSQL's ids come from its keys. Under 3, a filter has the whole language and is applied here as well as by
    the server, and OpenSearch's vectors are read.
    """

    def __post_init__(self) -> None:
        if self.layout_version not in (1, 2, 3):
            raise ValueError("layout_version must be 1, 2 or 3")


@dataclass(frozen=True, kw_only=True)
class StoreInfo:
    """What a collection says of itself. None means that the store does not tell."""

    metric: Metric
    dimension: int | None = None
    rows: int | None = None
    max_rows: int | None = None
    takes_text: bool = False  # and no vector

    def __post_init__(self) -> None:
        for name in ("dimension", "rows", "max_rows"):  # a store's client may count in NumPy's numbers
            if (count := getattr(self, name)) is not None:
                object.__setattr__(self, name, int(count))


class Costs(NamedTuple):
    """The most that the steps other than a search take, for a budget to set aside."""

    describe: int = 12  # requests, to connect and count the rows
    batch: int = 2  # requests for each batch of a scan
    batch_rows: int = 4096


class Backend(ABC):
    """A read-only, thread-safe connection to one collection, with no way to send a query's text.

    Every method raises `StoreError` on failure, and works again once the store is back; `stores.faults` has
    its subclasses. The settings' filter applies to every row that is counted or read. Where the server cannot
    apply all of it, a search may give fewer rows than its limit, a batch may be empty, and the rows are
    counted only once they have all been listed. Everything but a search and `ping` waits out a throttle.
    """

    # These are sure only after the first request, such as `describe`.
    costs = Costs()
    searchable = True  # False for a store that can only be scanned, which is enough for a copy
    filters_locally = False  # a part of the filter is applied on this machine, so a short reply shows no cap

    @abstractmethod
    def describe(self) -> StoreInfo:
        """May be slow (it counts rows), so a search never calls it."""

    def ping(self) -> None:
        """Raise if the collection cannot be reached, at the least cost to the store."""
        self.describe()

    @abstractmethod
    def search(self, vector: Vector, limit: int) -> Rows:
        """The `limit` nearest rows in one request, whose bytes depend on nothing but the two arguments."""

    def search_text(self, cover: CoverText, limit: int) -> Rows:
        """As `search`, for a service that takes only text. Its rows have no vectors."""
        raise StoreError(TAKES_VECTORS)

    def send(self, payload: Payload, limit: int) -> Rows:
        if isinstance(payload, CoverText):
            return self.search_text(payload, limit)
        return self.search(payload, limit)

    def layout(self) -> Layout | None:
        """Which fields are read, or None for a store that gives finished rows."""
        return None

    def scan(self) -> Iterator[Rows] | None:
        """Every row in batches, or None for a store that can only be searched.

        It misses no row that is there from start to end, and raises if it is cut short. Rows that share an id
        are all given, and so are those that cannot be used (`stores.normalise.usable`), with NaN for a vector.
        """
        return None

    def versions(self) -> Iterator[Versions] | None:
        """Every row's id and version, in batches, without downloading the rows. None if the store cannot tell.

        A version changes whenever the row's text, metadata or vector does. A store that has versions also has
        `get`, and the rows from its `get` and `scan` carry theirs.
        """
        return None

    def get(self, ids: Sequence[str]) -> Rows | None:
        """Every row that has one of these ids, in any order, or None for a store with no look-up by id."""
        return None

    def found(self) -> dict[str, Any]:
        """The fields of `StoreSettings` that were worked out from the collection, for a profile to save."""
        return {}

    def watch_discards(self, listener: Callable[[Rows], object]) -> None:  # noqa: B027 - most discard nothing
        """Have `listener` told of what is downloaded and not given: rows that fail the filter, and listings."""

    def close(self) -> None:  # noqa: B027 - a backend that holds nothing need not override it
        """Release connections."""


class BackendProxy(Backend):
    """A backend in front of another. It passes everything on but `close`.

    Every search goes through `send`, for a subclass to watch.
    """

    def __init__(self, backend: Backend) -> None:
        self.backend = backend

    @property
    def searchable(self) -> bool:  # type: ignore[override]
        return self.backend.searchable

    @property
    def filters_locally(self) -> bool:  # type: ignore[override]
        return self.backend.filters_locally

    @property
    def costs(self) -> Costs:  # type: ignore[override]
        return self.backend.costs

    def describe(self) -> StoreInfo:
        return self.backend.describe()

    def ping(self) -> None:
        self.backend.ping()

    def send(self, payload: Payload, limit: int) -> Rows:
        return self.backend.send(payload, limit)

    def search(self, vector: Vector, limit: int) -> Rows:
        return self.send(vector, limit)

    def search_text(self, cover: CoverText, limit: int) -> Rows:
        return self.send(cover, limit)

    def layout(self) -> Layout | None:
        return self.backend.layout()

    def scan(self) -> Iterator[Rows] | None:
        return self.backend.scan()

    def versions(self) -> Iterator[Versions] | None:
        return self.backend.versions()

    def get(self, ids: Sequence[str]) -> Rows | None:
        return self.backend.get(ids)

    def found(self) -> dict[str, Any]:
        return self.backend.found()

    def watch_discards(self, listener: Callable[[Rows], object]) -> None:
        self.backend.watch_discards(listener)
