import numpy as np
import pandas as pd
import pytest

import compoundrl as crl


def daily(**columns):
    return pd.DataFrame(columns, pd.date_range("2024-01-01", periods=len(next(iter(columns.values())))), dtype=float)


def always(prices, position=1.0, **options):
    return crl.backtest(prices, pd.Series(position, prices.index), **{"fee_bps": 0} | options)


def test_an_order_fills_at_the_next_open():
    prices = daily(open=[100, 110, 121], close=[100, 120, 121])
    assert always(prices)["final_equity"] == pytest.approx(1.1)
    optimistic = always(prices, fill="same-close")
    assert optimistic["final_equity"] == pytest.approx(1.21)
    assert optimistic["optimistic"]
    assert "Optimistic" in optimistic["notes"][-1]


def test_without_opens_an_order_fills_at_the_next_close():
    assert always(daily(close=[100, 200, 220]))["final_equity"] == pytest.approx(1.1)


def test_a_rule_cannot_earn_the_bar_that_it_saw():
    prices = daily(open=[100, 100, 110], close=[100, 110, 110])
    assert crl.backtest(prices, (prices.close > prices.open) * 1.0, fee_bps=0)["final_equity"] == pytest.approx(1)


def test_rows_that_come_newest_first_are_traded_oldest_first():
    assert always(daily(close=[100, 110, 121])[::-1])["final_equity"] == pytest.approx(1.1)


def test_opens_are_adjusted_with_the_closes():
    prices = daily(open=[100, 100, 50], close=[100, 100, 55], adj_close=[50, 50, 55])
    assert always(prices)["final_equity"] == pytest.approx(1.1)


def test_drawdown_counts_an_opening_loss():
    assert always(daily(close=[1, 100, 80, 60, 90]))["max_drawdown"] == pytest.approx(0.4)


@pytest.mark.parametrize("with_opens", [False, True])
def test_sharpe_uses_the_sample_deviation_and_the_files_own_year(with_opens):
    columns = (
        {"open": [100, 100, 110, 99], "close": [100, 110, 99, 118.8]}
        if with_opens
        else {"close": [100, 100, 110, 99, 118.8]}
    )
    prices = daily(**columns)
    prices.index = pd.date_range("2024-01-01", periods=len(prices), freq="7D")
    assert always(prices)["sharpe"] == pytest.approx(3.152582, abs=1e-6)
    assert always(prices, bars_per_year=1)["sharpe"] == pytest.approx(0.436436, abs=1e-6)


def test_yearly_growth_follows_the_calendar():
    time = pd.bdate_range("2020-01-01", "2024-01-01")
    prices = pd.DataFrame({"close": np.r_[100, np.geomspace(100, 200, len(time) - 1)]}, time)
    assert crl.read_prices(prices).bars_per_year == pytest.approx(260.75)
    assert always(prices)["cagr"] == pytest.approx(0.189207, abs=1e-6)


@pytest.mark.parametrize("closes", [[100, 100, 110, 121, 133.1], [100, 100, 110]])
def test_rounding_noise_is_no_sharpe_ratio(closes):
    assert always(daily(close=closes))["sharpe"] is None


def test_ruin_is_final_and_has_no_flattering_figures():
    found = always(daily(close=[100, 100, 50, 100, 200]), 2.0).summary
    assert (found["final_equity"], found["max_drawdown"], found["cagr"], found["turnover"]) == (0, 1, -1, 2)
    assert (found["ruined"], found["log_growth"], found["sharpe"]) == (True, None, None)


def test_cash_never_trades():
    found = always(daily(close=[100, 100, 110, 121]), 0.0, fee_bps=100).summary
    assert (found["final_equity"], found["trades"], found["max_drawdown"], found["sharpe"]) == (1, 0, 0, None)


