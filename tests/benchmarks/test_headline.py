import json
import re

import numpy as np
import pytest

from benchmarks import headline


def test_a_provider_recovers_the_secret_that_the_requests_tell_apart_and_guesses_the_other():
    conditions = [condition for _name in range(5) for condition in range(4)]
    shares = headline.recovered(lambda: np.eye(4)[conditions], None, (5, 4))
    assert shares == pytest.approx([1 / 5, 1])


def test_the_noise_in_a_providers_own_copies_does_not_count_in_a_guards_favour():
    chance, exact = np.random.default_rng(0), np.eye(200)

    def noisy():
        return exact + chance.normal(scale=0.2, size=exact.shape)

    assert headline.recovered(noisy, exact, (200,))[0] > 0.9


def test_one_command_compares_every_way_and_resumes(beir, tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr(headline, "_GUARD_TEXTS", 40)
    monkeypatch.setattr(headline, "NAMES", headline.NAMES[::10])
    monkeypatch.setattr(headline, "_TIMED", 5)
    command = f"--beir {beir} --model {tiny_model} --out {tmp_path} --bits 2 --guard-steps 1 --jobs 1".split()
    headline.main(command)
    results = {path.stem: json.loads(path.read_text()) for path in tmp_path.glob("results/*.json")}
    assert all(results[way]["nDCG@10"] > 0.8 for way in headline.WAYS)
    assert (results["Copy"]["bytes"], results["Copy"]["condition"]) == (0, pytest.approx(1 / 20))
    assert results["No guard"]["bytes"] > 0 and results["No guard"]["query"] == 1
    assert results["Anchors"]["query"] <= 4 / 30 + 1e-9  # two bits tell four groups apart
    assert (tmp_path / "headline.png").exists()

    report = (tmp_path / "report.md").read_text(encoding="utf-8")
    assert "| Anchors, 2 bits |" in report
    monkeypatch.setattr(headline, "measure", lambda *_: pytest.fail("only the times are taken again"))
    monkeypatch.setattr(headline, "milliseconds", lambda *_: 1234.5)
    headline.main(command)
    assert (tmp_path / "report.md").read_text(encoding="utf-8") == re.sub(r"[\d.]+ ms", "1234.5 ms", report)
    with pytest.raises(SystemExit, match="other arguments"):
        headline.main([*command, "--bits", "3"])
