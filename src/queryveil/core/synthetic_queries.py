"""Synthetic queries: short cuts of the store's rows, which stand in for the queries that `fit` must not see."""

import random
import re

import numpy as np

from queryveil.core.words import STOP_WORDS
from queryveil.types import Indices, Rows

_SENTENCE_END = re.compile(r"(?<=[.?!])\s+|[\n。]+")
_OPENINGS = ["", "", "", "what is", "what are the", "how does", "which", "who", "when did", "why is"]
_LONGEST = 300  # characters; reached by scripts without spaces


def synthetic_queries(rows: Rows, count: int, seed: int = 0) -> tuple[list[str], Indices]:
    """`count` texts, and the row each was cut from. Every row with text is used before any is used twice."""
    rng = random.Random(seed)
    usable = [position for position, text in enumerate(rows.texts) if text.strip()]
    sources: list[int] = []
    while usable and len(sources) < count:
        sources += rng.sample(usable, min(len(usable), count - len(sources)))
    return [_cut(rows.texts[i], rng)[:_LONGEST] for i in sources], np.array(sources, dtype=np.intp)


def _cut(text: str, rng: random.Random) -> str:
    sentences = [words for part in _SENTENCE_END.split(text[:5000]) if (words := part.split())] or [["none"]]
    # A row's start usually names its subject, which real queries mention more often than any detail.
    words = sentences[0] if rng.random() < 0.3 else rng.choices(sentences, [len(s) for s in sentences])[0]
    length = rng.randint(4, 14)
    start = 0 if rng.random() < 0.4 else rng.randint(0, max(0, len(words) - length))
    if rng.random() < 0.3:
        content = [word for word in words if word.lower() not in STOP_WORDS] or words
        chosen = sorted(rng.sample(range(len(content)), min(len(content), rng.randint(3, 7))))
        cut = [content[i] for i in chosen]
    else:
        cut = words[start : start + length]
    return " ".join([rng.choice(_OPENINGS), *cut]).strip()
