import json
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

from compoundrl.core.errors import InputError
from compoundrl.data.reading.bars import with_events_placed
from compoundrl.data.reading.options import Request
from compoundrl.data.reading.reader import read_prices
from compoundrl.data.reading.sources import parts_of, sources_of

DAYS = pd.bdate_range("2024-01-01", periods=40, name="date")
CLOSE = pd.Series(100 * np.exp(np.random.default_rng(0).normal(0, 0.01, 40).cumsum()), DAYS).round(2)
OTHER = pd.Series(30 * np.exp(np.random.default_rng(1).normal(0, 0.01, 40).cumsum()), DAYS).round(2)


def on(rows, blank=None):
    """A column with values on some rows."""
    return pd.Series([rows.get(row, blank) for row in range(40)], DAYS)


@pytest.fixture
def events(write):
    """The events that each asset of a table hands on, by role and day."""

    def found(source, **options):
        source = write(source) if isinstance(source, str) else source
        assets = []
        for part in parts_of(sources_of(source, Request(**options)), nullcontext):
            rows = with_events_placed(part.load())
            table = pd.DataFrame(rows.values, rows.time).filter(["split", "dividend", "capital_gain", "delisting"])
            stated = table.stack().loc[lambda values: values.notna() & (values != 0)]
            assets.append({(role, time): pytest.approx(value) for (time, role), value in stated.items()})
        return assets

    return found


@pytest.mark.parametrize(
    "name", ["Ex-Dividends", "DIVAMT", "divCash", "7. dividend amount", "Distributions", "Ausschüttung", "分红", "DIV"]
)
def test_dividends_are_known_by_their_vendors_names(events, name):
    table = pd.DataFrame({"close": CLOSE, name: on({9: 0.5}, "--")})
    assert events(table.to_csv()) == [{("dividend", DAYS[9]): 0.5}]


@pytest.mark.parametrize(
    ("cell", "ratio"), [("2:1", 2), ("2/1", 2), ("3 for 2", 1.5), ("1-for-10", 0.1), ("2.0/1.0", 2), ("02:01:00", 2)]
)
def test_a_split_is_new_shares_for_old(events, cell, ratio):
    assert events(pd.DataFrame({"close": CLOSE, "Split": on({9: cell})}).to_csv()) == [{("split", DAYS[9]): ratio}]


@pytest.mark.parametrize("layout", ["long", "two rows", "affixed", "frame"])
def test_each_asset_gets_its_own_events_in_every_layout(events, layout):
    fields = {"Close": [CLOSE, OTHER], "Dividends": [on({9: 0.5}, 0), on({}, 0)], "Splits": [on({}), on({20: "2:1"})]}
    table = pd.concat({name: pd.concat(each, axis=1, keys=["A", "B"]) for name, each in fields.items()}, axis=1)
    if layout == "long":
        table = table.rename_axis(columns=[None, "symbol"]).stack()
    elif layout == "affixed":
        table.columns = [f"{symbol}_{field}" for field, symbol in table]
    found = events(table if layout == "frame" else table.to_csv())
    assert found == [{("dividend", DAYS[9]): 0.5}, {("split", DAYS[20]): 2}]


def test_a_price_named_for_its_asset_keeps_its_dividends(events):
    assert events(pd.DataFrame({"SPY": CLOSE, "Dividends": on({9: 0.5})})) == [{("dividend", DAYS[9]): 0.5}]


def test_yahoos_dividend_already_holds_its_capital_gain(events):
    table = pd.DataFrame({"Close": CLOSE, "Dividends": on({9: 7.8}, 0), "Capital Gains": on({9: 6.4, 20: 1}, 0)})
    gains = {("capital_gain", DAYS[9]): 6.4, ("capital_gain", DAYS[20]): 1}
    assert events(table.assign(**{"Stock Splits": 0})) == [gains | {("dividend", DAYS[9]): 1.4}]
    assert events(table) == [gains | {("dividend", DAYS[9]): 7.8}]


