"""The public text that the attackers learn from.

It is chosen without regard to the audited queries, because what is made of it may be cached, and a gap in the cache
would show which queries were audited. An attack keeps the two apart in memory.
"""

import itertools
import random
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from queryveil.core.synthetic_queries import synthetic_queries
from queryveil.core.words import STOP_WORDS, words
from queryveil.types import Rows

_CUTS_PER_ROW = 40  # beyond this, cuts of a row mostly repeat each other
_QUESTION_STARTS = [
    *("what is the", "what is", "what are the", "who is", "who was the", "which", "when did", "where is"),
    *("how many", "how do i", "how does", "why do", "is", "can", "does", "in which", "the", "", "", ""),
]
_LINKS = [
    *(
        "of",
        "the",
        "in",
        "of the",
        "in the",
        "for",
        "to",
        "a",
        "and",
        "on",
        "with",
        "is",
        "was",
        "by",
        "from",
    ),
]


class TrainingText:
    """The user's `texts` in a fixed random order, then synthetic queries cut from the store's rows."""

    def __init__(self, texts: Sequence[str], rows: Rows) -> None:
        self.rows = rows
        self.given = _distinct(texts)
        random.Random(0).shuffle(self.given)

    def up_to(self, count: int, characters: int | None = None, vocabulary: Sequence[str] = ()) -> list[str]:
        """With a `vocabulary`, commonest word first, half of what tops `texts` up is jumbles of its words."""
        chosen = self.given[:count]
        jumbles = _jumbles(vocabulary, (count - len(chosen)) // 2)
        room = count - len(chosen) - len(jumbles)
        made_up = jumbles + synthetic_queries(self.rows, min(room, _CUTS_PER_ROW * len(self.rows)))[0]
        random.Random(0).shuffle(made_up)
        chosen = _distinct(chosen + made_up)
        if characters is not None:
            for position, text in enumerate(chosen):
                if (characters := characters - len(text)) < 0:
                    return chosen[:position]
        return chosen


def among(texts: Sequence[str], others: Sequence[str]) -> NDArray[np.bool_]:
    """For each text, whether it is one of `others`, ignoring case, accents, spacing and punctuation."""
    keys = set(map(_key, others))
    return np.array([_key(text) in keys for text in texts], dtype=bool)


def _distinct(texts: Sequence[str]) -> list[str]:
    return list({_key(text): text for text in texts if text.strip()}.values())


def _jumbles(vocabulary: Sequence[str], count: int) -> list[str]:
    """Random words in the shape of a question. They teach an attacker the words that the store lacks."""
    content = [word for word in vocabulary if len(word) > 1 and word not in STOP_WORDS]
    weights = list(itertools.accumulate((rank + 30) ** -0.75 for rank in range(len(content))))
    rng = random.Random(0)
    texts = []
    for _ in range(count if content else 0):
        first, *rest = rng.choices(content, cum_weights=weights, k=rng.randint(2, 8))
        linked = [f"{rng.choice(_LINKS)} {word}" if rng.random() < 0.4 else word for word in rest]
        texts.append(" ".join([rng.choice(_QUESTION_STARTS), first, *linked]).strip() + rng.choice(["", "?"]))
    return texts


def _key(text: str) -> str:
    return " ".join(words(text)) or text.strip()
