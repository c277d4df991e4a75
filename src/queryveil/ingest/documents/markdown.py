"""Reading Markdown, with tables and front matter. Passages keep the markup, less comments and struck text."""

import html
import json
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml
from markdown_it import MarkdownIt

from queryveil.errors import MissingExtraError
from queryveil.ingest.documents.blocks import Block, Document, as_seen, paragraph, single_spaced
from queryveil.ingest.documents.notation import check_box
from queryveil.ingest.documents.plain import file_text
from queryveil.ingest.documents.runs import Effect, TextRun, join_runs

_FRONT_MATTER = re.compile(r"\s*(---|\+\+\+)\n(?!\n)(.*?\n)(?:\1|\.\.\.)\n", re.DOTALL)
_BLOCK_PARSER = MarkdownIt("commonmark").enable("table").disable("inline")
_DEEPEST = 100  # levels: the parser drops what is nested deeper
_PARSER = MarkdownIt("commonmark", {"maxNesting": _DEEPEST}).enable(["table", "strikethrough"])
_IN_PARAGRAPH = r"(?:(?!\n\s*\n).){0,5000}?"
_IN_CHANGE = r"(?:(?!\n\s*\n|\{(?:--|\+\+|~~)).){0,5000}?"  # changes do not nest
_INLINE = re.compile(
    rf"""(?P<literal>\\.|(?<!`)(?P<ticks>`+)(?!`){_IN_PARAGRAPH}(?<!`)(?P=ticks)(?!`))
    | \{{--(?P<deleted>{_IN_CHANGE})--\}} | \{{\+\+(?P<added>{_IN_CHANGE})\+\+\}}  # CriticMarkup
    | \{{~~(?>(?P<old>{_IN_CHANGE})~>)(?P<new>{_IN_CHANGE})~~\}}
    | (?<!~)~~(?P<struck>[^~\s]{_IN_PARAGRAPH})(?<!\s)~~(?!~)
    | (?P<comment><!-- | ^\[[^\]\n]*\]:\ (?:\#|<>)\ [^\n]*)
    | <u>(?P<sign>\ ?(?:[<>+]|\\[<>+]|&[lg]t;)\ ?)</u>
    | (?P<entity>&\#?\w+;)""",
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)
# HTML that changes what a reader sees, unlike a <br> or a <kbd>.
_VISUAL_HTML = re.compile(
    r"<(del|s|strike|style|script|template|input|select|textarea|table|svg|math|font|su[bp]|h[1-6])[\s>/]"
    r"|<\w[^<>]*\s(hidden\b|style\s*=)",
    re.IGNORECASE,
)
_OPEN_COMMENT = re.compile(r"<(?=!--(?:(?!<!--|-->).)*+(?!-->))", re.DOTALL)
_TIMES = re.compile(r"(?<=\d)</?em>(?=\d)")  # CommonMark makes 234 of 2*3*4
_FOOTNOTE = re.compile(r"^(?=\[\^[^\]\n]+\]:)", re.MULTILINE)
_TAG = re.compile(r"<([A-Za-z][-\w]*+)[^<>]*>")
_TAGS_WITHOUT_END = (
    "area br col dd dt embed hr img input li link meta option p source tbody td th thead tr track wbr"
)
_TASK = re.compile(r"(?<=<li>)(\s*<p>)?\[([ xX])\]")


def read(path: Path) -> Document:
    text = file_text(path)
    match = _FRONT_MATTER.match(text)
    fields = _front_matter(match[1], match[2]) if match else {}
    if not match or not fields:  # a rule at the top of the page, or fields that do not parse, stay as text
        return _body(text)
    document, title = _body(text[match.end() :]), fields.get("title", "")
    if not document.blocks and not document.has_struck:
        return Document([paragraph(match[2].strip())], metadata=fields)
    if title and document.blocks and document.blocks[0].heading != title:
        document.blocks.insert(0, paragraph(title, level=0))
    return replace(document, title=title, metadata=fields)


def _body(text: str) -> Document:
    """If it has HTML that changes what is seen, it is rendered and read as a web page."""
    blocks, has_struck = _visible(list(_blocks(text)))
    if _VISUAL_HTML.search(text) and _VISUAL_HTML.search(_raw_html(text)):
        with suppress(MissingExtraError):  # the tags then stay in the passages, and show what they do
            from queryveil.ingest.documents.html.reader import parse

            if page := _as_html(blocks):
                return parse(page)
    return Document(blocks, has_struck=has_struck)


def _as_html(blocks: list[Block]) -> str:
    """The blocks as a web page. Empty if that would lack some of the text."""
    # CommonMark would take a footnote of one word for the address of a link.
    text = "".join(block.text if block.opening else _FOOTNOTE.sub(r"\\", block.text) for block in blocks)
    tokens = _PARSER.parse(_escape_open_comments(text))
    if any(token.level >= _DEEPEST - 1 for token in tokens):
        return ""
    page = _TIMES.sub("*", _PARSER.renderer.render(tokens, _PARSER.options, {}))
    tags = {*_TAGS_WITHOUT_END.split(), *re.findall(r"</([-\w]+)", page.casefold())}

    def kept(tag: re.Match[str]) -> str:
        """What only looks like a tag is text, as in List<String> and <your name>."""
        is_tag = (
            tag[1].casefold() in tags or "=" in tag[0] or tag[0].endswith("/>") or _VISUAL_HTML.match(tag[0])
        )
        return tag[0] if is_tag else html.escape(tag[0])

    return _TASK.sub(lambda task: (task[1] or "") + check_box(task[2] != " "), _TAG.sub(kept, page))


