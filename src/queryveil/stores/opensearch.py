"""OpenSearch and Elasticsearch. The collection is an index or an alias.

One that has vectors is only scanned. Any other is a service that takes text, searched by the words of one field.
"""

import ssl
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import quote

from queryveil.errors import StoreError, require
from queryveil.stores.backoff import with_backoff
from queryveil.stores.base import Costs, Scalar, StoreSettings
from queryveil.stores.detection import (
    SAMPLE_ROWS,
    choose_text_field,
    choose_vector_field,
    dotted,
    take_field,
    vector_fields,
)
from queryveil.stores.layouts import Layout, metadata_field, no_collection, objects_in
from queryveil.stores.metrics import choose_metric
from queryveil.stores.normalise import as_matrix, as_text
from queryveil.stores.pushdown import allowed_values, has_only_equalities
from queryveil.stores.reader import StoreReader, StoreTarget, batched
from queryveil.stores.registry import NO_VECTOR
from queryveil.stores.urls import Address
from queryveil.types import CoverText, Metric, Rows

_TEXT_TYPES = {"text", "match_only_text"}
_DENSE_TYPES = {"knn_vector", "dense_vector"}
_VECTOR_TYPES = {*_DENSE_TYPES, "rank_features", "sparse_vector", "rank_vectors"}
_METRICS: dict[str, Metric] = {
    **dict.fromkeys(("cosinesimil", "cosine"), "cosine"),
    **dict.fromkeys(("innerproduct", "dot_product", "max_inner_product"), "dot"),
    **dict.fromkeys(("l2", "l2_norm"), "l2"),
}
_WINDOW = 10_000  # the most rows of one search, unless the index sets another limit
_TEXT_BATCH, _VECTOR_BATCH = 1000, 250
_SCROLL_LASTS = "30m"  # between two batches, which may have to be embedded
httpx = require("httpx", "opensearch", "An OpenSearch or Elasticsearch store")


