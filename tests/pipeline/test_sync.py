"""`sync`, and the clients that follow it."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import httpx
import numpy as np
import pytest

import queryveil
from benchmarks.serve_load import serving
from queryveil import Client, ProfileError, QueryveilWarning, StoreError, sync
from queryveil.copy.profile import CopyProfile
from queryveil.copy.segments.directory import size_of
from queryveil.live.guards import GaussianGuard, NoGuard
from queryveil.modes import load_profile

QUERIES = ["gout in the big toe", "a cough that will not go", "zebra crossing rules", "okapi sightings"]


def counts(report):
    return report.added, report.changed, report.removed


def change(table):
    first, second, *_ = table.rows
    table.put("new", "zebra crossing rules")
    table.put(first, "okapi sightings")
    del table.rows[second]
    return first, second


def test_a_synced_copy_gives_a_fresh_fits_hits_to_a_client_that_stayed_open(
    copied, table, tiny_model, tmp_path
):
    client, gone_text = Client.open(copied), list(table.rows.values())[1]["text"]
    edited, gone = change(table)
    assert client.search(gone_text)[0].id == gone
    assert "1 new, 1 changed, 1 gone" in str(queryveil.check(copied, store=table))
    report = sync(copied, table)
    assert counts(report) == (1, 1, 1)
    assert "Every row was read" in str(report)
    assert [hits[0].id for hits in client.search_many(QUERIES[2:])] == ["new", edited]
    assert gone not in [hit.id for hit in client.search(gone_text, 100)]
    queryveil.fit(table, tiny_model, tmp_path / "fresh", keep="all")
    assert client.search_many(QUERIES, 50) == Client.open(tmp_path / "fresh").search_many(QUERIES, 50)
    assert counts(sync(copied, table)) == (0, 0, 0)
    assert len(list((copied / "copy").iterdir())) == 3  # the commit, the first segment and that of the change


def test_only_what_changed_moves_from_postgresql(
    stores, postgres, name, sample, tiny_encoder, tiny_model, tmp_path, run_cli
):
    rows = replace(sample.rows, vectors=tiny_encoder.encode(sample.rows.texts))
    queryveil.index(rows, postgres.url, collection=name)
    with stores.behind_proxy("pgvector") as (proxy, url):
        queryveil.fit(url, tiny_model, tmp_path, collection=name, keep="all")
        postgres.sql(f"DELETE FROM {name} WHERE id = 'gout'")
        postgres.sql(f"UPDATE {name} SET metadata = '{{\"kept\": true}}' WHERE id = 'heartburn'")
        first, proxy.received = proxy.received, 0
        report = json.loads(run_cli("sync", "--profile", tmp_path, "--json").stdout)
        assert proxy.received < min(first / 8, sum(map(len, rows.texts)) / 3)
    assert report.items() >= {"added": 0, "changed": 1, "removed": 1, "read_everything": False}.items()
    assert [hit.id for hit in Client.open(tmp_path).search(QUERIES[0], 1, where={"kept": True})] == [
        "heartburn"
    ]
    postgres.sql(f"DELETE FROM {name}")
    with pytest.raises(StoreError, match=r"299 of the profile's 299 rows.*--force"):
        sync(tmp_path, postgres.url)
    assert not queryveil.check(tmp_path, store=postgres.url).ok
    assert sync(tmp_path, postgres.url, force=True).removed == 299
    assert Client.open(tmp_path).search(QUERIES[0]) == []


@pytest.mark.parametrize("fault", ["cut scan", "no rows", "another model", "full disk"])
def test_a_failed_sync_leaves_the_copy_as_it_was(copied, table, fault, monkeypatch):
    before, files = Client.open(copied).search_many(QUERIES), sorted(copied.rglob("*"))
    change(table)
    if fault == "cut scan":
        table.cut_after = 70
    elif fault == "no rows":
        table.rows.clear()
    elif fault == "another model":
        table.rows = {id_: row | {"vector": row["vector"][::-1]} for id_, row in table.rows.items()}
    else:
        monkeypatch.setattr(
            "queryveil.copy.segments.directory.seal", lambda *_: Path("/dev/full").write_text("x")
        )
    with pytest.raises(ProfileError if fault == "full disk" else StoreError):
        sync(copied, table)
    assert Client.open(copied).search_many(QUERIES) == before
    assert sorted(copied.rglob("*")) == files


def test_a_rebuild_leaves_no_trace_of_a_removed_row(table, tiny_model, tmp_path):
    for number in range(600):  # so many that the compression dictionary learns their words
        table.put(
            f"case-{number}", f"Sealed file on quillfeather, page {number}. " * 9, {"of": "quillfeather"}
        )
    queryveil.fit(table, tiny_model, tmp_path, keep="all")

    def traces():
        files = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
        return {path.suffix for path, data in files.items() if b"quillfeath" in data or b"case-1" in data}

    assert ".segment" in traces()
    table.rows = {id_: row for id_, row in table.rows.items() if not id_.startswith("case-")}
    assert counts(sync(tmp_path, table, rebuild=True, force=True)) == (0, 0, 600)
    assert traces() == set()


@pytest.mark.parametrize("how", ["rebuild", "upgrade"])
def test_a_copy_that_is_written_anew_can_be_emptied_by_force(how, request, tmp_path):
    if how == "rebuild":
        folder = request.getfixturevalue("copied")
    else:
        folder = shutil.copytree(Path(__file__).parents[1] / "fixtures/format-2/copy", tmp_path / "old")
    empty, rebuild = SimpleNamespace(scan=list, count=int), how == "rebuild"
    with pytest.raises(StoreError, match="--force"):
        sync(folder, empty, rebuild=rebuild)
    assert sync(folder, empty, rebuild=rebuild, force=True).removed
    with warnings.catch_warnings(action="ignore"):
        assert Client.open(folder).search("gout") == []
    assert [path.suffix for path in (folder / "copy").iterdir()] == [".commit"]


def test_without_a_scan_a_row_is_removed_once_a_search_for_it_fails(table, tiny_model, tmp_path):
    table.scan = None
    queryveil.fit(table, tiny_model, tmp_path, keep="all")
    change(table)
    assert counts(sync(tmp_path, table)) == (1, 1, 1)
    assert counts(sync(tmp_path, table, rebuild=True)) == (0, 0, 0)


@pytest.mark.parametrize("kind", ["padded", "turned"])
def test_a_rebuild_finds_the_alignment_as_fit_did(table, tiny_model, tmp_path, kind):
    turn = (
        np.eye(48, 32)
        if kind == "padded"
        else np.linalg.qr(np.random.default_rng(0).normal(size=(48, 32)))[0]
    )
    store = SimpleNamespace(dimension=48, search=lambda vector, limit: rows[:limit], scan=lambda: rows)
    rows = [row | {"vector": turn @ row["vector"]} for row in table.rows.values()]
    queryveil.fit(store, tiny_model, tmp_path, keep="all")
    before = load_profile(tmp_path)
    for rebuild in (False, True):
        assert counts(sync(tmp_path, store, rebuild=rebuild)) == (0, 0, 0)
        after = load_profile(tmp_path)
        assert after.alignment.kind == before.alignment.kind
        assert after.words_weight == pytest.approx(before.words_weight, abs=0.001)
    assert (after.alignment.kind == "resize") == (kind == "padded")


def test_part_of_a_store_takes_new_rows_by_the_same_texts(table, tiny_model, tmp_path):
    texts = [f"zebra crossing rules {word}" for word in ("today", "abroad", "at night")]
    queryveil.fit(table, tiny_model, tmp_path, keep="60kB", texts=texts)
    change(table)
    sync(tmp_path, table)
    assert Client.open(tmp_path).search(QUERIES[2])[0].id == "new"
    assert size_of(tmp_path) - sum(path.stat().st_size for path in tmp_path.glob("encoder-*")) <= 60_000


SYNCER = """
import itertools, os, sys
import numpy as np
import queryveil.pipeline.sync

