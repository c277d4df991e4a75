"""Training EntroGuard: surrogate inverters, then a generator whose perturbations confuse them.

The objective is the paper's Eq. 4 to 7, with two losses of our own: `margin` and `diversity_loss`. Each stage
resumes after a kill, and is only loaded once it has finished. Importing this module needs torch.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, softplus

from queryveil.core.cache import digest
from queryveil.core.limits import check_range
from queryveil.errors import InputError
from queryveil.live.entroguard.bound import radius
from queryveil.live.entroguard.guard import MAX_BYTES
from queryveil.models.inverters.decoding import LEAST_PROB, TeacherForced
from queryveil.models.inverters.geia import MIN_TEXTS, Geia, train_geia
from queryveil.models.inverters.inputs import Whitening
from queryveil.models.inverters.settings import GeiaSettings
from queryveil.models.inverters.vocabulary import take
from queryveil.models.training import batch_rows, seeded, train
from queryveil.types import Embedder, Matrix, Vector

DEFAULT_STEPS = 400

_VERSION = 2  # of the generator and its training; a new one retires what is saved
_BATCH = 160
# There is a small surrogate for each size. Different vocabularies stop the generator overfitting one of them.
_VOCABULARIES = (6000, 3000, 9000)
_STEPS_FACTOR, _READ_SHARE = 4, 0.3  # the generator takes more steps than a surrogate, on fewer texts
_DIVERSITY_BATCH = 256  # the perturbations whose diversity is judged in a step
_CENTRED_EVERY = 4
_EQUATION_7 = 0.15  # the share of the generator's steps that minimise it, before the margin loss
_EQUATION_7_SCALE, _DIVERSITY_WEIGHT = 0.03, 10.0
_OVERSHOOT = 1.05  # a step just past the bound is shrunk, and needs no noise
_RATE = 1.5e-3
# Batches are sized for texts of the usual length. Longer ones come fewer at a time, so a fit takes as long.
_USUAL_CHARACTERS, _MOST_CHARACTERS = 55, 160

_DENSE_LAYERS = 3
_NARROWING = 8  # a dense layer is this many times narrower than the first

_FIRST_WEIGHTS, _LAST_WEIGHTS = (1200.0, 1.0, 1.0), (300.0, 2.0, 1.0)

_MARGIN = 4.0  # nats: a token this unlikely is as good as hidden
_ENDING_WEIGHT, _ENDING_PLACES = 0.3, 2
_MOST_SHARED = 0.47  # of a step's length, for the mean step
_MOST_ALIKE = 0.2  # the typical cosine between two texts' steps, less the mean: as if among 25 directions


def train_surrogates(
    embedder: Embedder, texts: Sequence[str], most_texts: int, steps: int, *, device: str, seed: int
) -> list[Geia]:
    """The inverters that stand in for the attacker, trained on up to `most_texts` of `texts`."""
    check_range("seed", seed, 0, 2**31)
    starts = list(dict.fromkeys(start for text in texts if (start := _start(text))))
    if len(starts) < MIN_TEXTS:
        raise InputError(
            f"EntroGuard learns from at least {MIN_TEXTS} different texts, and has {len(starts)}: "
            "pass thousands of public ones with --texts"
        )
    share = min(1.0, _USUAL_CHARACTERS * len(starts) / sum(map(len, starts)))
    chosen = [starts[row] for row in batch_rows(0, len(starts), round(most_texts * share), seed)]
    settings = GeiaSettings(steps=steps, batch=max(1, round(_BATCH * share)), width=128, layers=2)
    panel = [
        replace(settings, vocabulary=size, seed=(seed + n) % 2**31) for n, size in enumerate(_VOCABULARIES)
    ]
    return [train_geia(embedder, chosen, each, device=device) for each in panel]


def train_generator(
    surrogates: Sequence[Geia], steps: int, epsilon: float, *, as_printed: bool = False
) -> "Generator":
    """Train against each surrogate in turn, on their own texts, which they read from vectors at the bound.

    `as_printed` minimises Eq. 7 alone, with its entropy summed, for the benchmark to compare.
    """
    examples, settings = surrogates[0].examples, surrogates[0].settings
    texts, seed, limit = examples.texts, settings.seed, radius(epsilon)
    steps, read = _STEPS_FACTOR * steps, math.ceil(_READ_SHARE * settings.batch)
    directions = normalize(examples.sent, dim=1)
    whitening = Whitening(directions)
    with seeded(seed):
        generator = Generator(whitening.mean, whitening.matrix).to(directions.device)

    def loss(step: int) -> Tensor:
        surrogate, done = surrogates[step % len(surrogates)], step / steps
        rows = batch_rows(step, len(texts), max(_DIVERSITY_BATCH, read), seed + 1)
        exact, said = take(directions, rows), [texts[row] for row in rows[:read]]
        perturbations = tangent(exact, generator(exact))
        units = normalize(perturbations, dim=1)
        penalty = _DIVERSITY_WEIGHT * diversity_loss(units)
        if as_printed or done < _EQUATION_7:
            exact, perturbations = exact[:read], perturbations[:read]
            forced = surrogate.teacher_force(perturbed_by(exact, perturbations, limit), said)
            if as_printed:
                return objective(exact, perturbed_by(exact, perturbations), forced, done, summed=True)
            paper = objective(exact, perturbed_by(exact, perturbations), forced, done / _EQUATION_7)
            return _EQUATION_7_SCALE * paper + penalty

        # Some vectors are read as by a provider who has subtracted the mean shift.
        centred = torch.arange(len(rows), device=exact.device)[:, None] % _CENTRED_EVERY == 0
        sent = exact + limit * (units - centred * units.mean(dim=0))
        forced = surrogate.teacher_force(sent[:read], said, lens=False)
        length_penalty: Tensor = (perturbations.norm(dim=1) / limit / _OVERSHOOT).log().square().mean()
        return margin(forced, surrogate.decoder.vocabulary.end) + penalty + length_penalty

    train(
        generator,
        loss,
        [torch.optim.AdamW(generator.parameters(), _RATE, weight_decay=0.01)],
        steps=steps,
        key=digest("entroguard", _VERSION, [each.key for each in surrogates], steps, epsilon, as_printed),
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


class Generator(nn.Module):
    """A densely connected network from a unit vector to its perturbation. `EntroGuard` runs it in numpy.

    It reads and writes along `axes`, which whiten vectors about `centre`. The directions in which texts vary
    least are those where a short step tells most, and this lets them learn as fast as any other.

    One query reads every weight once, so time goes with size. `width` is cut where the vectors are so long
    that the whole would pass `MAX_BYTES`.
    """

    centre: Tensor
    axes: Tensor

    def __init__(self, centre: Tensor, axes: Tensor, width: int = 512) -> None:
        super().__init__()
        dimension, whitened = axes.shape
        while 4 * _parameters(dimension, width) > MAX_BYTES - 100_000 and width > _NARROWING:
            width //= 2
        growth = width // _NARROWING
        self.first = nn.Linear(whitened, width)
        self.dense = nn.ModuleList(nn.Linear(width + n * growth, growth) for n in range(_DENSE_LAYERS))
        self.last = nn.Linear(width + _DENSE_LAYERS * growth, whitened)
        self.register_buffer("centre", centre.clone())
        self.register_buffer("axes", axes.clone())

    def forward(self, directions: Tensor) -> Tensor:
        features = self.first((directions - self.centre) @ self.axes).relu()
        for layer in self.dense:
            features = torch.cat([features, layer(features).relu()], dim=1)
        perturbations: Tensor = self.last(features) @ self._outwards().T
        return perturbations

    @torch.no_grad()
    def layers(self) -> list[tuple[Matrix, Vector]]:
        """The weights for `EntroGuard`, with the whitening of inputs and outputs folded in."""
        first, outwards = self.first.weight @ self.axes.T, self._outwards()
        layers = [
            (first, self.first.bias - first @ self.centre),
            *((layer.get_parameter("weight"), layer.get_parameter("bias")) for layer in self.dense),
            (outwards @ self.last.weight, outwards @ self.last.bias),
        ]
        return [(weight.numpy(force=True).copy(), bias.numpy(force=True).copy()) for weight, bias in layers]

    def _outwards(self) -> Tensor:
        """Outputs of about 1 give a step near the default bound, so one learning rate serves every encoder."""
        return self.axes * (0.3 / float(self.axes.norm()))


def _parameters(dimension: int, width: int) -> int:
    features = width + _DENSE_LAYERS * (width // _NARROWING)
    return (dimension + 1) * (width + features) + features * (features - width)  # the last is the dense block


def weights(done: float) -> tuple[float, ...]:
    """Eq. 7's alpha, beta and gamma when the fraction `done` of the training is behind."""
    return tuple(a + (b - a) * done for a, b in zip(_FIRST_WEIGHTS, _LAST_WEIGHTS, strict=True))


