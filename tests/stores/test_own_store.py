"""The public `Store` protocol."""

from dataclasses import asdict
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

from queryveil import InputError, StoreError
from queryveil.stores import as_backend
from queryveil.stores.base import StoreInfo
from queryveil.stores.snapshot import Snapshot
from tests.stores.data import contents, make_rows, scanned

QUERY = np.float32([1, 0])


def replying(*rows, **members):
    return as_backend(SimpleNamespace(search=lambda vector, limit: rows, **members))


def test_only_search_is_required():
    backend = replying({"id": 7, "text": "a"}, {"id": "7", "text": "again"}, {"id": -1, "text": None})
    found = backend.search(QUERY, 5)
    assert (contents(found), found.vectors) == ({"7": ("a", {})}, None)
    assert backend.scan() is None
    assert asdict(backend.describe()) == {
        "takes_text": False,
        "metric": "cosine",
        "dimension": None,
        "rows": None,
        "max_rows": None,
    }


def test_the_optional_members():
    rows = [{"id": i, "text": "t", "metadata": {"n": i}, "vector": [i, 1]} for i in range(2500)]
    backend = replying(*rows, scan=lambda: rows, metric="l2", dimension=2, max_rows=100)
    assert backend.describe() == StoreInfo(metric="l2", dimension=2, rows=None, max_rows=100)
    everything = scanned(backend)
    assert (everything.vectors[-1].tolist(), everything.metadata[-1]) == ([2499, 1], {"n": 2499})
    with pytest.raises(StoreError, match="at most 100 rows"):
        backend.search(QUERY, 101)
    with pytest.raises(StoreError, match=r"2-dimensional.*3-dimensional"):
        backend.search(np.ones(3), 1)


def test_an_endless_reply_is_cut_and_the_vector_is_a_copy():
    def search(vector, limit):
        vector *= 0
        return ({"id": i, "text": ""} for i in count())

    assert len(as_backend(SimpleNamespace(search=search)).search(QUERY, 3)) == 3
    assert QUERY.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([("a", "text")], "not a mapping"),
        ([{"text": "no id"}], "not a mapping with 'id'"),
        ([{"id": "a"}], "'text' is not a string"),
        ([{"id": "a", "text": "", "metadata": "x"}], "'metadata' not a mapping"),
        ([{"id": "a", "text": "", "vector": [np.nan, 1]}], "NaN"),
        (
            [{"id": "a", "text": "", "vector": [1, 2]}, {"id": "b", "text": "", "vector": [1]}],
            "differ in size",
        ),
        ([{"id": "a", "text": "", "vector": [1, 2, 3]}], "3-dimensional.*2-dimensional"),
    ],
)
def test_a_bad_reply_is_named(rows, cause):
    with pytest.raises(StoreError, match=cause):
        replying(*rows).search(QUERY, 5)


def test_its_exceptions_become_one_harmless_line():
    def fail(*arguments):
        yield {"id": 1, "text": ""}
        raise OSError("gone\n\x1b[2J")

    backend = as_backend(SimpleNamespace(search=fail, scan=fail))
    for call in (lambda: backend.search(QUERY, 5), lambda: scanned(backend)):
        with pytest.raises(StoreError, match=r"failed: gone \ufffd\[2J$"):
            call()


@pytest.mark.parametrize(
    "store",
    [object(), SimpleNamespace(search=print, metric="hamming"), SimpleNamespace(search=print, max_rows=0)],
)
def test_what_is_not_a_store_is_refused(store):
    with pytest.raises(InputError):
        as_backend(store)


def test_a_borrowed_store_stays_open():
    closed = []
    snapshot = Snapshot(make_rows(3))
    snapshot.close = lambda: closed.append(True)
    as_backend(snapshot).close()
    replying(close=snapshot.close).close()
    assert not closed
