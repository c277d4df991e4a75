"""Reading a folder of documents as rows, with an account of what could not be read."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any, TypeAlias

from queryveil.core.progress import log, say, track
from queryveil.errors import InputError, MissingExtraError
from queryveil.ingest.documents.formats import FORMAT_NAMES, FORMATS, first_few, read_document
from queryveil.ingest.documents.passages import Fits, passages

CorpusRow: TypeAlias = tuple[str, str, dict[str, Any]]  # an id, a text and metadata

_OWN_FIELDS = ("source", "heading", "page")


class FolderReader:
    """Reads the documents under `root`. `unread` collects the relative paths of those that it cannot read.

    An HTML, Word or PDF file that cannot be read is named and skipped, since a large folder always has some odd ones.
    A text file or a subfolder that cannot be read raises `InputError`, unless `lenient` is set.
    """

    def __init__(self, root: Path, fits: Fits | None, lenient: bool) -> None:
        self._root, self._fits, self._lenient = root, fits, lenient
        self.unread: list[str] = []

    def rows(self) -> Iterator[CorpusRow]:
        empty, missing_extras = [], Counter[str]()
        for file in track(self._documents(), "Reading documents"):
            try:
                rows = self.rows_of(file)
            except MissingExtraError as error:
                missing_extras[str(error)] += 1
                self.unread.append(self._source(file))
            except InputError as error:
                self._skip(file, error, expected=FORMATS[file.suffix.lower()] not in ("plain", "markdown"))
            else:
                if not rows:
                    empty.append(self._source(file))
                yield from rows
        for problem, count in missing_extras.items():
            log.warning(f"{self._root}: skipped {count:,} files. {problem}")
        if empty:
            log.warning(f"{self._root}: there is no text in {first_few(empty)}")

    def rows_of(self, file: Path) -> list[CorpusRow]:
        """A row for each passage of one file."""
        document, source = read_document(file), self._source(file)
        name = PurePosixPath(source).stem
        found = list(passages(document, name, self._fits))
        if not found and not document.has_struck:  # it may be in the middle of being saved
            self.unread.append(source)
        if source.count("\\") > file.relative_to(self._root).as_posix().count("\\"):
            log.warning(f"The name of {source} is not UTF-8, so its odd bytes are written as \\xNN")
        front_matter = {
            f"front_matter_{key}" if key in _OWN_FIELDS else key: value
            for key, value in document.metadata.items()
            if value not in (None, "")
        }
        rows = []
        for number, passage in enumerate(found, 1):
            metadata = {"title": passage.heading or document.title or name, "source": source} | front_matter
            place = {"heading": passage.heading, "page": passage.page}
            metadata |= {key: value for key, value in place.items() if value}
            rows.append((source if len(found) == 1 else f"{source}#{number}", passage.text, metadata))
        return rows

    def _documents(self) -> list[Path]:
        """The files to read, in the same order on every machine. Hidden names are left out."""

        def unlisted(error: OSError) -> None:
            problem = InputError(f"cannot read {error.filename}: {error.strerror}")
            self._skip(Path(error.filename), problem, expected=False)

        documents, others = [], Counter[str]()
        for parent, folders, names in os.walk(self._root, onerror=unlisted):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            for path in (Path(parent, name) for name in folders + names if not name.startswith((".", "~$"))):
                if path.name not in folders and path.suffix.lower() in FORMATS:
                    documents.append(path)
                elif os.path.islink(path) and not os.path.isfile(path):  # noqa: PTH113, PTH114 - they never raise
                    # It could lead anywhere, and what is indexed goes to someone else's server.
                    problem = InputError(f"{path} is a link, and linked folders are not read")
                    self._skip(path, problem, expected=True)
                elif path.name not in folders:
                    others[path.suffix.lower() or "no suffix"] += 1
        if not documents:
            raise InputError(f"{self._root} has no corpus.jsonl and no {FORMAT_NAMES} files")
        if others:
            kinds = ", ".join(f"{count:,} {suffix}" for suffix, count in others.most_common(5))
            say(f"{self._root}: skipped {others.total():,} files that are not {FORMAT_NAMES} ({kinds})")
        return sorted(documents, key=Path.as_posix)

    def _skip(self, path: Path, error: InputError, *, expected: bool) -> None:
        """Note a path as unread. An error that is not `expected` is raised, unless the reader is lenient."""
        if not (expected or self._lenient) or path == self._root:
            raise error
        log.warning(f"Skipped: {error}")
        self.unread.append(self._source(path))

    def _source(self, path: Path) -> str:
        name = path.relative_to(self._root).as_posix()
        return os.fsencode(name).decode(errors="backslashreplace")
