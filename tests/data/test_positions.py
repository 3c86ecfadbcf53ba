import csv
import io

import numpy as np
import pandas as pd
import pytest

from compoundrl.core.errors import InputError
from compoundrl.data.positions import positions_frame, read_positions
from compoundrl.data.reading.reader import read_prices
from compoundrl.data.writing import csv_bytes

DAYS = pd.date_range("2020-02-01", periods=4)
ONE = read_prices(pd.Series(1.5, DAYS))
TWO = read_prices(pd.DataFrame({"AAA": 1.5, "=1+1": 2.5}, DAYS))
NAN = np.nan


def orders(text, prices=ONE):
    return read_positions(io.StringIO(text), prices)


@pytest.mark.parametrize(
    "time",
    [DAYS, range(40_000, 40_004), pd.date_range("2020-01-01", periods=4, freq="1001ns", tz="Asia/Tokyo")],
)
@pytest.mark.parametrize("symbols", [["A"], ["LOW", "-x", "a,b", "Date", "7203"]])
def test_what_is_written_reads_back_exactly(tmp_path, time, symbols):
    prices = read_prices({symbol: pd.Series(1.5, time) for symbol in symbols})
    positions = np.random.default_rng(0).normal(size=(3, len(symbols))) * [[1], [1e-12], [NAN]]
    frame = positions_frame(prices, 1, positions).assign(in_sample=[True, True, False])
    (tmp_path / "positions.csv").write_bytes(csv_bytes(frame))
    for source in (tmp_path / "positions.csv", frame, frame.set_index("time")):
        found = read_positions(source, prices)
        np.testing.assert_array_equal(found.positions, np.r_[positions[2:], positions])
        assert found.in_sample == 2


def test_times_are_iso_and_formulas_are_inert():
    text = csv_bytes(positions_frame(TWO, 0, [[0.1, -0.5]]).assign(note="@SUM(A1)")).decode()
    assert list(csv.reader(io.StringIO(text))) == [
        ["time", "AAA", "'=1+1", "note"],
        ["2020-02-01T00:00:00", "0.1", "-0.5", "'@SUM(A1)"],
    ]
    assert orders(text, TWO).positions[0].tolist() == [0.1, -0.5]


@pytest.mark.parametrize(
    "text",
    [
        "time,position\n2020-02-02,0.5\n2020-02-04,-1.125\n",
        "\ufeffTime;Position\r\n04.02.2020;-1,125\r\n02.02.2020;0,500\r\n;\r\n",
        "time,position,close\n2/2/2020 0:00,50%,9\n2/3/2020 0:00,,9\n2/4/2020 0:00,-112.5%,9\n",
        ",date,weight\n0,43863,.5\n1,43865,-1.125\n",
        "2020-02-02,0.5\n2020-02-04,-1.125\n",
        "date,symbol,position\n2020-02-02,X,0.5\n2020-02-04,X,-1.125\n",
    ],
)
def test_tolerates_what_spreadsheets_do(text):
    np.testing.assert_array_equal(orders(text).positions[:, 0], [NAN, 0.5, NAN, -1.125])


def test_one_order_is_enough():
    np.testing.assert_array_equal(orders("time,position\n2020-02-01,1\n").positions[:, 0], [1, NAN, NAN, NAN])


@pytest.mark.parametrize(
    "source", [[0, 1, NAN, 1], pd.Series([0, 1, NAN, 1]), pd.Series([0, 1, 1], DAYS[[0, 1, 3]], name="x")]
)
def test_reads_arrays_and_series(source):
    np.testing.assert_array_equal(read_positions(source, ONE).positions[:, 0], [0, 1, NAN, 1])


@pytest.mark.parametrize("text", ["time,aaa\n2020-02-01,1\n", "time,symbol,position\n2020-02-01,AAA,1\n"])
def test_a_missing_symbol_has_no_order(text):
    np.testing.assert_array_equal(orders(text, TWO).positions[0], [1, NAN])


def test_ticks_that_share_a_stamp_match_in_order():
    time = pd.to_datetime([0, 1, 1, 1, 2], unit="s")
    prices = read_prices(pd.Series([100.1, 100.2, 100.3, 100.4, 100.5], time))
    found = read_positions(pd.Series([0.1, 0.2, 0.3], time[[1, 2, 4]]), prices)
    np.testing.assert_array_equal(found.positions[:, 0], [NAN, 0.1, 0.2, NAN, 0.3])


