import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from queryveil.core.term_counts import TermCounts
from queryveil.core.words import WordPositions, _kept_by_stemming, stems, terms, terms_remembering, words
from queryveil.live.reply import Reply
from queryveil.ranking import Ranking
from queryveil.ranking.bm25 import Bm25Statistics
from queryveil.ranking.cross_encoder import DEFAULT_CROSS_ENCODER, CrossEncoder
from queryveil.types import Encoded, Rows

PIECES = (
    "dying die skies sky Hoping hopes cry cries ability abilities the a x X-ray "
    "café CAFE naïve 糖尿病 Диабет ’s 12.5 — \0 \n"
)
texts = st.lists(st.sampled_from(PIECES.split(" ")) | st.text(max_size=4), max_size=12).map(" ".join)


def ranked(documents, vectors, text, ranking, metric="cosine"):
    rows = Rows([str(i) for i in range(len(documents))], documents, [{} for _ in documents], vectors)
    query = np.float32([1, 0])
    reply = Reply(rows, metric, Bm25Statistics.of(TermCounts.of(documents)), None)
    return ranking.page(reply, Encoded(text, query, query)).hits


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(texts, min_size=1, max_size=5), texts)
def test_the_quick_count_equals_tokenising_everything(documents, query):
    wanted = sorted(set(terms(query)))
    documents = [*documents, f"{'x' * 30}s {'x' * 31}"]
    index = WordPositions(documents)
    wanted.append("x" * 30)
    assert index.counts(wanted).tolist() == [
        [terms(each).count(term) for each in documents] for term in wanted
    ]
    assert list(map(terms_remembering(), documents)) == list(map(terms, documents))
    assert index.lengths.tolist() == [len(words(document)) for document in documents]


def test_no_word_is_lost_by_looking_only_at_those_that_begin_like_the_term(encoder):
    known = [word for word in encoder.network.tokenizer.get_vocab() if word.isalpha()]
    endings = [
        "s",
        "ies",
        "ied",
        "ying",
        "yings",
        "ing",
        "ly",
        "ility",
        "bility",
        "ivity",
        "ational",
        "ogist",
    ]
    some = [*known, *(word[:end] + ending for word in known[::7] for end in (1, 2, 9) for ending in endings)]
    assert [
        w for w, stem in zip(some, stems(some), strict=True) if not w.startswith(_kept_by_stemming(stem))
    ] == []


def test_case_accents_punctuation_and_endings_do_not_hide_a_word():
    assert terms("The CAFÉ’s “kidneys”—failing") == terms("cafe kidney fails")
    assert words("糖尿病 Диабет") == ["糖尿", "尿病", "糖", "尿", "病", "диабет"]


def test_bm25_uses_the_whole_stores_statistics():
    statistics = Bm25Statistics.of(TermCounts.of(["gout pain", "gout diet", "back pain", "knee pain"]))
    rarity = math.log(1 + (4 - 2 + 0.5) / (2 + 0.5))
    assert statistics.scores("gout", WordPositions(["gout gout", "flu jab"])) == pytest.approx(
        [rarity * 2 / (2 + 1.2), 0]
    )


@pytest.mark.parametrize(
    ("metric", "order", "best"), [("cosine", "012", 1), ("dot", "102", 10), ("l2", "201", -0.5)]
)
def test_unnormalised_vectors_rank_in_the_stores_order_and_higher_is_better(metric, order, best):
    vectors = np.array([[3, 0], [10, 1], [1, 0.5]], dtype=np.float32)
    hits = ranked(["", "", ""], vectors, "q", Ranking(10, words=False), metric)
    assert "".join(hit.id for hit in hits) == order
    assert hits[0].score == pytest.approx(best)
    assert hits[0].score > hits[1].score > hits[2].score


def test_hybrid_lifts_the_row_with_the_querys_rare_word():
    documents = ["invoice terms", "invoice ZX9041 terms", "holiday", "weather"]
    vectors = np.float32([[1, 0], [1, 0.2], [0, 1], [0.1, 1]])
    assert ranked(documents, vectors, "invoice zx9041", Ranking(1, words=False))[0].id == "0"
    assert ranked(documents, vectors, "invoice zx9041", Ranking(1))[0].id == "1"


def test_the_words_weight_settles_a_row_on_which_words_and_vector_disagree():
    documents, vectors = ["terms", "invoice"], np.float32([[1, 0], [0, 1]])
    for weight, best in (0.5, "0"), (2, "1"):
        assert ranked(documents, vectors, "invoice", Ranking(1, words_weight=weight))[0].id == best


def test_words_count_in_every_row_and_k_never_changes_the_order():
    documents = [f"leaflet HXV-{1000 + number}" for number in range(400)]
    vectors = np.float32([[1, number / 400] for number in range(400)])  # the last is the furthest
    everything = ranked(documents, vectors, "HXV-1399", Ranking(400))
    assert everything[0].id == "399"
    for k in (1, 10, 101):
        assert ranked(documents, vectors, "HXV-1399", Ranking(k)) == everything[:k]


def test_cross_encoder_scores_equal_sentence_transformers():
    import torch
    from sentence_transformers import CrossEncoder as Reference

    query, documents = "how is gout treated", ["Gout is treated with colchicine.", "Paris is large. " * 200]
    theirs = Reference(DEFAULT_CROSS_ENCODER, device="cpu", activation_fn=torch.nn.Identity())
    expected = theirs.predict([(query, document) for document in documents])
    np.testing.assert_allclose(CrossEncoder.load().scores(query, documents), expected, atol=1e-3)
