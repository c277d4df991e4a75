"""Private search against today's unprotected habit: sentence-transformers and the store's own client.

    python -m benchmarks.speed --profile PROFILE --beir DIR

The profile is an anchor profile on a pgvector table that `queryveil index` wrote. Needs fastembed.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.watching import watch
from queryveil import Client
from queryveil.encoders.source import model_folder
from queryveil.profile import Profile
from queryveil.readers import read_beir

HABIT = """
import psycopg
from psycopg import sql
from pgvector.psycopg import register_vector
from sentence_transformers import SentenceTransformer

model = SentenceTransformer({model!r}, device="cpu", local_files_only=True)
connection = psycopg.connect({url!r}, autocommit=True)
register_vector(connection)
statement = sql.SQL("SELECT id, text, metadata FROM {{}} ORDER BY embedding <=> %s LIMIT 10")
statement = statement.format(sql.Identifier({table!r}))

def search(text):
    return connection.execute(statement, [model.encode(text)]).fetchall()
"""


def fastembed_on(profile, folder):
    """fastembed, on the very ONNX file that the profile holds."""
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    for file in model_folder(profile.encoder.name).glob("*.json"):
        (folder / file.name).write_bytes(file.read_bytes())
    for name, content in profile.encoder.network.files.items():
        (folder / name).write_bytes(content)
    size = profile.encoder.dimension
    TextEmbedding.add_custom_model("same", PoolingType.MEAN, True, ModelSource(hf="same"), size, "model.onnx")
    model = TextEmbedding("same", specific_model_path=str(folder))
    model.model.tokenizer.no_padding()  # its fastest setting: this tokenizer file pads to 128 tokens
    return lambda text: next(iter(model.embed([text])))


def median_milliseconds(steps, texts, block=30):
    """Steps take turns a block at a time, with a pause for the last one's threads to fall idle."""
    times = {name: [] for name in steps}
    for start in range(0, len(texts), block):
        for name, step in steps.items():
            time.sleep(0.25)
            step(texts[0])
            for text in texts[start : start + block]:
                began = time.perf_counter()
                step(text)
                times[name].append(1000 * (time.perf_counter() - began))
    return {name: median(values) for name, values in times.items()}


def start_up(command, runs):
    seconds, megabytes, statuses = zip(*(watch(command, quiet=True) for _ in range(runs)), strict=True)
    assert not any(statuses), "a timed process failed"
    return median(seconds), max(megabytes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profile", required=True)
    parser.add_argument("--beir", required=True)
    parser.add_argument("--every", type=int, default=3, help="time every nth query")
    parser.add_argument("--starts", type=int, default=3, help="process starts to time")
    options = parser.parse_args()
    profile = Profile.load(options.profile)
    texts = list(read_beir(options.beir).queries.values())[:: options.every]
    script = HABIT.format(model=profile.encoder.name, url=profile.store.url, table=profile.store.collection)
    habit = {}
    exec(script, habit)

    with (
        tempfile.TemporaryDirectory() as folder,
        Client.open(options.profile, cache_mb=0) as cold,
        Client.open(options.profile, cache_mb=4000, cache_seconds=3600) as warm,
    ):
        warm.search_many(texts)
        steps = {
            "sentence-transformers encode": habit["model"].encode,
            "fastembed embed": fastembed_on(profile, Path(folder)),
            "queryveil encode": lambda text: profile.encoder.encode([text]),
            "queryveil protect": lambda text: cold.protect([text]),
            "baseline search": habit["search"],
            "queryveil search, cached": warm.search,
            "queryveil search, uncached": cold.search,
        }
        ms = median_milliseconds(steps, texts)
    print(f"{len(texts)} queries, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}; medians in ms")
    for name, value in ms.items():
        print(f"  {name:<30}{value:7.2f}")
    protect, baseline = ms["queryveil protect"], ms["baseline search"]
    print(
        f"protect: {ms['sentence-transformers encode'] / protect:.2f} times faster than sentence-transformers"
    )
    print(f"protect: {protect / ms['fastembed embed']:.2f} times fastembed's time")
    print(f"cached: {baseline / ms['queryveil search, cached']:.2f} times faster than the baseline")
    print(f"uncached: {ms['queryveil search, uncached'] / baseline:.2f} times the baseline's time")
    if options.starts:
        ours = [sys.executable, "-m", "queryveil", "search", "--profile", options.profile, texts[0]]
        seconds, megabytes = start_up(ours, options.starts)
        theirs = start_up([sys.executable, "-c", f"{script}\nprint(search({texts[0]!r}))"], options.starts)
        print(
            f"first hit: {seconds:.2f} s and {megabytes:.0f} MB, against {theirs[0]:.2f} s and {theirs[1]:.0f} MB"
        )
        print(f"first hit: {theirs[0] / seconds:.2f} times faster than the baseline")


if __name__ == "__main__":
    main()
