"""Requests to one Pinecone index, over its REST API.

The maker's client is not used, since LangChain and LlamaIndex each hold it to older releases with other APIs.
"""

import os
from collections.abc import Iterator
from functools import partial
from typing import Any
from urllib.parse import quote

import numpy as np

from queryveil.errors import StoreError, require
from queryveil.stores.backoff import with_backoff
from queryveil.stores.base import DEFAULT_COLLECTION
from queryveil.stores.metrics import known_metric
from queryveil.stores.reader import batched
from queryveil.stores.urls import Address
from queryveil.types import Metric

httpx = require("httpx", "pinecone", "A Pinecone store")

Record = dict[str, Any]  # `id`, and any of `values`, `metadata` and `score`

MAX_ID_CHARACTERS = 512
MAX_ROWS = 10_000  # of one query
PAGE = 100  # the most ids that can be listed at once, and the most rows that are sure to fit a reply
DEFAULT_NAMESPACES = ("", "__default__")  # its name in older and in newer versions of the API
_API_VERSION = "2026-10"
_METRICS: dict[Metric, str] = {"cosine": "cosine", "dot": "dotproduct", "l2": "euclidean"}
_IDS_IN_A_URL = 4000  # characters


class PineconeApi:
    """`query` and `ask` send once. The methods that list or fetch rows wait out a throttle."""

    def __init__(self, address: Address, timeout: float) -> None:
        from queryveil.stores.timeouts import time_whole_replies

        if not address.key:
            raise StoreError("PINECONE_API_KEY is not set")
        self._client = httpx.Client(
            base_url=_url(os.environ.get("PINECONE_CONTROLLER_HOST") or "api.pinecone.io"),
            headers={"Api-Key": address.key, "X-Pinecone-Api-Version": _API_VERSION},
            timeout=timeout,
        )
        time_whole_replies(self._client)
        try:
            described = self._describe(address.parts.netloc)
            vectors = _vector_field(described["schema"]["fields"])
            self.metric = known_metric(vectors["metric"], _METRICS)
        except BaseException:
            self.close()
            raise
        self.dimension: int = vectors["dimension"]
        self.is_serverless = (described.get("deployment") or {}).get("deployment_type") != "pod"
        self._client.base_url = _url(described["host"])

    def ask(self, method: str, path: str, **fields: Any) -> Any:
        """`fields` go in the URL or in the body, as the `method` has it. One that is None or "" is left out."""
        given = {name: value for name, value in fields.items() if value not in (None, "")}
        reply = self._client.request(method, path, **{"params" if method == "GET" else "json": given})
        if not reply.is_success:
            raise httpx.HTTPStatusError(
                f"{reply.status_code}: {reply.text}", request=reply.request, response=reply
            )
        return reply.json()

    def namespaces(self) -> dict[str, int]:
        """Rows by namespace."""
        listed = self.ask("POST", "describe_index_stats").get("namespaces", {})
        return {name: each.get("vectorCount", 0) for name, each in listed.items()}

    def resolve(self, collection: str) -> str | None:
        """The namespace of that name. The default collection is otherwise the default namespace."""
        present = self.namespaces()
        wanted = [collection]
        if collection in (DEFAULT_COLLECTION, *DEFAULT_NAMESPACES):
            wanted += DEFAULT_NAMESPACES
        return next((name for name in wanted if present.get(name)), None)

    def query(
        self,
        namespace: str,
        vector: list[float],
        rows: int,
        where: object,
        *,
        values: bool,
        metadata: bool = True,
    ) -> list[Record]:
        parts = {"includeValues": values, "includeMetadata": metadata}
        reply = self.ask(
            "POST", "query", namespace=namespace, vector=vector, topK=rows, filter=where, **parts
        )
        return list(reply.get("matches", []))

    def sample(self, namespace: str, directions: int, rows: int) -> list[dict[str, Any]]:
        """The metadata of rows near fixed random vectors."""
        probes = np.random.default_rng(0).normal(size=(directions, self.dimension)).tolist()
        return [
            metadata_of(each)
            for probe in probes
            for each in self.query(namespace, probe, rows, None, values=False)
        ]

    def ids(self, namespace: str) -> Iterator[list[str]]:
        for page in self._pages("GET", "vectors/list", namespace=namespace):
            yield [each["id"] for each in page.get("vectors", [])]

    def fetch(self, namespace: str, ids: list[str]) -> Iterator[list[Record]]:
        for some in batched(ids, max(1, min(PAGE, _IDS_IN_A_URL // max(map(len, ids), default=1)))):
            found = with_backoff(partial(self.ask, "GET", "vectors/fetch", ids=some, namespace=namespace))
            yield [record for _, record in sorted(found.get("vectors", {}).items())]

    def fetch_passing(self, namespace: str, where: object) -> Iterator[list[Record]]:
        for page in self._pages("POST", "vectors/fetch_by_metadata", filter=where, namespace=namespace):
            yield list(page.get("vectors", {}).values())

    def close(self) -> None:
        self._client.close()

    def _describe(self, index: str) -> Any:
        try:
            return self.ask("GET", f"indexes/{quote(index, safe='')}")
        except httpx.HTTPStatusError as error:
            if error.response.status_code != 404:
                raise
        raise StoreError("there is no such index: create it in Pinecone first")

    def _pages(self, method: str, path: str, **fields: Any) -> Iterator[Any]:
        token = None
        while True:
            yield (
                page := with_backoff(
                    partial(self.ask, method, path, limit=PAGE, paginationToken=token, **fields)
                )
            )
            if not (token := (page.get("pagination") or {}).get("next")):
                return


def metadata_of(record: Record) -> dict[str, Any]:
    return record.get("metadata") or {}


def _url(host: str) -> str:
    return host if "://" in host else f"https://{host}"


def _vector_field(fields: dict[str, Any]) -> Any:
    """Only an index of dense vectors, the user's or Pinecone's own, serves `query`, `fetch` and `list`."""
    own = (each for each in fields.values() if each.get("type") == "semantic_text")
    found: dict[str, Any] = fields.get("_values") or next(own, {})
    if found.get("dimension"):
        return found
    kind = (
        "a sparse index"
        if found or "_sparse_values" in fields
        else "a document index (one made with schema=)"
    )
    raise StoreError(f"this is {kind}; queryveil reads only a vector index, made with dimension= and metric=")
