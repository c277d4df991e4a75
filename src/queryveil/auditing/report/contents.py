"""What an audit found: the contents of report.json, the gate, and the summary for a terminal."""

from pydantic import computed_field

from queryveil.auditing.findings import Finding, Frozen, Outcome
from queryveil.auditing.report.tradeoff import Point
from queryveil.auditing.report.verdict import listed, subject, verdict
from queryveil.core.terminal import printable


class ProfileFacts(Frozen):
    checksum: str
    encoder: str
    alignment: str
    guard: str
    fetch: int
    caveat: str


class Setting(Frozen):
    """What the attackers had to work with."""

    queries: int
    snapshot_rows: int
    snapshot_complete: bool
    given_texts: int
    audited_texts_removed: int
    templates: list[str]
    sample_secrets: bool


class Example(Frozen):
    """An audited query, and by attack and attacker what was made of it."""

    query: str
    guesses: dict[str, dict[str, str]]


class Report(Frozen):
    version: int = 1
    created: str
    profile: ProfileFacts
    setting: Setting
    max_leak: float | None
    findings: list[Finding]
    tradeoff: list[Point]
    examples: list[Example]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def leaks(self) -> dict[str, float | None]:
        """Each attack's worst leak from one query, or None if it concluded nothing."""
        return {name: worst.leak for name, worst in self.worst_findings().items()}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def worst_leak(self) -> float | None:
        return max((leak for leak in self.leaks.values() if leak is not None), default=None)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool | None:
        """None without a `max_leak`."""
        return None if self.max_leak is None else not self._failure(self.max_leak)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> list[str]:
        return verdict(self.findings)

    def worst_findings(self) -> dict[str, Finding]:
        counted = [finding for finding in self.findings if finding.counted]
        return {
            name: max(
                (f for f in counted if f.attack == name), key=lambda f: -1 if f.leak is None else f.leak
            )
            for name in dict.fromkeys(finding.attack for finding in counted)
        }

    def gate(self) -> str:
        """A sentence on `max_leak`, or "" without one."""
        if self.max_leak is None:
            return ""
        if failure := self._failure(self.max_leak):
            return f"Failed: {failure}."
        return f"Passed: the worst leak, {self.worst_leak:.3f}, is within the limit of {self.max_leak:g}."

    def __str__(self) -> str:
        """Holds no query, so it is safe in a CI log."""
        lines = [f"{'attack':<10}{'static':<22}{'adaptive':<22}worst at"]
        for name, finding in self.worst_findings().items():
            lines.append(
                f"{name:<10}{_cell(finding.static):<22}{_cell(finding.adaptive):<22}{subject(finding)}"
            )
        lines += ["A leak runs from 0 (no better than guessing) to 1 (as with no protection).", ""]
        lines += [*self.verdict, *filter(None, [self.gate()])]
        return "\n".join(" ".join(map(printable, line.split(" "))) for line in lines)

    def __repr__(self) -> str:
        return f"<Report: worst leak {self.worst_leak}>"  # the default would show the queries

    def _failure(self, limit: float) -> str:
        if self.worst_leak is None:
            return "no attack could conclude anything"
        if self.worst_leak > limit:
            return f"the worst leak, {self.worst_leak:.3f}, is above the limit of {limit:g}"
        # An attack that concluded nothing leaves any leak possible.
        if limit < 1 and (unknown := [name for name, leak in self.leaks.items() if leak is None]):
            return f"{listed(unknown)} could conclude nothing, which is never a pass"
        return ""


def _cell(outcome: Outcome) -> str:
    leak = outcome.leak
    return f"{leak.mean:.2f} ({leak.low:.2f} to {leak.high:.2f})" if leak else outcome.status
