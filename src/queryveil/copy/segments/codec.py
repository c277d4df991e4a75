"""Vectors in a byte a number, on a grid that hardly depends on the rows.

Nothing is trained. So a copy that `sync` has followed holds the codes that a new fit would make, and rows
on a new subject are coded as well as the old.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from queryveil.core.similarity import unit
from queryveil.types import Matrix, Vector

_REACH = 4  # of the grid each way, in standard deviations
_FEWEST_TO_JUDGE = 100
_SHORT = 512


@dataclass(frozen=True)
class Codec:
    """A vector is its length, and its direction rotated and rounded to a grid about `centre`.

    A code has a signed byte for each number. Its signs alone are enough for a first search.
    """

    centre: Vector
    spread: float
    bits: int = 8  # of each byte that are used: 6 in a copy that began in format 2

    @classmethod
    def for_vectors(cls, vectors: Matrix) -> Self:
        """The same grid for most stores. Only vectors that all lean one way, as E5's do, need one of their own.

        Its centre and spread are rounded far, so that a few changed rows move them little, if at all.
        """
        dimension = vectors.shape[1]
        directions = unit(vectors)
        deviation = np.sqrt(directions.var(axis=0).sum())
        spread = float(2 ** (np.round(2 * np.log2(max(deviation, 0.01))) / 2))
        if spread == 1 or len(vectors) < _FEWEST_TO_JUDGE:
            return cls(np.zeros(dimension, dtype=np.float32), 1.0)
        mean = rotated(directions.mean(axis=0)) * np.sqrt(dimension)
        return cls((np.round(mean / spread) * spread).astype(np.float32), spread)

    @property
    def dimension(self) -> int:
        return len(self.centre)

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """`norm` is the length of a code's `directions`."""
        return np.dtype([("digits", "i1", (self.dimension,)), ("norm", "<f4"), ("length", "<f4")])

    @property
    def step(self) -> float:
        return float(self.spread * _REACH / 2 ** (self.bits - 1))

    @cached_property
    def origin(self) -> Vector:
        """For each number, what the digit 0 stands for, in steps of the grid."""
        return np.asarray(np.round(self.centre / self.step) + 0.5, dtype=np.float32)

    def encode(self, vectors: Matrix) -> NDArray[Any]:
        turned = rotated(unit(vectors)) * np.float32(np.sqrt(self.dimension))
        levels, half = np.floor(turned / self.step) - np.floor(self.origin), 2 ** (self.bits - 1)
        return self.codes(levels.clip(-half, half - 1).astype(np.int8), np.linalg.norm(vectors, axis=1))

    def codes(self, digits: NDArray[np.int8], lengths: Vector) -> NDArray[Any]:
        codes = np.empty(len(digits), dtype=self.dtype)
        codes["digits"], codes["length"] = digits, lengths
        codes["norm"] = np.linalg.norm(self.directions(codes), axis=1)
        return codes

    def directions(self, codes: NDArray[Any]) -> Matrix:
        """Still rotated, and in steps of the grid. They are exact, so they do not depend on the centre."""
        return np.asarray(codes["digits"] + self.origin)

    def decode(self, codes: NDArray[Any]) -> Matrix:
        return np.asarray(rotated(unit(self.directions(codes)), back=True) * codes["length"][:, None])


def signs_of(digits: NDArray[np.int8]) -> NDArray[np.uint8]:
    """A bit for each number: on which side of the centre it lies."""
    return np.packbits(digits >= 0, axis=1)


def rotated(vectors: NDArray[Any], *, back: bool = False) -> Matrix:
    """A fixed rotation that shares a vector's length evenly among its numbers, and needs no matrix."""
    first, second = _signs(vectors.shape[-1])
    if back:
        return np.asarray(_hartley(_hartley(vectors) * second) * first)
    return _hartley(_hartley(vectors * first) * second)


def rotated_query(query: Vector) -> Vector:
    """For one short vector, a matrix is several times quicker."""
    return rotated(query) if len(query) > _SHORT else np.asarray(np.vecdot(_rotation(len(query)), query))


@cache
def _rotation(dimension: int) -> Matrix:
    return np.ascontiguousarray(rotated(np.eye(dimension)).T)


def _hartley(vectors: NDArray[Any]) -> Matrix:
    """The Fourier transform's real twin, which is its own inverse."""
    spectrum = np.fft.fft(vectors, norm="ortho")
    return np.asarray(spectrum.real - spectrum.imag, dtype=np.float32)


@cache
def _signs(dimension: int) -> Matrix:
    """Part of the saved format. NumPy promises that RandomState's stream will never change."""
    return np.where(np.random.RandomState(0).random_sample((2, dimension)) < 0.5, -1, 1).astype(np.float32)
