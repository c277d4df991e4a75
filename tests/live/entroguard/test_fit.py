import logging
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
import torch

import queryveil
from benchmarks.entroguard.baselines import at_bound
from queryveil import Client
from queryveil.core.similarity import unit
from queryveil.core.synthetic_queries import synthetic_queries
from queryveil.errors import InputError
from queryveil.live.entroguard import training as stages
from queryveil.live.entroguard.fitting import MAX_TEXTS, fit_entroguard
from queryveil.live.entroguard.training import diversity_loss, entropy, margin, objective, weights
from queryveil.models import training
from queryveil.models.encoders import Encoder
from queryveil.models.inverters.decoding import TeacherForced
from queryveil.modes import load_profile
from queryveil.snapshot import Snapshot

QUERIES = ["what helps with heartburn at night", "how is gout treated", "what brings on a migraine"]


@pytest.fixture(scope="module")
def texts(sample):
    return [" ".join(text.split()[:5]) for text in synthetic_queries(sample.rows, 40)[0]]


def test_the_objective_is_equation_7():
    exact, perturbed = torch.eye(2), torch.tensor([[0.6, 0.8], [0.0, 2.0]])
    even = torch.full((6, 8), 1 / 8)  # three tokens a text, of three bits each
    forced = TeacherForced.of([even, even], torch.zeros(2, 3, dtype=torch.long), lens=True)
    forced = replace(forced, cross_entropy=torch.tensor([4.0, 6.0]))
    assert (weights(0), weights(1)) == ((1200, 1, 1), (300, 2, 1))
    assert objective(exact, perturbed, forced, 1).item() == pytest.approx(300 * 0.2 - 2 * 3 - 5)
    assert objective(exact, perturbed, forced, 1, summed=True).item() == pytest.approx(300 * 0.2 - 2 * 18 - 5)


def test_the_entropy_has_its_true_gradient_even_where_a_chance_is_zero():
    logits = torch.tensor([[1.0, 0.0, -2.0, -1000.0]], requires_grad=True)
    (ours,) = torch.autograd.grad(entropy(logits.softmax(1)), logits)
    (nats,) = torch.autograd.grad(torch.distributions.Categorical(logits=logits).entropy(), logits)
    torch.testing.assert_close(ours * np.log(2), nats)


def test_the_margin_gains_from_hiding_a_readable_token_and_from_an_early_end_but_not_from_overkill():
    def loss(true, end):
        chances = torch.tensor([[true, end, 1 - true - end]] * 2)
        return margin(
            TeacherForced.of([chances], torch.zeros(1, 2, dtype=torch.long), lens=False), end=1
        ).item()

    assert loss(0.5, 0.1) > loss(1e-4, 0.1) + 3
    assert loss(1e-4, 0.1) == pytest.approx(loss(1e-12, 0.1), abs=0.01)
    assert loss(1e-4, 0.1) > loss(1e-4, 0.9) + 0.5


def test_one_shift_and_two_opposite_ones_are_penalised_and_spread_steps_are_not():
    spread = torch.as_tensor(unit(np.random.default_rng(0).normal(size=(200, 384))))
    signs = torch.tensor([[1.0], [-1.0]]).repeat(100, 1)
    assert diversity_loss(spread) == 0
    assert diversity_loss(torch.nn.functional.normalize(spread[0] + 0.2 * spread)) > 0.4
    assert diversity_loss(signs * spread[0]) > 0.7


def test_the_generator_learns_steps_that_depend_on_the_text_and_confuse_its_surrogate(encoder, texts):
    surrogate, *others = stages.train_surrogates(encoder, texts, MAX_TEXTS, 10, device="cpu", seed=0)
    exact = torch.as_tensor(encoder.encode(texts))
    learned = stages.train_generator([surrogate, *others], 15, 0.036)(exact).detach()
    assert np.linalg.norm(unit(learned.numpy()).mean(axis=0)) < 0.55
    noise = torch.randn(exact.shape, generator=torch.Generator().manual_seed(0))
    plain, noisy, guarded = (
        surrogate.teacher_force(sent, texts).cross_entropy.mean().item()
        for sent in (exact, at_bound(exact, noise, 0.036), at_bound(exact, learned, 0.036))
    )
    assert guarded - plain > 2 * abs(noisy - plain)


