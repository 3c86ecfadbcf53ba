import copy
import pickle
from dataclasses import replace
from functools import partial

import gymnasium
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st

import compoundrl as crl
from compoundrl.core.errors import InputError
from compoundrl.data.features import WARM_UP
from compoundrl.data.prices import Prices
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
            "cash_rate": st.sampled_from([0, 0.1]),
        }
    ),
)
def test_rewards_add_up_to_the_backtests_equity_at_every_bar(seed, market, opens, options):
    prices = random_prices(seed, market[0], opens, market[1])
    env = PriceEnv(prices, **options)
    _, rewards = episode(env, seed)
    run = crl.backtest(prices, env.positions, **{name: options[name] for name in ("fill", "borrow_rate", "cash_rate")})
    assert rewards.cumsum() == pytest.approx(np.log(run.equity.to_numpy()[: len(rewards)]), abs=1e-10)
    assert rewards.sum() == pytest.approx(np.log(run["final_equity"]), abs=1e-10)
    assert env.positions.abs().sum(axis=1).max() <= options["bet_fraction"] * options["max_leverage"] + 1e-12


def test_a_leveraged_run_earns_the_rewards_worked_out_by_hand():
    env = PriceEnv(after_warm_up(100, 110, 99), fee_bps=10, max_leverage=2, levels=2, borrow_rate=0)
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


@pytest.mark.parametrize(("options", "action"), [({"levels": 3}, 1), ({"continuous": True}, np.float32([0.5]))])
@pytest.mark.parametrize(("fill", "shown"), [("next", 0.5), ("same-close", 6 / 11)])
def test_the_observation_ends_with_the_holding_as_it_stands_at_the_close(options, action, fill, shown):
    env = PriceEnv(after_warm_up(120, 150), fill=fill, **options)
    env.reset()
    assert env.step(action)[0][-1] == pytest.approx(shown)


def test_weights_beyond_the_limits_are_clipped_and_then_scaled_down_together():
    env = PriceEnv(random_prices(assets=3), short=True, max_weight=0.8)
    env.reset()
    env.step([5, -0.5, 0.5])
    env.step([0.5, 0, -0.25])
    assert env.positions.to_numpy() == pytest.approx(np.array([[0.5, -0.25, 0.25], [0.4, 0, -0.2]]))


@pytest.mark.parametrize(("assets", "continuous"), [(1, False), (1, True), (3, True)])
@pytest.mark.parametrize("opens", [True, False])
def test_no_observation_knows_a_later_price(assets, continuous, opens):
    prices, later = random_prices(assets=assets, opens=opens), np.where(np.arange(80) > 50, 1.3, 1)[:, None]
    changed = replace(prices, close=prices.close * later, open=prices.open * later if opens else None)
    first, second = (episode(PriceEnv(one, short=True, continuous=continuous))[0] for one in (prices, changed))
    assert np.array_equal(first[: 51 - WARM_UP], second[: 51 - WARM_UP])
    assert not np.array_equal(first[51 - WARM_UP], second[51 - WARM_UP])


def test_a_later_span_sees_what_the_whole_file_sees_there():
    whole, later = (episode(PriceEnv(random_prices(), **span))[0] for span in ({}, {"start": 50, "stop": 70}))
    assert np.array_equal(whole[50 - WARM_UP : 70 - WARM_UP, :-1], later[:, :-1])


@pytest.mark.parametrize(
    ("market", "continuous"),
    [({}, False), ({}, True), ({"assets": 3, "opens": False}, True), ({"assets": 3, "gaps": True}, True)],
)
def test_the_vector_steps_as_gymnasiums_own_would(market, continuous):
    options = {"prices": random_prices(**market), "continuous": continuous}
    options |= {"short": True, "max_leverage": 30, "borrow_rate": 0.2}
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


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize("make", [PriceEnv, partial(PriceVectorEnv, 2)])
@pytest.mark.parametrize(("assets", "continuous"), [(1, False), (1, True), (3, True)])
def test_a_running_environment_can_be_copied(copied, make, assets, continuous):
    env = make(random_prices(assets=assets), continuous=continuous)
    env.reset()
    first, second = env.action_space.sample(), env.action_space.sample()
    env.step(first)
    np.testing.assert_equal(copied(env).step(second), env.step(second))


