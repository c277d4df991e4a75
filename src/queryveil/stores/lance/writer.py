"""Writing to LanceDB, where an overwrite is one commit."""

import json
import math
from pathlib import Path
from typing import Any

import pyarrow as pa

from queryveil.core.progress import say
from queryveil.errors import StoreError
from queryveil.stores.detection import listed
from queryveil.stores.lance.opening import connect, open_table, own_metric
from queryveil.stores.layouts import MARKER
from queryveil.stores.reader import batched
from queryveil.stores.urls import Address
from queryveil.stores.writing import CollectionWriter, Contents, pack_long_integers
from queryveil.types import Metric

INDEX_FROM_ROWS = 100_000  # a smaller table is searched exactly
_MOST_SMALL_FRAGMENTS = 32  # each update adds one, and a search opens them all


class Writer(CollectionWriter):
    def __init__(self, address: Address, collection: str, timeout: float) -> None:
        if Path(address.public).is_file():
            raise StoreError("that is a file, and only one whose name ends in .db or .sqlite can be a store")
        self._address = address
        self._name = collection

    def is_foreign(self) -> bool:
        table = open_table(self._address, self._name)
        return table is not None and own_metric(table) is None

    def is_written(self) -> bool:
        return open_table(self._address, self._name) is not None

    def replace(self, contents: Contents) -> None:
        """An overwrite would lose any column or index that the user has added, so such a table is updated."""
        table = open_table(self._address, self._name)
        if table is None or not (added := _added_by_the_user(table)):
            table = connect(self._address).create_table(self._name, _arrow(contents), mode="overwrite")
        elif (own_metric(table), table.schema.field("vector").type.list_size) == (
            contents.metric,
            contents.dimension,
        ):
            held = table.search().select(["id"]).limit(None).to_arrow()["id"].to_pylist()
            self.update(contents, list(set(held) - set(contents.rows.ids)))
        else:
            raise StoreError(
                f"the table has columns or indexes of your own ({listed(added)}), which vectors of another size or "
                "metric would lose: choose another --collection, or drop them"
            )
        _index(table, contents.metric)

    def update(self, contents: Contents, removed: list[str]) -> None:
        table = connect(self._address).open_table(self._name)
        if len(contents.rows):
            table.merge_insert("id").when_matched_update_all().when_not_matched_insert_all().execute(
                _arrow(contents)
            )
        for ids in batched(removed, 10_000):
            quoted = ", ".join("'" + id_.replace("'", "''") + "'" for id_ in ids)
            table.delete(f"id IN ({quoted})")
        if not any(index.columns == ["vector"] for index in table.list_indices()):
            _index(table, contents.metric)
        if table.stats()["fragment_stats"]["num_small_fragments"] > _MOST_SMALL_FRAGMENTS:
            table.optimize()


def _added_by_the_user(table: Any) -> list[str]:
    columns = [name for name in table.schema.names if name not in ("id", "text", "metadata", "vector")]
    return columns + [index.name for index in table.list_indices() if index.columns != ["vector"]]


def _arrow(contents: Contents) -> Any:
    rows = contents.rows
    columns = {
        "id": rows.ids,
        "text": pa.array(rows.texts, pa.large_string()),
        "metadata": pa.array(map(json.dumps, map(pack_long_integers, rows.metadata)), pa.json_()),
        "vector": pa.FixedSizeListArray.from_arrays(contents.vectors.ravel(), contents.dimension),
    }
    return pa.table(columns, metadata={MARKER: contents.metric})


def _index(table: Any, metric: Metric) -> None:
    from lancedb.index import IvfFlat

    if (rows := table.count_rows()) >= INDEX_FROM_ROWS:
        say("Building the IVF index")
        table.create_index("vector", config=IvfFlat(distance_type=metric, num_partitions=math.isqrt(rows)))
