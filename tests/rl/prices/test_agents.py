"""The agents on position levels. Every market here has 17 inputs, so that each agent compiles once."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from compoundrl.books.history import History
from compoundrl.core.errors import InputError
from compoundrl.data.prices import Prices
from compoundrl.markets.simulated import simulate
from compoundrl.rl.prices.options import survivable
from compoundrl.rl.prices.prior import without_chance_patterns
from compoundrl.settings.study import Settings
from compoundrl.strategies.pool.forecaster import Forecaster
from compoundrl.studies.strategy import Strategy

AGENTS = ["exact", "reinforce", "ppo", "dqn"]
REMEMBERING = [(agent, "lstm") for agent in ("exact", "ppo")]
EVERY = [(agent, "mlp") for agent in AGENTS] + REMEMBERING
CASH = np.zeros(1)


def history_of(returns, cue=None, **costs):
    """A history in which bar t's decision earns returns[t]; with a `cue`, that is all there is to see."""
    close = np.cumprod(np.r_[1, 1, 1 + returns[:-2]])[:, None]
    history = History.of(Prices(time=pd.RangeIndex(len(close)), symbols=("X",), close=close), Settings(**costs))
    if cue is None:
        return history
    built_in = np.zeros_like(history.features.built_in)
    built_in[:, 0, 0] = cue
    return replace(history, features=replace(history.features, built_in=built_in))


def traded(agent, history, split, **options):
    """The fit on the bars before `split`, its settings, and its positions from there on."""
    strategy = Strategy.of({"agent": agent, "seeds": 1, "network": "mlp"} | options)
    fit = strategy.agent.fit(history.past(split), strategy.settings, 0)
    return fit, strategy, decide(fit, history.observed(len(history)), split, CASH, strategy)[:, 0]


def decide(fit, seen, start, holding, strategy):
    return strategy.agent.decide(fit, seen, start, holding, strategy.settings, {})


def signs(count, seed=0):
    return np.random.default_rng(seed).choice([-1.0, 1.0], count)


@pytest.mark.parametrize("agent", AGENTS)
def test_an_agent_buys_on_a_cue_that_pays_at_once(agent):
    cue = signs(6000)
    positions = traded(agent, history_of(0.01 * cue, cue), 5000)[2]
    assert np.mean(positions == (cue[5000:] > 0)) > 0.99


@pytest.mark.parametrize("agent", AGENTS)
def test_an_agent_pays_a_fee_that_only_later_bars_repay(agent):
    # A bar pays 0.2% and a trade costs 0.3%, so an agent that looks one bar ahead never moves.
    cue = np.cumprod(np.where(np.random.default_rng(1).random(12_000) < 1 / 30, -1, 1))
    history = history_of(0.002 * cue + 0.005 * signs(12_000), cue, fee_bps=30)
    positions = traded(agent, history, 10_000, fee_bps=30, updates=256)[2]
    assert positions[cue[10_000:] > 0].mean() > 0.85
    assert positions[cue[10_000:] < 0].mean() < 0.15


@pytest.mark.parametrize(("agent", "network"), [*REMEMBERING, ("exact", "mlp")])
def test_only_an_lstm_trades_on_a_cue_that_is_two_bars_gone(agent, network):
    cue = signs(12_000)
    history = history_of(0.01 * np.roll(cue, 2), cue, fee_bps=0)
    positions = traded(agent, history, 10_000, network=network, fee_bps=0, updates=192)[2]
    taken = np.mean(positions * np.roll(cue, 2)[10_000:]) / 0.5
    assert taken > 0.9 if network == "lstm" else abs(taken) < 0.2


@cache
def coin():
    return history_of(np.where(np.random.default_rng(0).random(5000) < 0.6, 0.5, -0.5))


@pytest.mark.parametrize("agent", AGENTS)
def test_the_compound_objective_bets_near_kelly_on_a_coin_and_grows(agent):
    positions = traded(agent, coin(), 4000, seeds=4)[2]
    assert positions.mean() == pytest.approx(0.4, abs=0.1)
    assert np.mean(0.6 * np.log1p(positions / 2) + 0.4 * np.log1p(-positions / 2)) > 0.9 * 0.020136


