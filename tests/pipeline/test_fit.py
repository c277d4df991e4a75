import errno
import itertools
import os
import signal
import subprocess
import sys
from dataclasses import replace
from inspect import signature

import numpy as np
import pytest

from queryveil import Client, InputError, ProfileError, QueryveilWarning, StoreError, check, fit
from queryveil.fitting import context
from queryveil.fitting.settings import DEFAULTS, flag
from queryveil.modes import load_profile
from queryveil.snapshot import Snapshot, crawl
from queryveil.stores.faults import TransientStoreError

KILLED_WHILE_SAVING = """
import os, pathlib, signal, sys
from queryveil import fit
rename = pathlib.Path.replace
def die_at_the_manifest(source, target):
    if target.name == "profile.json":
        os.kill(os.getpid(), signal.SIGKILL)
    return rename(source, target)
pathlib.Path.replace = die_at_the_manifest
fit(sys.argv[1], sys.argv[2], sys.argv[3], bits=1, fetch=20)
"""


@pytest.fixture
def quick_fit(tiny_store, tiny_model, tmp_path):
    """In the live mode."""
    return lambda store=tiny_store, **options: fit(
        store, tiny_model, tmp_path / "profile", keep="none", **options
    )


def table_in(folder):
    return load_profile(folder / "profile").guard.table


def test_the_report_says_what_was_measured_and_what_stays_visible(quick_fit):
    report = quick_fit(bits=3, fetch=100, texts=["sore throat", "back pain"])
    assert "Recall on a sample of --texts: " in str(report)
    assert (report.align, report.guard, report.bits, report.fetch) == ("none", "anchor", 3, 100)
    assert 100 * 32 * 4 < report.bytes_per_search < 100 * 1000
    assert 100 / 300 < report.recall <= 1
    assert 0.9 < report.rows_reached <= 1
    for phrase in (
        f"{report.recall:.2f}",
        "3 bits",
        "bytes",
        "topic",
        "narrowest",
        "not differential privacy",
    ):
        assert phrase in str(report)


def test_a_goal_gets_the_fewest_bits_that_reach_it(quick_fit):
    report = quick_fit(recall=0.8, fetch=100)
    assert report.recall >= 0.8 > quick_fit(bits=report.bits - 1, fetch=100).recall


def test_a_goal_out_of_reach_writes_nothing(quick_fit, tmp_path):
    with pytest.raises(InputError, match=r"no table of up to 3 bits reaches recall 0\.9"):
        quick_fit(recall=0.9, bits=3, fetch=10)
    assert not (tmp_path / "profile").exists()


@pytest.mark.parametrize("rows", [1, 2, 7])
def test_a_store_smaller_than_k_reveals_nothing_and_gives_its_real_rows(
    quick_fit, tiny_store, tmp_path, rows
):
    store = Snapshot(tiny_store.rows.take(range(rows)))
    report = quick_fit(store)
    assert (report.bits, report.recall) == (0, 1)
    hits = Client.open(tmp_path / "profile", store=store).search("blood pressure", k=10)
    assert sorted(hit.id for hit in hits) == sorted(store.rows.ids)


def test_a_refit_keeps_the_table_unless_asked(quick_fit, tiny_store, tmp_path):
    quick_fit(Snapshot(tiny_store.rows.take(range(200))), bits=3, fetch=50)
    first = table_in(tmp_path)
    report = quick_fit()
    assert np.array_equal(table_in(tmp_path), first)
    assert report.fetch == 50
    assert "was kept" in str(report)
    with pytest.raises(InputError, match="--new-anchors"):
        quick_fit(recall=0.999)
    quick_fit(bits=3, fetch=50, new_anchors=True)
    assert not np.array_equal(table_in(tmp_path), first)
    (tmp_path / "profile/profile.json").write_text("{")
    with pytest.raises(ProfileError, match="--force"):
        quick_fit()


@pytest.mark.parametrize("refuses", [True, False])
def test_a_row_cap_is_found_and_planned_within(quick_fit, tiny_store, refuses):
    class Capped(Snapshot):
        def search(self, vector, limit):
            if refuses and limit > 73:
                raise StoreError("too many")
            return super().search(vector, min(limit, 73))

    report = quick_fit(Capped(tiny_store.rows), bits=3)
    assert report.fetch == 73
    assert "at most 73 rows" in str(report)


