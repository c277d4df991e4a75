"""Writing a copy's next generation, from its last one and the rows that a reading finds new."""

from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np

from queryveil.copy.keeper import rows_to_keep
from queryveil.copy.segments.cells import FEWEST_ROWS, SegmentRows, sort_into_cells
from queryveil.copy.segments.choosing import Chooser
from queryveil.copy.segments.codec import Codec
from queryveil.copy.segments.commit import Coding, Commit, Entry
from queryveil.copy.segments.directory import Directory
from queryveil.copy.segments.generation import Generation
from queryveil.copy.segments.merging import MOST_BYTES, Candidate, is_overdue, to_merge
from queryveil.copy.segments.postings import MOST_ROWS
from queryveil.copy.segments.rows import PackedRow, compress_each, to_bytes, train_dictionary
from queryveil.copy.segments.segment import pack_segment
from queryveil.core.memory import return_freed_memory
from queryveil.core.progress import say
from queryveil.core.words import RULES
from queryveil.errors import InputError
from queryveil.models.encoders.known import KnownRows
from queryveil.snapshot import Snapshot
from queryveil.snapshot.delta import Delta
from queryveil.snapshot.reading import Reading
from queryveil.types import Embedder, Matrix, Rows

_BYTES_A_ROW = 24  # its hash, its place in the order, its size, its length and its id again
_WORDS_SHARE = 0.4  # the word index and the fields, beside the compressed rows
_SAMPLED = 2000
_WORTH_SAYING = 10_000  # rows


@dataclass(frozen=True)
class Part:
    """For a copy of part of a store. It may take `room` bytes."""

    room: int
    chooser: Chooser


class _Draft:
    """Rows that become segments as they come, so that memory does not grow with the store."""

    def __init__(self, directory: Directory, *, indexed: bool = True) -> None:
        self._directory, self._word_rules = directory, RULES if indexed else None
        self.files: list[str] = []
        self.waiting: list[PackedRow] = []
        self._bytes = 0

    def __bool__(self) -> bool:
        return bool(self.files or self.waiting)

    def add(self, records: Iterable[PackedRow]) -> "_Draft":
        for record in records:
            self.waiting.append(record)
            self._bytes += len(record.content) + len(record.code)
            if len(self.waiting) == MOST_ROWS or self._bytes >= MOST_BYTES:
                self.finish()
        return self

    def finish(self) -> tuple[Entry, ...]:
        if self.waiting:
            if len(self.waiting) >= _WORTH_SAYING:
                say(f"Writing {len(self.waiting):,} of the copy's rows")
                return_freed_memory()
            self.files.append(self._directory.add(pack_segment(sorted(self.waiting), self._word_rules)))
        self.waiting, self._bytes = [], 0
        return tuple(map(Entry, self.files))

    def records(self) -> Iterator[PackedRow]:
        for file in self.files:
            yield from self._directory.segment(file).records()
        yield from self.waiting

    def discard(self) -> None:
        for file in self.files:
            with suppress(OSError):  # `sweep` tries again
                (self._directory.folder / file).unlink()


@dataclass(frozen=True)
class Copier:
    directory: Directory
    coding: Coding
    encoder: Embedder  # for a store that shows no vectors
    part: Part | None
    embedded: KnownRows | None = None  # what `encoder` has been given already

    def write(self, delta: Delta, old: Generation | None = None) -> None:
        """Make a new generation the current one. On any error the `old` one stays, and `sweep` clears up."""
        if self.part is not None:
            self._write_part(self.part, delta, old)
            return
        draft = _Draft(self.directory)
        for records, _ in self._new_records(delta):
            draft.add(records)
        now = delta.reading.began
        kept = () if old is None else _keep_or_merge(old, delta.outdated, draft, now)
        commit = _with_cells(Commit((*kept, *draft.finish()), now, self.coding, RULES), self.directory)
        self.directory.publish(replace(commit, previous=_fallback(old, commit)))

    def _new_records(self, delta: Delta) -> Iterator[tuple[list[PackedRow], Matrix]]:
        codec, encoder = self.coding.codec, self.encoder if self.coding.reembedded else None
        for rows, hashes in rows_to_keep(delta, codec.dimension, encoder, self.embedded):
            assert rows.vectors is not None
            codes = enumerate(codec.encode(rows.vectors))
            new = [
                PackedRow(rows.ids[at], hashes[at], _content(rows, at), code.tobytes()) for at, code in codes
            ]
            yield new, rows.vectors

    def _write_part(self, part: Part, delta: Delta, old: Generation | None) -> None:
        """Any new row may displace any other, and the size is a limit. So a part is always written whole."""
        staged = _Draft(self.directory, indexed=False)
        for records, vectors in self._new_records(delta):
            staged.add(records)
            _offer(part, records, vectors)
            if part.chooser.bytes > 3 * part.room:  # the store may be far too large for the disk
                chosen, larger = part.chooser.narrow(2 * part.room), staged
                staged = _Draft(self.directory, indexed=False).add(
                    r for r in larger.records() if r.row_hash in chosen
                )
                larger.discard()
        if old and not staged and not delta.outdated and all(s.is_indexed_by(RULES) for s in old.segments):
            self.directory.publish(replace(old.commit, synced=delta.reading.began))
            return

        def kept() -> Iterator[PackedRow]:
            return (each for each in (old.records() if old else ()) if each.row_hash not in delta.outdated)

        codec, waiting = self.coding.codec, kept()
        while batch := list(islice(waiting, _SAMPLED)):
            _offer(part, batch, codec.decode(np.frombuffer(b"".join(r.code for r in batch), codec.dtype)))
        room = 1.5 * part.room  # a row's size is only estimated, so start with too many
        while True:
            chosen = part.chooser.narrow(room)
            if not part.chooser.bytes and delta.reading.present:
                raise InputError("--keep leaves no room for a row beside the rest of the profile: allow more")
            draft = _Draft(self.directory).add(
                r for r in chain(kept(), staged.records()) if r.row_hash in chosen
            )
            passed = _passed(delta.reading, chosen, part.room)
            commit = Commit(draft.finish(), delta.reading.began, self.coding, RULES, passed)
            commit = _with_cells(commit, self.directory)
            size = sum((self.directory.folder / file).stat().st_size for file in commit.files())
            if (size := size + len(commit.pack())) <= part.room or not commit.entries:
                self.directory.publish(commit)
                return
            draft.discard()
            room = 0.99 * part.chooser.bytes * part.room / size


