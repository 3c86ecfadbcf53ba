import numpy as np
import pytest


def table(cells, extra="", separator=";"):
    rows = [f'2020-01-{day + 1:02};"{cell}";{extra}' for day, cell in enumerate(cells)]
    return "\n".join(["date;close;other", *rows]).replace(";", separator)


@pytest.mark.parametrize(
    "cell",
    [
        *("1234.5", "1234,5", "1,234.50", "1.234,50", "1 234,5", "1\xa0234,5", "1\u202f234,5", "1'234.5"),
        *("$1,234.50", "1.234,50 €", "R$ 1.234,50", "CHF 1’234.50", "1234,5 zł", "₹1,234.5", "US$1234.5"),
        *("1.2345K", "1,2345k", "0.12345万", "1.2345E+03", "1,2345e3", "+1234.5", " 1234.5 ", "１２３４.５"),
    ],
)
def test_reads_each_spelling_of_a_number(read, cell):
    assert read(table([cell, cell])).close[:, 0] == pytest.approx(1234.5, rel=1e-15)


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("(1.5)", -1.5),
        ("1.5-", -1.5),
        ("−1,5", -1.5),
        ("-$1.5", -1.5),
        ("1.5%", 0.015),
        ("12,34,567", 1234567),
    ],
)
def test_reads_signs_and_shares_in_a_feature(read, cell, value):
    assert read(table([7, 8], cell), features=["other"]).columns["other"][0, 0] == value


@pytest.mark.parametrize(("extra", "expected"), [("0,5%", 1234), ("0.5", 1.234)])
def test_another_column_settles_the_decimal_mark(read, extra, expected):
    assert read(table(["1.234", "1.235"], extra)).close[0, 0] == expected


def test_a_row_far_down_settles_the_decimal_mark(read):
    rows = "".join(f"{row};1.{row % 900 + 100}\n" for row in range(3000))
    assert read(f"time;close\n{rows}3000;999,5\n").close[0, 0] == 1100


def test_crossing_a_thousand_settles_the_decimal_mark(read):
    assert read(table(["998", "1.002"])).close[:, 0].tolist() == [998, 1002]


@pytest.mark.parametrize(("cell", "separator"), [("1.234", ";"), ("1,234", ";"), ("1,234", ",")])
def test_an_unsettled_mark_stops_with_both_readings(read, refusal, cell, separator):
    text = table([cell, cell], separator=separator)
    assert all(part in refusal(text) for part in ("line 2", " 1.234 ", " 1234 ", "--decimal"))
    assert read(text, decimal="point" if "." in cell else "comma").close[0, 0] == 1.234


def test_a_plain_csv_has_a_decimal_point(read):
    assert read("time,close\n2020-01-01,86.655\n2020-01-02,86.657\n").close[0, 0] == 86.655


@pytest.mark.parametrize("cell", ["about 5", "#DIV/0!", "1,5", "1.2.3", "0x10", "inf", "5 5", "yes", "5%"])
def test_text_among_prices_is_refused_with_line_and_value(refusal, cell):
    message = refusal(table(["4.5", cell, "5.5", "5.25"]))
    assert "line 3" in message
    assert cell in message


@pytest.mark.parametrize("cell", ["", "null", "NaN", "#N/A", "-", "."])
def test_a_blank_close_is_never_filled(read, cell):
    prices = read(table(["100.5", cell, "120.5"]))
    assert prices.close[:, 0].tolist() == [100.5, 120.5]
    assert prices.counts["dropped_rows"] == 1


def test_text_is_refused_only_in_a_column_that_is_wanted(read, refusal):
    text = "time,close,signal\n2020-01-01,1.5,0.1\n2020-01-02,1.6,oops\n2020-01-03,1.7,0.3\n"
    assert read(text).columns == {}
    assert "line 3, column 'signal': 'oops'" in refusal(text, features=["Signal"])


def test_decimal_commas_in_a_lone_column_are_no_separator(read, refusal):
    assert read("close\n100,5\n101,25\n").close[:, 0].tolist() == [100.5, 101.25]
    assert "no header" in refusal("100,5\n101,25\n102,5\n")


def test_floats_are_read_exactly(read):
    closes = np.random.default_rng(0).uniform(1e-9, 2e-9, 300)
    text = "close\n" + "\n".join(map(repr, closes.tolist()))
    assert (read(text).close[:, 0] == closes).all()


def test_a_thousands_point_far_below_decimal_commas_is_no_decimal_point(read):
    rows = "".join(f"{row};999,5\n" for row in range(300))
    assert read(f"time;close\n{rows}300;1.001\n").close[-1, 0] == 1001
