import os
import shutil
import signal
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from unittest import mock

import pytest

import queryveil
from queryveil import Client, ProfileError, StoreError
from queryveil.copy.cluster.commits import Overtaken
from queryveil.copy.cluster.connection import Cluster, Unreachable
from queryveil.copy.cluster.engine import EVERYTHING
from queryveil.copy.segments.merging import PURGE_SECONDS
from tests.copy.cluster.clusters import held, log_of, served, stored, tables_at

on_postgres = pytest.mark.parametrize("engine", ["postgres"])
CHANGES = ("create", "index", "put", "delete", "drop")


def change(table, mark):
    first, second = list(table.rows)[:2]
    del table.rows[first]
    table.put(second, f"edited {mark}")
    table.put(f"new {mark}", f"added {mark}")


@contextmanager
def before_request(number, action, only=None):
    """Do something once, just before this thread's request of that number. Gives a list that says if it was done."""
    ask, numbers, done, thread = Cluster._ask, count(1), [], threading.current_thread()

    def counted(cluster, request):
        counts = threading.current_thread() is thread and not done
        if counts and (only is None or request.__reduce__()[1][0] in only) and next(numbers) == number:
            done.append(True)
            action()
        return ask(cluster, request)

    with mock.patch.object(Cluster, "_ask", counted):
        yield done


def assert_tidy(folder, table, url):
    log = log_of(folder)
    assert len(stored(folder)) == len(table.rows) and len(tables_at(url)) == 2
    assert log.cluster.engine.count(log.cluster.name, [EVERYTHING]) == [1] and not log.head().dead


def test_a_sync_writes_only_what_changed_and_old_folders_follow_it(folder, table, url, tmp_path):
    elsewhere, before = shutil.copytree(folder, tmp_path / "elsewhere"), {each.key for each in stored(folder)}
    files = {path: path.read_bytes() for path in folder.iterdir()}
    with Client.open(elsewhere) as client:
        change(table, 1)
        assert queryveil.check(elsewhere, store=table).rows.gone == 1
        report = queryveil.sync(folder, table)
        after = {each.key for each in stored(folder)}
        assert (report.added, report.changed, report.removed) == (1, 1, 1)
        assert len(after - before) == len(before - after) == 2
        assert (
            served(client) == held(table) and {path: path.read_bytes() for path in folder.iterdir()} == files
        )

        change(table, 2)
        tables = tables_at(url)
        queryveil.sync(folder, table, rebuild=True)
        assert served(client) == held(table) and tables_at(url) != tables
        change(table, 3)
        queryveil.sync(elsewhere, table)
        assert served(client) == held(table) and queryveil.check(folder, store=table).ok
    assert_tidy(folder, table, url)


@on_postgres
def test_a_copy_gives_up_all_its_rows_only_by_force(folder, table):
    rows, table.rows, table.search = table.rows, {}, lambda vector, limit: []
    with pytest.raises(StoreError, match="--force"):
        queryveil.sync(folder, table)
    with Client.open(folder) as client:
        for rebuild in (False, True):
            queryveil.sync(folder, table, force=True, rebuild=rebuild)
            assert not served(client) and not served(client, where={"tenant": "a"})
        table.rows = rows
        queryveil.sync(folder, table)
        assert served(client) == held(table)


@on_postgres
def test_a_table_that_has_lost_a_row_is_replaced_in_time(folder, table, url):
    first = tables_at(url)
    for mark, later, replaced in ((1, 0, False), (2, PURGE_SECONDS / 2, False), (3, PURGE_SECONDS + 9, True)):
        change(table, mark)
        with mock.patch("time.time", return_value=time.time() + later), Client.open(folder) as client:
            queryveil.sync(folder, table)
            assert served(client) == held(table) and (tables_at(url) != first) == replaced
    assert log_of(folder).head().deleted_since is None
    assert_tidy(folder, table, url)


@on_postgres
def test_a_sync_that_changes_very_many_rows_writes_a_new_table(folder, table, url):
    first = tables_at(url)
    change(table, 1)
    with mock.patch("queryveil.copy.cluster.writing.MOST_DEAD", 1):
        with before_request(1, lambda: 1 / 0, ["index"]), pytest.raises(ZeroDivisionError):
            queryveil.sync(folder, table)
        assert tables_at(url) == first and len(stored(folder)) == 60
        assert queryveil.sync(folder, table).changed == 1
    assert served(Client.open(folder)) == held(table) and tables_at(url) != first
    assert_tidy(folder, table, url)


@on_postgres
def test_a_rebuild_does_not_take_a_cluster_that_is_down_for_a_damaged_one(folder, table):
    with before_request(1, mock.Mock(side_effect=Unreachable("down"))), pytest.raises(Unreachable):
        queryveil.sync(folder, table, rebuild=True)


def test_a_cluster_that_goes_down_at_any_write_keeps_one_whole_state(engine, folder, table, url):
    def go_down():
        down.start()

    with Client.open(folder) as client:
        for step in count(1) if engine == "postgres" else (3, 4, 9):
            old = held(table)
            change(table, step)
            with before_request(step, go_down, CHANGES) as done, suppress(Unreachable):
                down = mock.patch.object(Cluster, "_ask", side_effect=Unreachable("down"))
                try:
                    queryveil.sync(folder, table)
                    old = held(table)
                finally:
                    down.stop()
            assert served(client) == old
            queryveil.sync(folder, table)
            assert served(client) == held(table)
            assert_tidy(folder, table, url)
            if not done:
                break
    assert step > 5


