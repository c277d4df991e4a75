"""What `queryveil audit` recovers under no guard, noise and anchors.

    python -m benchmarks.audit --beir DIR --vectors FILE --questions FILE --out DIR

The first questions are audited, and the attackers learn from the rest. Each guard's whole report is kept in --out.
"""

import argparse
import re
from functools import partial
from pathlib import Path

import queryveil
from benchmarks.reporting import markdown, remembered, show_progress, write_tables
from queryveil.ingest.texts import read_texts

GUARDS = ("gaussian", "anchor")
_VARIATION = re.compile(r"repeats|knowing the|\(f1\)|^`results`: (Pick|Fill)")  # left out of the short table


def measure(guard, store, arguments):
    """{question: [static, adaptive, chance, with no guard]}, less any question that an attacker could not settle."""
    folder, questions = arguments.out / guard, read_texts(arguments.questions)
    folder.mkdir(exist_ok=True)
    settings = {"guard": guard, "fetch": arguments.fetch, "withhold": "declared", "precision": "int8"}
    settings |= {"bits": arguments.bits} if guard == "anchor" else {}
    queryveil.fit(store, arguments.model, folder / "profile", **settings)
    audited, known = questions[: arguments.held_out], questions[arguments.held_out :]
    report = queryveil.audit(
        folder / "profile", audited, folder / "report", texts=known, device=arguments.device
    )
    found = {}
    for finding in report.findings:
        about = finding.question + (f', in "{finding.template}"' if finding.template else "")
        for metric in filter(finding.static.metrics.get, finding.adaptive.metrics):
            static, adaptive = finding.static.metrics[metric], finding.adaptive.metrics[metric]
            found[f"`{finding.attack}`: {about} ({metric})"] = [
                static.score.mean,
                adaptive.score.mean,
                adaptive.floor.mean,
                adaptive.ceiling.mean,
            ]
    return found


def table(results, questions):
    def row(question):
        *_, chance, plain = results["anchor"][question]
        found = (results[guard].get(question) for guard in GUARDS)
        cells = (f"{each[0]:.0%} / {each[1]:.0%}" if each else "" for each in found)
        return [question.removesuffix(" (correct)"), f"{plain:.0%}", *cells, f"{chance:.0%}"]

    header = ["What the provider gets right", "No guard", *(f"`{guard}`" for guard in GUARDS), "Chance"]
    return markdown(header, map(row, questions))


def parse(argv):
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--beir", type=Path, required=True)
    add("--vectors", type=Path, help="the model's ready .npy vectors, a row per corpus line")
    add("--questions", type=Path, required=True)
    add("--out", type=Path, required=True)
    add("--model")
    add("--device", default="cpu")
    add("--held-out", type=int, default=1000, help="how many questions are audited")
    add("--fetch", type=int, default=1000)
    add("--bits", type=int, default=10)
    return parser.parse_args(argv)


def main(argv=None):
    arguments = parse(argv)
    out, store = arguments.out, arguments.out / "store.db"
    out.mkdir(parents=True, exist_ok=True)
    remembered(
        out / "store.json",
        partial(queryveil.index, arguments.beir, store, arguments.model, vectors=arguments.vectors),
    )
    results = {
        guard: remembered(out / f"{guard}.json", partial(measure, guard, store, arguments))
        for guard in GUARDS
    }
    every = list(results["anchor"])
    main_ones = [question for question in every if not _VARIATION.search(question)]
    write_tables(out, "The audit", {"findings": table(results, main_ones), "all": table(results, every)})


if __name__ == "__main__":
    show_progress()
    main()
