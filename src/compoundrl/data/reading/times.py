"""Which columns of a sheet hold its times, and which rows are data.

A time is a time stamp, text in any usual form, or one number such as an epoch, 20200131 or a row's.
"""

import datetime
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from compoundrl.core.errors import InputError, require
from compoundrl.data.prices import counted, stamps_of
from compoundrl.data.reading.clock import are_dates, as_dates, in_zone, is_place, offset_of, zone_in
from compoundrl.data.reading.numbers import is_numeric, normalised, rewritten
from compoundrl.data.reading.options import ReadOptions
from compoundrl.data.reading.sheet import Column, Notes, Sheet, is_clock, is_date, mostly, quoted
from compoundrl.data.reading.vocabulary import COUNTING_TIMES, KNOWN, MONTH_OF, PRICES, WORDS, folded, key, role_of

FOOTER = 10
"""The most rows of totals and the like that are dropped below a table."""
NUMBER = r"^\s*[^\d\s#]{0,4} ?\d[\d.,' \x{a0}]*(?:[eE][-+]?\d+)? ?[^\d\s]{0,4}\s*$"
Days: TypeAlias = NDArray[np.datetime64]
Parts: TypeAlias = dict[str, tuple[int, int, int]]
"""A date's year, month and day in each order that its spelling allows."""
PACKED = (r"((?:18|19|20)\d\d)(0\d|1[0-2])(\d\d)", r"(\d\d)(\d\d)(\d{4}|\d\d)")
LETTER_OF = {"0": "n", "00": "n", "000": "T", "0000": "Y", "q": "Q"}
ORDERS = ("dmy", "mdy", "ymd")
TAIWAN = 1911
"""The year before the first of the calendar in which 110/03/01 is a day of 2021."""
_FILLERS = set(map(folded, WORDS["date_fillers"]))
STAMP = (
    r"^(?P<date>.*?)(?:[ T_,-]+(?P<clock>\d\d?:\d\d(?::\d\d)?)(?:[.,:](?P<fraction>\d{0,9})\d*)?"
    r" ?(?P<half>(?i:[ap]\.? ?m\b\.?))? ?(?P<zone>.*))?$"
)
LOCAL_MIDNIGHT = r"00:00(:00)?(\.0+)? ?[-+](?!00)"
NO_TIME = np.iinfo(np.int64).min
COUNT = r"^-?\d{1,19}(?:[.,]\d{1,20})?(?:[eE]\+?\d\d?)?$"
PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
SPREADSHEET_1970 = 25_569


@dataclass(frozen=True)
class Timeline:
    """A sheet's rows of data with their times."""

    sheet: Sheet
    time: pd.Index
    columns: tuple[int, ...]
    """The columns that the times came from; none if they are the rows' numbers."""
    zone: str = ""
    """The zone that the header names, if the times have none."""
    ahead: np.timedelta64 | None = None
    """How far the zone of local midnights, which have become dates, is ahead of UTC."""

    @property
    def dated(self) -> bool:
        """Whether the times are no row numbers."""
        return isinstance(self.time, pd.DatetimeIndex)

    def kept(self, keep: NDArray[np.bool_], *notes: str) -> Self:
        """Only the rows marked in `keep`."""
        line = replace(self, sheet=self.sheet.noted(*notes))
        return line if keep.all() else replace(line, sheet=line.sheet.taken(np.flatnonzero(keep)), time=self.time[keep])

    def in_own_zone(self, dates: bool = True) -> Self:
        """With `zone` applied: in UTC, or as `dates` if they are local midnights."""
        time = in_zone(self.time, self.zone, self.sheet.source) if self.zone else self.time
        if not getattr(time, "tz", None):
            return self
        time, ahead = as_dates(time) if dates else (time.tz_convert("UTC"), None)
        return replace(self, time=time, zone="", ahead=ahead)


