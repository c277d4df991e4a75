"""The SQL that reads a table's rows, and turning its reply into them."""

from typing import Any

import numpy as np

from queryveil.stores.base import StoreSettings
from queryveil.stores.detection import SAMPLE_ROWS, choose_text_field, choose_vector_field
from queryveil.stores.layouts import ANY_METADATA_FIELD, MARKER, Layout, has_json_text, metadata_field
from queryveil.stores.metadata import NODE_FIELD, parse_column, tidy
from queryveil.stores.pgvector.catalogue import JSON_TYPES, VECTOR_TYPES, TableInfo
from queryveil.stores.pgvector.connections import Columns, Pool, identifier
from queryveil.stores.pgvector.ids import IdColumns
from queryveil.stores.pgvector.where import Where
from queryveil.types import Rows

_STRINGS = ("text", "varchar", "bpchar", "citext")
_BINARY = ("bytea", "bit", "_bytea")
_FOR_SEARCH_ONLY = (*VECTOR_TYPES, "sparsevec", "tsvector")
_DIGEST_BYTES = 8


class Selection:
    """`select` and `source` make a statement whose columns `rows` reads.

    `embedded` is `source` without the rows that have no vector. `digest` is SQL for a row's version.
    """

    def __init__(self, pool: Pool, table: TableInfo, settings: StoreSettings) -> None:
        self._table = table
        self._text: str | None = None
        self.key = IdColumns.of(table, settings.layout_version, settings.id_fields)
        vector = choose_vector_field(settings.vector_field, table.of_type(*VECTOR_TYPES))
        self._json = metadata_field(
            table.of_type(*JSON_TYPES), settings.layout_version, settings.metadata_field
        )
        self._with_nulls = settings.layout_version >= 3
        skipped = {*self.key.only_ids, self._json, *table.of_type(*_BINARY, *_FOR_SEARCH_ONLY)}
        self._others = [name for name in table.columns if name not in skipped]

        is_text = bool(settings.filter) and self._has_json_text(pool)
        self._narrow(vector, settings, is_text)

        strings = [name for name in table.of_type(*_STRINGS) if name not in self.key.only_ids]
        given = settings.text_field or ("text" if table.comment.startswith(f"{MARKER} ") else None)
        sample = [] if given in strings else self._sample(pool)
        text = choose_text_field(given, strings, sample, by_name=settings.layout_version == 1)
        left_out = tuple(table.of_type(*_BINARY))
        self.layout = Layout(
            self.key.description, text, vector, self._json, has_ids=bool(self.key.columns), left_out=left_out
        )

        # The text is most of a row, and is read fastest as it is, and not inside JSON.
        self._text = text.path[0] if len(text.path) == 1 else None
        self._others = [name for name in self._others if name != self._text]
        self._narrow(vector, settings, is_text)  # again: a filter is on metadata, even under the text's name
        fields = self._fields()
        values = f"{identifier(vector)}::{table.extension_schema}.vector"
        sent = f"coalesce({table.extension_schema}.vector_send({values}), '')"
        content = f"convert_to(ROW({fields})::text, 'UTF8') || {sent}"
        self.digest = f"substr(sha256({content}), 1, {_DIGEST_BYTES})"
        self.id = self.key.expression(self.digest)
        self.select = f"SELECT {self.id}, {values}, {fields}"
        self.listing = f"SELECT {self.id}, {self._fields(with_text=False)}"

    def rows(self, columns: Columns, dimension: int) -> Rows:
        ids, vectors, *fields = columns
        # A vector's header is as wide as a float, so the column is one matrix with a column to drop.
        odd = np.full(1 + dimension, np.nan, ">f4").tobytes()
        joined = b"".join([each if len(each) == len(odd) else odd for each in vectors])
        matrix = np.frombuffer(joined, ">f4").reshape(len(ids), 1 + dimension)[:, 1:]
        names, matrix = list(map(bytes.decode, ids)), matrix.astype(np.float32)
        if self._json and self._text not in (None, NODE_FIELD, self.layout.id_field) and not self._others:
            # The usual table, whose columns are the rows as they stand.
            metadata = parse_column(self._json, list(map(bytes.decode, fields[0])))
            if set(map(type, metadata)) == {dict}:
                return Rows(names, list(map(bytes.decode, fields[1])), list(map(tidy, metadata)), matrix)
        return self.layout.rows(names, self._records(fields), matrix)

    def listed(self, columns: Columns) -> Rows:
        """As `rows`, for the columns of `listing`."""
        return self.layout.rows(map(bytes.decode, columns[0]), self._records(columns[1:]), None)

    def _narrow(self, vector: str, settings: StoreSettings, is_text: bool) -> None:
        wanted, self.is_exact = Where(self._table, self._others, self._json, is_text).translate(settings)
        conditions = list(filter(None, [self._table.scope, wanted]))
        every = f"FROM {self._table.name} WHERE {' AND '.join(conditions) or 'TRUE'}"
        self.embedded = f"{every} AND {identifier(vector)} IS NOT NULL"
        self.source = every if self._with_nulls else self.embedded
        self.filtered = bool(conditions)

    def _fields(self, with_text: bool = True) -> str:
        """SQL for those that there are of: the other columns as one JSON object, the metadata, and the text."""
        others = ", ".join(map(identifier, self._others))
        fields = [f"(SELECT to_json(other.*)::text FROM (SELECT {others}) AS other)"] if others else []
        fields += [f"{identifier(self._json)}::text"] if self._json else []
        fields += [f"{identifier(self._text)}::text" if with_text else "''::text"] if self._text else []
        return ", ".join(fields)

    def _records(self, fields: Columns) -> list[dict[str, Any]]:
        columns = [list(map(bytes.decode, column)) for column in fields]
        records = parse_column("a column", columns.pop(0)) if self._others else [{} for _ in columns[0]]
        if self._json:
            for record, entry in zip(records, parse_column(self._json, columns[0]), strict=True):
                record[self._json] = entry
        if self._text:
            for record, text in zip(records, columns[-1], strict=True):
                record[self._text] = text
        return records

    def _has_json_text(self, pool: Pool) -> bool:
        names = ", ".join(identifier(name) for name in ANY_METADATA_FIELD if name in self._table.columns)
        if not names:
            return False
        some = (
            f"SELECT {names} FROM {self._table.name} WHERE {self._table.scope or 'TRUE'} LIMIT {SAMPLE_ROWS}"
        )
        (sample,) = pool.run((f"SELECT to_json(some_rows.*)::text FROM ({some}) AS some_rows", []))
        return has_json_text(parse_column("a column", list(map(bytes.decode, sample))))

    def _sample(self, pool: Pool) -> list[dict[str, Any]]:
        if not self._fields():
            return []
        return self._records(pool.run((f"SELECT {self._fields()} {self.embedded} LIMIT {SAMPLE_ROWS}", [])))
