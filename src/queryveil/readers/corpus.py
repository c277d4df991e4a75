"""A corpus as rows: a BEIR folder, JSON Lines, CSV, or a folder of .txt and .md files."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

from queryveil.core.progress import say
from queryveil.errors import InputError
from queryveil.readers.lines import read_lines
from queryveil.readers.passages import split_markdown, split_text
from queryveil.readers.records import ID_FIELDS, RECORD_SUFFIXES, Record, read_records
from queryveil.types import Rows

TEXT_FIELDS = ("text", "content", "contents", "page_content", "body", "passage")

_MARKDOWN_SUFFIXES = (".md", ".markdown")
_DOCUMENT_SUFFIXES = (".txt", *_MARKDOWN_SUFFIXES)

_Row: TypeAlias = tuple[str, str, dict[str, Any]]


def read_corpus(path: str | Path) -> Rows:
    """The rows of a corpus in file order, without vectors. Raises `InputError`, naming file and line."""
    path = Path(path)
    rows = list(_rows(path))
    if not any(text for _, text, _ in rows):
        raise InputError(f"{path} holds no text")
    return Rows([row[0] for row in rows], [row[1] for row in rows], [row[2] for row in rows], None)


def _rows(path: Path) -> Iterator[_Row]:
    if not path.exists():
        raise InputError(f"there is no file or folder at {path}")
    if (path / "corpus.jsonl").is_file():
        path /= "corpus.jsonl"
    if path.is_dir():
        return _from_documents(path, _documents(path))
    if path.suffix.lower() in RECORD_SUFFIXES:
        return _from_records(read_records(path, TEXT_FIELDS))
    if path.suffix.lower() in _DOCUMENT_SUFFIXES:
        return _from_documents(path.parent, [path])
    raise InputError(
        f"{path} is not a kind of corpus that queryveil reads: give a BEIR folder, a .jsonl or .csv file, "
        "or a folder of .txt and .md files"
    )


def _from_records(records: Iterable[Record]) -> Iterator[_Row]:
    places: dict[str, str] = {}
    has_ids = False
    for number, record in enumerate(records, 1):
        given = record.pop(ID_FIELDS)
        if number == 1:
            has_ids = given is not None
        if bool(given) != has_ids:
            raise record.error("either every row needs an id, or none may have one")
        id_ = given or str(number)
        if id_ in places:
            raise record.error(f"the id {id_[:60]!r} is already used by {places[id_]}")
        places[id_] = record.place

        text, title = record.pop_required(TEXT_FIELDS), record.pop(["title"])
        metadata = record.fields
        if isinstance(metadata.get("metadata"), dict):
            metadata = metadata.pop("metadata") | metadata
        metadata = {key: value for key, value in metadata.items() if value not in (None, "")}
        # A row with no text stays, so that rows still line up with a file of ready vectors.
        yield (
            (id_, f"{title} {text}".strip(), {"title": title} | metadata) if title else (id_, text, metadata)
        )


def _documents(folder: Path) -> list[Path]:
    """The documents under `folder`, in the same order on every machine. Hidden names are left out."""

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}")

    files: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [Path(parent, name) for name in names if not name.startswith((".", "~$"))]
    documents = [file for file in files if file.suffix.lower() in _DOCUMENT_SUFFIXES]
    if not documents:
        raise InputError(f"{folder} has no corpus.jsonl and no .txt or .md files")
    if len(files) > len(documents):
        say(f"{folder}: skipped {len(files) - len(documents):,} of {len(files):,} files: not .txt or .md")
    return sorted(documents, key=Path.as_posix)


def _from_documents(folder: Path, files: Iterable[Path]) -> Iterator[_Row]:
    for file in files:
        text = "\n".join(line.rstrip() for _, line in read_lines(file))
        if file.suffix.lower() in _MARKDOWN_SUFFIXES:
            passages = list(split_markdown(text))
        else:
            passages = [("", passage) for passage in split_text(text)]
        source = file.relative_to(folder).as_posix()
        for number, (heading, passage) in enumerate(passages, 1):
            id_ = source if len(passages) == 1 else f"{source}#{number}"
            yield id_, passage, {"title": heading or file.stem, "source": source}