@pytest.mark.parametrize("agent", ["exact", "dqn"])
def test_the_simple_objective_bets_everything_on_a_coin_and_shrinks(agent):
    fit, _, positions = traded(agent, coin(), 4000, objective="simple")
    assert (positions == 1).all()
    assert np.log1p(fit.validation).sum() < 0
    assert "stuck on one action" in fit.findings[0]


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("agent", ["exact", "dqn", "q"])
def test_no_gain_pays_for_a_leverage_that_one_past_bar_would_have_ruined(agent, side):
    returns = side * (0.01 + 0.03 * signs(4000))
    returns[1000] = side * -0.5
    terms = {"max_leverage": 4, "short": side < 0}
    strategy = Strategy.of({"agent": agent, "seeds": 1} | terms)
    history = history_of(returns, **terms)
    fit = strategy.agent.fit(history.past(3500), strategy.settings, 0)
    sizes = side * decide(fit, history.observed(4000), 3500, CASH, strategy)
    assert 1.4 < sizes.mean() <= sizes.max() < 2


@pytest.mark.parametrize("fill", ["next", "same-close"])
@pytest.mark.parametrize("opens", [True, False])
def test_a_low_within_a_bar_limits_the_leverage_too(fill, opens):
    close, low = np.ones((2, 100, 1))
    low[50] = 0.6
    prices = Prices(time=pd.RangeIndex(100), symbols=("X",), close=close, open=close if opens else None, low=low)
    settings = Settings(max_leverage=5, fill=fill)
    assert 5 * survivable(History.of(prices, settings).past(100), settings, 5)[1] == pytest.approx(0.95 / 0.4)


@cache
def trend():
    market = simulate("trend", 40_000, seed=0, strength=0.08, volatility=0.01)
    return market, History.of(market.prices, Settings(), wanted=coin().features.names)


@cache
def on_trend(agent, network):
    return traded(agent, trend()[1], 30_000, network=network, seeds=2)


@pytest.mark.parametrize(("agent", "network"), EVERY)
def test_an_agent_takes_most_of_the_gain_on_a_hidden_trend_with_fees(agent, network):
    fit, _, positions = on_trend(agent, network)
    assert trend()[0].gain_share(positions) > 0.6
    assert fit.findings == []
    assert {"loss", "mean_reward", "entropy", "gradient_variance", "dead_units"} < set(fit.curves)
    assert len(fit.curves["training_growth"]) == len(fit.curves["validation_growth"]) > 1


@pytest.mark.parametrize("agent", AGENTS)
def test_an_agent_bets_less_in_wild_spells_whose_own_mean_return_misleads(agent):
    market = simulate("regimes", 40_000, seed=12, strength=0.1)
    history = History.of(market.prices, Settings(), wanted=coin().features.names)
    assert market.gain_share(traded(agent, history, 32_000, seeds=2)[2]) > 0.7


def test_training_returns_lose_a_chance_pattern_and_keep_a_real_one():
    noise, cue = 0.01 * signs(4000), signs(4000, 1)
    noise -= cue * (noise @ cue) / 4000

    def slope_left(errors):
        past = history_of(noise + errors * 0.01 / 4000**0.5 * cue, cue).past(4000)
        returns = without_chance_patterns(past, Forecaster.fit(past, np.ones(len(past)))).returns[:, 0]
        assert returns.std() == pytest.approx(past.returns.std(), rel=0.01)
        return returns @ cue[16:-2] / (past.returns[:, 0] @ cue[16:-2])

    assert slope_left(1.5) < 0.4
    assert slope_left(8) > 0.9


@pytest.mark.parametrize(("agent", "network"), [("dqn", "mlp"), ("ppo", "mlp"), ("exact", "lstm")])
def test_a_cut_file_and_the_accounts_holding_give_the_batch_decision(agent, network):
    (fit, settings, positions), history = on_trend(agent, network), trend()[1]
    restored = Strategy.of(json.loads(json.dumps(settings.options)))
    moved = 30_001 + np.flatnonzero(np.diff(positions))[:8]
    for bar in (*moved, 30_719, 30_720, 30_721, 39_999):  # a chunk starts at 30,720
        before, move = positions[bar - 30_001], history.since_fill[bar]
        holding = before * (1 + move) / (1 + before * move)
        assert decide(fit, history.observed(bar + 1), bar, holding, restored).tolist() == [[positions[bar - 30_000]]]


def test_seeds_are_averaged_and_each_can_trade_alone():
    (fit, settings, _), seen = on_trend("exact", "mlp"), trend()[1]
    for bar in range(30_000, 30_400, 20):
        now = seen.observed(bar + 1), bar, np.array([0.5]), settings
        assert decide(fit, *now) == pytest.approx((decide(fit.alone(0), *now) + decide(fit.alone(1), *now)) / 2)


