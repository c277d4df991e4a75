"""One search as the JSON object that `search --json` prints and `POST /search` answers with."""

import json
from collections.abc import Iterable, Sequence

from queryveil.types import Hit


def results_json(query: str, hits: Iterable[Hit], warnings: Sequence[str] = ()) -> str:
    """One line of ASCII. A store's dates become strings, and its NaN, which JSON lacks, becomes null."""
    results = {"query": query, "hits": [vars(hit) for hit in hits]} | (
        {"warnings": warnings} if warnings else {}
    )
    try:
        return json.dumps(results, default=str, allow_nan=False)
    except ValueError:
        return json.dumps(json.loads(json.dumps(results, default=str), parse_constant=lambda _: None))
