"""A large copy's cells, with the size from which a copy has them set low."""

import shutil

import numpy as np
import pytest

import queryveil
from queryveil import Client, ProfileError, sync
from queryveil.copy.index import scanning
from queryveil.copy.index.vectors import VectorIndex
from queryveil.copy.segments import writing
from queryveil.copy.segments.cells import SegmentRows, sort_into_cells
from queryveil.copy.segments.codec import Codec
from queryveil.core.keys import Key
from queryveil.core.similarity import nearest
from tests.copy.index.test_indexes import NO_ROWS, clustered

QUERIES = ["gout in the big toe", "a cough that will not go", "okapi sightings"]


@pytest.fixture(autouse=True)
def _few_rows_are_many(monkeypatch):
    for module in (scanning, writing):
        monkeypatch.setattr(module, "FEWEST_ROWS", 100)
    monkeypatch.setattr(scanning, "_SHARE_PROBED", 0.02)
    monkeypatch.setattr("queryveil.copy.index.vectors._NUMBERS_DECODED", 0)


def segments_of(codes, numbers):
    return [
        SegmentRows(lambda some=some: codes["digits"][some], some, np.ones(len(some), bool), None)
        for some in numbers
    ]


def indexes(rows, metric):
    codec, numbers = Codec.for_vectors(rows), np.arange(len(rows))
    codes = codec.encode(rows)
    cells = sort_into_cells(segments_of(codes, [numbers]))[0]
    segments, live = [codes.view(np.uint8).reshape(len(rows), -1)], np.ones(len(rows), bool)
    return (VectorIndex(segments, live, numbers, codec, metric, each) for each in (cells, None))


@pytest.mark.parametrize("faiss", [True, False])
@pytest.mark.parametrize(
    ("metric", "dimension", "lean"), [("cosine", 384, 0), ("cosine", 384, 2), ("l2", 300, 0)]
)
def test_the_near_cells_hold_the_nearest_rows_and_a_filter_ignores_them(
    metric, dimension, lean, faiss, monkeypatch
):
    if not faiss:
        monkeypatch.setattr(scanning, "load_faiss", lambda: None)
    queries, rows = clustered(dimension, lean)
    (in_cells, flat), allowed = indexes(rows, metric), np.arange(len(rows)) % 3 == 0
    found = [in_cells.nearest(query, 50, None, NO_ROWS)[0] for query in queries]
    exact = nearest(queries, rows, metric, 10)
    assert np.mean([len({*a} & {*b}) for a, b in zip(exact, found, strict=True)]) >= 9.5
    for query in queries:
        np.testing.assert_equal(*(each.nearest(query, 50, allowed, NO_ROWS) for each in (in_cells, flat)))
    assert len(in_cells.nearest(queries[0], 700, None, NO_ROWS)[0]) == 700  # more than the near cells hold


def test_cells_do_not_depend_on_how_the_rows_lie():
    rows = clustered(384)[1]
    codes, shuffled = Codec.for_vectors(rows).encode(rows), np.random.default_rng(0).permutation(len(rows))
    one = sort_into_cells(segments_of(codes, [np.arange(len(rows))]))[0]
    three = sort_into_cells(segments_of(codes, np.array_split(shuffled, 3)))
    assert len(set(one)) > 100 and np.concatenate(list(three.values())).tolist() == one[shuffled].tolist()


def cell_files(folder):
    return {path.name for path in (folder / "copy").glob("*.cells")}


def test_cells_follow_a_copy_as_it_changes_grows_and_shrinks(table, tiny_model, tmp_path):
    queryveil.fit(table, tiny_model, tmp_path)
    client, first = Client.open(tmp_path), cell_files(tmp_path)
    table.put("new", "okapi sightings")
    sync(tmp_path, table)
    assert len(first) == 1 and first < cell_files(tmp_path)
    assert client.search("okapi sightings", 1, rank="vector")[0].id == "new"
    for number in range(300):
        table.put(f"more-{number}", f"leaflet {number}")
    sync(tmp_path, table), sync(tmp_path, table)
    assert cell_files(tmp_path) and not first & cell_files(tmp_path)
    assert client.search("leaflet 7", 1, rank="vector")[0].text.startswith("leaflet")
    table.rows = dict(list(table.rows.items())[:50])
    sync(tmp_path, table, force=True), sync(tmp_path, table)
    assert not cell_files(tmp_path) and len(client.search("gout")) == 10


def test_cells_are_encrypted_and_checked_with_the_rest(table, tiny_model, tmp_path):
    queryveil.fit(table, tiny_model, plain := tmp_path / "plain")
    queryveil.change_key(sealed := shutil.copytree(plain, tmp_path / "sealed"), key := Key.new())
    client = Client.open(sealed, key=key)
    assert client.search_many(QUERIES) == Client.open(plain).search_many(QUERIES)
    (file,) = (sealed / "copy").glob("*.cells")
    assert b"\x28\xb5\x2f\xfd" not in file.read_bytes()  # with which zstd begins
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(ProfileError, match="damaged"):
        client.search("gout")


def test_codes_that_are_left_in_their_files_give_the_same_hits(copied, table, monkeypatch):
    table.put("new", "okapi sightings")
    sync(copied, table)
    held = Client.open(copied).search_many(QUERIES, diversity=0.3)
    monkeypatch.setattr("queryveil.copy.index.candidates._CODES_HELD", 0)
    assert Client.open(copied).search_many(QUERIES, diversity=0.3) == held


def test_a_spoiled_file_among_many_stops_every_later_search(table, tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "MOST_ROWS", 20)
    queryveil.fit(table, tiny_model, tmp_path)
    client, outcomes = Client.open(tmp_path), []
    max((tmp_path / "copy").glob("*.cells")).unlink()
    for _ in range(6):
        try:
            outcomes.append(bool(client.search("gout")))
        except ProfileError:
            outcomes.append(False)
    assert not any(outcomes[1:])


def test_a_store_too_large_to_hold_gets_its_recall_without_a_search(
    tiny_store, tiny_model, tmp_path, monkeypatch
):
    whole = queryveil.fit(tiny_store, tiny_model, tmp_path / "whole", precision="float32")
    monkeypatch.setattr("queryveil.fitting.context.MOST_ROWS", len(tiny_store) // 2)
    monkeypatch.setattr(type(tiny_store), "search", lambda *_: pytest.fail("the store was searched"))
    sampled = queryveil.fit(tiny_store, tiny_model, tmp_path / "sampled", precision="float32")
    assert sampled.recall == pytest.approx(whole.recall, abs=0.03) and "of the store's top 10" in str(sampled)
