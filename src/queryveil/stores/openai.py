"""An OpenAI vector store. The URL holds its id; the key and the address are the client's usual settings."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from queryveil.errors import StoreError, require
from queryveil.stores.faults import QuotaSpent, TransientStoreError, error_class
from queryveil.stores.pushdown import Dialect
from queryveil.stores.reader import StoreTarget, TextReader, passage_id, passages
from queryveil.types import CoverText, Rows

openai = require("openai", "openai", "An OpenAI vector store")
require("httpcore", "openai", "An OpenAI vector store")

T = TypeVar("T")


class Reader(TextReader):
    max_rows = 50

    def __init__(self, target: StoreTarget) -> None:
        from queryveil.stores.timeouts import time_whole_replies

        super().__init__(target)
        if not (key := target.address.key):
            raise StoreError("OPENAI_API_KEY is not set")
        self._id = target.address.parts.netloc
        self._client = openai.OpenAI(api_key=key, timeout=target.timeout, max_retries=0)
        target.on_close(self._client.close)
        time_whole_replies(self._client._client)
        where, _ = Dialect[Any](
            equal=lambda name, values: _group(
                "or", [{"type": "eq", "key": name, "value": each} for each in values]
            ),
            compare=lambda name, sign, number: {"type": sign[1:], "key": name, "value": number},
            all_of=partial(_group, "and"),
            any_of=partial(_group, "or"),
        ).translate(target.settings)
        self._where = {"filters": where} if where else {}

    def count(self) -> None:
        """It counts files and not passages. Asking shows that the store is there."""
        _ask(lambda: self._client.vector_stores.retrieve(self._id))

    def search_text(self, cover: CoverText, limit: int) -> Rows:
        page = _ask(
            lambda: self._client.vector_stores.search(
                self._id, query=cover.text, max_num_results=limit, rewrite_query=False, **self._where
            )
        )
        return passages(map(_passage, page.data))


def _group(kind: str, filters: list[Any]) -> dict[str, Any]:
    return {"type": kind, "filters": filters}


def _passage(found: Any) -> tuple[str, str, dict[str, Any]]:
    text = "\n".join(part.text for part in found.content)
    metadata = {"file_id": found.file_id, "filename": found.filename, **(found.attributes or {})}
    return passage_id(found.file_id, text), text, metadata


def _ask(request: Callable[[], T]) -> T:
    try:
        return request()
    except openai.InternalServerError as error:
        raise TransientStoreError(str(error)) from None
    except openai.RateLimitError as error:
        if error_class(error) is QuotaSpent:
            raise QuotaSpent("the account has no credit left") from None
        raise
