"""Finding the text, ids and metadata of tables that people and their tools lay out in their own ways."""

import json
from dataclasses import replace

import pytest

from queryveil import InputError, StoreError, fit, index
from queryveil.modes import load_profile
from queryveil.pipeline.doubts import field_caveats
from queryveil.snapshot import Snapshot
from queryveil.stores.detection import choose_text_field, dotted
from queryveil.stores.metadata import PACKED, for_hit, tidy
from queryveil.stores.normalise import usable
from tests.stores.data import KINDS, chroma_client, contents, make_rows, milvus_client, reading, scanned

ROWS = make_rows(12)
VECTORS = ROWS.vectors.tolist()


def chosen(make_record, given=None, by_name=False):
    sample = [make_record(i, text) for i, text in enumerate(ROWS.texts)]
    choice = choose_text_field(given, [], sample, by_name=by_name)
    return dotted(choice.path), choice.guessed, *choice.rivals


@pytest.mark.parametrize(
    ("make_record", "expected"),
    [
        (lambda i, t: {"namespace": "notes", "metadata": {"text": t}}, ("metadata.text", True)),
        (lambda i, t: {"document": f"{i}.pdf", "chunk_text": t}, ("chunk_text", True)),
        (lambda i, t: {"text": "", "content": t}, ("content", True)),
        (lambda i, t: {"url": f"https://x.example/{i}", "answer": t}, ("answer", True)),
        (lambda i, t: {"kind": "a kind of note", "a": {"b": {"c": t}}}, ("a.b.c", True)),
        (lambda i, t: {"tag": "x", "正文": f"这是一段没有空格的中文文字{i}"}, ("正文", True)),
        (lambda i, t: {"title": t, "extra": {"abstract": t * 5}}, ("extra.abstract", True, "title")),
        (lambda i, t: {"content": t, "full": t * 5}, ("content", False, "full")),
        (lambda i, t: {"text": f"word{i}", "metadata": {"content": t}}, ("text", False, "metadata.content")),
        (lambda i, t: {"text": "stems", "m": {"data": t, "text_lemmatized": t}}, ("m.data", False)),
        (lambda i, t: {"text": t, "data": t, "hash": "0"}, ("text", False)),
        (lambda i, t: {"label": "only"}, ("label", False)),
    ],
)
def test_the_text_is_found_by_its_name_and_by_what_it_holds(make_record, expected):
    assert chosen(make_record) == expected


def test_two_unnamed_passages_are_the_users_to_choose_from():
    def record(i, text):
        return {"question": text, "reply": {"words": text}, "a.b": text}

    with pytest.raises(StoreError, match=r"'a.b', 'question', 'reply.words': choose one with --text-field"):
        chosen(record)
    assert chosen(record, "reply.words") == chosen(record, "words") == ("reply.words", False)
    assert choose_text_field("a.b", [], [record(0, "x")], by_name=False).path == ("a.b",)
    with pytest.raises(StoreError, match="no text field 'absent'"):
        chosen(record, "absent")


def lance_table(folder, records, name="documents"):
    import lancedb

    rows = [record | {"vector": vector} for record, vector in zip(records, VECTORS, strict=True)]
    lancedb.connect(folder).create_table(name, rows)
    return str(folder)


def review(url, collection="documents"):
    with reading(url, collection) as backend:
        rows, layout = scanned(backend), backend.layout()
        assert contents(backend.search(ROWS.vectors[0], 50)) == contents(rows.take(usable(rows).nonzero()[0]))
        return rows, "\n".join(field_caveats(layout, Snapshot(rows)))


def test_a_passage_inside_the_metadata_beats_a_label(tmp_path):
    url = lance_table(tmp_path, [{"namespace": "a", "metadata": {"text": t, "page": 1}} for t in ROWS.texts])
    rows, caveats = review(url)
    assert (rows.texts, rows.metadata[0]) == (ROWS.texts, {"namespace": "a", "page": 1})
    assert "taken from 'metadata.text'" in caveats


