"""A scope that is made from a token's claims, such as `{"groups": {"$in": {"$claim": "groups"}}}`.

A claim only ever becomes a value: it cannot add a field or an operator. No message quotes one.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from queryveil.core.filters.conditions import RANGES, Condition, parse_scope
from queryveil.errors import InputError

Claims: TypeAlias = Mapping[str, Any]

_MARK = "$claim"
_MISPLACED = (
    f"{_MARK} may stand for a field's value, or for the whole operand of $eq, $in, $gt, $gte, $lt or $lte. "
    "Under another operator, an odd claim could show more rows"
)


class ClaimError(Exception):
    """A token is genuine, but a claim that is needed is missing or unusable."""


@dataclass(frozen=True, repr=False)
class ScopeTemplate:
    written: object  # as JSON or TOML gave it
    fixed: Condition | None  # None if it names a claim
    with_blank_claims: Condition  # with a blank for each claim, which fits a field of any type

    @classmethod
    def parse(cls, written: object) -> "ScopeTemplate":
        named: list[str] = []

        def stand_in(name: str, operator: str) -> object:
            named.append(name)
            return [""] if operator == "$in" else ""

        try:
            condition = parse_scope(_filled(written, stand_in))
        except RecursionError:
            raise InputError("the scope is nested too deeply") from None
        return cls(written, None if named else condition, condition)

    def of(self, claims: Claims) -> Condition:
        if self.fixed is not None:
            return self.fixed
        return parse_scope(_filled(self.written, lambda name, operator: operand(claims, name, operator)))


def operand(claims: Claims, name: str, operator: str) -> Any:
    """The claim `name`, if it is of a type that `operator` can take."""
    value = _claim(claims, name)
    if operator in RANGES:
        usable, wanted = type(value) in (int, float) and abs(value) < float("inf"), "a number"
    elif operator == "$in":
        value = value if isinstance(value, list) else [value]  # some issuers unwrap a list of one
        usable, wanted = bool(value) and all(map(_is_name, value)), "a list of texts or whole numbers"
    else:
        usable, wanted = _is_name(value), "a text or a whole number"
    if not usable:
        raise ClaimError(f"the token needs the claim {name}: {wanted}, and not empty")
    return value


def _claim(claims: Claims, name: str) -> Any:
    """A name with dots is tried whole first, since some issuers name a claim by a URL."""
    if name in claims:
        return claims[name]
    found: Any = claims
    for step in name.split("."):
        found = found.get(step) if isinstance(found, Mapping) else None
    return found


def _is_name(value: object) -> bool:
    return type(value) is int or (isinstance(value, str) and bool(value.strip()))


def _filled(written: object, fill: Callable[[str, str], object], operator: str | None = None) -> object:
    """`operator` is the one whose operand `written` is, or None where no claim may stand."""
    if isinstance(written, list):
        return [_filled(each, fill) for each in written]
    if not isinstance(written, dict):
        return written
    if _MARK not in written:
        return {
            key: _filled(each, fill, key if key.startswith("$") else "$eq") for key, each in written.items()
        }
    if len(written) > 1 or not isinstance(name := written[_MARK], str) or not name:
        raise InputError(f'a claim is written as {{"{_MARK}": "NAME"}}, with nothing beside it')
    if operator not in ("$eq", "$in", *RANGES):
        raise InputError(_MISPLACED)
    return fill(name, operator)
