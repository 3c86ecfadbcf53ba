import numpy as np
import pandas as pd
import pytest

import compoundrl as crl
from compoundrl.markets import simulate


@pytest.fixture(autouse=True)
def _never_stale(monkeypatch):
    monkeypatch.setattr("compoundrl.api.signal.staleness", lambda prices: [])


@pytest.fixture(scope="module")
def frame():
    prices = simulate("trend", 3000, strength=0.4, volatility=0.02).prices
    return prices.to_frame().assign(symbol="AAA")


@pytest.fixture(scope="module")
def result(frame):
    return crl.study(frame[:2500], folds=1, seeds=2)


def test_a_signal_repeats_the_verdict_and_marks_the_bars_that_were_trained_on(frame, result):
    signal = result.signal(frame)
    assert (signal.time, signal.summary["verdict"], signal.summary["notes"]) == (
        frame.index[-1],
        result.verdict,
        [],
    )
    assert signal.positions.in_sample.tolist() == [True] * (2500 - 16) + [False] * 500
    assert "2,484 of these positions are in sample" in crl.backtest(frame, signal.positions)["notes"][-1]


def test_the_position_is_the_judged_one_and_the_trade_is_from_the_holding_given(frame, result):
    own, given = result.signal(frame), result.signal(frame, holding=0.3)
    assert given.position == own.position
    assert given.summary["trade"] == pytest.approx(own.position - 0.3)


def test_another_symbol_or_bar_length_is_an_error(frame, result):
    with pytest.raises(crl.InputError, match="trained on AAA, but these prices are of BBB"):
        result.signal(frame.assign(symbol="BBB"))
    with pytest.raises(crl.InputError, match="bars of 01:00:00, and these are of 1 day"):
        result.signal(frame[::24])


def test_prices_unlike_the_training_data_are_called_so(frame, result):
    other = simulate("trend", 3000, seed=1, volatility=0.001).prices.to_frame()
    notes = " ".join(result.signal(other).summary["notes"])
    assert "volatility_20" in notes
    assert "another asset" in notes
    assert "only 100 bars" in result.signal(frame[-100:]).summary["notes"][-1]


@pytest.mark.parametrize("scale", [1, 0.5])
def test_recent_bars_go_on_from_the_studys_own(frame, result, scale):
    recent = frame[2490:2520].assign(open=frame.open * scale, close=frame.close * scale)
    short, whole = result.signal(recent), result.signal(frame[:2520])
    assert ["readjusted" in note for note in short.summary["notes"]] == [True] * (scale != 1)
    assert short.positions.position.tolist() == pytest.approx(whole.positions.position[-30:].tolist(), abs=1e-5)


def test_recent_bars_with_a_corrected_close_go_on_from_the_studys_too(frame, result):
    revised = frame[:2505].copy()
    revised.loc[revised.index[2499], "close"] *= 1.01
    short, whole = result.signal(revised[2490:]), result.signal(revised)
    assert (short.position, short.summary["notes"]) == (whole.position, whole.summary["notes"])
    assert "differs from the study's" in short.summary["notes"][0]


def test_a_changed_close_is_named_and_swapped_columns_are_refused():
    closes = simulate("noise", 600, assets=4, volatility=0.01).prices.to_frame()["close"]
    result = crl.study(closes, agent="eg", folds=1)
    with pytest.raises(crl.InputError, match="asset_3 in these prices is that of asset_4"):
        result.signal(closes.rename(columns={"asset_3": "asset_4", "asset_4": "asset_3"}))
    closes.iloc[100, 2] *= 1.01
    assert "close of asset_3 at 2015-01-05T04:00:00Z was" in result.signal(closes).summary["notes"][0]


def test_an_unfinished_bar_is_not_decided_on_but_prices_the_order(frame):
    result = crl.study(frame[:2400], bar="1d", agent="eg", folds=1)
    signal = result.signal(frame[:2410], equity=100)
    assert (signal.time, signal.position) == (frame.index[2376], result.signal(frame[:2400]).position)
    assert "2015-04-11T00:00:00Z is not finished" in " ".join(signal.summary["notes"])
    assert signal.summary["orders"]["AAA"]["price"] == frame.close.iloc[2409]


