"""EntroGuard's two trainings. Each resumes after a kill, and is only loaded once it has finished."""

from collections.abc import Sequence

import torch
from torch import Tensor

from queryveil.core.cache import digest
from queryveil.core.limits import check_range
from queryveil.errors import InputError
from queryveil.guards.entroguard_bound import radius
from queryveil.training.entroguard.generator import Generator
from queryveil.training.entroguard.objective import objective, opening, turned
from queryveil.training.inversion.geia import MIN_TEXTS, Geia, GeiaSettings, train_geia
from queryveil.training.inversion.settings import SMALL
from queryveil.training.loop import batch_rows, seeded, train
from queryveil.types import Embedder

DEFAULT_STEPS = 400

_VERSION = 1  # of the generator and its training; a new one retires what is saved
_BATCH = 256
_OPENING = 0.3  # the share of the generator's steps that come before Eq. 7
_RATE = 3e-3
# Batches are sized for texts of the usual length. Longer ones come fewer at a time, so a fit takes as long.
_USUAL_CHARACTERS, _MOST_CHARACTERS = 55, 160


def train_surrogate(
    embedder: Embedder,
    texts: Sequence[str],
    most_texts: int,
    steps: int,
    *,
    device: str,
    seed: int,
    backbone: str = SMALL,
    batch: int = _BATCH,
) -> Geia:
    """The inverter that stands in for the attacker, trained on up to `most_texts` of `texts`."""
    check_range("seed", seed, 0, 2**31)
    starts = list(dict.fromkeys(start for text in texts if (start := _start(text))))
    if len(starts) < MIN_TEXTS:
        raise InputError(
            f"EntroGuard learns from at least {MIN_TEXTS} different texts, and has {len(starts)}: "
            "pass thousands of public ones with --texts"
        )
    share = min(1.0, _USUAL_CHARACTERS * len(starts) / sum(map(len, starts)))
    chosen = [starts[row] for row in batch_rows(0, len(starts), round(most_texts * share), seed)]
    settings = GeiaSettings(
        backbone,
        steps=steps,
        batch=max(1, round(batch * share)),
        width=128,
        layers=2,
        vocabulary=6000,
        seed=seed,
    )
    return train_geia(embedder, chosen, settings, device=device)


def train_generator(
    surrogate: Geia, steps: int, epsilon: float, *, batch: int | None = None, as_printed: bool = False
) -> Generator:
    """Minimise Eq. 7 on the surrogate's own texts, which it reads from vectors already cut to the bound.

    `batch` defaults to the surrogate's own. `as_printed` sums the entropy and skips the opening, for the
    benchmark to compare.
    """
    texts, seed = surrogate.examples.texts, surrogate.settings.seed
    size = batch or surrogate.settings.batch
    directions = torch.nn.functional.normalize(surrogate.examples.sent, dim=1)
    with seeded(seed):
        generator = Generator(directions).to(directions.device)

    def loss(step: int) -> Tensor:
        rows = batch_rows(step, len(texts), size, seed + 1)
        exact = directions[torch.as_tensor(rows, device=directions.device)]
        perturbations = generator(exact)
        perturbed, sent = turned(exact, perturbations), turned(exact, perturbations, radius(epsilon))
        if step < _OPENING * steps and not as_printed:
            return opening(exact, perturbed, surrogate.teacher_force(sent, [""] * len(rows), lens=False))
        forced = surrogate.teacher_force(sent, [texts[row] for row in rows])
        return objective(exact, perturbed, forced, step / steps, summed=as_printed)

    train(
        generator,
        loss,
        [torch.optim.AdamW(generator.parameters(), _RATE, weight_decay=0.01)],
        steps=steps,
        key=digest("entroguard", _VERSION, surrogate.key, steps, size, epsilon, as_printed),
        description="Training the EntroGuard generator",
        seed=seed,
        schedule=lambda done: min(done / 0.03, 1 - done),
    )
    return generator


def _start(text: str) -> str:
    """As much of `text` as the surrogate can write out: whole words, where the script has spaces."""
    text = text.strip()
    if len(text) <= _MOST_CHARACTERS:
        return text
    return text[:_MOST_CHARACTERS].rsplit(maxsplit=1)[0]
