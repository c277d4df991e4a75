"""Files that one user writes and another reads: replacing them, who may read them, and whether they have changed."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch file (mode 0600) that becomes `path` in one step, or not at all."""
    handle, name = tempfile.mkstemp(dir=path.parent, prefix=".partial-", suffix=path.suffix)
    os.close(handle)
    scratch = Path(name)
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        with suppress(FileNotFoundError):  # rsync passes over a file of the same size from the same second
            if int(scratch.stat().st_mtime) <= (second := int(path.stat().st_mtime)):
                os.utime(scratch, (second + 1, second + 1))
        scratch.replace(path)
    except OSError as error:  # a failed write, as on a full disk, does not say where it was going
        raise OSError(error.errno, error.strerror or f"cannot write it all ({error})", str(path)) from None
    finally:
        scratch.unlink(missing_ok=True)


def revision(path: str | Path) -> tuple[int, ...] | None:
    """What changes whenever the file at `path` is replaced or written to. None if there is none.

    Where that cannot be told, as in a folder that this user may not enter, it is the error's number.
    """
    try:
        status = os.stat(path)  # noqa: PTH116 - every search comes this way, and a Path is slower
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        return (error.errno or 0,)
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def listing(folder: Path) -> list[tuple[str, int, int]]:
    """Each file's name, size and time, for a cache key: a user's model folder can change under the same name."""
    files = (file for file in folder.iterdir() if file.is_file())
    return sorted((file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files)


def inherit_permissions(path: Path, folder: Path, allowed: int = 0o644) -> None:
    """Give `path` the owner and group of `folder`, as far as this user may, and its `allowed` mode bits."""
    model = folder.stat()
    if hasattr(os, "chown"):
        for owner in (model.st_uid, -1):  # only root can give a file away
            with suppress(OSError):
                os.chown(path, owner, model.st_gid)
                break
    mode = model.st_mode & allowed
    if path.stat().st_gid != model.st_gid:  # what the folder's group may do is not granted to another
        mode &= ~0o070
    path.chmod(mode | 0o600)


def flush(path: Path) -> None:
    """So that a file, or a folder's list of files, outlasts a power cut."""
    if os.name == "posix":  # Windows can neither open a folder nor flush a file that is open for reading
        handle = os.open(path, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


class Watch:
    """Make it before reading the files, so that a change during the reading shows too."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._revisions = {str(path): revision(path) for path in paths}

    def __add__(self, other: "Watch") -> "Watch":
        both = Watch(())
        both._revisions = self._revisions | other._revisions
        return both

    def changed(self) -> bool:
        return any(revision(path) != then for path, then in self._revisions.items())
