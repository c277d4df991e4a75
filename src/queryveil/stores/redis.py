"""Redis. The collection is a search index, or the prefix of some hashes' keys. It is only scanned."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any, Self

import numpy as np

from queryveil.errors import StoreError, require
from queryveil.stores.base import Costs, StoreSettings
from queryveil.stores.detection import SAMPLE_ROWS, choose_text_field, choose_vector_field
from queryveil.stores.layouts import Layout, metadata_field
from queryveil.stores.metadata import NODE_FIELD, exact_number, parse_object
from queryveil.stores.metrics import choose_metric, known_metric
from queryveil.stores.normalise import as_matrix
from queryveil.stores.reader import StoreReader, StoreTarget, batched
from queryveil.types import Metric, Rows

redis = require("redis", "redis", "A Redis store")

Hash = tuple[str, dict[str, bytes]]  # a key, and its fields

_METRICS: dict[Metric, str] = {"cosine": "COSINE", "dot": "IP", "l2": "L2"}
_NUMBER_TYPES = {"FLOAT32": "<f4", "FLOAT64": "<f8", "FLOAT16": "<f2", "INT8": "i1", "UINT8": "u1"}
# An index's keys under langchain-redis, LlamaIndex and langchain-community.
_USUAL_PREFIXES = ("{}:", "{}/vector_", "doc:{}:")
_BATCH = 1000
_INDEX_FIELD = "_index_name"  # LangChain's, since indexes may share their keys' prefix
_METADATA_JSON = "_metadata_json"  # LangChain's copy of the metadata
_LANGCHAIN_SEPARATOR = "|"
_NUMBER = re.compile(r"-?[0-9]{1,100}(\.[0-9]+)?([eE][-+]?[0-9]{1,3})?")


class Reader(StoreReader):
    _layout: Layout
    searchable = False
    costs = Costs(batch_rows=_BATCH)

    def __init__(self, target: StoreTarget) -> None:
        self._client = redis.Redis.from_url(
            target.address.public,
            **target.address.login,
            socket_timeout=target.timeout,
            socket_connect_timeout=target.timeout,
            protocol=2,
        )
        self._client.response_callbacks.clear()  # replies as the server sends them, in every release of the client
        target.on_close(self._client.connection_pool.disconnect)
        try:
            self._open(target.settings, target.metric)
        except redis.AuthenticationError as error:
            refusal = str(error)
        else:
            return
        # Raised out here: with that `ConnectionError` behind it, it would be taken for one that may pass.
        raise StoreError(refusal)

    def count(self) -> int | None:
        """None for an index, since only a hash itself says whether it belongs to another with the same prefix."""
        return None if self._index_name else sum(1 for _ in self._keys())

    def ping(self) -> None:
        self._client.execute_command("PING")

    def scan(self) -> Iterator[Rows]:
        return (self._rows(self._hashes(keys)) for keys in self._batches_of_keys())

    def listing(self) -> Iterator[Rows]:
        text = set(self._layout.text.path) - {NODE_FIELD}  # a node has metadata too
        for keys in self._batches_of_keys():
            yield replace(self._rows(self._hashes(keys, without=self._skipped | text)), vectors=None)

    def get(self, ids: Sequence[str]) -> Rows:
        keys = [key for id_ in ids for key in (self._stem + id_, id_) if self._id(key) == id_]
        keys = [key for key in dict.fromkeys(keys) if key.startswith(tuple(self._index.prefixes))]
        return Rows.join([self._rows(self._hashes(some)) for some in batched(keys, _BATCH)])

    def found(self) -> dict[str, Any]:
        return super().found() | {"namespace": "" if self._index_name else self._index.prefixes[0]}

    def _open(self, settings: StoreSettings, fitted: Metric | None) -> None:
        if b"cluster" in self._client.execute_command("HELLO", 2):
            raise StoreError(
                "this is one node of a Redis Cluster, and a scan of it would miss the others' keys"
            )
        self._find_keys(settings)
        sample = self._hashes(list(islice(self._keys(), SAMPLE_ROWS)))
        binary = {name for _, fields in sample for name, value in fields.items() if _is_binary(value)}
        blobs = [name for name in binary if all(not len(each.get(name, b"")) % 4 for _, each in sample)]
        names = list(self._index.vectors) or blobs
        if settings.vector_field and (not sample or any(settings.vector_field in each for _, each in sample)):
            names = [settings.vector_field]
        vector = choose_vector_field(settings.vector_field, names)
        described = self._index.vectors.get(vector, {})
        if (number_type := described.get("data_type", "FLOAT32")) not in _NUMBER_TYPES:
            raise StoreError(f"the vectors are {number_type}, which queryveil cannot read")
        self._number_type = np.dtype(_NUMBER_TYPES[number_type])
        self.dimension = as_matrix([self._vector(each.get(vector)) for _, each in sample]).shape[1] or None

        self._skipped = {vector, *names, *self._index.vectors, *blobs}
        records = list(map(self._record, sample))
        text = choose_text_field(settings.text_field, [], records, by_name=False)
        named = {name for record in records for name in record}
        metadata = metadata_field(named, settings.layout_version, settings.metadata_field)
        left_out = tuple(sorted(self._skipped - {vector}))
        self._layout = Layout("the key, less its prefix", text, vector, metadata, left_out=left_out)
        told = (
            [known_metric(described["distance_metric"], _METRICS)] if "distance_metric" in described else []
        )
        self.metric = settings.metric or choose_metric(told, fitted, "cosine")

    def _find_keys(self, settings: StoreSettings) -> None:
        """The saved `namespace` is a prefix, or "" for an index. A name alone is no prefix: `docs2` starts with it."""
        name, saved = settings.collection, settings.namespace
        self._index_name = None
        if not saved:
            with suppress(redis.ResponseError):  # no such index, or no search module
                self._index, self._index_name = (
                    _SearchIndex.of(self._client.execute_command("FT.INFO", name)),
                    name,
                )
        if not self._index_name:
            usual = [form.format(name) for form in _USUAL_PREFIXES] if name[-1].isalnum() else [name]
            for prefix in usual if saved is None else filter(None, [saved]):
                self._index = _SearchIndex([prefix])
                if saved or next(self._keys(), None) is not None:
                    break
            else:
                raise StoreError(
                    "there is no such collection; --collection is the name of a search index, or the prefix of "
                    "the keys up to and with its separator, such as 'docs:'"
                )
        first, *more = self._index.prefixes
        separator = "_" if first.endswith("/vector") else ":" if first[-1:].isalnum() else ""
        self._stem = "" if more else first + separator

    def _keys(self) -> Iterator[str]:
        """SCAN gives every key that is there from start to end, and may give one twice."""
        seen = set()
        for key in chain.from_iterable(map(self._keys_under, self._index.prefixes)):
            if key not in seen:
                seen.add(key)
                yield key.decode(errors="surrogateescape")

    def _batches_of_keys(self) -> Iterator[list[str]]:
        keys = self._keys()
        while some := list(islice(keys, _BATCH)):
            yield some

    def _keys_under(self, prefix: str) -> Iterator[bytes]:
        options = "MATCH", re.sub(r"[][*?\\]", r"\\\g<0>", prefix) + "*", "COUNT", _BATCH, "TYPE", "hash"
        cursor = None
        while cursor != b"0":
            cursor, keys = self._client.execute_command("SCAN", cursor or 0, *options)
            yield from keys

    def _hashes(self, keys: list[str], without: Collection[str] = ()) -> list[Hash]:
        """Those that are still there and are this collection's. The fields in `without` are not downloaded."""
        spelled = [key.encode(errors="surrogateescape") for key in keys]
        if without:  # HMGET needs a name, and a hash that has no other field must still be seen
            names = [
                [name for name in each if name.decode(errors="replace") not in without] or each[:1] or [b""]
                for each in self._each(("HKEYS", key) for key in spelled)
            ]
            values = self._each(("HMGET", key, *each) for key, each in zip(spelled, names, strict=True))
        else:
            replies = self._each(("HGETALL", key) for key in spelled)
            names, values = [each[::2] for each in replies], [each[1::2] for each in replies]
        found = []
        for key, *columns in zip(keys, names, values, strict=True):
            fields = {
                name.decode(errors="replace"): each
                for name, each in zip(*columns, strict=True)
                if each is not None
            }
            owner = fields.get(_INDEX_FIELD, b"").decode(errors="replace")
            if fields and (not self._index_name or owner in ("", self._index_name)):
                found.append((key, fields))
        return found

    def _each(self, commands: Iterable[tuple[Any, ...]]) -> list[Any]:
        """Their replies, in one round trip."""
        pipeline = self._client.pipeline(transaction=False)
        for command in commands:
            pipeline.execute_command(*command)
        return list(pipeline.execute())

    def _id(self, key: str) -> str:
        return key.removeprefix(self._stem)

    def _vector(self, value: bytes | None) -> object:
        is_whole = value and not len(value) % self._number_type.itemsize
        return np.frombuffer(value or b"", self._number_type) if is_whole else None

    def _record(self, found: Hash) -> dict[str, Any]:
        key, fields = found
        kept = {name: value for name, value in fields.items() if name not in self._skipped}
        record = _as_record(kept, self._index.numbers, self._index.separators)
        if NODE_FIELD in record and record.get("id") == self._id(key):
            del record["id"]
        return record

    def _rows(self, found: list[Hash]) -> Rows:
        vectors = as_matrix(
            [self._vector(each.get(self._layout.vector)) for _, each in found], self.dimension
        )
        return self._layout.rows([self._id(key) for key, _ in found], map(self._record, found), vectors)


