"""Keeping a copy in its profile's folder."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from rich.filesize import decimal

from queryveil.copy.keeper import Keeper, Kept, Sample, Wording
from queryveil.copy.search import Copy
from queryveil.copy.segments.choosing import Chooser
from queryveil.copy.segments.codec import Codec
from queryveil.copy.segments.commit import Coding
from queryveil.copy.segments.directory import new_name
from queryveil.copy.segments.generation import Generation
from queryveil.copy.segments.writing import Copier, Part, likely_size, rewrite_under
from queryveil.core.keys import Key
from queryveil.core.progress import disclose
from queryveil.errors import InputError
from queryveil.models.alignment import Aligned
from queryveil.models.encoders import embed_public
from queryveil.models.encoders.known import KnownRows
from queryveil.profile.source import Source
from queryveil.snapshot import Snapshot
from queryveil.snapshot.delta import Delta
from queryveil.stores.base import StoreInfo
from queryveil.types import Rows

if TYPE_CHECKING:
    from queryveil.copy.profile import CopyProfile, CopySettings
    from queryveil.fitting.settings import FitSettings

OTHER_WAYS = (
    "copy fewer rows with --filter, or ask the store with --guard anchor, which shows it each search's topic"
)
CAVEAT = (
    "A search sends nothing. But the copy holds the store's content outside the store's access "
    "control: whoever can read this folder, and has its key if it is encrypted, can read the rows. A licence "
    "or a contract may forbid a copy, so check yours. The rows are as fresh as the last `queryveil sync`."
)
_UNWRITTEN = 1000  # bytes: the copy's pointer, and figures that the manifest has yet to gain
_ROOM_TO_WORK, _ROOM_TO_CHOOSE = 2, 5  # times the size of a whole copy, and of a part


class _InFolder(Kept):
    def __init__(self, generation: Generation, caveats: Sequence[str] = ()) -> None:
        self.generation, self.caveats, self.synced = generation, caveats, generation.commit.synced
        self.metric, self.reembedded = generation.coding.metric, generation.coding.reembedded
        self.passed = generation.passed().tolist() if generation.knows_passed else None

    def count(self) -> int:
        return len(self.generation)

    def row_hashes(self) -> Sequence[tuple[str, int]]:
        return self.generation.row_hashes()

    def take(self, positions: Sequence[int]) -> Rows:
        return self.generation.take(positions)


class FolderKeeper(Keeper):
    @classmethod
    def prepare(
        cls, settings: "CopySettings", fit: "FitSettings", replaced: str | None, sample: Rows, info: StoreInfo
    ) -> None:
        """Say how large the copy will be, and refuse one that the disk has no room for."""
        if not len(sample):
            return
        rows, vectors = info.rows, np.ones((len(sample), info.dimension or 1), np.float32)
        size = likely_size(Snapshot(replace(sample, vectors=vectors)), rows or 10_000)
        if settings.size is not None and (rows is None or settings.size < size):
            disclose(f"The copy will take at most {decimal(settings.size)}, beside the model.")
            needed = _ROOM_TO_CHOOSE * settings.size if rows else 0
        else:
            unit = f"{rows:,} rows" if rows else "every 10,000 rows"
            disclose(f"The copy will take about {decimal(size)} for {unit}, beside the model.")
            needed = _ROOM_TO_WORK * size * (rows or len(sample)) // (rows or 10_000)
        if (free := shutil.disk_usage(fit.out).free) < needed:
            raise InputError(
                f"writing the copy needs about {decimal(needed)}, and the disk of {fit.out} has {decimal(free)} "
                "free. Choose another --out, use a database of your own with --keep-in, keep a part with --keep "
                f"SIZE and --texts, {OTHER_WAYS}"
            )

    def wording(self) -> Wording:
        return Wording(
            place=str(self.profile.folder),
            sends="nothing: every search is answered from the copy",
            holds="" if self.profile.key is None else "encrypted, ",
            request="none: the copy on this machine answers",
            caveat=CAVEAT,
        )

    def source(self, max_age: float | None, timeout: float) -> Source:
        return Copy(self.profile.directory, self.profile.fetch, max_age)

    def trial_source(self) -> Source:
        return Copy(self.profile.directory, self.profile.fetch, None, light=True)

    def open(self) -> Kept:
        return _InFolder(self.profile.directory.open())

    def write_new(self, delta: Delta, sample: Sample, old: Kept | None) -> Kept:
        coding = Coding(Codec.for_vectors(sample.vectors), sample.metric, sample.reembedded)
        copier = copier_for(self.profile, coding, sample.embedded)
        copier.write(delta)
        return _InFolder(copier.directory.open(), _part_caveats(copier.part))

    def write_next(self, delta: Delta, old: Kept, *, anew: bool = False) -> Kept:
        assert isinstance(old, _InFolder)
        copier_for(self.profile, old.generation.coding).write(delta, None if anew else old.generation)
        return self.open()

    def for_rebuild(self) -> "CopyProfile":
        """Under a new name, so that the copy changes in the same step as the profile."""
        return replace(self.profile, copy=replace(self.profile.copy, name=new_name()))

    def under_key(self, key: Key | None) -> "CopyProfile":
        new = replace(self.for_rebuild(), key=key)
        rewrite_under(self.profile.directory.open(), new.directory)
        return new


def copier_for(profile: "CopyProfile", coding: Coding, known: KnownRows | None = None) -> Copier:
    settings, part = profile.copy, None
    if settings.size is not None:
        others = profile.size_without_encoder() + _UNWRITTEN
        if others >= settings.size:
            raise InputError(f"--keep must be above the {decimal(others)} that the profile takes with no row")
        embedder = profile.encoder if coding.reembedded else Aligned(profile.encoder, profile.alignment)
        part = Part(settings.size - others, Chooser(embed_public(embedder, settings.texts), coding.metric))
    return Copier(profile.directory, coding, profile.encoder, part, known)


def _part_caveats(part: Part | None) -> list[str]:
    if part is None:
        return []
    share, count = part.chooser.share_held(), part.chooser.held_out
    measured = "How well it serves them is not known: too few were given to hold any out."
    if share is not None:
        measured = f"It holds {share:.1%} of the 10 best rows of {count} of them that it was not chosen by."
    return [
        f"The copy's rows were chosen by --texts. {measured} A query on another subject will find little, "
        "since the store is never asked. The test queries above are on all of the store's subjects."
    ]
