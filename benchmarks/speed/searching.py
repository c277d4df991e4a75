"""A copy of the collection, beside the usual unprotected search and beside LanceDB."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import queryveil
from benchmarks.speed.bench import exact_top, ids, megabytes, milliseconds, share
from benchmarks.speed.watching import watch
from queryveil import Client
from queryveil.copy.segments.directory import size_of
from queryveil.core.openmp import load_faiss
from queryveil.core.similarity import unit
from queryveil.snapshot import Snapshot

BASELINE = """
import faiss
from sentence_transformers import SentenceTransformer

model = SentenceTransformer({model!r}, device="cpu", local_files_only=True)
index = faiss.read_index({index!r})
index.hnsw.efSearch = 40

def search(texts, batch_size=32):
    return index.search(model.encode(texts, batch_size=batch_size), 10)[1]
"""
_KEY = "5e" * 32
_CALLERS, _ROUNDS = 8, 5


def _baseline(bench):
    """A script, so that a new process can run it too."""

    def build(path):
        from sentence_transformers import SentenceTransformer

        SentenceTransformer(
            bench.encoder.name, device="cpu"
        )  # fetched now, so that no timed process asks the hub
        faiss, vectors = load_faiss(), unit(bench.rows.vectors)
        index = faiss.IndexHNSWFlat(vectors.shape[1], 16, faiss.METRIC_INNER_PRODUCT)
        index.hnsw.efConstruction = 64
        index.add(vectors)
        faiss.write_index(index, str(path))

    return BASELINE.format(model=bench.encoder.name, index=str(bench.built("hnsw", build)))


def _lance(bench):
    """Its folder, and its hybrid search. That is given the copy's own encoder, so that only the search differs."""
    os.environ["LANCEDB_LOG"] = "error"  # or it would spend time on two warnings for each search
    import lancedb
    from lancedb.index import FTS, HnswSq

    def build(path):
        columns = zip(bench.rows.ids, bench.rows.texts, bench.rows.vectors, strict=True)
        table = lancedb.connect(path).create_table(
            "rows", [{"id": i, "text": t, "vector": v} for i, t, v in columns]
        )
        table.create_index("vector", config=HnswSq(distance_type="cosine"))
        table.create_index("text", config=FTS())

    def search(text):
        query = table.search(query_type="hybrid").vector(bench.encoder.encode([text])[0]).text(text)
        return query.distance_type("cosine").select(["id", "text"]).limit(10).to_arrow()["id"].to_pylist()

    table = lancedb.connect(folder := bench.built("lance", build)).open_table("rows")
    return folder, search


def quality(bench):
    exec(_baseline(bench), baseline := {})
    client, (lance, lance_search), names = Client.open(bench.copy), _lance(bench), bench.rows.ids
    exact = [[names[row] for row in rows] for rows in exact_top(bench.queries, [unit(bench.rows.vectors)])]
    runs = {rank: ids(client.search_many(bench.texts, rank=rank)) for rank in ("vector", "hybrid")}
    runs["baseline"] = [[names[row] for row in rows] for rows in baseline["search"](bench.texts)]
    runs["lance"] = list(map(lance_search, bench.texts))
    sizes = {"hybrid": megabytes(bench.copy), "lance": size_of(lance) / 1e6}
    sizes["baseline"] = (bench.options.out / "hnsw").stat().st_size / 1e6
    scores = {name: bench.ndcg(run) for name, run in runs.items()}
    return {"ndcg": scores, "megabytes": sizes, "exact": share(exact, runs["vector"])}


def times(bench):
    exec(_baseline(bench), baseline := {})
    encrypted = bench.built(
        "encrypted", lambda out: queryveil.change_key(shutil.copytree(bench.copy, out), _KEY)
    )
    anchors = bench.built(
        "anchors", lambda out: queryveil.fit(Snapshot(bench.rows), out=out, bits=10, fetch=1000)
    )
    client, live = Client.open(bench.copy), Client.open(anchors, store=Snapshot(bench.rows))

    def callers(texts):
        with ThreadPoolExecutor(_CALLERS) as pool:
            list(pool.map(lambda first: list(map(client.search, texts[first::_CALLERS])), range(_CALLERS)))

    one = {
        "baseline": lambda text: baseline["search"]([text]),
        "hybrid": client.search,
        "encrypted": Client.open(encrypted, key=_KEY).search,
        "vector": lambda text: client.search(text, rank="vector"),
        "encoder": lambda text: bench.encoder.encode([text]),
        "anchor": lambda text: live.protect([text]),
        "encode": baseline["model"].encode,
        "lance": _lance(bench)[1],
    }
    many = {
        "baseline 32": baseline["search"],
        "baseline 64": lambda texts: baseline["search"](texts, 64),
        "batch": client.search_many,
        "one caller": lambda texts: list(map(client.search, texts)),
        "callers": callers,
    }
    whole = milliseconds(many, [bench.timed] * _ROUNDS, block=1)
    return milliseconds(one, bench.timed) | {name: each / len(bench.timed) for name, each in whole.items()}


def starting(bench):
    """Each side runs from compiled bytecode, as it would once installed: the first, untimed round writes it."""
    text, python = bench.texts[0], [sys.executable, "-X", f"pycache_prefix={bench.options.out / 'bytecode'}"]
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    commands = {
        "copy": [*python, "-m", "queryveil", "search", text, "--profile", bench.copy],
        "baseline": [*python, "-c", f"{_baseline(bench)}\nsearch([{text!r}])"],
    }
    _, *rounds = [{name: watch(command) for name, command in commands.items()} for _ in range(4)]
    return {name: [median(each[name][at] for each in rounds) for at in (0, 1)] for name in commands}
