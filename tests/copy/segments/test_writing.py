"""A sync that works in step with the change: its writes, its merges, and all that can interrupt it."""

import errno
import itertools
import os
import random
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest

import queryveil
from queryveil import Client, ProfileError, sync
from queryveil.copy.index import words
from queryveil.copy.segments import segment, writing
from queryveil.copy.segments.directory import size_of
from queryveil.copy.segments.merging import Candidate, to_merge
from queryveil.core.words import RULES
from queryveil.modes import load_profile

QUERIES = ["gout in the big toe", "a cough that will not go", "zebra crossing rules", "okapi sightings"]
DAY = 86_400


def pages(folder):
    return (folder if isinstance(folder, Client) else Client.open(folder)).search_many(QUERIES, 30)


def contents(folder):
    return {path.name: path.read_bytes() for path in (folder / "copy").iterdir()}


def edit(table, count, text="okapi sightings"):
    for number, id_ in enumerate(list(table.rows)[:count]):
        table.put(id_, f"{text} {number}")


def test_one_changed_row_writes_little_of_the_copy(copied, table):
    before = contents(copied)
    edit(table, 1)
    sync(copied, table)
    written = [content for name, content in contents(copied).items() if before.get(name) != content]
    assert sum(map(len, written)) < sum(map(len, before.values())) / 25  # of only 150 rows


def test_many_small_syncs_leave_a_fresh_copys_hits_and_about_its_size(copied, table, tiny_model, tmp_path):
    client, rng, texts = Client.open(copied), random.Random(0), [row["text"] for row in table.rows.values()]
    for number in range(30):
        id_ = rng.choice(list(table.rows))
        if number % 3:
            table.put(id_ if number % 3 == 1 else f"new-{number}", rng.choice(texts), {"step": number})
        else:
            del table.rows[id_]
        sync(copied, table)
        assert len(load_profile(copied).directory.open().segments) <= 4
    sync(copied, table)
    queryveil.fit(table, tiny_model, tmp_path / "fresh")
    fresh, recent = Client.open(tmp_path / "fresh"), {"step": {"$gt": 10}}
    assert pages(client) == pages(fresh)
    assert client.search_many(QUERIES, 5, where=recent) == fresh.search_many(QUERIES, 5, where=recent)
    assert size_of(copied / "copy") < 1.3 * size_of(tmp_path / "fresh" / "copy")


def test_a_thousand_changes_keep_few_segments_and_write_each_row_few_times():
    sizes, written = [50_000], 0
    for _ in range(1000):
        merged = to_merge([Candidate(size, size, 700 * size, False) for size in sizes], 1)
        new = 1 + sum(sizes[at] for at in merged)
        sizes, written = [*(size for at, size in enumerate(sizes) if at not in merged), new], written + new
        assert len(sizes) <= 6
    assert sizes[0] == 50_000 and written < 20 * 1000


def test_a_store_of_several_segments_gives_the_hits_of_one(copied, table, tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "MOST_ROWS", 40)
    queryveil.fit(table, tiny_model, tmp_path / "split")
    assert len(contents(tmp_path / "split")) == 5
    assert pages(tmp_path / "split") == pages(copied)


def test_a_removed_rows_bytes_are_gone_within_thirty_days(table, tiny_model, tmp_path, monkeypatch):
    for number in range(12):  # too few to cause a merge
        table.put(f"case-{number}", f"Sealed file on quillfeather, page {number}.", {"of": "quillfeather"})
    queryveil.fit(table, tiny_model, tmp_path)
    (first,) = (tmp_path / "copy").glob("*.segment")
    table.rows = {id_: row for id_, row in table.rows.items() if not id_.startswith("case-")}
    sync(tmp_path, table)
    assert first.exists() and "case" not in Client.open(tmp_path).search("quillfeather")[0].id
    later = time.time() + 15 * DAY
    monkeypatch.setattr(time, "time", lambda: later)
    sync(tmp_path, table)
    (left,) = load_profile(tmp_path).directory.open().segments
    records = list(left.records())
    assert len(contents(tmp_path)) == 2 and {record.id for record in records} == set(table.rows)
    assert left.content() == segment.pack_segment(records, RULES)  # so it owes nothing to another row


@pytest.mark.parametrize("changed", [1, 60], ids=["small", "merge"])
def test_a_mirror_gives_the_old_rows_or_the_new_in_whatever_order_it_is_filled(
    copied, table, tmp_path, changed
):
    edit(table, 2, "earlier")
    sync(copied, table)
    start, old = shutil.copytree(copied, tmp_path / "start"), pages(copied)
    edit(table, changed)
    sync(copied, table)
    before, after, new = contents(start), contents(copied), pages(copied)
    steps = [name for name in before | after if before.get(name) != after.get(name)]
    for number, order in enumerate(itertools.permutations(steps)):
        mirror = shutil.copytree(start, tmp_path / f"mirror-{number}")
        client = Client.open(mirror)
        for name in order:
            if name in after:
                (mirror / "copy" / ".arriving").write_bytes(after[name])
                (mirror / "copy" / ".arriving").replace(mirror / "copy" / name)
            else:
                (mirror / "copy" / name).unlink()
            assert pages(client) in (old, new) and pages(mirror) in (old, new)
        assert pages(client) == new != old


