import io
import json
import traceback

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from queryveil import InputError
from queryveil.ingest.texts import parse_queries, read_texts

TEXTS = [
    "fever; chills, aches",
    "头痛怎么办",
    "ما هو السكري؟",
    "one\u2028query\x85not\x0cfour",
    '"quoted" words',
]
JSON_LINES = [json.dumps({"_id": n, "text": text}, ensure_ascii=False) for n, text in enumerate(TEXTS)]
SAVED_AS = {
    "clean": lambda lines: "\n".join(lines) + "\n",
    "no last newline": "\n".join,
    "windows": lambda lines: "\ufeff" + "\r\n".join(lines) + "\r\n",
    "old mac": "\r".join,
    "blank lines": lambda lines: "\n \n" + "\n\n\t\n".join(lines) + "\n\n",
    "padded": lambda lines: "".join(f"  {line}\t\u00a0\n" for line in lines),
    "copied from a chat": lambda lines: "\n```text\n" + "\n".join(lines) + "\n```\n",
    "joined by cat": lambda lines: "".join(f"\ufeff{line}\n" for line in lines),
}


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
@pytest.mark.parametrize(("name", "lines"), [("q.txt", TEXTS), ("q.jsonl", JSON_LINES), ("q", JSON_LINES)])
def test_a_file_or_stream_as_people_save_it_reads_like_a_clean_one(tmp_path, save, name, lines):
    (tmp_path / name).write_bytes(save(lines).encode())
    assert read_texts(tmp_path / name) == TEXTS
    assert parse_queries(io.StringIO(save(lines))).texts == TEXTS


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("q.txt", "{name} has asthma\n[draft] flu\n", ["{name} has asthma", "[draft] flu"]),
        ("q.txt", "123\nnull\n", ["123", "null"]),
        ("q.txt", 'question, please\n{"code": 7} means\n', ["question, please", '{"code": 7} means']),
        ("q.txt", "fever,chills\ncontext,texts\n", ["fever,chills", "context,texts"]),
        ("q.json", '[\n  {"text": "a"},\n  {"text": "b"}\n]\n', ["a", "b"]),
        ("q.jsonl", '{"text": "two\\nlines"}\n{"Query": 911}\n', ["two\nlines", "911"]),
        ("q.csv", 'id;Question\n1;"a; b"\n;\n2;c, d\n', ["a; b", "c, d"]),
        ("q.csv", "query\nfever, chills\n", ["fever, chills"]),
        ("q.csv", 'query\n"night sweats" and fever\nsore toe\n', ['"night sweats" and fever', "sore toe"]),
        ("q.csv", 'ward,text\n"a, b" ,"gout" or "flu"\n', ['"gout" or "flu"']),
        (
            "q.tsv",
            'id\ttext\n1\t"To be" is a quote\n2\t"open\n3\tend\n',
            ['"To be" is a quote', '"open', "end"],
        ),
        ("q.tsv", 'id\ttext\n1\t"open\n2\tnext\n\n3\ta 27"\n4\tend\n', ['"open', "next", 'a 27"', "end"]),
        ("q.tsv", 'id\ttext\tward\n1\t"two\n""lines"""\teast\n', ['two\n"lines"']),
    ],
)
def test_other_forms(tmp_path, name, content, texts):
    (tmp_path / name).write_text(content, encoding="utf-8")
    assert read_texts(tmp_path / name) == texts


LAID_OUT = {
    "array": json.dumps([{"text": text} for text in TEXTS], indent=2),
    "an object a line in an array": "[\n" + ",\n".join(JSON_LINES) + "\n]",
    "objects, as jq prints them": "\n".join(json.dumps({"text": text}, indent=2) for text in TEXTS),
    "strings": json.dumps(TEXTS),
    "strings, indented": json.dumps(TEXTS, indent=2),
}


@pytest.mark.parametrize("content", LAID_OUT.values(), ids=LAID_OUT)
def test_json_is_read_however_it_is_laid_out_and_named(tmp_path, content):
    for name in ("q.txt", "q.json"):
        (tmp_path / name).write_text(content, encoding="utf-8")
        assert read_texts(tmp_path / name) == TEXTS
    assert parse_queries(io.StringIO(content)).texts == TEXTS


