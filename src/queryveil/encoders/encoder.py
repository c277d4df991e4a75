"""Text to vector, on this machine and without torch."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from queryveil.core.cache import digest
from queryveil.core.parts import Saved
from queryveil.encoders.recipe import Recipe, read_recipe
from queryveil.encoders.runtime import Network
from queryveil.encoders.source import full_name, load_network, model_folder
from queryveil.errors import ProfileError
from queryveil.types import Matrix, Role

_PROBES = ["Does café noir raise blood pressure?", "Section 12(b): US$4,500 — due in May."]
_MOST_DRIFT = 0.014  # of a probe's length: cosine 0.9999


class Encoder:
    """A sentence-transformers model under ONNX Runtime. `source` is where it came from, if not a profile."""

    def __init__(
        self, recipe: Recipe, weights: dict[str, Matrix], network: Network, source: str | None = None
    ) -> None:
        self.recipe, self.weights, self.network, self.source = recipe, weights, network, source
        self.name, self.tokenizer_file = recipe.name, network.files["tokenizer.json"]
        self._probes = np.stack([self._vector(tokens) for _, tokens in network.run(self._tokenize(_PROBES))])
        self.dimension: int = self._probes.shape[1]

    @classmethod
    def load(
        cls, model: str | Path, *, query_prefix: str | None = None, document_prefix: str | None = None
    ) -> "Encoder":
        name = full_name(model)
        folder = model_folder(name)
        recipe, weights = read_recipe(name, folder, query_prefix, document_prefix)
        return cls(recipe, weights, load_network(name, folder, "encoder", recipe.max_tokens), name)

    @cached_property
    def fingerprint(self) -> str:
        settings = self.recipe.model_dump(exclude={"name"}, exclude_none=True)
        return digest(
            settings,
            *(f for _, f in sorted(self.network.files.items())),
            *(w for _, w in sorted(self.weights.items())),
        )

    def encode(self, texts: Sequence[str], role: Role = "query") -> Matrix:
        return self.encode_counting_cuts(texts, role)[0]

    def encode_counting_cuts(self, texts: Sequence[str], role: Role = "query") -> tuple[Matrix, int]:
        """The vectors, and how many texts were cut at the model's token limit."""
        encodings = self._tokenize(texts, role)
        vectors = np.empty((len(texts), self.dimension), dtype=np.float32)
        for position, tokens in self.network.run(encodings):
            vectors[position] = self._vector(tokens)
        return vectors, sum(bool(encoding.overflowing) for encoding in encodings)

    def save(self) -> Saved:
        arrays = {**self.weights, "probes": self._probes}
        return Saved(
            "onnx",
            settings=self.recipe.model_dump(exclude_none=True),
            arrays=arrays,
            files=self.network.files,
        )

    @classmethod
    def restore(cls, saved: Saved) -> "Encoder":
        recipe = Recipe.model_validate(saved.settings)
        weights = dict(saved.arrays)
        expected = weights.pop("probes")
        encoder = cls(recipe, weights, Network(saved.files, recipe.max_tokens))
        drift = np.linalg.norm(encoder._probes - expected, axis=1) / np.linalg.norm(expected, axis=1)
        if not (drift <= _MOST_DRIFT).all():
            raise ProfileError(
                "the encoder no longer gives the vectors it gave when the profile was fitted: go back to the "
                "earlier onnxruntime and tokenizers, or run fit again"
            )
        return encoder

    def _tokenize(self, texts: Sequence[str], role: Role = "query") -> list[Any]:
        return [self.network.tokenizer.encode(self.recipe.prepare(text, role)) for text in texts]

    def _vector(self, tokens: Matrix) -> Matrix:
        return self.recipe.finish(tokens, self.weights)
