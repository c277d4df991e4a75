from dataclasses import replace

import numpy as np
import pytest

from queryveil.errors import InputError
from queryveil.live.guard import NoGuard
from queryveil.live.noise import GaussianGuard
from queryveil.models.inverters.settings import Vec2TextSettings
from queryveil.models.inverters.vec2text import train_vec2text


class Shuffle(NoGuard):
    """Hides everything from a static attacker and nothing from an adaptive one."""

    kind = "shuffle"

    def protect(self, texts, vectors):
        return vectors[:, np.random.default_rng(0).permutation(vectors.shape[1])]


@pytest.fixture(scope="module")
def vec2text(encoder, language):
    """Its first guesser is stopped long before it is any good, to leave the corrector some work."""
    first = replace(language.settings, steps=3)
    settings = Vec2TextSettings(first, steps=60, drafts=400, rounds=3, beam=1, proposals=2)
    return train_vec2text(encoder, language.texts, settings)


def test_correcting_reads_what_the_first_guess_cannot(vec2text, language):
    unaided = replace(vec2text, settings=replace(vec2text.settings, rounds=0))
    assert language.share_read(unaided.invert(language.vectors)) < 0.3
    assert language.share_read(vec2text.invert(language.vectors)) >= 0.9


def test_the_adaptive_one_embeds_its_guesses_through_the_guard(vec2text, encoder, language):
    sent = Shuffle().protect(language.secrets, language.vectors)
    assert language.share_read(vec2text.invert(sent)) == 0
    assert language.share_read(vec2text.adapt(encoder, Shuffle(), steps=3).invert(sent)) >= 0.8


def test_it_adapts_to_noise(vec2text, encoder, language):
    guard = GaussianGuard(0.01)
    guesses = vec2text.adapt(encoder, guard, steps=3).invert(
        guard.protect(language.secrets, language.vectors)
    )
    assert language.share_read(guesses) >= 0.6


def test_inverting_writes_nothing_to_the_cache(vec2text, encoder, cache):
    vec2text.invert(encoder.encode(["the priest buried a wallet in secret"]))
    assert not list(cache.rglob("*"))


def test_only_the_small_backbone_can_correct(language):
    with pytest.raises(InputError, match="'small' backbone"):
        Vec2TextSettings(replace(language.settings, backbone="distilgpt2"))
