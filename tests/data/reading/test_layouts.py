import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from compoundrl.core.errors import InputError
from compoundrl.data.positions import positions_frame, read_positions
from compoundrl.data.reading.reader import read_bars, read_prices
from compoundrl.data.reading.vocabulary import KNOWN, WORDS, role_of

DAYS = pd.bdate_range("2020-01-01", periods=120, name="date")
VOCABULARY = sorted(
    {word for words in KNOWN["names"].values() for word in words.split()}
    | {word for words in WORDS.values() for word in words if word.isalpha()}
)
TICKERS = """PX NAV LAST RET PRICE SIZE ORA HIGH LOW OPEN CLOSE DATE TIME DAY VOL DIV SPLIT BID ASK ID NA NULL TRUE CASH
    PRC CODE YEAR HOUR CCY LOG ADJ MID O H L C V T EUR TARGET""".split()  # noqa: SIM905


def returns(names, seed=0, days=DAYS):
    """Shares that have a market in common."""
    random = np.random.default_rng(seed)
    own = random.normal(0, 0.01, (len(days), len(names)))
    return pd.DataFrame(own + random.normal(0, 0.007, (len(days), 1)), days, names).round(6)


def closes(names, seed=0, days=DAYS):
    levels = np.random.default_rng(seed).uniform(20, 200, len(names))
    return (levels * (1 + returns(names, seed, days)).cumprod()).round(4)


def bar_fields(close):
    volume = pd.DataFrame(np.random.default_rng(0).integers(100, 9000, close.shape), close.index, close.columns)
    return {"Open": close.shift().bfill(), "Close": close, "Volume": volume}


@pytest.mark.parametrize("written", [closes, returns])
def test_every_word_of_the_vocabulary_may_be_a_ticker(written):
    for seed, word in enumerate(VOCABULARY):
        names = np.roll([word.upper(), "AAA", "BBB", "CCC"], seed).tolist()
        prices = written(names, seed)
        if len(word) > 5 and re.search("clos|return", word) and role_of(word)[0] in ("close", "adj_close", "returns"):
            # No ticker is called ADJCLOSE, so beside a few other series it may be meant.
            with suppress(InputError):
                assert read_prices(prices).symbols == tuple(names)
            assert read_prices(prices, wide=True).symbols == tuple(names)
        else:
            assert read_prices(prices).symbols == tuple(names)


@settings(max_examples=60)
@given(
    words=st.lists(st.sampled_from(TICKERS), min_size=1, max_size=6, unique=True),
    others=st.sampled_from([2, 5, 40]),
    case=st.sampled_from([str.upper, str.title, str.lower]),
    layout=st.sampled_from(["prices", "returns", "long", "fields above", "fields below", "suffix", "prefix"]),
    seed=st.integers(0, 10_000),
)
def test_tickers_that_are_words_are_assets_in_every_layout(tmp_path_factory, words, others, case, layout, seed):
    names = [*map(case if "CLOSE" not in words and "fix" not in layout else str.upper, words)]
    names = np.random.default_rng(seed).permutation([*names, *(f"S{n}" for n in range(others))]).tolist()
    frame = expected = closes(names, seed)
    if layout == "returns":
        frame, expected = returns(names, seed), (1 + returns(names, seed)).cumprod()
    elif layout == "long":
        frame = frame.rename_axis(columns="ticker").stack().rename("close")
    elif layout != "prices":
        frame = pd.concat(bar_fields(frame), axis=1)
        frame = frame.swaplevel(axis=1) if layout in ("fields below", "suffix") else frame
        frame = frame.set_axis(frame.columns.map("_".join), axis=1) if "fix" in layout else frame
    frame.to_csv(path := tmp_path_factory.getbasetemp() / "words.csv")
    prices = read_prices(path)
    assert prices.symbols == tuple(names)
    np.testing.assert_allclose(prices.close, expected)
    assert read_prices(prices.to_frame()).symbols == tuple(names)


def test_factors_called_price_and_size_are_among_two_thousand():
    names = ["Price", "Size", "Low Price", "Low Vol", "Turnover", *(f"Factor{n}" for n in range(1995))]
    assert read_prices(closes(names, days=DAYS[:40])).symbols == tuple(names)


