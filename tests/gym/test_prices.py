import copy
from dataclasses import replace

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st

from compoundrl.core.errors import InputError
from compoundrl.data.features import WARM_UP
from compoundrl.data.prices import Prices
from compoundrl.evaluation.backtest import backtest
from compoundrl.gym import PriceEnv, PriceVectorEnv


def random_prices(seed=0, assets=1, opens=True, gaps=False, bars=80):
    rng = np.random.default_rng(seed)
    close = 100 * np.exp(rng.normal(0, 0.03, (bars, assets)).cumsum(axis=0))
    if gaps:  # a late listing, a holiday and an end
        close[:10, 0] = close[40:42, 0] = close[55:, -1] = np.nan
    return Prices(
        time=pd.date_range("2020", periods=bars),
        symbols=tuple("ABC"[:assets]),
        close=close,
        open=close * rng.uniform(0.98, 1.02, close.shape) if opens else None,
        spread=rng.uniform(0, 0.01, close.shape),
    )


def after_warm_up(*path):
    close = np.array([100.0] * (WARM_UP + 1) + list(path))[:, None]
    return Prices(time=pd.RangeIndex(len(close)), symbols=("x",), close=close)


def episode(env, seed=0):
    env.action_space.seed(seed)
    observations, rewards, ended = [env.reset(seed=seed)[0]], [], False
    while not ended:
        observation, reward, terminated, truncated, _ = env.step(env.action_space.sample())
        observations.append(observation)
        rewards.append(reward)
        ended = terminated or truncated
    return np.array(observations), np.array(rewards)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("assets", "options"), [(1, {}), (1, {"continuous": True}), (3, {"short": True})])
def test_it_passes_gymnasiums_checks(assets, options):
    frame = random_prices(assets=assets).to_frame()
    check_env(gymnasium.make("compoundrl/Prices-v0", prices=frame, episode_bars=20, **options).unwrapped)


@settings(max_examples=60)
@given(
    st.integers(0, 1000),
    st.sampled_from([(1, False), (3, False), (3, True)]),
    st.booleans(),
    st.fixed_dictionaries(
        {
            "continuous": st.booleans(),
            "short": st.booleans(),
            "max_leverage": st.sampled_from([1, 2]),
            "bet_fraction": st.sampled_from([0.5, 1]),
            "fill": st.sampled_from(["next", "same-close"]),
            "borrow_rate": st.sampled_from([0, 0.3]),
        }
    ),
)
def test_rewards_sum_to_the_log_of_the_backtests_final_equity(seed, market, opens, options):
    prices = random_prices(seed, market[0], opens, market[1])
    env = PriceEnv(prices, **options)
    _, rewards = episode(env, seed)
    books = backtest(prices, env.positions.reindex(prices.time).to_numpy(), env.tape.settings)
    assert rewards.sum() == pytest.approx(np.log(books.metrics["final_equity"]), abs=1e-10)
    assert env.positions.abs().sum(axis=1).max() <= options["bet_fraction"] * options["max_leverage"] + 1e-12


def test_a_leveraged_run_earns_the_rewards_worked_out_by_hand():
    env = PriceEnv(after_warm_up(100, 110, 99), fee_bps=10, max_leverage=2, levels=2)
    env.reset()
    assert [env.step(1)[1], env.step(np.array(1))[1]] == pytest.approx([0.180320, -0.223310], abs=1e-6)


@pytest.mark.parametrize(("options", "action"), [({"levels": 2}, 1), ({"continuous": True}, [1.0])])
def test_ruin_ends_the_episode_with_a_finite_reward(options, action):
    env = PriceEnv(after_warm_up(100, 40, 100, 100), max_leverage=2, **options)
    env.reset()
    observation, reward, terminated, truncated, _ = env.step(action)
    assert (terminated, truncated, observation in env.observation_space) == (True, False, True)
    assert -np.inf < reward < np.log(0.001)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(action)


@pytest.mark.parametrize("assets", [1, 3])
@pytest.mark.parametrize("opens", [True, False])
def test_no_observation_knows_a_later_price(assets, opens):
    prices, later = random_prices(assets=assets, opens=opens), np.where(np.arange(80) > 50, 1.3, 1)[:, None]
    changed = replace(prices, close=prices.close * later, open=prices.open * later if opens else None)
    first, second = (episode(PriceEnv(one, short=True))[0] for one in (prices, changed))
    assert np.array_equal(first[: 51 - WARM_UP], second[: 51 - WARM_UP])
    assert not np.array_equal(first[51 - WARM_UP], second[51 - WARM_UP])


def test_a_later_span_sees_what_the_whole_file_sees_there():
    whole, later = (episode(PriceEnv(random_prices(), **span))[0] for span in ({}, {"start": 50, "stop": 70}))
    assert np.array_equal(whole[50 - WARM_UP : 70 - WARM_UP, :-1], later[:, :-1])


@pytest.mark.parametrize(("assets", "gaps"), [(1, False), (3, True)])
def test_the_vector_steps_as_gymnasiums_own_would(assets, gaps):
    options = {"prices": random_prices(assets=assets, gaps=gaps), "short": True, "max_leverage": 30}
    ours, theirs = (
        gymnasium.make_vec("compoundrl/Prices-v0", 4, mode, **options) for mode in ("vector_entry_point", "sync")
    )
    assert np.array_equal(ours.reset(seed=0)[0], theirs.reset(seed=0)[0])
    ours.action_space.seed(0)
    ends = 0
    for _ in range(150):
        actions = ours.action_space.sample()
        stepped = ours.step(actions)
        ends += stepped[2].sum() + stepped[3].sum()
        for mine, expected in zip(stepped[:4], theirs.step(actions), strict=False):
            np.testing.assert_allclose(mine, expected, atol=1e-12)
    assert ends >= 8


def test_a_running_environment_can_be_copied():
    env = PriceEnv(random_prices())
    env.reset()
    env.step(2)
    assert copy.deepcopy(env).step(3)[1] == env.step(3)[1]


@pytest.mark.parametrize(
    ("options", "action"),
    [({}, -1), ({}, 5), ({}, 0.5), ({"continuous": True}, np.nan), ({"continuous": True}, [0, 1])],
)
def test_an_impossible_action_is_refused(options, action):
    one, many = PriceEnv(random_prices(), **options), PriceVectorEnv(1, random_prices(), **options)
    for env, given_action in ((one, action), (many, [action])):
        env.reset()
        with pytest.raises(InputError, match="Give"):
            env.step(given_action)


@pytest.mark.parametrize(
    "options",
    [{"fee": 5}, {"start": 0}, {"stop": 10}, {"episode_bars": 500}, {"levels": 1}, {"objective": "log"}],
)
def test_impossible_options_are_refused(options):
    with pytest.raises(InputError):
        PriceEnv(random_prices(), **options)
