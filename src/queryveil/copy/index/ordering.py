"""Choosing among rows so that the choice does not depend on where they lie."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from queryveil.types import Indices, Vector


def best_of(scores: Vector, order: NDArray[np.uint32], count: int) -> Indices:
    """The places of the `count` highest scores, unsorted. Of equal scores, those lowest in `order` are taken."""
    if len(scores) <= count:
        return np.arange(len(scores))
    bar = np.partition(scores, -count)[-count]
    places: Indices = (scores >= bar).nonzero()[0]
    if len(places) == count:
        return places
    tied = scores.take(places) == bar
    above, level = places[~tied], places[tied]
    return np.concatenate([above, level[order.take(level).argsort(kind="stable")[: count - len(above)]]])


def distinct(rows: NDArray[Any]) -> NDArray[Any]:
    """Sorted. `np.unique` takes several times as long."""
    rows = np.sort(rows)
    first = np.ones(len(rows), dtype=bool)
    np.not_equal(rows[1:], rows[:-1], out=first[1:])
    return rows[first]
