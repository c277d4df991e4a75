"""One suite for every built-in service that takes only text. OpenSearch is real; the others are on loopback."""

import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

import queryveil
from queryveil import Client, InputError, StoreError
from queryveil.modes import load_profile
from queryveil.snapshot import capacity
from queryveil.stores.faults import QuotaSpent, StoreThrottle, TransientStoreError
from queryveil.types import CoverText, Rows
from tests.quick_fits import quick_fits  # noqa: F401
from tests.stores.data import contents, make_rows, reading, scanned
from tests.stores.proxy import Proxy
from tests.stores.text_services import KEY, ByWords, Hosted, Refusal

every_service = pytest.mark.parametrize("kind", ["opensearch", "openai", "bedrock"])
hosted_services = pytest.mark.parametrize("kind", ["openai", "bedrock"])

ROWS = replace(make_rows(1200), vectors=None)
ALL = CoverText("passage")
_filled = set()


@pytest.fixture(scope="session")
def hosted():
    with Hosted() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def serving(kind, request, monkeypatch, tmp_path):
    """`with serving(name, rows) as (proxy, url, collection)`. Each name is filled once."""
    server = request.getfixturevalue("opensearch" if kind == "opensearch" else "hosted")
    for name in list(os.environ):
        if name.startswith(("AWS_", "OPENAI_", "OPENSEARCH_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)

    @contextmanager
    def serve(name="shared", rows=ROWS):
        with Proxy(server.port) as proxy:
            if kind == "opensearch":
                if rows and name not in _filled:
                    server.fill(name, rows)
                    _filled.add(name)
                yield proxy, server.url_at(proxy.port), name
                return
            name = name.ljust(10, "0")
            if rows:
                server.stores[name] = ByWords(rows)
            server.refusals, server.bodies, server.page = [], [], 100
            for variable, value in server.environment(proxy.port, tmp_path).items():
                monkeypatch.setenv(variable, value)
            yield proxy, f"{kind}://{name}", "documents"

    return serve


@every_service
def test_rows_come_back_whole_with_ids_that_last(kind, serving):
    with serving() as (_, *where), reading(*where) as backend:
        info = backend.describe()
        best, many = backend.send(CoverText("number 77"), 1), backend.send(ALL, info.max_rows)
        again = backend.send(ALL, info.max_rows)
    assert info.takes_text
    assert (info.max_rows, info.rows) == {"opensearch": (10_000, 1200), "openai": (50, None)}.get(
        kind, (100, None)
    )
    assert best.texts == ["passage number 77"]
    assert ROWS.metadata[77].items() <= best.metadata[0].items()
    assert best.vectors is None
    assert len(set(many.ids)) == min(info.max_rows, len(ROWS))
    assert contents(many) == contents(again)


@every_service
@pytest.mark.parametrize(
    ("conditions", "passing"),
    [
        ({"topic": "a"}, lambda i: i % 3 == 0),
        ({"year": [2001, 2003], "even": True}, lambda i: i % 5 in (1, 3) and i % 2 == 0),
        ({"absent": "x"}, lambda i: False),
        ({"topic": list("auvwxyz")}, lambda i: i % 3 == 0),  # more values than one of Bedrock's groups holds
    ],
)
def test_a_constant_filter_is_applied_by_the_service(serving, conditions, passing):
    with serving() as (_, *where), reading(*where, filter=conditions) as backend:
        found = [int(text.split()[-1]) for text in backend.send(ALL, 50).texts]
    assert all(map(passing, found))
    assert len(found) == min(50, sum(map(passing, range(len(ROWS)))))


@hosted_services
def test_other_operators_are_sent_where_they_can_be_and_always_applied(serving, hosted):
    conditions = {"year": {"$gte": 2003}, "topic": {"$ne": "a"}}
    with serving() as (_, *where), reading(*where, filter=conditions) as backend:
        found = backend.send(ALL, 50).metadata
    assert len(found) > 25
    assert all(entry["year"] >= 2003 and entry["topic"] != "a" for entry in found)
    assert "topic" not in str(hosted.bodies)


@pytest.mark.parametrize("kind", ["bedrock"])
def test_a_managed_knowledge_base_with_lists_and_many_fields(serving, hosted, monkeypatch):
    fields = dict.fromkeys("abcdef", 1)
    metadata = [fields | {"tags": ["x", "y"]}, fields | {"tags": ["y"]}, fields | {"tags": ["x"], "f": 2}]
    rows = Rows(["0", "1", "2"], ["word one", "word two", "word three"], metadata, None)
    monkeypatch.setattr(hosted, "kind", "managed")
    with serving("tagged", rows) as (_, *where), reading(*where, filter={"tags": "x"} | fields) as backend:
        for _ in range(2):
            assert backend.send(CoverText("word"), 5).texts == ["word one"]
    assert len(hosted.bodies) == 3  # only the first was in the wrong form


@pytest.mark.parametrize("kind", ["bedrock"])
def test_a_knowledge_base_that_refuses_to_look_inside_lists_is_still_filtered(serving, hosted):
    with serving() as (_, *where), reading(*where, filter={"topic": "a"}) as backend:
        hosted.refusals = [Refusal(400, "ValidationException", message="LIST_CONTAINS is not supported")]
        assert len(backend.send(ALL, 50)) == 50
    assert ["listContains" in str(body) for body in hosted.bodies] == [True, False]


@every_service
def test_text_stays_text(serving):
    awkward = 'Привет, 世界 🙂 "quoted" AND (text:* \\ line\r\nbreak'
    rows = Rows(["a b/c?d", "2"], [awkward, "another"], [{}, {}], None)
    with serving("awkward", rows) as (_, *where), reading(*where) as backend:
        assert backend.send(CoverText(awkward), 5).texts == [awkward]


@every_service
def test_only_a_cover_text_can_be_sent(serving):
    with serving() as (proxy, *where), reading(*where) as backend:
        backend.describe()
        proxy.take()
        with pytest.raises(TypeError, match="CoverText") as raised:
            backend.search_text("my private words", 5)
        assert "private" not in str(raised.value)
        with pytest.raises(StoreError, match="takes only text"):
            backend.search(np.ones(4, np.float32), 5)
        assert proxy.take() == b""


@every_service
def test_a_missing_store_and_a_limit_past_the_cap_are_refusals(serving):
    for name, rows, limit in [("absent", None, 5), ("shared", ROWS, 10_001)]:
        with (
            serving(name, rows) as (_, *where),
            reading(*where) as backend,
            pytest.raises(StoreError) as raised,
        ):
            backend.send(ALL, limit)
        assert type(raised.value) is StoreError
        assert "\n" not in str(raised.value)
        assert KEY not in str(raised.value)


@every_service
def test_a_hung_service_times_out_and_a_dropped_connection_is_replaced(serving):
    with serving() as (proxy, *where), reading(*where, timeout=2) as backend:
        before = capacity.search_with_backoff(backend, ALL, 5).ids
        proxy.silent = True
        with pytest.raises(TransientStoreError):
            backend.send(ALL, 5)
        proxy.silent = False
        assert capacity.search_with_backoff(backend, ALL, 5).ids == before
        proxy.hang_up()
        assert backend.send(ALL, 5).ids == before


@pytest.mark.parametrize("kind", ["opensearch", "openai"])
def test_a_trickled_reply_times_out(serving):
    with serving() as (proxy, *where), reading(*where, timeout=1) as backend:
        capacity.search_with_backoff(backend, ALL, 5)
        proxy.seconds_a_byte = 0.05
        with pytest.raises(TransientStoreError):
            backend.send(ALL, 50)


@every_service
def test_threads_each_get_their_own_answer(serving):
    with serving() as (_, *where), reading(*where) as backend, ThreadPoolExecutor(6) as threads:
        found = threads.map(lambda i: backend.send(CoverText(str(i)), 1).texts, range(18))
        assert list(found) == [[text] for text in ROWS.texts[:18]]


@every_service
def test_index_says_that_it_cannot_fill_one(serving):
    with serving() as (proxy, url, _), pytest.raises(InputError, match="only reads this store"):
        queryveil.index(make_rows(3), url)
    assert proxy.take() == b""


@every_service
def test_a_search_sends_one_cover_text_and_nothing_of_the_query(serving, sample, tmp_path):
    query = "Zorblatt Quuxington asks what lowers high blood pressure"
    with serving("sample", sample.rows) as (proxy, url, collection):
        report = queryveil.fit(url, out=tmp_path / "p", collection=collection, bits=4, fetch=40)
        covers = [cover.text for cover in load_profile(tmp_path / "p").guard.covers]
        proxy.take()
        with Client.open(tmp_path / "p", cache_mb=0, log=tmp_path / "log") as client:
            hits, explained = client.search(query), client.explain(query)
            sent = proxy.take().decode()
        assert queryveil.check(tmp_path / "p").ok
    assert (report.bits, len(covers)) == (4, 16)
    assert "blood pressure" in hits[0].text.lower()
    assert [cover for cover in set(covers) if cover in sent] == [explained.request]
    assert not any(word in sent.lower() for word in ("zorblatt", "quuxington", "asks what"))
    assert json.loads((tmp_path / "log").read_text())["anchor"] == explained.anchor


@hosted_services
def test_throttles_and_faults_are_waited_out_and_the_client_hides_no_resend(serving, hosted, monkeypatch):
    waits = []
    monkeypatch.setattr("queryveil.stores.backoff.sleep", waits.append)
    with serving() as (_, *where), reading(*where) as backend:
        hosted.refusals = [Refusal(429, "ThrottlingException")]
        with pytest.raises(StoreThrottle):
            backend.send(ALL, 5)
        assert len(hosted.bodies) == 1
        hosted.refusals = [Refusal(429, "ThrottlingException"), Refusal(500, "InternalServerException")]
        assert len(capacity.search_with_backoff(backend, ALL, 5)) == 5
    assert len(waits) == 2


@pytest.mark.parametrize("kind", ["openai"])
def test_an_empty_account_is_not_waited_for(serving, hosted):
    with serving() as (_, *where), reading(*where) as backend:
        hosted.refusals = [Refusal(429, "insufficient_quota")]
        with pytest.raises(QuotaSpent, match="no credit left"):
            backend.send(ALL, 5)


@pytest.mark.parametrize("kind", ["bedrock"])
def test_bedrocks_pages_are_joined_and_each_counts_against_the_budget(serving, hosted, sample, tmp_path):
    with serving("sample", sample.rows) as (_, *where), reading(*where) as backend:
        hosted.page = 15
        assert len(backend.send(CoverText("the a of"), 40)) == 40
        assert len(hosted.bodies) == 3
        hosted.bodies.clear()
        queryveil.fit(where[0], out=tmp_path / "p", guard="anchor", fetch=40, max_requests=150)
    assert len(hosted.bodies) <= 150


@pytest.mark.parametrize("kind", ["opensearch"])
def test_opensearch_is_scanned_and_sent_its_login(serving, opensearch, monkeypatch):
    with serving() as (proxy, url, name):
        with reading(url.replace("//", "//me:hunter2@"), name) as backend:
            assert contents(scanned(backend)) == contents(ROWS)
        assert b"Basic bWU6aHVudGVyMg==" in proxy.take()
        monkeypatch.setenv("OPENSEARCH_AUTH", "me:hunter2")
        with reading(url, name, filter={"topic": "a"}) as backend:
            assert len(scanned(backend)) == backend.describe().rows == 400
        assert b"Basic bWU6aHVudGVyMg==" in proxy.take()
        for hostile in ("*", "_all", "../shared", "shared,awkward"):
            with reading(url, hostile) as backend, pytest.raises(StoreError, match="cannot be the name"):
                backend.describe()
    assert opensearch.ask("GET", "shared/_stats/search")["_all"]["total"]["search"]["scroll_current"] == 0