def test_special_dividends_and_those_on_repeated_rows_are_added(events):
    table = pd.DataFrame({"close": CLOSE, "dividend": on({9: 0.5}), "special dividend": on({9: 2, 20: 1})})
    assert events(table) == [{("dividend", DAYS[9]): 2.5, ("dividend", DAYS[20]): 1}]
    repeated = pd.concat([table, table[9:10], table[9:10].assign(dividend=0.25)]).iloc[:, :2]
    assert events(repeated) == [{("dividend", DAYS[9]): 0.75}]


@pytest.mark.parametrize("header", ["Date,Open,Close", "Date,Close"])
def test_events_among_the_prices_count_from_the_next_bar(events, header):
    rows = [f"{day:%Y-%m-%d}" + f",{close}" * header.count(",") for day, close in CLOSE.items()]
    rows += ["2024-01-10,0.22 Dividend", "2024-01-13,4:1 Stock Splits"]
    found = events("\n".join([header, *sorted(rows, reverse=True), ""]))
    assert found == [{("dividend", pd.Timestamp("2024-01-10")): 0.22, ("split", pd.Timestamp("2024-01-15")): 4}]


def test_a_dividend_on_a_holiday_is_paid_at_the_next_bar_and_a_later_one_is_noted(events):
    table = pd.DataFrame({"close": CLOSE.drop(DAYS[[9, 39]]), "dividend": on({9: 0.5, 39: 0.6})})
    assert events(table) == [{("dividend", DAYS[10]): 0.5}]
    assert any("1 dividend before the first price or after the last" in note for note in read_prices(table).notes)


def test_a_split_during_a_halt_counts_from_the_reopening(bars):
    table = bars[:40].assign(split=np.nan)
    table.iloc[12:, :4] /= 2
    table.iloc[9:12] = [0, 0, 0, table.close.iloc[8], 0, np.nan]
    table.iloc[10, 5] = 2
    prices = read_prices(table)
    assert prices.time[prices.events["split"][:, 0] == 2].tolist() == [table.index[12]]


@pytest.mark.parametrize("prices", [["PRC", "RET"], ["RET"]])
def test_a_delisting_return_goes_to_the_last_price(events, prices):
    table = pd.DataFrame({"PERMNO": 1, "PRC": CLOSE[:39], "RET": CLOSE[:39].pct_change(), "DLRET": on({39: -0.6})})
    assert events(table[["PERMNO", *prices, "DLRET"]].to_csv()) == [{("delisting", DAYS[38]): -0.6}]


@pytest.mark.parametrize("code", ["S", "T", "A", "P", -55, -66, -88, -99])
def test_a_missing_delisting_return_is_no_loss_and_is_noted(read, events, code):
    text = pd.DataFrame({"PRC": CLOSE, "DLRET": on({39: code})}).to_csv()
    assert events(text) == [{}]
    assert any("delisting is missing" in note for note in read(text).notes)


@pytest.mark.parametrize(
    ("name", "cell", "role"),
    [
        ("split", "bonus issue", "split"),
        ("dividend", "see note", "dividend"),
        ("dividend", -0.5, "dividend"),
        ("Gross dividend paid", 0.5, "dividend"),
        ("dividend", "2.1%", "dividend"),
        ("Corporate Action", "Dividend 2.00", "dividend"),
        ("coupon", 2.5, "dividend"),
        ("Bonus", "1:1", "split"),
        ("rights issue", 1, "split"),
        ("delisted", "yes", "delisting"),
        ("funding_8h", 0.001, "funding"),
    ],
)
def test_events_that_are_not_understood_stop_the_run_with_a_remedy(read, refusal, name, cell, role):
    text = pd.DataFrame({"close": CLOSE, name: on({9: cell})}).to_csv()
    assert f"--columns {role}=none" in refusal(text)
    assert read(text, columns={role: None}).close[:, 0].tolist() == CLOSE.tolist()


def test_such_a_column_may_be_given_its_role_or_be_a_feature(read, events):
    text = pd.DataFrame({"close": CLOSE, "coupon": on({9: 2.5}, 0)}).to_csv()
    assert events(text, columns=("dividend=coupon",)) == [{("dividend", DAYS[9]): 2.5}]
    assert "coupon" in read(text, features=["coupon"]).columns


