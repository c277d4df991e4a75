"""Where queryveil, LangChain, LlamaIndex and others put a row's text, vector and metadata."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from queryveil.errors import StoreError
from queryveil.types import Rows

MARK = "queryveil"
"""Labels a collection that `index` made, and so may replace."""
PACKED = "queryveil_packed"
"""JSON text with the metadata that a flat store cannot hold."""
ID_FIELD = "queryveil_id"
"""A row's own id, in a store that accepts only some ids."""

NODE_FIELD = "_node_content"  # LlamaIndex's whole node, as JSON text
METADATA_FIELDS = ("metadata", "cmetadata", "metadata_", "langchain_metadata")
_TEXT_FIELDS = ("text", "page_content", "document", "content", "chunk_text", "chunk", "body", NODE_FIELD)
_NODE_BOOKKEEPING = (NODE_FIELD, "_node_type", "doc_id", "document_id", "ref_doc_id")


def retired_name(collection: str) -> str:
    """Where a collection's old rows are for the moment in which `index` swaps names."""
    return f"{collection}_{MARK}_old"


def choose_vector_field(given: str | None, names: Collection[str]) -> str:
    """The only vector there is, unless one is asked for: another might be in another model's space."""
    if given is None and len(names) == 1:
        return next(iter(names))
    return _checked("vector", given, names)


def choose_text_field(given: str | None, names: Collection[str]) -> str:
    if given is None:
        given = next((name for name in _TEXT_FIELDS if name in names), None)
    if given is None and len(names) == 1:
        return next(iter(names))
    return _checked("text", given, names)


def _checked(role: str, given: str | None, names: Collection[str]) -> str:
    if not names:
        raise StoreError(f"the collection has no {role} field")
    if given is None:
        raise StoreError(f"the {role} could be in any of {_listed(names)}: choose one with --{role}-field")
    if given not in names:
        raise StoreError(f"the collection has no {role} field {given!r}, only {_listed(names)}")
    return given


def no_collection(names: Iterable[str]) -> StoreError:
    found = _listed(names)
    hint = f"--collection can be {found}" if found else "the store shows none"
    return StoreError(f"there is no such collection; {hint}")


def _listed(names: Iterable[str], most: int = 8) -> str:
    ordered = sorted(names)
    return ", ".join(map(repr, ordered[:most])) + (", …" if len(ordered) > most else "")


def sampled_text_field(given: str | None, samples: Sequence[Mapping[str, Any]]) -> str:
    """The text field of a store with no schema, from some of its rows."""
    if not samples:
        return given or _TEXT_FIELDS[0]
    if given is None and any(_node_text(row) for row in samples):
        return NODE_FIELD  # any other field with a text's name is the node's metadata
    names = {name for row in samples for name, value in row.items() if isinstance(value, str)}
    return choose_text_field(given, names)


def _node_text(fields: Mapping[str, Any]) -> str:
    node = json.loads(fields.get(NODE_FIELD) or "{}")
    return str(node.get("text") or (node.get("text_resource") or {}).get("text") or "")


def tidy(metadata: dict[str, Any]) -> dict[str, Any]:
    """The metadata that the user gave, without what the writing tool added to it."""
    if NODE_FIELD in metadata:
        own = json.loads(metadata[NODE_FIELD]).get("metadata") or {}
        return {name: value for name, value in metadata.items() if name not in _NODE_BOOKKEEPING} | own
    if PACKED in metadata:
        metadata.update(json.loads(metadata.pop(PACKED)))
    return metadata


def to_rows(
    ids: Iterable[object], records: Iterable[Mapping[str, Any]], vectors: Sequence[Any] | Any, text_field: str
) -> Rows:
    """Rows from each one's id, stored fields and vector."""
    names, texts, metadata = [], [], []
    for id_, record in zip(ids, records, strict=True):
        fields = dict(record)
        names.append(str(fields.pop(ID_FIELD, id_)))
        if text_field == NODE_FIELD:
            texts.append(_node_text(fields))
        else:
            texts.append(str(fields.pop(text_field, None) or ""))
        nested = next(
            (name for name in METADATA_FIELDS if isinstance(fields.get(name, 0), dict | None)), None
        )
        inner = fields.pop(nested) if nested else None
        metadata.append(tidy(fields | (inner or {})))
    matrix = np.asarray(vectors, dtype=np.float32).reshape(len(names), -1 if names else 0)
    return Rows(names, texts, metadata, matrix)
