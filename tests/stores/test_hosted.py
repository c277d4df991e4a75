"""What the hosted services do and the servers here do not, as their makers describe it."""

import os
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from queryveil import StoreError, index
from queryveil.snapshot.capacity import largest_reply
from queryveil.stores import without_secrets
from tests.stores.data import DIMENSION, contents, make_rows, qdrant_client, reading, scanned, stored
from tests.stores.stand_ins import LanceService

ROWS = make_rows(40)
QUERY = ROWS.vectors[0]


def langchain_points(qdrant, name, **options):
    from qdrant_client import models

    client = qdrant_client(qdrant)
    client.create_collection(name, models.VectorParams(size=DIMENSION, distance="Dot"), **options)
    payloads = [
        {"page_content": text, "metadata": entry, "group": "ab"[i % 2]} | ({"rare": 1} if i == 39 else {})
        for i, (text, entry) in enumerate(zip(ROWS.texts, ROWS.metadata, strict=True))
    ]
    client.upsert(name, models.Batch(ids=list(range(40)), vectors=ROWS.vectors.tolist(), payloads=payloads))
    return client


def test_qdrant_filters_on_a_field_beside_the_metadata(qdrant, name):
    langchain_points(qdrant, name)
    for conditions, count in [({"group": "a"}, 20), ({"group": "b", "year": 2001}, 4), ({"rare": 1}, 1)]:
        with reading(qdrant.url, name, filter=conditions) as backend:
            assert len(backend.search(QUERY, 100)) == backend.describe().rows == count


def test_qdrant_strict_mode_needs_no_exact_count_and_names_an_unindexed_field(qdrant, name):
    strict = {"enabled": True, "search_allow_exact": False, "unindexed_filtering_retrieve": False}
    client = langchain_points(qdrant, name, strict_mode_config=strict)
    with reading(qdrant.url, name, filter={"topic": "a"}) as backend:
        with pytest.raises(StoreError, match=r"create a payload index on 'metadata\.topic'"):
            backend.describe()
        client.create_payload_index(name, "metadata.topic", "keyword")
        assert backend.describe().rows is None
        assert len(scanned(backend)) == 14


def test_qdrant_tells_a_long_id_from_its_neighbour_and_reads_the_outer_field(qdrant, name):
    from qdrant_client import models

    client = qdrant_client(qdrant)
    client.create_collection(name, models.VectorParams(size=DIMENSION, distance="Dot"))
    tenant = 2**60
    payloads = [{"text": "t", "metadata": {"tenant": tenant + i % 2}} for i in range(4)]
    payloads[2]["tenant"], payloads[3]["tenant"] = tenant + 1, tenant
    client.upsert(name, models.Batch(ids=[0, 1, 2, 3], vectors=ROWS.vectors[:4].tolist(), payloads=payloads))
    with reading(qdrant.url, name, filter={"tenant": tenant}) as backend:
        assert (scanned(backend).ids, backend.describe().rows) == (["0", "3"], 2)
    assert "'range'" not in str(qdrant.requests[-1])


def test_pinecone_filters_a_scan_on_the_server(stores, pinecone, name):
    index(make_rows(330), stores.url("pinecone"), collection=name)
    with reading(stores.url("pinecone"), name, filter={"topic": "a"}) as backend:
        backend.describe()
        pinecone.requests.clear()
        assert [len(batch) for batch in backend.scan()] == [backend.costs.batch_rows, 10]
        assert len(pinecone.requests) == 2 * backend.costs.batch


def test_a_pinecone_document_index_is_refused_by_name(pinecone):
    url = pinecone.create("documents", DIMENSION)
    pinecone.indexes["documents"]["field"] = "embedding"
    with pytest.raises(StoreError, match="this is a document index"):
        stored(url, "documents")


def test_a_chroma_key_with_several_databases_must_name_one(chroma, name, monkeypatch):
    index(ROWS, chroma.url, collection=name)
    identity = SimpleNamespace(tenant="default_tenant", databases=["other", "default_database"])
    monkeypatch.setattr("queryveil.stores.chroma.reader._CLOUD_DOMAIN", "127.0.0.1")
    monkeypatch.setattr("chromadb.api.fastapi.FastAPI.get_user_identity", lambda api: identity)
    with pytest.raises(StoreError, match=r"'default_database', 'other'.*\?database="):
        stored(chroma.url, name)
    assert stored(f"{chroma.url}?database=default_database", name) == contents(ROWS)


