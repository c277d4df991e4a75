"""Workers forked after a search, as gunicorn and multiprocessing make them."""

import subprocess
import sys

import pytest

import queryveil
from tests.stores.data import make_rows

# In a process of its own, which has no other tests' threads, and whose workers can run their exit handlers.
FORK_WITH_LOCKS_HELD = """
import os, sys
from queryveil.stores import open_backend
from queryveil.stores.base import StoreSettings
from tests.stores.data import make_rows

rows = make_rows(20)
backend = open_backend(StoreSettings(url=sys.argv[1], collection=sys.argv[2]))

def right(row):
    return backend.search(rows.vectors[row], 1).ids == [rows.ids[row]]

assert right(0)
reader, unfinished = backend._connection.held, backend.scan()
first = next(unfinished)
backend._connection._lock.acquire()
for worker in (0, 1):
    if not os.fork():
        del unfinished
        sys.exit(0 if all(map(right, range(worker, 20, 2))) else 1)
backend._connection._lock.release()
assert [os.wait()[1], os.wait()[1]] == [0, 0]
assert right(1) and backend._connection.held is reader
assert sum(map(len, [first, *unfinished])) == 20
"""


@pytest.mark.parametrize("kind", ["pgvector", "chroma"])
def test_each_worker_gets_its_own_answers(stores, kind, name, sample, profile_dir, pytestconfig):
    url = stores.url(kind)
    queryveil.index(sample.rows, url, collection=name)
    script = "import sys, benchmarks.forks as forks; print(*forks.count_wrong(*sys.argv[1:], rounds=2))"
    command = [sys.executable, "-c", script, profile_dir, url, name]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True, timeout=120)
    assert (done.stdout.split(), done.stderr) == (["0", "30"], "")


@pytest.mark.parametrize("kind", ["lance", "pgvector", "milvus"])
def test_a_worker_leaves_the_parents_connections_and_locks_alone(stores, kind, name, pytestconfig):
    url = stores.url(kind)
    queryveil.index(make_rows(20), url, collection=name)
    command = [sys.executable, "-c", FORK_WITH_LOCKS_HELD, url, name]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
