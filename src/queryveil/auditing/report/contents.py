"""What an audit found: the contents of report.json, the gate, and the summary for a terminal."""

from collections.abc import Sequence

from pydantic import computed_field

from queryveil.auditing.findings import Finding, Frozen, LeakGate, Outcome
from queryveil.auditing.remedies import Remedy
from queryveil.auditing.report.sentences import (
    COPY_RISK,
    NOTHING_SENT,
    advice,
    on_findings,
    on_gate,
    on_sessions,
    on_traffic,
)
from queryveil.auditing.sessions import SessionLeak, Stage, stages, worst_leak
from queryveil.auditing.tradeoff import Point
from queryveil.auditing.traffic import Traffic
from queryveil.core.terminal import printable


class ProfileFacts(Frozen):
    checksum: str
    encoder: str
    alignment: str
    guard: str
    fetch: int
    caveat: str
    sends: bool = True
    bits: int | None = None
    withhold: str = "declared"


class Setting(Frozen):
    """What the attackers had to work with."""

    queries: int
    snapshot_rows: int
    snapshot_complete: bool
    given_texts: int = 0
    audited_texts_removed: int = 0
    templates: Sequence[str] = ()
    sample_secrets: bool = False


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
    max_session_leak: float | None = None
    findings: Sequence[Finding] = ()
    tradeoff: Sequence[Point] = ()
    examples: Sequence[Example] = ()
    sessions: Sequence[SessionLeak] = ()  # the most exposed first
    remedies: Sequence[Remedy] = ()
    traffic: Traffic | None = None  # from a request log

    @computed_field  # type: ignore[prop-decorator]
    @property
    def leaks(self) -> dict[str, float | None]:
        """Each attack's worst leak from one query, or None if it concluded nothing."""
        return {name: worst.leak for name, worst in self.worst_findings().items()}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def worst_leak(self) -> float | None:
        found = [leak for leak in self.leaks.values() if leak is not None]
        return max(found, default=None) if found or self.profile.sends else 0.0

    @computed_field  # type: ignore[prop-decorator]
    @property
    def worst_session_leak(self) -> float | None:
        """None without sessions, or if no secret was found in any."""
        return 0.0 if self.profile.bits == 0 else worst_leak(self.sessions)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def stages(self) -> list[Stage]:
        return stages(self.sessions)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool | None:
        """None without a gate."""
        gates = self._gates()
        return all(gate.passed for gate in gates) if gates else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> list[str]:
        """It holds no query, secret, topic or session label."""
        if not self.profile.sends:
            return [NOTHING_SENT, self.profile.caveat, COPY_RISK]
        return [*on_findings(self.findings), *self.totals()]

    def totals(self) -> list[str]:
        """Of the sessions and the request log."""
        return [*on_sessions(self.sessions), *on_traffic(self.traffic)]

    def worst_findings(self) -> dict[str, Finding]:
        counted = [finding for finding in self.findings if finding.counted]
        return {
            name: max(
                (f for f in counted if f.attack == name), key=lambda f: -1 if f.leak is None else f.leak
            )
            for name in dict.fromkeys(finding.attack for finding in counted)
        }

    def gate(self) -> str:
        """A sentence on each gate, or "" without one."""
        return " ".join(map(on_gate, self._gates()))

    def __str__(self) -> str:
        """Holds no query, so it is safe in a CI log."""
        lines = []
        if self.findings:
            lines.append(f"{'attack':<10}{'static':<22}{'adaptive':<22}worst at")
            for name, finding in self.worst_findings().items():
                cells = f"{_cell(finding.static):<22}{_cell(finding.adaptive):<22}"
                lines.append(f"{name:<10}{cells}{finding.subject}")
            lines += ["A leak runs from 0 (no better than guessing) to 1 (as with no protection).", ""]
        lines += [*self.verdict, *map(advice, self.remedies), *filter(None, [self.gate()])]
        return "\n".join(" ".join(map(printable, line.split(" "))) for line in lines)

    def __repr__(self) -> str:
        return f"<Report: worst leak {self.worst_leak}>"  # the default would show the queries

    def _gates(self) -> list[LeakGate]:
        gates = []
        if self.max_leak is not None:
            # What an attack finds in the templates says nothing of the audited queries.
            measured = {f.attack for f in self.findings if f.counted and not f.secret and f.leak is not None}
            inconclusive = [name for name in self.leaks if name not in measured]
            gates.append(LeakGate(self.max_leak, self.worst_leak, inconclusive=inconclusive))
        if self.max_session_leak is not None:
            gates.append(LeakGate(self.max_session_leak, self.worst_session_leak, on_sessions=True))
        return gates


def _cell(outcome: Outcome) -> str:
    leak = outcome.leak
    return f"{leak.mean:.2f} ({leak.low:.2f} to {leak.high:.2f})" if leak else outcome.status
