"""Retrieval quality against leakage, for the profile and for simpler guards that fetch as many rows."""

import numpy as np

from queryveil.auditing.attacks.quick import recovered
from queryveil.auditing.channel import Channel
from queryveil.auditing.findings import Frozen
from queryveil.auditing.scene import Scene
from queryveil.guards.base import Guard, NoGuard
from queryveil.guards.gaussian import GaussianGuard
from queryveil.sampling.recall import TOP

THIS_PROFILE = "this profile"

_COSINES = (0.964, 0.6, 0.4, 0.3, 0.2, 0.1)


class Point(Frozen):
    """`recall` is on the audited queries; `recovered` is the adaptive lookup on the first template."""

    guard: str
    cosine: float | None = None
    recall: float
    recovered: dict[str, float]


def trade_off(scene: Scene) -> list[Point]:
    queries, fillings, profile = scene.queries, scene.fillings[0], scene.sender.profile
    best = scene.snapshot.nearest(queries.exact if queries.plain is None else queries.plain, TOP)

    def point(name: str, guard: Guard, cosine: float | None = None) -> Point:
        own = guard is profile.guard
        fetched = scene.snapshot.nearest((queries if own else queries.under(guard)).sent, profile.fetch)
        recall = np.mean([np.isin(wanted, got).mean() for wanted, got in zip(best, fetched, strict=True)])
        secrets = recovered(Channel(guard), scene.templates[0], fillings if own else fillings.under(guard))
        return Point(guard=name, cosine=cosine, recall=float(recall), recovered=secrets)

    noisy = [point("gaussian", GaussianGuard(1 - cosine), cosine) for cosine in _COSINES]
    return [point(THIS_PROFILE, profile.guard), point("none", NoGuard(), 1), *noisy]
