"""Tables and indexes that people make by hand."""

from uuid import UUID

import pytest

from queryveil import StoreError, index
from tests.stores.data import contents, make_rows, reading, recall, scanned, stored

ROWS = make_rows(2000)


def create(postgres, table, kind="vector(16)", rows=ROWS):
    postgres.sql(f"CREATE TABLE {table} (id text PRIMARY KEY, body text, embedding {kind})")
    vectors = [str(vector) for vector in rows.vectors.tolist()]
    select = f"SELECT unnest(%s::text[]), unnest(%s::text[]), unnest(%s::text[])::{kind}"
    postgres.sql(f"INSERT INTO {table} {select}", [rows.ids, rows.texts, vectors])


@pytest.mark.parametrize(
    ("kind", "definition", "metric"),
    [
        ("vector(16)", "ivfflat (embedding vector_l2_ops) WITH (lists = 40)", "l2"),
        ("halfvec(16)", "hnsw (embedding halfvec_cosine_ops)", "cosine"),
        ("vector", "hnsw ((embedding::halfvec(16)) halfvec_l2_ops)", "l2"),
    ],
)
def test_an_index_gives_the_metric_and_is_used(postgres, name, kind, definition, metric):
    create(postgres, name, kind)
    postgres.sql(f"CREATE INDEX ON {name} USING {definition}")
    postgres.sql(f"ANALYZE {name}")
    with reading(postgres.url, name) as backend:
        assert (backend.describe().metric, backend.describe().dimension) == (metric, 16)
        assert recall(backend, ROWS, metric, 200) >= 0.95
        pool = backend._connection.held._pool
        pool.run(("SELECT pg_stat_force_next_flush()", []))
        (read,) = pool.run(
            (f"SELECT sum(idx_tup_read)::text FROM pg_stat_user_indexes WHERE relname = '{name}'", [])
        )
        assert int(read[0]) >= 5 * 200
        assert pool.run(("SHOW enable_seqscan", [])) == [[b"on"]]  # no setting outlives its search


def test_a_table_with_no_index_takes_the_given_metric(postgres, name):
    create(postgres, name)
    with reading(postgres.url, name, metric="dot") as backend:
        assert recall(backend, ROWS, "dot", 50) == 1


def test_schemas_views_nulls_and_hostile_columns(postgres, name):
    postgres.sql(f"CREATE SCHEMA {name}")
    create(postgres, f"{name}.base", rows=ROWS.take(range(3)))
    postgres.sql(f"INSERT INTO {name}.base VALUES ('no vector', 'x', NULL)")
    postgres.sql(f"UPDATE {name}.base SET body = NULL WHERE id = 'row-2'")
    postgres.sql(
        f'''CREATE VIEW {name}."My ""view""" AS SELECT id, body AS "a""; DROP TABLE x; --", 'k' AS "$1 %s",
        date '2024-05-06' AS day, embedding AS one, embedding AS two FROM {name}.base'''
    )
    view, text = f'{name}.My "view"', 'a"; DROP TABLE x; --'
    for settings, hint in [
        ({"vector_field": "one", "text_field": "x"}, "no text field 'x'"),
        ({"text_field": text}, "'one', 'two'.*--vector-field"),
    ]:
        with reading(postgres.url, view, **settings) as backend, pytest.raises(StoreError, match=hint):
            backend.describe()
    with reading(
        postgres.url, view, text_field=text, vector_field="two", filter={"day": "2024-05-06"}
    ) as backend:
        entry = {"$1 %s": "k", "day": "2024-05-06"}
        expected = {"row-0": (ROWS.texts[0], entry), "row-1": (ROWS.texts[1], entry), "row-2": ("", entry)}
        assert contents(backend.search(ROWS.vectors[0], 10)) == expected
        assert contents(scanned(backend)) == expected | {"no vector": ("x", entry)}


def test_index_takes_a_hostile_name_as_a_name(postgres):
    name, rows = "x\"; DROP TABLE y; -- '%s\\", ROWS.take(range(3))
    for _ in range(2):
        index(rows, postgres.url, collection=name)
    assert stored(postgres.url, name) == contents(rows)
    assert postgres.sql("SELECT count(*) FROM pg_tables WHERE tablename = %s", [name]) == [(1,)]


@pytest.mark.parametrize(("dimension", "indexes"), [(1536, 1), (3072, 1), (4096, 0)])
def test_long_vectors(postgres, name, dimension, indexes):
    rows = make_rows(30, dimension)
    index(rows, postgres.url, collection=name, metric="dot")
    count = "SELECT count(*) FROM pg_indexes WHERE tablename = %s AND indexdef ~ 'hnsw'"
    assert postgres.sql(count, [name]) == [(indexes,)]
    with reading(postgres.url, name) as backend:
        assert backend.describe().metric == "dot"
        assert recall(backend, rows, "dot", 10) >= 0.95


@pytest.mark.parametrize("method", ["hnsw", "ivfflat"])
def test_an_index_behind_a_view_or_a_partial_one_gives_every_row_asked_for(postgres, name, method):
    create(postgres, name)
    postgres.sql(
        f"CREATE INDEX ON {name} USING {method} (embedding vector_cosine_ops) WHERE body IS NOT NULL"
    )
    postgres.sql(f"CREATE VIEW {name}_view AS SELECT * FROM {name} WHERE body IS NOT NULL")
    with reading(f"{postgres.url}?options=-cenable_seqscan%3Doff", f"{name}_view") as backend:
        assert recall(backend, ROWS, "cosine", 500) >= 0.95


def test_a_filter_on_columns_of_each_type(postgres, name):
    postgres.sql(
        f"""CREATE TABLE {name} AS SELECT n AS id, 'text' AS text, '[1,2]'::vector(2) AS embedding, n AS page,
        nullif(n, 2)::real / 10 AS share, ARRAY[n, 9] AS pages, date '2024-01-01' + n AS day,
        ('00000000-0000-0000-0000-00000000000' || n)::uuid AS owner FROM generate_series(0, 3) AS n"""
    )
    for conditions, ids in [
        ({"page": {"$gt": 0.5, "$ne": 3}}, "12"),
        ({"share": {"$ne": 0.1}}, "023"),
        ({"share": {"$lte": 0.1}, "pages": {"$lt": 1}}, "0"),
        ({"pages": {"$nin": [1, 2]}}, "03"),
        ({"day": {"$gte": "2024-01-03"}}, "23"),
        ({"owner": str(UUID(int=1))}, "1"),
    ]:
        with reading(postgres.url, name, filter=conditions) as backend:
            assert (
                [id_ for batch in backend.versions() for id_, _ in batch] == scanned(backend).ids == list(ids)
            )
            assert backend.describe().rows == len(ids)
    for conditions, cause in [
        ({"page": "1"}, "column 'page', which is int4"),
        ({"Page": 1}, "no metadata column"),
    ]:
        with (
            reading(postgres.url, name, filter=conditions) as backend,
            pytest.raises(StoreError, match=cause),
        ):
            backend.describe()
    with reading(postgres.url, name, filter={"page": "1", "id": [1, 2]}, layout_version=2) as backend:
        assert scanned(backend).ids == ["1"]  # as a profile of that version has always read it


def test_an_abandoned_scan_does_not_spoil_the_next(postgres, name):
    create(postgres, name)
    with reading(postgres.url, name) as backend:
        for _ in range(10):  # more than the pool has connections
            batches = backend.scan()
            next(batches)
            batches.close()
        assert len(scanned(backend)) == len(ROWS)
