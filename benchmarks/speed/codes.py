"""The copy's vector index beside faiss's own, on a million synthetic rows.

Each finds a query's best 100 rows, as hybrid ranking needs. faiss's indexes share one k-means with as many cells as
the copy has, rescore as many rows, and probe the fewest cells that give the copy's share of the exact top 10.
"""

from functools import partial

import numpy as np

from benchmarks.speed.bench import milliseconds, share
from benchmarks.speed.large import MILLION, exact_among
from queryveil.copy.index.vectors import VectorIndex
from queryveil.copy.segments.cells import SegmentRows, sort_into_cells
from queryveil.copy.segments.codec import Codec
from queryveil.core.openmp import load_faiss
from queryveil.core.similarity import top

_DEPTH, _RESCORED, _CELLS = 100, 520, 2000
_PROBES = (32, 48, 64, 96, 128, 192, 256, 384)


def _ours(vectors, bits, in_cells):
    codec, order = (
        Codec(np.zeros(vectors.shape[1], np.float32), 1.0, bits),
        np.arange(len(vectors), dtype=np.uint32),
    )
    codes, live = (
        np.concatenate(list(map(codec.encode, np.array_split(vectors, 100)))),
        np.ones(len(order), bool),
    )
    cells = (
        sort_into_cells([SegmentRows(lambda: codes["digits"], order, live, None)])[0] if in_cells else None
    )
    index = VectorIndex([codes.view(np.uint8).reshape(len(codes), -1)], live, order, codec, "cosine", cells)

    def search(query):
        rows, scores = index.nearest(query, _DEPTH, None, partial(np.empty, 0, np.intp))
        return rows[top(scores, 10)]

    return search


def _theirs(vectors):
    """Each index, with its search."""
    faiss, dimension = load_faiss(), vectors.shape[1]
    inner, sample = faiss.METRIC_INNER_PRODUCT, vectors[: 40 * _CELLS]
    kmeans = faiss.Kmeans(dimension, _CELLS, niter=8, spherical=True)
    kmeans.train(sample)
    router, exact = faiss.IndexFlatIP(dimension), faiss.index_factory(dimension, "SQ8", inner)
    router.add(kmeans.centroids)
    exact.train(sample)
    exact.add(vectors)
    product = faiss.IndexIVFPQFastScan(router, dimension, _CELLS, dimension // 4, 4, inner)
    product.by_residual = True
    rabitq = faiss.IndexIVFRaBitQFastScan(router, dimension, _CELLS, inner)
    for name, index in {"IVF fast-scan": product, "IVF RaBitQ fast-scan": rabitq}.items():
        index.train(sample)
        index.add(vectors)
        refined = faiss.IndexRefine(index, exact)
        refined.k_factor = _RESCORED / _DEPTH
        yield name, index, lambda query, refined=refined: refined.search(query[None], _DEPTH)[1][0, :10]


def compared(bench):
    vectors, exact = np.concatenate(list(bench.blends.vectors(MILLION))), exact_among(bench, MILLION)

    def found(search):
        return share(exact, list(map(search, bench.queries)))

    steps = {
        "six": _ours(vectors, 6, False),
        "flat": _ours(vectors, 8, False),
        "cells": _ours(vectors, 8, True),
    }
    shares = {name: found(search) for name, search in steps.items()}
    for name, index, search in _theirs(vectors):
        for index.nprobe in _PROBES:
            steps[name], shares[name] = search, found(search)
            if shares[name] >= shares["cells"]:
                break
    times = milliseconds(steps, bench.queries[::3])
    return {name: [shares[name], times[name]] for name in steps}
