"""A column as times: time stamps, text in any usual form, epochs, or row numbers."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from compoundrl.data.prices import stamps_of
from compoundrl.data.reading.options import ReadOptions
from compoundrl.data.reading.tables.cells import mostly
from compoundrl.data.reading.tables.numbers import normalised, rewritten
from compoundrl.data.reading.tables.sheet import Column, Notes, Sheet
from compoundrl.data.reading.times import dates
from compoundrl.data.reading.times.clock import are_dates
from compoundrl.data.reading.times.counts import as_counted, as_digits, counted_times, cut_short, is_count, packed_clock
from compoundrl.data.reading.times.zones import in_zone, is_place, offset_of

STAMP = (
    r"^(?P<date>.*?)(?:[ T_,-]+(?P<clock>\d\d?:\d\d(?::\d\d)?)(?:[.,:](?P<fraction>\d{0,9})\d*)?"
    r" ?(?P<half>(?i:[ap]\.? ?m\b\.?))? ?(?P<zone>.*))?$"
)
LOCAL_MIDNIGHT = r"00:00(:00)?(\.0+)? ?[-+](?!00)"
NO_TIME = np.iinfo(np.int64).min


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
        values, known = as_counted(cells)
        if counted := counted_times(values, source.name, options):
            index, notes = counted
            known = known & ~cut_short(index)
            if clock is None or not isinstance(index, pd.DatetimeIndex):
                return Times(index, known, notes)
            cells = pa.chunked_array([pa.array(index, mask=~known)])
        else:
            cells = as_digits(values, known)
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
    clocks = packed_clock(clock) if mostly(is_count, clock.sample) else clock.cells.cast(pa.string())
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


def _days(texts: pa.Array, sheet: Sheet, column: int, options: ReadOptions, intraday: bool) -> tuple[dates.Days, Notes]:
    coded = texts.dictionary_encode()
    codes = coded.indices.to_numpy()
    distinct = coded.dictionary.to_pylist()
    found = dates.readings(distinct, options.date_order)
    if len(found) == 1:
        (days,) = found.values()
        if (swapped := dates.first_swapped(distinct, days)) is not None:
            raise sheet.refusal(
                int((codes == swapped).argmax()),
                column,
                "seems to have day and month swapped by a spreadsheet, which took only the days up to 12 for dates "
                "and left the others as text. Use the file as it was exported.",
            )
        return days[codes], ()
    if order := dates.likeliest(found, intraday):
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
    raise dates.UnsettledOrderError(str(refusal))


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
