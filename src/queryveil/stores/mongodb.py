"""MongoDB. The URL names a database, and the collection is a collection or a view in it. It is only scanned."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from queryveil.errors import StoreError, require
from queryveil.stores.base import Costs, Scalar, StoreSettings
from queryveil.stores.detection import (
    SAMPLE_ROWS,
    choose_text_field,
    choose_vector_field,
    take_field,
    vector_fields,
)
from queryveil.stores.layouts import METADATA_FIELDS, Layout, metadata_field, no_collection, objects_in
from queryveil.stores.metadata import exact_number
from queryveil.stores.metrics import choose_metric, known_metric
from queryveil.stores.normalise import as_matrix
from queryveil.stores.pushdown import allowed_values
from queryveil.stores.reader import StoreReader, StoreTarget, batched
from queryveil.types import Metric, Rows

pymongo = require("pymongo", "mongodb", "A MongoDB store")
bson = require("bson", "mongodb", "A MongoDB store")

_METRICS: dict[Metric, str] = {"cosine": "cosine", "dot": "dotProduct", "l2": "euclidean"}
_BATCH = 500
_VECTOR_SUBTYPE = 9  # of binary data: a byte for the type of number, a byte of padding, then the numbers
_NUMBER_TYPES = {b"\x27": "<f4", b"\x03": "i1"}
_COMPARED_HERE = ["date", "binData", "decimal"]  # a row shows these in a form that the server would not match
_OTHER_ID_TYPES = ["object", "binData", "date", "double", "decimal", "bool", "null", "timestamp"]


class Reader(StoreReader):
    _layout: Layout
    searchable = False
    costs = Costs(batch=1, batch_rows=_BATCH)

    def __init__(self, target: StoreTarget) -> None:
        address, milliseconds = target.address, max(1, round(1000 * target.timeout))
        if not address.parts.path.strip("/"):
            raise StoreError("the URL must name a database, as in mongodb://HOST/DATABASE")
        self._client = pymongo.MongoClient(
            address.public,
            **address.login,
            serverSelectionTimeoutMS=milliseconds,
            connectTimeoutMS=milliseconds,
            socketTimeoutMS=milliseconds,
            # One odd value must not end a scan.
            unicode_decode_error_handler="replace",
            datetime_conversion="DATETIME_AUTO",
            uuidRepresentation="standard",
            tz_aware=True,
        )
        target.on_close(self._client.close)
        self._open(target.settings, target.metric)

    def count(self) -> int:
        return int(self._collection.count_documents(self._where))

    def ping(self) -> None:
        self._collection.find_one({}, ["_id"])

    def scan(self) -> Iterator[Rows]:
        return self._read(self._where, vectors=True)

    def listing(self) -> Iterator[Rows]:
        return self._read(self._where, vectors=False)

    def get(self, ids: Sequence[str]) -> Rows | None:
        """An id is the text of an `_id`, so each `_id` that has that text is asked for."""
        if not self._has_plain_ids:
            return None
        wanted = [{"$in": [each for id_ in some for each in _spelled(id_)]} for some in batched(ids, _BATCH)]
        tests = [{"$and": [self._where, {"_id": test}]} for test in [*wanted, {"$type": _OTHER_ID_TYPES}]]
        return Rows.join([rows for test in tests for rows in self._read(test, vectors=True)])

    def _open(self, settings: StoreSettings, fitted: Metric | None) -> None:
        database = self._client.get_default_database()
        names = database.list_collection_names(authorizedCollections=True)
        if settings.collection not in names:
            raise no_collection(name for name in names if not name.startswith("system."))
        self._collection = database[settings.collection]

        indexed = self._indexed_vectors()
        given = settings.vector_field or (next(iter(indexed)) if len(indexed) == 1 else None)
        sample = self._sample({given: {"$ne": None}} if given else {})
        if settings.vector_field and not sample and self._collection.find_one({}, ["_id"]):
            given = choose_vector_field(given, vector_fields(self._sample({})))  # raises, naming the others
        vector = given or choose_vector_field(None, vector_fields(sample))
        self.dimension = as_matrix([take_field(each, vector) for each in sample]).shape[1] or None
        self._has_plain_ids = all(isinstance(each["_id"], str | int | bson.ObjectId) for each in sample)
        self._others = [name for name in vector_fields(sample) if "." not in name]
        records = [{name: value for name, value in each.items() if name != "_id"} for each in sample]
        text = choose_text_field(settings.text_field, [], records, by_name=False)
        metadata = metadata_field(objects_in(records), settings.layout_version, settings.metadata_field)
        self._layout = Layout("_id", text, vector, metadata, left_out=tuple(self._others))

        told = [known_metric(indexed[vector], _METRICS)] if indexed.get(vector) else []
        self.metric = settings.metric or choose_metric(told, fitted, "cosine")
        tests = [self._test(*each) for each in allowed_values(settings.filter, 3).items()]
        self._where = {"$and": tests} if tests else {}

    def _indexed_vectors(self) -> dict[str, str]:
        """The similarity of each field that has a vector index, on a server that has those and shows them."""
        with suppress(pymongo.errors.OperationFailure):
            return {
                field["path"]: field.get("similarity", "")
                for index in self._collection.list_search_indexes()
                for field in index.get("latestDefinition", {}).get("fields", [])
                if field.get("type") == "vector"
            }
        return {}

    def _test(self, name: str, values: list[Scalar]) -> dict[str, Any]:
        """Passes every document whose row might have one of the `values`, wherever its metadata is."""
        nests = dict.fromkeys(filter(None, [self._layout.metadata, *METADATA_FIELDS]))
        paths = [name, *(f"{nest}.{name}" for nest in nests)]
        return {
            "$or": [
                *({path: {"$in": [each for value in values for each in _spelled(value)]}} for path in paths),
                *({path: {"$type": _COMPARED_HERE}} for path in paths),
                *({nest: {"$type": "string"}} for nest in nests),
            ]
        }

    def _sample(self, where: dict[str, Any]) -> list[dict[str, Any]]:
        return list(map(_plain, self._collection.find(where, limit=SAMPLE_ROWS)))

    def _read(self, where: dict[str, Any], *, vectors: bool) -> Iterator[Rows]:
        """In the order of `_id`, which never changes, so that no document moves behind the cursor."""
        hidden = dict.fromkeys([*self._others, *([] if vectors else [self._layout.vector])], False)
        with self._collection.find(where, hidden or None, sort=[("_id", 1)], batch_size=_BATCH) as cursor:
            while batch := list(map(_plain, islice(cursor, _BATCH))):
                ids = [each.pop("_id", None) for each in batch]
                found = [take_field(each, self._layout.vector) for each in batch]
                yield self._layout.rows(ids, batch, as_matrix(found, self.dimension) if vectors else None)


def _spelled(value: Scalar) -> list[object]:
    """`value`, and the values of other types that a row would show as that text."""
    forms: list[object] = [value]
    if isinstance(value, str) and bson.ObjectId.is_valid(value):
        forms.append(bson.ObjectId(value))
    if isinstance(value, str) and re.fullmatch("-?[0-9]{1,19}", value) and abs(int(value)) < 2**63:
        forms.append(int(value))
    return forms


def _plain(value: Any) -> Any:
    """Decimals and packed vectors as numbers. A list of floats, which is most of a document, is not gone through."""
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list):
        return value if value and type(value[0]) is float else list(map(_plain, value))
    if isinstance(value, bson.Decimal128):
        return exact_number(str(value))
    if isinstance(value, bson.Binary) and value.subtype == _VECTOR_SUBTYPE:
        with suppress(KeyError, ValueError):
            return np.frombuffer(value, _NUMBER_TYPES[value[:1]], offset=2).astype(float).tolist()
        return None
    return value