def read_timeline(sheet: Sheet, chosen: Mapping[str, int | None], options: ReadOptions) -> Timeline:
    """The times of `sheet`, without its blank rows, comments and footer. `chosen` names columns by role."""
    require(len(sheet), f"{sheet.source} has 0 whole rows of data, and at least 2 are needed. Export it again.")
    free = [index for index in range(len(sheet.columns)) if index not in chosen.values()]
    column = chosen["time"] if "time" in chosen else _time_column(sheet, free)
    parts = [] if "time" in chosen else _date_parts(sheet, free, column)
    if parts:
        sheet, column = _in_one(sheet, parts, "-"), parts[0]
    if column is None:
        note = "There is no time column, so the rows were numbered and taken as oldest first."
        sheet = sheet.noted(note) if "time" not in chosen else sheet
        return Timeline(sheet, pd.RangeIndex(len(sheet)), ())
    clock = chosen["clock"] if "clock" in chosen else _clock_column(sheet, free, column, parts)
    clocks = [] if clock is None else _clock_parts(sheet, clock)
    times = read_times(_in_one(sheet, clocks, ":") if clocks[1:] else sheet, column, clock, options)
    columns = (column, *parts[1:], *clocks)
    line = Timeline(sheet.noted(*times.notes), times.index, columns)
    if not times.known.all():
        _check_repeated_headers(sheet, times.known)
        line = line.kept(times.known, *_check_timeless(sheet, times.known, column, clock))
    if not line.dated or line.time.tz:
        return line.in_own_zone(options.dates)
    # A file's own --timezone goes before its header, and that before a --timezone for all files.
    header = zone_in(" ".join(sheet.columns[index].name for index in columns))
    line = replace(line, zone=options.zone if "=" in "".join(options.timezone) else header or options.zone)
    return line.in_own_zone(options.dates) if options.zone else line


def _in_one(sheet: Sheet, parts: list[int], mark: str) -> Sheet:
    """`sheet` with all `parts` of a date or a time of day in the first of their columns."""
    texts = [pc.utf8_lpad(sheet.columns[index].cells.cast(pa.string()), 2, "0") for index in parts]
    columns = list(sheet.columns)
    columns[parts[0]] = replace(columns[parts[0]], cells=pc.binary_join_element_wise(*texts, mark))
    return replace(sheet, columns=tuple(columns))


def _check_repeated_headers(sheet: Sheet, known: NDArray[np.bool_]) -> None:
    """Refuse a header among the data that puts the prices in other columns, as when two exports were pasted."""
    rest = sheet.taken(np.flatnonzero(~known & np.maximum.accumulate(known) & np.maximum.accumulate(known[::-1])[::-1]))
    roles = [role_of(column.name)[0] for column in sheet.columns]
    for index, (role, column) in enumerate(zip(roles, rest.columns, strict=True)):
        if role in PRICES and column.is_text:
            for name in column.cells.drop_null().unique().to_pylist():
                if role_of(name)[0] not in ("", role):
                    complaint = "begins a table with other columns. Give every table the same order of columns."
                    raise rest.refusal(pc.index(column.cells, name).as_py(), index, complaint)


def _check_timeless(sheet: Sheet, known: NDArray[np.bool_], column: int, clock: int | None) -> tuple[str, ...]:
    """Refuse a row with numbers and no time, unless it belongs to a footer. Gives the note on that."""
    rest = sheet.taken(np.flatnonzero(~known))
    numbered = np.zeros(len(rest), bool)
    for index, each in enumerate(rest.columns):
        if index not in (column, clock) and not is_counter(sheet.columns[index]):
            numbered |= pc.match_substring_regex(each.cells.cast(pa.string()), NUMBER).fill_null(False).to_numpy()
    comment = pc.match_substring_regex(rest.columns[0].cells.cast(pa.string()), r"^\s*(#( |$)|//)")
    rows = np.flatnonzero(~known)[numbered & ~comment.fill_null(False).to_numpy()]
    last = len(known) - 1 - known[::-1].argmax() if known.any() else len(known)
    cells, notes = sheet.columns[column].cells, []
    # Quote pages put the running day first or last, under its time of day alone.
    if known.any() and len(rows) and rows[0] in (0, last + 1) and is_clock(str(cells[rows[0]])):
        notes.append(f"{sheet.place(rows[0])} has a time of day and no date, as a running day has, and was left out.")
        rows = rows[1:]
    for count, row in enumerate(rows):
        label = str(cells[int(row)].as_py() or "").strip()
        if row < last or count >= FOOTER or label[:1].isdigit() or is_date(label):
            beside = "" if clock is None else f"with {quoted(sheet.columns[clock].cells[row].as_py() or '')} "
            complaint = f"{beside}is not a time in the form of the other rows."
            remedy = "remove the row, or see --date-order, --separator and --columns time=NAME."
            raise sheet.refusal(row, column, f"{complaint} Write it as 2020-01-31 or 2020-01-31 09:30, {remedy}")
    require(
        known.any(),
        f"{sheet.source}: column {sheet.title(column)} holds no times. Name the time column with --columns time=NAME.",
    )
    if len(rows):
        notes.append(f"{counted(len(rows), 'row')} of numbers without a time, below the table, left out.")
    return tuple(notes)


