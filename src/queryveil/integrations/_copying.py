"""Making a copy of a framework's store at first use, and keeping it in sync, for `from_vector_store` and its like."""

import json
import threading
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from queryveil.client import Client
from queryveil.copy.profile import CopyProfile
from queryveil.copy.sync import PreviousCopy
from queryveil.core.cache import digest
from queryveil.core.files import inherit_permissions, replacing
from queryveil.core.filters.conditions import AllOf, AnyOf, Condition, Not, OneOf, Where, field_test, parse
from queryveil.core.forks import renew_after_fork
from queryveil.core.keys import Key, KeyArgument, find_key, using_key
from queryveil.core.limits import Duration
from queryveil.errors import InputError, ProfileError
from queryveil.models.alignment import NoAlignment
from queryveil.modes import load_profile
from queryveil.pipeline.fit import fit
from queryveil.pipeline.scheduler import Scheduler, SyncJob, interval, keep_fresh
from queryveil.pipeline.sync import sync
from queryveil.profile import Profile, migrations, storage
from queryveil.stores import as_backend
from queryveil.stores.frameworks import FrameworkStore, adapted

_SOURCE = "source.json"  # in the profile's folder: which store its copy is of
_SAMPLE = 16


@dataclass(frozen=True, repr=False)
class Copied:
    """A framework's store, and the open copy of it."""

    client: Client
    store: FrameworkStore
    original: object  # the framework's
    rank: str  # "vector" if the store's own model runs here; "hybrid" behind an alignment, whose errors words offset
    fetch: int
    settings: tuple[float | None, Key | None]  # the seconds between syncs, and the key
    scheduler: Scheduler | None

    def read_filter(self, where: Where) -> Condition | None:
        """A filter in the framework's own argument, which must pass no row that it fails in the store."""
        condition = parse(where)
        return _needing_fields(condition) if condition and self.store.null_fails else condition


class _Folders:
    """What this process has open. Applications make a retriever for each request, and that must start nothing."""

    def __init__(self) -> None:
        self.open: dict[Path, Copied] = {}
        renew_after_fork(self)

    def renew(self) -> None:
        self.lock = threading.RLock()

    def release(self, folder: Path) -> None:
        if (copied := self.open.pop(folder, None)) is not None and copied.scheduler is not None:
            copied.scheduler.close()


_FOLDERS = _Folders()


class _SyncedClient(Client):
    def close(self) -> None:
        with _FOLDERS.lock:
            for folder in [folder for folder, copied in _FOLDERS.open.items() if copied.client is self]:
                _FOLDERS.release(folder)
        super().close()


def open_copy(
    original: Any,
    profile: str | Path,
    sync_every: Duration | None,
    model: str | Path | None,
    key: KeyArgument,
) -> Copied:
    if not isinstance(store := adapted(original), FrameworkStore):
        raise InputError(f"expected one of the framework's stores, not {type(original).__name__}")
    folder = Path(profile).resolve()
    seconds = None if sync_every is None else interval("sync_every", sync_every)
    settings = seconds, (key := find_key(key))
    if (held := _reusable(folder, store, original, settings)) is not None:
        return held
    with _FOLDERS.lock, using_key(key):
        if (held := _reusable(folder, store, original, settings)) is not None:
            return held
        held = _FOLDERS.open.get(folder) if (folder / storage.MANIFEST).exists() else None
        if (
            held
            and store.in_memory
            and held.original is not original
            and _content(held.store) != _content(store)
        ):
            raise InputError(
                f"{folder} is in use for another store: give each store a folder of its own, or first call "
                "close() on the other retriever's client"
            )
        _prepare(folder, store, original, model)
        _FOLDERS.release(folder)
        loaded = load_profile(folder)
        client = _SyncedClient(loaded)
        job, scheduler = SyncJob(folder, original, key=key), None
        if seconds is not None and store.in_memory:  # just synced, and nothing is downloaded
            scheduler = Scheduler(seconds, job.run, delay=seconds).start()
        elif seconds is not None:
            scheduler = keep_fresh(client, loaded, job, seconds)
        rank = "vector" if isinstance(loaded.alignment, NoAlignment) else "hybrid"
        _FOLDERS.open[folder] = Copied(client, store, original, rank, loaded.fetch, settings, scheduler)
        return _FOLDERS.open[folder]


