"""`audit`: check the arguments, take a snapshot, run the attacks, write the report."""

import os
import random
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from queryveil.auditing.attacks import inverters, keywords, lookup, results
from queryveil.auditing.channel import SimulatedClient
from queryveil.auditing.context import AttackResult, AuditContext, Effort
from queryveil.auditing.metrics import DEFAULT_NLI
from queryveil.auditing.queries import AskedQuery, AuditedQueries, read_asked
from queryveil.auditing.remedies import find_remedies
from queryveil.auditing.report.contents import Example, ProfileFacts, Report, Setting
from queryveil.auditing.report.page import write_report
from queryveil.auditing.report.sentences import ON_COVER_TEXTS
from queryveil.auditing.sessions import worst_leak
from queryveil.auditing.templates import make_templates
from queryveil.auditing.tradeoff import trade_off
from queryveil.auditing.traffic import RequestLog
from queryveil.auditing.training_text import TrainingText, among
from queryveil.core import progress
from queryveil.core.cache import job_for
from queryveil.core.keys import KeyArgument
from queryveil.core.limits import check_choice
from queryveil.core.progress import say
from queryveil.errors import InputError, ModelError, require
from queryveil.ingest.texts import read_texts
from queryveil.live.profile import LiveProfile
from queryveil.models.alignment import Aligned, NoAlignment
from queryveil.models.encoders import Encoder
from queryveil.models.encoders.bulk import embed_rows
from queryveil.modes import load_profile
from queryveil.profile import Profile
from queryveil.profile.source import StoreArgument
from queryveil.snapshot import Snapshot
from queryveil.snapshot.sampling import take_snapshot

ATTACKS: dict[str, Callable[[AuditContext], AttackResult]] = {
    "lookup": lookup.run,
    "keywords": keywords.run,
    "results": results.run,
    "geia": inverters.run_geia,
    "vec2text": inverters.run_vec2text,
}
QUICK_ATTACKS = ("lookup", "keywords", "results")
EFFORT = Effort()

Texts = str | Path | Sequence[str]

_MOST_ROWS = 200_000


def audit(
    profile: str | Path,
    queries: AuditedQueries | None = None,
    out: str | Path | None = None,
    *,
    texts: Texts | None = None,
    attacks: str | Sequence[str] = QUICK_ATTACKS,
    max_leak: float | None = None,
    max_session_leak: float | None = None,
    log: str | Path | None = None,
    templates: Sequence[str] | None = None,
    secrets: Mapping[str, Texts] | None = None,
    store: StoreArgument = None,
    collection: str | None = None,
    device: str = "cpu",
    backbone: str = "small",
    steps: int | None = None,
    nli: str | None = DEFAULT_NLI,
    key: KeyArgument = None,
) -> Report:
    """Play the provider against a profile, and write the report and its summary into `out`, if given.

    The arguments are the flags of `queryveil audit` (docs/live/audit.md). `queries`, `texts` and each
    secret's values are a file or a list; a query in a list may be a mapping with the fields of a file's line.
    The store is read once, the same way whatever the queries are.

    The result has `worst_leak` and `worst_session_leak` (None if nothing could be concluded), `leaks` by
    attack, and `passed` (None without a gate); its `str()` holds no query. A failed gate raises nothing.
    """
    names = _attack_names(attacks)
    searches = _searches(queries, log, max_leak, max_session_leak)
    audited = list(dict.fromkeys(search.text for search in searches))
    given = [] if texts is None else _read(texts)
    values = {name: _read(some) for name, some in (secrets or {}).items()}
    chosen = make_templates(templates, values)
    with job_for(Path(profile), key):
        loaded = load_profile(profile)
        logged = None if log is None else RequestLog.read(Path(log), loaded)
        effort = replace(EFFORT, backbone=backbone)
        if steps is not None:
            effort = replace(
                effort, geia=effort.geia | {"steps": steps}, vec2text=effort.vec2text | {"steps": steps}
            )
        live = loaded if isinstance(loaded, LiveProfile) else None
        if live:
            require("sklearn", "audit", "An audit of a live profile")
        inverts = audited and live and set(names) - set(QUICK_ATTACKS)
        judge = inverters.prepare(effort, nli, device) if inverts else None
        if out is not None:
            Path(out).mkdir(mode=0o700, parents=True, exist_ok=True)
            if not os.access(out, os.W_OK | os.X_OK):
                raise InputError(f"cannot write the report into {out}")

        snapshot = _snapshot(live, store, collection) if live else None
        if live is None or snapshot is None or not audited:
            report = _blank(loaded, snapshot, len(audited), max_leak, max_session_leak)
        else:
            client = SimulatedClient(live, _store_model(live), device)
            training = TrainingText(given, snapshot.rows)
            own_names = list(dict.fromkeys(values.get("name", ())))
            random.Random(0).shuffle(own_names)
            context = AuditContext(
                client, snapshot, audited, training, chosen, effort, judge, searches, own_names
            )
            report = play(context, names, max_leak, max_session_leak)
        if logged is not None:
            report = report.model_copy(update={"traffic": logged.traffic(live, snapshot)})
        if out is not None:
            write_report(report, Path(out))
        return report


