"""An audit's verdict, gates and advice in plain words. They hold totals, and no query, secret or session label."""

from collections.abc import Sequence

from queryveil.auditing.findings import EXPOSED, Finding, LeakGate, Level, exposures
from queryveil.auditing.remedies import Remedy
from queryveil.auditing.sessions import SessionLeak, worst_leak
from queryveil.auditing.traffic import Traffic

NOTHING_SENT = "A search with this profile sends nothing to the provider, who learns nothing from it."
COPY_RISK = (
    "The risk is on your side. A row that the store has dropped stays until the next sync, and the provider "
    "sees when fit and sync read the store."
)
ON_COVER_TEXTS = (
    " The attackers here know which cover text was sent, by a vector that stands for it. The rows, titles and"
    " recall in this report are those near that vector, and not the service's own reply; `eval` measures that."
)
_VERDICTS: dict[Level, str] = {
    "exposed": "From one query, the provider can usually work out {}.",
    "partly exposed": "From one query, the provider can sometimes or partly work out {}.",
    "mostly hidden": "From one query, these attacks mostly failed to work out {}.",
    "unknown": "Nothing could be concluded about {}.",
}


def on_findings(findings: Sequence[Finding]) -> list[str]:
    """The gravest first."""
    worst = exposures(findings)
    sentences = [
        sentence.format(_listed(subjects, "or" if level in ("mostly hidden", "unknown") else "and"))
        for level, sentence in _VERDICTS.items()
        if (subjects := [str(finding.subject) for finding in worst if finding.level == level])
    ]
    several = [f for f in findings if f.task == "related" and f.queries > 1 and f.leak]
    for finding in worst:
        related = [f for f in several if f.subject == finding.subject]
        if finding.level == "exposed" or not related:
            continue
        enough = next((f for f in related if f.level == "exposed"), related[-1])
        if enough.level != "mostly hidden" and (levels := enough.worse.levels):
            sentences.append(
                f"Searches add up: from {enough.queries} different queries about {finding.subject}, the "
                f"provider worked it out {levels.score.mean:.0%} of the time."
            )
    return sentences


def on_gate(gate: LeakGate) -> str:
    if gate.leak is None and gate.on_sessions:
        why = "no name or number was found in any session, so its leak is unknown"
    elif gate.leak is None:
        why = "no attack could conclude anything"
    elif gate.passed or gate.leak > gate.limit:
        what, side = "session's leak" if gate.on_sessions else "leak", "within" if gate.passed else "above"
        why = f"the worst {what}, {gate.leak:.3f}, is {side} the limit of {gate.limit:g}"
    else:
        why = f"{_listed(gate.inconclusive)} could conclude nothing of your queries, which is never a pass"
    return f"{'Passed' if gate.passed else 'Failed'}: {why}."


def on_sessions(sessions: Sequence[SessionLeak]) -> list[str]:
    if not sessions:
        return []
    queries, requests = (sum(getattr(s, name) for s in sessions) for name in ("queries", "requests"))
    judged = [session for session in sessions if session.leak is not None]
    sentences = [
        f"{_count(len(sessions), 'session')} made {_count(queries, 'search')}, and {requests:,} sent a request."
    ]
    if not judged:
        return [*sentences, "No name or number was found in any of them, so none was judged."]
    exposed = sum((session.leak or 0) >= EXPOSED for session in judged)
    return [
        *sentences,
        f"A name or number was found in {len(judged):,} of them, and the provider can usually pick it out of its "
        f"list in {exposed or 'none'}. The worst session's leak is {worst_leak(judged):.2f}, with a list of "
        f"{judged[0].choices:,}.",
    ]


def on_traffic(traffic: Traffic | None) -> list[str]:
    if traffic is None:
        return []
    if not traffic.requests:
        return ["The log holds no request."]
    sentences = [
        f"The log holds {_count(traffic.requests, 'request')}, from {traffic.first} to {traffic.last}."
    ]
    if traffic.topics:
        share = traffic.topics[0].requests / (traffic.requests - traffic.unread)
        topics = _count(len(traffic.topics), "topic")
        sentences.append(
            f"The provider can read {topics} from it; the commonest has {share:.0%} of the requests."
        )
    if traffic.unread:
        sentences.append(
            f"No topic is shown for {traffic.unread:,} of them: they are another profile's, or were no anchor, "
            "and then the provider saw more than the log holds."
        )
    return sentences


def advice(remedy: Remedy) -> str:
    now, then = remedy.now, remedy.advised
    if then.action == "copy":
        return f"To hide {remedy.subject}, {then.how}. No change that still sends requests did well enough."
    return (
        f"To hide {remedy.subject}, {then.how}: the leak goes from {now.leak:.2f} to {then.leak:.2f}, and "
        f"recall from {now.recall:.2f} to {then.recall:.2f}."
    )


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('h') else 's'}"


def _listed(items: Sequence[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