def test_a_store_larger_than_the_sketch_is_sampled(quick_fit, tiny_store, tmp_path, monkeypatch):
    monkeypatch.setattr(context, "MOST_ROWS", 160)
    report = quick_fit(bits=3, fetch=100)
    profile = load_profile(tmp_path / "profile")
    assert len(profile.guard.router.codes) <= 160
    assert profile.info.rows == 300
    assert report.recall > 0.5


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"bits": 17}, "from 0 to 16"),
        ({"bits": -1}, "from 0 to 16"),
        ({"fetch": 10_001}, "from 1 to 10,000"),
        ({"recall": 1.5}, "from 0.01 to 1"),
        ({"recall": float("nan")}, "from 0.01 to 1"),
        ({"guard": "onion"}, "guard must"),
        ({"guard": "none", "bits": 8}, "anchor guard"),
        ({"guard": "gaussian", "epsilon": 1}, "epsilon"),
        ({"guard": "entroguard", "rho": 0.3}, "rho"),
        ({"guard": "entroguard", "steps": 0}, "steps"),
        ({"align": "magic"}, "align must"),
        ({"provider": "openai:any"}, "needs --texts"),
    ],
)
def test_bad_options_are_refused_before_the_store_is_touched(quick_fit, recorder, options, cause):
    with pytest.raises(InputError, match=cause):
        quick_fit(recorder, **options)
    assert recorder.sent == []


@pytest.mark.parametrize(
    "options",
    [
        {"epsilon": 0.1},
        {"steps": 0},
        {"guard": "gaussian", "rho": 0.9},
        {"guard": "none", "new_anchors": True},
        {"align": "linear", "tau": 0.5},
    ],
)
def test_a_flag_with_no_effect_warns_before_the_store_is_touched(quick_fit, recorder, options):
    recorder.error = StoreError("reached the store")
    flag = list(options)[-1].replace("_", "-")
    with pytest.warns(QueryveilWarning, match=f"--{flag} is ignored"), pytest.raises(StoreError):
        quick_fit(recorder, **options)


def test_an_unwritable_folder_is_found_before_the_store_is_touched(quick_fit, recorder, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(os, "open", refuse)  # modes do not bind root
    with pytest.raises(ProfileError, match="cannot write"):
        quick_fit(recorder)
    assert recorder.sent == []


def test_a_profile_that_pulls_every_row_is_not_said_to_leak(quick_fit):
    table, caveats = str(quick_fit(fetch=5000)).split("\n\n")[1:]
    assert [line.split(":")[0] for line in table.splitlines()] == [
        "Sends",
        "Reveals",
        "Recall",
        "Pulls",
        "Size",
        "Read",
    ]
    assert "Reveals: only that you searched" in table
    assert "at most 0 bits" in table and "all 300 rows" in table
    caveat, instead = caveats.splitlines()
    assert "reveals nothing" in caveat and "--keep all" in instead and "topic" not in caveats


def test_help_opens_with_the_common_flags_and_offers_every_setting(run_cli):
    common, _, rest = run_cli("fit", "--help").stdout.partition("\nThe store:\n")
    assert "--max-age" in common and "--bits" not in common and "The live mode" in rest
    assert set(signature(fit).parameters) == {*DEFAULTS, "out", "key"}
    assert all(f"  {flag(name)} " in common + rest for name in DEFAULTS)


def test_a_store_with_no_scan_has_its_cap_probed_once(quick_fit, tiny_store, monkeypatch):
    class NoScan(Snapshot):
        def scan(self):
            return None

    probes, probe = [], context.largest_reply
    for module in (context, crawl):
        monkeypatch.setattr(module, "largest_reply", lambda *given: probes.append(given) or probe(*given))
    assert quick_fit(NoScan(tiny_store.rows), bits=0, fetch=20).fetch == 20
    assert len(probes) == 1


def test_passing_faults_stop_neither_fit_nor_check(quick_fit, tiny_store, tmp_path):
    class Flaky(Snapshot):
        searches = itertools.count(1)

        def scan(self):
            return None

        def search(self, vector, limit):
            if next(self.searches) % 25 == 0:
                raise TransientStoreError("the connection was cut")
            return super().search(vector, limit)

    store = Flaky(tiny_store.rows)
    assert quick_fit(store, bits=1, fetch=200).fetch == 200
    assert check(tmp_path / "profile", store=store).ok


def test_rows_without_text_name_the_flag(quick_fit, tiny_store):
    with pytest.raises(InputError, match="text"):
        quick_fit(Snapshot(replace(tiny_store.rows, texts=[""] * 300)))


def test_a_killed_fit_leaves_the_old_profile_and_can_run_again(tiny_store, tiny_model, tmp_path):
    from queryveil import index

    store, out = str(tmp_path / "store"), tmp_path / "profile"
    index(tiny_store.rows.take(range(60)), store, tiny_model)
    old = fit(store, tiny_model, out, guard="gaussian")
    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_SAVING, store, tiny_model, out])
    assert killed.returncode == -signal.SIGKILL
    assert load_profile(out).checksum == old.checksum
    assert fit(store, tiny_model, out, bits=1, fetch=20).checksum == load_profile(out).checksum
    assert not list(out.glob(".partial-*"))
