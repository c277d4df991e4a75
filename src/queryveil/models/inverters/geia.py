"""`geia`: a decoder that is trained to write a text out from its vector (Li et al. 2023)."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from queryveil.core.cache import digest
from queryveil.core.devices import torch_device
from queryveil.core.files import listing
from queryveil.core.limits import MAX_STEPS, check_range
from queryveil.core.progress import track
from queryveil.errors import InputError
from queryveil.models.encoders import embed_public
from queryveil.models.inverters.decoding import Decoder, TeacherForced, beam_search
from queryveil.models.inverters.inputs import InputProjection, Protection, TrainingSet, Whitening, as_tensor
from queryveil.models.inverters.pretrained import PretrainedDecoder
from queryveil.models.inverters.settings import SMALL, GeiaSettings
from queryveil.models.inverters.small import SmallDecoder
from queryveil.models.inverters.vocabulary import PADDING, TokenVocabulary, take
from queryveil.models.training import batch_rows, seeded, train
from queryveil.types import Embedder, Matrix

MIN_TEXTS = 16
ADAPTING_SHARE = 8  # by default, adapting takes this many times fewer steps than the first training
ADAPTING_RATE = 0.2
BEAM = 5

_VERSION = 3  # of the networks and their training; a new one retires what is saved
_FEWEST_TO_ADAPT_ON = 20_000
_TRANSLATION_BATCH, _TRANSLATION_PASSES = 512, 12


@dataclass(frozen=True, eq=False)
class Geia:
    """A trained inverter. Its weights are frozen. `origin` is the static one that it was adapted from."""

    key: str
    settings: GeiaSettings
    examples: TrainingSet
    projection: nn.Module
    decoder: Decoder
    origin: "Geia | None" = None

    @property
    def device(self) -> torch.device:
        return self.examples.sent.device

    @property
    def rows_at_once(self) -> int:
        """How many texts to write side by side."""
        return 256 if self.device.type == "cpu" or self.settings.backbone != SMALL else 4096

    def latents(self, vectors: Matrix) -> Tensor:
        latents: Tensor = self.projection(as_tensor(vectors, self.examples.sent.shape[1], self.device))
        return latents

    def invert(self, vectors: Matrix) -> list[str]:
        """The likeliest text for each row. Nothing about the rows is saved."""
        return [guesses[0] for guesses in self.guesses(self.latents(vectors), BEAM)]

    def guesses(self, latents: Tensor, width: int) -> list[list[str]]:
        """Up to `width` texts for each row, the likeliest first."""
        found: list[list[str]] = []
        step = max(1, self.rows_at_once // width)
        for start in track(range(0, len(latents), step), "Writing guesses"):
            chunk = latents[start : start + step]
            found += beam_search(
                self.decoder.writer(chunk), len(chunk), width, self.decoder.vocabulary, self.device
            )
        return found

    def teacher_force(self, vectors: Tensor, texts: Sequence[str], lens: bool = True) -> TeacherForced:
        """How well each row of `vectors` predicts its text, differentiably. Long texts are cut."""
        targets = self.decoder.vocabulary.encode(texts, self.device).take(np.arange(len(texts)))
        return self.decoder.force(self.projection(vectors), targets, lens)

    def adapt(
        self,
        embedder: Embedder,
        guard: Protection | None = None,
        *,
        steps: int | None = None,
        vectors: Matrix | None = None,
    ) -> "Geia":
        """A copy of the static inverter, trained on what `embedder` and then `guard` send for its texts.

        `embedder` may have any dimension. `vectors` are its ready embeddings of those texts.
        """
        static = self.origin or self
        settings, known = static.settings, static.examples
        steps = max(1, settings.steps // ADAPTING_SHARE) if steps is None else steps
        check_range("steps", steps, 1, MAX_STEPS)
        if vectors is None and embedder.fingerprint == known.embedder.fingerprint:
            vectors = known.exact
        if vectors is not None and len(vectors) != len(known):
            raise InputError(f"there are {len(known):,} training texts but {len(vectors):,} vectors")
        rows = batch_rows(0, len(known), max(steps * settings.batch, _FEWEST_TO_ADAPT_ON), settings.seed)
        texts = [known.texts[row] for row in rows]
        exact = embed_public(embedder, texts) if vectors is None else vectors[rows]
        examples = TrainingSet(embedder, guard, texts, exact, self.device)

        key = digest(static.key, examples.channel_key(), steps)
        projection = _fit_translation(
            examples.sent, static.latents(known.exact[rows]), steps, key, settings.seed
        )
        decoder = copy.deepcopy(static.decoder).requires_grad_(True)
        adapted = Geia(key, replace(settings, steps=steps), examples, projection, decoder, static)
        _fit(adapted, ADAPTING_RATE, "Adapting geia")
        return adapted


def train_geia(
    embedder: Embedder,
    texts: Sequence[str],
    settings: GeiaSettings | None = None,
    *,
    device: str = "cpu",
    vectors: Matrix | None = None,
) -> Geia:
    """Train on public `texts`, or resume or load an earlier run. `vectors` are their ready embeddings.

    What is saved derives from `texts`, so they must not be private.
    """
    settings = settings or GeiaSettings()
    where = torch_device(device)
    if len(texts) < MIN_TEXTS:
        raise InputError(f"an inverter needs at least {MIN_TEXTS} training texts, not {len(texts)}")
    texts = list(texts)
    with seeded(settings.seed):
        # A pretrained backbone is loaded first, so that a wrong name is refused before the slow part.
        pretrained = None
        if settings.backbone != SMALL:
            latent_size = Whitening.width_for(embedder.dimension)
            pretrained = PretrainedDecoder(settings.backbone, latent_size, settings.max_tokens)
        exact = embed_public(embedder, texts) if vectors is None else vectors
        examples = TrainingSet(embedder, None, texts, exact, where)
        projection = Whitening(examples.sent)
        decoder = (pretrained or _small_decoder(examples, projection, settings)).to(where)
    backbone = decoder.vocabulary.tokenizer.to_str(), _folder_state(settings.backbone)
    key = digest("geia", _VERSION, embedder.fingerprint, texts, settings, backbone)
    geia = Geia(key, settings, examples, projection, decoder)
    _fit(geia, 1.0, "Training geia")
    return geia


def _small_decoder(examples: TrainingSet, projection: Whitening, settings: GeiaSettings) -> SmallDecoder:
    embedder, device = examples.embedder, examples.sent.device
    vocabulary = TokenVocabulary.choose(embedder, examples.texts, settings.vocabulary, settings.max_tokens)
    pieces = [piece.removeprefix("##").strip() or "." for piece in vocabulary.pieces(range(vocabulary.size))]
    token_vectors = projection(as_tensor(embed_public(embedder, pieces), embedder.dimension, device))
    ids = vocabulary.encode(examples.texts, torch.device("cpu")).ids
    counts = torch.bincount(ids[ids != PADDING], minlength=vocabulary.size)
    # All one-word texts share a direction, which says nothing about any one word.
    return SmallDecoder(
        vocabulary, token_vectors - token_vectors.mean(0), counts, settings.width, settings.layers
    )


def _folder_state(backbone: str) -> list[tuple[str, int, int]]:
    return listing(Path(backbone)) if backbone != SMALL and Path(backbone).is_dir() else []


def _fit(geia: Geia, rate: float, description: str) -> None:
    settings, examples, decoder = geia.settings, geia.examples, geia.decoder
    tokens = decoder.vocabulary.encode(examples.texts, geia.device)

    def loss(step: int) -> Tensor:
        rows = batch_rows(step, len(examples), settings.batch, settings.seed)
        return decoder.loss(geia.projection(examples.draw(rows)), tokens.take(rows))

    # The projection is saved too: another machine's arithmetic could give it different axes.
    whole = nn.ModuleList([geia.projection, decoder])
    optimisers, seed = decoder.optimisers(rate), settings.seed
    train(whole, loss, optimisers, steps=settings.steps, key=geia.key, description=description, seed=seed)
    whole.requires_grad_(False)


def _fit_translation(sent: Tensor, latents: Tensor, steps: int, key: str, seed: int) -> InputProjection:
    with seeded(seed):
        translation = InputProjection(sent, latents)

    def loss(step: int) -> Tensor:
        rows = batch_rows(step, len(sent), _TRANSLATION_BATCH, seed)
        return nn.functional.mse_loss(translation.estimate(take(sent, rows)), take(latents, rows))

    train(
        translation,
        loss,
        [torch.optim.AdamW(translation.parameters(), 2e-3, fused=True)],
        steps=max(1, min(3 * steps, _TRANSLATION_PASSES * len(sent) // _TRANSLATION_BATCH)),
        key=digest(key, "translation"),
        description="Learning to undo the protection",
        seed=seed,
    )
    return translation.requires_grad_(False)
