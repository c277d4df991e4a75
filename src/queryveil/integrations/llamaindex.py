"""LlamaIndex: a retriever that keeps the query on this machine."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from typing import Any

from queryveil.client import Client
from queryveil.errors import require
from queryveil.stores.nodes import for_hit, tidy
from queryveil.types import Hit
from queryveil.withholding import secrets_for_each

require("llama_index.core", "llamaindex", "the LlamaIndex integration")

from llama_index.core.callbacks import CallbackManager
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import BaseNode, NodeWithScore, QueryBundle, TextNode
from llama_index.core.vector_stores.utils import metadata_dict_to_node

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
            NodeWithScore(node=_node(hit), score=hit.score)
            for hit in self._client.search(
                query, self._k, rank=self._rank, where=self._where, secrets=self._secrets
            )
        ]

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return await asyncio.to_thread(self._retrieve, query_bundle)


def _node(hit: Hit) -> BaseNode:
    """The node as LlamaIndex stored it, if it did. That says which metadata an LLM may see."""
    metadata = hit.metadata
    if not hasattr(metadata, "carried"):  # a store of the user's own gives its rows as they are
        metadata = for_hit(tidy(dict(metadata)))
    carried = getattr(metadata, "carried", None)
    if carried is None:
        return TextNode(id_=hit.id, text=hit.text, metadata=metadata)
    try:
        own = {name: metadata[name] for name in carried["node"]["metadata"] if name in metadata}
        content = json.dumps({"id_": hit.id} | carried["node"] | {"metadata": own})
        return metadata_dict_to_node({"_node_content": content, "_node_type": carried["node_type"]}, hit.text)
    except (KeyError, TypeError, ValueError):
        # The node is damaged, so there is no telling what it kept from the LLM.
        hidden = {
            "excluded_llm_metadata_keys": list(metadata),
            "excluded_embed_metadata_keys": list(metadata),
        }
        return TextNode.model_validate({"id_": hit.id, "text": hit.text, "metadata": metadata} | hidden)
