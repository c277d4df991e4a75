"""How much of a text a guess gives away, from 0 to 1, and a bootstrap interval for the mean.

Case and spacing hide nothing, so they never count. Each metric imports its library when it is first used.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike, NDArray

from queryveil.core.devices import torch_device
from queryveil.core.limits import check_choice
from queryveil.core.progress import track
from queryveil.core.similarity import unit
from queryveil.errors import InputError, ModelError, one_line, require
from queryveil.types import Embedder

DEFAULT_NLI = "cross-encoder/nli-deberta-v3-xsmall"

_NLI_BATCH = 32
_NLI_TOKENS = 256

TEXT_METRICS = ("rouge2", "rougeL", "bleu", "bleu1", "bleu2", "exact")
METRICS = (*TEXT_METRICS, "cosine", "binli")

# rouge-score's own tokenizer keeps only a to z, which would score a perfect guess in Greek as no leak.
# Chinese and Japanese are written without spaces, so there a character is a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[{_UNSPACED}]|[^\\s{_UNSPACED}]+")

RESAMPLES = 2000
_RESAMPLES_AT_ONCE = 100


class Nli:
    """A Hugging Face classifier, by name or folder, that has a label called "entailment"."""

    def __init__(self, model: str = DEFAULT_NLI, device: str = "cpu") -> None:
        transformers = require("transformers", "train", "BiNLI")
        self._torch = require("torch", "train", "BiNLI")
        self._device = torch_device(device)
        try:
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(model, trust_remote_code=False)
            self._model = transformers.AutoModelForSequenceClassification.from_pretrained(
                model, trust_remote_code=False, dtype=self._torch.float32
            )
        except (OSError, ValueError) as error:
            raise ModelError(f"cannot load the NLI model {model!r}: {one_line(error)}") from None
        labels = {label.lower(): number for number, label in self._model.config.id2label.items()}
        if "entailment" not in labels:
            raise ModelError(f"{model!r} has no label called 'entailment', so it cannot score BiNLI")
        self._entailment = labels["entailment"]
        self._model.to(self._device).eval()

    def binli(self, originals: Sequence[str], guesses: Sequence[str]) -> NDArray[np.float64]:
        """BiNLI (EntroGuard, Eq. 8): for each pair, the share of its two directions that are entailments.

        Everything entails an empty guess, which reveals nothing, so that scores 0.
        """
        pairs = list(zip([*originals, *guesses], [*guesses, *originals], strict=True))
        order = sorted(range(len(pairs)), key=lambda number: sum(map(len, pairs[number])))
        entails = np.zeros(len(pairs))
        for start in track(range(0, len(order), _NLI_BATCH), "Scoring BiNLI"):
            batch = order[start : start + _NLI_BATCH]
            premises, claims = ([pairs[number][side] for number in batch] for side in (0, 1))
            inputs = self._tokenizer(
                premises, claims, padding=True, truncation=True, max_length=_NLI_TOKENS, return_tensors="pt"
            )
            with self._torch.inference_mode():
                verdicts = self._model(**inputs.to(self._device)).logits.argmax(1)
            entails[batch] = (verdicts == self._entailment).tolist()
        return np.asarray(entails.reshape(2, -1).mean(axis=0) * [bool(guess.strip()) for guess in guesses])


def score_texts(
    originals: Sequence[str],
    guesses: Sequence[str],
    names: Sequence[str] = TEXT_METRICS,
    *,
    embedder: Embedder | None = None,
    nli: Nli | None = None,
) -> dict[str, NDArray[np.float64]]:
    """For each of `names`, a score per pair. "cosine" needs `embedder`; "binli" loads `nli` if not given."""
    for name in names:
        check_choice("a metric", name, METRICS)
    if len(originals) != len(guesses):
        raise InputError(f"there are {len(originals):,} texts but {len(guesses):,} guesses")
    pairs = [
        (plain_words(original), plain_words(guess))
        for original, guess in zip(originals, guesses, strict=True)
    ]
    scores = {}
    for name in names:
        if name == "binli":
            scores[name] = (nli or Nli()).binli(originals, guesses)
        elif name == "cosine":
            if embedder is None:
                raise InputError("the cosine metric needs an embedder")
            products = unit(embedder.encode(originals)) * unit(embedder.encode(guesses))
            scores[name] = products.sum(axis=1, dtype=np.float64)
        else:
            score = _SCORERS[name]()
            scores[name] = np.array([score(*pair) for pair in pairs], dtype=np.float64)
    return scores


def plain_words(text: str) -> str:
    """Lower-cased words with one space between them; punctuation and symbols are dropped."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    kept = "".join(character if unicodedata.category(character)[0] in "LMN" else " " for character in folded)
    return " ".join(_WORD.findall(kept))


class _Spaces:
    tokenize = staticmethod(str.split)


def _rouge(kind: str) -> Callable[[str, str], float]:
    scorer = require("rouge_score.rouge_scorer", "eval", "ROUGE").RougeScorer([kind], tokenizer=_Spaces())
    return lambda original, guess: float(scorer.score(original, guess)[kind].fmeasure)


def _bleu(order: int) -> Callable[[str, str], float]:
    # Unsmoothed, so that a guess with nothing in common scores 0.
    scorer = require("sacrebleu", "eval", "BLEU").BLEU(
        tokenize="none", smooth_method="none", max_ngram_order=order, effective_order=True
    )
    return lambda original, guess: min(1.0, float(scorer.sentence_score(guess, [original]).score) / 100)


_SCORERS: dict[str, Callable[[], Callable[[str, str], float]]] = {
    "rouge2": partial(_rouge, "rouge2"),
    "rougeL": partial(_rouge, "rougeL"),
    "bleu": partial(_bleu, 4),
    "bleu1": partial(_bleu, 1),
    "bleu2": partial(_bleu, 2),
    "exact": lambda: lambda original, guess: float(bool(original) and original == guess),
}


@dataclass(frozen=True)
class Estimate:
    """A mean and its 95% bootstrap interval."""

    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, mean: float, resampled: ArrayLike) -> "Estimate":
        low, high = np.quantile(np.asarray(resampled), [0.025, 0.975])
        return cls(float(mean), float(low), float(high))

    def __str__(self) -> str:
        return f"{self.mean:.3f} ({self.low:.3f} to {self.high:.3f})"


def resampled_means(columns: ArrayLike, seed: int = 0) -> NDArray[np.float64]:
    """Means (k, RESAMPLES) of `columns` (k, n). The k share each resample, so they stay paired."""
    values = np.asarray(columns, dtype=np.float64)
    if values.ndim != 2 or not values.size or not np.isfinite(values).all():
        raise InputError("an interval needs at least one value, and only finite ones")
    stats = require("scipy.stats", "audit", "An interval")
    values = values.repeat(2, axis=1) if values.shape[1] == 1 else values  # SciPy refuses a single value
    found = stats.bootstrap(
        (values,),
        np.mean,
        n_resamples=RESAMPLES,
        batch=_RESAMPLES_AT_ONCE,
        axis=-1,
        method="percentile",
        random_state=np.random.default_rng(seed),
    )
    return np.asarray(found.bootstrap_distribution)
