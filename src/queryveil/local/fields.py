"""The rows' metadata by field, so that a filter is tried once on each value, and not on each row."""

import json
from array import array
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import zstandard
from numpy.typing import NDArray

from queryveil.local.rows import to_bytes
from queryveil.stores.base import Filter
from queryveil.stores.filters import matches
from queryveil.stores.nodes import CARRIED
from queryveil.types import Mask


@contextmanager
def writing_fields(path: Path) -> Iterator[Callable[[int, Mapping[str, Any]], None]]:
    """The file is a line of JSON for each field: its name, its values, and which rows have which."""
    columns: dict[str, tuple[dict[bytes, int], array[int], array[int]]] = {}

    def add(row: int, metadata: Mapping[str, Any]) -> None:
        for name, value in metadata.items():
            if name == CARRIED:  # no hit shows it, and it is long
                continue
            values, rows, which = columns.setdefault(name, ({}, array("i"), array("i")))
            rows.append(row)
            which.append(values.setdefault(to_bytes(value), len(values)))

    yield add
    with zstandard.open(path, "wb") as file:
        for name, (values, *numbers) in columns.items():
            steps = (to_bytes(np.diff(each, prepend=0).tolist()) for each in numbers)  # they compress well
            file.write(b"%s\t[[%s],%s,%s]\n" % (to_bytes(name), b",".join(values), *steps))


class Fields:
    """Read at the first filter. Every field is then held, so that what is in memory shows no filter."""

    def __init__(self, path: Path, count: int) -> None:
        self._packed, self._count = path.read_bytes(), count
        self._columns: dict[str, tuple[list[Any], NDArray[np.int32], NDArray[np.int32]]] | None = None

    def passing(self, where: Filter) -> Mask:
        self._columns = self._read() if self._columns is None else self._columns
        allowed = np.ones(self._count, dtype=bool)
        for name, wanted in where.items():
            passes = np.zeros(self._count, dtype=bool)
            if name in self._columns:
                values, rows, which = self._columns[name]
                good = np.array([matches({name: value}, {name: wanted}) for value in values])
                passes[rows[good[which]]] = True
            allowed &= passes
        return allowed

    def _read(self) -> dict[str, tuple[list[Any], NDArray[np.int32], NDArray[np.int32]]]:
        columns = {}
        for line in zstandard.ZstdDecompressor().decompressobj().decompress(self._packed).splitlines():
            name, (values, rows, which) = map(json.loads, line.split(b"\t"))
            columns[name] = (values, np.cumsum(rows, dtype=np.int32), np.cumsum(which, dtype=np.int32))
        return columns
