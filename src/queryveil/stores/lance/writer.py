"""Writing to LanceDB, where an overwrite is one commit."""

import json
import math
from pathlib import Path

import pyarrow as pa

from queryveil.core.progress import say
from queryveil.errors import StoreError
from queryveil.stores.lance.reader import connect, open_table, own_metric
from queryveil.stores.layouts import MARK
from queryveil.stores.urls import Address
from queryveil.stores.writing import CollectionWriter, Contents, pack_long_integers

INDEX_FROM_ROWS = 100_000  # a smaller table is searched exactly


class Writer(CollectionWriter):
    def __init__(self, address: Address, collection: str, timeout: float) -> None:
        if Path(address.public).is_file():
            raise StoreError("that is a file, and a LanceDB store is a folder")
        self._address = address
        self._name = collection

    def is_foreign(self) -> bool:
        table = open_table(self._address, self._name)
        return table is not None and own_metric(table) is None

    def replace(self, contents: Contents) -> None:
        from lancedb.index import IvfFlat

        rows = contents.rows
        columns = {
            "id": rows.ids,
            "text": pa.array(rows.texts, pa.large_string()),
            "metadata": pa.array(map(json.dumps, map(pack_long_integers, rows.metadata)), pa.json_()),
            "vector": pa.FixedSizeListArray.from_arrays(contents.vectors.ravel(), contents.dimension),
        }
        data = pa.table(columns, metadata={MARK: contents.metric})
        table = connect(self._address).create_table(self._name, data, mode="overwrite")
        if len(rows) >= INDEX_FROM_ROWS:
            say("Building the IVF index")
            index = IvfFlat(distance_type=contents.metric, num_partitions=math.isqrt(len(rows)))
            table.create_index("vector", config=index)