def is_dated(column: Column) -> bool:
    """Whether the column holds time stamps, or text that looks like dates."""
    return pa.types.is_timestamp(column.cells.type) or (column.is_text and mostly(is_date, column.sample))


def is_counter(column: Column) -> bool:
    """Whether the column only numbers the rows."""
    if column.name and role_of(column.name)[0] != "counter":
        return False
    steps = _steps(column)
    in_order = (steps > 0).all() or (steps < 0).all() or _is_large(column)
    return bool(_is_whole(column) and in_order and (column.name or (len(steps) and (abs(steps) == 1).all())))


def is_calendar(column: Column) -> bool:
    """Whether numbers count time, as epochs and weekdays do, and are not the prices of a ticker such as DAY or T."""
    steps = np.unique(_steps(column), return_counts=True)[1]
    return _is_whole(column) and (_is_large(column) or 2 * steps.max(initial=0) >= steps.sum() or _is_ordered(column))


def _is_whole(column: Column) -> bool:
    numbers = [cell for cell in column.sample if is_count(cell)]
    return bool(numbers) and all(float(cell.replace(",", ".")).is_integer() for cell in numbers)


def _steps(column: Column) -> np.ndarray:
    """The changes between the first numbers."""
    first = (str(cell).strip() for cell in column.cells[:30].to_pylist())
    return np.diff([float(cell.replace(",", ".")) for cell in first if is_count(cell)])


def _is_ordered(column: Column) -> bool:
    steps = _steps(column)
    return bool((steps >= 0).all() or (steps <= 0).all())


def _is_large(column: Column) -> bool:
    """Whether the column holds numbers as large as an epoch or 20200131, and not those of a time of day."""
    return mostly(lambda cell: is_count(cell) and abs(float(cell.replace(",", "."))) > 1e7, column.sample)


def _time_column(sheet: Sheet, free: list[int]) -> int | None:
    """The column of dates, of time stamps or of row numbers, among the `free` ones."""
    columns = sheet.columns
    named = [index for index in sheet.named("time") if index in free and columns[index].sample]
    # Beside dates, a column called time may hold hhmmssfff.
    short = [i for i in named if len(named) > 1 and max(map(len, columns[i].sample)) <= 9]
    clocks = [i for i in short if key(columns[i].name) == "time"]
    if stamps := [i for i in named if is_dated(columns[i]) or (_is_large(columns[i]) and i not in clocks)]:
        # Beside a column of dates, one of full time stamps tells more rows apart.
        distinct = {index: len(set(columns[index].sample)) for index in stamps}
        return next(index for index in stamps if 2 * distinct[index] > max(distinct.values()))
    unnamed = next((index for index in free if is_dated(columns[index])), None)
    return _counting_column(sheet, free, named) if unnamed is None else unnamed


def _counting_column(sheet: Sheet, free: list[int], named: list[int]) -> int | None:
    """The times of a sheet without dates: a column named for them, or the first if it counts."""
    columns = sheet.columns
    if named := [i for i in named if i == 0 or _is_ordered(columns[i]) or is_calendar(columns[i])]:
        return min(named)
    first = columns[0]
    if 0 in free and key(first.name) == "month":
        return 0
    if 0 in free and len(columns) > 1 and (is_counter(first) or (not first.name and is_numeric(first))):
        counts = is_counter(first) and first.sample[0] in ("0", "1")
        return 0 if sheet.has_header or counts or _is_large(first) or _runs_like_times(first) else None
    for index in free:
        cells = columns[index].sample
        timelike = mostly(lambda cell: sum(map(str.isdigit, cell)) >= 4, cells)
        varied = 2 * len(set(cells)) > len(cells)
        if timelike and (_runs_like_times(columns[index]) or (varied and not is_numeric(columns[index]))):
            return index
    return None


