"""Training STEER's MLPs on Eq. 7. Importing this module needs torch."""

import itertools
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from queryveil.alignment.mlp import MlpAlignment
from queryveil.core.cache import digest
from queryveil.core.devices import torch_device
from queryveil.core.progress import say
from queryveil.fitting.alignment.closed_form import fit_procrustes
from queryveil.fitting.alignment.examples import Examples, common_length
from queryveil.fitting.alignment.held_out import HeldOut
from queryveil.fitting.alignment.options import HIDDEN_LAYERS, AlignOptions
from queryveil.training.loop import batch_rows, seeded, train
from queryveil.types import Matrix

PATIENCE = 4  # epochs without a better held-out score

_RATE = 0.06  # over the square root of the hidden width
_DECAY = 0.1
_DROPOUT = 0.1
_LARGEST_BATCH = 1024
_MOST_GAIN = 2.0


def steer_loss(mapped: Tensor, target: Tensor, options: AlignOptions) -> Tensor:
    """Eq. 7. Each term is summed over a vector's dimensions and averaged over pairs, as in Eq. 6."""
    cosine = functional.cosine_similarity(mapped, target)
    squared = (mapped - target).square().sum(dim=1)
    huber = functional.smooth_l1_loss(mapped, target, reduction="none").sum(dim=1)
    too_similar = functional.relu(cosine - options.tau)
    return (
        squared + options.alpha * (1 - cosine) + options.beta * huber + options.gamma * too_similar
    ).mean()


class _Network(nn.Module):
    """Starts as the Procrustes map. Its layers see both spaces centred, with about unit variance."""

    centre: Tensor
    best: Tensor
    best_score: Tensor
    best_epoch: Tensor

    def __init__(self, widths: tuple[int, ...], examples: Examples) -> None:
        super().__init__()
        sizes = [examples.local.shape[1], *widths, examples.target.shape[1]]
        self.layers = [nn.Linear(a, b) for a, b in itertools.pairwise(sizes)]
        self.stack = nn.ModuleList(self.layers)
        self.gain_in = 1 / max(float(np.sqrt(examples.local.var(axis=0).mean())), 1e-6)
        self.gain_out = max(float(np.sqrt(examples.target.var(axis=0).mean())), 1e-6)
        rotation = fit_procrustes(examples).matrix / (self.gain_in * self.gain_out)
        self.shortcut = nn.Parameter(torch.from_numpy(rotation))
        nn.init.zeros_(self.layers[-1].weight)
        nn.init.zeros_(self.layers[-1].bias)
        # Buffers go into the checkpoint, so a resumed run remembers its best epoch.
        self.register_buffer("centre", torch.from_numpy(examples.local.mean(axis=0)))
        self.register_buffer("target_centre", torch.from_numpy(examples.target.mean(axis=0)))
        self.register_buffer("best", nn.utils.parameters_to_vector(self.parameters()).detach())
        self.register_buffer("best_score", torch.tensor(-1.0))
        self.register_buffer("best_epoch", torch.tensor(0))

    def forward(self, local: Tensor) -> Tensor:
        hidden = inputs = (local - self.centre) * self.gain_in
        for layer in self.layers[:-1]:
            hidden = functional.dropout(functional.relu(layer(hidden)), _DROPOUT, self.training)
        outputs: Tensor = self.layers[-1](hidden) + inputs @ self.shortcut
        return outputs * self.gain_out + self.get_buffer("target_centre")

    def export(self, kind: str) -> MlpAlignment:
        """The best epoch's network, with the centring and scaling folded into its layers."""
        nn.utils.vector_to_parameters(self.best, self.parameters())
        matrices = [_array(layer.weight.T) for layer in self.layers]
        offsets = [_array(layer.bias) for layer in self.layers]
        centre, shortcut = _array(self.centre), _array(self.shortcut) * (self.gain_in * self.gain_out)
        matrices[0] *= self.gain_in
        offsets[0] -= centre @ matrices[0]
        matrices[-1] *= self.gain_out
        offsets[-1] *= self.gain_out
        offsets[-1] += _array(self.get_buffer("target_centre")) - centre @ shortcut
        return MlpAlignment(kind, list(zip(matrices, offsets, strict=True)), shortcut, None)


def fit_mlp(kind: str, examples: Examples, held_out: HeldOut, options: AlignOptions) -> MlpAlignment:
    """Train until held-out retrieval stops improving, and return the best epoch. A killed run resumes."""
    device = torch_device(options.device)
    with seeded(options.seed):
        network = _Network(HIDDEN_LAYERS[kind], examples).to(device)
    local, target = torch.from_numpy(examples.local).to(device), torch.from_numpy(examples.target).to(device)
    queries = torch.from_numpy(held_out.local).to(device)
    size = min(len(examples), int(np.clip(len(examples) // 16, 32, _LARGEST_BATCH)))
    steps_per_epoch = len(examples) // size

    def loss(step: int) -> Tensor:
        rows = torch.from_numpy(batch_rows(step, len(examples), size, options.seed)).to(device)
        return steer_loss(network(local[rows]), target[rows], options)

    def stop(done: int) -> bool:
        epoch, within = divmod(done, steps_per_epoch)
        if within:
            return False
        with torch.no_grad():
            score = held_out.score_vectors(_array(network.eval()(queries)))
            if score > network.best_score:
                network.best.copy_(nn.utils.parameters_to_vector(network.parameters()))
                network.best_score.fill_(score)
                network.best_epoch.fill_(epoch)
        network.train()
        return epoch - int(network.best_epoch) >= PATIENCE

    rate = _RATE / HIDDEN_LAYERS[kind][0] ** 0.5
    settings = (
        kind,
        replace(options, device="", pairs=None),
        _RATE,
        _DECAY,
        _DROPOUT,
        PATIENCE,
        held_out.metric,
    )
    train(
        network,
        loss,
        [torch.optim.AdamW(network.parameters(), lr=rate, weight_decay=_DECAY)],
        steps=options.epochs * steps_per_epoch,
        key=digest(
            settings, examples.local, examples.target, held_out.local, held_out.answers, held_out.index
        ),
        description=f"Training {kind}",
        seed=options.seed,
        stop=stop,
    )
    say(f"Kept {kind} from epoch {int(network.best_epoch)}, where held-out retrieval was best")
    return _unshrunk(network.export(kind), examples)


def _unshrunk(fitted: MlpAlignment, examples: Examples) -> MlpAlignment:
    """Undo regression to the mean, which sends every query towards the rows that are nearest the mean.

    An output moves with its target by only the share of the variance that the map explains, so the last
    layer is divided by that share.
    """
    some = examples.take(np.arange(0, len(examples), 1 + len(examples) // 2000))
    mapped = fitted.apply(some.texts, some.local)
    explained = mapped.var(axis=0).sum() / max(some.target.var(axis=0).sum(), 1e-30)
    gain = 1 / float(np.clip(explained, 1 / _MOST_GAIN, 1))
    *hidden, (matrix, offset) = fitted.layers
    last = (gain * matrix, gain * offset + (1 - gain) * mapped.mean(axis=0))
    return MlpAlignment(fitted.kind, [*hidden, last], gain * fitted.shortcut, common_length(examples.target))


def _array(tensor: Tensor) -> Matrix:
    return np.array(tensor.detach().cpu().numpy(), dtype=np.float32, order="C")
