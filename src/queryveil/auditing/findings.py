"""What an attack found: its scores as a leak with an interval, or as no conclusion, and how grave that is.

An attack gives only facts. The phrases that report.json holds are computed from them here, and nothing reads
those back.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, computed_field

from queryveil.auditing.metrics import Estimate, resampled_means
from queryveil.types import Indices

FEWEST_TRIALS = 10
LEAST_GAP = 0.05  # between the ceiling and the floor
EXPOSED, PARTLY_EXPOSED = 0.6, 0.2

TrialScores: TypeAlias = NDArray[np.floating[Any]]  # from 0 to 1, one for each trial
Level: TypeAlias = Literal["exposed", "partly exposed", "mostly hidden", "unknown"]
Obstacle: TypeAlias = Literal[
    "nothing to find", "few trials", "weak attack", "trained on them", "remote model", "long list"
]
Task: TypeAlias = Literal["list", "short-list", "secret", "related", "long-list", "words", "text"]

_REASONS: dict[Obstacle, str] = {
    "nothing to find": "no query has anything for this attack to find",
    "few trials": f"it needs at least {FEWEST_TRIALS} different queries",
    "weak attack": "the attack does too little even on unprotected vectors",
    "trained on them": "it was trained on these queries: take them out of --texts",
    "remote model": "it would need the provider's own model to embed a private query",
    "long list": "only the adaptive attacker is given the long list",
}
_SUBJECTS = {
    "list": "which query it was",
    "words": "the query's words",
    "text": "the query's wording",
    "session": "whom a session is about",
    "secret": "a secret of your own",
}
_BUILT_IN_SECRETS = {
    "name": "a person's name",
    "condition": "a medical condition",
    "number": "an account number",
}


class Frozen(BaseModel):
    """A part of report.json. A field with `exclude=True` appears there only through the computed ones."""

    model_config = ConfigDict(frozen=True, extra="forbid")


@dataclass(frozen=True)
class Subject:
    """Something that the provider might want to know."""

    kind: Literal["list", "words", "text", "session", "secret"]
    secret: str | None = None  # its name in a template

    @property
    def is_identity(self) -> bool:
        return self.kind == "session" or self.secret in ("name", "number")

    def without_label(self) -> "Subject":
        """A user's own name for a secret may itself be telling."""
        return self if self.secret in _BUILT_IN_SECRETS else Subject(self.kind)

    def __str__(self) -> str:
        if self.secret is None:
            return _SUBJECTS[self.kind]
        return _BUILT_IN_SECRETS.get(self.secret, f"the secret called {self.secret}")


class Levels(Frozen):
    """One metric on what the profile sends, on unprotected vectors, and on another query's vector."""

    score: Estimate
    ceiling: Estimate
    floor: Estimate


class Outcome(Frozen):
    """One attacker's result. The first of `metrics` gives the leak, unless there was an `obstacle`."""

    obstacle: Obstacle | None = Field(default=None, exclude=True)
    trials: int = 0
    leak: Estimate | None = None
    metrics: dict[str, Levels] = {}

    @property
    def levels(self) -> Levels | None:
        return next(iter(self.metrics.values()), None)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> Literal["measured", "inconclusive", "not run"]:
        if self.obstacle is None:
            return "measured"
        return "not run" if self.obstacle in ("remote model", "long list") else "inconclusive"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def reason(self) -> str:
        return _REASONS[self.obstacle] if self.obstacle else ""


NEEDS_REMOTE_MODEL = Outcome(obstacle="remote model")