def _runs_like_times(column: Column) -> bool:
    cells = column.sample
    if not all(map(str.isdecimal, cells)):
        return False
    dates = all(re.fullmatch(r"(18|19|20)\d\d(0[1-9]|1[0-2])([0-3]\d+)?", cell) for cell in cells)
    return dates or (_is_large(column) and len(cells) > 2 and cells in (sorted(cells), sorted(cells, reverse=True)))


def _date_parts(sheet: Sheet, free: list[int], column: int | None) -> list[int]:
    """The columns of year, month and perhaps day, in a sheet that has no other dates."""
    if column is not None and (is_dated(sheet.columns[column]) or _is_large(sheet.columns[column])):
        return []
    found = {role_of(sheet.columns[index].name)[0]: index for index in free}
    day = [index for index in free if key(sheet.columns[index].name) in WORDS["days"]]
    if found.get("year") and not _is_whole(sheet.columns[found["year"]]):
        return []  # a ticker
    if "year" in found and "month" in found:
        return [found["year"], found["month"], *day[:1]]
    return [found["year"]] if "year" in found and column is None else []


def _clock_column(sheet: Sheet, free: list[int], column: int, parts: list[int]) -> int | None:
    """The column with the time of day, if `column` has dates alone."""
    for index in free:
        other = sheet.columns[index]
        named = role_of(other.name)[0] == "time" or key(other.name) == "hour"
        beside = index == column + 1 and not other.name
        if index == column or index in parts or not (named or beside) or is_dated(other):
            continue
        cells = other.sample
        days = sheet.columns[column].sample
        # Numbers are a time of day only where dates need one, or where it is one hour throughout. ORA is a ticker too.
        is_needed = len(set(days)) < 0.8 * len(days) or len(days) == 1
        is_steady = len(set(cells)) <= 2 and all(re.fullmatch(r"\d{4,9}", cell) for cell in cells)
        packed = named and key(other.name) in WORDS["clocks"] and mostly(is_count, cells) and (is_needed or is_steady)
        packed = packed and (_is_whole(other) or all(cell[0] == "0" for cell in cells))
        padded = beside and all(re.fullmatch(r"[0-2]\d([0-5]\d){1,2}", cell) for cell in cells)
        intraday = any(cell[0] == "0" for cell in cells) or is_needed
        if mostly(is_clock, cells) or packed or (cells and padded and intraday):
            return index if _has_no_clock(sheet.columns[column]) else None
    return None


def _clock_parts(sheet: Sheet, clock: int) -> list[int]:
    """The column `clock`, and those of minutes and seconds if they follow it."""
    names = [key(column.name) for column in sheet.columns[clock : clock + 3]]
    return [clock + place for place, name in enumerate(names) if not place or name == ("minute", "second")[place - 1]]


def _has_no_clock(column: Column) -> bool:
    def is_day(cell: str) -> bool:
        return len(cell) <= 8 if cell.isdecimal() else ":" not in cell or cell.endswith(("00:00:00", " 0:00"))

    return all(is_day(cell.removesuffix(".0")) for cell in column.sample if is_date(cell) or is_count(cell))


class UnsettledOrderError(InputError):
    """The dates can be read with the day or the month first."""


@dataclass(frozen=True)
class Times:
    """Each row's time."""

    index: pd.Index
    """A DatetimeIndex, or row numbers."""
    known: NDArray[np.bool_]
    """False where the cell holds no time."""
    notes: Notes = ()


def read_times(sheet: Sheet, column: int, clock: int | None, options: ReadOptions) -> Times:
    """The times in `column`, with the time of day from the column `clock` if there is one."""
    source = sheet.columns[column]
    cells = source.cells
    if not pa.types.is_timestamp(cells.type) and (not source.is_text or mostly(is_count, source.sample)):
        values, known = _as_counted(cells)
        if counted := _counted_times(values, source.name, options):
            index, notes = counted
            known = known & ~_cut_short(index)
            if clock is None or not isinstance(index, pd.DatetimeIndex):
                return Times(index, known, notes)
            cells = pa.chunked_array([pa.array(index, mask=~known)])
        else:
            cells = _as_digits(values, known)
    if clock is not None:
        cells = _joined(cells, sheet.columns[clock])
    stamps = cells if pa.types.is_timestamp(cells.type) else iso_times(cells)
    return _from_text(cells, sheet, column, options) if stamps is None else _from_stamps(stamps)