def entropy(probs: Tensor) -> Tensor:
    """In bits, for each row of probabilities."""
    # A row always sums to 1, so the gradient through the logarithm is zero, and costly to work out.
    logs = (probs.detach() + LEAST_PROB).log2_()
    return -(probs * logs).sum(dim=-1)


def objective(
    exact: Tensor, perturbed: Tensor, forced: TeacherForced, done: float, summed: bool = False
) -> Tensor:
    """Eq. 7 for the mean text, whose cross-entropy is a sum over its tokens.

    The paper calls the entropy an average over blocks and tokens, but Eq. 5 prints a sum. The average
    leaves an attacker fewer pairs of words, so `summed` is only for comparison.
    """
    alpha, beta, gamma = weights(done)
    bits = torch.stack([entropy(probs) for probs in forced.lens])
    confusion = bits.sum() / len(exact) if summed else bits.mean()
    return alpha * _distance(exact, perturbed) - beta * confusion - gamma * forced.cross_entropy.mean()


def margin(forced: TeacherForced, end: int) -> Tensor:
    """The loss after Eq. 7: put each true token beyond a margin, and the `end` token just after the first.

    Eq. 7's cross-entropy goes on rewarding a token that is already hopeless. A margin spends the bound on
    those that can still be read. A text that ends at once, as in the paper's examples, shows no pair of words.
    """
    logs = (forced.probs.gather(1, forced.targets[:, None])[:, 0] + LEAST_PROB).log()
    readable = softplus(logs + _MARGIN) * (forced.targets != end)
    early = (forced.places > 0) & (forced.places <= _ENDING_PLACES)
    going_on = -(forced.probs[:, end][early] + LEAST_PROB).log()
    return readable.mean() + _ENDING_WEIGHT * going_on.sum() / max(len(going_on), 1)


