"""The store as `fit`, `sync` and `check` ask it: within the user's limits, and never twice for the same crawl."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from queryveil.core.filters.saved import check_filter
from queryveil.core.limits import parse_size
from queryveil.errors import InputError
from queryveil.fitting.settings import FitSettings
from queryveil.models.alignment import Aligned
from queryveil.profile import Profile
from queryveil.profile.source import StoreArgument
from queryveil.snapshot.budget import Budget, Metered
from queryveil.snapshot.crawl import Crawl, announced_crawl
from queryveil.snapshot.drift import OtherModel
from queryveil.snapshot.journal import Journal, journalled
from queryveil.snapshot.reading import Reading
from queryveil.stores import as_backend, open_backend, without_secrets
from queryveil.stores.base import DEFAULT_TIMEOUT, Backend, StoreInfo, StoreSettings
from queryveil.stores.urls import parse_url


def budget_of(max_requests: int | None, max_download: str | int | None) -> Budget:
    return Budget(max_requests, None if max_download is None else parse_size("--max-download", max_download))


def connect(
    settings: FitSettings, namespace: str | None, before_send: Callable[[], None]
) -> tuple[StoreSettings, Backend]:
    """The store's settings to save, which hold no password, and the open store."""
    assert settings.store is not None
    conditions = None if settings.filter is None else check_filter(settings.filter) or None
    if not isinstance(settings.store, str | Path):
        if settings.text_field or settings.vector_field or settings.version_field:
            raise InputError("a field name needs a store URL; a Store object gives finished rows")
        if conditions and isinstance(settings.store, Backend):
            raise InputError("a filter needs a store URL or a Store object")
        own = StoreSettings(url="", metric=settings.metric, filter=conditions)
        return own, as_backend(settings.store, settings=own)
    kind = parse_url(str(settings.store)).kind
    where = StoreSettings(
        url=str(settings.store),
        collection=settings.collection,
        metric=settings.metric,
        text_field=settings.text_field,
        vector_field=settings.vector_field or (None if settings.keep else kind.live_vector_field),
        version_field=settings.version_field,
        filter=conditions,
        namespace=namespace,
    )
    return replace(where, url=without_secrets(where.url)), open_backend(
        where, settings.timeout, before_send=before_send
    )


@dataclass(frozen=True)
class Access:
    """`store` is metered by `budget`. Searches through `journal` may be answered from an earlier run's."""

    unmetered: Backend
    store: Backend
    journal: Journal | None
    budget: Budget
    info: StoreInfo

    @property
    def resumable(self) -> Backend:
        return self.journal or self.store

    def reading(self) -> Reading:
        return Reading(self.store, self.info, self.journal)

    def pinned(self, store: StoreSettings) -> StoreSettings:
        """With what was found unaided, which is saved so that no later connection can guess otherwise."""
        return replace(store, **self.store.found())

    def refuse_another_space(self, profile: Profile) -> None:
        """Raises `OtherModel` if the store's vectors are not of the size or metric that `profile` is for."""
        now, before = self.info, profile.info
        if now.takes_text != before.takes_text:
            raise OtherModel(
                "it takes only text, and took vectors" if now.takes_text else "it took only text"
            )
        if now.dimension not in (None, before.dimension):
            raise OtherModel(f"{now.dimension} dimensions, was {before.dimension}")
        if now.metric != before.metric:
            raise OtherModel(f"the metric is {now.metric}, was {before.metric}")

    def crawl(self, profile: Profile, texts: tuple[str, ...] = ()) -> Crawl:
        return announced_crawl(self.resumable, self.info, Aligned(profile.encoder, profile.alignment), texts)


@contextmanager
def access(
    backend: Backend, budget: Budget, folder: Path, store: StoreSettings, resume_seconds: float
) -> Iterator[Access]:
    """A run that began under `resume_seconds` ago is resumed, if it had the same `folder` and `store`."""
    metered = Metered(backend, budget)
    info = metered.describe()
    if not resume_seconds:
        yield Access(backend, metered, None, budget, info)
        return
    name = (str(folder.absolute()), store.url, store.collection, store.filter)
    with journalled(metered, name, resume_seconds) as journal:
        if info.takes_text:
            journal.begin()
        yield Access(backend, metered, journal, budget, info)


@contextmanager
def access_for(
    profile: Profile,
    store: StoreArgument,
    collection: str | None,
    timeout: float | None,
    resume_seconds: float = 0,
    *,
    checking: bool = False,
) -> Iterator[Access]:
    """A profile's store, within the profile's limits. When `checking`, only the reading is held to them."""
    assert profile.folder is not None
    recorded = profile.fit_settings
    budget = budget_of(recorded.get("max_requests"), recorded.get("max_download"))
    timeout = recorded.get("timeout", DEFAULT_TIMEOUT) if timeout is None else timeout
    opened = profile.open_store(
        store, collection, timeout, before_send=None if checking else budget.before_send
    )
    with closing(opened), access(opened, budget, profile.folder, profile.store, resume_seconds) as reached:
        yield replace(
            reached, info=replace(reached.info, dimension=reached.info.dimension or profile.info.dimension)
        )
