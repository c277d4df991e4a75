"""A row's id, text and metadata as bytes, and compressing each row alone so that any one can be read."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import zstandard
from numpy.typing import DTypeLike, NDArray

from queryveil.core.filters.values import as_json

_LEVEL = 5  # 9 saves 3% of the bytes, and takes three times as long
_LARGEST_DICTIONARY = 250_000
_SMALLEST_DICTIONARY = 256
_SAMPLE_BYTES = 8_000_000
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=as_json, skipkeys=True)


class PackedRow(NamedTuple):
    """A row on its way into a segment."""

    id: str
    row_hash: int
    content: bytes  # [id, text, metadata], as JSON
    code: bytes  # of its vector


def to_bytes(value: object) -> bytes:
    """As JSON, in which a value of another kind, such as a date, becomes its text."""
    return _ENCODER.encode(value).encode(errors="surrogatepass")


def train_dictionary(contents: Sequence[bytes]) -> bytes:
    """Of a size that pays for itself, which may be none. It holds pieces of these rows."""
    total = sum(map(len, contents))
    size = min(_LARGEST_DICTIONARY, total // 50)
    if size < _SMALLEST_DICTIONARY:
        return b""
    samples: list[Any] = list(contents[:: 1 + total // _SAMPLE_BYTES])
    try:
        return zstandard.train_dictionary(size, samples, k=500, d=8, level=_LEVEL).as_bytes()
    except zstandard.ZstdError:  # too few rows to learn from
        return b""


def compress_each(contents: Sequence[bytes], dictionary: bytes, level: int = _LEVEL) -> list[bytes]:
    compressor = zstandard.ZstdCompressor(level, _shared(dictionary), write_dict_id=False)
    return list(map(compressor.compress, contents))


def decompressor_for(dictionary: bytes) -> zstandard.ZstdDecompressor:
    """Not safe across threads."""
    return zstandard.ZstdDecompressor(_shared(dictionary))


def compress_numbers(numbers: NDArray[Any]) -> bytes:
    """All their lowest bytes first, and so on up: the high bytes of small numbers then take almost no room."""
    little = np.ascontiguousarray(numbers, numbers.dtype.newbyteorder("<"))
    planes = little.view(np.uint8).reshape(-1, numbers.itemsize).T
    return zstandard.compress(planes.tobytes())


def decompress_numbers(compressed: bytes, dtype: DTypeLike) -> NDArray[Any]:
    kind = np.dtype(dtype).newbyteorder("<")
    planes = np.frombuffer(zstandard.decompress(compressed), np.uint8).reshape(kind.itemsize, -1)
    return np.stack(list(planes), axis=1).view(kind).ravel()


def _shared(dictionary: bytes) -> zstandard.ZstdCompressionDict | None:
    return zstandard.ZstdCompressionDict(dictionary) if dictionary else None
