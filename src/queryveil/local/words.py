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

    def best(self, terms: Sequence[str], count: int, allowed: Mask | None) -> Indices:
        """The `count` best of the `allowed` rows that hold any of `terms`."""
        if allowed is None:
            return self._search(self._any(terms), count)[0]
        some = np.flatnonzero(allowed)
        if len(some) ** 2 <= count * len(allowed):  # naming the few is quicker than passing over the many
            return self._search(self._among(terms, some), count)[0]
        limit = 2 * count * len(allowed) // len(some)
        while True:
            rows, _ = self._search(self._any(terms), limit)
            kept = np.flatnonzero(allowed[rows])[:count]
            if len(kept) == count or len(rows) < limit:
                return rows[kept]
            limit *= 8

    def scores(self, terms: Sequence[str], rows: Indices) -> Vector:
        """A score for each of `rows`, which are sorted."""
        scores = np.zeros(len(rows), dtype=np.float32)
        found, their_scores = self._search(self._among(terms, rows), len(rows))
        scores[rows.searchsorted(found)] = their_scores
        return scores

    def _any(self, terms: Sequence[str]) -> Query:
        each = [Query.term_query(self._schema, "terms", term, "freq") for term in terms]
        return Query.boolean_query([(Occur.Should, query) for query in each])

    def _among(self, terms: Sequence[str], rows: Indices) -> Query:
        named = Query.const_score_query(Query.term_set_query(self._schema, "row", rows.tolist()), 0)
        return Query.boolean_query([(Occur.Must, named), (Occur.Must, self._any(terms))])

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
