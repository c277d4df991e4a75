"""Checking what `fit` was given, before any slow or paid work begins."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from queryveil.core.limits import MAX_BITS, MAX_FETCH, MAX_STEPS, check_choice, check_range
from queryveil.core.progress import disclose
from queryveil.errors import InputError, ProfileError, require
from queryveil.guards import AnchorGuard, GaussianGuard
from queryveil.guards.entroguard_bound import check_bound
from queryveil.profile import storage
from queryveil.stores import as_backend, open_backend, without_secrets
from queryveil.stores.base import Backend, Store, StoreSettings
from queryveil.stores.filters import check_filter
from queryveil.types import Matrix, Metric

GUARDS = ("anchor", "entroguard", "gaussian", "none")


def check_guard(
    guard: str,
    bits: int | None,
    fetch: int | None,
    recall: float | None,
    epsilon: float,
    rho: float,
    steps: int | None,
) -> None:
    check_choice("guard", guard, GUARDS)
    if guard != "anchor" and (bits is not None or recall is not None):
        raise InputError(f"--bits and --recall belong to the anchor guard; {guard!r} sets no limit in bits")
    if bits is not None:
        check_range("bits", bits, 0, MAX_BITS)
    if fetch is not None:
        check_range("fetch", fetch, 1, MAX_FETCH)
    if recall is not None and not 0 < recall <= 1:
        raise InputError(f"recall must be above 0 and at most 1, not {recall}")
    if guard == "gaussian":
        GaussianGuard(epsilon)  # refuses an epsilon out of range
    if guard == "entroguard":
        check_bound(epsilon, rho)
        if steps is not None:
            check_range("steps", steps, 1, MAX_STEPS)
        require("torch", "train", "--guard entroguard")


def earlier_table(out: Path, bits: int | None, *, keep: bool) -> tuple[Matrix | None, int | None]:
    """The table and fetch of a profile that is being refitted. Other `bits` are a request for a new table."""
    if any(path.exists() and not path.is_dir() for path in (out, *out.parents)):
        raise InputError(f"the profile must be a folder, but a file is in the way of {out}")
    if not keep or not (out / storage.MANIFEST).exists():
        return None, None
    try:
        settings, parts = storage.read(out)
    except ProfileError as error:
        raise ProfileError(f"{error}; to replace it and its anchors, pass --new-anchors") from None
    if parts["guard"].kind != AnchorGuard.kind:
        return None, None
    table = parts["guard"].arrays["table"]
    if bits is not None and len(table) != 2**bits:
        disclose("Other --bits need a new anchor table: a query repeated under it reveals new bits.")
        return None, settings["fetch"]
    return table, settings["fetch"]


def connect(
    store: str | Path | Store | Backend,
    collection: str,
    metric: Metric | None,
    text_field: str | None,
    vector_field: str | None,
    conditions: Mapping[str, Any] | None,
    timeout: float,
) -> tuple[StoreSettings, Backend]:
    """The settings to save, which hold no password, and the open store."""
    if metric is not None:
        check_choice("metric", metric, get_args(Metric))
    if not isinstance(store, str | Path):
        if conditions or text_field or vector_field:
            raise InputError("a filter or a field name needs a store URL; a Store object applies its own")
        return StoreSettings(url=""), as_backend(store, metric)
    settings = StoreSettings(
        url=str(store),
        collection=collection,
        metric=metric,
        text_field=text_field,
        vector_field=vector_field,
        filter=check_filter(conditions) if conditions else None,
    )
    return settings.model_copy(update={"url": without_secrets(settings.url)}), open_backend(settings, timeout)