def test_yields_dates_labels_and_empty_columns_are_no_events(read):
    table = pd.DataFrame({"close": CLOSE, "dividend_yield": OTHER / 1000, "split": ["train"] * 30 + ["test"] * 10})
    table = table.assign(coupon=4.5, bonus=0, dividendDate=on({9: "2024-03-01"}), Divergence=on({9: 1}))
    assert read(table.to_csv()).close[:, 0].tolist() == CLOSE.tolist()


def test_dividends_in_another_currency_than_the_prices_are_refused(refusal):
    assert "USD beside" in refusal(pd.DataFrame({"Close (GBp)": CLOSE, "Dividend (USD)": on({9: 0.5})}).to_csv())


@pytest.mark.parametrize("name", ["Dividends", "A coupon"])
def test_dividends_of_no_one_asset_are_refused(name):
    for names in (["A", "B"], ["A_Close", "B_Close"]):
        with pytest.raises(InputError, match="dividend=none"):
            read_prices(pd.concat([CLOSE, OTHER, on({9: 0.5}, 0)], axis=1, keys=[*names, name]))


@pytest.mark.parametrize(
    ("name", "header", "cells"),
    [
        ("A2.csv", "Date,Dividends", "0.5"),
        ("A2.csv", "Date,Stock Splits", "2:1"),
        ("A2.csv", "Date,Dividends,Stock Splits", "0.5,0"),
        ("A2.csv", "date,symbol,dividend", "A,0.5"),
        ("A2.csv", "Ex/EFF Date,Type,Cash Amount", "Cash,$0.5"),
        ("A_dividends.csv", "date,value", "0.5"),
        ("dividends.txt", "date,A,B", "0.5,0.25"),
    ],
)
def test_a_file_of_events_among_the_prices_is_refused(write, name, header, cells):
    folder = write(CLOSE.rename("close").to_csv(), "all/A.csv").parent
    write(header + "".join(f"\n2023-{month:02}-15,{cells}" for month in (3, 6, 9, 12)) + "\n", f"all/{name}")
    with pytest.raises(InputError, match="beside their prices"):
        read_prices(folder)


@pytest.mark.parametrize(
    ("text", "currencies"),
    [
        ("date,symbol,ccy,close\nD,A,eur,1.5\nD,B,GBp,2.5\nD,C,GBP,2.5\nD,E,,2.5", ("EUR", "GBX", "GBP", "")),
        ("date,symbol,close\nD,A,€1.5\nD,B,$2.5\nD,C,2.5 CHF", ("EUR", "$", "CHF")),
        ("date,A,B,C\nD,1.5 €,HK$2.5,3.5", ("EUR", "HKD", "")),
        ("date,A (€),B [USD],EUR,BTC_USD\nD,1.5,2.5,3.5,4.5", ("EUR", "USD", "", "")),
        ("date,A,B\nCurrency,EUR,JPY\nD,1.5,2.5", ("EUR", "JPY")),
        ("date,A_Close,A_Currency,B_Close,B_Currency\nD,1.5,EUR,2.5,USD", ("EUR", "USD")),
        ("date,A,B,currency\nD,1.5,2.5,EUR", ("EUR", "EUR")),
        ("Datum,Schlusskurs in EUR\nD,1.5", ("EUR",)),
        ("date,currency,close\nD,CAD,$1.5", ("CAD",)),
        ("Currency,Date,Closing Price (USD)\nBTC,D,1.5", ("USD",)),
        ("date,currency,close\nD,Bitcoin,1.5\nD,Ether,2.5", ()),
    ],
)
def test_currencies_come_from_a_column_the_cells_or_the_header(read, text, currencies):
    head = [line for line in text.splitlines() if "D," not in line or "date" in line]
    rows = [line.replace("D,", f"2024-01-0{day},", 1) for day in (1, 2) for line in text.splitlines()[len(head) :]]
    assert read("\n".join([*head, *rows, ""])).currencies == currencies