def test_fit_from_the_command_line_warns_and_gives_a_working_profile(run_cli, sample_store, texts, tmp_path):
    (tmp_path / "texts.txt").write_text("\n".join(texts), encoding="utf-8")
    flags = ["--guard", "entroguard", "--texts", tmp_path / "texts.txt", "--steps", 2]
    result = run_cli("fit", "--store", sample_store, "--out", tmp_path / "profile", *flags)
    assert result.exit_code == 0, result.stderr
    assert "nearly all of each query, to a provider who adapts" in " ".join(result.stdout.split())
    assert "pass --texts" not in result.stdout
    exact = load_profile(tmp_path / "profile").embed(QUERIES).exact
    with Client.open(tmp_path / "profile") as client:
        cosines = np.vecdot(client.protect(QUERIES), exact)
        assert "heartburn" in [hit.id for hit in client.search(QUERIES[0], k=3)]
    assert ((cosines >= 0.964) & (cosines < 0.971)).all()


def test_fit_without_texts_trains_on_the_rows_and_says_what_would_be_better(sample, tmp_path):
    report = queryveil.fit(Snapshot(sample.rows.take(range(2))), out=tmp_path, guard="entroguard", steps=1)
    assert report.guard == "entroguard"
    assert "pass --texts" in str(report)


def test_fit_works_behind_an_alignment_in_the_stores_space(sample, texts, tmp_path):
    mixing = np.random.default_rng(0).normal(size=(384, 96)).astype(np.float32)
    store = Snapshot(replace(sample.rows, vectors=sample.vectors @ mixing), "dot")
    queryveil.fit(store, out=tmp_path, align="linear", guard="entroguard", texts=texts, steps=2, epsilon=0.1)
    profile = load_profile(tmp_path)
    exact = profile.embed(QUERIES).exact
    sent = profile.guard.protect(QUERIES, exact)
    assert sent.shape == (3, 96)
    np.testing.assert_allclose(np.linalg.norm(sent, axis=1), np.linalg.norm(exact, axis=1), rtol=1e-5)
    np.testing.assert_allclose(np.vecdot(unit(sent), unit(exact)), 0.91, atol=0.01)


def test_a_killed_fit_resumes_to_the_same_guard(tiny_model, texts, monkeypatch, tmp_path, caplog):
    encoder = Encoder.load(tiny_model)
    monkeypatch.setenv("QUERYVEIL_CACHE", str(tmp_path / "whole"))
    whole = fit_entroguard(encoder, texts, steps=4)

    taken = count()

    def dies_half_way(steps):
        if next(taken) == 8:
            raise KeyboardInterrupt
        return diversity_loss(steps)

    monkeypatch.setenv("QUERYVEIL_CACHE", str(tmp_path / "killed"))
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(stages, "diversity_loss", dies_half_way)
        fit_entroguard(encoder, texts, steps=4)
    with caplog.at_level(logging.INFO, "queryveil"):
        resumed = fit_entroguard(encoder, texts, steps=4)
    assert "generator: resuming at step 8 of 16" in caplog.text
    np.testing.assert_equal(resumed.save().arrays, whole.save().arrays)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"steps": 0}, "steps"), ({"device": "abacus"}, "abacus"), ({"seed": -1}, "seed")],
)
def test_bad_settings_are_refused(encoder, texts, arguments, message):
    with pytest.raises(InputError, match=message):
        fit_entroguard(encoder, texts, **arguments)


def test_too_few_different_texts_are_refused(encoder):
    with pytest.raises(InputError, match="has 1: pass thousands"):
        fit_entroguard(encoder, ["the same", " "] * 100)