def rows(version):
    vectors = np.tile(np.load(sys.argv[2]), (60, 1))
    return [{"id": f"{version}-{n}", "text": f"gout {version}", "vector": v} for n, v in enumerate(vectors)]

class Store:
    scan = lambda self: rows(self.version)

for start in sys.stdin:  # a child for each line, so that the imports are paid for once
    if child := os.fork():
        os.waitpid(child, 0)
        continue
    try:
        for Store.version in itertools.count(int(start)):
            queryveil.sync(sys.argv[1], Store(), force=True)
            if Store.version == int(start):
                print(os.getpid(), flush=True)
    finally:  # so that the test fails, and does not wait for ever
        print("the sync failed", flush=True)
"""


def test_a_sync_killed_at_any_point_gives_no_search_a_wrong_answer(copied, table, tmp_path):
    """Each edition's rows all name it, so an answer from two editions, or from an older one, would show."""
    client, stop, rng = Client.open(copied), threading.Event(), random.Random(0)

    np.save(tmp_path / "vector.npy", next(iter(table.rows.values()))["vector"])

    def version(some_client):
        hits = some_client.search("gout", 60)
        (text,) = {hit.text for hit in hits}
        assert {hit.id for hit in hits} == {f"{text.split()[1]}-{n}" for n in range(60)}
        return int(text.split()[1])

    def keep_searching():
        seen = [version(client)]
        while not stop.wait(0.02):
            seen.append(version(client))
        return seen

    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with (
        subprocess.Popen(
            [sys.executable, "-c", SYNCER, copied, tmp_path / "vector.npy"], **options
        ) as syncer,
        ThreadPoolExecutor() as pool,
    ):
        searchers = []
        try:
            for start in range(1000, 9000, 1000):
                print(start, file=syncer.stdin)
                child = int(syncer.stdout.readline())
                searchers = searchers or [pool.submit(keep_searching) for _ in range(2)]
                time.sleep(rng.uniform(0, 0.5))
                os.kill(child, signal.SIGKILL)
                assert version(Client.open(copied)) >= start
        finally:
            stop.set()
    for searcher in searchers:
        assert searcher.result() == sorted(searcher.result())
        assert searcher.result()[-1] > searcher.result()[0]


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_forked_worker_searches_the_copy(table, tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr("queryveil.copy.index.vectors._NUMBERS_DECODED", 0)  # so that faiss is used
    for number in range(3500):
        table.put(f"more-{number}", f"more {number}")
    queryveil.fit(table, tiny_model, tmp_path, keep="all")
    client = Client.open(tmp_path)
    expected = client.search_many(QUERIES)
    if not (child := os.fork()):
        signal.alarm(20)
        os._exit(client.search_many(QUERIES) != expected)
    assert os.waitpid(child, 0)[1] == 0


def test_an_anchor_profile_gets_a_new_router_and_keeps_its_table(table, tiny_model, tmp_path):
    queryveil.fit(table, tiny_model, tmp_path, bits=3, fetch=40)
    before, client = load_profile(tmp_path), Client.open(tmp_path, store=table)
    assert counts(sync(tmp_path, table)) == (0, 0, 0)
    assert load_profile(tmp_path).checksum == before.checksum
    gone_text = list(table.rows.values())[1]["text"]
    served = client.search(gone_text, 40)
    _, gone = change(table)
    assert gone in [hit.id for hit in served]
    table.put("planted", "Notes on Ada Quill, by Ada Quill")
    report = sync(tmp_path, table)
    assert counts(report) == (2, 1, 1) and "table was kept" in str(report)
    after = load_profile(tmp_path)
    assert (after.guard.table == before.guard.table).all()
    assert len(after.guard.router.codes) == len(before.guard.router.codes) + 1
    assert gone not in [hit.id for hit in client.search(gone_text, 40)]  # the cache went with the old profile
    assert client.explain("how is Ada Quill").withheld == ["Ada Quill"]


def test_a_table_that_no_longer_serves_gives_way_only_when_asked(table, tiny_model, tmp_path):
    queryveil.fit(table, tiny_model, tmp_path, bits=4, fetch=60)
    words = ["zebra", "okapi", "violin", "glacier", "invoice", "comet", "harbour", "saffron"]
    for number in range(320):
        table.put(f"new-{number}", f"{words[number % 8]} " * 12 + str(number))
    before = load_profile(tmp_path).guard.table.copy()
    assert "pass --new-anchors" in str(sync(tmp_path, table))
    assert (load_profile(tmp_path).guard.table == before).all()
    assert "counts as a refit" in str(sync(tmp_path, table, new_anchors=True))
    after = load_profile(tmp_path).guard.table
    assert after.shape == before.shape and (after != before).any()


def test_an_open_copy_stops_answering_when_a_refit_would_send_more(copied, table):
    client = Client.open(copied, store=table)
    before = client.search(QUERIES[0])
    queryveil.fit(table, out=copied, keep="none")
    table.asked = 0
    for _ in range(2):
        with pytest.raises(ProfileError, match=r"does not follow.*asks the store"):
            client.search(QUERIES[0])
    assert table.asked == 0 and client.reload_refused
    queryveil.fit(table, out=copied, keep="all")
    assert client.search(QUERIES[0]) == before and not client.reload_refused


def test_an_open_live_client_keeps_its_guard_when_a_refit_would_send_more(table, tiny_model, tmp_path):
    queryveil.fit(table, tiny_model, tmp_path, bits=1, fetch=40)
    client = Client.open(tmp_path, store=table)
    before = client.protect(QUERIES)
    queryveil.fit(table, out=tmp_path, guard="none")
    with pytest.warns(QueryveilWarning, match="keeps its old profile.*weaker"):
        assert (client.protect(QUERIES) == before).all()
    with warnings.catch_warnings(action="error"):
        assert client.search(QUERIES[0])


@pytest.mark.parametrize("fault", ["one failed reload", "no folder"])
def test_a_client_that_cannot_follow_stops_answering_and_tries_again(copied, table, monkeypatch, fault):
    client, (_, gone) = Client.open(copied), change(table)
    sync(copied, table, rebuild=True)
    with monkeypatch.context() as patch:
        if fault == "no folder":
            copied.rename(copied.with_name("moved"))
        else:
            patch.setattr(CopyProfile, "restore", lambda *_: Path("/dev/full").write_text("x"))
        for _ in range(2):
            with pytest.raises(ProfileError):
                client.search(QUERIES[0])
    if fault == "no folder":
        copied.with_name("moved").rename(copied)
    assert {"new", gone} & {hit.id for hit in client.search(QUERIES[2], 100)} == {"new"}


def test_what_counts_as_a_looser_profile(profile_dir, copy_dir):
    anchors, copy = load_profile(profile_dir), load_profile(copy_dir)

    def filtered(profile, **conditions):
        return replace(profile, store=replace(profile.store, filter=conditions))

    narrow = type(anchors.guard)(anchors.guard.table[:4], anchors.guard.router)
    guards = [narrow, anchors.guard, GaussianGuard(0.5), GaussianGuard(0.1), NoGuard()]
    by_guard = [copy, *(replace(anchors, guard=guard) for guard in guards)]
    by_filter = [filtered(copy, a=1, b=2), filtered(copy, a=1), filtered(copy, a=[1, 2]), copy]
    for strictest_first in (by_guard, by_filter, [anchors, replace(anchors, withholding=None)]):
        for i, old in enumerate(strictest_first):
            assert [bool(old.downgrade_to(new)) for new in strictest_first] == [
                j > i for j in range(len(strictest_first))
            ]


def test_serve_syncs_on_a_clock(sample, tiny_encoder, tiny_model, tmp_path):
    rows = replace(sample.rows, vectors=tiny_encoder.encode(sample.rows.texts))
    queryveil.index(rows, tmp_path / "store")
    queryveil.fit(tmp_path / "store", tiny_model, tmp_path / "profile", keep="all")
    queryveil.index(rows.take(range(1, 300)), tmp_path / "store")
    with serving(tmp_path / "profile", "--sync-every", 600) as server:
        for _ in range(600):
            hits = httpx.post(f"{server.url}/search", json={"query": rows.texts[0]}, trust_env=False).json()[
                "hits"
            ]
            if hits[0]["id"] != rows.ids[0]:
                break
            time.sleep(0.2)
    assert rows.ids[0] not in [hit["id"] for hit in hits]
