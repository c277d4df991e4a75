"""`lookup`: pick the query out of a list, or fill in the secret of a template."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from queryveil.auditing.attacks import long_list
from queryveil.auditing.attacks.tools.guessing import (
    Marks,
    credit,
    credit_for_secret,
    credit_given_others,
    strangers,
)
from queryveil.auditing.attacks.tools.matching import Matcher, adaptive_matcher, static_matcher
from queryveil.auditing.channel import Channel, Embedded, Seen
from queryveil.auditing.findings import NEEDS_REMOTE_MODEL, Finding, Outcome, Trials, conclude
from queryveil.auditing.scene import Result, Scene
from queryveil.auditing.templates import RELATED, Template, phrasings
from queryveil.types import Indices, Matrix

REPEATS = (10, 100)

_FLOOR_DRAWS = 4
_FEWEST_TRIALS, _MOST_TRIALS, _TRIALS_OF_MANY_SEARCHES = 200, 1000, 300


@dataclass(frozen=True)
class Scores:
    """Log-likelihoods, (trials, candidates), from what was sent and from unprotected vectors."""

    sent: Matrix
    unprotected: Matrix

    def judged(self, judge: Callable[[Matrix], Marks]) -> Outcome:
        floor = [judge(self.sent[strangers(len(self.sent), seed)]) for seed in range(_FLOOR_DRAWS)]
        return conclude(
            {"correct": Trials(judge(self.sent), judge(self.unprotected), np.mean(floor, axis=0))}
        )


@dataclass(frozen=True)
class Attempt:
    """Both attackers' scores for the same searches."""

    static: Scores | None
    adaptive: Scores

    def finding(self, judge: Callable[[Matrix], Marks], **about: Any) -> Finding:
        static = self.static.judged(judge) if self.static else NEEDS_REMOTE_MODEL
        return Finding(**about, static=static, adaptive=self.adaptive.judged(judge))


@dataclass(frozen=True)
class Lineup:
    """The provider has a list of `candidates`, and the user searches for some of them."""

    channel: Channel
    candidates: Embedded

    def attempt(self, trials: Indices, repeats: int = 1) -> Attempt:
        queries = self.candidates.take(trials)
        if self.channel.guard.randomised:
            queries = queries.under(self.channel.guard)  # a query that is tried twice gets two draws
        seen = self.channel.watch(queries, repeats)
        open_channel = self.channel.unguarded()
        ceiling = adaptive_matcher(open_channel, self.candidates.unprotected())
        adaptive = Scores(self._adaptive(seen), ceiling(open_channel.watch(queries.unprotected())))
        if self.candidates.plain is None:
            return Attempt(None, adaptive)
        references = self.channel.view(self.candidates.plain)
        static = static_matcher(references)
        return Attempt(
            Scores(static(seen), static(Seen(references[trials], references[trials], 1))), adaptive
        )

    @cached_property
    def _adaptive(self) -> Matcher:
        return adaptive_matcher(self.channel, self.candidates)


def run(scene: Scene) -> Result:
    lineup = Lineup(scene.vectors, scene.candidates)
    result = pick_from_list(lineup, len(scene.texts), "lookup")
    findings = [*result.findings, *_repeated_picks(lineup, len(scene.texts))]
    for template, fillings in zip(scene.templates, scene.fillings, strict=True):
        lineup = Lineup(scene.vectors, fillings)
        findings += fill_in(lineup, template, "lookup")
        findings += _repeated_fill_in(lineup, template)
    findings.append(_pick_from_short_list(scene))
    for name in dict.fromkeys(name for template in scene.templates for name in template.secrets):
        findings += related(scene, name, scene.about(name))
        findings += (
            long_list.run(scene) if name == "name" and len(scene.names) > scene.effort.related_values else []
        )
    return Result(findings, result.guesses)


def pick_from_list(lineup: Lineup, count: int, attack: str) -> Result:
    """The first `count` candidates are the audited queries."""
    truth = np.arange(count)
    attempt = lineup.attempt(truth)
    question = f"Pick the query out of a list of {len(lineup.candidates):,}"
    finding = attempt.finding(partial(credit, truth=truth), attack=attack, test="list", question=question)
    # Shuffled, or a tie would always go to an audited query and look like a success.
    order = np.random.default_rng(0).permutation(len(lineup.candidates))
    scores = {"adaptive": attempt.adaptive.sent, "ceiling": attempt.adaptive.unprotected}
    if attempt.static:
        scores["static"] = attempt.static.sent
    best = {name: order[table[:, order].argmax(axis=1)] for name, table in scores.items()}
    return Result([finding], {name: [lineup.candidates.texts[i] for i in best[name]] for name in best})


