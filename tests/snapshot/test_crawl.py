"""Reading a store that can only be searched: all of it, within limits, and once."""

import logging
import os
import stat
import time
from dataclasses import replace

import numpy as np
import pytest

import queryveil
from queryveil import Client, InputError
from queryveil.core.similarity import top, unit
from queryveil.snapshot.budget import Budget, Metered, size_of
from queryveil.snapshot.crawl import new_crawl
from queryveil.stores import as_backend
from queryveil.stores.faults import QuotaSpent
from queryveil.types import Rows
from tests.quick_fits import quick_fits  # noqa: F401
from tests.stores.text_services import ByWords


class Capped:
    """By vector, with no count. It raises `stop` at request number `stop_at`."""

    def __init__(self, rows, cap=20, stop_at=None, scans=False):
        self.rows, self.cap, self.stop_at = rows, cap, stop_at
        self.asked, self.bytes, self.dimension = [], 0, rows.vectors.shape[1]
        if scans:
            self.scan = lambda: (self._give([i])[0] for i in range(len(rows)))

    def search(self, vector, limit):
        if len(self.asked) == self.stop_at:
            raise KeyboardInterrupt
        self.asked.append(vector.tobytes())
        return self._give(top(self.rows.vectors @ vector, min(limit, self.cap)))

    def _give(self, found):
        rows = self.rows
        self.bytes += size_of(rows.take(found))
        return [{"id": rows.ids[i], "text": rows.texts[i], "vector": rows.vectors[i]} for i in found]


def clusters(count, size, spread):
    rng = np.random.default_rng(0)
    vectors = unit(
        np.repeat(unit(rng.normal(size=(count, 24))), size, 0) + spread * rng.normal(size=(count * size, 24))
    )
    ids = list(map(str, range(len(vectors))))
    return Rows(ids, ids, [{}] * len(ids), vectors)


def crawl_of(store, encoder, budget):
    backend = Metered(as_backend(store), budget)
    crawl = new_crawl(backend, backend.describe(), encoder, [], store.cap)
    return crawl, [id_ for batch in crawl for id_ in batch.ids]


def service(kind, rows):
    return Capped(rows) if kind == "vector" else ByWords(rows, cap=20)


@pytest.mark.parametrize("rows", [clusters(10, 400, 0.2), clusters(120, 30, 0.01)], ids=["spread", "islands"])
@pytest.mark.parametrize("requests", [100, 500, None])
def test_the_estimate_is_right_or_absent(rows, requests, encoder):
    crawl, found = crawl_of(Capped(rows), encoder, Budget(requests))
    assert len(found) == len(set(found))
    assert crawl.coverage is None or crawl.coverage == pytest.approx(len(found) / len(rows), abs=0.05)
    if requests is None:
        assert crawl.coverage is not None
        assert len(found) >= 0.97 * len(rows)


def test_rows_without_lasting_ids_are_refused(encoder):
    store = Capped(clusters(2, 50, 0.2), cap=3)
    store._give = lambda found: [
        {"id": os.urandom(8).hex(), "text": "", "vector": store.rows.vectors[i] + np.random.rand()}
        for i in found
    ]
    with pytest.raises(queryveil.StoreError, match="never gives the same id"):
        crawl_of(store, encoder, Budget())


@pytest.mark.parametrize("kind", ["vector", "text"])
def test_a_copy_is_crawled_once_and_sync_finds_what_is_gone(kind, sample, tmp_path):
    store = service(kind, sample.rows.take(range(len(sample) - 2)))
    report = str(queryveil.fit(store, out=tmp_path, keep="all"))
    assert f"Holds:  {len(sample) - 2} rows" in report, report
    assert len(store.asked) < len(set(store.asked)) + 8
    report = queryveil.sync(tmp_path, service(kind, sample.rows.take(range(3, len(sample)))))
    assert (report.added, report.changed, report.removed) == (2, 0, 3)
    with Client.open(tmp_path) as client:
        assert client.search(sample.rows.texts[-1])[0].id == sample.rows.ids[-1]
        assert sample.rows.ids[0] not in [hit.id for hit in client.search(sample.rows.texts[0])]


