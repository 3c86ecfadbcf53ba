import numpy as np
import pandas as pd
import pytest

RANDOM = np.random.default_rng(0)
CLOSE = (100 * np.exp(RANDOM.normal(0, 0.01, 40).cumsum())).round(2)
OPEN = (CLOSE * np.exp(RANDOM.normal(0, 0.005, 40))).round(2)
COLUMNS = {
    "t": pd.bdate_range("2020-01-01", periods=40),
    "e": 1_600_000_000 + 60 * np.arange(40),
    "o": OPEN,
    "h": np.maximum(OPEN, CLOSE) + 0.5,
    "l": np.minimum(OPEN, CLOSE) - 0.5,
    "c": CLOSE,
    "a": CLOSE * 0.9,
    "p": CLOSE + 0.25,
    "v": RANDOM.integers(1, 9000, 40),
    "s": "ACME",
}


def table(header, letters):
    frame = pd.DataFrame({place: COLUMNS[letter] for place, letter in enumerate(letters)})
    return (header and f"{header}\n") + frame.to_csv(header=False, index=False)


@pytest.mark.parametrize(
    ("header", "letters"),
    [
        ("Datum,Erster,Hoch,Tief,Schlusskurs,Stücke", "tohlcv"),
        ("Date,Dernier,Ouv.,Plus Haut,Plus Bas,Vol.", "tcohlv"),
        ("Fecha,Último,Apertura,Máximo,Mínimo,Vol.", "tcohlv"),
        ("Data,Apertura,Massimo,Minimo,Chiusura,Volumi", "tohlcv"),
        ("Datum,Open,Hoog,Laag,Slot,Volume", "tohlcv"),
        ("Date,Open (USD),High (USD),Low (USD),Close*,Volume BTC", "tohlcv"),
        ("Date,Open USD,High USD,Low USD,Close USD,Volume", "tohlcv"),
        ("Datum,Eröffnung,Hoch,Tief,Schlusskurs in EUR,Stück", "tohlcv"),
        ("time,volume,mid_o,mid_h,mid_l,mid_c", "tvohlc"),
        ("v,vw,o,c,h,l,t,n", "vpochlev"),
        ("Dates,PX_OPEN,PX_HIGH,PX_LOW,PX_LAST,PX_VOLUME", "tohlcv"),
        ("Date,Symbol,Prev Close,Open Price,High Price,Low Price,Last Price,Close Price,Volume", "tspohlpcv"),
        ("Index,SPY.Open,SPY.High,SPY.Low,SPY.Close,SPY.Volume", "tohlcv"),
        ("date,AAPL.Open,AAPL.High,AAPL.Low,AAPL.Close,AAPL.Volume,mavg", "tohlcvp"),
        ("whenever,OPEN,HIGH,LOW,CLOSE,VOLUME", "eohlcv"),
        ("", "tohlcv"),
        ("", "stohlcv"),
        ("", "elhocv"),
        ("", "eochlv"),
        ("", "eohlcpvv"),
        ("0,1,2,3,4,5", "eohlcv"),
    ],
)
def test_finds_each_field_of_a_bar(read, header, letters):
    prices = read(table(header, letters))
    assert prices.dated
    for name in ("open", "high", "low", "close", "volume"):
        assert prices.tables()[name].T.tolist() == [COLUMNS[name[0]].tolist()]


def test_a_headerless_adjusted_close_is_not_taken_for_volume(read):
    assert read(table("", "tohlcav")).close[:, 0].tolist() == COLUMNS["a"].tolist()


def test_headerless_quotes_and_trades_are_told_apart(read):
    assert read(table("", "ecp")).close[:, 0] == pytest.approx(CLOSE + 0.125)
    assert read(table("", "ecv")).volume[:, 0].tolist() == COLUMNS["v"].tolist()


@pytest.mark.parametrize(
    ("header", "letters"),
    [
        ("Päivä,Avaus,Ylin,Alin,Päätös", "tohlc"),
        ("Pvm,Ylin,Alin,Loppu", "thlc"),
        ("Pvm,Avaus,Ylin,Loppu", "tohc"),
        ("date,open,high,low,fin", "tohlc"),
        ("", "tca"),
        ("date,close,close", "tcp"),
        ("date,volume", "tv"),
        ("Pvm,Päätös,Vaihto", "tcv"),
    ],
)
def test_columns_that_cannot_be_told_are_refused_with_the_option(refusal, header, letters):
    assert "--columns" in refusal(table(header, letters))


def test_the_user_names_columns_by_name_or_number(read):
    prices = read(table("Päivä,Avaus,Ylin,Alin,Päätös", "tohlc"), columns=["close=päätös", "open=2"])
    assert (prices.close[0, 0], prices.open[0, 0]) == (CLOSE[0], OPEN[0])
    assert read(table("date,open,close", "toc"), columns={"open": "none"}).open is None


