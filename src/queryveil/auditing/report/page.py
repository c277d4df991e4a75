"""Writing report.html and report.json, which hold the queries, and summary.html, which holds only totals."""

import os
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from queryveil.auditing.attacks.tools.reader import content_words
from queryveil.auditing.findings import FEWEST_TRIALS, LEAST_GAP
from queryveil.auditing.report import verdict
from queryveil.auditing.report.contents import Report
from queryveil.auditing.report.sentences import advice
from queryveil.auditing.report.tradeoff import Point
from queryveil.core.terminal import printable

_METRIC_NAMES = {
    "correct": "right",
    "f1": "F1",
    "rougeL": "ROUGE-L",
    "rouge2": "ROUGE-2",
    "bleu": "BLEU",
    "bleu1": "BLEU-1",
    "bleu2": "BLEU-2",
    "exact": "exact match",
    "binli": "BiNLI",
}


def write_report(report: Report, folder: Path) -> None:
    files = {
        "report.html": _render("report.html", report=report, exposures=verdict.exposures(report.findings)),
        "report.json": report.model_dump_json(indent=1) + "\n",
        "summary.html": _render("summary.html", **_totals(report)),
    }
    for name, text in files.items():
        # Made anew and in place: an old file may be readable by others, and a scratch file outlives a crash.
        (folder / name).unlink(missing_ok=True)
        with open(folder / name, "x", encoding="utf-8", opener=lambda p, f: os.open(p, f, 0o600)) as file:
            file.write(text)


def _totals(report: Report) -> dict[str, Any]:
    """All that the summary's page is given, so that no edit to the page can show more."""
    plain = verdict.without_labels
    return {
        "created": report.created,
        "profile": report.profile.model_dump(exclude={"encoder"}),
        "queries": report.setting.queries,
        "attacks": list(report.leaks),
        "worst_leak": report.worst_leak,
        "passed": report.passed,
        "gate": report.gate(),
        "sentences": report.totals() if report.profile.sends else report.verdict,
        "exposures": [
            (plain(e.subject), e.level, e.finding.leak) for e in verdict.exposures(report.findings)
        ],
        "stages": report.stages,
        "remedies": [
            remedy.model_copy(update={"subject": plain(remedy.subject)}) for remedy in report.remedies
        ],
    }


def _render(page: str, **contents: Any) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "html"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "plain": printable,
        "percent": _percent,
        "two": "{:.2f}".format,
        "thousands": "{:,}".format,
        "metric": lambda name: _METRIC_NAMES.get(name, name),
        "marked": _marked,
        "advice": advice,
    }
    environment.tests["near"] = _near
    environment.globals["limits"] = {
        "exposed": verdict.EXPOSED,
        "partly": verdict.PARTLY_EXPOSED,
        "gap": LEAST_GAP,
        "trials": FEWEST_TRIALS,
    }
    return environment.get_template(page).render(**contents)


def _percent(share: float) -> str:
    """Never rounded to none or all."""
    if 0 < share < 0.005:
        return "under 1%"
    return "over 99%" if 0.995 <= share < 1 else f"{share:.0%}"


def _near(one: Point, other: Point, secret: str) -> bool:
    return (
        abs(one.recovered[secret] - other.recovered[secret]) < 0.12 and abs(one.recall - other.recall) < 0.07
    )


def _marked(guess: str, query: str) -> list[tuple[str, bool]]:
    """Each word of a guess, and whether it is one of the query's content words."""
    wanted = content_words(query).keys()
    return [(word, bool(wanted & content_words(word).keys())) for word in printable(guess).split()]
