"""The paper's baselines and its ablation, as guards. Gaussian noise is the product's own."""

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.util import batch_to_device
from sklearn.cluster import MiniBatchKMeans
from torch.nn.functional import cross_entropy, normalize

from queryveil.core.cache import digest
from queryveil.core.serialization import Saved
from queryveil.core.similarity import unit
from queryveil.live.entroguard.bound import radius
from queryveil.live.entroguard.training import perturbed_by
from queryveil.live.guard import Guard
from queryveil.models.encoders.recipe import read_recipe
from queryveil.models.encoders.source import full_name, model_folder
from queryveil.models.training import batch_rows, train


class Baseline(Guard):
    """Works on unit vectors, a chunk at a time. `key` names it in the adaptive attacker's cache."""

    def protect(self, texts, vectors):
        directions, step = unit(vectors), 64 if self.device.type == "cpu" else 1024
        chunks = [
            self.turn(texts[at : at + step], torch.as_tensor(directions[at : at + step], device=self.device))
            for at in range(0, len(texts), step)
        ]
        return torch.cat(chunks).numpy(force=True) * np.linalg.norm(vectors, axis=1, keepdims=True)

    def caveat(self):
        return "A baseline for benchmarks, which protects no one."

    def save(self):
        return Saved(self.kind, settings={"key": self.key})


def at_bound(directions, steps, epsilon):
    """`directions` turned towards `steps` until the cosine distance is `epsilon`."""
    return perturbed_by(directions, radius(epsilon) * _sideways(steps, directions))


def _sideways(steps, directions):
    return normalize(steps - directions * (steps * directions).sum(1, keepdim=True))


class Pgd(Baseline):
    """Projected gradient ascent on the surrogate's cross-entropy, for each query (Madry et al. 2017)."""

    kind = "pgd"

    def __init__(self, surrogate, epsilon, iterations=10):
        self.surrogate, self.epsilon, self.iterations = surrogate, epsilon, iterations
        self.device, self.key = surrogate.device, digest(surrogate.key, epsilon, iterations)

    def turn(self, texts, directions):
        limit, steps = radius(self.epsilon), torch.zeros_like(directions)
        for _ in range(self.iterations):
            with torch.enable_grad():
                forced = self.surrogate.teacher_force(
                    perturbed_by(directions, steps.requires_grad_()), texts, False
                )
                (slope,) = torch.autograd.grad(forced.cross_entropy.sum(), steps)
            steps = (steps.detach() + 2.5 * limit / self.iterations * normalize(slope)).renorm(2, 0, limit)
        return at_bound(directions, steps, self.epsilon)


class Unbounded(Baseline):
    """EntroGuard's generator without the bound-aware step."""

    kind = "unbounded"

    def __init__(self, guard):
        self.guard, self.device, self.key = guard, torch.device("cpu"), digest(*guard.save().arrays.values())

    def turn(self, texts, directions):
        return perturbed_by(directions, torch.as_tensor(self.guard.perturbations(directions.numpy())))


class TextObfuscator(Baseline):
    """Zhou et al. 2023, with retrieval as the task.

    Words are clustered by their states in the encoder's third block. The encoder is fine-tuned to pull
    each state to its cluster's prototype and push the clusters apart, with Laplace noise added there,
    while its output must still pick the unchanged model's vector out of a batch.
    """

    kind = "textobfuscator"
    randomised = True
    CLUSTERS, NOISE, CLOSE, AWAY, TEMPERATURE, BATCH = 100, 0.2, 0.5, 0.1, 0.05, 128

    def __init__(self, model, texts, vectors, epsilon, device, steps):
        name = full_name(model)
        self.prefix = read_recipe(name, model_folder(name))[0].prefix("query")
        self.model = SentenceTransformer(name, device=device).float().eval()
        self.epsilon, self.device = epsilon, torch.device(device)
        self.key = digest(self.kind, name, texts, epsilon, steps)
        blocks = next(part for part in self.model.modules() if isinstance(part, torch.nn.ModuleList))
        blocks[min(2, len(blocks) - 1)].register_forward_hook(self._obfuscate)
        clusters, prototypes = self._cluster(texts[: min(8192, steps * self.BATCH)])
        exact = torch.as_tensor(unit(vectors), device=device)

        def loss(step):
            rows = batch_rows(step, len(texts), self.BATCH)
            output, tokens, states = self._run([texts[row] for row in rows])
            owners = clusters[tokens]
            states, owners = states[owners >= 0], owners[owners >= 0]
            close = (states - prototypes[owners]).square().mean()
            sums = torch.zeros_like(prototypes).index_add(0, owners, states)
            centres = normalize(sums[owners.unique()])
            away = (centres @ centres.T).mean()
            scores = output @ exact[rows].T / self.TEMPERATURE
            task = cross_entropy(scores, torch.arange(len(rows), device=device))
            return task + self.CLOSE * close + self.AWAY * away

        optimiser = torch.optim.AdamW(self.model.parameters(), 5e-5)
        train(self.model, loss, [optimiser], steps=steps, key=self.key, description="Training TextObfuscator")

    @torch.no_grad()
    def turn(self, texts, directions):
        return at_bound(directions, self._run(texts)[0], self.epsilon)

    def _obfuscate(self, block, inputs, output):
        self._states = states = output[0] if isinstance(output, tuple) else output
        laplace = torch.empty_like(states).exponential_() - torch.empty_like(states).exponential_()
        noisy = states + self.NOISE * states.detach().std(-1, keepdim=True) * laplace
        return (noisy, *output[1:]) if isinstance(output, tuple) else noisy

    def _run(self, texts):
        """The texts' unit vectors, and every token's number and state."""
        features = batch_to_device(self.model.preprocess([self.prefix + t for t in texts]), self.device)
        tokens, real = features["input_ids"], features["attention_mask"].bool()
        return normalize(self.model(features)["sentence_embedding"]), tokens[real], self._states[real]

    @torch.no_grad()
    def _cluster(self, texts):
        """Each token's cluster (-1 for one that `texts` lack), and the clusters' prototypes."""
        runs = [self._run(texts[at : at + 512])[1:] for at in range(0, len(texts), 512)]
        tokens, states = (torch.cat(column) for column in zip(*runs, strict=True))
        seen, which, counts = tokens.unique(return_inverse=True, return_counts=True)
        means = states.new_zeros(len(seen), states.shape[1]).index_add(0, which, states) / counts[:, None]
        found = MiniBatchKMeans(min(self.CLUSTERS, len(seen)), random_state=0).fit(means.numpy(force=True))
        clusters = torch.full((len(self.model.tokenizer),), -1, device=self.device)
        clusters[seen] = torch.as_tensor(found.labels_, device=self.device).long()
        return clusters, torch.as_tensor(found.cluster_centers_, device=self.device)