def test_fit_says_which_fields_it_read_and_saves_its_guess(tmp_path, sample):
    import lancedb

    texts = ["", *sample.rows.texts[1:12]]
    rows = [
        {"id": i, "shelf": "a", "doc": {"words": texts[i]}, "vector": sample.vectors[i]} for i in range(12)
    ]
    lancedb.connect(tmp_path).create_table("documents", rows)
    report = str(fit(str(tmp_path), out=tmp_path / "profile", keep="all"))
    assert "Fields: text = doc.words; vector = vector; metadata = the other fields; id = id." in report
    assert "Rows with no text: 1 of 12 ('0')." in report
    assert load_profile(tmp_path / "profile").store.text_field == "doc.words"


def test_labels_with_no_passage_anywhere_are_refused(tmp_path, sample):
    import lancedb

    rows = [{"id": i, "shelf": "ab"[i % 2], "vector": sample.vectors[i]} for i in range(12)]
    lancedb.connect(tmp_path).create_table("documents", rows)
    with pytest.raises(InputError, match="'shelf' holds what look like labels"):
        fit(str(tmp_path), out=tmp_path / "profile")


def test_odd_rows_spoil_nothing_and_are_counted_and_named(tmp_path):
    node = json.dumps({"metadata": {"page": 1}})
    records = [
        {"id": id_, "text": text, "metadata": {"_node_content": node}, "file": {"name": "a", "data": b"\xff"}}
        for id_, text in zip(ROWS.ids, ROWS.texts, strict=True)
    ]
    records[1]["id"] = records[2]["id"] = None
    records[3]["text"] = None
    for row, content in [(4, "not JSON"), (5, "[1]"), (6, '{"metadata": 7}'), (7, "[" * 5000)]:
        records[row]["metadata"] = {"_node_content": content}
    rows, caveats = review(lance_table(tmp_path, records))
    assert len(set(rows.ids)) == 12
    assert (~usable(rows)).nonzero()[0].tolist() == [4, 5, 6, 7]
    assert (rows.metadata[0]["file"], rows.metadata[0]["page"]) == ({"name": "a"}, 1)
    assert json.loads(json.dumps(rows.metadata)) == rows.metadata
    for said in (
        "no text: 1 of 12 ('row-3')",
        "digest: 2 of 12",
        "metadata: 'file.data'",
    ):
        assert said in caveats


def fill(postgres, table, columns, make_values):
    postgres.sql(f"CREATE TABLE {table} (embedding vector(16), {columns}")
    if "PARTITION" in columns:
        for tenant in "ab":
            postgres.sql(f"CREATE TABLE {table}_{tenant} PARTITION OF {table} FOR VALUES IN ('{tenant}')")
    values = [(str(vector), *make_values(i, ROWS.texts[i])) for i, vector in enumerate(VECTORS)]
    marks = ", ".join([f"({', '.join(['%s'] * len(values[0]))})"] * len(values))
    postgres.sql(f"INSERT INTO {table} VALUES {marks}", [value for row in values for value in row])


def by_tenant(i, text):
    return "ab"[i % 2], i // 2, text


@pytest.mark.parametrize(
    ("columns", "first", "before"),
    [
        ("tenant text, id int, content text, PRIMARY KEY (tenant, id))", '["a","0"]', "0"),
        (
            "tenant text, n int, content text, PRIMARY KEY (n, tenant)) PARTITION BY LIST (tenant)",
            '["0","a"]',
            "(0,1)",
        ),
        ("tenant text NOT NULL, n int NOT NULL, content text, UNIQUE (tenant, n))", '["a","0"]', "(0,1)"),
        ("tenant text, node_id int, content text, pk serial PRIMARY KEY)", "1", "0"),
        ("tenant text, n int, content text)", "row:", "(0,1)"),
    ],
)
def test_postgres_ids_are_distinct_and_lasting(postgres, name, columns, first, before):
    fill(postgres, name, columns, by_tenant)
    with reading(postgres.url, name, layout_version=1) as backend:
        assert backend.search(ROWS.vectors[0], 1).ids == [before]
    with reading(postgres.url, name, filter={"tenant": "a"}) as backend:
        rows = scanned(backend)
        assert rows.ids[0].startswith(first)
        assert rows.texts == ROWS.texts[::2]
        postgres.sql(f"UPDATE {name} SET content = content")
        assert {id_ for batch in backend.versions() for id_, _ in batch} == set(rows.ids)
        assert contents(backend.get([*rows.ids[:3], "absent", '["a"]'])) == contents(rows.take(range(3)))
    assert len(set(review(postgres.url, name)[0].ids)) == 12


