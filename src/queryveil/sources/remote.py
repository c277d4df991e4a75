"""The one place where a client's requests leave the machine."""

import json
import os
import threading
from datetime import UTC, datetime
from pathlib import Path

from queryveil.core.limits import check_vectors
from queryveil.errors import InputError, QueryveilError, StoreError
from queryveil.profile import Profile
from queryveil.stores import as_backend, open_backend
from queryveil.stores.base import DEFAULT_TIMEOUT, Backend, Store
from queryveil.types import Rows, Vector

StoreArgument = str | Path | Store | Backend | None


def open_store(
    profile: Profile,
    store: StoreArgument = None,
    collection: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Backend:
    """The profile's own store, or `store` read with the profile's settings."""
    if store is not None and not isinstance(store, str | Path):
        if profile.store.filter and not isinstance(store, Backend):
            raise InputError("this profile has a server-side filter, so its store must be given as a URL")
        return as_backend(store, profile.info.metric)
    url = profile.store.url if store is None else str(store)
    if not url:
        raise InputError("this profile was fitted on a Store object, so pass the store to it too")
    changes = {"url": url, "collection": collection or profile.store.collection}
    return open_backend(profile.store.model_copy(update=changes), timeout)


class Connection:
    """Opens the store at the first request, so that bad input and `protect` never touch it."""

    def __init__(
        self,
        profile: Profile,
        store: StoreArgument = None,
        collection: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        log: str | Path | None = None,
    ) -> None:
        if not timeout > 0:
            raise InputError(f"the timeout must be above 0 seconds, not {timeout}")
        self._profile, self._where, self._log = profile, (store, collection, timeout), log
        self._backend: Backend | None = None
        self._lock = threading.Lock()

    def fetch(self, vector: Vector, anchor: int | None) -> Rows:
        """One request for the profile's fixed number of rows. `vector` must be the guard's output."""
        check_vectors(vector[None], "the vector to send")
        backend = self.backend()
        if self._log is not None:
            self._record(self._log, anchor)
        rows = backend.search(vector.copy(), self._profile.fetch)
        if len(rows) and rows.vectors is not None and rows.vectors.shape[1] != len(vector):
            raise StoreError(
                f"the collection has {rows.vectors.shape[1]} dimensions and the profile has {len(vector)}: "
                "run fit on this collection"
            )
        return rows

    def backend(self) -> Backend:
        with self._lock:
            if self._backend is None:
                self._backend = open_store(self._profile, *self._where)
            return self._backend

    def close(self) -> None:
        with self._lock:
            backend, self._backend = self._backend, None
        if backend is not None:
            backend.close()

    def _record(self, log: str | Path, anchor: int | None) -> None:
        """Written before the request, so that nothing is ever sent unrecorded."""
        entry = {"time": datetime.now(UTC).isoformat(), "anchor": anchor, "profile": self._profile.checksum}
        try:
            with open(log, "a", encoding="utf-8", opener=lambda p, f: os.open(p, f, 0o600)) as file:
                file.write(json.dumps(entry) + "\n")
        except OSError as error:
            raise QueryveilError(
                f"cannot write the log {log} ({error.strerror}), so nothing was sent"
            ) from None
