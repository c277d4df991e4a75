"""Searching the rows of one commit. The engine finds the likely rows, and this machine checks and scores them."""

import time
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from queryveil.copy.cluster.commits import Commit, Log
from queryveil.copy.cluster.engine import MOST_SELECTED, Among, Clause, Joined, Record, but, every
from queryveil.copy.cluster.records import Altered, Row, as_rows, length_bit, to_row, word_numbers
from queryveil.copy.cluster.tags import doubts, kind_tags, tags_of, translate
from queryveil.core.filters.conditions import Condition, Exists, both, digest
from queryveil.core.filters.matching import Fields
from queryveil.core.filters.schema import Kinds
from queryveil.core.similarity import row_terms, similarities, top, unit
from queryveil.core.term_counts import bm25
from queryveil.core.words import RULES, terms
from queryveil.errors import InputError
from queryveil.ranking import Scored
from queryveil.types import Encoded, Vector

K = TypeVar("K")
V = TypeVar("V")

EXACT_UP_TO = 20_000  # rows that pass a filter. An index would find its way among them through the others.
MOST_DOUBTFUL = 2000
_MOST_REMEMBERED = 1000
_RECOUNT_AFTER, _QUICK_SECONDS = 50, 0.05  # times as long as counting took, beyond a quick count


class Selection(NamedTuple):
    """The rows in view that pass `condition`."""

    condition: Condition | None
    clause: Clause
    rows: int
    mean_length: float = 0


