"""`queryveil sync`."""

import json
import os
import signal
import threading
from dataclasses import asdict
from typing import Annotated, Any

import typer

from queryveil.cli.options import JsonOption, OtherCollectionOption, ProfileOption, StoreFromEnvironmentOption


def command(
    profile: ProfileOption,
    store: StoreFromEnvironmentOption = None,
    collection: OtherCollectionOption = None,
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Read every row again, and keep no trace of a removed one.")
    ] = False,
    every: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="Sync now and then this often, such as 15m, until stopped."),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Allow more than half the rows to be removed.")
    ] = False,
    new_anchors: Annotated[
        bool, typer.Option("--new-anchors", help="Train a new anchor table, which reveals new bits.")
    ] = False,
    as_json: JsonOption = False,
    timeout: Annotated[
        float | None, typer.Option(help="Seconds to wait for the store.", show_default="as for fit")
    ] = None,
) -> None:
    """Bring a profile up to date with its store. Open clients and running servers follow.

    With --every, the flags --rebuild, --force and --new-anchors hold for the first sync alone.
    """
    from queryveil.pipeline.scheduler import Scheduler, SyncJob, interval
    from queryveil.pipeline.sync import sync

    def tell(report: Any) -> None:
        print(json.dumps(asdict(report)) if as_json else report, flush=True)

    flags: dict[str, Any] = {"rebuild": rebuild, "force": force, "new_anchors": new_anchors}
    if every is None:
        tell(sync(profile, store, collection=collection, timeout=timeout, **flags))
        return
    job, seconds = SyncJob(profile, store, collection, timeout), interval("--every", every)
    job.prepare(seconds)

    def tick(stop: threading.Event) -> None:
        job.run(stop, tell, **flags)
        flags.clear()

    # As a container's first process, this would ignore SIGTERM without a handler. The handler exits at once, since
    # a sync is safe to cut off, and an exception that it raised could be swallowed.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    Scheduler(seconds, tick).run()
