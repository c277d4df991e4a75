"""Removing from a cluster the copies that a profile does not use: a failed fit's, and the one that a refit replaced.

A fit notes each in the profile's folder beforehand, so that the next writer of that folder can finish the work.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from queryveil.copy.cluster.commits import Log
from queryveil.copy.cluster.connection import Cluster
from queryveil.core.files import inherit_permissions, replacing
from queryveil.core.keys import find_key
from queryveil.core.progress import disclose
from queryveil.core.sealing import seal, unseal
from queryveil.errors import ProfileError, QueryveilError
from queryveil.profile import migrations, storage

if TYPE_CHECKING:
    from queryveil.fitting.previous import PreviousProfile

_PREFIX = ".in-cluster-"


def note(folder: Path, url: str, name: str) -> None:
    """With the folder's inode: a mirror may have the note, and not yet the profile that uses the copy."""
    path = folder / f"{_PREFIX}{name}"
    with replacing(path) as scratch:
        scratch.write_bytes(seal(json.dumps([url, folder.stat().st_ino]).encode(), find_key(), path.name))
        inherit_permissions(scratch, folder)


def note_replaced(previous: "PreviousProfile | None") -> None:
    if previous and (copy := previous.outlines.get("copy")) and (url := copy.settings.get("cluster")):
        note(previous.folder, url, copy.settings["name"])
        disclose(f"Removing the earlier copy from {url}. Other machines need this new profile to search.")


def drop_leftovers(folder: Path, *, quietly: bool = False) -> None:
    """Under the folder's lock. Where it cannot be told which copy is in use, all stay."""
    for path in sorted(folder.glob(f"{_PREFIX}*")):
        with suppress(ProfileError, ValueError):
            name = path.name.removeprefix(_PREFIX)
            url, origin = json.loads(unseal(path.read_bytes(), find_key(), path.name))
            if origin == folder.stat().st_ino and name != _in_use(folder):
                log = Log(Cluster(url), name)
                try:
                    log.drop()
                except QueryveilError as error:
                    if not quietly:
                        disclose(
                            f"warning: rows that this profile does not use may be left in {url}, in the tables that "
                            f"start with {log.cluster.name}_{name}. Each fit or sync here tries to drop them, until "
                            f"you delete {path}: {error}"
                        )
                    continue
            path.unlink()


def _in_use(folder: Path) -> object:
    if not (folder / storage.MANIFEST).exists():
        return None
    copy = migrations.read(folder, only=())[1].get("copy")
    return copy and copy.settings["name"]
