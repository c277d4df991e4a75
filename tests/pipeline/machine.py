"""A state machine that drives a model store and a real profile, as a database is tested.

After each step, the copy holds what the store held at the last sync that succeeded, or else refuses to answer.
It may refuse only when it has expired, and a sync may fail only when the step gave it a reason to. Segments are
kept small, so that syncs split and merge them, and the profile is encrypted under changing keys, or under none.
"""

import os
import shutil
import signal
import sys
import tempfile
import warnings
from collections import Counter
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import queryveil
from queryveil import Client, ProfileError, QueryveilWarning, StoreError
from queryveil.copy.segments.directory import Directory
from queryveil.copy.segments.merging import PURGE_SECONDS
from queryveil.models.encoders import Encoder
from queryveil.profile import storage
from queryveil.stores.faults import StoreThrottle

MAX_AGE, MOST_ROWS, SEGMENT_ROWS = 86_400, 90, 32
KEYS = [None, "1f" * 32, "2e" * 32]
WORDS = ["gout", "asthma", "fever", "insulin", "statin", "rash", "cough", "dose", "heart", "kidney", "lung"]
TENANTS = ["acme", "globex", 7, 2**53, 2**53 + 1]
KINDS = {
    "scan": ["scan"],
    "scan and search": ["scan", "search"],
    "scan and count": ["scan", "count"],
    "scan and get": ["scan", "get"],
    "versions": ["scan", "count", "get", "versions"],
    "search": ["search"],
}
places, tenants = st.integers(0, 10**6), st.sampled_from(TENANTS)
texts = st.lists(st.sampled_from(WORDS), min_size=1, max_size=4).map(" ".join)


class ModelStore:
    """A list of rows, with the faults of a real store. `offering` gives only some of its methods."""

    def __init__(self, encoder):
        self.encoder, self.rows, self.asked, self._numbers = encoder, [], 0, count()
        self.heal()

    def heal(self):
        self.cut_at, self.cuts, self.cut_loudly, self.throttles, self.meanwhile = None, 0, False, 0, None

    def row(self, text, tenant, id_=None):
        number = next(self._numbers)
        text = f"{text} {number}"
        vector = self.encoder.encode([text], "document")[0]
        metadata = {"tenant": tenant}
        return {
            "id": id_ or f"r{number}",
            "text": text,
            "metadata": metadata,
            "vector": vector,
            "version": str(number),
        }

    def move(self, place, tenant):
        self.rows[place] = self.rows[place] | {
            "metadata": {"tenant": tenant},
            "version": f"{self.rows[place]['text']} {tenant}",
        }

    def offering(self, names):
        return type("Store", (), {name: staticmethod(getattr(self, name)) for name in names})()

    def scan(self):
        yield from self._listing(list(self.rows))

    def versions(self):
        yield from self._listing([(row["id"], row["version"]) for row in self.rows])
        if self.meanwhile:  # between the listing and the download
            self.meanwhile, edit = None, self.meanwhile
            edit()

    def count(self):
        self._request()
        return len(self.rows)

    def get(self, ids):
        self._request()
        return [row for row in self.rows if row["id"] in ids]

    def search(self, vector, limit):
        self._request()
        rows = usable(self.rows)
        return sorted(rows, key=lambda row: -row["vector"] @ vector / np.linalg.norm(row["vector"]))[:limit]

    def _listing(self, items):
        self._request()
        if not self.cuts:
            yield from items
            return
        self.cuts -= 1
        yield from items[: self.cut_at]
        if self.cut_loudly:
            raise RuntimeError("the cursor was lost")

    def _request(self):
        self.asked += 1
        if self.throttles:
            self.throttles -= 1
            throttle = StoreThrottle("slow down")
            throttle.seconds = 0.001
            raise throttle


def usable(rows):
    return [row for row in rows if row["vector"] is not None]


def contents(rows):
    return Counter((row["id"], row["text"], row["metadata"]["tenant"]) for row in usable(rows))


