"""The copy's state machine, with the copy in PostgreSQL. `test_writing.py` kills its syncs."""

from collections import Counter
from itertools import count
from types import SimpleNamespace

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import initialize, run_state_machine_as_test

import queryveil
from queryveil.copy.cluster.engine import EVERYTHING
from queryveil.copy.segments.merging import PURGE_SECONDS
from queryveil.modes import load_profile
from tests.pipeline.machine import KEYS, KINDS, machine_for


def test_a_cluster_equals_its_store_as_of_the_last_sync_or_refuses(postgres, name, tiny_model, tmp_path):
    tally, numbers = Counter(), count()

    class InCluster(machine_for(tiny_model, tmp_path, tally)):
        sync_killed = None

        @initialize(kind=st.sampled_from(list(KINDS)), key=st.sampled_from(KEYS))
        def fit(self, kind, key):
            super().fit(kind, key)
            url = f"{postgres.url}?collection={name}_{next(numbers)}"
            queryveil.fit(self.offered, tiny_model, self.folder, keep_in=url, key=key, precision="float32")
            self.open(key)

        def generation(self):
            return SimpleNamespace(commit=None)

        def _check_segments(self, before, rebuild):
            """No removed row is left in the table, which is replaced in time."""
            kept = load_profile(self.folder, self.key).keeper.open()
            log, commit = kept.log, kept.commit
            assert log.cluster.engine.count(log.table(commit.table), [EVERYTHING]) == [commit.rows]
            assert self.now - (commit.deleted_since or self.now) < PURGE_SECONDS

    quick = settings(
        max_examples=5,
        stateful_step_count=20,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(InCluster, settings=quick)
    assert tally["syncs done"] and tally["steps"] > 40, tally
