"""Ruin, rare disasters and drawdown limits, on gambles whose answers can be worked out by hand."""

import warnings
from dataclasses import dataclass
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from gymnasium import spaces

import compoundrl as crl
from compoundrl.learning.steps import Packed, Steady


@dataclass(frozen=True)
class Gamble:
    """One number from 0 to 1 to choose, or one of `levels`. Its tables are traced, so tests share a compilation.

    With `chance` + `rise` · action the return is `rare` · (1, action), and else `usual` · (1, action, action · coin).
    """

    usual: np.ndarray
    rare: np.ndarray
    chance: np.ndarray
    levels: int = 0

    observation_space, horizon = spaces.Box(0, 1, (1,)), 100

    @property
    def action_space(self):
        return spaces.Discrete(self.levels) if self.levels else spaces.Box(0, 1, (1,))

    def reset(self, key):
        return jnp.ones(1), 0

    def step(self, key, state, action):
        action, luck = action / (self.levels - 1) if self.levels else action[0], jax.random.uniform(key, (2,))
        terms = jnp.array([1, action, action * jnp.sign(luck[0] - 0.5)])
        gain = jnp.where(luck[1] < self.chance @ terms[:2], self.rare @ terms[:2], self.usual @ terms)
        return jnp.ones(1), state, gain, False, {}


jax.tree_util.register_dataclass(Gamble, ["usual", "rare", "chance"], ["levels"])


def gamble(usual, rare=(0, 0), chance=0.0, rise=0.0, levels=0):
    return Gamble(*(np.array(one, np.float32) for one in (usual, rare, (chance, rise))), levels)


def leverage(levels=0):
    """Up to 4 times an asset that halves once in 500 steps. From an action of 0.5 that is ruin; 0.47 is best."""
    return gamble((0, 0.08, 0.12), (0, -2), 0.002, levels=levels)


