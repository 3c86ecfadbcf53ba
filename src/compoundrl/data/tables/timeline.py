"""Which columns of a sheet hold its times, and which of its rows are data."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from compoundrl.core.errors import InputError, require
from compoundrl.data.options import ReadOptions
from compoundrl.data.prices import counted
from compoundrl.data.tables.cells import is_clock, is_date, mostly
from compoundrl.data.tables.counted import is_count
from compoundrl.data.tables.numbers import is_numeric
from compoundrl.data.tables.sheet import Column, Sheet, quoted
from compoundrl.data.tables.times import read_times
from compoundrl.data.vocabulary import CLOCK_NAMES, DAY_NAMES, key, role_of

FOOTER = 10
"""The most rows of totals and the like that are dropped below a table."""
NUMBER = r"^\s*[^\d\s#]{0,4} ?\d[\d.,' \x{a0}]*(?:[eE][-+]?\d+)? ?[^\d\s]{0,4}\s*$"


@dataclass(frozen=True)
class Timeline:
    """A sheet's rows of data with their times."""

    sheet: Sheet
    time: pd.Index
    columns: tuple[int, ...]
    """The columns that the times came from; none if they are the rows' numbers."""


def read_timeline(sheet: Sheet, chosen: Mapping[str, int | None], options: ReadOptions) -> Timeline:
    """The times of `sheet`, without its blank rows, comments and footer. `chosen` names columns by role."""
    require(len(sheet), f"{sheet.source} has 0 whole rows of data, and at least 2 are needed. Export it again.")
    free = [index for index in range(len(sheet.columns)) if index not in chosen.values()]
    column = chosen["time"] if "time" in chosen else _time_column(sheet, free)
    parts = [] if "time" in chosen else _date_parts(sheet, free, column)
    if parts:
        sheet, column = _with_date(sheet, parts), parts[0]
    if column is None:
        note = "There is no time column, so the rows were numbered and taken as oldest first."
        sheet = _noted(sheet, note) if "time" not in chosen else sheet
        return Timeline(sheet, pd.RangeIndex(len(sheet)), ())
    clock = chosen["clock"] if "clock" in chosen else _clock_column(sheet, free, column, parts)
    times = read_times(sheet, column, clock, options)
    columns = (column, *parts[1:], *(() if clock is None else (clock,)))
    sheet = _noted(sheet, *times.notes)
    if times.known.all():
        return Timeline(sheet, times.index, columns)
    sheet = _noted(sheet, *_check_timeless(sheet, times.known, column, clock))
    return Timeline(sheet.kept(times.known), times.index[times.known], columns)


def is_dated(column: Column) -> bool:
    """Whether the column holds time stamps, or text that looks like dates."""
    return pa.types.is_timestamp(column.cells.type) or (column.is_text and mostly(is_date, column.sample))


def is_counter(column: Column) -> bool:
    """Whether the column only numbers the rows."""
    if column.name and role_of(column.name)[0] != "counter":
        return False
    cells = column.sample
    numbers = [float(cell) for cell in cells if is_count(cell) and "," not in cell]
    whole = bool(numbers) and all(number.is_integer() for number in numbers)
    return whole and len(set(numbers)) == len(numbers) and (bool(column.name) or _counts_on(column))


def _counts_on(column: Column) -> bool:
    first = [str(cell).strip() for cell in column.cells[:12].to_pylist()]
    steps = np.diff([float(cell) for cell in first if is_count(cell) and "," not in cell])
    return bool(len(steps) and ((steps == 1).all() or (steps == -1).all()))


def _noted(sheet: Sheet, *notes: str) -> Sheet:
    return replace(sheet, notes=sheet.notes + notes)


def _is_large(column: Column) -> bool:
    """Whether the column holds numbers as large as an epoch or 20200131, and not those of a time of day."""
    return mostly(lambda cell: is_count(cell) and abs(float(cell.replace(",", "."))) > 1e7, column.sample)


def _time_column(sheet: Sheet, free: list[int]) -> int | None:
    columns = sheet.columns
    named = sorted(
        (index for index in free if role_of(columns[index].name)[0] == "time" and columns[index].sample),
        key=lambda index: role_of(columns[index].name)[1],
    )
    dated = [index for index in named if is_dated(columns[index])]
    stamps = [
        index
        for index in named
        if index in dated or (_is_large(columns[index]) and not _is_packed_clock(sheet, named, index))
    ]
    if len(stamps) > 1:
        # Beside a column of dates, one of full time stamps tells more rows apart.
        distinct = {index: len(set(columns[index].sample)) for index in stamps}
        return next(index for index in stamps if 2 * distinct[index] > max(distinct.values()))
    if stamps:
        return stamps[0]
    if unnamed := next(([index] for index in free if is_dated(columns[index])), None):
        return unnamed[0]
    return _counting_column(sheet, free, named)


def _is_packed_clock(sheet: Sheet, named: list[int], index: int) -> bool:
    """Whether a column called time holds hhmmssfff beside a column of dates."""
    short = all(len(cell) <= 9 for cell in sheet.columns[index].sample)
    return short and len(named) > 1 and key(sheet.columns[index].name) == "time"


