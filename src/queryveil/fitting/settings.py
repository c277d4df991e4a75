"""`fit`'s settings. Each is declared here once, with its default, its check and its help.

`queryveil.fit` takes its parameters from `FitSettings`, and `queryveil fit` its flags. A profile records them (see
`previous.py`), so none but `key` and a password in `store` or `keep_in` may be a secret.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, get_args

from queryveil.core.keys import KeyArgument
from queryveil.core.limits import (
    MAX_BITS,
    MAX_FETCH,
    MAX_STEPS,
    Duration,
    check_choice,
    check_number,
    check_range,
)
from queryveil.stores.base import DEFAULT_COLLECTION, DEFAULT_TIMEOUT, Backend, OwnStore
from queryveil.stores.registry import URL_FORMS
from queryveil.types import Metric

T = TypeVar("T")
Check = Callable[[str, Any], object]

STORE = "The store"
LIVE = "The live mode, in which each search asks the store"
MODELS = "Models and training"
ALIGNMENT = "Alignment, for a store that another model filled"


class Flag(NamedTuple):
    """How a setting appears on the command line. Its `type` is what is typed there."""

    type: type
    group: str | None
    help: str
    shown_default: object
    name: str | None


def _setting(
    default: T,
    kind: type,
    group: str | None,
    help: str,
    check: Check | None = None,
    *,
    shown: object = None,
    name: str | None = None,
) -> T:
    """`shown` describes a default that is chosen later, such as by the guard."""
    flag = Flag(kind, group, help, None if default is False else default if shown is None else shown, name)
    return field(default=default, metadata={"flag": flag, "check": check})


def _whole(low: int, high: int) -> Check:
    return partial(check_range, low=low, high=high)


def _number(low: float, high: float) -> Check:
    return partial(check_number, low=low, high=high)


def _one_of(*choices: str) -> Check:
    return partial(check_choice, choices=choices)


@dataclass(frozen=True, repr=False)  # no repr: `store` may hold a password
class FitSettings:
    """Raises `InputError` for a value that is wrong by itself. A mode's fitting checks those that depend on it."""

    store: str | Path | OwnStore | Backend | None = _setting(None, str, None, f"The store: {URL_FORMS}.")
    model: str | Path | None = _setting(
        None, str, None, "A sentence-transformers model, by hub name or folder.", shown="all-MiniLM-L6-v2"
    )
    out: str | Path = "profile"
    _: KW_ONLY
    collection: str = _setting(DEFAULT_COLLECTION, str, None, "The collection, table or namespace.")
    keep: str | int | None = _setting(
        None,
        str,
        None,
        "How much to copy: all, a size (with --texts), or none for the live mode.",
        shown="all",
    )
    keep_in: str | None = _setting(
        None,
        str,
        None,
        "Keep the copy in a PostgreSQL, Milvus or Qdrant that you run, by its URL; or none, for the folder.",
        shown="none",
    )
    max_age: Duration | None = _setting(
        None, str, None, "How long after a sync the copy answers: such as 15m or 7d, or never.", shown="24h"
    )
    fetch: int | None = _setting(
        None,
        int,
        None,
        "Rows a search ranks, 1 to 10,000.",
        _whole(1, MAX_FETCH),
        shown="1000 for anchor, else 100",
    )
    force: bool = _setting(
        False, bool, None, "Go ahead where fit refuses a profile that may give poor hits or lack rows."
    )

    filter: Mapping[str, Any] | None = _setting(
        None, str, STORE, "A JSON metadata filter: only its rows are read. '{}' clears it."
    )
    metric: Metric | None = _setting(
        None, str, STORE, "cosine, dot or l2, if the collection does not say.", _one_of(*get_args(Metric))
    )
    text_field: str | None = _setting(None, str, STORE, "The field that holds a row's text.")
    vector_field: str | None = _setting(None, str, STORE, "The field or named vector to search.")
    version_field: str | None = _setting(
        None, str, STORE, "A field that changes whenever its row does, so that sync reads only those rows."
    )
    timeout: float = _setting(DEFAULT_TIMEOUT, float, STORE, "Seconds to wait for the store.")
    max_requests: int | None = _setting(
        None, int, STORE, "The most requests that fit, or a sync, may send.", _whole(1, 10**12)
    )
    max_download: str | int | None = _setting(
        None, str, STORE, "The most that it may download, such as 500MB."
    )

    guard: str | None = _setting(
        None,
        str,
        LIVE,
        "anchor, none, or entroguard or gaussian, which fall to an attacker who retrains.",
        shown="keep a copy instead",
    )
    bits: int | None = _setting(
        None, int, LIVE, "anchor: the most a search may reveal, 0 to 16.", _whole(0, MAX_BITS)
    )
    recall: float | None = _setting(
        None, float, LIVE, "anchor: find the fewest bits that reach this recall.", _number(0.01, 1)
    )
    withhold: str | None = _setting(
        None,
        str,
        LIVE,
        "auto: keep names, personal numbers and addresses out of requests. declared: only a query's secrets.",
        _one_of("auto", "declared"),
        shown="auto for anchor, else declared",
    )
    withhold_patterns: Sequence[str] | None = _setting(
        None,
        list[str],
        LIVE,
        "Keep whatever matches this regular expression out of requests too. Repeat it for more; '' clears them.",
        name="--withhold-pattern",
    )
    new_anchors: bool = _setting(
        False, bool, LIVE, "anchor: on a refit, train a new table. It reveals new bits."
    )
    epsilon: float | None = _setting(
        None,
        float,
        LIVE,
        "gaussian, entroguard: cosine distance of what is sent.",
        _number(0, 1),
        shown=0.036,
    )
    rho: float | None = _setting(
        None, float, LIVE, "entroguard: what shrinks a perturbation.", _number(0, 1), shown=0.95
    )
    steps: int | None = _setting(
        None, int, LIVE, "entroguard: training steps for each surrogate.", _whole(1, MAX_STEPS), shown=400
    )

    texts: str | Path | Sequence[str] | None = _setting(
        None, Path, MODELS, "Public texts, one a line. The provider may see them."
    )
    cross_encoder: str | Path | None = _setting(
        None, str, MODELS, "A cross-encoder to keep in the profile, for --rank cross-encoder."
    )
    precision: str | None = _setting(
        None,
        str,
        MODELS,
        "int8 or float32: how the models run.",
        _one_of("float32", "int8"),
        shown="int8 for anchors and copies, if it loses little",
    )
    query_prefix: str | None = _setting(
        None, str, MODELS, "Goes before a query, in place of the model's own."
    )
    document_prefix: str | None = _setting(
        None, str, MODELS, "Goes before a row, in place of the model's own."
    )
    device: str = _setting("cpu", str, MODELS, "Where to embed and train: cpu, cuda, …")
    seed: int = _setting(0, int, MODELS, "Seeds the training, never a guard's noise.")

    # `AlignOptions` checks these numbers, and holds their defaults.
    align: str | None = _setting(
        None,
        str,
        ALIGNMENT,
        "The map into the store's space: none, linear, procrustes, lexical or mlp-SIZE.",
        shown="chosen",
    )
    provider: str | Callable[[list[str]], Any] | None = _setting(
        None, str, ALIGNMENT, "Embeds --texts: KIND:MODEL, as in openai:MODEL or local:MODEL."
    )
    pairs: int | None = _setting(None, int, ALIGNMENT, "The most store rows to use as pairs.", shown=100_000)
    epochs: int | None = _setting(None, int, ALIGNMENT, "MLPs: the most epochs.", shown=12)
    alpha: float | None = _setting(None, float, ALIGNMENT, "MLPs: weight of the cosine loss.", shown=1)
    beta: float | None = _setting(None, float, ALIGNMENT, "MLPs: weight of the Huber loss.", shown=1)
    gamma: float | None = _setting(
        None, float, ALIGNMENT, "MLPs: weight of the similarity penalty.", shown=0.1
    )
    tau: float | None = _setting(
        None, float, ALIGNMENT, "MLPs: the cosine where that penalty starts.", shown=0.9
    )

    key: KeyArgument = None  # no flag, since other users can read a command line

    def __post_init__(self) -> None:
        for each in fields(self):
            if (check := each.metadata.get("check")) and (value := getattr(self, each.name)) is not None:
                check(each.name, value)


FLAGS: dict[str, Flag] = {each.name: each.metadata["flag"] for each in fields(FitSettings) if each.metadata}
DEFAULTS = {each.name: each.default for each in fields(FitSettings) if each.metadata}


def flag(name: str) -> str:
    return FLAGS[name].name or "--" + name.replace("_", "-")
