"""`queryveil mcp`."""

from typing import Annotated

import typer

from queryveil.cli.options import MaxAgeOption, ProfileOption, StoreFromEnvironmentOption, parse_filter
from queryveil.errors import require


def command(
    profile: ProfileOption,
    scope: Annotated[
        str | None, typer.Option(help="A JSON metadata filter that holds for every search.")
    ] = None,
    description: Annotated[
        str, typer.Option(help="What the model is told of the tool. Say what your documents are about.")
    ] = "Search the user's documents. Returns the most relevant passages, best first, with their ids and metadata.",
    store: StoreFromEnvironmentOption = None,
    sync_every: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Keep the profile fresh, by a sync this often.")
    ] = None,
    max_age: MaxAgeOption = None,
) -> None:
    """Give an agent the tool `search`, over the Model Context Protocol on standard input and output.

    The store is not shown the question. A hosted model that calls the tool sees it, and the passages too.
    """
    require("mcp", "mcp", "queryveil mcp")
    import asyncio

    from queryveil.client import Client
    from queryveil.core.filters.conditions import parse_scope
    from queryveil.server.mcp import create_server, run

    within = None if scope is None else parse_scope(parse_filter("--scope", scope))
    with Client.open(profile, store=store, max_age=max_age, sync_every=sync_every) as client:
        asyncio.run(
            run(create_server(client if within is None else client.scoped(within), str(profile), description))
        )