def test_orders_are_sized_at_the_traded_price(frame):
    adjusted = frame.assign(adj_close=8 * frame.close)
    (order,) = (
        crl.study(adjusted, agent="eg", folds=1).signal(adjusted, holding=0, equity=1e4).summary["orders"].values()
    )
    assert order["units"] * frame.close.iloc[-1] == pytest.approx(order["value"])


def test_a_holding_far_beyond_the_limit_is_refused(frame, result):
    assert result.signal(frame, holding=1.2).summary["holding"] == 1.2
    with pytest.raises(crl.InputError, match="2 times equity, and the study's limit is 1"):
        result.signal(frame, holding=2)


def test_orders_reach_the_target_weights_whatever_the_order_of_the_columns():
    closes = simulate("noise", 600, assets=3, volatility=0.01).prices.to_frame()["close"]
    closes *= 1.005 ** np.arange(600)[:, None]
    result = crl.study(closes, agent="pool:members=constant", fee_bps=0)
    signal = result.signal(closes.iloc[:, ::-1], holding="asset_1=0.9", equity=1000)
    assert signal.position == pytest.approx(dict.fromkeys(closes, 1 / 3))
    values = signal.to_frame().units * closes.iloc[-1]
    assert values.tolist() == pytest.approx([1000 / 3 - 900, 1000 / 3, 1000 / 3])
    with pytest.raises(crl.InputError, match="`holding`"):
        result.signal(closes, holding=0.5)


def test_a_column_that_has_gone_blank_is_named():
    frame = simulate("column", 400).prices.to_frame()
    result = crl.study(frame, features="x1", folds=1)
    assert "x1 is blank after" in " ".join(result.signal(frame.assign(x1=frame.x1[:-5])).summary["notes"])
    with pytest.raises(crl.InputError, match="x1"):
        result.signal(frame.assign(x1=np.nan))


@pytest.fixture(scope="module")
def funds():
    closes = simulate("noise", 400, assets=2, volatility=0.01).prices.to_frame()["close"]
    closes = closes / closes.iloc[-1] * [470, 95]
    return closes.set_axis(["SPY", "TLT"], axis=1).set_axis(pd.bdate_range(end="2024-01-17", periods=400))


def test_units_and_cash_give_whole_orders_that_are_paid_for_with_sales_first(funds, tmp_path):
    result = crl.study(funds, agent="fixed:weights=SPY=0.8,TLT=0.2", equity=20_000, lot=1, commission=1)
    (tmp_path / "broker.csv").write_text("Symbol,Quantity\nTLT,200\nAAPL,7\nSPY,2\nCash,60\n")
    typed = result.signal(funds, units="SPY=2,TLT=200,AAPL=7", cash=60).summary
    assert result.signal(funds, account=tmp_path / "broker.csv").summary == typed
    # 20,000 in all: 4,000 is 42.1 TLT, and 16,000 is 34.04 SPY.
    assert [(symbol, one["units"]) for symbol, one in typed["orders"].items()] == [("TLT", -158), ("SPY", 32)]
    assert sum(one["value"] + one["cost"] for one in typed["orders"].values()) <= 60
    assert (typed["equity"], "AAPL" in typed["notes"][-1]) == (pytest.approx(20_000), True)
    with pytest.raises(crl.InputError, match="Give `cash`"):
        result.signal(funds, units="SPY=2")
    with pytest.raises(crl.InputError, match="one way"):
        result.signal(funds, units="SPY=2", cash=5, equity=10)


def test_between_the_days_of_a_schedule_only_a_new_account_trades(funds):
    result = crl.study(funds, agent="fixed:weights=SPY=0.8,TLT=0.2", rebalance="1mo")
    assert result.signal(funds, holding="SPY=0.5").position == {"SPY": 0.5, "TLT": 0}
    for given in ({"holding": 0}, {"holding": "SPY=0.5", "now": True}):
        assert result.signal(funds, **given).position == {"SPY": 0.8, "TLT": 0.2}


def test_an_asset_whose_prices_ended_long_ago_is_not_assumed_to_be_held_and_is_not_ordered():
    prices = simulate("noise", 400, assets=3).prices.to_frame()["close"]
    prices.iloc[300:, 0] = np.nan
    signal = crl.study(prices, agent="eg").signal(prices, equity=10_000)
    assert signal.summary["holding"][prices.columns[0]] == signal.orders[prices.columns[0]]["units"] == 0
