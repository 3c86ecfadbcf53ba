"""Ticks or short bars as longer bars."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.core.errors import require
from compoundrl.data.prices import Prices, Table
from compoundrl.data.reading.times.clock import next_row

SECONDS = {"ms": 0.001, "s sec second": 1, "m min minute": 60, "h hr hour": 3600, "d day": 86_400}
SECONDS |= {"w wk week": 7 * 86_400}
MONTHS = {"mo month": 1, "q quarter": 3, "y year": 12}
MONDAY = np.datetime64("1970-01-05")


def resampled(prices: Prices, bar: str) -> Prices:
    """One asset's prices in bars of length `bar`.

    A bar is stamped with its start, and holds the rows until just before the next bar's start. Its open is
    its first price, so an order decided at one bar's close fills after everything that the bar has shown.
    """
    require(prices.dated, "--bar needs times, but these are row numbers. Give a file with dates, or leave it out.")
    starts = _bar_starts(prices.stamps, bar)
    first = np.flatnonzero(np.r_[True, starts[1:] != starts[:-1]])
    close = prices.close
    opens = close if prices.open is None else np.where(np.isnan(prices.open), close, prices.open)
    high, low = (close if table is None else table for table in (prices.high, prices.low))
    time = pd.DatetimeIndex(starts[first].astype("datetime64[us]"), tz=prices.time.tz)
    note = f"Resampled to bars of {bar}, each stamped with its start. A span without a row has no bar."
    return replace(
        prices.noted(note),
        time=time,
        open=opens[first],
        high=np.fmax.reduceat(np.fmax(high, np.maximum(opens, close)), first),
        low=np.fmin.reduceat(np.fmin(low, np.minimum(opens, close)), first),
        close=_last(close, first),
        volume=None if prices.volume is None else _sum(np.where(prices.volume >= 0, prices.volume, np.nan), first),
        # Orders fill at the open, so that is the spread that they pay.
        spread=None if prices.spread is None else prices.spread[first],
        rolls=None if prices.rolls is None else _sum(prices.rolls, first),
        columns={name: _last(table, first) for name, table in prices.columns.items()},
        vendor={role: VENDOR.get(role, _last)(table, first) for role, table in prices.vendor.items()},
        finished=prices.finished and bool(_bar_starts(np.array([next_row(prices.stamps)]), bar)[0] > starts[-1]),
    )


def _bar_starts(stamps: NDArray[np.datetime64], bar: str) -> NDArray[np.datetime64]:
    found = re.fullmatch(r"([1-9]\d{0,4})? ?([A-Za-z]+?)s?", str(bar).strip().replace("ms", "mss"))
    # 1M is a minute to some and a month to others.
    count, unit = (int(found[1] or 1), found[2].lower()) if found and found[2] != "M" else (0, "")
    seconds = next((count * size for names, size in SECONDS.items() if unit in names.split()), 0)
    months = next((count * size for names, size in MONTHS.items() if unit in names.split()), 0)
    require(
        0 < seconds + months * 2.6e6 < 4e8,
        f"--bar is {bar!r}. Give a length such as 10s, 1min, 4h, 1d, 1w or 1mo, up to ten years.",
    )
    gaps = np.diff(stamps) / np.timedelta64(1, "s")
    shortest = gaps.min() if len(gaps) else 0
    require(
        shortest <= 1.5 * (seconds or months * 2.6e6) or (gaps % max(shortest, 1e-9) > 0).mean() > 0.5,
        f"--bar {bar} is shorter than the file's own bars, which are {pd.Timedelta(seconds=shortest)} or "
        "more apart. Give a longer bar, or a file with shorter ones.",
    )
    if months:
        return (stamps.astype("datetime64[M]").astype(np.int64) // months * months).astype("datetime64[M]")
    return stamps - (stamps - MONDAY) % np.timedelta64(round(seconds * 1000), "ms")


def _last(table: Table, first: NDArray[np.intp]) -> Table:
    """The last value that each bar has."""
    latest = np.maximum.reduceat(np.where(np.isnan(table[:, 0]), -1, np.arange(len(table))), first)
    return np.where(latest[:, None] < 0, np.nan, table[latest])


def _sum(table: Table, first: NDArray[np.intp]) -> Table:
    known = ~np.isnan(table)
    return np.where(np.logical_or.reduceat(known, first), np.add.reduceat(np.where(known, table, 0), first), np.nan)


VENDOR = {"funding": _sum, "spread_points": lambda table, first: table[first]}
"""How a vendor's columns are gathered, where it is not by their last value."""