def test_a_column_beside_a_close_is_a_feature_and_no_asset(read):
    prices = read(table("time,close,My Signal", "tcp"))
    assert prices.symbols == ("prices",)
    assert list(prices.columns) == ["My Signal"]


def test_a_feature_in_a_wide_file_is_seen_by_all_assets(read):
    prices = read(table("time,AAA,BBB,vix", "tcav"), features=["vix"])
    assert prices.symbols == ("AAA", "BBB")
    assert prices.columns["vix"].tolist() == [[value, value] for value in COLUMNS["v"]]


@pytest.mark.parametrize("symbols", [("NA", "NULL"), ("HD", "LOW"), ("C", "T"), ("7203", "0700"), ("=1+1", "V")])
def test_odd_symbols_stay_symbols(read, symbols):
    assert read(table(f"date,{','.join(symbols)}", "tca")).symbols == symbols
    rows = "".join(f"2020-01-0{day},{symbol},1.5\n" for day in (1, 2) for symbol in symbols)
    assert read(f"date,ticker,close\n{rows}").symbols == symbols


@pytest.mark.parametrize(
    "header",
    [
        "date,AAA_open,AAA_close,BBB_open,BBB_close",
        "date,Open AAA,Close AAA,Open BBB,Close BBB",
        ",AAA,,BBB,\nDates,PX_OPEN,PX_LAST,PX_OPEN,PX_LAST",
        ",Open,Close,Open,Close\n,AAA,AAA,BBB,BBB\nDate,,,,",
    ],
)
def test_reads_symbols_and_fields_from_the_header(read, header):
    prices = read(table(header, "tocpa"))
    assert prices.symbols == ("AAA", "BBB")
    assert prices.close[0].tolist() == [CLOSE[0], COLUMNS["a"][0]]
    assert prices.open[0].tolist() == [OPEN[0], COLUMNS["p"][0]]


def test_assets_side_by_side_with_their_own_dates_are_not_joined_by_row(refusal):
    text = "Date,AAA,Date,BBB\n2020-01-01,1.5,2020-01-02,2.5\n2020-01-02,1.6,2020-01-03,2.6\n"
    assert "different dates" in refusal(text)


def test_a_change_beside_a_level_is_no_asset(read):
    assert read(table("date,SPX,Change %", "tcv")).symbols == ("SPX",)


def test_spellings_of_a_symbol_are_one_asset_unless_they_share_a_time(read):
    text = "date,symbol,close\n2020-01-01,acme.,1\n2020-01-02,ACME,2\n2020-01-03,ACME,3\n"
    assert read(text).close.tolist() == [[1], [2], [3]]
    assert read(text + "2020-01-01,ACME,9\n").symbols == ("acme.", "ACME")


def test_an_adjusted_close_is_known_by_its_brackets_or_else_pointed_out(read):
    assert read(table("date,Close,Close (dividend adjusted)", "tca")).close[0, 0] == COLUMNS["a"][0]
    assert "adj_close=NAME" in read(table("date,Close,my_adj_px", "tca")).notes[0]


def test_assets_that_take_turns_are_told_apart(read):
    rows = "".join(f"{row},{'AB'[row % 2]},{(10.5, 99.5)[row % 2]}\n" for row in range(60))
    assert read(f"time,name,close\n{rows}").symbols == ("A", "B")


def test_an_unknown_feature_is_refused_with_the_choices(refusal):
    assert "Choose from: rsi, close" in refusal(table("time,close,rsi", "tcp"), features=["macd"])


def test_names_that_are_spelled_down_several_rows_give_the_nominal_price(read):
    header = "A title,,,,,,,\n,S&P,,,Price,Real,Real,Total\nDate,P,D,E,CPI,Price,Dividend,Price\n"
    prices = read(
        header + "".join(f"1871.{month:02},4.{month},0.2,0.4,12.5,99.5,6.3,120.5\n" for month in range(1, 10))
    )
    assert (prices.close[0].tolist(), dict(prices.vendor)) == ([4.1], {})


def test_a_vendors_columns_come_by_role(read):
    text = "date,close,Stock Splits,contract,<SPREAD>,funding_rate\n"
    prices = read(text + "2020-01-01,1.5,0,ESH0,7,0.01\n2020-01-02,1.6,2,ESH0,8,-0.02\n")
    vendor = {**prices.vendor, **prices.events}
    assert [vendor[role][1, 0] for role in ("split", "spread_points", "funding")] == [2, 8, -0.02]
    assert vendor["contract"][0] == vendor["contract"][1]