def test_a_view_needs_no_id_and_rows_that_share_one_are_all_given(postgres, name):
    fill(postgres, name, "tenant text, id int, content text)", by_tenant)
    postgres.sql(f"CREATE VIEW {name}_bare AS SELECT content, embedding FROM {name}")
    postgres.sql(
        f"CREATE VIEW {name}_null AS SELECT nullif(id * 2, 0) + ascii(tenant) AS id, content, embedding FROM {name}"
    )
    for view in ("bare", "null"):
        assert len(set(review(postgres.url, f"{name}_{view}")[0].ids)) == 12
    with reading(postgres.url, name) as backend:
        assert sorted(scanned(backend).ids) == sorted("012345" * 2)
        assert backend.get(["0"]).texts == ROWS.texts[:2]


def test_json_too_deep_for_python_spoils_only_its_own_row(postgres, name):
    deep = '{"a":' * 1500 + "1" + "}" * 1500
    fill(
        postgres,
        name,
        "id int, text text, metadata jsonb)",
        lambda i, t: (i, t, deep if i == 3 else '{"a": 1}'),
    )
    rows, _ = review(postgres.url, name)
    assert (rows.texts, rows.metadata[0]) == (ROWS.texts, {"a": 1})
    assert (~usable(rows)).nonzero()[0].tolist() == [3]


def test_postgres_rows_with_no_vector_or_one_of_another_size_are_unusable(postgres, name):
    postgres.sql(f"CREATE TABLE {name} (id int, text text, embedding vector)")
    vectors = ["[1]", None, "[1,2]", "[2,1]", "[3,1]"]
    for values in enumerate(vectors):
        postgres.sql(f"INSERT INTO {name} VALUES (%s, NULL, %s)", values)
    with reading(postgres.url, name) as backend:
        assert usable(scanned(backend)).tolist() == [False, False, True, True, True]
        assert (backend.describe().rows, backend.get(["0"]).vectors.shape) == (5, (1, 2))
        assert backend.search(ROWS.vectors[0][:2], 9).texts == [""] * 3


def test_a_column_wins_over_a_key_in_the_json_and_keeps_a_large_number_exact(postgres, name):
    columns = "id int, text text, tenant numeric(30, 2), metadata jsonb)"
    fill(postgres, name, columns, lambda i, t: (i, t, 2**53 + i if i else None, '{"tenant": 1, "page": 2}'))
    rows, _ = review(postgres.url, name)
    assert rows.metadata[0]["tenant"] is None
    assert rows.metadata[1] == {"tenant": 2**53 + 1, "page": 2, "metadata": {"tenant": 1}}


def test_a_rows_own_field_wins_over_its_stored_node_and_over_packed_values():
    own = {"tenant": "old", "group": "removed", "page": 1, "none": None, "doc_id": "mine"}
    node = {"_node_content": json.dumps({"metadata": own}), "_node_type": "TextNode", "doc_id": "theirs"}
    shown = for_hit(tidy(node | {"tenant": "new", "page": 1.0, "none": ""}))
    assert json.dumps(shown) == json.dumps({"tenant": "new", "page": 1, "none": None, "doc_id": "mine"})
    assert tidy({"tags": "new", PACKED: '{"tags": ["old"], "a": {}}'}) == {"tags": "new", "a": {}}


@pytest.mark.parametrize("kind", ["text", "jsonb", "chroma"])
def test_metadata_as_json_text_is_read_and_filtered(stores, kind, name):
    texts = [json.dumps({"dept": ["legal", "sales"][i % 2]}) for i in range(12)]
    if kind == "chroma":
        collection = chroma_client(stores.server(kind)).create_collection(name, embedding_function=None)
        collection.add(list(map(str, range(12))), VECTORS, [{"metadata": each} for each in texts], ROWS.texts)
    else:
        held = list(map(json.dumps, texts)) if kind == "jsonb" else texts
        fill(
            stores.server("pgvector"),
            name,
            f"id int, content text, metadata {kind})",
            lambda i, t: (i, t, held[i]),
        )
    with reading(
        stores.url(kind if kind == "chroma" else "pgvector"), name, filter={"dept": "legal"}
    ) as backend:
        rows = scanned(backend)
        assert (sorted(rows.texts), backend.describe().rows) == (sorted(ROWS.texts[::2]), 6)
    assert rows.metadata[0] == {"dept": "legal", "metadata": texts[0]}


