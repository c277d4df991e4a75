"""What `fit` learns of a store in either mode: a sample of its rows, and the map into its vector space."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, Self

import numpy as np

from queryveil.core.limits import check_choice
from queryveil.core.progress import disclose
from queryveil.core.synthetic_queries import synthetic_queries
from queryveil.errors import InputError
from queryveil.fitting.access import Access
from queryveil.fitting.precision import Chosen, choose_precision
from queryveil.fitting.recall import TOP, share_found
from queryveil.fitting.settings import DEFAULTS, FitSettings
from queryveil.models.alignment import Aligned, NoAlignment
from queryveil.models.alignment.fitting import FittedAlignment, fit_alignment
from queryveil.models.alignment.pairs import Pairs
from queryveil.models.alignment.settings import KINDS, AlignOptions
from queryveil.models.encoders import Encoder, on_device
from queryveil.models.encoders.bulk import embed_rows
from queryveil.models.encoders.known import KnownRows
from queryveil.profile import Profile
from queryveil.snapshot import NEARLY_ALL, Snapshot
from queryveil.snapshot.budget import Budget, Spent, size_of
from queryveil.snapshot.capacity import largest_reply, public_probes, search_with_backoff
from queryveil.snapshot.crawl import CRAWL_PAGE, Crawl, new_crawl
from queryveil.snapshot.estimates import crawl_cost, scan_cost
from queryveil.snapshot.lookup import FEW_ROWS
from queryveil.snapshot.reading import Reading
from queryveil.snapshot.sampling import MOST_ROWS, as_snapshot, sample_rows
from queryveil.stores.base import Backend, StoreInfo
from queryveil.types import Embedder, Indices, Rows

_LISTED_ROW_BYTES = 50
_TEST_QUERIES = 400
_TEST_SEED = 2**31  # apart from every seed that training uses
_FEWEST_TO_COMPARE, _ALIKE = 4, 0.7
_FEWEST_REPLIES = 20  # that a limit on the download must have room for


@dataclass(frozen=True)
class Cap:
    """What a probe found of the most rows that the store gives for one search."""

    accepted: int  # the highest limit that the store took
    reply: Rows  # its longest
    page: int  # the rows for a crawl to ask for
    by_budget: bool  # no higher limit was tried, for what it would cost


@dataclass(frozen=True)
class FitContext:
    backend: Backend
    budget: Budget
    info: StoreInfo
    cap: Cap | None  # None if the store was not searched
    reading: Reading
    read_bytes: int
    cut_by: str  # the limit that ended the reading, if one did
    crawl: Callable[[], Crawl]  # from the start again: the journal answers what has been asked before
    snapshot: Snapshot
    fitted: FittedAlignment
    chosen: Chosen  # the encoder in its precision, and the test queries' vectors
    embedder: Embedder  # texts to the store's space
    test_texts: list[str]  # public queries, cut from the rows
    test_sources: Indices  # the rows that they were cut from
    texts: Sequence[str]  # --texts

    def profile_fields(self) -> dict[str, Any]:
        """What a profile of either mode takes from here."""
        listed = self.reading.listed_rows
        listing = max(_LISTED_ROW_BYTES * (listed or 0), self.budget.listing_bytes)
        return {
            "alignment": self.fitted.alignment,
            "words_weight": self.fitted.words_weight,
            "least_agreement": self.fitted.least_agreement,
            "info": self.info,
            "sync_bytes": self.read_bytes if listed is None else listing,
        }

    def known_rows(self) -> KnownRows | None:
        """Where a search will have to embed the rows that it fetches, and they are at hand in its space."""
        local = self.snapshot.reembedded and isinstance(self.fitted.alignment, NoAlignment)
        return KnownRows.of(self.snapshot.rows.texts, self.snapshot.vectors) if local else None

    @property
    def partly_read(self) -> bool:
        return (self.snapshot.coverage or 0) < NEARLY_ALL


class ContextBuilder:
    """Makes a `FitContext` in three steps, so that a caller can refuse the store between them.

    Making the builder takes a first look, and says what a reading will cost. Then come `read` and `build`.
    """

    def __init__(
        self,
        access: Access,
        reading: Reading,
        encoder: Encoder,
        *,
        fetch: int,
        will_search: bool,
        align: str | FittedAlignment | None,
        options: AlignOptions,
        bought: Pairs | None = None,
        texts: Sequence[str] = (),
        known: KnownRows | None = None,
    ) -> None:
        """`align` is the kind of map to fit, or a map to keep. Rows that are `known` are not embedded again."""
        self.access, self.reading, self.budget = access, reading, access.budget
        self._encoder, self._align, self._options = encoder, align, options
        self._bought, self._texts, self._known = bought, texts, known
        self._fitted: FittedAlignment | None = None
        self._embedder: Embedder = encoder

        reading.likely_dimension = bought.vectors.shape[1] if bought else encoder.dimension
        info = replace(access.info, dimension=access.info.dimension or reading.likely_dimension)
        scans, cap = reading.has_scan, None
        if scans and not will_search and not (self.budget.limited and access.store.searchable):
            sample = reading.first_rows()
            if sample.vectors is not None and len(sample):
                info = replace(info, dimension=sample.vectors.shape[1])
        else:  # one probe serves both the profile's fetch and any crawl
            cap = _probe_cap(access.resumable, info, self.budget, max(fetch, 1 if scans else CRAWL_PAGE))
            sample, reading.info = cap.reply, info
        self.info, self.cap, self.sample = info, cap, sample
        self.rows_a_request = access.store.costs.batch_rows if scans or cap is None else cap.page
        disclose(scan_cost(info, sample, access.store.costs) if scans else crawl_cost(info, sample))

    @classmethod
    def again(
        cls,
        profile: Profile,
        access: Access,
        reading: Reading,
        *,
        will_search: bool,
        rebuild: bool,
        known: KnownRows | None = None,
    ) -> Self:
        """For `sync`. Only a rebuild fits the alignment again, and not one that was bought from an embedding API."""
        recorded = FitSettings(**{k: v for k, v in profile.fit_settings.items() if k in DEFAULTS})
        kept = FittedAlignment(profile.alignment, "kept", profile.words_weight, profile.least_agreement)
        refits = rebuild and profile.provider is None and not isinstance(profile.alignment, NoAlignment)
        return cls(
            access,
            reading,
            profile.encoder,
            fetch=profile.fetch,
            will_search=will_search,
            align=recorded.align if refits else kept,
            options=align_options(recorded) if refits else AlignOptions(seed=recorded.seed),
            known=None if rebuild else known,
        )

    def read(self, share: float) -> Rows:
        """All the rows or a sample, within a `share` of the budget."""
        budget, cap, sample = self.budget, self.cap, self.sample
        if self.info.takes_text or (
            sample.vectors is None and len(sample)
        ):  # a crawl will need the map first
            self._fit_alignment(None)
            if cap is None and self._bought is None:
                self.info = replace(self.info, dimension=self.access.info.dimension)
        page = cap.page if cap else FEW_ROWS
        self._crawl = partial(new_crawl, self.access.resumable, self.info, self._embedder, self._texts, page)
        budget.stopped_by, spent = "", budget.bytes - (0 if cap else size_of(sample))
        with budget.only(share):
            rows = sample_rows(self.reading, self._crawl, MOST_ROWS)
        if self.reading.cut and not len(rows):
            raise budget.refusal()
        self._cut_by, self._read_bytes = budget.stopped_by * self.reading.cut, budget.bytes - spent
        return rows

    def build(self, rows: Rows, precision: str = "float32") -> FitContext:
        """`precision` is what an encoder in float32 ends up in."""
        backend, encoder, fitted = self.access.resumable, self._encoder, self._fitted
        reusable = fitted is not None and isinstance(fitted.alignment, NoAlignment)
        snapshot = as_snapshot(
            self.reading, rows, partial(embed_rows, self._embedder, known=self._known if reusable else None)
        )
        if fitted is None:
            fitted = self._fit_alignment(snapshot)
        elif self.cap and not self.info.takes_text and _answers_alike(backend, snapshot, encoder.name):
            fitted = replace(fitted, doubt=None) if fitted.doubt == "unchecked" else fitted

        queries, sources = synthetic_queries(snapshot.rows, _TEST_QUERIES, _TEST_SEED + self._options.seed)
        if not queries:
            raise InputError(
                "the collection's rows have no text; name the field that holds it with --text-field"
            )
        chosen = choose_precision(precision, encoder, fitted.alignment, snapshot, queries)
        quantised = chosen.encoder is not encoder and self._options.device == "cpu"
        return FitContext(
            backend=backend,
            budget=self.budget,
            info=replace(self.info, rows=len(snapshot)) if snapshot.complete else self.info,
            cap=self.cap,
            reading=self.reading,
            read_bytes=self._read_bytes,
            cut_by=self._cut_by,
            crawl=self._crawl,
            snapshot=snapshot,
            fitted=fitted,
            chosen=chosen,
            embedder=Aligned(chosen.encoder, fitted.alignment) if quantised else self._embedder,
            test_texts=queries,
            test_sources=sources,
            texts=self._texts,
        )

    def _fit_alignment(self, snapshot: Snapshot | None) -> FittedAlignment:
        if isinstance(self._align, FittedAlignment):
            fitted = self._align
        elif self.info.takes_text:
            fitted = FittedAlignment(NoAlignment(), "text service")
        elif snapshot is None and self.cap is None and self._bought is None:
            fitted = FittedAlignment(NoAlignment(), "no vectors")
        else:
            fitted = fit_alignment(self._align, self._encoder, snapshot, self._bought, self._options)
        self._fitted = fitted
        self._embedder = Aligned(on_device(self._encoder, self._options.device), fitted.alignment)
        return fitted


def align_options(settings: FitSettings) -> AlignOptions:
    """Raises `InputError` if one of the alignment's settings is wrong."""
    if settings.align is not None:
        check_choice("align", settings.align, KINDS)
    values = {each.name: getattr(settings, each.name) for each in fields(AlignOptions)}
    return AlignOptions(**{name: value for name, value in values.items() if value is not None})


