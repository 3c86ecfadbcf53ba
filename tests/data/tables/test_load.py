import bz2
import datetime
import gzip
import io
import lzma
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from compoundrl.core.errors import InputError
from compoundrl.data.reader import read_prices
from compoundrl.data.tables import unpack

TEXT = b"date,close\n2020-01-02,1.5\n2020-01-03,1.75\n"


def zipped(**files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(f"{name}.csv", content)
    return buffer.getvalue()


def workbook(**sheets):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(buffer)
    return buffer.getvalue()


PACKERS = [
    gzip.compress,
    bz2.compress,
    lzma.compress,
    lambda data: pa.compress(data, "zstd", asbytes=True),
    lambda data: zipped(a=data),
]


@pytest.mark.parametrize("pack", PACKERS)
def test_compression_is_told_from_the_content(read, refusal, pack):
    assert read(pack(TEXT)).close[:, 0].tolist() == [1.5, 1.75]
    assert "cannot be unpacked" in refusal(pack(TEXT)[:-12])


@pytest.mark.parametrize("pack", [bytes, *PACKERS])
def test_a_file_past_the_limit_is_refused(refusal, monkeypatch, pack):
    monkeypatch.setattr(unpack, "MOST_BYTES", 20_000)
    monkeypatch.setattr(unpack, "HELD", 1000)
    assert "limit" in refusal(pack(TEXT * 1000))


def test_a_file_larger_than_what_is_first_held_is_read_whole(read, monkeypatch):
    monkeypatch.setattr(unpack, "HELD", 20)
    assert len(read(gzip.compress(TEXT))) == 2


def test_a_file_that_unpacks_out_of_all_proportion_is_refused(refusal, monkeypatch):
    monkeypatch.setattr(unpack, "HELD", 1000)
    assert "times its size" in refusal(gzip.compress(TEXT * 10_000))


def test_a_zip_of_several_files_is_refused(refusal):
    assert "a.csv, b.csv" in refusal(zipped(a=TEXT, b=TEXT))


@pytest.mark.parametrize(
    ("encoding", "header"),
    [
        *(
            (name, "Datum;Eröffnung;Schluss")
            for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "mac_roman")
        ),
        ("latin-1", "Data;Abertura;Último"),
        ("cp1252", "Date;Ouverture (€);Clôture"),
        ("cp1250", "Data;Otwarcie;Zamknięcie"),
        ("cp1251", "Дата;Открытие;Закрытие"),
        ("gbk", "日期;开盘价;收盘价"),
        ("big5", "日期;開盤價;收盤價"),
        ("cp932", "日付;始値;終値"),
    ],
)
def test_reads_each_usual_encoding(read, encoding, header):
    prices = read(f"{header}\r\n2020-01-02;1,25;1,5\r\n2020-01-03;1,5;1,75\r\n".encode(encoding))
    assert (prices.open[0, 0], prices.close[0, 0]) == (1.25, 1.5)


@pytest.mark.parametrize("cell", ["1\xa0234,5", "1234,5 €", "£1234,5"])
def test_reads_signs_in_a_windows_encoding(read, cell):
    assert read(f"Date;Close\n2020-01-02;{cell}\n2020-01-03;{cell}\n".encode("cp1252")).close[0, 0] == 1234.5


def test_reads_parquet_with_the_time_in_its_index(read):
    frame = pd.DataFrame({"Close": [1.5, 1.75]}, pd.date_range("2020-01-02", periods=2, tz="Asia/Tokyo"))
    assert read(frame.to_parquet()).time[0] == pd.Timestamp("2020-01-01 15:00Z")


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


def test_a_large_file_is_read_in_place(read, monkeypatch):
    monkeypatch.setattr(unpack, "CHUNK", 10)
    for content in (
        TEXT + b"The end",
        TEXT.decode().encode("utf-16"),
        zipped(a=TEXT),
        TEXT.replace(b",", b" "),
    ):
        assert len(read(content)) == 2


def test_a_workbook_with_cells_far_apart_is_refused(refusal):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"] = book.active["XFD1000000"] = 1
    book.save(buffer)
    assert "limit" in refusal(buffer.getvalue())


def test_reads_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(TEXT))))
    assert len(read_prices("-")) == 2


@pytest.mark.parametrize("name", ["absent.csv", "."])
def test_a_path_that_is_no_file_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="cannot be opened"):
        read_prices(tmp_path / name)
