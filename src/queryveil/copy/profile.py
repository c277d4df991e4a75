"""A profile that keeps a copy of its store, and so sends the provider nothing."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from queryveil.copy.folder import FolderKeeper
from queryveil.copy.keeper import Keeper
from queryveil.copy.search import Copy
from queryveil.copy.segments.directory import Directory
from queryveil.core.cores import CORES
from queryveil.core.serialization import Saved
from queryveil.errors import InputError
from queryveil.profile import Profile, Query
from queryveil.profile.base import checked
from queryveil.profile.explanation import Explanation
from queryveil.profile.source import Scope, Source, SourceOptions, StoreArgument
from queryveil.ranking import Page, Ranking
from queryveil.types import Detector, Matrix, Secrets

DEFAULT_MAX_AGE = 24 * 3600.0
_TEXTS_A_PART = 16


@dataclass(frozen=True)
class CopySettings:
    name: str  # finds the copy in the profile's folder, or in its cluster
    size: int | None = None  # in bytes, for a copy of part of a store
    texts: Sequence[str] = ()  # the public texts by which that part is chosen
    max_age: float | None = None  # in seconds; None never expires
    partial: bool = False  # the user accepted that the budget ends each reading early
    cluster: str | None = None  # the URL of the user's own database that keeps it, with no password

    def keeper(self) -> type[Keeper]:
        if self.cluster is None:
            return FolderKeeper
        # Imported here, so that a search of a folder does not wait for it.
        from queryveil.copy.cluster.keeper import ClusterKeeper

        return ClusterKeeper

    def save(self) -> Saved:
        settings = {"name": self.name, "size": self.size, "max_age": self.max_age, "partial": self.partial}
        settings |= {} if self.cluster is None else {"cluster": self.cluster}
        return Saved("copy", settings=settings, files={"texts.json": json.dumps(self.texts).encode()})

    @classmethod
    def load(cls, saved: Saved) -> Self:
        return cls(texts=json.loads(saved.files["texts.json"]), **saved.settings)


@dataclass(frozen=True, kw_only=True)
class CopyProfile(Profile):
    holds_rows = True
    PARTS = {**Profile.PARTS, "copy": {("copy", 1): CopySettings.load}}  # noqa: RUF012 - a class variable

    copy: CopySettings

    @property
    def protection(self) -> str:
        return "copy"

    @property
    def directory(self) -> Directory:
        assert self.folder is not None
        return Directory(self.folder, self.copy.name, self.key)

    @property
    def keeper(self) -> Keeper:
        return self.copy.keeper()(self)

    def caveat(self) -> str:
        return self.keeper.wording().caveat

    def open_source(self, store: StoreArgument = None, options: SourceOptions | None = None) -> Source:
        options = options or SourceOptions()
        limits = [age for age in (self.copy.max_age, options.max_age) if age is not None]
        return self.keeper.source(min(limits, default=None), options.timeout)

    def search(
        self,
        source: Source,
        queries: Sequence[Query],
        secrets: Secrets,
        detector: Detector | None,
        ranking: Ranking,
        scope: Scope,
    ) -> list[Page]:
        """No one can watch a folder's search, so each core ranks a few texts as soon as it has encoded them."""
        if not (isinstance(source, Copy) and queries and all(isinstance(query, str) for query in queries)):
            return super().search(source, queries, secrets, detector, ranking, scope)
        texts, pinned = checked(queries), source.pinned()

        def answer(start: int) -> tuple[list[Page], int]:
            private = self.encode(texts[start : start + _TEXTS_A_PART])
            return pinned.answer(private, ranking, scope), private.cut

        parts = list(CORES.map(answer, range(0, len(texts), _TEXTS_A_PART)))
        self._tell_of_cuts(sum(cut for _, cut in parts), len(texts))
        return [page for pages, _ in parts for page in pages]

    def protect(self, queries: Iterable[Query], secrets: Secrets, detector: Detector | None) -> Matrix:
        raise InputError("this profile searches its copy of the store, so there is no vector to send")

    def explain(self, query: Query, secrets: Secrets, detector: Detector | None, scope: Scope) -> Explanation:
        return Explanation([], self.embed([query]).texts[0], self.keeper.wording().request)

    def _sends_more(self, new: Profile) -> str:
        if not isinstance(new, CopyProfile):
            return "it asks the store, where the old one searches a copy"
        return "" if new.copy.cluster in (None, self.copy.cluster) else "it sends searches to another cluster"
