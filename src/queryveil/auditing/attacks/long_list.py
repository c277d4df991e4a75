"""Related queries about one person, for a provider whose list of names is as long as a real one."""

from collections.abc import Iterator

import numpy as np

from queryveil.auditing.day import Search
from queryveil.auditing.findings import FEWEST_TRIALS, Finding, Outcome, Trials, conclude
from queryveil.auditing.scene import Scene
from queryveil.auditing.sessions.narrowing import leaks
from queryveil.auditing.sessions.replay import Step, plan
from queryveil.auditing.sessions.targets import Target
from queryveil.auditing.templates import RELATED, phrasings

_NOT_RUN = Outcome(status="not run", reason="only the adaptive attacker is given the long list")


def run(scene: Scene) -> Iterator[Finding]:
    """The ceiling is taken to be certainty, since no two names have the same exact vector."""
    names, wordings, found = scene.names, phrasings("name"), []
    for turn, name in enumerate(names[-FEWEST_TRIALS:]):
        searches = [Search(wording.replace("{}", name)) for wording in wordings[turn:] + wordings[:turn]]
        steps = list(map(Step, searches, plan(scene.sender, searches)))
        found.append(leaks(scene.sender, Target(name, names), steps, scene.effort.rivals))
    floor = np.full(len(found), 1 / len(names))
    for count in RELATED:
        score = floor + (1 - floor) * np.array(found)[:, count - 1]
        queries = "1 query" if count == 1 else f"{count} different queries"
        yield Finding(
            attack="lookup",
            test=f"secret-{count}-related-long-list",
            question=f"Tell the name, one of {len(names):,}, from {queries} about it",
            secret="name",
            queries=count,
            counted=False,
            static=_NOT_RUN,
            adaptive=conclude({"correct": Trials(score, np.ones(len(found)), floor)}),
        )
