import json
import shutil
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from queryveil import Client, InputError, ProfileError, QueryveilWarning, check, fit, index
from queryveil.fitting import context
from queryveil.modes import load_profile
from queryveil.profile import storage
from queryveil.snapshot import Snapshot
from queryveil.stores.urls import same_store

FORMAT_1 = Path(__file__).parents[1] / "fixtures/format-1"
TENANT = {"tenant": "a"}


@pytest.fixture(autouse=True)
def _few_test_queries(monkeypatch):
    monkeypatch.setattr(context, "_TEST_QUERIES", 30)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "profile"


@pytest.fixture(scope="module")
def store(tiny_store, tiny_model, tmp_path_factory):
    """Two collections, each with two tenants."""
    path = tmp_path_factory.mktemp("tenants")
    rows = replace(tiny_store.rows.take(range(60)), metadata=[{"tenant": "ab"[n % 2]} for n in range(60)])
    for collection in ("notes", "other"):
        index(rows, str(path), tiny_model, collection=collection)
    return str(path)


@pytest.fixture
def first_fit(store, tiny_model, out):
    return lambda **flags: fit(store, tiny_model, out, collection="notes", **flags)


def tenants(out):
    with Client.open(out) as client:
        return {hit.metadata["tenant"] for hit in client.search("chest pain", k=40)}


def test_the_same_store_keeps_its_filter_and_model_until_they_are_cleared(first_fit, store, out, run_cli):
    first_fit(filter=TENANT, query_prefix="find: ", guard="gaussian", fetch=7)
    said = run_cli("fit", "--store", f"{store}/.", "--out", out).stdout
    assert """--collection notes --filter '{"tenant": "a"}'""" in said and "--model" in said
    profile = load_profile(out)
    assert (profile.guard.kind, profile.fetch, profile.encoder.recipe.query_prefix) == (
        "anchor",
        1000,
        "find: ",
    )
    assert tenants(out) == {"a"}
    assert run_cli("fit", "--store", store, "--out", out, "--filter", "{}").exit_code == 0
    assert tenants(out) == {"a", "b"}


@pytest.mark.parametrize("other", ["collection", "object", "unreadable"])
def test_a_refit_never_drops_a_filter_or_a_copy_untold(first_fit, store, tiny_store, tiny_model, out, other):
    first = first_fit(filter=TENANT, max_age="7d")
    flags = {"store": tiny_store} if other == "object" else {"store": store, "collection": "other"}
    if other == "unreadable":
        (out / "profile.json").write_text("{")
    with pytest.raises(ProfileError if other == "unreadable" else InputError, match="--filter"):
        fit(model=tiny_model, out=out, **flags)
    if other != "unreadable":
        assert load_profile(out).checksum == first.checksum
    assert fit(model=tiny_model, out=out, filter={}, force=other == "unreadable", **flags).guard == "copy"
    assert load_profile(out).copy.max_age == (86_400 if other == "unreadable" else 7 * 86_400)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("postgres://me:secret@DB.example:5432/a?sslmode=require", "postgresql://you@db.example/a", True),
        ("chroma+https://key@127.0.0.1:8000/", "chroma+http://localhost:8000", True),
        ("postgresql://db.example/a", "postgresql://db.example/b", False),
        ("qdrant+http://[::1]:6333", "qdrant+http://localhost:6334", False),
        ("chroma+http://h?database=a", "chroma+http://h?database=b", False),
        ("chroma+http://h", "qdrant+http://h", False),
        ("/stores/a/../b/", "/stores/b", True),
        ("/stores/a", "/stores/b", False),
    ],
)
def test_spelling_does_not_make_another_store(one, other, same):
    assert same_store(one, other) == same_store(other, one) == same


def test_with_no_store_every_setting_is_repeated(first_fit, out, tmp_path, monkeypatch, run_cli):
    monkeypatch.chdir(tmp_path)
    Path("public.txt").write_text("sore throat\nback pain\n")
    first_fit(guard="gaussian", epsilon=0.2, fetch=np.int64(9), filter=TENANT, texts="public.txt", seed=3)
    before = load_profile(out)
    monkeypatch.chdir(out)
    said = run_cli("fit", "--out", out, "--verbose").stdout
    assert "--guard gaussian" in said and "sample of --texts" in said
    after = load_profile(out)
    assert (after.fit_settings, after.store, after.guard.epsilon) == (before.fit_settings, before.store, 0.2)
    assert after.canaries.queries == before.canaries.queries
    with warnings.catch_warnings(action="error", category=QueryveilWarning):
        report = fit(out=out, guard="anchor", bits=1)  # the old guard's flags go quietly
        assert (report.guard, report.bits, report.fetch) == ("anchor", 1, 9)


