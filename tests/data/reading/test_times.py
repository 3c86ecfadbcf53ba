import pandas as pd
import pytest

from compoundrl.data.prices import stamp


def table(cells, name="date"):
    return f"{name};close\n" + "".join(f"{cell};{10 + row}.5\n" for row, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("13/01/2020", "14/01/2020", "2020-01-13T00:00:00"),
        ("1/13/2020 9:05:07 PM", "1/14/2020 12:00:00 AM", "2020-01-13T21:05:07"),
        ("1/13/2020 12:30 a.m.", "1/13/2020 12:30 p.m.", "2020-01-13T00:30:00"),
        ("12/31/99", "1/3/00", "1999-12-31T00:00:00"),
        ("30-Jan-62", "31-Jan-62", "1962-01-30T00:00:00"),
        ("13-Jan-20", "14-Jan-20", "2020-01-13T00:00:00"),
        ("13Jan2020", "14Jan2020", "2020-01-13T00:00:00"),
        ("Monday, January 13th, 2020", "Tuesday, January 14th, 2020", "2020-01-13T00:00:00"),
        ("Mon Jan 13 10:00:00 2020", "Tue Jan 14 10:00:00 2020", "2020-01-13T10:00:00"),
        ("Mon, 13 Jan 2020 10:00:00 GMT", "Tue, 14 Jan 2020 10:00:00 GMT", "2020-01-13T10:00:00Z"),
        ("2. März 2020", "3. Mrz. 2020", "2020-03-02T00:00:00"),
        ("3 févr. 2020", "3 août 2020", "2020-02-03T00:00:00"),
        ("2 de enero de 2020", "2 dic 2020", "2020-01-02T00:00:00"),
        ("2020年1月2日", "2020年1月3日", "2020-01-02T00:00:00"),
        ("2020/1/2 下午 03:00", "2020/1/3 上午 09:30", "2020-01-02T15:00:00"),
        ("2020. 01. 02.", "2020. 01. 03.", "2020-01-02T00:00:00"),
        ("13.1.2020 9.30.00", "13.1.2020 9.31.00", "2020-01-13T09:30:00"),
        ("2020-01", "2020-02", "2020-01-01T00:00:00"),
        ("Jan 2020", "Feb 2020", "2020-01-01T00:00:00"),
        ("Dec-99", "Jan-00", "1999-12-01T00:00:00"),
        ("2020Q2", "2020-Q3", "2020-04-01T00:00:00"),
        ("2020M01", "2020M02", "2020-01-01T00:00:00"),
        ("192607", "192608", "1926-07-01T00:00:00"),
        ("1871.09", "1871.1", "1871-09-01T00:00:00"),
        ("1871.792", "1871.875", "1871-10-01T00:00:00"),
        ("110/03/01", "110/03/02", "2021-03-01T00:00:00"),
        ("2023-03-24 00:00:00+01:00", "2023-03-27 00:00:00+02:00", "2023-03-24T00:00:00"),
        ("1990", "1991", "1990-01-01T00:00:00"),
        ("20200102", "20200103", "2020-01-02T00:00:00"),
        ("13012020", "1022020", "2020-01-13T00:00:00"),
        ("991231", "000103", "1999-12-31T00:00:00"),
        ("202001020930", "202001020931", "2020-01-02T09:30:00"),
        ("20200102093005", "20200102093006", "2020-01-02T09:30:05"),
        ("20200102 170000123", "20200102 170001456", "2020-01-02T17:00:00.123000"),
        ("20200102  09:30:00 US/Eastern", "20200102  09:31:00 US/Eastern", "2020-01-02T14:30:00Z"),
        ("13.01.2020 00:00:00.000 GMT+0530", "13.01.2020 01:00:00.000 GMT+0530", "2020-01-12T18:30:00Z"),
        ("2020-03-06 09:30:00-05:00", "2020-03-09 09:30:00-04:00", "2020-03-06T14:30:00Z"),
        ("2020-01-02 16:00 EST", "2020-07-02 16:00 EDT", "2020-01-02T21:00:00Z"),
        ("2020-01-02T00:00:00.000000001Z", "2020-01-03T00:00:00Z", "2020-01-02T00:00:00.000000001Z"),
        ("1577923200", "1578009600", "2020-01-02T00:00:00Z"),
        ("1577923200.25", "1578009600.5", "2020-01-02T00:00:00.250000Z"),
        ("1577923200", "1578009600000", "2020-01-02T00:00:00Z"),
        ("1577923200000", "1578009600000000", "2020-01-02T00:00:00Z"),
        ("1577923200000000001", "1578009600000000000", "2020-01-02T00:00:00.000000001Z"),
        ("-252374400", "1578009600", "1962-01-02T00:00:00Z"),
        ("43832", "43833", "2020-01-02T00:00:00"),
        ("43832,39583", "43832,39653", "2020-01-02T09:30:00"),
        ("0", "1", 0),
    ],
)
def test_reads_each_spelling_of_a_time(read, first, second, expected):
    prices = read(table([first, second]))
    assert stamp(prices.time[0]) == expected
    assert prices.close[:, 0].tolist() == [10.5, 11.5]


