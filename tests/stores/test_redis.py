"""Redis, on a real server. It has no search module, so an index is a model-written reply to FT.INFO."""

import json
from dataclasses import replace

import numpy as np
import pytest
import redis

from queryveil import StoreError
from queryveil.stores import without_secrets
from tests.servers import Redis, free_port, running
from tests.stores.data import contents, reading, scanned, stored
from tests.stores.frameworks import ROWS as ALL_ROWS
from tests.stores.frameworks import (
    assert_a_copy_follows,
    assert_reads_whole,
    each_row,
    node_fields,
)

# Redis's client refuses a boolean.
ROWS = replace(ALL_ROWS, metadata=[{"year": m["year"], "topic": m["topic"]} for m in ALL_ROWS.metadata])
FEW = ROWS.take(range(5))


def langchain(name, id_, text, metadata, vector, number_type="f4"):
    fields = {k: "|".join(v) if isinstance(v, list) else v for k, v in metadata.items() if v is not None}
    own = {"_index_name": name, "_metadata_json": json.dumps(metadata)}
    return f"{name}:{id_}", {
        "text": text,
        "embedding": np.array(vector, number_type).tobytes(),
        **own,
        **fields,
    }


def llamaindex(name, id_, text, metadata, vector):
    own = {"id": id_, "text": text, "vector": np.float32(vector).tobytes()}
    return f"{name}/vector_{id_}", own | node_fields(id_, text, metadata)


@pytest.fixture
def client(redis_server):
    with redis.Redis.from_url(redis_server.url) as client:
        client.flushall()
        yield client


def put(client, hashes):
    pipeline = client.pipeline()
    for key, fields in hashes:
        pipeline.hset(key, mapping=fields)
    pipeline.execute()


@pytest.fixture
def indexed(monkeypatch):
    def make(prefix, key_type="HASH", data_type="FLOAT32"):
        vector = ["algorithm", "FLAT", "data_type", data_type, "dim", 16, "distance_metric", "IP"]
        kinds = {
            "embedding": ["VECTOR", *vector],
            "page": ["NUMERIC", "SORTABLE", "UNF"],
            "tags": ["TAG", "SEPARATOR", ","],
        }
        attributes = [["identifier", name, "attribute", name, "type", *kind] for name, kind in kinds.items()]
        definition = ["key_type", key_type, "prefixes", [prefix], "default_score", "1"]
        reply = [
            "index_name",
            "docs",
            "index_options",
            [],
            "index_definition",
            definition,
            "attributes",
            attributes,
        ]
        monkeypatch.setattr(
            redis.Redis, "execute_command", lambda c, *a: reply if a[0] == "FT.INFO" else real(c, *a)
        )

    real = redis.Redis.execute_command
    return make


@pytest.mark.parametrize("layout", [langchain, llamaindex])
def test_a_frameworks_hashes_are_read_and_no_others(redis_server, client, layout, monkeypatch):
    monkeypatch.setattr("queryveil.stores.redis._BATCH", 100)
    put(client, (layout("d[o]cs", *row) for row in each_row(ROWS)))
    put(client, (layout(other, *row) for row in each_row(FEW) for other in ("docs", "d[o]cs2")))
    client.set("d[o]cs:counter", 1)
    assert_reads_whole(redis_server.url, "d[o]cs", ROWS)


def test_a_copy_follows_the_hashes(redis_server, client, sample, tmp_path):
    write, delete = (
        lambda *row: put(client, [langchain("docs", *row)]),
        lambda id_: client.delete(f"docs:{id_}"),
    )
    assert_a_copy_follows(redis_server.url, "docs", sample, tmp_path, write, delete)


def test_a_field_that_was_edited_wins_over_the_json_and_keeps_its_type(redis_server, client):
    metadata = {"groups": ["hr", "law"], "dose": 100, "code": "007", "none": None, "public": "yes"}
    put(client, (langchain("docs", id_, text, metadata, vector) for id_, text, _, vector in each_row(FEW)))
    client.hset("docs:row-1", mapping={"groups": "hr|it", "dose": "2.5"})
    client.hdel("docs:row-1", "public")
    rows = stored(redis_server.url, "docs:")
    assert rows["row-0"][1] == metadata
    assert rows["row-1"][1] == {"groups": ["hr", "it"], "dose": 2.5, "code": "007", "none": None}


def test_an_index_tells_its_keys_types_and_metric(redis_server, client, indexed):
    put(client, (langchain("docs", *row, "f8") for row in each_row(FEW)))
    put(client, (langchain("docs2", *row, "f8") for row in each_row(FEW)))  # the index's prefix covers these
    client.hset("docs:row-0", mapping={"page": "12", "tags": "a, b"})
    indexed("docs", data_type="FLOAT64")
    with reading(redis_server.url, "docs") as backend:
        rows, found = scanned(backend), backend.found()
        assert backend.describe().metric == "dot"
        assert backend.get(["row-1", "docs2:row-1"]).ids == ["row-1"]
    assert contents(rows) == contents(FEW) | {
        "row-0": (FEW.texts[0], FEW.metadata[0] | {"page": 12, "tags": ["a", "b"]})
    }
    np.testing.assert_array_equal(rows.vectors[np.argsort(rows.ids)], FEW.vectors)
    indexed("docs", key_type="JSON")
    with (
        reading(redis_server.url, "docs", **found) as backend,
        pytest.raises(StoreError, match="only hashes"),
    ):
        backend.describe()


def test_a_collection_that_is_absent_is_not_guessed_at(redis_server, client):
    put(client, (langchain("docs", *row) for row in each_row(FEW)))
    for name, saved in [("doc", None), ("*", None), ("docs", "")]:  # the last was an index, since dropped
        with (
            reading(redis_server.url, name, namespace=saved) as backend,
            pytest.raises(StoreError, match="no such"),
        ):
            backend.describe()


def test_a_user_who_may_only_read_is_enough(redis_server, client, monkeypatch):
    put(client, (langchain("docs", *row) for row in each_row(FEW)))
    client.execute_command("ACL", "SETUSER", "reader", "on", ">hunter/2", "~docs:*", "+@read", "+ping")
    url = redis_server.url.replace("//", "//reader:hunter%2F2@")
    assert stored(url, "docs") == contents(FEW)
    assert "hunter" not in without_secrets(url)
    monkeypatch.setenv("REDIS_PASSWORD", "wrong")
    with pytest.raises(StoreError, match="invalid username-password") as refused:
        stored(without_secrets(url), "docs")
    assert type(refused.value) is StoreError  # and not one that is tried again
    monkeypatch.setenv("REDIS_PASSWORD", "hunter/2")
    assert stored(without_secrets(url), "docs") == contents(FEW)


def test_one_node_of_a_cluster_is_refused():
    class Node(Redis):
        more = ("--cluster-enabled", "yes", "--cluster-port", free_port())

    with running(Node) as node, pytest.raises(StoreError, match="Redis Cluster"):
        stored(node.url, "docs")


def test_a_hash_with_no_metadata_is_listed_with_no_version(redis_server, client):
    vector = np.ones(16, "f4").tobytes()
    put(client, [("docs:a", {"text": "a b c", "embedding": vector, "n": 1})])
    put(client, [("docs:b", {"text": "d e f", "embedding": vector})])
    with reading(redis_server.url, "docs", version_field="n") as backend:
        assert dict(*backend.versions()) == {"a": '"1"', "b": ""}