def test_a_repeat_keeps_a_table_that_has_fewer_bits_than_were_allowed(first_fit, out):
    assert first_fit(bits=10).bits == 5
    assert "was kept" in str(fit(out=out))


def test_what_cannot_be_repeated_is_named(first_fit, tiny_store, tiny_model, out):
    with pytest.raises(InputError, match=r"no profile .* pass --store"):
        fit(out=out)
    first_fit(bits=0, texts=["sore throat"])
    with pytest.raises(InputError, match=r"--texts, which it does not record"):
        fit(out=out)
    fit(out=out, texts=[])
    fit(tiny_store, tiny_model, out)
    with pytest.raises(InputError, match="Store object"):
        fit(out=out)


def test_the_profiles_own_encoder_serves_when_its_folder_is_gone(store, tiny_model, out, tmp_path):
    model = shutil.copytree(tiny_model, tmp_path / "model")
    first = fit(store, model, out, collection="notes", bits=1)
    shutil.rmtree(model)
    assert fit(out=out).checksum == first.checksum
    fit(store, out=out, query_prefix="find: ")
    assert load_profile(out).encoder.recipe.query_prefix == "find: "


@pytest.mark.parametrize("name", ["anchor", "procrustes"])
def test_a_format_1_profile_is_repeated_from_what_it_holds(name, out, monkeypatch):
    monkeypatch.chdir(FORMAT_1)  # the fixture's store has a relative path
    before = load_profile(shutil.copytree(FORMAT_1 / name, out))
    fit(out=out)
    after = load_profile(out)
    assert json.loads((out / "profile.json").read_text())["format"] == storage.FORMAT
    assert (after.fetch, after.alignment.kind) == (before.fetch, before.alignment.kind)
    assert after.encoder.fingerprint == before.encoder.fingerprint
    assert (after.cross_encoder is None) == (before.cross_encoder is None)
    old, new = before.guard.save(), after.guard.save()
    assert (new.kind, after.guard.bits, after.guard.epsilon) == (
        old.kind,
        before.guard.bits,
        before.guard.epsilon,
    )
    np.testing.assert_equal(new.arrays.get("table"), old.arrays.get("table"))


@pytest.mark.parametrize("flags", [{"guard": "anchor"}, {"bits": 0}])
def test_a_kept_table_that_misses_its_goal_is_said_and_fails_check(tiny_store, tiny_model, out, flags):
    fit(Snapshot(tiny_store.rows.take(range(40))), tiny_model, out, fetch=80, **flags)
    for _ in range(2):  # a second refit does not lower the goal
        report = fit(tiny_store, out=out)
        assert report.bits == 0
        assert "miss the goal of 0.9: pass --new-anchors" in str(report)
    verdict = check(out, store=tiny_store)
    assert not verdict.ok and "--new-anchors or a larger --fetch" in str(verdict)
    for way_out in ({"recall": 0.1}, {"new_anchors": True, "fetch": 80}):
        assert "WARNING" not in str(fit(tiny_store, out=out, **way_out))
        assert check(out, store=tiny_store).ok


def test_the_same_bits_keep_a_table_that_is_smaller_than_they_allow(tiny_store, tiny_model, out, caplog):
    flags = {"bits": 6, "recall": 0.2, "fetch": 100}
    assert fit(Snapshot(tiny_store.rows.take(range(200))), tiny_model, out, **flags).bits < 6
    table = load_profile(out).guard.table
    fit(tiny_store, tiny_model, out, **flags)
    np.testing.assert_equal(load_profile(out).guard.table, table)
    assert "new bits" not in caplog.text


def test_a_table_that_was_always_coarse_refits_and_passes(tiny_store, tiny_model, out):
    assert fit(tiny_store, tiny_model, out, bits=1, fetch=30).recall < 0.9
    assert "WARNING" not in str(fit(tiny_store, out=out))
    assert check(out, store=tiny_store).ok


def test_a_row_cap_is_probed_again(tiny_store, tiny_model, out):
    class Capped(Snapshot):
        def search(self, vector, limit):
            return super().search(vector, min(limit, 73))

    for _ in range(2):
        flags = {} if out.exists() else {"bits": 1, "fetch": 200}
        assert fit(Capped(tiny_store.rows), tiny_model, out, **flags).fetch == 73
    assert fit(tiny_store, out=out).fetch == 200


def test_a_refit_mends_damage_unless_it_is_to_the_anchors(first_fit, out):
    first = first_fit(bits=1, filter=TENANT)
    for path in [*out.glob("bm25-*"), *out.glob("encoder-*")]:
        path.unlink()
    assert fit(out=out).checksum == first.checksum
    next(out.glob("guard-*")).unlink()
    with pytest.raises(ProfileError, match="--new-anchors"):
        fit(out=out)
    assert fit(out=out, new_anchors=True).checksum == first.checksum