def _counting_column(sheet: Sheet, free: list[int], named: list[int]) -> int | None:
    """The times of a sheet without dates: a column named for them, or the first if it counts."""
    columns = sheet.columns
    # T and DAY are tickers too, and prices are not whole numbers for long.
    named = [
        index
        for index in named
        if index == 0 or len(columns[index].name) > 3 or not any("." in cell for cell in columns[index].sample)
    ]
    if named:
        return min(named)
    first = columns[0]
    if 0 in free and len(columns) > 1 and (is_counter(first) or (not first.name and is_numeric(first))):
        counts = is_counter(first) and first.sample[0] in ("0", "1")
        return 0 if sheet.has_header or counts or _is_large(first) else None
    for index in free:
        cells = columns[index].sample
        timelike = mostly(lambda cell: sum(map(str.isdigit, cell)) >= 4, cells)
        varied = 2 * len(set(cells)) > len(cells)
        if timelike and (_runs_like_times(columns[index]) or (varied and not is_numeric(columns[index]))):
            return index
    return None


def _runs_like_times(column: Column) -> bool:
    cells = column.sample
    if not _is_large(column) or not all(map(str.isdecimal, cells)):
        return False
    days = all(re.match(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d", cell) for cell in cells)
    return days or (len(cells) > 2 and cells in (sorted(cells), sorted(cells, reverse=True)))


def _date_parts(sheet: Sheet, free: list[int], column: int | None) -> list[int]:
    """The columns of year, month and perhaps day, in a sheet that has no other dates."""
    if column is not None and (is_dated(sheet.columns[column]) or _is_large(sheet.columns[column])):
        return []
    found = {role_of(sheet.columns[index].name)[0]: index for index in free}
    day = [index for index in free if key(sheet.columns[index].name) in DAY_NAMES]
    if "year" in found and "month" in found:
        return [found["year"], found["month"], *day[:1]]
    return [found["year"]] if "year" in found and column is None else []


def _with_date(sheet: Sheet, parts: list[int]) -> Sheet:
    texts = [sheet.columns[index].cells.cast(pa.string()) for index in parts]
    columns = list(sheet.columns)
    columns[parts[0]] = replace(columns[parts[0]], cells=pc.binary_join_element_wise(*texts, "-"))
    return replace(sheet, columns=tuple(columns))


def _clock_column(sheet: Sheet, free: list[int], column: int, parts: list[int]) -> int | None:
    """The column with the time of day, if `column` has dates alone."""
    for index in free:
        other = sheet.columns[index]
        named = role_of(other.name)[0] == "time" or key(other.name) == "hour"
        beside = index == column + 1 and not other.name
        if index == column or index in parts or not (named or beside) or is_dated(other):
            continue
        cells = other.sample
        packed = named and key(other.name) in CLOCK_NAMES and mostly(is_count, cells)
        padded = beside and all(re.fullmatch(r"[0-2]\d([0-5]\d){1,2}", cell) for cell in cells)
        days = sheet.columns[column].sample
        intraday = any(cell[0] == "0" for cell in cells) or 2 * len(set(days)) < len(days)
        if mostly(is_clock, cells) or packed or (cells and padded and intraday):
            return index if _has_no_clock(sheet.columns[column]) else None
    return None


def _has_no_clock(column: Column) -> bool:
    def is_day(cell: str) -> bool:
        return len(cell) <= 8 if cell.isdecimal() else ":" not in cell or cell.endswith(("00:00:00", " 0:00"))

    return all(is_day(cell.removesuffix(".0")) for cell in column.sample if is_date(cell) or is_count(cell))


def _check_timeless(sheet: Sheet, known: NDArray[np.bool_], column: int, clock: int | None) -> tuple[str, ...]:
    """Refuse a row with numbers and no time, unless it belongs to a footer. Gives the note on that."""
    rest = sheet.kept(~known)
    numbered = np.zeros(len(rest), bool)
    for index, each in enumerate(rest.columns):
        if index not in (column, clock) and not is_counter(sheet.columns[index]):
            numbered |= pc.match_substring_regex(each.cells.cast(pa.string()), NUMBER).fill_null(False).to_numpy()
    comment = pc.match_substring_regex(rest.columns[0].cells.cast(pa.string()), r"^\s*(#( |$)|//)")
    rows = np.flatnonzero(~known)[numbered & ~comment.fill_null(False).to_numpy()]
    last = len(known) - 1 - known[::-1].argmax() if known.any() else len(known)
    for count, row in enumerate(rows):
        label = str(sheet.columns[column].cells[int(row)].as_py() or "").strip()
        if row < last or count >= FOOTER or label[:1].isdigit() or is_date(label):
            raise _not_a_time(sheet, int(row), column, clock)
    require(
        known.any(),
        f"{sheet.source}: column {sheet.title(column)} holds no times. Name the time column with --columns time=NAME.",
    )
    return (f"{counted(len(rows), 'row')} of numbers without a time, below the table, left out.",) if len(rows) else ()


def _not_a_time(sheet: Sheet, row: int, column: int, clock: int | None) -> InputError:
    beside = "" if clock is None else f"with {quoted(sheet.columns[clock].cells[row].as_py() or '')} "
    return sheet.refusal(
        row,
        column,
        f"{beside}is not a time in the form of the other rows. Write it as 2020-01-31 or 2020-01-31 09:30, "
        "remove the row, or see --date-order and --columns time=NAME.",
    )
