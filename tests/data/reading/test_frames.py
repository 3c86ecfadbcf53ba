import json

import pandas as pd
import pytest

TIME = pd.date_range("2021-03-01", periods=8)
SECONDS = [int(time.timestamp()) for time in TIME]
CLOSES = [10.25 + day for day in range(8)]
ROWS = [[time, close + 0.25, close + 1, close - 1, close, 7] for time, close in zip(SECONDS, CLOSES, strict=True)]
FRAME = pd.DataFrame(ROWS, columns=["time", "open", "high", "low", "close", "volume"])
BY_DATE = FRAME.drop(columns="time").set_axis(TIME.strftime("%Y-%m-%d"))
LETTERS = FRAME.set_axis(list("tohlcv"), axis=1)
DOCUMENTS = {
    "rows": ROWS,
    "rows of floats": [list(map(float, row)) for row in ROWS],
    "rows of text in a reply": {"code": 0, "result": {"list": [list(map(str, row)) for row in ROWS[::-1]], "last": 5}},
    "records": {"status": "OK", "results": LETTERS.to_dict("records")},
    "records in records": [
        {"time": row["t"], "mid": {name: row[name] for name in "ohlc"}} for row in LETTERS.to_dict("records")
    ],
    "columns": {"s": "ok", **LETTERS.to_dict("list")},
    "columns apart": {
        "chart": {"result": [{"meta": {"ranges": ["1d", "5d"]}, "timestamp": SECONDS, "q": [BY_DATE.to_dict("list")]}]}
    },
    "by date": {"Meta Data": {"1. Symbol": "A"}, "Time Series": BY_DATE.astype(str).to_dict("index")},
    "by column": BY_DATE.to_dict(),
    "a value for each date": {"bpi": BY_DATE.close.to_dict()},
    "split": BY_DATE.to_dict("split"),
    "pairs": {"prices": [[row[0], row[4]] for row in ROWS], "volumes": [[row[0], row[5]] for row in ROWS]},
}


@pytest.mark.parametrize("name", DOCUMENTS)
def test_the_table_is_found_wherever_it_lies(read, name):
    prices = read(json.dumps(DOCUMENTS[name], indent=1))
    assert prices.time.tz_localize(None).equals(TIME)
    assert prices.close[:, 0].tolist() == CLOSES


def test_a_record_on_each_line(read):
    assert read(FRAME.to_json(orient="records", lines=True)).close[:, 0].tolist() == CLOSES


def test_tables_under_symbols_are_assets(read):
    records = LETTERS.to_dict("records")
    assert read(json.dumps({"bars": {"AAA": records, "BBB": records[2:]}})).symbols == ("AAA", "BBB")


@pytest.mark.parametrize(
    "text", ["[[1, 2], [3", "[" * 100_000, "[[1, 2], 3]", "[[], []]", '[{"a": 1}, 2]', "{}"], ids=range(6)
)
def test_json_that_is_no_table_is_refused(refusal, text):
    assert "prices.csv" in refusal(text)
