"""LangChain: a retriever that keeps the query on this machine, and any `VectorStore` as a `Store`."""

import warnings
from collections.abc import Mapping
from typing import Any

from queryveil.client import Client
from queryveil.core.cache import digest
from queryveil.errors import InputError, QueryveilWarning, StoreError, require
from queryveil.types import Metric, Vector

require("langchain_core", "langchain", "the LangChain integration")

from langchain_core.callbacks import AsyncCallbackManagerForRetrieverRun, CallbackManagerForRetrieverRun
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables.config import run_in_executor
from langchain_core.tracers import LangChainTracer
from langchain_core.vectorstores import VectorStore
from pydantic import ConfigDict

__all__ = ["LangChainStore", "QueryveilRetriever"]


class QueryveilRetriever(BaseRetriever):
    """Searches through `client`. `k`, `rank` and `where` are `Client.search`'s; `invoke` can replace each.

    A document has the row's id, text and metadata, and its score as the metadata `queryveil_score`.
    """

    # LangChain's default drops an unknown argument, and a dropped `filter=` would return forbidden rows.
    model_config = ConfigDict(extra="forbid")

    client: Client
    k: int = 4
    rank: str = "hybrid"
    where: dict[str, Any] | None = None

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, **overrides: Any
    ) -> list[Document]:
        options: dict[str, Any] = {"k": self.k, "rank": self.rank, "where": self.where}
        overrides.pop("verbose", None)  # LangChain's own argument, which it passes on
        if unknown := sorted(overrides.keys() - options.keys()):
            raise InputError(f"the retriever takes k, rank and where, not {unknown[0]}")
        if any(isinstance(handler, LangChainTracer) for handler in run_manager.handlers):
            message = "LangSmith tracing is on, so LangChain uploads each query and its results to LangSmith"
            warnings.warn(message, QueryveilWarning, stacklevel=2)
        return [
            Document(hit.text, id=hit.id, metadata={**hit.metadata, "queryveil_score": hit.score})
            for hit in self.client.search(query, **options | overrides)
        ]

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: AsyncCallbackManagerForRetrieverRun, **overrides: Any
    ) -> list[Document]:
        return await run_in_executor(
            None, self._get_relevant_documents, query, run_manager=run_manager.get_sync(), **overrides
        )


class LangChainStore:
    """A LangChain `VectorStore` as a `Store`, for `fit` and `Client.open`.

    Only `similarity_search_by_vector` is ever called: a text search may send the text itself, or have a
    remote model embed it. `max_rows` is the most rows that the store returns for one search, if known.
    """

    def __init__(
        self, vector_store: VectorStore, *, metric: Metric = "cosine", max_rows: int | None = None
    ) -> None:
        if not callable(getattr(vector_store, "similarity_search_by_vector", None)):
            raise InputError(f"expected a LangChain VectorStore, not {type(vector_store).__name__}")
        self._vector_store = vector_store
        self.metric = metric
        self.max_rows = max_rows

    def search(self, vector: Vector, limit: int, /) -> list[Mapping[str, Any]]:
        try:
            documents = self._vector_store.similarity_search_by_vector(vector.tolist(), k=limit)
        except NotImplementedError:
            name = type(self._vector_store).__name__
            raise StoreError(
                f"{name} cannot search by vector, and a search by text would reveal it"
            ) from None
        return [{"id": _id(each), "text": each.page_content, "metadata": each.metadata} for each in documents]


def _id(document: Document) -> str:
    """The same id for a row in every reply, also from a store that leaves `Document.id` empty."""
    metadata = document.metadata
    for id_ in (document.id, metadata.get("_id"), metadata.get("pk")):  # Qdrant's and Milvus's own keys
        if id_ is not None:
            return str(id_)
    # Some stores add the distance to the metadata, and that differs from search to search.
    stable = sorted((key, value) for key, value in metadata.items() if not isinstance(value, float))
    return digest(document.page_content, stable)
