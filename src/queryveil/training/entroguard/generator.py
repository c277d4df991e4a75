"""The perturbation generator as it is trained. `guards.entroguard` runs the same layers in numpy."""

import torch
from torch import Tensor, nn

from queryveil.guards.entroguard import MAX_BYTES
from queryveil.types import Matrix, Vector

_DENSE_LAYERS = 3


class Generator(nn.Module):
    """A densely connected network from a unit vector to its perturbation.

    One query reads every weight once, so time goes with size: the dense block sits behind a narrow first
    layer, and `width` is cut where the vectors are so long that the whole would pass `MAX_BYTES`.
    """

    centre: Tensor
    spread: Tensor

    def __init__(self, directions: Tensor, width: int = 128) -> None:
        super().__init__()
        dimension = directions.shape[1]
        while 4 * _parameters(dimension, width) > MAX_BYTES - 100_000 and width > 2:
            width //= 2
        growth = width // 2
        self.first = nn.Linear(dimension, width)
        self.dense = nn.ModuleList(nn.Linear(width + n * growth, growth) for n in range(_DENSE_LAYERS))
        self.last = nn.Linear(width + _DENSE_LAYERS * growth, dimension)
        # Inputs and outputs of about 1 let one learning rate serve every encoder.
        self.register_buffer("centre", directions.mean(dim=0))
        self.register_buffer("spread", (directions - self.centre).square().mean().sqrt().clamp(min=1e-4))
        self.gain: float = 0.3 / dimension**0.5

    def forward(self, directions: Tensor) -> Tensor:
        features = self.first((directions - self.centre) / self.spread).relu()
        for layer in self.dense:
            features = torch.cat([features, layer(features).relu()], dim=1)
        perturbations: Tensor = self.last(features) * self.gain
        return perturbations

    @torch.no_grad()
    def layers(self) -> list[tuple[Matrix, Vector]]:
        """The weights for `EntroGuard`, with the scaling of inputs and outputs folded in."""
        first = self.first.weight / self.spread
        layers = [
            (first, self.first.bias - first @ self.centre),
            *((layer.get_parameter("weight"), layer.get_parameter("bias")) for layer in self.dense),
            (self.last.weight * self.gain, self.last.bias * self.gain),
        ]
        return [(weight.numpy(force=True).copy(), bias.numpy(force=True).copy()) for weight, bias in layers]


def _parameters(dimension: int, width: int) -> int:
    features = width + _DENSE_LAYERS * (width // 2)
    return (dimension + 1) * (width + features) + features**2 // 2  # the dense block is under the last term
