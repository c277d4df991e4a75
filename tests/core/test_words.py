"""The sample sentences are model-written."""

import unicodedata
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from queryveil.core.words import RULES, WordPositions, terms
from queryveil.live.reply import Reply
from queryveil.modes import load_profile
from queryveil.types import Encoded, Rows

# A query, a text in which a reader would find it, and one in which they would not.
READINGS = [
    ("서울", "서울에서는 축제가 열린다", "울산에서는 축제가 열린다"),
    ("암", "암은 조기에 발견해야 한다", "감기는 쉬면 낫는다"),
    (unicodedata.normalize("NFD", "당뇨병"), "당뇨병을 치료한다", "병뇨당을 치료한다"),
    ("上海", "我住在上海市", "船在海上航行"),
    ("ガン", "胃ｶﾞﾝの検査", "空きカンの回収"),
    ("癌", "肺癌的治疗", "肺炎的治疗"),
    ("เบาหวาน", "ผู้ป่วยโรคเบาหวานควรออกกำลังกาย", "บ้านเราหาวันว่าง"),
    ("ข้าว", "ฉันกินข้าวเย็น", "ฉันอ่านข่าวเย็น"),
    ("مستشفى", "ذهب إلى المُسْتَشْفَى", "ذهب إلى المدرسة"),
    ("السكري", "مصاب بالسكري", "مصاب بالربو"),
    ("أدوية", "وادويـــة أخرى", "وأجهزة أخرى"),
    ("كتاب", "کتاب\u200cها", "دفتر\u200cها"),
    ("מרפאה", "הוא עובד במרפאה", "הוא עובד במשרד"),
    ("दवा", "दवाओं की सूची", "दावत की सूची"),
    ("ज़ुकाम", "जुकाम और खांसी", "बुखार और खांसी"),
    ("ঢাকা", "ঢাকায় বৃষ্টি", "কলকাতায় বৃষ্টি"),
    ("таблетка", "Две ТАБЛЕТКИ в день", "Две капли в день"),
    ("φάρμακο", "ΤΩΝ ΦΑΡΜΑΚΩΝ", "ΤΩΝ ΓΙΑΤΡΩΝ"),
    ("STRASSE", "die Straße", "die Gasse"),
    ("Lodz isik oedema", "Łódź IŞIK ışık œdema", "Lund"),
    ("2024", "عام ٢٠٢٤", "عام ٢٠٢٣"),
    ("covid 19", "ＣＯＶＩＤ－１９", "flu"),
    ("Muller", "M¨uller and Mu\u0308ller", "Miller"),
    ("asthma, m2", "per m², in asthma¹²", "per m³"),
    ("fibrosis", "\ufb01brosis", "cirrhosis"),
    *(
        ("hypertension", f"in hyper{left}tension", "in hyper tension")
        for left in [
            "\xad",
            "\u200b",
            "\u200d",
            "\u2060",
            "\ufffe",
            "-\n",
            "- \r\n ",
            "- ",
            "\xad\n",
            "\u2010\n",
        ]
    ),
    ("long term", "long-\nterm care", "longer care"),
    ("давление", "дав-\nление", "дав ление"),
]


@pytest.mark.parametrize(("query", "found", "other"), READINGS, ids=range(len(READINGS)))
def test_words_match_as_a_reader_would_match_them(query, found, other):
    assert set(terms(query)) <= set(terms(found))
    assert not set(terms(query)) <= set(terms(other))


# The ways to type one thing, and other things with the same parts.
CODES = [
    (
        ["XR-44170", "xr44170", "XR 44170", "xr_44170", "XR‑44170", "ＸＲ－４４１７０"],
        ["44170-XR", "XR-44107"],
    ),
    (["555-010-4477", "5550104477", "(555) 010 4477", "555.010.4477"], ["010-555-4477", "4477 555 010"]),
    (["1.2.3", "v1.2.3", "1-2-3", "1_2_3"], ["3.2.1", "1.3.2", "2.1.3", "1.2.2"]),
    (["1.12.1", "v1.12.1"], ["11.2.1", "1.1.12", "12.1.1"]),
    (["E11.9", "e119", "E 11.9"], ["E9.11", "E11.8"]),
    (["2.5 mg", "2.5mg", "2,5 mg"], ["25 mg", "5.2 mg", "5 mg"]),
    (["25 mg", "25mg", "25-mg"], ["2.5 mg", "2.5mg"]),
    (["10,000", "10000", "10 000", "10.000"], ["1,000", "100,000"]),
    (["401(k)", "401k", "401-K", "401 (k)"], ["k-401"]),
    (["SW1A 1AA", "sw1a1aa", "SW1A-1AA"], ["AA1A 1SW"]),
    (["AB-12-CD-34", "ab12cd34", "AB 12 CD 34", "AB12-CD34"], ["CD-34-AB-12", "AB-34-CD-12"]),
    (["max_retry_count", "maxRetryCount", "max-retry-count", "MAX_RETRY_COUNT"], ["retry_count_max"]),
    (["HTTPServer", "http_server", "http.server"], ["server_http"]),
    (["O’Brien", "OBrien", "o'brien"], ["Bryan"]),
    (["e-mail", "email", "E.Mail"], ["letter"]),
]


