"""Keeping a misplaced query out of the command line's messages, which end up in logs and bug reports.

A slip of quoting or order can put a query anywhere: in a flag's name, a flag's value or the command's place.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any
from urllib.parse import quote

import typer

from queryveil.core.terminal import printable

_WORD = re.compile(r"[\w.+/:@=,-]{1,80}", re.ASCII)
_FILE_NAME = re.compile(r"\S+(/|\.(txt|md|jsonl?|ndjson|csv|tsv|npy|log))", re.IGNORECASE)
_SETTING = re.compile(r'[\w+]+://|\w+:\S+\?\w+=|\s*\{\s*"')  # a URL, a provider with options, or JSON
_PIECE = 12  # characters: a library may cut a value short, and a piece this long is no coincidence


def usage_message(error: typer.TyperException, arguments: Sequence[str], commands: Sequence[str]) -> str:
    """What the parser refused, in words of our own and the names of real flags. Its messages quote the input."""
    # typer exports few of its exceptions, so they are told apart by what they hold.
    if hasattr(error, "param_type"):  # a required flag or argument is missing
        return error.format_message()
    if isinstance(error, typer.BadParameter) and error.param is not None:
        return f"{error.param.get_error_hint()} needs {_expected(error)}."
    if hasattr(error, "possibilities"):
        hint = _suggestion(error.possibilities) or " Put -- before a query that starts with a dash."
        return f"there is no such option.{hint}"
    if hasattr(error, "option_name"):  # a real flag that lacks its value, or takes none
        return error.format_message()
    if arguments and arguments[0] in commands:
        return "too many arguments; put a query of several words in quotes."
    hint = _suggestion(get_close_matches(arguments[0], commands, n=1) if arguments else None)
    return f"there is no such command.{hint or ' To search, use queryveil search.'}"


def without_queries(message: str, options: Mapping[str, Any]) -> str:
    """`message` with `<name>` in place of each of a command's `options` whose value may be a query."""
    shown = message = printable(message)
    for name, value in _possible_queries(options):
        shown = _replaced(shown, value, f"<{name}>")
    return shown if shown == message else f"{shown} (what you typed is left out, in case it is a query)"


def _expected(error: typer.BadParameter) -> str:
    kinds = {
        "integer": "a whole number",
        "number": "a number",
        "float": "a number",
        "readable": "a readable path",
    }
    return next((kind for word, kind in kinds.items() if word in error.message), "another value")


def _suggestion(names: Sequence[str] | None) -> str:
    return f" Did you mean {' or '.join(names)}?" if names else ""


def _possible_queries(options: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """The values that are not plainly the name of something."""
    for name, given in options.items():
        # Nothing quotes a query that is in its place (`search`'s, `demo`'s), and a chance match would hint at it.
        if name == "text" or (name == "queries" and isinstance(given, list)):
            continue
        for value in given if isinstance(given, list) else [given]:
            if not isinstance(value, str | Path) or _names_something(text := str(value)):
                continue
            # One word is usually a name. But a command that takes queries, and finds no such path, may hold one.
            lost = isinstance(value, Path) and "queries" in options and text not in options
            if lost or not _WORD.fullmatch(text):
                yield name, text


def _names_something(text: str) -> bool:
    folder = str(Path(text).parent)
    on_disk = os.access(text, os.F_OK) or (folder != "." and os.access(folder, os.F_OK))
    return on_disk or not text.strip() or bool(_FILE_NAME.fullmatch(text) or _SETTING.match(text))


def _replaced(message: str, value: str, label: str) -> str:
    forms = {printable(value), printable(repr(value)[1:-1]), quote(value, errors="replace")}
    hidden = [False] * len(message)
    for form in forms:
        if len(form) < _PIECE:
            spans = [found.span() for found in re.finditer(rf"(?<!\w){re.escape(form)}(?!\w)", message)]
        else:
            pieces = {form[i : i + _PIECE] for i in range(len(form) - _PIECE + 1)}
            spans = [(i, i + _PIECE) for i in range(len(message)) if message[i : i + _PIECE] in pieces]
        for start, end in spans:
            hidden[start:end] = [True] * (end - start)
    # `printable` leaves no NUL of its own.
    marked = "".join("\0" if hide else character for hide, character in zip(hidden, message, strict=True))
    return re.sub("\0+", label, marked)
