import math
import random

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import compoundrl as crl
from compoundrl.gym import MDPEnv
from compoundrl.learning.evaluate import allowing_for, difference, mean_of, share_of
from compoundrl.markets import simulate
from compoundrl.markets.mdp import wheels

WHEEL_B = np.log([0.5, 1, 1, 1.5, 1.5, 2]).mean()


class Simulated(MDPEnv):
    """A subclass is played, not computed."""


class OwnCoin(gymnasium.Env):
    """One flip for ±10%, from a generator that `reset` leaves alone."""

    observation_space = action_space = gymnasium.spaces.Discrete(1)

    def __init__(self, generator):
        self.generator = generator

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 0.1 if self.generator.random() < 0.5 else -0.1, True, False, {}


@pytest.mark.parametrize("generator", [np.random.default_rng, np.random.RandomState, random.Random])
def test_copies_with_a_generator_of_their_own_do_not_replay_one_run_of_luck(generator):
    found = crl.evaluate(gymnasium.Wrapper(OwnCoin(generator(7))), lambda state: 0, episodes=100, worst_loss=0.1).growth
    assert found.high - found.low == pytest.approx(2 * 1.66 * 0.1 / 10, rel=0.1)


def test_short_episodes_are_played_until_there_are_steps_enough():
    assert crl.evaluate("compoundrl/Bets-v0", lambda offer: [0.1], horizon=10).episodes == 10_000


def test_an_mdps_growth_and_ruin_are_exact():
    b, a = (crl.evaluate(wheels(), policy, horizon=10, episodes=100) for policy in (lambda state: 1, [0]))
    assert (b.exact, b.growth.low, b.growth.high, b.ruin) == (True, pytest.approx(WHEEL_B), pytest.approx(WHEEL_B), 0)
    assert (a.growth, a.ruin) == (-math.inf, pytest.approx(1 - (5 / 6) ** 10))


def test_a_random_function_is_not_taken_for_a_table():
    rng = np.random.default_rng(0)
    assert not crl.evaluate(wheels(), lambda state: int(rng.random() < 0.95), horizon=10, episodes=100).exact


def test_an_action_that_does_not_exist_is_refused():
    with pytest.raises(crl.InputError, match="action_space"):
        crl.evaluate("compoundrl/CappedCoin-v0", lambda observation: 20, episodes=2)


def test_the_intervals_of_played_episodes_hold_the_true_figures():
    options = {"horizon": 10, "episodes": 30, "worst_loss": 0.5}
    found = [
        crl.evaluate(lambda: Simulated(wheels(), 0.5), lambda state: 1, seed=seed, **options).growth
        for seed in range(60)
    ]
    truth = np.log([0.75, 1, 1, 1.25, 1.25, 1.5]).mean()
    assert 0.78 < np.mean([one.low < truth < one.high for one in found]) < 0.99


@pytest.mark.parametrize(("chance", "loss"), [(1 / 20_000, 0.99), (1 / 8000, 0.999), (1 / 2000, 0.5)])
def test_intervals_hold_the_growth_of_a_strategy_that_seldom_crashes(chance, loss):
    rng, crash = np.random.default_rng(0), math.log1p(-loss)
    samples = rng.normal(0.04, 0.01, (100, 100)) + crash * rng.binomial(200, chance, (100, 100))
    found = [allowing_for(math.log(0.001), totals, np.full(100, 200)) for totals in samples]
    assert np.mean([one.low < 0.0002 + chance * crash < one.high for one in found]) >= 0.9


@pytest.mark.parametrize("events", [0, 1, 5])
def test_the_room_for_the_unseen_is_clopper_and_pearsons(events):
    found = allowing_for(1 - events / 1000, 1.0 * (np.arange(1000) < events))
    assert found.high == pytest.approx(stats.binomtest(events, 1000).proportion_ci(0.9).high, rel=0.05)


class Paying(gymnasium.Env):
    """Pays the same `rewards` in every episode, and never terminates."""

    observation_space = action_space = gymnasium.spaces.Discrete(1)

    def __init__(self, *rewards):
        self.rewards = rewards

    def reset(self, *, seed=None, options=None):
        self.coming = list(self.rewards)
        return 0, {}

    def step(self, action):
        return 0, self.coming.pop(), False, not self.coming, {}


def test_steady_gains_are_no_sure_winner_until_there_have_been_many():
    few, many = (crl.evaluate(Paying(*[0.002] * 100), lambda state: 0, episodes=n).growth for n in (20, 200))
    assert few.low < 0 < many.low < math.log(1.002)


def test_points_have_a_score_and_no_growth():
    found = crl.evaluate("Pendulum-v1", lambda observation: np.zeros(1), episodes=10)
    assert -2000 < found.episode_return.low < found.episode_return.high < -800
    assert np.isnan([found.growth, found.ruin, found.drawdown]).all()
    assert math.isnan(crl.evaluate(Paying(3, -5, 2, -4), lambda state: 0, episodes=2).ruin)
    assert crl.evaluate(Paying(1, -1, 1, -1), lambda state: 0, episodes=2).ruin == 1


def test_a_replayed_history_is_not_taken_for_many():
    prices = simulate("noise", 100).prices
    with pytest.raises(crl.InputError, match="study"):
        crl.evaluate(lambda: gymnasium.make("compoundrl/Prices-v0", prices=prices), lambda seen: 4, episodes=2)
    with pytest.warns(UserWarning, match="same gains and losses"):
        crl.evaluate(Paying(0.1, -0.05, 0.02), lambda state: 0, episodes=2)


def test_the_drawdown_is_the_deepest_fall_from_a_peak():
    path = crl.ReturnMDP(
        np.ones((5, 1, 1)), np.reshape([1, 2, 3, 4, 4], (5, 1, 1)), np.reshape([1, -0.5, -0.2, 3, 0], (5, 1, 1)),
        terminal=[4], start=0,
    )  # fmt: skip
    found = crl.evaluate(path, [0] * 5, episodes=100)
    assert (found.drawdown, found.growth) == pytest.approx((0.6, np.log(3.2) / 4))


def test_runs_are_compared_over_their_seeds():
    compound, simple = (
        crl.learn(wheels(), "q", objective=objective, bet_fraction=0.9, seeds=2) for objective in ("compound", "simple")
    )
    a, b = (np.log1p(0.9 * (np.array(paid) - 1)).mean() for paid in ([0, 1, 1, 2, 2, 3], [0.5, 1, 1, 1.5, 1.5, 2]))
    assert crl.compare_runs(wheels(), compound, simple, episodes=2) == pytest.approx(b - a)
    with pytest.raises(crl.InputError, match="several seeds"):
        crl.compare_runs(wheels(), compound.seeds[0], simple)


@given(st.integers(0, 2**16), st.integers(2, 30), st.integers(2, 30))
def test_the_intervals_are_scipys(seed, size, other_size):
    first, second = (
        np.random.default_rng([seed, part]).normal(0, 1 + part, n) for part, n in enumerate((size, other_size))
    )
    for ours, theirs in (
        (mean_of(first), stats.ttest_1samp(first, 0).confidence_interval(0.9)),
        (difference(first, second), stats.ttest_ind(first, second, equal_var=False).confidence_interval(0.9)),
        (share_of(first > 0), stats.binomtest(int((first > 0).sum()), size).proportion_ci(0.9)),
    ):
        assert (ours.low, ours.high) == pytest.approx(tuple(theirs))
