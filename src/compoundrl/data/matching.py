"""The bar of the prices that each row of another table belongs to."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.core.errors import InputError, require
from compoundrl.data.prices import Prices, counted, spoken, stamps_of
from compoundrl.data.reading.tables.sheet import Pick
from compoundrl.data.reading.times.clock import DAY, are_dates, spans
from compoundrl.data.reading.times.timeline import Timeline

LONG_WEEKEND = 4 * DAY


def bars_of(line: Timeline, prices: Prices) -> tuple[Pick, Pick]:
    """The bars that have a row, and those rows."""
    sheet, time = line.sheet, line.time
    if not line.columns:
        require(
            len(time) == len(prices),
            f"{sheet.source} has no time column, and {counted(len(time), 'row')} for "
            f"{counted(len(prices), 'bar')}. Give it a column called time.",
        )
        return slice(None), slice(None)
    _check_comparable(line, prices)
    wanted, stamps = stamps_of(time), prices.stamps
    first = int(np.searchsorted(stamps, wanted[0]))
    if np.array_equal(wanted, stamps[first : first + len(wanted)]):
        return slice(first, first + len(wanted)), slice(None)
    # Of ticks that share a stamp, the first row belongs to the first tick, and so on.
    step = -1 if wanted[0] > wanted[-1] else 1
    repeat = pd.Series(wanted[::step]).groupby(wanted[::step], sort=False).cumcount().to_numpy()[::step]
    bars = np.searchsorted(stamps, wanted) + repeat
    strays = (bars >= len(stamps)) | (stamps.take(bars, mode="clip") != wanted)
    if not strays.any():
        return bars, slice(None)
    if are_dates(wanted) and are_dates(stamps):
        # A day on which the market was shut counts from the last close, if the next bar starts after it.
        starts, ends = spans(stamps)
        bars = np.searchsorted(stamps, wanted, "right") - 1
        follows = (bars + 1 == len(stamps)) | (wanted < starts.take(bars + 1, mode="clip"))
        strays &= ~((bars >= 0) & (repeat == 0) & follows & (wanted < ends[bars] + LONG_WEEKEND))
    if strays.any():
        raise _stray(line, prices, strays, repeat)
    order = np.argsort(wanted)
    latest = order[np.r_[np.diff(bars[order]) > 0, True]]
    return bars[latest], latest


def _check_comparable(line: Timeline, prices: Prices) -> None:
    source, time = line.sheet.source, line.time
    if isinstance(time, pd.DatetimeIndex) != prices.dated:
        raise InputError(
            f"{source} begins at {spoken(time[0])} and the prices at {spoken(prices.time[0])}: one has "
            "dates and the other row numbers. Stamp each position with the time of its bar."
        )
    if prices.dated and (time.tz is None) != (prices.time.tz is None):
        # Taking local times for UTC could place an order hours before it was decided. Dates are safe.
        require(
            (time == time.normalize()).all() and (prices.bar_seconds or 0) > 80_000,
            f"{source} has times such as {spoken(time[0])} and the prices such as {spoken(prices.time[0])}: "
            "only one has a time zone. Write the positions' times as the prices have them, with Z for UTC.",
        )


def _stray(line: Timeline, prices: Prices, strays: NDArray[np.bool_], repeat: NDArray[np.int64]) -> InputError:
    row = int(strays.argmax())
    place = f"{line.sheet.place(row)}: {spoken(line.time[row])}"
    if repeat[row] and stamps_of(line.time)[row] in prices.stamps:
        return InputError(f"{place} has a position already. Keep one row for each bar.")
    return InputError(
        f"{place} is not a bar of the prices, which run from {spoken(prices.time[0])} to "
        f"{spoken(prices.time[-1])} ({counted(int(strays.sum()), 'such row')}). Stamp each position with "
        "the bar at whose close it was decided, and give the same prices, --start, --end and --bar."
    )
