"""`fit`, then `search`, on each store."""

import json
import re

import numpy as np
import pytest

import queryveil
from queryveil.profile import Profile
from tests.stores.data import SERVED
from tests.stores.stand_ins import JsonServer, Refusal

QUERY = "burning feeling in my chest after meals"


@pytest.mark.parametrize("kind", SERVED)
def test_fit_then_search(stores, kind, name, sample, tmp_path, run_cli):
    url = stores.url(kind, dimension=384)
    heartburn = sample.rows.ids.index("heartburn")
    queryveil.index(sample.rows.take(range(heartburn % 3, len(sample), 3)), url, collection=name)
    fitted = run_cli(
        "fit", "--store", url, "--collection", name, "--out", tmp_path, "--bits", 2, "--fetch", 50
    )
    assert fitted.exit_code == 0, fitted.stderr
    hits = json.loads(run_cli("search", "--profile", tmp_path, "--json", "-k", 3, QUERY).stdout)["hits"]
    expected = (sample.rows.texts[heartburn], sample.rows.metadata[heartburn])
    assert {hit["id"]: (hit["text"], hit["metadata"]) for hit in hits}["heartburn"] == expected


def test_a_read_only_password_is_used_but_never_kept(postgres, name, sample, tmp_path, run_cli, monkeypatch):
    postgres.sql(f"CREATE ROLE {name} LOGIN PASSWORD 'hunter/2@x'")
    postgres.sql(f"ALTER ROLE {name} SET default_transaction_read_only = on")
    queryveil.index(sample.rows.take(range(5)), postgres.url, collection=name)
    postgres.sql(f"GRANT SELECT ON {name} TO {name}")
    queryveil.index(sample.rows.take(range(60)), postgres.url, collection=name)  # the grant must carry over
    url = postgres.url.replace("postgres@", f"{name}:hunter%2F2%40x@")

    fitted = run_cli("fit", "--store", url, "--collection", name, "--out", tmp_path, "--guard", "none")
    assert fitted.exit_code == 0, fitted.stderr
    assert "hunter%" not in fitted.stdout + fitted.stderr
    saved = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"hunter%" not in saved
    assert b"hunter/" not in saved

    refused = run_cli("search", "--profile", tmp_path, QUERY)
    assert (refused.exit_code, len(refused.stderr.splitlines())) == (2, 1)
    assert "password" in refused.stderr
    monkeypatch.setenv("PGPASSWORD", "hunter/2@x")
    assert run_cli("search", "--profile", tmp_path, QUERY).exit_code == 0


class Vendor(JsonServer):
    """At most 100 texts for a vector, and nothing else."""

    def __init__(self, snapshot):
        super().__init__()
        self.snapshot = snapshot

    def answer(self, method, path, query, body, headers):
        if body["top"] > 100:
            raise Refusal(400, "top must be at most 100")
        rows = self.snapshot.search(np.float32(body["vector"]), body["top"])
        return {
            "results": [{"key": k, "passage": text} for k, text in zip(rows.ids, rows.texts, strict=True)]
        }


def test_the_barest_vendor_in_the_docs(sample, tmp_path, monkeypatch, pytestconfig):
    (example,) = re.findall(
        r"```python\n(.*?)```", (pytestconfig.rootpath / "docs/guides/own-store.md").read_text(), re.S
    )
    monkeypatch.chdir(tmp_path)
    vendor = Vendor(sample).start()
    names = {"vendor_url": f"http://127.0.0.1:{vendor.port}/search"}
    try:
        exec(example, names)
    finally:
        vendor.kill()
    profile = Profile.load("profile")
    assert profile.fetch == 100
    assert profile.recall > 0.7
    assert "heartburn" in [hit.id for hit in names["hits"]]
    _, last = vendor.requests[-1]
    assert last["top"] == 100
    assert last["vector"] in profile.guard.table.tolist()
