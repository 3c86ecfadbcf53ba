import numpy as np
import pandas as pd
import pytest

import compoundrl as crl

FLAT = pd.DataFrame({"close": 100.0}, pd.date_range("2019-12-31", "2024-01-01"))
"""Four years from the first fill."""


def once(position, prices=FLAT, **options):
    return crl.backtest(prices, np.r_[position, np.full(len(prices) - 1, np.nan)], fee_bps=0, **options)


@pytest.mark.parametrize(
    ("options", "rate"),
    [({}, 0.05), ({"cash_rate": 0.03}, 0.045), ({"cash_rate": 0}, 0.015), ({"borrow_rate": 0}, 0)],
)
def test_money_is_never_free_unless_that_is_said(options, rate):
    run = once(2.0, **options)
    assert run["final_equity"] == pytest.approx(2 - (1 + rate) ** 4)
    assert run["costs"]["by_kind"]["borrowing"] == pytest.approx((1 + rate) ** 4 - 1)
    assert any("--borrow-rate" in note for note in run["notes"]) == bool(rate)


@pytest.mark.parametrize(
    ("options", "fee"),
    [({}, 0.01), ({"borrow_rate": 0}, 0), ({"borrow_rate": 0.04}, 0.04), ({"borrow_rate": 0.04, "short_fee": 0}, 0)],
)
def test_a_short_pays_its_fee_or_else_a_named_borrow_rate(options, fee):
    assert once(-1.0, **options)["final_equity"] == pytest.approx(1 - 1461 * ((1 + fee) ** (1 / 365.25) - 1))


def test_row_numbers_count_as_trading_days_for_the_default_rates_alone():
    rows = pd.DataFrame({"close": np.full(254, 100.0)})
    assert once(2.0, rows)["final_equity"] == pytest.approx(0.95)
    assert once(2.0, rows, borrow_rate=0)["final_equity"] == 1
    with pytest.raises(crl.InputError, match="--bars-per-year"):
        once(2.0, rows, borrow_rate=0.05)


def test_kelly_borrows_only_for_more_than_the_default_rate():
    returns = np.random.default_rng(0).normal(0, 0.003, 2000)
    prices = pd.DataFrame({"close": np.cumprod(1 + returns - returns.mean() + 0.04 / 252)})
    assert crl.kelly(prices, max_leverage=3).fraction == pytest.approx(1)
    assert crl.kelly(prices, max_leverage=3, borrow_rate=0).fraction == pytest.approx(3)


@pytest.mark.parametrize(
    "text",
    [
        "observation_date,DTB3\n2019-12-31,0.20\n2020-06-01,.\n2021-01-01,\n2022-01-01,0.10\n",
        "date,rate\n2022-01-01,0.001\n2019-01-01,0.002\n",
        "time,rate\n2019-12-31,0.2%\n2022-01-01,0.1%\n",
    ],
)
@pytest.mark.parametrize("account", [{}, {"equity": 1000}])
def test_each_rate_of_a_file_holds_until_the_next(text, account, tmp_path):
    (file := tmp_path / "rates.csv").write_text(text)
    before, after = 731 / 365.25, 730 / 365.25
    assert once(0.0, cash_rate=file, **account)["final_equity"] == pytest.approx(1.002**before * 1.001**after, 1e-9)
    assert once(2.0, cash_rate=file, **account)["final_equity"] == pytest.approx(2 - 1.017**before * 1.016**after)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("date,rate\n2019-01-01,0.5\n2020-01-01,0.4\n", "percent or fraction"),
        ("date,rate\n2019-01-01,0.17\n2020-01-01,0.08\n", "percent or fraction"),
        ("date,rate\n2021-01-01,0.01\n2022-01-01,0.01\n", "--start 2021-01-01"),
        ("date,bill,bond\n2019-01-01,1,2\n2020-01-01,1,2\n", "one rate"),
        ("date,rate\n2019-01-01,1\n2020-01-01,500\n", "500% a year at 2020-01-01"),
    ],
)
def test_a_doubtful_file_of_rates_is_refused(text, cause):
    with pytest.raises(crl.InputError, match=cause):
        once(0.0, cash_rate=text)


@pytest.mark.parametrize(("good", "bad"), [(0.03, -0.006), (0.12, -0.04)])
def test_leaving_a_money_fund_while_rates_are_negative_is_no_edge(good, bad):
    time, rng = pd.bdate_range("2000", periods=4000), np.random.default_rng(0)
    is_good = np.arange(4000) // 500 % 2 == 0
    prices = pd.DataFrame(
        {"close": np.exp((np.where(is_good, good, bad) / 261 + rng.normal(0, 1e-5, 4000)).cumsum())}, time
    )
    positions = pd.Series(is_good * 1.0, time).shift(5, fill_value=1)
    assert "cash earns a negative rate" in crl.backtest(prices, positions, fee_bps=0, trust="all")["sentence"]
    assert crl.backtest(prices, positions, fee_bps=0, trust="all", cash_rate=0).verdict == "edge"
