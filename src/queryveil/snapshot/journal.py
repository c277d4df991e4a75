"""Keeping a store's replies on disk while it is being read, so that a killed run does not pay for them again.

A crawl asks the same things in the same order each time. So to resume is to start again, with the replies
that have been paid for coming from here. Those replies are as old as the journal, so a reading that uses them
counts from when the journal `began`. Under a key, every value in it is encrypted.
"""

import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from queryveil.core.cache import CacheEntry, digest
from queryveil.core.keys import find_key
from queryveil.core.progress import say
from queryveil.core.sealing import BrokenSeal, seal, unseal
from queryveil.errors import QueryveilError, StoreError, one_line
from queryveil.snapshot.manifest import row_hashes
from queryveil.stores.base import Backend, BackendProxy
from queryveil.stores.faults import NOT_REFUSALS
from queryveil.types import CoverText, Payload, Rows

_LONGEST_SECONDS = 24 * 3600  # that any job's journal is of use
_CHECKED = 3  # replies that are asked for again, to see that this is still the same store
_SAME = 0.8  # of the ids: an approximate index may not give the very same rows
_SCHEMA = """
PRAGMA synchronous = OFF;  -- enough for a kill; what a power cut spoils is thrown away
PRAGMA journal_mode = TRUNCATE;
CREATE TABLE IF NOT EXISTS rows (number INTEGER PRIMARY KEY, content BLOB);
CREATE TABLE IF NOT EXISTS replies (request TEXT PRIMARY KEY, numbers BLOB);
CREATE TABLE IF NOT EXISTS began (seconds BLOB);
"""


@contextmanager
def journalled(backend: Backend, name: object, seconds: float) -> Iterator["Journal"]:
    """The journal of the job called `name` is taken up if it began under `seconds` ago, and deleted at its end."""
    with closing(Journal(backend, f"{digest(name)}.sqlite", seconds)) as journal:
        try:
            yield journal
        except StoreError as error:
            if not isinstance(error, NOT_REFUSALS):  # the replies themselves may be at fault
                journal.forget()
            raise
        journal.forget()


class Journal(BackendProxy):
    """Keeps nothing until it is told to `begin`, since most stores are sent few requests."""

    def __init__(self, backend: Backend, name: str, seconds: float) -> None:
        super().__init__(backend)
        self._name, self._seconds, self._key = name, seconds, find_key()
        self._pepper = None if self._key is None else self._key.derive("journal")
        self._file: sqlite3.Connection | None = None
        self._numbers: dict[str, int] = {}
        self._unchecked = 0
        self.began: float | None = None  # in seconds since 1970

    def begin(self) -> None:
        if self._file is not None:
            return
        with suppress(sqlite3.DatabaseError, BrokenSeal):  # damaged, or kept under another key
            self._open()
        if self.began is None or not 0 <= time.time() - self.began <= self._seconds:
            self.forget()
            self._open()
        for path in self._path.parent.iterdir():
            with suppress(OSError):  # another process may be doing the same
                if (
                    self._path.stat().st_mtime - path.stat().st_mtime > _LONGEST_SECONDS
                ):  # by the disk's own clock
                    path.unlink()
        if self._numbers:
            say(f"Resuming: {len(self._numbers):,} rows were read by an earlier run.")

    def send(self, payload: Payload, limit: int) -> Rows:
        if self._file is None:
            return self.backend.send(payload, limit)
        request = digest(payload.text if isinstance(payload, CoverText) else payload, limit, self._pepper)
        try:
            kept = self._read(self._file, request)
            if kept is not None and not self._unchecked:
                return kept
            rows = self.backend.send(payload, limit)
            if kept is None:
                self._write(self._file, request, rows)
                return rows
            self._unchecked -= 1
            if _agree(kept, rows):
                return kept
            say("The store now answers differently, so it is read from the start.")
            self.forget()
            self._write(self._open(), request, rows)
            return rows
        except (sqlite3.Error, BrokenSeal) as error:
            self.forget()
            raise QueryveilError(f"cannot keep the crawl in {self._path.parent}: {one_line(error)}") from None

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        self._file = None

    def forget(self) -> None:
        if self._file is not None:
            self.close()
            for path in (self._path, self._path.with_name(f"{self._path.name}-journal")):
                path.unlink(missing_ok=True)

    @cached_property
    def _path(self) -> Path:
        path = CacheEntry("crawls", self._name).path
        path.parent.chmod(0o700)
        return path

    def _open(self) -> sqlite3.Connection:
        self._path.touch(0o600)
        self._file = file = sqlite3.connect(self._path)
        file.executescript(_SCHEMA)
        rows = file.execute("SELECT number, content FROM rows")
        self._numbers = {self._row(number, content)[0]: number for number, content in rows}
        self._unchecked = _CHECKED if self._numbers else 0
        with file:
            if (began := file.execute("SELECT seconds FROM began").fetchone()) is None:
                began = (self._seal(0 if self._numbers else time.time(), "began"),)
                file.execute("INSERT INTO began VALUES (?)", began)
        self.began = self._unseal(began[0], "began")[0]
        return file

    def _write(self, file: sqlite3.Connection, request: str, rows: Rows) -> None:
        if not len(rows):  # a store that is being reloaded answers so
            return
        with file:
            for at, id_ in enumerate(rows.ids):
                if id_ not in self._numbers:
                    self._numbers[id_] = number = len(self._numbers)
                    vector = b"" if rows.vectors is None else rows.vectors[at].tobytes()
                    content = self._seal([id_, rows.texts[at], rows.metadata[at]], f"row {number}", vector)
                    file.execute("INSERT INTO rows VALUES (?, ?)", (number, content))
            numbers = self._seal([self._numbers[id_] for id_ in rows.ids], request)
            file.execute("INSERT INTO replies VALUES (?, ?)", (request, numbers))

    def _read(self, file: sqlite3.Connection, request: str) -> Rows | None:
        listed = file.execute("SELECT numbers FROM replies WHERE request = ?", (request,)).fetchone()
        if listed is None:
            return None
        found = []
        for number in self._unseal(listed[0], request)[0]:
            (content,) = file.execute("SELECT content FROM rows WHERE number = ?", (number,)).fetchone() or [
                b""
            ]
            found.append(self._row(number, content))
        ids, texts, metadata, vectors = map(list, zip(*found, strict=True))
        return Rows(ids, texts, metadata, np.stack(vectors) if all(map(len, vectors)) else None)

    def _row(self, number: int, content: bytes) -> tuple[Any, ...]:
        """Its id, text, metadata and vector, which may be empty."""
        row, vector = self._unseal(content, f"row {number}")
        return *row, np.frombuffer(vector, np.float32)

    def _seal(self, value: object, label: str, tail: bytes = b"") -> bytes:
        line = json.dumps(value, skipkeys=True, default=str).encode()
        return seal(b"%s\n%s" % (line, tail), self._key, label)

    def _unseal(self, sealed: object, label: str) -> tuple[Any, bytes]:
        if not isinstance(sealed, bytes):
            raise BrokenSeal
        line, _, tail = unseal(sealed, self._key, label).partition(b"\n")
        return json.loads(line), tail


def _agree(kept: Rows, now: Rows) -> bool:
    """Only its replies tell a store from another object, or from itself under another model."""
    before, after = (
        dict(zip(rows.ids, row_hashes(replace(rows, versions=None)), strict=True)) for rows in (kept, now)
    )
    shared = before.keys() & after.keys()
    return len(shared) >= _SAME * max(len(kept), len(now)) and all(
        before[id_] == after[id_] for id_ in shared
    )
