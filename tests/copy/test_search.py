"""`fit --keep`, and searching what it wrote."""

import json
import shutil
import sys
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import queryveil
from queryveil import Client, InputError, ProfileError, QueryveilWarning
from queryveil.copy.segments.directory import size_of
from queryveil.core.similarity import nearest
from queryveil.snapshot import Snapshot
from tests.network import run_watched
from tests.stores.data import KINDS

QUERY = "my big toe is swollen from gout"


def test_a_copy_ranks_as_the_store_would(copy_dir, sample, encoder):
    queries = [entry["title"] for entry in sample.rows.metadata[::10]]
    with Client.open(copy_dir) as client:
        pages = client.search_many(queries, rank="vector")
        hits = client.search(QUERY, 100)
        assert client.search(QUERY, 3) == hits[:3]
        assert client.search(encoder.encode([QUERY])[0])[0].id == "gout"
        assert client.search("the of and") and client.search_many([]) == []
        assert client.explain(QUERY).request is None
        with pytest.raises(InputError, match="no vector to send"):
            client.protect([QUERY])
        with pytest.raises(InputError, match=r"downloads nothing.*--cross-encoder"):
            client.search(QUERY, rank="cross-encoder")
    exact = [{sample.rows.ids[i] for i in row} for row in sample.nearest(encoder.encode(queries), 10)]
    assert (
        np.mean([len(ids & {hit.id for hit in page}) for ids, page in zip(exact, pages, strict=True)]) > 9.5
    )
    gout = sample.rows.ids.index("gout")
    assert (hits[0].id, hits[0].text, hits[0].metadata) == (
        "gout",
        sample.rows.texts[gout],
        sample.rows.metadata[gout],
    )


def test_only_its_owner_can_read_a_copy(copy_dir):
    modes = {path.stat().st_mode & 0o777 for path in [copy_dir / "copy", *(copy_dir / "copy").rglob("*")]}
    assert modes == {0o600, 0o700}


