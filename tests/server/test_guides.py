"""The guides' code, as it stands there, but for ports that the system hands out."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

import queryveil
from tests.servers import free_port

GUIDES = Path(__file__).parents[2] / "docs/guides"


def blocks(guide, language):
    return re.findall(rf"```{language}\n(.*?)```", (GUIDES / guide).read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """Runs a script, and gives what it printed. The servers that it starts live until the test ends."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    ports, groups = {"8765": str(free_port()), "8766": str(free_port())}, []

    def run(script):
        output = tmp_path / f"output-{len(groups)}"
        script = re.sub("876[56]", lambda port: ports[port[0]], script)
        with output.open("w") as file:
            groups.append(subprocess.Popen(["bash", "-ec", script], stdout=file, start_new_session=True))
        assert groups[-1].wait(600) == 0
        return output.read_text()

    yield run
    for group in groups:
        with suppress(ProcessLookupError):
            os.killpg(group.pid, signal.SIGKILL)


def searches(printed):
    starts = [found.start() for found in re.finditer('{"query"', printed)]
    return [json.JSONDecoder().raw_decode(printed, start)[0]["hits"] for start in starts]


@pytest.fixture
def rows(sample):
    rows = sample.rows.take(n for n, id_ in enumerate(sample.rows.ids) if n % 5 == 0 and id_ != "gout")
    return replace(rows, metadata=[{"customer": ("acme", "globex")[n % 2]} for n in range(len(rows))])


@pytest.mark.filterwarnings("ignore:fewer than")
def test_serve_several_tenants(shell, rows, tmp_path, monkeypatch, capsys):
    queryveil.index(rows, tmp_path / "store")
    monkeypatch.setenv("STORE", str(tmp_path / "store"))
    fit, serve = blocks("tenants.md", "sh")
    shell(fit)
    exec(*blocks("tenants.md", "python"), {})
    assert capsys.readouterr().out.count("'customer': 'acme'") == 3
    Path("tenants.toml").write_text(*blocks("tenants.md", "toml"))
    (hits,) = searches(shell(serve))
    assert [hit["metadata"] for hit in hits] == [{"customer": "globex"}] * 3


@pytest.fixture
def behind(shell, rows, sample):
    """A copy in `profile`, whose store has since gained one row."""
    queryveil.index(rows, Path("store").absolute())
    queryveil.fit(Path("store").absolute(), out="profile", keep="all")
    more = rows.join([rows, sample.rows.take([sample.rows.ids.index("gout")])])
    queryveil.index(more, Path("store").absolute(), update=True)


def test_run_several_replicas(shell, behind):
    start, sync, search = blocks("replicas.md", "sh")
    shell(start)
    assert [hits[0]["id"] == "gout" for hits in searches(shell(search))] == [False, False]
    shell(sync)
    assert [hits[0]["id"] for hits in searches(shell(search))] == ["gout", "gout"]


def test_keep_a_profile_fresh(shell, behind, capsys):
    exec(*blocks("syncing.md", "python"), {})
    assert capsys.readouterr().out.splitlines() == ["1 0 0", "gout"]
    assert "0 added" in shell(*blocks("syncing.md", "sh"))
