"""A profile on disk: `profile.json`, and the files it names by their SHA-256.

Files are written first, under names that hold their checksum, and `profile.json` is replaced last. So the
folder always holds one whole profile, the old or the new. Writers take turns by a lock. Readers take none, so
that a read-only folder opens; one that a writer overtakes starts again. Nothing is mapped, since a mapped
file that someone truncates kills the process. Each file takes its owner, group and mode from the folder.

Under a key, `profile.json` and every part but the models are encrypted. The models are public, and their checksums
in the encrypted `profile.json` vouch for them.
"""

import base64
import hashlib
import json
import re
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from safetensors import numpy as safetensors

from queryveil.core.files import flush, inherit_permissions, replacing, revision
from queryveil.core.keys import FILE_VARIABLE, VARIABLE, Key, KeyArgument, find_key
from queryveil.core.progress import say
from queryveil.core.sealing import seal, unseal
from queryveil.core.serialization import Saved
from queryveil.errors import InputError, ProfileError

FORMAT = 3
MANIFEST = "profile.json"
_LOCK = ".lock"
_ARRAYS = "arrays.safetensors"
_OUR_FILE = re.compile(r"[a-z][a-z0-9_]*-[0-9a-f]{16}-[\w.-]+")
_PUBLIC_PARTS = ("encoder", "cross_encoder")


class WrongKey(ProfileError):
    """Or a missing one. No flag gets past it."""


@contextmanager
def locked(folder: str | Path) -> Iterator[None]:
    """Be the only writer of `folder`, waiting for any other. A thread may enter again while it holds this.

    The folder is made if need be, and removed again if nothing was put in it. Raises `InputError` if a file
    is in its way, or `ProfileError` if it cannot be written.
    """
    from filelock import FileLock  # here, so that a search does not wait for it

    folder = Path(folder)
    lock = FileLock(folder.resolve() / _LOCK, is_singleton=True)
    if lock.is_locked:
        yield
        return
    with ExitStack() as held:
        try:
            if not folder.is_dir():
                folder.mkdir(parents=True, exist_ok=True)
                held.callback(_remove_if_empty, folder)
            tempfile.TemporaryFile(dir=folder).close()
            try:
                lock.acquire(timeout=0)
            except TimeoutError:
                say(f"Waiting for another writer of {folder} to finish.")
                lock.acquire()
        except (FileExistsError, NotADirectoryError):
            raise InputError(f"the profile must be a folder, but a file is in the way of {folder}") from None
        except OSError as error:
            raise ProfileError(f"cannot write to {folder}: {error.strerror}") from None
        held.callback(lock.release)
        with suppress(OSError):  # so that another user who may write here can wait for it
            inherit_permissions(folder / _LOCK, folder, 0o666)
        try:
            yield
        finally:
            with suppress(OSError):  # while it is held: filelock then sends a waiter to a new file
                (folder / _LOCK).unlink()


def write(folder: Path, settings: dict[str, Any], parts: dict[str, Saved], key: Key | None = None) -> str:
    """Write or replace a profile, and return its checksum. Sub-folders and others' files are left alone."""
    checksum, contents = as_files(settings, parts, key)
    with locked(folder):
        for name, content in contents.items():
            with replacing(folder / name) as scratch:
                scratch.write_bytes(content)
                inherit_permissions(scratch, folder)
            flush(folder)
        for old in folder.iterdir():
            ours = _OUR_FILE.fullmatch(old.name) or old.name.startswith(".partial-")
            if ours and old.name not in contents and not old.is_dir():
                with suppress(OSError):  # Windows refuses while a reader has it open: the next writer will
                    old.unlink()
    return checksum


def as_files(
    settings: dict[str, Any], parts: dict[str, Saved], key: Key | None
) -> tuple[str, dict[str, bytes]]:
    """A profile's checksum, and its files by name with the manifest last."""
    entries = {}
    contents: dict[str, bytes] = {}
    for part, saved in parts.items():
        files = dict(saved.files)
        if saved.arrays:
            files[_ARRAYS] = safetensors.save({k: v.copy(order="C") for k, v in saved.arrays.items()})
        if key is not None and part not in _PUBLIC_PARTS:
            files = {name: seal(content, key, part) for name, content in files.items()}
        sums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        contents |= {_file_name(part, name, sums[name]): content for name, content in files.items()}
        entries[part] = {
            "kind": saved.kind,
            "version": saved.version,
            "settings": saved.settings,
            "files": sums,
        }
    manifest = json.loads(json.dumps({"format": FORMAT, **settings, "parts": entries}))
    checksum = _checksum(manifest)
    text = json.dumps({**manifest, "checksum": checksum}, indent=1).encode()
    contents[MANIFEST] = (
        text if key is None else json.dumps(_envelope(seal(text, key, MANIFEST), key)).encode()
    )
    return checksum, contents


