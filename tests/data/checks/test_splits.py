import numpy as np
import pandas as pd
import pytest

from compoundrl.core.errors import InputError
from compoundrl.data.reading.reader import read_prices, read_tradable


def market(volatility=0.01):
    random = np.random.default_rng(0)
    close = 100 * np.exp(random.normal(0, volatility, 300).cumsum())
    opens = np.r_[100, close[:-1]] * np.exp(random.normal(0, 0.002, 300))
    return pd.DataFrame({"open": opens, "close": close, "volume": 6.0}, pd.bdate_range("2020-01-01", periods=300))


def split(frame, ratio):
    before = frame.copy()
    before.iloc[:200] *= [ratio, ratio, 1 / ratio]
    return before


@pytest.mark.parametrize(("ratio", "terms"), [(2, "2 for 1"), (1.5, "3 for 2"), (7, "7 for 1"), (0.1, "1 for 10")])
def test_a_split_stops_until_it_is_adjusted_or_accepted(ratio, terms):
    frame = split(market(), ratio)
    with pytest.raises(InputError, match=f"2020-10-07.*{terms}.*--splits adjust.*--splits accept"):
        read_prices(frame)
    adjusted = read_prices(frame, splits="adjust")
    np.testing.assert_allclose(adjusted.to_frame(), market())
    assert adjusted.jumps == ()
    assert [jump.time for jump in read_prices(frame, splits="accept").jumps] == [frame.index[200]]


def test_a_fall_to_a_half_in_closes_alone_is_a_jump_until_it_is_adjusted():
    close = split(market(), 2)["close"]
    np.testing.assert_allclose(read_tradable(close, splits="adjust").close[:, 0], market()["close"])
    (jump,) = read_tradable(close).jumps
    assert (jump.time, jump.ratio) == (close.index[200], close.iloc[200] / close.iloc[199])


def test_a_crash_by_no_usual_ratio_passes():
    assert len(read_prices(split(market(), 1.8)).jumps) == 1


def test_a_halving_passes_in_a_market_that_often_moves_so_much():
    assert read_prices(split(market(0.3), 2)).jumps == ()


@pytest.mark.parametrize("factor", [0.5, 1.25])
def test_a_bad_print_is_named_and_is_no_split(factor):
    frame = market()
    frame.iloc[200, :2] *= factor
    assert [jump.time for jump in read_prices(frame).jumps] == list(frame.index[200:202])


def test_adjusted_closes_that_are_not_adjusted_hide_no_split():
    frame = split(market(), 4)
    with pytest.raises(InputError, match="4 for 1"):
        read_prices(frame.assign(adj_close=frame["close"]))


@pytest.mark.parametrize("ratio", [3, 4, 0.5, 0.1, 100, 0.01])
@pytest.mark.parametrize("bar", [None, "1w"])
def test_a_split_in_closes_stops_trading_until_it_is_adjusted(ratio, bar):
    close = split(market(), ratio)["close"]
    with pytest.raises(InputError, match=r"2020-10-07.*--splits adjust"):
        read_tradable(close, bar=bar)
    adjusted = read_tradable(read_prices(close), splits="adjust")
    np.testing.assert_allclose(adjusted.close[:, 0], market()["close"])
    np.testing.assert_allclose(adjusted.traded_close[:, 0], close)
    assert len(read_tradable(read_prices(close), start="2020-10-07")) == 100


def test_real_crashes_pass(shared_data):
    assert len(read_prices(shared_data / "real/sp500_1d.csv.gz")) == 10_850
    (jump,) = read_prices(shared_data / "real/us_stocks20_1d.csv.gz", symbols="aapl").jumps
    assert jump.time == pd.Timestamp("2000-09-29")
