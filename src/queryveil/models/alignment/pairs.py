"""The pairs that an alignment learns from, and the held-out queries on which it is scored.

A pair is a text with its vector in the store's space: one of the store's rows, or a text whose vector was
bought from an embedding API. A map is scored by retrieval, since its cosine to the true vector says little about
what it finds.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from queryveil.core.similarity import nearest, unit
from queryveil.core.synthetic_queries import synthetic_queries
from queryveil.core.words import STOP_WORDS, stems, terms, words
from queryveil.errors import InputError
from queryveil.models.alignment import Alignment
from queryveil.models.alignment.settings import AlignOptions
from queryveil.models.encoders import embed_public
from queryveil.snapshot import Snapshot
from queryveil.types import Embedder, Indices, Matrix, Metric, Role

QUERIES = 500
MAX_INDEX = 20_000

_DEPTH = 100
_NEIGHBOURS = 3
_PROBES = 24

DEFAULT_PAIRS = 100_000
DEFAULT_EMBEDDED = 2_000  # of the pairs; a laptop embeds some 20 passages a second
_FEWEST_ROWS_TO_JUDGE_BY = 20


@dataclass(frozen=True)
class Pairs:
    """Texts and their vectors in the store's space, a row per text, embedded as `role`."""

    texts: list[str]
    vectors: Matrix
    role: Role = "query"


@dataclass(frozen=True)
class Examples:
    """Texts with their `local` and `target` (the store's space) vectors, a row each."""

    texts: list[str]
    local: Matrix
    target: Matrix

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, positions: Indices) -> "Examples":
        return Examples([self.texts[i] for i in positions], self.local[positions], self.target[positions])

    @staticmethod
    def join(parts: Sequence["Examples"]) -> "Examples":
        parts = [part for part in parts if len(part)]
        return Examples(
            [text for part in parts for text in part.texts],
            np.concatenate([part.local for part in parts]),
            np.concatenate([part.target for part in parts]),
        )


def usable(texts: Sequence[str], vectors: Matrix, seed: int) -> Indices:
    """Positions of the rows that have both a text and a vector, shuffled."""
    good = np.isfinite(vectors).all(axis=1) & vectors.any(axis=1)
    good &= np.array([bool(text.strip()) for text in texts], dtype=bool)
    return np.random.default_rng(seed).permutation(np.flatnonzero(good))


def embed_pairs(embedder: Embedder, pairs: Pairs) -> Examples:
    if not pairs.texts:
        return Examples([], np.zeros((0, embedder.dimension), dtype=np.float32), pairs.vectors)
    return Examples(pairs.texts, embed_public(embedder, pairs.texts, pairs.role), pairs.vectors)


@dataclass(frozen=True)
class HeldOut:
    """Queries that no map was fitted on, and for each the rows of `index` that it should find."""

    texts: list[str]
    local: Matrix
    answers: Indices  # (queries, answers)
    index: Matrix
    metric: Metric

    def score(self, alignment: Alignment) -> float:
        return self.score_vectors(alignment.apply(self.texts, self.local))

    def score_vectors(self, aligned: Matrix) -> float:
        """nDCG over the first 100 rows, from 0 to 1."""
        found = nearest(aligned, self.index, self.metric, _DEPTH)
        right = (found[:, :, None] == self.answers[:, None, :]).any(axis=2)
        discounts = 1 / np.log2(np.arange(found.shape[1]) + 2)
        return float((right @ discounts).mean() / discounts[: self.answers.shape[1]].sum())


