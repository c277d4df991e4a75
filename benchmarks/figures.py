"""Measure again what the results pages show, and put the new tables and plots in them.

    python -m benchmarks.figures --data DIR --out DIR [--device cuda] [NAME ...]

--data holds `beir/` and `text/`, as benchmarks/results/README.md describes. With no name, every benchmark runs.
Each keeps what it has measured in --out, so a stopped run goes on. Delete its folder there to measure afresh.

A page shows a benchmark's table between `<!-- BENCHMARK: TABLE -->` and `<!-- end -->`, above the day on which
the run began and the machine. The sentences around it are not rewritten: read them again when a table changes.
"""

import argparse
import json
import os
import platform
import re
import shutil
import subprocess
import sys
from datetime import date
from pathlib import Path

from benchmarks import mixed
from benchmarks.reporting import remembered, show_progress

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "benchmarks/results"

_T5, _E5 = "sentence-t5-base", "intfloat/e5-small-v2"
_QUESTIONS, _PASSAGES = "text/questions.txt", "text/wikipedia-passages.txt"
_MIXED = "--beir mixed --vectors mixed/vectors.npy"
_BOTH = "--beir beir/scifact beir/arguana"
_NLI = "--nli cross-encoder/nli-deberta-v3-xsmall"
# Benchmarks that have these arguments in common train each model, and embed each text, only once.
_CORRECTOR = "--corrector-steps 600 --drafts 40000 --rounds 5 --device DEVICE"
_FROM_E5 = f"--provider all-MiniLM-L6-v2 --local {_E5} --texts {_PASSAGES} {_QUESTIONS} --texts-each 8000"
_TO_768 = "--precision int8 --beir beir/scifact --device DEVICE"
_PUBLIC = f"--parts public --questions {_QUESTIONS} --pool {_PASSAGES} beir/medquad --kinds linear mlp-small procrustes"

_GUARD_T5 = f"--model {_T5} --precision int8 --texts {_QUESTIONS} --guard-texts 8000 --guard-steps 120 --device DEVICE"

# Each benchmark's commands, less `python -m benchmarks.` and --out. The quicker ones come first.
BENCHMARKS = {
    "headline": ["headline --beir beir/scifact --vectors vectors/scifact.minilm.npy"],
    "secrets": [f"secrets {_MIXED} --questions text/health-questions.txt text/banking-questions.txt"],
    "cluster": ["cluster --beir beir/scifact --vectors vectors/scifact.minilm.npy"],
    "speed": [f"speed {_MIXED} --texts text/health-questions.txt"],
    "forks": ["forks"],
    "converters": ["converters"],
    "state-machine": ["state_machine"],
    "serve-load": [f"serve_load {_MIXED}"],
    "frontier": [f"headline {_MIXED} --sweep"],
    "audit": [f"audit {_MIXED} --questions {_QUESTIONS} --device DEVICE"],
    "services": [f"services {_MIXED}"],
    "steer-t5": [f"steer --provider {_T5} {_TO_768} {_PUBLIC}"],
    "steer-rows": [f"steer --provider {_T5} {_E5} {_TO_768} --parts rows growth"],
    "steer-curve": [
        f"steer --provider {_T5} {_TO_768} --parts curve --texts {_QUESTIONS} --texts-each 8000"
        " --kinds procrustes mlp-small --seeds 3"
    ],
    "entroguard-bound": [
        f"entroguard {_GUARD_T5} --dev --beir beir/squad-dev --sections retrieval --baselines"
        " --guards entroguard entroguard:0.025 entroguard:0.015"
    ],
    "entroguard-t5": [
        f"entroguard {_GUARD_T5} --attackers geia --attack-steps 700 --attack-vocabulary 16000 {_NLI}"
        " --beir beir/squad-dev beir/scifact --baselines gaussian pgd"
        " --guards entroguard entroguard:0.015 entroguard:printed"
        " --sections providers examples retrieval noise privacy variants lens"
    ],
    "entroguard": [
        f"entroguard --texts {_QUESTIONS} --same-texts {_BOTH} {_NLI} --attack-steps 800 {_CORRECTOR}"
        " --vec2text-test 100 --baselines gaussian textobfuscator"
        " --sections providers retrieval privacy noise latency"
    ],
    "inversion": [
        f"inversion --texts {_QUESTIONS} --also text/health-questions.txt --seed 7 --steps 800 {_CORRECTOR}"
    ],
    "steer": [f"steer {_FROM_E5} {_BOTH} --parts paper baselines --snd-steps 250 --device DEVICE"],
    "steer-inversion": [
        f"steer.inversion {_FROM_E5} --questions {_QUESTIONS} --count 100 --levels 0.5 1.5 4"
        " --only ceiling floor mlp-base snd"
        f" --first-steps 800 --adapting-steps 100 --denoiser-steps 250 {_CORRECTOR}"
    ],
}


