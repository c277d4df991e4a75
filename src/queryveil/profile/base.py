"""What a profile holds in either mode, and the steps of a search that both share: encoding and ranking."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from queryveil.core.filters.conditions import Where, parse
from queryveil.core.filters.saved import is_within
from queryveil.core.keys import Key, find_key
from queryveil.core.limits import check_choice, check_number, check_query, check_range, check_vectors
from queryveil.core.serialization import Saved, restore
from queryveil.errors import InputError, ProfileError, fall_short
from queryveil.models import alignment
from queryveil.models.alignment import Aligned, Alignment, NoAlignment
from queryveil.models.encoders import Encoder
from queryveil.models.encoders.runtime import KINDS
from queryveil.profile import storage
from queryveil.profile.explanation import Explanation
from queryveil.profile.source import Scope, Source, SourceOptions, StoreArgument
from queryveil.ranking import RANKS, Page, Ranking
from queryveil.ranking.cross_encoder import DEFAULT_CROSS_ENCODER, CrossEncoder
from queryveil.ranking.diversity import Diversity
from queryveil.snapshot.drift import OwnModel
from queryveil.stores import as_backend, open_backend
from queryveil.stores.base import DEFAULT_TIMEOUT, Backend, StoreInfo, StoreSettings
from queryveil.stores.urls import parse_url, same_store
from queryveil.types import Detector, Encoded, Matrix, Metric, Queries, Secrets, Vector

Query: TypeAlias = str | NDArray[Any] | Sequence[float]

Loaders: TypeAlias = Mapping[str, Mapping[tuple[str, int], Callable[[Saved], Any]]]


@dataclass(frozen=True, kw_only=True)
class Profile(ABC):
    """Each mode has a subclass, and `modes.load_profile` opens either."""

    holds_rows: ClassVar[bool]  # so that it must stop answering once no sync can reach it
    # The fields that are saved as JSON in the manifest, and those that are saved as parts, by kind and version.
    PLAIN: ClassVar[tuple[str, ...]] = (
        "fetch",
        "recall",
        "provider",
        "fit_settings",
        "words_weight",
        "least_agreement",
        "sync_bytes",
    )
    PARTS: ClassVar[Loaders] = {
        "encoder": {(kind, 1): Encoder.restore for kind in KINDS},
        "alignment": alignment.LOADERS,
        "cross_encoder": {(kind, 1): CrossEncoder.restore for kind in KINDS},
    }

    encoder: Encoder
    alignment: Alignment
    store: StoreSettings  # the url is "" for a store that was passed as an object
    info: StoreInfo
    fetch: int
    recall: float = 0.0
    cross_encoder: CrossEncoder | None = None
    provider: str | None = None  # the embedding API that `fit` bought pairs from
    fit_settings: dict[str, Any] = field(default_factory=dict)  # what `fit` was asked for, for a refit
    words_weight: float = 1.0  # BM25's in hybrid ranking; more behind a map that measured weak
    least_agreement: float | None = None  # see `FittedAlignment`
    sync_bytes: int | None = None  # what a sync that finds no change downloads
    format: int = storage.FORMAT  # of the folder that it was loaded from
    checksum: str = ""
    folder: Path | None = None  # where it was loaded from, or is to be saved
    key: Key | None = field(default_factory=find_key)  # under which it is saved

    @property
    @abstractmethod
    def protection(self) -> str:
        """What reports call its `guard`: "copy", or the guard's name."""

    @abstractmethod
    def caveat(self) -> str:
        """In plain words: what it hides, from whom, and what stays visible."""

    @abstractmethod
    def open_source(self, store: StoreArgument = None, options: SourceOptions | None = None) -> Source:
        """What answers its searches. Nothing connects to the store until one needs to."""

    @abstractmethod
    def protect(self, queries: Iterable[Query], secrets: Secrets, detector: Detector | None) -> Matrix:
        """The vectors that a search would send. Raises `InputError` if it sends none."""

    @abstractmethod
    def explain(self, query: Query, secrets: Secrets, detector: Detector | None, scope: Scope) -> Explanation:
        """What a search would send. Nothing is sent."""

    @abstractmethod
    def _sends_more(self, new: "Profile") -> str: ...

    def downgrade_to(self, new: "Profile") -> str:
        """How `new` sends more than this profile, or serves rows that this one keeps out. "" if it does neither."""
        if not is_within(new.store.filter, self.store.filter):
            return "it drops or widens the filter"
        return self._sends_more(new)

    def within(self, scope: Scope) -> Self:
        """The profile as a caller who is held to `scope` may use it."""
        return self

    def embed(
        self, queries: Iterable[Query], secrets: Secrets = None, detector: Detector | None = None
    ) -> Queries:
        """Private queries, checked, encoded and aligned. Only a mode that sends something withholds `secrets`."""
        return self._encode_private(checked(queries))

    def search(
        self,
        source: Source,
        queries: Sequence[Query],
        secrets: Secrets,
        detector: Detector | None,
        ranking: Ranking,
        scope: Scope,
    ) -> list[Page]:
        return source.answer(self.embed(queries, secrets, detector), ranking, scope)

    def _encode_private(self, queries: Sequence[Query]) -> Queries:
        checked = [q if isinstance(q, str) else self._as_vector(q, name) for q, name in named(queries)]
        private = self.encode(checked)
        self._tell_of_cuts(private.cut, len(checked))
        return private

    def _tell_of_cuts(self, cut: int, queries: int) -> None:
        if cut:
            fall_short(self._truncated(f"{cut} of {queries} queries were"))

    def whole(self, private: Queries, number: int) -> Encoded:
        """One of the queries as ranking sees it, which is with anything that `embed` withheld."""
        return private[number]

    def encode(self, queries: Sequence[Query]) -> Queries:
        """Encode and align texts, or align vectors of the local encoder's space. Nothing is withheld."""
        texts = [query if isinstance(query, str) else "" for query in queries]
        local = np.empty((len(texts), self.encoder.dimension), dtype=np.float32)
        for number, query in enumerate(queries):
            if not isinstance(query, str):
                local[number] = query
        written = [number for number, text in enumerate(texts) if text]
        local[written], cut = self.encoder.encode_counting_cuts([texts[number] for number in written])
        check_vectors(local, "the query's vector")
        if isinstance(self.alignment, NoAlignment) and texts:
            return Queries(texts, local, local, cut)
        # One at a time, because matrix products round differently at different sizes.
        aligned = [self.alignment.apply([text], local[at : at + 1])[0] for at, text in enumerate(texts)]
        exact = (
            np.array(aligned, np.float32) if aligned else np.empty((0, self.info.dimension or 1), np.float32)
        )
        check_vectors(exact, "the query's aligned vector")
        return Queries(texts, local, exact, cut)

    def ranking(
        self,
        k: int,
        rank: str = "hybrid",
        where: Where = None,
        min_similarity: float | None = None,
        diversity: float | Diversity = 0.0,
    ) -> Ranking:
        """Check a search's options, before any request is sent."""
        check_range("k", k, 1, self.fetch, " (the profile's fetch)")
        check_choice("rank", rank, RANKS)
        condition = parse(where)
        if min_similarity is not None:
            check_number("min_similarity", min_similarity, -1, 1)
        varied = diversity if isinstance(diversity, Diversity) else Diversity(diversity)
        check_number("diversity", varied.weight, 0, 1)
        if rank == "cross-encoder" and self.cross_encoder is None:
            raise InputError(
                "this profile holds no cross-encoder, and a search downloads nothing: fit again with "
                f"--cross-encoder {DEFAULT_CROSS_ENCODER}"
            )
        return Ranking(
            k,
            rank != "vector",
            self.cross_encoder if rank == "cross-encoder" else None,
            condition,
            self.words_weight,
            min_similarity,
            varied if varied.weight else None,
        )

    def own_model(self) -> OwnModel | None:
        """For the test of whether a new row's vector is from the model that this profile was fitted for."""
        if self.least_agreement is None:
            return None
        return OwnModel(Aligned(self.encoder, self.alignment), self.least_agreement)

    def open_store(
        self,
        store: StoreArgument = None,
        collection: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        *,
        before_send: Callable[[], None] | None = None,
        metric: Metric | None = None,
    ) -> Backend:
        """The profile's own store, or `store` read with the profile's settings. The keywords are `open_backend`'s."""
        if store is not None and not isinstance(store, str | Path):
            if self.store.filter and self.store.url and not isinstance(store, Backend):
                raise InputError("this profile has a server-side filter, so its store must be given as a URL")
            return as_backend(store, self.info.metric, self.store)
        url = self.store.url if store is None else str(store)
        if not url:
            raise InputError("this profile was fitted on a Store object, so pass the store to it too")
        settings = replace(self.store, url=url, collection=collection or self.store.collection)
        if settings.collection != self.store.collection or not same_store(url, self.store.url):
            settings = replace(settings, namespace=None)
        if settings.found_metric and parse_url(url).kind != parse_url(self.store.url).kind:
            # What was found in one kind of store names nothing in another.
            settings = replace(
                settings, text_field=None, vector_field=None, metadata_field=None, id_fields=None
            )
        return open_backend(settings, timeout, before_send=before_send, metric=metric)

    def shared_fields(self) -> dict[str, Any]:
        """Those that a profile of either mode can be made from."""
        return {each.name: getattr(self, each.name) for each in fields(Profile)}

    def _truncated(self, subject: str) -> str:
        return f"{subject} truncated to the encoder's {self.encoder.recipe.max_tokens} tokens"

    def _as_vector(self, query: object, name: str) -> Vector:
        try:
            vector = np.asarray(query, dtype=np.float32)
        except (TypeError, ValueError):
            vector = np.empty((), dtype=np.float32)
        if vector.ndim != 1:
            raise InputError(f"{name} must be a text or a flat vector of numbers")
        if len(vector) != self.encoder.dimension:
            raise InputError(
                f"{name} has {len(vector)} dimensions, but the profile's encoder ({self.encoder.name}) has "
                f"{self.encoder.dimension}: embed it with that model, or pass its text"
            )
        return vector

    def save(self, folder: str | Path) -> Self:
        """Write or atomically replace the profile in `folder`; return it with its checksum."""
        checksum = storage.write(Path(folder), *self._saved(), self.key)
        return replace(self, format=storage.FORMAT, checksum=checksum, folder=Path(folder).absolute())

    def size_without_encoder(self) -> int:
        """The bytes that `save` writes."""
        _, files = storage.as_files(*self._saved(), self.key)
        return sum(len(content) for name, content in files.items() if not name.startswith("encoder-"))

    def _saved(self) -> tuple[dict[str, Any], dict[str, Saved]]:
        settings = {"store": asdict(self.store), "info": asdict(self.info)}
        parts = {name: part.save() for name in self.PARTS if (part := getattr(self, name)) is not None}
        return settings | {name: getattr(self, name) for name in self.PLAIN}, parts

    @classmethod
    def restore(cls, folder: Path, settings: dict[str, Any], parts: dict[str, Saved]) -> Self:
        """From what `migrations.read` gave."""
        if unknown := sorted(set(parts) - set(cls.PARTS)):
            raise ProfileError(
                f"the profile has a part ({unknown[0]}) from a newer release: upgrade queryveil"
            )
        try:
            return cls(
                **{name: restore(name, saved, cls.PARTS[name]) for name, saved in parts.items()},
                **{name: settings[name] for name in (*cls.PLAIN, "format", "checksum", "key")},
                store=StoreSettings(**settings["store"]),
                info=StoreInfo(**settings["info"]),
                folder=folder.absolute(),
            )
        except (KeyError, TypeError, ValueError) as error:
            raise storage.damaged(folder, f"its parts do not fit: {type(error).__name__}") from None


def checked(queries: Iterable[Query]) -> list[Query]:
    given = named(queries)
    for query, name in given:
        if isinstance(query, str):
            check_query(query, name)
    return [query for query, _ in given]


def named(queries: Iterable[Query]) -> list[tuple[Query, str]]:
    """Each query, with what a message may call it."""
    if isinstance(queries, str | bytes) or not isinstance(queries, Iterable):
        raise InputError("pass a list of queries, not a single one")
    given = list(queries)
    return [(query, f"query {n}" if len(given) > 1 else "the query") for n, query in enumerate(given, 1)]
