"""Reading a Milvus collection, over gRPC."""

import json
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import numpy as np

from queryveil.errors import StoreError, require
from queryveil.stores.backoff import with_backoff
from queryveil.stores.base import Costs, Scalar, StoreSettings
from queryveil.stores.detection import SAMPLE_ROWS, choose_text_field, choose_vector_field
from queryveil.stores.faults import StoreThrottle
from queryveil.stores.layouts import (
    ID_FIELD,
    Layout,
    has_json_text,
    metadata_field,
    no_collection,
    retired_name,
)
from queryveil.stores.metrics import check_scores, known_metric
from queryveil.stores.pushdown import SIGNS, Dialect, sample_filtered
from queryveil.stores.reader import StoreReader, StoreTarget, batched
from queryveil.stores.urls import Address
from queryveil.types import Metric, Rows, Vector

pymilvus = require("pymilvus", "milvus", "A Milvus store")

METRICS: dict[Metric, str] = {"cosine": "COSINE", "dot": "IP", "l2": "L2"}
_MAX_ROWS = 16_384
_MAX_REPLY_BYTES = 64_000_000
_ROW_BYTES = 4096  # allowed for a row's text and metadata
_SCAN_BATCH = 1000
_IN_KEY_ORDER = {"iterator": "True", "reduce_stop_for_best": "True"}
_NUMBERS = ("INT8", "INT16", "INT32", "INT64", "DOUBLE")
_CHANNEL = {
    "grpc.enable_retries": 0,
    "grpc.use_local_subchannel_pool": 1,  # or else channels share a connection, even across a fork
    "grpc.keepalive_permit_without_calls": 0,  # a server may drop a client that pings while idle
}
_REPLACED = ("not loaded", "released", "not found", "not exist", "metric")
_HALF_TYPES = ("FLOAT16_VECTOR", "BFLOAT16_VECTOR")  # half precision, which travels as bytes


def connect(address: Address, timeout: float) -> Any:
    # It logs each failed call with a traceback, as well as raising it.
    logging.getLogger("pymilvus.decorators").setLevel(logging.CRITICAL)
    login = ":".join(address.secrets.values())  # user:password, or a token alone
    return pymilvus.MilvusClient(
        uri=address.origin(19530),
        token=login or address.key or "",
        db_name=address.parts.path.strip("/"),
        timeout=timeout,
        dedicated=True,  # or else closing would close the application's own connection
        grpc_options=_CHANNEL,
    )


def _give_up(error: Any) -> NoReturn:
    """The client calls this before it sends a failed request again, which it has no setting to stop."""
    raise error