@pytest.mark.parametrize(
    ("clocks", "expected"),
    [
        (("9:30", "10:00"), "09:30:00"),
        (("93000", "100000"), "09:30:00"),
        (("0930", "1000"), "09:30:00"),
        (("93000500", "100000000"), "09:30:00.5"),
        (("9:30 PM", "10:00 PM"), "21:30:00"),
        (("0.395833333", "0.5"), "09:30:00"),
    ],
)
@pytest.mark.parametrize("day", ["2020-01-13", "20200113", "01/13/2020", "43843"])
def test_joins_a_date_column_and_a_time_column(read, day, clocks, expected):
    prices = read(f"Date,Time,Close\n{day},{clocks[0]},1.5\n{day},{clocks[1]},1.6\n")
    assert prices.time[0] == pd.Timestamp(f"2020-01-13 {expected}")


def test_joins_year_month_and_day_columns(read):
    assert read("Year,Month,Day,Close\n2020,1,2,1.5\n2020,1,3,1.6\n").time[1] == pd.Timestamp("2020-01-03")


def test_orders_am_and_pm_by_time_and_not_as_text(read):
    prices = read(table(["2020-03-13 09-AM", "2020-03-13 09-PM", "2020-03-13 10-AM"]))
    assert prices.time.hour.tolist() == [9, 10, 21]
    assert prices.close[:, 0].tolist() == [10.5, 12.5, 11.5]


def test_one_late_day_above_twelve_settles_the_order(read):
    days = [f"{day:02}/01/2020" for day in range(1, 14)]
    assert read(table(days)).time[1] == pd.Timestamp("2020-01-02")


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y"])
@pytest.mark.parametrize(("pace", "count"), [("MS", 30), ("h", 60)])
def test_an_even_run_settles_the_order(read, form, pace, count):
    times = pd.date_range("2020-07-01", periods=count, freq=pace)
    prices = read(table(times.strftime(f"{form} %H:%M")))
    assert prices.time.equals(times)
    assert "--date-order" in prices.notes[0]


def test_an_unsettled_order_stops_with_both_readings(read, refusal):
    text = table([f"{day:02}/02/2020" for day in range(1, 11)])
    message = refusal(text)
    assert all(part in message for part in ("line 2", "2020-02-01", "2020-01-02", "--date-order"))
    assert read(text, date_order="mdy").time[1] == pd.Timestamp("2020-02-02")


@pytest.mark.parametrize(
    "cells",
    [
        ["2020-01-01", "2020-02-30", "2020-03-01"],
        ["2020-01-01", "soon", "2020-03-01"],
        ["2020-01-01", "", "2020-03-01"],
        ["13/01/2020", "01/14/2020", "15/01/2020"],
        ["2020-01-01 10:00", "2020-01-01 25:00", "2020-01-02 10:00"],
        ["2020-01-01 10:00Z", "2020-01-01 11:00", "2020-01-01 12:00Z"],
        ["1577923200", "157800960O", "1578096000"],
        ["1577923200", "0", "1578096000"],
    ],
)
def test_a_bad_time_is_refused_with_its_line(refusal, cells):
    assert "line 3" in refusal(table(cells))


def test_a_zone_tells_apart_the_hour_that_repeats_in_autumn(read, refusal):
    text = table([f"2020-11-01 0{hour}:00" for hour in (0, 1, 1, 2)])
    assert "--timezone" in refusal(text)
    assert read(text, timezone="America/New_York").time.hour.tolist() == [4, 5, 6, 7]


def test_large_row_numbers_are_not_dates(read):
    assert read(table([40000, 40001, 40002], "time")).time.tolist() == [40000, 40001, 40002]
    assert read(table([86400, 172800], "time"), time_unit="s").time[0] == pd.Timestamp("1970-01-02", tz="UTC")


