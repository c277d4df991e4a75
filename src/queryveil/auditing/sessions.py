"""Replaying the audited queries as sessions, to see how far their requests narrow down whom each is about.

The attacker knows each query's wording, and has a long list of names or numbers. Running the profile on 40,000 of them
for every query would take hours. So it is run on a random sample, the rivals, and the share of those that fit stands
for the share of the list. Under anchors a rival fits if it gives the same requests; under noise, if it is as near to
them as the secret is.
"""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from math import prod

import numpy as np
from cachetools import TTLCache

from queryveil.auditing.channel import SimulatedClient
from queryveil.auditing.findings import Frozen
from queryveil.auditing.queries import AskedQuery
from queryveil.auditing.traffic import Topic, topics
from queryveil.core.limits import DEFAULT_CACHE_MEGABYTES, DEFAULT_CACHE_SECONDS
from queryveil.core.progress import track
from queryveil.core.similarity import unit
from queryveil.live.guard import Request
from queryveil.live.withholding import MAX_SECRETS, PLACEHOLDER, BuiltInDetector, declarable, withhold
from queryveil.live.withholding.declared import find_declared
from queryveil.live.withholding.lists import read_list
from queryveil.live.withholding.text import fold
from queryveil.live.withholding.word_statistics import WORD
from queryveil.snapshot import Snapshot

LIST_SIZE = 40_000

_EACH = 200  # how many given names, and surnames, make the list
_SHORTEST_LABEL = 4
_DIGITS, _YEAR = re.compile(r"\d+"), re.compile(r"(19|20)\d\d")

_FEWEST_RIVALS = 5  # below this, they say too little about the next query
_SECOND_LOOK = 5  # times as many are tried before concluding that none fits

_COUNTS = (1, 2, 5, 10, 20, 50)
_TOPICS_SHOWN = 3


@cache
def common_names() -> list[str]:
    """Each of the commonest American given names with each of the commonest surnames, in a fixed random order."""
    given, surnames = (Counter(read_list(kind)).most_common(_EACH) for kind in ("given", "surnames"))
    names = [f"{first} {last}".title() for (first, _), (last, _) in product(given, surnames)]
    return random.Random(0).sample(names, len(names))


@dataclass(frozen=True, repr=False)
class SessionSecret:
    """A secret, and the attacker's list, in random order, of which it is taken to be one."""

    secret: str
    names: Sequence[str]

    @property
    def is_number(self) -> bool:
        return _DIGITS.search(self.secret) is not None

    @property
    def choices(self) -> int:
        return min(LIST_SIZE, prod(map(len, self._ranges))) if self.is_number else len(self.names)

    @property
    def _ranges(self) -> list[range]:
        """What each group of digits could have been. Another date must be a date too."""
        groups = _DIGITS.findall(self.secret)
        if len(groups) <= 3 and any(_YEAR.fullmatch(group) for group in groups):
            dated = {1: range(1, 10), 2: range(1, 13), 4: range(1930, 2020)}
            if all(len(group) in dated for group in groups):
                return [dated[len(group)] for group in groups]
        return [range(10 ** min(len(group), 18)) for group in groups]

    def rivals(self, count: int) -> list[str]:
        """Other values that the provider tries: the list's first entries, or random numbers of the same format."""
        rng = random.Random(0)

        def another() -> str:
            ranges = iter(self._ranges)
            return _DIGITS.sub(lambda group: str(rng.choice(next(ranges))).zfill(len(group[0])), self.secret)

        some = [another() for _ in range(count)] if self.is_number else self.names[:count]
        return [rival for rival in dict.fromkeys(some) if rival != self.secret]

    def is_in(self, text: str) -> bool:
        return bool(find_declared(text, [self.secret]))

    def instead(self, search: AskedQuery, rivals: Sequence[str]) -> list[AskedQuery]:
        """The same search about each rival, written as the secret is, and declared if the secret is."""
        spans: list[tuple[int, int]] = []
        for start, end in sorted(find_declared(search.text, [self.secret]), key=lambda s: (s[0], -s[1])):
            if not spans or start >= spans[-1][1]:
                spans.append((start, end))
        declared = [self.is_in(secret) for secret in search.secrets]
        searches = []
        for rival in rivals:
            text = search.text
            for start, end in reversed(spans):
                text = text[:start] + self._written_like(text[start:end], rival) + text[end:]
            secrets = [s for s, ours in zip(search.secrets, declared, strict=True) if not ours]
            searches.append(replace(search, text=text, secrets=secrets + [rival] * any(declared)))
        return searches

    def _written_like(self, mention: str, rival: str) -> str:
        if self.is_number:
            return rival
        if len(words := words_of(mention)) == 1:
            rival = rival.split()[-1 if words[0] == words_of(self.secret)[-1] else 0]
        return rival.lower() if mention.islower() else rival.upper() if mention.isupper() else rival


