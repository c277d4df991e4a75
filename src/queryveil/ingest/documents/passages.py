"""Cutting a document into passages short enough for an encoder to read to the end."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import TypeAlias

from queryveil.ingest.documents.blocks import Block, Document
from queryveil.ingest.documents.headings import opens_with_title, title_line

MAX_PASSAGE_CHARACTERS = 1_000  # even for an encoder that reads more, since a hit should be about one thing

Fits: TypeAlias = Callable[[str], bool]
"""Whether the encoder reads all of a text."""

# Where to cut, best first: after a paragraph, a sentence, a line, a word.
_BREAKS = [re.compile(pattern) for pattern in (r"\n\s*\n", r"[.!?؟।][\"')”’]*\s|[。！？]", r"\n", r"\s")]
_WORD = re.compile(r"[^\W\d_]{3}|[^\x00-\u2fff]")  # a file's name with no word is no title


@dataclass(frozen=True)
class Passage:
    text: str
    heading: str
    page: int | None


def passages(document: Document, name: str = "", encoder_reads: Fits | None = None) -> Iterator[Passage]:
    """Passages that together hold all the text. No passage runs past a page; a short document stays whole.

    Each opens with the title and the headings above it, or a query could not tell one leaflet's "Dosage" from
    another's. `name` is the title of a document that has none.
    """

    def fits(text: str) -> bool:
        text = text.strip()
        return len(text) <= MAX_PASSAGE_CHARACTERS and (encoder_reads is None or encoder_reads(text))

    if not (blocks := [block for block in document.blocks if block.text.strip()]):
        return
    sections, whole = list(_sections(blocks)), "".join(block.text for block in blocks)
    title = document.title
    if len({block.page for block in blocks}) == 1 and fits(_breadcrumb([title], fits) + whole):
        sections = [(sections[0][0], blocks)]
    elif not title and not opens_with_title(blocks):
        title = title_line(blocks) or (name if _WORD.search(name) else "")
    for headings, section in sections:
        path = [title, *headings]
        breadcrumb = _breadcrumb(path, fits)
        # The first passage does not repeat the names that the section itself starts with.
        start = [section[0], *takewhile(lambda block: block.heading, section)]
        shown = {(block.heading or block.text).strip().casefold() for block in start}
        prefix = _breadcrumb([each for each in path if each.casefold() not in shown], fits)
        prefix = min(prefix, breadcrumb, key=len)  # there is room only for `breadcrumb`
        for text in _cut_section(section, partial(_fits_after, breadcrumb, fits)):
            if text.strip():
                yield Passage(prefix + text.strip(), headings[-1] if headings else "", section[0].page)
                prefix = breadcrumb


def _fits_after(breadcrumb: str, fits: Fits, text: str) -> bool:
    return fits(breadcrumb + text.strip())


def _breadcrumb(path: list[str], fits: Fits) -> str:
    """As "Title > Heading". It takes a third of a passage at most: the longest names are shortened first."""
    names = list({each.casefold(): each for each in path if each}.values())
    while names and not fits((" > ".join(names) + "\n\n") * 3):
        longest = max(names, key=len)
        shorter = longest[: min(len(longest) * 3 // 4, MAX_PASSAGE_CHARACTERS)].rsplit(" ", 1)[0]
        names = [each for each in (shorter if name is longest else name for name in names) if each]
    return " > ".join(names) + "\n\n" if names else ""


def _sections(blocks: Sequence[Block]) -> Iterator[tuple[list[str], list[Block]]]:
    """The blocks under each heading, a page at a time, with the headings above them, outermost first.

    A heading with nothing under it joins the next.
    """
    above, section = list[tuple[int, str]](), list[Block]()
    for block in blocks:
        if section and (block.page != section[-1].page or (block.heading and not section[-1].heading)):
            yield [heading for _, heading in above], section
            section = []
        if block.heading:
            above = [*(each for each in above if each[0] < block.level), (block.level, block.heading)]
        section.append(block)
    yield [heading for _, heading in above], section


def _cut_section(section: list[Block], fits: Fits) -> Iterator[str]:
    """As many whole blocks in each part as fit. A heading stays with the start of the block below it."""
    if fits(whole := "".join(block.text for block in section)):
        yield whole
        return
    text, only_headings = "", True
    for block in section:
        if fits(text + block.text):
            text += block.text
        elif not only_headings and fits(block.text):
            yield text
            text = block.text
        else:
            *full, text = _cut_block(text, block, fits)
            yield from full
        only_headings &= block.heading is not None
    yield text


def _cut_block(lead: str, block: Block, fits: Fits) -> Iterator[str]:
    """Cut a block into parts that fit. `lead` is the text before it that is not yet in a passage.

    Each part of a table repeats its header, and each part of a listing its fences.
    """
    opening, body, closing = block.opening, block.body, block.closing
    if not body.strip() or not fits((opening + closing) * 2):  # repeating them would leave no room
        opening, body, closing = "", block.text, ""
    if not fits((lead + opening + closing) * 2):  # only a short lead-in stays with the first part
        yield lead
        lead = ""
    start = 0
    while start < len(body):
        for end in _cut_points(
            body, start, MAX_PASSAGE_CHARACTERS - len(lead + opening + closing), bool(opening)
        ):
            piece = body[start:end]
            part = lead + opening + piece + ("\n" if closing and not piece.endswith("\n") else "") + closing
            if fits(part):
                break
        if lead and opening and end < len(body) and not piece.endswith("\n"):
            yield lead  # without it, the row may fit whole
            lead = ""
        elif piece.strip():
            yield part
            lead, start = "", end
        else:
            start = end


def _cut_points(text: str, start: int, room: int, by_lines: bool) -> Iterator[int]:
    """Places to end a part that begins at `start`, longest first. Each is the best break in a shrinking window."""
    room = max(1, room)
    if len(text) - start <= room + 2:  # the white space that ends a block takes no room
        yield len(text)
    end = start + room
    while by_lines and (end := text.rfind("\n", start + 1, end)) > 0:
        yield end + 1
    while room:
        end = min(len(text), start + room)
        for pattern in _BREAKS:
            if cuts := [match.end() for match in pattern.finditer(text, start + room // 3, end)]:
                end = cuts[-1]
                break
        yield end
        room = min(room * 7 // 8, end - start - 1)
