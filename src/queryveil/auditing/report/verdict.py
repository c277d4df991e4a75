"""The findings in plain words: what the provider can learn, what it cannot, and what is unknown."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from queryveil.auditing.findings import Finding, Frozen, Outcome

Level: TypeAlias = Literal["exposed", "partly exposed", "mostly hidden", "unknown"]

EXPOSED, PARTLY_EXPOSED = 0.6, 0.2
SESSION_SUBJECT = "whom a session is about"

_SUBJECTS = {"words": "the query's words", "text": "the query's wording", "list": "which query it was"}
_SECRETS = {"name": "a person's name", "condition": "a medical condition", "number": "an account number"}
IDENTITIES = (SESSION_SUBJECT, _SECRETS["name"], _SECRETS["number"])
_SENTENCES: dict[Level, str] = {
    "exposed": "From one query, the provider can usually work out {}.",
    "partly exposed": "From one query, the provider can sometimes or partly work out {}.",
    "mostly hidden": "From one query, these attacks mostly failed to work out {}.",
    "unknown": "Nothing could be concluded about {}.",
}


class Exposure(Frozen):
    """One thing that the provider might want to know, and the finding in which it did best."""

    subject: str
    level: Level
    finding: Finding


def exposures(findings: Sequence[Finding]) -> list[Exposure]:
    """The worst counted finding for each subject, the most exposed first."""
    worst: dict[str, Finding] = {}
    for finding in sorted((f for f in findings if f.counted), key=_worst_first):
        worst.setdefault(subject(finding), finding)
    return [Exposure(subject=name, level=level(finding), finding=finding) for name, finding in worst.items()]


def subject(finding: Finding) -> str:
    if finding.secret:
        return _SECRETS.get(finding.secret, f"the secret called {finding.secret}")
    return _SUBJECTS.get(finding.test, _SUBJECTS["list"])


def without_labels(subject: str) -> str:
    """A user's own name for a secret may itself be telling."""
    return (
        subject
        if subject in (*_SUBJECTS.values(), *_SECRETS.values(), SESSION_SUBJECT)
        else "a secret of your own"
    )


def level(finding: Finding) -> Level:
    """Judged by the top of the interval, so that too few queries cannot make a profile look safe."""
    leak = finding.worse.leak
    if finding.leak is None or leak is None:
        return "unknown"
    if leak.mean >= EXPOSED:
        return "exposed"
    return "partly exposed" if leak.high >= PARTLY_EXPOSED else "mostly hidden"


def verdict(findings: Sequence[Finding]) -> list[str]:
    """Sentences, the gravest first."""
    found = exposures(findings)
    sentences = [
        sentence.format(listed(subjects, "or" if name in ("mostly hidden", "unknown") else "and"))
        for name, sentence in _SENTENCES.items()
        if (subjects := [exposure.subject for exposure in found if exposure.level == name])
    ]
    for exposure in found:
        related = [f for f in findings if f.queries > 1 and f.leak and not f.test.endswith("long-list")]
        related = [f for f in related if subject(f) == exposure.subject]
        enough = [f for f in related if level(f) == "exposed"] or related[-1:]
        if exposure.level != "exposed" and enough and level(enough[0]) != "mostly hidden":
            sentences.append(
                f"Searches add up: from {enough[0].queries} different queries about {exposure.subject}, the "
                f"provider worked it out {_share(enough[0].worse)} of the time."
            )
    return sentences


def listed(items: Sequence[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _share(outcome: Outcome) -> str:
    return f"{outcome.levels.score.mean:.0%}" if outcome.levels else "unknown"


def _worst_first(finding: Finding) -> float:
    return 1 if finding.leak is None else -round(finding.leak, 3)
