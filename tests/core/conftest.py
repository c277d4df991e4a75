import pytest


@pytest.fixture(scope="session")
def tiny_store(tiny_model, sample):
    """The demo corpus under the tiny model, for tests that fit often."""
    from dataclasses import replace

    from queryveil.encoders import Encoder
    from queryveil.stores.snapshot import Snapshot

    return Snapshot(replace(sample.rows, vectors=Encoder.load(tiny_model).encode(sample.rows.texts)))