def refusing_chroma(monkeypatch, refuses):
    from chromadb.api.fastapi import FastAPI
    from chromadb.errors import InvalidArgumentError

    send = FastAPI._make_request

    def request(api, method, path, **options):
        if refuses(options.get("json") or {}):
            raise InvalidArgumentError("quota exceeded")
        return send(api, method, path, **options)

    monkeypatch.setattr(FastAPI, "_make_request", request)


def test_a_chroma_without_lists_is_written_and_filtered_and_says_so(chroma, name, monkeypatch):
    refusing_chroma(monkeypatch, lambda body: "$contains" in str(body) or "'tags': [" in str(body))
    rows = make_rows(2)
    rows.metadata[0]["tags"] = ["x"]
    index(rows, chroma.url, collection=name)
    for settings in ({"filter": {"topic": "a"}, "layout_version": 2}, {"filter": {"tags": "x"}}):
        with reading(chroma.url, name, **settings) as backend:
            assert contents(backend.search(QUERY, 5)) == contents(rows.take([0]))
            assert (
                backend.filters_locally
                == bool(backend.layout().filter_refusal)
                == ("tags" in settings["filter"])
            )


def test_a_document_past_chroma_clouds_quota_is_named(chroma, name, monkeypatch):
    refusing_chroma(monkeypatch, lambda body: any(len(text) > 16_384 for text in body.get("documents") or []))
    rows = make_rows(9)
    rows.texts[6] = "x" * 16_385
    with pytest.raises(StoreError, match="document 'row-6' was refused: quota exceeded"):
        index(rows, chroma.url, collection=name)


@pytest.mark.parametrize(("kind", "slot"), [(102, "float16_vector"), (103, "bfloat16_vector")])
def test_milvus_half_precision_vectors(milvus, name, monkeypatch, kind, slot):
    """Milvus Lite has no such fields, so its messages are translated on their way."""
    from pymilvus.grpc_gen import common_pb2, milvus_pb2_grpc

    def halve(values):
        values = np.array(values, "<f4")
        return (values.astype("<f2") if kind == 102 else values.view("<u2")[1::2]).tobytes()

    def widen(data):
        return (
            np.frombuffer(data, "<f2").astype("<f4")
            if kind == 102
            else np.frombuffer(data, "<u2").astype("<u4") << 16
        ).tobytes()

    def translating(call, fields_of):
        def translated(request, **options):
            if hasattr(request, "placeholder_group"):
                group = common_pb2.PlaceholderGroup.FromString(request.placeholder_group)
                (sent,) = group.placeholders
                assert sent.type == kind
                sent.type, sent.values[0] = 101, widen(sent.values[0])
                request.placeholder_group = group.SerializeToString()
            reply = call(request, **options)
            for field in fields_of(reply):
                if getattr(field, "data_type", None) == 101:
                    field.data_type = kind
                elif getattr(field, "type", None) == 101:
                    field.type = kind
                    setattr(field.vectors, slot, halve(field.vectors.float_vector.data))
            return reply

        return translated

    class Stub(milvus_pb2_grpc.MilvusServiceStub):
        def __init__(self, channel):
            super().__init__(channel)
            self.DescribeCollection = translating(self.DescribeCollection, lambda reply: reply.schema.fields)
            self.Search = translating(self.Search, lambda reply: reply.results.fields_data)
            self.Query = translating(self.Query, lambda reply: reply.fields_data)

    from pymilvus.client.cache import GlobalCache

    index(ROWS, milvus.url, collection=name, metric="l2")
    GlobalCache.schema.clear()
    monkeypatch.setattr(milvus_pb2_grpc, "MilvusServiceStub", Stub)
    with reading(milvus.url, name) as backend:
        found, everything = backend.search(QUERY, 3), scanned(backend)
    assert found.ids[0] == "row-0"
    for rows in (found, everything):
        np.testing.assert_allclose(
            rows.vectors, ROWS.vectors[[ROWS.ids.index(i) for i in rows.ids]], rtol=0.01, atol=1e-4
        )


