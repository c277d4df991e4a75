"""EntroGuard's training objective (Eq. 4 to 7)."""

import math

import torch
from torch import Tensor

from queryveil.training.inversion.decoding import LEAST_CHANCE, Forced

_FIRST_WEIGHTS, _LAST_WEIGHTS = (1200.0, 1.0, 1.0), (300.0, 2.0, 1.0)
_OPENING_ALPHA = 30.0


def weights(done: float) -> tuple[float, ...]:
    """Eq. 7's alpha, beta and gamma when the fraction `done` of the training is behind."""
    return tuple(a + (b - a) * done for a, b in zip(_FIRST_WEIGHTS, _LAST_WEIGHTS, strict=True))


def entropy(chances: Tensor) -> Tensor:
    """In bits, for each row of probabilities."""
    # A row always sums to 1, so the gradient through the logarithm is zero, and costly to work out.
    logs = (chances.detach() + LEAST_CHANCE).log2_()
    return -(chances * logs).sum(dim=-1)


def objective(exact: Tensor, perturbed: Tensor, forced: Forced, done: float, summed: bool = False) -> Tensor:
    """Eq. 7 for the mean text, whose cross-entropy is a sum over its tokens.

    The paper calls the entropy an average over blocks and tokens, but Eq. 5 prints a sum. The average
    leaves an attacker fewer pairs of words, so `summed` is only for comparison.
    """
    alpha, beta, gamma = weights(done)
    bits = torch.stack([entropy(chances) for chances in forced.lens])
    confusion = bits.sum() / len(exact) if summed else bits.mean()
    return alpha * _distance(exact, perturbed) - beta * confusion - gamma * forced.cross_entropy.mean()


def opening(exact: Tensor, perturbed: Tensor, silent: Forced) -> Tensor:
    """The loss of the first steps, where `silent` is the surrogate's view of empty texts.

    Eq. 7 has many minima. This starts it near the one that the paper's examples show, where the decoder
    ends its text at once; an independent decoder reads less there too.
    """
    return _OPENING_ALPHA * _distance(exact, perturbed) + silent.cross_entropy.mean()


def turned(directions: Tensor, perturbations: Tensor, limit: float = math.inf) -> Tensor:
    """Unit `directions` moved by the part of each perturbation at right angles, cut to length `limit`."""
    steps = perturbations - directions * (perturbations * directions).sum(dim=1, keepdim=True)
    if limit < math.inf:
        steps = steps * (limit / steps.norm(dim=1, keepdim=True).clamp(min=limit))
    return torch.nn.functional.normalize(directions + steps, dim=1)


def _distance(exact: Tensor, perturbed: Tensor) -> Tensor:
    return 1 - torch.cosine_similarity(exact, perturbed).mean()
