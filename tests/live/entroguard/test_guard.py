import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.numpy import load, save

from queryveil.core.similarity import unit
from queryveil.errors import InputError, ProfileError
from queryveil.live.entroguard.bound import radius
from queryveil.live.entroguard.guard import MAX_BYTES
from queryveil.live.entroguard.training import Generator, perturbed_by
from queryveil.live.guards import EntroGuard
from queryveil.models.inverters.inputs import Whitening
from queryveil.models.training import seeded


@pytest.fixture(scope="module")
def directions():
    return unit(np.random.default_rng(0).normal(1, 1, (50, 48)))


@pytest.fixture(scope="module")
def generator(directions):
    with seeded(0):
        whitening = Whitening(torch.as_tensor(directions))
        made = Generator(whitening.mean, whitening.matrix).requires_grad_(False)
    made.last.weight *= 30  # past the bound, where Algorithm 1 draws nothing
    return made


@pytest.fixture(scope="module")
def guard(generator):
    return EntroGuard(generator.layers(), epsilon=0.05, rho=0.9999)


def test_the_saved_guard_sends_what_the_torch_generator_was_trained_to(guard, generator, directions):
    saved = guard.save()
    loaded = EntroGuard.load(replace(saved, arrays=load(save(saved.arrays))))
    exact = torch.as_tensor(directions)
    np.testing.assert_allclose(loaded.perturbations(directions), generator(exact), atol=1e-4)
    expected = perturbed_by(exact, generator(exact), radius(0.05))
    np.testing.assert_allclose(loaded.protect([""] * 50, directions), expected, atol=1e-4)


def test_a_vectors_length_is_kept_and_changes_nothing_else(guard, directions):
    lengths = np.geomspace(1e-30, 1e30, 50, dtype=np.float32)[:, None]
    sent = guard.protect([""] * 50, directions * lengths)
    np.testing.assert_allclose(sent / lengths, guard.protect([""] * 50, directions), atol=1e-4)


@pytest.mark.parametrize("dimension", [2, 384, 4096, 16_000, 65_536])
def test_the_guard_fits_its_size_limit_in_any_dimension(dimension):
    axes = torch.ones(dimension, Whitening.width_for(dimension))
    saved = EntroGuard(Generator(torch.zeros(dimension), axes).layers()).save()
    assert len(save(saved.arrays)) <= MAX_BYTES


def test_a_vector_of_another_size_is_refused(guard):
    with pytest.raises(InputError, match="48 numbers, not 3"):
        guard.protect([""], np.ones((1, 3), dtype=np.float32))


@pytest.mark.parametrize(
    "damage",
    [
        lambda saved: saved.arrays.clear(),
        lambda saved: saved.arrays.pop("bias2"),
        lambda saved: saved.arrays.update(weight1=saved.arrays["weight2"]),
        lambda saved: saved.arrays.update(bias0=saved.arrays["bias0"] * np.nan),
        lambda saved: saved.settings.update(epsilon=0),
        lambda saved: saved.settings.update(rho="high"),
    ],
)
def test_a_damaged_guard_is_refused(guard, damage):
    saved = guard.save()
    damage(saved)
    with pytest.raises(ProfileError, match="damaged"):
        EntroGuard.load(saved)


def test_protecting_needs_no_torch():
    program = """
import sys, numpy as np
sys.modules["torch"] = None
from queryveil.live.guards import EntroGuard
layer = np.eye(4, dtype=np.float32), np.zeros(4, dtype=np.float32)
exact = np.full((1, 4), 0.5, dtype=np.float32)
print(np.vdot(EntroGuard([layer, layer]).protect([""], exact), exact))
"""
    assert 0.964 <= float(subprocess.check_output([sys.executable, "-c", program])) < 0.97