def iso_times(cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """`cells` as time stamps, if all are ISO 8601. Arrow would drop the offsets that make midnights local."""
    if all(re.search(LOCAL_MIDNIGHT, str(cells[row])) for row in (0, len(cells) // 2, -1)):
        return None
    for kind in (pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC")):
        with suppress(pa.ArrowInvalid):
            cells[:1].cast(kind)  # A cast that fails is slow to say so.
            return cells.cast(kind)
    return None


def _from_stamps(cells: pa.ChunkedArray) -> Times:
    index = pd.DatetimeIndex(cells.to_numpy(), copy=False)
    known = index.asi8 != NO_TIME
    if index.unit != "us" and not (index.unit == "ns" and (index.asi8[known] % 1000).any()):
        index = index.as_unit("us")
    zone = cells.type.tz
    return Times(index.view(pd.DatetimeTZDtype(index.unit, "UTC")).tz_convert(zone) if zone else index, known)


def _joined(days: pa.ChunkedArray, clock: Column) -> pa.ChunkedArray:
    """Dates and times of day as one text. A row with no time of day has no time."""
    if pa.types.is_timestamp(days.type):
        days = days.cast(pa.date32(), safe=False)
    days = pc.replace_substring_regex(days.cast(pa.string()), r"[ T]0?0:00(?::00)?$", "")
    clocks = _packed_clock(clock) if mostly(is_count, clock.sample) else clock.cells.cast(pa.string())
    clocks = pc.replace_substring_regex(normalised(clocks), r"^1899-12-3\d[T ]", "")
    clocks = pc.if_else(pc.match_substring_regex(clocks, r"\d"), clocks, "unknown").fill_null("unknown")
    return pc.binary_join_element_wise(normalised(days).fill_null(""), clocks, " ")


def _each_distinct(cells: pa.Array, parse: Callable[[str], int]) -> NDArray[np.int64]:
    coded = cells.dictionary_encode()
    return np.array([parse(text) for text in coded.dictionary.to_pylist()], np.int64)[coded.indices.to_numpy()]


def _from_text(cells: pa.ChunkedArray, sheet: Sheet, column: int, options: ReadOptions) -> Times:
    parts = pc.extract_regex(rewritten(normalised(cells).fill_null(""), "time"), STAMP).combine_chunks()
    date, clock, fraction, half, zone = (part.fill_null("") for part in parts.flatten())
    days, notes = _days(date, sheet, column, options, intraday=len(clock.unique()) > 3)
    seconds = _each_distinct(pc.binary_join_element_wise(clock, half, pa.scalar(" ", clock.type)), _seconds)
    known = ~np.isnat(days) & (seconds != NO_TIME)
    nanoseconds = pc.utf8_rpad(fraction, 9, "0").cast(pa.int64()).to_numpy()
    unit, scale = ("ns", 1) if (nanoseconds % 1000).any() else ("us", 1000)
    known &= (np.abs(days.astype(np.int64)) < 100_000) | (unit == "us")
    ticks = (days.astype(np.int64) * 86_400 + seconds) * (10**9 // scale) + nanoseconds // scale
    index = pd.DatetimeIndex(np.where(known, ticks, NO_TIME).view(f"datetime64[{unit}]"))
    return Times(_zoned(index, zone, sheet, column, options), known, notes)


def _days(texts: pa.Array, sheet: Sheet, column: int, options: ReadOptions, intraday: bool) -> tuple[Days, Notes]:
    coded = texts.dictionary_encode()
    codes = coded.indices.to_numpy()
    distinct = coded.dictionary.to_pylist()
    found = _readings(distinct, options.date_order)
    if len(found) == 1:
        (days,) = found.values()
        if (swapped := _first_swapped(distinct, days)) is not None:
            raise sheet.refusal(
                int((codes == swapped).argmax()),
                column,
                "seems to have day and month swapped by a spreadsheet, which took only the days up to 12 for dates "
                "and left the others as text. Use the file as it was exported.",
            )
        return days[codes], ()
    if order := _likeliest(found, intraday):
        note = f"The dates were read in the order {order}, in which they run evenly. --date-order sets it."
        return found[order][codes], (note,) if {"dmy", "mdy"} <= found.keys() else ()
    if found.keys() == {"dmy", "ymd"} and pc.any(pc.match_substring_regex(texts, r"\d\W?\pL{3}")).as_py():
        return found["dmy"][codes], ()  # Nobody means 2013 by 13-Jan-20.
    first, second, *_ = found.values()
    row = int((first.view(np.int64) != second.view(np.int64))[codes].argmax())
    shown = " and ".join(
        f"{'no date' if np.isnat(days[codes[row]]) else days[codes[row]]} with --date-order {order}"
        for order, days in found.items()
    )
    refusal = sheet.refusal(row, column, f"is {shown}, and nothing in the file settles which. Give one of them.")
    raise UnsettledOrderError(str(refusal))


def _seconds(clock: str) -> int:
    """Seconds since midnight in `hh:mm:ss pm`."""
    digits, _, half = clock.lower().partition(" ")
    hour, minute, second = [*map(int, digits.split(":") if digits else ()), 0, 0, 0][:3]
    if half and hour <= 12:
        hour = hour % 12 + 12 * half.startswith("p")
    seconds = 3600 * hour + 60 * minute + second
    return seconds if minute < 60 and second < 60 and seconds <= 86_400 else NO_TIME


def _zoned(index: pd.DatetimeIndex, zones: pa.Array, sheet: Sheet, column: int, options: ReadOptions) -> Any:
    """`index` with a zone, if its rows name theirs."""
    known = ~index.isna()
    named = zones.filter(known).unique().to_pylist()
    if not any(named):
        return index
    offsets = _each_distinct(zones, lambda zone: NO_TIME if (offset := offset_of(zone)) is None else offset)
    unknown = known & (offsets == NO_TIME)
    if not unknown.any() and options.dates and are_dates(stamps_of(index[known])):
        return index.tz_localize(int(offsets[known].max() or offsets[known].min()))
    if not unknown.any():
        return (index - np.where(known, offsets, 0).astype("timedelta64[s]")).tz_localize("UTC")
    if len(named) == 1 and is_place(named[0]):
        return in_zone(index, named[0], sheet.source)
    if options.zone and all(zone.isalpha() for zone in named):
        return index
    raise sheet.refusal(
        int(unknown.argmax()),
        column,
        "has no time zone that is known, though the column has zones. Give every row an offset such as "
        "-05:00, or name the zone of all rows with --timezone.",
    )


def _readings(texts: Sequence[str], order: str | None) -> dict[str, Days]:
    """The dates of `texts` in each order that makes dates of the most of them. NaT is no date."""
    parts = [_parts(text) for text in texts]
    # Jan-05 is a month of 2005, unless Jan-06 follows it.
    if len(months := [part["my"][1] for part in parts if "my" in part]) > 2 and np.mean(np.diff(months) == 0) > 0.5:
        parts = [part if part.get("my", (100,))[0] >= 100 else {} for part in parts]
    in_doubt = {each for part in parts if len(part) > 1 for each in part}
    if order not in in_doubt:
        order = None if in_doubt else "ymd"
    found = {each: _in_order(parts, each) for each in ([order] if order else ORDERS)}
    fewest = min(np.isnat(days).sum() for days in found.values())
    distinct: dict[bytes, str] = {}
    for each, days in found.items():
        if np.isnat(days).sum() == fewest:
            distinct.setdefault(days.tobytes(), each)
    return {each: found[each] for each in distinct.values()}


def _likeliest(found: dict[str, Days], intraday: bool) -> str | None:
    """The one order in which the dates, as they first appear, run like a market's."""
    steps = {order: np.diff(days[~np.isnat(days)]).astype(int) for order, days in found.items()}
    gaps = {order: np.diff(np.unique(days[~np.isnat(days)])).astype(int) for order, days in found.items()}
    count = min(map(len, gaps.values()))

    def ordered(order: str) -> bool:
        return bool((steps[order] >= 0).all() or (steps[order] <= 0).all())

    def steady(order: str) -> bool:
        return bool(gaps[order].max() <= 10 * gaps[order].min())

    tests: list[tuple[bool, Callable[[str], bool]]] = [
        (intraday and count >= 1, lambda order: bool(gaps[order].max() <= 5)),
        (count >= 5, lambda order: ordered(order) and steady(order)),
        (count >= 20, ordered),
        (count >= 20, steady),
    ]
    for applies, test in tests:
        if applies and (passing := [order for order in found if test(order)]):
            return passing[0] if len(passing) == 1 else None
    return None


def _first_swapped(texts: Sequence[str], days: Days) -> int | None:
    """The first date out of place, if just the days up to 12 are in ISO form and the rows are out of order.

    A spreadsheet leaves that behind when it opens a file that has day and month the other way round.
    """
    dated = np.flatnonzero(~np.isnat(days))
    days = days[dated]
    months = days.astype("datetime64[M]")
    day, month = (days - months).astype(int) + 1, months.astype(int) % 12 + 1
    converted = np.array([re.match(r"\d{4}-", text) is not None for text in texts])[dated]
    steps = np.diff(days).astype(int)
    if converted.all() or (converted != (day <= 12)).any() or (steps >= 0).all() or (steps <= 0).all():
        return None
    return next(map(int, dated[converted & (day != month)]), None)


def _parts(text: str) -> Parts:
    words = [word for word in re.findall(r"[0-9]+|[^\W\d_]+", folded(text[:99])) if word not in _FILLERS]
    if len(words) == 1:
        words = next((list(found.groups()) for form in PACKED if (found := re.fullmatch(form, words[0]))), words)
    shape = "".join("M" if word in MONTH_OF else LETTER_OF.get(re.sub("[0-9]", "0", word), "?") for word in words)
    parts = {}
    for order in KNOWN["date_shapes"].get(shape, "").split() if ":" not in text else ():
        number = {
            letter: MONTH_OF.get(word) or int(word) for letter, word in zip(order, words, strict=True) if word != "q"
        }
        year = number["y"] + TAIWAN if "T" in shape and 70 < number["y"] < 150 else number["y"]
        parts[order] = year, number.get("m", 3 * number.get("q", 0) - 2), number.get("d", 1)
    return parts


def _in_order(parts: Sequence[Parts], order: str) -> Days:
    year, month, day = np.array([part.get(order) or next(iter(part.values()), (0, 0, 0)) for part in parts]).T
    year = _with_century(year, (year < 100) & (month > 0))
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    valid = (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months) & (year >= 1000)
    return np.where(valid, days, np.datetime64("NaT", "D"))


def _with_century(year: NDArray[np.int64], short: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Two-digit years as the shortest span that holds them all, and that has begun by now."""
    if not short.any():
        return year
    seen = np.unique(year[short])
    first = seen[np.diff(seen, prepend=seen[-1] - 100).argmax()]
    now = datetime.date.today().year
    return np.where(short, now - (now - first) % 100 + (year - first) % 100, year)


def is_count(cell: str) -> bool:
    """Whether the cell is one plain number."""
    return bool(re.match(COUNT, cell, re.ASCII))


def _as_counted(cells: pa.ChunkedArray) -> tuple[NDArray, NDArray[np.bool_]]:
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


def _counted_times(values: NDArray, name: str, options: ReadOptions) -> tuple[pd.Index, tuple[str, ...]] | None:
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
        return len(values) > 12 and _are_months(values).mean() > 0.8
    if length not in (8, 10, 12, 14):
        return False
    day = values // 10 ** (length - 8)
    fits = (day >= 19_000_101) & (day <= 21_001_231) & (day // 100 % 100 <= 12) & (day % 100 <= 31)
    return bool(fits.mean() > 0.9)


def _are_months(values: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Which numbers may be yyyymm."""
    return (values > 170_000) & (values < 210_100) & ((values - 1) % 100 < 12)


def _as_digits(values: NDArray[np.int64], known: NDArray[np.bool_]) -> pa.ChunkedArray:
    """Numbers that spell dates as text, with the leading zeros that a spreadsheet drops."""
    if _are_months(values).all():
        values = values * 100 + 1
    length = max(len(str(values.max())), 6)
    text = pa.array(values, mask=~known).cast(pa.string())
    return pa.chunked_array([pc.utf8_lpad(text, length + length % 2, "0")])


def _cut_short(times: pd.Index) -> NDArray[np.bool_]:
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


def _packed_clock(column: Column) -> pa.ChunkedArray:
    """Times of day that are numbers, as text: hours, hhmm, hhmmss, hhmmssfff or a fraction of the day."""
    values, known = _as_counted(column.cells)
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
