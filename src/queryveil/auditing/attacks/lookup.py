"""`lookup`: pick the query out of a list, or fill in the secret of a template."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from queryveil.auditing.attacks.matching import (
    MOST_TRIALS,
    Matcher,
    adaptive_matcher,
    credit,
    credit_for_secret,
    credit_given_others,
    static_matcher,
)
from queryveil.auditing.channel import Channel, Embedded, Seen
from queryveil.auditing.context import AttackResult, AuditContext
from queryveil.auditing.findings import (
    FEWEST_TRIALS,
    NEEDS_REMOTE_MODEL,
    Finding,
    Outcome,
    Task,
    Trials,
    TrialScores,
    conclude,
    derangement,
)
from queryveil.auditing.queries import AskedQuery
from queryveil.auditing.sessions import SessionSecret, Step, leaks, plan
from queryveil.auditing.templates import RELATED, Template, phrasings
from queryveil.types import Indices, Matrix

REPEATS = (10, 100)

_FLOOR_DRAWS = 4
_TRIALS, _TRIALS_OF_MANY_SEARCHES = 200, 300


@dataclass(frozen=True)
class Likelihoods:
    """Log-likelihoods, (trials, candidates), from what was sent and from unprotected vectors."""

    sent: Matrix
    unprotected: Matrix

    def judged(self, judge: Callable[[Matrix], TrialScores]) -> Outcome:
        floor = [judge(self.sent[derangement(len(self.sent), seed)]) for seed in range(_FLOOR_DRAWS)]
        return conclude(
            {"correct": Trials(judge(self.sent), judge(self.unprotected), np.mean(floor, axis=0))}
        )


@dataclass(frozen=True)
class BothAttackers:
    """Both attackers' scores for the same searches."""

    static: Likelihoods | None
    adaptive: Likelihoods

    def finding(self, judge: Callable[[Matrix], TrialScores], **about: Any) -> Finding:
        static = self.static.judged(judge) if self.static else NEEDS_REMOTE_MODEL
        return Finding(**about, static=static, adaptive=self.adaptive.judged(judge))


@dataclass(frozen=True)
class CandidateList:
    """The provider has a list of `candidates`, and the user searches for some of them."""

    channel: Channel
    candidates: Embedded

    def attempt(self, trials: Indices, repeats: int = 1) -> BothAttackers:
        queries = self.candidates.take(trials)
        if self.channel.guard.randomised:
            queries = queries.under(self.channel.guard)  # a query that is tried twice gets two draws
        seen = self.channel.watch(queries, repeats)
        open_channel = self.channel.unguarded()
        ceiling = adaptive_matcher(open_channel, self.candidates.unprotected())
        adaptive = Likelihoods(self._adaptive(seen), ceiling(open_channel.watch(queries.unprotected())))
        if self.candidates.plain is None:
            return BothAttackers(None, adaptive)
        references = self.channel.view(self.candidates.plain)
        static = static_matcher(references)
        return BothAttackers(
            Likelihoods(static(seen), static(Seen(references[trials], references[trials], 1))), adaptive
        )

    @cached_property
    def _adaptive(self) -> Matcher:
        return adaptive_matcher(self.channel, self.candidates)


def run(context: AuditContext) -> AttackResult:
    candidate_list = CandidateList(context.vectors, context.candidates)
    result = pick_from_list(candidate_list, len(context.texts), "lookup")
    findings = [*result.findings, *_repeated_picks(candidate_list, len(context.texts))]
    for template, fillings in zip(context.templates, context.fillings, strict=True):
        candidate_list = CandidateList(context.vectors, fillings)
        for repeats in (1, *REPEATS):
            findings += fill_in(candidate_list, template, "lookup", repeats)
    findings.append(
        _pick(CandidateList(context.vectors, context.queries), np.arange(len(context.texts)), "short-list")
    )
    for name in dict.fromkeys(name for template in context.templates for name in template.secrets):
        findings += related(context, name, context.secret_queries(name))
        if name == "name" and len(context.names) > context.effort.related_values:
            findings += _related_in_long_list(context)
    return AttackResult(findings, result.guesses)


def pick_from_list(candidate_list: CandidateList, count: int, attack: str) -> AttackResult:
    """The first `count` candidates are the audited queries."""
    truth, choices = np.arange(count), len(candidate_list.candidates)
    attempt = candidate_list.attempt(truth)
    finding = attempt.finding(partial(credit, truth=truth), attack=attack, task="list", choices=choices)
    # Shuffled, or a tie would always go to an audited query and look like a success.
    order = np.random.default_rng(0).permutation(len(candidate_list.candidates))
    scores = {"adaptive": attempt.adaptive.sent, "ceiling": attempt.adaptive.unprotected}
    if attempt.static:
        scores["static"] = attempt.static.sent
    best = {name: order[table[:, order].argmax(axis=1)] for name, table in scores.items()}
    return AttackResult(
        [finding], {name: [candidate_list.candidates.texts[i] for i in best[name]] for name in best}
    )