SEARCH = """
import shutil, sys, queryveil
folder = sys.argv[1]
print(queryveil.Client.open(folder).search("gout in the big toe")[0].id)
print(sorted({"torch", "scipy", "lancedb"} & set(sys.modules)))
shutil.rmtree(f"{folder}/copy")
try:
    queryveil.Client.open(folder).search("gout in the big toe")
except queryveil.ProfileError as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs LD_PRELOAD")
def test_a_search_makes_no_connection_even_when_the_copy_is_gone(postgres, name, sample, tmp_path):
    queryveil.index(sample.rows, postgres.url, collection=name)
    queryveil.fit(postgres.url, out=tmp_path / "profile", collection=name, keep="all")
    output, connections = run_watched([sys.executable, "-c", SEARCH, tmp_path / "profile"], tmp_path)
    assert output.splitlines()[:2] == ["gout", "[]"]
    assert "missing or damaged" in output
    assert connections == set()


def test_any_damaged_file_is_refused_and_the_store_is_not_asked(copied, table):
    table.asked = 0
    for path in (copied / "copy").rglob("[!.]*"):
        if path.is_file() and (content := path.read_bytes()):
            path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
            with pytest.raises(ProfileError, match=r"damaged.*sync --rebuild"):
                Client.open(copied, store=table).search(QUERY)
            path.write_bytes(content)
    assert table.asked == 0
    path.write_bytes(b"")
    assert queryveil.sync(copied, table, rebuild=True).added is None
    assert Client.open(copied).search(QUERY)


@pytest.mark.parametrize("kind", KINDS)
def test_every_store_is_copied_under_its_filter(
    stores, kind, name, sample, tiny_encoder, tiny_model, tmp_path
):
    rows = sample.rows.take(range(60))
    rows = replace(
        rows, metadata=[{"tenant": "ab"[i % 2]} for i in range(60)], vectors=tiny_encoder.encode(rows.texts)
    )
    url = stores.url(kind, dimension=32)
    metric = "dot" if kind == "qdrant" else "cosine"  # its in-process engine rescales vectors as it searches
    queryveil.index(rows, url, collection=name, metric=metric)
    report = queryveil.fit(url, tiny_model, tmp_path, collection=name, keep="all", filter={"tenant": "a"})
    assert (report.guard, report.bits, report.bytes_per_search) == ("copy", 0, 0)
    assert {hit.id for hit in Client.open(tmp_path).search(QUERY, 100)} == set(rows.ids[::2])
    assert queryveil.check(tmp_path).ok
    queryveil.index(rows.take(range(4, 60)), url, collection=name, metric=metric)
    assert not queryveil.check(tmp_path).ok
    synced = queryveil.sync(tmp_path)
    assert (synced.added, synced.changed, synced.removed) == (0, 0, 2)


@pytest.mark.parametrize("metric", ["dot", "l2"])
def test_a_copy_keeps_the_stores_metric(metric, sample, tiny_encoder, tiny_model, tmp_path):
    vectors = tiny_encoder.encode(sample.rows.texts) * np.linspace(0.5, 2, 300, dtype=np.float32)[:, None]
    queryveil.fit(Snapshot(replace(sample.rows, vectors=vectors), metric), tiny_model, tmp_path, keep="all")
    exact = nearest(tiny_encoder.encode([QUERY]), vectors, metric, 10)[0]
    found = {hit.id for hit in Client.open(tmp_path).search(QUERY, rank="vector")}
    assert len(found & {sample.rows.ids[i] for i in exact}) >= 9


def test_a_copy_of_another_models_store_is_searched_through_the_alignment(
    sample, tiny_encoder, tiny_model, tmp_path
):
    turn, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(48, 32)))
    vectors = (tiny_encoder.encode(sample.rows.texts) @ turn.T).astype(np.float32)
    queryveil.fit(
        Snapshot(replace(sample.rows, vectors=vectors)), tiny_model, tmp_path, keep="all", align="linear"
    )
    assert Client.open(tmp_path).search(sample.rows.texts[7], rank="vector")[0].id == sample.rows.ids[7]


def test_a_store_with_no_scan_and_no_vectors_is_copied_by_searching(table, tiny_model, tmp_path):
    bare = SimpleNamespace(search=lambda *asked: [row | {"vector": None} for row in table.search(*asked)])
    assert "may not be all" in str(queryveil.fit(bare, tiny_model, tmp_path, keep="all"))
    id_, row = next(iter(table.rows.items()))
    assert Client.open(tmp_path).search(row["text"], rank="vector")[0].id == id_


def test_words_find_a_far_row_and_a_rare_value_gives_k_hits(table, tiny_model, tmp_path):
    for number in range(1200):
        table.put(f"leaflet-{number}", f"leaflet HXV{number}", {"shelf": number % 400})
    table.put("far", "zebra " * 30 + "QZ7719", {"when": np.datetime64("2024-05-01").item()})
    queryveil.fit(table, tiny_model, tmp_path, keep="all")
    client = Client.open(tmp_path)
    assert client.search("leaflet about QZ7719")[0].metadata == {"when": "2024-05-01"}
    assert {hit.id for hit in client.search(QUERY, 3, where={"shelf": 7})} == {
        f"leaflet-{n}" for n in (7, 407, 807)
    }
    with pytest.warns(QueryveilWarning, match="fewer than 3"):
        assert client.search(QUERY, 3, where={"shelf": -1}) == []


def test_a_cross_encoder_in_the_profile_ranks_a_copy(table, tiny_model, tmp_path):
    queryveil.fit(
        table, tiny_model, tmp_path, keep="all", cross_encoder="cross-encoder/ms-marco-MiniLM-L6-v2"
    )
    client = Client.open(tmp_path)
    read, plain = client.search(QUERY, rank="cross-encoder"), client.search(QUERY)
    assert {hit.id for hit in read} == {hit.id for hit in plain}
    assert read[0].score > plain[0].score


def test_a_copy_that_is_too_old_is_refused_until_it_is_synced(copied, table, monkeypatch):
    client = Client.open(copied, max_age=3600)
    assert client.search(QUERY)
    later = time.time() + 7200
    monkeypatch.setattr(time, "time", lambda: later)
    with pytest.raises(ProfileError, match=r"too old.*max_age is 60 minutes.*sync"):
        client.search(QUERY)
    queryveil.sync(copied, table)
    assert client.search(QUERY)


def test_the_commands_work_with_the_store_gone(sample_store, tmp_path, run_cli):
    store, profile, queries = tmp_path / "store", tmp_path / "profile", tmp_path / "queries.txt"
    shutil.copytree(sample_store, store)
    queries.write_text(QUERY)
    said = " ".join(run_cli("fit", "--store", store, "--out", profile, "--verbose").stdout.split())
    for words in ("Sends: nothing", "all 300 rows", "outside the store's access control", "licence"):
        assert words in said
    evaluate = ("eval", "--profile", profile, "--queries", queries, "--json")
    assert json.loads(run_cli(*evaluate).stdout).items() >= {"baseline": "store", "recall": 1}.items()
    shutil.rmtree(store)
    assert json.loads(run_cli(*evaluate).stdout)["baseline"] == "copy"
    assert "gout" in run_cli("search", "--profile", profile, QUERY).stdout.split()[1]
    assert run_cli("sync", "--profile", profile).exit_code == 2
    assert run_cli("search", "--profile", profile, QUERY).exit_code == 0


def test_part_of_a_store_holds_its_subject_within_its_size(sample, sample_store, copy_dir, tmp_path):
    def size(folder):
        return size_of(folder) - sum(path.stat().st_size for path in folder.glob("encoder-*"))

    topic = sample.rows.metadata[sample.rows.ids.index("gout")]["topic"]
    texts = [entry["title"] for entry in sample.rows.metadata if entry["topic"] == topic]
    limit = size(copy_dir) // 2
    report = queryveil.fit(sample_store, out=tmp_path, keep=f"{limit / 1000} kB", texts=texts)
    assert 0.9 * limit < size(tmp_path) <= limit
    assert f"{len(texts) // 5} of them that it was not chosen by" in str(report)
    assert "another subject will find little" in str(report)
    assert Client.open(tmp_path).search(QUERY)[0].id == "gout"
    assert queryveil.sync(tmp_path).removed <= 2 and size(tmp_path) <= limit


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"keep": "most"}, "all, none, or a size"),
        ({"keep": "0MB", "texts": ["gout"]}, "all, none, or a size"),
        ({"keep": "5MB"}, "needs --texts"),
        ({"keep": 900, "texts": ["gout"]}, "must be above"),
        ({"keep": "3kB", "texts": ["gout"]}, "no room"),
        ({"keep": "none", "guard": "copy"}, "guard must be one of"),
        ({"max_age": "soon"}, "never, zero or more seconds"),
        ({"max_age": 0}, "--max-age never"),
    ],
)
def test_an_unusable_keep_is_named_and_writes_nothing(table, tiny_model, tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        queryveil.fit(table, tiny_model, tmp_path / "profile", **options)
    assert not (tmp_path / "profile").exists()


def test_a_refit_keeps_copying_until_told_not_to(copied, table, tiny_model):
    with pytest.warns(QueryveilWarning, match="is ignored"):
        assert queryveil.fit(table, out=copied, guard="gaussian", bits=3).guard == "copy"
    assert len(list((copied / "copy").iterdir())) == 2
    report = queryveil.fit(table, out=copied, keep="none")
    assert report.guard == "anchor" and not (copied / "copy").exists()
    assert "--keep all takes about" in str(report)
