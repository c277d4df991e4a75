"""Which metric a store searches by, and noticing that it has changed."""

from collections.abc import Mapping, Sequence

import numpy as np

from queryveil.errors import StoreError
from queryveil.stores.faults import StaleConnection
from queryveil.types import Matrix, Metric, Vector


def known_metric(name: str, metrics: Mapping[Metric, str]) -> Metric:
    """The metric that a store calls `name`."""
    for metric, theirs in metrics.items():
        if name == theirs:
            return metric
    raise StoreError(f"the collection's metric is {name}, and queryveil knows only cosine, dot and L2")


def choose_metric(told: Sequence[Metric], fitted: Metric | None, usual: Metric) -> Metric:
    """For a store that can search by any metric: the profile's, unless the collection tells only others."""
    if fitted and (fitted in told or not told):
        return fitted
    return next(iter(told), usual)


def check_scores(scores: Sequence[float], vectors: Matrix | None, query: Vector, metric: Metric) -> None:
    """Raise `StaleConnection` if a reply's scores are plainly another metric's. It costs no request.

    Scores that fit no metric prove nothing: a store may compute them from compressed vectors.
    """
    if vectors is None or len(scores) != len(vectors) or len(scores) < 2:
        return
    rows, given = vectors[[0, -1]], [scores[0], scores[-1]]
    with np.errstate(all="ignore"):
        dots, distances = rows @ query, np.linalg.norm(rows - query, axis=1)
        cosines = dots / np.linalg.norm(rows, axis=1) / np.linalg.norm(query)
        each = [("cosine", cosines), ("dot", dots), ("l2", distances), ("l2", distances**2)]
        near = {name for name, values in each if np.allclose(values, given, 0.02, 0.02)}
        exact = any(np.allclose(values, given, 1e-4, 1e-5) for _, values in each)
    if exact and metric not in near:
        raise StaleConnection("the collection's metric has changed")
