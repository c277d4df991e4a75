"""PostgreSQL with pgvector."""

import json
import math
import struct
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from queryveil.stores.base import Scalar, StoreSettings
from queryveil.stores.faults import StaleSession
from queryveil.stores.filters import allowed_values
from queryveil.stores.layouts import MARK, METADATA_FIELDS, choose_text_field, choose_vector_field, tidy
from queryveil.stores.metrics import choose_metric
from queryveil.stores.pgvector.catalogue import VECTOR_TYPES, find_table
from queryveil.stores.pgvector.connections import Columns, Pool, Statement, identifier, literal
from queryveil.stores.session import Session, Target
from queryveil.types import Metric, Rows, Vector

OPERATOR_CLASSES: dict[Metric, str] = {"cosine": "cosine_ops", "dot": "ip_ops", "l2": "l2_ops"}
_OPERATORS = {"cosine": "<=>", "dot": "<#>", "l2": "<->"}
_NOT_METADATA = (*VECTOR_TYPES, "sparsevec", "tsvector", "bytea", "bit")
_MAX_EF_SEARCH = 1000
_SCAN_BATCH = 1000
_STAMP_BYTES = 8
_COUNT_PATIENCE = 30  # counting reads the whole table


def comment_for(metric: Metric) -> str:
    """The table comment by which `index` knows its own work, and the metric where there is no index."""
    return f"{MARK} {metric}"


def encode_vector(vector: Vector) -> bytes:
    """pgvector's binary form: a four-byte header with the size, then big-endian floats."""
    return struct.pack(">HH", len(vector), 0) + vector.astype(">f4").tobytes()


