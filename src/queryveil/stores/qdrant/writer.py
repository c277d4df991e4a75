"""Writing to Qdrant: the collection's name is an alias, moved in one step to a new collection."""

import re
import secrets
from collections.abc import Iterator, Mapping
from itertools import count

from queryveil.stores.layouts import ID_FIELD, MARKER
from queryveil.stores.qdrant.reader import DISTANCES, check_name, connect, models
from queryveil.stores.reader import batched
from queryveil.stores.urls import Address
from queryveil.stores.writing import CollectionWriter, Contents, RowTuple, pack_long_integers

_LISTED_AT_ONCE = 5000


class Writer(CollectionWriter):
    def __init__(self, address: Address, collection: str, timeout: float) -> None:
        check_name(collection)
        self._client = connect(address, timeout)
        self._name = collection
        self._own = re.compile(re.escape(f"{collection}_{MARKER}_") + "[0-9a-f]{16}")

    def is_foreign(self) -> bool:
        target = self._target()
        return not self._own.fullmatch(target) if target else bool(self._client.collection_exists(self._name))

    def replace(self, contents: Contents) -> None:
        client, staging = self._client, f"{self._name}_{MARKER}_{secrets.token_hex(8)}"
        self._create(staging, contents)
        self._write(staging, contents, {id_: number for number, id_ in enumerate(contents.rows.ids)})
        self.refuse_foreign()
        old, changes = self._target(), []
        aliases = [each.alias_name for each in client.get_aliases().aliases if each.collection_name == old]
        for name in aliases:  # the user's other names for it too
            changes.append(models.DeleteAliasOperation(delete_alias=models.DeleteAlias(alias_name=name)))
        for name in aliases or [self._name]:
            alias = models.CreateAlias(collection_name=staging, alias_name=name)
            changes.append(models.CreateAliasOperation(create_alias=alias))
        client.update_collection_aliases(changes)
        for each in client.get_collections().collections:  # the old rows, and what a killed run left
            if self._own.fullmatch(each.name) and each.name != staging:
                client.delete_collection(each.name)

    def is_written(self) -> bool:
        return self._target() is not None

    def update(self, contents: Contents, removed: list[str]) -> None:
        name = self._target() or self._name
        numbers = dict(self._numbers(name))
        spare = count(max((n for n in numbers.values() if isinstance(n, int)), default=-1) + 1)
        numbers |= {id_: next(spare) for id_ in contents.rows.ids if id_ not in numbers}
        self._write(name, contents, numbers)
        for ids in batched(removed):
            self._client.delete(
                name, models.PointIdsList(points=[numbers[id_] for id_ in ids if id_ in numbers])
            )

    def close(self) -> None:
        self._client.close()

    def _write(self, name: str, contents: Contents, numbers: Mapping[str, int | str]) -> None:
        """A point's id cannot be text, so each row has a number, and its own id in the payload."""

        def send(batch: list[RowTuple]) -> None:
            points = [
                models.PointStruct(
                    id=numbers[id_],
                    vector=vector.tolist(),
                    payload={ID_FIELD: id_, "text": text, "metadata": pack_long_integers(metadata)},
                )
                for id_, text, metadata, vector in batch
            ]
            self._client.upsert(name, points)

        contents.write(send)

    def _numbers(self, name: str) -> Iterator[tuple[str, int | str]]:
        strict = self._client.get_collection(name).config.strict_mode_config
        size, offset = min(_LISTED_AT_ONCE, (strict and strict.max_query_limit) or _LISTED_AT_ONCE), None
        while True:
            points, offset = self._client.scroll(name, limit=size, offset=offset, with_payload=[ID_FIELD])
            yield from ((str((point.payload or {}).get(ID_FIELD, point.id)), point.id) for point in points)
            if offset is None:
                return

    def _create(self, staging: str, contents: Contents) -> None:
        """With the settings and payload indexes that the user gave the old collection."""
        shape = {"size": contents.dimension, "distance": DISTANCES[contents.metric]}
        if not (target := self._target()):
            self._client.create_collection(staging, models.VectorParams(**shape))
            return
        old = self._client.get_collection(target)
        config = old.config.model_dump(mode="json", exclude_none=True)
        config["optimizers_config"] = config.pop("optimizer_config")
        params = config.pop("params")
        made = models.CreateCollection.model_fields
        settings = {name: value for name, value in (config | params).items() if name in made}
        settings["vectors"] = params["vectors"] | shape
        self._client.http.collections_api.create_collection(
            staging, create_collection=models.CreateCollection(**settings)
        )
        for field, index in old.payload_schema.items():
            self._client.create_payload_index(staging, field, index.params or index.data_type)

    def _target(self) -> str | None:
        aliases = self._client.get_aliases().aliases
        return next((each.collection_name for each in aliases if each.alias_name == self._name), None)
