"""HTML is read as a browser shows it: without what is hidden, and with what a click would open."""

import pytest

from queryveil.ingest.corpus import read_corpus
from tests.ingest.documents.generator import FILLER
from tests.ingest.files import DOSE, write


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<p>a<b>b</b>\n c<br>d<!-- no --><p hidden>no<div>e &lt; f</div>g", "ab c\nd\n\ne < f\n\ng"),
        ("<ol start=3><li><p>a<ul><li>b</ul><li>c</ol>d", "3. a\n\n- b\n\n4. c\n\nd"),
        ("10<sup>6</sup> in\u00adfec\u200btions, \ufb01ve", "10^6 infections, five"),
        ("<table><tr><td><h2>a</h2>b<td>c<tr><td>d<td>e</table>", "a\n\nb\n\nc\n\nd\n\ne"),
        (
            "<table><tr><th colspan=2>T<tr><th>a<th>b<tr><td rowspan=2>c<td>d<tr><td>e</table>",
            "T\n\n| a | b |\n|---|---|\n| c | d |\n| c | e |",
        ),
        ("<font>" * 3000 + "deep", "deep"),
        ('<meta charset="windows-1252"><p>café €'.encode("cp1252"), "café €"),
        ("<p>café 头痛".encode("utf-16"), "café 头痛"),
    ],
    ids=lambda value: "",
)
def test_html_is_read_as_it_is_shown(read_rows, markup, text):
    assert read_rows("page.html", markup).texts == [text]


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<p>a <s>b<p>c</s> d", "a\n\nd"),
        ("5<del> to </del>10, 1<del>0</del>5", "5 10, 15"),
        (
            "H<sub>2</sub>O, 10<sub>2</sub>, 1<sup>st</sup>, 37<sup>o</sup>C, x<sup>n+1</sup>y",
            "H2O, 10_2, 1st, 37°C, x^(n+1)y",
        ),
        ('<div style="display:flex"><span>10</span><span>5</span></div>', "10 5"),
        ('<ol type="a" reversed><li>x<li hidden>no<li>y</ol>', "c. x\n\nb. y"),
        (
            '<link rel=stylesheet href="https://example.org/a.css"><p style="color:#fff">on a dark ground',
            "on a dark ground",
        ),
        ('<body style="opacity:0"><details><summary>a</summary>b</details><dialog>no</dialog>', "a\n\nb"),
        ('<p style="font-size:0"><b style="font-size:1rem">a</b>no', "a"),
        ("<pre>a <del>b</del>c\n  d</pre>", "```\na c\n  d\n```"),
        ("<style>p:odd!{x} p::selection{display:none} @bad; p{</style><p>a", "a"),
        (
            '<span class="katex-mathml" hidden><math><msup><mi>x</mi><mn>2</mn></msup></math></span>'
            '<i class="katex-html">x2</i>',
            "x^2",
        ),
        (
            "<table><tr><th>a<th>b<tbody><tr><td rowspan=0>c<td><img alt=Yes><tr><td><s>no</s><tbody><tr><td>e"
            "<td><table><tr><td>f<td>g<tr><td>h<td>i</table></table>",
            "| a | b |\n|---|---|\n| c | Yes |\n| c |  |\n| e | f, g; h, i |",
        ),
    ],
    ids=lambda value: "",
)
def test_html_oddities(read_passages, markup, text):
    assert read_passages("a.html", markup) == [text]


def test_a_style_sheet_beside_the_page_is_obeyed(tmp_path):
    page = '<link rel="stylesheet" href="css/a.css?v=1"><p>Give <i class="old">10</i>5 mg'
    files = {
        "a.html": page,
        "css/a.css": '@import "b.css";',
        "css/b.css": ".old {text-decoration: line-through}",
    }
    assert read_corpus(write(tmp_path, files)).texts == ["Give 5 mg"]


def page(css, body):
    return f"<!doctype html><style>{css}</style><p>Doses</p>{body.format(DOSE)}"


SHOWN = {
    "tab": ("", "<div role=tabpanel hidden>{}</div>"),
    "tab by class": (".tab-pane{display:none}", "<div class=tab-pane>{}</div>"),
    "controlled": ("", "<button aria-controls=a></button><div id=a hidden>{}</div>"),
    "clicked": ("", "<a onclick=\"show('a')\"></a><div id=a style=display:none>{}</div>"),
    "open state": (".a{display:none} .faq.is-open .a{display:block}", "<div class=faq><p class=a>{}</div>"),
    "closed state": (".a:not(.show){display:none}", "<p class=a>{}"),
    "radio": (".a{display:none} :checked+.a{display:block}", "<input type=radio><p class=a>{}"),
    "gliding": (".a{max-height:0;overflow:hidden;transition:max-height 1s}", "<p class=a>{}"),
    "loading": ("[v-cloak]{display:none}", "<p v-cloak>{}"),
    "whole page": ("", f"<script></script><main hidden>{{}} {FILLER * 3}</main>"),
    "nested": (".a{display:none} div{.a{@media (width >= 48rem){display:block}}}", "<div><p class=a>{}"),
    "backdrop": ('p{color:#fff} p::before{content:"";background:#000}', "<p>{}"),
    "outlined": ("p{color:#fff;text-shadow:0 0 2px #000}", "<p>{}"),
    "link": ("", '<p style="color:#fff"><a href=a>{}</a>'),
    "ratio": (".a{height:0;padding-bottom:56%;overflow:hidden}", "<p class=a>{}"),
    "narrow": (".a{width:5%;overflow:hidden}", "<p class=a>{}"),
    "bleeding": (".a{margin-left:-999px;padding-left:999px}", "<p class=a>{}"),
    "root size": ("html{font-size:100px} p{font-size:.12rem}", "<p>{}"),
    "a word that holds a popup's name": (
        "",
        "<div class='tab-pane unavailable terrorism' hidden>Adults take {}</div>",
    ),
    "unclosed tables": ("", "<table><tr><td>" * 400 + "{}"),
    "unclosed spans": ("", "<pre>" + "<span>" * 2000 + "{}"),
}
HIDDEN = {
    "within a tab": ("", "<div role=tabpanel hidden>Adults take more <p hidden>{}</div>"),
    "dialog": (
        ".modal{display:none} .modal.show{display:block}",
        "<a data-target=#a></a><p id=a class=modal>{}",
    ),
    "any element": (".open p{display:block} .a{display:none}", "<p class=a>{}"),
    "inline": (".faq.open p{display:block}", '<div class=faq><p style="display:none">{}</div>'),
    "nested": ("div{color:red; & .a{display:none}}", "<div><p class=a>{}"),
    "no script": ("", f"<main hidden>{{}} {FILLER * 3}</main>"),
}


@pytest.mark.parametrize("way", SHOWN)
def test_html_that_is_shown_or_can_be_opened(read_text, way):
    assert DOSE in read_text("a.html", page(*SHOWN[way]))


@pytest.mark.parametrize("way", HIDDEN)
def test_html_that_no_click_shows(read_text, way):
    assert DOSE not in read_text("a.html", page(*HIDDEN[way]))


def test_the_tick_of_an_unticked_box_is_not_opened(read_text):
    css = "i{display:none} :checked+i{display:inline}"
    assert read_text("a.html", page(css, "<input type=checkbox><i>✓</i> Latex")) == "Doses ☐ Latex"
