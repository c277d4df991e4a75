"""Answering searches from whichever commit is in view. There is no way from here to the store."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from queryveil.copy.cluster.commits import Log
from queryveil.copy.cluster.connection import Unreachable, Unusable
from queryveil.copy.cluster.view import Selection, View
from queryveil.copy.search import check_age
from queryveil.core.filters.conditions import Condition
from queryveil.core.filters.schema import Kinds, KnownFields
from queryveil.errors import ProfileError
from queryveil.profile.source import WHOLE, Scope, Source
from queryveil.ranking import Page, Ranking, Scored
from queryveil.ranking.ranker import HYBRID_DEPTH
from queryveil.types import Encoded, Queries

T = TypeVar("T")

_TRIES = 5


class ClusterCopy(Source):
    """It opens while the cluster is down, so that a server can start and wait for it."""

    def __init__(self, log: Log, fetch: int, max_age: float | None) -> None:
        self._log, self._depth, self._max_age = log, max(fetch, HYBRID_DEPTH), max_age
        self._view: View | None = None
        self._synced = 0.0
        with suppress(Unusable):
            self._latest()

    def read(self, reading: Callable[[View], T]) -> T:
        """The commit is read afterwards, since a sync deletes rows as soon as it has left them out of view."""
        view = self._view or self._latest()
        for _ in range(_TRIES):
            changed = view.commit.changed
            try:
                with self._log.using(view.table):
                    result = reading(view)
            except ProfileError as error:
                if isinstance(error, Unreachable) or (view := self._latest()).commit.changed == changed:
                    raise
            else:
                if (view := self._latest()).commit.changed == changed:
                    return result
        raise ProfileError(
            f"the copy in {self._log.cluster} changes faster than it can be searched: sync less often"
        )

    def _latest(self) -> View:
        head, view = self._log.head(), self._view
        if view is None or (head.changed, head.dead) != (view.commit.changed, view.commit.dead):
            view = self._view = View(self._log, head)
        self._synced = head.synced
        return view

    def _pages(
        self, private: Queries, ranking: Ranking, scope: Scope, unchecked: Condition | None
    ) -> list[Page]:
        candidates, pages = _Candidates(self, self._depth, scope.condition), []
        for number in range(len(private)):
            pages.append(ranking.page(candidates, private[number]))
            check_age(self._synced, self._max_age)
        return pages

    def schema(self, scope: Scope = WHOLE) -> KnownFields | None:
        return (
            _Fields(self, scope.condition)
            if self.read(lambda view: view.within(scope.condition).rows)
            else None
        )

    def probe(self) -> None:
        self.read(View.check_count)
        check_age(self._synced, self._max_age)

    def synced(self) -> float:
        """As of the last search or probe; 0 until the cluster has answered."""
        return self._synced

    def close(self) -> None:
        self._log.cluster.close()


@dataclass(frozen=True, repr=False)
class _Fields:
    source: ClusterCopy
    scope: Condition | None
    complete = True

    def kinds(self, path: str) -> Kinds | None:
        return self.source.read(lambda view: view.kinds(self.scope, path))


class _Candidates:
    """For each query, the best `depth` rows by vector and the best by words, of those that pass its filter."""

    shortfall = ""

    def __init__(self, source: ClusterCopy, depth: int, scope: Condition | None) -> None:
        self._source, self._depth, self._scope = source, depth, scope
        # The queries of a batch share one filter.
        self._last: tuple[View, Condition | None, Selection] | None = None

    def score(self, query: Encoded, where: Condition | None, *, words: bool) -> Scored:
        def read(view: View) -> Scored:
            if (last := self._last) is None or last[0] is not view or last[1] is not where:
                view.check_count()
                self._last = last = view, where, view.passing(self._scope, where)
            return view.score(query, view.within(self._scope), last[2], self._depth, words)

        return self._source.read(read)
