"""The small decoder: a transformer that is trained from scratch, built so that two cores get far in minutes.

Tokens are read and written through their own embeddings (`token_vectors`), so it can write a word that it never saw
in training. A sentence's vector is roughly a sum over its tokens, so the tokens whose vectors point the same way are
probably in the text. They become hints that the decoder can attend to and copy.

Given a draft, the same network is the corrector of `vec2text`. The draft's tokens are then hints too, and the search
is for what the draft lacks.
"""

from dataclasses import dataclass, fields

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from queryveil.models.inverters.decoding import Decoder, NextToken, TeacherForced
from queryveil.models.inverters.inputs import unit_rms
from queryveil.models.inverters.muon import Muon
from queryveil.models.inverters.settings import HEADS
from queryveil.models.inverters.vocabulary import PADDING, TokenVocabulary

SUGGESTIONS = 24
_PRIOR_WEIGHT = 0.5  # at 1, words such as "the", which need no suggesting, would fill the list

_MATRIX_RATE, _TABLE_RATE, _OTHER_RATE = 0.025, 5e-3, 1e-2
_TABLE_DAMPING = 3e-4  # as Adam's epsilon; without it, one sighting of a rare token overwrites its vector
_NEGATIVES = 2048  # about how many tokens a training step scores, in place of the whole vocabulary
_BAG_WEIGHT = 0.3
_NEVER = -1e4


class Packing:
    """Moves between a padded grid (texts, places, ...) and a list of only its real entries."""

    def __init__(self, real: Tensor, full: bool = False) -> None:
        """`full` promises that every entry is real, which spares a GPU the wait to find them."""
        self.shape = real.shape
        self.entries = (
            torch.arange(real.numel(), device=real.device) if full else real.flatten().nonzero()[:, 0]
        )
        self.rows, self.places = self.entries // real.shape[1], self.entries % real.shape[1]

    def pack(self, grid: Tensor) -> Tensor:
        flat = grid.flatten(0, 1)
        return flat if len(flat) == len(self.entries) else flat.index_select(0, self.entries)

    def pad(self, packed: Tensor) -> Tensor:
        if len(packed) < self.shape.numel():
            empty = packed.new_zeros(self.shape.numel(), *packed.shape[1:])
            packed = empty.index_copy_(0, self.entries, packed)
        return packed.reshape(*self.shape, *packed.shape[1:])


@dataclass(frozen=True)
class Memory:
    """What a block can attend to besides its input: `keys` and `values`, each (texts, entries, width)."""

    keys: Tensor
    values: Tensor

    def take(self, rows: Tensor) -> "Memory":
        return Memory(self.keys.index_select(0, rows), self.values.index_select(0, rows))


