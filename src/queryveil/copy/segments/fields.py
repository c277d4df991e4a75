"""The rows' metadata by field, so that a filter is tried once on each value, and not on each row."""

import json
from array import array
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import zstandard

from queryveil.copy.segments.rows import to_bytes
from queryveil.core.filters.matching import Field
from queryveil.stores.metadata import CARRIED
from queryveil.types import Mask


def pack_fields(metadata: Iterable[Mapping[str, Any]]) -> bytes:
    """A line of JSON for each field: its name, its values, and which rows have which."""
    columns: dict[str, tuple[dict[bytes, int], array[int], array[int]]] = {}
    for row, entry in enumerate(metadata):
        for name, value in entry.items():
            if name == CARRIED:  # no hit shows it, and it is long
                continue
            values, rows, which = columns.setdefault(name, ({}, array("i"), array("i")))
            rows.append(row)
            which.append(values.setdefault(to_bytes(value), len(values)))
    lines = []
    for name, (values, *numbers) in columns.items():
        steps = (to_bytes(np.diff(each, prepend=0).tolist()) for each in numbers)  # they compress well
        lines.append(b"%s\t[[%s],%s,%s]" % (to_bytes(name), b",".join(values), *steps))
    return zstandard.compress(b"\n".join(lines))


class PackedFields:
    """A field is parsed when it is first asked for."""

    def __init__(self, packed: bytes) -> None:
        lines = (line.split(b"\t") for line in zstandard.decompress(packed).splitlines())
        self._lines: dict[str, bytes] = {json.loads(name): line for name, line in lines}
        self._parsed: dict[str, Field] = {}

    def field(self, name: str) -> Field | None:
        if name in self._lines and name not in self._parsed:
            values, *steps = json.loads(self._lines[name])
            self._parsed[name] = Field(values, *(np.cumsum(each, dtype=np.int32) for each in steps))
        return self._parsed.get(name)


def join_fields(fields: Sequence[Field | None], starts: Sequence[int], live: Mask) -> Field | None:
    """One field of several segments, whose first rows are at `starts`. No value of a deleted row is left in it."""
    values: list[Any] = []
    rows, which = [], []
    for field, start in zip(fields, starts, strict=False):
        if field is not None:
            kept = live[start + field.rows]
            used, places = np.unique(field.which[kept], return_inverse=True)
            rows.append(start + field.rows[kept])
            which.append(len(values) + places)
            values += [field.values[at] for at in used.tolist()]
    return Field(values, np.concatenate(rows), np.concatenate(which)) if values else None
