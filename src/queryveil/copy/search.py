"""The profile's copy of the store. There is no way from here to the store, whatever goes wrong."""

import threading
import time
from dataclasses import dataclass

from queryveil.copy.index.candidates import CopyCandidates, Index
from queryveil.copy.segments.directory import Directory, StillArriving
from queryveil.copy.segments.generation import Generation
from queryveil.core.files import Watch
from queryveil.core.filters.conditions import Condition
from queryveil.core.filters.schema import Schema
from queryveil.core.forks import renew_after_fork
from queryveil.core.limits import spell_duration
from queryveil.errors import ProfileError
from queryveil.profile import storage
from queryveil.profile.source import WHOLE, Scope, Source
from queryveil.ranking import Page, Ranking
from queryveil.ranking.ranker import HYBRID_DEPTH
from queryveil.types import Queries

_MIRROR_SECONDS = 600  # for which the old rows are served while a mirror's new ones arrive


class CopyTooOld(ProfileError):
    """The next `sync` mends it."""


def check_age(synced: float, max_age: float | None) -> None:
    """A time far in the future is refused too, or one sync under a wrong clock would switch the limit off."""
    age = time.time() - synced
    if max_age is not None and abs(age) > max_age:
        when = f"{spell_duration(age)} ago" if age > 0 else "at a time that this clock has not reached"
        raise CopyTooOld(
            f"the copy is too old: it was synced {when}, and its max_age is {spell_duration(max_age)}; "
            "run `queryveil sync`"
        )


@dataclass(frozen=True)
class _View:
    index: Index
    synced: float


class Copy(Source):
    """A client has it `follow` before each search, so a row that `sync` removed is never served again.

    It also refuses once a file of the profile is spoiled, although it holds most of them in memory. Otherwise a
    server would stay ready until the day that it could not start again.
    """

    def __init__(
        self, directory: Directory, fetch: int, max_age: float | None, *, light: bool = False
    ) -> None:
        self._directory, self._depth, self._max_age = directory, max(fetch, HYBRID_DEPTH), max_age
        self._profile_watch = Watch(storage.files_in(directory.profile))
        self._behind_since: float | None = None
        try:
            generation, self._watch = directory.open_watched()
        except StillArriving as error:
            self._wait_for_mirror(error)
            generation, self._watch = directory.open_watched(previous=True)
        self._view = _View(Index(generation, light=light), generation.commit.synced)
        renew_after_fork(self)

    def renew(self) -> None:
        self._lock = threading.Lock()

    def _pages(
        self, private: Queries, ranking: Ranking, scope: Scope, unchecked: Condition | None
    ) -> list[Page]:
        view = self._view
        check_age(view.synced, self._max_age)
        candidates = CopyCandidates(view.index, self._depth, scope.condition)
        return [ranking.page(candidates, private[number]) for number in range(len(private))]

    def schema(self, scope: Scope = WHOLE) -> Schema | None:
        return self._view.index.schema.within(scope.condition)

    def pinned(self) -> Source:
        """One that keeps to the present rows, to answer a batch in parts."""
        pinned = object.__new__(Copy)  # as `copy.copy`, in a tenth of the time
        vars(pinned).update(vars(self))
        return pinned

    def follow(self) -> None:
        with self._lock:
            if self._profile_watch.changed():
                before = Watch(storage.files_in(self._directory.profile))
                storage.read(self._directory.profile, key=self._directory.key)
                self._profile_watch = before
            if self._behind_since is not None or self._watch.changed():
                try:
                    generation, watch = self._directory.open_watched()
                except StillArriving as error:
                    self._wait_for_mirror(error)
                    return
                self._view = _View(self._index_of(generation), generation.commit.synced)
                self._watch, self._behind_since = watch, None

    def _wait_for_mirror(self, error: StillArriving) -> None:
        if self._behind_since is None:
            self._behind_since = time.time() - max(0, error.idle)
        if abs(time.time() - self._behind_since) > _MIRROR_SECONDS:
            raise error

    def _index_of(self, new: Generation) -> Index:
        old = self._view.index.generation
        same = (new.commit.entries, new.segments) == (old.commit.entries, old.segments)
        return self._view.index if same else Index(new)

    def probe(self) -> None:
        check_age(self._view.synced, self._max_age)

    def synced(self) -> float:
        return self._view.synced

    def close(self) -> None:
        """A generation's files close when the last search that reads them ends."""
