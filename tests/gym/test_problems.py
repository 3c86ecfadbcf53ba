import math
import pickle
import subprocess
import sys
from functools import cache

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy.integrate import dblquad

from compoundrl.core.errors import InputError
from compoundrl.gym import Bets, CappedCoin, Fishery

NAMES = ["Bets", "CappedCoin", "Fishery"]


def growth(name, policy, episodes=1000):
    """Mean log growth a step, in the vector environment."""
    envs = gymnasium.make_vec(f"compoundrl/{name}-v0", episodes)
    (observations, _), rewards, ended = envs.reset(seed=0), [], np.zeros(1, bool)
    while not ended.all():
        observations, paid, terminated, truncated, _ = envs.step(policy(observations))
        rewards, ended = [*rewards, paid], terminated | truncated
    assert len(rewards) == envs.problem.horizon
    return np.mean(rewards)


@pytest.mark.filterwarnings("error", "ignore:.*symmetric and normalized")
@pytest.mark.parametrize("name", NAMES)
def test_each_problem_passes_gymnasiums_checks(name):
    check_env(pickle.loads(pickle.dumps(gymnasium.make(f"compoundrl/{name}-v0").unwrapped)))


def test_the_problems_run_without_jax():
    code = (
        "import sys, gymnasium, compoundrl.gym; env = gymnasium.make('compoundrl/CappedCoin-v0'); env.reset(); "
        "env.step(4); env.unwrapped.optimum(); assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", NAMES)
def test_the_optimal_policy_grows_as_stated_in_every_form_of_the_problem(name):
    env = gymnasium.make(f"compoundrl/{name}-v0").unwrapped
    best, problem = env.optimum(), env.jax_env
    assert growth(name, best.policy) == pytest.approx(best.growth, rel=0.04)

    keys = jax.random.split(jax.random.key(0), (problem.horizon + 1, 500))
    (observations, state), step, logs = jax.vmap(problem.reset)(keys[0]), jax.jit(jax.vmap(problem.step)), []
    for key in keys[1:]:
        observations, state, returns, _, _ = step(key, state, best.policy(np.asarray(observations)))
        logs.append(np.log1p(returns))
    assert np.mean(logs) == pytest.approx(best.growth, rel=0.04)

    envs = gymnasium.make_vec(f"compoundrl/{name}-v0", 1)
    observation, _ = env.reset(seed=1)
    envs.reset(seed=1)
    for _ in range(problem.horizon):
        action = best.policy(observation)
        (observation, *alone, _), (seen, *together, _) = env.step(action), envs.step(np.array([action]))
        assert [*observation, *alone] == pytest.approx([*seen[0], *(part.item() for part in together)], abs=1e-6)


def test_the_bets_optimum_is_the_mean_divergence_of_the_chance_from_the_odds():
    def divergence(chance, odds):
        fair = 1 / (1 + odds)
        return chance * math.log(chance / fair) + (1 - chance) * math.log((1 - chance) / (1 - fair))

    total, _ = dblquad(divergence, 0.5, 2.5, lambda odds: max(0.3, 1 / (1 + odds)), 0.7)
    assert Bets().optimum().growth == pytest.approx(total / (0.4 * 2), rel=1e-4)


def test_betting_for_the_highest_mean_return_shrinks_wealth():
    assert growth("Bets", lambda seen: 1.0 * (seen[:, 0] * (1 + seen[:, 1]) > 1)) < -0.3


def test_the_coins_optimum_is_that_of_a_search_through_every_game():
    @cache
    def best(wealth, flips):
        stakes = {min(wealth * twentieths // 20, 40 - wealth) for twentieths in range(20)} if flips else ()
        values = [0.7 * best(wealth + bet, flips - 1) + 0.3 * best(wealth - bet, flips - 1) for bet in stakes]
        return max(values, default=math.log(wealth / 10))

    assert CappedCoin(chance=0.7, wealth=10, cap=40, horizon=12).optimum().growth == pytest.approx(best(10, 12) / 12)


def test_the_coin_masks_stakes_that_would_pass_the_cap():
    _, info = gymnasium.make("compoundrl/CappedCoin-v0", wealth=200, cap=225).reset()
    assert np.flatnonzero(info["action_mask"]).tolist() == [0, 1, 2, 3]  # $30 is the first to cover the $25


def test_no_rule_of_thumb_beats_the_fisherys_optimum_and_a_greedy_fleet_gets_little():
    best = Fishery().optimum().growth
    rules = [growth("Fishery", lambda stock, kept=kept: 1 - kept / stock, 300) for kept in (0.25, 0.5, 0.55, 0.6, 0.7)]
    assert 0.97 * best < max(rules) < 1.005 * best
    assert rules[0] < 0.6 * best


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [("Bets", {"horizon": 0}, "horizon"), ("CappedCoin", {"cap": 9}, "cap is 9"), ("Fishery", {"boats": 2}, "boats")],
)
def test_impossible_options_are_refused(name, options, message):
    with pytest.raises(InputError, match=message):
        gymnasium.make(f"compoundrl/{name}-v0", **options)
