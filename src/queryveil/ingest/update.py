"""Planning `index --update`: which rows to embed, write and remove so that a collection matches a corpus."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import compress, count
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from queryveil.core.similarity import unit
from queryveil.errors import InputError
from queryveil.ingest.corpus import Corpus
from queryveil.snapshot.drift import ModelTest
from queryveil.snapshot.manifest import RowManifest, row_hashes
from queryveil.snapshot.reading import Batch, Reading
from queryveil.snapshot.sampling import sample_rows
from queryveil.stores import open_backend
from queryveil.stores.base import StoreSettings
from queryveil.stores.writing import Contents
from queryveil.types import Matrix, Metric, Rows

_CANARIES_EMBEDDED, _CANARIES_GIVEN = 8, 1024  # rows for the test of the model; given vectors cost nothing
_SAME_VECTOR = 1e-5  # of a vector's length
_OR_REPLACE = "or leave out --update to replace the collection"


@dataclass(frozen=True)
class StoredCollection:
    """What a collection holds, which is the only record of what was indexed."""

    rows: Rows
    unusable: list[str]  # the ids of further rows, which no search can find
    metric: Metric

    @property
    def vectors(self) -> Matrix:
        assert self.rows.vectors is not None  # every store that can be written gives its vectors back
        return self.rows.vectors


@dataclass(frozen=True)
class Update:
    contents: Contents  # the rows to write
    removed: list[str]
    added: int  # how many of the rows to write are new, and not changed
    unchanged: int
    embedded: int
    kept: int  # stored rows that stay because their file could not be read


def read_collection(settings: StoreSettings, timeout: float) -> StoredCollection | None:
    """None if the store cannot list its rows."""
    with closing(open_backend(settings, timeout)) as backend:
        reading = Reading(backend, backend.describe())
        if not reading.has_scan:
            return None
        return StoredCollection(sample_rows(reading, None, None), reading.unusable, reading.info.metric)


def plan_update(
    corpus: Corpus,
    stored: StoredCollection,
    vectors: Matrix | Callable[[Rows], Matrix],
    metric: Metric,
    force: bool,
) -> Update:
    """`vectors` is a matrix with a row for each of the corpus's, or a function that embeds rows.

    Raises `InputError` for another metric or model, and without `force` if most rows would be removed.
    """
    if stored.metric != metric:
        raise InputError(
            f"the collection's metric is {stored.metric}, not {metric}: pass --metric {stored.metric}, {_OR_REPLACE}"
        )
    before = stored.rows
    rows = corpus.rows if corpus.ids_from == "records" else _under_stored_ids(corpus, before)
    after = Rows.join([rows, rows_of_unread_files(replace(corpus, rows=rows), before)])
    old_hashes, new_hashes = _content_hashes(before), _content_hashes(after)
    old_manifest = RowManifest.of(zip(before.ids, old_hashes, strict=True))
    changes = RowManifest.of(zip(after.ids, new_hashes, strict=True)).since(old_manifest)
    staying = set(after.ids)
    removed = [id_ for id_ in before.ids if id_ not in staying]
    if 2 * changes.removed > len(before) and not force:
        raise InputError(
            f"the update would remove {changes.removed:,} of the collection's {len(before):,} rows, such as "
            f"{removed[0][:60]!r}: check the corpus's path, or pass --force to go ahead"
        )
    removed += sorted(set(stored.unusable).difference(rows.ids))

    stored_at = {row_hash: at for at, row_hash in enumerate(old_hashes)}
    # For each row with the same id, text and metadata as before: its position in `rows`, and in `before`.
    same = {at: stored_at[each] for at, each in enumerate(new_hashes[: len(rows)]) if each in stored_at}
    if isinstance(vectors, np.ndarray):
        written = _all_but(_with_same_vectors(same, vectors, stored), len(rows))
        matrix, embedded = vectors[written], 0
    else:
        written = _all_but(same, len(rows))
        matrix, embedded = _embed_new_texts(rows.take(written), vectors, stored)
    contents = Contents(rows.take(written), matrix, metric)
    return Update(
        contents, removed, changes.added, len(rows) - len(written), embedded, len(after) - len(rows)
    )


def rows_of_unread_files(corpus: Corpus, stored: Rows) -> Rows:
    """The stored rows whose file could not be read this time, which is no evidence that they are gone."""
    ids, unread = set(corpus.rows.ids), set(map(PurePosixPath, corpus.unread))
    paths = (PurePosixPath(_source(metadata)) for metadata in stored.metadata)
    return stored.take(
        at
        for at, path in enumerate(paths)
        if stored.ids[at] not in ids and not unread.isdisjoint([path, *path.parents])
    )


def _with_same_vectors(same: dict[int, int], vectors: Matrix, stored: StoredCollection) -> set[int]:
    """Those of the `same` rows whose given vector is the stored one."""
    sample = _evenly_spaced(list(same), _CANARIES_GIVEN)
    if _is_another_model(stored, [same[at] for at in sample], vectors[sample]):
        raise InputError(
            f"the collection's vectors are from another model than these: give that one's, {_OR_REPLACE}"
        )
    ours, theirs = vectors[list(same)], stored.vectors[list(same.values())]
    if stored.metric == "cosine":  # some stores then keep only the direction
        ours, theirs = unit(ours), unit(theirs)
    equal = np.linalg.norm(ours - theirs, axis=1) <= _SAME_VECTOR * np.linalg.norm(theirs, axis=1)
    return set(compress(same, equal))


def _embed_new_texts(
    rows: Rows, embed: Callable[[Rows], Matrix], stored: StoredCollection
) -> tuple[Matrix, int]:
    """The vectors of `rows`, and how many had to be embedded. A text that only moved keeps its vector."""
    sample = _evenly_spaced(range(len(stored.rows)), _CANARIES_EMBEDDED)
    if _is_another_model(stored, sample, embed(stored.rows.take(sample))):
        raise InputError(
            f"the collection was embedded with another model: name that one with --model, {_OR_REPLACE}"
        )
    stored_at = {text: at for at, text in enumerate(stored.rows.texts)}
    vectors = stored.vectors[[stored_at.get(text, 0) for text in rows.texts]]
    if new := [at for at, text in enumerate(rows.texts) if text not in stored_at]:
        vectors[new] = embed(rows.take(new))
    return vectors, len(new)


def _is_another_model(stored: StoredCollection, positions: list[int], ours: Matrix) -> bool:
    """No store records its model, so compare `ours` with the vectors of the stored rows at `positions`."""
    if ours.shape[1] != stored.vectors.shape[1]:
        return True
    canaries = stored.rows.take(positions)
    test, again = ModelTest(canaries, stored.metric), replace(canaries, vectors=ours)
    test.see(Batch(again, row_hashes(again)))
    return test.result().other_model


def _under_stored_ids(corpus: Corpus, stored: Rows) -> Rows:
    """The corpus's rows, each under the id that its text already has in the store.

    Ids that only count passages or records would otherwise all shift at an insertion, and every row be rewritten.
    """
    rows, by_file = corpus.rows, corpus.ids_from == "files"

    def contents(some: Rows) -> list[tuple[str, str]]:
        sources = [_source(metadata) if by_file else "" for metadata in some.metadata]
        return list(zip(sources, some.texts, strict=True))

    wanted, held = contents(rows), dict(zip(stored.ids, contents(stored), strict=True))
    # A text that has not moved keeps its id.
    ids = {at: id_ for at, id_ in enumerate(rows.ids) if held.get(id_) == wanted[at]}
    # So does one that has. Equal texts take their ids in order.
    free_ids: dict[tuple[str, str], list[str]] = defaultdict(list)
    for id_ in sorted(held.keys() - set(ids.values()), key=lambda id_: (len(id_), id_), reverse=True):
        free_ids[held[id_]].append(id_)
    for at, content in enumerate(wanted):
        if at not in ids and free_ids.get(content):
            ids[at] = free_ids[content].pop()
    # A new text gets the id of its position, or else the lowest number that is free.
    taken = set(ids.values())
    ids |= {at: id_ for at, id_ in enumerate(rows.ids) if at not in ids and id_ not in taken}
    taken = set(ids.values())
    numbers: dict[str, Iterator[int]] = defaultdict(lambda: count(1))
    for at, (source, _) in enumerate(wanted):
        if at not in ids:
            candidates = (f"{source}#{number}" if by_file else str(number) for number in numbers[source])
            ids[at] = next(id_ for id_ in candidates if id_ not in taken)
    return replace(rows, ids=[ids[at] for at in range(len(rows))])


def _content_hashes(rows: Rows) -> list[int]:
    """Row hashes of ids, texts and metadata alone. A store may give 1.0 back for 1, and keys in any order."""

    def number(text: str) -> float:
        return int(value) if (value := float(text)).is_integer() else value

    metadata = [
        json.loads(json.dumps(each), parse_float=number, object_pairs_hook=lambda pairs: dict(sorted(pairs)))
        for each in rows.metadata
    ]
    return row_hashes(Rows(rows.ids, rows.texts, metadata, None))


def _source(metadata: dict[str, Any]) -> str:
    return str(metadata.get("source", ""))


def _all_but(positions: Container[int], total: int) -> list[int]:
    return [at for at in range(total) if at not in positions]


def _evenly_spaced(items: Sequence[int], most: int) -> list[int]:
    return list(items[:: math.ceil(len(items) / most) or 1])
