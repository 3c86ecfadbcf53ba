"""What the default agent learns, on markets whose answer is known."""

import numpy as np
import pandas as pd
import pytest

import compoundrl as crl
from compoundrl.markets import simulate


def from_returns(returns, freq="D"):
    close = 100 * np.cumprod(1 + np.asarray(returns))
    time = pd.date_range("1990-01-01", periods=len(close), freq=freq)
    return crl.read_prices(pd.DataFrame({"open": np.r_[100, close[:-1]], "close": close}, time), trust="all")


def test_the_study_and_the_saved_policy_take_most_of_a_hidden_trend(tmp_path):
    market, fresh = (simulate("trend", 30_000, path=path) for path in (0, 1))
    result = crl.study(market.prices, out=tmp_path)
    assert market.gain_share(result.positions) > 0.85
    assert fresh.gain_share(crl.load(tmp_path).signal(fresh.prices).positions) > 0.85


@pytest.mark.parametrize(
    ("kind", "volatility"), [("reversion", 0.01), ("time-of-day", 0.004), ("column", 0.05), ("interaction", 0.01)]
)
def test_the_forecast_gets_the_stake_where_there_is_a_signal(kind, volatility):
    market = simulate(kind, 40_000, strength=0.12, volatility=volatility)
    result = crl.study(market.prices, features=market.features, folds=1)
    assert result.summary["models"] == ["forecast"]
    assert market.gain_share(result.positions) > 0.75


def test_the_volatility_member_bets_less_in_wild_spells():
    market = simulate("regimes", 40_000, strength=0.12, volatility=0.05)
    assert market.gain_share(crl.study(market.prices, members="volatility", folds=1).positions) > 0.75


@pytest.mark.parametrize("kind", ["hedged-pair", "cointegration", "leader"])
def test_what_holds_between_two_assets_is_found_among_unrelated_ones(kind):
    market = simulate(kind, 12_000, strength=0.15, volatility=0.01, short=True)
    result = crl.study(market.prices, features=market.features, short=True, folds=1)
    assert result.summary["models"] == ["pairs"]
    assert market.gain_share(result.positions) > 0.7


def test_an_edge_that_dies_loses_its_stake():
    market = simulate("dying", 30_000, strength=0.12, volatility=0.01)
    summary = crl.study(market.prices, features=market.features).summary
    assert summary["folds"][0]["details"]["stakes"]["forecast"] > 0.9
    assert summary["members"]["forecast"]["stake"] < 0.2


def test_assets_that_take_turns_are_followed_within_the_limits():
    market = simulate("rotation", 20_000, assets=4, strength=0.12, volatility=0.01)
    assert market.gain_share(crl.study(market.prices, folds=1).positions) > 0.75
    limited = crl.study(market.prices, folds=1, short=True, max_leverage=1.5, max_weight=0.6)
    weights = limited.positions.drop(columns="time").fillna(0).to_numpy()
    assert weights.min() < -0.2
    assert 0.55 < abs(weights).max() <= 0.6
    assert 1.4 < abs(weights).sum(axis=1).max() <= 1.5 + 1e-9


@pytest.mark.parametrize("seed", range(4))
def test_on_noise_it_finds_no_edge_and_hardly_trades(seed):
    returns = simulate("noise", 3000, seed, volatility=0.01).process.returns[:, 0] + 3e-4
    summary = crl.study(from_returns(returns, "B"), folds=1).summary
    assert summary["strategy"]["turnover"] / summary["strategy"]["years"] < 5
    assert summary["verdict"] == "no-edge"


def test_where_the_fee_dwarfs_a_bars_move_the_stakes_do_not_churn_the_account():
    prices = from_returns(np.random.default_rng(0).normal(0, 1e-4, 60_000), "min")
    assert crl.study(prices, fee_bps=5, folds=1).summary["strategy"]["turnover"] < 5


