"""Every way of searching side by side: retrieval quality, the cost of a search, and what a provider recovers.

    python -m benchmarks.headline --beir DIR [--vectors FILE] --out DIR

It indexes the collection into an embedded store in --out, fits a profile for each way, and writes report.md
with a plot. What is already in --out is kept, so a stopped run goes on. Only the times are taken again
at each run: if the machine was busy, repeat the command.
"""

import argparse
import itertools
import os
import platform
import re
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from matplotlib.figure import Figure

import queryveil
from benchmarks.reporting import markdown, remembered, show_progress, write_tables
from queryveil.core.synthetic_queries import synthetic_queries
from queryveil.ingest.beir import read_beir
from queryveil.ingest.corpus import read_corpus
from queryveil.modes import load_profile
from queryveil.pipeline.evaluate import score_run

# Each way's arguments to `fit`.
WAYS = {
    "No guard": {"guard": "none"},
    "Copy": {"keep": "all", "max_age": "never"},
    "Anchors": {"guard": "anchor"},
    "EntroGuard": {"guard": "entroguard"},
    "Noise": {"guard": "gaussian"},
}
# With --sweep, the guards alone are compared: each fetches as many rows, so none is timed, and none withholds.
SWEEP = {
    way: settings | {"fetch": 1000, "withhold": "declared"}
    for way, settings in {
        "No guard": {"guard": "none"},
        **{f"Anchors, {bits} bits": {"guard": "anchor", "bits": bits} for bits in (6, 8, 10, 12)},
        **{
            f"Noise, cosine {c}": {"guard": "gaussian", "epsilon": 1 - c} for c in (0.964, 0.4, 0.3, 0.2, 0.1)
        },
    }.items()
}
# A model-written query, with made-up names.
TEMPLATE = "treatment options for {}, who was diagnosed with {}"
NAMES = [
    f"{given} {family}"
    for given in ("Anna", "Carlos", "David", "Fatima", "Grace", "Ivan", "Mei", "Omar", "Priya", "Tom")
    for family in ("Baker", "Chen", "Kowalski", "Okafor", "Silva")
]
CONDITIONS = [
    *("anaemia", "asthma", "breast cancer", "cirrhosis", "dementia", "depression", "diabetes", "eczema"),
    *("epilepsy", "glaucoma", "gout", "heart failure", "hepatitis", "HIV", "kidney stones", "leukaemia"),
    *("lupus", "migraine", "schizophrenia", "tuberculosis"),
]
SECRETS = ("query", "name", "condition")
_MOST_QUERIES, _TIMED, _WARM_UP, _DRAWS = 1000, 100, 3, 3
_GUARD_TEXTS = 5000
_STORE = "store.db"


def parse(argv):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("--beir", type=Path, required=True, help="a collection in BEIR's layout")
    add("--vectors", type=Path, help="the model's ready .npy vectors, a row per corpus line")
    add("--out", type=Path, required=True)
    add("--model", help="the encoder, if not the default one")
    add("--sweep", action="store_true", help="compare anchors and noise at several strengths instead")
    add("--bits", type=int, help="of the anchors, if `fit` is not to choose")
    add("--guard-steps", type=int, default=40, help="EntroGuard's `fit --steps`, whose own default is 400")
    add("--jobs", type=int, default=2, help="ways fitted at once; the times are taken afterwards, one by one")
    return parser.parse_args(argv)


def measure_all(ways, profiles, queries, arguments):
    """Much of a fit uses one core, so each job is a process with its share of them. The slowest way starts first."""

    def job(way):
        show_progress()
        saved = arguments.out / "results" / f"{way}.json"
        return way, remembered(saved, partial(measure, ways[way], profiles[way], queries, arguments))

    in_order = sorted(ways, key=lambda way: way != "EntroGuard")
    results = dict(Parallel(arguments.jobs)(map(delayed(job), in_order)))
    return {way: results[way] for way in ways}


