"""Reading a LanceDB table."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa

from queryveil.stores.detection import SAMPLE_ROWS, choose_text_field, choose_vector_field, dotted
from queryveil.stores.lance.columns import Columns
from queryveil.stores.lance.opening import is_folder, open_table, own_metric, table_names
from queryveil.stores.layouts import Layout, metadata_field, no_collection
from queryveil.stores.metadata import NODE_FIELD
from queryveil.stores.metrics import choose_metric
from queryveil.stores.reader import StoreReader, StoreTarget
from queryveil.types import Rows, Vector

_SCAN_BATCH = 4096
_SCAN_PAGE, _FILTERED_PAGE = 4 * _SCAN_BATCH, 25 * _SCAN_BATCH


class Reader(StoreReader):
    _layout: Layout

    def __init__(self, target: StoreTarget) -> None:
        address, settings, timeout = target.address, target.settings, target.timeout
        table = open_table(address, settings.collection, timeout)
        if table is None:
            raise no_collection(table_names(address, timeout))
        self._table, self._open_again = table, partial(open_table, address, settings.collection, timeout)
        self._version = table.version if is_folder(address) else None
        # What is read ahead of a bucket is paid for. Under a filter, each page reads the filter's columns again.
        self._page = _FILTERED_PAGE if settings.filter else _SCAN_PAGE if is_folder(address) else _SCAN_BATCH
        self._timeout = timedelta(seconds=timeout)
        self._columns = columns = Columns(table.schema, settings.id_fields)
        self._vector = choose_vector_field(settings.vector_field, columns.vectors)
        self.dimension = columns.vectors[self._vector]
        metadata = metadata_field(columns.objects, settings.layout_version, settings.metadata_field)
        self._where, _ = columns.where(settings, metadata, None)

        recorded = own_metric(table)
        given = settings.text_field or ("text" if recorded else None)
        sample = [] if given in columns.strings else self._sample()
        text = choose_text_field(given, columns.strings, sample, by_name=settings.layout_version == 1)
        self._where, self.filters_exactly = columns.where(settings, metadata, dotted(text.path))
        ids = columns.id or "the row's place in the table, as there is no column named id"
        self._layout = Layout(ids, text, self._vector, metadata, left_out=columns.left_out)

        index = next((each for each in table.list_indices() if each.columns == [self._vector]), None)
        stats = index and table.index_stats(index.name)
        told: Any = recorded or (stats and stats.distance_type)
        self.metric = settings.metric or choose_metric([told] if told else [], target.metric, "l2")
        self._index_type = stats.index_type if stats and stats.distance_type == self.metric else None
        # A filter thins out every partition, so more of them must be read.
        self._thinning = table.count_rows() / max(1, self.count()) if self._index_type and self._where else 1

    def count(self) -> int:
        return int(self._table.count_rows(self._where))

    def search(self, vector: Vector, limit: int) -> Rows:
        query = self._table.search(vector, vector_column_name=self._vector).distance_type(self.metric)
        if self._index_type is None:
            query = query.bypass_vector_index()
        else:
            # The default probes only as many partitions as fill the limit, which misses near rows.
            query = query.nprobes(round(max(32, limit / 16) * self._thinning)).ef(max(128, 4 * limit))
            if not self._index_type.endswith("FLAT"):
                query = query.refine_factor(4)  # compressed vectors only shortlist
        return self._rows(self._narrow(query, "_distance").limit(limit).to_arrow(timeout=self._timeout))

    def scan(self) -> Iterator[Rows]:
        return map(self._rows, self._batches([self._vector, *self._columns.selected]))

    def listing(self) -> Iterator[Rows] | None:
        if self._columns.among([]) is None:
            return None
        text = self._layout.text.path
        wanted = [name for name in self._columns.selected if (name,) != text or name == NODE_FIELD]
        return (
            self._layout.rows(found[self._columns.id].to_pylist(), self._columns.records(found), None)
            for found in self._batches(wanted)
        )

    def get(self, ids: Sequence[str]) -> Rows | None:
        if (among := self._columns.among(ids)) is None:
            return None
        query = self._narrow(self._table.search()).where(" AND ".join(filter(None, [among, self._where])))
        return self._rows(query.limit(None).to_arrow(timeout=self._timeout))

    def found(self) -> dict[str, Any]:
        return super().found() | {"id_fields": list(filter(None, [self._columns.id]))}

    def is_current(self) -> bool:
        return self._version is None or bool(self._table.version == self._version)

    def _batches(self, columns: list[str]) -> Iterator[Any]:
        """A page at a time, of one version: LanceDB reads ahead as far as a query goes, and holds it all."""
        if (table := self._open_again()) is None:
            raise no_collection([])
        table.checkout(table.version)
        for start in count(0, self._page):
            read, page = 0, self._narrow(table.search()).select(columns).offset(start).limit(self._page)
            for batch in page.to_batches(_SCAN_BATCH):
                read += batch.num_rows
                yield pa.Table.from_batches([batch])
            if read < self._page:
                return

    def _sample(self) -> list[dict[str, Any]]:
        query = self._narrow(self._table.search()).limit(SAMPLE_ROWS)
        return self._columns.records(query.to_arrow(timeout=self._timeout))

    def _narrow(self, query: Any, *more: str) -> Any:
        query = query.select([self._vector, *self._columns.selected, *more]).with_row_id(not self._columns.id)
        return query.where(self._where, prefilter=True) if self._where else query

    def _rows(self, found: Any) -> Rows:
        column = found[self._vector].combine_chunks()
        vectors = column.flatten().to_numpy(zero_copy_only=False).reshape(-1, self.dimension)
        if column.null_count:  # which `flatten` leaves out
            present, vectors = vectors, np.full((len(column), vectors.shape[1]), np.nan, np.float32)
            vectors[column.is_valid().to_numpy(zero_copy_only=False)] = present
        ids = found[self._columns.id or "_rowid"].to_pylist()
        return self._layout.rows(ids, self._columns.records(found), vectors)