class DecoderBlock(nn.Module):
    """A transformer block that spends no arithmetic on padding."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value, self.out = (nn.Linear(width, width, bias=False) for _ in range(4))
        self.up, self.down = nn.Linear(width, 3 * width), nn.Linear(3 * width, width, bias=False)
        nn.init.zeros_(self.out.weight)
        nn.init.zeros_(self.down.weight)

    def forward(
        self, hidden: Tensor, packing: Packing, memory: Memory, bias: Tensor
    ) -> tuple[Tensor, Memory]:
        """Packed `hidden` states after this block, and `memory` with those tokens added."""
        normed = norm(hidden)
        memory = Memory(
            torch.cat([memory.keys, packing.pad(self.key(normed))], dim=1),
            torch.cat([memory.values, packing.pad(self.value(normed))], dim=1),
        )
        queries, keys, values = (
            torch.unflatten(grid, 2, (HEADS, -1)).transpose(1, 2)
            for grid in (packing.pad(self.query(normed)), memory.keys, memory.values)
        )
        attended = nn.functional.scaled_dot_product_attention(queries, keys, values, attn_mask=bias)
        hidden = hidden + self.out(packing.pack(attended.transpose(1, 2).flatten(2)))
        return hidden + self.down(nn.functional.gelu(self.up(norm(hidden)))), memory


def norm(hidden: Tensor) -> Tensor:
    return nn.functional.layer_norm(hidden, hidden.shape[-1:])


@dataclass(frozen=True)
class Draft:
    """A guess to be corrected: its padded `tokens`, and the `latents` that its own vector gives."""

    tokens: Tensor
    latents: Tensor


@dataclass(frozen=True)
class Hints:
    """A row per text. A slot holds one suggested or drafted token."""

    summary: Tensor  # (texts, 2 * width)
    bag: Tensor  # (texts, latent_size): its product with a token's vector scores that token as being in the text
    missing: Tensor  # (texts, latent_size): the same for being in the text but not in the draft
    tokens: Tensor  # (texts, slots), PADDING in an empty slot
    previous: Tensor  # (texts, slots): the token before this one in the draft
    token_vectors: Tensor  # (texts, slots, latent_size)
    keys: Tensor  # (texts, slots, width)
    values: Tensor  # (texts, slots, width)

    def take(self, rows: Tensor) -> "Hints":
        return Hints(*(getattr(self, field.name).index_select(0, rows) for field in fields(self)))


class HintMaker(nn.Module):
    def __init__(self, latent_size: int, width: int, max_tokens: int) -> None:
        super().__init__()
        self.lift, self.lift_gap = (
            nn.Linear(latent_size, 2 * width),
            nn.Linear(latent_size + 1, 2 * width, bias=False),
        )
        self.bag, self.missing = (
            nn.Linear(latent_size + 2 * width, latent_size),
            nn.Linear(latent_size + 2 * width, latent_size),
        )
        self.facts = nn.Sequential(nn.Linear(7, 32), nn.GELU(), nn.Linear(32, width))
        self.slots = nn.Parameter(0.3 * torch.randn(SUGGESTIONS + max_tokens, width))
        self.neighbours = nn.Parameter(torch.zeros(2, width))
        self.key, self.value = nn.Linear(width, width, bias=False), nn.Linear(width, width, bias=False)
        for layer in (self.lift_gap, self.bag, self.missing):
            nn.init.zeros_(layer.weight)

    def forward(
        self, latents: Tensor, draft: Draft | None, table: Tensor, prior: Tensor, embed: nn.Module, start: int
    ) -> Hints:
        """`table` holds the token vectors, `prior` the log frequencies, and `start` is the first token."""
        lifted = self.lift(latents)
        gap, size = torch.zeros_like(latents), torch.zeros_like(latents[:, :1])
        if draft is not None:
            # A draft that is nearly right leaves a short gap whose direction is all the more telling.
            size = ((latents - draft.latents).square().mean(1, keepdim=True) + 1e-3).sqrt()
            gap = (latents - draft.latents) / size
            lifted = lifted + self.lift_gap(torch.cat([gap, size.log()], dim=1))
        summary = nn.functional.gelu(lifted)
        bag = missing = 1.5 * latents + self.bag(torch.cat([latents, summary], dim=1))
        if draft is not None:
            missing = 0.5 * bag + gap + self.missing(torch.cat([gap, summary], dim=1))

        with torch.no_grad():
            scores = torch.addmm(prior, missing, table.T, beta=_PRIOR_WEIGHT)
            tokens = scores.topk(SUGGESTIONS).indices
        previous = torch.full_like(tokens, PADDING)
        if draft is not None:
            tokens = torch.cat([tokens, draft.tokens], dim=1)
            previous = torch.cat([previous, shifted(draft.tokens, start)], dim=1)

        packing = Packing(tokens != PADDING, full=draft is None)
        ids = packing.pack(tokens)
        found = table.index_select(0, ids)
        token_vectors = packing.pad(found)
        probes = unit_rms(torch.stack([latents, bag, gap, missing], dim=1))
        matches = packing.pack(token_vectors @ probes.mT) / 3
        drafted = (packing.places >= SUGGESTIONS).float()
        others = torch.stack([prior[ids] / 3 + 3, size[packing.rows, 0], drafted], dim=1)
        words = own = embed(found)
        if draft is not None:
            for shift, weight in zip((1, -1), self.neighbours, strict=True):
                words = words + (drafted * drafted.roll(shift))[:, None] * weight * own.roll(shift, 0)
        facts = self.facts(torch.cat([matches, others], dim=1))
        hints = norm(words + facts + self.slots.index_select(0, packing.places))
        keys, values = packing.pad(self.key(hints)), packing.pad(self.value(hints))
        return Hints(summary, bag, missing, tokens, previous, token_vectors, keys, values)


def shifted(tokens: Tensor, start: int) -> Tensor:
    """For each real token, the one before it."""
    before = nn.functional.pad(tokens[:, :-1], (1, 0), value=start)
    return before.masked_fill(tokens == PADDING, PADDING)


@dataclass(frozen=True)
class _Prefix:
    """The tokens written so far, packed, as the output layer needs them."""

    packing: Packing
    explained: Tensor  # (tokens, latent_size): the token vectors of the text so far, summed
    used: Tensor  # (tokens, slots): whether the text so far holds that slot's token
    follows: Tensor  # (tokens, slots): whether that slot comes, in the draft, after the latest token


class SmallDecoder(Decoder):
    frequency: Tensor

    def __init__(
        self, vocabulary: TokenVocabulary, token_vectors: Tensor, counts: Tensor, width: int, layers: int
    ) -> None:
        """`token_vectors` are the tokens' own latents, and `counts` how often each occurs in the training text."""
        super().__init__()
        latent_size = token_vectors.shape[1]
        self.vocabulary = vocabulary
        self.register_buffer("frequency", (counts + 1) / (counts + 1).sum())
        self.table = nn.Parameter(nn.functional.normalize(token_vectors, dim=1))
        self.embed = _Scaled(latent_size, width)
        self.make_hints = HintMaker(latent_size, width, vocabulary.max_tokens)
        self.places = nn.Parameter(0.3 * torch.randn(vocabulary.max_tokens, width))
        self.conditions = nn.ModuleList(nn.Linear(2 * width, width, bias=False) for _ in range(layers))
        self.blocks = nn.ModuleList(DecoderBlock(width) for _ in range(layers))
        self.wanted, self.pointer = nn.Linear(width, latent_size), nn.Linear(width, width, bias=False)
        self.gates = nn.Linear(width, 7)
        for layer in (self.wanted, self.pointer, self.gates):
            nn.init.zeros_(layer.weight)
        self.gates.bias.data = torch.tensor([0.7, 0.0, 0.5, 0.7, 0.0, -0.3, 0.7])

    def optimisers(self, rate: float) -> list[Optimizer]:
        layers = [layer for layer in self.modules() if isinstance(layer, nn.Linear)]
        matrices = [layer.weight for layer in layers if min(layer.weight.shape) > 32]
        placed = {id(weight) for weight in (*matrices, self.table)}
        others = [weight for weight in self.parameters() if id(weight) not in placed]
        groups = [
            {"params": [self.table], "lr": rate * _TABLE_RATE, "eps": _TABLE_DAMPING},
            {"params": others, "lr": rate * _OTHER_RATE},
        ]
        return [Muon(matrices, rate * _MATRIX_RATE), AdamW(groups, weight_decay=0, fused=True)]

    def loss(self, latents: Tensor, targets: Tensor, draft: Draft | None = None) -> Tensor:
        """Cross-entropy by sampled softmax, plus a loss that teaches the hints which tokens to suggest."""
        hints = self._hints(latents, draft)
        prefix, hidden, _ = self._run_blocks(hints, shifted(targets, self.vocabulary.end))
        packing = prefix.packing
        right = packing.pack(targets)

        inclusion = (self.frequency * len(right) + 0.5 * _NEGATIVES / len(self.table)).clamp(max=1)
        scored = (torch.rand_like(inclusion) < inclusion).index_fill(0, right, True)
        negatives, columns = torch.nonzero(scored)[:, 0], (scored.cumsum(0) - 1)[right, None]
        table = self.table.index_select(0, negatives)
        # A negative stands in for the others that were not drawn. The right token stands only for itself.
        weight = -(1 - (1 - inclusion) * torch.exp(-self.frequency * len(right))).log()
        prior = self.frequency.log()

        wanted, prior_weight, pointed = self._output_head(hints, prefix, hidden[-1])
        logits = (
            torch.cat([wanted, prior_weight, torch.ones_like(prior_weight)], dim=1)
            @ torch.cat([table, prior[negatives, None], weight[negatives, None]], dim=1).T
        )
        own = -weight[right, None]
        listed = torch.cat([logits.scatter_add_(1, columns, own), pointed], dim=1).log_softmax(1)
        slots = torch.arange(len(negatives), listed.shape[1], device=right.device).expand(len(right), -1)
        ways = listed.gather(1, torch.cat([columns, slots], dim=1))
        wrong = nn.functional.pad(hints.tokens[packing.rows] != right[:, None], (1, 0))
        writing = -ways.masked_fill(wrong, _NEVER).logsumexp(1).mean()

        bag = torch.addmm((prior + weight)[negatives], hints.missing, table.T).log_softmax(1)
        lacking = right != self.vocabulary.end
        if draft is not None:
            lacking &= (draft.tokens[packing.rows] != right[:, None]).all(1)
        suggesting = -(bag[packing.rows, columns[:, 0]] * lacking).sum() / lacking.sum().clamp(min=1)
        return writing + _BAG_WEIGHT * suggesting

    def force(self, latents: Tensor, targets: Tensor, lens: bool) -> TeacherForced:
        hints = self._hints(latents, None)
        prefix, hidden, _ = self._run_blocks(hints, shifted(targets, self.vocabulary.end))
        probs = [self._probs(hints, prefix, state) for state in (hidden if lens else hidden[-1:])]
        return TeacherForced.of(probs, targets, lens)

    def writer(self, latents: Tensor, draft: Draft | None = None) -> NextToken:
        hints = self._hints(latents, draft)
        written = hints.tokens[:, :0]
        memories: list[Memory] | None = None

        def write(rows: Tensor, tokens: Tensor) -> Tensor:
            nonlocal hints, written, memories
            hints, written = hints.take(rows), torch.cat([written[rows], tokens[:, None]], dim=1)
            kept = None if memories is None else [memory.take(rows) for memory in memories]
            prefix, hidden, memories = self._run_blocks(hints, written, kept)
            return self._probs(hints, prefix, hidden[-1])

        return write

    def _hints(self, latents: Tensor, draft: Draft | None) -> Hints:
        prior = self.frequency.log()
        hints: Hints = self.make_hints(latents, draft, self.table, prior, self.embed, self.vocabulary.end)
        return hints

    def _run_blocks(
        self, hints: Hints, inputs: Tensor, memories: list[Memory] | None = None
    ) -> tuple[_Prefix, list[Tensor], list[Memory]]:
        """Each block's states for `inputs`; given `memories` of all but the last input, for that one only."""
        length = inputs.shape[1]
        first = 0 if memories is None else length - 1
        whole = Packing(inputs != PADDING, full=first > 0)
        packing = Packing(inputs[:, first:], full=True) if first else whole
        token_vectors = self.table.index_select(0, whole.pack(inputs))
        causal = torch.ones(length, length, device=inputs.device).tril()[first:]
        grid = whole.pad(token_vectors)
        used = (causal @ (inputs[:, :, None] == hints.tokens[:, None]).float()).clamp(max=1)
        follows = (inputs[:, first:, None] == hints.previous[:, None]).float()
        prefix = _Prefix(packing, packing.pack(causal @ grid), packing.pack(used), packing.pack(follows))

        # Heads start with biases that would take long to learn: look ahead in the draft, or at what is left.
        head_priors = torch.stack([4 * follows, -4 * used, -4 * used, torch.zeros_like(used)], dim=1)
        empty = _NEVER * (hints.tokens == PADDING)[:, None, None]
        later = (_NEVER * (1 - causal)).expand(len(inputs), HEADS, -1, -1)
        bias = torch.cat([head_priors + empty, later], dim=3)

        state = self.embed(grid[:, -1] if first else token_vectors)
        state = state + self.places.index_select(0, packing.places + first)
        memories = memories or [Memory(hints.keys, hints.values)] * len(self.blocks)
        hidden, extended = [], []
        for block, condition, memory in zip(self.blocks, self.conditions, memories, strict=True):
            state = state + condition(hints.summary).index_select(0, packing.rows)
            state, longer = block(state, packing, memory, bias)
            hidden.append(state)
            extended.append(longer)
        return prefix, hidden, extended

    def _output_head(self, hints: Hints, prefix: _Prefix, hidden: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The token vector wanted next, the weight given to frequency, and a logit for copying each slot."""
        packing, hidden = prefix.packing, norm(hidden)
        bag, missing, explained, prior_weight, copy, used, follows = self.gates(hidden).split(1, dim=1)
        wanted = (
            self.wanted(hidden)
            + bag * hints.bag.index_select(0, packing.rows)
            + missing * hints.missing.index_select(0, packing.rows)
            - 4 * explained * prefix.explained
        )
        pointer = self.pointer(hidden) / hidden.shape[1] ** 0.5
        matches = packing.pad(wanted) @ hints.token_vectors.mT + packing.pad(pointer) @ hints.keys.mT
        tokens = hints.tokens[packing.rows]
        leaning = 4 * (copy + used * prefix.used + follows * prefix.follows)
        pointed = packing.pack(matches) + prior_weight * self.frequency[tokens].log() + leaning
        return wanted, prior_weight, pointed.masked_fill(tokens == PADDING, _NEVER)

    def _probs(self, hints: Hints, prefix: _Prefix, hidden: Tensor) -> Tensor:
        wanted, prior_weight, pointed = self._output_head(hints, prefix, hidden)
        logits = (wanted @ self.table.T).addcmul_(prior_weight, self.frequency.log())
        written, copied = torch.split(torch.cat([logits, pointed], dim=1).softmax(1), len(self.table), dim=1)
        return written.scatter_add(1, hints.tokens[prefix.packing.rows].clamp(min=0), copied)


class _Scaled(nn.Linear):
    """A linear layer for unit-length input."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input) * float(self.in_features**0.5)