@dataclass(frozen=True)
class _SearchIndex:
    """What a search index says of the hashes that it covers, on a server that has Redis's search module."""

    prefixes: list[str]
    vectors: dict[str, dict[str, Any]] = field(default_factory=dict)  # `data_type` and `distance_metric`
    numbers: set[str] = field(default_factory=set)
    separators: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, reply: list[Any]) -> Self:
        """From the reply to FT.INFO, which is lists of names and values in turn."""
        info = _named(_decoded(reply))
        definition = _named(info["index_definition"])
        if definition["key_type"] != "HASH":
            raise StoreError("the index is over JSON documents, and queryveil reads only hashes")
        if definition.get("filter"):
            raise StoreError("the index has a FILTER: name its keys' prefix instead, and pass --filter")
        fields = {each["identifier"]: each for each in map(_attribute, info["attributes"])}
        return cls(
            definition["prefixes"],
            {name: each for name, each in fields.items() if each["type"] == "VECTOR"},
            {name for name, each in fields.items() if each["type"] == "NUMERIC"},
            {name: each.get("separator", ",") for name, each in fields.items() if each["type"] == "TAG"},
        )


def _attribute(parts: list[Any]) -> dict[str, Any]:
    """Valkey nests a vector's settings under `index`."""
    named = _named(parts)
    return named | _named(named.get("index", []))


