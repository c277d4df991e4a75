"""The paper's tables, as Markdown. A measurement that was not made shows as "not run"."""

import re
from pathlib import Path

from benchmarks.entroguard.measures import PRIVACY, RETRIEVAL, attack, retrieve, shape

NOT_RUN = "not run"
SIGMAS = ("0.001", "0.01", "0.1")
NAMES = {
    "none": "No guard",
    "entroguard": "EntroGuard",
    "gaussian": "Gaussian",
    "pgd": "PGD",
    "textobfuscator": "TextObfuscator",
    "anchor": "Anchor",
    "floor": "Another query's vector",
    "entroguard:unbounded": "EntroGuard, no bound-aware step",
    "entroguard:summed": "EntroGuard, Eq. 7 as printed",
    "entroguard:rows": "EntroGuard, fitted on the store's rows",
    "entroguard:backbone": "EntroGuard, pretrained surrogate",
    **{f"gaussian:{sigma}": f"σ = {sigma}" for sigma in SIGMAS},
}
BOUNDED = ("none", "entroguard", "gaussian", "pgd", "textobfuscator")
ABLATION = ("none", "entroguard", "entroguard:unbounded")
_METRICS = ("ROUGE-2", "BLEU-2", "Exact", "BiNLI", "ROUGE-L")
_BOTH_ATTACKERS = ("geia ROUGE-2", "geia exact", "vec2text ROUGE-2", "vec2text exact")
# What the attacker is given, and what it trained on.
_PROVIDERS = {
    "Is sent the exact vector": ("none", "none"),
    "Static": ("entroguard", "none"),
    "Static, and subtracts the mean shift": ("recentred", "none"),
    "Static, and also drops the directions that vary too much": ("filtered", "none"),
    "Trained on Gaussian noise": ("entroguard", "gaussian:0.01"),
    "Adaptive": ("entroguard", "entroguard"),
}
_EXAMPLES = 3


def table(title, header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join([f"### {title}", "", *("| " + " | ".join(line) + " |" for line in lines), "", ""])


def both(lab, attacker, defence):
    """The static result and the adaptive one. With nothing to adapt to, they are the same."""
    knows = "none" if defence == "floor" else defence
    return attack(lab, attacker, defence, "none"), attack(lab, attacker, defence, knows)


def privacy_table(title, lab, attacker, defences):
    rows = []
    for defence in defences:
        pair = both(lab, attacker, defence)
        cells = [" / ".join(_mean(result, metric) for result in pair) for metric in PRIVACY]
        rows.append([NAMES[defence], _cosine(pair[0]), *cells, _interval(pair[0])])
    header = ["Sent", "Cosine", *_METRICS, "Static ROUGE-2, 95%"]
    return table(f"{title}: {lab.name}; static / adaptive", header, rows)


def retrieval_table(title, lab, defences):
    rows = []
    for collection in lab.options.beir:
        plain = retrieve(lab, collection, "none")
        for defence in defences:
            result = retrieve(lab, collection, defence)
            cells = [
                f"{result[name]:.4f} ({result[name] / (plain[name] or 1) - 1:+.1%})"
                if result and plain
                else NOT_RUN
                for name in RETRIEVAL
            ]
            rows.append([Path(collection).name, NAMES[defence], _cosine(result), *cells])
    header = ["Collection", "Sent", "Cosine", "nDCG@5", "MAP@5", "P@5"]
    return table(f"{title}: guards trained for {lab.name}", header, rows)


def noise(lab):
    rows = []
    for defence in ("none", *(f"gaussian:{sigma}" for sigma in SIGMAS), "anchor"):
        pairs = [both(lab, attacker, defence) for attacker in ("geia", "vec2text")]
        cells = [
            " / ".join(_mean(result, name) for result in pair)
            for pair in pairs
            for name in ("rouge2", "exact")
        ]
        # An anchor is meant for its own store, and for an over-fetch.
        cells += [
            "" if defence == "anchor" else _ndcg(retrieve(lab, name, defence)) for name in lab.options.beir
        ]
        rows.append([NAMES[defence], _cosine(pairs[0][0]), *cells])
    header = [
        "Noise",
        "Cosine",
        *_BOTH_ATTACKERS,
        *(f"{Path(name).name} nDCG@5" for name in lab.options.beir),
    ]
    return table(f"Table 1: {lab.name}; static / adaptive", header, rows)


def retrieval(lab):
    return retrieval_table("Tables 2 and 7", lab, BOUNDED)


def privacy(lab):
    defences = (*BOUNDED, "anchor")
    scores = privacy_table("Tables 4 and 5", lab, "geia", (*defences, "floor"))
    rows = []
    for number in range(_EXAMPLES):
        for defence in defences:
            pair = both(lab, "geia", defence)
            guesses = [_quoted(result["guesses"][number]) if result else NOT_RUN for result in pair]
            query = _quoted(pair[0]["texts"][number]) if pair[0] and defence == "none" else ""
            rows.append([query, NAMES[defence], *guesses])
    return scores + table(f"Table 3: {lab.name}", ["Query", "Sent", "Static guess", "Adaptive guess"], rows)


def transfer(lab):
    defences = ("none", "entroguard", "entroguard:backbone", "anchor")
    backbones = {"geia": "small", "backbone": Path(lab.options.backbone).name}
    return "".join(
        privacy_table(f"Table 6, {name} attacker", lab, attacker, defences)
        for attacker, name in backbones.items()
    )


def vec2text(lab):
    return privacy_table("Figure 6, vec2text", lab, "vec2text", (*ABLATION, "gaussian:0.01", "anchor"))


def ablation(lab):
    defences = (*ABLATION, "entroguard:summed", "entroguard:rows")
    scores = privacy_table("Ablation, geia", lab, "geia", (*defences, "anchor"))
    return retrieval_table("Figure 5", lab, defences) + scores


def providers(lab):
    rows = []
    for provider, (defence, knows) in _PROVIDERS.items():
        results = [attack(lab, attacker, defence, knows) for attacker in ("geia", "vec2text")]
        rows.append([provider, *(_mean(result, name) for result in results for name in ("rouge2", "exact"))])
    result = attack(lab, "persistent", "entroguard", "none")
    rows.append(
        ["Static, and may not end a text early", _mean(result, "rouge2"), _mean(result, "exact"), "", ""]
    )
    found = shape(lab)
    shares = [[f"{found[name]:.0%}" if found else NOT_RUN for name in ("mean", "ten")]]
    return table(
        f"The perturbation: {lab.name}",
        ["The mean's share of its length", "Of the rest, in ten directions"],
        shares,
    ) + table(f"EntroGuard by what the provider does: {lab.name}", ["Provider", *_BOTH_ATTACKERS], rows)


def _mean(result, metric):
    return f"{result[metric]['mean']:.3f}" if result else NOT_RUN


def _ndcg(result):
    return f"{result['nDCG@5']:.4f}" if result else NOT_RUN


def _interval(result):
    return "{low:.3f} to {high:.3f}".format(**result["rouge2"]) if result else NOT_RUN


def _cosine(result):
    return f"{result['cosine']:.3f}" if result else NOT_RUN


def _quoted(text):
    """`text` with nothing that Markdown would act on."""
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(text.split())) or "(nothing)"