class View:
    """Safe across threads. What it gives is right only if its commit is still in view afterwards."""

    def __init__(self, log: Log, commit: Commit) -> None:
        self.commit, self.table, self._cluster = commit, log.table(commit.table), log.cluster
        self._whole = Selection(None, commit.in_view, commit.rows, commit.length / max(1, commit.rows))
        self._scopes: dict[bytes, Selection] = {}
        self._kinds: dict[tuple[bytes, str], Kinds] = {}
        self._recount = 0.0

    def check_count(self) -> None:
        """Each time for a small copy, and now and then for a large one."""
        if (began := time.monotonic()) >= self._recount:
            if (found := self._count(self._whole.clause)[0]) != self.commit.rows:
                raise self._cluster.damaged(f"it has {found:,} of its {self.commit.rows:,} rows")
            self._recount = began + _RECOUNT_AFTER * (time.monotonic() - began - _QUICK_SECONDS)

    def within(self, scope: Condition | None) -> Selection:
        if scope is None:
            return self._whole
        if (part := self._scopes.get(name := digest(scope))) is None:
            clause = self._narrowed(self._whole.clause, scope)
            bits = (every(clause, length_bit(bit)) for bit in range(self.commit.longest.bit_length()))
            rows, *counts = self._count(clause, *bits)
            length = sum(count << bit for bit, count in enumerate(counts))
            part = _remember(self._scopes, name, Selection(scope, clause, rows, length / max(1, rows)))
        return part

    def passing(self, scope: Condition | None, where: Condition | None) -> Selection:
        part = self.within(scope)
        if where is None or where is scope:
            return part
        clause = self._narrowed(part.clause, where)
        return Selection(both(scope, where), clause, self._count(clause)[0])

    def kinds(self, scope: Condition | None, path: str) -> Kinds | None:
        """Each row that is fetched shows at least one more."""
        if (known := self._kinds.get(name := (digest(scope) if scope else b"", path))) is not None:
            return known
        clause, wanted, seen = self.within(scope).clause, kind_tags(path), set[int]()
        while rows := self._select(every(clause, Among("tags", sorted(wanted.keys() - seen))), 1):
            if not (more := (wanted.keys() - seen) & tags_of(rows[0].fields())):
                raise Altered
            seen |= more
        untagged = _fields(self._doubtful(clause, Exists(path))).kinds(path)
        if not seen and untagged is None:
            return None  # and nothing is kept, so callers cannot fill memory with names
        return _remember(
            self._kinds, name, frozenset(filter(None, map(wanted.get, seen))).union(untagged or ())
        )

    def score(self, query: Encoded, scope: Selection, passing: Selection, depth: int, words: bool) -> Scored:
        """As a copy of the rows in `scope` alone would score them."""
        commit = self.commit
        vector = query.local if commit.reembedded else query.exact
        wanted = sorted(set(word_numbers(terms(query.text, min(commit.word_rules, RULES))))) if words else []
        records = self._nearest(vector, passing, depth)
        frequencies = np.array(self._count(*(every(scope.clause, Among("words", [each])) for each in wanted)))
        if frequencies.any() and passing.rows > len(records):
            weights = bm25(np.array(1), np.array(1), frequencies, scope.rows).tolist()
            idf = {wanted[at]: weights[at] for at in np.flatnonzero(frequencies)}
            records += self._cluster.engine.matching(
                self.table, passing.clause, idf, min(2 * depth, MOST_SELECTED)
            )
        rows = sorted(map(to_row, {each.key: each for each in records}.values()), key=lambda row: row.label)
        if passing.condition is not None and not _fields(rows).passing(passing.condition).all():
            raise Altered

        found = as_rows(rows, commit.dimension)
        assert found.vectors is not None
        scale, bias = row_terms(found.vectors, commit.metric)
        nearness = similarities(np.vecdot(found.vectors, vector) * scale + bias, vector, commit.metric)
        matches = _bm25(rows, wanted, frequencies, scope)
        by_words = np.argsort(-matches, kind="stable")[:depth]
        best = np.union1d(top(nearness, depth), by_words[matches[by_words] > 0])
        directions = unit(found.vectors[best])
        return Scored(
            nearness[best],
            np.vecdot(directions, unit(vector)),
            matches[best] if words else None,
            lambda chosen: found.take(best[chosen].tolist()),
            lambda chosen: directions[chosen],
            [found.ids[at] for at in best],
        )

    def _nearest(self, vector: Vector, among: Selection, depth: int) -> list[Record]:
        """An index may give up before it has found enough rows that pass a filter."""
        if not among.rows:
            return []
        asked = self.table, among.clause, vector, self.commit.metric, depth
        is_few = among.rows <= (depth if among.condition is None else EXACT_UP_TO)
        for exact in [True] if is_few else [False, True]:
            if len(found := self._cluster.engine.nearest(*asked, exact)) >= min(depth, among.rows):
                return found
        raise self._cluster.damaged("a search does not find rows that it counts")

    def _narrowed(self, clause: Clause, condition: Condition) -> Clause:
        """The few rows whose tags cannot settle `condition` are judged here."""
        rows, sure = self._doubtful(clause, condition), but(translate(condition), doubts(condition))
        judged = [rows[at].key for at in np.flatnonzero(_fields(rows).passing(condition))]
        return every(clause, Joined("any", [sure, Among("key", judged)]) if judged else sure)

    def _doubtful(self, clause: Clause, condition: Condition) -> list[Row]:
        tags = doubts(condition)
        if (
            len(rows := self._select(every(clause, tags), MOST_DOUBTFUL + 1) if tags.values else [])
            > MOST_DOUBTFUL
        ):
            raise InputError(
                f"a cluster cannot apply this filter to more than {MOST_DOUBTFUL:,} rows: it reaches past the second "
                "place of a list, or has a range whose bound shares its first 11 bytes with the rows' values"
            )
        return rows

    def _select(self, clause: Clause, limit: int) -> list[Row]:
        return list(map(to_row, self._cluster.engine.select(self.table, clause, limit, True)))

    def _count(self, *clauses: Clause) -> list[int]:
        return self._cluster.engine.count(self.table, clauses) if clauses else []


def _fields(rows: Sequence[Row]) -> Fields:
    return Fields.of([row.fields() for row in rows])


def _bm25(rows: Sequence[Row], wanted: list[int], frequencies: Vector, scope: Selection) -> Vector:
    counts = np.zeros((len(rows), len(wanted)), np.float32)
    for at, row in enumerate(rows if wanted else ()):
        own, asked = (row.counts["word"][:, None] == wanted).nonzero()
        counts[at, asked] = row.counts["count"][own]
    lengths = np.array([row.label.length for row in rows]) / (scope.mean_length or 1)
    return np.asarray(bm25(counts, lengths[:, None], frequencies, scope.rows).sum(axis=1))


def _remember(known: dict[K, V], name: K, value: V) -> V:
    if len(known) >= _MOST_REMEMBERED:
        known.clear()
    known[name] = value
    return value
