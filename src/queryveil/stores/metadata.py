"""Separating the user's metadata from what a tool stored beside it: LlamaIndex's node, or the values `index` packed."""

import copy
import json
from contextlib import suppress
from decimal import Decimal
from typing import Any

from queryveil.core.filters.schema import SOURCE_FIELDS

PACKED = "queryveil_packed"
"""JSON text with the metadata that a store cannot hold as it is."""
NODE_FIELD = "_node_content"
"""LlamaIndex's whole node, as JSON text."""
CARRIED = "_queryveil"
"""The key in a row's metadata for what is not the user's. It is plain JSON, and no hit shows it.

`node` is a LlamaIndex node less its text and vector, and with only the names of its metadata; `node_type` is
its class. `unread` names the fields that could not be parsed, which makes the row unusable.
"""

_NODE_BOOKKEEPING = (NODE_FIELD, "_node_type", *SOURCE_FIELDS)
_TAKEN = (*_NODE_BOOKKEEPING, "id", "text", "embedding")  # names that a row's own fields may have
_FIXED = {str, int, float, bool, type(None)}
_HELD_ELSEWHERE = ("text", "text_resource", "embedding")


class HitMetadata(dict[str, Any]):
    """A hit's metadata, whose `carried` is there for the LlamaIndex retriever and shows nowhere else."""

    carried: dict[str, Any]


def for_hit(metadata: dict[str, Any]) -> dict[str, Any]:
    """A copy of a row's metadata that the caller may change."""
    shown = {name: each if type(each) in _FIXED else copy.deepcopy(each) for name, each in metadata.items()}
    if not isinstance(shown.get(CARRIED), dict):
        return shown
    kept = HitMetadata(shown)
    kept.carried = kept.pop(CARRIED)
    return kept


def tidy(metadata: dict[str, Any]) -> dict[str, Any]:
    """The metadata that the user gave, with what the writing tool added moved under `CARRIED`."""
    if NODE_FIELD in metadata:
        node = parse_object(metadata[NODE_FIELD])
        shown = {name: value for name, value in metadata.items() if name not in _NODE_BOOKKEEPING}
        own = (node or {}).get("metadata") or {}
        if node is None or not isinstance(own, dict):
            return shown | unread(NODE_FIELD)
        outline = {name: value for name, value in node.items() if name not in _HELD_ELSEWHERE}
        carried = {"node": outline | {"metadata": list(own)}, "node_type": metadata.get("_node_type")}
        return {CARRIED: carried} | _with_node(shown, own, "_node_type" in metadata)
    if PACKED in metadata:
        packed = parse_object(metadata.pop(PACKED))
        return metadata | unread(PACKED) if packed is None else packed | metadata
    return metadata


def _with_node(fields: dict[str, Any], own: dict[str, Any], is_copied: bool) -> dict[str, Any]:
    """A row's `fields`, which the store's own filter reads, and what only its node's `own` metadata can say.

    LlamaIndex copies each key into a field. So a field that differs, or is missing, has been edited since.
    """
    merged = dict(fields)
    for name, value in own.items():
        if name in fields:
            # Pinecone makes 1 into 1.0, and Chroma null into "".
            is_same = fields[name] == ("" if value is None else value)
            merged[name] = value if is_same and not isinstance(fields[name], bool) else fields[name]
        elif not is_copied or value is None or name in _TAKEN:
            merged[name] = value
    return merged


def node_text(content: object) -> str:
    """The text in a `NODE_FIELD`, or "" if it has none."""
    node = parse_object(content) or {}
    resource = node.get("text_resource")
    return str(node.get("text") or (isinstance(resource, dict) and resource.get("text")) or "")


def unread(field: str) -> dict[str, Any]:
    """Metadata that marks its row as having a `field` that could not be parsed."""
    return {CARRIED: {"unread": [field]}}


def has_unread(metadata: dict[str, Any]) -> bool:
    carried = metadata.get(CARRIED)
    return isinstance(carried, dict) and "unread" in carried


def parse_column(name: str, documents: list[str]) -> list[Any]:
    """A column of JSON texts, where "" is null. One that Python cannot parse spoils no other."""
    with suppress(ValueError, RecursionError):
        values = json.loads(
            "[" + ",".join([each or "null" for each in documents]) + "]", parse_float=exact_number
        )
        if len(values) == len(documents):  # a text such as "1,2" gives more
            return list(values)
    if len(documents) == 1:
        return [unread(name)]
    return [value for each in documents for value in parse_column(name, [each])]


def exact_number(digits: str) -> float | int | str:
    """A decimal number as a float, unless it is so large that its neighbours would be the same float.

    Such a number is most often an id. It becomes an integer, or stays text if it is not whole.
    """
    number = float(digits)
    if not 2**53 <= abs(number) < 1e40:
        return number
    exact = Decimal(digits)
    return int(exact) if exact == int(exact) else digits


def parse_object(content: object) -> dict[str, Any] | None:
    """`content` if it is an object, or the object that it is the JSON text of."""
    try:
        value = json.loads(content, parse_float=exact_number) if isinstance(content, str | bytes) else content
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
