"""What a writing tool keeps beside the user's metadata: LlamaIndex's node, and our own packed values."""

import copy
import json
from typing import Any

PACKED = "queryveil_packed"
"""JSON text with the metadata that a store cannot hold as it is."""
NODE_FIELD = "_node_content"
"""LlamaIndex's whole node, as JSON text."""
CARRIED = "_queryveil"
"""The key in a row's metadata for what is not the user's. It is plain JSON, and no hit shows it.

`node` is a LlamaIndex node less its text and vector, and with only the names of its metadata; `node_type` is
its class. `unread` names the fields that could not be parsed.
"""

_NODE_BOOKKEEPING = (NODE_FIELD, "_node_type", "doc_id", "document_id", "ref_doc_id")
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
        node = _parsed(metadata[NODE_FIELD])
        shown = {name: value for name, value in metadata.items() if name not in _NODE_BOOKKEEPING}
        own = (node or {}).get("metadata") or {}
        if node is None or not isinstance(own, dict):
            return shown | unread(NODE_FIELD)
        outline = {name: value for name, value in node.items() if name not in _HELD_ELSEWHERE}
        carried = {"node": outline | {"metadata": list(own)}, "node_type": metadata.get("_node_type")}
        return shown | own | {CARRIED: carried}
    if PACKED in metadata:
        packed = _parsed(metadata.pop(PACKED))
        metadata |= unread(PACKED) if packed is None else packed
    return metadata


def node_text(content: object) -> str:
    """The text in a `NODE_FIELD`, or "" if it has none."""
    node = _parsed(content) or {}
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
    try:
        return list(json.loads("[" + ",".join([each or "null" for each in documents]) + "]"))
    except (ValueError, RecursionError):
        if len(documents) == 1:
            return [unread(name)]
        return [value for each in documents for value in parse_column(name, [each])]


def _parsed(content: object) -> dict[str, Any] | None:
    try:
        value = json.loads(content) if isinstance(content, str) else content
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