class Reader(StoreReader):
    _layout: Layout

    def __init__(self, target: StoreTarget) -> None:
        name = target.settings.collection
        if set(name) & set('*,/\\?"<>|# :') or name.startswith(("_", "..")):
            raise StoreError("that cannot be the name of an index or an alias")
        self._rest, self._index = _Rest(target.address, target.timeout), quote(name, safe="")
        target.on_close(self._rest.close)
        self._open(target.settings, target.metric)

    def count(self) -> int:
        return int(self._rest.ask("POST", f"{self._index}/_count", {"query": self._query()})["count"])

    def safe_rows(self) -> int:
        return _WINDOW

    def search_text(self, cover: CoverText, limit: int) -> Rows:
        words = {"match": {dotted(self._layout.text.path): {"query": cover.text}}}
        query = {"bool": {"must": words, "filter": self._where}}
        body = {"size": limit, "query": query, "track_total_hits": False}
        return self._rows(self._search(body | self._parts))

    def scan(self) -> Iterator[Rows]:
        return map(self._rows, self._scroll(self._query(), self._parts))

    def listing(self) -> Iterator[Rows]:
        parts = {"_source": {"excludes": self._vectors}}
        return (self._rows(page, vectors=False) for page in self._scroll(self._query(), parts))

    def get(self, ids: Sequence[str]) -> Rows:
        own = [id_.partition("/")[2] if self._qualified else id_ for id_ in ids]
        queries = [self._query({"ids": {"values": some}}) for some in batched(own)]
        return Rows.join([self._rows(page) for query in queries for page in self._scroll(query, self._parts)])

    def found(self) -> dict[str, Any]:
        return super().found() | {"id_fields": ["_index", "_id"] if self._qualified else ["_id"]}

    def _open(self, settings: StoreSettings, fitted: Metric | None) -> None:
        described = self._rest.ask("GET", f"{self._index}/_field_caps?fields=*&ignore_unavailable=true")
        if not described["indices"]:
            raise no_collection(self._rest.ask("GET", "_field_caps?fields=_id")["indices"])
        # An `_id` is unique only within its index. The choice is saved, so an alias may gain or lose indexes.
        saved = settings.id_fields
        self._qualified = len(described["indices"]) > 1 if saved is None else "_index" in saved
        self._types = {name: set(kinds) for name, kinds in described["fields"].items()}
        self._vectors = self._typed(_VECTOR_TYPES)

        self._version = version = settings.layout_version
        as_text_alone = version < 3 or settings.vector_field == NO_VECTOR
        dense = [] if as_text_alone else self._typed(_DENSE_TYPES)
        self._ask_for(dense)
        hits = self._search({"size": SAMPLE_ROWS} | self._parts)["hits"]["hits"]
        sample = [hit.get("_source", {}) for hit in hits]
        if version >= 3:  # without the k-NN plugin, a vector is mapped as a plain number
            self._vectors += [name for name in vector_fields(sample) if "." not in name and name not in dense]
        taken = {name: [_take_vector(hit, name) for hit in hits] for name in self._vectors}
        sizes = {name: as_matrix(vectors).shape[1] for name, vectors in taken.items()}
        names = [name for name in dense or sizes if sizes[name] or (name in dense and not hits)]
        if settings.vector_field and settings.vector_field in self._types:
            names = [settings.vector_field]
        self.takes_text = self.searchable = as_text_alone or not (names or settings.vector_field)
        vector = NO_VECTOR if self.takes_text else choose_vector_field(settings.vector_field, names)
        self._ask_for([] if self.takes_text else [vector])
        self.dimension = None if self.takes_text else sizes.get(vector) or None
        self.metric = "cosine" if self.takes_text else settings.metric or self._metric(vector, fitted)
        self.costs = Costs(batch=1, batch_rows=_TEXT_BATCH if self.takes_text else _VECTOR_BATCH)

        searched = self._typed(_TEXT_TYPES)
        declared = [name for name in searched if "." not in name]
        if version >= 3:  # a field of text may hold a list of texts
            sample = [
                each | {name: as_text(each[name]) for name in declared if name in each} for each in sample
            ]
        text = choose_text_field(settings.text_field, declared, sample, by_name=False)
        if self.takes_text and sample and dotted(text.path) not in searched:
            raise StoreError(
                f"{dotted(text.path)!r} is not indexed as text: choose another with --text-field"
            )
        self._layout = Layout(
            "_id", text, vector, metadata_field(objects_in(sample), 2, settings.metadata_field)
        )
        clauses = [self._clause(*each) for each in allowed_values(settings.filter, version).items()]
        self._where = list(filter(None, clauses))
        self.filters_exactly = all(clauses) and has_only_equalities(settings.filter, version)

    def _typed(self, types: set[str]) -> list[str]:
        return [name for name, kinds in self._types.items() if kinds & types]

    def _ask_for(self, vectors: list[str]) -> None:
        """Of the vectors, only these are downloaded. Elasticsearch 9 gives one only if it is among the `fields`."""
        fields = [name for name in vectors if "dense_vector" in self._types.get(name, ())]
        hidden = [name for name in self._vectors if name not in vectors]
        self._parts: dict[str, Any] = {"_source": {"excludes": hidden}} | (
            {"fields": fields} if fields else {}
        )

    def _metric(self, vector: str, fitted: Metric | None) -> Metric:
        told = []
        if self._types.get(vector, set()) & _DENSE_TYPES:
            for index in self._rest.ask(
                "GET", f"{self._index}/_mapping/field/{quote(vector, safe='')}"
            ).values():
                for field in index["mappings"].get(vector, {}).get("mapping", {}).values():
                    usual = "l2" if field["type"] == "knn_vector" else "cosine"
                    space = field.get("space_type") or field.get("method", {}).get("space_type")
                    if (name := field.get("similarity") or space or usual) not in _METRICS:
                        raise StoreError(f"the index's metric is {name}: choose another with --metric")
                    told.append(_METRICS[name])
        return choose_metric(told, fitted, "cosine")

    def _clause(self, name: str, values: list[Scalar]) -> dict[str, Any] | None:
        """None where the server cannot tell, so that every row is read and the filter is applied here."""
        fields = [each for each in (f"{self._layout.metadata}.{name}", name) if each in self._types]
        if self._version < 3 and not (fields := fields[:1]):
            return {"match_none": {}}
        # A text field matches by words, so only its `keyword` twin can be compared with a value.
        fields = [each + ".keyword" if self._types[each] & _TEXT_TYPES else each for each in fields]
        if self.takes_text and not set(fields) <= set(self._types):
            raise StoreError(f"OpenSearch cannot filter on a field named {name!r}: map it as a keyword")
        if not fields or not set(fields) <= set(self._types):
            return None
        tests = [{"terms": {field: values}} for field in fields]
        return tests[0] if len(tests) == 1 else {"bool": {"should": tests}}

    def _query(self, *more: dict[str, Any]) -> dict[str, Any]:
        return {"bool": {"filter": [*self._where, *more]}}

    def _search(self, body: dict[str, Any], options: str = "") -> Any:
        path = f"{self._index}/_search?allow_partial_search_results=false{options}"
        return self._rest.ask("POST", path, body)

    def _scroll(self, query: dict[str, Any], parts: dict[str, Any]) -> Iterator[Any]:
        """Pages of the index as it was at one moment."""
        body = {"size": self.costs.batch_rows, "sort": ["_doc"], "query": query} | parts
        page = with_backoff(partial(self._search, body, f"&scroll={_SCROLL_LASTS}"))
        left = page["hits"]["total"]["value"]
        try:
            while page["hits"]["hits"]:
                yield page
                if (left := left - len(page["hits"]["hits"])) <= 0:
                    return
                going_on = {"scroll": _SCROLL_LASTS, "scroll_id": page["_scroll_id"]}
                page = with_backoff(partial(self._rest.ask, "POST", "_search/scroll", going_on))
            if left:
                raise TimeoutError(f"the scroll ended {left:,} rows early")
        finally:
            with suppress(Exception):  # it expires by itself
                self._rest.ask("DELETE", "_search/scroll", {"scroll_id": page["_scroll_id"]})

    def _rows(self, page: Any, *, vectors: bool = True) -> Rows:
        hits = page["hits"]["hits"]
        ids = [f"{hit['_index']}/{hit['_id']}" if self._qualified else hit["_id"] for hit in hits]
        found = None
        if vectors and not self.takes_text:
            found = as_matrix([_take_vector(hit, self._layout.vector) for hit in hits], self.dimension)
        return self._layout.rows(ids, [hit.get("_source", {}) for hit in hits], found)