def measure(settings, profile, queries, arguments):
    fitted = remembered(profile.parent / f"{profile.name}.json", partial(_fit, settings, profile, arguments))
    judged, log = read_beir(arguments.beir), profile.parent / f"{profile.name}.log"
    log.write_bytes(b"")
    with queryveil.Client.open(profile, cache_mb=0, log=log) as client:
        pages = client.search_many(judged.queries.values(), k=11)  # one spare, for a query that is a row
    run = {query: [hit.id for hit in hits] for query, hits in zip(judged.queries, pages, strict=True)}
    theirs = load_profile(profile)

    def attack(candidates, shape):
        if not log.stat().st_size:  # No search made a request, so every query shows as the same nothing.
            return recovered(partial(np.ones, (len(candidates), 1)), None, shape)
        planned = theirs.embed(candidates)
        return recovered(
            partial(theirs.guard.vectors_sent, planned.texts, planned.exact), planned.exact, shape
        )

    (query,) = attack(queries, (len(queries),))
    fillings = list(itertools.starmap(TEMPLATE.format, itertools.product(NAMES, CONDITIONS)))
    name, condition = attack(fillings, (len(NAMES), len(CONDITIONS)))
    size = sum(file.stat().st_size for file in profile.rglob("*") if file.is_file())
    return fitted | {
        "profile": size,
        "nDCG@10": score_run(run, judged.qrels, ["nDCG@10"])["nDCG@10"],
        "query": query,
        "name": name,
        "condition": condition,
    }


def milliseconds(profile, queries):
    times = []
    with queryveil.Client.open(profile, cache_mb=0) as client:
        for query in queries[: _WARM_UP + _TIMED]:
            started = time.perf_counter()
            client.search(query, k=10)
            times.append(time.perf_counter() - started)
    return 1000 * float(np.median(times[-_TIMED:]))


def recovered(watch, exact, shape):
    """How often a provider who has the profile guesses each secret of one search.

    The candidates fill a grid of `shape`, with an axis for each secret, and `watch()` draws what each would
    send. The provider keeps those that are nearest to what it saw, and names the commonest value among them.
    If the guard draws nothing at random, no attacker does better. Otherwise the provider takes the better of
    two ways to be rid of the noise in its own copies: their mean, which keeps a learned perturbation, and the
    `exact` vectors, which are best against plain noise.
    """
    expected, seen = (np.asarray(watch(), dtype=np.float64) for _ in range(2))
    if np.array_equal(expected, seen):
        return _guessed(seen, expected, shape)
    mean = np.mean([expected, *(watch() for _ in range(_DRAWS - 1))], axis=0)
    return np.max([_guessed(seen, copies, shape) for copies in (mean, exact)], axis=0).tolist()


def _guessed(seen, expected, shape):
    """The share of right guesses on each axis. A tie among n values scores 1/n."""
    distances = np.square(expected).sum(axis=1) - 2 * seen @ expected.T
    nearest = np.isclose(distances, distances.min(axis=1, keepdims=True), rtol=1e-9, atol=1e-9)
    trials, shares = np.arange(len(seen)), []
    for axis, truths in enumerate(np.unravel_index(trials, shape)):
        others = tuple(1 + other for other in range(len(shape)) if other != axis)
        votes = nearest.reshape(-1, *shape).sum(axis=others)
        best = votes == votes.max(axis=1, keepdims=True)
        shares.append(float(np.mean(best[trials, truths] / best.sum(axis=1))))
    return shares


def _fit(settings, profile, arguments):
    chosen = settings.get("guard") == "anchor" and "bits" not in settings
    if chosen:
        settings = settings | {"bits": arguments.bits}
    if settings.get("guard") == "entroguard":
        texts = synthetic_queries(read_corpus(arguments.beir), _GUARD_TEXTS)[0]
        settings = settings | {"texts": texts, "steps": arguments.guard_steps}
    profile.parent.mkdir(exist_ok=True)
    report = queryveil.fit(arguments.out / _STORE, arguments.model, profile, **settings)
    fetched = {"rows": report.fetch if report.bytes_per_search else 0, "bytes": report.bytes_per_search}
    return fetched | {"bits": report.bits if chosen else None}


def table(results, counts):
    costs = {
        "nDCG@10": lambda result: result["nDCG@10"],
        "Time": lambda result: f"{result['ms']:.1f} ms",
        "Fetched": _fetched,
        "Profile": lambda result: f"{result['profile'] / 1e6:,.0f} MB",
    }
    if "ms" not in results["No guard"]:
        del costs["Time"]
    rows = [
        [
            way if result["bits"] is None else f"{way}, {result['bits']} bits",
            *(cell(result) for cell in costs.values()),
            *(f"{result[secret]:.1%}" for secret in SECRETS),
        ]
        for way, result in results.items()
    ]
    rows.append(["*A blind guess*", *[""] * len(costs), *(f"{1 / count:.1%}" for count in counts)])
    guesses = [
        f"{secret.capitalize()} guessed, of {count:,}" for secret, count in zip(SECRETS, counts, strict=True)
    ]
    return markdown(["Way", *costs, *guesses], rows)


def _fetched(result):
    return f"{result['rows']:,} rows, {result['bytes'] / 1e6:.1f} MB" if result["rows"] else "Nothing"


