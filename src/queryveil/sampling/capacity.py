"""Finding how many rows a store will return for one search."""

import numpy as np

from queryveil.core.similarity import unit
from queryveil.errors import StoreError
from queryveil.stores.base import Backend, StoreInfo
from queryveil.types import Rows


def largest_reply(backend: Backend, info: StoreInfo, dimension: int, wanted: int) -> tuple[int, Rows]:
    """The highest limit up to `wanted` that the store accepts, and its longest reply to a few random vectors.

    Some stores refuse a limit past their cap, and others cut the reply short without a word.
    """
    probes = unit(np.random.default_rng(0).standard_normal((3, dimension)))
    backend.search(probes[0], 1)  # a failure here has nothing to do with size, so it is the user's to see
    accepted, refused = 1, min(wanted, info.max_rows or wanted) + 1
    limit = refused - 1
    while refused - accepted > 1:
        try:
            backend.search(probes[0], limit)
            accepted = limit
        except StoreError:
            try:
                backend.search(probes[0], limit)  # once more, so that a passing fault is not taken for a cap
                accepted = limit
            except StoreError:
                refused = limit
        limit = (accepted + refused) // 2
    return accepted, max((backend.search(probe, accepted) for probe in probes), key=len)
