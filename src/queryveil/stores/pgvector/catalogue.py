"""Finding a collection in PostgreSQL's catalogue, whichever tool made it."""

import json
from dataclasses import dataclass
from typing import Any

from queryveil.errors import StoreError
from queryveil.stores.layouts import no_collection
from queryveil.stores.pgvector.connections import Pool, identifier, literal

VECTOR_TYPES = ("vector", "halfvec")
_SHARED_TABLE = "langchain_pg_embedding"  # LangChain's first layout: one table for all collections

# What a table's metric is read from. A search asks again, in the same round trip.
_DESIGN = """concat(obj_description({0}, 'pg_class'), ARRAY(
  SELECT DISTINCT indclass[0] FROM pg_index WHERE indrelid = {0} AND indisvalid ORDER BY 1))"""

# $1 lists candidate names, best first. An index is of use only if it is whole, and on the whole vector.
_TABLE = f"""
SELECT json_build_object(
  'schema', n.nspname, 'name', c.relname, 'rows', c.reltuples, 'comment', obj_description(c.oid, 'pg_class'),
  'extension', (SELECT ARRAY[extnamespace::regnamespace::text, extversion]
                FROM pg_extension WHERE extname = 'vector'),
  'columns', (SELECT json_object_agg(a.attname, json_build_object('type', t.typname, 'size', a.atttypmod,
                                     'cast', format_type(t.oid, -1)) ORDER BY a.attnum)
              FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
              WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
                AND has_column_privilege(c.oid, a.attnum, 'SELECT')),
  'key', (SELECT a.attname FROM pg_index i
          JOIN pg_attribute a ON (a.attrelid, a.attnum) = (c.oid, i.indkey[0])
          WHERE i.indrelid = c.oid AND i.indisprimary AND i.indnkeyatts = 1),
  'design', {_DESIGN.format("c.oid")},
  'indexes', ARRAY(
    SELECT json_build_object('method', m.amname, 'operators', o.opcname, 'column', a.attname,
                             'expression', pg_get_indexdef(x.oid, 1, false), 'options', x.reloptions)
    FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid JOIN pg_am m ON m.oid = x.relam
    JOIN pg_opclass o ON o.oid = i.indclass[0]
    JOIN pg_attribute a ON a.attrelid = c.oid AND (a.attnum = i.indkey[0] OR a.attnum IN (
      SELECT refobjsubid FROM pg_depend WHERE objid = x.oid AND refobjid = c.oid))
    WHERE i.indrelid = c.oid AND i.indisvalid AND i.indpred IS NULL
      AND o.opcname ~ '^(vector|halfvec)_(cosine|ip|l2)_ops$'
      AND pg_get_indexdef(x.oid, 1, false) !~ 'subvector[(]'
    ORDER BY m.amname, x.oid))::text
FROM json_array_elements_text($1::json) WITH ORDINALITY AS wanted(name, rank)
JOIN pg_class c ON c.oid = to_regclass(wanted.name) JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') ORDER BY wanted.rank
"""
_TABLES_WITH_VECTORS = """
SELECT DISTINCT c.relname::text FROM pg_class c
JOIN pg_attribute a ON a.attrelid = c.oid JOIN pg_type t ON t.oid = a.atttypid
WHERE t.typname IN ('vector', 'halfvec') AND c.relkind IN ('r', 'p', 'v', 'm', 'f')
  AND pg_table_is_visible(c.oid)
"""


@dataclass(frozen=True)
class Table:
    """`scope` is the SQL condition that picks the collection out of a table shared with others."""

    name: str  # quoted, with its schema
    columns: dict[str, dict[str, Any]]
    key: str | None
    indexes: list[dict[str, Any]]
    comment: str
    design: bytes
    estimated_rows: float
    extension_schema: str  # quoted
    extension_version: tuple[int, ...]
    scope: str | None

    @property
    def design_query(self) -> str:
        """Gives `design` for as long as the table's comment and kinds of index stay the same."""
        return "SELECT " + _DESIGN.format(f"{literal(self.name)}::regclass")

    def of_type(self, *types: str) -> list[str]:
        return [name for name, column in self.columns.items() if column["type"] in types]


def split_name(collection: str) -> list[str]:
    """`schema.table` or `table`."""
    schema, _, name = collection.partition(".")
    return [schema, name] if schema and name else [collection]


def find_table(pool: Pool, collection: str) -> Table:
    """The table of that name, else LlamaIndex's `data_<name>`, else LangChain's collection."""
    *schema, name = split_name(collection)
    names = [(*schema, name), (collection,), (*schema, f"data_{name.lower()}"), (_SHARED_TABLE,)]
    (found,) = pool.run((_TABLE, [json.dumps([identifier(*parts) for parts in names]).encode()]))
    tables = [json.loads(each) for each in found]
    shared: list[str] = []
    for table in tables:
        kinds = {column["type"] for column in (table["columns"] or {}).values()}
        if kinds.isdisjoint(VECTOR_TYPES):
            continue  # an application's own table often shares a collection's name
        if table["name"] != _SHARED_TABLE or collection == _SHARED_TABLE:
            return _table(table, None)
        listing = identifier(table["schema"], "langchain_pg_collection")
        (names_found,) = pool.run((f"SELECT name::text FROM {listing}", []))
        shared = [each.decode() for each in names_found]
        if collection in shared:
            return _table(
                table, f"collection_id = (SELECT uuid FROM {listing} WHERE name = {literal(collection)})"
            )
    if tables and tables[0]["name"] != _SHARED_TABLE:
        raise StoreError(f"the table {tables[0]['name']!r} has no vector column that this user may read")
    (others,) = pool.run((_TABLES_WITH_VECTORS, []))
    raise no_collection({*map(bytes.decode, others), *shared} - {_SHARED_TABLE})


def _table(found: dict[str, Any], scope: str | None) -> Table:
    schema, version = found["extension"]
    return Table(
        name=identifier(found["schema"], found["name"]),
        columns={
            name: each for name, each in found["columns"].items() if not scope or name != "collection_id"
        },
        key=found["key"],
        indexes=found["indexes"],
        comment=found["comment"] or "",
        design=found["design"].encode(),
        estimated_rows=found["rows"],
        extension_schema=schema,
        extension_version=tuple(int(part) for part in version.split(".")[:2]),
        scope=scope,
    )
