"""A row as an engine keeps it. The record's key is a checksum of its label and body."""

import base64
import json
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from queryveil.copy.cluster.engine import KEYS, Among, Record
from queryveil.copy.cluster.tags import tag, tags_of
from queryveil.copy.segments.rows import to_bytes
from queryveil.core.term_counts import bm25
from queryveil.core.words import term_keys
from queryveil.snapshot.manifest import hashed
from queryveil.stores.metadata import CARRIED
from queryveil.types import Rows, Vector

NO_WORDS = {2**31 - 1: 1.0}  # Milvus takes no empty sparse vector
# An engine cannot weigh a row against the mean length of a scope. So it picks the likely rows by this length, which
# depends on no row, and the search scores those itself.
_USUAL_LENGTH = 100
_COUNTS = np.dtype([("word", "<u4"), ("count", "u1")])


class Altered(Exception):
    """A record is not as it was written."""


class Label(NamedTuple):
    order: int  # depends on the row alone, and settles ties
    length: int  # in terms
    row_hash: int
    id: str

    @classmethod
    def of(cls, record: Record) -> "Label":
        try:
            return cls(*json.loads(record.label))
        except (ValueError, TypeError):
            raise Altered from None


class Row(NamedTuple):
    key: int
    label: Label
    text: str
    metadata: dict[str, Any]
    counts: NDArray[Any]  # of each word
    vector: Vector

    def fields(self) -> dict[str, Any]:
        return _fields(self.metadata)


def word_numbers(terms: Sequence[str]) -> list[int]:
    return list((term_keys(terms) % (2**31 - 1)).tolist())


def length_bit(bit: int) -> Among:
    """The rows whose length has this bit. Counting them sums the lengths, which not every engine can do."""
    return Among("tags", [tag("", "length", str(bit))])


def to_record(rows: Rows, at: int, row_hash: int, born: int, terms: Callable[[str], list[str]]) -> Record:
    assert rows.vectors is not None
    id_, text, metadata = rows.ids[at], rows.texts[at], json.loads(_as_text(rows.metadata[at]))
    found = word_numbers(terms(text))
    counts = np.array([(word, min(count, 255)) for word, count in Counter(found).most_common()], _COUNTS)
    own = Label(hashed(id_, text) % 2**32, len(found), row_hash, id_)
    label, body = _as_text(own), _as_text([text, metadata, base64.b64encode(counts.tobytes()).decode()])
    weights = bm25(counts["count"], np.array(own.length / _USUAL_LENGTH), np.array(0), 1)
    weights *= 1 - own.order / 2**42  # so that an engine settles ties as a search does
    bits = (length_bit(bit).values[0] for bit in range(own.length.bit_length()) if own.length >> bit & 1)
    tags = [*tags_of(_fields(metadata)), *bits]
    words = dict(zip(counts["word"].tolist(), weights.tolist(), strict=True)) or NO_WORDS
    return Record(_key(born, label, body), born, label, body, rows.vectors[at], tags, words)


def to_row(record: Record) -> Row:
    if record.vector is None or record.key != _key(record.born, record.label, record.body):
        raise Altered
    text, metadata, counts = json.loads(record.body)
    return Row(
        record.key,
        Label.of(record),
        text,
        metadata,
        np.frombuffer(base64.b64decode(counts), _COUNTS),
        record.vector,
    )


def as_rows(rows: Sequence[Row], dimension: int) -> Rows:
    vectors = np.array([row.vector for row in rows], np.float32).reshape(len(rows), dimension)
    return Rows([r.label.id for r in rows], [r.text for r in rows], [r.metadata for r in rows], vectors)


def _fields(metadata: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in metadata.items() if name != CARRIED}


def _key(born: int, label: str, body: str) -> int:
    return hashed(str(born), label, body) % KEYS


def _as_text(value: object) -> str:
    """JSON, with half a surrogate pair as its escape."""
    return to_bytes(value).decode(errors="surrogatepass").encode(errors="backslashreplace").decode()
