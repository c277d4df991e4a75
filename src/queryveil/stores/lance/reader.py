"""LanceDB, in this process."""

import json
import os
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

from queryveil.errors import StoreError
from queryveil.stores.base import Scalar
from queryveil.stores.filters import allowed_values
from queryveil.stores.layouts import MARK, choose_text_field, choose_vector_field, no_collection, to_rows
from queryveil.stores.metrics import choose_metric
from queryveil.stores.session import Session, Target
from queryveil.stores.urls import Address
from queryveil.types import Rows, Vector

os.environ.setdefault("LANCEDB_LOG", "error")  # read on import; it warns on stderr of every new table

import lancedb
import pyarrow as pa

_SCAN_BATCH = 4096


def connect(address: Address) -> Any:
    return lancedb.connect(address.public, read_consistency_interval=timedelta(0))


def open_table(address: Address, name: str) -> Any | None:
    """The table, or None if no version of it was ever committed."""
    if not any(Path(address.public, f"{name}.lance", "_versions").glob("*.manifest")):
        return None
    return connect(address).open_table(name)


def own_metric(table: Any) -> str | None:
    """The metric that `index` recorded, or None for a table that another tool made."""
    recorded: bytes = (table.schema.metadata or {}).get(MARK.encode(), b"")
    return recorded.decode() or None


class Reader(Session):
    def __init__(self, target: Target) -> None:
        address, settings, timeout = target.address, target.settings, target.timeout
        if not Path(address.public).is_dir():
            raise StoreError("there is no such folder; queryveil index makes one")
        table = open_table(address, settings.collection)
        if table is None:
            raise no_collection(path.stem for path in Path(address.public).glob("*.lance"))
        self._table, self._version = table, table.version
        self._timeout = timedelta(seconds=timeout)
        self._types = {field.name: field.type for field in table.schema}
        vectors = [name for name, kind in self._types.items() if _is_vector(kind)]
        strings = [name for name, kind in self._types.items() if kind in (pa.string(), pa.large_string())]
        self._id = next((name for name in ("id", "_id", "pk") if name in self._types), "_rowid")
        self._vector = choose_vector_field(settings.vector_field, vectors)
        self._text = choose_text_field(settings.text_field, [name for name in strings if name != self._id])
        self._json = {field.name for field in table.schema if _is_json(field)}
        self._fields = [
            name
            for name, kind in self._types.items()
            if name not in (self._id, *vectors) and (name in self._json or "binary" not in str(kind))
        ]
        self._columns = [self._vector, *self._fields, *([self._id] if self._id in self._types else [])]
        conditions = [self._condition(*each) for each in allowed_values(settings.filter).items()]
        self._where = " AND ".join(conditions) or None

        index = next((each for each in table.list_indices() if each.columns == [self._vector]), None)
        stats = index and table.index_stats(index.name)
        told: Any = own_metric(table) or (stats and stats.distance_type)
        self.metric = settings.metric or choose_metric([told] if told else [], target.metric, "l2")
        self._index_type = stats.index_type if stats and stats.distance_type == self.metric else None
        # A filter thins out every partition, so more of them must be read.
        self._thinning = table.count_rows() / max(1, self.count()) if self._index_type and self._where else 1
        self.dimension = self._types[self._vector].list_size

    def count(self) -> int:
        return int(self._table.count_rows(self._where))

    def search(self, vector: Vector, limit: int) -> Rows:
        query = self._table.search(vector, vector_column_name=self._vector).distance_type(self.metric)
        if self._index_type is None:
            query = query.bypass_vector_index()
        else:
            # The default probes only as many partitions as fill the limit, which misses near rows.
            query = query.nprobes(round(max(32, limit / 16) * self._thinning)).ef(max(128, 4 * limit))
            if not self._index_type.endswith("FLAT"):
                query = query.refine_factor(4)  # compressed vectors only shortlist
        query = self._narrow(query, [*self._columns, "_distance"]).limit(limit)
        return self._rows(query.to_arrow(timeout=self._timeout))

    def scan(self) -> Iterator[Rows]:
        query = self._narrow(self._table.search(), self._columns).limit(None)
        for batch in query.to_batches(_SCAN_BATCH):
            yield self._rows(pa.Table.from_batches([batch]))

    def is_current(self) -> bool:
        return bool(self._table.version == self._version)

    def _narrow(self, query: Any, columns: list[str]) -> Any:
        query = query.select(columns).with_row_id(self._id == "_rowid")
        return query.where(self._where, prefilter=True) if self._where else query

    def _rows(self, found: Any) -> Rows:
        if found[self._vector].null_count:
            found = found.filter(found[self._vector].is_valid())
        columns = [self._values(name, found[name]) for name in self._fields]
        records = [dict(zip(self._fields, values, strict=True)) for values in zip(*columns, strict=True)]
        vectors = found[self._vector].combine_chunks().flatten().to_numpy()
        return to_rows(found[self._id].to_pylist(), records, vectors, self._text)

    def _values(self, name: str, column: Any) -> Any:
        if name in self._json:
            return json.loads("[" + ",".join(text or "null" for text in column.to_pylist()) + "]")
        if column.type in (pa.string(), pa.large_string()):
            return column.to_pylist()
        # Metadata must be plain JSON: dates and decimals become text, and NaN becomes null.
        return json.loads(json.dumps(column.to_pylist(), default=str), parse_constant=lambda _: None)

    def _condition(self, name: str, values: list[Scalar]) -> str:
        if "`" in name or '"' in name or "\\" in name:
            raise StoreError(f"LanceDB cannot filter on a field named {name!r}")
        nested = self._types.get("metadata")
        if name in self._fields and name != self._text:
            target = f"`{name}`"
        elif "metadata" in self._json:
            target = f"""json_extract(metadata, {_literal(f'$."{name}"')})"""
            values = [text for value in values for text in _json_spellings(value)]
        elif nested is not None and pa.types.is_struct(nested):
            target = f"metadata.`{name}`"
        else:
            raise StoreError(f"the collection has no field {name!r} to filter on")
        return f"{target} IN ({', '.join(map(_literal, values))})"


def _is_vector(kind: Any) -> bool:
    return bool(pa.types.is_fixed_size_list(kind) and pa.types.is_floating(kind.value_type))


def _is_json(field: Any) -> bool:
    name = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode()
    return str(getattr(field.type, "extension_name", name)).endswith(".json")


def _literal(value: Scalar) -> str:
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else json.dumps(value)


def _json_spellings(value: Scalar) -> list[str]:
    """LanceDB compares JSON values as text, so a whole number is looked for both as 1 and as 1.0."""
    if not isinstance(value, str | bool) and value == int(value):
        return [f"{int(value)}", f"{int(value)}.0"]
    return [json.dumps(value, ensure_ascii=False)]
