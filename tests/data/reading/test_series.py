import io

import numpy as np
import pandas as pd
import pytest

import compoundrl as crl
from compoundrl.core.errors import InputError
from compoundrl.data.reading.reader import read_prices
from compoundrl.data.reading.series import read_series


def numbered(pace, start="2020-01-01", periods=40, name="x"):
    """1, 2, 3, ... by time."""
    return pd.Series(
        np.arange(1.0, periods + 1), pd.date_range(start, periods=periods, freq=pace, name="time"), name=name
    )


@pytest.mark.parametrize(
    ("bars_pace", "pace", "time", "expected"),
    [
        ("D", "D", "2020-01-05", 5),
        ("h", "h", "2020-01-01 04:00", 5),
        ("h", "D", "2020-01-02 22:00", 1),
        ("D", "MS", "2020-01-30", np.nan),
        ("D", "MS", "2020-02-05", 1),
        ("D", "ME", "2020-01-31", 1),
        ("D", "W-MON", "2020-01-15", 1),
        ("D", "W-FRI", "2020-01-10", 2),
        ("D", "8h", "2020-01-03", 6),
        ("W-MON", "D", "2020-01-06", 12),
    ],
)
def test_a_bar_sees_the_latest_value_that_was_complete_at_its_close(write, bars, bars_pace, pace, time, expected):
    frame = bars[:60].set_axis(pd.date_range("2020-01-01", periods=60, freq=bars_pace))
    prices = read_prices(frame, feature_file=write(numbered(pace)[::-1].to_csv()))
    np.testing.assert_equal(prices.to_frame().x[time], expected)


@pytest.mark.parametrize("long", [False, True])
def test_a_file_by_symbol_is_one_feature_of_each_asset(write, bars, long):
    carry = pd.DataFrame({"b": 2.0, "a": 1.0, "z": 9.0}, bars.index).rename_axis(columns="symbol")
    path = write((carry.stack().rename("value") if long else carry).to_csv(), "carry.csv")
    prices = read_prices({"A": bars, "B": bars, "C": bars}, feature_file=path)
    assert prices.features == ("carry",)
    np.testing.assert_equal(prices.columns["carry"][-1], [1, 2, np.nan])


def test_a_feature_is_named_by_its_column_its_file_or_the_user(write, bars):
    rates, index = write(numbered("D", name="DGS10").to_csv(), "rates.csv"), write(bars.to_csv(), "vix.csv")
    assert read_prices(bars, feature_file=[rates, index, f"slope={rates}"]).features == ("DGS10", "vix", "slope")
    with pytest.raises(InputError, match="NAME="):
        read_prices(bars.assign(dgs10=1), feature_file=rates)


def test_a_study_its_rerun_and_its_signal_use_the_feature_file(write, bars, tmp_path):
    noise = pd.Series(np.random.default_rng(1).normal(size=len(bars)), bars.index, name="mood")
    path = write(noise.to_csv(), "mood.csv")
    first = crl.study(bars, folds=1, feature_file=path, out=tmp_path / "study")
    assert list(first.summary["settings"]["features"]) == ["mood"]
    assert crl.study(bars, config=tmp_path / "study").positions.equals(first.positions)
    path.unlink()
    with pytest.raises(InputError, match=r"mood\.csv"):
        crl.load(tmp_path / "study").signal(bars)
    assert first.signal(bars, feature_file=write(noise.to_csv(), "later.csv")).time == bars.index[-1]


def test_a_file_of_rates_may_be_negative_or_blank():
    rates = read_series(io.StringIO("DATE,DTB3\n2020-01-03,.\n2020-01-02,-0.25\n"))
    np.testing.assert_equal(rates.DTB3.to_numpy(), [-0.25, np.nan])


