"""Writing to a Pinecone namespace.

Pinecone can neither rename nor write in a transaction. Rows are overwritten in place, and those no longer
in the corpus are deleted last: a killed run loses no row, but leaves old and new ones side by side.
"""

import json

from queryveil.errors import StoreError
from queryveil.stores.backoff import with_backoff
from queryveil.stores.metadata import PACKED
from queryveil.stores.pinecone.api import MAX_ID_CHARACTERS, PineconeApi, metadata_of
from queryveil.stores.reader import batched
from queryveil.stores.urls import Address
from queryveil.stores.writing import CollectionWriter, Contents, RowTuple, flatten

_MAX_METADATA_BYTES = 40_000
_DELETE_BATCH = 1000


class Writer(CollectionWriter):
    def __init__(self, address: Address, collection: str, timeout: float) -> None:
        self._api = PineconeApi(address, timeout)
        found = self._api.resolve(collection)
        self._namespace = collection if found is None else found

    def is_foreign(self) -> bool:
        return any(PACKED not in each for each in self._api.sample(self._namespace, 4, 25))

    def is_written(self) -> bool:
        return bool(self._api.namespaces().get(self._namespace))

    def replace(self, contents: Contents) -> None:
        keep = set(contents.rows.ids)
        held = [id_ for ids in self._api.ids(self._namespace) for id_ in ids]
        self.update(contents, [id_ for id_ in held if id_ not in keep])

    def update(self, contents: Contents, removed: list[str]) -> None:
        self._check(contents)
        # A sample can miss rows that another tool added, so look at each one that is to be deleted.
        for found in self._api.fetch(self._namespace, removed):
            if any(PACKED not in metadata_of(each) for each in found):
                raise StoreError("the namespace also holds rows that queryveil index did not write")
        contents.write(self._upsert)
        for ids in batched(removed, _DELETE_BATCH):
            self._write("vectors/delete", ids=ids)

    def close(self) -> None:
        self._api.close()

    def _upsert(self, batch: list[RowTuple]) -> None:
        records = [
            {"id": id_, "values": vector.tolist(), "metadata": flatten(metadata, (str,)) | {"text": text}}
            for id_, text, metadata, vector in batch
        ]
        self._write("vectors/upsert", vectors=records)

    def _write(self, path: str, **fields: object) -> None:
        """Either write does no harm if it is made twice."""
        with_backoff(lambda: self._api.ask("POST", path, namespace=self._namespace, **fields), faults=3)

    def _check(self, contents: Contents) -> None:
        """Refuse now what Pinecone would refuse half-way through."""
        api, rows = self._api, contents.rows
        if (api.dimension, api.metric) != (contents.dimension, contents.metric):
            raise StoreError(
                f"the index is for {api.dimension} dimensions and {api.metric}, "
                f"not {contents.dimension} and {contents.metric}"
            )
        for id_, text, metadata in zip(rows.ids, rows.texts, rows.metadata, strict=True):
            if not id_.isascii() or len(id_) > MAX_ID_CHARACTERS:
                raise StoreError(
                    f"Pinecone's ids are at most {MAX_ID_CHARACTERS} ASCII characters, unlike {id_!r}"
                )
            if len(json.dumps([flatten(metadata), text], ensure_ascii=False).encode()) > _MAX_METADATA_BYTES:
                raise StoreError(f"document {id_!r} is longer than Pinecone's {_MAX_METADATA_BYTES:,} bytes")
