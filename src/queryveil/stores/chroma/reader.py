"""Reading a Chroma collection, over HTTP."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import compress
from typing import Any

from queryveil.errors import StoreError, require
from queryveil.stores.backoff import with_backoff
from queryveil.stores.base import Costs, Scalar, StoreSettings
from queryveil.stores.detection import CHROMA_DOCUMENT, SAMPLE_ROWS, choose_text_field, listed
from queryveil.stores.faults import error_class
from queryveil.stores.layouts import MARKER, Layout, has_json_text, is_plain, no_collection, retired_name
from queryveil.stores.metrics import known_metric
from queryveil.stores.pushdown import Dialect, sample_filtered
from queryveil.stores.reader import StoreReader, StoreTarget, batched
from queryveil.stores.urls import Address
from queryveil.types import Metric, Rows, Vector

chromadb = require("chromadb", "chroma", "A Chroma store")

SPACES: dict[Metric, str] = {"cosine": "cosine", "dot": "ip", "l2": "l2"}
_CLOUD_DOMAIN = ".trychroma.com"
_CLOUD_ROWS = 300  # Chroma Cloud's default quota, for a reply and for a write
_LOCAL_BATCH = 1000
_LOCAL_IDS = 50_000
_LOCAL_METADATA = 5000
_EVERYTHING = ["documents", "metadatas", "embeddings"]


class ChromaApi:
    """Chroma's client at the layer below `HttpClient`.

    `HttpClient` waits for ever on a hung server, and builds whatever embedding function the server
    names in a collection's configuration. This layer only sends what it is given.
    """

    def __init__(self, address: Address, timeout: float, namespace: str | None = None) -> None:
        from chromadb.api.fastapi import FastAPI

        from queryveil.stores.timeouts import time_whole_replies

        key = address.key
        settings = chromadb.config.Settings(
            _env_file=None,
            chroma_server_host=address.origin(8000) + address.parts.path.rstrip("/"),
            chroma_server_http_port=0,  # required, but the host's own port is used
            chroma_server_headers={"X-Chroma-Token": key, "Authorization": f"Bearer {key}"} if key else {},
            anonymized_telemetry=False,
            chroma_otel_granularity=None,
        )
        self.api = FastAPI(chromadb.config.System(settings))
        self.api._session.timeout = timeout
        time_whole_replies(self.api._session)
        self.is_cloud = (address.parts.hostname or "").endswith(_CLOUD_DOMAIN)
        self.batch = _CLOUD_ROWS if self.is_cloud else _LOCAL_BATCH
        given = {name: os.environ.get(f"CHROMA_{name.upper()}") for name in ("tenant", "database")}
        self.scope = {name: value for name in given if (value := address.options.get(name) or given[name])}
        if namespace is not None:
            self.scope = dict(zip(given, namespace.split("/", 1), strict=True))
        if self.is_cloud and len(self.scope) < 2:  # the key belongs to one tenant, and often one database
            identity = self.api.get_user_identity()
            if "database" not in self.scope and len(identity.databases) != 1:
                raise StoreError(
                    f"the key does not belong to just one database ({listed(identity.databases)}): "
                    "name one with ?database=NAME or CHROMA_DATABASE"
                )
            self.scope = {
                "tenant": identity.tenant,
                "database": next(iter(identity.databases), ""),
            } | self.scope

    def find(self, name: str) -> Any | None:
        try:
            return self.api.get_collection(name, **self.scope)
        except chromadb.errors.NotFoundError:
            return None

    def takes_lists(self, collection_id: object) -> bool:
        """Whether metadata may hold lists, as it may from Chroma 1.5 on. A server does not tell its release."""
        try:
            self.api._get(
                collection_id, where={MARKER: {"$contains": MARKER}}, limit=1, include=[], **self.scope
            )
        except Exception as error:
            if error_class(error) is not StoreError:
                raise
            return False
        return True

    def close(self) -> None:
        self.api._session.close()


class Reader(StoreReader):
    _layout: Layout

    def __init__(self, target: StoreTarget) -> None:
        address, settings, timeout = target.address, target.settings, target.timeout
        self._connection = connection = ChromaApi(address, timeout, settings.namespace)
        target.on_close(connection.close)
        self._api, self._scope = connection.api, connection.scope
        found = connection.find(settings.collection) or connection.find(retired_name(settings.collection))
        if found is None:
            raise no_collection(each.name for each in self._api.list_collections(limit=100, **self._scope))
        self._id, self._namespace = found.id, f"{found.tenant}/{found.database}"
        self.costs = Costs(batch_rows=connection.batch)
        self.dimension = found.dimension
        index = found.configuration_json.get("hnsw") or found.configuration_json.get("spann") or {}
        self.metric = known_metric(index.get("space") or "l2", SPACES)

        self._where: Any = None
        is_text = settings.filter and has_json_text(_records(self._sample(), with_documents=False))
        if is_text and settings.layout_version >= 3:
            sample, refusal = self._sample(), None
        else:
            sample, refusal = sample_filtered(self._filtered_sample, settings)
            self.filters_exactly &= refusal is None
        records = _records(sample, with_documents=settings.text_field in (None, CHROMA_DOCUMENT))
        is_declared = settings.text_field == CHROMA_DOCUMENT or not (records or settings.text_field)
        declared = [CHROMA_DOCUMENT] if is_declared else []
        text = choose_text_field(settings.text_field, declared, records, by_name=settings.layout_version == 1)
        self._layout = Layout("Chroma's id", text, "", None, filter_refusal=refusal)

    def count(self) -> int:
        if self._where is None:
            return int(self._api._count(self._id, **self._scope))
        return sum(len(page["ids"]) for page in self._pages([]))

    def safe_rows(self) -> int | None:
        return _CLOUD_ROWS if self._connection.is_cloud else None

    def search(self, vector: Vector, limit: int) -> Rows:
        found = self._api._query(
            self._id, [vector], n_results=limit, where=self._where, include=_EVERYTHING, **self._scope
        )
        return self._rows({part: found[part][0] for part in ("ids", *_EVERYTHING)})

    def scan(self) -> Iterator[Rows]:
        for page in self._pages([]):
            yield from self._fetched(page["ids"])

    def listing(self) -> Iterator[Rows]:
        for page in self._pages(["metadatas"]):
            yield self._layout.rows(page["ids"], _records(page, with_documents=False), None)

    def get(self, ids: Sequence[str]) -> Rows:
        return Rows.join(list(self._fetched(ids)))

    def found(self) -> dict[str, Any]:
        return super().found() | {"vector_field": None, "namespace": self._namespace}

    def is_stale(self, error: Exception) -> bool:
        return isinstance(error, chromadb.errors.NotFoundError)

    def _get(self, **arguments: Any) -> Any:
        return self._api._get(self._id, where=self._where, **arguments, **self._scope)

    def _fetched(self, ids: Sequence[str]) -> Iterator[Rows]:
        for some in batched(ids, self._connection.batch):
            yield self._rows(with_backoff(partial(self._get, ids=some, include=_EVERYTHING)))

    def _pages(self, include: list[str]) -> Iterator[dict[str, list[Any]]]:
        """Chroma pages only by offset, and a deletion moves later rows back, past the start of the next page.

        So each page must hold the last id of the page before, or else the listing steps back to find it.
        """
        size = _CLOUD_ROWS if self._connection.is_cloud else _LOCAL_METADATA if include else _LOCAL_IDS
        seen: set[str] = set()
        offset, last = 0, None
        while True:
            found = with_backoff(partial(self._get, limit=size, offset=offset, include=include))
            page = found["ids"]
            new = [id_ not in seen for id_ in page]
            seen.update(page)
            yield {part: list(compress(found[part], new)) for part in ("ids", *include)}
            if offset and last not in page:
                offset = max(0, offset - size + 1)
            elif not page or (offset and page[-1] == last and len(page) < size) or page == [last]:
                return
            else:
                offset, last = offset + len(page) - 1, page[-1]

    def _sample(self) -> Any:
        return self._get(limit=SAMPLE_ROWS, include=["documents", "metadatas"])

    def _filtered_sample(self, settings: StoreSettings, in_lists: bool) -> Any:
        """Some rows that pass the filter, whose form it settles. Chroma's ranges do not look inside lists."""
        self._where, self.filters_exactly = Dialect[Any](
            equal=partial(_equal, settings.layout_version, in_lists),
            all_of=lambda parts: {"$and": parts},
            any_of=lambda parts: {"$or": parts},
        ).translate(settings)
        return self._sample()

    def _rows(self, found: Any) -> Rows:
        records = _records(found, with_documents=self._layout.text.path == (CHROMA_DOCUMENT,))
        return self._layout.rows(found["ids"], records, found["embeddings"])


def _records(found: Any, *, with_documents: bool) -> list[dict[str, Any]]:
    records = [
        {name: value for name, value in (entry or {}).items() if not isinstance(value, chromadb.SparseVector)}
        for entry in found["metadatas"]
    ]
    if with_documents:
        for record, text in zip(records, found["documents"], strict=True):
            record[CHROMA_DOCUMENT] = text
    return records


def _equal(version: int, in_lists: bool, name: str, values: list[Scalar]) -> Any:
    if version >= 3 and not all(is_plain(name, value) for value in values):
        return None
    # Chroma tells 1 from 1.0, and its $in takes values of one type.
    whole = [value for value in values if type(value) in (int, float) and float(value).is_integer()]
    values = [*values, *(float(each) if type(each) is int else int(each) for each in whole if in_lists)]
    groups = [[value for value in values if type(value) is kind] for kind in (str, bool, int, float)]
    tests: list[Any] = [{name: {"$in": group}} for group in groups if group]
    tests += [{name: {"$contains": value}} for value in values if in_lists]
    return {"$or": tests} if len(tests) > 1 else tests[0]
