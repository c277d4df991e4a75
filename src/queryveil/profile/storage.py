"""A profile on disk: `profile.json`, and the files it names by their SHA-256.

Files are written first, under names that hold their checksum, and `profile.json` is replaced last. So the
folder always holds one whole profile, the old or the new.
"""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from safetensors import numpy as safetensors

from queryveil.core.cache import replacing
from queryveil.core.parts import Saved
from queryveil.errors import ProfileError

FORMAT = 1
MANIFEST = "profile.json"
_ARRAYS = "arrays.safetensors"
_OUR_FILE = re.compile(r"[a-z_]+-[0-9a-f]{16}-[\w.-]+")


def write(folder: Path, settings: dict[str, Any], parts: dict[str, Saved]) -> str:
    """Write or replace a profile, and return its checksum."""
    folder.mkdir(parents=True, exist_ok=True)
    entries = {}
    contents: dict[str, bytes] = {}
    for part, saved in parts.items():
        files = dict(saved.files)
        if saved.arrays:
            files[_ARRAYS] = safetensors.save({k: v.copy(order="C") for k, v in saved.arrays.items()})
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
    contents[MANIFEST] = json.dumps({**manifest, "checksum": checksum}, indent=1).encode()
    for name, content in contents.items():
        with replacing(folder / name) as scratch:
            scratch.write_bytes(content)
            scratch.chmod(folder.stat().st_mode & 0o644)
    for old in folder.iterdir():
        if old.name not in contents and (_OUR_FILE.fullmatch(old.name) or old.name.startswith(".partial-")):
            old.unlink()
    return checksum


def read(folder: Path) -> tuple[dict[str, Any], dict[str, Saved]]:
    """A profile's settings (with its `checksum`) and parts, every byte checked."""
    if not (folder / MANIFEST).is_file():
        raise ProfileError(f"there is no profile in {folder}; make one with `queryveil fit`")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        newer = manifest["format"] > FORMAT
    except (ValueError, KeyError, TypeError):
        raise damaged(folder, f"{MANIFEST} cannot be read") from None
    if newer:
        raise ProfileError(
            f"the profile in {folder} has format {manifest['format']}, newer than this queryveil's "
            f"({FORMAT}): upgrade queryveil"
        )
    checksum = manifest.pop("checksum", None)
    if checksum != _checksum(manifest):
        raise damaged(folder, f"{MANIFEST} fails its checksum")
    parts = {}
    for part, entry in manifest.pop("parts").items():
        files = {name: _read_file(folder, _file_name(part, name, s), s) for name, s in entry["files"].items()}
        arrays = safetensors.load(files.pop(_ARRAYS)) if _ARRAYS in files else {}
        parts[part] = Saved(entry["kind"], entry["version"], entry["settings"], arrays, files)
    return {**manifest, "checksum": checksum}, parts


def damaged(folder: Path, how: str) -> ProfileError:
    return ProfileError(f"the profile in {folder} is damaged ({how}): copy it again, or run fit again")


def _read_file(folder: Path, name: str, checksum: str) -> bytes:
    if not _OUR_FILE.fullmatch(name) or not (folder / name).is_file():
        raise damaged(folder, f"{name} is missing")
    content = (folder / name).read_bytes()
    if hashlib.sha256(content).hexdigest() != checksum:
        raise damaged(folder, f"{name} fails its checksum")
    return content


def _file_name(part: str, name: str, checksum: str) -> str:
    return f"{part}-{checksum[:16]}-{name}"


def _checksum(manifest: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()
