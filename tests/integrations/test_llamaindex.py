import threading
import warnings
from importlib.metadata import version
from types import SimpleNamespace

import pytest
from llama_index.core.llms import MockLLM
from llama_index.core.postprocessor import SimilarityPostprocessor
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.schema import (
    IndexNode,
    MediaResource,
    MetadataMode,
    Node,
    NodeRelationship,
    QueryBundle,
    RelatedNodeInfo,
    TextNode,
)
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters
from llama_index.core.vector_stores.utils import build_metadata_filter_fn, node_to_metadata_dict
from packaging.version import Version

from queryveil import Client, InputError
from queryveil.integrations.llamaindex import QueryveilRetriever

QUERY = "burning in my chest after meals"


def as_hits(nodes):
    return [(each.node_id, each.score, each.text, each.metadata) for each in nodes]


async def test_nodes_are_the_clients_hits(client):
    options = {"k": 2, "rank": "vector", "where": {"topic": "digestion and kidneys"}}
    retriever = QueryveilRetriever(client, **options)
    expected = [(hit.id, hit.similarity, hit.text, hit.metadata) for hit in client.search(QUERY, **options)]
    assert as_hits(retriever.retrieve(QUERY)) == as_hits(await retriever.aretrieve(QUERY)) == expected


def test_llamaindexs_cut_off_keeps_what_is_relevant_and_nothing_else(client):
    retriever, cut_off = QueryveilRetriever(client), SimilarityPostprocessor(similarity_cutoff=0.35)
    assert cut_off.postprocess_nodes(retriever.retrieve(QUERY))[0].node_id == "heartburn"
    assert cut_off.postprocess_nodes(retriever.retrieve("offside rule in football")) == []
    assert QueryveilRetriever(client, min_similarity=0.35).retrieve("offside rule in football") == []


def one(key, operator, value=None):
    return MetadataFilter(key=key, operator=operator, value=value)


@pytest.mark.skipif(
    Version(version("llama-index-core")) < Version("0.14.23"),
    reason="the reference, LlamaIndex's own filter, once had no `not`, and failed `!=` on a missing key",
)
@pytest.mark.filterwarnings("ignore:fewer than")
@pytest.mark.parametrize("condition", ["and", "or", "not"])
@pytest.mark.parametrize(
    "test",
    [
        *(one("year", operator, 2021) for operator in ("==", "!=", ">", ">=", "<", "<=")),
        *(one("year", operator, [2020, 2022]) for operator in ("in", "nin")),
        *(one("tags", operator, ["a", "b"]) for operator in ("any", "all")),
        one("tags", "contains", "b"),
        one("tags", "is_empty"),
    ],
    ids=lambda test: test.operator.name,
)
def test_metadata_filters_pass_the_rows_that_llamaindex_passes(profile_dir, sample, test, condition):
    years, tags = (
        [{}, *({"year": y} for y in (2020, 2021, 2022))],
        [{}, *({"tags": list(t)} for t in ("", "a", "ab", "bc"))],
    )
    metadata = {str(n): years[n % 4] | tags[n % 5] | {"odd": n % 3 % 2} for n in range(60)}
    rows = [
        {"id": id_, "text": f"row {id_}", "metadata": entry, "vector": sample.vectors[0]}
        for id_, entry in metadata.items()
    ]
    client = Client.open(profile_dir, store=SimpleNamespace(search=lambda *_: rows))
    filters = MetadataFilters(filters=[test, one("odd", "==", 0)], condition=condition)
    expected = set(filter(build_metadata_filter_fn(metadata.get, filters), metadata))
    for given in (filters, MetadataFilters(filters=[filters, MetadataFilters(filters=[])])):
        found = QueryveilRetriever(client, k=60, filters=given).retrieve(QUERY)
        assert expected and {each.node_id for each in found} == expected


def test_a_filter_that_cannot_be_translated_is_refused(client):
    with pytest.raises(InputError, match="TEXT_MATCH is not supported"):
        QueryveilRetriever(client, filters=MetadataFilters(filters=[one("title", "text_match", "Gout")]))


def test_a_bundles_vector_is_used_only_when_it_has_no_text(client, sample):
    retriever, gout = QueryveilRetriever(client), sample.vectors[sample.rows.ids.index("gout")].tolist()
    assert retriever.retrieve(QueryBundle("", embedding=gout))[0].node_id == "gout"
    assert retriever.retrieve(QueryBundle(QUERY, embedding=gout))[0].node_id == "heartburn"


def test_a_query_engine_answers_from_its_nodes(client, monkeypatch):
    monkeypatch.setattr("llama_index.core.global_tokenizer", str.split)  # its default may download one
    engine = RetrieverQueryEngine.from_args(QueryveilRetriever(client, k=1), llm=MockLLM())
    assert [each.node_id for each in engine.query(QUERY).source_nodes] == ["heartburn"]


async def test_an_async_search_leaves_the_event_loop_free(client, monkeypatch):
    threads = []
    monkeypatch.setattr(client, "search", lambda *_, **__: threads.append(threading.current_thread()) or [])
    await QueryveilRetriever(client).aretrieve(QUERY)
    assert threads and threads != [threading.current_thread()]


def stored_nodes(sample):
    hidden = {"excluded_llm_metadata_keys": ["owner"], "excluded_embed_metadata_keys": ["owner", "page"]}
    source = RelatedNodeInfo(node_id="doc", metadata={"owner": "ada@clinic.example"})
    common = {
        "metadata": {"owner": "ada@clinic.example", "page": 3},
        "relationships": {NodeRelationship.SOURCE: source},
    }
    texts = sample.rows.texts
    return [
        TextNode(
            id_="text",
            text=texts[0],
            start_char_idx=7,
            text_template="{content}|{metadata_str}",
            **common,
            **hidden,
        ),
        IndexNode(id_="index", text=texts[1], index_id="other", **common, **hidden),
        Node(id_="node", text_resource=MediaResource(text=texts[2]), **common, **hidden),
        TextNode(id_="damaged", text=texts[3], **common, **hidden),
    ]


@pytest.mark.parametrize("own_store", [False, True])
def test_a_node_comes_back_as_it_was_stored(sample, profile_dir, tmp_path, own_store):
    import lancedb

    *nodes, damaged = stored_nodes(sample)
    rows = [
        {
            "id": node.id_,
            "text": node.get_content(),
            "metadata": node_to_metadata_dict(node) | {"later": "x"},
            "vector": vector,
        }
        for node, vector in zip([*nodes, damaged], sample.vectors.tolist(), strict=False)
    ]
    rows[-1]["metadata"]["_node_content"] = "{cut short"
    table = lancedb.connect(tmp_path).create_table("nodes", rows)
    store = SimpleNamespace(search=lambda vector, limit: rows) if own_store else str(tmp_path)
    with (
        Client.open(profile_dir, store=store, collection=table.name) as client,
        warnings.catch_warnings(action="ignore"),
    ):
        found = {each.node_id: each.node for each in QueryveilRetriever(client)._retrieve(QueryBundle(QUERY))}
        hits = {hit.id: hit for hit in client.search(QUERY)}
    assert [found[node.id_].model_dump() for node in nodes] == [node.model_dump() for node in nodes]
    assert not [node for node in found.values() if "@clinic" in node.get_content(MetadataMode.LLM)]
    assert own_store or hits["text"].metadata == nodes[0].metadata | {"later": "x"}
