"""Wherever a query is put on the command line, no message repeats it."""

import io
import signal
import subprocess
import sys

import pytest
from typer.main import get_command

from queryveil import Client, InputError, StoreError
from queryveil.cli.app import app
from queryveil.errors import warn

QUERY = "my zebra test came back positive"
COMMANDS = get_command(app).commands


def value_flags(command):
    """Each flag that takes a value, but for those that name a file to write: that succeeds."""
    flags = [p.opts[0] for p in COMMANDS[command].params if p.opts[0][0] == "-" and not p.is_flag]
    return [flag for flag in flags if flag not in ("--out", "--log")]


def assert_refused_discreetly(result, cause=""):
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr
    assert not [word for word in ("zebra", "positive", "078051120", "斑马") if word in result.stderr.lower()]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([QUERY], "queryveil search"),
        (QUERY.split()[1:], "no such command"),
        (["--", QUERY], "no such command"),
        ([f"--{QUERY}"], "no such option"),
        (["serach", QUERY], "Did you mean search?"),
        (["search", "--profil", "p", QUERY], "Did you mean --profile?"),
        (["search", QUERY], "--profile"),
        (["search", QUERY, "--profile"], "requires"),
        (["search", "--profile", "p", f"--json={QUERY}"], "--json"),
        (["search", "--profile", "p", f"-k{QUERY}"], "whole number"),
        (["search", "--profile", "p", "--timeout", QUERY], "needs a number"),
        (["search", "--profile", "p", *QUERY.split()], "quotes"),
        (["search", "--profile", "zebra", "stripes"], "no profile in <profile>"),
        (["search", "--profile", "profile", QUERY], "no profile in profile"),
        (["search", "--profile", "profile", "there is no profile"], "there is no profile in profile"),
        (["demo", "the limit is " * 2000], "the limit is 20,000"),
        (["index", QUERY, "--store", "store"], "<corpus>"),
        (["check", "--profile", "p", QUERY], "too many arguments"),
        *[([name, f"{dashes}{QUERY}"], "no such option") for name in COMMANDS for dashes in ("-", "--")],
    ],
)
def test_a_usage_error_names_the_cause_and_not_the_query(run_cli, arguments, cause):
    result = run_cli(*arguments)
    assert_refused_discreetly(result, cause)
    assert result.stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("command", "flag"),
    [(name, flag) for name in ("search", "protect", "eval") for flag in value_flags(name)],
)
def test_a_query_in_any_flag(run_cli, profile_dir, tmp_path, command, flag):
    (tmp_path / "q.txt").write_text("gout")
    given = {"--profile": profile_dir, "--queries": "q.txt", flag: QUERY}
    given |= {"--out": "sent.npy"} if command == "protect" else {}
    if flag == "--beir":
        del given["--queries"]
    assert_refused_discreetly(run_cli(command, *[word for pair in given.items() for word in pair]))


@pytest.mark.parametrize("flag", ["--queries", "--profile", "-k", "--rank"])
@pytest.mark.parametrize(
    "query",
    [
        "zebra",
        "078051120",
        "zebra/positive",
        "我的斑马检测呈阳性",
        'it\'s "zebra"\n\tand  positive\\',
        pytest.param("zebra positive " * 5000, id="long"),
    ],
)
def test_any_form_of_query(run_cli, profile_dir, flag, query):
    assert_refused_discreetly(run_cli("search", "--profile", profile_dir, flag, query, input="gout"))


def test_a_value_that_a_library_cut_short_or_escaped(run_cli, profile_dir, monkeypatch):
    def refuse(*_, **__):
        raise StoreError(f"no {QUERY[:20]}… at /{QUERY.replace(' ', '%20')}")

    monkeypatch.setattr(Client, "search_many", refuse)
    result = run_cli("search", "--profile", profile_dir, "--collection", QUERY, "gout")
    assert_refused_discreetly(result, "no <collection>… at /<collection>")


def test_what_is_plainly_a_path_is_named(run_cli, profile_dir, tmp_path):
    (tmp_path / "my notes").mkdir()
    for path in ("absent.txt", "my notes", "my notes/last week"):
        assert f"cannot read {path}:" in run_cli("search", "--profile", profile_dir, "--queries", path).stderr


def test_a_mistyped_choice_gets_the_nearest_and_is_not_quoted(profile_dir):
    with Client.open(profile_dir) as client, pytest.raises(InputError, match="did you mean hybrid") as caught:
        client.search("gout", rank="hybird")
    assert "hybird" not in str(caught.value)


@pytest.mark.parametrize("opening", ["[", '{"a":'])
def test_a_deeply_nested_filter_is_refused(run_cli, profile_dir, sample_store, opening):
    deep = opening * 5000 + "1" + ("]" if opening == "[" else "}") * 5000
    assert_refused_discreetly(run_cli("search", "--profile", profile_dir, "--where", deep, QUERY), "nested")
    assert_refused_discreetly(
        run_cli("fit", "--store", sample_store, "--out", "p", "--filter", deep), "nested"
    )


def test_closed_standard_input_is_refused(monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)  # as Python sets it
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    with pytest.raises(SystemExit, match="2"):
        get_command(app).main(["search", "--profile", "p"])
    assert "standard input is closed" in sys.stderr.getvalue()


def test_the_same_warning_is_shown_each_time(run_cli, profile_dir, monkeypatch):
    monkeypatch.setattr(Client, "search_many", lambda *_, **__: [[warn("short") for _ in range(2)][:0]])
    assert run_cli("search", "--profile", profile_dir, "gout").stderr == "warning: short\n" * 2


@pytest.mark.parametrize("loading", ["typer", "numpy", "queryveil.client"])
def test_ctrl_c_at_start_up_is_quiet(loading):
    program = f"""
import runpy, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
class Interrupt:
    def find_spec(self, name, *_):
        if name == {loading!r}:
            signal.raise_signal(signal.SIGINT)
sys.meta_path.insert(0, Interrupt())
runpy.run_module("queryveil", run_name="__main__")
"""
    result = subprocess.run(
        [sys.executable, "-c", program, "search", "--profile", "p", "q"], capture_output=True
    )
    assert (result.returncode, result.stderr) == (128 + signal.SIGINT, b"")
