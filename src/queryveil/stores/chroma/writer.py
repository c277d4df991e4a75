"""Writing to Chroma."""

from queryveil.stores.chroma.reader import SPACES, Connection
from queryveil.stores.layouts import MARK
from queryveil.stores.urls import Address
from queryveil.stores.writing import Contents, Record, SwappingWriter, flatten


class Writer(SwappingWriter):
    def __init__(self, address: Address, collection: str, timeout: float) -> None:
        self.name = collection
        self._connection = Connection(address, timeout)
        self._api, self._scope = self._connection.api, self._connection.scope

    def is_foreign(self) -> bool:
        found = self._connection.find(self.name)
        return found is not None and MARK not in (found.metadata or {})

    def exists(self, name: str) -> bool:
        return self._connection.find(name) is not None

    def create(self, name: str, contents: Contents) -> None:
        metadata = {MARK: True, "hnsw:space": SPACES[contents.metric]}
        made = self._api.create_collection(name, metadata=metadata, **self._scope)
        lists_of = (str, int, float, bool) if self._connection.takes_lists(made.id) else ()

        def send(batch: list[Record]) -> None:
            ids, texts, entries, vectors = map(list, zip(*batch, strict=True))
            metadata = [flatten(entry, lists_of) for entry in entries]
            self._api._add(ids, made.id, vectors, metadata, texts, **self._scope)

        contents.write(send, self._connection.batch)

    def rename(self, name: str, new_name: str) -> None:
        self._api._modify(self._api.get_collection(name, **self._scope).id, new_name, **self._scope)

    def drop(self, name: str) -> None:
        self._api.delete_collection(name, **self._scope)

    def close(self) -> None:
        self._connection.close()
