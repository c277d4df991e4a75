"""Word files are read as their pages look."""

import io
import re
import zipfile

import pytest

from tests.ingest.documents.generator.word import CHANGE, Word, field, run
from tests.ingest.files import BEGIN, DOSE, p, with_runs, word


@pytest.mark.parametrize(
    "between",
    [
        '<w:fldSimple w:instr="REF dose"><w:r><w:tab/><w:t>two</w:t><w:tab/></w:r></w:fldSimple>',
        '<w:dir w:val="rtl"><w:r><w:tab/><w:t>two</w:t><w:tab/></w:r></w:dir>',
        "<w:r><w:tab/><w:ruby><w:rubyPr/><w:rt><w:r><w:t>too</w:t></w:r></w:rt>"
        "<w:rubyBase><w:r><w:t>two</w:t></w:r></w:rubyBase></w:ruby><w:tab/></w:r>",
        '<w:r><w:br w:type="page"/><w:t>two</w:t><w:br w:type="column"/></w:r>',
        '<w:r><w:cr/><w:t>two</w:t><w:ptab w:alignment="right"/></w:r>',
        "<w:r><w:rPr><w:vanish/></w:rPr><w:t>hidden</w:t></w:r>"
        '<w:r><w:rPr><w:vanish w:val="0"/></w:rPr><w:tab/><w:t>two</w:t><w:tab/></w:r>',
    ],
    ids=["field", "direction", "ruby", "breaks", "gaps", "hidden"],
)
def test_word_is_read_as_it_is_shown(read_rows, between):
    (text,) = read_rows(
        "a.docx", with_runs(f"<w:r><w:t>Take</w:t></w:r>{between}<w:r><w:t>daily</w:t></w:r>")
    ).texts
    assert text.split() == ["Take", "two", "daily"]


def test_word_numbers_its_clauses(read_passages):
    levels = "".join(
        f'<w:lvl w:ilvl="{n}"><w:start w:val="1"/><w:numFmt w:val="{kind}"/><w:lvlText w:val="{text}"/></w:lvl>'
        for n, (kind, text) in enumerate(
            [("upperRoman", "%1."), ("decimal", "%1.%2"), ("lowerLetter", "(%3)")]
        )
    )

    def item(depth, runs=None, mark=""):
        return p(runs or run("x"), f'<w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="1"/></w:numPr>{mark}')

    deleted = item(2, f"<w:del {CHANGE}/>", f"<w:rPr><w:del {CHANGE}/></w:rPr>")
    content = word(
        *(
            item(0),
            item(1),
            item(2),
            deleted,
            item(2),
            item(1, run("x", "<w:strike/>")),
            item(1),
            item(0),
            item(1),
        ),
        schemes=[f'<w:abstractNum w:abstractNumId="0">{levels}</w:abstractNum>'],
        lists=['<w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>'],
    )
    assert read_passages("a.docx", content)[0].split()[::2] == [
        "I.",
        "I.1",
        "(a)",
        "(b)",
        "I.3",
        "II.",
        "II.1",
    ]


def test_word_joins_a_drop_capital_and_gives_its_header_and_watermark_once(read_passages):
    writer = Word()
    writer.body += [
        p(run("W", '<w:position w:val="-9"/>'), '<w:framePr w:dropCap="drop"/>'),
        p(run("arfarin.")),
    ]
    mark = '<w:r><w:pict><v:shape><v:textpath string="Draft"/></v:shape></w:pict></w:r>'
    number = p(run("Page ") + field("PAGE", result=run("1")))
    for kind, content in [("default", p(run("Ward guide") + mark) + number), ("first", p(run("Unused")))]:
        link = writer.part("header", "w:hdr", content)
        writer.section += f'<w:headerReference w:type="{kind}" r:id="{link}"/>' * 2
    assert read_passages("a.docx", writer.saved()) == ["Warfarin.\n\nWard guide\n\nDraft"]


def test_a_word_chart_is_a_table(read_passages):
    def points(*values):
        return "".join(f'<c:pt idx="{n}"><c:v>{value}</c:v></c:pt>' for n, value in enumerate(values))

    writer = Word()
    series = (
        f"<c:tx>{points('Falls')}</c:tx><c:cat>{points('May', 'June')}</c:cat><c:val>{points(3, 5)}</c:val>"
    )
    link = writer.part("chart", "c:chartSpace", f"<c:ser>{series}</c:ser>")
    writer.body.append(p(f'<w:r><w:drawing><c:chart r:id="{link}"/></w:drawing></w:r>'))
    assert read_passages("a.docx", writer.saved()) == ["|  | Falls |\n|---|---|\n| May | 3 |\n| June | 5 |"]


WHITE = '<w:color w:val="FFFFFF"/>'


@pytest.mark.parametrize(
    "body",
    [
        p(BEGIN) + p(run(DOSE)),
        p(run(DOSE, WHITE), '<w:shd w:val="clear" w:fill="auto" w:themeFill="accent1"/>'),
        p(run(DOSE, WHITE + "<w:outline/>")),
        p('<w:r><w:pict><v:rect style="z-index:-5"/></w:pict></w:r>' + run(DOSE, WHITE)),
    ],
    ids=["unclosed field", "theme fill", "outlined", "backdrop"],
)
def test_word_text_that_only_looks_hidden(read_text, caplog, body):
    assert read_text("a.docx", word(body)) == DOSE and not caplog.text


def test_parts_are_found_by_their_links_whatever_they_are_named(read_text):
    def renamed(content):
        return re.sub(rb"\b(document|styles)\.xml", rb"\g<1>2.xml", content)

    style = '<w:style w:type="character" w:styleId="Note"><w:rPr><w:vanish/></w:rPr></w:style>'
    hidden = '<w:r><w:rPr><w:rStyle w:val="Note"/></w:rPr><w:t>private</w:t></w:r>'
    usual, saved = io.BytesIO(word(p(run("Take two.") + hidden), styles=style)), io.BytesIO()
    with zipfile.ZipFile(usual) as before, zipfile.ZipFile(saved, "w") as after:
        for name in before.namelist():
            after.writestr(renamed(name.encode()).decode(), renamed(before.read(name)))
    assert read_text("a.docx", saved.getvalue()) == "Take two."
