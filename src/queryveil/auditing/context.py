"""The audit's context: everything that the attacks work from. None of it can reach the store."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from queryveil.auditing.attacks.word_reader import Dictionary, PublicKnowledge, choose_words, own_words
from queryveil.auditing.channel import Channel, Embedded, SimulatedClient
from queryveil.auditing.findings import Finding
from queryveil.auditing.metrics import Nli
from queryveil.auditing.queries import AskedQuery
from queryveil.auditing.sessions import Workload, common_names
from queryveil.auditing.templates import Template, phrasings
from queryveil.auditing.training_text import TrainingText, among
from queryveil.fitting.recall import recall_of
from queryveil.live.withholding import BuiltInDetector, declarable
from queryveil.models.encoders import Encoder
from queryveil.snapshot import Snapshot
from queryveil.types import Indices

_UNPROTECTED = ("public", "held_out", "knowledge", "store_model_knowledge", "built_in", "workload")


@dataclass(frozen=True)
class Effort:
    """How much work the attackers do. The defaults keep the quick attacks near five minutes on two cores."""

    texts: int = 40_000
    characters: int = 2_400_000
    words: int = 35_000
    candidates: int = 5_000
    calibration_texts: int = 1_000
    related_values: int = 50
    rivals: int = 100  # of a long list, tried for each query
    inverter_texts: int = 60_000  # a short --texts is topped up to this many with synthetic queries
    backbone: str = "small"
    geia: dict[str, Any] = field(default_factory=dict)  # changes to the trained attackers' own settings
    vec2text: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class AttackResult:
    """An attack's findings, and for "static", "adaptive" and "ceiling" its guess at each audited query."""

    findings: list[Finding]
    guesses: dict[str, list[str]] = field(default_factory=dict)

    def guesses_at(self, query: int) -> dict[str, str]:
        return {attacker: guesses[query] for attacker, guesses in self.guesses.items()}


