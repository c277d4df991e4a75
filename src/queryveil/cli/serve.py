"""`queryveil serve`."""

import os
from contextlib import suppress
from typing import Annotated

import typer

from queryveil.cli.options import (
    LogOption,
    OtherCollectionOption,
    OtherStoreOption,
    ProfileOption,
    TimeoutOption,
)
from queryveil.core.limits import DEFAULT_CACHE_MEGABYTES, DEFAULT_CACHE_SECONDS
from queryveil.core.progress import disclose, say
from queryveil.errors import StoreError, require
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
    timeout: TimeoutOption = DEFAULT_TIMEOUT,
) -> None:
    """Answer POST /search over HTTP. Callers share a cache, so run one server per trust domain."""
    access = Access(host, os.environ.get(TOKEN_VARIABLE))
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
    ) as client:
        try:
            client._source.probe()  # refuses a bad URL now, not at the first search
        except StoreError as error:  # the store may only be starting later than this service
            disclose(f"warning: searches will fail until this is mended: {error}")
        with access.listen(port) as listener, suppress(KeyboardInterrupt):
            url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
            if not is_loopback(host):
                disclose("warning: queries and the token reach this address unencrypted; put TLS in front.")
            say(f"Listening on {url} (POST /search; the API is described at {url}/docs)")
            run(create_app(client, access), listener)
