"""Writing to Milvus."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from queryveil.core.progress import say
from queryveil.errors import StoreError
from queryveil.stores.layouts import ID_FIELD
from queryveil.stores.milvus.reader import METRICS, connect, pymilvus
from queryveil.stores.reader import batched
from queryveil.stores.urls import Address
from queryveil.stores.writing import Contents, RowTuple, SwappingWriter, pack_long_integers

_FIELDS = (ID_FIELD, "text", "metadata", "vector")  # also the mark: Milvus Lite keeps no description
_DEFAULT = "_default"  # the partition
_MAX_TEXT_BYTES = 65_535
_HNSW = {"field_name": "vector", "index_type": "HNSW", "params": {"M": 16, "efConstruction": 128}}
_PROGRESS = ("total_rows", "indexed_rows", "pending_index_rows", "state")  # beside an index's settings


class Writer(SwappingWriter):
    def __init__(self, address: Address, collection: str, timeout: float) -> None:
        self.name = collection
        self._client = connect(address, timeout)
        self._timeout = timeout

    def is_foreign(self) -> bool:
        if not self.exists(self.name):
            return False
        fields = self._client.describe_collection(self.name, timeout=self._timeout)["fields"]
        return tuple(field["name"] for field in fields) != _FIELDS

    def exists(self, name: str) -> bool:
        return bool(self._client.has_collection(name, timeout=self._timeout))

    def create(self, name: str, contents: Contents, like: str | None) -> None:
        _check(contents)
        client, types = self._client, pymilvus.DataType
        schema = client.create_schema()
        schema.add_field(ID_FIELD, types.VARCHAR, max_length=_MAX_TEXT_BYTES, is_primary=True)
        schema.add_field("text", types.VARCHAR, max_length=_MAX_TEXT_BYTES)
        schema.add_field("metadata", types.JSON)
        schema.add_field("vector", types.FLOAT_VECTOR, dim=contents.dimension)
        old = client.describe_collection(like, timeout=self._timeout) if like else {}
        kept = {key: old[key] for key in ("num_shards", "consistency_level", "properties") if old.get(key)}
        client.create_collection(name, schema=schema, timeout=self._timeout, **kept)
        partitions = self._partitions(like) if like else []
        for partition in partitions:
            client.create_partition(name, partition, timeout=self._timeout)
        contents.write(partial(self._send, client.insert, name, like or name, partitions))

        say("Building the indexes")
        index = client.prepare_index_params()
        theirs = [client.describe_index(like, each) for each in client.list_indexes(like)] if like else []
        for each in theirs if any(each["field_name"] == "vector" for each in theirs) else [_HNSW, *theirs]:
            metric = {"metric_type": METRICS[contents.metric]} if each["field_name"] == "vector" else {}
            index.add_index(**{key: value for key, value in each.items() if key not in _PROGRESS} | metric)
        client.flush(name)
        client.create_index(name, index)
        client.load_collection(name)

    def update(self, contents: Contents, removed: list[str]) -> None:
        _check(contents)
        self.restore_name()
        client, name, timeout = self._client, self.name, self._timeout
        contents.write(partial(self._send, client.upsert, name, name, self._partitions(name)))
        for ids in batched(removed):
            client.delete(name, filter=_among(ids), timeout=timeout)

    def _partitions(self, name: str) -> list[str]:
        """Those that the user made. They are loaded, so that their rows can be looked up."""
        found = [
            each for each in self._client.list_partitions(name, timeout=self._timeout) if each != _DEFAULT
        ]
        if found:
            self._client.load_collection(name)
        return found

    def _send(
        self, write: Callable[..., object], name: str, old: str, partitions: list[str], batch: list[RowTuple]
    ) -> None:
        """Each row goes to the partition that holds its id in the collection `old`, or else to the default."""
        left = {record[0]: _entity(record) for record in batch}
        for partition in partitions:
            held = self._client.query(
                old,
                _among(list(left)),
                [ID_FIELD],
                self._timeout,
                partition_names=[partition],
                consistency_level="Strong",
            )
            if own := [left.pop(id_) for id_ in {row[ID_FIELD] for row in held}]:
                write(name, own, partition_name=partition, timeout=self._timeout)
            if not left:
                return
        write(name, list(left.values()), timeout=self._timeout)

    def rename(self, name: str, new_name: str) -> None:
        self._client.rename_collection(name, new_name, timeout=self._timeout)

    def move_aliases(self, old: str) -> None:
        for alias in self._client.list_aliases(old, timeout=self._timeout)["aliases"]:
            self._client.alter_alias(self.name, alias, timeout=self._timeout)

    def drop(self, name: str) -> None:
        self._client.drop_collection(name, timeout=self._timeout)

    def close(self) -> None:
        self._client.close()


def _check(contents: Contents) -> None:
    for id_, text in zip(contents.rows.ids, contents.rows.texts, strict=True):
        if len(text.encode()) > _MAX_TEXT_BYTES:
            raise StoreError(f"document {id_!r} is longer than Milvus's {_MAX_TEXT_BYTES:,} bytes")


def _among(ids: list[str]) -> str:
    """A filter, since the client does not escape the ids that it is given."""
    return f"{ID_FIELD} in {json.dumps(ids, ensure_ascii=False)}"


def _entity(record: RowTuple) -> dict[str, Any]:
    id_, text, metadata, vector = record
    return dict(zip(_FIELDS, (id_, text, pack_long_integers(metadata), vector), strict=True))
