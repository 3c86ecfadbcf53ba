import gymnasium
import numpy as np
import pytest

import compoundrl as crl
from compoundrl.markets import simulate

PRICES = simulate("trend", 700, strength=0.3, volatility=0.01).prices
FRAME = PRICES.to_frame()


def follows_the_trend(observation):
    """It heeds its holding too."""
    return 4 * int(observation[4] + 0.5 * observation[-1] > 0.2)


def test_each_fold_trains_on_its_own_past_at_the_studys_costs():
    envs = []

    def train(make_env, seed):
        envs.append((make_env(), seed))
        return follows_the_trend

    result = crl.study(PRICES, agent=crl.gym.agent(train), folds=2, fee_bps=30, short=True, seed=7, seeds=1)
    ends = sorted(env.tape.prices.time[-1] for env, _ in envs)
    first, middle = result.positions.time.iloc[[0, len(result.positions) // 2]]
    assert len(ends) == 3
    assert ends[0] < first < ends[1] < middle
    env, seed = envs[0]
    env.reset(seed=0)
    _, reward, *_ = env.step(0)
    bar = PRICES.time.get_loc(env.positions.index[0])
    assert (seed, env.positions.to_numpy().item(), isinstance(env, gymnasium.Env)) == (7, -1, True)
    assert reward == pytest.approx(np.log(0.997 * (2 - PRICES.close[bar + 1, 0] / PRICES.close[bar, 0])), abs=2e-5)


@pytest.mark.parametrize("assets", [1, 3])
def test_the_policy_is_shown_what_the_environment_would_show(assets):
    prices, envs = simulate("noise", 300, assets=assets).prices, []

    def policy(observation):
        return np.tanh(observation[2 : 2 + assets] + observation[-assets:])

    def train(make_env, seed):
        envs.append(make_env(episode_bars=None))
        return policy

    agent = crl.gym.agent(train, continuous=True)
    settings = crl.Settings(short=True, max_leverage=1.5)
    past = crl.History.of(prices, settings).past(300)
    fit = agent.fit(past, settings, 0)
    (observation, _), ended = envs[0].reset(), False
    while not ended:
        observation, _, _, ended, _ = envs[0].step(policy(observation))
    decided = agent.decide(fit, past.observed(len(past)), 16, np.zeros(assets), settings, {})
    assert decided[:-1] == pytest.approx(envs[0].positions.to_numpy(), abs=1e-5)


def learns(make_env, seed):
    return crl.learn(make_env, steps=2048, seed=seed, memory=True)


def test_later_prices_change_no_earlier_decision():
    changed = FRAME.copy()
    changed.iloc[600:] *= np.linspace(1, 0.5, 100)[:, None]
    first, second = (
        crl.study(one, agent=crl.gym.agent(learns, continuous=True), folds=2).positions for one in (FRAME, changed)
    )
    assert first[:250].equals(second[:250])
    assert not first.equals(second)


def test_our_policy_is_saved_and_followed_without_its_code(tmp_path):
    result = crl.study(FRAME[:500], agent=crl.gym.agent(learns, continuous=True), folds=2, out=tmp_path)
    loaded = crl.load(tmp_path).signal(FRAME)
    assert loaded.positions.equals(result.signal(FRAME).positions)
    assert "never fitted again" in " ".join(loaded.summary["notes"])
    crl.follow(tmp_path, FRAME[:500])
    crl.follow(tmp_path, FRAME[:600])
    followed = crl.follow(tmp_path, FRAME).positions
    # The journal opens in cash at bar 499, with the memory of the bars before. In one call, that gives the same.
    agent, settings, state = crl.gym.agent(learns, continuous=True), crl.Settings(), {}
    history = crl.History.of(PRICES, settings)
    agent.decide(result.policy.fit, history.observed(499), 16, np.zeros(1), settings, state)
    expected = agent.decide(result.policy.fit, history.observed(700), 499, np.zeros(1), settings, state)
    assert followed.position.std() > 0.01
    assert followed.position.to_numpy() == pytest.approx(expected[:, 0], abs=1e-5)


class Model:
    """With the interface of Stable-Baselines3's recurrent models. It is long at every third step."""

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        assert deterministic
        return np.array(4 * ((state or 0) % 3 == 0)), (state or 0) + 1


def test_a_foreign_model_is_judged_and_says_why_it_is_not_saved(tmp_path):
    result = crl.study(PRICES, agent=crl.gym.agent(lambda make_env, seed: Model()), folds=1, out=tmp_path)
    assert result.positions.position[:6].tolist() == [1, 0, 0, 1, 0, 0]
    assert result.signal(PRICES).summary["position"] in (0, 1)
    for trade in crl.load(tmp_path).signal, lambda prices: crl.follow(tmp_path, prices):
        with pytest.raises(crl.InputError, match=r"Model, is not saved.*pickl"):
            trade(PRICES)


@pytest.mark.parametrize(
    ("train", "message"),
    [
        (lambda make_env, seed: None, "it is None"),
        (lambda make_env, seed: lambda observation: 9, "from 0 to 4"),
        (lambda make_env, seed: make_env(fee_bps=0), "costs and limits to the study"),
        (lambda make_env, seed: 1 / 0, "test_agent.py, line .* ZeroDivisionError"),
    ],
)
def test_what_cannot_trade_is_named(train, message):
    with pytest.raises(crl.InputError, match=message):
        crl.study(PRICES, agent=crl.gym.agent(train), folds=1)
