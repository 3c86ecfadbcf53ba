"""One asset's numbers as its sources have them, and as bars: positive, in order, and each time once."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.core.errors import InputError, require
from compoundrl.data.events import RANGE, ByName, Values, with_adjusted_close, with_sums_settled
from compoundrl.data.prices import FIELDS, YEAR, Prices, counted, spoken, stamps_of
from compoundrl.data.reading.clock import DAY, SECOND, are_dates, bar_length, spans
from compoundrl.data.reading.sheet import Place, in_turn, picked
from compoundrl.data.reading.vocabulary import EVENTS, PRICES, VENDOR

CLOSES = ("adj_close", "close", "bid", "ask", "returns")
"""The roles that give a row a price."""
BELOW_ZERO = "below_zero"
PARTS = {"special_dividend": "dividend", "short_term_gain": "capital_gain"}
"""The roles that are added to another."""


@dataclass(frozen=True)
class Rows:
    """One asset's numbers as its source has them."""

    time: pd.Index
    values: ByName
    """By role."""
    own: ByName
    """The other columns, by name."""
    wanted: Sequence[str]
    """Those of them that a study will use."""
    titles: dict[str, str]
    """The source's column for each role."""
    place: Place
    notes: tuple[str, ...] = ()
    currency: str = ""
    beside_others: bool = False
    """Whether other assets share the rows, so that an empty cell is no fault."""
    counts: dict[str, int] = field(default_factory=dict)

    @property
    def closes(self) -> Values:
        """The numbers that give each row its price."""
        return next(self.values[role] for role in CLOSES if role in self.values)

    def taken(self, rows: NDArray[np.intp]) -> Self:
        """Some of the rows."""
        values, own = ({name: each[rows] for name, each in series.items()} for series in (self.values, self.own))
        return replace(self, time=self.time[rows], values=values, own=own, place=picked(self.place, rows))

    def noted(self, note: str, **counts: int) -> Self:
        """The same rows with one more note."""
        return replace(self, notes=(*self.notes, note), counts=self.counts | counts)

    def refusal(self, row: int, role: str, complaint: str) -> InputError:
        """The error for one value: its place and time, then `complaint`."""
        value = f"{self.values[role][row]:.10g} at {spoken(self.time[row])}".replace("nan", "the cell")
        return InputError(f"{self.place(row)}, column {self.titles[role]}: {value} {complaint}")

    def series(self, *roles: str) -> pd.Series:
        """The positive values of the first of `roles` that there is, in order and one for each time."""
        values = next((self.values[role] for role in roles if role in self.values), np.nan)
        return pd.Series(values, stamps_of(self.time)).loc[lambda each: each > 0].groupby(level=0).last()


def end_to_end(parts: Sequence[Rows]) -> Rows:
    """The rows of all `parts`. Where one lacks a column, that is empty."""
    for part in parts:
        require(
            part.values.keys() & {"adj_close", "returns"} == parts[0].values.keys() & {"adj_close", "returns"},
            f"Of {parts[0].place(0)} and {part.place(0)}, only one has adjusted closes or returns, so they cannot be "
            "one series. Give --columns adj_close=none, or export both alike.",
        )
    currencies = sorted({part.currency for part in parts} - {""})
    require(
        len(currencies) < 2,
        f"{parts[0].place(0)} begins a series whose parts are in {' and '.join(currencies)}. Convert them to one.",
    )
    parts = [part.taken(np.arange(len(part.time))[::-1]) if part.time[0] > part.time[-1] else part for part in parts]

    def chained(series: list[ByName]) -> ByName:
        whole = pd.concat(pd.DataFrame(each, range(len(part.time))) for each, part in zip(series, parts, strict=True))
        return {name: column.to_numpy() for name, column in whole.items()}

    return replace(
        parts[0],
        time=parts[0].time.append([part.time for part in parts[1:]]),
        values=chained([part.values for part in parts]),
        own=chained([part.own for part in parts]),
        titles={role: title for part in parts for role, title in part.titles.items()},
        place=in_turn([part.place for part in parts], [len(part.time) for part in parts]),
        currency="".join(currencies),
        notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
    )


