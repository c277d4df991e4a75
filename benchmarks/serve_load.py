"""`queryveil serve` under load: every answer is compared with a direct `Client`'s, and so is the CPU time.

python -m benchmarks.serve_load --beir DIR --vectors FILE --out DIR

It starts a PostgreSQL, as the tests do, and serves a copy of it and then anchors.
Each run has ten rounds. Each sends a tenth of the searches to the server, and then makes some of the same ones
directly, so that both are timed on the machine as it is then. The first round is the warm-up.
"""

import argparse
import json
import math
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict
from functools import partial
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import psutil

from benchmarks.reporting import markdown, remembered, show_progress, write_tables
from queryveil import Client, fit, index
from queryveil.ingest.beir import read_beir

ROUNDS, DIRECT_SEARCHES = 10, 500
# The arguments to `fit`, and the reply cache, which has room for every anchor.
WAYS = {
    "A copy": ({}, {}),
    "Anchors": ({"bits": 10, "fetch": 1000}, {"cache_mb": 4000, "cache_seconds": 3600}),
}


@contextmanager
def serving(profile, *options):
    """A `queryveil serve` on a free loopback port: its `process`, its `url` and the file of its `output`."""
    command = [sys.executable, "-m", "queryveil", "serve", "--port", 0, *options]
    command += [] if profile is None else ["--profile", profile]
    with tempfile.NamedTemporaryFile() as file:
        output = Path(file.name)
        process = subprocess.Popen(list(map(str, command)), stdout=file, stderr=file)
        try:
            deadline = time.monotonic() + 120
            while not (listening := re.search(r"Listening on (\S+) ", output.read_text())):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"the server did not start: {output.read_text()}")
                time.sleep(0.1)
            yield SimpleNamespace(process=process, url=listening[1], output=output)
        finally:
            process.terminate()
            process.wait()


def same_answer(reply, query, hits):
    """Everything must be equal, in order; a number may differ by float32 rounding."""
    numbers = {"score": 0, "similarity": 0}
    return (
        reply["query"] == query
        and [hit | numbers for hit in reply["hits"]] == [hit | numbers for hit in hits]
        and all(
            math.isclose(a[name], b[name], abs_tol=1e-4)
            for a, b in zip(reply["hits"], hits, strict=True)
            for name in numbers
        )
    )


def load(server, expected, queries, clients):
    """Each client keeps one connection, and sends its next search as soon as the last is answered."""
    process, waiting = psutil.Process(server.process.pid), deque(queries)
    outcomes, seconds, megabytes = [], [], []

    def caller(_):
        with (
            closing(HTTPConnection(urlsplit(server.url).netloc, timeout=120)) as connection,
            suppress(IndexError),
        ):
            while True:
                query, started = waiting.popleft(), time.perf_counter()
                outcomes.append(search(connection, query))
                seconds.append(time.perf_counter() - started)
                if len(seconds) % 50 == 1:
                    megabytes.append(process.memory_info().rss / 1e6)

    def search(connection, query):
        try:
            body = json.dumps({"query": query, "k": 10}).encode()
            connection.request("POST", "/search", body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            reply = json.loads(response.read())
        except (OSError, HTTPException, ValueError):
            connection.close()
            return "errors"
        if response.status != 200:
            return "errors"
        return "right" if same_answer(reply, query, expected[query]) else "wrong"

    started, cpu = time.perf_counter(), sum(process.cpu_times()[:2])
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(caller, range(clients)))
    return {
        "outcomes": outcomes,
        "seconds": seconds,
        "per_second": len(queries) / (time.perf_counter() - started),
        "served_ms": 1000 * (sum(process.cpu_times()[:2]) - cpu) / len(queries),
        "peak_mb": max(megabytes),
    }


def direct_ms(client, queries):
    cpu = time.process_time()
    for query in queries:
        client.search(query, 10)
    return 1000 * (time.process_time() - cpu) / len(queries)


def summary(rounds, requests):
    """A column of the table."""
    outcomes, warm = Counter(outcome for each in rounds for outcome in each["outcomes"]), rounds[1:]
    served, direct, rate = (
        np.mean([each[name] for each in warm]) for name in ("served_ms", "direct_ms", "per_second")
    )
    peaks, seconds = [each["peak_mb"] for each in warm], [s for each in warm for s in each["seconds"]]
    latency = ", ".join(f"{1000 * each:.0f} ms" for each in np.percentile(seconds, [50, 99]))
    return {
        "Errors, wrong answers": f"{outcomes['errors']}, {outcomes['wrong']}",
        "Requests to the store": requests,
        "Searches a second": f"{rate:.0f}",
        "Latency: median, 99th percentile": latency,
        "Peak memory of a round": f"{min(peaks):,.0f} to {max(peaks):,.0f} MB",
        "The server's CPU time for a search": f"{served:.1f} ms",
        "A direct call's": f"{direct:.1f} ms",
    }


def measure(arguments, settings, cache):
    from tests.servers import Postgres, running

    queries, chance, rounds = list(read_beir(arguments.beir).queries.values()), random.Random(0), []
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in cache.items()]
    with running(Postgres) as store, tempfile.TemporaryDirectory() as scratch:
        profile, sent = Path(scratch, "profile"), Path(scratch, "sent.jsonl")
        index(arguments.beir, store.url, arguments.model, vectors=arguments.vectors)
        fit(store.url, arguments.model, profile, **settings)
        sent.touch()
        with (
            Client.open(profile, log=Path(scratch, "direct.jsonl"), **cache) as client,
            serving(profile, *flags, "--log", sent) as server,
        ):
            expected = {query: list(map(asdict, client.search(query, 10))) for query in queries}
            for _ in range(ROUNDS):
                drawn = chance.choices(queries, k=arguments.searches // ROUNDS)
                rounds.append(load(server, expected, drawn, arguments.clients))
                rounds[-1]["direct_ms"] = direct_ms(client, drawn[:DIRECT_SEARCHES])
        return summary(rounds, len(sent.read_text().splitlines()))


def parse(argv):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beir", type=Path, required=True)
    parser.add_argument("--vectors", type=Path, help="the model's ready .npy vectors, a row per corpus line")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--model")
    parser.add_argument("--searches", type=int, default=20_000)
    parser.add_argument("--clients", type=int, default=32)
    return parser.parse_args(argv)


def main(argv=None):
    arguments = parse(argv)
    columns = [
        remembered(arguments.out / f"{way}.json", partial(measure, arguments, *how))
        for way, how in WAYS.items()
    ]
    rows = [[label, *(column[label] for column in columns)] for label in columns[0]]
    write_tables(arguments.out, "`serve` under load", {"load": markdown(["Measure", *WAYS], rows)})


if __name__ == "__main__":
    show_progress()
    main()
