"""For each thing that leaks, what would help: each change is made, and the same attack is run again."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeAlias

import numpy as np
from pydantic import Field, computed_field

from queryveil.auditing import sessions
from queryveil.auditing.attacks import keywords, lookup
from queryveil.auditing.channel import Embedded
from queryveil.auditing.context import AuditContext
from queryveil.auditing.findings import PARTLY_EXPOSED, Finding, Frozen, Subject, exposures
from queryveil.core.term_counts import TermCounts
from queryveil.live.anchor.training import AnchorTrainer
from queryveil.models.alignment import Aligned
from queryveil.snapshot import Snapshot
from queryveil.snapshot.sampling import MOST_ROWS

Action: TypeAlias = Literal["now", "declare", "auto", "fewer bits", "copy"]

_RECALL_KEPT = 0.8  # of the present recall: a remedy that keeps less is not advised
_RECALL_QUERIES = 300
_HOW: dict[Action, str] = {
    "now": "as it is",
    "declare": "declare it in each search's secrets",
    "auto": "fit with --withhold auto",
    "fewer bits": "use fewer bits, with fit --bits {bits}",
    "copy": "keep a copy of the store, with fit --keep all",
}


class Attempt(Frozen):
    """`recall` is the share of the unprotected top 10 that is fetched, for the queries that were attacked."""

    action: Action
    bits: int | None = Field(default=None, exclude=True)  # for "fewer bits"
    leak: float | None
    recall: float

    @computed_field  # type: ignore[prop-decorator]
    @property
    def how(self) -> str:
        return _HOW[self.action].format(bits=self.bits)


class Remedy(Frozen):
    hides: Subject = Field(exclude=True)
    now: Attempt
    tried: list[Attempt]
    advised: Attempt

    @computed_field  # type: ignore[prop-decorator]
    @property
    def subject(self) -> str:
        return str(self.hides)


@dataclass(frozen=True, repr=False)
class _Change:
    action: Action
    context: AuditContext
    bits: int | None = None


# A leak and the queries as they were sent, under a change; or None where the change does not apply.
_Measure: TypeAlias = Callable[[_Change], tuple[float | None, Embedded] | None]

_COPY = Attempt(action="copy", leak=0, recall=1)


def find_remedies(
    context: AuditContext,
    findings: Sequence[Finding],
    max_leak: float | None,
    session_leak: float | None,
    max_session_leak: float | None,
) -> list[Remedy]:
    """For what is not mostly hidden, or fails its gate. The first change that is enough is advised."""
    bar, session_bar = (min(PARTLY_EXPOSED, 1 if x is None else x) for x in (max_leak, max_session_leak))
    # Made whether or not anything leaks: training caches public text, which must not depend on the queries.
    changes = list(_changes(context))
    measures: list[tuple[Subject, _Measure, float]] = []
    if session_leak is not None and session_leak > session_bar:
        measures.append((Subject("session"), partial(_sessions, session_leak), session_bar))
    for finding in exposures(findings):
        if finding.leak is not None and (finding.leak > bar or finding.level != "mostly hidden"):
            measures.append((finding.subject, partial(_rerun, finding), bar))
    remedies = []
    for subject, measure, most in measures:
        now, *tried = (
            Attempt(action=change.action, bits=change.bits, leak=found[0], recall=_recall(context, found[1]))
            for change in changes
            if (found := measure(change))
        )
        # The unprotected top 10 follows a name whether or not that helps, so losing some of it is no objection.
        least = 0 if subject.is_identity else _RECALL_KEPT * now.recall
        advised = next(
            (a for a in tried if a.leak is not None and a.leak <= most and a.recall >= least), _COPY
        )
        remedies.append(Remedy(hides=subject, now=now, tried=[*tried, _COPY], advised=advised))
    return remedies


def _changes(context: AuditContext) -> Iterator[_Change]:
    client, profile = context.client, context.client.profile
    yield _Change("now", context)
    yield _Change("declare", context)
    if profile.withholding is None:
        auto = client.changed(withholding=context.built_in)
        yield _Change("auto", context.with_client(auto))
    if profile.guard.bits:
        whole, bits = context.snapshot, profile.guard.bits // 2
        some = Snapshot(whole.rows.take(range(0, len(whole), -(-len(whole) // MOST_ROWS))), whole.metric)
        embedder = Aligned(client.embedder(profile.encoder), profile.alignment)
        trainer = AnchorTrainer(some, TermCounts.of(some.rows.texts), embedder, 0)
        fetch = max(1, min(profile.fetch, len(whole)) * len(some) // len(whole))
        fewer = client.changed(guard=trainer.train(min(bits, len(some).bit_length() - 1), fetch))
        yield _Change("fewer bits", context.with_client(fewer), bits)


def _sessions(now: float, change: _Change) -> tuple[float | None, Embedded]:
    context, workload = change.context, change.context.workload
    assert workload is not None
    workload = workload.all_declared() if change.action == "declare" else workload
    leak: float | None = now
    if change.action != "now":
        leak = sessions.worst_leak(workload.play(context.client, context.snapshot, context.effort.rivals))
    texts = [search.text for search in workload.searches]
    secrets = [search.secrets for search in workload.searches]
    return leak, context.client.send(texts, public=False, secrets=secrets)


def _rerun(finding: Finding, change: _Change) -> tuple[float | None, Embedded] | None:
    context, declares = change.context, change.action == "declare"
    if finding.secret:
        declared = finding.secret if declares else None
        sent = context.secret_queries(finding.secret, finding.template, declared)
        if change.action == "now":
            return finding.leak, sent
        if finding.template is None:
            return next(lookup.related(context, finding.secret, sent)).leak, sent
        template = next(template for template in context.templates if template.text == finding.template)
        candidates = lookup.CandidateList(context.vectors, sent)
        # Noise hides much from one search whatever is changed, so the repeats that found the leak are made again.
        found = [
            f for n in sorted({1, finding.repeats}) for f in lookup.fill_in(candidates, template, "lookup", n)
        ]
        leaks = [f.leak for f in found if f.secret == finding.secret and f.leak is not None]
        return max(leaks, default=None), sent
    if change.action == "now":
        return finding.leak, context.queries
    if change.action != "fewer bits" or finding.task == "text":  # an inverter is too slow to train again
        return None
    if finding.task == "words":
        return keywords.run(context).findings[0].leak, context.queries
    candidate_list = lookup.CandidateList(context.vectors, context.candidates)
    return lookup.pick_from_list(candidate_list, len(context.texts), "lookup").findings[
        0
    ].leak, context.queries


def _recall(context: AuditContext, sent: Embedded) -> float:
    return context.recall(sent.take(np.random.default_rng(0).permutation(len(sent))[:_RECALL_QUERIES]))
