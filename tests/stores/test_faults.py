"""Stores that are down, hung, killed, or not installed."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest.mock import Mock

import pytest

from queryveil import QueryveilError, StoreError, index
from queryveil.stores import open_backend
from queryveil.stores.base import StoreSettings
from queryveil.stores.faults import StoreThrottle, TransientStoreError
from tests.servers import free_port
from tests.stores.data import SERVED, contents, make_rows, reading
from tests.stores.proxy import Proxy
from tests.stores.stand_ins import Refusal

ROWS = make_rows(20)
QUERY = ROWS.vectors[0]
URLS = {
    "pgvector": "postgresql://me:hunter2@127.0.0.1:{port}/db",
    "chroma": "chroma+http://:hunter2@127.0.0.1:{port}",
    "qdrant": "qdrant+http://127.0.0.1:{port}?api_key=hunter2",
    "milvus": "milvus+http://me:hunter2@127.0.0.1:{port}",
    "pinecone": "pinecone://hunter2@notes",
}


@pytest.mark.filterwarnings("ignore:Api key is used with an insecure connection")
@pytest.mark.parametrize("kind", SERVED)
def test_an_unreachable_store_gives_one_line_with_no_password(kind, monkeypatch, capfd):
    with Proxy(free_port()) as dead_end:
        monkeypatch.setenv("PINECONE_CONTROLLER_HOST", f"http://127.0.0.1:{dead_end.port}")
        with (
            reading(URLS[kind].format(port=dead_end.port), timeout=1) as backend,
            pytest.raises(StoreError, match=r"^cannot read 'documents' at \w+.*$") as raised,
        ):
            backend.search(QUERY, 5)
    assert "hunter2" not in str(raised.value)
    assert raised.value.__suppress_context__
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("kind", SERVED)
def test_a_hung_store_times_out_and_is_usable_afterwards(stores, kind, name):
    index(ROWS, stores.url(kind), collection=name)
    with stores.behind_proxy(kind) as (proxy, url), reading(url, name, timeout=1.5) as backend:
        for _stage in ("connecting", "searching"):
            proxy.silent = True
            with pytest.raises(StoreError, match=r"(?i)time.?out|timed out|deadline|fail connecting"):
                backend.search(QUERY, 20)
            proxy.silent = False
            assert contents(backend.search(QUERY, 20)) == contents(ROWS)


@pytest.mark.parametrize("kind", ["pgvector", "chroma", "milvus"])
def test_a_store_killed_mid_search_and_back(stores, kind, name):
    server = stores.server(kind)
    index(ROWS, server.url, collection=name)
    with (
        stores.behind_proxy(kind) as (proxy, url),
        reading(url, name, timeout=3) as busy,
        reading(server.url, name) as idle,
        ThreadPoolExecutor() as threads,
    ):
        assert contents(busy.search(QUERY, 20)) == contents(idle.search(QUERY, 20)) == contents(ROWS)
        proxy.silent = True  # so that the reply cannot come before the kill
        proxy.heard.clear()
        pending = threads.submit(busy.search, QUERY, 20)
        assert proxy.heard.wait(30)
        server.kill()
        try:
            with pytest.raises(StoreError, match=f"^cannot read '{name}' at .*$"):
                pending.result()
        finally:
            proxy.silent = False
            server.start()
        assert contents(idle.search(QUERY, 20)) == contents(ROWS)  # it never notices
        assert contents(busy.search(QUERY, 20)) == contents(ROWS)


WITHOUT_CLIENTS = """
import sys
sys.modules.update(dict.fromkeys(["psycopg", "chromadb", "qdrant_client", "pymilvus", "httpx", "lancedb"]))
from queryveil.errors import MissingExtraError
from queryveil.stores import open_backend
from queryveil.stores.base import StoreSettings
for url in sys.argv[1:]:
    try:
        open_backend(StoreSettings(url=url))
    except MissingExtraError as error:
        print(error)
