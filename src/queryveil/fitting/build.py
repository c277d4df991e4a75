"""`fit`: from a store to a profile."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from queryveil.core.limits import check_choice
from queryveil.core.progress import disclose
from queryveil.encoders import DEFAULT_MODEL, Encoder
from queryveil.errors import InputError
from queryveil.fitting.alignment import KINDS, AlignOptions, Pairs
from queryveil.fitting.arguments import check_guard, connect, earlier_table
from queryveil.fitting.guards.anchor import AnchorFitter
from queryveil.fitting.guards.anchor.goal import choose_anchors
from queryveil.fitting.providers import buy_vectors, check_provider, provider_name
from queryveil.fitting.report import FitReport
from queryveil.fitting.summary import summarise
from queryveil.fitting.survey import Survey, survey
from queryveil.fitting.term_counts import TermCounts
from queryveil.guards import GaussianGuard, Guard, NoGuard
from queryveil.guards.gaussian import DEFAULT_EPSILON
from queryveil.profile import Canaries, Profile
from queryveil.ranking.cross_encoder import CrossEncoder
from queryveil.readers import read_texts
from queryveil.sampling.pseudo import pseudo_queries
from queryveil.sampling.replies import record_replies
from queryveil.stores.base import DEFAULT_COLLECTION, DEFAULT_TIMEOUT, Backend, Store
from queryveil.types import Metric


def fit(
    store: str | Path | Store | Backend,
    model: str | Path | None = None,
    out: str | Path = "profile",
    *,
    collection: str = DEFAULT_COLLECTION,
    align: str | None = None,
    provider: str | Callable[[list[str]], Any] | None = None,
    texts: str | Path | Sequence[str] | None = None,
    device: str = "cpu",
    guard: str = "anchor",
    bits: int | None = None,
    fetch: int | None = None,
    recall: float | None = None,
    new_anchors: bool = False,
    epsilon: float = DEFAULT_EPSILON,
    rho: float = 0.95,
    steps: int | None = None,
    pairs: int | None = None,
    epochs: int | None = None,
    alpha: float | None = None,
    beta: float | None = None,
    gamma: float | None = None,
    tau: float | None = None,
    seed: int = 0,
    cross_encoder: str | Path | None = None,
    query_prefix: str | None = None,
    document_prefix: str | None = None,
    metric: Metric | None = None,
    text_field: str | None = None,
    vector_field: str | None = None,
    filter: Mapping[str, Any] | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> FitReport:
    """Learn all that private search of `store` needs, and write it to the folder `out` in one step.

    The arguments are `queryveil fit`'s (docs/reference/commands.md). `store` is a URL or a `Store`; `provider`
    may be a function from a list of texts to their vectors; `texts` is a file or a list. The provider may
    see `texts`, so they must not be private queries.

    Raises `InputError`, `ModelError`, `StoreError`, `ProviderError` or `ProfileError`; a profile that was
    already in `out` is then left as it was.
    """
    check_guard(guard, bits, fetch, recall, epsilon, rho, steps)
    if align is not None:
        check_choice("align", align, KINDS)
    given = {"pairs": pairs, "epochs": epochs, "alpha": alpha, "beta": beta, "gamma": gamma, "tau": tau}
    chosen: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    options = AlignOptions(device=device, seed=seed, **chosen)
    public = read_texts(texts) if isinstance(texts, str | Path) else [t for t in texts or () if t.strip()]
    if provider is not None:
        if not public:
            raise InputError("--provider needs --texts: the public texts that it is to embed")
        check_provider(provider)
    kept, old_fetch = earlier_table(Path(out), bits, keep=guard == "anchor" and not new_anchors)
    settings, backend = connect(store, collection, metric, text_field, vector_field, filter, timeout)

    with closing(backend):
        info = backend.describe()
        encoder = Encoder.load(
            model or DEFAULT_MODEL, query_prefix=query_prefix, document_prefix=document_prefix
        )
        reranker = None if cross_encoder is None else CrossEncoder.load(cross_encoder)
        disclose(
            "fit reads the store, and searches it with text cut from its rows and with any --texts: "
            "those must not be private queries."
        )
        bought = None
        if provider is not None:
            vectors = buy_vectors(provider, public, "query", device=device, dimension=info.dimension)
            bought = Pairs(public, vectors, "query")
        wanted = fetch or old_fetch or (1000 if guard == "anchor" else 100)
        found = survey(
            backend,
            info,
            encoder,
            wanted_fetch=wanted,
            align=align,
            bought=bought,
            texts=public,
            options=options,
        )
        snapshot, notes = found.snapshot, [found.note]
        counts = TermCounts.of(snapshot.rows.texts)
        spread = None
        made: Guard = GaussianGuard(epsilon) if guard == "gaussian" else NoGuard()
        if guard == "entroguard":
            from queryveil.fitting.guards.entroguard import MAX_TEXTS, fit_entroguard

            lessons = public or pseudo_queries(snapshot.rows, min(MAX_TEXTS, 30 * len(snapshot)), seed)[0]
            made = fit_entroguard(
                found.embedder, lessons, epsilon=epsilon, rho=rho, device=device, seed=seed, steps=steps
            )
            if not public:
                notes.append(
                    "EntroGuard was trained on cuts of the store's rows. It hinders a static attacker more "
                    "when trained on public text like your queries: pass --texts."
                )
        elif guard == "anchor":
            fitter = AnchorFitter(snapshot, counts, found.embedder, seed)
            choice = choose_anchors(fitter, found, bits, recall, kept)
            made, spread = choice.guard, fitter.spread(choice.guard.table, found.fetch_in_snapshot)
            notes.append(choice.note)
        if public:
            notes.append(f"Recall on a sample of --texts: {found.recall_on(public, made):.2f}.")
        measured, canaries = found.measure(made), _canaries(found)

    profile = Profile(
        encoder=encoder,
        alignment=found.fitted.alignment,
        guard=made,
        lexicon=counts.lexicon(),
        store=settings,
        info=found.info,
        fetch=found.fetch,
        recall=measured.recall,
        canaries=canaries,
        cross_encoder=reranker,
        provider=None if provider is None else provider_name(provider),
    )
    return summarise(profile.save(out), measured, spread, found.fitted.reason, notes)


def _canaries(found: Survey) -> Canaries:
    snapshot, test = found.snapshot, found.test
    whole = snapshot.complete and not snapshot.reembedded
    replies = {} if whole else record_replies(found.backend, test.exact, found.fetch)
    count = 0 if snapshot.reembedded else min(64, len(snapshot))
    rows = np.linspace(0, len(snapshot) - 1, count).astype(np.intp)
    return Canaries(list(test.texts), [snapshot.rows.ids[i] for i in rows], snapshot.vectors[rows], replies)
