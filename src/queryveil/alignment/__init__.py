"""Maps from the local encoder's space to the store's (STEER)."""

from collections.abc import Callable

from queryveil.alignment.base import Aligned, Alignment, NoAlignment
from queryveil.alignment.lexical import LexicalAlignment
from queryveil.alignment.linear import LinearAlignment
from queryveil.alignment.mlp import MlpAlignment
from queryveil.alignment.resize import Resize
from queryveil.core.parts import Saved

__all__ = ["LOADERS", "Aligned", "Alignment", "NoAlignment"]

LOADERS: dict[tuple[str, int], Callable[[Saved], Alignment]] = {
    ("none", 1): lambda saved: NoAlignment(),
    ("resize", 1): Resize.load,
    ("linear", 1): LinearAlignment.load,
    ("procrustes", 1): LinearAlignment.load,
    ("lexical", 1): LexicalAlignment.load,
    ("lexical", 2): LexicalAlignment.load,
    ("mlp-small", 1): MlpAlignment.load,
    ("mlp-medium", 1): MlpAlignment.load,
    ("mlp-base", 1): MlpAlignment.load,
}