def secrets_in(
    searches: Sequence[AskedQuery], built_in: BuiltInDetector, known: Mapping[tuple[str, ...], str]
) -> list[str]:
    """What was declared, whom the session is about, any name in `known`, and what looks personal.

    The audit must also see the names that the profile lets through, so here a given name with a surname
    counts even where it is a phrase of the store's.
    """
    given, surnames = read_list("given"), read_list("surnames")
    phraseless = built_in.without_phrases()
    found: list[str] = []
    for search in searches:
        words = words_of(search.text)
        runs = {tuple(words[at : at + size]) for size in range(1, 6) for at in range(len(words))}
        found += [*search.secrets, *(known[run] for run in runs if run in known)]
        if len(search.about) >= _SHORTEST_LABEL and tuple(words_of(search.about)) in runs:
            found.append(search.about)
        for part in withhold(search.text, (), built_in).parts:
            found += part.split(PLACEHOLDER)
        for part in withhold(search.text, (), phraseless).parts:
            first, *rest = map(fold, part.split())
            found += [part] if rest and first in given and rest[-1] in surnames else []
    distinct: list[str] = []
    for secret in sorted({s.strip(" ,.") for s in found}, key=lambda secret: (-len(secret), secret)):
        if declarable(secret) and not any(
            set(words_of(secret)) <= set(words_of(longer)) for longer in distinct
        ):
            distinct.append(secret)
    return distinct


def words_of(text: str) -> list[str]:
    return [word for word in map(fold, WORD.findall(text)) if word != "s"] or [text]


@dataclass(frozen=True, repr=False)
class Step:
    """One search, and the request that it makes."""

    search: AskedQuery
    request: Request
    cached: frozenset[int] = frozenset()  # if nothing was sent, the keys of all that the cache held


def plan(client: SimulatedClient, searches: Sequence[AskedQuery]) -> list[Request]:
    """Each search's request, as if it were made alone."""
    guard, texts = client.profile.guard, [client.planned(s.text, s.secrets) for s in searches]
    alone = texts if guard.randomised else list(dict.fromkeys(texts))
    served = {n: request for request in guard.plan(alone, client.exact(alone)) for n in request.serves}
    places = {text: number for number, text in enumerate(alone)}
    return [served[number if guard.randomised else places[text]] for number, text in enumerate(texts)]


