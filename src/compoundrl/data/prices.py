"""Prices as every other layer sees them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Table: TypeAlias = NDArray[np.float64]
"""(bars, assets), NaN where an asset has no value."""
Values: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Flags: TypeAlias = NDArray[np.bool_]
FIELDS = ("open", "high", "low", "close", "volume", "spread")
GROUPS = ("columns", "vendor", "events")
YEAR = pd.Timedelta(days=365.25)


@dataclass(frozen=True)
class Jump:
    """A move that may be an unadjusted split or a bad print."""

    time: pd.Timestamp | int
    symbol: str
    ratio: float
    """The price at `time` over the one before."""
    split: float | None = None
    """If it looks like a split that awaits the user's word: the new shares for an old one."""
    odds: float = 0.0
    """The log odds that it is one."""


@dataclass(frozen=True)
class Refusal:
    """A reason not to trade some `symbols` together, unless that `check` is waived."""

    check: str
    symbols: frozenset[str]
    reason: str


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Prices:
    """Positive, adjusted prices on one time axis, oldest first. Nothing is filled in."""

    time: pd.Index
    """A DatetimeIndex, in UTC where the source gave a zone, or row numbers. Only ticks repeat a stamp."""
    symbols: tuple[str, ...]
    close: Table
    """Every bar has a close for at least one asset. With quotes alone it is the mid price."""
    open: Table | None = None
    high: Table | None = None
    low: Table | None = None
    volume: Table | None = None
    spread: Table | None = None
    """(ask − bid) / mid, never below 0."""
    stale: Table | None = None
    """1 where the bar only carries an earlier price. See `fillable`."""
    trusted: frozenset[str] = frozenset()
    """The checks that are not to be made, as `--trust` names them."""
    columns: Mapping[str, Table] = field(default_factory=dict)
    """The source's other numeric columns, which a study may use as features."""
    features: tuple[str, ...] = ()
    """The columns that came from a feature file. A study uses them unless it names its own."""
    vendor: Mapping[str, Table] = field(default_factory=dict)
    """What the source says about its prices, by role: `plain_close`, and those of `vocabulary.VENDOR`."""
    events: Mapping[str, Table] = field(default_factory=dict)
    """What happened to a holder since the last close, NaN for nothing. The prices already hold all but the last two.

    `split` is the new shares for an old one, and `dividend` the cash for each share after that. `roll` counts the
    changes of contract, and `gap` is the new contract's price less the old one's. `funding` is what a long paid, as a
    share of its size, and `delisting` the return from an asset's last close to what its holders got.
    """
    currencies: tuple[str, ...] = ()
    """Each asset's as its source states it, or "". Empty if none does."""
    currency: str | None = None
    """The account's, if the user names it."""
    fx: pd.DataFrame | None = None
    """What a unit of each other currency was worth in the account's, by time. The prices stay as quoted."""
    finished: bool = True
    """False if resampling made the last bar, and more rows may yet fall into it."""
    named: bool = False
    """Whether the data itself states the symbols. A file's name is no evidence of what it holds."""
    notes: tuple[str, ...] = ()
    """What the reader found or decided that affects a result, as sentences."""
    jumps: tuple[Jump, ...] = ()
    refusals: tuple[Refusal, ...] = ()
    """What the source's own bars showed, and resampling has since blurred."""
    read_from: Mapping[str, str] = field(default_factory=dict)
    """The source's column for the time and for each field of the first symbol."""
    counts: Mapping[str, int] = field(default_factory=dict)
    """How many `dropped_rows`, `repeated_rows` and `crossed_quotes` the reader met."""
    shared: object = None
    """A view of the DataFrames whose memory the tables share. While it lives, pandas copies on a write."""

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice) -> Self:
        """The same prices over a slice of the bars."""
        cut = self.taken(rows)
        return replace(cut, jumps=tuple(jump for jump in self.jumps if jump.time in cut.time))

    def __repr__(self) -> str:
        span = f", {stamp(self.time[0])} to {stamp(self.time[-1])}" if len(self) else ""
        return f"Prices({len(self):,} bars of {', '.join(self.symbols)}{span})"

    def _repr_html_(self) -> str:
        return self.to_frame().to_html(max_rows=10, max_cols=20)

    def tables(self) -> dict[str, Table]:
        """Those of open, high, low, close, volume and spread that exist."""
        return {name: table for name in FIELDS if (table := getattr(self, name)) is not None}

    def trusts(self, check: str) -> bool:
        """Whether the user has waived a check."""
        return bool(self.trusted & {check, "all"})

    @property
    def traded_close(self) -> Table:
        """The price of one unit at each close, before any adjustment. Orders are sized at it."""
        plain = self.vendor.get("plain_close")
        return self.close if plain is None else np.where(np.isnan(plain), self.close, plain)

    @cached_property
    def fillable(self) -> NDArray[np.bool_]:
        """Where an asset has a price that is no copy, so that an order can fill."""
        priced = ~np.isnan(self.close)
        return priced if self.stale is None else priced & (self.stale != 1)

    def to_frame(self) -> pd.DataFrame:
        """A DataFrame by time. With several assets its columns are (field, symbol)."""
        # Dividends and the like that the prices hold already would count twice if the frame were read again.
        used = list(self.vendor.values()) if "plain_close" in self.vendor else []
        tables = self.tables() | {
            name: table
            for name, table in self.columns.items()
            if not any(np.array_equal(table, other, equal_nan=True) for other in used)
        }
        time = self.time.rename("time")
        if len(self.symbols) == 1:
            frame = pd.DataFrame({name: table[:, 0] for name, table in tables.items()}, index=time)
            frame.attrs["compoundrl"] = {"symbol": self.symbols[0], "named": self.named}
            return frame
        return pd.concat({name: pd.DataFrame(t, time, self.symbols) for name, t in tables.items()}, axis=1)

    def taken(self, rows: NDArray | slice, assets: slice | list[int] = slice(None)) -> Self:
        """The same prices at some of the bars, for some of the assets."""
        cut = _fields({name: table[:, assets][rows] for name, table in all_tables(self).items()})
        if self.events and len(kept := np.arange(len(self))[rows]) and (np.diff(kept) > 1).any():
            # What happened on a bar that is left out has happened by the next.
            events = {kind: table[: kept[-1] + 1, assets] for kind, table in self.events.items()}
            cut["events"] = merged(events, np.r_[kept[0], kept[:-1] + 1])
        symbols = tuple(np.array(self.symbols, object)[assets])
        currencies = self.currencies and tuple(np.array(self.currencies, object)[assets])
        time = self.time[rows]
        finished = self.finished or not len(time) or bool(time[-1] < self.time[-1])
        return replace(self, time=time, symbols=symbols, currencies=currencies, finished=finished, **cut)

    def last_time(self, asset: int | np.intp) -> pd.Timestamp | int:
        """The time of an asset's last price."""
        return self.time[-1 - np.isnan(self.close[::-1, asset]).argmin()]

    def noted(self, note: str, **counts: int) -> Self:
        """The same prices with one more note."""
        added = {name: self.counts.get(name, 0) + count for name, count in counts.items()}
        return replace(self, notes=(*self.notes, note), counts={**self.counts, **added})

    @property
    def dated(self) -> bool:
        """Whether the times are dates, and not row numbers."""
        return isinstance(self.time, pd.DatetimeIndex)

    @property
    def stamps(self) -> NDArray:
        """The times as NumPy has them."""
        return stamps_of(self.time)

    @property
    def gaps(self) -> NDArray[np.float64]:
        """The seconds from each bar to the next, of prices that are dated."""
        return np.diff(self.stamps) / np.timedelta64(1, "s")

    @cached_property
    def bar_seconds(self) -> float | None:
        """The median time from one bar to the next."""
        if not self.dated or len(self) < 2:
            return None
        return float(np.median(self.gaps))

    @cached_property
    def bars_per_year(self) -> float | None:
        """How many bars a year the time stamps show."""
        if not self.dated or self.time[-1] == self.time[0]:
            return None
        return (len(self) - 1) / ((self.time[-1] - self.time[0]) / YEAR)


