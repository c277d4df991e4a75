"""BM25 over every row, in tantivy. The terms are our own, so words match as they do in a fetched row."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tantivy
from tantivy import Occur, Query

from queryveil.types import Indices, Mask, Vector

LOCKS = (".tantivy-meta.lock", ".tantivy-writer.lock")
_HEAP_BYTES = 300_000_000


@contextmanager
def writing_words(folder: Path) -> Iterator[Callable[[int, Sequence[str]], None]]:
    """Yields a function that takes a row's number and its terms."""
    schema = tantivy.SchemaBuilder()
    schema.add_text_field("terms", tokenizer_name="whitespace", index_option="freq")
    schema.add_integer_field("row", indexed=True, fast=True)
    folder.mkdir(mode=0o700)
    writer = tantivy.Index(schema.build(), str(folder)).writer(_HEAP_BYTES, num_threads=1)

    def add(row: int, terms: Sequence[str]) -> None:
        writer.add_document(tantivy.Document(terms=" ".join(terms), row=row))

    yield add
    writer.commit()
    writer.wait_merging_threads()


class WordSearch:
    def __init__(self, folder: Path) -> None:
        with _lockable(folder) as path:
            index = tantivy.Index.open(str(path))
            index.config_reader("manual")
            self._schema, self._searcher = index.schema, index.searcher()

    def scored(
        self, terms: Sequence[str], count: int, allowed: Mask | None, also: Indices
    ) -> tuple[Indices, Vector]:
        """The `count` best of the `allowed` rows and the rows `also`, in the rows' order, with their scores."""
        found = [self._best(terms, count, allowed)]
        rows = np.union1d(found[0][0], also)
        if len(found[0][0]) == count:  # otherwise no other row holds a term
            others = np.setdiff1d(also, found[0][0])
            found.append(self._search(self._among(terms, others), len(others)))
        scores = np.zeros(len(rows), dtype=np.float32)
        for some, their_scores in found:
            scores[rows.searchsorted(some)] = their_scores
        return rows, scores

    def _best(self, terms: Sequence[str], count: int, allowed: Mask | None) -> tuple[Indices, Vector]:
        if allowed is None:
            return self._search(self._any("terms", terms), count)
        some = np.flatnonzero(allowed)
        if len(some) ** 2 <= count * len(allowed):  # naming the few is quicker than passing over the many
            return self._search(self._among(terms, some), count)
        limit = 2 * count * len(allowed) // len(some)
        while True:
            rows, scores = self._search(self._any("terms", terms), limit)
            kept = np.flatnonzero(allowed[rows])[:count]
            if len(kept) == count or len(rows) < limit:
                return rows[kept], scores[kept]
            limit *= 8

    def _any(self, field: str, values: Sequence[object]) -> Query:
        each = [Query.term_query(self._schema, field, value, "freq") for value in values]
        return Query.boolean_query([(Occur.Should, query) for query in each])

    def _among(self, terms: Sequence[str], rows: Indices) -> Query:
        named = Query.const_score_query(
            self._any("row", rows.tolist()), 0
        )  # a term set is three times slower
        return Query.boolean_query([(Occur.Must, named), (Occur.Must, self._any("terms", terms))])

    def _search(self, query: Query, limit: int) -> tuple[Indices, Vector]:
        hits = self._searcher.search(query, max(1, limit), count=False).hits
        rows = self._searcher.fast_field_values("row", [address for _, address in hits])
        return np.array(rows, dtype=np.intp), np.array([score for score, _ in hits], dtype=np.float32)


@contextmanager
def _lockable(folder: Path) -> Iterator[Path]:
    """tantivy takes a lock in the folder even to read, so a read-only one is opened through links."""
    if os.access(folder, os.W_OK):
        yield folder
        return
    with TemporaryDirectory() as links:
        for file in folder.iterdir():
            if file.name not in LOCKS:
                Path(links, file.name).symlink_to(file.absolute())
        yield Path(links)
