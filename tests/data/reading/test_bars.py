import numpy as np
import pandas as pd
import pytest


def days(header, *rows):
    return f"date,{header}\n" + "".join(f"2020-01-{day:02},{row}\n" for day, row in enumerate(rows, 1))


def test_the_whole_bar_is_scaled_to_the_adjusted_close(read):
    prices = read(days("open,high,close,adj close", "100,102,100,50", "100,104,100,50", "50,56,55,55"))
    assert prices.open[:, 0].tolist() == [50, 50, 50]
    assert prices.high[:, 0].tolist() == [51, 52, 56]
    assert prices.close[:, 0].tolist() == [50, 50, 55]


def test_raw_opens_are_never_mixed_with_adjusted_closes(read):
    assert read(days("open,adj close", "100,50", "100,51")).open is None


def test_an_empty_adjusted_column_is_ignored(read):
    assert read(days("close,adj close", "100,", "101,")).close[:, 0].tolist() == [100, 101]


def test_a_partly_empty_adjusted_column_is_not_filled_with_plain_closes(read, refusal):
    assert read(days("close,adj close", "100,50", "102,", "104,52")).close[:, 0].tolist() == [50, 52]
    assert "adj_close=none" in refusal(days("close,adj close", "100,", "102,", "104,52", "104,52"))


@pytest.mark.parametrize("row", ["5,-36.98", "-1,5"])
def test_a_price_below_zero_is_refused_unless_outside_the_span(read, refusal, row):
    text = days("open,close", "5,5", "5,5", row, "5,5", "5,5")
    assert all(part in refusal(text) for part in ("line 4", "2020-01-03", "--start", "--end"))
    assert len(read(text, end="2020-01-02")) == len(read(text, start="2020-01-04")) == 2


def test_rows_that_repeat_count_once(read):
    prices = read("id,date,close\n1,2020-01-02,2\n2,2020-01-01,1\n3,2020-01-02,2\n")
    assert prices.close[:, 0].tolist() == [1, 2]
    assert prices.counts["repeated_rows"] == 1


@pytest.mark.parametrize("stamps", [("02", "03", "03", "04"), ("02 10:00", "02 10:01", "02 10:01", "02 10:02")])
def test_two_different_bars_with_one_time_are_refused(refusal, stamps):
    rows = "".join(f"2020-01-{stamp},100.{row}\n" for row, stamp in enumerate(stamps))
    assert "line 3 and line 4" in refusal(f"time,close\n{rows}")


@pytest.mark.parametrize("step", [1, -1])
def test_ticks_may_share_a_stamp_and_keep_their_order(read, step):
    rows = [f"2020-01-02 10:00:0{second},100.{row}\n" for row, second in enumerate((0, 1, 1, 1, 4), 1)]
    assert read("time,price\n" + "".join(rows[::step])).close[:, 0].tolist() == [
        100.1,
        100.2,
        100.3,
        100.4,
        100.5,
    ]


def test_two_assets_without_a_symbol_column_are_not_ticks(refusal):
    rows = "".join(f"2020-01-02 10:00:0{second},{price}\n" for second in range(5) for price in (10.5, 99.5))
    assert "symbol=NAME" in refusal(f"time,price\n{rows}")


def test_quotes_give_the_mid_price_and_a_spread_that_is_never_negative(read):
    prices = read(days("bid,ask", "99,101", "101,100"))
    assert prices.close[:, 0].tolist() == [100, 100.5]
    assert prices.spread[:, 0].tolist() == [0.02, 0]
    assert prices.counts["crossed_quotes"] == 1


def test_flat_prices_and_zero_volume_are_read_without_remark(read):
    prices = read(days("open,high,low,close,volume", *["1e-9,1e-9,1e-9,1e-9,0"] * 30))
    assert (prices.notes, prices.jumps) == ((), ())
    assert np.all(prices.close == 1e-9)


def test_a_close_outside_its_range_is_noted(read):
    assert "outside" in read(days("high,low,close", "11,9,10", "11,9,12")).notes[0]


def test_an_adjusted_open_is_used_where_there_is_no_plain_one(read):
    assert read(days("close,adj open,adj close", "10,4.9,5", "10,4.8,5")).open[:, 0].tolist() == [4.9, 4.8]


def test_a_mistyped_year_that_stretches_the_span_is_noted(read):
    text = days("close", *["1.5"] * 20).replace("2020-01-20", "2202-01-20")
    assert "no price from 2020-01-19 to 2202-01-20" in read(text).notes[0]


def test_holidays_and_halts_written_as_zeros_are_no_bars(read, bars):
    written = bars[:40].copy()
    written.iloc[5] = 0
    written.iloc[9:12] = [0, 0, 0, written.close.iloc[8], 0]
    assert read(written.to_csv()).to_frame().equals(bars[:40].drop(bars.index[[5, 9, 10, 11]]))


def test_zero_opens_beside_a_moving_close_are_blank(read, bars):
    written = bars[:40].copy()
    written.iloc[:10, [0, 1, 2, 4]] = 0
    prices = read(written.to_csv())
    assert prices.close[:, 0].tolist() == written.close.tolist()
    assert np.isnan(prices.open[:, 0]).tolist() == [True] * 10 + [False] * 30


def test_the_advice_on_negative_prices_names_every_column_that_has_them(read, refusal):
    text = days("open,high,low,close", "5,6,4,5", "-1,-1,-1,5", "5,6,4,5")
    advice = refusal(text).rpartition("--columns ")[2].rstrip(".")
    assert len(read(text, columns=advice)) == 3


def test_trades_at_one_time_and_price_are_told_apart_by_their_ids(read):
    rows = [
        f"1700000000{stamp},{name},51.5,1\n" for stamp, name in zip((100, 250, 250, 250, 400), "abccd", strict=True)
    ]
    prices = read("timestamp,id,price,amount\n" + "".join(rows))
    assert (len(prices), prices.volume.sum()) == (4, 4)


@pytest.mark.parametrize("step", [1, -1])
def test_a_tick_that_gives_one_side_keeps_the_other(read, step):
    rows = [f"2020-01-02 10:00:0{second},{quote}\n" for second, quote in enumerate(("99,", "99,101", "100,", ",102"))]
    assert read("time,bid,ask\n" + "".join(rows[::step])).close[:, 0].tolist() == [100, 100.5, 101]
    assert len(read(days("bid,ask", "99,101", "100,", "100,102"))) == 2


@pytest.mark.parametrize(
    ("pace", "extra", "rows", "finished"),
    [
        ("W-MON", "2024-03-29", 30, True),
        ("W-MON", "2024-03-27", 30, False),
        ("MS", "2024-03-28", 30, False),
        ("ME", "2024-03-28", 31, True),
    ],
)
def test_a_last_row_within_the_bar_before_it_is_left_out(read, bars, pace, extra, rows, finished):
    time = pd.date_range(end="2024-03-25", periods=30, freq=pace).append(pd.DatetimeIndex([extra]))
    prices = read(bars[:31].set_axis(time).to_csv())
    assert (len(prices), prices.finished) == (rows, finished)


def test_ticks_that_are_written_as_bars_may_share_a_stamp(read):
    rows = "".join(
        f"2015-09-23T20:57:4{second},{price},{price}\n" for second, price in ((2, 67), (4, 67.5), (4, 67.25))
    )
    assert read(f"time,open,close\n{rows}").close[:, 0].tolist() == [67, 67.5, 67.25]
