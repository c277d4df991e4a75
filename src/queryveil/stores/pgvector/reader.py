"""Reading a PostgreSQL table that has a pgvector column."""

import math
import struct
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import mode
from typing import Any

from queryveil.stores.base import Costs, StoreSettings, Versions
from queryveil.stores.detection import SAMPLE_ROWS
from queryveil.stores.faults import StaleConnection
from queryveil.stores.layouts import MARKER, Layout
from queryveil.stores.metrics import choose_metric
from queryveil.stores.pgvector.catalogue import find_table
from queryveil.stores.pgvector.connections import Columns, Pool, Statement, identifier
from queryveil.stores.pgvector.selection import Selection
from queryveil.stores.reader import StoreReader, StoreTarget
from queryveil.types import Metric, Rows, Vector

OPERATOR_CLASSES: dict[Metric, str] = {"cosine": "cosine_ops", "dot": "ip_ops", "l2": "l2_ops"}
_OPERATORS = {"cosine": "<=>", "dot": "<#>", "l2": "<->"}
_MAX_EF_SEARCH = 1000
_SCAN_BATCH = 1000
_SLOW = 30  # time-outs allowed for a short reply that may take reading the whole table


def comment_for(metric: Metric) -> str:
    """The table comment by which `index` knows its own work, and the metric where there is no index."""
    return f"{MARKER} {metric}"


def encode_vector(vector: Vector) -> bytes:
    """pgvector's binary form: a four-byte header with the size, then big-endian floats."""
    return struct.pack(">HH", len(vector), 0) + vector.astype(">f4").tobytes()


