"""A table of an SQLite file, with float32 vectors in a BLOB column: `index`'s, or LangChain's `SQLiteVec`."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import apsw
import numpy as np
import sqlite_vec

from queryveil.core.filters.matching import passing
from queryveil.errors import StoreError
from queryveil.stores.base import Versions
from queryveil.stores.detection import SAMPLE_ROWS, choose_text_field, choose_vector_field
from queryveil.stores.faults import StaleConnection
from queryveil.stores.layouts import Layout, metadata_field, no_collection
from queryveil.stores.metadata import parse_column
from queryveil.stores.metrics import choose_metric
from queryveil.stores.normalise import as_matrix
from queryveil.stores.reader import StoreReader, StoreTarget
from queryveil.stores.sqlite.database import connected, identifier, own_metric, tables
from queryveil.types import Rows, Vector

_BATCH = 4096
_DISTANCES = {
    "cosine": "vec_distance_cosine({0}, :query)",
    "l2": "vec_distance_l2({0}, :query)",
    "dot": "(vec_distance_cosine({0}, :query) - 1) * vec_distance_l2({0}, zeroblob(:size))",
}


class Reader(StoreReader):
    _layout: Layout
    filters_exactly = True

    def __init__(self, target: StoreTarget) -> None:
        settings = target.settings
        self._path, self._timeout, self._filter = target.address.public, target.timeout, settings.filter
        self._table = identifier(settings.collection)
        if not Path(self._path).exists():
            raise StoreError("there is no such file; queryveil index makes one")
        with connected(self._path, self._timeout) as connection:
            if settings.collection not in (made := tables(connection)):
                raise no_collection(made)
            if made[settings.collection].startswith("CREATE VIRTUAL"):
                raise StoreError("that is a virtual table: name the one that has both text and vectors")
            self._state = self._state_of(connection)
            listing = "SELECT name, upper(type) FROM pragma_table_info(?) WHERE name != 'rowid'"
            types = {str(name): kind for name, kind in connection.execute(listing, [settings.collection])}
            self._metadata = metadata_field(types, settings.layout_version, settings.metadata_field)
            blobs = [name for name, kind in types.items() if kind == "BLOB" and name != self._metadata]
            vector = choose_vector_field(settings.vector_field, blobs)
            (id_field,) = settings.id_fields or ["id" if "id" in types else "rowid"]
            if missing := {id_field, self._metadata} - {*types, "rowid", None}:
                raise StoreError(f"the table no longer has the column {missing.pop()!r}")
            self._id_field, self._vector, id_ = id_field, identifier(vector), identifier(id_field)
            self._fields = [name for name in types if name not in (*blobs, id_field)]
            # A column of text is compared as it is, which lets a look-up use its index.
            self._key = id_ if types.get(id_field) == "TEXT" else f"CAST({id_} AS TEXT)"
            columns = ["rowid", self._key, self._vector, *map(identifier, self._fields)]
            self._select = f"SELECT {', '.join(columns)} FROM {self._table}"
            sample: list[Any] = connection.execute(f"{self._select} LIMIT {SAMPLE_ROWS}").fetchall()
        self.dimension = as_matrix(list(map(_vector, sample))).shape[1] or None

        recorded = own_metric(made[settings.collection])
        given = settings.text_field or ("text" if recorded else None)
        strings = [name for name in self._fields if types[name] == "TEXT" and name != self._metadata]
        text = choose_text_field(given, strings, self._records(sample), by_name=False)
        left_out = tuple(name for name in blobs if name != vector)
        self._layout = Layout(id_field, text, vector, self._metadata, left_out=left_out)
        self.metric = settings.metric or choose_metric([recorded] if recorded else [], target.metric, "l2")

    def count(self) -> int:
        if self._filter:
            return sum(map(len, self.scan()))
        with self._reading() as connection:
            return int(connection.execute(f"SELECT count(*) FROM {self._table}").get)

    def ping(self) -> None:
        with self._reading():
            pass

    def search(self, vector: Vector, limit: int) -> Rows:
        """Exact. A row whose vector is zero has no cosine, and comes last."""
        ranking = (
            f"SELECT rowid FROM {self._table} WHERE typeof({self._vector}) = 'blob' AND length({self._vector}) "
            f"= :size ORDER BY {_DISTANCES[self.metric].format(self._vector)} NULLS LAST LIMIT :limit"
        )
        query = vector.astype("<f4").tobytes()
        values = {"query": query, "size": len(query), "limit": -1 if self._filter else limit}
        found: list[Rows] = []
        with self._reading() as connection:
            connection.enable_load_extension(True)
            connection.load_extension(sqlite_vec.loadable_path())
            ranked = iter(connection.execute(ranking, values).fetchall())
            while sum(map(len, found)) < limit and (places := [row[0] for row in islice(ranked, limit)]):
                by_place = {row[0]: row for row in self._among(connection, "rowid", places)}
                found.append(self._rows([by_place[place] for place in places]))
        rows = Rows.join(found)
        return replace(rows.take(range(min(limit, len(rows)))), versions=None)

    def scan(self) -> Iterator[Rows]:
        return map(self._rows, self._pages())

    def versions(self) -> Iterator[Versions]:
        return (list(zip(rows.ids, rows.versions or [], strict=True)) for rows in self.scan())

    def get(self, ids: Sequence[str]) -> Rows:
        with self._reading() as connection:
            return self._rows(self._among(connection, self._key, ids))

    def found(self) -> dict[str, Any]:
        return super().found() | {"id_fields": [self._id_field]}

    def _pages(self) -> Iterator[list[Any]]:
        """No lock is held between two pages, so a slow reader keeps no writer waiting."""
        after = -np.inf
        while True:
            with self._reading() as connection:
                next_page = f"{self._select} WHERE rowid > ? ORDER BY rowid LIMIT {_BATCH}"
                page: list[Any] = connection.execute(next_page, [after]).fetchall()
            if not page:
                return
            yield page
            after = page[-1][0]

    @contextmanager
    def _reading(self) -> Iterator[apsw.Connection]:
        with connected(self._path, self._timeout) as connection:
            if self._state_of(connection) != self._state:
                raise StaleConnection("the collection has been replaced")
            yield connection

    def _state_of(self, connection: apsw.Connection) -> object:
        """Differs once the file or a table is replaced, and after a VACUUM, which numbers the rows anew."""
        return Path(self._path).stat().st_ino, connection.pragma("schema_version"), tables(connection)

    def _among(self, connection: apsw.Connection, column: str, values: Sequence[object]) -> list[Any]:
        """Also gives the rows that have nothing there, whose ids are made from their content."""
        named = f"{self._select} WHERE {column} IN (SELECT value FROM json_each(?))"
        wanted = f"{named} UNION ALL {self._select} WHERE {column} IS NULL"  # with OR, it reads every row
        return connection.execute(wanted, [json.dumps(values)]).fetchall()

    def _records(self, page: list[Any]) -> list[dict[str, Any]]:
        records = [dict(zip(self._fields, row[3:], strict=True)) for row in page]
        if name := self._metadata:
            held = [record[name] or "" for record in records]
            texts = [each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in held]
            for record, value in zip(records, parse_column(name, texts), strict=True):
                record[name] = value
        return [{k: v for k, v in record.items() if not isinstance(v, bytes)} for record in records]

    def _rows(self, page: list[Any]) -> Rows:
        """A version is a digest of the row, so it also follows an edit made with other tools."""
        vectors = as_matrix(list(map(_vector, page)), self.dimension)
        rows = self._layout.rows([row[1] for row in page], self._records(page), vectors)
        rows = replace(rows, versions=list(map(_digest, page)))
        return rows.where(passing(rows.metadata, self._filter))


def _vector(row: Sequence[object]) -> object:
    return np.frombuffer(row[2], "<f4") if isinstance(row[2], bytes) and not len(row[2]) % 4 else None


def _digest(row: Sequence[object]) -> str:
    digest = hashlib.sha256(row[2] if isinstance(row[2], bytes) else b"")
    digest.update(repr(row[3:]).encode())
    return digest.hexdigest()[:32]
