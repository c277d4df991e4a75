"""LlamaIndex: a retriever that keeps the query on this machine."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from queryveil.client import Client
from queryveil.errors import require
from queryveil.withholding import secrets_for_each

require("llama_index.core", "llamaindex", "the LlamaIndex integration")

from llama_index.core.callbacks import CallbackManager
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, QueryBundle, TextNode

__all__ = ["QueryveilRetriever"]


class QueryveilRetriever(BaseRetriever):
    """Searches through `client`. `k`, `rank`, `where` and `secrets` are `Client.search`'s.

    The profile's encoder embeds the query; `Settings.embed_model`, which may be remote, is never called.
    """

    def __init__(
        self,
        client: Client,
        *,
        k: int = 4,
        rank: str = "hybrid",
        where: Mapping[str, Any] | None = None,
        secrets: Sequence[str] | None = None,
        callback_manager: CallbackManager | None = None,
    ) -> None:
        super().__init__(callback_manager=callback_manager)
        self._client, self._k, self._rank, self._where = client, k, rank, where
        (self._secrets,) = secrets_for_each(secrets, 1)

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        # Text comes first: another retriever may have left its own model's vector in the bundle.
        query = " ".join(query_bundle.embedding_strs) or query_bundle.embedding or ""
        return [
            NodeWithScore(node=TextNode(id_=hit.id, text=hit.text, metadata=hit.metadata), score=hit.score)
            for hit in self._client.search(
                query, self._k, rank=self._rank, where=self._where, secrets=self._secrets
            )
        ]

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return await asyncio.to_thread(self._retrieve, query_bundle)
