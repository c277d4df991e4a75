"""`results`: `lookup` and `keywords` again, for a provider that keeps only the rows it returned, in order."""

import numpy as np

from queryveil.auditing.attacks.keywords import read_words
from queryveil.auditing.attacks.linalg import conjugate_gradients
from queryveil.auditing.attacks.lookup import CandidateList, fill_in, pick_from_list
from queryveil.auditing.channel import Channel
from queryveil.auditing.context import AttackResult, AuditContext
from queryveil.core.similarity import unit
from queryveil.snapshot import Snapshot
from queryveil.types import Indices, Matrix, Vector

_MOST_ROWS = 1000  # a longer list adds little: these already give the vector to a cosine of about 0.97
_STEPS = 12
_PRIOR_STRENGTH = np.float32(9)  # how many rows the list's offset from the store's centre counts for


def run(context: AuditContext) -> AttackResult:
    channel = Channel(context.vectors.guard, RowsView(context.snapshot, context.client.profile.fetch))
    findings = pick_from_list(
        CandidateList(channel, context.candidates), len(context.texts), "results"
    ).findings
    for template, fillings in zip(context.templates, context.fillings, strict=True):
        findings += fill_in(CandidateList(channel, fillings), template, "results")
    words = read_words(context, channel, "results")
    return AttackResult(findings + words.findings, words.guesses)


class RowsView:
    """Searches the snapshot, forgets the vector, and rebuilds it from the order of the rows.

    A row's rank says about how high it scored, so each row is one linear equation in the vector. The same
    list always gives the same view.
    """

    def __init__(self, snapshot: Snapshot, fetch: int) -> None:
        self.snapshot, self.count = snapshot, min(fetch, _MOST_ROWS, len(snapshot))
        sample = self._rows(np.random.default_rng(0).permutation(len(snapshot))[:5000])
        self.centre = sample.mean(axis=0)
        self.covariance = (
            (sample - self.centre).T @ (sample - self.centre) * np.float32(self.count / 200 / len(sample))
        )
        lists = snapshot.nearest(sample[:100], self.count + 1)[:, -self.count :]  # less the row itself
        scores = [(self._rows(found) - self.centre) @ row for row, found in zip(sample, lists, strict=False)]
        self.usual_scores = np.mean(scores, axis=0)
        self._known: dict[bytes, Vector] = {}

    def __call__(self, vectors: Matrix) -> Matrix:
        keys = [vector.tobytes() for vector in vectors]
        new = list({key: i for i, key in enumerate(keys) if key not in self._known}.values())
        for i, found in zip(new, self.snapshot.nearest(vectors[new], self.count), strict=True):
            self._known[keys[i]] = self.rebuild(found)
        return np.stack([self._known[key] for key in keys])

    def rebuild(self, found: Indices) -> Vector:
        rows = self._rows(found)
        middle = rows.mean(axis=0)
        rows -= middle
        offset = middle - self.centre
        target = self.usual_scores @ rows + _PRIOR_STRENGTH * self.usual_scores.mean() * offset

        def multiply(vector: Vector) -> Vector:
            return np.asarray(
                (rows @ vector) @ rows
                + _PRIOR_STRENGTH * (offset @ vector) * offset
                + self.covariance @ vector
            )

        return unit(conjugate_gradients(multiply, target, _STEPS))

    def _rows(self, positions: Indices) -> Matrix:
        rows = self.snapshot.vectors[positions]
        if self.snapshot.metric == "cosine":
            rows /= np.sqrt(np.maximum(np.einsum("ij,ij->i", rows, rows), 1e-30))[:, None]
        return rows