def fill_in(
    candidate_list: CandidateList, template: Template, attack: str, repeats: int = 1
) -> Iterator[Finding]:
    """Each of the template's secrets. From a single search, also for a provider who knows the others."""
    many_draws = repeats > 1 and candidate_list.channel.guard.randomised
    trials = _trials(len(candidate_list.candidates), _TRIALS_OF_MANY_SEARCHES if many_draws else MOST_TRIALS)
    attempt = candidate_list.attempt(trials, repeats)
    finding = partial(attempt.finding, attack=attack, task="secret", template=template.text, repeats=repeats)
    for axis, (secret, values) in enumerate(template.secrets.items()):
        judge = partial(credit_for_secret, shape=template.shape, axis=axis, fillings=trials)
        yield finding(judge, secret=secret, choices=len(values))
        if repeats == 1 and (others := [other for other in template.secrets if other != secret]):
            judge = partial(credit_given_others, shape=template.shape, axis=axis, fillings=trials)
            yield finding(judge, secret=secret, choices=len(values), known=others)


def _pick(candidate_list: CandidateList, truth: Indices, task: Task, repeats: int = 1) -> Finding:
    attempt, judge = candidate_list.attempt(truth, repeats), partial(credit, truth=truth)
    return attempt.finding(
        judge, attack="lookup", task=task, choices=len(candidate_list.candidates), repeats=repeats
    )


def _repeated_picks(candidate_list: CandidateList, count: int) -> list[Finding]:
    truth = np.arange(count)
    if candidate_list.channel.guard.randomised:
        truth = np.sort(np.random.default_rng(0).permutation(count)[:MOST_TRIALS])
    return [_pick(candidate_list, truth, "list", repeats) for repeats in REPEATS]


def related(context: AuditContext, secret: str, sent: Embedded) -> Iterator[Finding]:
    """The user asks several different things about one secret, and the provider knows each wording."""
    wordings = phrasings(secret)
    values = range(len(sent) // len(wordings))
    attempt = CandidateList(context.vectors, sent).attempt(np.arange(len(sent)))
    truth = _trials(len(values), MOST_TRIALS, fewest=_TRIALS_OF_MANY_SEARCHES)
    asked = np.random.default_rng(0).random((len(truth), len(wordings))).argsort(axis=1)

    def pooled(scores: Likelihoods, count: int) -> Likelihoods:
        shape = (len(wordings), len(values)) * 2
        which = (asked[:, :count], truth[:, None], asked[:, :count])
        return Likelihoods(
            *(table.reshape(shape)[which].sum(axis=1) for table in (scores.sent, scores.unprotected))
        )

    judge = partial(credit, truth=truth)
    for count in RELATED:
        both = BothAttackers(
            attempt.static and pooled(attempt.static, count), pooled(attempt.adaptive, count)
        )
        yield both.finding(
            judge, attack="lookup", task="related", secret=secret, choices=len(values), queries=count
        )


def _related_in_long_list(context: AuditContext) -> Iterator[Finding]:
    """The same for a list of names as long as a real one, estimated as for a session.

    The ceiling is taken to be certainty, since no two names have the same exact vector.
    """
    names, wordings, found = context.names, phrasings("name"), []
    for turn, name in enumerate(names[-FEWEST_TRIALS:]):
        searches = [AskedQuery(wording.replace("{}", name)) for wording in wordings[turn:] + wordings[:turn]]
        steps = list(map(Step, searches, plan(context.client, searches)))
        found.append(leaks(context.client, SessionSecret(name, names), steps, context.effort.rivals))
    floor = np.full(len(found), 1 / len(names))
    for count in RELATED:
        score = floor + (1 - floor) * np.array(found)[:, count - 1]
        yield Finding(
            attack="lookup",
            task="long-list",
            secret="name",
            choices=len(names),
            queries=count,
            static=Outcome(obstacle="long list"),
            adaptive=conclude({"correct": Trials(score, np.ones(len(found)), floor)}),
        )


def _trials(candidates: int, most: int, fewest: int = _TRIALS) -> Indices:
    """Every candidate equally often, or a sample of them if there are too many."""
    if candidates > most:
        return np.random.default_rng(0).permutation(candidates)[:most]
    return np.tile(np.arange(candidates), -(-fewest // candidates))
