"""Reading a query's content words from whatever the provider sees of it.

A sentence's vector is nearly a sum of one vector for each word. A `Dictionary` learns those, and matching pursuit
takes a sum apart.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from queryveil.auditing.attacks.linalg import conjugate_gradients, ridge, whitener
from queryveil.core.similarity import nearest, unit
from queryveil.core.sparse import Sparse
from queryveil.core.words import STOP_WORDS, stems, words
from queryveil.models.encoders import Encoder
from queryveil.snapshot import Snapshot
from queryveil.types import Indices, Matrix, Vector

_USUAL_WEIGHT = 0.3  # of a word in the sum, and how firmly a weight is pulled towards that
_PRIOR_STRENGTH = 50.0
_OWN_VECTOR_PULL = np.float32(0.25)
_ROWS_COUNTED = 30_000
_AT_ONCE = 128

_NEIGHBOURS = 24
_PER_SOURCE = 12
_FEATURES = 10


def own_words(encoder: Encoder, most: int) -> list[str]:
    """The whole words among the encoder's word pieces. Tokenizers number them roughly by frequency."""
    numbers = encoder.network.tokenizer.get_vocab()
    pieces = (piece.lstrip("Ġ▁").lower() for piece in sorted(numbers, key=numbers.__getitem__))
    whole = (piece for piece in pieces if words(piece) == [piece] and (len(piece) > 1 or piece.isascii()))
    return list(dict.fromkeys(whole))[:most]


