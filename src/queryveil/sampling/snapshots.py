"""Reading a store into a snapshot. Nothing asked of the store here depends on a private query."""

from collections import deque
from collections.abc import Iterable, Sequence

import numpy as np

from queryveil.core.progress import disclose, track
from queryveil.core.similarity import unit
from queryveil.encoders import embed_public
from queryveil.errors import StoreError
from queryveil.sampling.capacity import largest_reply, search_patiently
from queryveil.stores.base import Backend, StoreInfo
from queryveil.stores.snapshot import Snapshot
from queryveil.types import Embedder, Matrix, Rows, Vector

MOST_ROWS = 2**16 - 1  # that `fit` and `check` hold; the router numbers its rows in 16 bits
CRAWL_PAGE = 1000

_MOST_FOUND = 50_000
_MOST_REEMBEDDED = 5_000  # about four minutes of passages on two cores
_MOST_SEARCHES = 2_000
_PATIENCE = 30  # searches in a row that find nothing new
_TOPICS = (
    "health, symptoms and treatment; medicines; mental health; food and diet; money and banking; tax; "
    "insurance; investment; law and courts; contracts; crime; government; work; education; science; "
    "computers; engineering; history; geography; travel; family; sport; art and music; religion; nature"
)


def take_snapshot(
    backend: Backend,
    info: StoreInfo,
    embedder: Embedder,
    texts: Sequence[str] | None = None,
    most: int | None = None,
) -> Snapshot:
    """Every row, or a uniform sample of `most`; for a store with no scan, what searching turns up.

    `embedder` gives vectors in the store's space, and `texts` are public texts to start searching with.
    """
    if (scanned := scan_sample(backend.scan(), most)) is not None:
        return scan_snapshot(*scanned, info, embedder)
    probed = largest_reply(backend, info, info.dimension or embedder.dimension, CRAWL_PAGE)
    return crawl_snapshot(backend, info, embedder, texts, probed)


def scan_sample(batches: Iterable[Rows] | None, most: int | None) -> tuple[Rows, bool] | None:
    """Up to `most` rows, and whether they are all. None for a store with no scan."""
    return None if batches is None else _sample(batches, most)


def scan_snapshot(rows: Rows, complete: bool, info: StoreInfo, embedder: Embedder) -> Snapshot:
    reembedded = rows.vectors is None
    if reembedded and len(rows) > _MOST_REEMBEDDED:
        rows, complete = _sample([rows], _MOST_REEMBEDDED)
    if reembedded:
        rows = Rows(rows.ids, rows.texts, rows.metadata, embed_public(embedder, rows.texts, "document"))
    return _snapshot(rows, info, complete, reembedded)


def _snapshot(rows: Rows, info: StoreInfo, complete: bool, reembedded: bool) -> Snapshot:
    if not len(rows):
        raise StoreError("the collection is empty, or no row passes its filter")
    return Snapshot(rows, "cosine" if reembedded else info.metric, complete=complete, reembedded=reembedded)


def _sample(batches: Iterable[Rows], most: int | None) -> tuple[Rows, bool]:
    """Give each row a random ticket and keep the lowest, so that memory does not grow with the store."""
    rng = np.random.default_rng(0)
    held: list[Rows] = []
    tickets = np.empty(0)
    bar = 1.0

    def thin(count: int) -> None:
        nonlocal held, tickets, bar
        bar = float(np.partition(tickets, count)[count])
        held, tickets = [Rows.join(held).take(np.flatnonzero(tickets < bar).tolist())], tickets[tickets < bar]

    for batch in track(batches, "Reading batches of rows"):
        drawn = rng.random(len(batch))
        if batch.vectors is not None:
            drawn[~np.isfinite(batch.vectors).all(axis=1)] = 1
        held.append(batch.take(np.flatnonzero(drawn < bar).tolist()))
        tickets = np.append(tickets, drawn[drawn < bar])
        if most and len(tickets) > 1.5 * most:
            thin(most)
    if most and len(tickets) > most:
        thin(most)
    return Rows.join(held), bar == 1


def crawl_snapshot(
    backend: Backend,
    info: StoreInfo,
    embedder: Embedder,
    texts: Sequence[str] | None,
    probed: tuple[int, Rows],
) -> Snapshot:
    """Search with public text, then with the rows that come back, until nothing new does.

    `probed` is what `largest_reply` found.
    """
    disclose(
        "The store has no scan, so it is sampled by searching: it sees vectors of public text and its own rows."
    )
    dimension = info.dimension or embedder.dimension
    limit, reembedded = min(probed[0], CRAWL_PAGE), probed[1].vectors is None
    rng = np.random.default_rng(0)
    starts: Matrix = unit(rng.standard_normal((50, dimension)))
    if dimension == embedder.dimension:
        public = list(texts or ())
        starts = embedder.encode([*_TOPICS.split("; "), *public[:: max(1, len(public) // 100)]])
    waiting: deque[Vector] = deque(starts)
    found: list[Rows] = []
    seen: set[str] = set()
    idle = 0
    for _ in track(range(_MOST_SEARCHES), "Sampling by search"):
        if not waiting or idle >= _PATIENCE or len(seen) >= (_MOST_REEMBEDDED if reembedded else _MOST_FOUND):
            break
        reply = search_patiently(backend, waiting.popleft(), limit)
        new = reply.take(i for i, id_ in enumerate(reply.ids) if id_ not in seen)
        idle = 0 if len(new) else idle + 1
        if len(new):
            vectors = embed_public(embedder, new.texts, "document") if new.vectors is None else new.vectors
            found.append(Rows(new.ids, new.texts, new.metadata, vectors))
            seen.update(new.ids)
            waiting.extend(vector for vector in rng.permutation(vectors)[:10] if vector.any())
    return _snapshot(Rows.join(found), info, len(seen) == info.rows, reembedded)
