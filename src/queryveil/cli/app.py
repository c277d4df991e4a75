"""The commands, and how their progress, warnings and errors reach the terminal."""

import functools
import importlib
import io
import logging
import os
import sys
import traceback
import warnings
from collections.abc import Callable
from typing import Annotated, Any

import typer

from queryveil.cli.grouped import GroupedCommand
from queryveil.core.progress import log
from queryveil.core.terminal import printable
from queryveil.errors import QueryveilError

_COMMANDS = ["demo", "index", "fit", "search", "protect", "eval", "audit", "check", "serve"]

app = typer.Typer(
    help="Search a vector database that someone else runs, without showing them your query.",
    add_completion=False,
    pretty_exceptions_enable=False,  # they can print local variables, and so a query
    rich_markup_mode=None,
)


def main() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="queryveil", standalone_mode=False))
    except typer.TyperException as error:
        message = error.format_message()
        if "extra argument" in message:  # they are likely the rest of a query
            message = "too many arguments; put a query of several words in quotes."
        _tell(f"error: {message} See --help.")
        sys.exit(2)


class _ToStderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _tell(record.getMessage())


def _tell(message: object) -> None:
    print(printable(str(message)), file=sys.stderr, flush=True)


def _reporting(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(*arguments: Any, **options: Any) -> None:
        handler, level = _ToStderr(), log.level
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *rest, **more: _tell(f"warning: {message}")
                command(*arguments, **options)
        except (typer.Exit, typer.TyperException, BrokenPipeError):
            raise
        except QueryveilError as error:
            _tell(f"error: {error}")
            raise typer.Exit(2) from None
        except OSError as error:
            _tell(f"error: {error.filename or 'the system'}: {error.strerror or error}")
            raise typer.Exit(2) from None
        except Exception as error:
            # Another library's message may quote a query, so only the place and the kind are shown.
            place = traceback.extract_tb(error.__traceback__)[-1]
            _tell(f"error: a bug in queryveil: {type(error).__name__} at {place.filename}:{place.lineno}")
            raise typer.Exit(3) from None
        finally:
            log.removeHandler(handler)
            log.setLevel(level)

    return run


def _show_version(asked: bool) -> None:
    if asked:
        print(importlib.import_module("importlib.metadata").version("queryveil"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass


for _name in _COMMANDS:
    app.command(_name, cls=GroupedCommand)(
        _reporting(importlib.import_module(f"queryveil.cli.{_name}").command)
    )