@dataclass(frozen=True, repr=False)
class AuditContext:
    """What derives from the fields is computed when an attack first asks for it."""

    client: SimulatedClient
    snapshot: Snapshot
    texts: list[str]  # the audited queries
    training: TrainingText
    templates: Sequence[Template]
    effort: Effort
    nli: Nli | None = None
    searches: Sequence[AskedQuery] = ()  # the audited queries as they were asked
    own_names: Sequence[str] = ()  # the user's list, in random order

    def with_client(self, client: SimulatedClient) -> "AuditContext":
        """With a changed profile. What the attackers learned from unprotected text is kept."""
        context = replace(self, client=client)
        vars(context).update({name: value for name, value in vars(self).items() if name in _UNPROTECTED})
        return context

    @property
    def names(self) -> Sequence[str]:
        """The attacker's long list."""
        return self.own_names or common_names()

    @cached_property
    def built_in(self) -> BuiltInDetector:
        return self.client.profile.withholding or BuiltInDetector.learn(self.snapshot.rows.texts)

    @cached_property
    def workload(self) -> Workload | None:
        if not any(search.session for search in self.searches):
            return None
        return Workload.of(self.searches, self.built_in, self.names, own=bool(self.own_names))

    @cached_property
    def queries(self) -> Embedded:
        # A query that is declared only some of the time is judged as when it declares least.
        declared = {s.text: s.secrets for s in sorted(self.searches, key=lambda s: -len(s.secrets))}
        return self.client.send(self.texts, public=False, secrets=[declared.get(t, ()) for t in self.texts])

    @cached_property
    def public(self) -> Embedded:
        """The quick attacks' training text, less the audited queries, with no guard applied."""
        everything = self._embed(self._all_public, slice(len(self.training.given), None))
        return everything.take(np.flatnonzero(~among(self._all_public, self.texts)))

    @cached_property
    def held_out(self) -> Indices:
        """The part of `public` on which attackers calibrate."""
        return np.flatnonzero([text in self._calibrating for text in self.public.texts])

    @cached_property
    def decoys(self) -> Embedded:
        """Public texts as the profile sends them: those held out, then enough to fill the candidate list."""
        others = np.delete(np.arange(len(self.public)), self.held_out)
        positions = np.concatenate([self.held_out, others])[: max(self.effort.candidates, len(self.held_out))]
        return self.client.protect(self.public.take(positions))

    @cached_property
    def candidates(self) -> Embedded:
        """The audited queries, then decoys."""
        room = min(len(self.decoys), max(0, self.effort.candidates - len(self.texts)))
        return Embedded.join([self.queries, self.decoys.take(np.arange(room))])

    @cached_property
    def fillings(self) -> list[Embedded]:
        return [self.client.send(template.fillings(), public=template.public) for template in self.templates]

    def secret_queries(
        self, secret: str, template: str | None = None, declared: str | None = None
    ) -> Embedded:
        """A template's fillings; or else each wording for `secret` with each value. Any may declare a secret."""
        chosen = next(t for t in self.templates if secret in t.secrets and template in (None, t.text))
        if template:
            texts, combinations = chosen.fillings(), chosen.combinations()
        else:
            values = chosen.secrets[secret][: self.effort.related_values]
            texts = [wording.replace("{}", value) for wording in phrasings(secret) for value in values]
            combinations = [{secret: value} for _ in phrasings(secret) for value in values]
        secrets = [
            [values[declared]] if declared and declarable(values[declared]) else [] for values in combinations
        ]
        return self.client.send(texts, public=chosen.public, secrets=secrets)

    def recall(self, queries: Embedded) -> float:
        """The share of the unprotected top 10 that is fetched."""
        ids, exact = self.snapshot.rows.ids, queries.exact if queries.plain is None else queries.plain
        fetched = self.snapshot.nearest(queries.sent, self.client.profile.fetch).tolist()
        return recall_of(self.snapshot, exact, [map(ids.__getitem__, rows) for rows in fetched])

    @cached_property
    def knowledge(self) -> PublicKnowledge:
        return self._knowledge(self.client.profile.encoder, lambda texts: texts.exact)

    @cached_property
    def store_model_knowledge(self) -> PublicKnowledge:
        """The static attacker's, against an alignment to a model that runs here."""
        assert self.client.store_model is not None
        return self._knowledge(self.client.store_model, lambda texts: texts.plain)

    @cached_property
    def _all_public(self) -> list[str]:
        vocabulary = self._own_words(self.client.profile.encoder)
        return self.training.up_to(self.effort.texts, self.effort.characters, vocabulary)

    @cached_property
    def _calibrating(self) -> set[str]:
        """Taken at even steps through the public text, so that some of --texts come first."""
        return set(self._all_public[:: max(3, len(self._all_public) // self.effort.candidates)])

    def _embed(self, texts: list[str], cached: slice) -> Embedded:
        """What comes from --texts is never cached: an audited query may be among them."""
        start, stop, _ = cached.indices(len(texts))
        parts = [(texts[:start], False), (texts[start:stop], True), (texts[stop:], False)]
        return Embedded.join(
            [self.client.embed(some, public=True, cached=keep) for some, keep in parts if some]
        )

    def _own_words(self, encoder: Encoder) -> list[str]:
        return own_words(encoder, self.effort.words * 2 // 3)

    def _knowledge(self, encoder: Encoder, space: Callable[[Embedded], Any]) -> PublicKnowledge:
        known = self.public.take(np.delete(np.arange(len(self.public)), self.held_out))
        choose = partial(
            choose_words, self._own_words(encoder), rows=self.snapshot.rows.texts, most=self.effort.words
        )
        # Words' vectors may be cached, so they too are chosen before the audited queries are taken out.
        listed = [text for text in self._all_public if text not in self._calibrating]
        shares = choose(listed)
        alone = self._embed(
            list(shares), slice(len(self._own_words(encoder)) if self.training.given else None)
        )
        if len(listed) > len(known):
            unaided = choose(known.texts)
            alone = alone.take(np.flatnonzero([word in unaided for word in alone.texts]))
            shares = {word: unaided[word] for word in alone.texts}
        dictionary = Dictionary.learn(shares, space(alone), known.texts, space(known))
        return PublicKnowledge(dictionary, known.texts, space(known), self.snapshot)

    @cached_property
    def vectors(self) -> Channel:
        return Channel(self.client.profile.guard)
