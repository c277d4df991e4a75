"""`vec2text`: guess, embed the guess, correct it from the difference, and repeat (Morris et al. 2023)."""

import copy
import json
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from queryveil.core.cache import CacheEntry, digest
from queryveil.core.progress import track
from queryveil.models.encoders import embed_public
from queryveil.models.inverters.decoding import beam_search, sample
from queryveil.models.inverters.geia import ADAPTING_RATE, ADAPTING_SHARE, Geia, train_geia
from queryveil.models.inverters.inputs import Protection, TrainingSet
from queryveil.models.inverters.settings import Vec2TextSettings
from queryveil.models.inverters.small import Draft, SmallDecoder
from queryveil.models.inverters.vocabulary import take
from queryveil.models.training import batch_rows, seeded, train
from queryveil.types import Embedder, Indices, Matrix

_RATE = 0.7  # of the first guesser's learning rates
_SAME = 1e-4  # the cosine distance under which a guess has the very vector that was sent
_FLUENCY = 0.02  # the weight of the first guesser's cross-entropy, which keeps the search off word salad
_EDITS = 2  # random ones for each corrected guess; they try word orders that the corrector would not

_DRAFTS_A_FILE = 5000
_TOP_TOKENS = 8
_EDITED_SHARE = 0.2  # of the drafts


@dataclass
class _Guess:
    text: str
    latent: Tensor
    distance: float  # cosine distance from the latent of what was sent
    cross_entropy: float  # under the first guesser, in nats
    corrected: bool = False

    @property
    def cost(self) -> float:
        return float(np.log(self.distance + _SAME) + _FLUENCY * self.cross_entropy)


