"""Markdown and its front matter."""

import pytest


@pytest.mark.parametrize(
    ("content", "text", "metadata"),
    [
        ("---\nTitle: 1.10\ntags: [a]\n---\nBody", "1.10\n\nBody", {"title": "1.10", "tags": ["a"]}),
        ("---\ntitle: Flu\non_call: 2024-03-04\n---\n# Flu", "# Flu", {"on_call": "2024-03-04"}),
        ('+++\ntitle = "Flu"\nyear = 2024\n+++\nBody', "Flu\n\nBody", {"title": "Flu", "year": 2024}),
        ("---\ntitle: Dr Ng\nrole: vet\n---\n", "title: Dr Ng\nrole: vet", {"role": "vet"}),
        ("---\nsource: web\n---\nBody", "Body", {"source": "n.md", "front_matter_source": "web"}),
        ("---\ntitle: Flu: a guide\n---\nBody", None, {}),
        ("---\nA rule, not fields.\n\n---\nBody", None, {}),
        ("---\na: &x [1]\nb: [*x, *x]\n---\nBody", None, {}),
    ],
)
def test_front_matter_becomes_metadata_or_stays_as_text(read_rows, content, text, metadata):
    rows = read_rows("n.md", content)
    assert rows.texts == [text or content]
    assert rows.metadata[0].items() >= metadata.items()


def test_markdown_keeps_its_code_and_its_tildes(read_passages):
    text = "Give ~5 mg or ~10, `a ~~b~~ <del>` and \\~~c &lt;\n\n```\n~~d~~ <!-- e -->\n```\n\n- [x] done"
    assert read_passages("a.md", text + " ~~not~~ now") == [text + " now"]


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("H<sub>2</sub>O for <patient name>, as List<String>", "H2O for <patient name>, as List<String>"),
        ("H<sub>2</sub>O[^1]\n\n[^1]: Boiled", "[^1]: Boiled"),
        ("H<sub>2</sub>O\n\n" + "".join(f"{'  ' * n}- level{n}\n" for n in range(14)), "level13"),
        ("H<sub>2</sub>O\n\n" + ">" * 200 + " deep", "deep"),
        ("- item\n\n      a ~~b~~", "a ~~b~~"),
        ("From ~~5 to ~~ 9", "~~5 to ~~ 9"),
    ],
    ids=["brackets", "footnote", "deep list", "deeper quote", "listing in a list", "tildes"],
)
def test_markdown_text_that_only_looks_like_markup(read_text, text, kept):
    assert kept in read_text("a.md", text)


@pytest.mark.parametrize(
    "framed", ["```\n    make\n    ```", "| a |\n    | - |\n    | b |"], ids=["listing", "table"]
)
def test_a_list_hides_its_comments_and_struck_text_after_a_listing_or_a_table(read_text, framed):
    steps = (
        f"1.  Build.\n\n    {framed}\n\n    Give <!-- private --> ~~ten~~ two.\n\n2.  Stop. <!-- secret -->\n"
    )
    text = read_text("a.md", steps)
    assert "Give two." in text and "private" not in text and "secret" not in text


@pytest.mark.parametrize("code", ["Text.\n\n\t<!-- kept -->\n", "- ```\n  <!-- kept -->\n  ```\n"])
def test_code_keeps_its_comments_however_it_is_marked(read_text, code):
    assert "<!-- kept -->" in read_text("a.md", code)
