"""A segment: some rows with their vector codes, word index and fields, in one file that never changes.

All that it holds is made from its own rows, the compression dictionary included. So writing it again without a
row leaves no trace of that row.
"""

import json
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
import zstandard
from numpy.typing import NDArray

from queryveil.copy.segments.fields import PackedFields, pack_fields
from queryveil.copy.segments.postings import INDEX_FORMAT, Postings
from queryveil.copy.segments.rows import (
    PackedRow,
    compress_each,
    compress_numbers,
    decompress_numbers,
    decompressor_for,
    to_bytes,
    train_dictionary,
)
from queryveil.core.forks import renew_after_fork
from queryveil.snapshot.manifest import hashed
from queryveil.types import Indices

_PREFIX = 4  # bytes that give the header's length
_BATCH = 4096
_DECODER = json.JSONDecoder()


def pack_segment(records: Sequence[PackedRow], word_rules: int | None) -> bytes:
    """A header in JSON, and the sections that it lists. With no `word_rules`, it is made quickly, with no index."""
    contents = [record.content for record in records]
    dictionary = b"" if word_rules is None else train_dictionary(contents)
    rows = compress_each(contents, b"", 1) if word_rules is None else compress_each(contents, dictionary)
    order = [hashed(record.id, _parsed(record.content)[1]) for record in records]
    sections = {
        "ids": zstandard.compress(to_bytes([record.id for record in records])),
        "hashes": np.array([record.row_hash for record in records], "<i8").tobytes(),
        "order": np.array(order).astype("<u4").tobytes(),
        "codes": b"".join(record.code for record in records),
        "fields": pack_fields(_parsed(content)[2] for content in contents),
        "dictionary": dictionary,
        "sizes": compress_numbers(np.array(list(map(len, rows)), np.uint32)),
        "rows": b"".join(rows),
    }
    if word_rules is not None:
        sections |= Postings.of_texts((_parsed(content)[1] for content in contents), word_rules).pack()
    sizes = {name: len(content) for name, content in sections.items()}
    header = to_bytes({"rows": len(records), "words": [INDEX_FORMAT, word_rules], "sections": sizes})
    return b"".join([len(header).to_bytes(_PREFIX), header, *sections.values()])


def _parsed(content: bytes) -> list[Any]:
    row: list[Any] = _DECODER.raw_decode(content.decode("utf-8", "surrogatepass"))[0]
    return row


class Segment:
    """Safe across threads and forks. A section is read when it is first needed, and a row each time."""

    def __init__(self, read: Callable[[int, int], bytes]) -> None:
        """`read` takes a start and a size in what `pack_segment` made."""
        length = int.from_bytes(read(0, _PREFIX))
        header = json.loads(read(_PREFIX, length))
        self._read, self._count, self._indexed = read, int(header["rows"]), header["words"]
        self._sizes: dict[str, int] = header["sections"]
        starts = accumulate(self._sizes.values(), initial=_PREFIX + length)
        self._starts = dict(zip(self._sizes, starts, strict=False))
        self.size = _PREFIX + length + sum(self._sizes.values())
        self._postings: dict[int, Postings] = {}
        self._dictionary = self._section("dictionary")
        self._bounds = np.cumsum(
            np.append(0, decompress_numbers(self._section("sizes"), "u4")), dtype=np.int64
        )
        renew_after_fork(self)

    @classmethod
    def in_memory(cls, content: bytes) -> Self:
        return cls(lambda start, size: content[start : start + size])

    def renew(self) -> None:
        self._lock, self._decompressor = threading.Lock(), decompressor_for(self._dictionary)

    def __len__(self) -> int:
        return self._count

    def content(self) -> bytes:
        return self._read(0, self.size)

    def ids(self) -> list[str]:
        return list(json.loads(zstandard.decompress(self._section("ids"))))

    def hashes(self) -> NDArray[np.int64]:
        return np.frombuffer(self._section("hashes"), "<i8")

    def order(self) -> NDArray[np.uint32]:
        """A number for each row that depends on that row alone, to settle ties."""
        return np.frombuffer(self._section("order"), "<u4")

    @cached_property
    def codes(self) -> NDArray[np.uint8]:
        return (
            self.read_codes().copy()
        )  # numpy asks for huge pages, which make scattered rows quicker to read

    def read_codes(self) -> NDArray[np.uint8]:
        return np.frombuffer(self._section("codes"), np.uint8).reshape(len(self), -1)

    @cached_property
    def fields(self) -> PackedFields:
        return PackedFields(self._section("fields"))

    def is_indexed_by(self, word_rules: int) -> bool:
        return bool(self._indexed == [INDEX_FORMAT, word_rules])

    def postings(self, word_rules: int) -> Postings:
        """An index of another format, or by other rules, is made again from the rows."""
        if self.is_indexed_by(word_rules):
            return Postings.unpack(self._section)
        if word_rules not in self._postings:
            texts = (_parsed(content)[1] for content in self._contents())
            self._postings[word_rules] = Postings.of_texts(texts, word_rules)
        return self._postings[word_rules]

    def row(self, number: int) -> list[Any]:
        """Its id, text and metadata."""
        start, end = self._bounds.item(number), self._bounds.item(number + 1)
        content = self._decompress(self._read(self._starts["rows"] + start, end - start))
        return _parsed(content)

    def code(self, number: int) -> bytes:
        width = self._sizes["codes"] // self._count
        return self._read(self._starts["codes"] + number * width, width)

    def records(self, numbers: Indices | None = None) -> Iterator[PackedRow]:
        """All of them, or those with these `numbers`."""
        wanted = range(len(self)) if numbers is None else set(numbers.tolist())
        codes, width = self._section("codes"), self._sizes["codes"] // len(self)
        for at, row in enumerate(zip(self.ids(), self.hashes().tolist(), self._contents(), strict=True)):
            if at in wanted:
                yield PackedRow(*row, codes[at * width : (at + 1) * width])

    def _contents(self) -> Iterator[bytes]:
        for first in range(0, len(self), _BATCH):
            bounds = self._bounds[first : first + _BATCH + 1]
            block = self._read(self._starts["rows"] + int(bounds[0]), int(bounds[-1] - bounds[0]))
            for start, end in pairwise((bounds - bounds[0]).tolist()):
                yield self._decompress(block[start:end])

    def _decompress(self, row: bytes) -> bytes:
        with self._lock:
            return self._decompressor.decompress(row)

    def _section(self, name: str) -> bytes:
        return self._read(self._starts[name], self._sizes[name])