def diversity_loss(steps: Tensor) -> Tensor:
    """How far a batch of unit `steps` is from depending on their texts. Zero if they do enough.

    A provider can subtract their mean. A penalty on that alone ends in two opposite shifts, which are as easy
    to remove, so what is left must spread over many directions too.
    """
    mean = steps.mean(dim=0)
    own = normalize(steps - mean, dim=1)
    alike = (own @ own.T).triu(1).norm() / math.sqrt(math.comb(len(steps), 2))
    return torch.relu(mean.norm() - _MOST_SHARED) + torch.relu(alike - _MOST_ALIKE)


def tangent(directions: Tensor, perturbations: Tensor) -> Tensor:
    """The part of each perturbation at right angles to its unit direction."""
    return perturbations - directions * (perturbations * directions).sum(dim=1, keepdim=True)


def perturbed_by(directions: Tensor, perturbations: Tensor, limit: float = math.inf) -> Tensor:
    """Unit `directions` moved along their `tangent`, by no more than `limit`."""
    steps = tangent(directions, perturbations)
    if limit < math.inf:
        steps = steps * (limit / steps.norm(dim=1, keepdim=True).clamp(min=limit))
    return normalize(directions + steps, dim=1)


def _distance(exact: Tensor, perturbed: Tensor) -> Tensor:
    return 1 - torch.cosine_similarity(exact, perturbed).mean()
