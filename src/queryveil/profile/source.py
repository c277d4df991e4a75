"""What answers a profile's searches: its copy, or in the live mode the store."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

from queryveil.core.filters.conditions import Condition, both
from queryveil.core.filters.schema import KnownFields, check_scope, check_where
from queryveil.core.limits import DEFAULT_CACHE_MEGABYTES, DEFAULT_CACHE_SECONDS
from queryveil.errors import InputError
from queryveil.ranking import Page, Ranking
from queryveil.stores.base import DEFAULT_TIMEOUT, Backend, OwnStore
from queryveil.types import Queries

StoreArgument: TypeAlias = str | Path | OwnStore | Backend | None


class StoreSettingsError(InputError):
    """The fault is in how the store is reached, and not in the search. The message may name the store."""


@dataclass(frozen=True)
class SourceOptions:
    """The arguments of `Client.open`, and one more.

    `hang_up` closes the connection after the last reply. A process that searches once must, or the store
    could tell how long the ranking took.
    """

    collection: str | None = None
    timeout: float = DEFAULT_TIMEOUT
    cache_mb: float = DEFAULT_CACHE_MEGABYTES
    cache_seconds: float = DEFAULT_CACHE_SECONDS
    log: str | Path | None = None
    max_age: float | None = None
    hang_up: bool = False

    def __post_init__(self) -> None:
        if not self.timeout > 0:
            raise InputError(f"the timeout must be above 0 seconds, not {self.timeout}")
        if not (self.cache_mb >= 0 and self.cache_seconds >= 0):
            raise InputError("the cache's size and expiry must be zero or more")


@dataclass(frozen=True, repr=False)
class Scope:
    """The rows that a caller may see. Cached replies are shared only under an equal condition and `caller`."""

    condition: Condition | None = None
    caller: str = ""


WHOLE = Scope()


class Source(ABC):
    """Safe across threads and forks."""

    def answer(self, private: Queries, ranking: Ranking, scope: Scope = WHOLE) -> list[Page]:
        """A page of hits for each query. A mistaken scope or filter is refused first, where that can be known."""
        self.check_scope(scope)
        unchecked = ranking.where
        if unchecked is not None and (known := self.schema(scope)) is not None:
            check_where(unchecked, known)
            unchecked = None
        return self._pages(
            private, replace(ranking, where=both(scope.condition, ranking.where)), scope, unchecked
        )

    def check_scope(self, scope: Scope) -> None:
        if scope.condition is not None and (known := self.schema()) is not None:
            check_scope(scope.condition, known)

    @abstractmethod
    def _pages(
        self, private: Queries, ranking: Ranking, scope: Scope, unchecked: Condition | None
    ) -> list[Page]:
        """`ranking.where` includes the scope. `unchecked` is the search's own filter, if `schema` gave None."""

    @abstractmethod
    def schema(self, scope: Scope = WHOLE) -> KnownFields | None:
        """The fields of the rows in `scope`, and of no others. None if they are not known before a request."""

    def follow(self) -> None:  # noqa: B027 - a store is always as it is now
        """Take up the last `sync`, or raise `ProfileError`. A client calls it before each search."""

    def forget(self, scope: Scope | None = None) -> None:  # noqa: B027 - a copy keeps none
        """Drop the replies that are kept for a scope and the views made from it, or for all."""

    @abstractmethod
    def probe(self) -> None:
        """Raise what a search would. What it sends is the same whatever has been searched."""

    def synced(self) -> float | None:
        """When a copy last matched the store, in seconds since 1970."""
        return None

    @abstractmethod
    def close(self) -> None: ...
