"""What `fit` learns from the store before it fits a guard: its cap, its rows and its vector space."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from queryveil.alignment import Aligned, Alignment
from queryveil.core.progress import say
from queryveil.encoders import Encoder, on_device
from queryveil.errors import InputError
from queryveil.fitting.alignment import AlignOptions, FittedAlignment, Pairs, fit_alignment
from queryveil.fitting.term_counts import TermCounts
from queryveil.guards import Guard
from queryveil.profile import Canaries
from queryveil.sampling.capacity import largest_reply, search_patiently
from queryveil.sampling.pseudo import pseudo_queries
from queryveil.sampling.recall import TOP, Measured, RecallTest
from queryveil.sampling.replies import record_replies
from queryveil.sampling.snapshots import CRAWL_PAGE, MOST_ROWS, crawl_snapshot, scan_sample, scan_snapshot
from queryveil.stores.base import Backend, StoreInfo
from queryveil.stores.snapshot import Snapshot
from queryveil.types import Embedder, Rows

_TEST_QUERIES = 400
_GIVEN_TEXTS = 100
_TEST_SEED = 2**31  # apart from every seed that training uses


@dataclass(frozen=True)
class Survey:
    backend: Backend
    info: StoreInfo
    fetch: int
    note: str
    fitted: FittedAlignment
    embedder: Embedder  # texts to the store's space
    snapshot: Snapshot
    fetch_in_snapshot: int
    test: RecallTest
    texts: Sequence[str]  # --texts
    _measured: dict[tuple[Guard, bool], Measured] = field(default_factory=dict)

    @cached_property
    def counts(self) -> TermCounts:
        return TermCounts.of(self.snapshot.rows.texts)

    def measure(self, guard: Guard, *, locally: bool = False) -> Measured:
        """A guard's recall and cost on the store itself, or on the snapshot."""
        if (guard, locally) not in self._measured:
            store = self.snapshot if locally else self.backend
            self._measured[guard, locally] = self.test.run(guard, store, self.fetch)
        return self._measured[guard, locally]

    def caveats(self, guard: Guard) -> list[str]:
        """The row cap, and the recall on a sample of the user's texts, which may be nothing like the rows."""
        if not self.texts:
            return [self.note]
        texts = self.texts[:: -(-len(self.texts) // _GIVEN_TEXTS)]
        test = RecallTest(texts, self.embedder.encode(texts), self.backend, self.info.metric, self.snapshot)
        recall = test.run(guard, self.backend, self.fetch).recall
        return [f"Recall on a sample of --texts: {recall:.2f}.", self.note]

    def canaries(self) -> Canaries:
        snapshot = self.snapshot
        whole = snapshot.complete and not snapshot.reembedded
        replies = {} if whole else record_replies(self.backend, self.test.exact, self.fetch)
        count = 0 if snapshot.reembedded else min(64, len(snapshot))
        rows = np.linspace(0, len(snapshot) - 1, count).astype(np.intp)
        ids = [snapshot.rows.ids[i] for i in rows]
        return Canaries(list(self.test.texts), ids, snapshot.vectors[rows], replies)


def survey(
    backend: Backend,
    info: StoreInfo,
    encoder: Encoder,
    *,
    wanted_fetch: int,
    align: str | Alignment | None,
    bought: Pairs | None,
    texts: Sequence[str],
    options: AlignOptions,
    scan: Callable[[], Iterator[Rows] | None],
) -> Survey:
    """`align` is the kind of map to fit, or a map to keep. `scan` stands in for the backend's own."""
    dimension = info.dimension or (bought.vectors.shape[1] if bought else encoder.dimension)
    info = info.model_copy(update={"dimension": dimension})
    scanned = scan_sample(scan(), MOST_ROWS)
    # One probe serves both the profile's fetch and any crawl.
    most = max(wanted_fetch, CRAWL_PAGE) if scanned is None else wanted_fetch
    probed = largest_reply(backend, info, dimension, most)
    accepted, reply = min(probed[0], wanted_fetch), probed[1]

    def read(embedder: Embedder) -> Snapshot:
        if scanned is None:
            return crawl_snapshot(backend, info, embedder, texts, probed)
        return scan_snapshot(*scanned, info, embedder)

    def aligned(snapshot: Snapshot | None) -> FittedAlignment:
        if isinstance(align, Alignment):
            return FittedAlignment(align, "The profile's own was kept.")
        return fit_alignment(align, encoder, snapshot, bought, options)

    if reply.vectors is None and len(reply):
        fitted = aligned(None)
        embedder = Aligned(on_device(encoder, options.device), fitted.alignment)
        snapshot = read(embedder)
        _check_space(backend, snapshot, encoder.name)
    else:
        snapshot = read(encoder)
        fitted = aligned(snapshot)
        embedder = Aligned(on_device(encoder, options.device), fitted.alignment)
    say(f"Alignment: {fitted.alignment.kind}")
    if snapshot.complete:
        info = info.model_copy(update={"rows": len(snapshot)})
    fetch = len(reply) if len(reply) < min(accepted, len(snapshot)) else accepted
    note = f"The store returns at most {fetch:,} rows a search, so the profile plans within that."

    queries, sources = pseudo_queries(snapshot.rows, _TEST_QUERIES, _TEST_SEED + options.seed)
    if not queries:
        raise InputError("the collection's rows have no text; name the field that holds it with --text-field")
    test = RecallTest(queries, embedder.encode(queries), backend, info.metric, snapshot)
    in_snapshot = fetch
    if not snapshot.complete:
        in_snapshot = _rows_in_sample(backend, snapshot, test, fetch)
        if in_snapshot < 0.9 * min(fetch, len(snapshot)):
            # Most real queries' answers are outside a sample, so the test queries' rows must be too.
            rest = np.setdiff1d(np.arange(len(snapshot)), sources[: len(snapshot) // 4]).tolist()
            rows = snapshot.rows.take(rest)
            snapshot = Snapshot(rows, snapshot.metric, complete=False, reembedded=snapshot.reembedded)
    return Survey(
        backend,
        info,
        fetch,
        note if fetch < min(wanted_fetch, info.rows or wanted_fetch) else "",
        fitted,
        embedder,
        snapshot,
        in_snapshot,
        test,
        texts,
    )


def _rows_in_sample(backend: Backend, snapshot: Snapshot, test: RecallTest, fetch: int) -> int:
    """How many of a search's rows are in the sample, on average."""
    ids = set(snapshot.rows.ids)
    return max(
        1,
        round(
            np.mean([len(ids.intersection(search_patiently(backend, v, fetch).ids)) for v in test.exact[:30]])
        ),
    )


def _check_space(backend: Backend, snapshot: Snapshot, model: str) -> None:
    """With no vectors to compare, a row's own text must at least find that row."""
    probes = range(0, len(snapshot), max(1, len(snapshot) // 20))
    found = [snapshot.rows.ids[i] in search_patiently(backend, snapshot.vectors[i], TOP).ids for i in probes]
    if np.mean(found) < 0.5:
        raise InputError(
            f"the store's own texts, embedded with {model}, do not find their rows: pass the store's --model, "
            "or --provider and --texts to fit an alignment"
        )
