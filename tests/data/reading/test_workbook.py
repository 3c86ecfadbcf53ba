import datetime
import io
import zipfile

import openpyxl
import pandas as pd
import pytest
import xlwt

OASIS = "urn:oasis:names:tc:opendocument:xmlns"


def workbook(**sheets):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(buffer)
    return buffer.getvalue()


def xlsx(cells):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for (row, column), value in cells.items():
        book.active.cell(row + 1, column + 1, value)
    book.save(buffer)
    return buffer.getvalue()


def xls(cells):
    book, buffer = xlwt.Workbook(), io.BytesIO()
    sheet, dated = book.add_sheet("Sheet"), xlwt.easyxf(num_format_str="dd.mm.yyyy hh:mm")
    for place, value in cells.items():
        sheet.write(*place, value, *[dated] * isinstance(value, datetime.date))
    book.save(buffer)
    return buffer.getvalue()


def ods(cells):
    """As LibreOffice saves a formatted sheet: empty cells and rows repeat up to its edges."""

    def blanks(count):
        return f'<table:table-cell table:number-columns-repeated="{count}"/>' * (count > 0)

    def blank_rows(count):
        return f'<table:table-row table:number-rows-repeated="{count}">{blanks(16_384)}</table:table-row>' * (count > 0)

    def cell(value):
        kind, name = {str: ("string", "string-value"), float: ("float", "value")}.get(
            type(value), ("date", "date-value")
        )
        shown = value.isoformat() if kind == "date" else value
        return f'<table:table-cell office:value-type="{kind}" office:{name}="{shown}"/>'

    xml, above = "", -1
    for row in sorted({row for row, _ in cells}):
        xml, left = xml + blank_rows(row - above - 1) + "<table:table-row>", -1
        for column in sorted(column for each, column in cells if each == row):
            xml, left = xml + blanks(column - left - 1) + cell(cells[row, column]), column
        xml, above = xml + blanks(16_383 - left) + "</table:table-row>", row
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content xmlns:office="{OASIS}:office:1.0" xmlns:table="{OASIS}:table:1.0"><office:body>'
            f'<office:spreadsheet><table:table table:name="Sheet">{xml}{blank_rows(1_048_575 - above)}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return buffer.getvalue()


TIMES = [datetime.datetime(2020, 1, 2, 9, 30), datetime.datetime(2020, 1, 3)]
ROWS = [("Datum", "Schluss"), (TIMES[0], 1.234), (TIMES[1], 1.235)]
CELLS = {(0, 0): "ACME"} | {(2 + row, 1 + column): ROWS[row][column] for row in range(3) for column in range(2)}


@pytest.mark.parametrize("save", [xlsx, xls, ods])
def test_reads_each_kind_of_workbook(read, refusal, save):
    prices = read(save(CELLS))
    assert (prices.time.tolist(), prices.close[:, 0].tolist()) == (TIMES, [1.234, 1.235])
    assert "row 5, column 'Schluss': 'x'" in refusal(save(CELLS | {(4, 2): "x"}))
    assert "again" in refusal(save(CELLS)[:700])


@pytest.mark.parametrize("save", [xlsx, xls, ods])
def test_a_sheet_past_the_limit_is_refused(refusal, monkeypatch, save):
    monkeypatch.setattr("compoundrl.data.reading.workbook.MOST_IN_GRID", 1000)
    assert "row 100 and column 30" in refusal(save(CELLS | {(99, 29): 1.0}))


@pytest.mark.parametrize("save", [xlsx, ods])
@pytest.mark.parametrize("others", [CELLS, {}])
def test_a_value_in_the_far_corner_is_refused_before_the_grid_is_built(refusal, save, others):
    assert "row 1,000,000 and column 16,384" in refusal(save(others | {(999_999, 16_383): 1.0}))


def test_lines_that_a_spreadsheet_left_in_one_column_are_split(read):
    prices = read(workbook(A=[["Date,Open,Close"], ["2020-01-02,1.25,1.5"], ["2020-01-03,1.5,1.75"]]))
    assert prices.close[:, 0].tolist() == [1.5, 1.75]


def test_reads_the_sheet_of_a_workbook_that_holds_prices(read, refusal):
    rows = [["ACME"], [], ["Date", "Time", "Close"]]
    rows += [[datetime.date(2020, 1, 2), datetime.time(9, minute), 1.234 + minute] for minute in (0, 1)]
    book = workbook(
        About=[["Version", 2]],
        Prices=[*rows, ["Average", None, 1.7]],
        Odd=[*rows, [rows[3][0], rows[3][1], "x"]],
    )
    prices = read(book)
    assert prices.close[:, 0].tolist() == [1.234, 2.234]
    assert prices.time[1] == pd.Timestamp("2020-01-02 09:01")
    assert "sheet 'Odd', row 6, column 'Close': 'x'" in refusal(book, sheet="Odd")
    assert "About, Prices" in refusal(book, sheet="None")


def test_text_in_a_workbook_may_be_in_doubt_but_not_its_numbers(read, refusal):
    assert "--decimal" in refusal(workbook(A=[["close"], ["26.690"], ["26.715"]]))
    assert read(workbook(A=[["close"], [26.691], ["n/a"], [26.715]])).close[0, 0] == 26.691


def test_a_spreadsheet_error_is_no_empty_cell(refusal):
    assert "row 3" in refusal(workbook(A=[["close"], [1.5], ["#DIV/0!"], [1.6]]))


def excel_2003(**sheets):
    def cell(value):
        kind = "String" if isinstance(value, str) else "Number"
        return f'<ss:Cell><ss:Data ss:Type="{kind}">{value}</ss:Data></ss:Cell>'

    pages = (
        f'<ss:Worksheet ss:Name="{name}"><ss:Table>'
        + "".join(f"<ss:Row>{''.join(map(cell, row))}</ss:Row>\n" for row in rows)
        + "</ss:Table></ss:Worksheet>"
        for name, rows in sheets.items()
    )
    return f'\ufeff\ufeff<?xml version="1.0"?>\n<ss:Workbook xmlns:ss="urn:x">{"".join(pages)}</ss:Workbook>'


HISTORY = [["As Of", "NAV per Share"], ["Mar 22, 2024", 1.234], ["Mar 21, 2024", 1.235]]


def test_reads_a_funds_xml_though_it_is_not_well_formed(read):
    assert read(excel_2003(About=[["S&P 500"]], Historical=HISTORY)).close[:, 0].tolist() == [1.235, 1.234]


def test_reads_a_web_page_that_was_saved_as_a_workbook(read):
    rows = "<tr><td>2024-01-02<td>&nbsp;<td><b>1.5</b><tr><td colspan=2>2024-01-03</td><td>2.5</td></tr>"
    page = f"<html><body><table><tr><th>Date<th>Note<th>Close{rows}</table>7 days</body></html>"
    assert read(page).close[:, 0].tolist() == [1.5, 2.5]


def test_a_sheet_of_dividends_is_not_passed_over(read, refusal):
    book = excel_2003(Historical=HISTORY, Distributions=[["Ex-Date", "Amount"], ["Mar 22, 2024", 0.5]])
    assert "--sheet" in refusal(book)
    assert len(read(book, sheet="Historical")) == 2
