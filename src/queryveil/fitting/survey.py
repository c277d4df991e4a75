"""What `fit` learns from the store before it fits a guard: its cap, its rows and its vector space."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from queryveil.alignment import Aligned
from queryveil.core.progress import say
from queryveil.encoders import Encoder, on_device
from queryveil.errors import InputError
from queryveil.fitting.alignment import AlignOptions, FittedAlignment, Pairs, fit_alignment
from queryveil.fitting.guards.anchor import MOST_ROWS
from queryveil.guards import Guard
from queryveil.sampling.capacity import largest_reply
from queryveil.sampling.pseudo import pseudo_queries
from queryveil.sampling.recall import TOP, Measured, RecallTest
from queryveil.sampling.snapshots import take_snapshot
from queryveil.stores.base import Backend, StoreInfo
from queryveil.stores.snapshot import Snapshot
from queryveil.types import Embedder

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
    _measured: dict[tuple[Guard, bool], Measured] = field(default_factory=dict)

    def measure(self, guard: Guard, *, locally: bool = False) -> Measured:
        """A guard's recall and cost on the store itself, or on the snapshot."""
        if (guard, locally) not in self._measured:
            store = self.snapshot if locally else self.backend
            self._measured[guard, locally] = self.test.run(guard, store, self.fetch)
        return self._measured[guard, locally]

    def recall_on(self, public: Sequence[str], guard: Guard) -> float:
        """A guard's recall on a sample of the user's public texts, which may be nothing like the rows."""
        texts = public[:: -(-len(public) // _GIVEN_TEXTS)]
        test = RecallTest(texts, self.embedder.encode(texts), self.backend, self.snapshot)
        return test.run(guard, self.backend, self.fetch).recall


def survey(
    backend: Backend,
    info: StoreInfo,
    encoder: Encoder,
    *,
    wanted_fetch: int,
    align: str | None,
    bought: Pairs | None,
    texts: Sequence[str],
    options: AlignOptions,
) -> Survey:
    dimension = info.dimension or (bought.vectors.shape[1] if bought else encoder.dimension)
    info = info.model_copy(update={"dimension": dimension})
    accepted, reply = largest_reply(backend, info, dimension, wanted_fetch)
    if reply.vectors is None and len(reply):
        fitted = fit_alignment(align, encoder, None, bought, options)
        embedder = Aligned(on_device(encoder, options.device), fitted.alignment)
        snapshot = take_snapshot(backend, info, embedder, texts, MOST_ROWS)
        _check_space(backend, snapshot, encoder.name)
    else:
        snapshot = take_snapshot(backend, info, encoder, texts, MOST_ROWS)
        fitted = fit_alignment(align, encoder, snapshot, bought, options)
        embedder = Aligned(on_device(encoder, options.device), fitted.alignment)
    say(f"Alignment: {fitted.alignment.kind}")
    if snapshot.complete:
        info = info.model_copy(update={"rows": len(snapshot)})
    fetch = len(reply) if len(reply) < min(accepted, len(snapshot)) else accepted
    note = f"The store returns at most {fetch:,} rows a search, so the profile plans within that."

    queries, sources = pseudo_queries(snapshot.rows, _TEST_QUERIES, _TEST_SEED + options.seed)
    if not queries:
        raise InputError("the collection's rows have no text; name the field that holds it with --text-field")
    test = RecallTest(queries, embedder.encode(queries), backend, snapshot)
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
        note if fetch < wanted_fetch else "",
        fitted,
        embedder,
        snapshot,
        in_snapshot,
        test,
    )


def _rows_in_sample(backend: Backend, snapshot: Snapshot, test: RecallTest, fetch: int) -> int:
    """How many of a search's rows are in the sample, on average."""
    ids = set(snapshot.rows.ids)
    return max(
        1, round(np.mean([len(ids.intersection(backend.search(v, fetch).ids)) for v in test.exact[:30]]))
    )


def _check_space(backend: Backend, snapshot: Snapshot, model: str) -> None:
    """With no vectors to compare, a row's own text must at least find that row."""
    probes = range(0, len(snapshot), max(1, len(snapshot) // 20))
    found = [snapshot.rows.ids[i] in backend.search(snapshot.vectors[i], TOP).ids for i in probes]
    if np.mean(found) < 0.5:
        raise InputError(
            f"the store's own texts, embedded with {model}, do not find their rows: pass the store's --model, "
            "or --provider and --texts to fit an alignment"
        )
