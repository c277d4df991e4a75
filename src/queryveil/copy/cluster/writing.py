"""Listing a cluster's rows, so that a reading of the store can be compared with them, and writing the difference."""

import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, pairwise
from typing import NamedTuple

from queryveil.copy.cluster.commits import Commit, Log, Overtaken
from queryveil.copy.cluster.connection import Unreachable, Unusable
from queryveil.copy.cluster.engine import KEY_STEP, KEYS, MOST_SELECTED, Among, Between, Record, every
from queryveil.copy.cluster.records import Altered, Label, as_rows, to_record, to_row
from queryveil.copy.keeper import Kept
from queryveil.copy.segments.merging import is_overdue
from queryveil.core.progress import disclose, say, track
from queryveil.core.words import RULES, terms_remembering
from queryveil.errors import ProfileError
from queryveil.snapshot.delta import Delta
from queryveil.snapshot.reading import Batch
from queryveil.types import Metric, Rows

MOST_DEAD = 500_000  # each search names them until they are deleted, so more would not fit in a request
_LISTED_AT_ONCE, _TAKEN_AT_ONCE = 4000, 500
_REQUEST_BYTES = 4_000_000  # about; Qdrant takes 32 MB


class _Entry(NamedTuple):
    key: int
    length: int
    row: tuple[str, int]  # its id and row hash

    @classmethod
    def of(cls, record: Record) -> "_Entry":
        label = Label.of(record)
        return cls(record.key, label.length, (label.id, label.row_hash))


class Listing(Kept):
    """The rows of one commit, less their content."""

    def __init__(self, log: Log, commit: Commit, entries: list[_Entry]) -> None:
        self.log, self.commit, self.entries = log, commit, entries
        self.metric, self.reembedded, self.synced = commit.metric, commit.reembedded, commit.synced
        self._row_hashes = [entry.row for entry in entries]

    @classmethod
    def read(cls, log: Log) -> "Listing":
        """A reader that a writer overtakes starts again."""
        while True:
            commit = log.head()
            try:
                return cls(log, commit, _entries(log, commit))
            except ProfileError:
                if log.head().changed == commit.changed:
                    raise

    def row_hashes(self) -> list[tuple[str, int]]:
        return self._row_hashes

    def take(self, positions: Sequence[int]) -> Rows:
        some = [batch.rows for batch in self.batches(positions)]
        return Rows.join(some) if some else as_rows([], self.commit.dimension)

    def verify(self) -> None:
        deque(track(self.batches(range(len(self.entries))), "Checking the copy's rows"), maxlen=0)

    def batches(self, positions: Sequence[int]) -> Iterator[Batch]:
        log, table = self.log, self.log.table(self.commit.table)
        for start in range(0, len(positions), _TAKEN_AT_ONCE):
            keys = [self.entries[at].key for at in positions[start : start + _TAKEN_AT_ONCE]]
            try:
                with log.using(table):
                    records = log.cluster.engine.select(table, Among("key", keys), len(keys), True)
                    if len(found := {record.key: to_row(record) for record in records}) < len(set(keys)):
                        raise Altered
            except ProfileError:
                if log.head().changed != self.commit.changed:
                    raise Overtaken from None
                raise
            rows = [found[key] for key in keys]
            yield Batch(as_rows(rows, self.commit.dimension), [row.label.row_hash for row in rows])


