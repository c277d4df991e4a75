"""Single measurements. Each is kept as a file."""

import math
import re
import time
from dataclasses import replace
from functools import cache, wraps
from pathlib import Path

import numpy as np
import torch

from benchmarks.intervals import bootstrap
from benchmarks.reporting import remembered
from queryveil.auditing.metrics import Nli, score_texts
from queryveil.core.progress import say
from queryveil.core.similarity import unit
from queryveil.ingest.beir import read_beir
from queryveil.ingest.corpus import read_corpus
from queryveil.live.entroguard.training import Generator, entropy
from queryveil.live.guards import EntroGuard
from queryveil.models.encoders import Encoder, embed_public
from queryveil.models.inverters.inputs import Whitening
from queryveil.pipeline.evaluate import score_run
from queryveil.snapshot import Snapshot

PRIVACY = ("rouge2", "bleu2", "exact", "rougeL")
RETRIEVAL = ("nDCG@5", "AP@5", "P@5")
_DRAWS, _LENS_TEXTS, _WARM_UP, _TIMED, _MOST_QUERIES = 5, 200, 20, 300, 2000


def kept(measure):
    """Read the result from `--out` if it is there, and else measure it."""

    @wraps(measure)
    def read_or_measure(lab, *arguments):
        name = "-".join([measure.__name__, lab.name, *(Path(argument).name for argument in arguments)])
        path = lab.options.out / "results" / (re.sub(r"[^\w.-]+", "_", name) + ".json")
        if not path.exists():
            say(f"Measuring {name}")
        return remembered(path, lambda: measure(lab, *arguments))

    return read_or_measure


@kept
def attack(lab, attacker, defence, knows):
    count = lab.options.vec2text_test if attacker == "vec2text" else lab.options.test
    texts, sent = lab.texts["test"][:count], lab.sent(defence)[:count]
    guesses = lab.attacker(attacker, knows).invert(sent)
    scores = score_texts(texts, guesses, PRIVACY)
    return {
        "cosine": _cosine(sent, lab.exact[:count]),
        "texts": texts,
        "guesses": guesses,
        **{name: vars(bootstrap(values)) for name, values in scores.items()},
    }


@kept
def binli(lab, *how):
    """Apart from `attack`, since it takes another model."""
    result, nli = attack(lab, *how), _nli(lab.options.nli, lab.options.device)
    return {"binli": vars(bootstrap(nli.binli(result["texts"], result["guesses"])))}


@kept
def shape(lab, defence):
    """The mean perturbation's share of their length."""
    steps = unit(lab.sent(defence)) - unit(lab.exact)
    return {"mean": float(np.linalg.norm(steps.mean(axis=0)) / np.linalg.norm(steps, axis=1).mean())}


@kept
def retrieve(lab, collection, defence):
    """The top five of an exact search with what is sent: no over-fetch and no local ranking."""
    beir, store = read_beir(collection), _store(lab, collection)
    ids = spaced(list(beir.queries), lab.options.dev)
    texts, guard = [beir.queries[id_] for id_ in ids], lab.guard(defence)
    exact = embed_public(lab.embedder, texts)
    draws = []
    for _ in range(_DRAWS if guard.randomised else 1):
        sent = guard.protect(texts, exact)
        found = zip(ids, store.nearest(sent, 6), strict=True)  # one may be the query itself
        run = {query: [store.rows.ids[row] for row in rows] for query, rows in found}
        draws.append(score_run(run, beir.qrels, RETRIEVAL) | {"cosine": _cosine(sent, exact)})
    return {name: float(np.mean([draw[name] for draw in draws])) for name in draws[0]}


@kept
def lens(lab, defence):
    """What each block of the static attacker would write next, for the first text; and its mean entropy."""
    attacker = lab.attacker("geia")
    pieces = attacker.decoder.vocabulary.pieces
    sent = torch.as_tensor(lab.sent(defence)[:_LENS_TEXTS], device=attacker.device)
    forced = attacker.teacher_force(sent, lab.texts["test"][:_LENS_TEXTS])
    best = [chances[forced.rows == 0].max(1) for chances in forced.lens]
    return {
        "targets": pieces(forced.targets[forced.rows == 0].tolist()),
        "tokens": [pieces(block.indices.tolist()) for block in best],
        "chances": [block.values.tolist() for block in best],
        "entropy": [float(entropy(chances).mean()) for chances in forced.lens],
    }


@kept
def latency(lab):
    """Median milliseconds for one query at a time on the CPU, with the guard run right after the encoder.

    Time depends on the generator's shape and on Algorithm 1's branch, not on what was learned, so an
    untrained generator is scaled to take each branch.
    """
    encoder = Encoder.load(lab.options.model)
    whitening = Whitening(torch.as_tensor(encoder.encode(lab.texts["test"][:_WARM_UP])))
    *layers, (weight, bias) = Generator(whitening.mean, whitening.matrix).layers()
    scales = {"shrink": 1e3, "top-up": 1e-3}
    guards = {name: EntroGuard([*layers, (weight * scale, bias * scale)]) for name, scale in scales.items()}
    times = {name: [] for name in ("encoder", *guards)}
    for text in lab.texts["test"][:_TIMED]:
        for name, guard in guards.items():
            started = time.perf_counter()
            exact = encoder.encode([text])
            encoded = time.perf_counter()
            guard.protect([text], exact)
            times[name].append(time.perf_counter() - encoded)
            times["encoder"].append(encoded - started)
    size = sum(array.nbytes for array in guards["shrink"].save().arrays.values())
    return {name: 1000 * float(np.median(values)) for name, values in times.items()} | {"bytes": size}


def spaced(queries, dev):
    """Evenly spaced `queries`; for `dev`, the ones after those, which only a large collection has to spare."""
    step = math.ceil(len(queries) / _MOST_QUERIES)
    if dev and step == 1:
        raise SystemExit(f"--dev needs a collection with more than {_MOST_QUERIES:,} queries")
    return queries[int(dev) :: step]


def _cosine(sent, exact):
    return float(np.vecdot(unit(sent), unit(exact)).mean())


@cache
def _nli(model, device):
    return Nli(model, device)


@cache
def _store(lab, collection):
    rows = read_corpus(collection)
    return Snapshot(replace(rows, vectors=embed_public(lab.embedder, rows.texts, "document")))
