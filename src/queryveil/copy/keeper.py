"""Where a copy's rows are kept: in the profile's folder, or in the user's cluster. `CopyProfile.keeper` chooses."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from queryveil.core.keys import Key
from queryveil.errors import ProfileError, StoreError
from queryveil.models.encoders.bulk import embed_rows
from queryveil.models.encoders.known import KnownRows
from queryveil.profile.source import Source
from queryveil.snapshot.delta import Delta
from queryveil.snapshot.reading import Batch
from queryveil.stores.base import DEFAULT_TIMEOUT, StoreInfo
from queryveil.types import Embedder, Matrix, Metric, Rows

if TYPE_CHECKING:
    from queryveil.copy.profile import CopyProfile, CopySettings
    from queryveil.fitting.settings import FitSettings


class Unavailable(ProfileError):
    """A copy cannot be read just now, which does not show it to be damaged."""


class Sample(NamedTuple):
    """Vectors like those that a new copy is to keep. `reembedded` ones are the local encoder's."""

    vectors: Matrix
    metric: Metric
    reembedded: bool
    embedded: KnownRows | None  # what that encoder has been given already


class Wording(NamedTuple):
    """How reports speak of a keeper."""

    place: str
    sends: str
    holds: str
    request: str
    caveat: str


class Kept(ABC):
    """A copy's rows, as one commit left them."""

    metric: Metric
    reembedded: bool
    synced: float  # seconds since 1970, when the reading of the store began
    passed: (
        Sequence[int] | None
    ) = ()  # the hashes of the rows that were read and left out; None if not listed
    caveats: Sequence[str] = ()  # on how they were chosen, if they have just been

    def count(self) -> int:
        return len(self.row_hashes())

    @abstractmethod
    def row_hashes(self) -> Sequence[tuple[str, int]]:
        """Every row's id and row hash, by position."""

    @abstractmethod
    def take(self, positions: Sequence[int]) -> Rows:
        """With their vectors."""

    def verify(self) -> None:  # noqa: B027 - opening a folder's copy checks every byte
        """Raise `ProfileError` unless every row is as it was written."""


@dataclass(frozen=True)
class Keeper(ABC):
    """Wherever a write stops, the last commit stays in view. Methods raise `ProfileError` for a damaged copy."""

    profile: "CopyProfile"

    @classmethod
    @abstractmethod
    def prepare(
        cls, settings: "CopySettings", fit: "FitSettings", replaced: str | None, sample: Rows, info: StoreInfo
    ) -> None:
        """Refuse a place that cannot take a new copy, before the store is read. `replaced` names any old copy."""

    def check_provider(self, store_url: str) -> None:  # noqa: B027 - no provider runs the profile's folder
        """Refuse a store, given to `sync` in place of the profile's, whose provider would see the searches."""

    @abstractmethod
    def wording(self) -> Wording: ...

    @abstractmethod
    def source(self, max_age: float | None, timeout: float) -> Source: ...

    def trial_source(self) -> Source:
        """For some searches by vector, whatever the copy's age."""
        return self.source(None, DEFAULT_TIMEOUT)

    @abstractmethod
    def open(self) -> Kept: ...

    @abstractmethod
    def write_new(self, delta: Delta, sample: Sample, old: Kept | None) -> Kept:
        """For a `delta` that gives every row. Nothing of the `old` copy is left, once the profile is saved."""

    @abstractmethod
    def write_next(self, delta: Delta, old: Kept, *, anew: bool = False) -> Kept:
        """Only what has changed, unless `anew`, which is as `write_new`."""

    @abstractmethod
    def for_rebuild(self) -> "CopyProfile":
        """The profile whose keeper is to write the copy anew."""

    @abstractmethod
    def under_key(self, key: Key | None) -> "CopyProfile":
        """The profile to save, once all that its key covers has been written under `key`."""


def rows_to_keep(
    delta: Delta, dimension: int, encoder: Embedder | None, embedded: KnownRows | None = None
) -> Iterator[Batch]:
    """Each new row once, with the store's vector or else `encoder`'s. No search could return the others."""
    seen = set[int]()
    for rows, hashes in delta.new_rows():
        vectors = rows.vectors if encoder is None else embed_rows(encoder, rows.texts, embedded)
        if vectors is None or vectors.shape[1] != dimension:
            raise StoreError("the store no longer gives vectors like the copy's: run `queryveil fit` again")
        usable = np.flatnonzero(np.isfinite(vectors).all(axis=1)).tolist()
        new = {hashes[at]: at for at in usable if hashes[at] not in seen}
        seen.update(new)
        if new:
            yield Batch(replace(rows, vectors=vectors).take(new.values()), list(new))
