"""A collection behind a `QdrantClient` that the application has open."""

from collections.abc import Callable, Iterator
from typing import Any

from queryveil.stores.frameworks.base import FrameworkStore, Record
from queryveil.stores.metrics import known_metric
from queryveil.types import Metric

_PAGE = 256
_METRICS: dict[Metric, str] = {"cosine": "Cosine", "dot": "Dot", "l2": "Euclid"}


def adapt(client: Any, collection: str, vector_name: str, read: Callable[[Any], Record]) -> FrameworkStore:
    """`read` gives a point's text and metadata."""

    def dense(each: Any) -> Any:
        return each.get(vector_name, each.get("")) if isinstance(each, dict) else each

    def scan() -> Iterator[Record]:
        offset = None
        while True:
            points, offset = client.scroll(collection, limit=_PAGE, offset=offset, with_vectors=True)
            yield from ({"id": point.id, "vector": dense(point.vector)} | read(point) for point in points)
            if offset is None:
                return

    def metric() -> Metric:
        settings = dense(client.get_collection(collection).config.params.vectors)
        return "cosine" if settings is None else known_metric(settings.distance.value, _METRICS)

    server = [client.init_options.get(name) for name in ("location", "url", "host", "port", "prefix", "path")]
    return FrameworkStore(
        place=("qdrant", *server, collection),
        place_is_sure=":memory:" not in server,
        in_memory=":memory:" in server,
        null_fails=True,
        find_metric=metric,
        scan=scan,
        count=lambda: client.count(collection, exact=True).count,
    )
