"""The embedded store, past what the tests of every store cover, and how a path chooses its store."""

import json
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import apsw
import numpy as np
import pytest

from queryveil import StoreError, index
from queryveil.stores.faults import TransientStoreError
from tests.stores.data import contents, make_rows, reading, scanned, stored

ROWS = make_rows(30)


@pytest.fixture
def path(tmp_path):
    index(ROWS, tmp_path / "notes.db")
    return str(tmp_path / "notes.db")


def sql(path, statement, parameters=()):
    """With the standard library's SQLite, which has not loaded sqlite-vec."""
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement, parameters).fetchall()


def versions(backend):
    return dict(pair for batch in backend.versions() for pair in batch)


@pytest.mark.parametrize("name", ["a.db", "new/folder/a.sqlite", "A b?#%.DB"])
def test_the_store_is_one_file(tmp_path, name):
    index(ROWS, tmp_path / name)
    assert [each for each in tmp_path.rglob("*") if each.is_file()] == [tmp_path / name]
    assert stored(str(tmp_path / name), "documents") == contents(ROWS)


def test_a_lancedb_folder_may_end_in_db(tmp_path):
    index(ROWS, tmp_path / "folder")
    folder = (tmp_path / "folder").rename(tmp_path / "notes.db")
    assert stored(str(folder), "documents") == contents(ROWS)
    index(ROWS.take(range(3)), folder)
    assert (folder / "documents.lance").is_dir()
    assert len(stored(str(folder), "documents")) == 3


def test_a_file_that_is_missing_or_no_database_is_named_and_left_alone(tmp_path):
    with pytest.raises(StoreError, match="no such file"):
        stored(str(tmp_path / "absent.db"), "documents")
    assert not list(tmp_path.iterdir())
    (tmp_path / "Thumbs.db").write_text("Not a database. " * 100)
    with pytest.raises(StoreError, match="not an SQLite database"):
        index(ROWS, tmp_path / "Thumbs.db")
    assert (tmp_path / "Thumbs.db").read_text() == "Not a database. " * 100


def test_a_look_up_does_not_read_the_whole_table(path, monkeypatch):
    steps = []

    def count_steps(connection):
        connection.trace_v2(apsw.SQLITE_TRACE_PROFILE, lambda event: steps.append(event["stmt_status"]))

    with reading(path) as backend:
        backend.ping()
        monkeypatch.setattr(apsw, "connection_hooks", [count_steps])
        assert backend.get(["row-3", "row-20"]).ids in (["row-3", "row-20"], ["row-20", "row-3"])
    assert steps and max(each["SQLITE_STMTSTATUS_FULLSCAN_STEP"] for each in steps) < len(ROWS) / 2


def test_a_version_follows_any_edit_and_nothing_else(path):
    with reading(path) as backend:
        before = versions(backend)
        edits = ["text = 'new'", "metadata = '{}'", "vector = zeroblob(64)", "id = id"]
        for row, edit in enumerate(edits):
            sql(path, f"UPDATE documents SET {edit} WHERE id = 'row-{row}'")
        sql(path, "DELETE FROM documents WHERE id = 'row-9'")
        sql(path, "VACUUM")
        after, rows = versions(backend), scanned(backend)
    assert {id_ for id_ in before if after.get(id_) != before[id_]} == {f"row-{i}" for i in (0, 1, 2, 9)}
    assert dict(zip(rows.ids, rows.versions, strict=True)) == after


def test_metadata_that_reads_as_two_values_is_given_to_no_other_row(path):
    sql(path, """UPDATE documents SET metadata = '{"a": 1}, {"b": 2}' WHERE id = 'row-0'""")
    assert stored(path, "documents") == contents(ROWS) | {"row-0": (ROWS.texts[0], {})}


@pytest.mark.parametrize("kind", ["sqlite", "lance"])
def test_a_look_up_obeys_the_filter(stores, kind, name):
    rows = replace(ROWS, ids=["it's", *ROWS.ids[1:]])
    index(rows, stores.url(kind), collection=name)
    with reading(stores.url(kind), name, filter={"even": True}) as backend:
        assert contents(backend.get([*rows.ids[:25], "absent"])) == contents(rows.take(range(0, 25, 2)))
        assert len(backend.get([])) == 0


def test_lancedb_looks_up_numbers_and_rows_with_no_id(tmp_path):
    import lancedb

    records = [{"id": id_, "text": f"about {id_}", "vector": [1.0, 2.0]} for id_ in (7, 8, None)]
    lancedb.connect(tmp_path).create_table("documents", records)
    with reading(str(tmp_path)) as backend:
        seven, _, made = scanned(backend).ids
        assert backend.get([seven, made, "007", "x"]).ids == [seven, made]