def in_order(rows: Rows, ticks: bool | None) -> Rows:
    """`rows` oldest first, with those that repeat counted once."""
    stamps = stamps_of(rows.time)
    if (stamps[1:] > stamps[:-1]).all():
        return rows
    # Ticks that share a stamp keep their order, which in a newest-first file is from the bottom up.
    step = -1 if (stamps[1:] < stamps[:-1]).sum() > (stamps[1:] > stamps[:-1]).sum() else 1
    stamps = stamps[::step]
    if len(back := np.flatnonzero(stamps[1:] < stamps[:-1])):  # a date may be mistyped
        one, other = map(spoken, rows.time[::step][back[0] : back[0] + 2][::step])
        places = counted(len(back), "place")
        rows = rows.noted(f"Rows were out of order in {places} ({other} follows {one}), and were sorted.")
    rows = rows.taken(np.arange(len(stamps))[::step][np.argsort(stamps, kind="stable")])
    later = np.flatnonzero(np.diff(stamps_of(rows.time)).astype(np.int64) == 0) + 1
    ticks = bool(len(later)) and are_ticks(rows) and _are_near(rows, later) if ticks is None else ticks
    compared = [each for role, each in rows.values.items() if ticks or role not in (*VENDOR, "trade")]
    same = np.ones(len(later), bool)
    for each in (*compared, *(each for name, each in rows.own.items() if ticks or name in rows.wanted)):
        same &= (each[later - 1] == each[later]) | (np.isnan(each[later - 1]) & np.isnan(each[later]))
    if not ticks and not same.all():
        raise _conflict(rows, int(later[same.argmin()]))
    if count := int(same.sum()):
        rows = rows.noted(f"{counted(count, 'row')} that only repeated another left out.", repeated_rows=count)
        rows = rows.taken(np.delete(np.arange(len(stamps)), later[same]))
    note = f"{counted(len(later) - count, 'tick')} had the time stamp of the one before."
    return rows if same.all() else rows.noted(note)


def are_ticks(rows: Rows) -> bool:
    """Whether the rows are intraday quotes or trades, or come at no steady pace."""
    are_bars = "open" in rows.values and (rows.values["open"] != rows.closes).any()
    if are_bars or "returns" in rows.values or rows.time.dtype.kind != "M":
        return False
    gaps = np.diff(stamps_of(rows.time)) / SECOND
    gaps = gaps[gaps > 0]
    usual = np.median(gaps) if len(gaps) else 0
    are_quotes = "bid" in rows.values or "spread" in rows.values
    return bool(usual < 6 * 3600 and (usual < 60 or are_quotes or (gaps % 60 > 0).mean() > 0.5))


def _are_near(rows: Rows, later: np.ndarray) -> bool:
    """Whether rows of one stamp have much the same price, as those of different assets would not."""
    return bool(np.mean(np.abs(np.log(rows.closes[later] / rows.closes[later - 1])) >= 0.02) < 0.5)


def _conflict(rows: Rows, second: int) -> InputError:
    one, other = rows.place(second - 1), rows.place(second)
    closes = " and ".join(f"{close:.10g}" for close in rows.closes[second - 1 : second + 1])
    return InputError(
        f"{one} and {other.removeprefix(one.rpartition(', ')[0] + ', ')} are different bars with one time, "
        f"{spoken(rows.time[second])} (closes {closes}). Remove one. If they are different assets, give "
        "--columns symbol=NAME; if ticks, --ticks; if the clocks went back, --timezone."
    )


