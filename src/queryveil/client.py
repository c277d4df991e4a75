"""The path of a query: encode, align, guard, fetch, rank."""

import warnings
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from queryveil.core.limits import check_choice, check_range
from queryveil.core.progress import track
from queryveil.errors import QueryveilWarning
from queryveil.guards import AnchorGuard
from queryveil.profile import Profile, Queries, Query
from queryveil.ranking.candidates import RANKS, Candidates
from queryveil.ranking.cross_encoder import CrossEncoder
from queryveil.sources.cache import DEFAULT_MEGABYTES, DEFAULT_SECONDS, RowCache
from queryveil.sources.remote import Connection, StoreArgument
from queryveil.stores.base import DEFAULT_TIMEOUT, Filter, Store
from queryveil.stores.filters import check_filter
from queryveil.types import Hit, Matrix, Vector


class Page(NamedTuple):
    hits: list[Hit]
    fetched: list[str]  # the ids of all the rows that were ranked


class Client:
    """Searches a store without showing it the query. Make one with `Client.open`. Safe across threads."""

    def __init__(
        self, profile: Profile, store: StoreArgument | Connection = None, cache: RowCache | None = None
    ) -> None:
        self._profile = profile
        self._connection = store if isinstance(store, Connection) else Connection(profile, store)
        self._cache = cache or RowCache(DEFAULT_MEGABYTES, DEFAULT_SECONDS)

    @classmethod
    def open(
        cls,
        profile: str | Path,
        *,
        store: str | Path | Store | None = None,
        collection: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        cache_mb: float = DEFAULT_MEGABYTES,
        cache_seconds: float = DEFAULT_SECONDS,
        log: str | Path | None = None,
    ) -> Self:
        """Load the profile in a folder. The store is first contacted by a search.

        `store` (a URL or a `Store`) and `collection` replace the profile's. `timeout` is in seconds.
        Anchors' rows are kept for `cache_seconds`, up to `cache_mb` megabytes; 0 keeps none. `log` names a
        file that gains a JSON line per request: time, anchor and profile checksum.

        Raises `ProfileError` if the profile is missing, damaged or too new.
        """
        loaded = Profile.load(profile)
        connection = Connection(loaded, store, collection, timeout, log)
        return cls(loaded, connection, RowCache(cache_mb, cache_seconds))

    def search(
        self, query: Query, k: int = 10, *, rank: str = "hybrid", where: Mapping[str, Any] | None = None
    ) -> list[Hit]:
        """The best `k` hits for a text, or for a vector from the profile's local model.

        `k` is at most the profile's `fetch`. `rank` is "vector", "hybrid" or "cross-encoder"; a query given
        as a vector has no words, so it is ranked by vector. `where` keeps the fetched rows whose metadata
        has these values (a list means any of them), and is never sent.

        Raises `InputError` before anything is sent, or `StoreError`.
        """
        return self.search_many([query], k, rank=rank, where=where)[0]

    def search_many(
        self,
        queries: Iterable[Query],
        k: int = 10,
        *,
        rank: str = "hybrid",
        where: Mapping[str, Any] | None = None,
    ) -> list[list[Hit]]:
        """`search` for each query. Each distinct anchor is fetched once, in table order."""
        check_range("k", k, 1, self._profile.fetch, " (the profile's fetch)")
        check_choice("rank", rank, RANKS)
        conditions = None if where is None else check_filter(where)
        return [page.hits for page in self._answer(self._profile.embed(queries), k, rank, conditions)]

    def protect(self, queries: Iterable[Query]) -> Matrix:
        """What a search would send: float32, a row per query. Nothing is sent."""
        private = self._profile.embed(queries)
        return self._profile.guard.protect(private.texts, private.exact)

    def close(self) -> None:
        """Release the store's connections."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _answer(self, private: Queries, k: int, rank: str, where: Filter | None = None) -> list[Page]:
        lexicon = None if rank == "vector" else self._profile.lexicon
        reader = self._cross_encoder if rank == "cross-encoder" else None
        pages = [Page([], [])] * len(private.texts)
        requests = self._requests(private)
        for sent, anchor, members in track(requests, "Searching") if len(requests) > 1 else requests:
            candidates = self._candidates(sent, anchor)
            vectors = private.local if candidates.rows.vectors is None else private.exact
            for i in members:
                hits = candidates.rank(
                    private.texts[i], vectors[i], k, lexicon=lexicon, cross_encoder=reader, where=where
                )
                pages[i] = Page(hits, candidates.rows.ids)

        # Only now: where warnings are errors, stopping earlier would show the store which query fell short.
        expected = min(self._profile.fetch, self._profile.info.rows or 1)
        if (fewest := min((len(page.fetched) for page in pages), default=expected)) < expected:
            _warn(f"the store returned {fewest:,} of {expected:,} rows; run `queryveil check`")
        if where and any(len(page.hits) < k for page in pages):
            _warn(f"fewer than {k} of the fetched rows pass the filter, which is applied locally")
        return pages

    def _requests(self, private: Queries) -> list[tuple[Vector, int | None, list[int]]]:
        """Each vector to send, its anchor if it is one, and the queries that it serves."""
        guard = self._profile.guard
        if not isinstance(guard, AnchorGuard):
            return [(sent, None, [i]) for i, sent in enumerate(guard.protect(private.texts, private.exact))]
        routes = guard.route(private.texts, private.exact)
        return [
            (guard.table[a], a, np.flatnonzero(routes == a).tolist()) for a in sorted(set(routes.tolist()))
        ]

    def _candidates(self, sent: Vector, anchor: int | None) -> Candidates:
        if anchor is not None and (cached := self._cache.get(anchor)):
            return cached
        rows = self._connection.fetch(sent, anchor)
        if rows.vectors is None:  # the store keeps its vectors to itself, so rank in the local model's space
            candidates = Candidates(rows, self._profile.encoder.encode(rows.texts, "document"), "cosine")
        else:
            candidates = Candidates(
                rows, rows.vectors.reshape(len(rows), len(sent)), self._profile.info.metric
            )
        if anchor is not None:
            self._cache.put(anchor, candidates)
        return candidates

    @cached_property
    def _cross_encoder(self) -> CrossEncoder:
        return self._profile.cross_encoder or CrossEncoder.load()


def _warn(message: str) -> None:
    warnings.warn(message, QueryveilWarning, stacklevel=4)
