"""The assets that the sources hold from --start to --end. Each is parsed only if it is asked for."""

import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.core.errors import InputError, require
from compoundrl.data.prices import Prices, spoken
from compoundrl.data.reading.assets.listing import list_assets
from compoundrl.data.reading.assets.roles import chosen_columns
from compoundrl.data.reading.assets.rows import Rows
from compoundrl.data.reading.options import ReadOptions
from compoundrl.data.reading.sources import Source
from compoundrl.data.reading.tables.load import load_sheet
from compoundrl.data.reading.tables.reshape import stacked
from compoundrl.data.reading.tables.sheet import listed
from compoundrl.data.reading.times.timeline import Timeline, read_timeline
from compoundrl.data.reading.times.zones import zone_called
from compoundrl.data.reading.vocabulary import VALUE_NAMES

Guard = Callable[[str], AbstractContextManager[object]]
"""Stands round the work on the file or symbol that it is given, and may set its refusal aside."""


@dataclass(frozen=True, eq=False)
class Offer:
    """One source's prices of one asset."""

    symbol: str
    named: bool
    """Whether the data or the caller states the symbol."""
    source: Source
    table: Timeline | Prices
    load: Callable[[], Rows | Prices]


def offers_of(sources: Sequence[Source], features: Sequence[str], guard: Guard) -> list[Offer]:
    """What `sources` hold of the span that is wanted."""
    tables = _tables(sources, guard)
    keeps = {source: _in_span(table.time, source.options) for source, table in tables.items()}
    offers = []
    # Of a series in parts, some may lie outside the span.
    for source in [source for source in keeps if keeps[source].any()] or tables:
        table, keep = tables[source], keeps[source]
        with guard(source.name):
            require(
                keep.any(),
                f"{source.name} has 0 rows between --start and --end: it runs from {spoken(table.time.min())} to "
                f"{spoken(table.time.max())}. Choose a span within that.",
            )
            offers += _offers(source, table, keep, features)
    return offers


def _tables(sources: Sequence[Source], guard: Guard) -> dict[Source, Timeline | Prices]:
    sheets, lines = {}, {}
    for source in sources:
        if not isinstance(source.content, Prices):
            with guard(source.name):
                sheets[source] = load_sheet(source.content, source.options)
    for source, sheet in stacked(sheets, lambda source: (source.options, source.given)).items():
        with guard(source.name):
            lines[source] = read_timeline(sheet, chosen_columns(sheet, source.options.columns), source.options)
    timeless = {len(line.time): line.sheet.source for line in lines.values() if not line.columns}
    require(
        len(timeless) < 2,
        f"{listed([f'{source} ({rows:,} rows)' for rows, source in timeless.items()])} have no times and differ in "
        "length, so nothing says which rows belong together. Give each a column of times.",
    )
    # A zone in a header leaves the times as they are written, until they meet others that differ.
    if len({line.zone or getattr(line.time, "tz", None) for line in lines.values()} - {None}) > 1:
        lines = {source: line.in_own_zone() for source, line in lines.items()}
    return {
        each: lines.get(each, each.content) for each in sources if each in lines or isinstance(each.content, Prices)
    }


def _offers(source: Source, table: Timeline | Prices, keep: NDArray[np.bool_], features: Sequence[str]) -> list[Offer]:
    loads: dict[str, Callable[[], Rows | Prices]]
    if isinstance(table, Timeline):
        table = table.kept(keep)
        loads = dict(list_assets(table, source.options, features))
    else:
        loads = {symbol: partial(_one_of, table, keep, asset) for asset, symbol in enumerate(table.symbols)}
    require(
        not source.given or len(loads) == 1, f"The source for {source.symbol} holds {len(loads)} assets. Give it one."
    )
    if len(loads) == 1 and (source.given or next(iter(loads)).lower() in VALUE_NAMES):
        return [Offer(source.symbol, source.given, source, table, *loads.values())]
    return [Offer(symbol, getattr(table, "named", True), source, table, load) for symbol, load in loads.items()]


def _one_of(prices: Prices, keep: NDArray[np.bool_], asset: int) -> Prices:
    rows = keep & ~np.isnan(prices.close[:, asset])
    return replace(prices.taken(rows, slice(asset, asset + 1)), notes=(), counts={} if asset else prices.counts)


def _in_span(time: pd.Index, options: ReadOptions) -> NDArray[np.bool_]:
    """Which of the times lie from the start to the end, both included."""
    keep = np.ones(len(time), bool)
    if options.start is not None:
        keep &= time >= _bound(options.start, "--start", time, options.zone)
    if options.end is not None:
        keep &= time <= _bound(options.end, "--end", time, options.zone)
    return keep


def _bound(value: str, option: str, time: pd.Index, zone: str) -> pd.Timestamp | int:
    text = value.strip()
    if not isinstance(time, pd.DatetimeIndex):
        require(re.fullmatch(r"-?\d{1,18}", text), f"{option} is {text!r}, but the times are row numbers. Give one.")
        return int(text)
    with suppress(ValueError, KeyError):
        if re.fullmatch(r"\d{4}(-\d\d){0,2}|\d{8}", text):
            bound = pd.Period(text).to_timestamp(how=option.removeprefix("--"))
        else:
            bound = pd.to_datetime(text, format="ISO8601")
        if bound is not pd.NaT:
            return bound if time.tz and bound.tz else bound.tz_localize(time.tz and zone_called(zone or "UTC"))
    raise InputError(f"{option} is {text!r}, which is no time. Write it as 2020-01-31 or 2020-01-31T09:30.")
