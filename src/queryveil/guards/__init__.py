"""Guards: what is sent in place of a query's exact vector."""

from collections.abc import Callable

from queryveil.core.parts import Saved
from queryveil.guards.anchor import AnchorGuard
from queryveil.guards.base import Guard, NoGuard
from queryveil.guards.copy import CopyGuard
from queryveil.guards.cover import CoverGuard
from queryveil.guards.entroguard import EntroGuard
from queryveil.guards.gaussian import GaussianGuard

__all__ = ["KINDS", "LOADERS", "AnchorGuard", "CopyGuard", "EntroGuard", "GaussianGuard", "Guard", "NoGuard"]

# The table of guards, by kind and saved version. `fit` finds a kind's fitting in `fitting/guards/`, by name.
LOADERS: dict[tuple[str, int], Callable[[Saved], Guard]] = {
    ("anchor", 1): AnchorGuard.load,
    ("anchor", 2): AnchorGuard.load,
    ("anchor", 3): CoverGuard.load,
    ("copy", 1): CopyGuard.load,
    ("entroguard", 1): EntroGuard.load,
    ("gaussian", 1): GaussianGuard.load,
    ("none", 1): lambda saved: NoGuard(),
}
KINDS = tuple(dict.fromkeys(kind for kind, _ in LOADERS))
