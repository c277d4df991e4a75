"""Which rows pass a filter. A field's values are sorted when it is first tested, and bisected after that."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from queryveil.core.conditions import (
    AllOf,
    AnyOf,
    Condition,
    Exists,
    Kind,
    Not,
    OneOf,
    Test,
    Value,
    instant,
)
from queryveil.types import Indices, Mask


class Field(NamedTuple):
    """One name in the rows' metadata. Row `rows[i]` has the value `values[which[i]]`."""

    values: Sequence[Any]
    rows: NDArray[np.integer[Any]]
    which: NDArray[np.integer[Any]]


def as_json(value: object) -> object:
    """What stands for a value of a kind that JSON lacks, in a filter's eyes and in a copy: most often its text."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return float(value) if isinstance(value, Decimal) else str(value)


class Fields:
    """The metadata of `count` rows. Safe across threads. It keeps no value from a filter."""

    def __init__(self, count: int, field: Callable[[str], Field | None]) -> None:
        self._count, self._field = count, field
        self._columns: dict[tuple[str, ...], _Column] = {}

    @classmethod
    def of(cls, metadata: Sequence[Mapping[str, Any]]) -> Self:
        return cls(len(metadata), partial(_gather, metadata))

    def passing(self, condition: Condition) -> Mask:
        match condition:
            case Not(part):
                return ~self.passing(part)
            case AllOf(parts) | AnyOf(parts):
                every = isinstance(condition, AllOf)
                passing = np.full(self._count, every)
                for part in parts:
                    (np.logical_and if every else np.logical_or)(passing, self.passing(part), out=passing)
                return passing
        # A row that has a field with the whole dotted name is judged by that field.
        passing = np.zeros(self._count, dtype=bool)
        for steps in dict.fromkeys([tuple(condition.path.split(".")), (condition.path,)]):
            if column := self._column(steps):
                passing[column.rows] = column.passing(condition)
        return passing

    def _column(self, steps: tuple[str, ...]) -> "_Column | None":
        if steps not in self._columns:
            field = self._field(steps[0])
            if field is None or not (column := _Column(field, steps[1:])).present.any():
                return None  # and nothing is kept, so callers cannot fill memory with names
            self._columns[steps] = column
        return self._columns[steps]


class _Column:
    """What lies at one path in each of a field's values."""

    def __init__(self, field: Field, steps: tuple[str, ...]) -> None:
        self.rows, self._which = field.rows, field.which
        self.present = np.zeros(len(field.values), dtype=bool)
        found: dict[Kind, list[tuple[Any, int]]] = defaultdict(list)
        for owner, value in enumerate(field.values):
            for reached in _reach(value, steps):
                self.present[owner] = True
                for kind, content in _compared_as(reached):
                    found[kind].append((content, owner))
        self._sorted: dict[Kind, tuple[list[Any], Indices]] = {}
        for kind, pairs in found.items():
            pairs.sort()
            self._sorted[kind] = [pair[0] for pair in pairs], np.array([pair[1] for pair in pairs])

    def passing(self, test: Test) -> Mask:
        """For each of `rows`."""
        if isinstance(test, Exists):
            return self.present.take(self._which)
        good = np.zeros_like(self.present)
        operator, values = ("$eq", test.values) if isinstance(test, OneOf) else (test.operator, (test.bound,))
        for kind, content in values:
            if kind in self._sorted:
                contents, owners = self._sorted[kind]
                start, end = bisect_left(contents, content), bisect_right(contents, content)
                spans = {"$lt": (0, start), "$lte": (0, end), "$gt": (end, None), "$gte": (start, None)}
                good[owners[slice(*spans.get(operator, (start, end)))]] = True
        return good.take(self._which)


def _gather(metadata: Sequence[Mapping[str, Any]], name: str) -> Field:
    rows = [row for row, entry in enumerate(metadata) if name in entry]
    return Field([metadata[row][name] for row in rows], np.array(rows, dtype=np.intp), np.arange(len(rows)))


def _reach(value: object, steps: tuple[str, ...]) -> Iterator[object]:
    """A step is a key of a mapping, a key of each mapping in a list, or a position in a list."""
    if not steps:
        yield value
    elif isinstance(value, Mapping):
        if steps[0] in value:
            yield from _reach(value[steps[0]], steps[1:])
    elif isinstance(value, list | tuple):
        for position, member in enumerate(value):
            if steps[0] == str(position):
                yield from _reach(member, steps[1:])
            if isinstance(member, Mapping):
                yield from _reach(member, steps)


def _compared_as(value: object, member: bool = False) -> Iterator[Value]:
    match value:
        case None:
            yield Value("null")
        case bool():
            yield Value("boolean", value)
        case str():
            yield Value("text", value)
            if (moment := instant(value)) is not None:
                yield Value("instant", moment)
        case int() | float():
            if value == value:  # NaN has no place in an order
                yield Value("number", value)
        case list() | tuple():
            if not member:
                yield from (found for each in value for found in _compared_as(each, member=True))
                if not value:
                    yield Value("empty list")
        case Mapping():
            pass
        case _:
            yield from _compared_as(as_json(value), member)
