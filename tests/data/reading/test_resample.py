import numpy as np
import pandas as pd
import pytest

from compoundrl.core.errors import InputError
from compoundrl.data.reading.reader import read_prices


def ticks(pace):
    random = np.random.default_rng(0)
    time = pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(random.integers(0, 30, 900).cumsum(), pace)
    price = 100 + random.normal(0, 0.1, 900).cumsum()
    return pd.DataFrame({"price": price, "volume": random.integers(1, 9, 900), "rsi": random.random(900)}, time)


@pytest.mark.parametrize(
    ("bar", "rule", "pace"),
    [
        ("10s", "10s", "s"),
        ("1min", "1min", "s"),
        ("5m", "5min", "s"),
        ("500ms", "500ms", "ms"),
        ("4 hours", "4h", "min"),
        ("1D", "D", "min"),
        ("1w", "W-MON", "h"),
        ("1mo", "MS", "h"),
    ],
)
def test_bars_equal_those_of_pandas(bar, rule, pace):
    frame = ticks(pace)
    groups = frame.resample(rule, closed="left", label="left")
    expected = groups["price"].ohlc().assign(volume=groups["volume"].sum(), rsi=groups["rsi"].last()).dropna()
    found = read_prices(frame, bar=bar, ticks=True).to_frame()
    assert found.index.equals(expected.index)
    np.testing.assert_array_equal(found, expected)


def test_later_ticks_change_no_finished_bar():
    whole, cut = (read_prices(ticks("s")[:count], bar="1min").to_frame() for count in (900, 500))
    pd.testing.assert_frame_equal(cut[:-1], whole[: len(cut) - 1])


def test_longer_bars_keep_the_first_open_and_the_extremes(read):
    rows = "10:00,1,4,1,2\n", "10:01,2,3,0.5,3\n", "10:02,3,3,3,3\n"
    prices = read("time,open,high,low,close\n" + "".join(f"2020-01-01 {row}" for row in rows), bar="2min")
    assert prices.to_frame().iloc[0].tolist() == [1, 4, 0.5, 3]


@pytest.mark.parametrize("bar", ["1M", "0min", "soon", "", "1min"])
def test_a_bar_that_is_unclear_or_shorter_than_the_files_is_refused(bar):
    daily = pd.Series(1.5, pd.bdate_range("2020-01-01", periods=9))
    with pytest.raises(InputError, match="--bar"):
        read_prices(daily, bar=bar)


def sessions(end):
    hours = pd.date_range("2024-01-01", end, freq="30min")
    return hours[hours.day_of_week < 5][
        pd.Series(0, hours[hours.day_of_week < 5]).index.indexer_between_time("9:30", "15:30")
    ]


@pytest.mark.parametrize(
    ("time", "bar", "finished"),
    [
        (pd.bdate_range("2024-01-01", "2024-03-07"), "1w", False),
        (pd.bdate_range("2024-01-01", "2024-03-08"), "1w", True),
        (pd.date_range("2024-01-01", "2024-03-08"), "1w", False),
        (pd.date_range("2024-01-01", "2024-03-10"), "1w", True),
        (pd.bdate_range("2024-01-01", "2024-08-29"), "1mo", False),
        (pd.bdate_range("2024-01-01", "2024-08-30"), "1mo", True),  # the 31st is a Saturday
        (pd.date_range("2024-01-01", "2024-08-30"), "1mo", False),
        (pd.date_range("2020-01-01", "2024-02-29", freq="ME"), "1q", False),
        (pd.date_range("2020-01-01", "2024-03-01", freq="MS"), "1q", True),
        (sessions("2024-02-07 15:00"), "1d", False),
        (sessions("2024-02-07 15:30"), "1d", True),
        (sessions("2024-02-07 15:30"), "1w", False),
        (sessions("2024-02-09 15:30"), "1w", True),
        (sessions("2024-02-07 11:00"), "1h", False),
        (sessions("2024-02-07 11:30"), "1h", True),
        (pd.date_range("2024-01-01", "2024-01-01 09:58", freq="min"), "1h", False),
        (pd.date_range("2024-01-01", "2024-01-01 09:59", freq="min"), "1h", True),
    ],
)
def test_the_last_bar_is_finished_once_no_further_row_can_fall_into_it(time, bar, finished):
    prices = read_prices(pd.Series(100 + np.random.default_rng(0).normal(0, 0.1, len(time)).cumsum(), time), bar=bar)
    assert prices.finished is finished
    assert prices[:-1].finished
