"""Fitting EntroGuard: surrogate inverters, then a generator that is trained to confuse them."""

from collections.abc import Sequence

from queryveil.core.synthetic_queries import synthetic_queries
from queryveil.errors import require
from queryveil.fitting.previous import PreviousProfile
from queryveil.fitting.settings import FitSettings
from queryveil.live.context import LiveContext
from queryveil.live.entroguard.bound import DEFAULT_RHO, check_bound
from queryveil.live.entroguard.guard import EntroGuard
from queryveil.live.fitting import FittedGuard, GuardFitting
from queryveil.live.noise import DEFAULT_EPSILON
from queryveil.types import Embedder

MAX_TEXTS = 30_000


class EntroGuardFitting(GuardFitting):
    flags = (*GuardFitting.flags, "epsilon", "rho", "steps")

    def __init__(self, settings: FitSettings, previous: PreviousProfile | None) -> None:
        super().__init__(settings, previous)
        self._epsilon = DEFAULT_EPSILON if settings.epsilon is None else settings.epsilon
        self._rho = DEFAULT_RHO if settings.rho is None else settings.rho
        check_bound(self._epsilon, self._rho)
        require("torch", "train", "--guard entroguard")

    def fit_guard(self, context: LiveContext) -> FittedGuard:
        settings, rows = self.settings, context.snapshot.rows
        guard = fit_entroguard(
            context.embedder,
            context.texts or synthetic_queries(rows, min(MAX_TEXTS, 30 * len(rows)), settings.seed)[0],
            epsilon=self._epsilon,
            rho=self._rho,
            device=settings.device,
            seed=settings.seed,
            steps=settings.steps,
        )
        advice = (
            "EntroGuard was trained on cuts of the store's rows. It hinders a static attacker more when "
            "trained on public text like your queries: pass --texts."
        )
        return FittedGuard(guard, "the query's vector, perturbed", notices=[] if context.texts else [advice])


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

    `embedder` gives vectors in the store's space. Each surrogate takes `steps`, and the generator four
    times as many small ones. What is cached derives from `texts`, so they must not be private.
    """
    from queryveil.live.entroguard.training import DEFAULT_STEPS, train_generator, train_surrogates

    steps = DEFAULT_STEPS if steps is None else steps
    surrogates = train_surrogates(embedder, texts, MAX_TEXTS, steps, device=device, seed=seed)
    return EntroGuard(train_generator(surrogates, steps, epsilon).layers(), epsilon, rho)
