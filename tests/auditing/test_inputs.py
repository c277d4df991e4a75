"""Templates, training text, and the arguments that are refused before any work."""

import pytest

import queryveil
from queryveil.auditing.templates import make_templates, phrasings
from queryveil.auditing.training_text import among


def test_the_built_in_secrets_test_is_fifty_names_by_twenty_conditions():
    template = make_templates()[0]
    assert template.public
    assert template.shape == (50, 20)
    assert len(set(template.fillings())) == 1000
    assert all(len(set(phrasings(secret))) == 20 for secret in ("name", "condition", "anything"))


def test_a_users_template_is_filled_literally_and_is_private():
    secrets = {"a": ["{b}", r"\1", "{b}"], "b": ["x", "y"]}
    (template,) = make_templates(["{a} owes {b} {} to {a}"], secrets)
    assert template.fillings() == [f"{a} owes {b} {{}} to {a}" for a in ("{b}", r"\1") for b in "xy"]
    assert not template.public
    assert not make_templates(secrets={"name": ["Ann", "Bo"]})[0].public


def test_an_audited_query_is_recognised_in_the_training_text_however_it_is_written():
    given = ["WHAT  causes gout", "what is a café", "What causes gout?", "what is gout"]
    assert among(given, ["What causes gout?", "What is a cafe?"]).tolist() == [True, True, True, False]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"attacks": "lookup,guess"}, "must be one of"),
        ({"attacks": []}, "must be one of"),
        ({"max_leak": 1.5}, "from 0 to 1"),
        ({"max_leak": float("nan")}, "from 0 to 1"),
        ({"queries": []}, "1 to 5,000"),
        ({"queries": [f"q{n}" for n in range(5001)]}, "1 to 5,000"),
        ({"queries": ["fine", " "]}, "query 2 is empty"),
        ({"queries": [[0.1, 0.2]]}, "takes texts"),
        ({"templates": ["no secret"]}, "no secret in it"),
        ({"templates": ["where is {city}"]}, "--secret city=FILE"),
        ({"templates": ["{name} {condition} {number}"]}, "100,000 ways"),
        ({"secrets": {"name": ["Ann", "Ann"]}}, "at least two"),
        ({"secrets": {"nmae": ["Ann", "Bo"]}}, "no template has"),
    ],
)
def test_bad_arguments_are_refused_before_the_profile_is_read(arguments, message, tmp_path):
    with pytest.raises(queryveil.InputError, match=message):
        queryveil.audit(**{"profile": tmp_path / "none", "queries": ["a query"], **arguments})


@pytest.mark.parametrize(("names", "shape"), [(500, (500, 20)), (700, (100, 20)), (5000, (100, 20))])
def test_a_list_that_gives_too_many_fillings_is_sampled(names, shape):
    (template,) = make_templates(["does {name} have {condition}"], {"name": [f"N{n}" for n in range(names)]})
    assert template.shape == shape
