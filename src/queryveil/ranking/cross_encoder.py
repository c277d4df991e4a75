"""A model that reads the query and a row together, without torch."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from queryveil.core.parts import Saved
from queryveil.encoders.recipe import token_limit
from queryveil.encoders.runtime import Network
from queryveil.encoders.source import full_name, load_network, model_folder, read_json
from queryveil.errors import ModelError
from queryveil.types import Vector

DEFAULT_CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"


class CrossEncoder:
    def __init__(self, network: Network, max_tokens: int) -> None:
        self._max_tokens = max_tokens
        self._network = network

    @classmethod
    def load(cls, model: str | Path = DEFAULT_CROSS_ENCODER) -> "CrossEncoder":
        name = full_name(model)
        folder = model_folder(name)
        if len(read_json(folder / "config.json").get("id2label", ())) != 1:
            raise ModelError(f"{name} is not a cross-encoder that gives one relevance score")
        max_tokens = token_limit(folder)
        return cls(load_network(name, folder, "classifier", max_tokens), max_tokens)

    def scores(self, query: str, texts: Sequence[str]) -> Vector:
        """A relevance logit per text."""
        scores = np.empty(len(texts), dtype=np.float32)
        for position, logits in self._network.run([self._network.tokenizer.encode(query, t) for t in texts]):
            scores[position] = logits[0]
        return scores

    def save(self) -> Saved:
        return Saved("onnx", settings={"max_tokens": self._max_tokens}, files=self._network.files)

    @classmethod
    def restore(cls, saved: Saved) -> "CrossEncoder":
        max_tokens = saved.settings["max_tokens"]
        return cls(Network(saved.files, max_tokens), max_tokens)


@cache
def default_cross_encoder() -> CrossEncoder:
    """For a profile that holds none. It may have to be downloaded."""
    return CrossEncoder.load()