def fill_in(lineup: Lineup, template: Template, attack: str) -> Iterator[Finding]:
    trials = _trials(len(lineup.candidates), _MOST_TRIALS)
    attempt = lineup.attempt(trials)
    for axis, (secret, values) in enumerate(template.secrets.items()):
        about = {"attack": attack, "template": template.text, "secret": secret}
        question = f"Fill in the {secret}, one of {len(values):,}"
        judge = partial(credit_for_secret, shape=template.shape, axis=axis, fillings=trials)
        yield attempt.finding(judge, test="secret", question=question, **about)
        if others := " and ".join(other for other in template.secrets if other != secret):
            judge = partial(credit_given_others, shape=template.shape, axis=axis, fillings=trials)
            question += f", knowing the {others}"
            yield attempt.finding(judge, test="secret-given-others", question=question, **about)


def _repeated_picks(lineup: Lineup, count: int) -> Iterator[Finding]:
    truth = np.arange(count)
    if lineup.channel.guard.randomised:
        truth = np.sort(np.random.default_rng(0).permutation(count)[:_MOST_TRIALS])
    for repeats in REPEATS:
        question = f"Pick the query out of a list of {len(lineup.candidates):,}, after {repeats} repeats"
        about = {"attack": "lookup", "test": f"list-{repeats}-repeats", "question": question}
        yield lineup.attempt(truth, repeats).finding(partial(credit, truth=truth), **about)


def _repeated_fill_in(lineup: Lineup, template: Template) -> Iterator[Finding]:
    most = _TRIALS_OF_MANY_SEARCHES if lineup.channel.guard.randomised else _MOST_TRIALS
    trials = _trials(len(lineup.candidates), most)
    for repeats in REPEATS:
        attempt = lineup.attempt(trials, repeats)
        for axis, (secret, values) in enumerate(template.secrets.items()):
            yield attempt.finding(
                partial(credit_for_secret, shape=template.shape, axis=axis, fillings=trials),
                attack="lookup",
                test=f"secret-{repeats}-repeats",
                question=f"Fill in the {secret}, one of {len(values):,}, after {repeats} repeats",
                template=template.text,
                secret=secret,
            )


def _pick_from_short_list(scene: Scene) -> Finding:
    truth = np.arange(len(scene.texts))
    question = f"Pick the query out of just the {len(truth):,} that were audited"
    about = {"attack": "lookup", "test": "short-list", "question": question, "counted": False}
    return Lineup(scene.vectors, scene.queries).attempt(truth).finding(partial(credit, truth=truth), **about)


def related(scene: Scene, secret: str, sent: Embedded) -> Iterator[Finding]:
    """The user asks several different things about one secret, and the provider knows each wording."""
    wordings = phrasings(secret)
    values = range(len(sent) // len(wordings))
    attempt = Lineup(scene.vectors, sent).attempt(np.arange(len(sent)))
    truth = _trials(len(values), _MOST_TRIALS, fewest=_TRIALS_OF_MANY_SEARCHES)
    asked = np.random.default_rng(0).random((len(truth), len(wordings))).argsort(axis=1)

    def pooled(scores: Scores, count: int) -> Scores:
        shape = (len(wordings), len(values)) * 2
        which = (asked[:, :count], truth[:, None], asked[:, :count])
        return Scores(
            *(table.reshape(shape)[which].sum(axis=1) for table in (scores.sent, scores.unprotected))
        )

    for count in RELATED:
        queries = "1 query" if count == 1 else f"{count} different queries"
        yield Attempt(
            attempt.static and pooled(attempt.static, count), pooled(attempt.adaptive, count)
        ).finding(
            partial(credit, truth=truth),
            attack="lookup",
            test=f"secret-{count}-related",
            question=f"Tell the {secret}, one of {len(values):,}, from {queries} about it",
            secret=secret,
            queries=count,
            counted=count == 1,
        )


def _trials(candidates: int, most: int, fewest: int = _FEWEST_TRIALS) -> Indices:
    """Every candidate equally often, or a sample of them if there are too many."""
    if candidates > most:
        return np.random.default_rng(0).permutation(candidates)[:most]
    return np.tile(np.arange(candidates), -(-fewest // candidates))