@pytest.mark.parametrize("is_wide", [False, True])
def test_an_asset_that_a_list_of_members_leaves_out_has_left(write, bars, is_wide):
    days = pd.date_range("2020-01-01", periods=60, name="time")
    closes = pd.DataFrame({"A": bars.close.to_numpy()[:60], "B": bars.close.to_numpy()[60:120]}, days)
    rows = pd.DataFrame({"time": days[[0, 0, 1, 2, 2]], "symbol": [*"ABAAB"], "member": 1})
    table = rows.pivot(index="time", columns="symbol", values="member") if is_wide else rows.set_index("time")
    prices = read_prices(closes, feature_file=f"member={write(table.to_csv())}")
    assert prices.columns["member"][:4].tolist() == [[1, 1], [1, 0], [1, 1], [1, 1]]
    joined = read_prices(closes, feature_file=write(rows[1:3].to_csv(index=False)))  # a row each: when it came in
    assert joined.columns["member"][-1].tolist() == [1, 1]


@pytest.mark.parametrize(("rows", "is_noted"), [(slice(60), False), (slice(59), True), (np.r_[:30, 31:59], False)])
def test_a_file_that_is_a_bar_behind_is_noted_unless_it_has_skipped_one_before(write, bars, rows, is_noted):
    frame = bars[:60].set_axis(pd.date_range("2020-01-01", periods=60))
    notes = read_prices(frame, feature_file=write(numbered("D", periods=60).iloc[rows].to_csv())).notes
    assert any("x ends at 2020-02-28" in note for note in notes) == is_noted


DAYS = pd.bdate_range("2024-01-01", periods=30, name="date")


def panel(*symbols):
    return {symbol: pd.Series(100.0, DAYS) for symbol in symbols}


@pytest.mark.parametrize("title", ["ticker", "permno", "name", "id"])
def test_each_asset_has_its_own_rows_under_any_title_that_prices_may_have(write, title):
    table = pd.DataFrame({title: [10001, 10002] * 30, "pred": [0.1, -0.2] * 30}, DAYS.repeat(2))
    table[title] = table[title].astype(str).radd("X" * (title != "permno"))
    prices = read_prices(panel(*table[title][:2]), feature_file=write(table.to_csv()))
    assert prices.features == ("pred",)
    assert prices.columns["pred"][-1].tolist() == [0.1, -0.2]


@pytest.mark.parametrize(("one", "other"), ["AB", ("000001", "600519")])
def test_a_list_of_members_needs_no_values(write, one, other):
    members = write(f"date,ticker\n2024-01-01,{one}\n2024-01-01,{other}\n2024-01-03,{other}\n")
    prices = read_prices(panel(one, other), feature_file=members)
    assert prices.columns["prices"][1:3].tolist() == [[1, 1], [0, 1]]


def test_an_asset_may_be_called_as_a_column_of_symbols_is(write):
    table = pd.DataFrame({"A": 1, "SYM": [1] * 15 + [0] * 15}, DAYS)
    prices = read_prices(panel("A", "SYM"), feature_file=write(table.to_csv(), "member.csv"))
    assert prices.columns["member"][[0, -1]].tolist() == [[1, 1], [1, 0]]


def test_an_asset_that_the_file_leaves_out_is_noted(write):
    table = pd.DataFrame({"A": 0.1, "B.US": 0.2}, DAYS)
    (note,) = read_prices(panel("A", "B"), feature_file=write(table.to_csv(), "carry.csv")).notes
    assert note.startswith("B: ")
    assert "no value of carry" in note


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (pd.DataFrame({"gdp": [1.5, 1.7] * 30}, DAYS.repeat(2)), "several values of gdp at 2024-01-01"),
        (pd.DataFrame({("carry", "A"): 0.1, ("carry", "B"): 0.2, ("mom", "A"): 3.0, ("mom", "B"): 4.0}, DAYS), "'A'"),
        (pd.DataFrame({("Close", "^VIX"): 15.5, ("Close", "^TNX"): 4.2}, DAYS), "several columns called 'Close'"),
    ],
)
def test_no_value_gives_way_to_another_unasked(write, table, cause):
    with pytest.raises(InputError, match=cause):
        read_prices(panel("A", "B"), feature_file=write(table.to_csv()))
