"""`queryveil serve`."""

import os
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Annotated

import typer

from queryveil.cli.clock import syncing_every
from queryveil.cli.options import (
    LogOption,
    MaxAgeOption,
    OtherCollectionOption,
    OtherStoreOption,
    ProfileOption,
    TimeoutOption,
)
from queryveil.core.limits import DEFAULT_CACHE_MEGABYTES, DEFAULT_CACHE_SECONDS, MAX_SYNC_SECONDS
from queryveil.core.progress import disclose, say
from queryveil.errors import InputError, StoreError, require
from queryveil.server.access import TOKEN_VARIABLE, Access, is_loopback
from queryveil.stores.base import DEFAULT_TIMEOUT


def command(
    profile: ProfileOption,
    host: Annotated[
        str, typer.Option(help=f"The address to listen on. Any but loopback needs ${TOKEN_VARIABLE}.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="0 takes any free port.")] = 8765,
    store: OtherStoreOption = None,
    collection: OtherCollectionOption = None,
    cache_mb: Annotated[
        float, typer.Option(help="Megabytes of fetched rows to keep; 0 keeps none.")
    ] = DEFAULT_CACHE_MEGABYTES,
    cache_seconds: Annotated[
        float, typer.Option(help="How long to keep fetched rows.")
    ] = DEFAULT_CACHE_SECONDS,
    log: LogOption = None,
    sync_every: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Run `queryveil sync` now, and then this often.")
    ] = None,
    max_age: MaxAgeOption = None,
    timeout: TimeoutOption = DEFAULT_TIMEOUT,
) -> None:
    """Answer POST /search over HTTP. Callers share a cache, so run one server per trust domain."""
    access = Access(host, os.environ.get(TOKEN_VARIABLE))
    clock: AbstractContextManager[None] = nullcontext()
    if sync_every is not None:
        if not 0 < sync_every <= MAX_SYNC_SECONDS:
            raise InputError(f"--sync-every must be above 0 and at most {MAX_SYNC_SECONDS:,} seconds")
        flags = [
            f"--profile={profile}",
            f"--timeout={timeout}",
            *([f"--collection={collection}"] if collection else []),
        ]
        clock = syncing_every(sync_every, flags, store)
    for module in ("fastapi", "uvicorn"):
        require(module, "serve", "queryveil serve")
    from queryveil.client import Client
    from queryveil.server.app import create_app, run

    with Client.open(
        profile,
        store=store,
        collection=collection,
        timeout=timeout,
        cache_mb=cache_mb,
        cache_seconds=cache_seconds,
        log=log,
        max_age=max_age,
    ) as client:
        try:
            client._follower.now().source.probe()  # refuses a bad URL now, not at the first search
        except StoreError as error:  # the store may only be starting later than this service
            disclose(f"warning: searches will fail until this is mended: {error}")
        with access.listen(port) as listener, suppress(KeyboardInterrupt), clock:
            url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
            if not is_loopback(host):
                disclose("warning: queries and the token reach this address unencrypted; put TLS in front.")
            say(f"Listening on {url} (POST /search; the API is described at {url}/docs)")
            run(create_app(client, access), listener)
