"""One search as the JSON object that `search --json` prints and `POST /search` answers with."""

import json
from collections.abc import Iterable

from queryveil.types import Hit


def results_json(query: str, hits: Iterable[Hit]) -> str:
    """One line of ASCII. A store's dates become strings, and its NaN, which JSON lacks, becomes null."""
    loose = json.dumps({"query": query, "hits": [vars(hit) for hit in hits]}, default=str)
    return json.dumps(json.loads(loose, parse_constant=lambda _: None))
