"""The results as Markdown. `results` maps a collection to a method to its figures."""

from collections import defaultdict

from benchmarks.steer.collection import MEASURES
from benchmarks.steer.protocol import GENERAL_KINDS


def local_models(results):
    """The local models that have a map from general text, in the order they were run."""
    named = [m for methods in results.values() for m, figures in methods.items() if "parameters" in figures]
    return list(dict.fromkeys(method.split("/")[0] for method in named))


def markdown(header, rows):
    def cell(value):
        return f"{value:.3f}" if isinstance(value, float) else str(value)

    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(map(cell, line))} |\n" for line in lines) + "\n"


def table_1(results, snd_level):
    text = '# Table 1: retrieval\n\nThe paper\'s "Recall@k" is Success@k here.\n\n'
    maps = [f"{model}/{kind}" for model in local_models(results) for kind in GENERAL_KINDS]
    for name, methods in results.items():
        shown = [m for m in ("provider", f"snd/{snd_level:g}", "anonymise/1", *maps) if m in methods]
        rows = [[measure, *(methods[m][measure] for m in shown)] for measure in (*MEASURES, "cosine")]
        if "provider" in methods and (best := methods["provider"]["Success@100"]):
            rows.append(["Success@100 lost", *(f"{1 - methods[m]['Success@100'] / best:.1%}" for m in shown)])
        text += f"## {name}\n\n" + markdown(["", *shown], rows)
    return text


def table_3(results):
    sized = {m: f for methods in results.values() for m, f in methods.items() if "parameters" in f}
    rows = [[method, f"{f['parameters']:,}", f"{f['bytes'] / 2**20:.2f}"] for method, f in sized.items()]
    return "# Table 3: size of each map\n\n" + markdown(["Map", "Parameters", "MiB"], rows)


def curve_lines(methods):
    """For each local model, source of pairs and kind of map: the loss at each number of pairs."""
    lines = defaultdict(dict)
    for figures in methods.values():
        if "line" in figures:
            lines[tuple(figures["line"])][figures["pairs"]] = figures["lost"]
    return lines


def curve(results):
    text = "# Success@100 lost, by the number of pairs\n\n"
    for name, methods in results.items():
        if lines := curve_lines(methods):
            counts = sorted({count for line in lines.values() for count in line})
            rows = [
                [*key, *(f"{line[n]:.1%}" if n in line else "" for n in counts)]
                for key, line in lines.items()
            ]
            header = ["Local model", "Pairs from", "Map", *(f"{count:,}" for count in counts)]
            text += f"## {name}\n\n" + markdown(header, rows)
    return text


def own_rows(results):
    text = "# Maps fitted on the store's own rows\n\n`fit/PAIRS/SEED` ran through `fit` and `evaluate`.\n\n"
    header = ["Method", "Chose", "Queries", "Success@100", "R@100", "nDCG@10, vector", "nDCG@10, hybrid"]
    for name, methods in results.items():
        rows = [
            [
                method,
                f.get("kind", ""),
                f.get("queries", ""),
                f["Success@100"],
                f["R@100"],
                f["nDCG@10"],
                f["hybrid"],
            ]
            for method, f in methods.items()
            if "hybrid" in f
        ]
        text += f"## {name}\n\n" + markdown(header, rows)
    return text