@pytest.mark.parametrize(
    ("text", "prices", "cause"),
    [
        ("time,position\n2020-02-01,1\n2020-02-09,1\n", ONE, "line 3: 2020-02-09 is not a bar"),
        ("time,position\n2020-02-01,1\n2020-02-01,0\n", ONE, "line 3: 2020-02-01 has a position already"),
        ("time,position\n2020-02-01,1\n2020-02-02,inf\n", ONE, "line 3.*inf"),
        ("time,position\n2020-02-01,1\n2020-02-02,long\n", ONE, "line 3.*'long'"),
        ("time,position\n2020-02-01,1\noops,\n2020-02-O2,1\n", ONE, "line 4"),
        ("time,position\n0,1\n1,1\n", ONE, "row numbers"),
        ("position\n1\n1\n", ONE, "no time column"),
        ("time,close\n2020-02-01,1.5\n", ONE, "called position"),
        ("time,AAA,ZZZ\n2020-02-01,1,1\n", TWO, "'ZZZ', which is no symbol"),
        ("time,position\n2020-02-01,1\n", TWO, "for each of AAA"),
    ],
)
def test_bad_positions_are_refused(text, prices, cause):
    with pytest.raises(InputError, match=cause):
        orders(text, prices)


@pytest.mark.parametrize("source", [[1, 1], [1, 1, 1, np.inf], None, ["a"] * 4])
def test_a_bad_array_is_refused(source):
    with pytest.raises(InputError):
        read_positions(source, ONE)


def test_times_of_day_without_a_zone_are_not_taken_for_utc():
    prices = read_prices(pd.Series(1.5, pd.date_range("2020-01-01", periods=9, freq="h", tz="UTC")))
    with pytest.raises(InputError, match="time zone"):
        orders("time,position\n2020-01-01 03:00,1\n", prices)


THREE = read_prices(pd.DataFrame({"A": 1.5, "B": 2.5, "C": 3.5}, pd.bdate_range("2020-02-03", periods=10)))


def long_orders(*rows):
    return orders("time,symbol,position\n" + "".join(f"2020-02-0{row}\n" for row in rows), THREE).positions[:3]


def test_rows_that_would_lever_the_account_if_they_added_up_are_whole_portfolios():
    np.testing.assert_array_equal(long_orders("3,A,1", "4,B,1", "5,C,1"), [[1, NAN, NAN], [0, 1, NAN], [0, 0, 1]])


def test_rows_that_close_positions_with_a_zero_are_single_orders():
    np.testing.assert_array_equal(long_orders("3,A,.5", "4,B,.5", "5,A,0")[:, 0], [0.5, NAN, 0])


def test_a_held_symbol_without_a_row_is_asked_about_where_both_readings_fit():
    with pytest.raises(InputError, match="A has no row at 2020-02-04"):
        long_orders("3,A,.3", "4,B,.3")
    np.testing.assert_array_equal(long_orders("3,A,.3", "4,B,.3", "4,A,")[1], [NAN, 0.3, NAN])


def test_a_weekends_latest_weights_count_from_the_close_before_it():
    found = orders("time,A\n2020-02-09,0.3\n2020-02-08,0.2\n2020-02-07,0.1\n2020-02-15,0.4\n", THREE).positions[:, 0]
    np.testing.assert_array_equal(found, [NAN] * 4 + [0.3] + [NAN] * 4 + [0.4])


def test_weights_are_not_moved_back_past_the_start_of_the_bar_that_fills_them():
    monthly = read_prices(pd.Series(1.5, pd.date_range("2020-01-01", periods=9, freq="BME")))
    assert orders("time,position\n2020-02-29,1\n", monthly).positions[1] == 1
    with pytest.raises(InputError, match="not a bar"):
        orders("time,position\n2020-04-02,1\n", monthly)


def test_weights_that_are_named_as_percent_are_fractions_of_a_hundred():
    assert orders("time,weight (%)\n2020-02-01,5\n2020-02-02,-2\n").positions[:2, 0].tolist() == [0.05, -0.02]


def test_a_side_must_agree_with_the_sign():
    text = "time,side,weight\n2020-02-01,long,0.5\n2020-02-02,Short,{}\n"
    assert orders(text.format(-0.25)).positions[1, 0] == -0.25
    with pytest.raises(InputError, match=r"line 3.*'side' calls it short"):
        orders(text.format(0.25))
