"""Assets' bars in one length and on one time axis, so that no order fills before a price that it was decided on."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from operator import getitem

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.core.errors import require
from compoundrl.core.notes import attributed, ranked
from compoundrl.data.checks.lags import LEADERS
from compoundrl.data.checks.series import SAMPLE
from compoundrl.data.prices import FIELDS, Prices, Table, all_tables, counted, merged, spoken, with_tables
from compoundrl.data.reading.clock import DAY, HOUR, INSTANT, SECOND, Stamps, are_dates, bar_length, next_row, spans
from compoundrl.data.reading.sheet import check_size, listed
from compoundrl.data.reading.vocabulary import by_word

SECONDS, MONTHS = by_word("bar_seconds"), by_word("bar_months")
MONDAY = np.datetime64("1970-01-05")
SESSION, EARLY_CLOSE = (7, 18), 3 * HOUR
"""The local hours within which an exchange's day lies, and how much sooner it may end."""


def resampled(prices: Prices, bar: str) -> Prices:
    """One asset's prices in bars of length `bar`.

    A bar is stamped with its start, and holds the rows until just before the next bar's start. Its open is
    its first price, so an order decided at one bar's close fills after everything that the bar has shown.
    """
    require(prices.dated, "--bar needs times, but these are row numbers. Give a file with dates, or leave it out.")
    starts, close, tables = _bar_starts(prices.stamps, bar), prices.close, all_tables(prices)
    opens = np.where(np.isnan(tables.get("open", close)), close, tables.get("open", close))
    tables["open"] = opens
    tables["high"] = np.fmax(tables.get("high", close), np.maximum(opens, close))
    tables["low"] = np.fmin(tables.get("low", close), np.minimum(opens, close))
    tables |= {} if prices.volume is None else {"volume": np.where(prices.volume >= 0, prices.volume, np.nan)}
    first = np.flatnonzero(np.r_[True, starts[1:] != starts[:-1]])
    tables = {name: GATHERED.get(name, _last)(table, first) for name, table in tables.items()}
    return replace(
        with_tables(prices, pd.DatetimeIndex(starts[first].astype("M8[us]"), tz=prices.time.tz), tables),
        events=merged(prices.events, first),
        finished=prices.finished and bool(_bar_starts(np.array([next_row(prices.stamps)]), bar)[0] > starts[-1]),
    ).noted(f"Resampled to bars of {bar}, each stamped with its start. A span without a row has no bar.")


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
        return (stamps.astype("datetime64[M]").astype(np.int64) // months * months).astype("M8[M]")
    return stamps - (stamps - MONDAY) % np.timedelta64(round(seconds * 1000), "ms")


def _last(table: Table, first: NDArray[np.intp]) -> Table:
    """The last value that each bar has."""
    latest = np.maximum.reduceat(np.where(np.isnan(table[:, 0]), -1, np.arange(len(table))), first)
    return np.where(latest[:, None] < 0, np.nan, table[latest])


def _sum(table: Table, first: NDArray[np.intp]) -> Table:
    known = ~np.isnan(table)
    return np.where(np.logical_or.reduceat(known, first), np.add.reduceat(np.where(known, table, 0), first), np.nan)


GATHERED: dict[str, Callable[..., Table]] = {"high": np.fmax.reduceat, "low": np.fmin.reduceat, "volume": _sum}
GATHERED |= dict.fromkeys(("open", "spread", "vendor/spread_points"), getitem)
"""How rows make a bar, if not by the last: orders pay the spread of the open. A groupby takes twice as long."""


def joined(assets: Sequence[Prices]) -> Prices:
    """The prices of single `assets`, in one. Where an asset has no bar, it has no price."""
    if len(assets) == 1:
        return replace(assets[0], columns={name: np.asarray(each, float) for name, each in assets[0].columns.items()})
    assets = [_one_per_stamp(asset) for asset in assets]
    time = assets[0].time
    if not all(asset.time.equals(time) for asset in assets):
        time = time.append([asset.time for asset in assets[1:]]).unique().sort_values()
    check_size("The joined prices", len(time), len(assets))
    tables: dict[str, Table] = defaultdict(lambda: np.full((len(time), len(assets)), np.nan))
    for column, asset in enumerate(assets):
        rows = slice(None) if len(asset) == len(time) else time.searchsorted(asset.time)
        for name, table in all_tables(asset).items():
            tables[name][rows, column] = table[:, 0]
    for name in tables.keys() & FIELDS:  # as one asset's other column may be called
        tables.pop(f"columns/{name}", None)
    currencies = tuple("".join(asset.currencies) for asset in assets)
    prices = replace(
        with_tables(assets[0], time, tables),
        symbols=tuple(asset.symbols[0] for asset in assets),
        currencies=currencies if any(currencies) else (),
        finished=all(asset.finished or asset.time[-1] < time[-1] for asset in assets),
        named=all(asset.named for asset in assets),
        notes=_merged_notes(assets),
        jumps=tuple(jump for asset in assets for jump in asset.jumps),
        counts=dict(sum((Counter(asset.counts) for asset in assets), Counter())),
    )
    return replace(prices, notes=prices.notes + _calendar_notes(prices, assets))


def _one_per_stamp(asset: Prices) -> Prices:
    stamps = asset.stamps
    last = np.r_[stamps[1:] != stamps[:-1], True]
    return asset if last.all() else asset.taken(last).noted("Of ticks that share a time stamp, the last was kept.")


def _merged_notes(assets: Sequence[Prices]) -> tuple[str, ...]:
    """Each note once, with the symbols that it is about unless it is about all."""
    about: dict[str, list[str]] = defaultdict(list)
    for asset in assets:
        for note in asset.notes:
            about[note].append(asset.symbols[0])
    return tuple(ranked(note if len(some) == len(assets) else attributed(note, some) for note, some in about.items()))


def _calendar_notes(prices: Prices, assets: Sequence[Prices]) -> tuple[str, ...]:
    notes = []
    if partial := [asset.symbols[0] for asset in assets if len(asset) < len(prices)]:
        shared = int((~np.isnan(prices.close)).all(axis=1).sum())
        notes.append(
            f"All assets have a price on {shared:,} of {counted(len(prices), 'bar')}; on the others nothing "
            f"is filled in. Prices are missing for {listed(partial, 5)}."
        )
    ended, late = min(assets, key=lambda asset: asset.time[-1]), max(assets, key=lambda asset: asset.time[0])
    if ended.time[-1] < late.time[0]:
        end = spoken(ended.time[-1])
        notes.append(f"{ended.symbols[0]} ends at {end}, before {late.symbols[0]} begins. See --parts.")
    if prices.open is not None and (lacking := [asset.symbols[0] for asset in assets if asset.open is None]):
        notes.append(f"There are no opens for {listed(lacking, 5)}, so orders in them fill at the next close.")
    return tuple(notes)


@dataclass(frozen=True)
class Clocked:
    """One asset's bars, and what their stamps mean."""

    prices: Prices
    at_end: bool
    ahead: np.timedelta64 | None
    """How far the zone of their dates is ahead of UTC, if the source gave it."""


def on_one_clock(assets: Sequence[Clocked], bar: str | None, *, several_sources: bool) -> list[Prices]:
    """The `assets` in bars of length `bar`, without a price that comes before any close in an earlier row."""
    if bar is not None or len({asset.at_end for asset in assets}) > 1:
        assets = [_stamped_at_start(asset) for asset in assets]
    prices = [asset.prices if bar is None else resampled(asset.prices, bar) for asset in assets]
    if len(assets) == 1 or not (prices := _comparable(prices))[0].dated:
        return prices
    # Within one table, dates and lone closes are of the moment at which they stand.
    if not (several_sources or bar) and all(each.open is None or are_dates(each.stamps) for each in prices):
        return prices
    zoned = any(asset.ahead is not None for asset in assets)
    starts, ends = zip(*(_hours(*each, bar, zoned) for each in zip(assets, prices, strict=True)), strict=True)
    stamps = np.concatenate([each.stamps for each in prices])
    order = np.argsort(stamps, kind="stable")
    closed = np.maximum.accumulate(np.concatenate([[min(map(np.min, starts))], np.concatenate(ends)[order]]))
    stamps, longest = stamps[order], max(prices, key=lambda each: bar_length(each.stamps))
    decided = (closed[np.searchsorted(stamps, each.stamps)] for each in prices)
    earliest = (each - EARLY_CLOSE * zoned for each in ends)
    return [_after(*each, longest) for each in zip(prices, starts, earliest, decided, strict=True)]


def in_bars(prices: Prices, bar: str, at_end: bool) -> Prices:
    """One asset's prices in bars of length `bar`."""
    return resampled(_stamped_at_start(Clocked(prices, at_end, None)).prices, bar)


def intraday_sample(assets: Sequence[Clocked]) -> Prices | None:
    """The latest bars of the first `assets` side by side, if all are of one length from a minute to under a day."""
    bars = [_stamped_at_start(replace(each, prices=each.prices[-SAMPLE:])).prices for each in assets[:LEADERS]]
    if len(bars) < 2 or len({(each.bar_seconds, getattr(each.time, "tz", None)) for each in bars}) > 1:
        return None
    return joined(bars) if 60 <= (bars[0].bar_seconds or 0) < DAY / SECOND else None


def _stamped_at_start(asset: Clocked) -> Clocked:
    if not asset.at_end or not asset.prices.dated or (length := bar_length(asset.prices.stamps)) > DAY:
        return asset
    moved = replace(asset.prices, time=asset.prices.time - length).noted("The stamps were moved to the bars' starts.")
    return replace(asset, prices=moved, at_end=False)


def _comparable(assets: list[Prices]) -> list[Prices]:
    """`assets` with times of one kind. Midnights in UTC are dates beside other dates."""
    if all(are_dates(asset.stamps) for asset in assets) and not all(asset.time.tz for asset in assets):
        return [replace(asset, time=asset.time.tz_localize(None)) if asset.time.tz else asset for asset in assets]
    daily = any(are_dates(asset.stamps) and len(asset) > 1 for asset in assets)
    zone = "Give --bar 1d to join them by date." if daily else "Name the other's with --timezone FILE=ZONE."
    for kind, remedy, test in (
        ("dates", "Give every file dates.", lambda asset: asset.dated),
        ("a time zone", zone, lambda asset: asset.dated and asset.time.tz),
    ):
        has = {bool(test(asset)): asset.symbols[0] for asset in reversed(assets)}
        require(
            len(has) == 1,
            f"{has.get(True)} has {kind} and {has.get(False)} has not, so they cannot be joined by time. {remedy}",
        )
    return assets


def _hours(asset: Clocked, bars: Prices, bar: str | None, zoned: bool) -> tuple[Stamps, Stamps]:
    """When each of `bars`, which are the asset's own or made of them, has its first price and its last."""
    own = asset.prices
    starts, ends = spans(own.stamps, asset.at_end)
    if own.open is None and bar_length(own.stamps) <= SECOND:
        starts = ends = own.stamps
    elif zoned and are_dates(own.stamps):
        ahead = INSTANT if own.time.tz else asset.ahead
        # A date of no known zone is only compared as a date.
        first, last = (12, 13) if ahead is None else (0, 24) if _never_closes(own) else SESSION
        starts, ends = starts + first * HOUR - (ahead or INSTANT), ends + (last - 24) * HOUR - (ahead or INSTANT)
    if bar is None:
        return starts, ends
    firsts = np.searchsorted(own.stamps, bars.stamps)
    return starts[firsts], np.maximum.reduceat(ends, firsts)


def _never_closes(prices: Prices) -> bool:
    """Whether a market trades at weekends, or opens where it closed."""
    if prices.open is not None and len(prices) > 1:
        night = np.nansum(np.abs(prices.open[1:] - prices.close[:-1]))
        if night < 0.15 * np.nansum(np.abs(prices.close - prices.open)):
            return True
    return prices.time.day_of_week.nunique() == 7


def _after(prices: Prices, starts: Stamps, ends: Stamps, decided: Stamps, longest: Prices) -> Prices:
    """`prices` without those that came before the last close of the rows above, when their order was `decided`."""
    gone, early = ends < decided, starts < decided
    require(
        gone.mean() < 0.2,
        f"{longest.symbols[0]} has a bar every {pd.Timedelta(bar_length(longest.stamps))}, and those of "
        f"{prices.symbols[0]} end sooner, so its close would be seen before it happened. Resample all to the longer "
        "length with --bar, or give --stamps FILE=end for a file that stamps its bars with their ends.",
    )
    if prices.open is not None and early.any():
        prices = replace(prices, open=np.where(early[:, None], np.nan, prices.open)).noted(
            f"{counted(int(early.sum()), 'bar')} opened before another asset's last bar had closed, so orders there "
            "fill at the close."
        )
    if gone.any():
        prices = prices.taken(~gone).noted(f"{counted(int(gone.sum()), 'bar')} inside another asset's bar left out.")
    return prices
