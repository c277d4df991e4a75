"""Where a copy may be kept, and how the other commands treat one that is in a cluster."""

import os
import shutil
import signal
import socket
import warnings
from contextlib import closing

import pytest

import queryveil
from queryveil import Client, InputError, ProfileError
from queryveil.copy.cluster import provider
from queryveil.copy.cluster.connection import PASSWORD_VARIABLE, Cluster, parse_cluster_url
from queryveil.copy.cluster.postgres import apart
from queryveil.demo.corpus import sample_rows
from queryveil.modes import load_profile
from queryveil.stores import open_backend
from queryveil.stores.base import StoreSettings
from tests.copy.cluster.clusters import held, served, tables_at
from tests.copy.cluster.test_writing import CHANGES, before_request
from tests.servers import Postgres, running
from tests.stores.proxy import Proxy

on_postgres = pytest.mark.parametrize("engine", ["postgres"])
KEY = "1f" * 32


def in_folder(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


@pytest.fixture(scope="module")
def providers(tiny_model):
    with running(Postgres) as server:
        queryveil.index(sample_rows().take(range(0, 300, 5)), server.url, tiny_model)
        yield server


@on_postgres
def test_the_commands_work_and_a_search_sends_the_provider_nothing(
    providers, url, tiny_model, run_cli, tmp_path
):
    def run(*arguments):
        done = run_cli(*arguments)
        assert done.exit_code == 0, done.output
        return " ".join(done.output.split())

    folder, queries = tmp_path / "profile", tmp_path / "queries.txt"
    queries.write_text("gout\nkidney stones\n")
    with Proxy(providers.port) as proxy:
        store = providers.url_at(proxy.port)
        said = run("fit", "--store", store, "--model", tiny_model, "--out", folder, "--keep-in", url)
        assert f"whoever runs {url} sees each search" in said and "all 60 rows" in said
        assert "0 added" in run("sync", "--profile", folder) and "still fits" in run(
            "check", "--profile", folder
        )
        assert queryveil.evaluate(folder, queries=queries)["recall"] == 1
        assert proxy.take()
        connections = len(proxy._sockets)
        assert len(served(Client.open(folder))) == 60 and run("search", "--profile", folder, "gout")
        assert "go to your cluster" in run("search", "--profile", folder, "--explain", "gout")
        assert not proxy.take() and len(proxy._sockets) == connections
        assert url in queryveil.audit(folder, queries=queries).profile.caveat
    with pytest.warns(queryveil.QueryveilWarning, match="copy's own rows"):
        assert queryveil.evaluate(folder, queries=queries)["baseline"] == "copy"


def test_the_providers_own_server_is_refused_under_any_name(engine, name, request, tiny_model, tmp_path):
    server = request.getfixturevalue(engine)
    queryveil.index(sample_rows().take(range(40)), server.url, tiny_model, collection=name)
    tables = Cluster(server.url).engine.tables()
    with Proxy(server.port) as tunnel:
        others = [server.url, server.url.replace("127.0.0.1", "LOCALHOST"), server.url_at(tunnel.port)]
        if engine == "postgres":
            others += [f"postgres://ann:hunter2@127.0.0.1:{server.port}/ours"]
            others += [f"postgresql://postgres@127.0.0.1:{tunnel.port}/template1"]
            others += [f"postgresql:///postgres?host=127.0.0.1&port={tunnel.port}&user=postgres"]
        for other in others:
            with pytest.raises(InputError, match="provider's own store") as caught:
                queryveil.fit(
                    server.url, tiny_model, tmp_path / "new", collection=name, keep_in=other, force=True
                )
            assert "hunter2" not in str(caught.value)
    assert Cluster(server.url).engine.tables() == tables and not (tmp_path / "new").exists()


def test_a_sync_refuses_another_store_that_is_on_the_clusters_server(folder, url):
    with pytest.raises(InputError, match="provider's own store"):
        queryveil.sync(folder, url)


@pytest.mark.parametrize(
    ("store", "cluster", "how"),
    [
        ("qdrant+https://a.eu.cloud.qdrant.io", "qdrant+https://b.us.cloud.qdrant.io", "hosted service"),
        ("chroma+http://vendor.test:8000", "postgresql://alias.test/ours", "server"),
        ("postgresql://one.test,vendor.test/theirs", "postgresql://VENDOR.test.:6543/ours", "server"),
        ("postgresql://localhost/theirs", "postgresql://[::1]:5432/ours", "server"),
        ("postgresql://localhost/theirs", "postgresql://[::1]:5433/ours", ""),
        ("pinecone://vendor.test", "postgresql://vendor.test/ours", ""),
        ("postgresql://vendor.test/theirs", "postgresql://one.test/ours", ""),
    ],
)
def test_urls_alone_show_a_shared_machine_or_service(store, cluster, how, monkeypatch):
    def look_up(host, port):
        known = {
            "vendor.test": "192.0.2.1",
            "alias.test": "192.0.2.1",
            "localhost": "127.0.0.1",
            "::1": "::1",
        }
        if host not in known:
            raise socket.gaierror
        return [(0, 0, 0, "", (known[host], 0))]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    assert provider._in_common(parse_cluster_url(cluster), provider.parse_url(store)) == how


def test_a_table_that_it_did_not_make_is_left_alone(engine, name, url, fit, tiny_model, request):
    server = request.getfixturevalue(engine)
    queryveil.index(sample_rows().take(range(40)), server.url, tiny_model, collection=name)
    with pytest.raises(InputError, match="did not make"):
        fit(keep_in=url, force=True)
    with closing(open_backend(StoreSettings(url=server.url, collection=name))) as theirs:
        assert theirs.describe().rows == 40
    assert not tables_at(url)


def test_another_profiles_copy_is_left_alone(folder, fit, url, table):
    tables = tables_at(url)
    with pytest.raises(InputError, match="another profile"):
        fit("another", keep_in=url, force=True)
    assert tables_at(url) == tables and served(Client.open(folder)) == held(table)


def test_a_refit_stays_in_the_cluster_and_leaving_it_removes_the_rows(folder, fit, url, table, tmp_path):
    old, tables = shutil.copytree(folder, tmp_path / "old"), tables_at(url)
    with Client.open(folder) as client, Client.open(old) as behind:
        fit(filter={"tenant": "a"})
        assert len(served(client)) == 30 and len(tables_at(url)) == 2 and tables_at(url) != tables
        for stale in (lambda: behind.search("gout"), lambda: queryveil.sync(old, table)):
            with pytest.raises(ProfileError, match="another fit"):
                stale()
        with pytest.raises(InputError, match="later fit"):
            queryveil.sync(old, table, rebuild=True)
        fit(keep_in="none")
        assert len(served(client)) == 30 and not tables_at(url)
    with Client.open(folder) as client:
        fit(keep_in=url)
        assert not list(folder.glob("copy/*"))
        with pytest.raises(ProfileError, match="another cluster"):
            client.search("gout")
    fit(keep="none", guard="none")
    assert not tables_at(url) and not list(folder.glob(".in-cluster*"))


@on_postgres
def test_rows_that_cannot_be_removed_are_named_until_they_are(folder, fit, url, table, postgres, caplog):
    postgres.kill()
    try:
        fit(keep_in="none")
    finally:
        postgres.start()
    assert f"may be left in {url}" in caplog.text and tables_at(url)
    queryveil.sync(folder, table)
    assert not tables_at(url)


@on_postgres
@pytest.mark.parametrize("first", [True, False])
def test_a_killed_fit_leaves_the_old_profile_and_the_next_fit_clears_up(first, fit, url, table, tmp_path):
    folder = tmp_path / "profile" if first else fit(keep_in=url)
    for step in (2, 4, 5, 7, 8, 9):
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            child = os.fork()
        if not child:
            try:
                signal.alarm(60)
                with before_request(
                    step, lambda: os.kill(os.getpid(), signal.SIGKILL), [*CHANGES, "nearest"]
                ):
                    fit(keep_in=url)
            finally:
                os._exit(0)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
        assert first or served(Client.open(folder)) == held(table)
    fit(keep_in=url)
    assert len(tables_at(url)) == 2 and served(Client.open(folder)) == held(table)


def test_the_password_is_neither_saved_nor_shown_nor_the_providers(
    postgres, name, fit, table, monkeypatch, caplog
):
    postgres.sql(f"CREATE ROLE {name} LOGIN PASSWORD 'hunter2'; GRANT CREATE ON SCHEMA public TO {name}")
    url = f"postgresql://{name}:{{}}@127.0.0.1:{postgres.port}/postgres?collection={name}"
    with pytest.raises(ProfileError, match="authentication failed") as caught:
        fit(keep_in=url.format("hunter3"))
    fit(keep_in=url.format("hunter2"))
    folder = fit(keep_in=url.format("hunter2"))
    assert len(tables_at(url.format("hunter2"))) == 2
    assert b"hunter2" not in in_folder(folder) and "hunter" not in f"{caplog.text} {caught.value}"
    monkeypatch.setenv("PGPASSWORD", "hunter2")
    with pytest.raises(ProfileError, match=PASSWORD_VARIABLE):
        Client.open(folder).search("gout")
    monkeypatch.setenv("PGPASSWORD", "the provider's")
    monkeypatch.setenv(PASSWORD_VARIABLE, "hunter2")
    queryveil.sync(folder, table)
    assert served(Client.open(folder)) == held(table)


def test_a_stores_variables_do_not_reach_a_cluster(monkeypatch):
    for variable in ("QDRANT_API_KEY", "MILVUS_TOKEN"):
        monkeypatch.setenv(variable, "the provider's")
    assert [parse_cluster_url(f"{kind}+http://ours").key for kind in ("qdrant", "milvus")] == [None, None]
    pinned = apart(parse_cluster_url("postgresql://ann@ours/rag"))
    assert (pinned.options, pinned.secrets) == ({"port": "5432"}, {"password": "", "hostaddr": ""})


@on_postgres
def test_a_key_covers_the_folder_and_the_report_says_so(table, tiny_model, url, tmp_path, caplog):
    report = queryveil.fit(table, tiny_model, tmp_path, keep_in=url, key=KEY, precision="float32")
    tables = tables_at(url)
    assert "the key does not encrypt" in report.brief() and url.encode() not in in_folder(tmp_path)
    queryveil.change_key(tmp_path, "2e" * 32, key=KEY)
    assert "not the rows in the cluster" in caplog.text
    queryveil.change_key(tmp_path, None, key="2e" * 32)
    assert served(Client.open(tmp_path)) == held(table) and tables_at(url) == tables


@on_postgres
def test_a_store_that_shows_no_vectors_is_embedded_here(table, fit, url):
    def texts():
        return [{"id": row["id"], "text": row["text"]} for row in table.rows.values()]

    table.scan, table.search = texts, lambda vector, limit: texts()[:limit]
    folder = fit(keep_in=url)
    table.put("new", "gout of the big toe")
    queryveil.sync(folder, table)
    assert load_profile(folder).keeper.open().reembedded
    assert Client.open(folder).search("gout of the big toe", rank="vector")[0].id == "new"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"keep_in": ""}, "must be none, postgresql"),
        ({"keep_in": "host=ours password=hunter2"}, "must be none, postgresql"),
        ({"keep_in": "redis://:hunter2@ours"}, "must be none, postgresql"),
        ({"keep_in": "postgresql:///rag"}, "name its host"),
        ({"keep_in": 'postgresql://ours/rag?collection=a"b'}, "at most 30"),
        ({"keep_in": "postgresql://ours/rag", "keep": "none"}, "contradict"),
        ({"keep_in": "postgresql://ours/rag", "keep": "5MB", "texts": ["gout"]}, "cannot be held"),
    ],
)
def test_a_setting_that_cannot_be_met_is_refused_before_anything_connects(
    settings, cause, fit, table, monkeypatch
):
    monkeypatch.setattr("queryveil.copy.cluster.connection.connect", lambda *_: pytest.fail("it connected"))
    with pytest.raises(InputError, match=cause) as caught:
        fit(**settings)
    assert "hunter2" not in str(caught.value) and not table.asked
