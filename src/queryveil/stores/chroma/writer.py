"""Writing to Chroma."""

from collections.abc import Callable
from typing import Any

from queryveil.stores.chroma.reader import SPACES, ChromaApi
from queryveil.stores.layouts import MARKER
from queryveil.stores.reader import batched
from queryveil.stores.urls import Address
from queryveil.stores.writing import Contents, RowTuple, SwappingWriter, flatten


class Writer(SwappingWriter):
    def __init__(self, address: Address, collection: str, timeout: float) -> None:
        self.name = collection
        self._connection = ChromaApi(address, timeout)
        self._api, self._scope = self._connection.api, self._connection.scope

    def is_foreign(self) -> bool:
        found = self._connection.find(self.name)
        return found is not None and MARKER not in (found.metadata or {})

    def exists(self, name: str) -> bool:
        return self._connection.find(name) is not None

    def create(self, name: str, contents: Contents, like: str | None) -> None:
        old, space = like and self._connection.find(like), SPACES[contents.metric]
        metadata = ((old and old.metadata) or {}) | {MARKER: True, "hnsw:space": space}
        settings = old.configuration_json if old else {}
        index = {kind: settings[kind] | {"space": space} for kind in ("hnsw", "spann") if settings.get(kind)}
        made = self._api.create_collection(
            name, configuration=index or None, metadata=metadata, **self._scope
        )
        self._write(made.id, contents, self._api._add)

    def update(self, contents: Contents, removed: list[str]) -> None:
        self.restore_name()
        found = self._api.get_collection(self.name, **self._scope).id

        def upsert(ids: list[str], _: object, vectors: Any, metadata: Any, texts: Any, **scope: str) -> None:
            # Chroma merges a row's new metadata into its old, and drops only the names that are set to None.
            old = self._api._get(found, ids=ids, include=["metadatas"], **scope)
            names = dict(zip(old["ids"], old["metadatas"], strict=True))
            metadata = [
                dict.fromkeys(names.get(id_) or ()) | new for id_, new in zip(ids, metadata, strict=True)
            ]
            self._api._upsert(found, ids, vectors, metadata, texts, **scope)

        self._write(found, contents, upsert)
        for ids in batched(removed, self._connection.batch):
            self._api._delete(found, ids, **self._scope)

    def rename(self, name: str, new_name: str) -> None:
        self._api._modify(self._api.get_collection(name, **self._scope).id, new_name, **self._scope)

    def drop(self, name: str) -> None:
        self._api.delete_collection(name, **self._scope)

    def close(self) -> None:
        self._connection.close()

    def _write(self, collection: object, contents: Contents, add: Callable[..., object]) -> None:
        lists_of = (str, int, float, bool) if self._connection.takes_lists(collection) else ()

        def send(batch: list[RowTuple]) -> None:
            ids, texts, entries, vectors = map(list, zip(*batch, strict=True))
            add(
                ids,
                collection,
                vectors,
                [flatten(entry, lists_of) for entry in entries],
                texts,
                **self._scope,
            )

        contents.write(send, self._connection.batch)