def _reusable(folder: Path, store: FrameworkStore, original: object, settings: object) -> Copied | None:
    held = _FOLDERS.open.get(folder)
    if held is None or held.settings != settings or not (folder / storage.MANIFEST).exists():
        return None
    same = held.store.place == store.place and (store.place_is_sure or held.original is original)
    return held if same else None


def _prepare(folder: Path, store: FrameworkStore, original: Any, model: str | Path | None) -> None:
    """Leave a copy of this very store in `folder`, or raise. Of several workers, one fits and the rest wait."""
    if not (folder / storage.MANIFEST).exists():
        with storage.locked(folder):
            if not (folder / storage.MANIFEST).exists():
                fit(original, model or store.model, folder)
                _note_source(folder, store)
                return
    noted = _noted_place(folder)
    if noted == digest(store.place) and store.place_is_sure:
        return
    if noted not in (None, digest(store.place)) or not _holds_the_copy(original, load_profile(folder)):
        raise ProfileError(
            f"the profile in {folder} is a copy of another store: give each store a folder of its own, or delete "
            "this one to have it made again"
        )
    if store.in_memory or noted is None:
        with storage.locked(folder):
            sync(folder, original, force=store.in_memory)  # whose rows may have new ids at each start
            _note_source(folder, store)


def _copy_name(folder: Path) -> object:
    if (copy := migrations.read(folder, only=())[1].get("copy")) is None:
        raise ProfileError(
            f"the profile in {folder} asks the store at each search, and keeps no copy: give another folder, or "
            "open a Client on this one and pass that to the retriever"
        )
    return copy.settings["name"]


def _note_source(folder: Path, store: FrameworkStore) -> None:
    with replacing(folder / _SOURCE) as scratch:
        scratch.write_text(json.dumps({"copy": _copy_name(folder), "store": digest(store.place)}))
        inherit_permissions(scratch, folder)


def _noted_place(folder: Path) -> object:
    """None if something else has fitted the folder since."""
    name = _copy_name(folder)
    with suppress(OSError, ValueError, KeyError, TypeError):
        if (noted := json.loads((folder / _SOURCE).read_bytes()))["copy"] == name:
            return noted["store"]
    return None


def _holds_the_copy(store: Any, profile: Profile) -> bool:
    """Whether the store has most of a sample of the copy's texts. It is sent nothing but its own rows."""
    if not isinstance(profile, CopyProfile) or (before := PreviousCopy.if_readable(profile)) is None:
        raise storage.damaged(Path(profile.folder or ""), "its copy cannot be read")
    count = len(before.row_hashes())
    sample = before.take(range(0, count, 1 + count // _SAMPLE))
    missing = set(sample.texts)
    allowed = len(missing) // 2
    with closing(as_backend(store)) as backend:
        batches = backend.scan()
        if batches is None:
            batches = (
                backend.search(vector, 10) for vector in (() if sample.vectors is None else sample.vectors)
            )
        for rows in batches:
            missing.difference_update(rows.texts)
            if len(missing) <= allowed:
                return True
    return not missing


def _content(store: FrameworkStore) -> Counter[str]:
    return Counter(row["text"] for row in (store.scan() if store.in_memory and store.scan else ()))


def _needing_fields(condition: Condition) -> Condition:
    match condition:
        case Not(OneOf(path)):
            return AllOf((field_test(path, "$ne", None), condition))
        case AllOf(parts) | AnyOf(parts):
            return type(condition)(tuple(map(_needing_fields, parts)))
    return condition
