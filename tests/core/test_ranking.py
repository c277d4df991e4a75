import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from queryveil.core.words import count_terms, terms, words
from queryveil.fitting.term_counts import TermCounts
from queryveil.ranking.candidates import Candidates
from queryveil.ranking.cross_encoder import DEFAULT_CROSS_ENCODER, CrossEncoder
from queryveil.types import Rows

PIECES = (
    "Hoping hopes cry cries ability abilities the a x X-ray café CAFE naïve 糖尿病 Диабет ’s 12.5 — \0 \n"
)
texts = st.lists(st.sampled_from(PIECES.split(" ")) | st.text(max_size=4), max_size=12).map(" ".join)


def rows_of(some_texts):
    return Rows([str(i) for i in range(len(some_texts))], some_texts, [{} for _ in some_texts], None)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(texts, min_size=1, max_size=5), texts)
def test_the_quick_count_equals_tokenising_everything(documents, query):
    wanted = sorted(set(terms(query)))
    counts, lengths = count_terms(documents, wanted)
    assert counts.tolist() == [[terms(document).count(term) for document in documents] for term in wanted]
    assert lengths.tolist() == [len(words(document)) for document in documents]


def test_case_accents_punctuation_and_endings_do_not_hide_a_word():
    assert terms("The CAFÉ’s “kidneys”—failing") == terms("cafe kidney fails")
    assert words("糖尿病 Диабет") == ["糖", "尿", "病", "диабет"]


def test_bm25_uses_the_whole_stores_statistics():
    lexicon = TermCounts.of(["gout pain", "gout diet", "back pain", "knee pain"]).lexicon()
    rarity = math.log(1 + (4 - 2 + 0.5) / (2 + 0.5))
    assert lexicon.scores("gout", ["gout gout", "flu jab"]) == pytest.approx([rarity * 2 / (2 + 1.2), 0])


@pytest.mark.parametrize(
    ("metric", "order", "best"), [("cosine", "012", 1), ("dot", "102", 10), ("l2", "201", -0.5)]
)
def test_unnormalised_vectors_rank_in_the_stores_order_and_higher_is_better(metric, order, best):
    vectors = np.array([[3, 0], [10, 1], [1, 0.5]], dtype=np.float32)
    hits = Candidates(rows_of(["", "", ""]), vectors, metric).rank("q", np.float32([1, 0]), 10)
    assert "".join(hit.id for hit in hits) == order
    assert hits[0].score == pytest.approx(best)
    assert hits[0].score > hits[1].score > hits[2].score


def test_hybrid_lifts_the_row_with_the_querys_rare_word():
    documents = ["invoice terms", "invoice ZX9041 terms", "holiday", "weather"]
    vectors = np.float32([[1, 0], [1, 0.2], [0, 1], [0.1, 1]])
    candidates, query = Candidates(rows_of(documents), vectors, "cosine"), np.float32([1, 0])
    assert candidates.rank("invoice zx9041", query, 1)[0].id == "0"
    assert (
        candidates.rank("invoice zx9041", query, 1, lexicon=TermCounts.of(documents).lexicon())[0].id == "1"
    )


def test_cross_encoder_scores_equal_sentence_transformers():
    import torch
    from sentence_transformers import CrossEncoder as Reference

    query, documents = "how is gout treated", ["Gout is treated with colchicine.", "Paris is large. " * 200]
    theirs = Reference(DEFAULT_CROSS_ENCODER, device="cpu", activation_fn=torch.nn.Identity())
    expected = theirs.predict([(query, document) for document in documents])
    np.testing.assert_allclose(CrossEncoder.load().scores(query, documents), expected, atol=1e-3)