def play(
    context: AuditContext,
    attacks: Sequence[str],
    max_leak: float | None = None,
    max_session_leak: float | None = None,
) -> Report:
    found = {}
    for name in attacks:
        say(f"Running {name} on {len(context.texts):,} queries")
        found[name] = ATTACKS[name](context)
    findings = [finding for result in found.values() for finding in result.findings]
    sessions = (
        context.workload.play(context.client, context.snapshot, context.effort.rivals)
        if context.workload
        else []
    )
    say("Trying remedies")
    remedies = find_remedies(context, findings, max_leak, worst_leak(sessions), max_session_leak)
    report = _blank(context.client.profile, context.snapshot, len(context.texts), max_leak, max_session_leak)
    audited_too = int(among(context.training.given, context.texts).sum())
    setting = {
        "given_texts": len(context.training.given) - audited_too,
        "audited_texts_removed": audited_too,
        "templates": [template.text for template in context.templates],
        "sample_secrets": any(template.public for template in context.templates),
    }
    examples = [
        Example(query=text, guesses={name: result.guesses_at(number) for name, result in found.items()})
        for number, text in enumerate(context.texts)
    ]
    return report.model_copy(
        update={
            "setting": report.setting.model_copy(update=setting),
            "findings": findings,
            "tradeoff": trade_off(context),
            "examples": examples,
            "sessions": sessions,
            "remedies": remedies,
        }
    )


def _blank(
    profile: Profile,
    snapshot: Snapshot | None,
    queries: int,
    max_leak: float | None,
    max_session_leak: float | None,
) -> Report:
    """A report before any attack."""
    live = profile if isinstance(profile, LiveProfile) else None
    return Report(
        created=datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
        profile=ProfileFacts(
            checksum=profile.checksum,
            encoder=profile.encoder.name,
            alignment=profile.alignment.kind,
            guard=profile.protection,
            fetch=profile.fetch,
            caveat=profile.caveat() + (ON_COVER_TEXTS if live and live.guard.sends_text else ""),
            sends=live is not None,
            bits=live.guard.bits if live else 0,
            withhold="auto" if live and live.withholding is not None else "declared",
        ),
        setting=Setting(
            queries=queries,
            snapshot_rows=0 if snapshot is None else len(snapshot),
            snapshot_complete=snapshot is None or snapshot.complete,
        ),
        max_leak=max_leak,
        max_session_leak=max_session_leak,
    )


def _snapshot(profile: LiveProfile, store: StoreArgument, collection: str | None) -> Snapshot:
    """Not even `texts` seeds the reading: it may hold audited queries."""
    with closing(profile.open_store(store, collection)) as backend:
        embedder = Aligned(profile.encoder, profile.alignment)
        embed = partial(embed_rows, embedder, known=profile.known_rows)
        return take_snapshot(backend, profile.info, embedder, embed, _MOST_ROWS)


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


def _searches(
    queries: AuditedQueries | None, log: object, max_leak: float | None, max_session_leak: float | None
) -> list[AskedQuery]:
    limits = [limit for limit in (max_leak, max_session_leak) if limit is not None]
    for limit in limits:
        if not 0 <= limit <= 1:
            raise InputError(f"the most leak allowed must be from 0 to 1, not {limit}")
    if queries is None:
        if log is None or limits:
            raise InputError(
                "a gate needs --queries" if log else "give --queries, or a request log with --log"
            )
        return []
    searches = read_asked(queries)
    if max_session_leak is not None and not any(search.session for search in searches):
        return [replace(search, session="all queries") for search in searches]
    return searches


def _store_model(profile: Profile) -> Encoder | None:
    """The store's own model, if the profile aligns to one that can run on this machine."""
    kind, _, model = (profile.provider or "").partition(":")
    if kind != "local" or isinstance(profile.alignment, NoAlignment):
        return None
    try:
        return Encoder.load(model)
    except ModelError as error:
        progress.log.warning(f"The static attacker is not run, because {error}")
        return None
