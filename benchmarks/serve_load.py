"""`queryveil serve` under load: every answer is compared with a direct `Client`'s, and memory is sampled.

python -m benchmarks.serve_load --profile DIR --queries FILE --out DIR [--cache-mb 0]
"""

import argparse
import json
import math
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import asdict
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import psutil

from queryveil import Client
from queryveil.readers import read_texts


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
    """Everything must be equal, in order; a score may differ by float32 rounding."""
    return (
        reply["query"] == query
        and [hit | {"score": 0} for hit in reply["hits"]] == [hit | {"score": 0} for hit in hits]
        and all(
            math.isclose(a["score"], b["score"], abs_tol=1e-4)
            for a, b in zip(reply["hits"], hits, strict=True)
        )
    )


def load(server, expected, searches, clients):
    """Each client keeps one connection, and sends its next search as soon as the last is answered."""
    queries, process = list(expected), psutil.Process(server.process.pid)
    outcomes, seconds, megabytes = Counter(), [], []
    lock = threading.Lock()

    def caller(first):
        with closing(HTTPConnection(urlsplit(server.url).netloc, timeout=120)) as connection:
            for number in range(first, searches, clients):
                query, started = queries[number % len(queries)], time.perf_counter()
                outcome = search(connection, query)
                with lock:
                    outcomes[outcome] += 1
                    seconds.append(time.perf_counter() - started)
                    if len(seconds) % max(1, searches // 100) == 0:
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
        "searches": searches,
        "distinct_queries": len(queries),
        "clients": clients,
        **{outcome: outcomes[outcome] for outcome in ("right", "wrong", "errors")},
        "searches_per_second": round(searches / (time.perf_counter() - started), 1),
        "server_cpu_ms_per_search": round(1000 * (sum(process.cpu_times()[:2]) - cpu) / searches, 1),
        "latency_ms": {f"p{p}": round(1000 * np.percentile(seconds, p)) for p in (50, 99)},
        "peak_rss_mb_by_tenth": [
            round(float(part.max()), 1) for part in np.array_split(np.array(megabytes), 10)
        ],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profile", required=True, help="a profile whose guard is not random")
    parser.add_argument("--queries", required=True, help="public queries, used in turn")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--searches", type=int, default=10_000)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--cache-mb", type=float, default=256)
    arguments = parser.parse_args()

    queries = read_texts(arguments.queries)[: arguments.searches]
    with Client.open(arguments.profile) as client:
        expected = {query: list(map(asdict, client.search(query, 10))) for query in queries}
    arguments.out.mkdir(parents=True, exist_ok=True)
    sent = arguments.out / "sent.jsonl"
    sent.unlink(missing_ok=True)
    with serving(arguments.profile, "--cache-mb", arguments.cache_mb, "--log", sent) as server:
        result = load(server, expected, arguments.searches, arguments.clients)
    result["store_requests"] = len(sent.read_text().splitlines())
    (arguments.out / "serve_load.json").write_text(json.dumps(result, indent=2))
    print(json.dumps(result))
    sys.exit(result["right"] != arguments.searches)


if __name__ == "__main__":
    main()
