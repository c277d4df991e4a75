"""`results`: `lookup` and `keywords` again, for a provider that keeps only the rows it returned, in order."""

from queryveil.auditing.attacks.keywords import read_words
from queryveil.auditing.attacks.lookup import Lineup, fill_in, pick_from_list
from queryveil.auditing.scene import Result, Scene


def run(scene: Scene) -> Result:
    findings = pick_from_list(Lineup(scene.rows, scene.candidates), len(scene.texts), "results").findings
    for template, fillings in zip(scene.templates, scene.fillings, strict=True):
        findings += fill_in(Lineup(scene.rows, fillings), template, "results")
    words = read_words(scene, scene.rows, "results")
    return Result(findings + words.findings, words.guesses)
