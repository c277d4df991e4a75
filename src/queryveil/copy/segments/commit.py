"""A commit: the small file that says which segments make up a copy, and which of their rows are deleted."""

import base64
import json
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import zstandard

from queryveil.copy.segments.codec import Codec
from queryveil.errors import ProfileError
from queryveil.types import Mask, Metric

_VERSION = 2


@dataclass(frozen=True)
class Coding:
    """How a row's vector is kept. `reembedded` vectors are the local encoder's, for a store that shows none."""

    codec: Codec
    metric: Metric
    reembedded: bool

    @classmethod
    def load(cls, settings: dict[str, Any]) -> Self:
        codec = Codec(np.array(settings["centre"], dtype=np.float32), settings["spread"], settings["bits"])
        return cls(codec, settings["metric"], settings["reembedded"])

    def settings(self) -> dict[str, Any]:
        grid = {"centre": self.codec.centre.tolist(), "spread": self.codec.spread, "bits": self.codec.bits}
        return grid | {"metric": self.metric, "reembedded": self.reembedded}


@dataclass(frozen=True)
class Entry:
    """A segment's place in a commit."""

    file: str
    deleted: bytes = b""  # a bit for each row, up to the last that is deleted
    deleted_since: float | None = None  # when its first row was
    cells: str = ""  # in a large copy, the file that gives each row's cell

    def live(self, rows: int) -> Mask:
        bits = np.frombuffer(self.deleted.ljust(-(-rows // 8), b"\0"), np.uint8)
        return np.asarray(np.unpackbits(bits, count=rows) == 0)

    def keeping(self, live: Mask, now: float) -> "Entry":
        deleted = np.packbits(~live).tobytes().rstrip(b"\0")
        since = now if deleted and self.deleted_since is None else self.deleted_since
        return replace(self, deleted=deleted, deleted_since=since)


@dataclass(frozen=True)
class Commit:
    entries: tuple[Entry, ...]
    synced: float  # seconds since 1970, when the reading of the store began
    coding: Coding
    word_rules: int
    passed: bytes | None = b""  # the hashes of the rows that were read and left out; None if not listed
    previous: "Commit | None" = None  # for a mirror that has this commit, and not yet its segments
    origin: int = 0  # the inode of the folder that it was written to, which a mirror does not share

    def own_files(self) -> list[str]:
        return [file for entry in self.entries for file in (entry.file, entry.cells) if file]

    def files(self) -> set[str]:
        """Its own, and those of the previous commit."""
        return {*self.own_files(), *(self.previous.files() if self.previous else ())}

    def pack(self) -> bytes:
        return zstandard.compress(json.dumps(self._as_json()).encode())

    @classmethod
    def unpack(cls, packed: bytes) -> "Commit":
        return cls._from_json(json.loads(zstandard.decompress(packed)))

    def _as_json(self) -> dict[str, Any]:
        return self.coding.settings() | {
            "version": _VERSION,
            "segments": [[e.file, _as_text(e.deleted), e.deleted_since, e.cells] for e in self.entries],
            "synced": self.synced,
            "words": self.word_rules,
            "passed": None if self.passed is None else _as_text(self.passed),
            "previous": self.previous and self.previous._as_json(),
            "origin": self.origin,
        }

    @classmethod
    def _from_json(cls, saved: dict[str, Any]) -> "Commit":
        if saved["version"] > _VERSION:
            raise ProfileError("the profile's copy was written by a newer release: upgrade queryveil")
        return cls(
            tuple(Entry(file, base64.b64decode(bits), *rest) for file, bits, *rest in saved["segments"]),
            saved["synced"],
            Coding.load(saved),
            saved["words"],
            None if saved["passed"] is None else base64.b64decode(saved["passed"]),
            saved["previous"] and cls._from_json(saved["previous"]),
            saved["origin"],
        )


def _as_text(content: bytes) -> str:
    return base64.b64encode(content).decode()
