"""The STEER paper's Table 2, and the inversion side of its Figures 4 and 6.

    python -m benchmarks.steer.inversion --questions FILE --texts FILE [FILE ...] --out DIR [--device cuda]

The first lines of --questions are held out, and the attackers learn from the rest. They are the EntroGuard
benchmark's, and the maps and the denoiser are those that `benchmarks.steer` fits on --texts, so that each is
trained once. Each row is saved when it is done, so a second run does only what is missing.
"""

import argparse
import json
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from benchmarks.reporting import remembered, show_progress
from benchmarks.splits import ATTACKER_SEED, split
from benchmarks.steer import snd
from benchmarks.steer.inversion_report import CEILING, FLOOR, MAPS, SND, write_report
from benchmarks.steer.protocol import PROVIDER, general_texts, pairs_for
from queryveil.core.progress import say
from queryveil.core.similarity import unit
from queryveil.models.alignment import Aligned
from queryveil.models.alignment.fitting import fit_map
from queryveil.models.alignment.settings import AlignOptions
from queryveil.models.encoders import DEFAULT_MODEL, embed_public, load_embedder
from queryveil.models.inverters.settings import Vec2TextSettings
from queryveil.models.inverters.vec2text import train_vec2text

HELD_OUT = 1000


class Bench:
    """Measures one row at a time, and trains only what the rows asked for need."""

    def __init__(self, arguments, queries, attack_texts, set_up_texts, settings):
        self.arguments, self.settings = arguments, settings
        self.queries, self.attack_texts, self.set_up_texts = queries, attack_texts, set_up_texts

    @cached_property
    def provider(self):
        return load_embedder(self.arguments.provider, self.arguments.device)

    @cached_property
    def exact(self):
        return self.provider.encode(self.queries)

    @cached_property
    def attacker(self):
        """The paper's: trained on the provider's own vectors, and unaware of any defence."""
        return train_vec2text(self.provider, self.attack_texts, self.settings, device=self.arguments.device)

    @cached_property
    def denoising(self):
        arguments = self.arguments
        return snd.train_snd(
            arguments.provider, self.set_up_texts, device=arguments.device, steps=arguments.denoiser_steps
        )

    def static(self, sent):
        cosine = float(np.mean(np.sum(unit(sent) * unit(self.exact), axis=1)))
        return {"cosine": cosine, "static": self.invert(self.attacker, sent)}

    @staticmethod
    def invert(attacker, sent):
        return {"vec2text": attacker.invert(sent), "geia": attacker.first.invert(sent)}

    def ceiling(self):
        return {"method": CEILING, **self.static(self.exact)}

    def floor(self):
        return {"method": FLOOR, **self.static(np.roll(self.exact, 1, axis=0))}

    def mapped(self, model, kind):
        """The adaptive attacker has the map: it saw the set-up texts, and there are few local models."""
        arguments, texts = self.arguments, self.set_up_texts
        local = load_embedder(model, arguments.device)
        pairs = pairs_for(texts, local, self.provider)
        alignment = fit_map(kind, pairs, AlignOptions(device=arguments.device, epochs=arguments.epochs))
        client = Aligned(local, alignment)
        sent = client.encode(self.queries)
        known = alignment.apply(self.attack_texts, embed_public(local, self.attack_texts))
        adapted = self.attacker.adapt(client, steps=arguments.adapting_steps, vectors=known)
        row = {"method": kind, "local": Path(model).name, **self.static(sent)}
        return {**row, "adaptive": self.invert(adapted, sent)}

    def noised(self, level):
        """The provider sees three things: the upload, its own noisy vector, and the vector searched with."""
        return {
            "method": SND,
            "level": level,
            **self.static(self.denoising.encode(self.queries, level)),
            "served": self.attacker.first.invert(self.denoising.encode(self.queries, level, denoise=False)),
            "upload": self.denoising.read_upload(self.queries, level),
        }

    def rows(self):
        """{name: function that measures the row}."""
        rows = {"ceiling": self.ceiling, "floor": self.floor}
        for model in self.arguments.local:
            for kind in MAPS:
                rows[f"{Path(model).name}-{kind}"] = lambda model=model, kind=kind: self.mapped(model, kind)
        for level in self.arguments.levels:
            rows[f"snd-{level:g}"] = lambda level=level: self.noised(level)
        return rows

    def run(self, out, only=()):
        rows = self.rows()
        for name in [name for part in only or [""] for name in rows if part in name]:
            say(f"Measuring {name}")
            remembered(out / "rows" / f"{name}.json", lambda n=name: {**rows[n](), "queries": self.queries})
        files = [out / "rows" / f"{name}.json" for name in rows]
        return [json.loads(file.read_bytes()) for file in files if file.exists()]


def parse(argv=None):
    defaults = Vec2TextSettings()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("--questions", type=Path, required=True)
    add("--texts", type=Path, nargs="+", required=True, help="that the provider embeds for the client")
    add("--texts-each", type=int, default=50_000, help="the most lines to take from each file")
    add("--out", type=Path, required=True)
    add("--provider", default=PROVIDER)
    add("--local", nargs="+", default=[DEFAULT_MODEL])
    add("--levels", nargs="+", type=float, default=snd.LEVELS, help="of Split-and-Denoise's noise")
    add(
        "--only", nargs="+", default=(), help="measure only rows whose name holds one of these, in this order"
    )
    add("--device", default="cpu")
    add("--count", type=int, default=200, help="held-out lines to invert")
    add("--epochs", type=int, default=AlignOptions().epochs, help="of an MLP, at most")
    add("--first-steps", type=int, default=defaults.first.steps, help="of geia, which makes the first guess")
    add("--corrector-steps", type=int, default=defaults.steps)
    add("--drafts", type=int, default=defaults.drafts, help="wrong guesses that the corrector learns from")
    add("--rounds", type=int, default=defaults.rounds, help="of correction")
    add("--adapting-steps", type=int, default=300)
    add("--denoiser-steps", type=int, default=snd.STEPS)
    return parser.parse_args(argv)


def main():
    show_progress()
    torch.set_float32_matmul_precision("high")
    arguments, settings = parse(), Vec2TextSettings()
    settings = replace(
        settings,
        first=replace(settings.first, steps=arguments.first_steps, seed=ATTACKER_SEED),
        steps=arguments.corrector_steps,
        drafts=arguments.drafts,
        rounds=arguments.rounds,
    )
    queries, _, public = split([arguments.questions], HELD_OUT)
    bench = Bench(arguments, queries[: arguments.count], public, general_texts(arguments), settings)
    write_report(bench.run(arguments.out, arguments.only), arguments.out)


if __name__ == "__main__":
    main()