def test_weights_by_asset_and_then_by_account_are_refused_and_not_reshuffled():
    envs = PriceVectorEnv(2, random_prices(assets=3))
    envs.reset()
    with pytest.raises(InputError, match=r"shape \(2, 3\)"):
        envs.step(np.zeros((3, 2)))


def test_an_action_from_another_array_library_is_understood():
    env = PriceEnv(random_prices())
    env.reset()
    env.step(jnp.array(3))
    assert env.positions.position.tolist() == [0.75]


@pytest.mark.parametrize(
    ("options", "action"),
    [
        ({}, -1),
        ({}, 5),
        ({}, 0.5),
        ({"continuous": True}, np.nan),
        ({"continuous": True}, [0, 1]),
        ({"continuous": True}, "buy"),
    ],
)
def test_an_impossible_action_is_refused(options, action):
    one, many = PriceEnv(random_prices(), **options), PriceVectorEnv(1, random_prices(), **options)
    for env, given_action in ((one, action), (many, [action])):
        env.reset()
        with pytest.raises(InputError, match="Give"):
            env.step(given_action)


@pytest.mark.parametrize(
    "options",
    [
        {"fee": 5},
        {"start": 0},
        {"stop": 10},
        {"episode_bars": 500},
        {"levels": 1},
        {"objective": "log"},
        {"stop": "2020-03-01"},
        {"kelly_fraction": 0.5},
    ],
)
def test_impossible_options_are_refused(options):
    with pytest.raises(InputError):
        PriceEnv(random_prices(), **options)


@pytest.mark.parametrize("assets", [1, 3])
@pytest.mark.parametrize("options", [{"fill": "same-close"}, {"short": True, "max_leverage": 2, "cash_rate": 0.1}])
def test_an_account_in_money_ends_where_its_backtest_does_alone_and_as_a_vector(assets, options):
    prices = random_prices(assets=assets, gaps=assets > 1)
    costs = {"equity": 5000, "lot": 1, "commission": 1} | {
        k: options[k] for k in {"fill", "cash_rate"} & options.keys()
    }
    env = PriceEnv(prices, **options | costs)
    _, rewards = episode(env)
    assert rewards.sum() == pytest.approx(crl.backtest(prices, env.positions, **costs)["log_growth"], abs=1e-10)
    ours, theirs = (
        gymnasium.make_vec("compoundrl/Prices-v0", 2, mode, prices=prices, **options | costs)
        for mode in ("vector_entry_point", "sync")
    )
    ours.reset(seed=0), theirs.reset(seed=0), ours.action_space.seed(0)
    for _ in range(70):
        actions = ours.action_space.sample()
        for one, other in zip(ours.step(actions)[:4], theirs.step(actions)[:4], strict=True):
            assert one == pytest.approx(other)


@pytest.mark.parametrize(("options", "out", "all_in"), [({"levels": 2}, 0, 1), ({"continuous": True}, [0.0], [1.0])])
def test_nothing_is_sold_in_a_halt_and_a_low_can_ruin(options, out, all_in):
    calm = [100.0, 101.0] * 10
    frame = pd.DataFrame({"close": [*calm, 101, 101, 80, 81], "volume": [1] * 20 + [0, 0, 1, 1]})
    env = PriceEnv(frame, start=18, fee_bps=0, **options)
    env.reset()
    assert sum(env.step(action)[1] for action in (all_in, out, out, out)) == pytest.approx(np.log(80 / 101))
    frame = pd.DataFrame({"high": 102.0, "low": [99.0] * 20 + [70, 99], "close": [*calm, 100, 101]})
    env = PriceEnv(frame, start=18, max_leverage=4, **options)
    env.reset()
    assert env.step(all_in)[2]