def test_a_bar_without_a_row_places_no_order():
    prices = daily(close=[100, 100, 200, 100])
    once = crl.backtest(prices, pd.Series([0.5], prices.index[:1]), fee_bps=0)
    assert (once["final_equity"], once["turnover"]) == pytest.approx((1, 0.5))
    assert always(prices, 0.5)["final_equity"] == pytest.approx(1.5 * 0.75)


def test_half_the_spread_at_the_fill_comes_on_top_and_never_pays():
    wide = always(daily(bid=[100, 99, 100], ask=[100, 101, 100]), fee_bps=10)
    crossed = always(daily(bid=[100, 101, 100], ask=[100, 99, 100]), fee_bps=10)
    assert (wide["final_equity"], crossed["final_equity"]) == pytest.approx((0.989, 0.999))


def test_cash_earns_and_borrowing_costs_by_the_calendar():
    prices = pd.DataFrame({"close": 100.0}, pd.date_range("2019-12-31", "2024-01-01"))
    once = pd.Series(2.0, prices.index[:1])
    assert always(prices, 0.0, cash_rate=0.04)["final_equity"] == pytest.approx(1.04**4)
    assert crl.backtest(prices, once, fee_bps=0, borrow_rate=0.05)["final_equity"] == pytest.approx(2 - 1.05**4)
    assert always(prices, -1.0, cash_rate=0.02, borrow_rate=0.02)["final_equity"] == pytest.approx(1)


def test_an_asset_is_not_traded_on_a_bar_where_it_has_no_price():
    prices = daily(A=[10, 10, 10, 10, 10], B=[np.nan, np.nan, 100, np.nan, 120])
    orders = pd.DataFrame({"A": 0.0, "B": [1, 1, 0, 1, 1]}, prices.index)
    found = crl.backtest(prices, orders, fee_bps=0)
    assert (found["final_equity"], found["turnover"]) == pytest.approx((1.2, 1))


def test_an_asset_whose_prices_end_is_sold_at_its_last_and_reported():
    prices = daily(A=[10] * 30, B=[100, 100, 110] + [np.nan] * 27)
    found = crl.backtest(prices, pd.DataFrame({"A": 0.0, "B": 1.0}, prices.index), asset_fee_bps={"B": 100})
    assert found["final_equity"] == pytest.approx(0.99 * 1.1 * 0.99)
    assert any("B end at 2024-01-03" in note for note in found["notes"])


def test_a_jump_in_closes_is_named_with_its_share_of_the_profit():
    closes = 100 * np.exp(np.random.default_rng(0).normal(0, 0.002, 300).cumsum())
    closes[200:] *= 2 / (closes[200] / closes[199])
    notes = always(daily(close=closes), splits="accept")["notes"]
    assert any("+100.0%" in note and "of the whole log growth" in note for note in notes)


def test_positions_that_can_never_fill_are_refused():
    prices = daily(close=[1, 2, 3])
    with pytest.raises(crl.InputError, match="before the last bar"):
        crl.backtest(prices, pd.Series([1.0], prices.index[-1:]))


def test_an_order_waits_for_its_assets_next_price():
    prices = daily(A=[100, 100, np.nan, np.nan, 100, 90, 70, 50], B=[1] * 8)
    assert crl.backtest(prices, pd.DataFrame({"A": [1.0, 0]}, prices.index[:2]), fee_bps=0)["final_equity"] == 1


def test_a_jump_before_the_first_order_is_not_counted():
    closes = 100 * np.exp(np.random.default_rng(0).normal(0, 0.002, 300).cumsum())
    closes[50:] *= 0.37
    prices = daily(open=closes * 1.001, close=closes)
    notes = crl.backtest(prices, pd.Series(1.0, prices.index[200:]), splits="accept")["notes"]
    assert not any("changed equity" in note for note in notes)


def test_a_drawdown_is_measured_from_its_peak_however_long_ago_that_was():
    prices = pd.DataFrame({"close": np.r_[100, 100, np.geomspace(200, 50, 50_000)]})
    assert always(prices, splits="accept")["max_drawdown"] == pytest.approx(0.75)
