"""Reading Pinecone. The URL names an index, and the collection is a namespace in it."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from queryveil.core.filters.matching import matches
from queryveil.stores.base import Costs, Scalar
from queryveil.stores.detection import SAMPLE_ROWS, choose_text_field
from queryveil.stores.layouts import Layout, has_json_text, is_plain, no_collection
from queryveil.stores.metrics import check_scores
from queryveil.stores.pinecone.api import (
    DEFAULT_NAMESPACES,
    MAX_ID_CHARACTERS,
    MAX_ROWS,
    PAGE,
    PineconeApi,
    Record,
    metadata_of,
)
from queryveil.stores.pinecone.versions import VersionListing, version_of
from queryveil.stores.pushdown import Dialect
from queryveil.stores.reader import StoreReader, StoreTarget
from queryveil.types import Rows, Vector

_MAX_REPLY_BYTES = 4_000_000


def _equal(version: int, name: str, values: list[Scalar]) -> Any:
    if version >= 3 and not all(is_plain(name, value) for value in values):
        return None
    return {"$or": [{name: {"$eq": value}} for value in values]}


class Reader(StoreReader):
    _layout: Layout
    max_rows = MAX_ROWS

    def __init__(self, target: StoreTarget) -> None:
        address, settings, timeout = target.address, target.settings, target.timeout
        self._api = api = PineconeApi(address, timeout)
        target.on_close(api.close)
        self.metric, self.dimension = api.metric, api.dimension
        namespace = api.resolve(settings.collection) if settings.namespace is None else settings.namespace
        if namespace is None:
            raise no_collection(name or DEFAULT_NAMESPACES[1] for name in api.namespaces())
        self._namespace = namespace
        sample = api.sample(namespace, 1, SAMPLE_ROWS)
        text = choose_text_field(settings.text_field, [], sample, by_name=settings.layout_version == 1)
        self._layout = Layout("Pinecone's id", text, "", None)
        self._settings, self._where = settings, None
        if settings.layout_version < 3 or not has_json_text(sample):
            self._where, self.filters_exactly = Dialect[Any](
                equal=partial(_equal, settings.layout_version),
                compare=lambda name, sign, number: {name: {sign: number}} if is_plain(name, number) else None,
                all_of=lambda parts: {"$and": parts},
                any_of=lambda parts: {"$or": parts},
            ).translate(settings)
        self.costs = Costs(batch=1 if self._where else 2, batch_rows=PAGE)
        # Under a filter, the list of ids would not say which rows belong, and a query may pass some by.
        field = settings.version_field if api.is_serverless and not settings.filter else None
        self._version_field = field if field and any(version_of(each, field) for each in sample) else None
        self._before_send = target.before_send

    def count(self) -> int | None:
        # A serverless index cannot count the rows that pass a filter.
        return None if self._where else self._api.namespaces().get(self._namespace, 0)

    def safe_rows(self) -> int:
        return self._fitting_rows

    @cached_property
    def _fitting_rows(self) -> int:
        """As many rows as fit one reply, were all as large as the largest in a sample."""
        sample = self._api.sample(self._namespace, 4, 25)
        largest = max((len(json.dumps(each, ensure_ascii=False).encode()) for each in sample), default=0)
        return min(MAX_ROWS, _MAX_REPLY_BYTES // (4 * self._api.dimension + largest + 100))

    def search(self, vector: Vector, limit: int) -> Rows:
        found = self._api.query(self._namespace, vector.tolist(), limit, self._where, values=True)
        rows = self._rows(found)
        check_scores([each.get("score", 0) for each in found], rows.vectors, vector, self.metric)
        return rows

    def scan(self) -> Iterator[Rows] | None:
        return self._fetch_all() if self._api.is_serverless else None  # a pod cannot list its ids

    def listing(self) -> Iterator[Rows] | None:
        return self._listed(self._version_field) if self._version_field else None

    def get(self, ids: Sequence[str]) -> Rows:
        possible = [id_ for id_ in ids if id_.isascii() and 0 < len(id_) <= MAX_ID_CHARACTERS]
        records = [each for found in self._api.fetch(self._namespace, possible) for each in found]
        if self._settings.layout_version < 3:  # nothing else would apply the filter
            records = [each for each in records if matches(metadata_of(each), self._settings.filter)]
        return self._versioned(records)

    def found(self) -> dict[str, Any]:
        return super().found() | {"vector_field": None, "namespace": self._namespace}

    def _fetch_all(self) -> Iterator[Rows]:
        if self._where:
            yield from map(self._versioned, self._api.fetch_passing(self._namespace, self._where))
        else:
            for ids in self._api.ids(self._namespace):
                yield from map(self._versioned, self._api.fetch(self._namespace, ids))

    def _listed(self, field: str) -> Iterator[Rows]:
        yield from VersionListing(self._api, self._namespace, field, self._fitting_rows, self._before_send)

    def _versioned(self, records: list[Record]) -> Rows:
        if self._version_field is None:
            return self._rows(records)
        versions = [version_of(metadata_of(each), self._version_field) for each in records]
        return replace(self._rows(records), versions=versions)

    def _rows(self, records: list[Record]) -> Rows:
        ids, vectors = [each["id"] for each in records], [each.get("values") for each in records]
        return self._layout.rows(ids, map(metadata_of, records), vectors)
