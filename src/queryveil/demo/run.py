"""Indexing the sample corpus in a scratch folder, and searching it as a user would."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from queryveil.client import Client
from queryveil.core.progress import log
from queryveil.demo.corpus import sample_rows
from queryveil.ingest.index import index
from queryveil.live.profile import LiveProfile
from queryveil.models.encoders import DEFAULT_MODEL, Encoder, embed_public
from queryveil.modes import load_profile
from queryveil.pipeline.fit import fit
from queryveil.pipeline.report import FitReport
from queryveil.snapshot import Snapshot

# About one anchor for each of the corpus's 15 topics, and a fifth of its rows in each reply.
BITS = 4
FETCH = 60
SHOWN = 3

# Sample queries; the person is made up.
QUERIES = (
    "The condom broke last night and I am scared of HIV. What can I do?",
    "Maria Lopez, 58, has a swollen, painful calf after a long flight",
    "How do I come off my antidepressant safely?",
    "My dad keeps getting lost and repeats the same questions",
)


@dataclass(frozen=True)
class Demo:
    profile: LiveProfile
    report: FitReport
    snapshot: Snapshot
    copy: Path  # the folder of a profile that keeps a copy


@dataclass(frozen=True, repr=False)
class DemoSearch:
    query: str
    hits: list[str]
    anchor: int
    near_anchor: list[str]
    near_query: list[str]  # the titles that the exact vector points to
    hits_from_copy: list[str]


@contextmanager
def prepared() -> Iterator[Demo]:
    """An embedded store, with an anchor profile and a copy of it, all deleted on leaving."""
    rows = sample_rows()
    rows = replace(rows, vectors=embed_public(Encoder.load(DEFAULT_MODEL), rows.texts, "document"))
    with TemporaryDirectory(prefix="queryveil-demo-") as scratch:
        store, folder, copy = (Path(scratch, name) for name in ("store.db", "profile", "copy"))
        index(rows, str(store))
        log.disabled = True  # fit's notices are about a user's own store and texts
        try:
            report = fit(store, DEFAULT_MODEL, folder, bits=BITS, fetch=FETCH)
            fit(store, DEFAULT_MODEL, copy)
        finally:
            log.disabled = False
        live = load_profile(folder)
        assert isinstance(live, LiveProfile)
        yield Demo(live, report, Snapshot(rows), copy)


def search(demo: Demo, queries: Sequence[str]) -> list[DemoSearch]:
    """Each query's hits, with the vector that the store received as the titles nearest to it."""
    private = demo.profile.embed(queries)
    plan = demo.profile.guard.plan(private.texts, private.exact)
    sent = {number: request for request in plan for number in request.serves}
    with Client(demo.profile) as client:
        pages = client.search_many(queries, SHOWN)
    with Client.open(demo.copy) as client:
        copied = client.search_many(queries, SHOWN)
    return [
        DemoSearch(
            query,
            hits=[hit.metadata["title"] for hit in pages[number]],
            anchor=sent[number].key or 0,
            near_anchor=list(
                map(demo.snapshot.search(np.asarray(sent[number].payload), SHOWN).title, range(SHOWN))
            ),
            near_query=list(map(demo.snapshot.search(private.exact[number], SHOWN).title, range(SHOWN))),
            hits_from_copy=[hit.metadata["title"] for hit in copied[number]],
        )
        for number, query in enumerate(queries)
    ]