def command(line, data, out, device):
    """`beir/`, `text/` and `vectors/` are in `data`, and `mixed` is beside `out`. Ready vectors may be missing."""
    module, *given = line.split()
    words = []
    for word in given:
        home = {"beir": data, "text": data, "vectors": data, "mixed": out.parent}.get(word.split("/")[0])
        if word.startswith("vectors/") and not (data / word).exists():
            words.pop()
        else:
            words.append(str(home / word) if home else device if word == "DEVICE" else word)
    return [sys.executable, "-m", f"benchmarks.{module}", *words, "--out", str(out)]


def measure(name, data, out, device):
    """Whether every command of the benchmark succeeded."""
    lines = BENCHMARKS[name]
    if any("mixed" in line.split() for line in lines) and not (out.parent / "mixed/vectors.npy").exists():
        mixed.build(data, out.parent / "mixed")
    remembered(out / "began.json", lambda: f"{date.today()}, on {_machine(device)}")
    return all(subprocess.run(command(line, data, out, device), cwd=ROOT).returncode == 0 for line in lines)


def refresh(page, name, out):
    """Give `page` the tables that the benchmark `name` wrote to `out`."""
    tables, began = (json.loads((out / file).read_bytes()) for file in ("tables.json", "began.json"))
    source = f"*Measured on {began}, by `make figures ONLY={name}`.*"
    text = page.read_text(encoding="utf-8")
    marked = re.compile(rf"(<!-- {re.escape(name)}: ([\w ]+) -->\n).*?(<!-- end -->)", re.DOTALL)
    new = marked.sub(lambda match: f"{match[1]}\n{tables[match[2]]}\n{source}\n\n{match[3]}", text)
    if new != text:
        page.write_text(new, encoding="utf-8")


def _machine(device):
    if device != "cpu":
        import torch

        return torch.cuda.get_device_name(device) if device.startswith("cuda") else device
    file = Path("/proc/cpuinfo")
    facts = file.read_text() if file.exists() else ""
    named = re.search(r"model name\s*: (.+)", facts)
    processor = re.sub(r"\((R|TM)\)| Processor| CPU| @.*", "", named[1]) if named else platform.machine()
    if "avx" in facts:  # A cloud gives several generations one name, and eight-bit speed depends on VNNI.
        processor += " with VNNI" if "vnni" in facts else " without VNNI"
    cores = int(os.environ.get("OMP_NUM_THREADS") or os.cpu_count())
    return f"{cores} core{'s' * (cores > 1)} of {processor}"


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args(argv)
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark called {', '.join(sorted(unknown))}")
    failed = []
    for name in arguments.names or BENCHMARKS:
        out = arguments.out.resolve() / name
        if not measure(name, arguments.data.resolve(), out, arguments.device):
            failed.append(name)
            continue
        for page in (ROOT / "README.md", *RESULTS.glob("*.md")):
            refresh(page, name, out)
        for plot in (RESULTS / "plots" / name).glob("*.png"):
            shutil.copyfile(out / plot.name, plot)
    if failed:
        sys.exit(
            f"These failed, and their tables are unchanged: {', '.join(failed)}. Run this again to go on."
        )


if __name__ == "__main__":
    show_progress()
    main()
