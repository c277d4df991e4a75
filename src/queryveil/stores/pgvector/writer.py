"""Writing to PostgreSQL: in one transaction, and into the table that is there.

Its indexes, grants, policies, triggers, views and added columns are the user's, so it is never dropped.
"""

import json
import secrets
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from queryveil.core.progress import say, track
from queryveil.errors import InputError, StoreError
from queryveil.stores.layouts import MARKER
from queryveil.stores.pgvector.catalogue import find_table, split_name
from queryveil.stores.pgvector.connections import Pool, connect, identifier, literal
from queryveil.stores.pgvector.reader import OPERATOR_CLASSES, comment_for, encode_vector
from queryveil.stores.reader import batched
from queryveil.stores.urls import Address
from queryveil.stores.writing import CollectionWriter, Contents

_MAX_NAME_BYTES = 63
_MAX_ID_BYTES = 2692  # in a B-tree, once compressed
_MAX_INDEXED = {"vector": 2000, "halfvec": 4000}  # dimensions that HNSW takes
_MAX_INLINE = 1000  # dimensions for which a vector and a passage share a page

_COLUMNS = "id, text, metadata, embedding"
_ARRIVALS = identifier("pg_temp", f"{MARKER}_arrivals")
_DESIGN = """
SELECT obj_description(attrelid, 'pg_class'), atttypmod FROM pg_attribute
WHERE attrelid = to_regclass(%s) AND attname = 'embedding'
"""
_OWN_INDEXES = f"""
SELECT x.oid::regclass::text FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid JOIN pg_am m ON m.oid = x.relam
WHERE i.indrelid = to_regclass(%s) AND m.amname = 'hnsw' AND x.relname ~ '^{MARKER}_[0-9a-f]{{16}}_'
"""