@dataclass(frozen=True, eq=False)
class Vec2Text:
    """A first guesser and a trained corrector. `origin` is the static one that it was adapted from."""

    key: str
    settings: Vec2TextSettings
    first: Geia
    corrector: SmallDecoder
    origin: "Vec2Text | None" = None

    def invert(self, vectors: Matrix) -> list[str]:
        """The best text found for each row. Guesses are embedded on this machine, and never saved."""
        return [min(pool.values(), key=lambda guess: guess.cost).text for pool in self._search(vectors)]

    def adapt(
        self,
        embedder: Embedder,
        guard: Protection | None = None,
        *,
        steps: int | None = None,
        vectors: Matrix | None = None,
    ) -> "Vec2Text":
        """A copy of the static inverter, with both networks trained on what `embedder` and `guard` send.

        Each takes `steps`. `vectors` are `embedder`'s ready embeddings of the training texts.
        """
        static = self.origin or self
        first = static.first.adapt(embedder, guard, steps=steps, vectors=vectors)
        steps = max(1, static.settings.steps // ADAPTING_SHARE) if steps is None else steps
        drafts = min(static.settings.drafts, max(1, steps * first.settings.batch // 2))
        settings = replace(self.settings, steps=steps, drafts=drafts)
        corrector = copy.deepcopy(static.corrector)
        adapted = Vec2Text(digest(static.key, first.key, steps), settings, first, corrector, static)
        _fit(adapted, ADAPTING_RATE, "Adapting vec2text")
        return adapted

    @property
    def _guess_embedder(self) -> Geia:
        """Whose embedder and guard a guess goes through. A randomised guard would only add more noise."""
        return self.first.origin if self.first.examples.randomised and self.first.origin else self.first

    def _search(self, vectors: Matrix) -> list[dict[str, _Guess]]:
        settings = self.settings
        latents = self.first.latents(vectors)
        pools: list[dict[str, _Guess]] = [{} for _ in latents]
        guesses = self.first.guesses(latents, settings.beam * settings.proposals // 2 or 1)
        self._score(pools, latents, [(row, text) for row, texts in enumerate(guesses) for text in texts])
        rng = random.Random(0)
        for _ in track(range(settings.rounds), "Correcting guesses"):
            chosen = [(row, guess) for row, pool in enumerate(pools) for guess in _next(pool, settings.beam)]
            step = max(1, self.first.rows_at_once // settings.proposals)
            proposed: list[tuple[int, str]] = []
            for start in range(0, len(chosen), step):
                proposed += self._correct(latents, chosen[start : start + step])
            proposed += [
                (row, _edit(g.text, list(pools[row]), rng)) for row, g in chosen for _ in range(_EDITS)
            ]
            self._score(pools, latents, proposed)
        return pools

    def _correct(self, latents: Tensor, chosen: list[tuple[int, _Guess]]) -> list[tuple[int, str]]:
        vocabulary, device = self.corrector.vocabulary, self.first.device
        tokens = vocabulary.encode([guess.text for _, guess in chosen], device).take(np.arange(len(chosen)))
        draft = Draft(tokens, torch.stack([guess.latent for _, guess in chosen]))
        rows = [row for row, _ in chosen]
        write = self.corrector.writer(latents[rows], draft)
        written = beam_search(write, len(rows), self.settings.proposals, vocabulary, device)
        for _, guess in chosen:
            guess.corrected = True
        return [(row, text) for row, texts in zip(rows, written, strict=True) for text in texts]

    def _score(
        self, pools: list[dict[str, _Guess]], latents: Tensor, proposed: list[tuple[int, str]]
    ) -> None:
        """Embed the proposals that are new, and add each to its row's pool."""
        new = dict.fromkeys((row, text or ".") for row, text in proposed)
        fresh = sorted((pair for pair in new if pair[1] not in pools[pair[0]]), key=lambda pair: len(pair[1]))
        channel, decoder, step = (
            self._guess_embedder.examples,
            self.first.decoder,
            self.first.rows_at_once // 4,
        )
        for start in range(0, len(fresh), step):
            rows, texts = (list(column) for column in zip(*fresh[start : start + step], strict=True))
            own = self._guess_embedder.latents(channel.protect(texts, channel.embedder.encode(texts)))
            wanted = take(latents, np.array(rows))
            distances = ((own - wanted).square().mean(1) / 2).tolist()
            tokens = decoder.vocabulary.encode(texts, latents.device).take(np.arange(len(texts)))
            losses = decoder.force(wanted, tokens, lens=False).cross_entropy.tolist()
            for row, *guess in zip(rows, texts, own, distances, losses, strict=True):
                pools[row][guess[0]] = _Guess(*guess)


def _next(pool: dict[str, _Guess], beam: int) -> list[_Guess]:
    """The guesses to correct now: none once one of them has the vector that was sent."""
    ranked = sorted(pool.values(), key=lambda guess: guess.cost)
    return [] if ranked[0].distance < _SAME else [guess for guess in ranked if not guess.corrected][:beam]


def train_vec2text(
    embedder: Embedder,
    texts: Sequence[str],
    settings: Vec2TextSettings | None = None,
    *,
    device: str = "cpu",
    vectors: Matrix | None = None,
) -> Vec2Text:
    """Train on public `texts`, or resume or load an earlier run, as `train_geia` does."""
    settings = settings or Vec2TextSettings()
    first = train_geia(embedder, texts, settings.first, device=device, vectors=vectors)
    corrector = copy.deepcopy(first.decoder)
    assert isinstance(corrector, SmallDecoder)  # the settings allow no other
    key = digest("vec2text", first.key, settings.steps, settings.drafts)
    vec2text = Vec2Text(key, settings, first, corrector)
    _fit(vec2text, _RATE, "Training vec2text")
    return vec2text


def _fit(vec2text: Vec2Text, rate: float, description: str) -> None:
    settings, first, corrector = vec2text.settings, vec2text.first, vec2text.corrector
    examples, batch, seed = first.examples, first.settings.batch, first.settings.seed
    # More drafts than the steps can use would be wasted, and so would a great many for each text.
    count = min(settings.drafts, settings.steps * batch, 4 * len(examples))
    sources = np.resize(batch_rows(0, len(examples), len(examples), seed), count)
    drafts = _write_drafts(first, sources)
    reader = vec2text._guess_embedder
    embedder, guard = reader.examples.embedder, reader.examples.guard
    own = reader.projection(
        TrainingSet(embedder, guard, drafts, embed_public(embedder, drafts), first.device).sent
    )
    targets = corrector.vocabulary.encode(examples.texts, first.device)
    drafted = corrector.vocabulary.encode(drafts, first.device)

    def loss(step: int) -> Tensor:
        picks = batch_rows(step, count, batch, seed + 1)
        draft = Draft(drafted.take(picks), take(own, picks))
        return corrector.loss(
            first.projection(examples.draw(sources[picks])), targets.take(sources[picks]), draft
        )

    corrector.requires_grad_(True).table.requires_grad_(False)  # more training would only memorise the texts
    optimisers = corrector.optimisers(rate)
    train(
        corrector,
        loss,
        optimisers,
        steps=settings.steps,
        key=vec2text.key,
        description=description,
        seed=seed,
    )
    corrector.requires_grad_(False)


def _write_drafts(first: Geia, rows: Indices) -> list[str]:
    """A wrong guess at each of those training texts, to train the corrector on. They are cached as they are made.

    Most are drawn from the first guesser. The rest are the text itself with an edit or two, like the
    nearly right guesses of late rounds, which the first guesser seldom makes for a long text.
    """
    drafts: list[str] = []
    for start in track(range(0, len(rows), _DRAFTS_A_FILE), "Drafting guesses to correct"):
        chunk = rows[start : start + _DRAFTS_A_FILE]
        entry = CacheEntry("drafts", f"{digest(first.key, start, chunk, _EDITED_SHARE)}.json")
        if (saved := entry.read()) is None:
            entry.write(saved := json.dumps(_drafts(first, chunk, start)).encode())
        drafts += json.loads(saved)
    return drafts


def _edit(text: str, others: Sequence[str], rng: random.Random) -> str:
    """`text` with a word dropped, a word of `others` put in, or some words moved."""
    words = text.split() or ["."]
    at = rng.randrange(len(words))
    other_word = rng.choice(rng.choice(others).split() or words)
    match rng.choice(["drop", "replace", "insert", "move", "move"]):
        case "drop" if len(words) > 1:
            del words[at]
        case "replace":
            words[at] = other_word
        case "insert":
            words.insert(at, other_word)
        case _:
            end = at + rng.randint(1, 3)
            moved, words = words[at:end], words[:at] + words[end:]
            to = rng.randint(0, len(words))
            words[to:to] = moved
    return " ".join(words)


def _drafts(first: Geia, rows: Indices, seed: int) -> list[str]:
    vocabulary, texts = first.decoder.vocabulary, first.examples.texts
    drawn = round(len(rows) * (1 - _EDITED_SHARE))
    drafts: list[str] = []
    with seeded(seed):
        for latents in first.projection(first.examples.draw(rows[:drawn])).split(first.rows_at_once):
            drafts += sample(
                first.decoder.writer(latents), len(latents), vocabulary, first.device, _TOP_TOKENS
            )
    rng = random.Random(seed)
    # Through the vocabulary and back, so that they are cut and cased as the guesser's own are.
    for text in vocabulary.decode(
        vocabulary.encode([texts[row] for row in rows[drawn:]], first.device).ids.tolist()
    ):
        for _ in range(rng.randint(1, 3)):
            text = _edit(text, drafts, rng)
        drafts.append(text)
    return [draft or "." for draft in drafts]