def test_the_same_seed_gives_the_same_fit_whatever_the_validation_bars_hold():
    returns = 0.01 * signs(3000)
    fit = traded("reinforce", history_of(returns), 3000 - 1)[0]
    returns[-200:] *= -3
    other = traded("reinforce", history_of(returns), 3000 - 1)[0]
    assert all(np.array_equal(tensor, other.tensors[name]) for name, tensor in fit.tensors.items())


def test_a_feature_that_is_little_more_than_the_date_gets_no_weight():
    # The later half happens to rise, which a slow feature would fit, and then carry into the future.
    date = np.linspace(-1, 1, 4000)
    fit = traded("exact", history_of(0.01 * signs(4000) + 0.001 * date, date), 3900)[0]
    assert not fit.tensors["seeds/layers/0/weight"][0, 0].any()


def test_validation_holds_the_net_returns_of_the_newest_tenth():
    returns = 0.01 + 0.001 * signs(2018)
    fit = traded("exact", history_of(returns), 2018)[0]
    assert fit.validation == pytest.approx(returns[1816:2016])


@pytest.mark.parametrize("agent", AGENTS)
def test_a_flat_price_leaves_the_weights_finite(agent):
    fit, _, positions = traded(agent, history_of(np.zeros(60)), 40, updates=32)
    assert all(np.isfinite(tensor).all() for name, tensor in fit.tensors.items() if name.startswith("seeds/"))
    assert np.isfinite(positions).all()


def test_a_network_that_diverged_stays_in_cash_even_with_shorts_allowed():
    fit, settings, _ = on_trend("exact", "mlp")
    broken = replace(fit, tensors=fit.tensors | {"seeds/layers/2/bias": np.full((2, 3), np.nan, np.float32)})
    assert not decide(
        broken, trend()[1].observed(300), 100, CASH, Strategy.of(settings.options | {"short": True})
    ).any()


@pytest.mark.parametrize(
    ("agent", "options", "words"),
    [
        ("dqn", {"network": "lstm"}, "no LSTM"),
        ("dqn", {"discount": 1}, "--discount"),
        ("dqn", {"reward": "market-value"}, "whole path"),
        ("exact", {"reward": "differential-sharpe"}, "whole path"),
        ("ppo", {"short": True, "levels": 10}, "odd number"),
    ],
)
def test_settings_that_an_agent_cannot_serve_are_refused(agent, options, words):
    with pytest.raises(InputError, match=words):
        traded(agent, coin(), 4000, **options)


def test_dqn_refuses_several_assets():
    with pytest.raises(InputError, match="trades one asset"):
        traded("dqn", History.of(simulate("noise", 200, assets=2).prices, Settings()), 100)


@pytest.mark.parametrize("agent", ["reinforce", "ppo"])
def test_a_portfolio_rotates_within_its_limit_and_a_cut_file_gives_the_same_orders(agent):
    market = simulate("rotation", 12_000, seed=1, assets=3, strength=0.15)
    history, strategy = History.of(market.prices, Settings()), Strategy.of({"agent": agent, "seeds": 1})
    fit = strategy.agent.fit(history.past(9000), strategy.settings, 0)
    positions = decide(fit, history.observed(len(history)), 9000, np.zeros(3), strategy)
    assert market.gain_share(positions) > 0.7
    assert positions.min() >= 0
    assert positions.sum(axis=1).max() == pytest.approx(1)
    for bar in range(9100, 12_000, 400):
        value = positions[bar - 9001] * (1 + history.since_fill[bar])
        holding = value / (value.sum() + 1 - positions[bar - 9001].sum())
        assert decide(fit, history.observed(bar + 1), bar, holding, strategy)[0] == pytest.approx(positions[bar - 9000])


def test_an_order_that_waits_for_a_price_leaves_the_holding_as_it_was():
    (fit, settings, positions), seen = on_trend("exact", "mlp"), trend()[1]
    waiting = replace(seen, filled=np.zeros_like(seen.filled)).observed(30_200)
    one_by_one = [decide(fit, seen.observed(bar + 1), bar, CASH, settings)[0, 0] for bar in range(30_000, 30_200)]
    assert decide(fit, waiting, 30_000, CASH, settings)[:, 0].tolist() == one_by_one != positions[:200].tolist()