def all_tables(prices: Prices) -> dict[str, Table]:
    """Every (bars, assets) table: the fields and `stale` by their names, the others as `GROUP/NAME`."""
    grouped = {f"{group}/{name}": table for group in GROUPS for name, table in getattr(prices, group).items()}
    return prices.tables() | ({} if prices.stale is None else {"stale": prices.stale}) | grouped


def with_tables(prices: Prices, time: pd.Index, tables: Mapping[str, Table]) -> Prices:
    """`prices` with these times, and these tables, named as by `all_tables`, in place of all of their own."""
    return replace(prices, time=time, **_fields(tables))


def _fields(tables: Mapping[str, Table]) -> dict[str, Any]:
    found: dict[str, Any] = dict.fromkeys((*FIELDS, "stale")) | {group: {} for group in GROUPS}
    for key, table in tables.items():
        group, is_grouped, name = key.partition("/")
        (found[group] if is_grouped else found)[name or key] = table
    return found


def stamps_of(time: pd.Index) -> NDArray:
    """Times without their zone, which is UTC if there is one, or row numbers. Nothing is copied."""
    return time.asi8.view(f"datetime64[{time.unit}]") if isinstance(time, pd.DatetimeIndex) else time.to_numpy()


def stamp(time: pd.Timestamp | int) -> str | int:
    """A time as JSON has it: ISO 8601, ending in Z if it has a zone; a row number stays a number."""
    return time.isoformat().replace("+00:00", "Z") if isinstance(time, pd.Timestamp) else int(time)


def spoken(time: pd.Timestamp | int) -> str:
    """A time as a sentence has it."""
    text = stamp(time)
    return text.removesuffix("T00:00:00") if isinstance(text, str) else f"row {text}"


def counted(count: int, thing: str) -> str:
    """`1 row` or `1,200 rows`."""
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def merged(events: Mapping[str, Values], first: NDArray[np.intp]) -> dict[str, Values]:
    """The `events` of longer bars, which begin at the rows `first`."""
    shares = np.nan_to_num(events["split"], nan=1.0).cumprod(axis=0) if "split" in events else None
    found = {}
    for kind, table in events.items():
        if kind == "split":
            total = np.multiply.reduceat(np.nan_to_num(table, nan=1.0), first)
        elif kind == "dividend" and shares is not None:
            total = np.add.reduceat(np.nan_to_num(table) * shares, first) / shares[np.r_[first[1:], len(table)] - 1]
        else:
            total = np.add.reduceat(np.nan_to_num(table), first)
        found[kind] = np.where(np.logical_or.reduceat(~np.isnan(table), first), total, np.nan)
    return found