class Writer(CollectionWriter):
    def __init__(self, address: Address, collection: str, timeout: float) -> None:
        *self._schema, self._name = split_name(collection)
        if len(self._name.encode()) > _MAX_NAME_BYTES:
            raise InputError(f"a PostgreSQL table's name may have at most {_MAX_NAME_BYTES} bytes")
        self._table = identifier(*self._schema, self._name)
        self._server = address, timeout
        self._connection = connect(address, timeout)

    def is_foreign(self) -> bool:
        comments = self._ask(
            "SELECT obj_description(oid, 'pg_class') FROM pg_class WHERE oid = to_regclass(%s)"
        )
        if comments:
            return comments[0][0] not in map(comment_for, OPERATOR_CLASSES)
        # A new table would hide a collection that another tool keeps under this name.
        with closing(Pool(*self._server)) as pool:
            try:
                find_table(pool, ".".join([*self._schema, self._name]))
            except StoreError as error:
                if type(error) is StoreError:
                    return False
                raise
        return True

    def replace(self, contents: Contents) -> None:
        with self._writing():
            self._run("CREATE EXTENSION IF NOT EXISTS vector")
            schema = self._extension_schema()
            self.refuse_foreign()
            if self.is_written():
                self._refill(schema, contents)
            else:
                self._create(schema, contents)
                self._fill(self._table, contents)
                self._index(schema, contents)
        self._run(f"VACUUM ANALYZE {self._table}")

    def is_written(self) -> bool:
        return bool(self._ask("SELECT to_regclass(%s)")[0][0])

    def update(self, contents: Contents, removed: list[str]) -> None:
        with self._writing():
            self._receive(contents)
            self._merge()
            for ids in batched(removed):
                self._run(f"DELETE FROM {self._table} WHERE id IN ({', '.join(map(literal, ids))})")

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._connection.transaction():
            self._run(f"SELECT pg_advisory_xact_lock(hashtext({literal(MARKER + self._table)}))")
            self._run("SET LOCAL statement_timeout = 0")
            self._run("SET LOCAL row_security = off")  # fail, where a policy would hide rows from this user
            yield

    def _create(self, schema: str, contents: Contents) -> None:
        # By default a row over 2 kB is compressed or split, and a search pays to rejoin each one it returns.
        self._run(
            f"CREATE TABLE {self._table} (id text PRIMARY KEY, text text NOT NULL, metadata jsonb NOT NULL, "
            f"embedding {schema}.vector({contents.dimension}) NOT NULL) WITH (toast_tuple_target = 8160)"
        )
        self._describe(contents)

    def _describe(self, contents: Contents) -> None:
        storage = "PLAIN" if contents.dimension <= _MAX_INLINE else "EXTERNAL"
        self._run(f"ALTER TABLE {self._table} ALTER embedding SET STORAGE {storage}")
        self._run(f"COMMENT ON TABLE {self._table} IS {literal(comment_for(contents.metric))}")

    def _refill(self, schema: str, contents: Contents) -> None:
        """Searches go on meanwhile, unless the vectors have another size or metric and so need a new index."""
        table, ((comment, dimension),) = self._table, self._ask(_DESIGN)
        self._receive(contents)
        is_same = (comment, dimension) == (comment_for(contents.metric), contents.dimension)
        for (index,) in [] if is_same else self._ask(_OWN_INDEXES):
            self._run(f"DROP INDEX {index}")
        self._run(
            f"DELETE FROM {table} AS held WHERE NOT EXISTS (SELECT FROM {_ARRIVALS} WHERE id = held.id)"
        )
        if dimension != contents.dimension:
            resize = f"ALTER embedding TYPE {schema}.vector({contents.dimension}) USING NULL"
            self._run(f"ALTER TABLE {table} ALTER embedding DROP NOT NULL, {resize}")
        if not is_same:
            self._describe(contents)
        self._merge()
        if not is_same:
            self._run(f"ALTER TABLE {table} ALTER embedding SET NOT NULL")
            self._index(schema, contents)

    def _extension_schema(self) -> str:
        ((schema,),) = self._run(
            "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector'"
        )
        return str(schema)

    def _receive(self, contents: Contents) -> None:
        vector = f"{self._extension_schema()}.vector"
        self._run(f"CREATE TABLE {_ARRIVALS} (id text, text text, metadata jsonb, embedding {vector})")
        self._fill(_ARRIVALS, contents)
        self._run(f"ANALYZE {_ARRIVALS} (id)")

    def _merge(self) -> None:
        """A row that stays keeps the values of any columns that the user added. One that is the same is not written."""
        ours, theirs = (
            f"({it}.text, {it}.metadata::text, {it}.embedding::text)" for it in ("held", "arrival")
        )
        self._run(
            f"UPDATE {self._table} AS held SET text = arrival.text, metadata = arrival.metadata, "
            f"embedding = arrival.embedding FROM {_ARRIVALS} AS arrival "
            f"WHERE held.id = arrival.id AND {ours} IS DISTINCT FROM {theirs}"
        )
        self._run(
            f"INSERT INTO {self._table} ({_COLUMNS}) SELECT * FROM {_ARRIVALS} AS arrival "
            f"WHERE NOT EXISTS (SELECT FROM {self._table} WHERE id = arrival.id)"
        )
        self._run(f"DROP TABLE {_ARRIVALS}")

    def _fill(self, table: str, contents: Contents) -> None:
        rows = contents.rows
        records = zip(rows.ids, rows.texts, rows.metadata, contents.vectors, strict=True)
        with self._connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT binary)") as copy:
            copy.set_types(["bytea"] * 4)  # each value is given in its own binary form
            for id_, text, metadata, vector in track(records, "Writing rows", len(rows)):
                jsonb = b"\x01" + json.dumps(metadata).encode()
                if "\0" in id_ or "\0" in text or b"\\u0000" in jsonb.replace(b"\\\\", b""):
                    raise StoreError(f"document {id_!r} holds the character NUL, which PostgreSQL cannot")
                if len(id_.encode()) > _MAX_ID_BYTES and len(zlib.compress(id_.encode())) > _MAX_ID_BYTES:
                    raise StoreError(f"document {id_[:60]!r}… has an id too long for PostgreSQL to index")
                copy.write_row((id_.encode(), text.encode(), jsonb, encode_vector(vector)))

    def _index(self, schema: str, contents: Contents) -> None:
        kind = next((kind for kind, most in _MAX_INDEXED.items() if contents.dimension <= most), None)
        if kind is None:
            say("pgvector cannot index vectors this long, so searches will compare every row")
            return
        say("Building the HNSW index")
        # The build is several times slower once the graph outgrows this memory.
        megabytes = min(2000, 64 + len(contents.rows) * (4 * contents.dimension + 1000) // 2**20)
        self._run(f"SET LOCAL maintenance_work_mem = '{megabytes}MB'")
        # A parallel build takes that much shared memory, which is more than a container has by default.
        self._run("SET LOCAL max_parallel_maintenance_workers = 0")
        column = "embedding" if kind == "vector" else f"(embedding::{schema}.halfvec({contents.dimension}))"
        operators = f"{schema}.{kind}_{OPERATOR_CLASSES[contents.metric]}"
        self._run(
            f"CREATE INDEX {MARKER}_{secrets.token_hex(8)}_idx ON {self._table} USING hnsw ({column} {operators})"
        )

    def _run(self, sql: str) -> Any:
        return self._connection.execute(sql)

    def _ask(self, sql: str) -> list[tuple[Any, ...]]:
        """Rows about the collection's table."""
        return list(self._connection.execute(sql, [self._table]))
