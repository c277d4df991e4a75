"""Putting a corpus into a store: the only code that writes to one."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cache
from os import PathLike, fspath
from pathlib import Path
from typing import get_args

from numpy.typing import ArrayLike

from queryveil.core.limits import check_choice, check_vectors
from queryveil.core.progress import log
from queryveil.encoders import DEFAULT_MODEL, embed_public, load_embedder
from queryveil.encoders.window import document_fits
from queryveil.errors import InputError
from queryveil.indexing.vectors import read_vectors
from queryveil.readers.corpus import load_corpus
from queryveil.stores.base import DEFAULT_COLLECTION, DEFAULT_TIMEOUT, StoreSettings
from queryveil.stores.session import check_settings
from queryveil.stores.urls import parse_url
from queryveil.stores.writing import CollectionWriter, Contents
from queryveil.types import Metric, Rows

_WRITE_TIMEOUT = 120.0  # seconds for one batch; building an index is not timed


def index(
    corpus: str | PathLike[str] | Rows,
    store: str | PathLike[str],
    model: str | PathLike[str] | None = None,
    *,
    collection: str = DEFAULT_COLLECTION,
    vectors: str | PathLike[str] | ArrayLike | None = None,
    metric: Metric = "cosine",
    device: str = "cpu",
) -> int:
    """Make `collection` hold `corpus`, replacing what an earlier `index` put there. Returns the row count.

    `corpus` is a BEIR folder, a JSON Lines or CSV file, or a folder of documents. It is embedded
    with `model` (default all-MiniLM-L6-v2), unless `vectors` (a .npy file or an array, a row per document)
    is given; those must then have the dimension of `model`, if one is named.

    Raises `InputError` for an unusable corpus or vectors, and `StoreError` if the store cannot be written
    or another tool made the collection. Old rows survive a failure, except on Pinecone, which is
    overwritten in place.
    """
    check_choice("the metric", metric, get_args(Metric))
    name = fspath(model or DEFAULT_MODEL)
    window = cache(lambda: document_fits(name))  # so that a wrong path is told before any model is fetched
    fits = None if vectors is not None else lambda text: window()(text)
    rows = corpus if isinstance(corpus, Rows) else load_corpus(Path(corpus), fits).rows
    _check_rows(rows)
    matrix = rows.vectors if vectors is None else read_vectors(vectors, len(rows))
    with _writing(fspath(store), collection, DEFAULT_TIMEOUT):
        pass  # find a wrong URL or a foreign collection before the slow part

    if matrix is None:
        _count_cut(rows, window())
        matrix = embed_public(load_embedder(name, device), rows.texts, role="document")
    elif model is not None and (size := load_embedder(fspath(model)).dimension) != matrix.shape[1]:
        raise InputError(
            f"the vectors have {matrix.shape[1]} dimensions, but {model} makes {size}: "
            "name the model that made them, or leave --model out"
        )
    check_vectors(matrix, "a document's vector")
    with _writing(fspath(store), collection, _WRITE_TIMEOUT) as writer:
        writer.replace(Contents(rows, matrix, metric))
    return len(rows)


@contextmanager
def _writing(url: str, collection: str, timeout: float) -> Iterator[CollectionWriter]:
    check_settings(StoreSettings(url=url, collection=collection), timeout)
    address = parse_url(url)
    adapter = address.kind.load("writer")
    with (
        address.reporting(f"write {collection!r}"),
        closing(adapter.Writer(address, collection, timeout)) as writer,
    ):
        writer.refuse_foreign()
        yield writer


def _count_cut(rows: Rows, fits: Callable[[str], bool]) -> None:
    if cut := [id_ for id_, text in zip(rows.ids, rows.texts, strict=True) if not fits(text)]:
        log.warning(
            f"{len(cut):,} of {len(rows):,} records, such as {cut[0][:60]!r}, have more tokens than the model "
            "reads, so only their start is embedded: split them, or index them as files in a folder"
        )


def _check_rows(rows: Rows) -> None:
    if not len(rows):
        raise InputError("the corpus has no documents")
    id_, times = Counter(rows.ids).most_common(1)[0]
    if times > 1:
        raise InputError(f"{times} documents have the id {id_!r}")
    for row in zip(rows.ids, rows.texts, rows.metadata, strict=True):
        try:
            json.dumps(row, allow_nan=False, ensure_ascii=False).encode()
        except (TypeError, ValueError):
            raise InputError(
                f"document {row[0]!r} holds what no store can: NaN, infinity, or text that is not Unicode"
            ) from None