@on_postgres
@pytest.mark.parametrize("rebuild", [False, True])
def test_syncs_that_are_killed_one_after_another_lose_nothing(rebuild, folder, table, url):
    with Client.open(folder) as client:
        state = held(table)
        for step in count(1):
            change(table, step)
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                child = os.fork()
            if not child:
                try:
                    signal.alarm(60)
                    with before_request(step, lambda: os.kill(os.getpid(), signal.SIGKILL), CHANGES):
                        queryveil.sync(folder, table, rebuild=rebuild)
                    os._exit(0)
                finally:
                    os._exit(1)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            assert status in (0, -signal.SIGKILL) and served(client) in (state, held(table))
            state = served(client)
            if not status:
                break
    assert step > 4 and state == held(table)
    assert_tidy(folder, table, url)


@pytest.mark.parametrize(
    ("engine", "rebuild", "stride"),
    [("postgres", False, 1), ("postgres", True, 4), ("milvus", False, 9), ("qdrant", False, 9)],
)
def test_a_second_writer_at_any_step_of_the_first_corrupts_nothing(
    rebuild, stride, folder, table, url, tmp_path
):
    elsewhere, outcomes = shutil.copytree(folder, tmp_path / "elsewhere"), set()

    def overtake():
        change(table, f"second {step}")
        with ThreadPoolExecutor(1) as thread:
            thread.submit(queryveil.sync, elsewhere, table, rebuild=rebuild).result()

    with Client.open(folder) as client:
        for step in count(1, stride):
            change(table, step)
            with before_request(step, overtake) as done:
                try:
                    outcomes.add(type(queryveil.sync(folder, table)))
                except Overtaken:
                    outcomes.add(Overtaken)
            assert served(client) == held(table)
            if not done:
                break
    assert len(outcomes) == 2
    assert_tidy(folder, table, url)


@on_postgres
def test_a_writer_deletes_nothing_that_a_later_one_builds_on(folder, table, url, tmp_path):
    """The first removes a row, which is back by the time that the second reads the store."""
    elsewhere, rows = shutil.copytree(folder, tmp_path / "elsewhere"), dict(table.rows)
    claimed, go_on = threading.Event(), threading.Event()

    def second():
        with before_request(1, lambda: (claimed.set(), go_on.wait(30)), ["count"]):
            queryveil.sync(elsewhere, table)

    def start_the_second():
        table.rows = rows
        started.append(thread.submit(second))
        assert claimed.wait(30)

    change(table, 1)
    first, started = held(table), []
    with Client.open(folder) as client, ThreadPoolExecutor(1) as thread:
        with before_request(1, start_the_second, ["count"]):
            queryveil.sync(folder, table)
            assert served(client) == first
            go_on.set()
            started[0].result()
        assert served(client) == held(table) != first
    assert_tidy(folder, table, url)


@on_postgres
def test_a_search_that_a_sync_overtakes_gives_the_new_rows_and_no_mixture(folder, table):
    def sync():
        change(table, step)
        queryveil.sync(folder, table, rebuild=step == 2)

    with Client.open(folder) as client:
        for step in count(1):
            with before_request(step, sync) as done:
                assert served(client) == held(table)
            if not done:
                break
    assert step > 4


@on_postgres
def test_clients_see_only_whole_states_while_writers_race(folder, table, url, tmp_path):
    folders = [shutil.copytree(folder, tmp_path / str(number)) for number in range(4)]
    states, stop = [held(table)], threading.Event()

    def write(own):
        for number in range(5):
            store = type(table)(table.encoder, queryveil.types.Rows([], [], [], None))
            store.rows = dict(table.rows)
            change(store, f"{own.name} {number}")
            states.append(held(store))
            with suppress(Overtaken):
                queryveil.sync(own, store)

    def read(own):
        with Client.open(own) as client:
            while not stop.wait(0.02):
                assert served(client) in states

    with ThreadPoolExecutor(4) as threads:
        readers = [threads.submit(read, own) for own in folders[:2]]
        try:
            list(threads.map(write, folders[2:]))
        finally:
            stop.set()
        for reader in readers:
            reader.result()
    queryveil.sync(folder, table)
    assert_tidy(folder, table, url)


@on_postgres
def test_a_failed_reading_changes_nothing_and_leaves_nothing(folder, table, url):
    synced = Client.open(folder).synced
    table.cut_after = 30
    with pytest.raises((StoreError, ProfileError)):
        queryveil.sync(folder, table)
    assert Client.open(folder).synced == synced
    assert_tidy(folder, table, url)


@on_postgres
def test_a_slow_rebuild_of_a_damaged_copy_brings_back_no_removed_row(folder, table, tmp_path, monkeypatch):
    log, other = log_of(folder), shutil.copytree(folder, tmp_path / "other")
    log.cluster.engine.drop(log.table(log.head().table))
    claim = type(log).claim

    def after_another_rebuild(*arguments, **options):
        monkeypatch.setattr(type(log), "claim", claim)
        table.rows.popitem()
        queryveil.sync(other, table, rebuild=True)
        return claim(*arguments, **options)

    monkeypatch.setattr(type(log), "claim", after_another_rebuild)
    with pytest.raises(ProfileError, match="overtaken"):
        queryveil.sync(folder, table, rebuild=True)
    assert served(Client.open(folder)) == held(table)
