"""The on-disk cache of exported models, texts' vectors and training checkpoints. Never a query.

Whatever may come from a store's rows is a `CacheEntry`: it is encrypted where a key is set, and it expires.
"""

import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path

import numpy as np

from queryveil.core.files import replacing
from queryveil.core.keys import KeyArgument, find_key, using_key
from queryveil.core.sealing import BrokenSeal, seal, unseal

_LIFE_SECONDS = 14 * 86_400
_JOBS, _SEALED = "jobs", ".sealed"
_EXPIRING = ("vectors/*/*", "training/*", "drafts/*", "crawls/*", f"{_JOBS}/*")

_JOB: ContextVar[tuple[Path, set[str]]] = ContextVar(
    "the list of the entries that this profile's jobs have used"
)


def _root() -> Path:
    return Path(os.environ.get("QUERYVEIL_CACHE") or Path.home() / ".cache" / "queryveil")


def cache_folder(*names: str) -> Path:
    """A folder under `$QUERYVEIL_CACHE` (default `~/.cache/queryveil`), which only its owner can enter."""
    _root().mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = _root().joinpath(*names)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


class CacheEntry:
    """One file of the cache. Under a key, even its name is keyed, since a hash would confirm a guess at a row."""

    def __init__(self, *names: str) -> None:
        *folders, name = names
        self._key = find_key()
        if self._key is not None:
            name = self._key.derive(f"cache entry {name}")[:12].hex() + _SEALED
        self.path = cache_folder(*folders) / name
        if (job := _JOB.get(None)) is not None and (line := "/".join([*folders, name])) not in job[1]:
            job[1].add(line)
            with (cache_folder(_JOBS) / job[0].name).open("a") as used:
                print(line, file=used)

    def read(self) -> bytes | None:
        """None if there is none, or if it was encrypted and has been changed."""
        try:
            content = self.path.read_bytes()
            return content if self._key is None else unseal(content, self._key, self.path.name)
        except (FileNotFoundError, BrokenSeal):
            return None

    def write(self, content: bytes) -> None:
        with replacing(self.path) as scratch:
            scratch.write_bytes(content if self._key is None else seal(content, self._key, self.path.name))
            written = scratch.stat().st_mtime
        _expire_all(_root(), written // 86_400 * 86_400)


@contextmanager
def job_for(profile: Path, key: KeyArgument) -> Iterator[None]:
    """For a job that reads a profile's store: the key is in use, and the entries that it uses are listed.

    Those that earlier jobs listed are deleted first if they are old, or if they are plain and a key is set.
    """
    token = _JOB.set((_root() / _JOBS / digest(str(profile.resolve())), set()))
    try:
        with using_key(key):
            _expire_listed(_LIFE_SECONDS)
            yield
    finally:
        _JOB.reset(token)


def forget_job() -> None:
    """Delete every entry that this profile's jobs have used."""
    _expire_listed(0)


def _expire_listed(seconds: float) -> None:
    job, listed = _JOB.get()
    listed.clear()
    with suppress(OSError):  # most often there is no list; and a sync needs no cache that it can write to
        kept, plain_too = [], find_key() is None
        for name in dict.fromkeys(job.read_text().splitlines()):
            with suppress(FileNotFoundError):
                path = _root() / name
                if abs(time.time() - path.stat().st_mtime) < seconds and (
                    plain_too or path.suffix == _SEALED
                ):
                    kept.append(f"{name}\n")
                else:
                    path.unlink()
        job.write_text("".join(kept))
        listed.update(line.rstrip() for line in kept)


@cache
def _expire_all(root: Path, today: float) -> None:
    """Once a day, for the entries that no profile lists, such as those of `index`."""
    for path in (path for pattern in _EXPIRING for path in root.glob(pattern)):
        with suppress(OSError):  # another process may be doing the same
            if today - path.stat().st_mtime > _LIFE_SECONDS and path.suffix != ".lock":
                path.unlink()


def digest(*items: object) -> str:
    """A short, stable name for arrays, bytes and anything with a stable `repr`. Some saved row ids depend on it."""
    state = hashlib.sha256()
    for item in items:
        if isinstance(item, np.ndarray):
            item = np.ascontiguousarray(item).tobytes()
        state.update(hashlib.sha256(item if isinstance(item, bytes) else ascii(item).encode()).digest())
    return state.hexdigest()[:24]