def machine_for(model, scratch, tally):
    """The machine's class. `tally` counts its steps and their outcomes."""
    encoder = Encoder.load(model)

    def new_store():
        store = ModelStore(encoder)
        store.rows = [store.row(WORDS[n % len(WORDS)], TENANTS[n % len(TENANTS)]) for n in range(24)]
        return store

    class CopyMachine(RuleBasedStateMachine):
        @initialize(kind=st.sampled_from(list(KINDS)), key=st.sampled_from(KEYS))
        def fit(self, kind, key):
            self.kind, self.store, self.offset = kind, new_store(), 0.0
            self.offered = self.store.offering(KINDS[kind])
            if not (scratch / kind).exists():
                queryveil.fit(self.offered, model, scratch / kind, precision="float32")
            self.folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory(dir=scratch))) / "profile"
            shutil.copytree(scratch / kind, self.folder)
            if key:
                queryveil.change_key(self.folder, key)
            self.open(key)
            for module in ("writing", "merging"):
                self.stack.enter_context(
                    mock.patch(f"queryveil.copy.segments.{module}.MOST_ROWS", SEGMENT_ROWS)
                )
            # The clock stands still between steps, from the moment at which the profile was fitted.
            self.now = self.synced = self.client.synced
            self.stack.enter_context(mock.patch("time.time", lambda: self.now))
            self.expected = contents(self.store.rows)

        def __init__(self):
            super().__init__()
            self.stack = ExitStack()
            self.stack.enter_context(warnings.catch_warnings(action="ignore", category=QueryveilWarning))

        def open(self, key):
            self.key = key
            self.client = self.stack.enter_context(Client.open(self.folder, store=self.offered, key=key))

        def generation(self):
            settings, parts = storage.read(self.folder, only=(), key=self.key)
            return Directory(self.folder, parts["copy"].settings["name"], settings["key"]).open()

        def teardown(self):
            self.stack.close()

        def has_rows(self):
            return bool(self.store.rows)

        def has_room(self):
            return len(self.store.rows) < MOST_ROWS - 12

        @precondition(has_room)
        @rule(text=texts, tenant=tenants, place=places, many=st.sampled_from([1, 1, 12]))
        def add(self, text, tenant, place, many):
            at = place % (len(self.store.rows) + 1)
            self.store.rows[at:at] = [self.store.row(text, tenant) for _ in range(many)]

        @precondition(has_rows)
        @rule(place=places, text=texts)
        def edit(self, place, text):
            old = self.store.rows[at := place % len(self.store.rows)]
            self.store.rows[at] = self.store.row(text, old["metadata"]["tenant"], old["id"])

        @precondition(has_rows)
        @rule(place=places)
        def delete(self, place):
            del self.store.rows[place % len(self.store.rows)]

        # A search cannot show a second row with the same id.
        @precondition(lambda self: self.has_rows() and self.has_room() and self.kind != "search")
        @rule(place=places, text=texts, tenant=tenants)
        def repeat_an_id(self, place, text, tenant):
            self.store.rows.insert(
                0, self.store.row(text, tenant, self.store.rows[place % len(self.store.rows)]["id"])
            )

        @precondition(has_rows)
        @rule(place=places, tenant=tenants)
        def change_metadata(self, place, tenant):
            self.store.move(place % len(self.store.rows), tenant)

        @rule(left=st.sampled_from([0, 3, 10]))
        def truncate(self, left):
            del self.store.rows[left:]

        @precondition(has_rows)
        @rule(place=places, step=st.sampled_from([1, 2, 9]))
        def lose_vectors(self, place, step):
            """Such rows leave the copy as deleted ones do. The store has them back after the sync."""
            rows, start = self.store.rows, place % len(self.store.rows)
            if start and self.kind != "search":
                lost = [row | {"vector": None, "version": "none"} for row in rows[start::step]]
                self.store.rows = rows.copy()
                self.store.rows[start::step] = lost
                self._sync()
                self.store.rows = rows

        @rule(hours=st.sampled_from([0.5, 11, 25, 15 * 24]))
        def move_the_clock(self, hours):
            self.now += 3600 * hours

        @rule(key=st.sampled_from(KEYS))
        def change_the_key(self, key):
            queryveil.change_key(self.folder, key, key=self.key)
            if key != self.key:
                with pytest.raises(ProfileError, match=r"key|encrypt"):
                    self.client.search("gout")
                self.open(key)
                tally["keys changed"] += 1

        @rule(force=st.booleans(), rebuild=st.sampled_from([False, False, False, True]))
        def sync(self, force, rebuild):
            self._sync(force=force, rebuild=rebuild)

        @rule(times=st.integers(1, 2))
        def sync_throttled(self, times):
            self.store.throttles = times
            self._sync()

        @precondition(lambda self: self.has_rows() and self.kind != "search")
        @rule(place=places, lasting=st.booleans(), loudly=st.booleans(), force=st.booleans())
        def sync_cut_short(self, place, lasting, loudly, force):
            store = self.store
            store.cut_at, store.cut_loudly = place % len(store.rows), loudly
            # Nothing can tell a lasting cut from a deletion, on a store that has only a scan.
            store.cuts = 10 if lasting and self.kind != "scan" else 1
            given, hidden = store.rows[: store.cut_at], store.rows[store.cut_at :]
            # Nor, with no count, can anything show a row that is new to the copy and that no search turns up.
            held = Counter(id_ for id_, _, _ in self.expected.elements())
            lacking = held - Counter(row["id"] for row in given)
            unseen = "count" not in KINDS[self.kind] and not any(row["id"] in lacking for row in hidden)
            if (
                "search" in KINDS[self.kind]
                and lasting
                and {r["id"] for r in hidden} <= {r["id"] for r in given}
            ):
                store.heal()  # and a search drops a second row with the same id
            self._sync(force=force, may_fail=True, also=contents(given) if unseen else None)

        @precondition(lambda self: self.has_rows() and self.kind == "versions")
        @rule(place=places, tenant=tenants)
        def sync_beside_an_edit_that_is_then_undone(self, place, tenant):
            store, at = self.store, place % len(self.store.rows)
            store.move(at, "initech")
            before = contents(store.rows)
            store.meanwhile = lambda: store.move(at, tenant)
            self._sync(also=before)
            store.move(at, "initech")

        @rule(step=st.integers(1, 60), rebuild=st.booleans())
        def sync_killed(self, step, rebuild):
            """By SIGKILL, at one of its changes to the disk."""
            self.now += 1
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                child = os.fork()
            if not child:
                steps = count(1)

                def die(event, arguments):
                    changes = event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.chmod")
                    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
                    if (changes or writes) and next(steps) == step:
                        os.kill(os.getpid(), signal.SIGKILL)

                signal.alarm(60)
                sys.addaudithook(die)
                try:
                    queryveil.sync(
                        self.folder,
                        self.offered,
                        force=True,
                        rebuild=rebuild,
                        key=self.key,
                    )
                    os._exit(0)
                finally:
                    os._exit(1)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            assert status in (0, -signal.SIGKILL)
            tally["syncs killed"] += status != 0
            with Client.open(self.folder, key=self.key) as other:
                assert other.synced in (self.now, self.synced) and (status or other.synced == self.now)
                if other.synced == self.now:
                    self.expected, self.synced = contents(self.store.rows), self.now

        @rule(scope=tenants, where=st.none() | st.lists(tenants, min_size=1, max_size=2))
        def search_under_a_scope(self, scope, where):
            wanted = Counter(
                {
                    row: n
                    for row, n in self.expected.items()
                    if row[2] == scope and scope in (where or [scope])
                }
            )
            try:
                served = self._served(self.client.scoped({"tenant": scope}), where and {"tenant": where})
            except queryveil.InputError:  # a filter of a type that no row has is refused by name
                assert not wanted
                return
            assert served in (wanted, None)

        @invariant()
        def equals_the_store_as_of_the_last_sync_or_refuses(self):
            tally["steps"] += 1
            assert self._served(self.client) in (self.expected, None)

        def _served(self, client, where=None):
            asked = self.store.asked
            if self.now - self.synced > MAX_AGE:
                with pytest.raises(ProfileError, match="queryveil sync"):
                    client.search("gout", where=where)
                tally["searches refused"] += 1
                served = None
            else:
                hits = client.search("gout dose", 100, where=where)
                served = Counter((hit.id, hit.text, hit.metadata["tenant"]) for hit in hits)
            assert self.store.asked == asked
            return served

        def _sync(self, *, force=False, rebuild=False, may_fail=False, also=None):
            """`also` is another state that the copy may rightly be left in."""
            self.now += 1
            held = Counter(id_ for id_, _, _ in self.expected.elements())
            leaving = held - Counter(row["id"] for row in usable(self.store.rows))
            too_many, before = 2 * leaving.total() > held.total() and not force, self.generation().commit
            try:
                queryveil.sync(self.folder, self.offered, force=force, rebuild=rebuild, key=self.key)
            except StoreError as error:
                assert may_fail or (too_many and "--force" in str(error))
                tally["syncs refused"] += 1
            else:
                assert not too_many
                tally["syncs done"] += 1
                self._check_segments(before, rebuild)
                self.expected, self.synced = contents(self.store.rows), self.now
                if also is not None and self._served(self.client) == also:
                    self.expected = also
            finally:
                self.store.heal()

        def _check_segments(self, before, rebuild):
            """Deleted rows neither pile up nor stay past their time, and no file is left that no commit lists."""
            after = self.generation()
            entries = after.commit.entries
            assert len(after) >= 7 / 8 * len(after.live)
            assert all(self.now - (entry.deleted_since or self.now) < PURGE_SECONDS for entry in entries)
            assert {path.name for path in self.folder.glob("copy/*.segment")} == after.commit.files()
            merged = {entry.file for entry in before.entries} - {entry.file for entry in entries}
            tally["merges"] += bool(merged and entries and not rebuild)
            tally["syncs that left several segments"] += len(entries) > 1
            tally["syncs under a key"] += self.key is not None

    return CopyMachine