def hold_out_pairs(examples: Examples, metric: Metric, seed: int) -> tuple[Examples, HeldOut]:
    """Set pairs aside. Each should find, among the other pairs' vectors, what its true vector finds."""
    order = np.random.default_rng(seed).permutation(len(examples))
    count = min(2 * QUERIES, max(1, len(examples) // 10))
    aside, kept = examples.take(order[:count]), examples.take(order[count:])
    index = kept.target[:MAX_INDEX]
    answers = nearest(aside.target, index, metric, _NEIGHBOURS)
    return kept, HeldOut(aside.texts, aside.local, answers, index, metric)


@dataclass(frozen=True)
class Split:
    """Held-out queries, and the pairs that a map may see if it is to be scored on them."""

    held_out: HeldOut
    rows: Examples
    bought: Examples
    for_words: Pairs  # every paired row, less what the held-out queries would give away
    synthetic: bool  # whether the queries are cut from the rows, and not bought pairs


class TrainingPairs:
    """The `rows` and `bought` pairs that one fit may use. Each is embedded locally when first asked for.

    A row counts as a pair once its text and its vector are used together, even if only to score a map. `paired`
    lists those rows, in random order.
    """

    def __init__(
        self, embedder: Embedder, snapshot: Snapshot | None, bought: Pairs | None, options: AlignOptions
    ) -> None:
        self._embedder, self._snapshot, self._seed = embedder, snapshot, options.seed
        self.metric: Metric = "cosine" if snapshot is None else snapshot.metric
        self.rows = Pairs([], np.zeros((0, 0), dtype=np.float32), "document")
        self.paired: Indices = np.zeros(0, dtype=np.intp)
        self.share = 0.0  # of the store's rows that are paired; 0 if the store's size is unknown
        self.whole_store = False  # there are no more rows to pair
        self.dimension: int | None = None
        if snapshot is not None:
            self.dimension = snapshot.vectors.shape[1]
            candidates = usable(snapshot.rows.texts, snapshot.vectors, options.seed)
            self.paired = candidates[: DEFAULT_PAIRS if options.pairs is None else options.pairs]
            self.rows = self._pick(Pairs(snapshot.rows.texts, snapshot.vectors, "document"), self.paired)
            self.share = len(self.paired) / max(1, len(candidates)) if snapshot.complete else 0.0
            self.whole_store = snapshot.nearly_whole and len(self.paired) == len(candidates)
        self._embedded = DEFAULT_EMBEDDED if options.pairs is None else options.pairs

        self.bought = replace(self.rows, texts=[], vectors=self.rows.vectors[:0])
        if bought is not None:
            self.dimension = self.dimension or bought.vectors.shape[1]
            if bought.vectors.shape[1] != self.dimension:
                raise InputError(
                    f"the embedding API's vectors have {bought.vectors.shape[1]} dimensions and the store's "
                    f"have {self.dimension}: pass the --provider that the store was embedded with"
                )
            self.bought = self._pick(bought, usable(bought.texts, bought.vectors, options.seed))

    def __len__(self) -> int:
        return len(self.rows.texts) + len(self.bought.texts)

    def probes(self) -> Examples:
        """Enough pairs to tell whether the local model is the store's."""
        return embed_pairs(self._embedder, _first(self.rows if self.rows.texts else self.bought, _PROBES))

    @cached_property
    def embedded_rows(self) -> Examples:
        """The first of `rows`, as many as there is time to embed."""
        return embed_pairs(self._embedder, _first(self.rows, self._embedded))

    @cached_property
    def embedded_bought(self) -> Examples:
        return embed_pairs(self._embedder, self.bought)

    def split(self) -> Split:
        rows, bought = self.embedded_rows, self.embedded_bought
        if self._snapshot is None or not len(rows) or len(rows) < min(len(bought), _FEWEST_ROWS_TO_JUDGE_BY):
            bought, held_out = hold_out_pairs(bought, self.metric, self._seed)
            for_words = self.rows if len(rows) else Pairs(bought.texts, bought.target)
            return Split(held_out, rows, bought, for_words, synthetic=False)

        # Real queries ask for unpaired rows too, so the same share of these rows is kept from the maps.
        total = len(self.paired)
        count = min(QUERIES, total if self.share > 0.8 else max(1, total // 4))
        asked = np.random.default_rng(self._seed).permutation(total)[:count]
        kept = np.setdiff1d(np.arange(total), asked[: min(int(count * (1 - self.share)), total - 1)])
        texts, sources = synthetic_queries(
            self._snapshot.rows.take(self.paired[asked].tolist()), QUERIES, self._seed
        )
        others = np.random.default_rng(self._seed).permutation(len(self._snapshot))[:MAX_INDEX]
        index = np.union1d(self.paired[asked], others)
        answers = np.searchsorted(index, self.paired[asked[sources]])[:, None]
        local = embed_public(self._embedder, texts, "query")
        held_out = HeldOut(texts, local, answers, self._snapshot.vectors[index], self.metric)

        # Whoever writes a real query has not seen the row, and shares only some of its words.
        row_texts = list(self.rows.texts)
        for row, query in dict(zip(asked[sources].tolist(), texts, strict=True)).items():
            row_texts[row] = _without(row_texts[row], query)
        unseen = Pairs([row_texts[i] for i in kept], self.rows.vectors[kept], "document")
        return Split(held_out, rows.take(kept[kept < len(rows)]), bought, unseen, synthetic=True)

    def _pick(self, pairs: Pairs, positions: Indices) -> Pairs:
        vectors: Matrix = np.asarray(pairs.vectors[positions], dtype=np.float32)
        return Pairs(
            [pairs.texts[i] for i in positions],
            unit(vectors) if self.metric == "cosine" else vectors,
            pairs.role,
        )


def _first(pairs: Pairs, count: int) -> Pairs:
    return Pairs(pairs.texts[:count], pairs.vectors[:count], pairs.role)


def _without(text: str, query: str) -> str:
    """`text` with one use of every second term of the query taken out."""
    content = [word for word in words(text) if word not in STOP_WORDS]
    stemmed = stems(content)
    gone = {stemmed.index(term) for term in set(terms(query)[::2]).intersection(stemmed)}
    return " ".join(word for position, word in enumerate(content) if position not in gone)