def replay(client: SimulatedClient, snapshot: Snapshot, searches: Sequence[AskedQuery]) -> list[Step]:
    """Through the default cache. Searches with times share one, as a service's do.

    Without times each session has its own, since nothing says that another's requests were still in it.
    """
    rows = snapshot.rows.take(range(0, len(snapshot), len(snapshot) // 200 + 1))
    row_bytes = snapshot.vectors[0].nbytes + sum(map(len, rows.texts)) / len(rows)
    room = DEFAULT_CACHE_MEGABYTES * 1e6 // (row_bytes * min(client.profile.fetch, len(snapshot)))
    now = 0.0
    caches: dict[str, TTLCache[int, bool]] = defaultdict(
        lambda: TTLCache(max(1, room), DEFAULT_CACHE_SECONDS, lambda: now)
    )
    steps = []
    for search, request in zip(searches, plan(client, searches), strict=True):
        now, cache = search.time or 0.0, caches[search.session if search.time is None else ""]
        if request.key is not None and cache.get(request.key):
            steps.append(Step(search, request, frozenset(cache)))
            continue
        if request.key is not None:
            cache[request.key] = True
        steps.append(Step(search, request))
    return steps


def leaks(client: SimulatedClient, target: SessionSecret, steps: Sequence[Step], sample: int) -> list[float]:
    """After each step, where the chance of picking the secret stands between guessing (0) and certainty (1)."""
    narrowing = _by_key if client.profile.guard.table_size else _by_nearness
    shares = [*narrowing(client, target, steps, sample), *[0.0] * len(steps)][: len(steps)]
    size = target.choices
    return [(size / (1 + (size - 1) * share) - 1) / (size - 1) for share in shares]


def _by_key(
    client: SimulatedClient, target: SessionSecret, steps: Sequence[Step], sample: int
) -> Iterator[float]:
    """The share of rivals that would have sent the same requests, until none would."""

    def fitting(step: Step, rivals: list[str]) -> list[str]:
        keys = step.cached or {step.request.key}
        requests = plan(client, target.instead(step.search, rivals))
        return [rival for rival, request in zip(rivals, requests, strict=True) if request.key in keys]

    share, rivals, asked = 1.0, target.rivals(sample), set()
    for step in steps:
        if (search := (step.search.text, *step.search.secrets, step.cached)) not in asked:
            asked.add(search)
            # Starting afresh treats this query as independent of those before, which favours the attacker.
            tried = rivals if len(rivals) >= _FEWEST_RIVALS else target.rivals(sample)
            if not (rivals := fitting(step, tried)):
                tried = target.rivals(sample * _SECOND_LOOK)
                rivals = fitting(step, tried)
            share *= len(rivals) / len(tried)
        if share * target.choices < 0.01:
            return
        yield share


def _by_nearness(
    client: SimulatedClient, target: SessionSecret, steps: Sequence[Step], sample: int
) -> Iterator[float]:
    """The share of rivals whose vectors are, in all, as near to what was sent as the secret's own."""
    rivals = target.rivals(sample)
    scores = np.zeros(1 + len(rivals))
    for step in steps:
        searches = [step.search, *target.instead(step.search, rivals)]
        vectors = client.exact([client.planned(search.text, search.secrets) for search in searches])
        scores += unit(vectors).astype(np.float64) @ unit(client.profile.guard.vector_of(step.request))
        if not (share := float(np.mean(scores[1:] >= scores[0] - 1e-9))):
            return
        yield share


class SessionLeak(Frozen):
    """`leak` is that of its most exposed secret, and None if no secret was found in it."""

    label: str
    queries: int
    requests: int  # the others were answered from the cache
    secret: str | None = None
    choices: int | None = None  # the length of the attacker's list
    leaks: Sequence[float] = ()  # after each query that holds the secret
    leak: float | None = None
    topics: list[Topic]


class Stage(Frozen):
    """The sessions with at least so many queries about their secret, at that point."""

    queries: int
    sessions: int
    mean: float
    worst: float


@dataclass(frozen=True, repr=False)
class Workload:
    """The searches in order, with the secrets that each session holds."""

    searches: Sequence[AskedQuery]
    targets: dict[str, list[SessionSecret]]  # by session

    @classmethod
    def of(
        cls, searches: Sequence[AskedQuery], built_in: BuiltInDetector, names: Sequence[str], own: bool
    ) -> "Workload":
        """`names` is the attacker's list. If it is the user's `own`, its names are also looked for."""
        sessions: dict[str, list[AskedQuery]] = defaultdict(list)
        for search in searches:
            sessions[search.session].append(search)
        known = {tuple(words_of(name)): name for name in names} if own else {}
        targets = {
            label: [SessionSecret(secret, names) for secret in secrets_in(some, built_in, known)]
            for label, some in sessions.items()
        }
        return cls(searches, targets)

    def all_declared(self) -> "Workload":
        def declaring(search: AskedQuery) -> AskedQuery:
            found = [target.secret for target in self.targets[search.session] if target.is_in(search.text)]
            return replace(search, secrets=list(dict.fromkeys([*search.secrets, *found]))[:MAX_SECRETS])

        return replace(self, searches=list(map(declaring, self.searches)))

    def play(self, client: SimulatedClient, snapshot: Snapshot, sample: int) -> list[SessionLeak]:
        """The most exposed first. `sample` is how many rivals each query is tried with."""
        by_session = defaultdict(list)
        for step in replay(client, snapshot, self.searches):
            by_session[step.search.session].append(step)
        sessions = []
        for label, steps in track(list(by_session.items()), "Replaying sessions"):
            sent = [client.profile.guard.vector_of(step.request) for step in steps if not step.cached]
            read = topics(snapshot, sent)[:_TOPICS_SHOWN]
            session = SessionLeak(label=label, queries=len(steps), requests=len(sent), topics=read)
            for target in self.targets[label]:
                found = leaks(client, target, [s for s in steps if target.is_in(s.search.text)], sample)
                if found and (session.leak is None or max(found) > session.leak):
                    about = {"secret": target.secret, "choices": target.choices}
                    session = session.model_copy(update=about | {"leaks": found, "leak": max(found)})
            sessions.append(session)
        return sorted(sessions, key=lambda session: 1 if session.leak is None else -session.leak)


def worst_leak(sessions: Sequence[SessionLeak]) -> float | None:
    return max((session.leak for session in sessions if session.leak is not None), default=None)


def stages(sessions: Sequence[SessionLeak]) -> list[Stage]:
    return [
        Stage(queries=count, sessions=len(found), mean=float(np.mean(found)), worst=max(found))
        for count in _COUNTS
        if (found := [session.leaks[count - 1] for session in sessions if len(session.leaks) >= count])
    ]