class Reader(StoreReader):
    _layout: Layout
    max_rows = _MAX_ROWS
    costs = Costs(batch_rows=_SCAN_BATCH)
    _repeats = 0  # as of the last scan: Milvus counts a key as often as it was inserted, and gives it once

    def __init__(self, target: StoreTarget) -> None:
        address, settings, timeout = target.address, target.settings, target.timeout
        self._client = connect(address, timeout)
        self._client._handler._on_rpc_error = _give_up
        self._timeout = timeout
        target.on_close(self._client.close)
        self._open(settings)

    def count(self) -> int:
        (counted,) = self._call("query", filter=self._filter, output_fields=["count(*)"])
        return int(counted["count(*)"]) - self._repeats

    def safe_rows(self) -> int:
        return min(_MAX_ROWS, _MAX_REPLY_BYTES // (4 * (self.dimension or 0) + _ROW_BYTES))

    def search(self, vector: Vector, limit: int) -> Rows:
        # At their defaults the indexes return fewer rows than the limit, or refuse it.
        tuning: dict[str, int] = {}
        if "HNSW" in self._index["index_type"]:
            tuning["ef"] = max(128, 2 * limit)
        elif "DISKANN" in self._index["index_type"]:
            tuning["search_list"] = max(128, 2 * limit)
        elif "IVF" in self._index["index_type"]:
            tuning["nprobe"] = min(int(self._index.get("nlist", 128)), max(32, limit // 8))
        (found,) = self._call(
            "search",
            data=[_to_half(vector, self._half) if self._half else vector.tolist()],
            anns_field=self._vector,
            filter=self._filter,
            limit=limit,
            output_fields=self._output,
            search_params={"metric_type": METRICS[self.metric], "params": tuning},
        )
        rows = self._rows([{self._key: hit[self._key], **hit["entity"]} for hit in found])
        check_scores([hit["distance"] for hit in found], rows.vectors, vector, self.metric)
        return rows

    def scan(self) -> Iterator[Rows]:
        return map(self._rows, self._pages(self._output))

    def listing(self) -> Iterator[Rows]:
        fields = [name for name in self._output[1:] if (name,) != self._layout.text.path]
        for entities in self._pages(fields or [self._key]):
            yield replace(self._rows(entities), vectors=None)

    def get(self, ids: Sequence[str]) -> Rows:
        return Rows.join([self._fetched(some) for some in batched(ids, _SCAN_BATCH)])

    def is_stale(self, error: Exception) -> bool:
        return any(sign in str(error).lower() for sign in _REPLACED)

    def _pages(self, fields: list[str]) -> Iterator[list[dict[str, Any]]]:
        """By ranges of keys, as the client's own iterator does; that one fails on a key with a quote in it.

        Some servers do not give the lowest keys first. So a full page stands only if a count shows that it
        skipped none, and otherwise its range is read in two halves.
        """
        ranges: list[tuple[Any, Any]] = [(None, None)]
        repeats = 0
        while ranges:
            after, last = ranges.pop()
            page = self._query(self._between(after, last), fields, limit=_SCAN_BATCH, **_IN_KEY_ORDER)
            if not (keys := sorted(entity[self._key] for entity in page)):
                continue
            surplus = max(0, self._count(self._between(after, keys[-1])) - len(keys))
            if surplus and len(keys) >= _SCAN_BATCH:
                middle = keys[(len(keys) - 1) // 2]
                ranges += [(middle, last), (after, middle)]
            else:
                ranges += [] if keys[-1] == last else [(keys[-1], last)]
                repeats += surplus
                yield page
        self._repeats = repeats

    def _between(self, after: Scalar | None, last: Scalar | None) -> str:
        bounds = ((">", after), ("<=", last))
        return " and ".join(f"{self._key} {sign} {_literal(key)}" for sign, key in bounds if key is not None)

    def _count(self, condition: str) -> int:
        return int(self._query(condition, ["count(*)"])[0]["count(*)"])

    def _query(self, condition: str, fields: list[str], **options: Any) -> list[dict[str, Any]]:
        wanted = " and ".join(filter(None, [condition, self._filter]))
        found = with_backoff(lambda: self._call("query", filter=wanted, output_fields=fields, **options))
        return [dict(entity) for entity in found]

    def _fetched(self, ids: list[str]) -> Rows:
        keys: Sequence[str | int] = ids
        if self._types[self._key] == "INT64":
            keys = [int(id_) for id_ in ids if re.fullmatch("-?[0-9]{1,19}", id_) and abs(int(id_)) < 2**63]
        # Not the client's `get`, which does not escape the ids.
        wanted = f"{self._key} in [{', '.join(map(_literal, keys))}]"
        return self._rows(self._query(wanted, self._output) if keys else [])

    def _call(self, method: str, **arguments: Any) -> Any:
        try:
            call = getattr(self._client, method)
            return call(self._name, timeout=self._timeout, retry_on_rate_limit=False, **arguments)
        except pymilvus.MilvusException as error:
            if error.code == pymilvus.exceptions.ErrorCode.RATE_LIMIT:
                raise StoreThrottle(error.message) from None
            raise

    def _open(self, settings: StoreSettings) -> None:
        for self._name in (settings.collection, retired_name(settings.collection)):
            if self._call("has_collection"):
                break
        else:
            raise no_collection(self._client.list_collections(timeout=self._timeout))
        schema = self._call("describe_collection")
        self._types = {field["name"]: field["type"].name for field in schema["fields"]}
        self._key = next(field["name"] for field in schema["fields"] if field.get("is_primary"))
        scalars = [name for name, kind in self._types.items() if "VECTOR" not in kind and name != self._key]
        vectors = [name for name, kind in self._types.items() if kind == "FLOAT_VECTOR"]
        if settings.vector_field or not vectors:
            vectors += [name for name, kind in self._types.items() if kind in _HALF_TYPES]
        self._vector = choose_vector_field(settings.vector_field, vectors)
        self._half = self._types[self._vector] if self._types[self._vector] in _HALF_TYPES else None
        objects = [name for name in scalars if self._types[name] == "JSON"]
        self._metadata = metadata_field(objects, settings.layout_version, settings.metadata_field)
        self.dimension = next(
            int(each["params"]["dim"]) for each in schema["fields"] if each["name"] == self._vector
        )
        self._output = [self._vector, *scalars, *(["$meta"] if schema.get("enable_dynamic_field") else [])]

        indexes = self._call("list_indexes", field_name=self._vector)
        if not indexes:
            raise StoreError(f"Milvus cannot search {self._vector!r} until it has an index")
        self._index = self._call("describe_index", index_name=indexes[0])
        self.metric = known_metric(self._index["metric_type"], METRICS)
        if self._call("get_load_state")["state"].name != "Loaded":
            self._call("load_collection")

        strings = [name for name in scalars if self._types[name] in ("VARCHAR", "TEXT")]
        given = settings.text_field or ("text" if self._key == ID_FIELD else None)
        self._filter = ""
        self._has_json_text = bool(settings.filter) and has_json_text(self._sample())
        sample, refusal = sample_filtered(self._filtered_sample, settings)
        self.filters_exactly &= refusal is None
        text = choose_text_field(given, strings, sample, by_name=settings.layout_version == 1)
        self._layout = Layout(self._key, text, self._vector, self._metadata, filter_refusal=refusal)

    def _sample(self) -> list[dict[str, Any]]:
        found = self._call("query", filter=self._filter, limit=SAMPLE_ROWS, output_fields=self._output[1:])
        return [{k: v for k, v in dict(entity).items() if k != self._key} for entity in found]

    def _filtered_sample(self, settings: StoreSettings, in_lists: bool) -> list[dict[str, Any]]:
        """Some rows that pass the filter, whose form it settles."""
        clause, self.filters_exactly = Dialect[str](
            equal=partial(self._equal, settings.layout_version, in_lists),
            compare=self._compare,
            all_of=lambda parts: f"({' and '.join(parts)})",
            any_of=lambda parts: f"({' or '.join(parts)})",
        ).translate(settings)
        self._filter = clause or ""
        return self._sample()

    def _equal(self, version: int, in_lists: bool, name: str, values: list[Scalar]) -> str | None:
        if name in self._types and name not in ("text", self._metadata):
            targets, kind = [name], self._types[name]
        elif version >= 3 and self._has_json_text:
            return None
        else:
            nests = [self._metadata or "$meta"]
            nests += ["$meta"] if version >= 3 and self._metadata and "$meta" in self._output else []
            targets, kind = [f"{nest}[{_literal(name)}]" for nest in nests], "JSON"
        tests = [
            f"{target} == {_literal(value)}" for target in targets for value in values if kind != "ARRAY"
        ]
        for target in targets if kind == "ARRAY" or (kind == "JSON" and in_lists) else ():
            # The same dynamic field, in the only spelling that Milvus Lite takes here.
            is_bare = target.startswith("$") and name.isidentifier() and name not in self._types
            tests += [
                f"{kind.lower()}_contains({name if is_bare else target}, {_literal(v)})" for v in values
            ]
        return f"({' or '.join(tests)})"

    def _compare(self, name: str, operator: str, number: float) -> str | None:
        """Only on a column: in JSON, Milvus's comparisons do not look inside lists."""
        kind = self._types.get(name)
        fits = kind == "DOUBLE" or (kind in _NUMBERS and isinstance(number, int))
        return f"{name} {SIGNS[operator]} {number!r}" if fits and name != self._key else None

    def _rows(self, entities: list[dict[str, Any]]) -> Rows:
        ids = [entity.pop(self._key) for entity in entities]
        vectors = [entity.pop(self._vector, None) for entity in entities]
        if self._half:
            vectors = [each and _from_half(each, self._half) for each in vectors]
        for name in (name for name, kind in self._types.items() if kind == "ARRAY"):
            for entity in entities:
                entity[name] = list(entity.get(name) or [])  # not protobuf's own container
        return self._layout.rows(ids, entities, vectors)


def _literal(value: Scalar) -> str:
    return json.dumps(value, ensure_ascii=False)


def _to_half(vector: Vector, kind: str) -> bytes:
    if kind == "FLOAT16_VECTOR":
        return vector.astype("<f2").tobytes()
    # A bfloat16 is the upper half of a float32.
    return ((vector.view(np.uint32) + 0x8000) >> 16).astype("<u2").tobytes()


def _from_half(value: bytes | list[bytes], kind: str) -> Vector:
    """The client gives a search's vectors as bytes, and a query's as a list of one."""
    data = value if isinstance(value, bytes) else value[0]
    if kind == "FLOAT16_VECTOR":
        return np.frombuffer(data, "<f2").astype(np.float32)
    return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)
