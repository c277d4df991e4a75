"""Writing to Qdrant: the collection's name is an alias, moved in one step to a new collection."""

import re
import secrets

from queryveil.stores.layouts import ID_FIELD, MARK
from queryveil.stores.qdrant.reader import DISTANCES, check_name, connect, models
from queryveil.stores.urls import Address
from queryveil.stores.writing import CollectionWriter, Contents, Record, pack_long_integers


class Writer(CollectionWriter):
    def __init__(self, address: Address, collection: str, timeout: float) -> None:
        check_name(collection)
        self._client = connect(address, timeout)
        self._name = collection
        self._own = re.compile(re.escape(f"{collection}_{MARK}_") + "[0-9a-f]{16}")

    def is_foreign(self) -> bool:
        target = self._target()
        return not self._own.fullmatch(target) if target else bool(self._client.collection_exists(self._name))

    def replace(self, contents: Contents) -> None:
        client, staging = self._client, f"{self._name}_{MARK}_{secrets.token_hex(8)}"
        vectors = models.VectorParams(size=contents.dimension, distance=DISTANCES[contents.metric])
        client.create_collection(staging, vectors)
        self._copy_payload_indexes(staging)
        numbers = {id_: number for number, id_ in enumerate(contents.rows.ids)}  # its ids cannot be text

        def send(batch: list[Record]) -> None:
            points = [
                models.PointStruct(
                    id=numbers[id_],
                    vector=vector.tolist(),
                    payload={ID_FIELD: id_, "text": text, "metadata": pack_long_integers(metadata)},
                )
                for id_, text, metadata, vector in batch
            ]
            client.upsert(staging, points)

        contents.write(send)
        self.refuse_foreign()
        alias = models.CreateAlias(collection_name=staging, alias_name=self._name)
        changes = [models.CreateAliasOperation(create_alias=alias)]
        if self._target():
            changes.insert(
                0, models.DeleteAliasOperation(delete_alias=models.DeleteAlias(alias_name=self._name))
            )
        client.update_collection_aliases(changes)
        for each in client.get_collections().collections:  # the old rows, and what a killed run left
            if self._own.fullmatch(each.name) and each.name != staging:
                client.delete_collection(each.name)

    def close(self) -> None:
        self._client.close()

    def _copy_payload_indexes(self, staging: str) -> None:
        """Qdrant Cloud filters only on fields that have one."""
        if old := self._target():
            for field, index in self._client.get_collection(old).payload_schema.items():
                self._client.create_payload_index(staging, field, index.params or index.data_type)

    def _target(self) -> str | None:
        aliases = self._client.get_aliases().aliases
        return next((each.collection_name for each in aliases if each.alias_name == self._name), None)
