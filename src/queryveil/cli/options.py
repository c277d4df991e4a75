"""Options that several commands share."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from queryveil.errors import InputError
from queryveil.stores.base import STORE_VARIABLE
from queryveil.stores.registry import URL_FORMS

StoreOption = Annotated[str, typer.Option(help=f"The store: {URL_FORMS}.")]
CollectionOption = Annotated[str, typer.Option(help="The collection, table or namespace.")]
OtherStoreOption = Annotated[
    str | None, typer.Option("--store", help="A store URL in place of the profile's.")
]
StoreFromEnvironmentOption = Annotated[
    str | None,
    typer.Option(
        "--store",
        help="A store URL in place of the profile's. Give one with a password in the variable.",
        envvar=STORE_VARIABLE,
    ),
]
OtherCollectionOption = Annotated[
    str | None, typer.Option("--collection", help="A collection in place of the profile's.")
]
ModelOption = Annotated[
    str | None,
    typer.Option(
        help="A sentence-transformers model, by hub name or folder.", show_default="all-MiniLM-L6-v2"
    ),
]
ProfileOption = Annotated[Path, typer.Option(help="The folder that fit wrote.")]
DeviceOption = Annotated[str, typer.Option(help="Where to embed and train: cpu, cuda, …")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
RankOption = Annotated[str, typer.Option(help="vector, hybrid or cross-encoder.")]
TimeoutOption = Annotated[float, typer.Option(help="Seconds to wait for the store.")]
LogOption = Annotated[Path | None, typer.Option(help="Append time, anchor and profile checksum per request.")]
MaxAgeOption = Annotated[
    str | None,
    typer.Option(
        metavar="DURATION", help="Refuse a copy that is older than this, if that is sooner than it expires."
    ),
]
QUERIES_HELP = "A file with one query a line, or JSON Lines with a text field and any secrets."


def parse_filter(flag: str, text: str | None) -> Any:
    try:
        return None if text is None else json.loads(text)
    except RecursionError:
        raise InputError(f"{flag} is nested too deeply to be a filter") from None
    except ValueError:
        raise InputError(f'{flag} must be JSON, such as {{"year": 2024, "kind": ["a", "b"]}}') from None
