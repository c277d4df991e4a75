"""What the sections share. Each thing is built when it is first needed, and kept in --out."""

import shutil
import time
from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from statistics import median

import numpy as np

import queryveil
from benchmarks.speed.blends import Blends
from queryveil.copy.segments.directory import size_of
from queryveil.core.similarity import top
from queryveil.ingest.beir import read_beir
from queryveil.ingest.corpus import read_corpus
from queryveil.modes import load_profile
from queryveil.pipeline.evaluate import score_run
from queryveil.snapshot import Snapshot

_BLOCK = 30
_PAUSE = 0.25  # seconds, for the last step's threads to fall idle


class Bench:
    def __init__(self, options):
        self.options, self.judged = options, read_beir(options.beir)
        self.texts = list(self.judged.queries.values())
        self.timed = self.texts[:: max(1, len(self.texts) // 300)]

    def built(self, name, build):
        """The path `name` in --out, which `build` is given unless it has finished before."""
        path, done = self.options.out / name, self.options.out / f"{name}.done"
        if not done.exists():
            shutil.rmtree(path, ignore_errors=True)
            path.parent.mkdir(parents=True, exist_ok=True)
            build(path)
            done.touch()
        return path

    @cached_property
    def rows(self):
        return replace(
            read_corpus(self.options.beir), vectors=np.load(self.options.vectors).astype(np.float32)
        )

    @cached_property
    def blends(self):
        return Blends(self.rows)

    @cached_property
    def copy(self):
        return self.built("copy", lambda out: queryveil.fit(Snapshot(self.rows), out=out, max_age="never"))

    @cached_property
    def encoder(self):
        return load_profile(self.copy).encoder

    @cached_property
    def queries(self):
        return self.encoder.encode(self.texts)

    def ndcg(self, run):
        named = dict(zip(self.judged.queries, run, strict=True))
        return score_run(named, self.judged.qrels, ["nDCG@10"])["nDCG@10"]


def exact_top(queries, batches):
    """The numbers of each query's ten nearest rows. The rows' vectors come in `batches`, at length 1."""
    scores, numbers, start = np.empty((len(queries), 0), np.float32), np.empty((len(queries), 0), int), 0
    for vectors in batches:
        best = top(new := queries @ vectors.T, 10)
        scores, numbers = (
            np.hstack([scores, np.take_along_axis(new, best, 1)]),
            np.hstack([numbers, start + best]),
        )
        start += len(vectors)
    return np.take_along_axis(numbers, top(scores, 10), 1)


def ids(pages):
    return [[hit.id for hit in hits] for hits in pages]


def share(wanted, got):
    return float(np.mean([len(set(a).intersection(b)) / len(a) for a, b in zip(wanted, got, strict=True)]))


def megabytes(profile):
    """Less the encoder."""
    return (size_of(profile) - sum(path.stat().st_size for path in profile.glob("encoder-*"))) / 1e6


def milliseconds(steps, inputs, block=_BLOCK):
    """Each step's median. They take turns a block of inputs at a time, so that all meet the same machine."""
    times = defaultdict(list)
    for start in range(0, len(inputs), block):
        for name, step in steps.items():
            time.sleep(_PAUSE)
            if block > 1 or not start:
                step(inputs[start - 1])
            for given in inputs[start : start + block]:
                began = time.perf_counter()
                step(given)
                times[name].append(1000 * (time.perf_counter() - began))
    return {name: median(values) for name, values in times.items()}