def test_one_asset_in_two_currencies_is_refused(write, read, refusal):
    text = "date,close,currency\n2024-01-01,1.5,EUR\n2024-01-02,1.6,USD\n"
    assert "'EUR', 'USD'" in refusal(text)
    assert read(text, columns={"currency": None}).currencies == ()
    assert "'$', 'EUR'" in refusal("date,close\n2024-01-01,€1.5\n2024-01-02,$1.6\n")
    parts = [
        write(f"date,symbol,close,ccy\n2024-01-0{n},A,1.5,{code}\n", f"{n}.csv") for n, code in ((1, "EUR"), (2, "USD"))
    ]
    with pytest.raises(InputError, match="EUR and USD"):
        read_prices(parts)


def test_the_rows_of_events_in_yahoos_web_table(events):
    rows = [f"{day:%Y-%m-%d},{close},{close + 1},{close - 1},{close},900" for day, close in CLOSE.items()]
    rows[10:10] = [f"{DAYS[9]:%Y-%m-%d},0.43 Dividend,,,,", f'{DAYS[20]:%Y-%m-%d},"2:\n     1 Stock Split",,,,']
    text = "\n".join(["Date,Open,High,Low,Close*,Volume", *rows])
    assert events(text) == [{("dividend", DAYS[9]): 0.43, ("split", DAYS[20]): 2}]


def test_the_events_and_the_currency_of_yahoos_chart(read):
    seconds, close = [int(day.timestamp()) + 52_200 for day in DAYS], CLOSE - on({}, 0).mask(DAYS[9] <= DAYS, 8)
    chart = {
        "meta": {"currency": "GBp"},
        "timestamp": seconds,
        "events": {"dividends": {str(seconds[9]): {"amount": 8, "date": seconds[9]}}},
        "indicators": {"quote": [{"close": close.round(2).tolist()}]},
    }
    prices = read(json.dumps({"chart": {"result": [chart], "error": None}}))
    assert (prices.events["dividend"][9, 0], np.nansum(prices.events["dividend"])) == (8, 8)
    assert prices.currencies == ("GBX",)


def test_crsp_counts_the_shares_that_a_split_adds(events):
    table = pd.DataFrame({"PRC": CLOSE, "FACPR": on({5: 0.05, 9: -0.9, 20: 0.2, 39: -1}), "DIVAMT": on({20: 3})})
    assert events(table.to_csv()) == [{("split", DAYS[5]): 1.05, ("split", DAYS[9]): 0.1, ("dividend", DAYS[20]): 3}]


def test_crsps_other_columns_on_a_delisting_count_for_want_of_its_return(events, refusal):
    table = pd.DataFrame({"PRC": CLOSE, "DLSTCD": on({39: 574}), "DLRETX": on({39: -0.6}), "DLRET": on({39: -0.5})})
    assert events(table.to_csv()) == [{("delisting", DAYS[39]): -0.5}]
    assert events(table.iloc[:, :3].to_csv()) == [{("delisting", DAYS[39]): -0.6}]
    assert "Export DLRET too" in refusal(table.iloc[:, :2].to_csv())
    assert events(table.iloc[:, :2].replace({574: 100}).to_csv()) == [{}]


def test_a_column_of_currencies_is_known_by_its_cells(read):
    wide = pd.DataFrame({"A": CLOSE, "B": OTHER})
    long = wide.stack().rename_axis(["date", "symbol"]).to_frame("close")
    assert read(long.assign(unit=["EUR", "USD"] * 40).to_csv()).currencies == ("EUR", "USD")
    assert read(long.assign(country=["FR", "KR"] * 40).to_csv()).currencies == ()
    assert read(wide.assign(B_currency="USD", A_currency="EUR").to_csv()).currencies == ("EUR", "USD")
    assert read(wide.assign(B_currency="USD").to_csv()).currencies == ("", "USD")


def test_the_next_contracts_close_is_known_by_the_name_of_its_role(read):
    table = pd.DataFrame({"close": [101, 102, 115, 113], "contract": [1, 1, 2, 2], "next_close": [111, 112, 120, 121]})
    assert read(table.set_axis(DAYS[:4]).to_csv()).events["gap"][2, 0] == pytest.approx(112 - 102)
