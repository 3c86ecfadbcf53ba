import pytest

HEADER = "Date,Open,High,Low,Close,Volume\n"
ROWS = [f"2020-01-1{day},1{day}.5,1{day}.9,1{day}.1,1{day}.25,{day}00\n" for day in range(3, 8)]
BODY = "".join(ROWS)
CLOSES = [13.25, 14.25, 15.25, 16.25, 17.25]
UNTIDY = {
    "titles": f"Prices of ACME, Inc.\nFrom:,2020-01-13\nRows,5\n\n{HEADER}{BODY}",
    "comments": f"# source: somewhere\n{HEADER}{ROWS[0]}# halted, briefly\n{''.join(ROWS[1:])}",
    "commented header": f"# {HEADER}{BODY}",
    "group row": f"Details,Values,,,,\n{HEADER}{BODY}",
    "units row": f"{HEADER},USD,USD,USD,USD,shares\n{BODY}",
    "footer": f'{HEADER}{BODY}\n"Downloaded on 01-20-2020, 10:00"\nTotal,1,2,3,4,5\n',
    "long footer": f"{HEADER}{BODY}Prices are, as always, given, with no, warranty, of any, kind, at all\n",
    "repeated header": f"{HEADER}{''.join(ROWS[:3])}{HEADER}{''.join(ROWS[2:])}",
    "empty rows": f"{HEADER},,,,,\n{ROWS[0]}\n  \n{''.join(ROWS[1:])},,,,,\n",
    "a sheet of empty rows": HEADER + BODY + ",,,,,\n" * 500,
    "remark row": f"{HEADER}{BODY}2020-01-17,Trading halted\n",
    "separator after rows": HEADER + BODY.replace("\n", ",\n"),
    "separator after header": HEADER.replace("\n", ",\n") + BODY,
    "no volume at the end": HEADER + BODY.replace(",700", ""),
    "cut off": f"{HEADER}{BODY}2020-01-20,18.5,18.9,18.1,1",
    "mac line ends": (HEADER + BODY).replace("\n", "\r"),
    "spaces": (HEADER + BODY).replace(",", "   "),
    "padding": (HEADER + BODY).replace(",", " , "),
    "quotes after spaces": "".join(
        ", ".join(f'"{c}"' for c in row.strip().split(",")) + "\n" for row in [HEADER, *ROWS]
    ),
    "rows in quotes": "".join(f'"{row.strip()}"\n' for row in [HEADER, *ROWS]),
    "pipes": (HEADER + BODY).replace(",", "|"),
    "excel's hint": "sep=;\n" + (HEADER + BODY).replace(",", ";").replace(".", ","),
    "row names": HEADER + "".join(f'"{number}",{row}' for number, row in enumerate(ROWS, 1)),
    "dates as row names": HEADER.removeprefix("Date,") + BODY,
    "index column": "," + HEADER + "".join(f"{number},{row}" for number, row in enumerate(ROWS)),
    "line end in a remark": HEADER.replace("\n", ",Note\n") + BODY.replace("\n", ',"up\nagain"\n'),
    "line end in a name": HEADER.replace("Close", '"Close\n"') + BODY,
    "line end before the close": "Note," + HEADER + "".join(f'"a\nb",{row}' for row in ROWS),
    "no header": BODY,
    "title and no header": f"ACME daily\n{BODY}",
    "newest first": HEADER + "".join(reversed(ROWS)),
}


@pytest.mark.parametrize("name", UNTIDY)
def test_an_untidy_file_gives_the_same_bars(read, name):
    prices = read(UNTIDY[name])
    assert prices.close[:, 0].tolist() == CLOSES
    assert prices.open[:, 0].tolist() == [close + 0.25 for close in CLOSES]
    assert prices.time.day.tolist() == [13, 14, 15, 16, 17]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("2020-01-18,1,018.5,1,018.9,1,018.1,1,018.2,5\n", "has 10 cells"),
        ("2020-01-18,18.5,18.1,18.25,800\n", "fewer cells"),
        ('2020-01-18,18.5,18.9,18.1,18.25,"800\n', "quote"),
        ('2020-01-18,"18.5,18.9,18.1,18.25,800\n', "quote"),
    ],
)
def test_a_broken_row_is_refused_with_its_line(refusal, row, cause):
    message = refusal(f"Title\n{HEADER}{ROWS[0]}\n{ROWS[1]}{row}{''.join(ROWS[2:])}")
    assert "line 6" in message
    assert cause in message


def test_rows_with_a_cell_more_than_the_header_do_not_shift(refusal):
    assert "header names 6 columns" in refusal(HEADER + BODY.replace("\n", ",7\n"))


@pytest.mark.parametrize("header", [HEADER, ""])
def test_a_garbled_first_row_is_not_taken_for_a_title(refusal, header):
    assert "2O20" in refusal(header + BODY.replace("2020", "2O20", 1))


def test_the_line_of_a_fault_far_down_counts_blank_lines(refusal):
    rows = "".join(f"{row},1.5\n\n" for row in range(1000))
    assert "line 2002, column 'close': 'x'" in refusal(f"time,close\n{rows}1000,x\n")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "0 rows"),
        (HEADER, "0 rows"),
        (HEADER + ROWS[0], "1 row"),
        ("Dear reader,\nthis is a letter.\n", "0 rows"),
        ("<!DOCTYPE html><html>429</html>", "not a table"),
        ('{"error": 429}', "not a table"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 4 + bytes(100), "not a table"),
        ("1," * 30_000, "limit"),
        ("x" * 2_000_000, "limit"),
    ],
    ids=range(9),
)
def test_what_is_no_table_of_prices_is_refused(refusal, content, cause):
    assert cause in refusal(content)


def test_a_short_row_beyond_the_first_block_keeps_its_place(read):
    rows = [f"{row}.5,{'x' * 1000}\n\n" for row in range(1, 6000)]
    rows[5000] = "5001.5\n"
    assert read("close,remark\n" + "".join(rows)).close[:, 0].tolist() == [row + 0.5 for row in range(1, 6000)]


def test_a_second_header_with_the_columns_in_another_order_is_refused(refusal):
    text = f"{HEADER}{ROWS[0]}{ROWS[1]}Date,Close,High,Low,Open,Volume\n{ROWS[2]}"
    assert "line 4, column 'Open': 'Close'" in refusal(text)


def test_a_separator_after_each_row_does_not_hide_the_row_of_symbols(read):
    prices = read("Price,Close,Open,\nTicker,AAPL,AAPL,\nDate,,,\n2020-01-02,1.5,1.25,\n2020-01-03,1.75,1.5,\n")
    assert prices.symbols == ("AAPL",)


def test_the_first_of_several_tables_is_found_with_any_line_end(read):
    text = "Monthly\n\ndate,close\n2020-01-31,10.5\n2020-02-29,11.5\n\nYearly\ndate,close\n2020-12-31,99.5\n"
    for end in ("\n", "\r\n", "\r"):
        assert read(text.replace("\n", end)).close[:, 0].tolist() == [10.5, 11.5]