def test_fit_finds_the_cap_of_a_small_zilliz_plan(milvus, name, monkeypatch):
    import pymilvus

    def capped(self, *arguments, limit, search=pymilvus.MilvusClient.search, **options):
        if limit > 1024:
            raise pymilvus.MilvusException(
                65535, f"topk [{limit}] is invalid, it should be in range [1, 1024]"
            )
        return search(self, *arguments, limit=limit, **options)

    index(ROWS, milvus.url, collection=name)
    monkeypatch.setattr(pymilvus.MilvusClient, "search", capped)
    with reading(milvus.url, name) as backend:
        assert largest_reply(backend, backend.describe(), DIMENSION, 2000)[0] == 1024


def test_milvus_is_told_the_hosts_name_as_the_guide_says(stores, name, monkeypatch):
    index(ROWS, stores.url("milvus"), collection=name)
    monkeypatch.setattr("socket.gethostname", lambda: "a-telling-name")
    with stores.behind_proxy("milvus") as (proxy, url), reading(url, name) as backend:
        backend.describe()
        assert b"a-telling-name" in proxy.take()


@pytest.mark.parametrize("scheme", ["gs", "az"])
def test_lancedb_is_handed_another_clouds_bucket(scheme, tmp_path, monkeypatch):
    """A folder stands in for the bucket, so no cloud is asked for anything."""
    import lancedb

    index(ROWS, tmp_path)
    connect = Mock(return_value=lancedb.connect(tmp_path))
    monkeypatch.setattr(lancedb, "connect", connect)
    monkeypatch.setattr("queryveil.stores.lance.reader._SCAN_BATCH", 16)
    with reading(f"{scheme}://notes/lance?region=r") as backend:
        assert contents(scanned(backend)) == contents(ROWS)
    assert connect.call_args.args == (f"{scheme}://notes/lance",)
    assert connect.call_args.kwargs["storage_options"]["region"] == "r"


def test_lancedb_in_s3(monkeypatch):
    from urllib.request import Request, urlopen

    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        for variable in [each for each in os.environ if each.startswith("AWS_")]:
            monkeypatch.delenv(variable)
        # With all of these set, the client has no reason to ask anyone but `endpoint`.
        given = {"ACCESS_KEY_ID": "a", "SECRET_ACCESS_KEY": "b", "REGION": "us-east-1", "ENDPOINT": endpoint}
        for variable, value in (given | {"EC2_METADATA_DISABLED": "true"}).items():
            monkeypatch.setenv(f"AWS_{variable}", value)
        urlopen(Request(f"{endpoint}/notes", method="PUT")).close()
        url = f"s3://notes/lance?allow_http=true&region=us-east-1&endpoint={endpoint}"
        index(ROWS, url)
        with reading(url, filter={"topic": "a"}) as backend:
            assert (
                contents(backend.search(QUERY, 40))
                == contents(scanned(backend))
                == contents(ROWS.take(range(0, 40, 3)))
            )
        with pytest.raises(StoreError, match="--collection can be 'documents'"):
            stored(url, "absent")
    finally:
        server.stop()


def test_lancedbs_own_service(tmp_path, monkeypatch):
    index(ROWS, tmp_path)
    service = LanceService(tmp_path).start()
    monkeypatch.setenv("LANCEDB_API_KEY", service.KEY)
    try:
        with reading(f"db://notes?host_override=http://127.0.0.1:{service.port}") as backend:
            assert (backend.describe().metric, backend.describe().rows) == ("cosine", 40)
            assert contents(backend.search(QUERY, 1)) == contents(ROWS.take([0]))
            assert contents(scanned(backend)) == contents(ROWS)
            service.requests.clear()
            service.status = 503
            with pytest.raises(StoreError):
                backend.search(QUERY, 1)
        assert len([path for path, _ in service.requests if "query" in path]) == 1
    finally:
        service.kill()


@pytest.mark.parametrize("scheme", ["s3", "gs", "az", "db"])
def test_a_lancedb_url_keeps_no_secret(scheme):
    assert (
        without_secrets(f"{scheme}://notes/a?secret_access_key=x&region=r") == f"{scheme}://notes/a?region=r"
    )
