import json

import pytest

from benchmarks.steer.inversion import Bench, parse
from benchmarks.steer.inversion_report import CEILING, SND, equal_leakage, scored, write_report

QUERY = "a b c d e f g h i j"


def reading(words):
    """Both attackers' guesses, with this many of the query's ten words right: ROUGE-L is 10 times that."""
    guess = " ".join(QUERY.split()[:words] + ["x"] * (10 - words))
    return {"vec2text": [guess], "geia": [guess]}


def row(method, words, **more):
    return {"method": method, "cosine": 0.9, "queries": [QUERY], "static": reading(words), **more}


def noised(level, words):
    return row(SND, words, level=level, served=["x"], upload=[QUERY])


@pytest.mark.parametrize(("target", "level"), [(90, 1), (50, 1.75), (40, 2), (10, None)])
def test_equal_leakage_lies_between_the_levels_that_were_run(target, level):
    sweep = [scored(noised(*point)) for point in [(2, 4), (1, 8), (3, 2)]]
    assert equal_leakage(sweep, "static vec2text", target) == (level and pytest.approx(level))


def test_the_adaptive_column_is_the_best_attack_and_never_below_the_static_one(tmp_path):
    rows = [
        row(CEILING, 10),
        row("linear", 3, local="mini", adaptive=reading(2)),
        row("mlp-base", 6, local="mini", adaptive=reading(9)),
        noised(1, 8),
        noised(2, 4),
    ]
    write_report(rows, tmp_path)
    text = (tmp_path / "report.md").read_text(encoding="utf-8")
    cells = [line.split(" | ") for line in text.splitlines()[7:11]]
    assert [(line[2][:4], line[6][:4]) for line in cells] == [
        ("30.0", "30.0"),
        ("60.0", "90.0"),
        ("80.0", "100."),
        ("40.0", "100."),
    ]
    assert "at noise 1.50" in text
    assert {file.name for file in tmp_path.glob("*.png")} == {
        "figure4-inversion.png",
        "figure6-inversion.png",
    }


def test_a_second_run_measures_only_the_missing_rows(tmp_path, monkeypatch):
    bench = Bench(parse(["--questions", "q", "--texts", "s", "--out", "o"]), [QUERY], [], [], None)
    (tmp_path / "rows").mkdir()
    (tmp_path / "rows/snd-1.5.json").write_text(json.dumps({"level": "earlier"}))
    monkeypatch.setattr(bench, "noised", lambda level: {"level": level})
    assert [row["level"] for row in bench.run(tmp_path, only=["snd-1"])] == [1, "earlier"]