@pytest.mark.parametrize(
    ("name", "content", "texts", "notice"),
    [
        ("q.jsonl", '{"query": "a", "text": "b"}\n' * 2, ["b", "b"], "field 'text', not from 'query'"),
        ("q.csv", "Question,Query\na,b\n", ["b"], "field 'query', not from 'question'"),
        ("q.csv", 'id,text\n1,"a\n2,b\n3,27"\n', ["a\n2,b\n3,27"], "lines 2 to 4 are read as one row"),
    ],
)
def test_a_doubtful_reading_is_said_once(tmp_path, caplog, name, content, texts, notice):
    (tmp_path / name).write_text(content)
    assert read_texts(tmp_path / name) == texts
    assert caplog.text.count(notice) == 1


@pytest.mark.parametrize(
    "table",
    [
        'id,query,secrets\n1,"gout, Ann",Ann\n',
        '"Query"\t"secrets"\ngout, Ann\tAnn',
        'text, secrets\n"gout, Ann", Ann',
        'query,my notes,secrets\n"gout, Ann",,Ann',
    ],
)
def test_a_piped_table_keeps_its_secrets_apart(table):
    asked = parse_queries(io.StringIO(table))
    assert (asked.texts, asked.secrets) == (["gout, Ann"], [["Ann"]])


def test_an_endless_line_is_refused_without_being_read_to_its_end(monkeypatch):
    monkeypatch.setattr("queryveil.ingest.lines.MAX_LINE_CHARACTERS", 1000)
    stream = io.StringIO("a" * 1000 + "\n" + "b" * 50_000)
    with pytest.raises(InputError, match="line 2: is longer than the limit of 1,000"):
        parse_queries(stream)
    assert stream.tell() == 2002


SECRET = "zoé has syphilis"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("q.txt", SECRET.encode("cp1252"), "not UTF-8"),
        ("q.txt", SECRET.encode("utf-16"), "not UTF-8"),
        ("q.txt", "syphilis".encode("utf-16-le"), "NUL byte"),
        ("q.txt", b"\xef\xbb\xbf\r\n \r\n", "is empty"),
        ("q.txt", f'{{"text": "a"}}\n\n{SECRET}\n'.encode(), "line 3: expected one JSON object"),
        ("q.txt", f'// exported\n{{"id": 1, "text": "{SECRET}"}}'.encode(), "line 2: is JSON, but line 1"),
        ("q.txt", f'Mine\n{{\n  "query": "{SECRET}"\n}}'.encode(), "line 3: is JSON, but line 1"),
        ("q.jsonl", f'{{"text": "{SECRET}'.encode(), "line 1: expected one JSON object"),
        ("q.jsonl", f'{{"{SECRET}": 1}}'.encode(), "line 1: has no 'text' field"),
        ("q.jsonl", f'"{SECRET}"'.encode(), "line 1: expected a JSON object"),
        ("q.jsonl", f'{{"text": ["{SECRET}"]}}'.encode(), "must be a string, not list"),
        ("q.jsonl", b'{"text": "syphilis \\ud83d"}', "not valid Unicode"),
        ("q.jsonl", b'{"text": "syphilis"}\n{"text": " "}', "line 2: the text is empty"),
        ("q.json", b"[" * 100_000, "too deeply nested"),
        ("q.txt", f'[\n\n{{"text": "a"}},\n{SECRET}]'.encode(), "line 4: expected a JSON array"),
        ("q.csv", b'id,text\n1,"\\"syphilis\\""\n', 'write " as ""'),
        ("q.csv", f"1,{SECRET}\n".encode(), "needs a header row"),
        ("q.csv", f'id,text\n1,"{SECRET}\n2,b\n'.encode(), "line 2: a quote is not closed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_error_names_the_cause_and_never_the_query(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause) as raised:
        read_texts(tmp_path / name)
    assert name in str(raised.value)
    assert "syphilis" not in "".join(traceback.format_exception(raised.value))


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    with pytest.raises(InputError, match=r"nope\.txt: No such file"):
        read_texts(tmp_path / "nope.txt")
    with pytest.raises(InputError, match="cannot read"):
        read_texts(tmp_path)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.text(st.characters(codec="utf-8")).map(str.strip).filter(bool), min_size=1), st.booleans())
def test_json_lines_carry_any_text_unchanged(texts, escaped):
    lines = "".join(json.dumps({"text": text}, ensure_ascii=escaped) + "\n" for text in texts)
    assert parse_queries(io.StringIO(lines)).texts == texts