def test_spreadsheet_days_in_a_long_file_are_dates(read):
    rows = "".join(f"{day},{symbol},1.5\n" for day in (43832, 43833, 43836) for symbol in "AB")
    assert read(f"time,symbol,close\n{rows}").time[-1] == pd.Timestamp("2020-01-06")


def test_dates_are_found_under_an_unknown_name(read):
    assert read(table([20200103, 20200102], "Päivä")).close[:, 0].tolist() == [11.5, 10.5]


def test_a_time_of_day_alone_is_no_date(refusal):
    assert "is not a time" in refusal(table(["09:30:00", "09:30:01"], "time"))


def test_epochs_that_a_spreadsheet_has_rounded_are_refused(refusal):
    assert "last digits" in refusal(table(["1.57792E+12"] * 2 + ["1.57793E+12"] * 2))


def test_dates_in_an_unknown_form_are_not_taken_for_text(refusal):
    assert "is not a time" in refusal("when,close\nQ2 of 2020,1.5\nQ1 of 2020,1.6\n")


@pytest.mark.parametrize("clock", ["", "-", "9999"])
def test_a_row_without_its_time_of_day_is_not_put_at_midnight(refusal, clock):
    assert "line 3" in refusal(f"Date,Time,Close\n2020-01-13,9:30,1.5\n2020-01-13,{clock},1.6\n2020-01-13,9:32,1.7\n")


def test_a_row_without_its_day_number_does_not_take_that_of_the_first(refusal):
    assert "line 4" in refusal("Date,Time,Close\n43843,9:30,1.5\n43844,9:30,1.6\n,9:31,1.7\n43844,9:32,1.8\n")


def test_dates_that_a_spreadsheet_swapped_where_it_could_are_refused(read, refusal):
    days = pd.bdate_range("2020-01-01", periods=40)
    swapped = [day.strftime("%Y-%d-%m" if day.day <= 12 else "%m/%d/%Y") for day in days]
    assert "line 3, column 'date': '2020-02-01' seems to have day and month swapped" in refusal(table(swapped))
    mixed = [day.strftime("%Y-%m-%d" if day.day <= 12 else "%m/%d/%Y") for day in days]
    assert read(table(mixed)).time.equals(days)


def test_an_order_that_the_dates_cannot_have_settles_nothing(refusal):
    assert "--date-order mdy" in refusal(table(["01/02/2020", "02/02/2020"]), date_order="ymd")


@pytest.mark.parametrize("header", ["year mon day", "yyyy mm dd"])
def test_joins_columns_of_year_month_and_day_under_short_names(read, header):
    assert read(f"{header} rate\n2007 01 02 1.97\n2007 01 03 1.95\n").time[1] == pd.Timestamp("2007-01-03")


def test_one_name_may_span_date_and_time_of_day(read):
    prices = read("Date,Open,Close\n2006-01-02,09:01:00,1.25,1.5\n2006-01-02,09:02:00,1.5,1.75\n")
    assert (prices.time[1], prices.close[1, 0]) == (pd.Timestamp("2006-01-02 09:02"), 1.75)


def test_days_without_a_year_are_not_taken_for_years(refusal):
    assert "is not a time" in refusal(table([f"Jan-0{day}" for day in range(5, 10)]))


@pytest.mark.parametrize("form", ["%b %y", "%Y-%b", "%Y:%m", "%Y.%m", "%Ym%m"])
def test_a_column_called_month_holds_the_times(read, form):
    months = pd.date_range("1999-06", periods=14, freq="MS")
    assert read(table(months.strftime(form), "Month")).time.equals(months)


def test_joins_columns_of_hours_minutes_and_seconds(read):
    prices = read("Date Hour Minute Second Price\n20100608 9 5 5 10.6\n20100608 9 8 11 10.5\n")
    assert prices.time[1] == pd.Timestamp("2010-06-08 09:08:11")


@pytest.mark.parametrize("step", [1, -1])
def test_a_running_day_that_has_only_its_time_of_day_is_left_out(read, step):
    rows = ["16:00,3.5", "2022/02/11,2.5", "2022/02/10,1.5"]
    prices = read("\n".join(["date,close", *rows[::step], ""]))
    assert prices.close[:, 0].tolist() == [1.5, 2.5]
    assert "running day" in prices.notes[0]
