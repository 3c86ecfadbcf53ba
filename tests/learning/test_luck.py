"""Mirrored luck is ordinary luck, and it cancels its twin's."""

from copy import deepcopy
from functools import partial
from operator import methodcaller

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from scipy import stats

import compoundrl as crl
from compoundrl.learning.luck import Twin, mirrored
from compoundrl.learning.problems import Task


def twins():
    return [Twin(np.random.PCG64(index), np.random.default_rng(5), index == 1) for index in range(2)]


@pytest.mark.parametrize(
    ("draw", "total"),
    [
        (methodcaller("random", 50), 1),
        (methodcaller("uniform", [1, 2], 5), [6, 7]),
        (methodcaller("integers", 6, size=50), 5),
        (methodcaller("integers", -2, 6, 50, endpoint=True), 4),
        (methodcaller("standard_normal"), 0),
        (methodcaller("normal", [1, 2], 3), [2, 4]),
        (methodcaller("standard_t", 4, 50), 0),
        (lambda rng: np.log(rng.lognormal(1, 2, 50)), 2),
        (methodcaller("multivariate_normal", [1, 2], [[2, 1], [1, 2]]), [2, 4]),
        (methodcaller("choice", [1, 2, 3], 50), 4),
        (methodcaller("choice", [1, 2, 3], 50, p=[0.1, 0.8, 0.1]), 4),
    ],
)
def test_a_draw_and_its_mirror_sum_to_twice_their_mean(draw, total):
    first, second = twins()
    assert np.allclose(draw(first) + draw(deepcopy(second)), total)


@pytest.mark.parametrize(
    "draw",
    [
        methodcaller("random", 2000, np.float32),
        methodcaller("uniform", pd.Series(np.zeros(2000)), 1),
        methodcaller("normal", np.float32(1), 2, 2000),
        methodcaller("integers", [0] * 2000, [50] * 2000),
        methodcaller("integers", 256, size=2000, dtype=np.uint8),
        methodcaller("poisson", 30, 2000),
        methodcaller("exponential", 1, 2000),
        lambda rng: rng.spawn(1)[0].random(2000),
    ],
)
def test_twins_draw_as_numpy_does_and_never_repeat_each_other(draw):
    plain, first, second = map(draw, (np.random.default_rng(9), *twins()))
    assert (type(second), second.dtype) == (type(plain), plain.dtype)
    assert stats.ks_2samp(plain, second).pvalue > 1e-4
    assert np.corrcoef(first, second)[0, 1] < 0.1


def test_a_mirrored_key_stays_so_when_it_is_split():
    def draw(key):
        return jax.random.normal(jax.random.fold_in(jax.random.split(key)[1], 3), (20,))

    keys = jnp.stack([jax.random.key(1)] * 2)
    plain, twin = jax.vmap(draw)(mirrored(keys, np.array([False, True])))
    assert np.array_equal(plain, draw(keys[0]))
    assert np.allclose(twin, -plain, atol=1e-4)


class Faint(gymnasium.Env):
    """A daily Sharpe ratio of 0.005 and a best weight of 0.5, which 40,000 plain steps would give to ±0.5 at best."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.ones(1), {}

    def step(self, action):
        return np.ones(1), action[0] * self.np_random.normal(0.00005, 0.01), False, False, {}


def test_a_faint_edge_is_sized_rightly():
    run = crl.learn(lambda: gymnasium.wrappers.TimeLimit(Faint(), 100), steps=40_000, seeds=2)
    assert [one.act([1.0])[0] for one in run.seeds] == pytest.approx([0.5, 0.5], abs=0.1)


def test_twins_do_not_repeat_luck_that_cannot_be_mirrored():
    class OwnGenerator(Faint):
        def reset(self, *, seed=None, options=None):
            self.rng = np.random.default_rng(seed)
            return super().reset(seed=seed)

        def step(self, action):
            return np.ones(1), self.rng.normal(0, 0.01), False, False, {}

    copies = Task.of(OwnGenerator, None, None).copies(4, [0])
    copies.reset(np.array([0, 0, 2, 2]), np.full(4, 9), mirrored=True)
    first, second, third, fourth = abs(copies.step(np.ones((4, 1)))[1].net_return)
    assert first == second != third == fourth


@pytest.mark.parametrize("claims", [partial(jax.random.poisson, lam=1.0), partial(jax.random.gamma, a=1.0)])
def test_a_jax_environment_may_keep_its_key_and_draw_anything(claims):
    class Claims:
        observation_space, action_space = Faint.observation_space, spaces.Box(0, 1, (1,))

        def reset(self, key):
            return jnp.ones(1), key

        def step(self, key, kept, action):
            kept, used = jax.random.split(kept)
            return jnp.ones(1), kept, action[0] * (0.03 - 0.01 * claims(used)), False, {}

    assert crl.learn(Claims(), steps=10_000).act([1.0]) > 0.9