@pytest.mark.parametrize(("spellings", "others"), CODES, ids=[codes[0] for codes, _ in CODES])
def test_any_spelling_of_a_code_puts_any_other_ahead_of_its_lookalikes(spellings, others):
    for written in spellings:
        texts = [f"notes on {code}, as filed" for code in (written, *others)]
        for typed in spellings:
            right, *wrong = (len(set(terms(typed)) & set(terms(text))) for text in texts)
            assert right > max(wrong), (typed, written)


def assert_counted_alike(texts, rules, together=True):
    index, counts = WordPositions(texts, rules), [Counter(terms(text, rules)) for text in texts]
    every = sorted(set().union(*counts))
    for wanted in [every] if together else [[term] for term in every]:
        assert index.counts(wanted).tolist() == [[count[term] for count in counts] for term in wanted]


@pytest.mark.parametrize("rules", [1, 2, 3])
def test_the_index_counts_the_same_terms_in_every_script(rules):
    assert_counted_alike([text for reading in READINGS for text in reading], rules)


PIECES = [*"-_./:,'()#  \né字", " ", "a", "X", "in", "dying", "User", "HTTP", "s", "1", "25", "4477"]


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=14).map("".join), min_size=1, max_size=3))
def test_the_index_counts_the_same_codes_whichever_is_asked_for(texts):
    assert_counted_alike(texts, RULES, together=False)


@pytest.mark.parametrize("piece", ["1 ", "1-", "a1", "aB", "a-", "1(", "a b1 "])
def test_a_long_code_gains_terms_in_step_with_its_length(piece):
    assert sum(map(len, terms(piece * 5_000))) < 20 * 5_000


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        (1, "hyper tension co op łodz 上 海 市 \u1109\u1165\u110b\u116e\u11af\u110b\u1166 таблетки بالسكري"),
        (2, "hyper hypertens tension coop lodz 上海 海市 上 海 市 서울 울에 서 таблетк سكر"),
    ],
)
def test_numbered_rules_never_change(rules, expected):
    assert (
        terms("The hyper-\ntension co\xadop, Łódź 上海市 서울에 таблетки بالسكري", rules) == expected.split()
    )


def test_only_rules_3_know_codes():
    text = "XR-44170; v1.2.3; getUser; 2.5mg"
    assert terms(text, 1) == terms(text, 2) == ["xr", "44170", "v1", "2", "3", "getus", "2", "5mg"]
    gained = Counter(term.rstrip("·") for term in terms(text, 3)[8:])
    once = ["v", "1", "123", "1·2", "2·3", "get", "user", "5", "2·5", "mg", "2·5mg"]
    assert gained == {"44170": 2, "xr44170": 7, "v123": 7} | dict.fromkeys(once, 1)


def test_an_old_profile_keeps_its_rules_even_when_saved_again(tmp_path):
    """Under rules 1 a soft hyphen parts words as a space does. Under the newest it joins them."""
    fixtures = Path(__file__).parents[1] / "fixtures" / "format-1"
    for name in ("anchor", "lexical"):
        load_profile(fixtures / name).save(tmp_path / name)
    anchor, lexical = load_profile(tmp_path / "anchor"), load_profile(tmp_path / "lexical")
    spaced, soft = "blood pressure", "blood\xadpressure"
    vector, table, router = anchor.guard.table[0], lexical.alignment.table, anchor.guard.router
    assert table.direction(spaced).any() and np.array_equal(table.direction(soft), table.direction(spaced))
    weights = [router.likely_answers(text, vector)[1].tolist() for text in (soft, spaced, "bloodpressure")]
    assert weights[0] == weights[1] != weights[2]
    reply = Reply(
        Rows(["a", "b"], [soft, spaced], [{}, {}], anchor.guard.table[:2]), "dot", anchor.bm25, None
    )
    scores = reply.score(Encoded(soft, vector, vector), None, words=True).words
    assert scores[0] == scores[1] > 0


def test_a_new_profile_has_the_newest_rules(profile_dir):
    profile = load_profile(profile_dir)
    assert profile.bm25.rules == profile.guard.router.rules == RULES
