"""The copy's three indexes, against exact answers."""

from functools import cache, partial

import numpy as np
import pytest

from queryveil.copy.index.vectors import VectorIndex
from queryveil.copy.index.words import WordIndex
from queryveil.copy.segments.codec import Codec, rotated
from queryveil.copy.segments.fields import PackedFields, join_fields, pack_fields
from queryveil.copy.segments.postings import Postings
from queryveil.core.filters.conditions import parse
from queryveil.core.filters.matching import Fields, matches
from queryveil.core.similarity import nearest, unit

NO_ROWS = partial(np.empty, 0, np.intp)


@cache
def clustered(dimension, lean=0.0):
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(60, dimension))
    points = unit(centres[rng.integers(60, size=6020)] + rng.normal(size=(6020, dimension)))
    points = unit(points + lean * unit(rng.normal(size=dimension)))
    return points[:20], points[20:] * rng.lognormal(0, 0.1, (6000, 1)).astype(np.float32)


def vector_index(rows, codec, metric, order=None, segments=1):
    codes = codec.encode(rows).view(np.uint8).reshape(len(rows), -1)
    order = np.arange(len(rows)) if order is None else order
    return VectorIndex(np.array_split(codes, segments), np.ones(len(rows), bool), order, codec, metric)


@pytest.fixture(params=["faiss", "numpy"])
def scanner(request, monkeypatch):
    if request.param == "numpy":
        monkeypatch.setattr("queryveil.copy.index.scanning.load_faiss", lambda: None)


@pytest.mark.parametrize("dimension", [1, 7, 384])
def test_the_rotation_keeps_lengths_and_can_be_undone(dimension):
    vectors = np.random.default_rng(0).normal(size=(5, dimension)).astype(np.float32)
    turned = rotated(vectors)
    assert np.linalg.norm(turned, axis=1) == pytest.approx(np.linalg.norm(vectors, axis=1), rel=1e-5)
    assert rotated(turned, back=True) == pytest.approx(vectors, abs=1e-5)


@pytest.mark.parametrize(
    ("metric", "dimension", "lean"), [("cosine", 384, 0), ("cosine", 384, 2), ("dot", 300, 0), ("l2", 300, 0)]
)
def test_the_nearest_rows_are_found_among_all_and_among_few(scanner, metric, dimension, lean):
    queries, rows = clustered(dimension, lean)
    codec = Codec.for_vectors(rows)
    index = vector_index(rows, codec, metric, segments=3)
    for every in (1, 2, 500):
        allowed = np.arange(len(rows)) % every == 0
        exact = np.flatnonzero(allowed)[nearest(queries, rows[allowed], metric, 10)]
        found = [index.nearest(query, 10, None if every == 1 else allowed, NO_ROWS)[0] for query in queries]
        assert all(len(each) == 10 and allowed[each].all() for each in found)
        assert np.mean([len({*a} & {*b}) for a, b in zip(exact, found, strict=True)]) >= 9
    query, row = queries[0], rows[0]
    true = {"cosine": unit(row) @ query, "dot": row @ query, "l2": -np.linalg.norm(row - query)}[metric]
    found, scores = index.nearest(query, 10, None, lambda: np.array([0]))
    assert (found[0], scores[0]) == (0, pytest.approx(true, abs=0.01))


def test_a_few_changed_rows_change_no_other_rows_code():
    _, rows = clustered(384, 2)
    before, after = Codec.for_vectors(rows), Codec.for_vectors(rows[60:])
    assert (
        np.mean(np.abs(before.decode(before.encode(rows)) - after.decode(after.encode(rows))) < 1e-6) > 0.99
    )


@pytest.mark.parametrize("metric", ["cosine", "dot", "l2"])
def test_the_nearest_of_some_rows_are_those_of_an_index_of_them_alone(scanner, metric):
    queries, rows = clustered(384)
    rows = np.vstack([rows, np.tile(queries[0], (1500, 1))])  # so many equal rows that the scan ends in a tie
    codec, rng = Codec.for_vectors(rows), np.random.default_rng(0)
    allowed = rng.random(len(rows)) < 0.5
    some = rng.permutation(np.flatnonzero(allowed))
    whole, alone = (
        vector_index(rows, codec, metric, segments=4),
        vector_index(rows[some], codec, metric, some),
    )
    for query in queries:
        found, scores = whole.nearest(query, 100, allowed, NO_ROWS)
        places, expected = alone.nearest(query, 100, None, NO_ROWS)
        assert (found.tolist(), scores.tolist()) == (some[places].tolist(), expected.tolist())
        assert whole.cosines(query, found).tolist() == alone.cosines(query, places).tolist()


