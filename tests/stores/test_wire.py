"""What really leaves the machine during a search."""

import json
import sys

import numpy as np
import pytest

import queryveil
from queryveil import Client
from tests.network import run_watched

pytestmark = pytest.mark.parametrize("kind", ["pgvector", "chroma"])

QUERIES = [
    f"{who} {what}"
    for what in ("burning heartburn after dinner", "itchy eczema rash", "panic attacks nightly")
    for who in ("Zebulon Quartermaine:", "Ottoline Featherstonehaugh:", "Bartholomew Okonkwo:")
]
WORDS = {word.strip(":").lower() for query in QUERIES for word in query.split()}


@pytest.fixture
def profile(stores, kind, sample, profile_dir):
    """`profile_dir`, once its rows are also in the store under test."""
    queryveil.index(sample.rows, stores.url(kind), collection="wire")
    return profile_dir


def floats_in(kind, request):
    """A test of whether a vector is in a request, in the store's own encoding."""
    if kind == "pgvector":
        return lambda vector: vector.astype(">f4").tobytes() in request
    (sent,) = json.loads(request.partition(b"\r\n\r\n")[2])["query_embeddings"]
    return lambda vector: np.array_equal(np.float32(sent), vector)


def test_a_request_depends_on_the_anchor_alone(stores, kind, profile, encoder):
    with (
        stores.behind_proxy(kind) as (proxy, url),
        Client.open(profile, store=url, collection="wire", cache_mb=0) as client,
    ):
        client.search(QUERIES[0])
        everything = proxy.take()  # with the handshake
        by_anchor = {}
        for number, (query, anchor) in enumerate(zip(QUERIES, client.protect(QUERIES), strict=True)):
            # Neither k, the ranking nor a local filter may show.
            where = (
                {"topic": ["skin", "heart", "digestion", "mental health", "zebulon"]} if number % 2 else None
            )
            assert client.search(query, k=1 + number % 2, rank=["hybrid", "vector"][number % 2], where=where)
            request = proxy.take()
            holds = floats_in(kind, request)
            assert holds(anchor)
            assert not holds(encoder.encode([query])[0])
            by_anchor.setdefault(anchor.tobytes(), []).append(request)
            everything += request

    assert 1 < len(by_anchor) < len(QUERIES)
    assert all(len(set(requests)) == 1 for requests in by_anchor.values())
    assert not [word for word in WORDS if word.encode() in everything.lower()]


def test_a_cached_anchor_sends_nothing(stores, kind, profile):
    with (
        stores.behind_proxy(kind) as (proxy, url),
        Client.open(profile, store=url, collection="wire") as client,
    ):
        first = client.search_many(QUERIES)
        assert proxy.take()
        assert [client.search(query)[0].id for query in QUERIES] == [hits[0].id for hits in first]
        assert proxy.take() == b""


@pytest.mark.skipif(sys.platform != "linux", reason="needs LD_PRELOAD")
def test_the_command_connects_to_nothing_but_the_store(stores, kind, profile, tmp_path):
    with stores.behind_proxy(kind) as (proxy, url):
        options = ["--profile", profile, "--store", url, "--collection", "wire", "--json"]
        command = [sys.executable, "-m", "queryveil", "search", *options]
        output, connections = run_watched(command, tmp_path, "\n".join(QUERIES))
        sent = proxy.take().lower()
    assert len(output.splitlines()) == len(QUERIES)
    assert connections == {f"NETWORK port {proxy.port}"}
    assert not [word for word in WORDS if word.encode() in sent]