@pytest.mark.parametrize("names", [["PX", "AAPL"], ["OPEN", "HIGH", "LOW", "CLOSE"], ["BID", "ASK"], ["PX", "NAV"]])
def test_a_table_of_nothing_but_such_tickers_is_wide(names):
    assert read_prices(closes(names)).symbols == tuple(names)


@pytest.mark.parametrize("name", ["ORA", "DAY", "ID", "CODE", "VOL"])
def test_whole_prices_are_no_clock_count_code_or_volume(read, name):
    assert read((10 * closes(["A", name, "B"])).round().astype(int).to_csv()).symbols == ("A", name, "B")


def test_todays_row_of_a_wide_table_is_read_as_the_table_was():
    names = ["AAPL", "PX", "LOW", "RET", "ORA"]
    assert read_bars(closes(names)[:1], 1).symbols == tuple(names)


@pytest.mark.parametrize("name", TICKERS)
def test_positions_may_be_in_such_tickers(write, name):
    prices = read_prices(closes(["A", name, "B"]))
    weights = np.tile([0.25, 0.5, 0.0], (len(DAYS), 1))
    wide = positions_frame(prices, 0, weights)
    long = wide.melt("time", var_name="symbol", value_name="target")
    for frame in (wide, long):
        assert read_positions(write(frame.to_csv(index=False)), prices).positions.tolist() == weights.tolist()


@pytest.mark.parametrize("name", ["close", "Price", "PX", "NAV"])
@pytest.mark.parametrize("rows", [60, 1000])
def test_a_close_and_its_indicators_are_one_asset(name, rows):
    close = closes(["A"], days=pd.bdate_range("2020-01-01", periods=rows + 50)).A
    change = close.diff()
    frame = pd.DataFrame({name: close, "prev": close.shift(), "macd": close.ewm(12).mean() - close.ewm(26).mean()})
    frame["RSI"] = 100 * change.clip(lower=0).ewm(14).mean() / change.abs().ewm(14).mean()
    frame["ATR"] = change.abs().ewm(14).mean()
    frame = frame.assign(**{f"MA{days}": close.rolling(days).mean() for days in (5, 20, 50)})[50:]
    prices = read_prices(frame)
    assert (prices.close[:, 0].tolist(), len(prices.symbols)) == (close[50:].tolist(), 1)


def test_a_bar_is_one_asset_beside_any_number_of_other_prices():
    others = closes([f"S{n}" for n in range(30)], 1)
    bar = pd.DataFrame({name.upper(): each.A for name, each in bar_fields(closes(["A"])).items()})
    assert read_prices(bar.join(others)).close[:, 0].tolist() == bar.CLOSE.tolist()


def test_a_close_beside_a_few_other_prices_is_asked_about():
    frame = closes(["close", "gold", "oil"])
    with pytest.raises(InputError, match=r"--no-wide .* --wide"):
        read_prices(frame)
    assert read_prices(frame, wide=True).symbols == ("close", "gold", "oil")
    for options in ({"wide": False}, {"features": ["gold", "oil"]}):
        assert list(read_prices(frame, **options).columns) == ["gold", "oil"]


def test_real_panels_whose_tickers_are_words_are_read_whole(shared_data):
    for name, ticker in (("stocks_france", "ORA"), ("crypto_2021_daily", "DATA")):
        path = shared_data / "markets" / f"{name}.csv.gz"
        symbols = read_prices(path, splits="accept").symbols
        assert ticker in symbols
        assert symbols == tuple(pd.read_csv(path, nrows=0).columns[1:])


@pytest.mark.parametrize("symbols", [("PX", "Apple"), ("Price", "Size", "Value"), ("LOW", "HIGH", "LAST", "VOL")])
@pytest.mark.parametrize("rows", [1, 3, 12])
def test_a_studys_symbols_settle_what_a_few_later_rows_cannot(symbols, rows):
    closes = 100 + np.random.default_rng(0).normal(0, 0.3, (rows, len(symbols))).cumsum(axis=0)
    table = pd.DataFrame(closes, pd.bdate_range("2024-01-01", periods=rows), symbols)
    assert read_bars(table, 1, studied=symbols).symbols == symbols