def to_bars(rows: Rows, ticks: bool | None, signed: bool = False) -> Prices:
    """The prices in `rows`. As `ticks` they may share a time stamp, and if `signed` they may be negative."""
    rows = replace(rows, values=with_sums_settled(rows.values))
    if signed and any((rows.values[role] < 0).any() for role in ("close", *RANGE) if role in rows.values):
        rows = _above_zero(in_order(rows, ticks))
    doubtful = [role for role, values in rows.values.items() if not _is_sound(role, values)]
    rows = with_events_placed(_without_zeros(rows, doubtful) if doubtful else rows)
    rows = in_order(_with_prices(rows) if doubtful else rows, ticks)
    if {"bid", "ask"} & set(doubtful) & rows.values.keys() and (are_ticks(rows) if ticks is None else ticks):
        # A tick may give only the side of the quote that changed.
        sides = {side: pd.Series(rows.values[side]).ffill().to_numpy() for side in ("bid", "ask")}
        rows = replace(rows, values=rows.values | sides)
    prices = _priced(_compounded(rows) if "returns" in rows.values else rows)
    if doubtful and np.isnan(prices.close).any():
        prices = prices.taken(~np.isnan(prices.close[:, 0]))
    return _without_running_day(prices) if prices.dated and len(prices) > 5 else prices


def _above_zero(rows: Rows) -> Rows:
    """A future's `rows`, where a close below zero is set aside for the books and the one before stands in for it.

    Such a price has no return to learn from and no position can be sized at it, but a holding is marked at it.
    """
    close = rows.values["close"]
    below, bars = close < 0, np.arange(len(close))
    last = np.maximum.accumulate(np.where(close > 0, bars, -1))
    if (lasting := below & ((last < 0) | (bars - last > 10))).any():
        raise rows.refusal(
            int(lasting.argmax()),
            "close",
            "is below zero from the start or for weeks, as a back-adjusted price is, and no position can be sized at "
            "that. Give the traded closes beside it, in a column called Unadjusted Close.",
        )
    values = rows.values | {BELOW_ZERO: np.where(below, close, 0.0)}
    for role in values.keys() & PRICES:
        carried = values["adj_close" if role.startswith("adj_") else "close"][last]
        values[role] = np.where(below, carried, values[role].clip(min=0))
    note = f"The close is below zero on {counted(int(below.sum()), 'bar')}. A holding is valued at it, and orders wait."
    return replace(rows.noted(note) if below.any() else rows, values=values)


def _is_sound(role: str, values: np.ndarray) -> bool:
    floor = 0 if role in PRICES else -np.inf
    return role in (*VENDOR, BELOW_ZERO) or bool(floor < values.min() and values.max() < np.inf)


def _without_zeros(rows: Rows, doubtful: list[str]) -> Rows:
    """`rows` with a price of 0 as no price, and without the columns that have none. One below 0 is refused."""
    values = dict(rows.values)
    # Beside a close, a quote of -1 only says that there was none.
    signed = [role for role in doubtful if role in PRICES and not (role in ("bid", "ask") and "close" in values)]
    faults = {role: np.isinf(values[role]) | ((values[role] < 0) & (role in signed)) for role in doubtful}
    if bad := sorted((role for role in faults if faults[role].any()), key=lambda role: role != "close"):
        row = int(faults[bad[0]].argmax())
        cause = "is not finite" if np.isinf(values[bad[0]][row]) else "is a price below zero, which has no return"
        others = (
            "--returns if all columns are returns, --instruments if it is a future, or --symbols to choose some"
            if "close" in bad
            else f"--columns {'=none,'.join(bad)}=none"
        )
        raise rows.refusal(
            row, bad[0], f"{cause}. Empty the cell, choose a span without it with --start and --end, or give {others}."
        )
    for role in (role for role in doubtful if role in PRICES):
        if role == "close" and (zeros := int(np.count_nonzero(values[role] == 0))):
            rows = rows.noted(f"The {role} is 0 on {counted(zeros, 'row')}, which was taken as no price.")
        values[role] = np.where(values[role] > 0, values[role], np.nan)
    if set(RANGE) <= set(doubtful) and "close" in values:
        halted = _halts(rows)
        values |= {role: np.where(halted, np.nan, values[role]) for role in CLOSES if role in values}
    values = {role: each for role, each in values.items() if role not in doubtful or not np.isnan(each).all()}
    if not {"bid", "ask"} <= values.keys():
        values = {role: each for role, each in values.items() if role not in ("bid", "ask")}
    return replace(rows, values=values)


