"""From an attack's scores to a leak, a verdict and the gate."""

import numpy as np
import pytest

from queryveil.auditing.attacks.keywords import score_words
from queryveil.auditing.findings import NEEDS_REMOTE_MODEL, Finding, Trials, conclude
from queryveil.auditing.report.contents import ProfileFacts, Report


def outcome(score, ceiling=1.0, floor=0.0, count=200):
    scores = [(np.arange(count) < round(share * count)).astype(float) for share in (score, ceiling, floor)]
    return conclude({"correct": Trials(*scores)})


def finding(adaptive, static=NEEDS_REMOTE_MODEL, attack="lookup", task="list", **more):
    return Finding(attack=attack, task=task, static=static, adaptive=adaptive, **more)


def report(findings, max_leak):
    return Report.model_construct(
        findings=findings, max_leak=max_leak, profile=ProfileFacts.model_construct()
    )


BLIND = outcome(0.1, ceiling=0.12, floor=0.1)


def test_the_leak_is_the_place_between_floor_and_ceiling():
    leak = outcome(0.3, ceiling=0.9, floor=0.1).leak
    assert leak.mean == pytest.approx(0.25)
    assert 0.17 < leak.low < 0.25 < leak.high < 0.33
    assert outcome(0.0, floor=0.1).leak.mean == 0
    assert outcome(1.0, ceiling=0.9).leak.mean == 1


@pytest.mark.parametrize("weak", [BLIND, outcome(0, count=9), outcome(0, count=0), outcome(0, 0.2, count=10)])
def test_an_attack_that_shows_nothing_unprotected_is_inconclusive(weak):
    assert (weak.status, weak.leak) == ("inconclusive", None)
    assert finding(weak).level == "unknown"


def test_the_headline_is_the_worse_attacker():
    assert finding(outcome(0.2), static=outcome(0.7)).leak == pytest.approx(0.7)
    assert finding(outcome(0.7), static=outcome(0.2)).leak == pytest.approx(0.7)
    assert finding(BLIND, static=outcome(0.0)).leak is None


def test_too_few_queries_cannot_make_a_secret_look_hidden():
    assert finding(outcome(0.1, count=500)).level == "mostly hidden"
    assert finding(outcome(0.1, count=10)).level == "partly exposed"


@pytest.mark.parametrize(
    ("findings", "limit", "passed", "words"),
    [
        ([finding(outcome(0.3))], 0.3, True, "within"),
        ([finding(outcome(0.3))], 0.29, False, "above"),
        ([finding(outcome(0.1)), finding(outcome(0.9), task="short-list")], 0.2, True, "within"),
        (
            [finding(BLIND), finding(outcome(0.1), task="secret", secret="name")],
            0.2,
            False,
            "of your queries",
        ),
        ([finding(BLIND)], 1, False, "no attack could conclude"),
        ([finding(outcome(0)), finding(BLIND, attack="geia")], 0.9, False, "geia could conclude nothing"),
        ([finding(outcome(0)), finding(BLIND, attack="geia")], 1, True, "within"),
        ([finding(BLIND)], None, None, ""),
    ],
)
def test_the_gate(findings, limit, passed, words):
    assert report(findings, limit).passed is passed
    assert words in report(findings, limit).gate()


def test_the_verdict_warns_that_related_searches_add_up():
    one, many = (
        finding(outcome(0.02), task="secret", secret="name"),
        finding(outcome(0.9), task="related", secret="name", queries=5),
    )
    hidden, warning = report([one, many], None).verdict
    assert "mostly failed" in hidden
    assert "add up: from 5 different queries" in warning
    assert "90%" in warning


def test_guessing_every_word_does_not_win():
    query, everything = "What treats migraines in children?", [f"word{n}" for n in range(997)]
    f1, recall, precision = score_words([query], [[*everything, "treat", "migraine", "children"]])[:, 0]
    assert (recall, precision) == (1, 0.003)
    assert f1 < 0.01
    assert score_words([query, "who is he"], [["migraine", "gout"], ["he"]]).T.tolist() == [[0.4, 1 / 3, 0.5]]
