"""`audit`: check the arguments, take a snapshot, run the attacks, write the report."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from queryveil.alignment import Aligned, NoAlignment
from queryveil.auditing.attacks import inverters, keywords, lookup, results
from queryveil.auditing.report.contents import Example, ProfileFacts, Report, Setting
from queryveil.auditing.report.page import write_report
from queryveil.auditing.report.tradeoff import trade_off
from queryveil.auditing.scene import Effort, Result, Scene
from queryveil.auditing.sender import Sender
from queryveil.auditing.templates import make_templates
from queryveil.auditing.training_text import TrainingText, among
from queryveil.core.limits import check_choice, check_query
from queryveil.core.progress import log, say
from queryveil.encoders import Encoder
from queryveil.errors import InputError, ModelError
from queryveil.profile import Profile
from queryveil.readers import read_texts
from queryveil.sampling.snapshots import take_snapshot
from queryveil.sources.opening import StoreArgument, open_store
from queryveil.training.metrics.binli import DEFAULT_NLI

ATTACKS: dict[str, Callable[[Scene], Result]] = {
    "lookup": lookup.run,
    "keywords": keywords.run,
    "results": results.run,
    "geia": inverters.run_geia,
    "vec2text": inverters.run_vec2text,
}
QUICK_ATTACKS = ("lookup", "keywords", "results")
MAX_QUERIES = 5_000
EFFORT = Effort()

Texts = str | Path | Sequence[str]

_MOST_ROWS = 200_000


def audit(
    profile: str | Path,
    queries: Texts,
    out: str | Path | None = None,
    *,
    texts: Texts | None = None,
    attacks: str | Sequence[str] = QUICK_ATTACKS,
    max_leak: float | None = None,
    templates: Sequence[str] | None = None,
    secrets: Mapping[str, Texts] | None = None,
    store: StoreArgument = None,
    collection: str | None = None,
    device: str = "cpu",
    backbone: str = "small",
    steps: int | None = None,
    nli: str | None = DEFAULT_NLI,
) -> Report:
    """Play the provider against a profile, and write report.html and report.json into `out`, if given.

    The arguments are the flags of `queryveil audit` (docs/guides/audit.md). `queries`, `texts` and each secret's
    values are a file or a list. The store is read once, the same way whatever the queries are. The result
    has `worst_leak` (None if nothing could be concluded), `leaks` by attack, and `passed` (None without
    `max_leak`); its `str()` is a summary that holds no query. A failed gate raises nothing.
    """
    names = _attack_names(attacks)
    if max_leak is not None and not 0 <= max_leak <= 1:
        raise InputError(f"the most leak allowed must be from 0 to 1, not {max_leak}")
    audited = _queries(queries)
    given = [] if texts is None else _read(texts)
    chosen = make_templates(templates, {name: _read(values) for name, values in (secrets or {}).items()})
    loaded = Profile.load(profile)
    effort = replace(EFFORT, backbone=backbone)
    if steps is not None:
        effort = replace(
            effort, geia=effort.geia | {"steps": steps}, vec2text=effort.vec2text | {"steps": steps}
        )
    judge = inverters.prepare(effort, nli, device) if set(names) - set(QUICK_ATTACKS) else None
    if out is not None:
        Path(out).mkdir(mode=0o700, parents=True, exist_ok=True)
        if not os.access(out, os.W_OK | os.X_OK):
            raise InputError(f"cannot write the report into {out}")

    # Not even `texts` seeds the reading: it may hold audited queries.
    with closing(open_store(loaded, store, collection)) as backend:
        snapshot = take_snapshot(
            backend, loaded.info, Aligned(loaded.encoder, loaded.alignment), most=_MOST_ROWS
        )
    sender = Sender(loaded, _providers_model(loaded), device)
    training = TrainingText(given, snapshot.rows)
    report = play(Scene(sender, snapshot, audited, training, chosen, effort, judge), names, max_leak)
    if out is not None:
        write_report(report, Path(out))
    return report


def play(scene: Scene, attacks: Sequence[str], max_leak: float | None = None) -> Report:
    found = {}
    for name in attacks:
        say(f"Running {name} on {len(scene.texts):,} queries")
        found[name] = ATTACKS[name](scene)
    profile = scene.sender.profile
    audited_too = int(among(scene.training.given, scene.texts).sum())
    return Report(
        created=datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
        profile=ProfileFacts(
            checksum=profile.checksum,
            encoder=profile.encoder.name,
            alignment=profile.alignment.kind,
            guard=profile.guard.kind,
            fetch=profile.fetch,
            caveat=profile.guard.caveat(),
        ),
        setting=Setting(
            queries=len(scene.texts),
            snapshot_rows=len(scene.snapshot),
            snapshot_complete=scene.snapshot.complete,
            given_texts=len(scene.training.given) - audited_too,
            audited_texts_removed=audited_too,
            templates=[template.text for template in scene.templates],
            sample_secrets=any(template.public for template in scene.templates),
        ),
        max_leak=max_leak,
        findings=[finding for result in found.values() for finding in result.findings],
        tradeoff=trade_off(scene),
        examples=[
            Example(query=text, guesses={name: result.about(number) for name, result in found.items()})
            for number, text in enumerate(scene.texts)
        ],
    )


def _attack_names(attacks: str | Sequence[str]) -> list[str]:
    names = [name.strip() for name in attacks.split(",")] if isinstance(attacks, str) else list(attacks)
    for name in names or [""]:
        check_choice("an attack", name, ATTACKS)
    return [name for name in ATTACKS if name in names]


def _read(texts: Texts) -> list[str]:
    if isinstance(texts, str | Path):
        return read_texts(texts)
    found = list(texts)
    if not all(isinstance(text, str) for text in found):
        raise InputError("an audit takes texts, not vectors or other objects")
    return found


def _queries(queries: Texts) -> list[str]:
    given = _read(queries)
    for number, text in enumerate(given, 1):
        check_query(text, f"query {number}")
    distinct = list(dict.fromkeys(given))
    if not 0 < len(distinct) <= MAX_QUERIES:
        raise InputError(f"an audit takes 1 to {MAX_QUERIES:,} different queries, not {len(distinct):,}")
    return distinct


def _providers_model(profile: Profile) -> Encoder | None:
    """The store's own model, if the profile aligns to one that can run on this machine."""
    kind, _, model = (profile.provider or "").partition(":")
    if kind != "local" or isinstance(profile.alignment, NoAlignment):
        return None
    try:
        return Encoder.load(model)
    except ModelError as error:
        log.warning(f"The static attacker is not run, because {error}")
        return None