"""


def test_a_missing_client_names_its_extra():
    command = [sys.executable, "-c", WITHOUT_CLIENTS, *(url.format(port=1) for url in URLS.values())]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert all(f"queryveil[{kind}], run: " in line for kind, line in zip(URLS, lines, strict=True))


def test_reading_a_missing_folder_does_not_create_it(tmp_path):
    with reading(str(tmp_path / "typo")) as backend, pytest.raises(StoreError, match="no such folder"):
        backend.describe()
    assert not (tmp_path / "typo").exists()


def test_a_resend_is_announced_too_and_a_refusal_sends_nothing(stores, name):
    index(ROWS, stores.url("pgvector"), collection=name)
    announce = Mock()
    with (
        stores.behind_proxy("pgvector") as (proxy, url),
        closing(open_backend(StoreSettings(url=url, collection=name), before_send=announce)) as backend,
    ):
        backend.search(QUERY, 5)
        proxy.hang_up()
        backend.search(QUERY, 5)
        assert announce.call_count == 3
        proxy.take()
        announce.side_effect = QueryveilError("the log is full")
        with pytest.raises(QueryveilError, match=r"^the log is full$"):
            backend.search(QUERY, 5)
        assert proxy.take() == b""


@pytest.mark.parametrize("kind", SERVED)
def test_a_trickled_reply_times_out_as_a_whole(stores, kind, name):
    index(ROWS, stores.url(kind), collection=name)
    with stores.behind_proxy(kind) as (proxy, url), reading(url, name, timeout=1.5) as backend:
        backend.search(QUERY, 20)
        proxy.seconds_a_byte = 0.1  # so the reply would take minutes, and would then be right
        with pytest.raises(TransientStoreError, match=r"(?i)timed out|deadline"):
            backend.search(QUERY, 20)


@pytest.mark.parametrize("kind", SERVED)
def test_a_cut_reply_is_asked_for_once_more_and_only_once(stores, kind, name):
    index(ROWS, stores.url(kind), collection=name)
    announce = Mock(side_effect=lambda: setattr(proxy, "cuts", cuts.pop(0)))
    with (
        stores.behind_proxy(kind) as (proxy, url),
        closing(open_backend(StoreSettings(url=url, collection=name), before_send=announce)) as backend,
    ):
        cuts = [0, 1, 0, 1, 1]
        assert contents(backend.search(QUERY, 20)) == contents(backend.search(QUERY, 20)) == contents(ROWS)
        with pytest.raises(TransientStoreError):  # a client that resent by itself would get an answer
            backend.search(QUERY, 20)
    assert not cuts


@pytest.mark.parametrize("kind", ["qdrant", "pinecone"])
@pytest.mark.parametrize(
    ("status", "error"), [(429, StoreThrottle), (503, TransientStoreError), (400, StoreError)]
)
def test_an_error_status_is_told_apart_and_never_resent(stores, kind, name, status, error, monkeypatch):
    index(ROWS, stores.url(kind), collection=name)
    with reading(stores.url(kind), name) as backend:
        backend.search(QUERY, 5)
        answer = Mock(side_effect=Refusal(status, "not now"))
        monkeypatch.setattr(stores.server(kind), "answer", answer)
        with pytest.raises(StoreError) as raised:
            backend.search(QUERY, 5)
    assert (type(raised.value), answer.call_count) == (error, 1)


def test_a_milvus_throttle_is_never_resent(milvus, name):
    from pymilvus.grpc_gen import common_pb2, milvus_pb2

    index(ROWS, milvus.url, collection=name)
    status = common_pb2.Status(code=8, error_code=common_pb2.RateLimit, reason="rate limit exceeded")
    with reading(milvus.url, name) as backend:
        backend.search(QUERY, 5)
        stub = backend._connection.held._client._handler._stub
        stub.Search = Mock(return_value=milvus_pb2.SearchResults(status=status))
        with pytest.raises(StoreThrottle, match="rate limit exceeded"):
            backend.search(QUERY, 5)
    assert stub.Search.call_count == 1