# Row n holds "common" once among n // 50 + 1 other words, so earlier rows score higher.
TERMS = [["common", *["filler"] * (row // 50), f"own{row}"] for row in range(2000)]


def word_index(*segments, live=None, large=False):
    packed, rows = [Postings.of(rows).pack() for rows in segments], sum(map(len, segments))
    readers = [partial(Postings.unpack, sections.__getitem__) for sections in packed]
    return WordIndex(readers, np.ones(rows, bool) if live is None else live, np.arange(rows), large=large)


def word_scores(index, terms, rows, counted=None):
    return index.match(terms, index.statistics(counted), None).scores_of(np.arange(rows))


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("first_allowed", [0, 1000, 1950])
def test_the_best_rows_by_words_are_chosen_among_those_allowed(first_allowed, large):
    index = word_index(TERMS[:700], TERMS[700:], large=large)
    allowed = np.arange(2000) >= first_allowed if first_allowed else None
    found = index.match(["common", "absent"], index.statistics(None), allowed).best(50)
    assert sorted(found) == list(range(first_allowed, first_allowed + 50))
    assert not len(index.match(["absent"], index.statistics(None), allowed).best(50))


@pytest.mark.parametrize("large", [False, True])
def test_a_row_gets_its_bm25_score(large):
    index = word_index(TERMS, [[], ["the"]], large=large)
    idf, length = np.log(1 + 2001.5 / 1.5), 2 / (sum(map(len, TERMS)) / 2002)
    scores = word_scores(index, ["own7"], 2002)
    assert scores[7] == pytest.approx(idf * 2.2 / (1 + 1.2 * (0.25 + 0.75 * length)), rel=1e-5)
    assert scores.nonzero()[0].tolist() == [7]
    assert not word_scores(index, [], 2002).any()


@pytest.mark.parametrize("deleted", [False, True])
def test_rows_that_do_not_count_change_no_score(deleted):
    counted, wanted = np.arange(2000) % 7 == 3, ["filler", "own3", "own4", "common"]
    whole = word_index(TERMS[:1], TERMS[1:900], TERMS[900:], live=counted if deleted else None)
    scores = word_scores(whole, wanted, 2000, None if deleted else counted)
    assert scores[counted].tolist() == word_scores(word_index(TERMS[3::7]), wanted, counted.sum()).tolist()
    assert not scores[~counted].any()


def test_a_large_copy_finds_nearly_all_the_best_rows_by_words_and_scores_them_exactly(monkeypatch):
    monkeypatch.setattr("queryveil.copy.index.matches._FEW_POSTINGS", 0)
    rng = np.random.default_rng(0)
    rows = [[f"w{word}" for word in rng.zipf(1.3, rng.integers(5, 80))] for _ in range(3000)]
    exact, large, found = word_index(rows), word_index(rows[:900], rows[900:], large=True), []
    for numbers in rng.integers(1, [3, 6, 20, 60, 200, 400], (30, 6)):
        terms = [f"w{number}" for number in set(numbers)]
        scores = word_scores(exact, terms, 3000)
        assert word_scores(large, terms, 3000).tolist() == scores.tolist()
        best = large.match(terms, large.statistics(None), None).best(20)
        found.append((scores[best] >= np.sort(scores)[-10]).sum())
    assert np.mean(found) >= 9.9


@pytest.mark.parametrize(
    "where", [{"a": 1}, {"a": True}, {"a": ["1", 2.0]}, {"a": 1, "b": "x\ny"}, {"a": "tag"}, {"absent": 1}]
)
def test_a_filter_passes_the_rows_that_it_would_pass_one_by_one(where):
    values = [1, True, "1", 1.0, 2, None, ["tag", 1], {"deep": 1}]
    metadata = [{}, *({"a": a} | extra for a in values for extra in ({}, {"b": "x\ny", "c\t": 1}))]
    segments = [PackedFields(pack_fields(some)) for some in (metadata[:1], metadata[1:6], metadata[6:])]

    def field(name):
        return join_fields([each.field(name) for each in segments], [0, 1, 6], np.ones(len(metadata), bool))

    passing = Fields(len(metadata), field).passing(parse(where))
    assert passing.tolist() == [matches(entry, where) for entry in metadata]


def test_vectors_that_lean_a_little_get_the_grid_that_no_row_can_move():
    codec = Codec.for_vectors(clustered(384, 0.4)[1])
    assert codec.spread == 1 and not codec.centre.any()
