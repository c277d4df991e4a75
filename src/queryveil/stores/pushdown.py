"""Translating a profile's filter for a store's server, so that rows which fail it are not downloaded.

A server is sent as much of the filter as it can apply without losing a row that passes. `stores.retrying` then
applies all of it. Under layout versions 1 and 2, a filter has only equalities, and the server alone applies it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from queryveil.core.filters.conditions import (
    AllOf,
    AnyOf,
    Condition,
    Not,
    OneOf,
    Range,
    Value,
    conjuncts,
    parse,
)
from queryveil.errors import StoreError, one_line
from queryveil.stores.base import Filter, Scalar, StoreSettings
from queryveil.stores.faults import error_class

T = TypeVar("T")

SIGNS = {"$gt": ">", "$gte": ">=", "$lt": "<", "$lte": "<="}


def _is_scalar(value: object) -> bool:
    return isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))


@dataclass(frozen=True, kw_only=True)
class Dialect(Generic[T]):
    """How to write one server's filters. `equal` and `compare` give None for a test that it cannot make.

    Their clauses pass a list if any member does. `negate` is only for a server whose clauses pass no other row.
    A text may spell a number in the range, so `compare` lets texts through wherever its server can be asked to.
    """

    equal: Callable[[str, list[Scalar]], T | None]  # a field, and the values that it may have
    all_of: Callable[[list[T]], T]  # of two or more
    any_of: Callable[[list[T]], T]
    compare: Callable[[str, str, float], T | None] = lambda name, operator, number: None
    passes_text: Callable[[str], bool] = lambda name: False  # whether `compare` lets a field's texts through
    negate: Callable[[T], T] | None = None

    def translate(self, settings: StoreSettings) -> tuple[T | None, bool]:
        """The clause to send, if any, and whether it is the whole filter."""
        condition = parse(settings.filter)
        return (None, True) if condition is None else self._clause(condition, settings.layout_version)

    def _clause(self, condition: Condition, version: int) -> tuple[T | None, bool]:
        clause = None
        match condition:
            case AllOf(parts) | AnyOf(parts):
                each = [self._clause(part, version) for part in parts]
                sent = [part for part, _ in each if part is not None]
                if not sent or (isinstance(condition, AnyOf) and len(sent) < len(parts)):
                    return None, False
                join = self.all_of if isinstance(condition, AllOf) else self.any_of
                return join(sent) if len(sent) > 1 else sent[0], all(whole for _, whole in each)
            case Not(part) if self.negate:
                inner, whole = self._clause(part, version)
                # Never the whole of it, since here "not 100" also leaves out "100".
                return (self.negate(inner) if whole and inner is not None else None), False
            case OneOf(path) if values := _sendable(condition, version):
                clause = self.equal(path, values)
            case Range(path, sign, Value("number", number)) if "." not in path and abs(number) < 2**53:
                clause = self.compare(path, sign, number)
                return clause, clause is not None and not self.passes_text(path)
        return clause, clause is not None


def allowed_values(conditions: Filter | None, version: int = 2) -> dict[str, list[Scalar]]:
    """Fields of which every passing row has one of some values, for a server that is sent only equalities."""
    found: dict[str, list[Scalar]] = {}
    for test in conjuncts(parse(conditions)):
        if isinstance(test, OneOf) and (values := _sendable(test, version)):
            found.setdefault(test.path, values)
    return found


def has_only_equalities(conditions: Filter | None, version: int) -> bool:
    """Whether `allowed_values` is the whole filter."""
    return len(allowed_values(conditions, version)) == len(conjuncts(parse(conditions)))


def _sendable(test: OneOf, version: int) -> list[Scalar]:
    """No values if a server would miss rows: it takes a dot as part of a name, and holds 64 bits of a number."""
    values = [value.content for value in test.values if value.kind != "null" and _is_scalar(value.content)]
    too_long = any(isinstance(value, int) and abs(value) >= 2**63 for value in values)
    return (
        [] if len(values) < len(test.values) or (version >= 3 and ("." in test.path or too_long)) else values
    )


def sample_filtered(
    sample: Callable[[StoreSettings, bool], T], settings: StoreSettings
) -> tuple[T, str | None]:
    """`sample(settings, True)`, whose filter looks inside lists. If the server refuses, what works, and its error."""
    try:
        return sample(settings, True), None
    except Exception as error:
        if not settings.filter or error_class(error) is not StoreError:
            raise
        if settings.layout_version < 3:  # whose rows are those that the server finds without looking in lists
            return sample(settings, False), None
        refusal = one_line(error)
    return sample(replace(settings, filter=None), False), refusal