def _entries(log: Log, commit: Commit) -> list[_Entry]:
    """By ranges of keys, which are spread evenly: not every engine sorts its pages."""
    table, pages, entries = log.table(commit.table), 1 + commit.rows // _LISTED_AT_ONCE, list[_Entry]()
    ends = [KEYS // KEY_STEP * page // pages * KEY_STEP for page in range(pages + 1)]
    with log.using(table):
        for least, below in track(pairwise(ends), "Listing the copy's rows", pages):
            page = every(commit.in_view, Between("key", least, below))
            entries += map(_Entry.of, log.cluster.engine.select(table, page, MOST_SELECTED, False))
    if len(entries) != commit.rows:
        raise log.cluster.damaged(f"it has {len(entries):,} of its {commit.rows:,} rows")
    return sorted(entries, key=lambda entry: entry.row)


class Writer:
    """Brings one commit into view. On any error the last one stays, and the next writer clears up."""

    def __init__(self, log: Log, dimension: int, metric: Metric, reembedded: bool) -> None:
        self._log, self._engine, self._space = log, log.cluster.engine, (dimension, metric, reembedded)
        self._written_to: set[int] = set()  # tables, by their tickets

    def write(self, delta: Delta, new: Iterable[Batch], old: Listing | None, *, anew: bool) -> Listing:
        """`new` are the new rows of `delta`, with the vectors to keep. If `anew`, they are all of the rows."""
        log, now = self._log, delta.reading.began
        ticket, head, between = log.claim(create=anew)
        blank = Commit(ticket, ticket, ticket, now, *self._space, RULES)
        try:
            if old is not None and (head is None or head.changed != old.commit.changed):
                raise Overtaken
            if old is None and head is not None and now < head.synced <= time.time():
                raise Overtaken  # the damaged copy has since been mended, from a later reading
            if anew or old is None or head is None:
                made = self._fill(blank, new)
            elif head.word_rules != RULES or is_overdue(head.deleted_since, now):
                # An engine may keep a deleted row's bytes for as long as it keeps the table.
                made = self._fill(blank, chain(new, _surviving(old, delta)))
            else:
                made = self._change(blank, head, between, new, old, delta)
                if len(made.commit.dead) > MOST_DEAD:
                    made = self._fill(blank, made.batches(range(made.commit.rows)))
            commit = made.commit
            (found,) = self._engine.count(log.table(commit.table), [commit.in_view])
            log.check(ticket)
            if found != commit.rows:
                raise log.cluster.damaged(f"it shows {found:,} of the {commit.rows:,} rows that it was given")
        except BaseException as error:
            if not isinstance(error, Unreachable):
                with suppress(Unusable):
                    self._give_up(ticket, error)
            raise
        log.publish(commit)
        try:
            log.clear_up(commit)
        except ProfileError as error:
            disclose(f"warning: removed rows are out of view, and the next sync will delete them: {error}")
        return made

    def _fill(self, blank: Commit, batches: Iterable[Batch]) -> Listing:
        """A new table."""
        table = self._log.table(blank.table), blank.dimension, blank.metric
        self._written_to.add(blank.table)
        self._engine.create(*table)
        entries = self._put(blank, batches)
        say("Building the cluster's indexes")
        self._engine.index(*table)
        return self._listing(blank, entries)

    def _change(
        self,
        blank: Commit,
        head: Commit,
        between: list[int],
        new: Iterable[Batch],
        old: Listing,
        delta: Delta,
    ) -> Listing:
        """The table that is in use. The writers `between` may have left rows in it."""
        commit = replace(blank, table=head.table, void=[*head.void, *between])
        entries = self._put(commit, new)
        dead = [entry.key for entry in old.entries if entry.row[1] in delta.outdated]
        commit = replace(
            commit,
            changed=commit.ticket if entries or dead else head.changed,
            dead=[*head.dead, *dead],
            deleted_since=head.deleted_since or (commit.synced if dead or between else None),
        )
        return self._listing(
            commit, entries + [each for each in old.entries if each.row[1] not in delta.outdated]
        )

    def _listing(self, commit: Commit, entries: list[_Entry]) -> Listing:
        lengths = [entry.length for entry in entries]
        counted = replace(commit, rows=len(lengths), length=sum(lengths), longest=max(lengths, default=0))
        return Listing(self._log, counted, entries)

    def _put(self, commit: Commit, batches: Iterable[Batch]) -> list[_Entry]:
        terms, entries = terms_remembering(RULES), list[_Entry]()
        records = (
            to_record(rows, at, row_hash, commit.ticket, terms)
            for rows, hashes in batches
            for at, row_hash in enumerate(hashes)
        )
        for request in _requests(track(records, "Writing the copy's rows"), commit.dimension):
            self._log.check(commit.ticket)
            self._written_to.add(commit.table)
            self._engine.put(self._log.table(commit.table), request)
            entries += map(_Entry.of, request)
        return entries

    def _give_up(self, ticket: int, error: BaseException) -> None:
        """A claim with rows in a shared table stays, so that the next writer keeps any late ones out of view."""
        log, shared = self._log, self._written_to - {ticket}
        try:
            if isinstance(error, ProfileError):
                log.check(ticket)  # the cause may be that a later writer has dropped the table
        finally:
            with suppress(Unusable):
                if ticket in self._written_to:
                    self._engine.drop(log.table(ticket))
                for table in shared:
                    self._engine.delete(log.table(table), Among("born", [ticket]))
                log.forget([] if shared else [ticket])


def _surviving(old: Listing, delta: Delta) -> Iterator[Batch]:
    """Which they are is known only once the new rows have been gone through."""
    yield from old.batches([at for at, entry in enumerate(old.entries) if entry.row[1] not in delta.outdated])


def _requests(records: Iterable[Record], dimension: int) -> Iterator[list[Record]]:
    request, size = [], 0
    for record in records:
        request.append(record)
        size += len(record.body) + 20 * (len(record.tags) + 2 * len(record.words) + dimension)
        if size >= _REQUEST_BYTES:
            yield request
            request, size = [], 0
    if request:
        yield request
