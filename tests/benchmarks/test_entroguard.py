import json

import numpy as np
import pytest
import torch
from transformers import AutoTokenizer, BertConfig, BertForSequenceClassification

from benchmarks.entroguard.__main__ import SECTIONS, main, parse
from benchmarks.entroguard.lab import Lab
from benchmarks.entroguard.measures import spaced
from benchmarks.entroguard.providers import filtered
from queryveil.core.similarity import unit
from queryveil.core.synthetic_queries import synthetic_queries
from queryveil.demo.corpus import sample_rows


@pytest.fixture(scope="module")
def arguments(tiny_model, tmp_path_factory):
    """Every input of the benchmark, at toy size."""
    folder, rows = tmp_path_factory.mktemp("inputs"), sample_rows().take(range(40))
    (folder / "texts.txt").write_text("\n".join(synthetic_queries(rows, 90)[0]), encoding="utf-8")
    records = [json.dumps({"_id": id_, "text": rows.title(n)}) for n, id_ in enumerate(rows.ids)]
    (folder / "corpus.jsonl").write_text("\n".join(records))
    (folder / "queries.jsonl").write_text("\n".join(r.replace('"_id": "', '"_id": "q') for r in records[:8]))
    (folder / "qrels").mkdir()
    (folder / "qrels/test.tsv").write_text("".join(f"q{id_}\t{id_}\t1\n" for id_ in rows.ids[:8]))
    torch.manual_seed(0)
    config = BertConfig(
        hidden_size=8, num_hidden_layers=1, num_attention_heads=2, id2label={0: "entailment", 1: "no"}
    )
    BertForSequenceClassification(config).save_pretrained(folder / "nli")
    AutoTokenizer.from_pretrained(tiny_model).save_pretrained(folder / "nli")
    paths = [
        "--model",
        tiny_model,
        "--texts",
        folder / "texts.txt",
        "--beir",
        folder,
        "--nli",
        folder / "nli",
    ]
    steps = [f"--{name}-steps=2" for name in ("guard", "attack", "adapt", "tuning", "corrector")]
    return [*map(str, paths), *steps, "--test=3", "--attack-batch=8", "--drafts=8", "--rounds=1"]


def test_a_resumed_run_makes_the_whole_report_at_equal_cosine(arguments, tmp_path):
    arguments = [*arguments, "--out", str(tmp_path)]
    main([*arguments, "--sections", "retrieval", "--guards", "entroguard", "entroguard:printed"])
    first = {path: path.read_bytes() for path in tmp_path.glob("results/*")}
    cosines = [json.loads(text)["cosine"] for path, text in first.items() if "none" not in path.name]
    np.testing.assert_allclose(cosines, [0.964] * 5, atol=0.005)

    main(arguments)
    assert list(json.loads((tmp_path / "tables.json").read_bytes())) == list(SECTIONS)
    assert all(path.read_bytes() == text for path, text in first.items())
    assert (tmp_path / "lens.png").exists()


def test_the_guard_the_attackers_and_the_test_share_no_line(arguments, tmp_path):
    options = parse([*arguments, "--out", str(tmp_path)])
    lines, options.texts = options.texts.read_text(encoding="utf-8"), tmp_path / "twice.txt"
    options.texts.write_text("\n".join([lines, *lines.upper().splitlines()[::5]]), encoding="utf-8")
    groups = [{text.casefold() for text in texts} for texts in Lab(options).texts.values()]
    assert all(groups) and len(set.union(*groups)) == sum(map(len, groups))


def test_settings_are_never_chosen_on_the_tests_queries():
    assert not set(spaced(range(5000), dev=True)) & set(spaced(range(5000), dev=False))
    with pytest.raises(SystemExit, match="more than 2,000 queries"):
        spaced(range(300), dev=True)


def test_the_filtering_provider_undoes_two_opposite_shifts():
    chance = np.random.default_rng(0)
    public, exact = (unit(chance.normal(size=(count, 40))) for count in (5000, 1000))
    shifts = chance.choice([-0.5, 0.5], (1000, 1)) * public[0]
    assert np.vecdot(unit(exact + shifts), exact).mean() < 0.9
    assert np.vecdot(unit(filtered(exact + shifts, public)), exact).mean() > 0.98