def _keep_or_merge(old: Generation, outdated: set[int], draft: _Draft, now: float) -> list[Entry]:
    """Mark the `outdated` rows as deleted. Returns the segments that stay; the others' rows go to `draft`."""
    entries, masks, candidates = [], [], []
    gone = np.fromiter(outdated, np.int64)
    for entry, segment in zip(old.commit.entries, old.segments, strict=True):
        masks.append(live := entry.live(len(segment)) & ~np.isin(segment.hashes(), gone))
        entries.append(entry.keeping(live, now))
        must_go = is_overdue(entry.deleted_since, now) or not segment.is_indexed_by(RULES)
        candidates.append(Candidate(len(segment), int(live.sum()), segment.size, must_go))
    merged = to_merge(candidates, len(draft.waiting))
    for at in sorted(merged):
        draft.add(old.segments[at].records(np.flatnonzero(masks[at])))
    return [entry for at, entry in enumerate(entries) if at not in merged]


def _with_cells(commit: Commit, directory: Directory) -> Commit:
    """Every segment of a large copy has cells, and none of a small one."""

    def rows_of(entry: Entry) -> SegmentRows:
        segment, kind = directory.segment(entry.file), commit.coding.codec.dtype
        return SegmentRows(
            lambda: segment.read_codes().view(kind).ravel()["digits"],
            segment.order(),
            entry.live(len(segment)),
            directory.cells(entry.cells) if entry.cells else None,
        )

    segments = list(map(rows_of, commit.entries))
    if sum(each.live.sum() for each in segments) < FEWEST_ROWS:
        return replace(commit, entries=tuple(replace(entry, cells="") for entry in commit.entries))
    return_freed_memory()
    files = {at: directory.add_cells(cells) for at, cells in sort_into_cells(segments).items()}
    return_freed_memory()
    entries = (replace(entry, cells=files.get(at, entry.cells)) for at, entry in enumerate(commit.entries))
    return replace(commit, entries=tuple(entries))


def _fallback(old: Generation | None, new: Commit) -> Commit | None:
    """The last commit and its files stay for one more sync, for mirrors, unless they hold rows that are due to go."""
    if old is None or new.entries == old.commit.entries:
        return None
    due = any(is_overdue(entry.deleted_since, new.synced) for entry in old.commit.entries)
    return None if due or not old.commit.origin else replace(old.commit, previous=None)


def _offer(part: Part, records: list[PackedRow], vectors: Matrix) -> None:
    """A row's estimated size depends on that row alone, so that a sync chooses as the fit did."""
    alone = compress_each([record.content for record in records], b"", 1)
    sizes = [len(row) + len(record.code) for row, record in zip(alone, records, strict=True)]
    part.chooser.add([record.row_hash for record in records], vectors, sizes)


def _passed(reading: Reading, chosen: Container[int], room: int) -> bytes | None:
    """None if listing them would take too much of the room. `sync` then reads them again."""
    passed = np.fromiter((row_hash for row_hash in reading.present if row_hash not in chosen), "<i8")
    return passed.tobytes() if passed.nbytes < room / 10 else None


def _content(rows: Rows, at: int) -> bytes:
    return to_bytes([rows.ids[at], rows.texts[at], rows.metadata[at]])


def likely_size(sample: Snapshot, rows: int) -> int:
    """About the bytes that a copy of `rows` rows like `sample`'s takes. Nothing is written."""
    contents = [_content(sample.rows, at) for at in range(0, len(sample), 1 + len(sample) // _SAMPLED)]
    dictionary = train_dictionary(contents)
    compressed = np.mean(list(map(len, compress_each(contents, dictionary))))
    code = Codec.for_vectors(sample.vectors[:1]).dtype.itemsize
    return int(rows * ((1 + _WORDS_SHARE) * compressed + code + _BYTES_A_ROW)) + len(dictionary)


def rewrite_under(generation: Generation, directory: Directory) -> None:
    """The same rows, as old as they were, under another name and key. No deleted row goes with them."""
    draft, entries = _Draft(directory), []
    for entry, segment in zip(generation.commit.entries, generation.segments, strict=True):
        if entry.deleted or not segment.is_indexed_by(RULES):
            draft.add(segment.records(np.flatnonzero(entry.live(len(segment)))))
        else:
            entries.append(Entry(directory.add(segment.content())))
    commit = replace(generation.commit, entries=(*entries, *draft.finish()), word_rules=RULES, previous=None)
    directory.publish(_with_cells(commit, directory))
