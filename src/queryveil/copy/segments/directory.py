"""A copy's files, in the folder `copy/` of its profile: segments, their cells, and the commit that lists them.

The commit is replaced last, so wherever a writer stops, the copy is one whole generation. Writers hold the
profile's lock. Each fit gives its copy a new `name`, so the copy changes in the same step as the profile. Each
file takes its owner, group and mode from the folder.
"""

import re
import secrets
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import cycle
from pathlib import Path
from weakref import WeakValueDictionary

import numpy as np

from queryveil.copy.segments import format_2
from queryveil.copy.segments.cells import Cells
from queryveil.copy.segments.commit import Commit
from queryveil.copy.segments.generation import Generation
from queryveil.copy.segments.rows import compress_numbers, decompress_numbers
from queryveil.copy.segments.segment import Segment
from queryveil.core.files import Watch, flush, inherit_permissions, replacing, revision
from queryveil.core.keys import Key
from queryveil.core.sealing import SealedFile, seal, unseal
from queryveil.errors import ProfileError, one_line

FOLDER = "copy"
_FILES_A_LOOK = 8
_OURS = re.compile(r"[0-9a-f]{16}(\.commit|\.json|-[0-9a-f]{16}(\.segment|\.cells)?)|\.partial-.*")


class StillArriving(ProfileError):
    """The folder is a mirror of another, and lacks a segment. It was last added to `idle` seconds ago."""

    idle: float


class CopyWatch:
    """Looks at the commit every time, and at a few of its files in turn: a large copy has hundreds."""

    def __init__(self, commit: Watch, paths: Sequence[Path]) -> None:
        few = [Watch(paths[at : at + _FILES_A_LOOK]) for at in range(0, len(paths) or 1, _FILES_A_LOOK)]
        self._commit, self._few, self._changed = commit, cycle(few), False

    def changed(self) -> bool:
        self._changed = self._changed or self._commit.changed() or next(self._few).changed()
        return self._changed


def new_name() -> str:
    return secrets.token_hex(8)


