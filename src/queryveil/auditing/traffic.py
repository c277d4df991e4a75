"""What the provider reads from requests alone: the topics, and how often. A request log holds just that."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np

from queryveil.auditing.findings import Frozen
from queryveil.auditing.queries import parse_time
from queryveil.errors import InputError
from queryveil.ingest.lines import read_lines
from queryveil.live.profile import LiveProfile
from queryveil.profile import Profile
from queryveil.snapshot import Snapshot
from queryveil.types import Vector


class Topic(Frozen):
    requests: int
    titles: list[str]  # of the rows nearest to the request
    anchor: int | None = None


class Traffic(Frozen):
    requests: int
    unread: int  # of another profile, or of a guard whose requests a log does not hold
    first: str
    last: str
    by_hour: list[int]  # in UTC
    topics: list[Topic]  # the commonest first


@dataclass(frozen=True)
class RequestLog:
    times: list[datetime]
    keys: Counter[int]

    @classmethod
    def read(cls, path: Path, profile: Profile) -> "RequestLog":
        """Raises `InputError` for a file that is no request log, or that holds nothing of this profile's."""
        anchors = range(profile.guard.table_size if isinstance(profile, LiveProfile) else 0)
        times, keys, ours = [], Counter[int](), False
        for number, line in read_lines(path):
            if not line.strip():
                continue
            try:
                entry = json.loads(line)
                times.append(parse_time(entry["time"]))
                key, own = entry["anchor"], entry["profile"] == profile.checksum
                if own and anchors:
                    keys[anchors.index(key)] += 1
            except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
                raise InputError(f"{path}, line {number}: not a line of a request log") from None
            ours |= own
        if times and not ours:
            raise InputError(f"no request in {path} was made with this profile: audit the one that wrote it")
        return cls(times, keys)

    def traffic(self, profile: LiveProfile | None, snapshot: Snapshot | None) -> Traffic:
        """A copy has neither argument, and no topics."""
        found = []
        if profile is not None and snapshot is not None:
            titles = _titles(snapshot, [profile.guard.vector_at(key) for key, _ in self.keys.most_common()])
            counted = zip(self.keys.most_common(), titles, strict=True)
            found = [Topic(requests=count, titles=near, anchor=key) for (key, count), near in counted]
        hours = Counter(time.hour for time in self.times)
        first, last = (f"{end(self.times):%Y-%m-%d %H:%M} UTC" if self.times else "" for end in (min, max))
        return Traffic(
            requests=len(self.times),
            unread=len(self.times) - self.keys.total(),
            first=first,
            last=last,
            by_hour=[hours[hour] for hour in range(24)],
            topics=found,
        )


def topics(snapshot: Snapshot, sent: Sequence[Vector]) -> list[Topic]:
    """The commonest first."""
    counts = Counter(map(tuple, _titles(snapshot, sent)))
    return [Topic(requests=count, titles=list(titles)) for titles, count in counts.most_common()]


def _titles(snapshot: Snapshot, sent: Sequence[Vector]) -> list[list[str]]:
    return snapshot.titles_near(np.stack(sent)) if sent else []