def quietly(env, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return crl.learn(env, *arguments, **{"steps": 150_000, "seeds": 2} | options)


def actions(run):
    return np.ravel([one.act([1.0]) for one in run.seeds])


@cache
def levered():
    return quietly(leverage())


def test_ruin_is_not_bought_with_any_gain_and_the_curves_show_it():
    # Under a penalty of log(1e-6), an action of 1 would earn 0.047 a step, and the best safe one 0.030.
    assert (actions(levered()) > 0.35).all()
    assert (actions(levered()) < 0.5).all()
    curves = levered().curves
    assert curves["ruin"].any()
    assert np.array_equal(curves["growth"] == -np.inf, curves["ruin"] > 0)


@pytest.mark.filterwarnings("ignore:The policy can still")
def test_a_dozen_ruins_are_enough_to_show_the_way_out():
    run = crl.learn(gamble((0, 0.08, 0.12), (0, -2), 0.0001), steps=300_000, seeds=10)
    assert (actions(run) < 0.5).sum() >= 8


def test_a_saved_run_goes_on_knowing_where_ruin_lies(tmp_path):
    levered().save(tmp_path)
    run = quietly(leverage(), start=crl.Run.load(tmp_path), steps=30_000)
    assert actions(run) == pytest.approx(actions(levered()), abs=0.04)
    assert not run.curves.query("step > 150_000")["policy_ruin"].any()


@pytest.mark.parametrize("agent", ["ppo", "dqn"])
def test_a_discrete_action_stops_short_of_ruin(agent):
    assert actions(quietly(leverage(levels=5), agent, steps=60_000)).tolist() == [1, 1]


def test_ruin_that_cannot_be_avoided_is_made_rarest_and_the_run_says_so():
    with pytest.warns(UserWarning, match="can still be ruined"):
        run = crl.learn(gamble((0, 0.2, 0), (-1, 0), 0.002, rise=0.004), steps=300_000, seeds=2)
    assert (actions(run) < 0.1).all()
    assert "can still be ruined" in repr(run)


def test_ruin_that_no_action_moves_leaves_kellys_bet():
    with pytest.warns(UserWarning, match="can still be ruined"):
        run = crl.learn(gamble((0, 0.1, 0.5), (-1, 0), 0.002), steps=150_000, seeds=2)
    assert actions(run) == pytest.approx(0.1 / (0.5**2 - 0.1**2), abs=0.05)


def test_insurance_against_a_rare_disaster_is_bought():
    # At 1.25 times the fair price, wealth after the loss of 80% should be about 1 / 1.25: a cover of 0.75.
    run = quietly(gamble((0.005, -0.005, 0), (-0.8, 0.8), 0.005), steps=300_000)
    assert actions(run) == pytest.approx(0.75, abs=0.1)


def test_a_discrete_policy_that_settled_before_the_first_disaster_still_insures():
    run = quietly(gamble((0.002, -0.0013, 0), (-0.6, 0.6), 0.002, levels=11), steps=500_000, seeds=12)
    assert actions(run).min() >= 4  # of tenths, and 9 is best


def test_a_payment_that_makes_a_disaster_rarer_is_made():
    # It costs 0.3% and saves a halving once in 100 steps, which is 0.7%. Only jumps in the return show that.
    assert (actions(quietly(gamble((0.005, -0.003, 0), (-0.5, 0), 0.012, rise=-0.01), steps=300_000)) > 0.7).all()


def test_a_drawdown_limit_sizes_the_bet_as_kelly_does():
    run = quietly(gamble((0, 0.1, 0.5)), drawdown_limit=0.4, drawdown_probability=0.2)
    bets = np.linspace(0.01, 1, 500)
    power = -np.log(0.2) / np.log(0.6)
    largest = bets[(1 + 0.6 * bets) ** power + (1 - 0.4 * bets) ** power <= 2].max()
    assert actions(run) == pytest.approx(largest, rel=0.12)
    with pytest.warns(UserWarning, match="may break the drawdown limit"):
        crl.learn(gamble((-0.01, 0.01, 0.5)), drawdown_limit=0.4, steps=150_000)


@pytest.mark.parametrize("fair_shares", [0.5, 1, 2])
def test_the_expected_update_is_the_gradient_of_growth(fair_shares):
    """With steps too short to change the slope, a drift of the action is the sum of the updates.

    At the first cover of 0.5, growth's slope is the disaster's pull less the premium. The two cancel at one premium,
    and at half or twice that the drifts must be in the slopes' proportion to the updates' common scale.
    """

    def drift(premium):
        seen = []
        env = gamble((0, -premium, 0), (-0.4, 0.4), 0.002)
        quietly(env, learning_rate=1e-6, steps=10**6, callback=lambda run: seen.append(actions(run).mean()))
        return seen[-1] - seen[len(seen) // 2]

    pull = 0.002 * 0.4 / 0.8
    assert drift(fair_shares * pull) / drift(0) == pytest.approx(1 - fair_shares, abs=0.12)


def test_steps_follow_the_mean_gradient_where_adam_follows_the_median():
    gradients = np.where(np.random.default_rng(0).random(20_000) < 0.002, 1000.0, -1.0)  # a mean of about +1

    def moved(optimiser):
        def step(state, gradient):
            change, state = optimiser.update(Packed.of(gradient), state, None)
            return state, change.vector

        return jax.lax.scan(step, optimiser.init(Packed.of(jnp.zeros(()))), jnp.float32(gradients))[1][5000:].sum()

    expected = -gradients[5000:].sum() / np.sqrt(np.mean(gradients**2))
    assert moved(Steady(1.0, 1e12)) == pytest.approx(expected, rel=0.25)
    assert moved(optax.adam(1.0, b2=0.99)) > 0 > expected


def test_a_disaster_moves_the_weights_in_proportion_to_its_size():
    optimiser, usual = Steady(1.0, 1e12), np.random.default_rng(0).normal(0.3, 1, 1000)

    def step(state, gradient):
        move, state = optimiser.update(Packed.of(gradient), state, None)
        return state, move.vector

    def moved(last):
        gradients = jnp.float32(np.r_[usual, last, np.zeros(50)])
        return float(jax.lax.scan(step, optimiser.init(Packed.of(jnp.zeros(()))), gradients)[1][1000:].sum())

    assert moved(-12) - moved(0) == pytest.approx(12 * (moved(-1) - moved(0)), rel=1e-4)
