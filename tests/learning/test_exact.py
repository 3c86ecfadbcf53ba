from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.spaces import Box

import compoundrl as crl

KINDS = ("coin", "crash", "doom", "odds", "regime", "threshold", "hidden", "repaid")


@dataclass(frozen=True)
class Game:
    """Several games with one action from 0 to 1. The kind is data, so that they share their compilation."""

    kind: jax.Array
    observation_space, action_space, horizon = Box(-1, 1, (1,)), Box(0, 1, (1,)), 100

    def reset(self, key):
        return jnp.ones(1), 0.0

    def step(self, key, owed, action):
        luck, stake = jax.random.uniform(key), action[0]
        flip = jnp.where(luck < 0.6, 1, -1)
        returns = {
            "coin": 0.9 * stake * flip,
            "crash": 4 * stake * jnp.where(luck < 0.001, -0.5, 0.1),
            "doom": jnp.where(luck < 0.01, -1, 0.1 * stake * (1 - stake)),
            "odds": jnp.where(luck < 0.001 * stake, -0.5, 0.01 * stake),
            "regime": jnp.where(luck < owed / 20, -0.1, 0.01 * stake),
            "threshold": 0.01 * stake - 0.001 * (stake > 0.9),
            "hidden": 0.1 * jax.lax.stop_gradient(stake),
            "repaid": jnp.expm1(0.01 * (owed / 40 - stake * stake)),
        }
        gain = jnp.maximum(jnp.stack([returns[kind] for kind in KINDS])[self.kind], -1)
        return jnp.ones(1), owed + 1.5 * stake - owed / 40, gain, gain == -1, {}


jax.tree_util.register_dataclass(Game)


def learned(kind, steps=100_000, **options):
    return crl.learn(Game(np.array(KINDS.index(kind))), "exact", steps=steps, **options)


def test_the_stake_is_kellys_and_survives_saving(tmp_path):
    learned("coin").save(tmp_path)
    run = crl.Run.load(tmp_path)
    assert 0.9 * run.act([1]) == pytest.approx(0.2, abs=0.015)


def test_what_is_repaid_after_the_window_and_the_time_limit_counts():
    assert learned("repaid", 300_000).act([1]) == pytest.approx(0.75 / (1 + 39 * 0.001), abs=0.02)


def test_no_gain_pays_for_a_rare_ruin_beyond_which_there_is_no_slope():
    run = learned("crash", seeds=3)
    assert all(0.47 < one.act([1]) < 0.5 for one in run.seeds)
    assert not run.notes


def test_ruin_that_no_action_avoids_is_named_and_shown():
    with pytest.warns(UserWarning, match="can still be ruined"):
        run = learned("doom")
    assert run.act([1]) == pytest.approx(0.5, abs=0.02)
    assert run.curves.growth.iloc[-1] == -np.inf


def test_a_drawdown_limit_lowers_the_stake_to_the_largest_that_keeps_to_it():
    # The stake at which 0.6 (1 + s)^-λ + 0.4 (1 - s)^-λ = 1, for λ = ln 0.1 / ln 0.7.
    assert 0.9 * learned("coin", 300_000, drawdown_limit=0.3).act([1]) == pytest.approx(0.054, abs=0.008)


@pytest.mark.parametrize(
    ("kind", "cause"),
    [("odds", "jumps by 0.5"), ("regime", "jumps"), ("threshold", "jumps by 0.001"), ("hidden", "ppo")],
)
def test_a_gradient_that_would_mislead_is_refused(kind, cause):
    with pytest.raises(crl.InputError, match=cause):
        learned(kind)


@pytest.mark.parametrize("env", ["Pendulum-v1", "compoundrl/CappedCoin-v0"])
def test_only_continuous_actions_in_jax_have_a_gradient(env):
    with pytest.raises(crl.InputError, match="pure JAX environment with continuous actions"):
        crl.learn(env, "exact")
