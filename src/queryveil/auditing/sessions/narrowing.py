"""How far a run of requests narrows the attacker's list, for an attacker who knows each wording.

Running the profile on 40,000 names for every query would take hours. So it is run on a random sample of the
list, and the share of the sample that fits stands for the share of the list.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from queryveil.auditing.sender import Sender
from queryveil.auditing.sessions.replay import Step, plan
from queryveil.auditing.sessions.targets import Target
from queryveil.core.similarity import unit

_FEWEST = 5  # rivals, below which they say too little about the next query
_SECOND_LOOK = 5  # times as many are tried before concluding that none fits


def leaks(sender: Sender, target: Target, steps: Sequence[Step], sample: int) -> list[float]:
    """After each step, where the chance of picking the secret stands between guessing (0) and certainty (1)."""
    narrowing = _by_nearness if sender.profile.guard.table is None else _by_key
    shares = [*narrowing(sender, target, steps, sample), *[0.0] * len(steps)][: len(steps)]
    size = target.choices
    return [(size / (1 + (size - 1) * share) - 1) / (size - 1) for share in shares]


def _by_key(sender: Sender, target: Target, steps: Sequence[Step], sample: int) -> Iterator[float]:
    """The share of rivals that would have sent the same requests, until none would."""

    def fitting(step: Step, rivals: list[str]) -> list[str]:
        keys = step.cached or {step.request.key}
        requests = plan(sender, target.instead(step.search, rivals))
        return [rival for rival, request in zip(rivals, requests, strict=True) if request.key in keys]

    share, rivals, asked = 1.0, target.rivals(sample), set()
    for step in steps:
        if (search := (step.search.text, *step.search.secrets, step.cached)) not in asked:
            asked.add(search)
            # Starting afresh treats this query as independent of those before, which favours the attacker.
            tried = rivals if len(rivals) >= _FEWEST else target.rivals(sample)
            if not (rivals := fitting(step, tried)):
                tried = target.rivals(sample * _SECOND_LOOK)
                rivals = fitting(step, tried)
            share *= len(rivals) / len(tried)
        if share * target.choices < 0.01:
            return
        yield share


def _by_nearness(sender: Sender, target: Target, steps: Sequence[Step], sample: int) -> Iterator[float]:
    """The share of rivals whose vectors are, in all, as near to what was sent as the secret's own."""
    rivals = target.rivals(sample)
    scores = np.zeros(1 + len(rivals))
    for step in steps:
        searches = [step.search, *target.instead(step.search, rivals)]
        vectors = sender.exact([sender.planned(search.text, search.secrets) for search in searches])
        scores += unit(vectors).astype(np.float64) @ unit(sender.profile.guard.vector_of(step.request))
        if not (share := float(np.mean(scores[1:] >= scores[0] - 1e-9))):
            return
        yield share
