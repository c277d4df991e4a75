"""Sessions, request logs and remedies in plain words. These hold totals, and no query, secret or label."""

from collections.abc import Sequence

from queryveil.auditing.remedies import Remedy
from queryveil.auditing.report.verdict import EXPOSED
from queryveil.auditing.sessions import Session, worst_leak
from queryveil.auditing.traffic import Traffic

NOTHING_SENT = "A search with this profile sends nothing, so the provider learns nothing from it."
COPY_RISK = (
    "The risk is on your side: the profile's folder holds the store's rows, and a row that the store has "
    "dropped stays until the next sync. The provider sees when fit and sync read the store."
)


def on_sessions(sessions: Sequence[Session]) -> list[str]:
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
