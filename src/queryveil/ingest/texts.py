"""Reading a file of queries or of public texts: one a line, JSON Lines, or a CSV column."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO, TypeAlias

from queryveil.errors import InputError
from queryveil.ingest.lines import Lines, numbered, read_lines, unfenced
from queryveil.ingest.records import RECORD_SUFFIXES, Record, csv_records, json_records, read_records

QUERY_FIELDS = ("text", "query", "question")

_TextsAndRecords: TypeAlias = list[tuple[str, Record]]  # each text, and its other fields

_SECRET_FIELDS = ("secrets", "secret")
# The start of a JSON object, or of an array of objects or strings. "{name} has asthma" is plain text.
_JSON = re.compile(r'(\[\s*)?\{\s*"|\[\s*("([^"\\]|\\.)*+"\s*(,|\]$)|\]$)', re.MULTILINE)
_NAMES = "|".join(QUERY_FIELDS)
_JSON_FIELD = re.compile(rf'(\[?\s*\{{.*)?"({_NAMES})"\s*:', re.IGNORECASE)
# Column names with no space in or between them, one of which is a text's. "question, please" is plain text.
_HEADER = re.compile(rf'(?=.*(?<![\w-])({_NAMES})(?![\w-]))[\w"-]*([,;\t|][\w"-]+)+', re.IGNORECASE)


@dataclass(frozen=True, repr=False)  # no repr: a traceback that shows locals must not show these
class QueryFile:
    """A file's queries, the secrets that it declares for each, and each one's other fields."""

    texts: list[str]
    secrets: list[list[str]]
    records: list[Record]


def read_texts(path: str | Path) -> list[str]:
    """The texts in a file, trimmed, without blank lines. Raises `InputError` if there are none."""
    return [text for text, _ in _from_file(Path(path))]


def read_queries(path: str | Path) -> QueryFile:
    """As `read_texts`, with each query's secrets."""
    return _with_secrets(_from_file(Path(path)))


def parse_queries(stream: TextIO) -> QueryFile:
    """As `read_queries`, from standard input."""
    name = "standard input"
    return _with_secrets(_from_lines(numbered(stream, name), name))


def secrets_of(record: Record) -> list[str]:
    """A `secrets` field is a list, or one secret. In a CSV cell, the list is written as JSON."""
    secrets = []
    for key, value in record.fields.items():
        if key.strip().casefold() not in _SECRET_FIELDS or value in (None, "", "[]"):
            continue
        if isinstance(value, str) and value.startswith('["'):
            try:
                value = json.loads(value)
            except (ValueError, RecursionError):
                raise record.error("'secrets' begins as a JSON list, and is not one") from None
        secrets += value if isinstance(value, list) else [value]
    if not all(type(secret) in (str, int) for secret in secrets):
        raise record.error("'secrets' must be a list of texts")
    return list(map(str, secrets))


def _from_file(path: Path) -> _TextsAndRecords:
    if path.suffix.lower() in RECORD_SUFFIXES:
        return _from_records(read_records(path, QUERY_FIELDS), str(path))
    return _from_lines(read_lines(path), str(path))


def _from_lines(lines: Lines, name: str) -> _TextsAndRecords:
    """Tell JSON and CSV from plain lines by their content.

    A record that was taken for a plain line would be searched whole, with the secrets that it declares.
    """
    given = list(unfenced(lines))
    filled = [(number, line.strip()) for number, line in given if line.strip()]
    if _JSON.match("\n".join(line for _, line in filled[:3])):
        return _from_records(json_records(filled, name, QUERY_FIELDS), name)
    if len(filled) > 1 and _is_header(filled[0][1]):
        return _from_records(csv_records(given, name, QUERY_FIELDS), name)
    for number, line in filled:
        if _JSON_FIELD.match(line):
            raise InputError(
                f"{name}, line {number}: is JSON, but line {filled[0][0]} is not; remove any title or comment"
            )
    return _not_empty([(line, Record(name, f"line {number}", {})) for number, line in filled], name)


def _is_header(line: str) -> bool:
    """However it is spaced, a line that names a column of texts and one of secrets is a header."""
    cells = {cell.strip(' "').casefold() for cell in re.split(r"[,;\t|]", line)}
    return bool(_HEADER.fullmatch(line) or (cells & {*QUERY_FIELDS} and cells & {*_SECRET_FIELDS}))


def _from_records(records: Iterable[Record], name: str) -> _TextsAndRecords:
    found = []
    for record in records:
        # Skipping it would shift every later result against the caller's own records.
        if not (text := record.pop_required(QUERY_FIELDS)):
            raise record.error("the text is empty")
        found.append((text, record))
    return _not_empty(found, name)


def _not_empty(found: _TextsAndRecords, name: str) -> _TextsAndRecords:
    if not found:
        raise InputError(f"{name} is empty: expected one text a line, or JSON Lines with a 'text' field")
    return found


def _with_secrets(found: _TextsAndRecords) -> QueryFile:
    texts, records = [text for text, _ in found], [record for _, record in found]
    return QueryFile(texts, list(map(secrets_of, records)), records)
