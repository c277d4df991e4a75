"""OpenSearch, over its REST API. The collection is an index or an alias, searched by the words of one field."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import quote

import numpy as np

from queryveil.errors import StoreError, require
from queryveil.stores.base import Scalar
from queryveil.stores.fields import SAMPLE_ROWS, choose_text_field, dotted
from queryveil.stores.filters import allowed_values
from queryveil.stores.layouts import Layout, metadata_field, no_collection, objects_in
from queryveil.stores.session import Target
from queryveil.stores.text_session import TextSession
from queryveil.stores.urls import Address
from queryveil.types import CoverText, Rows

httpx = require("httpx", "opensearch", "An OpenSearch store")

_TEXT_TYPES = {"text", "match_only_text"}
_VECTOR_TYPES = {"knn_vector", "rank_features", "sparse_vector"}
_WINDOW = 10_000  # the most rows of one search, unless the index sets another limit
_SCAN_BATCH = 1000
_SCROLL_LASTS = "30m"  # between two batches, which may have to be embedded


class Reader(TextSession):
    def __init__(self, target: Target) -> None:
        from queryveil.stores.deadlines import time_whole_replies, transports_of

        address, settings = target.address, target.settings
        if set(settings.collection) & set('*,/\\?"<>|# :') or settings.collection.startswith(("_", "..")):
            raise StoreError("that cannot be the name of an index or an alias")
        self._client = httpx.Client(
            base_url=address.origin(9200) + address.parts.path, auth=_login(address), timeout=target.timeout
        )
        time_whole_replies(*transports_of(self._client))
        self._index = quote(settings.collection, safe="")

        described = self._ask("GET", f"{self._index}/_field_caps?fields=*&ignore_unavailable=true")
        if not described["indices"]:
            raise no_collection(name for name in self._ask("GET", "_field_caps?fields=_id")["indices"])
        self._shared = len(described["indices"]) > 1  # an id is then unique only within its index
        self._types = {name: set(kinds) for name, kinds in described["fields"].items()}
        self._source = {"excludes": [name for name, kinds in self._types.items() if kinds & _VECTOR_TYPES]}

        sample = [hit["_source"] for hit in self._search({"size": SAMPLE_ROWS})["hits"]["hits"]]
        searched = [name for name, kinds in self._types.items() if kinds & _TEXT_TYPES]
        declared = [name for name in searched if "." not in name]
        text = choose_text_field(settings.text_field, declared, sample, by_name=False)
        if sample and dotted(text.path) not in searched:
            raise StoreError(
                f"{dotted(text.path)!r} is not indexed as text: choose another with --text-field"
            )
        self.layout = Layout("_id", text, "none", metadata_field(objects_in(sample), 2))
        self._where = [self._clause(*each) for each in allowed_values(settings.filter).items()]

    def count(self) -> int:
        query = {"query": {"bool": {"filter": self._where}}}
        return int(self._ask("POST", f"{self._index}/_count", query)["count"])

    def safe_rows(self) -> int:
        return _WINDOW

    def search_text(self, cover: CoverText, limit: int) -> Rows:
        words = {"match": {dotted(self.layout.text.path): {"query": cover.text}}}
        query = {"bool": {"must": words, "filter": self._where}}
        return self._rows(self._search({"size": limit, "query": query, "track_total_hits": False}))

    def scan(self) -> Iterator[Rows]:
        body = {"size": _SCAN_BATCH, "sort": ["_doc"], "query": {"bool": {"filter": self._where}}}
        page = self._search(body, f"&scroll={_SCROLL_LASTS}")
        try:
            while page["hits"]["hits"]:
                yield self._rows(page)
                page = self._ask(
                    "POST", "_search/scroll", {"scroll": _SCROLL_LASTS, "scroll_id": page["_scroll_id"]}
                )
        finally:
            with suppress(Exception):  # it expires by itself
                self._ask("DELETE", "_search/scroll", {"scroll_id": page["_scroll_id"]})

    def close(self) -> None:
        self._client.close()

    def _clause(self, name: str, values: list[Scalar]) -> dict[str, Any]:
        """A text field matches by words, so only its `keyword` twin can be compared with a value."""
        inner = f"{self.layout.metadata}.{name}"
        field = inner if inner in self._types else name
        if self._types.get(field, set()) & _TEXT_TYPES:
            field += ".keyword"
            if field not in self._types:
                raise StoreError(f"OpenSearch cannot filter on a field named {name!r}: map it as a keyword")
        return {"terms": {field: values}} if field in self._types else {"match_none": {}}

    def _search(self, body: dict[str, Any], options: str = "") -> Any:
        path = f"{self._index}/_search?allow_partial_search_results=false{options}"
        return self._ask("POST", path, body | {"_source": self._source})

    def _ask(self, method: str, path: str, body: object = None) -> Any:
        reply = self._client.request(method, path, json=body)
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

    def _rows(self, page: Any) -> Rows:
        hits = page["hits"]["hits"]
        ids = [f"{hit['_index']}/{hit['_id']}" if self._shared else hit["_id"] for hit in hits]
        rows = self.layout.rows(ids, [hit["_source"] for hit in hits], np.empty((len(hits), 1)))
        return replace(rows, vectors=None)


def _login(address: Address) -> tuple[str, str] | None:
    """From the URL, or else from the environment as USER:PASSWORD."""
    if "user" in address.secrets:
        return address.secrets["user"], address.secrets.get("password", "")
    user, _, password = (address.key or "").partition(":")
    return (user, password) if user else None