def test_a_row_that_was_only_missed_stays(sample, tmp_path):
    queryveil.fit(Capped(sample.rows), out=tmp_path, keep="all")
    shy = Capped(sample.rows)
    others = Capped(sample.rows.take(range(5, len(sample))))
    shy.search = (
        lambda vector, limit, search=shy.search: (  # five rows answer only to their own vectors
            search if (sample.vectors[:5] @ unit(vector)).max() > 0.95 else others.search
        )(vector, limit)
    )
    assert queryveil.sync(tmp_path, shy).removed == 0
    failing = Capped(sample.rows)
    failing.search = lambda vector, limit, search=failing.search: (
        search(vector, limit) if len(failing.asked) < 8 else []
    )
    with pytest.raises(queryveil.StoreError, match="only some of its rows"):
        queryveil.sync(tmp_path, failing)


def test_a_stopped_fit_resumes_and_leaves_no_rows_behind(sample, tmp_path, cache):
    whole = Capped(sample.rows)
    queryveil.fit(whole, out=tmp_path / "whole", guard="none")
    for rows, resumed in [(sample.rows, True), (replace(sample.rows, texts=sample.rows.texts[::-1]), False)]:
        with pytest.raises(KeyboardInterrupt):
            queryveil.fit(Capped(sample.rows, stop_at=80), out=tmp_path / "p", guard="none")
        left = list((cache / "crawls").iterdir())
        assert {stat.S_IMODE(path.stat().st_mode) for path in left} == {0o600}
        again = Capped(rows)
        queryveil.fit(again, out=tmp_path / "p", guard="none")
        assert (len(again.asked) < len(whole.asked) - 60) == resumed
        assert not any(path.exists() for path in left)


def test_a_fit_that_spent_its_quota_does_not_pay_again(sample, tmp_path):
    class Metering(Capped):
        def search(self, vector, limit):
            if len(self.asked) == 80:
                raise QuotaSpent("no credit is left")
            return super().search(vector, limit)

    whole, again = Capped(sample.rows), Capped(sample.rows)
    queryveil.fit(whole, out=tmp_path / "whole", guard="none")
    with pytest.raises(QuotaSpent):
        queryveil.fit(Metering(sample.rows), out=tmp_path / "p", guard="none")
    queryveil.fit(again, out=tmp_path / "p", guard="none")
    assert len(again.asked) < len(whole.asked) - 60


