"""Blocks: what every format is read into, so that a document gives the same passages however it was saved."""

import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from queryveil.errors import InputError

MAX_DOCUMENT_BYTES = 100_000_000  # of text or markup, which is parsed in memory

# Soft hyphens, zero-width spaces, marks of direction, control characters, and the stroke that stretches Arabic.
# The joiners stay: Persian and Hindi spell with them.
_INVISIBLE = re.compile(
    r"\x1b\[[0-9;]*m|"  # a terminal's colours
    "[\x00-\x08\x0e-\x1f\xad\u061c\u0640\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff\ufffe\U000e0000-\U000e007f]"
)
# Ligatures, Arabic's joined shapes, and the radicals that PDF writers put for the same-looking Chinese characters.
_PRESENTATION_FORMS = re.compile("[\u2f00-\u2fd5\ufb00-\ufdc7\ufe70-\ufefc]+")
_OVERSTRUCK = re.compile(".[\u0335\u0336]+")


class Font(NamedTuple):
    size: float
    bold: bool


@dataclass(frozen=True)
class Block:
    """A paragraph, heading, table or code listing."""

    body: str  # with the white space that separates it from the next block
    opening: str = ""  # a table's header or a listing's fence, which is repeated if the body has to be cut
    closing: str = ""
    heading: str | None = None  # a heading's words, without markup
    page: int | None = None
    level: int = 0  # a heading's: 0 for a title, and higher for each subheading
    font: Font | None = None  # a paragraph's, from which headings are inferred if the file marks none
    is_code: bool = False  # a listing in Markdown, in which markup is only text

    @property
    def text(self) -> str:
        return self.opening + self.body + self.closing


@dataclass(frozen=True)
class Document:
    blocks: list[Block]
    title: str = ""  # as the file states it
    metadata: dict[str, Any] = field(default_factory=dict)  # Markdown's front matter
    # Each kind of thing that is on the page and not in `blocks`, with its page numbers if the format has pages.
    unread: dict[str, list[int]] = field(default_factory=dict)
    has_struck: bool = False  # some text was left out because it is struck through


def paragraph(text: str, *, level: int | None = None, font: Font | None = None) -> Block:
    """A paragraph, or with a `level` a heading."""
    heading = None if level is None else single_spaced(text)
    return Block(text + "\n\n", heading=heading, level=level or 0, font=font)


def paragraph_if_any(text: str) -> list[Block]:
    return [paragraph(text)] if text else []


def single_spaced(text: str) -> str:
    return " ".join(text.split())


def as_seen(text: str) -> str:
    """`text` as a reader sees it, without the typesetter's characters that an encoder would take for other words."""
    if not text.isascii():
        text = _PRESENTATION_FORMS.sub(lambda shapes: unicodedata.normalize("NFKC", shapes[0]), text)
        text = re.sub("[\ud800-\udfff]", "\ufffd", _OVERSTRUCK.sub("", text)).replace("\xa0", " ")
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", text))


def tidy(text: str) -> str:
    """`as_seen`, with single spaces and no empty line."""
    return "\n".join(filter(None, map(single_spaced, as_seen(text).split("\n"))))


def check_size(path: Path, size: int) -> None:
    if size > MAX_DOCUMENT_BYTES:
        raise InputError(
            f"{path} holds more than the limit of {MAX_DOCUMENT_BYTES:,} bytes of text: split it"
        )
