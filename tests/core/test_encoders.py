import json
import shutil
import socket
import sys

import numpy as np
import pytest

from queryveil import MissingExtraError, ModelError
from queryveil.core.similarity import unit
from queryveil.encoders import DEFAULT_MODEL, Encoder, embed_public, load_embedder

TEXTS = [
    "What lowers blood pressure?",
    "  Ünïcode, 中文 and emoji 🙂, with\ttabs  ",
    "x",
    "The court held that the contract was void. " * 70,  # past every model's token limit
]


def reference(model):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(str(model), device="cpu")


@pytest.mark.parametrize(
    ("model", "prefixes"),
    [
        (DEFAULT_MODEL, ("", "")),
        ("intfloat/e5-small-v2", ("query: ", "passage: ")),
        ("sentence-transformers/all-mpnet-base-v2", ("", "")),
    ],
)
def test_vectors_equal_sentence_transformers(model, prefixes):
    ours, theirs = Encoder.load(model), reference(model)
    for role, prefix in zip(("query", "document"), prefixes, strict=True):
        expected = theirs.encode([prefix + text for text in TEXTS], batch_size=1)
        assert np.sum(ours.encode(TEXTS, role) * expected, axis=1).min() >= 0.9999


@pytest.mark.parametrize("pooling", ["cls", "max", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"])
def test_pooling_dense_prompts_and_token_limit_are_the_models_own(tiny_model, tmp_path, pooling):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense, Pooling

    body = reference(tiny_model)[0]
    body.max_seq_length = 9
    theirs = SentenceTransformer(
        modules=[body, Pooling(32, pooling), Dense(32, 12)], prompts={"query": "ask: "}
    )
    theirs.save(str(tmp_path), create_model_card=False)
    shutil.copy(tiny_model / "model.onnx", tmp_path)

    ours = Encoder.load(tmp_path)
    np.testing.assert_allclose(ours.encode(TEXTS), theirs.encode_query(TEXTS), atol=1e-4)
    np.testing.assert_allclose(ours.encode(TEXTS, "document"), theirs.encode_document(TEXTS), atol=1e-4)


def test_a_prefix_can_be_overridden_and_is_recorded(tiny_model):
    plain, prefixed = Encoder.load(tiny_model), Encoder.load(tiny_model, query_prefix="find ")
    np.testing.assert_array_equal(
        Encoder.restore(prefixed.save()).encode(["gout"]), plain.encode(["find gout"])
    )
    assert plain.fingerprint != prefixed.fingerprint


def test_a_text_gives_the_same_bits_alone_and_in_a_batch(encoder, sample):
    texts = [" ".join(text.split()[:6]) for text in sample.rows.texts[:120]]
    np.testing.assert_array_equal(encoder.encode(texts), [encoder.encode([text])[0] for text in texts])


def test_the_cached_default_loads_without_torch_or_network(encoder, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a connection was opened"))
    assert Encoder.load("all-MiniLM-L6-v2").fingerprint == encoder.fingerprint


def test_export_names_its_extra_and_happens_once(tiny_model, tmp_path, monkeypatch):
    folder = shutil.copytree(tiny_model, tmp_path / "model", ignore=shutil.ignore_patterns("*.onnx"))
    with monkeypatch.context() as without:
        without.setitem(sys.modules, "sentence_transformers", None)
        with pytest.raises(MissingExtraError, match=r"no ready ONNX.*\[train\]"):
            Encoder.load(folder)
    exported = Encoder.load(folder)
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    np.testing.assert_array_equal(Encoder.load(folder).encode(TEXTS), exported.encode(TEXTS))


def test_what_cannot_be_reproduced_is_refused(tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    (folder / "modules.json").write_text(json.dumps([{"path": "1", "type": "models.LSTM"}]))
    with pytest.raises(ModelError, match="LSTM"):
        Encoder.load(folder)
    with pytest.raises(ModelError, match="no model folder"):
        Encoder.load(tmp_path / "absent")


def test_public_texts_are_embedded_once(tiny_model, monkeypatch):
    embedder = load_embedder(tiny_model)
    texts = [f"public text {number} " * 40 for number in range(300)]
    first = embed_public(embedder, texts)
    np.testing.assert_allclose(first[-3:], unit(embedder.encode(texts[-3:])), atol=1e-6)
    monkeypatch.setattr(embedder, "encode", lambda *_: pytest.fail("embedded twice"))
    np.testing.assert_array_equal(embed_public(embedder, texts), first)