def test_a_resumed_copy_is_as_old_as_its_first_reply(sample, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        queryveil.fit(Capped(sample.rows, stop_at=80), out=tmp_path)
    stopped = time.time()
    queryveil.fit(Capped(sample.rows), out=tmp_path)
    assert Client.open(tmp_path).synced < stopped


def test_a_store_that_was_empty_for_one_run_is_asked_again(sample, tmp_path):
    store = Capped(sample.rows.take(range(40)), cap=0)
    with pytest.raises(queryveil.StoreError, match="empty"):
        queryveil.fit(store, out=tmp_path)
    store.cap = 20
    assert "Holds:  40 rows" in str(queryveil.fit(store, out=tmp_path))


@pytest.mark.parametrize("kind", ["vector", "text"])
@pytest.mark.parametrize("flags", [{"bits": 6}, {"keep": "all"}], ids=["anchors", "copy"])
def test_max_requests_is_hard_and_its_cost_is_said(kind, flags, sample, tmp_path):
    store = service(kind, sample.rows)
    store.cap = 8
    if "keep" in flags:
        with pytest.raises(InputError, match=r"--max-requests allows too little.*--force.*--guard anchor"):
            queryveil.fit(store, out=tmp_path / "refused", max_requests=40)
        assert len(store.asked) <= 40 and not (tmp_path / "refused").exists()
        store.asked.clear()
    report = queryveil.fit(store, out=tmp_path, max_requests=40, force=True, **flags)
    assert len(store.asked) <= 40
    assert "--max-requests ended the reading early" in str(report)
    assert "Recall: not known" in str(report)
    assert (report.recall_known, report.rows_reached) == (False, None)
    with Client.open(tmp_path, store=store) as client:
        assert client.search("blood pressure", k=3)
    if "keep" in flags:
        store.asked.clear()
        assert queryveil.sync(tmp_path, store).removed == 0 and len(store.asked) <= 40


@pytest.mark.parametrize("scans", [False, True])
def test_max_download_is_hard(scans, sample, tmp_path):
    store = Capped(sample.rows, cap=1000, scans=scans)
    report = queryveil.fit(store, out=tmp_path, bits=3, max_download="300kB")
    assert 150_000 < store.bytes <= 300_000
    assert "--max-download" in str(report)


def with_long_rows(rows, places, size):
    texts = [text + " filler" * (size // 7) * (at in places) for at, text in enumerate(rows.texts)]
    return replace(rows, texts=texts)


def test_max_download_leaves_room_for_the_largest_rows_to_come_together():
    rows = with_long_rows(clusters(1, 200, 1), range(0, 200, 20), 10_000)
    for limit in range(150_000, 400_000, 10_000):
        budget = Budget(most_bytes=limit)
        with pytest.raises(InputError, match="--max-download"):
            for reply in [*np.split(np.arange(200), 10), *[range(0, 200, 10)] * 10]:
                budget.ask_for(20)
                budget.got(rows.take(reply))
        assert budget.bytes <= limit


def test_max_download_stops_a_scan_whose_rows_suddenly_grow(sample, tmp_path):
    store = Capped(with_long_rows(sample.rows, range(100, len(sample)), 100_000), scans=True)
    store.search = Capped(sample.rows).search
    report = queryveil.fit(store, out=tmp_path, max_download="2MB", force=True)
    assert 300_000 < store.bytes <= 2_000_000
    assert "--max-download ended the reading early" in str(report)


def test_a_reply_that_passes_max_download_is_the_last_and_is_owned_up_to(sample, tmp_path):
    store = Capped(sample.rows)
    search, huge = store.search, with_long_rows(sample.rows, range(len(sample)), 100_000)

    def growing(vector, limit):
        store.rows = huge if len(store.asked) >= 20 else sample.rows
        return search(vector, limit)

    store.search = growing
    assert "--max-download was passed by" in str(
        queryveil.fit(store, out=tmp_path, max_download="2MB", force=True)
    )
    assert len(store.asked) == 21


@pytest.mark.parametrize("flags", [{"max_requests": 2}, {"max_requests": 0}, {"max_download": "lots"}])
def test_a_limit_that_cannot_work_is_named(flags, sample, tmp_path):
    store = Capped(sample.rows)
    with pytest.raises(InputError, match=r"max.(requests|download)"):
        queryveil.fit(store, out=tmp_path, **flags)
    assert len(store.asked) <= 2


def test_the_cost_is_said_first_and_an_exact_stores_replies_are_learned_from_its_scan(
    sample, tmp_path, caplog
):
    exact, noisy = Capped(sample.rows, scans=True), Capped(sample.rows, scans=True)
    scan = exact.scan
    exact.scan = lambda: (row for row in scan() if "will take about" in caplog.text)
    noisy.search = lambda vector, limit, search=noisy.search: search(np.roll(vector, 1), limit)
    with caplog.at_level(logging.WARNING, "queryveil"):
        good, bad = (queryveil.fit(s, out=tmp_path / str(id(s)), bits=6, fetch=20) for s in (exact, noisy))
    assert len(exact.asked) < 20 < 50 < len(noisy.asked)
    assert bad.recall < good.recall / 2