class Finding(Frozen):
    """One task, put to both attackers."""

    attack: str
    task: Task = Field(exclude=True)
    choices: int = Field(default=0, exclude=True)  # the length of the provider's list
    repeats: int = Field(default=1, exclude=True)  # how often it sees the query
    known: Sequence[str] = Field(default=(), exclude=True)  # the template's other secrets, if it is told them
    template: str | None = None
    secret: str | None = None
    queries: int = 1  # how many different ones it sees
    static: Outcome
    adaptive: Outcome

    @property
    def worse(self) -> Outcome:
        return max(self.adaptive, self.static, key=lambda outcome: outcome.leak.mean if outcome.leak else -1)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def leak(self) -> float | None:
        """None when the adaptive attacker concluded nothing: the static one alone would flatter the guard."""
        return self.worse.leak.mean if self.adaptive.leak and self.worse.leak else None

    @property
    def level(self) -> Level:
        """Judged by the top of the interval, so that too few queries cannot make a profile look safe."""
        leak = self.worse.leak
        if self.leak is None or leak is None:
            return "unknown"
        if leak.mean >= EXPOSED:
            return "exposed"
        return "partly exposed" if leak.high >= PARTLY_EXPOSED else "mostly hidden"

    @property
    def subject(self) -> Subject:
        if self.task == "words" or self.task == "text":
            return Subject(self.task)
        return Subject("secret", self.secret) if self.secret else Subject("list")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def counted(self) -> bool:
        """Whether it can be the worst leak, which is for one query."""
        return self.queries == 1 and self.task not in ("short-list", "long-list")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def test(self) -> str:
        """Its name in the docs."""
        if self.task in ("related", "long-list"):
            return f"secret-{self.queries}-related" + ("-long-list" if self.task == "long-list" else "")
        if self.repeats > 1:
            return f"{self.task}-{self.repeats}-repeats"
        return "secret-given-others" if self.known else self.task

    @computed_field  # type: ignore[prop-decorator]
    @property
    def question(self) -> str:
        after = f", after {self.repeats} repeats" if self.repeats > 1 else ""
        match self.task:
            case "list":
                return f"Pick the query out of a list of {self.choices:,}{after}"
            case "short-list":
                return f"Pick the query out of just the {self.choices:,} that were audited"
            case "secret":
                knowing = f", knowing the {' and '.join(self.known)}" if self.known else ""
                return f"Fill in the {self.secret}, one of {self.choices:,}{knowing}{after}"
            case "related" | "long-list":
                queries = "1 query" if self.queries == 1 else f"{self.queries} different queries"
                return f"Tell the {self.secret}, one of {self.choices:,}, from {queries} about it"
            case "words":
                return "Read the query's content words"
            case "text":
                how = "by guessing and correcting" if self.attack == "vec2text" else "with a trained decoder"
                return f"Write the query out {how}"


def exposures(findings: Sequence[Finding]) -> list[Finding]:
    """The worst counted finding for each subject, the most exposed first."""
    worst: dict[Subject, Finding] = {}
    counted = [finding for finding in findings if finding.counted]
    for finding in sorted(counted, key=lambda f: 1 if f.leak is None else -round(f.leak, 3)):
        worst.setdefault(finding.subject, finding)
    return list(worst.values())


@dataclass(frozen=True)
class LeakGate:
    """`--max-leak` or `--max-session-leak`, with the worst leak; that is None if it is unknown."""

    limit: float
    leak: float | None
    on_sessions: bool = False
    inconclusive: Sequence[str] = ()  # the attacks that concluded nothing of the audited queries

    @property
    def passed(self) -> bool:
        if self.leak is None:
            return self.on_sessions and self.limit == 1
        return self.leak <= self.limit and (self.limit == 1 or not self.inconclusive)


@dataclass(frozen=True)
class Trials:
    """An attacker's scores on what the profile sends, on unprotected vectors, and on another query's vector."""

    score: TrialScores
    ceiling: TrialScores
    floor: TrialScores


def conclude(trials: Mapping[str, Trials]) -> Outcome:
    """`trials` has the scores for each metric, the deciding one first."""
    count = len(next(iter(trials.values())).score)
    if not count:
        return Outcome(obstacle="nothing to find")
    scores = np.array([[t.score, t.ceiling, t.floor] for t in trials.values()], dtype=np.float64)
    means = scores.mean(axis=2)
    resampled = resampled_means(scores.reshape(-1, count)).reshape(len(trials), 3, -1)
    metrics = {}
    for name, mean, draws in zip(trials, means, resampled, strict=True):
        score, ceiling, floor = map(Estimate.of, mean, draws)
        metrics[name] = Levels(score=score, ceiling=ceiling, floor=floor)
    if count < FEWEST_TRIALS:
        return Outcome(obstacle="few trials", trials=count, metrics=metrics)
    if np.quantile(resampled[0, 1] - resampled[0, 2], 0.025) < LEAST_GAP:
        return Outcome(obstacle="weak attack", trials=count, metrics=metrics)
    leak = Estimate.of(float(_leak(*means[0])), _leak(*resampled[0]))
    return Outcome(trials=count, leak=leak, metrics=metrics)


def derangement(count: int, seed: int = 0) -> Indices:
    """For each trial another one, at random: whose vector stands in for its own in the floor."""
    order = np.random.default_rng(seed).permutation(count)
    return np.roll(order, 1)[np.argsort(order)]


def _leak(score: TrialScores, ceiling: TrialScores, floor: TrialScores) -> TrialScores:
    return np.asarray(np.clip((score - floor) / np.maximum(ceiling - floor, 1e-9), 0, 1))