def _named(parts: list[Any]) -> dict[str, Any]:
    """Flags with no value, such as SORTABLE, come last."""
    return {str(name).lower(): value for name, value in zip(parts[::2], parts[1::2], strict=False)}


def _decoded(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_decoded, value))
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _is_binary(value: bytes) -> bool:
    try:
        value.decode()
    except UnicodeDecodeError:
        return True
    return False


def _as_record(fields: dict[str, bytes], numbers: set[str], separators: dict[str, str]) -> dict[str, Any]:
    """A hash as a record. Redis keeps every value as text, so their types come from what the writer kept.

    `numbers` and `separators` are the index's numeric fields, and what parts each of its tag fields' tags.
    A value is always the hash's own, which is what Redis filters on. The JSON beside it gives only its type.
    """
    record: dict[str, Any] = {name: value.decode(errors="replace") for name, value in fields.items()}
    record.pop(_INDEX_FIELD, None)
    node = parse_object(record.get(NODE_FIELD)) or {}
    written = parse_object(record.pop(_METADATA_JSON, None) or node.get("metadata")) or {}
    for name, text in record.items():
        was, separator = written.get(name), separators.get(name)
        if isinstance(was, list):
            separator = separator or _LANGCHAIN_SEPARATOR
            is_unchanged = separator.join(map(str, was)) == text
            record[name] = was if is_unchanged else [tag for tag in text.split(separator) if tag]
        elif (name in numbers or type(was) in (int, float)) and _NUMBER.fullmatch(text):
            record[name] = exact_number(text) if set(text) & set(".eE") else int(text)
        elif isinstance(was, bool) and text in (str(was), str(int(was))):
            record[name] = was
        elif separator and separator in text and was != text:
            record[name] = [tag.strip() for tag in text.split(separator)]
    return {name: None for name, value in written.items() if value is None} | record
