"""Reading a Qdrant collection, over HTTP."""

import math
import sys
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any

from queryveil.errors import StoreError, require
from queryveil.stores.backoff import with_backoff
from queryveil.stores.base import Costs, Scalar, StoreSettings
from queryveil.stores.detection import SAMPLE_ROWS, choose_text_field, choose_vector_field, dotted
from queryveil.stores.layouts import (
    ID_FIELD,
    UUID,
    Layout,
    has_json_text,
    metadata_field,
    no_collection,
    objects_in,
)
from queryveil.stores.metrics import check_scores, known_metric
from queryveil.stores.pushdown import Dialect
from queryveil.stores.reader import StoreReader, StoreTarget, batched
from queryveil.stores.urls import Address
from queryveil.types import Metric, Rows, Vector

qdrant = require("qdrant_client", "qdrant", "A Qdrant store")
models = require("qdrant_client.models", "qdrant", "A Qdrant store")

DISTANCES: dict[Metric, str] = {"cosine": "Cosine", "dot": "Dot", "l2": "Euclid"}
_SAMPLED_FROM = 128  # from this limit on, Qdrant asks each shard for only a share of the rows
_EXACT_UP_TO = 500_000  # rows that Qdrant can compare one by one well within a time-out
_SCAN_BATCH = 500


def connect(address: Address, timeout: float) -> Any:
    from queryveil.stores.timeouts import time_whole_replies

    client = qdrant.QdrantClient(
        url=address.origin(6333, 6333) + address.parts.path.rstrip("/"),
        api_key=address.key,
        timeout=math.ceil(timeout),
        check_compatibility=False,
    )
    time_whole_replies(client.http.client._client)
    return client


def check_name(collection: str) -> None:
    """The client puts the name in a URL's path as it is."""
    if set(collection) & set("/\\?#%") or collection in (".", ".."):
        raise StoreError("a Qdrant collection's name cannot hold any of / \\ ? # %")


class Reader(StoreReader):
    _layout: Layout

    def __init__(self, target: StoreTarget) -> None:
        address, settings, timeout = target.address, target.settings, target.timeout
        check_name(settings.collection)
        self._client = client = connect(address, timeout)
        target.on_close(client.close)
        self._name = settings.collection
        if not client.collection_exists(self._name):
            aliases = {each.collection_name: each.alias_name for each in client.get_aliases().aliases}
            raise no_collection(
                aliases.get(each.name, each.name) for each in client.get_collections().collections
            )
        info = client.get_collection(self._name)
        vectors = info.config.params.vectors or {}
        vectors = vectors if isinstance(vectors, dict) else {"": vectors}
        dense = {name: each for name, each in vectors.items() if each.multivector_config is None}
        self._vector = choose_vector_field(settings.vector_field, dense)
        self._with_vector = [self._vector] if self._vector else True
        self.dimension = dense[self._vector].size
        self.metric = known_metric(dense[self._vector].distance.value, DISTANCES)

        strict = info.config.strict_mode_config
        limits = strict.model_dump(exclude_none=True) if strict and strict.enabled else {}
        self.max_rows = limits.get("max_query_limit")
        self.costs = Costs(batch=1, batch_rows=min(_SCAN_BATCH, self.max_rows or _SCAN_BATCH))
        self._max_ef = limits.get("search_max_hnsw_ef", math.inf)
        self._may_be_exact = limits.get("search_allow_exact", True)
        self._exact = (
            (info.config.params.shard_number or 1) > 1
            and (info.points_count or 0) <= _EXACT_UP_TO
            and self._may_be_exact
        )

        points, _ = client.scroll(self._name, limit=min(SAMPLE_ROWS, self.max_rows or SAMPLE_ROWS))
        sample = [point.payload or {} for point in points]
        self._layout, self._id_fields = _find_layout(settings, sample, self._vector)
        indexed = None if limits.get("unindexed_filtering_retrieve", True) else info.payload_schema
        self._may_look_up = indexed is None or not self._id_fields or self._layout.id_field in indexed
        self._filter = None
        if settings.layout_version < 3 or not has_json_text(sample):
            keys = partial(self._keys, settings.layout_version, sample, indexed)
            clause, self.filters_exactly = Dialect[Any](
                equal=lambda name, values: _any_key(keys(name), [_equal(value) for value in values]),
                compare=lambda name, sign, number: _in_range(keys(name), {sign[1:]: number}),
                passes_text=lambda name: True,
                all_of=lambda parts: models.Filter(must=parts),
                any_of=lambda parts: models.Filter(should=parts),
            ).translate(settings)
            self._filter = clause

    def count(self) -> int | None:
        if not self._may_be_exact:
            return None  # strict mode allows only an estimate, which would pass for added or lost rows
        return int(self._client.count(self._name, count_filter=self._filter).count)

    def search(self, vector: Vector, limit: int) -> Rows:
        exact = self._exact and limit >= _SAMPLED_FROM
        found = self._client.query_points(
            self._name,
            vector.tolist(),
            using=self._vector or None,
            query_filter=self._filter,
            search_params=models.SearchParams(hnsw_ef=min(max(128, 2 * limit), self._max_ef), exact=exact),
            limit=limit,
            with_vectors=self._with_vector,
        )
        rows = self._rows(found.points)
        check_scores([point.score for point in found.points], rows.vectors, vector, self.metric)
        return rows

    def scan(self) -> Iterator[Rows]:
        yield from map(
            self._rows, self._scrolled(self._unaliased(), self._filter, with_vectors=self._with_vector)
        )

    def listing(self) -> Iterator[Rows] | None:
        return self._listed() if self._may_look_up else None

    def get(self, ids: Sequence[str]) -> Rows | None:
        if not self._may_look_up:
            return None
        batches: list[Rows] = []
        for some in batched(ids, self.costs.batch_rows):
            among = [
                models.HasIdCondition(has_id=[each for each in map(_point_id, some) if each is not None])
            ]
            if self._id_fields:
                among.append(
                    models.FieldCondition(key=self._layout.id_field, match=models.MatchAny(any=some))
                )
            wanted = models.Filter(should=among, must=self._filter)
            for rows in map(self._rows, self._scrolled(self._name, wanted, with_vectors=self._with_vector)):
                # A point's number may be another row's id, which a later run would find again.
                batches.append(rows.take(at for at, id_ in enumerate(rows.ids) if id_ in some))
        return Rows.join(batches)

    def found(self) -> dict[str, Any]:
        return super().found() | {"id_fields": self._id_fields}

    def _keys(
        self, version: int, sample: list[dict[str, Any]], indexed: Collection[str] | None, name: str
    ) -> list[str]:
        """Where a filter's field may be: beside the metadata or inside it.

        Before layout version 3, a sample chose. `indexed` lists the only keys that may be filtered on, if strict
        mode has that rule.
        """
        if '"' in name or "\\" in name:
            raise StoreError(f"Qdrant cannot filter on a field named {name!r}")
        keys = [f'"{name}"']
        if nest := self._layout.metadata:
            is_ours = self._id_fields == [ID_FIELD]
            inner = [each.get(nest) for each in sample]
            inside = is_ours or any(isinstance(each, dict) and name in each for each in inner)
            beside = not is_ours and any(name in each for each in sample)
            nested = [f"{nest}.{keys[0]}"]
            both = keys + nested if beside and not inside else nested + keys
            keys = both[:1] if version < 3 and (inside or beside) else both
        if indexed is None:
            return keys
        usable = [key for key in keys if key.replace('"', "") in {each.replace('"', "") for each in indexed}]
        if not usable:
            field = keys[0].replace('"', "")
            raise StoreError(
                f"Qdrant's strict mode filters only on indexed fields: create a payload index on {field!r}"
            )
        return usable

    def _unaliased(self) -> str:
        """Were an alias moved half-way, a scan through it would go on in another collection."""
        aliases = {each.alias_name: each.collection_name for each in self._client.get_aliases().aliases}
        return str(aliases.get(self._name, self._name))

    def _listed(self) -> Iterator[Rows]:
        but_text = models.PayloadSelectorExclude(exclude=[dotted(self._layout.text.path)])
        for points in self._scrolled(self._unaliased(), self._filter, with_payload=but_text):
            yield self._layout.rows(
                [each.id for each in points], [each.payload or {} for each in points], None
            )

    def _scrolled(self, name: str, wanted: Any, **parts: Any) -> Iterator[list[Any]]:
        scroll, offset = (
            partial(self._client.scroll, name, wanted, limit=self.costs.batch_rows, **parts),
            None,
        )
        while True:
            points, offset = with_backoff(partial(scroll, offset=offset))
            yield points
            if offset is None:
                return

    def _rows(self, points: list[Any]) -> Rows:
        vectors = [
            each.vector.get(self._vector) if isinstance(each.vector, dict) else each.vector for each in points
        ]
        return self._layout.rows(
            [each.id for each in points], [each.payload or {} for each in points], vectors
        )