def test_on_a_coin_compound_bets_kelly_and_grows_while_simple_bets_all_and_shrinks():
    prices = from_returns(np.random.default_rng(0).permuted([[0.5] * 300 + [-0.5] * 200] * 10, axis=1).ravel())
    compound, simple = (crl.study(prices, objective=objective, folds=1) for objective in ("compound", "simple"))
    assert compound.positions.position.mean() == pytest.approx(0.4, abs=0.02)
    assert compound.summary["strategy"]["log_growth"] > 25
    assert simple.positions.position.mean() > 0.98
    assert simple.summary["strategy"]["log_growth"] < -25
    assert crl.study(prices, max_leverage=2, folds=1).positions.position.mean() == pytest.approx(0.4, abs=0.02)


def share_of_kelly(assets, crash, seed):
    """The first asset is forecast by a column, or by the last asset. Kelly bets the mean over the variance."""
    rng, time = np.random.default_rng(seed), pd.bdate_range("2000", periods=3000)
    returns = rng.normal(0, 0.01, (3000, assets))
    signal = rng.normal(0, 0.01, 3000) if assets == 1 else returns[:, -1]
    returns[2:, 0] += 0.2 * signal[:-2]  # an order fills at the next close
    returns[200, 0] -= 0.25 * crash
    table = pd.DataFrame(np.cumprod(1 + returns, axis=0), time).add_prefix("S")
    table, features = (table.assign(x=signal), ["x"]) if assets == 1 else (table, [])
    result = crl.study(table, features=features, short=True, max_leverage=5, fee_bps=0, folds=1, trust="all")
    kelly = (0.2 * signal[1500:] / 0.01**2).clip(-5, 5)
    return result.positions.iloc[:, 1].ffill() @ kelly / (kelly @ kelly)


@pytest.mark.parametrize(("assets", "crash"), [(1, False), (3, False), (1, True)])
def test_with_leverage_a_sure_signal_gets_most_of_kellys_bet_unless_one_bar_could_ruin_it(assets, crash):
    share = np.mean([share_of_kelly(assets, crash, seed) for seed in range(3)])
    assert share < 0.5 if crash else share > 0.6


def test_a_zigzag_is_traded_when_it_pays_its_fees_and_left_when_not():
    prices = from_returns([0.01, 1 / 1.01 - 1] * 500)
    cheap, dear = (crl.study(prices, short=True, fee_bps=fee, folds=1) for fee in (10, 200))
    assert cheap.positions.position.tolist() == [-1, 1] * 250
    assert dear.summary["strategy"]["turnover"] < 5
    assert dear.summary["strategy"]["final_equity"] > 0.9


@pytest.mark.parametrize("network", ["linear", "mlp", "lstm"])
def test_the_exact_gradient_learns_to_hold_the_assets_that_a_slow_column_favours(network):
    rng, time = np.random.default_rng(0), pd.bdate_range("2000", periods=2000)
    column = pd.DataFrame(rng.normal(size=(2000, 6))).ewm(halflife=120).mean().to_numpy() * 18
    close = np.cumprod(1 + 0.002 * column + rng.normal(0, 0.01, (2000, 6)), axis=0)
    table = {"time": time.repeat(6), "symbol": list("ABCDEF") * 2000, "close": close.ravel(), "x": column.ravel()}
    result = crl.study(
        pd.DataFrame(table), agent=f"exact:network={network}", features=["x"], folds=1, seeds=1, trust="all"
    )
    relative = column[1000:] - column[1000:].mean(axis=1, keepdims=True)
    weights = result.positions.iloc[:, 1:].ffill().to_numpy()
    assert np.sum(weights * relative) / weights.sum() > 0.2


@pytest.mark.parametrize("options", [{}, {"forecast": "mine"}])
def test_no_edge_is_worth_a_leverage_that_a_past_bar_would_have_ruined(options):
    returns = 0.01 + 0.03 * np.random.default_rng(0).choice([-1, 1], 4000)
    returns[[600, 2500, 3500]] = -0.5
    table = pd.DataFrame({"close": np.cumprod(1 + returns), "mine": 0.01}, pd.date_range("2000", periods=4000))
    result = crl.study(table, max_leverage=4, borrow_rate=0, folds=1, trust="all", splits="accept", **options)
    assert 1.2 < result.positions.position.max() < 1.51
    assert result.strategy["log_growth"] > 15
