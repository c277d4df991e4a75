"""The path of a search: plan, fetch, rank. Each step ends before the next begins."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from queryveil.core.limits import DEFAULT_CACHE_MEGABYTES, DEFAULT_CACHE_SECONDS
from queryveil.profile import Profile, Query
from queryveil.profile.explanation import Explanation, explain
from queryveil.ranking import Page, Ranking, report_shortfalls
from queryveil.sources import Source, SourceOptions
from queryveil.sources.following import Follower
from queryveil.sources.opening import StoreArgument
from queryveil.stores.base import DEFAULT_TIMEOUT, Store, TextStore
from queryveil.types import Hit, Matrix, Queries
from queryveil.withholding import Secrets


def answer(profile: Profile, source: Source, private: Queries, ranking: Ranking) -> list[Page]:
    """A page of hits for each query. Only the middle step touches the network, and it is given no query."""
    plan = profile.guard.plan(private.texts, private.exact)
    pages: dict[int, Page] = {}
    for group in source.fetch(plan):  # one group, unless the rows are too many to hold at once
        for request, candidates in group:
            for number in request.serves:
                pages[number] = ranking.page(candidates, profile.whole(private, number))
    return [pages[number] for number in range(len(private))]


class Client:
    """Searches a store without showing it the query. Make one with `Client.open`.

    It is safe across threads and forks. It follows a refit or a sync of its folder, unless that would send more.
    """

    def __init__(
        self, profile: Profile, store: StoreArgument = None, options: SourceOptions | None = None
    ) -> None:
        self._follower = Follower(profile, store, options)

    @classmethod
    def open(
        cls,
        profile: str | Path,
        *,
        store: str | Path | Store | TextStore | None = None,
        collection: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        cache_mb: float = DEFAULT_CACHE_MEGABYTES,
        cache_seconds: float = DEFAULT_CACHE_SECONDS,
        log: str | Path | None = None,
        max_age: float | None = None,
    ) -> Self:
        """Load the profile in a folder. The store is first contacted by a search.

        `store` (a URL, a `Store` or a `TextStore`) and `collection` replace the profile's. `timeout` is in seconds.
        Replies are kept for `cache_seconds`, up to `cache_mb` megabytes; 0 keeps none. `log` names a file
        that gains a JSON line per request: time, place in the profile's table, and profile checksum. A search
        from a copy that was synced more than `max_age` seconds ago raises `ProfileError`.

        Raises `ProfileError` if the profile is missing, damaged or too new.
        """
        options = SourceOptions(collection, timeout, cache_mb, cache_seconds, log, max_age)
        return cls(Profile.load(profile), store, options)

    def search(
        self,
        query: Query,
        k: int = 10,
        *,
        rank: str = "hybrid",
        where: Mapping[str, Any] | None = None,
        secrets: Secrets = None,
    ) -> list[Hit]:
        """The best `k` hits for a text, or for a vector from the profile's local model.

        `k` is at most the profile's `fetch`. `rank` is "vector", "hybrid" or "cross-encoder"; a query given
        as a vector has no words, so it is ranked by vector. `where` keeps the rows whose metadata has
        these values (a list means any of them), and is never sent. `secrets` are texts in the query that
        must have no effect on the request; they still count in the ranking.

        Raises `InputError` before anything is sent, or `StoreError`.
        """
        return self.search_many([query], k, rank=rank, where=where, secrets=secrets)[0]

    def search_many(
        self,
        queries: Iterable[Query],
        k: int = 10,
        *,
        rank: str = "hybrid",
        where: Mapping[str, Any] | None = None,
        secrets: Secrets = None,
    ) -> list[list[Hit]]:
        """`search` for each query. Each distinct request is sent once, in the order of the profile's table.

        `secrets` is one list for all the queries, or a list for each.
        """
        opened = self._follower.now()
        ranking = opened.profile.ranking(k, rank, where)
        pages = answer(opened.profile, opened.source, opened.profile.embed(queries, secrets), ranking)
        # Only now: where warnings are errors, stopping earlier would show the store which query fell short.
        report_shortfalls(pages)
        return [page.hits for page in pages]

    def protect(self, queries: Iterable[Query], *, secrets: Secrets = None) -> Matrix:
        """What a search would send: float32, a row per query. Nothing is sent.

        Raises `InputError` if the profile sends no vector.
        """
        profile = self._follower.now().profile
        private = profile.embed(queries, secrets)
        return profile.guard.vectors_sent(private.texts, private.exact)

    def explain(self, query: Query, *, secrets: Secrets = None) -> Explanation:
        """What is withheld from a query, its request, and the rows nearest to that. Nothing is sent."""
        return explain(self._follower.now().profile, query, secrets)

    def close(self) -> None:
        """Release the store's connections."""
        self._follower.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