def _find_layout(
    settings: StoreSettings, sample: list[dict[str, Any]], vector: str
) -> tuple[Layout, list[str]]:
    """With the field that holds a row's id, or none if that is the point's own."""
    is_ours = any(ID_FIELD in each for each in sample)
    given = settings.text_field or ("text" if is_ours else None)
    text = choose_text_field(given, [], sample, by_name=settings.layout_version == 1)
    metadata = metadata_field(objects_in(sample), settings.layout_version, settings.metadata_field)
    # Haystack's points have hashes for ids.
    is_haystacks = metadata == "meta" and text.path == ("content",) and all("id" in each for each in sample)
    fields = ["id"] if is_haystacks else [ID_FIELD] if is_ours else []
    fields = fields if settings.id_fields is None else settings.id_fields
    named, field = (fields[0], fields[0]) if fields else ("the point's id", ID_FIELD)
    return Layout(named, text, vector, metadata, id_field=field), fields[:1]


def _point_id(id_: str) -> int | str | None:
    if id_.isascii() and id_.isdigit() and len(id_) <= 20 and int(id_) < 2**64:
        return int(id_)
    return id_ if UUID.fullmatch(id_) else None


def _equal(value: Scalar) -> dict[str, Any]:
    """A range finds both 1 and 1.0, but is of floats, in which a long id equals its neighbours."""
    if isinstance(value, str | bool) or (isinstance(value, int) and abs(value) >= 2**53):
        return {"match": models.MatchValue(value=value)}
    return {"range": {"gte": value, "lte": value}}


def _in_range(keys: list[str], bounds: dict[str, float]) -> Any:
    """Or there, and no number."""
    no_number = [
        models.Filter(
            must_not=[
                models.FieldCondition(key=key, range=models.Range(gte=-sys.float_info.max)),
                models.IsEmptyCondition(is_empty=models.PayloadField(key=key)),
            ]
        )
        for key in keys
    ]
    return models.Filter(should=[_any_key(keys, [{"range": bounds}]), *no_number])


def _any_key(keys: list[str], tests: list[dict[str, Any]]) -> Any:
    """Qdrant itself lets a list pass if any member does."""
    return models.Filter(should=[models.FieldCondition(key=key, **test) for key in keys for test in tests])
