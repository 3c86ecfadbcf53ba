"""What the default agent learns, on markets whose answer is known."""

import numpy as np
import pandas as pd
import pytest

import compoundrl as crl
from compoundrl.markets import simulate


def from_returns(returns):
    close = 100 * np.cumprod(1 + np.asarray(returns))
    return pd.DataFrame(
        {"open": np.r_[100, close[:-1]], "close": close}, pd.bdate_range("1990-01-01", periods=len(close))
    )


def test_the_study_and_the_saved_policy_take_most_of_a_hidden_trend(tmp_path):
    market, fresh = (simulate("trend", 60_000, path=path) for path in (0, 1))
    result = crl.study(market.prices, out=tmp_path)
    assert market.gain_share(result.positions) > 0.85
    assert fresh.gain_share(crl.load(tmp_path).signal(fresh.prices).positions) > 0.85


@pytest.mark.parametrize(
    ("kind", "volatility", "model", "least"),
    [
        ("reversion", 0.01, "linear", 0.85),
        ("time-of-day", 0.004, "linear", 0.7),
        ("column", 0.05, "linear", 0.85),
        ("regimes", 0.05, "volatility", 0.7),
        ("interaction", 0.01, "network", 0.5),
    ],
)
def test_each_kind_of_market_earns_its_rung(kind, volatility, model, least):
    market = simulate(kind, 60_000, strength=0.12, volatility=volatility)
    result = crl.study(market.prices, features=market.features, folds=1)
    assert result.summary["models"] == [model]
    assert market.gain_share(result.positions) > least


def test_assets_that_take_turns_are_followed_within_the_limits():
    market = simulate("rotation", 20_000, assets=4, strength=0.12, volatility=0.01)
    result = crl.study(market.prices, folds=1, seeds=2)
    assert market.gain_share(result.positions) > 0.75
    assert result.verdict == "edge"
    limited = crl.study(market.prices, folds=1, seeds=2, short=True, max_leverage=1.5, max_weight=0.6)
    weights = limited.positions.drop(columns="time").to_numpy()
    assert weights.min() < -0.2
    assert abs(weights).max() == pytest.approx(0.6)
    assert abs(weights).sum(axis=1).max() == pytest.approx(1.5, abs=1e-9)


def test_on_noise_it_settles_on_the_constant_position_and_hardly_trades():
    summaries = [
        crl.study(from_returns(simulate("noise", 3000, seed, volatility=0.01).process.returns[:, 0] + 3e-4)).summary
        for seed in range(6)
    ]
    assert np.mean([model == "constant" for summary in summaries for model in summary["models"]]) > 0.9
    assert all(one["strategy"]["turnover"] / one["strategy"]["years"] < 5 for one in summaries)
    assert all(one["verdict"] == "no-edge" for one in summaries)
    assert any("settled on the constant position" in one["sentence"] for one in summaries)


def test_on_a_coin_compound_bets_kelly_and_grows_while_simple_bets_all_and_shrinks():  # A2
    prices = from_returns(np.random.default_rng(0).permuted([[0.5] * 300 + [-0.5] * 200] * 10, axis=1).ravel())
    compound, simple = (crl.study(prices, objective=objective) for objective in ("compound", "simple"))
    assert compound.positions.position.mean() == pytest.approx(0.4, abs=0.02)
    assert compound.summary["strategy"]["log_growth"] > 25
    assert (simple.positions.position == 1).all()
    assert simple.summary["strategy"]["log_growth"] < -25


def test_a_zigzag_is_traded_when_it_pays_its_fees_and_left_when_not():  # A3, A4
    prices = from_returns([0.01, 1 / 1.01 - 1] * 500)
    cheap, dear = (crl.study(prices, short=True, fee_bps=fee, folds=1) for fee in (10, 200))
    assert cheap.positions.position.tolist() == [-1, 1] * 250
    assert dear.summary["strategy"]["turnover"] < 5
    assert dear.summary["strategy"]["final_equity"] > 0.9


def test_a_setting_that_would_do_nothing_is_refused():
    with pytest.raises(crl.InputError, match="--learning-rate has no effect"):
        crl.study(simulate("noise", 300).prices, learning_rate=0.1)
