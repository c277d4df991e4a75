"""What a sync writes and moves, and what a copy of part of a store holds."""

import random
import shutil
import time
from dataclasses import replace
from statistics import median
from types import SimpleNamespace
from urllib.parse import urlsplit

import queryveil
from benchmarks.speed.bench import exact_top, megabytes, milliseconds, share
from queryveil import Client
from queryveil.copy.folder import copier_for
from queryveil.copy.segments.directory import size_of
from queryveil.core.similarity import unit
from queryveil.modes import load_profile
from queryveil.pipeline.saving import sweep_copies
from queryveil.snapshot import Snapshot
from queryveil.snapshot.manifest import row_hashes
from queryveil.types import Rows

_SYNCS = 1000
_CHANGES = [
    "INSERT INTO rows (id, text, metadata, embedding) "
    "SELECT 'new:' || id, 'New. ' || text, metadata, embedding FROM rows WHERE id = ANY(%s)",
    "UPDATE rows SET text = text || ' Edited.' WHERE id = ANY(%s)",
    "DELETE FROM rows WHERE id = ANY(%s)",
]


def _emptied(bench, name):
    shutil.rmtree(folder := bench.options.out / name, ignore_errors=True)
    return folder


def _files(folder):
    return {
        path: (path.stat().st_size, path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()
    }


def _written_since(before, folder):
    return sum(
        size for path, (size, changed) in _files(folder).items() if before.get(path) != (size, changed)
    )


def _change_rows(folder, rows):
    """Each change adds, edits or removes a row. Returns the rows that are left, and the bytes that each wrote.

    They go straight to the copy's writer: to read the store a thousand times would measure nothing more.
    """
    profile, written = load_profile(folder), []
    copier, gone, new = copier_for(profile, profile.directory.open().coding), set(), []
    for step, at in enumerate(random.Random(0).sample(range(len(rows)), _SYNCS)):
        old, row, before = copier.directory.open(), rows.take([at]), _files(folder)
        adds, edits = step % 3 == 0, step % 3 == 1
        ids = [f"new:{row.ids[0]}"] if adds else row.ids
        coming = [replace(row, ids=ids, texts=[f"{row.texts[0]} Edited."])] if adds or edits else []
        delta = SimpleNamespace(
            new_rows=[(each, row_hashes(each)) for each in coming].__iter__,
            outdated=set() if adds else set(row_hashes(row)),
            reading=SimpleNamespace(began=time.time()),
        )
        copier.write(delta, old)
        written.append(_written_since(before, folder))
        sweep_copies(folder)
        gone, new = gone if adds else gone | {at}, new + coming
    return Rows.join([rows.take(at for at in range(len(rows)) if at not in gone), *new]), written


def small_syncs(bench):
    synced, fresh = shutil.copytree(bench.copy, _emptied(bench, "synced")), _emptied(bench, "fresh")
    rows, before = (
        replace(bench.rows, texts=[f"{bench.rows.texts[0]} Edited.", *bench.rows.texts[1:]]),
        _files(synced),
    )
    assert queryveil.sync(synced, Snapshot(rows)).changed == 1
    first = _written_since(before, synced)
    rows, written = _change_rows(synced, rows)
    queryveil.fit(Snapshot(rows), out=fresh, precision=bench.encoder.precision)
    one, other = Client.open(synced), Client.open(fresh)
    times = milliseconds({"synced": one.search, "fresh": other.search}, bench.timed)
    pairs = zip(one.search_many(bench.texts), other.search_many(bench.texts), strict=True)
    return {
        "bytes": [first, median(written), max(written)],
        "whole": size_of(bench.copy / "copy"),
        "size": size_of(synced / "copy") / size_of(fresh / "copy"),
        "time": times["synced"] / times["fresh"],
        "same": [sum(a == b for a, b in pairs), len(bench.texts)],
    }


def on_the_wire(bench):
    """Megabytes both ways: of a fit, and of a sync after 1% of the rows have changed."""
    from tests.servers import Postgres, running
    from tests.stores.proxy import Proxy

    folder = _emptied(bench, "wire")
    with running(Postgres) as server, Proxy(port := urlsplit(server.url).port) as proxy:
        server.sql("CREATE EXTENSION vector")
        queryveil.index(bench.rows, server.url, collection="rows")
        queryveil.fit(server.url.replace(f":{port}", f":{proxy.port}"), out=folder, collection="rows")
        first, proxy.received = proxy.received + len(proxy.take()), 0
        chosen = random.Random(0).sample(bench.rows.ids, len(bench.rows) // 100)
        for third, statement in enumerate(_CHANGES):
            server.sql(statement, [chosen[third::3]])
        queryveil.sync(folder)
        return [first / 1e6, (proxy.received + len(proxy.take())) / 1e6]


def part(bench):
    """Of 60% of the whole copy's size: its rows, and its share of the exact top 10 on the subject and off it."""
    folder, size = _emptied(bench, "part"), int(0.6e6 * megabytes(bench.copy))
    queryveil.fit(Snapshot(bench.rows), out=folder, keep=size, texts=bench.options.texts)
    held = {id_ for id_, _ in load_profile(folder).directory.open().row_hashes()}
    by_subject = {True: [], False: []}
    for id_, rows in zip(
        bench.judged.queries, exact_top(bench.queries, [unit(bench.rows.vectors)]), strict=True
    ):
        by_subject[id_.startswith(bench.options.subject)].append([bench.rows.ids[row] for row in rows])
    return [len(held) / len(bench.rows), *(share(some, [held] * len(some)) for some in by_subject.values())]
