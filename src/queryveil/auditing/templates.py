"""Queries with secrets in them: "does {name} have {condition}", and the values each secret can take."""

import itertools
import json
import math
import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files

from queryveil.core.limits import check_query
from queryveil.errors import InputError

MAX_FILLINGS = 10_000
MAX_TEMPLATES = 20
MAX_VALUES = 1_000_000
RELATED = (1, 5, 20)

_SAMPLED = 100
_SLOT = re.compile(r"\{(\w+)\}")
_SAMPLES = json.loads(files(__package__).joinpath("samples.json").read_text(encoding="utf-8"))


@dataclass(frozen=True)
class Template:
    """`public` is True only for the built-in samples; a user's own are as private as a query."""

    text: str
    secrets: dict[str, list[str]]
    public: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(values) for values in self.secrets.values())

    def fillings(self) -> list[str]:
        """A query for every combination of values, the last secret changing fastest."""
        return [self._fill(chosen) for chosen in self.combinations()]

    def combinations(self) -> list[dict[str, str]]:
        return [
            dict(zip(self.secrets, values, strict=True))
            for values in itertools.product(*self.secrets.values())
        ]

    def _fill(self, chosen: dict[str, str]) -> str:
        return _SLOT.sub(lambda slot: chosen[slot[1]], self.text)


def make_templates(
    texts: Sequence[str] | None = None, secrets: Mapping[str, Sequence[str]] | None = None
) -> list[Template]:
    """The user's templates, or else the built-in ones. The user's `secrets` replace built-in values."""
    if isinstance(texts, str):
        texts = [texts]
    if texts and len(texts) > MAX_TEMPLATES:
        raise InputError(f"there are {len(texts):,} templates; the limit is {MAX_TEMPLATES}")
    known = _SAMPLES["secrets"] | {name: _values(name, values) for name, values in (secrets or {}).items()}
    templates = []
    for number, text in enumerate(dict.fromkeys(texts or _SAMPLES["templates"]), 1):
        check_query(text, f"template {number}")
        slots = list(dict.fromkeys(_SLOT.findall(text)))
        if not slots:
            raise InputError(f"template {number} has no secret in it, such as {{name}}")
        for slot in slots:
            if slot not in known:
                raise InputError(f"template {number} has no values for {{{slot}}}: give --secret {slot}=FILE")
        template = Template(text, _shortened(slots, known), public=not texts and not secrets)
        if (count := math.prod(template.shape)) > MAX_FILLINGS:
            raise InputError(
                f"template {number} can be filled in {count:,} ways; the limit is {MAX_FILLINGS:,}"
            )
        templates.append(template)
    for name in secrets or {}:
        if not any(name in template.secrets for template in templates):
            raise InputError(f"no template has a secret called {name!r}")
    return templates


def phrasings(secret: str) -> list[str]:
    """Twenty different things to ask about one secret, each with `{}` in its place."""
    return list(_SAMPLES["related"].get(secret, _SAMPLES["related_to_any_secret"]))


def _shortened(slots: list[str], known: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """The longest lists are sampled until the fillings are few enough. The attacks on sessions use them whole."""
    lists = {slot: known[slot] for slot in slots}
    for slot in sorted(slots, key=lambda slot: -len(lists[slot])):
        if math.prod(map(len, lists.values())) > MAX_FILLINGS and len(lists[slot]) > _SAMPLED:
            lists[slot] = random.Random(0).sample(lists[slot], _SAMPLED)
    return lists


def _values(name: str, values: Sequence[str]) -> list[str]:
    distinct = [] if isinstance(values, str) else list(dict.fromkeys(values))
    if len(distinct) < 2:
        raise InputError(f"the secret {name!r} needs a list of at least two different values")
    if len(distinct) > MAX_VALUES:
        raise InputError(f"the secret {name!r} has {len(distinct):,} values; the limit is {MAX_VALUES:,}")
    for value in distinct:
        check_query(value, f"a value of the secret {name!r}")
    return distinct
