"""Times that are written as one number: epochs, spreadsheet days, 20200131, 1871.01, or row numbers."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from compoundrl.core.errors import require
from compoundrl.data.reading.options import ReadOptions
from compoundrl.data.reading.tables.sheet import Column
from compoundrl.data.reading.vocabulary import COUNTING_TIMES, key, role_of

COUNT = r"^-?\d{1,19}(?:[.,]\d{1,20})?(?:[eE]\+?\d\d?)?$"
PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
SPREADSHEET_1970 = 25_569


def is_count(cell: str) -> bool:
    """Whether the cell is one plain number."""
    return bool(re.match(COUNT, cell, re.ASCII))


def as_counted(cells: pa.ChunkedArray) -> tuple[NDArray, NDArray[np.bool_]]:
    """The numbers, as integers if all are whole, and which cells hold one. The rest get the first."""
    if pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type):
        if not pc.all(pc.ascii_is_decimal(cells)).as_py():
            cells = pc.utf8_trim_whitespace(cells)
            cells = pc.if_else(pc.match_substring_regex(cells, COUNT), cells, pa.scalar(None, cells.type))
            cells = pc.replace_substring(cells, ",", ".")
        try:
            cells[:1].cast(pa.int64())
            cells = cells.cast(pa.int64())
        except pa.ArrowInvalid:
            cells = cells.cast(pa.float64())
    known = cells.is_valid().to_numpy()
    values = cells.fill_null(pa.scalar(0).cast(cells.type)).to_numpy()
    if values.dtype.kind == "f":
        known = known & (np.abs(values) < 9e18)
    if not known.all():
        values = np.where(known, values, values[known.argmax()] if known.any() else 0)
    whole = values.dtype.kind != "f" or (values == np.round(values)).all()
    return values.astype(np.int64 if whole else np.float64, copy=False), known


def counted_times(values: NDArray, name: str, options: ReadOptions) -> tuple[pd.Index, tuple[str, ...]] | None:
    """The times that `values` count, and notes; or None if their digits spell dates."""
    unit = options.time_unit or _unit(values, name, options)
    if unit == "digits":
        return None
    if unit in PER_SECOND:
        return _epochs(values, PER_SECOND[unit], mixed=not options.time_unit), ()
    if unit == "year":
        # 1871.1 is October where every fraction is a month's number, and else a share of the year.
        years, hundredths = np.floor(values), np.round(values % 1 * 100, 6)
        months = hundredths - 1 if np.isin(hundredths, range(1, 13)).all() else np.floor(values % 1 * 12 + 0.07)
        return pd.DatetimeIndex(((years - 1970) * 12 + months).astype(np.int64).astype("M8[M]").astype("M8[us]")), ()
    if unit == "excel":
        require(np.abs(values).max() < 1e6, "The times are too large for days. Give another --time-unit.")
        # A day's fraction is seldom written to better than a second.
        seconds = (values - SPREADSHEET_1970) * 86_400
        whole = np.abs(seconds - np.round(seconds)).max() < 0.05 or np.diff(np.unique(seconds)).min(initial=9) > 5
        counts = np.round(seconds) * 1000 if whole else np.round(seconds * 1000)
        note = "The times were read as a spreadsheet's day numbers. --time-unit row takes them as row numbers."
        index = pd.DatetimeIndex(counts.astype(np.int64).astype("datetime64[ms]")).as_unit("us")
        return index, () if options.time_unit else (note,)
    require(
        values.dtype.kind == "i",
        f"The times in column {name!r}, such as {values[(values % 1 != 0).argmax()]}, are neither dates nor "
        "row numbers. Say what they count with --time-unit, or name the time column with --columns "
        "time=NAME.",
    )
    doubtful = name and not options.time_unit and 25_000 <= values.min() <= values.max() <= 50_000
    note = "The times were read as row numbers. --time-unit excel takes them as a spreadsheet's days."
    return pd.Index(values), (note,) if doubtful else ()


def _unit(values: NDArray, name: str, options: ReadOptions) -> str:
    least, most = float(values.min()), float(values.max())
    whole = values.dtype.kind == "i"
    if whole and _spell_dates(values, name):
        return "digits"
    size = max(-least, most)
    if size >= 1e8:
        return next((unit for unit, count in PER_SECOND.items() if size < 1e10 * count), "ns")
    counting = key(name) in COUNTING_TIMES or role_of(name)[0] == "counter"
    if 1700 <= least <= most <= 2200 and not (
        whole and counting and (name or least < 1800 or most > pd.Timestamp.now().year)
    ):
        return "year"
    if 10_000 <= least <= most <= 80_000:
        consecutive = len(np.unique(values)) == most - least + 1
        return "row" if whole and counting and (consecutive or not name) else "excel"
    return "digits" if whole and options.date_order and least >= 10_000 else "row"


def _spell_dates(values: NDArray[np.int64], name: str) -> bool:
    """Whether the numbers are yyyymmdd, perhaps with a time of day, or a date column's ddmmyyyy or yymmdd."""
    length = len(str(values.max()))
    if length in (5, 6, 7, 8) and key(name) not in COUNTING_TIMES and role_of(name)[0] == "time":
        return bool(values.max() > 80_000 or values.min() > 10**5)
    if length == 6:  # Row numbers would run on past December.
        return len(values) > 12 and are_months(values).mean() > 0.8
    if length not in (8, 10, 12, 14):
        return False
    day = values // 10 ** (length - 8)
    fits = (day >= 19_000_101) & (day <= 21_001_231) & (day // 100 % 100 <= 12) & (day % 100 <= 31)
    return bool(fits.mean() > 0.9)


def are_months(values: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Which numbers may be yyyymm."""
    return (values > 170_000) & (values < 210_100) & ((values - 1) % 100 < 12)


def as_digits(values: NDArray[np.int64], known: NDArray[np.bool_]) -> pa.ChunkedArray:
    """Numbers that spell dates as text, with the leading zeros that a spreadsheet drops."""
    if are_months(values).all():
        values = values * 100 + 1
    length = max(len(str(values.max())), 6)
    text = pa.array(values, mask=~known).cast(pa.string())
    return pa.chunked_array([pc.utf8_lpad(text, length + length % 2, "0")])


def cut_short(times: pd.Index) -> NDArray[np.bool_]:
    """Which epochs are 0 or have lost a digit, so that they alone lie in the early 1970s, or are a total."""
    if not isinstance(times, pd.DatetimeIndex) or times.tz is None:
        return np.zeros(len(times), bool)
    early = times < pd.Timestamp("1977", tz="UTC")
    lone = early.any() and times.min().year >= 1970 and 2 * early.sum() < len(times) and times[~early].min().year > 1990
    return (early & lone) | ((times > pd.Timestamp("2150", tz="UTC")) & (times[0].year < 2100))


def _epochs(values: NDArray, per_second: int, *, mixed: bool) -> pd.DatetimeIndex:
    scale = np.asarray(per_second)
    if mixed and per_second > 1 and 0 < values.min() < values.max() / 100:
        # Some archives went from seconds to milliseconds, or on to microseconds, within one file.
        own = 1000 ** np.clip(np.log10(values) // 3 - 3, 0, 3).astype(np.int64)
        scale = own if (np.abs(values / own - 2.5e9) <= 1.5e9).all() else scale
    require(np.abs(values / scale).max() < 9e9, "The times lie centuries away. Give another --time-unit.")
    require(
        len(values) < 4 or per_second == 1 or (values % (10_000 * per_second)).any(),
        f"The times, such as {values[0]:.5E}, have lost their last digits, as a spreadsheet rounds them. "
        "Use the file as it was exported.",
    )
    if values.dtype.kind == "f":
        counts = np.round(values * (10**6 / scale)).astype(np.int64) * 1000
    else:
        counts = values * (10**9 // scale)
    index = pd.DatetimeIndex(counts.view("datetime64[ns]"), tz="UTC")
    return index if (counts % 1000).any() else index.as_unit("us")


def packed_clock(column: Column) -> pa.ChunkedArray:
    """Times of day that are numbers, as text: hours, hhmm, hhmmss, hhmmssfff or a fraction of the day."""
    values, known = as_counted(column.cells)
    if values.dtype.kind == "f":
        seconds = np.round(values * 86_400).astype(np.int64)
        values, digits = seconds // 3600 * 10_000 + seconds // 60 % 60 * 100 + seconds % 60, 6
        known = known & (seconds <= 86_400)
    else:
        written = max(len(str(values.max())), *(len(cell) for cell in column.sample if cell.isdecimal()), 0)
        digits = next((count for count in (2, 4, 6) if written <= count), 9)
    text = pc.utf8_lpad(pa.array(values, mask=~known).cast(pa.string()), digits, "0")
    text = pc.utf8_rpad(text, 9, "0")
    return pa.chunked_array([pc.replace_substring_regex(text, r"^(..)(..)(..)(...)$", r"\1:\2:\3.\4")])
