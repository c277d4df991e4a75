"""Local encoders."""

from queryveil.encoders.bulk import embed_public, load_embedder, on_device
from queryveil.encoders.encoder import Encoder
from queryveil.encoders.runtime import PRECISIONS
from queryveil.encoders.source import DEFAULT_MODEL

__all__ = ["DEFAULT_MODEL", "PRECISIONS", "Encoder", "embed_public", "load_embedder", "on_device"]