def choose_words(
    own: Sequence[str], texts: Sequence[str], rows: Sequence[str], most: int
) -> dict[str, float]:
    """`own`, then the commonest other words up to `most`, each with about the share of queries that hold it."""
    rows = rows[:: len(rows) // _ROWS_COUNTED + 1]
    in_texts = Counter(word for text in texts for word in set(words(text)))
    in_rows = Counter(word for row in rows for word in set(words(row[:5000])))
    worth = 0.2 * in_texts.total() / max(1, in_rows.total())
    by_rank = {word: 3000 / (rank + 300) for rank, word in enumerate(own)}

    def share(word: str) -> float:
        return min(1.0, (in_texts[word] + worth * in_rows[word] + by_rank.get(word, 0) + 0.1) / len(texts))

    others = sorted((in_texts.keys() | in_rows.keys()) - set(own), key=lambda word: (-share(word), word))
    return {word: share(word) for word in [*own, *others][:most]}


@dataclass(frozen=True)
class Dictionary:
    """A text's vector is near `centre + bags([text]) @ atoms`."""

    numbers: dict[str, int]
    log_shares: Vector
    centre: Vector
    atoms: Matrix

    @classmethod
    def learn(
        cls, shares: dict[str, float], alone: Matrix, texts: Sequence[str], vectors: Matrix
    ) -> "Dictionary":
        """`alone` has each word's vector as a text of its own, which is all there is for a word not seen."""
        numbers = {word: number for number, word in enumerate(shares)}
        log_shares = np.log(np.array(list(shares.values()), dtype=np.float32))
        bags, centre = _bags(numbers, texts), vectors.mean(axis=0)
        targets = vectors - centre
        # Encoders give a rare word more weight than a common one.
        idf = np.minimum(1, log_shares / np.log(np.float32(1 / 8000)))
        features = (alone - alone.mean(axis=0)) * idf[:, None]
        atoms = features @ ridge(bags @ features, targets, 400)
        columns = bags.transposed()
        diagonal = columns.with_data(columns.data**2).sums()[:, None] + _OWN_VECTOR_PULL
        atoms += conjugate_gradients(
            lambda x: np.asarray(columns @ (bags @ x) + _OWN_VECTOR_PULL * x),
            columns @ (targets - bags @ atoms),
            12,
            diagonal,
        )
        return cls(numbers, log_shares, centre, atoms)

    def explain(self, texts: Sequence[str]) -> Matrix:
        """The part of each text's vector, less the centre, that its words account for."""
        return np.asarray(_bags(self.numbers, texts) @ self.atoms)


def matching_pursuit(
    targets: Matrix, atoms: Matrix, log_shares: Vector, count: int
) -> tuple[Indices, Matrix, Matrix]:
    """The `count` atoms that best add up to each target, with their weights and the log-odds for each.

    This is orthogonal matching pursuit with a prior on words and weights. The noise must be white.
    """
    lengths = np.einsum("ij,ij->i", atoms, atoms)
    gain = 1 / (2 * (lengths + _PRIOR_STRENGTH))
    cost = log_shares - np.log1p(lengths / _PRIOR_STRENGTH) / 2 - _PRIOR_STRENGTH * _USUAL_WEIGHT**2 / 2
    parts = []
    for start in range(0, len(targets), _AT_ONCE):
        residual = chunk = targets[start : start + _AT_ONCE]
        chosen = np.empty((len(chunk), 0), dtype=np.intp)
        for size in range(1, min(count, len(atoms)) + 1):
            odds = residual @ atoms.T
            odds += _PRIOR_STRENGTH * _USUAL_WEIGHT
            odds *= np.abs(odds)
            odds *= gain
            odds += cost
            np.put_along_axis(odds, chosen, -np.inf, axis=1)
            chosen = np.column_stack([chosen, odds.argmax(axis=1)])
            used = atoms[chosen]
            inverse = np.linalg.inv(used @ used.mT + _PRIOR_STRENGTH * np.eye(size, dtype=np.float32))
            weights = (inverse @ (used @ chunk[:, :, None] + _PRIOR_STRENGTH * _USUAL_WEIGHT))[:, :, 0]
            residual = np.asarray(chunk - (weights[:, None] @ used)[:, 0], dtype=np.float32)
        parts.append(
            (chosen, weights, weights * abs(weights) / np.einsum("nii->ni", inverse) / 2 + cost[chosen])
        )
    found, all_weights, all_odds = (np.concatenate(column) for column in zip(*parts, strict=True))
    return found, all_weights, all_odds


def _bags(numbers: dict[str, int], texts: Sequence[str]) -> Sparse:
    """A sparse row per text, holding 1 / sqrt(its number of different words) for each that is known."""
    rows, columns, weights = [], [], []
    for row, text in enumerate(texts):
        distinct = sorted(set(words(text)))
        for word in distinct:
            if word in numbers:
                rows.append(row)
                columns.append(numbers[word])
                weights.append(len(distinct) ** -0.5)
    where = np.array(rows, np.intp), np.array(columns, np.intp)
    return Sparse.of(np.array(weights, np.float32), *where, (len(texts), len(numbers)))


def content_words(text: str) -> dict[str, str]:
    """The words of `text` that are not stop words, by their stems. A guess counts if its stem is here."""
    kept = [word for word in words(text) if word not in STOP_WORDS]
    return dict(zip(stems(kept), kept, strict=True))


@dataclass(frozen=True)
class PublicKnowledge:
    """What the attacker has before it sees a query: word vectors, texts with their vectors, and the store."""

    dictionary: Dictionary
    texts: Sequence[str]
    vectors: Matrix
    snapshot: Snapshot

    @cached_property
    def words(self) -> list[str]:
        return list(self.dictionary.numbers)

    @cached_property
    def content(self) -> Callable[[str], dict[str, str]]:
        """`content_words`, remembered, for public texts and rows."""
        return cache(lambda text: content_words(text[:2000]))


class WordReader:
    """Trained on `texts`, which `knowledge` lacks, their exact `vectors` and the `views` of them.

    Words are proposed four ways: by taking the view apart into word vectors, and from the public texts,
    the store's rows and the training texts that are nearest to it. Boosted trees then judge each proposal,
    and those above the threshold that gave the best F1 on the first `calibration_texts` of `texts` are the guess.
    """

    def __init__(
        self,
        knowledge: PublicKnowledge,
        texts: Sequence[str],
        vectors: Matrix,
        views: Matrix,
        calibration_texts: int,
    ) -> None:
        self.knowledge, self.texts, self.views = knowledge, texts, views
        dictionary = knowledge.dictionary
        # A view is modelled as a linear map of the exact vector, plus noise.
        self.centre = views.mean(axis=0)
        exact, seen = vectors - dictionary.centre, views - self.centre
        forward = _map_near_identity(exact, seen)
        self.backward = _map_near_identity(seen, exact)
        self.whiten = whitener(seen - dictionary.explain(texts) @ forward)
        self.atoms = dictionary.atoms @ (forward @ self.whiten)
        self.steps = int(np.clip(np.quantile([len(set(words(text))) for text in texts], 0.9), 14, 40))

        proposals = self._propose(views[:calibration_texts], own=True)
        truths = [content_words(text) for text in texts[:calibration_texts]]
        right = np.array(
            [stem in truth for found, truth in zip(proposals, truths, strict=True) for stem in found]
        )
        table = _table(proposals)
        self.classifier, self.threshold = None, 0.0
        if 0 < right.sum() < len(right):
            from sklearn.ensemble import HistGradientBoostingClassifier

            trees = HistGradientBoostingClassifier(
                max_iter=60, max_depth=4, early_stopping=False, random_state=0
            )
            self.classifier = trees.fit(table, right)
            probs = self._probs(table)
            order = np.argsort(-probs)
            f1 = np.cumsum(right[order]) / (np.arange(len(order)) + 1 + sum(map(len, truths)))
            self.threshold = probs[order[f1.argmax()]]

    def read(self, views: Matrix) -> list[list[str]]:
        """For each view the words guessed, the surest first. There is always one, if any was proposed."""
        proposals = self._propose(views)
        probs = np.split(self._probs(_table(proposals)), np.cumsum([len(found) for found in proposals])[:-1])
        guesses = []
        for found, prob in zip(proposals, probs, strict=True):
            spellings = [proposal.word for proposal in found.values()]
            guesses.append(
                [spellings[i] for i in np.argsort(-prob)[: max(1, np.sum(prob >= self.threshold))]]
            )
        return guesses

    def _probs(self, table: Matrix) -> Matrix:
        if self.classifier is None or not len(table):
            return np.zeros(len(table), dtype=np.float32)
        return np.asarray(self.classifier.predict_proba(table)[:, 1])

    def _propose(self, views: Matrix, own: bool = False) -> list[dict[str, "_Proposal"]]:
        """With `own`, the views are the first training texts', and none may count as its own neighbour."""
        knowledge, dictionary = self.knowledge, self.knowledge.dictionary
        distinct, which = np.unique(views, axis=0, return_inverse=True)
        seen = distinct - self.centre
        chosen, weights, odds = matching_pursuit(
            seen @ self.whiten, self.atoms, dictionary.log_shares, self.steps
        )
        estimates = seen @ self.backward + dictionary.centre
        near_texts = nearest(estimates, knowledge.vectors, "cosine", _NEIGHBOURS)
        near_rows = knowledge.snapshot.nearest(distinct, _NEIGHBOURS // 2)
        alike = nearest(unit(distinct), self.views, "cosine", _NEIGHBOURS // 2 + 1)

        proposals = []
        for number, at in enumerate(which.ravel()):
            found: dict[str, _Proposal] = defaultdict(_Proposal)
            for step in np.argsort(odds[at]):  # the likeliest spelling of a stem is written last
                word = knowledge.words[chosen[at, step]]
                for stem in knowledge.content(word):
                    found[stem].word = word
                    found[stem].features[:3] = odds[at, step], weights[at, step], step
            others = alike[at][alike[at] != number][: _NEIGHBOURS // 2] if own else alike[at][:-1]
            sources = [
                (knowledge.texts, near_texts[at]),
                (knowledge.snapshot.rows.texts, near_rows[at]),
                (self.texts, others),
            ]
            tallies = [self._tally(*source) for source in sources]
            for votes, spelling in tallies:
                for stem, _ in votes.most_common(_PER_SOURCE):
                    found[stem].word = found[stem].word or spelling[stem]
            self._describe(found, seen[at] @ self.whiten, [votes for votes, _ in tallies])
            proposals.append(dict(found))
        return proposals

    def _tally(self, texts: Sequence[str], neighbours: Indices) -> tuple[Counter[str], dict[str, str]]:
        votes: Counter[str] = Counter()
        spelling: dict[str, str] = {}
        for rank, position in reversed(list(enumerate(neighbours))):
            content = self.knowledge.content(texts[position])
            spelling |= content
            votes.update(dict.fromkeys(content, 1000 // (rank + 4)))
        return votes, spelling

    def _describe(self, found: dict[str, "_Proposal"], target: Matrix, tallies: list[Counter[str]]) -> None:
        dictionary = self.knowledge.dictionary
        numbers = np.array([dictionary.numbers.get(p.word, -1) for p in found.values()], dtype=np.intp)
        atoms = self.atoms[numbers]
        lengths = np.linalg.norm(atoms, axis=1) + 1e-9
        fits = atoms @ target / lengths
        known = np.column_stack(
            [dictionary.log_shares[numbers], fits, fits / lengths, fits - fits.max(initial=0)]
        )
        known[numbers < 0] = -20
        for (stem, proposal), row in zip(found.items(), known, strict=True):
            proposal.features[3:] = *row, *(votes[stem] for votes in tallies)


class _Proposal:
    def __init__(self) -> None:
        self.word = ""
        self.features = np.full(_FEATURES, -100, dtype=np.float32)


def _table(proposals: Iterable[dict[str, _Proposal]]) -> Matrix:
    rows = [proposal.features for found in proposals for proposal in found.values()]
    return np.array(rows, dtype=np.float32).reshape(-1, _FEATURES)


def _map_near_identity(inputs: Matrix, targets: Matrix) -> Matrix:
    """A ridge map that is shrunk towards a multiple of the identity, which few examples suffice to find."""
    scale = np.float32(np.sum(inputs * targets) / max(float(np.sum(inputs**2)), 1e-30))
    width = inputs.shape[1]
    return ridge(inputs, targets - scale * inputs, 4 * width) + scale * np.eye(width, dtype=np.float32)