def test_a_scan_lets_a_writer_in_and_misses_no_row_that_stayed(path, monkeypatch):
    monkeypatch.setattr("queryveil.stores.sqlite.reader._BATCH", 10)
    with reading(path) as backend:
        batches = backend.scan()
        first = next(batches)
        index(replace(ROWS, texts=[f"{text}!" for text in ROWS.texts]).take(range(5, 30)), path, update=True)
        assert [id_ for batch in [first, *batches] for id_ in batch.ids] == ROWS.ids

        batches = backend.scan()
        next(batches)
        index(ROWS, path, metric="dot")
        with pytest.raises(StoreError, match="replaced"):
            list(batches)


def test_index_keeps_what_else_is_in_the_file(path):
    sql(path, "CREATE TABLE mine (x)")
    sql(path, "CREATE INDEX by_text ON documents (text)")
    for collection, cause in [("mine", "not made by queryveil"), ("Documents", "already exists")]:
        with pytest.raises(StoreError, match=cause):
            index(ROWS.take([0]), path, collection=collection)
    assert stored(path, "documents") == contents(ROWS)
    index(ROWS.take([0]), path, metric="l2")
    assert {("mine",), ("by_text",)} <= set(sql(path, "SELECT name FROM sqlite_master"))


@pytest.mark.parametrize("kind", ["sqlite", "lance"])
def test_index_keeps_a_column_and_an_index_that_the_user_added(stores, kind, name):
    index(ROWS, url := stores.url(kind), collection=name)
    if kind == "sqlite":
        sql(url, f"ALTER TABLE {name} ADD COLUMN owner TEXT")
        sql(url, f"UPDATE {name} SET owner = 'me'")
    else:
        import lancedb

        table = lancedb.connect(url).open_table(name)
        table.add_columns({"owner": "nullif('me', text)"})
        table.create_index("id", config=lancedb.index.BTree())
    new = replace(make_rows(2, word="new"), ids=["row-0", "added"])
    index(new, url, collection=name)
    owners = {id_: (text, metadata["owner"]) for id_, (text, metadata) in stored(url, name).items()}
    assert owners == {"row-0": (new.texts[0], "me"), "added": (new.texts[1], None)}
    assert kind == "sqlite" or lancedb.connect(url).open_table(name).list_indices()
    with pytest.raises(StoreError, match=r"'owner'.*would lose"):
        index(new, url, collection=name, metric="l2")


def test_a_removed_row_leaves_no_trace_in_the_file(path, tmp_path):
    index(ROWS.take(range(29)), path, update=True)
    assert ROWS.texts[28].encode() in (tmp_path / "notes.db").read_bytes()
    assert ROWS.texts[29].encode() not in (tmp_path / "notes.db").read_bytes()


def test_a_locked_file_is_a_fault_that_passes(path):
    with reading(path, timeout=0.05) as backend:
        with closing(apsw.Connection(path)) as other:
            other.execute("BEGIN EXCLUSIVE")
            with pytest.raises(TransientStoreError, match="another process"):
                backend.ping()
        assert backend.describe().rows == len(ROWS)


def test_a_writer_that_is_killed_leaves_the_old_rows(path, tmp_path):
    killed = (
        "import os, sqlite3, sys; c = sqlite3.connect(sys.argv[1]); c.execute('PRAGMA cache_size = 1');"
        "c.execute('UPDATE documents SET text = hex(zeroblob(50000))'); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", killed, path]).returncode == -signal.SIGKILL
    assert (tmp_path / "notes.db-journal").exists()
    assert stored(path, "documents") == contents(ROWS)


def test_langchains_table_is_read(tmp_path):
    """The statements are those of `SQLiteVec` in langchain-community."""
    path = str(tmp_path / "vec.db")
    columns = "rowid INTEGER PRIMARY KEY AUTOINCREMENT, text TEXT, metadata BLOB, text_embedding BLOB"
    sql(path, f"CREATE TABLE notes ({columns})")
    add = "INSERT INTO notes(text, metadata, text_embedding) VALUES (?,?,?)"
    for text, metadata, vector in zip(ROWS.texts, ROWS.metadata, ROWS.vectors, strict=True):
        sql(path, add, (text, json.dumps(metadata), vector.tobytes()))
    sql(path, add, ("not embedded yet", "{}", None))
    with reading(path, "notes") as backend:
        rows = scanned(backend)
        assert (rows.texts[:30], rows.metadata[:30]) == (ROWS.texts, ROWS.metadata)
        assert np.isnan(rows.vectors[30]).all()
        assert backend.search(ROWS.vectors[4], 3).ids[0] == backend.get(["5"]).ids[0] == "5"
        assert backend.describe().metric == "l2"
