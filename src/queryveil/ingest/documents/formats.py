"""Choosing the reader for a file. A reader is a module with `read(path) -> Document`, imported on first use."""

import re
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from queryveil.core.progress import log
from queryveil.errors import InputError, QueryveilError, one_line
from queryveil.ingest.documents.blocks import Document

FORMATS = {
    ".txt": "plain",
    ".md": "markdown",
    ".markdown": "markdown",
    ".html": "html.reader",
    ".htm": "html.reader",
    ".docx": "word.reader",
    ".pdf": "pdf.reader",
}
FORMAT_NAMES = "text, Markdown, HTML, Word (.docx) or PDF"
_UNKNOWN_SIGN = re.compile("[\ue000-\uf8ff\ufffd]")


def read_document(path: Path) -> Document:
    """Read a file, and warn of what in it is not read. Raises `InputError`, naming the file, or `MissingExtraError`."""
    reader = import_module(f"{__package__}.{FORMATS[path.suffix.lower()]}")
    try:
        if path.exists() and not path.is_file():  # opening a pipe would wait for ever
            raise InputError(f"cannot read {path}: it is not an ordinary file")
        document: Document = reader.read(path)
    except QueryveilError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or one_line(error)}") from None
    except Exception as error:  # a parser that meets a damaged file may raise anything
        raise InputError(f"cannot read {path}: it seems damaged ({one_line(error)})") from None
    if document.unread:
        parts = (
            f"{kind} on page {first_few(pages)}" if pages else kind for kind, pages in document.unread.items()
        )
        log.warning(f"{path} has parts that its passages may lack: {'; '.join(parts)}")
    if odd := next((block for block in document.blocks if _UNKNOWN_SIGN.search(block.text)), None):
        place = f", first on page {odd.page}" if odd.page else ""
        log.warning(f"{path} has signs that its fonts or encoding do not identify{place}: check its passages")
    return document


def first_few(items: Sequence[object], most: int = 10) -> str:
    """As "1, 2, 3 and 40 more"."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more