def test_an_earlier_profile_reads_its_metadata_as_it_did(postgres, name, pytestconfig):
    fill(postgres, name, "id int, content text, meta jsonb)", lambda i, text: (i, text, '{"page": 1}'))
    version = load_profile(pytestconfig.rootpath / "tests/fixtures/format-1/anchor").store.layout_version
    for settings, metadata in [({"layout_version": version}, {"meta": {"page": 1}}), ({}, {"page": 1})]:
        with reading(postgres.url, name, **settings) as backend:
            assert scanned(backend).metadata[0] == metadata


TAGGED = [
    ["legal", "public"],
    ["sales"],
    "legal",
    [],
    None,
    "legal team",
    [1, 2],
    ["1"],
    1,
    [True],
    [1.0],
    "1",
]


@pytest.mark.parametrize("kind", KINDS)
def test_a_list_passes_a_filter_if_any_member_does(stores, kind, name):
    from queryveil.core.filters.matching import matches

    rows = replace(ROWS, metadata=[{"tags": tags} for tags in TAGGED])
    index(rows, stores.url(kind), collection=name)
    cases = [("legal", [0, 2]), (["sales", "public"], [0, 1]), ("1", [7, 11])]
    if kind != "pinecone":  # whose lists hold only strings
        cases += [(2, [6])]
    if kind in ("lance", "pgvector", "chroma"):  # the other two engines here take true for 1
        cases += [(1, [6, 8, 10]), (True, [9])]
    for wanted, passing in cases:
        assert [i for i, entry in enumerate(rows.metadata) if matches(entry, {"tags": wanted})] == passing
        with reading(stores.url(kind), name, filter={"tags": wanted}) as backend:
            expected = contents(rows.take(passing))
            assert contents(backend.search(ROWS.vectors[0], 20)) == contents(scanned(backend)) == expected


def test_columns_that_are_lists(stores, name, tmp_path):
    from pymilvus import DataType

    tags = [["a", "b"] if i < 2 else ["c"] for i in range(12)]
    postgres = stores.server("pgvector")
    columns = "id int, text text, tags varchar[], more jsonb)"
    fill(postgres, name, columns, lambda i, text: (i, text, tags[i], json.dumps(tags[i])))
    records = [
        {"id": i, "text": ROWS.texts[i], "tags": tags[i], "metadata": {"more": tags[i]}} for i in range(12)
    ]
    client = milvus_client(stores.server("milvus"))
    schema = client.create_schema(enable_dynamic_field=True).add_field("id", DataType.INT64, is_primary=True)
    schema.add_field("vector", DataType.FLOAT_VECTOR, dim=16)
    schema.add_field("tags", DataType.ARRAY, element_type=DataType.VARCHAR, max_capacity=4, max_length=9)
    client.create_collection(
        name,
        schema=schema,
        index_params=client.prepare_index_params("vector", index_type="FLAT", metric_type="L2"),
    )
    client.insert(
        name,
        [
            {"id": i, "text": ROWS.texts[i], "tags": tags[i], "more": tags[i], "vector": VECTORS[i]}
            for i in range(12)
        ],
    )
    client.close()
    for url in (postgres.url, lance_table(tmp_path, records, name), stores.url("milvus")):
        for field in ("tags", "more"):
            with reading(url, name, filter={field: ["b", "z"]}) as backend:
                assert sorted(backend.search(ROWS.vectors[0], 20).ids) == ["0", "1"]


@pytest.mark.parametrize("kind", ["pgvector", "qdrant"])
def test_the_server_and_this_machine_agree_on_a_field_of_mixed_types(stores, kind, name):
    years = [2019, 2021, "2019", "2021", "soon", [2018, 2022]]
    rows = replace(make_rows(7), metadata=[*({"year": year} for year in years), {}])
    index(rows, stores.url(kind), collection=name)
    for conditions, passing in ({"$gte": 2020}, [1, 3, 5]), ({"$ne": 2019}, [1, 3, 4, 5, 6]):
        with reading(stores.url(kind), name, filter={"year": conditions}, version_field="year") as backend:
            listed = [id_ for batch in backend.versions() for id_, _ in batch]
            assert sorted(scanned(backend).ids) == sorted(listed) == rows.take(passing).ids
