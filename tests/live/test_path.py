"""Plan, fetch, rank: what happens when, and what a batch holds meanwhile."""

import json
import os
import threading
import time
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import pytest

from queryveil import Client, StoreError, evaluate
from queryveil.core.numpy_lock import NUMPY_LOCK
from queryveil.demo.run import QUERIES
from queryveil.live import reply_buffer as holding
from queryveil.live.cache import ReplyCache
from queryveil.live.guard import Request
from queryveil.live.reply import Reply
from queryveil.live.search import Remote
from queryveil.modes import load_profile
from queryveil.profile.source import SourceOptions
from queryveil.ranking import Ranking
from queryveil.stores.retrying import RetryingBackend


@pytest.fixture(scope="module")
def profile(profile_dir):
    return load_profile(profile_dir)


@pytest.fixture
def events(monkeypatch):
    """The order in which replies arrive and queries are ranked."""
    seen = []

    send = Remote._send
    monkeypatch.setattr(Remote, "_send", lambda *given: (send(*given), seen.append("reply"))[0])
    page = Ranking.page
    monkeypatch.setattr(Ranking, "page", lambda *given: (seen.append("rank"), page(*given))[1])
    return seen


def test_no_ranking_starts_before_the_last_reply(profile, sample, events):
    Client(profile, sample).search_many(QUERIES)
    assert events == ["reply"] * 4 + ["rank"] * 4


def test_rows_without_vectors_are_not_embedded_between_requests(profile, sample, events, monkeypatch):
    def search(vector, limit):
        rows = sample.search(vector, 5)
        return [{"id": id_, "text": text} for id_, text in zip(rows.ids, rows.texts, strict=True)]

    encode = profile.encoder.encode
    monkeypatch.setattr(profile.encoder, "encode", lambda *given: (events.append("embed"), encode(*given))[1])
    with pytest.warns(match="5 of 60"):
        Client(profile, SimpleNamespace(search=search)).search_many(QUERIES)
    assert events == ["reply"] * 4 + ["rank", "embed"] * 4


def test_the_command_line_hangs_up_before_it_ranks(run_cli, profile_dir, events, monkeypatch):
    monkeypatch.setattr(RetryingBackend, "close", lambda _: events.append("close"))
    assert run_cli("search", "--profile", profile_dir, QUERIES[0]).exit_code == 0
    assert events[:3] == ["reply", "close", "rank"]


def test_shared_rows_and_groups_change_no_hit_and_no_request(profile, recorder, events, monkeypatch):
    plain = Client(profile, recorder).search_many(QUERIES * 2)
    sent, recorder.sent = recorder.sent, []
    monkeypatch.setattr(holding, "WHOLE_BYTES", 0)
    assert Client(profile, recorder).search_many(QUERIES * 2) == plain
    events.clear(), recorder.sent.clear()
    monkeypatch.setattr(holding, "MOST_BYTES", 1)
    assert Client(profile, recorder).search_many(QUERIES * 2) == plain
    assert recorder.sent == sent
    assert events == ["reply", "rank", "rank"] * 4


def test_a_batch_holds_a_row_once_however_many_replies_have_it(profile, sample, monkeypatch):
    monkeypatch.setattr(holding, "WHOLE_BYTES", 0)
    plan = [Request(None, vector, [number]) for number, vector in enumerate(sample.vectors)]
    tracemalloc.start()
    (group,) = profile.open_source(sample).fetch(plan)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 3 * sample.vectors.nbytes  # the replies are 60 times the store
    assert all(reply.rows.ids == sample.search(request.payload, 60).ids for request, reply in group)


def test_the_cache_counts_a_scored_reply_at_about_the_memory_that_it_holds(profile, sample):
    def scored():
        texts = [f"{text} See pages 12-14 of the follow-up… " * 5 for text in sample.rows.texts]
        rows = replace(sample.rows, texts=texts, vectors=sample.vectors.copy())
        reply = Reply(rows, "cosine", profile.bm25, profile.encoder)
        reply.score(query, None, words=True)
        return reply

    query = profile.embed(QUERIES[:1])[0]
    scored()
    tracemalloc.start()
    reply = scored()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held == pytest.approx(reply.size, rel=0.1)


@pytest.mark.parametrize("fails", [False, True])
def test_threads_that_miss_together_share_one_request(fails):
    cache, arrived, sent = ReplyCache(1, 60), threading.Semaphore(0), []
    reply = SimpleNamespace(size=1)

    def send():
        sent.append(1)
        for _ in range(8):
            arrived.acquire(timeout=5)
        time.sleep(0.2)
        if fails:
            raise StoreError("down")
        return reply

    with ThreadPoolExecutor(8) as pool:
        futures = [pool.submit(lambda: (arrived.release(), cache.get(3, send))[1]) for _ in range(8)]
    assert sent == [1]
    assert all(isinstance(f.exception(), StoreError) if fails else f.result() is reply for f in futures)
    assert cache.get(3, lambda: reply) is reply  # a failure is not kept


def test_the_cache_is_bounded_and_expires_and_a_huge_reply_evicts_nothing(monkeypatch):
    now, sent = [0], []
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    cache = ReplyCache(2.5, seconds=60)

    def get(key, megabytes=1):
        cache.get(key, lambda: sent.append(key) or SimpleNamespace(size=megabytes * 10**6))

    for key in (0, 1, 0, 2, 0, 2):
        get(key)
    get(9, 3), get(9, 3), get(0), get(2), get(1)
    assert sent == [0, 1, 2, 9, 9, 1]
    now[0] = 61
    get(1)
    assert sent[6:] == [1]


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_child_does_not_wait_for_a_request_that_its_parent_has_in_flight():
    cache, reply = ReplyCache(1, 60), SimpleNamespace(size=1)

    def send():
        if not (child := os.fork()):
            threading.Timer(5, os._exit, [1]).start()
            os._exit(cache.get(0, lambda: reply) is not reply)
        assert os.waitpid(child, 0)[1] == 0
        return reply

    assert cache.get(0, send) is reply


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_child_does_not_wait_for_a_step_that_its_parent_is_taking(profile, sample):
    client = Client(profile, sample)
    expected = client.search("gout")
    with NUMPY_LOCK:
        if not (child := os.fork()):
            threading.Timer(20, os._exit, [1]).start()
            os._exit(client.search("gout") != expected)
    assert os.waitpid(child, 0)[1] == 0


def test_a_warning_is_attributed_to_the_line_that_searched(profile, recorder):
    recorder.cap = 40
    client = Client(profile, recorder, SourceOptions(cache_mb=0))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        client.search("gout")
        client.search_many(["gout"])
    assert [warning.filename for warning in caught] == [__file__] * 2


def test_eval_logs_each_request_for_a_private_query(profile_dir, profile, recorder, tmp_path):
    evaluate(profile_dir, queries=QUERIES, store=recorder, log=tmp_path / "log")
    anchors = [json.loads(line)["anchor"] for line in (tmp_path / "log").read_text().splitlines()]
    assert [(profile.guard.table[anchor].tobytes(), 60) for anchor in anchors] == recorder.sent != []
