import json
from pathlib import Path

import numpy as np
import pytest

from queryveil import Client
from queryveil.core.similarity import unit

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("folder", sorted(FIXTURES.glob("format-*")), ids=lambda folder: folder.name)
def test_every_format_sends_and_finds_what_it_did_when_written(folder):
    expected = json.loads((folder / "expected.json").read_text())
    queries = expected["queries"]
    assert len(expected["profiles"]) >= 4
    for name, then in expected["profiles"].items():
        with Client.open(folder / name, store=folder / "store") as client:
            cosines = np.sum(unit(client.protect(queries)) * unit(np.array(then["sent"])), axis=1)
            assert cosines.min() > 0.9995, name
            pages = client.search_many(queries, 3, rank=then["rank"])
            assert [[hit.id for hit in hits] for hits in pages] == then["hits"], name
