"""What `index` needs from a store. Searches never use it."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from queryveil.core.progress import track
from queryveil.errors import StoreError
from queryveil.stores.filters import is_scalar
from queryveil.stores.layouts import ID_FIELD, MARK, METADATA_FIELDS, NODE_FIELD, PACKED, retired_name
from queryveil.types import Matrix, Metric, Rows

Record = tuple[str, str, dict[str, Any], Any]  # id, text, metadata, vector


@dataclass(frozen=True)
class Contents:
    """All that a collection is to hold."""

    rows: Rows
    vectors: Matrix
    metric: Metric

    @property
    def dimension(self) -> int:
        return int(self.vectors.shape[1])

    def batches(self, most_rows: int = 1000, most_bytes: int = 1_500_000) -> Iterator[list[Record]]:
        """The rows in runs that fit one JSON request, with progress shown."""
        batch: list[Record] = []
        size = 0
        records = zip(self.rows.ids, self.rows.texts, self.rows.metadata, self.vectors, strict=True)
        for record in track(records, "Writing rows", len(self.rows)):
            length = len(json.dumps(record[:3])) + 24 * self.dimension + 100
            if batch and (len(batch) == most_rows or size + length > most_bytes):
                yield batch
                batch, size = [], 0
            batch.append(record)
            size += length
        yield batch


class CollectionWriter(ABC):
    """Made from an `Address`, a name and a time-out. Raises whatever the store's client raises."""

    @abstractmethod
    def is_foreign(self) -> bool:
        """Whether the collection exists and another tool made it."""

    @abstractmethod
    def replace(self, contents: Contents) -> None:
        """Create or replace the collection, so that being killed at any point loses no old row."""

    def close(self) -> None:  # noqa: B027 - a writer that holds nothing need not override it
        """Release connections."""

    def refuse_foreign(self) -> None:
        if self.is_foreign():
            raise StoreError(
                "the collection was not made by queryveil index, which would replace it: "
                "choose another --collection, or delete it yourself"
            )


class SwappingWriter(CollectionWriter):
    """For a store that can rename but has no transactions.

    Between the two renames the old rows are under `retired_name`, where a search also looks for them.
    """

    name: str

    @abstractmethod
    def exists(self, name: str) -> bool: ...

    @abstractmethod
    def create(self, name: str, contents: Contents) -> None: ...

    @abstractmethod
    def rename(self, name: str, new_name: str) -> None: ...

    @abstractmethod
    def drop(self, name: str) -> None: ...

    def replace(self, contents: Contents) -> None:
        staging, retired = f"{self.name}_{MARK}_new", retired_name(self.name)
        self._clear(staging)
        self.create(staging, contents)
        self.refuse_foreign()
        if self.exists(self.name):
            self._clear(retired)
            self.rename(self.name, retired)
        self.rename(staging, self.name)
        self._clear(retired)

    def _clear(self, name: str) -> None:
        if self.exists(name):
            self.drop(name)


def flatten(metadata: dict[str, Any]) -> dict[str, Any]:
    """Metadata for a store that takes only plain values under plain names; the rest is packed as JSON."""
    reserved = ("text", ID_FIELD, PACKED, NODE_FIELD, *METADATA_FIELDS)
    plain = {
        name: value
        for name, value in metadata.items()
        if is_scalar(value)
        and not (isinstance(value, int) and abs(value) > 2**53)
        and name[:1].isalnum()
        and not name.startswith("chroma:")
        and name not in reserved
    }
    return plain | {PACKED: json.dumps({name: metadata[name] for name in metadata if name not in plain})}
