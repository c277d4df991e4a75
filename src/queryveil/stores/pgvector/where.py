"""A profile's filter as SQL, in forms that the table's own indexes can answer."""

import json
from collections.abc import Collection
from dataclasses import dataclass

from queryveil.errors import StoreError
from queryveil.stores.base import Scalar, StoreSettings
from queryveil.stores.layouts import UUID
from queryveil.stores.pgvector.catalogue import JSON_TYPES, TableInfo
from queryveil.stores.pgvector.connections import identifier, literal
from queryveil.stores.pushdown import SIGNS, Dialect

_NUMBERS = ("int2", "int4", "int8", "numeric")
_KINDS = {"text": (str,), "varchar": (str,), "bool": (bool,), **dict.fromkeys(_NUMBERS, (int, float))}


@dataclass(frozen=True)
class Where:
    """A name is one of the `columns` that are metadata, or else a key of the `metadata` column."""

    table: TableInfo
    columns: Collection[str]
    metadata: str | None
    has_json_text: bool  # metadata that the server cannot look inside

    def translate(self, settings: StoreSettings) -> tuple[str | None, bool]:
        return Dialect[str](
            equal=self._equal if settings.layout_version >= 3 else self._equal_once_cast,
            compare=self._compare,
            passes_text=lambda name: not self._is_number_column(name),
            all_of=lambda parts: f"({' AND '.join(parts)})",
            any_of=_any_of,
            negate=lambda part: f"({part} IS NOT TRUE)",
        ).translate(settings)

    def _equal(self, name: str, values: list[Scalar]) -> str | None:
        if name not in self.columns:
            return self._in_metadata(name, values) if self._looks_inside(name) else None
        column, kind = identifier(name), self.table.columns[name]["type"]
        if kind in _KINDS:
            if not (fitting := [value for value in values if type(value) in _KINDS[kind]]):
                raise StoreError(
                    f"the filter has no value of the type of the column {name!r}, which is {kind}"
                )
            return f"({column} IN ({', '.join(map(_constant, fitting))}))"
        if kind == "uuid" and all(isinstance(value, str) and UUID.fullmatch(value) for value in values):
            return f"({column} IN ({', '.join(map(_constant, values))}))"
        as_json = f"{column}::jsonb" if kind in JSON_TYPES else f"to_jsonb({column})"
        return _any_of(
            [f"{as_json} @> {literal(json.dumps(value))}" for value in values]
        )  # or has the member

    def _compare(self, name: str, operator: str, number: float) -> str | None:
        test = f"{SIGNS[operator]} {number!r}"
        if self._is_number_column(name):
            return f"({identifier(name)} {test})"
        passes = f'? (@ {test} || @.type() == "string")'
        if name in self.columns:
            return f"(to_jsonb({identifier(name)}) @? {literal(f'$[*] {passes}')})"
        if not (self._looks_inside(name) and self.metadata):
            return None
        return f"({identifier(self.metadata)}::jsonb @? {literal(f'$.{json.dumps(name)}[*] {passes}')})"

    def _is_number_column(self, name: str) -> bool:
        return name in self.columns and self.table.columns[name]["type"] in _NUMBERS

    def _equal_once_cast(self, name: str, values: list[Scalar]) -> str:
        """Layout versions 1 and 2, in which PostgreSQL reads each value as the column's type."""
        if self.metadata and name not in self.columns:
            return self._in_metadata(name, values)
        column, kind = identifier(name), self.table.columns.get(name, {"type": ""})["type"]
        texts = [literal(value if isinstance(value, str) else json.dumps(value)) for value in values]
        if kind in JSON_TYPES:
            return _any_of([f"{column}::jsonb @> {literal(json.dumps(value))}" for value in values])
        if kind.startswith("_"):  # how PostgreSQL names the type of an array
            return _any_of([f"{text} = ANY({column})" for text in texts])
        return f"({column} IN ({', '.join(texts)}))"

    def _looks_inside(self, name: str) -> bool:
        if not (self.metadata or self.has_json_text):
            raise StoreError(f"the table has no metadata column {name!r} to filter on")
        return not self.has_json_text

    def _in_metadata(self, name: str, values: list[Scalar]) -> str:
        """By containment, which a GIN index can answer."""
        forms = [json.dumps({name: form}) for value in values for form in (value, [value])]
        return _any_of([f"{identifier(self.metadata or '')}::jsonb @> {literal(form)}" for form in forms])


def _any_of(parts: list[str]) -> str:
    return f"({' OR '.join(parts)})"


def _constant(value: Scalar) -> str:
    return literal(value) if isinstance(value, str) else json.dumps(value)
