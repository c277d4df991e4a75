"""How much of a held-out text the inverters recover.

python -m benchmarks.inversion --texts FILE [FILE ...] --out DIR [--device cuda]

The first 1,000 lines of the first file are the test. The next 1,000 are for tuning (--dev scores those
instead). Neither, nor any line with the same words as one of them, is trained on.
"""

import argparse
from functools import cache, partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from benchmarks.reporting import markdown, remembered, show_progress, write_tables
from benchmarks.splits import split
from queryveil.auditing.metrics import score_texts
from queryveil.ingest.texts import read_texts
from queryveil.models.encoders import DEFAULT_MODEL, load_embedder
from queryveil.models.inverters.settings import GeiaSettings, Vec2TextSettings
from queryveil.models.inverters.vec2text import train_vec2text

METRICS = {"rougeL": "ROUGE-L", "rouge2": "ROUGE-2", "bleu": "BLEU", "exact": "Exact match"}
LENGTHS = [1, 7, 11, 16]  # in words
SIZES = ("steps", "batch", "width", "layers", "vocabulary", "seed")
_OTHER_LINES = 200


def tables(guesses, tests, others):
    """Every metric on the test, and ROUGE-L for each kind of query. `guesses` is by set, then by attacker."""
    scores = {name: score_texts(tests, found, list(METRICS)) for name, found in guesses["test"].items()}
    first = guesses["test"]["geia"]
    floor = {"geia, another line's vector": score_texts(tests, first[1:] + first[:1], list(METRICS))}
    means = [
        [name, *(float(each[metric].mean()) for metric in METRICS)] for name, each in (scores | floor).items()
    ]

    lengths = np.array([len(text.split()) for text in tests])
    bands = {f"{low} to {high - 1}": (low <= lengths) & (lengths < high) for low, high in pairwise(LENGTHS)}
    bands[f"{LENGTHS[-1]} or more"] = lengths >= LENGTHS[-1]
    kinds = {
        f"{band} words": [each["rougeL"][rows] for each in scores.values()] for band, rows in bands.items()
    }
    for name, texts in others.items():
        kinds[name] = [score_texts(texts, found, ["rougeL"])["rougeL"] for found in guesses[name].values()]
    rows = [
        [kind, len(found[0]), *(f"{each.mean():.2f}" for each in found)]
        for kind, found in kinds.items()
        if len(found[0])
    ]
    return {
        "scores": markdown(["Attacker", *METRICS.values()], means),
        "kinds": markdown(["Queries", "Lines", *scores], rows),
    }


def parse(argv):
    defaults = Vec2TextSettings()
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--texts", type=Path, nargs="+", required=True)
    add("--out", type=Path, required=True)
    add("--model", default=DEFAULT_MODEL)
    add("--device", default="cpu")
    add("--held-out", type=int, default=1000)
    add("--dev", action="store_true")
    add("--also", type=Path, nargs="*", default=[], help="texts of another kind, to attack but not train on")
    for name in SIZES:
        add(f"--{name}", type=int, default=getattr(defaults.first, name))
    add("--corrector-steps", type=int, default=defaults.steps)
    add("--drafts", type=int, default=defaults.drafts)
    add("--rounds", type=int, default=defaults.rounds)
    return parser.parse_args(argv)


def main(argv=None):
    arguments = parse(argv)
    first = GeiaSettings(**{name: getattr(arguments, name) for name in SIZES})
    settings = Vec2TextSettings(first, arguments.corrector_steps, arguments.drafts, arguments.rounds)
    others = {file.stem: read_texts(file)[:_OTHER_LINES] for file in arguments.also}
    tests, dev, public = split(arguments.texts, arguments.held_out, [t for ts in others.values() for t in ts])
    tests, embedder = dev if arguments.dev else tests, load_embedder(arguments.model, arguments.device)
    trained = cache(partial(train_vec2text, embedder, public, settings, device=arguments.device))

    def invert(texts):
        vectors = embedder.encode(texts)
        return {"geia": trained().first.invert(vectors), "vec2text": trained().invert(vectors)}

    guesses = {
        name: remembered(arguments.out / "guesses" / f"{name}.json", partial(invert, texts))
        for name, texts in ({"test": tests} | others).items()
    }
    write_tables(arguments.out, "Trained inverters", tables(guesses, tests, others))


if __name__ == "__main__":
    show_progress()
    main()