def test_a_mirror_that_stays_incomplete_stops_answering(copied, table, tmp_path, monkeypatch):
    mirror = shutil.copytree(copied, tmp_path / "mirror")
    client, old = Client.open(mirror), pages(copied)
    edit(table, 1)
    sync(copied, table)
    shutil.copy(next((copied / "copy").glob("*.commit")), mirror / "copy")
    assert pages(client) == old
    later = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: later)
    for reader in (client, mirror):
        with pytest.raises(ProfileError, match="has not arrived"):
            pages(reader)
    shutil.copytree(copied, mirror, dirs_exist_ok=True)
    assert pages(client) == pages(copied)


def test_where_a_commit_was_written_a_missing_segment_is_damage(copied, table):
    client, before = Client.open(copied), contents(copied)
    edit(table, 1)
    sync(copied, table)
    (new,) = contents(copied).keys() - before.keys()
    (copied / "copy" / new).unlink()
    for reader in (client, copied):
        with pytest.raises(ProfileError, match="sync --rebuild"):
            pages(reader)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
@pytest.mark.parametrize("fault", ["kill", "full disk"])
def test_a_merge_that_is_stopped_at_any_step_loses_nothing(copied, table, tmp_path, fault):
    old = pages(copied)
    edit(table, 60)
    sync(done := shutil.copytree(copied, tmp_path / "done"), table)
    new, outcomes = pages(done), []

    def stop_at(step, folder):
        steps = itertools.count()

        def hook(event, arguments):
            writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
            if (writes or event in ("os.rename", "os.remove", "os.chmod")) and next(steps) == step:
                if fault == "kill":
                    os.kill(os.getpid(), signal.SIGKILL)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        sys.addaudithook(hook)
        try:
            sync(folder, table)
            os._exit(0 if next(steps) <= step else 1)
        except ProfileError:
            os._exit(2)
        finally:
            os._exit(3)

    for step in itertools.count():
        folder = shutil.copytree(copied, tmp_path / f"step-{step}")
        status = os.waitstatus_to_exitcode(os.waitpid(os.fork() or stop_at(step, folder), 0)[1])
        assert status != 3
        outcomes.append([old, new].index(pages(folder)))
        if step % 4 == 0:
            sync(folder, table), sync(folder, table)
            assert pages(folder) == new and len(contents(folder)) == 2
        if status == 0:
            break
    assert set(outcomes) == {0, 1} and len(outcomes) > 8


@pytest.mark.parametrize("other", ["format", "rules"])
def test_a_word_index_of_another_kind_is_made_again(copied, table, tiny_model, tmp_path, monkeypatch, other):
    with monkeypatch.context() as patch:
        patch.setattr(words.Postings, "pack", lambda _: {"words.future": b"unreadable"})
        patch.setattr(segment.Segment, "is_indexed_by", lambda *_: False)  # `fit` searches what it wrote
        patch.setattr(*((segment, "INDEX_FORMAT") if other == "format" else (writing, "RULES")), 99)
        queryveil.fit(table, tiny_model, folder := tmp_path / "other")
    assert pages(folder) == pages(copied)
    sync(folder, table), sync(folder, table)
    assert b"words.future" not in b"".join(contents(folder).values()) and pages(folder) == pages(copied)


def test_files_that_a_reader_holds_are_deleted_later(copied, table, monkeypatch):
    unlink, before = Path.unlink, set(copied.rglob("*"))

    def as_on_windows(path, **options):
        if path in before:
            raise PermissionError(errno.EACCES, "the file is in use")
        unlink(path, **options)

    edit(table, 1)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", as_on_windows)
        sync(copied, table, rebuild=True), sync(copied, table)
    assert len(contents(copied)) == 4 and Client.open(copied).search(QUERIES[3])[0].text.startswith("okapi")
    sync(copied, table)
    assert len(contents(copied)) == 2


def test_under_a_scope_hits_and_scores_are_those_of_a_copy_of_its_rows_alone(table, tiny_model, tmp_path):
    texts = [row["text"] for row in table.rows.values()]
    table.rows.clear()
    for number, text in enumerate(texts):
        table.put(f"ours-{number}", text, {"tenant": "acme", "shelf": number % 2})
    queryveil.fit(table, tiny_model, tmp_path, precision="float32")
    scoped = Client.open(tmp_path).scoped({"tenant": "acme"})

    def seen():
        found = [scoped.search_many(QUERIES, 50, where=where) for where in (None, {"shelf": 1})]
        return [(hit, hit.similarity) for each in found for page in each for hit in page]

    alone = seen()
    for number in range(900):
        table.put(f"theirs-{number}", f"{QUERIES[number % 4]} {number}", {"tenant": "globex"})
    sync(tmp_path, table)
    assert seen() == alone
