"""Resolving `fit`'s settings: those given, over those that the profile in its folder hands on."""

import json
import shlex
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np

from queryveil.copy.fitting import CopyFitting
from queryveil.core.limits import is_word
from queryveil.core.progress import say
from queryveil.errors import InputError, ModelError, ProfileError, warn
from queryveil.fitting.mode import Fitting
from queryveil.fitting.previous import MODEL_FLAGS, PREFIX_FLAGS, STORE_FLAGS, PreviousProfile
from queryveil.fitting.settings import DEFAULTS, FitSettings, flag
from queryveil.live.fitting import GuardFitting
from queryveil.live.fittings import DEFAULT_GUARD, GUARD_FLAGS, fitting_for
from queryveil.models.alignment.settings import HIDDEN_LAYERS
from queryveil.models.encoders import DEFAULT_MODEL, Encoder
from queryveil.models.encoders.known import KnownRows
from queryveil.models.encoders.source import full_name
from queryveil.profile import storage
from queryveil.ranking.cross_encoder import CrossEncoder
from queryveil.stores.base import StoreSettings
from queryveil.stores.urls import same_store

_MLP_FLAGS = ("epochs", "alpha", "beta", "gamma", "tau")
INHERITED = (*STORE_FLAGS, "model", *MODEL_FLAGS, "withhold")
"""What a refit takes over when `--store` names the profile's own store. With no `--store` it takes all."""


@dataclass(frozen=True)
class Resolved:
    settings: FitSettings
    previous: PreviousProfile | None
    same_collection: bool  # as the earlier profile's
    notes: list[str] = field(default_factory=list)  # what was taken over, and what was not

    def _handing_on(self, name: str) -> PreviousProfile | None:
        return self.previous if self.previous and name in self.previous.inherited else None

    def encoder(self) -> Encoder:
        """An inherited model is the profile's own copy, unless its folder is still there or a device needs it."""
        model = DEFAULT_MODEL if self.settings.model is None else self.settings.model
        prefixes = {name: getattr(self.settings, name) for name in PREFIX_FLAGS}
        if (previous := self._handing_on("model")) is None:
            return Encoder.load(model, **prefixes)
        has_source = Path(model).name != model  # else only a folder's name is known, and not where it is
        if has_source and (Path(model).is_dir() or self.settings.device != "cpu"):
            with suppress(ModelError):
                return Encoder.load(model, **prefixes)
        try:
            own = Encoder.restore(previous.part("encoder"))
        except ProfileError as error:
            if not has_source:
                raise ProfileError(f"{error}, with --model") from None
            return Encoder.load(model, **prefixes)
        if own.precision == "int8" and self.settings.precision == "float32":
            if not has_source:
                raise InputError("the profile holds its model only in eight bits: pass --model")
            return Encoder.load(model, **prefixes)
        recipe = replace(own.recipe, **prefixes)
        return own if recipe == own.recipe else own.with_recipe(recipe)

    def namespace(self) -> str | None:
        """Where the earlier profile found the collection, if this is the same one."""
        if self.previous is None or not self.same_collection:
            return None
        return StoreSettings(**self.previous.manifest["store"]).namespace

    def known_rows(self, encoder: Encoder) -> KnownRows | None:
        """The rows that the earlier profile has embedded, if it did so with this very encoder."""
        if self.previous is None or "known_rows" not in self.previous.outlines:
            return None
        with suppress(ProfileError, ModelError):
            own = Encoder.restore(self.previous.part("encoder"))
            if own.fingerprint == (encoder.quantised() if own.precision == "int8" else encoder).fingerprint:
                return KnownRows.load(self.previous.part("known_rows"))
        return None

    def cross_encoder(self) -> CrossEncoder | None:
        if self.settings.cross_encoder is not None:
            return CrossEncoder.load(self.settings.cross_encoder)
        if (previous := self._handing_on("store")) and "cross_encoder" in previous.outlines:
            return CrossEncoder.restore(previous.part("cross_encoder"))
        return None


def resolve(arguments: dict[str, Any], out: Path) -> Resolved:
    """`arguments` are `fit`'s, where None means not given. Warns of each one that will have no effect."""
    given = {name: value for name, value in arguments.items() if value is not None}
    given |= {name: value.item() for name, value in given.items() if isinstance(value, np.generic)}
    given |= {name: value.total_seconds() for name, value in given.items() if isinstance(value, timedelta)}
    given = {name: value for name, value in given.items() if value is not False}
    previous = _read_previous(out, given)
    before: dict[str, Any] = {} if previous is None else previous.settings
    mode = _resolve_mode(before, given)
    offered: dict[str, Any] = {}
    if previous is not None:
        offered = _inherited(before, given, mode) if "store" in given else _repeated(previous, before, given)
        if "model" in given and not _same_model(given["model"], before["model"]):
            offered = {name: value for name, value in offered.items() if name not in MODEL_FLAGS}
        if "filter" in before and "filter" not in offered | given:
            raise InputError(
                f"the profile has {_spelled('filter', before['filter'])}, and this is another store or collection: "
                "give the filter again, or pass --filter '{}' to serve every row"
            )
    offered = {name: value for name, value in offered.items() if name not in ("keep", "guard")} | mode
    ignored = _ignored(offered | given, given)
    used = {name: value for name, value in given.items() if name not in ignored}
    # Patterns outlast a time as a copy, since to drop one would send more on the way back.
    dropped = ignored.keys() - {"withhold_patterns"} | used.keys()
    taken = {name: value for name, value in offered.items() if name not in dropped}
    settings = FitSettings(out=out, **taken, **used)

    for name in (name for name in ignored if name in given):
        warn(f"{flag(name)} is ignored: {ignored[name]}")
    if previous is not None:
        previous = replace(previous, inherited=frozenset(taken))
        say(f"Refitting {out}, {'as a copy' if settings.keep else f'with the guard {settings.guard}'}.")
    shown = [
        _spelled(k, v) for k, v in taken.items() if v not in ("", [], DEFAULTS[k]) and v == before.get(k)
    ]
    notes = [f"Inherited from the earlier profile: {' '.join(shown)}"] * bool(shown)
    return Resolved(settings, previous, previous is not None and _same_collection(before, given), notes)


