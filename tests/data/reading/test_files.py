import bz2
import gzip
import io
import lzma
import os
import sys
import tarfile
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import feather, parquet

from compoundrl.core.errors import InputError
from compoundrl.data.reading import files
from compoundrl.data.reading.files import as_utf8
from compoundrl.data.reading.reader import read_prices

TEXT = b"date,close\n2020-01-02,1.5\n2020-01-03,1.75\n"


def zipped(**files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(f"{name}.csv", content)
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
    monkeypatch.setattr(files, "MOST_BYTES", 20_000)
    assert "limit" in refusal(pack(TEXT * 1000))


def test_a_file_that_unpacks_out_of_all_proportion_is_refused(refusal, monkeypatch):
    monkeypatch.setattr(files, "RATIO_FROM", 1000)
    assert "times its size" in refusal(gzip.compress(TEXT * 10_000))


def test_a_zip_of_several_files_is_a_folder_where_its_name_says_zip(refusal, write, bars):
    years = zipped(**{f"Z_{year}": part.to_csv() for year, part in bars.groupby(bars.index.year)})
    assert read_prices(write(years, "years.zip")).to_frame().equals(bars)
    assert "a.csv, b.csv" in refusal(zipped(a=TEXT, b=TEXT))


@pytest.mark.parametrize(
    ("encoding", "header"),
    [
        *(
            (name, "Datum;Eröffnung;Schluss")
            for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "mac_roman")
        ),
        ("cp1250", "Data;Otwarcie;Zamknięcie"),
        ("cp1251", "Дата;Открытие;Закрытие"),
        ("cp1251", "ДАТА;ОТКРЫТИЕ;ЗАКРЫТИЕ"),
        ("gbk", "日期;开盘价;收盘价"),
        ("big5", "日期;開盤價;收盤價"),
        ("cp932", "日付;始値;終値"),
        ("cp949", "날짜;시가;종가"),
        ("cp949", "일자;시가;종가"),
        ("cp1254", "Tarih;Açılış;Kapanış"),
    ],
)
@pytest.mark.parametrize("days", [20, 1500])
def test_an_encoding_is_detected_or_asked_for(read, encoding, header, days):
    closes = (100 * np.exp(np.random.default_rng(0).normal(0, 0.01, days + 1).cumsum())).round(2)
    frame = pd.DataFrame({"open": closes[:-1], "close": closes[1:]}, pd.date_range("2020-01-02", periods=days))
    data = f"{header}\r\n{frame.to_csv(sep=';', decimal=',', header=False)}".encode(encoding)
    assert read(data, encoding=encoding).to_frame().equals(frame)
    try:
        found = read(data).close.tolist()
    except InputError as refusal:
        found = "--encoding" in str(refusal)
    assert found == frame[["close"]].to_numpy().tolist() or (
        found is True and (encoding == "mac_roman" or header.isupper())
    )


def test_a_sign_that_is_no_currency_is_refused_with_the_option(read, refusal):
    data = "Date;Close\n2020-01-02;£1234,5\n2020-01-03;£1234,5\n".encode("cp1252")
    assert "--encoding" in refusal(data, encoding="cp1250")
    assert read(data, encoding="cp1252").close[0, 0] == 1234.5


@given(st.text(st.characters(min_codepoint=0xA0, exclude_categories=["Cs", "Cf"]), min_size=1), st.integers(1, 9000))
def test_utf8_stays_as_it_is(name, rows):
    data = f"1,{name}\n".encode() * rows
    assert as_utf8(data, "prices.csv", None) == data


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_file_whose_name_is_not_utf8_gets_a_symbol_that_is_text(tmp_path):
    path = tmp_path / os.fsdecode("Nestlé.csv".encode("cp1252"))
    path.write_bytes(TEXT)
    assert read_prices(path).symbols == ("Nestl\ufffd",)


def test_reads_parquet_with_the_time_in_its_index(read):
    frame = pd.DataFrame({"Close": [1.5, 1.75]}, pd.date_range("2020-01-02 9:00", periods=2, tz="Asia/Tokyo"))
    assert read(frame.to_parquet()).time[0] == pd.Timestamp("2020-01-02 00:00Z")


def test_a_large_file_is_read_in_place(read, monkeypatch):
    monkeypatch.setattr(files, "CHUNK", 10)
    for content in (
        TEXT + b"The end",
        TEXT.decode().encode("utf-16"),
        zipped(a=TEXT),
        TEXT.replace(b",", b" "),
    ):
        assert len(read(content)) == 2


def test_reads_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(TEXT))))
    assert len(read_prices("-")) == 2


@pytest.mark.parametrize("name", ["absent.csv", "~$absent.xlsx"])
def test_a_path_that_is_no_file_is_refused(name):
    with pytest.raises(InputError, match="cannot be opened"):
        read_prices(name)


def test_a_tar_archive_is_not_read_as_one_text(refusal):
    buffer, content = io.BytesIO(), TEXT * 2000
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        member = tarfile.TarInfo("a.csv")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    assert "tar archive" in refusal(buffer.getvalue())


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_a_sign_that_first_appears_far_down_is_read(read, encoding):
    rows = "".join(f"{row};999,5\n" for row in range(9000))
    assert read(f"time;close\n{rows}9000;1\xa0000,5\n".encode(encoding)).close[-1, 0] == 1000.5


def columnar(table, kind):
    buffer = io.BytesIO()
    (parquet.write_table if kind == "parquet" else feather.write_feather)(table, buffer, compression="zstd")
    return buffer.getvalue()


def test_reads_feather_and_whatever_offers_an_arrow_stream(read, bars):
    table = pa.Table.from_pandas(bars.reset_index()).replace_schema_metadata()

    class Foreign:
        __arrow_c_stream__ = staticmethod(table.__arrow_c_stream__)

    for prices in (read(columnar(table, "feather")), read_prices(table), read_prices(Foreign())):
        assert prices.to_frame().equals(bars)


@pytest.mark.parametrize("kind", ["parquet", "feather"])
def test_a_small_file_of_very_many_rows_is_refused_before_it_is_unpacked(refusal, monkeypatch, kind):
    content = columnar(pa.table({"close": np.ones(1_000_000)}), kind)
    monkeypatch.setattr(files, "RATIO_FROM", 1000)
    before = pa.default_memory_pool().total_bytes_allocated()
    assert "times its size" in refusal(content)
    assert pa.default_memory_pool().total_bytes_allocated() - before < 1_000_000


@pytest.mark.parametrize("chunk", [10, 1 << 24])
def test_arrows_threads_hold_no_python_object_that_they_could_release_at_exit(write, monkeypatch, chunk):
    monkeypatch.setattr(files, "CHUNK", chunk)
    data = files.read_bytes(write(TEXT), "prices.csv")
    buffer = files.in_arrow(data)
    assert buffer.to_pybytes() == TEXT
    assert buffer.address != pa.py_buffer(data).address
