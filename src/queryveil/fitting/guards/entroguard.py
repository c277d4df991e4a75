"""Fitting EntroGuard: a surrogate inverter, then a generator that is trained to confuse it."""

from collections.abc import Sequence

from queryveil.errors import require
from queryveil.guards.entroguard import EntroGuard
from queryveil.guards.entroguard_bound import DEFAULT_RHO, check_bound
from queryveil.guards.gaussian import DEFAULT_EPSILON
from queryveil.types import Embedder

MAX_TEXTS = 30_000


def fit_entroguard(
    embedder: Embedder,
    texts: Sequence[str],
    *,
    epsilon: float = DEFAULT_EPSILON,
    rho: float = DEFAULT_RHO,
    device: str = "cpu",
    seed: int = 0,
    steps: int | None = None,
) -> EntroGuard:
    """Train on up to `MAX_TEXTS` public `texts`, or resume or load an earlier run with the same arguments.

    `embedder` gives vectors in the store's space. The surrogate and the generator each take `steps`.
    What is cached derives from `texts`, so they must not be private.
    """
    check_bound(epsilon, rho)
    require("torch", "train", "--guard entroguard")
    from queryveil.training.entroguard.stages import DEFAULT_STEPS, train_generator, train_surrogate

    steps = DEFAULT_STEPS if steps is None else steps
    surrogate = train_surrogate(embedder, texts, MAX_TEXTS, steps, device=device, seed=seed)
    return EntroGuard(train_generator(surrogate, steps, epsilon).layers(), epsilon, rho)