def _escape_open_comments(text: str) -> str:
    """A comment that is never closed is text. The parser would search the whole paragraph for the end of each."""
    return _OPEN_COMMENT.sub("<\u200b", text)


def _raw_html(text: str) -> str:
    """The HTML that is written in `text`, outside code."""
    tokens = (
        each
        for token in _PARSER.parse(_escape_open_comments(text))
        for each in [token, *(token.children or [])]
    )
    return "".join(token.content for token in tokens if token.type.startswith("html"))


def _visible(blocks: list[Block]) -> tuple[list[Block], bool]:
    """The blocks without comments and struck text, and whether any text was struck."""
    shown, has_struck = [], False
    for block in blocks:
        if not block.is_code:
            opening, body = list(_runs(block.opening)), list(_runs(block.body))
            has_struck |= any(run.effect is Effect.STRUCK for run in opening + body)
            if len(opening + body) > 2:  # or else each is one run, with nothing to change
                block = replace(block, opening=_joined(opening), body=_joined(body))
        if block.text.strip():
            shown.append(block)
    return shown, has_struck


def _joined(runs: list[TextRun]) -> str:
    return re.sub(r"(?<=\S)  +(?=\S)", " ", as_seen(join_runs(runs)))


def _runs(text: str) -> Iterator[TextRun]:
    start, position, last_close = 0, 0, text.rfind("-->")
    while match := _INLINE.search(text, position):
        position = match.end()
        if match[0] == "<!--":
            if position > last_close:
                continue
            position = text.index("-->", position) + len("-->")
        if match["literal"] or (match["entity"] and html.unescape(match[0]) in "<>&|*`~"):
            continue
        yield TextRun(text[start : match.start()])
        if struck := match["struck"] or match["deleted"] or match["old"]:
            yield TextRun(struck, Effect.STRUCK)
        if match["sign"]:
            yield TextRun(html.unescape(match["sign"]).replace("\\", ""), Effect.UNDERLINED)
        yield TextRun(match["added"] or match["new"] or html.unescape(match["entity"] or ""))
        start = position
    yield TextRun(text[start:])


def _front_matter(fence: str, source: str) -> dict[str, Any]:
    """The fields as JSON values, with any title as a string; or none, if `source` is not a set of fields."""
    try:
        if fence == "+++":
            fields = typed = tomllib.loads(source)
        elif any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(source)):
            return {}  # a few lines of aliases can stand for gigabytes
        else:
            # YAML would make 1.1 of the title "1.10", and False of "No".
            fields, typed = yaml.safe_load(source), yaml.load(source, yaml.BaseLoader)
        if not isinstance(fields, dict):
            return {}
        written = json.dumps(fields, default=str, ensure_ascii=False).encode()  # refuses half a character
        fields = json.loads(written.replace(rb"\u0000", b""), parse_constant=lambda _: None)
    except (yaml.YAMLError, ValueError, TypeError, RecursionError):
        return {}
    for key in [key for key in fields if key.casefold() == "title"]:
        if fields.pop(key) is not None:
            fields["title"] = single_spaced(as_seen(str(typed[key])))
    return dict(fields)


def _blocks(text: str) -> Iterator[Block]:
    """All of `text`, cut where a top-level block begins and around each table or listing."""
    lines = [line + "\n" for line in text.split("\n")]
    tokens = _BLOCK_PARSER.parse(text)
    starts: dict[int, int | None] = {0: None}  # a line, and the token that begins there
    for position, token in enumerate(tokens):
        framed = token.type in ("table_open", "fence", "code_block")
        if token.map and (framed or token.level == 0):
            starts[token.map[0]] = position
            if framed:
                starts[_next_filled(lines, token.map[1])] = None
    for start, end in pairwise(sorted({*starts, len(lines)})):
        own, opener = lines[start:end], starts[start]
        kind = None if opener is None else tokens[opener].type
        if kind == "table_open":
            yield Block("".join(own[2:]), opening="".join(own[:2]))
        elif opener is not None and kind == "fence":
            after = 1 + tokens[opener].content.count("\n")
            yield Block("".join(own[1:after]), opening=own[0], closing="".join(own[after:]), is_code=True)
        elif opener is not None and kind == "heading_open":
            heading = _without_markup(join_runs(_runs(tokens[opener + 1].content)))
            yield Block("".join(own), heading=heading or None, level=int(tokens[opener].tag[1]))
        elif (body := "".join(own)).strip():
            yield Block(body, is_code=kind == "code_block")


def _next_filled(lines: list[str], start: int) -> int:
    return next((number for number in range(start, len(lines)) if lines[number].strip()), len(lines))


def _without_markup(markup: str) -> str:
    pieces = _PARSER.parseInline(_escape_open_comments(markup))[0].children or []
    shown = (" " if p.type.endswith("break") else p.content for p in pieces if p.type != "html_inline")
    return single_spaced("".join(shown).replace("<\u200b", "<"))
