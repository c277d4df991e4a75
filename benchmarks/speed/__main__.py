"""How fast, large and good a copy is, beside sentence-transformers with faiss HNSW, and beside LanceDB.

    python -m benchmarks.speed --beir DIR --vectors FILE.npy --out DIR [--texts FILE] [--sections NAME ...]

It prints its tables, and keeps them in --out with all that it builds, so a stopped run goes on. Run it on an idle
machine, with no limit on threads. It needs 12 GB of disk, 12 GB of memory, and one to two hours on two cores.
`part` needs --texts, and `wire` starts PostgreSQL as the tests do.
"""

import argparse
from pathlib import Path

from benchmarks.reporting import remembered, write_tables
from benchmarks.speed import codes, large, searching, syncing, tables
from benchmarks.speed.bench import Bench

SECTIONS = {
    "quality": searching.quality,
    "searching": searching.times,
    "starting": searching.starting,
    "fit": large.fitting,
    "recall": large.recall,
    "large": large.times,
    "codes": codes.compared,
    "syncs": syncing.small_syncs,
    "wire": syncing.on_the_wire,
    "part": syncing.part,
}


def parse(argv=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("--beir", "--vectors", "--out"):
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument(
        "--texts", type=Path, help="public texts on one subject, to choose a part of the store by"
    )
    parser.add_argument("--subject", default="medquad:", help="the start of the ids of the queries on it")
    parser.add_argument("--sections", nargs="*", choices=SECTIONS, default=list(SECTIONS))
    return parser.parse_args(argv)


def main():
    options = parse()
    bench, files = Bench(options), {name: options.out / f"{name}.json" for name in SECTIONS}
    for name in options.sections:
        if name != "part" or options.texts:
            remembered(files[name], lambda name=name: SECTIONS[name](bench))
    measured = {name: remembered(file, dict) for name, file in files.items() if file.exists()}
    write_tables(options.out, "A copy", tables.of(measured))
    print((options.out / "report.md").read_text(encoding="utf-8"))


if __name__ == "__main__":
    main()