def plot(results, path):
    figure = Figure(figsize=(12, 0.6 * len(results)), layout="constrained")
    columns = [("nDCG@10", "nDCG@10", 1, "{:.3f}"), ("ms", "Time, ms", 1, "{:.1f}")]
    columns.append(("bytes", "Fetched, kB", 1e-3, "{:,.0f}"))
    columns = [column for column in columns if column[0] in results["No guard"]]
    *panels, leaks = figure.subplots(1, len(columns) + 1, sharey=True, width_ratios=[2] * len(columns) + [3])
    places = np.arange(len(results))
    for axes, (name, title, scale, style) in zip(panels, columns, strict=True):
        bars = axes.barh(places, [scale * result[name] for result in results.values()], color="0.55")
        axes.bar_label(bars, fmt=style, padding=2, size=8)
        axes.set_title(title)
        axes.margins(x=0.25)
    for shift, secret in zip((-0.27, 0, 0.27), SECRETS, strict=True):
        bars = leaks.barh(places + shift, [100 * r[secret] for r in results.values()], 0.27, label=secret)
        leaks.bar_label(bars, fmt="{:.0f}", padding=2, size=7)
    leaks.set(title="Recovered by the provider, %", xlim=(0, 112))
    panels[0].set_yticks(places, list(results))
    panels[0].invert_yaxis()
    figure.legend(loc="outside right center")
    figure.savefig(path, dpi=90)


def method(arguments, rows):
    model, query = arguments.model or "the default model", TEMPLATE.format("NAME", "CONDITION")
    guards = (
        "No profile withholds anything, so the figures are for the guards alone. All fetch as many rows, so "
        "none is timed."
        if arguments.sweep
        else "Each profile has `fit`'s default settings, under which only the anchors withhold a name. EntroGuard "
        f"is fitted with `--steps {arguments.guard_steps}` on {_GUARD_TEXTS:,} synthetic queries. Its training "
        "aims at a text decoder, which this provider does not use."
    )
    return f"""\
The collection is {arguments.beir.resolve().name}: {rows:,} rows under {model}, in an embedded store. \
The machine is {platform.system()} on {platform.machine()}, with {os.cpu_count()} cores.

- **nDCG@10** scores the top ten hits against the judged answers, from 0 to 1. Hits are ranked by vector and by \
words together, among all the rows in a copy and otherwise among the rows fetched.
- **Time** is the median of up to {_TIMED} searches, one at a time, with the reply cache off and \
the encoder at the precision that `fit` chose. The store is on the same machine, \
so a remote one adds its network time to every way but the copy.
- **Fetched** is what one search downloads. The larger the share of the store, the more it flatters a guard.
- **Profile** is the size on disk, with the encoder and any copy.
- **Query**, **name** and **condition** are how often a provider who has the profile picks the right one from a \
list, after one search. The first list is the collection's queries. The others fill in the model-written query \
"{query}".

{guards}
"""


def main(argv=None):
    arguments = parse(argv)
    out, ways = arguments.out, SWEEP if arguments.sweep else WAYS
    queries = list(dict.fromkeys(read_beir(arguments.beir).queries.values()))
    queries = [queries[row] for row in np.random.default_rng(0).permutation(len(queries))[:_MOST_QUERIES]]
    given = {name: str(value) for name, value in vars(arguments).items() if name not in ("out", "jobs")}

    def index():
        out.mkdir(parents=True, exist_ok=True)
        rows = queryveil.index(arguments.beir, out / _STORE, arguments.model, vectors=arguments.vectors)
        return {"arguments": given, "rows": rows}

    indexed = remembered(out / "store.json", index)
    if indexed["arguments"] != given:
        sys.exit(f"{out} holds a run with other arguments: name another --out")
    profiles = {way: out / "profiles" / re.sub(r"[ ,]+", "-", way.lower()) for way in ways}
    results = measure_all(ways, profiles, queries, arguments)
    if not arguments.sweep:
        for way, profile in profiles.items():
            results[way]["ms"] = milliseconds(profile, queries)
    plot(results, out / "headline.png")
    sections = {
        "Results": table(results, (len(queries), len(NAMES), len(CONDITIONS))),
        "Plot": "![Quality, time, bytes and what is recovered, for each way](headline.png)\n",
        "Method": method(arguments, indexed["rows"]),
    }
    write_tables(out, "The ways of searching, side by side", sections)
    print(f"{sections['Results']}\nWritten to {out / 'report.md'}")


if __name__ == "__main__":
    show_progress()
    try:
        main()
    except queryveil.QueryveilError as error:
        sys.exit(str(error))