@dataclass(frozen=True)
class Directory:
    profile: Path
    name: str
    key: Key | None = None
    # By file and revision, so that a reader that follows a sync reads only what is new.
    _open: WeakValueDictionary[object, Segment] = field(default_factory=WeakValueDictionary, init=False)

    @property
    def folder(self) -> Path:
        return self.profile / FOLDER

    @property
    def _commit_file(self) -> Path:
        return self.folder / f"{self.name}.commit"

    def open(self) -> Generation:
        """The current generation, every byte checked. Raises `ProfileError`."""
        return self.open_watched()[0]

    def open_watched(self, *, previous: bool = False) -> tuple[Generation, CopyWatch]:
        """With a watch on its files. A reader that a writer overtakes starts again."""
        while True:
            began = Watch([self._commit_file])
            try:
                with self._reading():
                    if pointer := self._format_2_pointer():
                        watch = CopyWatch(began + Watch([pointer, *format_2.files_of(pointer)]), [])
                        return format_2.read(pointer), watch
                    commit = self._commit()
                    listed = commit.previous if previous and commit.previous else commit
                    paths = [self.folder / file for file in listed.own_files()]
                    watch = CopyWatch(began, paths)
                    self._refuse_gaps(paths, commit.origin)
                    segments = [self.segment(entry.file) for entry in listed.entries]
                    cells = [self.cells(entry.cells) for entry in listed.entries if entry.cells]
                    return Generation(listed, segments, np.concatenate(cells) if cells else None), watch
            except ProfileError:
                if not began.changed():
                    raise

    def segment(self, file: str) -> Segment:
        version = file, revision(self.folder / file)
        if (segment := self._open.get(version)) is None:
            with self._reading():
                sealed = SealedFile(self.folder / file, self.key)
                sealed.verify()

            def read(start: int, size: int) -> bytes:
                try:
                    return sealed.read(start, size)
                except (OSError, ValueError) as error:
                    raise self._unreadable(error) from None

            segment = self._open[version] = Segment(read)
        return segment

    def cells(self, file: str) -> Cells:
        with self._reading():
            return decompress_numbers(unseal((self.folder / file).read_bytes(), self.key, file), "u2")

    def add_cells(self, cells: Cells) -> str:
        return self.add(compress_numbers(cells), "cells")

    def add(self, content: bytes, kind: str = "segment") -> str:
        """Returns its file's name. `sweep` deletes the file unless a commit lists it."""
        path = self.folder / f"{self.name}-{new_name()}.{kind}"
        self._write(path, content)
        return path.name

    def publish(self, commit: Commit) -> None:
        self._make_folder()
        self._write(self._commit_file, replace(commit, origin=self.folder.stat().st_ino).pack())

    def files_in_use(self) -> set[str]:
        with self._reading():
            if pointer := self._format_2_pointer():
                return {pointer.name, format_2.folder_of(pointer).name}
            return {self._commit_file.name, *self._commit().files()}

    def _commit(self) -> Commit:
        return Commit.unpack(unseal(self._commit_file.read_bytes(), self.key, self._commit_file.name))

    def _format_2_pointer(self) -> Path | None:
        pointer = self.folder / f"{self.name}.json"
        return pointer if self.key is None and not self._commit_file.exists() and pointer.exists() else None

    def _refuse_gaps(self, paths: list[Path], origin: int) -> None:
        """Where a commit was written, its segments were there before it. Elsewhere they may come after."""
        if not all(map(Path.exists, paths)) and (status := self.folder.stat()).st_ino != origin:
            error = StillArriving(
                f"the copy in {self.profile} is missing or damaged (a segment has not arrived): let its mirror "
                "finish, or run `queryveil sync --rebuild`"
            )
            error.idle = time.time() - status.st_ctime
            raise error

    def _make_folder(self) -> None:
        with self._writing():
            if not self.folder.is_dir():
                self.folder.mkdir(mode=0o700)
                inherit_permissions(self.folder, self.profile, 0o700)

    def _write(self, path: Path, content: bytes) -> None:
        self._make_folder()
        with self._writing():
            with replacing(path) as scratch:
                scratch.write_bytes(seal(content, self.key, path.name))
                inherit_permissions(scratch, self.folder)
            flush(self.folder)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ProfileError(f"cannot write the copy in {self.folder}: {error.strerror}") from None

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            raise self._unreadable(error) from None

    def _unreadable(self, error: Exception) -> ProfileError:
        if isinstance(error, PermissionError):
            return ProfileError(
                f"this user may not read the copy in {self.profile}: grant that with chgrp -R and chmod -R on "
                f"its folder {FOLDER}, whose owner, group and mode every sync keeps"
            )
        if isinstance(error, OSError) and not isinstance(error, FileNotFoundError | NotADirectoryError):
            return ProfileError(f"cannot read the copy in {self.profile}: {one_line(error)}")
        how = "a file is gone" if isinstance(error, OSError) else "its files are not as they were written"
        return ProfileError(
            f"the copy in {self.profile} is missing or damaged ({how}): run `queryveil sync --rebuild`"
        )


def sweep(profile: Path, name: str | None, key: Key | None) -> None:
    """Delete every file that the copy called `name` does not use: older ones, and a failed or killed writer's."""
    folder = profile / FOLDER
    kept = () if name is None else Directory(profile, name, key).files_in_use()
    for path in folder.iterdir() if folder.is_dir() else ():
        if _OURS.fullmatch(path.name) and path.name not in kept:
            with suppress(OSError):  # Windows refuses while a reader has it open: the next writer will
                shutil.rmtree(path) if path.is_dir() else path.unlink()
    with suppress(OSError):  # one whose owner or mode was chosen stays, for the next copy to take after
        if (status := folder.stat()).st_uid == profile.stat().st_uid and not status.st_mode & 0o077:
            folder.rmdir()


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