def _probe_cap(backend: Backend, info: StoreInfo, budget: Budget, wanted: int) -> Cap:
    assert info.dimension is not None
    most = wanted
    if budget.rows_left() < _FEWEST_REPLIES * wanted:
        search_with_backoff(backend, public_probes(info, info.dimension)[0], min(10, info.max_rows or 10))
        most = int(min(wanted, max(10, budget.rows_left() // _FEWEST_REPLIES)))
    accepted, reply = largest_reply(backend, info, info.dimension, most)
    page = accepted if info.takes_text or backend.filters_locally else len(reply) or accepted
    return Cap(accepted, reply, page, len(reply) == most < wanted)


def _answers_alike(backend: Backend, snapshot: Snapshot, model: str) -> bool:
    """For a store that shows no vectors: whether rows' own texts get the replies that the snapshot would give.

    Raises `InputError` if they do not even find their own rows.
    """
    found, alike, held = [], [], set(snapshot.rows.ids)
    with suppress(Spent):
        for i in range(0, len(snapshot), max(1, len(snapshot) // 20)):
            reply = search_with_backoff(backend, snapshot.vectors[i], max(1, min(TOP, len(snapshot) // 4)))
            found.append(snapshot.rows.texts[i] in reply.texts)
            reply = reply.take(at for at, id_ in enumerate(reply.ids) if id_ in held)
            best = snapshot.search(snapshot.vectors[i], max(1, len(reply)))
            alike.append(share_found(best, reply, snapshot.vectors[i], snapshot.metric))
    if 2 * sum(found) < len(found):
        raise InputError(
            f"the store's own texts, embedded with {model}, do not find their rows: pass the store's --model, "
            "or --provider and --texts to fit an alignment"
        )
    return len(alike) >= _FEWEST_TO_COMPARE and float(np.mean(alike)) >= _ALIKE
