"""JSON, JSON Lines and CSV as records with named fields."""

import csv
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from queryveil.core.progress import say
from queryveil.errors import InputError
from queryveil.readers.lines import Lines, read_lines

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
TABLE_SUFFIXES = (".csv", ".tsv")
RECORD_SUFFIXES = JSON_SUFFIXES + TABLE_SUFFIXES
ID_FIELDS = ("_id", "id")

_DELIMITERS = ",;\t|"
_HEADER_WITHIN_LINES = 20
_LARGEST_CELL = 2**31 - 1


@dataclass(frozen=True)
class Record:
    source: str
    place: str
    fields: dict[str, Any]

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.source}, {self.place}: {problem}")

    def pop(self, names: Sequence[str]) -> str | None:
        """Remove the first of `names` that is present, in any letter case, and give its trimmed text."""
        keys = {key.strip().casefold(): key for key in reversed(self.fields)}
        name = next((name for name in names if name in keys), None)
        if name is None:
            return None
        value = self.fields.pop(keys[name])
        if isinstance(value, bool) or not isinstance(value, str | int | None):
            raise self.error(f"'{name}' must be a string, not {type(value).__name__}")
        text = "" if value is None else str(value).strip()
        try:
            text.encode()
        except UnicodeEncodeError:
            raise self.error(f"'{name}' is not valid Unicode text") from None
        return text

    def pop_required(self, names: Sequence[str]) -> str:
        text = self.pop(names)
        if text is None:
            raise self.error(f"has no '{names[0]}' field")
        return text


def read_records(path: Path, text_fields: Sequence[str]) -> Iterator[Record]:
    """The records of a file. A table's header is the first line that names one of `text_fields`."""
    suffix = path.suffix.lower()
    if suffix in TABLE_SUFFIXES:
        return _table(read_lines(path), str(path), text_fields)
    return json_records(read_lines(path), str(path))


def json_records(lines: Lines, name: str) -> Iterator[Record]:
    """An object a line, or one array of objects."""
    filled = ((number, line.strip()) for number, line in lines if line.strip())
    for position, (number, line) in enumerate(filled):
        if position == 0 and line.startswith("["):
            items = _parse("\n".join([line, *(rest for _, rest in filled)]), name, "a JSON array")
            for index, item in enumerate(items, 1):
                yield _record(item, name, f"item {index}")
        else:
            yield _record(_parse(line, f"{name}, line {number}", "one JSON object"), name, f"line {number}")


def _parse(text: str, where: str, expected: str) -> Any:
    try:
        # NaN, which pandas writes for a missing value, is not JSON, and no store accepts it.
        return json.loads(text, parse_constant=lambda _: None)
    except (ValueError, RecursionError) as error:
        reason = error.msg if isinstance(error, json.JSONDecodeError) else "too long or too deeply nested"
        raise InputError(f"{where}: expected {expected} ({reason})") from None


def _record(value: object, name: str, place: str) -> Record:
    if not isinstance(value, dict):
        raise InputError(f"{name}, {place}: expected a JSON object with a 'text' field")
    return Record(name, place, value)


def _table(lines: Lines, name: str, text_fields: Sequence[str]) -> Iterator[Record]:
    csv.field_size_limit(_LARGEST_CELL)
    rest = (line for _, line in lines)
    opening = list(islice(rest, _HEADER_WITHIN_LINES))
    header_line, delimiter, columns = _header(opening, name, text_fields)
    folded = [column.casefold() for column in columns]
    for column, count in Counter(filter(None, folded)).items():
        if count > 1:
            raise InputError(f"{name}, line {header_line}: {count} columns are named {column!r}")
    if any(line.strip() for line in opening[: header_line - 1]):
        say(f"{name}: the header is line {header_line}; the lines above it are skipped")
    text_column = next(folded.index(field) for field in text_fields if field in folded)

    body = (line + "\n" for line in chain(opening[header_line:], rest))
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        place = f"line {header_line + reader.line_num + 1}"
        try:
            cells = [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error:
            raise InputError(
                f'{name}, {place}: a quote is not closed; inside a cell, write " as ""'
            ) from None
        if not any(cells) or cells == columns:
            continue
        if any(cells[len(columns) :]) or len(cells) <= text_column:
            raise InputError(
                f"{name}, {place}: has {len(cells)} cells where the header has {len(columns)}; "
                f"put quotes around a cell that holds {delimiter!r} or a line break"
            )
        named = zip(columns, cells, strict=False)
        yield Record(name, place, {column: cell for column, cell in named if column})


def _header(opening: list[str], name: str, text_fields: Sequence[str]) -> tuple[int, str, list[str]]:
    """The header's line number, the delimiter that splits it, and its column names."""
    for number, line in enumerate(opening, 1):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            columns = [cell.strip() for cell in cells]
            if any(column.casefold() in text_fields for column in columns):
                # With one column nothing is a delimiter, and spreadsheets leave commas unquoted.
                return number, delimiter if len(columns) > 1 else "\x1f", columns
    if not any(line.strip() for line in opening):
        raise InputError(f"{name} is empty")
    raise InputError(f"{name} needs a header row with a column named one of: {', '.join(text_fields)}")
