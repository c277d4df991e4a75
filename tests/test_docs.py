"""The manual's links lead somewhere, and so does each page that the code names."""

import re
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("benchmarks/**/*.md")]


@cache
def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def links(page):
    """The page's relative links and images, each as its file and its anchor."""
    for token in (child for block in tokens(page) for child in block.children or ()):
        if address := token.attrs.get("href") or token.attrs.get("src"):
            parts = urlsplit(address)
            if not parts.scheme:
                yield (page.parent / unquote(parts.path)).resolve() if parts.path else page, parts.fragment


def anchors(page):
    """The anchors that GitHub gives the page's headings."""
    blocks = tokens(page)
    titles = [blocks[i + 1].content for i, block in enumerate(blocks) if block.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def resolves(file, anchor):
    return file.exists() and (not anchor or unquote(anchor) in anchors(file))


def test_every_link_resolves():
    broken = [(page, *link) for page in PAGES for link in links(page) if not resolves(*link)]
    assert broken == []


def test_every_page_and_plot_can_be_reached_from_the_readme():
    reached, waiting = set(), [README]
    while waiting:
        if (file := waiting.pop()) not in reached:
            reached.add(file)
            waiting += [target for target, _ in links(file)] if file in PAGES else []
    assert {*ROOT.glob("docs/**/*.*"), *ROOT.glob("benchmarks/results/**/*.*")} - reached == set()


def test_every_page_that_the_code_names_exists():
    named = [
        (source, ROOT / page, anchor)
        for source in [
            *ROOT.glob("src/**/*.py"),
            *ROOT.glob("src/**/*.html"),
            *ROOT.glob("benchmarks/**/*.py"),
        ]
        for page, anchor in re.findall(
            r"\b((?:docs|benchmarks/results)/[\w/-]+\.md)#?([\w-]*)", source.read_text(encoding="utf-8")
        )
    ]
    assert named
    assert [each for each in named if not resolves(*each[1:])] == []
