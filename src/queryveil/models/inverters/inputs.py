"""What an inverter is given: public training examples, and the projections from a vector to its latent.

A latent is the whitened vector on which a decoder is conditioned.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from queryveil.core.cache import digest
from queryveil.core.progress import track
from queryveil.core.serialization import Saved
from queryveil.errors import InputError
from queryveil.models.inverters.vocabulary import take
from queryveil.types import Embedder, Indices, Matrix

_CHUNK = 2048

_MAX_LATENT_SIZE = 768  # wider spaces are read through their principal components
_SHRINKAGE = 0.02  # of the mean variance; stops directions that hold almost nothing from being blown up
_SAMPLE = 50_000
_RIDGE = 1e-3


def as_tensor(vectors: Matrix, dimension: int, device: torch.device) -> Tensor:
    """`vectors` on `device`; raises `InputError` unless they are finite rows of `dimension` numbers."""
    vectors = np.array(vectors, dtype=np.float32)
    if vectors.ndim != 2 or vectors.shape[1] != dimension:
        raise InputError(f"the inverter reads rows of {dimension} numbers, not an array of {vectors.shape}")
    if not np.isfinite(vectors).all():
        raise InputError("a vector given to the inverter holds NaN or infinity")
    return torch.as_tensor(vectors, device=device)


class Protection(Protocol):
    """What an attacker needs to know of a guard."""

    randomised: bool

    def protect(self, texts: Sequence[str], vectors: Matrix) -> Matrix: ...

    def save(self) -> Saved: ...


class TrainingSet:
    """Public `texts`, their `exact` vectors from `embedder`, and what was `sent` for each under `guard`."""

    def __init__(
        self,
        embedder: Embedder,
        guard: Protection | None,
        texts: Sequence[str],
        exact: Matrix,
        device: torch.device,
    ) -> None:
        if len(exact) != len(texts):
            raise InputError(f"there are {len(texts):,} training texts but {len(exact):,} vectors")
        self.embedder, self.guard, self.texts = embedder, guard, texts
        self.randomised = guard is not None and guard.randomised
        self.exact = np.asarray(exact, dtype=np.float32)
        chunks = [
            self.protect(texts[start : start + _CHUNK], self.exact[start : start + _CHUNK])
            for start in track(range(0, len(texts), _CHUNK), "Protecting the training texts")
        ]
        self.sent = as_tensor(np.concatenate(chunks), embedder.dimension, device)

    def __len__(self) -> int:
        return len(self.texts)

    def protect(self, texts: Sequence[str], vectors: Matrix) -> Matrix:
        return vectors if self.guard is None else self.guard.protect(texts, vectors)

    def channel_key(self) -> str:
        """Names the embedder and the guard, for a checkpoint's key."""
        saved = Saved("none") if self.guard is None else self.guard.save()
        contents = [part for item in sorted((saved.arrays | saved.files).items()) for part in item]
        return digest(self.embedder.fingerprint, saved.kind, sorted(saved.settings.items()), *contents)

    def draw(self, rows: Indices) -> Tensor:
        """What is sent for those rows. A randomised guard draws afresh, so its noise cannot be memorised."""
        if not self.randomised:
            return take(self.sent, rows)
        sent = self.protect([self.texts[row] for row in rows], self.exact[rows])
        return as_tensor(sent, self.sent.shape[1], self.sent.device)


def unit_rms(vectors: Tensor) -> Tensor:
    """Rows scaled so that their entries have a root mean square of 1."""
    return nn.functional.normalize(vectors, dim=-1) * float(vectors.shape[-1] ** 0.5)


class Whitening(nn.Module):
    """Centres and decorrelates directions, so that a narrow space such as E5's is read like any other."""

    mean: Tensor
    matrix: Tensor

    def __init__(self, vectors: Tensor, shrinkage: float | None = None) -> None:
        super().__init__()
        if shrinkage is None:  # few texts span few directions, and a query may use the others
            shrinkage = _SHRINKAGE + vectors.shape[1] / len(vectors)
        directions = nn.functional.normalize(vectors[:: 1 + len(vectors) // _SAMPLE].cpu().double(), dim=1)
        variances, axes = torch.linalg.eigh(torch.cov(directions.T))
        scales = (variances + shrinkage * variances.mean() + 1e-12).rsqrt()
        axes = axes * axes[axes.abs().argmax(0), torch.arange(len(axes))].sign()  # eigh may give either sign
        self.register_buffer("mean", directions.mean(0).float())
        self.register_buffer("matrix", (axes * scales)[:, -_MAX_LATENT_SIZE:].float().contiguous())
        self.to(vectors.device)

    @staticmethod
    def width_for(dimension: int) -> int:
        return min(dimension, _MAX_LATENT_SIZE)

    def forward(self, vectors: Tensor) -> Tensor:
        return unit_rms((nn.functional.normalize(vectors, dim=-1) - self.mean) @ self.matrix)


class InputProjection(nn.Module):
    """Estimates, from what was `sent`, the `latents` that the unprotected vector would have given.

    It starts as a ridge regression, which undoes any shift, rotation or change of dimension, and has a
    hidden layer to learn the rest.
    """

    def __init__(self, sent: Tensor, latents: Tensor) -> None:
        super().__init__()
        self.whitening = Whitening(sent, shrinkage=1e-3)  # a map may squeeze the telling directions hard
        width = Whitening.width_for(sent.shape[1])
        self.linear = nn.Linear(width, latents.shape[1], bias=False)
        self.up, self.down = nn.Linear(width, 2 * width), nn.Linear(2 * width, latents.shape[1])
        self.to(sent.device)
        with torch.no_grad():
            inputs, outputs = self.whitening(sent[:_SAMPLE]), latents[:_SAMPLE]
            gram = (inputs.T @ inputs).cpu().double() + _RIDGE * len(inputs) * torch.eye(width)
            self.linear.weight.copy_(torch.linalg.solve(gram, (inputs.T @ outputs).cpu().double()).T)
            self.down.weight.zero_()
            self.down.bias.zero_()

    def estimate(self, sent: Tensor) -> Tensor:
        inputs = self.whitening(sent)
        estimate: Tensor = self.linear(inputs) + self.down(nn.functional.gelu(self.up(inputs)))
        return estimate

    def forward(self, sent: Tensor) -> Tensor:
        return unit_rms(self.estimate(sent))
