"""Forked workers, in a process of their own so that every library has its default threads."""

import os
import subprocess
import sys

import pytest

WORKERS = """
import os, signal, sys
import faiss, numpy as np, queryveil
from queryveil.models.encoders import Encoder

model, folder = sys.argv[1:]
texts = [f"leaflet {n} on gout" for n in range(1500)]
rows = [{"id": t, "text": t, "vector": v} for t, v in zip(texts, Encoder.load(model).encode(texts))]

class Store:
    def scan(self): return rows
    def search(self, vector, limit): return rows[:limit]

def use_openmp():
    points = np.ones((300, 32), np.float32)
    faiss.knn(points[:10], points, 3)

queryveil.fit(Store(), model, folder)
import queryveil.copy.index.vectors
queryveil.copy.index.vectors._NUMBERS_DECODED = 0  # so that faiss scans
client = queryveil.Client.open(folder)
use_openmp()
for work in ("nothing", "search", "follow", "sync"):
    expected, gone = client.search("gout"), rows[0]["id"]
    if work in ("follow", "sync"):
        del rows[0]
    if work == "follow":
        queryveil.sync(folder, Store(), rebuild=True)
    if not (child := os.fork()):
        signal.alarm(60)
        if work == "sync":
            queryveil.sync(folder, Store())
        if work == "search":
            use_openmp()
            assert client.search("gout") == expected
        elif work != "nothing":
            assert gone not in [hit.id for hit in client.search(gone)]
        sys.exit(0)  # as a worker does, freeing all that it holds
    print(work, os.waitpid(child, 0)[1], flush=True)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("threads", [{}, {"OMP_NUM_THREADS": "3"}], ids=["default", "three"])
def test_a_forked_worker_searches_follows_syncs_and_exits(tiny_model, tmp_path, threads):
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    command = [sys.executable, "-c", WORKERS, tiny_model, tmp_path]
    output = subprocess.check_output(command, env=environment | threads, text=True)
    assert output.splitlines() == ["nothing 0", "search 0", "follow 0", "sync 0"]