class Reader(Session):
    def __init__(self, target: Target) -> None:
        address, settings, timeout = target.address, target.settings, target.timeout
        self._pool = Pool(address, timeout)
        self._timeout = timeout
        try:
            self._table = find_table(self._pool, settings.collection)
            self._choose_columns(settings)
            self._choose_index(settings, target.metric)
        except BaseException:
            self._pool.close()
            raise

    def count(self) -> int:
        (counts,) = self._pool.run((f"SELECT count(*)::text {self._source}", []), patience=_COUNT_PATIENCE)
        return int(counts[0])

    def search(self, vector: Vector, limit: int) -> Rows:
        search = f"{self._select} {self._source} ORDER BY {self._distance} LIMIT {limit:d}"
        statements = [self._tuning(limit), (search, [encode_vector(vector)]), (self._table.design_query, [])]
        with self._pool.lend() as connection:
            _, found, design = connection.run(statements, self._timeout)
        if design != [[self._table.design]]:
            raise StaleSession("the table's indexes have changed")
        return _rows(found)

    def scan(self) -> Iterator[Rows]:
        return map(_rows, self._read_all(self._select))

    def stamps(self) -> Iterator[dict[str, str]]:
        select = f"SELECT {self._key}::text, substr({self._digest}, 1, {_STAMP_BYTES})"
        for ids, stamps in self._read_all(select):
            yield {id_.decode(): stamp.hex() for id_, stamp in zip(ids, stamps, strict=True)}

    def get(self, ids: Sequence[str]) -> Rows:
        wanted = f"ARRAY(SELECT json_array_elements_text($1::json)::{self._key_type})"
        select = f"{self._select} {self._source} AND {self._key} = ANY({wanted})"
        batches = (ids[start : start + _SCAN_BATCH] for start in range(0, len(ids), _SCAN_BATCH))
        return Rows.join([_rows(self._pool.run((select, [json.dumps(each).encode()]))) for each in batches])

    def close(self) -> None:
        self._pool.close()

    def _read_all(self, select: str) -> Iterator[Columns]:
        """In batches, as the table was at one moment."""
        begin: list[Statement] = [
            ("BEGIN READ ONLY", []),
            ("SET LOCAL synchronize_seqscans = off", []),  # the same order each time
            (f"DECLARE scan NO SCROLL CURSOR FOR {select} {self._source}", []),
        ]
        with self._pool.lend() as connection:
            connection.run(begin, self._timeout)
            while (batch := connection.run([(f"FETCH {_SCAN_BATCH} FROM scan", [])], self._timeout)[0])[0]:
                yield batch
            connection.run([("COMMIT", [])], self._timeout)

    def _choose_columns(self, settings: StoreSettings) -> None:
        table = self._table
        keys = ("node_id", "custom_id", table.key, "id", "langchain_id")  # LlamaIndex's key is only a serial
        key = next((name for name in keys if name in table.columns), "ctid")
        strings = [name for name in table.of_type("text", "varchar", "bpchar", "citext") if name != key]
        text = choose_text_field(settings.text_field, strings)
        self._vector = choose_vector_field(settings.vector_field, table.of_type(*VECTOR_TYPES))
        self._json = next((name for name in METADATA_FIELDS if name in table.of_type("json", "jsonb")), None)
        taken = {key, table.key, text, self._json, *table.of_type(*_NOT_METADATA)}
        self._others = [name for name in table.columns if name not in taken]

        vector = identifier(self._vector)
        selected = [
            f"{identifier(key)}::text",
            identifier(text),
            f"{vector}::{table.extension_schema}.vector",
            f"{identifier(self._json)}::text" if self._json else "NULL::text",
        ]
        if self._others:
            others = ", ".join(map(identifier, self._others))
            selected.append(f"(SELECT to_json(other.*)::text FROM (SELECT {others}) AS other)")
        self._key, self._key_type = identifier(key), table.columns.get(key, {"cast": "tid"})["cast"]
        fields = f"convert_to(ROW({', '.join([selected[1], *selected[3:]])})::text, 'UTF8')"
        self._digest = f"sha256({fields} || {table.extension_schema}.vector_send({selected[2]}))"
        self._select = f"SELECT {', '.join(selected)}"
        conditions = [self._condition(*each) for each in allowed_values(settings.filter).items()]
        conditions = [f"{vector} IS NOT NULL", *filter(None, [table.scope]), *conditions]
        self._source = f"FROM {table.name} WHERE {' AND '.join(conditions)}"
        self._filtered = len(conditions) > 1

        self.dimension = table.columns[self._vector]["size"]
        if self.dimension == -1:  # the column takes vectors of any size
            probe = f"SELECT {table.extension_schema}.vector_dims({vector})::text {self._source} LIMIT 1"
            self.dimension = next(map(int, self._pool.run((probe, []))[0]), None)

    def _condition(self, name: str, values: list[Scalar]) -> str:
        if name in self._others or not self._json:
            choices = [literal(value if isinstance(value, str) else json.dumps(value)) for value in values]
            return f"{identifier(name)} IN ({', '.join(choices)})"
        # Containment, since a GIN index on the column can answer it.
        objects = [literal(json.dumps({name: value})) for value in values]
        return "(" + " OR ".join(f"{identifier(self._json)}::jsonb @> {each}" for each in objects) + ")"

    def _choose_index(self, settings: StoreSettings, fitted: Metric | None) -> None:
        table, schema = self._table, self._table.extension_schema
        indexes: dict[Metric, dict[str, Any]] = {}
        for index in table.indexes:
            for metric, operators in OPERATOR_CLASSES.items():
                if index["column"] == self._vector and index["operators"].endswith(operators):
                    indexes.setdefault(metric, index)
        recorded = [metric for metric in OPERATOR_CLASSES if table.comment == comment_for(metric)]
        self.metric = settings.metric or choose_metric(recorded or list(indexes), fitted, "cosine")
        self._index = indexes.get(self.metric)

        left, kind = identifier(self._vector), table.columns[self._vector]["type"]
        if self._index:  # the planner uses an index only for the very expression that it was built on
            left, kind = self._index["expression"], self._index["operators"].partition("_")[0]
        operator = f"OPERATOR({schema}.{_OPERATORS[self.metric]})"
        self._distance = f"{left} {operator} $1::{schema}.vector::{schema}.{identifier(kind)}"
        self._iterative = table.extension_version >= (0, 8)
        if self._index and self._index["method"] == "hnsw" and not self._iterative:
            self.max_rows = _MAX_EF_SEARCH

    def _tuning(self, limit: int) -> Statement:
        """Settings for one search. They end with its transaction, so a pooler such as PgBouncer is safe."""
        settings: dict[str, object] = {"statement_timeout": math.ceil(self._timeout * 1000), "jit": "off"}
        index = self._index or {"method": None}
        if self._index and not self._filtered:
            settings["enable_seqscan"] = "off"  # the planner underrates the cost of comparing every vector
        if index["method"] == "hnsw":
            # Left alone, HNSW stops at 40 rows whatever the limit.
            settings["hnsw.ef_search"] = min(max(limit, 100), _MAX_EF_SEARCH)
            if self._iterative:
                settings["hnsw.iterative_scan"] = "relaxed_order"
                settings["hnsw.max_scan_tuples"] = 1_000_000
                settings["hnsw.scan_mem_multiplier"] = 16
        if index["method"] == "ivfflat":
            # Left alone, IVFFlat reads one list. Read enough of them to hold ten times the limit.
            lists = int(dict(option.split("=") for option in index["options"] or []).get("lists", 100))
            share = 10 * limit / max(self._table.estimated_rows, 1)
            settings["ivfflat.probes"] = math.ceil(min(lists, max(2 * math.sqrt(lists), share * lists)))
            if self._iterative:
                settings["ivfflat.iterative_scan"] = "relaxed_order"
        calls = [f"set_config('{name}', '{value}', true)" for name, value in settings.items()]
        return f"SELECT {', '.join(calls)}", []


def _rows(columns: Columns) -> Rows:
    ids, texts, vectors, documents, *others = columns
    metadata = _objects(documents)
    if others:
        metadata = [own | entry for own, entry in zip(_objects(others[0]), metadata, strict=True)]
    # A vector's header is as wide as a float, so the column is one matrix with a column to drop.
    matrix = np.frombuffer(b"".join(vectors), ">f4").reshape(len(ids), -1 if ids else 0)[:, 1:]
    return Rows(
        list(map(bytes.decode, ids)),
        list(map(bytes.decode, texts)),
        list(map(tidy, metadata)),
        matrix.astype(np.float32),
    )


def _objects(documents: list[bytes]) -> list[dict[str, Any]]:
    values = json.loads(b"[" + b",".join([each or b"null" for each in documents]) + b"]")
    return [value if isinstance(value, dict) else {} for value in values]
