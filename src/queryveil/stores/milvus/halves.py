"""Milvus's two kinds of half-precision vector, which travel as bytes."""

import numpy as np

from queryveil.types import Vector

HALF_TYPES = ("FLOAT16_VECTOR", "BFLOAT16_VECTOR")


def to_half(vector: Vector, kind: str) -> bytes:
    if kind == "FLOAT16_VECTOR":
        return vector.astype("<f2").tobytes()
    # A bfloat16 is the upper half of a float32.
    return ((vector.view(np.uint32) + 0x8000) >> 16).astype("<u2").tobytes()


def from_half(value: bytes | list[bytes], kind: str) -> Vector:
    """The client gives a search's vectors as bytes, and a query's as a list of one."""
    data = value if isinstance(value, bytes) else value[0]
    if kind == "FLOAT16_VECTOR":
        return np.frombuffer(data, "<f2").astype(np.float32)
    return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)
