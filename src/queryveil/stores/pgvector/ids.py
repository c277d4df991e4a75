"""Which columns of a table give a row its id, and the SQL that finds rows by it."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from queryveil.errors import StoreError
from queryveil.stores.layouts import MADE_ID
from queryveil.stores.pgvector.catalogue import TableInfo
from queryveil.stores.pgvector.connections import Statement, identifier

# A tool's own id, known by that tool's metadata column. LlamaIndex's primary key is only a serial.
_TOOLS_IDS = {"node_id": "metadata_", "custom_id": "cmetadata"}
_USUAL_IDS = ("id", "langchain_id", "chunk_id", "uuid")
_SPELLINGS = {"int2": r"-?\d{1,5}", "int4": r"-?\d{1,10}", "int8": r"-?\d{1,19}", "uuid": r"[\da-f-]{36}"}


@dataclass(frozen=True)
class IdColumns:
    """With several columns, an id is a JSON array of their values as text. With none, it is the row's digest."""

    table: TableInfo
    columns: tuple[str, ...]

    @classmethod
    def of(cls, table: TableInfo, version: int, saved: list[str] | None = None) -> "IdColumns":
        if saved is not None:
            if missing := set(saved) - {*table.columns, "ctid"}:
                raise StoreError(f"the table has lost the column {min(missing)!r} of its ids: run fit again")
            return cls(table, tuple(saved))
        if version == 1:
            names = (*_TOOLS_IDS, *(table.key if len(table.key) == 1 else ()), "id", "langchain_id")
            return cls(table, (next((name for name in names if name in table.columns), "ctid"),))
        tools = [(name,) for name, sign in _TOOLS_IDS.items() if sign in table.columns]
        choices = [
            *tools,
            table.key,
            *((name,) for name in _USUAL_IDS if (name,) in table.unique),
            *table.unique,
        ]
        choices += [(name,) for name in _USUAL_IDS]
        return cls(table, next((each for each in choices if each and set(each) <= set(table.columns)), ()))

    @property
    def only_ids(self) -> set[str]:
        """The columns that are no part of the metadata. Those of a composite key are: one is often the tenant."""
        named = [name for name in self.columns if name in (*_TOOLS_IDS, "id", "langchain_id")]
        return {
            *(named if len(self.columns) == 1 else ()),
            *(self.table.key if len(self.table.key) == 1 else ()),
        }

    @property
    def description(self) -> str:
        if len(self.columns) > 1:
            return f"({', '.join(self.columns)}), as a JSON array"
        return (
            self.columns[0] if self.columns else "a digest of the row, as there is no key or column named id"
        )

    def expression(self, digest: str) -> str:
        """SQL for a row's id, given SQL for its digest."""
        values = [f"{identifier(name)}::text" for name in self.columns]
        if len(values) > 1:
            return f"to_json(ARRAY[{', '.join(values)}])::text"
        made = f"'{MADE_ID}' || encode({digest}, 'hex')"
        return f"coalesce({', '.join([*values, made])})"

    def among(self, ids: Sequence[str], digest: str) -> Statement:
        """A condition that holds for the rows with `ids`, and that the key's index can answer."""
        if not self.columns or any(id_.startswith(MADE_ID) for id_ in ids):
            wanted = "SELECT json_array_elements_text($1::json)"
            return f"{self.expression(digest)} IN ({wanted})", [json.dumps(list(ids)).encode()]
        types = [self.table.columns.get(name, {"type": "tid", "cast": "tid"}) for name in self.columns]
        values = [each for each in map(self._values, ids) if _fit(each, [kind["type"] for kind in types])]
        casts = ", ".join(f"(wanted ->> {place})::{kind['cast']}" for place, kind in enumerate(types))
        wanted = f"SELECT {casts} FROM json_array_elements($1::json) AS wanted"
        return f"({', '.join(map(identifier, self.columns))}) IN ({wanted})", [json.dumps(values).encode()]

    def _values(self, id_: str) -> object:
        try:
            return json.loads(id_) if len(self.columns) > 1 else [id_]
        except ValueError:
            return None


def _fit(values: object, types: list[str]) -> bool:
    """Whether the key could have these values. PostgreSQL fails on those that it cannot cast."""
    if not isinstance(values, list) or len(values) != len(types):
        return False
    return all(
        re.fullmatch(_SPELLINGS.get(kind, "[^\0]*"), str(each))
        for each, kind in zip(values, types, strict=True)
    )