def fitting_of(guard: str | None) -> type[Fitting]:
    """With no guard, the copy's."""
    return CopyFitting if guard is None else fitting_for(guard)


def _resolve_mode(before: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Either the `guard` or a copy's `keep`. Both are taken out of `given`.

    A new profile is a copy unless the live mode is asked for by name. A refit keeps its mode, and only `--keep
    none` gives up a copy, since anything else sends more.
    """
    keep, guard = given.pop("keep", None), given.pop("guard", None)
    fitting_of(guard)
    live = {"guard": guard or (before.get("guard") if "store" not in given else None) or DEFAULT_GUARD}
    in_cluster = "://" in given.get("keep_in", "")
    if keep is not None and is_word(keep, "none"):
        if in_cluster:
            raise InputError("--keep none and --keep-in contradict each other")
        return live
    if (
        keep is None
        and not in_cluster
        and "keep" not in before
        and (before or guard or GUARD_FLAGS & given.keys())
    ):
        return live
    if guard is not None:
        warn("--guard is ignored: the profile keeps a copy, and sends nothing; --keep none gives that up")
    return {"keep": before.get("keep", "all") if keep is None else keep}


def _ignored(settings: dict[str, Any], given: dict[str, Any]) -> dict[str, str]:
    """The settings that have no effect beside the others, each with the reason.

    A limit that was `given` is refused instead: whoever asks for one must not get a profile without it.
    A copy is within every limit.
    """
    guard = settings.get("guard")
    others = {*GUARD_FLAGS, *GuardFitting.flags, *CopyFitting.flags} - set(fitting_of(guard).flags)
    ignored = dict.fromkeys(sorted(others), f"the guard {guard} does not use it")
    if guard is None:
        ignored = dict.fromkeys(ignored, "a copy does not use it")
        ignored |= dict.fromkeys(GuardFitting.flags, "a copy sends nothing, so there is nothing to withhold")
    elif others & given.keys() & {"bits", "recall"}:
        raise InputError(f"--bits and --recall belong to the anchor guard; {guard!r} sets no limit in bits")
    if settings.get("align") not in HIDDEN_LAYERS:
        ignored |= dict.fromkeys(_MLP_FLAGS, "only an MLP alignment (--align mlp-…) uses it")
    return ignored


def _read_previous(out: Path, given: dict[str, Any]) -> PreviousProfile | None:
    if not (out / storage.MANIFEST).exists():
        if "store" not in given:
            raise InputError(f"there is no profile in {out} to refit: pass --store")
        return None
    try:
        return PreviousProfile.read(out)
    except ProfileError as error:
        if "store" in given and given.keys() & {"force", "new_anchors"}:
            return None
        raise ProfileError(
            f"{error}. Its mode, its filter and any anchors cannot be inherited: to replace it, pass --force, with "
            "--store and any --filter or --guard"
        ) from None


def _repeated(previous: PreviousProfile, before: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    if not before["store"]:
        raise InputError("this profile was fitted on a Store object, so pass the store to fit again")
    if lost := [flag(name) for name in previous.lost if name not in given]:
        raise InputError(
            f"the profile was fitted with {' and '.join(lost)}, which it does not record: give "
            f"{'both' if lost[1:] else 'it'} again, or pass --store to go without"
        )
    return before


def _inherited(before: dict[str, Any], given: dict[str, Any], mode: dict[str, Any]) -> dict[str, Any]:
    names: tuple[str, ...] = ("max_age", "keep_in", "withhold_patterns")
    if _same_collection(before, given):
        names += INHERITED
    if "guard" in mode and mode["guard"] == before.get("guard"):
        names += fitting_for(before["guard"]).kept_with_guard(FitSettings(**given))
    return {name: before[name] for name in names if name in before}


def _same_collection(before: dict[str, Any], given: dict[str, Any]) -> bool:
    if given.get("collection", before["collection"]) != before["collection"]:
        return False
    return "store" not in given or same_store(given["store"], before["store"])


def _same_model(model: str | Path, name: str) -> bool:
    return name in (full_name(model), Path(model).name)


def _spelled(name: str, value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return f"{flag(name)} {shlex.quote(text)}"
