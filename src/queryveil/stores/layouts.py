"""Where a collection keeps each row's id, text, metadata and vector, whichever tool wrote it."""

import hashlib
import json
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from queryveil.errors import StoreError
from queryveil.stores.detection import FieldPath, TextChoice, listed
from queryveil.stores.metadata import NODE_FIELD, PACKED, has_unread, node_text, parse_object, tidy, unread
from queryveil.stores.normalise import as_matrix, as_text
from queryveil.types import Rows, Vector

MARKER = "queryveil"
"""Labels a collection that `index` made, and so may replace."""
ID_FIELD = "queryveil_id"
"""A row's own id, in a store that accepts only some ids."""
MADE_ID = "row:"
"""Starts the id of a row that has none. The rest is a digest of the row."""
UUID = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}")  # as stores spell one

METADATA_FIELDS = ("metadata", "cmetadata", "metadata_", "langchain_metadata")
_LATER_METADATA_FIELDS = ("meta", "vmetadata", "payload")  # Haystack, Open WebUI and mem0
ANY_METADATA_FIELD = METADATA_FIELDS + _LATER_METADATA_FIELDS
_RESERVED = ("text", ID_FIELD, PACKED, NODE_FIELD, *METADATA_FIELDS)
_OBJECT = re.compile(r'\s*\{\s*"')
_HAYSTACK_FIELDS = ("blob", "blob_meta", "blob_mime_type", "dataframe", "score", "sparse_embedding")


@dataclass(frozen=True)
class Layout:
    """A record is a row's stored fields, by name. Those that are not its id or text become its metadata."""

    id: str  # in words, for the user
    text: TextChoice
    vector: str  # "" where a row has only one, which has no name
    metadata: str | None  # the field whose keys are metadata in their own right
    id_field: str = ID_FIELD  # where a record has it, it stands in for the store's id
    has_ids: bool = True  # False where each row is named by a digest of it
    left_out: tuple[str, ...] = ()  # fields whose values metadata cannot hold
    filter_refusal: str | None = None  # the server's error, if it would not apply the filter

    def rows(self, ids: Iterable[object], records: Iterable[dict[str, Any]], vectors: Any) -> Rows:
        """Uses up `records`. `vectors` is an array, a list with None for a row that has none, or None."""
        pairs = list(zip(ids, records, strict=True))
        if isinstance(vectors, list):
            vectors = as_matrix(vectors)
        matrix = None if vectors is None else np.asarray(vectors, np.float32)
        if matrix is not None:
            matrix = matrix.reshape(len(pairs), matrix.shape[-1])
        # A store with no schema may have rows of several tools.
        nests = [*filter(None, [self.metadata]), *METADATA_FIELDS]
        names, texts, metadata = [], [], []
        for place, (id_, fields) in enumerate(pairs):
            id_ = fields.pop(self.id_field, id_)
            names.append(
                made_id(fields, None if matrix is None else matrix[place]) if id_ is None else str(id_)
            )
            texts.append(_take_text(fields, self.text.path))
            if self.metadata == "meta":
                fields = {k: v for k, v in fields.items() if v is not None or k not in _HAYSTACK_FIELDS}
            metadata.append(tidy(_lifted(fields, nests)))
        return Rows(names, texts, metadata, matrix)


def metadata_field(objects: Collection[str], version: int, saved: str | None = None) -> str | None:
    """Which of the fields that hold JSON `objects` is the metadata, unless the settings have one `saved`."""
    if saved is not None:
        return saved or None
    names = ANY_METADATA_FIELD if version > 1 else METADATA_FIELDS
    return next((name for name in names if name in objects), None)


def made_id(record: object, vector: Vector | None = None) -> str:
    """The id of a row that has none."""
    try:
        content = json.dumps(record, default=str).encode()
    except (TypeError, ValueError, RecursionError):
        content = b""
    return MADE_ID + hashlib.sha256(content + (b"" if vector is None else vector.tobytes())).hexdigest()[:16]


def objects_in(sample: Sequence[Mapping[str, Any]]) -> set[str]:
    return {name for record in sample for name, value in record.items() if isinstance(value, dict)}


def is_plain(name: str, value: object) -> bool:
    """Whether a store with flat metadata holds this as it is. `index` packs the rest, where no filter sees it."""
    if not name[:1].isalnum() or name.startswith("chroma:") or name in _RESERVED:
        return False
    if isinstance(value, int | float):
        return abs(value) <= 2**53 if isinstance(value, int) else math.isfinite(value)
    return isinstance(value, str)


def retired_name(collection: str) -> str:
    """Where a collection's old rows are for the moment in which `index` swaps names."""
    return f"{collection}_{MARKER}_old"


def no_collection(names: Iterable[str]) -> StoreError:
    found = listed(names)
    hint = f"--collection can be {found}" if found else "the store shows none"
    return StoreError(f"there is no such collection; {hint}")


def _lifted(fields: dict[str, Any], nests: list[str]) -> dict[str, Any]:
    """`fields` with the keys of the first of `nests` that it has moved up beside them.

    A field wins over a key of its name, as it does in the store's own filter. That key stays in the nest.
    """
    for name in nests:
        inner = fields.get(name, False)
        if inner is None or isinstance(inner, dict):
            del fields[name]
            if not inner or not fields:
                return inner or fields
            if has_unread(inner):
                return fields | inner
            hidden = {key: value for key, value in inner.items() if fields.get(key, value) != value}
            return ({name: hidden} if hidden else {}) | inner | fields
    if (text := _json_text(fields)) is not None:  # the text stays too, for programs that parse it themselves
        inner = parse_object(fields[text])
        return fields | unread(text) if inner is None else inner | fields
    return fields


def has_json_text(sample: Iterable[Mapping[str, Any]]) -> bool:
    """Whether rows keep their metadata as JSON text, inside which no server can filter."""
    return any(map(_json_text, sample))


def _json_text(fields: Mapping[str, Any]) -> str | None:
    if PACKED in fields:
        return None  # `index` wrote it, and such a field is the user's own value
    texts = (name for name in ANY_METADATA_FIELD if isinstance(fields.get(name), str))
    return next((name for name in texts if _OBJECT.match(fields[name])), None)


def _take_text(fields: dict[str, Any], path: FieldPath) -> str:
    """Remove the text from `fields`, with any object that held nothing else."""
    name = path[0]
    if len(path) == 1:
        return node_text(fields.get(name)) if name == NODE_FIELD else as_text(fields.pop(name, None))
    if not isinstance(fields.get(name), dict):
        return ""
    text = _take_text(fields[name], path[1:])
    if not fields[name]:
        del fields[name]
    return text