def _halts(rows: Rows) -> np.ndarray:
    """The rows that repeat the last close with zeros for the rest, as exchanges write a halt."""
    zeros = np.all([rows.values[role] == 0 for role in RANGE], 0) & ~np.greater(rows.values.get("volume", 0), 0)
    step = 1 if rows.time[0] <= rows.time[-1] else -1
    return zeros & (np.diff(rows.values["close"][::step], prepend=np.nan)[::step] == 0) & (zeros.mean() < 0.9)


def with_events_placed(rows: Rows) -> Rows:
    """`rows` with each event on the bar from which it holds, though its own row has no price or repeats a time."""
    if not rows.values.keys() & EVENTS or not rows.values.keys() & CLOSES:
        return rows
    values, titles, stamps = dict(rows.values), dict(rows.titles), stamps_of(rows.time)
    priced = np.isfinite(rows.closes)
    if "capital_gain" in values and "Dividends" in titles.get("dividend", "") and "Stock" in titles.get("split", ""):
        # Yahoo's dividend is the whole distribution, and its capital gain says how much of that is one.
        gain = np.nan_to_num(values["capital_gain"])
        values["dividend"] = (values["dividend"] - gain * (values["dividend"] >= gain - 1e-3)).clip(min=0)
    if (unknown := np.isneginf(values.get("delisting", 0))).any():
        rows = rows.noted("The return at delisting is missing, so holders are taken to get the last close.")
        values["delisting"] = np.where(unknown, np.nan, values["delisting"])
    for role in (role for role in EVENTS if role in values and priced.any()):
        stated = values[role]
        is_event = ~np.isnan(stated) & (stated != 0) & (stated != (role == "split"))
        if not is_event.any() or (priced[is_event].all() and rows.time.is_unique):
            continue
        events = pd.DataFrame({"time": stamps[is_event], "value": stated[is_event]}).drop_duplicates()
        bars, times = np.unique(stamps[priced]), events.time.to_numpy()
        ends = np.maximum(spans(bars)[1], bars + 1) if stamps.dtype.kind == "M" else bars + 1
        places = np.searchsorted(ends, times, "right").clip(max=len(bars) - (role == "delisting"))
        if (outside := (times < bars[0]) | (places == len(bars))).any():
            rows = rows.noted(f"{counted(int(outside.sum()), role)} before the first price or after the last left out.")
        by_bar = events.value[~outside].groupby(places[~outside])
        placed = (by_bar.prod() if role == "split" else by_bar.sum()).reindex(np.searchsorted(bars, stamps)).to_numpy()
        values[role] = np.where(priced & ~np.isnan(placed), placed, np.where(is_event, np.nan, stated))
    for part in PARTS.keys() & values.keys():
        values[PARTS[part]] = np.nan_to_num(values.pop(part)) + np.nan_to_num(values.get(PARTS[part], 0))
        titles.setdefault(PARTS[part], titles.pop(part))
    return replace(rows, values=values, titles=titles)


def _with_prices(rows: Rows) -> Rows:
    """The rows that have a price, or a side of a quote."""
    priced = {role: ~np.isnan(rows.values[role]) for role in CLOSES if role in rows.values}
    if {"adj_close", "close"} <= priced.keys():
        plain = priced.pop("close") & ~priced["adj_close"]
        if plain.sum() > max(1, 0.1 * priced["adj_close"].sum()):
            raise rows.refusal(
                int(plain.argmax()),
                "adj_close",
                f"is empty, as on {plain.sum():,} rows that have a close, and adjusted and plain prices cannot be "
                "mixed. Give --columns adj_close=none, or choose a span with --start and --end.",
            )
    missing = ~np.any([np.zeros(len(rows.time), bool), *priced.values()], axis=0)
    if (count := int(missing.sum())) and not rows.beside_others:
        note = f"{counted(count, 'row')} without a price left out, the first at {spoken(rows.time[missing].min())}."
        rows = rows.noted(note, dropped_rows=count)
    return rows.taken(np.flatnonzero(~missing)) if count else rows


