"""Reading a corpus as rows, from a BEIR folder, JSON Lines, CSV or documents."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from queryveil.core.progress import log
from queryveil.errors import InputError
from queryveil.ingest.column_types import Untyped, column_types
from queryveil.ingest.documents.formats import FORMAT_NAMES, FORMATS
from queryveil.ingest.documents.passages import Fits
from queryveil.ingest.folder import CorpusRow, FolderReader
from queryveil.ingest.records import ID_FIELDS, RECORD_SUFFIXES, Record, read_records
from queryveil.types import Rows

TEXT_FIELDS = ("text", "content", "contents", "page_content", "body", "passage")

# The ids are the records' own, or the records' numbers, or made from the names of files.
IdSource: TypeAlias = Literal["records", "numbers", "files"]

_WHY_UNTYPED = {
    "ambiguous date": ("can be read in two ways", "to filter on it, write dates as 2024-12-31"),
    "ambiguous number": (
        "can be read in two ways",
        "to filter on it, write 1234.5, and part the cells with commas",
    ),
    "not a number": (
        "is not a plain number",
        "to compare it as numbers, move words and units to another column",
    ),
}


@dataclass(frozen=True)
class Corpus:
    rows: Rows
    ids_from: IdSource = "records"
    # The files and folders that gave no text, as a row's `source` would name them.
    unread: tuple[str, ...] = ()


def read_corpus(path: str | Path) -> Rows:
    """The rows of a corpus in file order, without vectors. Raises `InputError`, naming file and line."""
    return load_corpus(Path(path)).rows


def load_corpus(path: Path, fits: Fits | None = None, *, lenient: bool = False) -> Corpus:
    """As `read_corpus`, with documents cut into passages for which `fits` holds. For `lenient`, see `FolderReader`."""
    if not path.exists():
        raise InputError(f"there is no file or folder at {path}")
    if (path / "corpus.jsonl").is_file():
        path /= "corpus.jsonl"
    folder = FolderReader(path if path.is_dir() else path.parent, fits, lenient)
    ids_from: IdSource = "files"
    if path.is_dir():
        rows = list(folder.rows())
    elif path.suffix.lower() in FORMATS:
        rows = folder.rows_of(path)
    elif path.suffix.lower() in RECORD_SUFFIXES:
        rows, ids_from = _from_records(list(read_records(path, TEXT_FIELDS)))
    else:
        raise InputError(
            f"{path} is not a kind of corpus that queryveil reads: give a BEIR folder, a .jsonl or .csv file, "
            f"or a folder of {FORMAT_NAMES} files"
        )
    if not any(text for _, text, _ in rows):
        raise InputError(f"{path} holds no text" + (" that could be read" if path.is_dir() else ""))
    ids, texts, metadata = map(list, zip(*rows, strict=True))
    return Corpus(Rows(ids, texts, metadata, None), ids_from, tuple(folder.unread))


def _from_records(records: list[Record]) -> tuple[list[CorpusRow], IdSource]:
    popped = [(each.pop(ID_FIELDS), each.pop_required(TEXT_FIELDS), each.pop(["title"])) for each in records]
    has_ids = bool(popped) and popped[0][0] is not None
    if records and records[0].delimiter:
        _convert_cells(records)
    rows: list[CorpusRow] = []
    places: dict[str, str] = {}  # by id
    for number, (record, (given_id, text, title)) in enumerate(zip(records, popped, strict=True), 1):
        if bool(given_id) != has_ids:
            raise record.error("either every row needs an id, or none may have one")
        id_ = given_id or str(number)
        if id_ in places:
            raise record.error(f"the id {id_[:60]!r} is already used by {places[id_]}")
        places[id_] = record.place

        metadata = record.fields
        if isinstance(metadata.get("metadata"), dict):
            metadata = metadata.pop("metadata") | metadata
        metadata = {key: value for key, value in metadata.items() if value not in (None, "")}
        if title:
            text, metadata = f"{title} {text}".strip(), {"title": title} | metadata
        rows.append((id_, text, metadata))  # even with no text, so that rows line up with a file of vectors
    if len(rows) > len(empty := [id_ for id_, text, _ in rows if not text]) > 0:
        source = records[0].source
        log.warning(f"{source}: {len(empty):,} records have no text, such as that of {places[empty[0]]}")
    return rows, "records" if has_ids else "numbers"


def _convert_cells(records: list[Record]) -> None:
    """Turn CSV cells into numbers, dates and booleans, so that filters compare them as such."""
    columns: dict[str, dict[str, Record]] = defaultdict(dict)  # each distinct cell, and its first row
    for record in records:
        for name, cell in record.fields.items():
            columns[name].setdefault(cell, record)
    for name, values in column_types(columns, records[0].delimiter).items():
        if isinstance(values, Untyped):
            problem, remedy = _WHY_UNTYPED[values.cause]
            message = f"{values.cell[:60]!r} {problem}, so the column {name!r} stays text: {remedy}"
            log.warning(columns[name][values.cell].error(message))
            continue
        for record in records:
            record.fields[name] = values.get(record.fields.get(name, ""))
