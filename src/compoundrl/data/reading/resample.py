"""Ticks or short bars as longer bars."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.core.errors import require
from compoundrl.data.prices import Prices, Table
from compoundrl.data.reading.times.clock import next_row
from compoundrl.data.reading.vocabulary import by_word

SECONDS, MONTHS = by_word("bar_seconds"), by_word("bar_months")
GATHERED = {"high": "max", "low": "min", "volume": "sum", "rolls": "sum", "funding": "sum"}
GATHERED |= dict.fromkeys(("open", "spread", "spread_points"), "first")
"""How rows make a bar, where it is not by the last of them. Orders fill at the open, and pay its spread."""
MONDAY = np.datetime64("1970-01-05")


def resampled(prices: Prices, bar: str) -> Prices:
    """One asset's prices in bars of length `bar`.

    A bar is stamped with its start, and holds the rows until just before the next bar's start. Its open is
    its first price, so an order decided at one bar's close fills after everything that the bar has shown.
    """
    require(prices.dated, "--bar needs times, but these are row numbers. Give a file with dates, or leave it out.")
    starts, close, tables = _bar_starts(prices.stamps, bar), prices.close, prices.tables() | prices.marks()
    opens = np.where(np.isnan(tables.get("open", close)), close, tables.get("open", close))
    tables["open"] = opens
    tables["high"] = np.fmax(tables.get("high", close), np.maximum(opens, close))
    tables["low"] = np.fmin(tables.get("low", close), np.minimum(opens, close))
    tables |= {} if prices.volume is None else {"volume": np.where(prices.volume >= 0, prices.volume, np.nan)}
    bars = pd.Categorical.from_codes(*pd.factorize(starts))

    def gathered(tables: Mapping[str, Table], how: Mapping[str, str]) -> dict[str, Any]:
        groups = {name: pd.DataFrame(table, copy=False).groupby(bars) for name, table in tables.items()}
        return {name: each.agg(how.get(name, "last"), min_count=1).to_numpy() for name, each in groups.items()}

    return replace(
        prices.noted(f"Resampled to bars of {bar}, each stamped with its start. A span without a row has no bar."),
        time=bars.categories.as_unit("us").tz_localize(prices.time.tz),
        columns=gathered(prices.columns, {}),
        vendor=gathered(prices.vendor, GATHERED),
        finished=prices.finished and bool(_bar_starts(np.array([next_row(prices.stamps)]), bar)[0] > starts[-1]),
        **gathered(tables, GATHERED),
    )


def _bar_starts(stamps: NDArray[np.datetime64], bar: str) -> NDArray[np.datetime64]:
    found = re.fullmatch(r"([1-9]\d{0,4})? ?([A-Za-z]+?)s?", str(bar).strip().replace("ms", "mss"))
    # 1M is a minute to some and a month to others.
    count, unit = (int(found[1] or 1), found[2].lower()) if found and found[2] != "M" else (0, "")
    seconds, months = count * SECONDS.get(unit, 0), count * MONTHS.get(unit, 0)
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
        return (stamps.astype("datetime64[M]").astype(np.int64) // months * months).astype("M8[M]").astype("M8[s]")
    return stamps - (stamps - MONDAY) % np.timedelta64(round(seconds * 1000), "ms")