def _compounded(rows: Rows) -> Rows:
    """`rows`, which are in order, with what 1 has grown to as their close."""
    returns = rows.values["returns"]
    if (returns < -1).any():
        raise rows.refusal(
            int((returns < -1).argmax()), "returns", "is a loss of more than all. Check it, and --returns."
        )
    # A total loss leaves a price, or it would pass for a holiday.
    with np.errstate(over="ignore"):
        close = np.maximum(1 + returns, 1e-9).cumprod()
    if not 1e-200 < close.min(initial=1) <= close.max(initial=1) < 1e200:
        raise rows.refusal(len(close) - 1, "returns", "ends returns that compound beyond all reason. Check --returns.")
    return replace(rows, values=rows.values | {"close": close})


def _priced(rows: Rows) -> Prices:
    """The fields that `Prices` has, from those that the source has."""
    values = dict(rows.values)
    if {"bid", "ask"} <= values.keys():
        middle = (values["bid"] + values["ask"]) / 2
        values = {"close": middle} | values | {"spread": np.maximum(values["ask"] - values["bid"], 0) / middle}
        if crossed := int((values["bid"] > values["ask"]).sum()):
            note = f"{counted(crossed, 'quote')} with the bid above the ask taken to have no spread."
            rows = rows.noted(note, crossed_quotes=crossed)
    elif "spread" in values and ((values["spread"] < 0) | (values["spread"] >= 0.2)).any():
        values["spread_points"] = values.pop("spread")
        rows = replace(rows, own=rows.own | {"spread": values["spread_points"]})
    elif "spread" in values:
        rows = rows.noted("The column 'spread' was taken as a fraction of the price. --columns spread=none ignores it.")
    vendor = {role: values[role] for role in (*VENDOR, BELOW_ZERO) if role in values}
    events = {"funding": vendor.pop("funding")[:, None]} if "funding" in vendor else {}
    if "dividend" in vendor and _is_yearly_rate(vendor["dividend"], values.get("close", np.inf), rows.time):
        del vendor["dividend"]
        rows = rows.noted(
            "The dividends were not added: with one on every bar, they are a yearly rate and no payments."
        )
    if "volume" in values and "tick" in rows.titles.get("volume", "").lower():
        vendor["tick_volume"] = values["volume"]
    if "adj_close" in values:
        vendor |= {"plain_close": values["close"], "adj_close": values["adj_close"]} if "close" in values else {}
        values, note = with_adjusted_close(values)
        rows = rows.noted(note)
    if "volume" in values and not (values["volume"][:1] >= 0).all() and not (values["volume"] >= 0).any():
        del values["volume"]
    tables: dict[str, Any] = {role: values[role][:, None] for role in FIELDS if role in values}
    tables.setdefault("close", np.empty((0, 1)))
    return Prices(
        time=rows.time.rename(None),
        symbols=("",),
        columns={name: each[:, None] for name, each in rows.own.items() if name not in tables},
        vendor={role: each[:, None] for role, each in vendor.items()},
        events=events,
        currencies=(rows.currency,) if rows.currency else (),
        notes=rows.notes,
        counts=rows.counts,
        read_from={role: title for role, title in rows.titles.items() if role == "time" or role in rows.values},
        **tables,
    )


def _is_yearly_rate(dividends: np.ndarray, close: np.ndarray | float, time: pd.Index) -> bool:
    """Whether nearly every bar has a dividend, and as payments they would yield more than a monthly payer does."""
    if len(time) < 5 or np.mean(dividends > 0) <= 0.9:
        return False
    years = (time[-1] - time[0]) / YEAR if isinstance(time, pd.DatetimeIndex) else 0
    return not 0 < np.nansum(dividends / close) < 0.12 * years


def _without_running_day(prices: Prices) -> Prices:
    """Weekly or monthly `prices` without the row that a vendor adds for the latest day of the last bar."""
    earlier, last = prices.stamps[-60:-1], prices.stamps[-1]
    if earlier[-1] - earlier[-2] < 5 * DAY or bar_length(earlier) < 7 * DAY or not are_dates(earlier):
        return prices
    end = spans(earlier)[1][-1]
    if last >= end:
        return prices
    note = f"The last row, {spoken(prices.time[-1])}, is a day of the bar before it, and was left out."
    running = np.busday_count(last.astype("M8[D]") + 1, end.astype("M8[D]")) > 0
    return replace(prices[:-1].noted(note), finished=not running)