def _take_vector(hit: dict[str, Any], name: str) -> object:
    return take_field(hit.get("_source", {}), name) or hit.get("fields", {}).get(name)


class _Rest:
    """The part of their REST APIs that OpenSearch and Elasticsearch share."""

    def __init__(self, address: Address, timeout: float) -> None:
        from queryveil.stores.timeouts import time_whole_replies

        self._client = httpx.Client(
            base_url=address.origin(9200) + address.parts.path,
            verify=_trust(address.options.get("ca_certs")),
            timeout=timeout,
            **_login(address),
        )
        time_whole_replies(self._client)

    def ask(self, method: str, path: str, body: object = None) -> Any:
        """The whole answer, or an error: never what only some shards found."""
        try:
            reply = self._client.request(method, path, json=body)
        except httpx.ConnectError as error:
            if "CERTIFICATE_VERIFY_FAILED" not in str(error):
                raise
            reply, cause = None, f"{error}; for a private authority, add ?ca_certs=FILE to the URL"
        if reply is None:  # outside the handler, or it would be taken for a broken connection and tried again
            raise StoreError(cause)
        if not reply.is_success:
            cause = reply.text
            with suppress(ValueError, LookupError, TypeError):
                cause = reply.json()["error"]["root_cause"][0]["reason"]
            raise httpx.HTTPStatusError(
                f"{reply.status_code}: {cause}", request=reply.request, response=reply
            )
        answer = reply.json()
        if answer.get("timed_out") or answer.get("_shards", {}).get("failed"):
            raise TimeoutError("not every shard answered")
        return answer

    def close(self) -> None:
        self._client.close()


def _trust(authorities: str | None) -> ssl.SSLContext | bool:
    try:
        return ssl.create_default_context(cafile=authorities) if authorities else True
    except OSError as error:
        raise StoreError(f"cannot read the certificates in {authorities}: {error.strerror}") from None


def _login(address: Address) -> dict[str, Any]:
    """USER:PASSWORD, from the URL or else the environment. A secret with no colon is an API key."""
    if "user" in address.secrets:
        return {"auth": (address.secrets["user"], address.secrets.get("password", ""))}
    user, colon, password = (address.key or "").partition(":")
    if colon:
        return {"auth": (user, password)}
    return {"headers": {"Authorization": f"ApiKey {user}"}} if user else {}