class Reader(StoreReader):
    _layout: Layout
    costs = Costs(batch=1, batch_rows=_SCAN_BATCH)

    def __init__(self, target: StoreTarget) -> None:
        address, settings, timeout = target.address, target.settings, target.timeout
        self._pool = Pool(address, timeout)
        self._timeout = timeout
        target.on_close(self._pool.close)
        self._table = find_table(self._pool, settings.collection, settings.namespace)
        self._selection = Selection(self._pool, self._table, settings)
        self._layout, self._source = self._selection.layout, self._selection.source
        self.filters_exactly = self._selection.is_exact
        self.dimension = self._find_dimension()
        self._choose_index(settings, target.metric)

    def count(self) -> int:
        (counts,) = self._pool.run((f"SELECT count(*)::text {self._source}", []), patience=_SLOW)
        return int(counts[0])

    def ping(self) -> None:
        self._pool.run((f"SELECT ''::text {self._source} LIMIT 0", []))

    def search(self, vector: Vector, limit: int) -> Rows:
        search = f"{self._selection.select} {self._searched} ORDER BY {self._distance} LIMIT {limit:d}"
        statements = [self._tuning(limit), (search, [encode_vector(vector)]), (self._table.design_query, [])]
        with self._pool.lend() as connection:
            _, found, design = connection.run(statements, self._timeout)
        if design != [[self._table.design]]:
            raise StaleConnection("the table's indexes have changed")
        return self._selection.rows(found, len(vector))

    def scan(self) -> Iterator[Rows]:
        return self._versioned("TRUE", [])

    def versions(self) -> Iterator[Versions]:
        select = f"SELECT {self._selection.id}, {self._selection.digest} {self._source}"
        for ids, digests in self._read_all((select, [])):
            yield [(id_.decode(), digest.hex()) for id_, digest in zip(ids, digests, strict=True)]

    def listing(self) -> Iterator[Rows]:
        select = f"{self._selection.listing}, {self._selection.digest} {self._source}"
        for *columns, digests in self._read_all((select, [])):
            yield replace(self._selection.listed(columns), versions=[digest.hex() for digest in digests])

    def get(self, ids: Sequence[str]) -> Rows:
        condition, parameters = self._selection.key.among(ids, self._selection.digest)
        return Rows.join(list(self._versioned(condition, list(parameters), _SLOW)))

    def found(self) -> dict[str, Any]:
        return super().found() | {
            "namespace": self._table.name,
            "id_fields": list(self._selection.key.columns),
        }

    def _versioned(self, condition: str, parameters: list[bytes], patience: int = 1) -> Iterator[Rows]:
        select = f"{self._selection.select}, {self._selection.digest} {self._source} AND {condition}"
        for *columns, digests in self._read_all((select, parameters), patience):
            yield replace(
                self._selection.rows(columns, self.dimension or 0),
                versions=[digest.hex() for digest in digests],
            )

    def _read_all(self, select: Statement, patience: int = 1) -> Iterator[Columns]:
        """In batches, as the table was at one moment."""
        begin: list[Statement] = [
            ("BEGIN READ ONLY", []),
            ("SET LOCAL synchronize_seqscans = off", []),  # the same order each time
            ("SET LOCAL cursor_tuple_fraction = 1", []),  # planned as if it were no cursor
            (f"DECLARE scan NO SCROLL CURSOR FOR {select[0]}", select[1]),
        ]
        fetch: list[Statement] = [(f"FETCH {_SCAN_BATCH} FROM scan", [])]
        with self._pool.lend() as connection:
            connection.run(begin, patience * self._timeout)
            while (batch := connection.run(fetch, patience * self._timeout)[0])[0]:
                yield batch
            connection.run([("COMMIT", [])], self._timeout)

    def _find_dimension(self) -> int | None:
        self._searched = self._selection.embedded
        size: int = self._table.columns[self._layout.vector]["size"]
        if size != -1:
            return size
        # The column takes vectors of any size, and comparing two sizes is an error.
        sizes = f"{self._table.extension_schema}.vector_dims({identifier(self._layout.vector)})"
        (sample,) = self._pool.run((f"SELECT {sizes}::text {self._searched} LIMIT {SAMPLE_ROWS}", []))
        if not sample:
            return None
        size = int(mode(sample))
        self._searched += f" AND {sizes} = {size}"
        return size

    def _choose_index(self, settings: StoreSettings, fitted: Metric | None) -> None:
        table, schema = self._table, self._table.extension_schema
        indexes: dict[Metric, dict[str, Any]] = {}
        for index in table.indexes:
            for metric, operators in OPERATOR_CLASSES.items():
                if index["column"] == self._layout.vector and index["operators"].endswith(operators):
                    indexes.setdefault(metric, index)
        recorded = [metric for metric in OPERATOR_CLASSES if table.comment == comment_for(metric)]
        self.metric = settings.metric or choose_metric(recorded or list(indexes), fitted, "cosine")
        self._index = indexes.get(self.metric)

        left, kind = identifier(self._layout.vector), table.columns[self._layout.vector]["type"]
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
        if self._index and not self._selection.filtered:
            settings["enable_seqscan"] = "off"  # the planner underrates the cost of comparing every vector
        # Both kinds are always tuned: a view, a partition or a partial index may use one that is not listed.
        # Left alone, HNSW stops at 40 rows whatever the limit.
        settings["hnsw.ef_search"] = min(max(limit, 100), _MAX_EF_SEARCH)
        # Left alone, IVFFlat reads one list. Read enough of them to hold ten times the limit.
        options = dict(option.split("=") for option in (self._index or {}).get("options") or [])
        lists, share = int(options.get("lists", 100)), 10 * limit / max(self._table.estimated_rows, 1)
        settings["ivfflat.probes"] = math.ceil(min(lists, max(2 * math.sqrt(lists), share * lists)))
        if self._iterative:
            settings["hnsw.iterative_scan"] = settings["ivfflat.iterative_scan"] = "relaxed_order"
            settings["hnsw.max_scan_tuples"] = 1_000_000
            settings["hnsw.scan_mem_multiplier"] = 16
        calls = [f"set_config('{name}', '{value}', true)" for name, value in settings.items()]
        return f"SELECT {', '.join(calls)}", []
