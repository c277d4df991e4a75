"""The local vectors of rows that `fit` or `sync` has read, for a store that shows none of its own."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass

import numpy as np
from numpy.typing import NDArray

from queryveil.core.serialization import Saved
from queryveil.models.int8 import to_int8
from queryveil.types import Embedder, Matrix, Role, Vector

_MOST_MET = 20_000


def _keys(texts: Sequence[str]) -> NDArray[np.uint64]:
    digests = (hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests), "<u8")


@dataclass(frozen=True)
class KnownRows:
    """Found by their text, so an edited row is never given its old vector."""

    keys: NDArray[np.uint64]  # sorted
    codes: NDArray[np.int8]
    steps: Vector  # a vector is its code times its step

    @classmethod
    def of(cls, texts: Sequence[str], vectors: Matrix) -> "KnownRows":
        keys, first = np.unique(_keys(texts), return_index=True)
        codes, steps = to_int8(vectors[first])
        return cls(keys, codes, steps[:, 0].astype(np.float32))

    def vectors(self, texts: Sequence[str], embed: Callable[[list[str]], Matrix]) -> Matrix:
        """A row per text. `embed` is given the texts that are not known, if there are any."""
        keys = _keys(texts)
        at = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        vectors: Matrix = self.codes[at] * self.steps[at, None]
        if len(unknown := np.flatnonzero(self.keys[at] != keys)):
            vectors[unknown] = embed([texts[i] for i in unknown.tolist()])
        return vectors

    def save(self) -> Saved:
        return Saved("int8", arrays=asdict(self))

    @classmethod
    def load(cls, saved: Saved) -> "KnownRows":
        return cls(**saved.arrays)


class RowEncoder:
    """Embeds only the fetched rows that neither the profile nor an earlier search has met. Thread-safe."""

    def __init__(self, encoder: Embedder, known: KnownRows | None) -> None:
        self._encoder, self._known = encoder, known
        self._met: dict[str, Vector] = {}

    @property
    def fingerprint(self) -> str:
        return f"{self._encoder.fingerprint}-rounded"

    @property
    def dimension(self) -> int:
        return self._encoder.dimension

    def encode(self, texts: Sequence[str], role: Role = "document") -> Matrix:
        return self._embed(texts) if self._known is None else self._known.vectors(texts, self._embed)

    def _embed(self, texts: Sequence[str]) -> Matrix:
        if len(self._met) > _MOST_MET:
            self._met = {}
        met = self._met  # another thread may start a new one meanwhile
        if new := [text for text in dict.fromkeys(texts) if text not in met]:
            met.update(zip(new, self._encoder.encode(new, "document"), strict=True))
        return np.array([met[text] for text in texts], dtype=np.float32).reshape(-1, self.dimension)
