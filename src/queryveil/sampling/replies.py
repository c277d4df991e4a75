"""A store's replies to fixed public vectors: all that `check` has to compare when it cannot read the rows."""

import numpy as np

from queryveil.core.progress import track
from queryveil.core.similarity import unit
from queryveil.sampling.capacity import search_patiently
from queryveil.stores.base import Backend
from queryveil.types import Matrix

PROBES = 32
NEAR_ROWS = 10
WIDE_ROWS = 100


def directions(dimension: int) -> Matrix:
    """Vectors that favour no topic. NumPy promises that RandomState's stream will never change."""
    return unit(np.random.RandomState(0).standard_normal((PROBES, dimension)))


def ask(backend: Backend, vectors: Matrix, limit: int) -> list[list[str]]:
    return [
        search_patiently(backend, vector, limit).ids
        for vector in track(vectors[:PROBES], "Probing the store")
    ]


def record_replies(backend: Backend, exact: Matrix, fetch: int) -> dict[str, list[list[str]]]:
    """The ids `near` the canary queries' `exact` vectors, and a `wide` sample of the whole store's."""
    return {
        "near": ask(backend, exact, min(NEAR_ROWS, fetch)),
        "wide": ask(backend, directions(exact.shape[1]), min(WIDE_ROWS, fetch)),
    }
