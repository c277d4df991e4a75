"""Reading a store that asks us to slow down."""

from itertools import count
from types import SimpleNamespace

import pytest

from queryveil import index
from queryveil.stores import as_backend, backoff
from queryveil.stores.base import StoreSettings
from queryveil.stores.faults import QuotaSpent, StoreThrottle, TransientStoreError
from tests.stores.data import make_rows, reading, scanned
from tests.stores.stand_ins import Refusal

ROWS = make_rows(520)


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    monkeypatch.setattr(backoff, "sleep", (waited := []).append)
    return waited


class TooMany(Exception):
    status = 429


def refusing(server, monkeypatch, message, every):
    answer, numbers = server.answer, count(1)

    def some(*request):
        if next(numbers) % every == 0:
            raise Refusal(429, message)
        return answer(*request)

    server.requests.clear()
    monkeypatch.setattr(server, "answer", some)


@pytest.mark.parametrize("kind", ["qdrant", "pinecone"])
def test_a_scan_goes_on_from_the_page_that_was_refused(stores, kind, name, monkeypatch, waits):
    index(ROWS, stores.url(kind), collection=name)
    with reading(stores.url(kind), name) as backend:
        backend.describe()
        refusing(stores.server(kind), monkeypatch, "slow down", 2)  # so a scan that began again would not end
        assert sorted(scanned(backend).ids) == sorted(ROWS.ids)
    assert set(waits) == {0.25}


def test_a_monthly_cap_is_final_and_a_lasting_throttle_is_waited_for_once(stores, name, monkeypatch, waits):
    index(ROWS.take(range(3)), stores.url("pinecone"), collection=name)
    with reading(stores.url("pinecone"), name) as backend:
        backend.describe()
        refusing(
            stores.server("pinecone"),
            monkeypatch,
            "You've reached your egress limit for the current month",
            1,
        )
        with pytest.raises(QuotaSpent, match="egress limit"):
            scanned(backend)
        assert not waits
        refusing(stores.server("pinecone"), monkeypatch, "slow down", 1)
        with pytest.raises(StoreThrottle, match="slow down"):
            scanned(backend)
    assert 120 < sum(waits) <= 180


def test_a_scan_that_cannot_go_on_is_begun_again_and_repeats_no_row(waits):
    ids, ends = [1, 2, 2, 3, 2, 4], iter([2, 0, 4, None])

    def scan():
        end = next(ends)
        yield from ({"id": id_, "text": "t", "metadata": {"n": id_}} for id_ in ids[:end])
        if end is not None:
            raise TooMany

    backend = as_backend(
        SimpleNamespace(scan=scan, count=lambda: 6), settings=StoreSettings(url="", filter={"n": {"$lt": 4}})
    )
    backend.watch_discards((discarded := []).append)
    assert backend.describe().rows is None
    assert scanned(backend).ids == ["1", "2", "2", "3", "2"]
    assert (len(waits), backend.describe().rows, [rows.ids for rows in discarded]) == (3, 5, [["4"]])


def test_faults_are_tried_again_only_as_often_as_asked(waits):
    def fail():
        raise TransientStoreError("down")

    with pytest.raises(TransientStoreError):
        backoff.with_backoff(fail, faults=2)
    assert len(waits) == 2
