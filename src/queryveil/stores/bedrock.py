"""A Bedrock knowledge base. The URL holds its id; region, credentials and endpoint are boto3's usual settings."""

import json
import os
import re
from functools import partial
from typing import Any

from queryveil.errors import StoreError, require
from queryveil.stores.base import Scalar, StoreSettings
from queryveil.stores.faults import StoreThrottle, TransientStoreError
from queryveil.stores.pushdown import Dialect
from queryveil.stores.reader import StoreTarget, TextReader, passage_id, passages
from queryveil.types import CoverText, Rows

boto3 = require("boto3", "bedrock", "A Bedrock knowledge base")
botocore = require("botocore", "bedrock", "A Bedrock knowledge base")

_MANAGED = "managedSearchConfiguration"
_GROUP = 5  # the most filters in an `andAll` or an `orAll`, of which one may be inside another
_COMPARISONS = {
    "$gt": "greaterThan",
    "$gte": "greaterThanOrEquals",
    "$lt": "lessThan",
    "$lte": "lessThanOrEquals",
}
_NO_LISTS = re.compile(r"(?=.*support)(?=.*(list_?contains|\bIN\b operat))", re.IGNORECASE)


class Reader(TextReader):
    max_rows = 100

    def __init__(self, target: StoreTarget) -> None:
        super().__init__(target)
        session = boto3.Session(region_name=os.environ.get("AWS_REGION") or None)
        if not session.region_name:
            raise StoreError("AWS_REGION is not set")
        config = botocore.config.Config(
            retries={"total_max_attempts": 1}, connect_timeout=target.timeout, read_timeout=target.timeout
        )
        self._client = session.client("bedrock-agent-runtime", config=config)
        target.on_close(self._client.close)
        self._client.meta.events.register("after-call.*.Retrieve", _keep_whole_reply)
        self._id, self._before_send = target.address.parts.netloc, target.before_send
        self._settings = target.settings
        self._kind, self._in_lists = "vectorSearchConfiguration", target.settings.layout_version >= 3

    def search_text(self, cover: CoverText, limit: int) -> Rows:
        """A long reply comes in pages. Whether there is another depends on the cover text alone."""
        page = self._retrieve(cover, limit)
        found = list(page["retrievalResults"])
        while page["retrievalResults"] and page.get("nextToken") and len(found) < limit:
            self._before_send()
            page = self._retrieve(cover, limit, nextToken=page["nextToken"])
            found += page["retrievalResults"]
        return passages(self._passage(each) for each in found[:limit] if each["content"].get("text"))

    def _retrieve(self, cover: CoverText, limit: int, **page: str) -> Any:
        """Only a refusal tells what kind a knowledge base is. The same text then goes again, in the right form."""
        kind, in_lists = self._kind, self._in_lists
        where = _where(self._settings, in_lists)
        try:
            return self._client.retrieve(
                knowledgeBaseId=self._id,
                retrievalQuery={"text": cover.text},
                retrievalConfiguration={
                    kind: {"numberOfResults": limit} | ({"filter": where} if where else {})
                },
                **page,
            )
        except botocore.exceptions.ParamValidationError as error:
            too_old = f'parameter in retrievalConfiguration: "{_MANAGED}"' in str(error)
            raise StoreError(
                "a managed knowledge base needs a newer boto3" if too_old else str(error)
            ) from None
        except botocore.exceptions.ClientError as error:
            status = error.response["ResponseMetadata"]["HTTPStatusCode"]
            if status == 400 and kind != _MANAGED and _MANAGED in str(error):
                self._kind = _MANAGED
            elif status == 400 and where and in_lists and _NO_LISTS.match(str(error)):
                self._in_lists = False
            else:
                # 424 is a failure of the vector database or the model behind the knowledge base.
                passing = TransientStoreError if status == 424 or status >= 500 else StoreError
                raise (StoreThrottle if status == 429 else passing)(str(error)) from None
        self._before_send()
        return self._retrieve(cover, limit, **page)

    def _passage(self, found: dict[str, Any]) -> tuple[str, str, dict[str, Any]]:
        text, location = found["content"]["text"], found.get("location") or {}
        places = [next(iter(place.values()), "") for place in location.values() if isinstance(place, dict)]
        given = [found.get("documentId")]  # which only some replies have
        names = places + given if self._settings.layout_version >= 3 else given + places
        document = next(filter(None, names), json.dumps(location))
        return passage_id(document, text), text, {"location": location, **(found.get("metadata") or {})}


def _keep_whole_reply(http_response: Any, parsed: dict[str, Any], **_: object) -> None:
    """botocore drops the fields that are newer than it is, and ids made of them would change with its version."""
    if http_response.status_code == 200:
        parsed.update(json.loads(http_response.content))


def _where(settings: StoreSettings, in_lists: bool) -> dict[str, Any] | None:
    def equal(name: str, values: list[Scalar]) -> dict[str, Any]:
        tests: list[dict[str, Any]] = [{"equals": {"key": name, "value": value}} for value in values]
        texts = [
            value for value in values if isinstance(value, str) and in_lists
        ]  # a list holds only strings
        if len(texts) == len(values) > 2:
            tests = [{"in": {"key": name, "value": values}}]
        return _joined("orAll", [*tests, *({"listContains": {"key": name, "value": each}} for each in texts)])

    clause, _ = Dialect[dict[str, Any]](
        equal=equal,
        compare=lambda name, operator, number: {_COMPARISONS[operator]: {"key": name, "value": number}},
        all_of=partial(_joined, "andAll"),
        any_of=partial(_joined, "orAll"),
    ).translate(settings)
    return clause and (_within_limits(clause, 2) if settings.layout_version >= 3 else clause)


def _joined(operator: str, clauses: list[dict[str, Any]]) -> dict[str, Any]:
    flat = [each for clause in clauses for each in clause.get(operator, [clause])]
    return {operator: flat} if len(flat) > 1 else flat[0]  # the service refuses a list of one


def _within_limits(clause: dict[str, Any], levels: int) -> dict[str, Any] | None:
    """As much of `clause` as fits in `levels` of groups. What is left out only widens it."""
    ((operator, parts),) = clause.items()
    if operator not in ("andAll", "orAll"):
        return clause
    if not levels:
        return None
    if operator == "orAll" and len(parts) > _GROUP:
        parts = [_joined(operator, parts[start : start + _GROUP]) for start in range(0, len(parts), _GROUP)]
    kept = list(filter(None, (_within_limits(part, levels - 1) for part in parts)))[:_GROUP]
    if not kept or (operator == "orAll" and len(kept) < len(parts)):
        return None
    return {operator: kept} if len(kept) > 1 else kept[0]