def read(
    folder: Path, only: Collection[str] | None = None, key: KeyArgument = None
) -> tuple[dict[str, Any], dict[str, Saved]]:
    """A profile's settings (with its `checksum`, and the `key` that opened it or None) and parts, every byte checked.

    With `only`, the parts that it does not name come without their arrays and files.
    """
    found = find_key(key)
    while True:
        began = revision(folder / MANIFEST)
        try:
            return _read(folder, only, found)
        except ProfileError:
            if revision(folder / MANIFEST) == began:
                raise


def files_in(folder: Path) -> list[Path]:
    """The files that may belong to a profile's parts."""
    return [path for path in folder.glob("*") if _OUR_FILE.fullmatch(path.name)]


def damaged(folder: Path, how: str) -> ProfileError:
    return ProfileError(f"the profile in {folder} is damaged ({how}): copy it again, or run fit again")


def _read(
    folder: Path, only: Collection[str] | None, key: Key | None
) -> tuple[dict[str, Any], dict[str, Saved]]:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        newer = manifest["format"] > FORMAT
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        raise ProfileError(f"there is no profile in {folder}; make one with `queryveil fit`") from None
    except OSError as error:
        raise _unreadable(folder / MANIFEST, error) from None
    except (ValueError, KeyError, TypeError):
        raise damaged(folder, f"{MANIFEST} cannot be read") from None
    if newer:
        raise ProfileError(
            f"the profile in {folder} has format {manifest['format']}, newer than this queryveil's "
            f"({FORMAT}): upgrade queryveil"
        )
    if "sealed" in manifest:
        manifest = _decrypt(folder, manifest, key)
    else:
        key = None
    checksum = manifest.pop("checksum", None)
    if checksum != _checksum(manifest):
        raise damaged(folder, f"{MANIFEST} fails its checksum")
    parts = {}
    for part, entry in manifest.pop("parts").items():
        sums = entry["files"] if only is None or part in only else {}
        files = {name: _read_file(folder, _file_name(part, name, s), s) for name, s in sums.items()}
        if key is not None and part not in _PUBLIC_PARTS:
            files = {name: unseal(content, key, part) for name, content in files.items()}
        arrays = safetensors.load(files.pop(_ARRAYS)) if _ARRAYS in files else {}
        parts[part] = Saved(entry["kind"], entry["version"], entry["settings"], arrays, files)
    return {**manifest, "checksum": checksum, "key": key}, parts


def _envelope(sealed: bytes, key: Key) -> dict[str, Any]:
    return {"format": FORMAT, "key": key.name, "sealed": base64.b64encode(sealed).decode()}


def _decrypt(folder: Path, envelope: dict[str, Any], key: Key | None) -> Any:
    if key is None:
        raise WrongKey(
            f"the profile in {folder} is encrypted: set {VARIABLE} or {FILE_VARIABLE}, or pass key= from Python"
        )
    if envelope.get("key") != key.name:
        raise WrongKey(f"the key is wrong: the profile in {folder} was encrypted with another")
    with suppress(ValueError, TypeError):
        sealed = base64.b64decode(envelope["sealed"])
        manifest = json.loads(unseal(sealed, key, MANIFEST))
        if envelope == _envelope(sealed, key) | {"format": manifest["format"]}:
            return manifest
    raise damaged(folder, f"{MANIFEST} has been changed")


def _read_file(folder: Path, name: str, checksum: str) -> bytes:
    if not _OUR_FILE.fullmatch(name):
        raise damaged(folder, f"{name} is missing")
    try:
        content = (folder / name).read_bytes()
    except (FileNotFoundError, IsADirectoryError):
        raise damaged(folder, f"{name} is missing") from None
    except OSError as error:
        raise _unreadable(folder / name, error) from None
    if hashlib.sha256(content).hexdigest() != checksum:
        raise damaged(folder, f"{name} fails its checksum")
    return content


def _unreadable(path: Path, error: OSError) -> ProfileError:
    return ProfileError(f"cannot read {path}: {error.strerror}")


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _file_name(part: str, name: str, checksum: str) -> str:
    return f"{part}-{checksum[:16]}-{name}"


def _checksum(manifest: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()
