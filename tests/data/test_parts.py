import numpy as np
import pandas as pd
import pytest

from compoundrl.core.errors import InputError
from compoundrl.data.reader import read_prices

DAYS = pd.date_range("2020-01-01", "2020-03-31", name="date")
CLOSES = 100 + np.sin(np.arange(len(DAYS))).round(2)
WHOLE = pd.DataFrame({"open": CLOSES - 0.25, "close": CLOSES}, DAYS)


def month(number, frame=WHOLE):
    return frame[frame.index.month == number].to_csv()


@pytest.mark.parametrize(
    ("name", "symbol"),
    [
        ("BTCUSDT-1d-2020-0{}.csv", "BTCUSDT-1d"),
        ("20200{}01_SPY.csv", "SPY"),
        ("SPY_01.0{}.2020.csv", "SPY"),
        ("SPY/2020-0{}.csv", "SPY"),
        ("2020-0{}/SPY.csv", "SPY"),
    ],
)
def test_files_whose_names_differ_in_a_date_are_one_series(write, name, symbol):
    prices = read_prices([write(month(number), name.format(number)) for number in (2, 3, 1)])
    assert (prices.symbols, prices.named) == ((symbol,), False)
    assert prices.time.equals(DAYS)
    np.testing.assert_array_equal(prices.to_frame(), WHOLE)
    assert "parts of one series" in prices.notes[0]


def test_files_that_name_the_same_symbols_are_parts_of_each(write):
    wide = pd.DataFrame({"A": CLOSES, "B": np.where(DAYS.month == 1, np.nan, CLOSES * 2)}, DAYS)
    prices = read_prices([write(month(number, wide), f"{name}.csv") for number, name in enumerate("xyz", 1)])
    assert prices.symbols == ("A", "B")
    np.testing.assert_array_equal(prices.close, wide)


def test_two_series_in_parts_are_two_assets(write):
    files = [write(month(number), f"{symbol}/2020-0{number}.csv") for symbol in "AB" for number in (1, 2)]
    assert read_prices(files).symbols == ("A", "B")


def test_files_over_the_same_span_stay_assets_of_their_own(write):
    files = [write(WHOLE.to_csv(), "ES_202006.csv"), write((WHOLE[5:] * 1.01).to_csv(), "ES_202009.csv")]
    assert read_prices(files).symbols == ("ES_202006", "ES_202009")


def test_files_with_other_names_stay_assets_and_a_note_says_how_to_join_them(write):
    prices = read_prices([write(month(1), "old.csv"), write(month(2), "new.csv")])
    assert prices.symbols == ("old", "new")
    assert "differ only in a date" in prices.notes[-1]


def test_a_span_may_leave_out_whole_parts(write):
    files = [write(month(number), f"A-2020-0{number}.csv") for number in (1, 2, 3)]
    prices = read_prices(files, start="2020-03-02")
    assert (prices.symbols, len(prices)) == (("A",), 30)
    with pytest.raises(InputError, match="0 rows between"):
        read_prices(files, start="2021")


def test_an_overlap_counts_once_and_must_agree(write):
    first = write(WHOLE[:50].to_csv(), "A_2019.csv")
    assert read_prices([first, write(WHOLE[45:].to_csv(), "A_2020.csv")]).time.equals(DAYS)
    with pytest.raises(InputError, match="overlap from 2020-02-15"):
        read_prices([first, write((WHOLE[45:] * 1.001).to_csv(), "A_2020.csv")])


def test_a_split_between_two_parts_is_found(write):
    files = [write(month(1, WHOLE * 2), "A-2020-01.csv"), write(month(2), "A-2020-02.csv")]
    with pytest.raises(InputError, match="split of 2 for 1"):
        read_prices(files)
    np.testing.assert_allclose(read_prices(files, splits="adjust").close[:, 0], CLOSES[:60])


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (WHOLE.assign(adjclose=CLOSES / 2), "adjusted closes"),
        (WHOLE.assign(spread=0.001), "a spread"),
        (WHOLE.tz_localize("UTC"), "--timezone"),
        (WHOLE.resample("h").ffill(), "--bar"),
    ],
)
def test_parts_that_are_not_alike_are_refused(write, second, cause):
    with pytest.raises(InputError, match=cause):
        read_prices([write(month(1), "A-2020-01.csv"), write(month(2, second), "A-2020-02.csv")])
