"""Prices as every other layer sees them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Table: TypeAlias = NDArray[np.float64]
"""(bars, assets), NaN where an asset has no value."""

FIELDS = ("open", "high", "low", "close", "volume", "spread")
YEAR = pd.Timedelta(days=365.25)


@dataclass(frozen=True)
class Jump:
    """A move that may be an unadjusted split or a bad print."""

    time: pd.Timestamp | int
    symbol: str
    ratio: float
    """The price at `time` over the one before."""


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
    columns: Mapping[str, Table] = field(default_factory=dict)
    """The source's other numeric columns, which a study may use as features."""
    named: bool = False
    """Whether the data itself states the symbols. A file's name is no evidence of what it holds."""
    notes: tuple[str, ...] = ()
    """What the reader found or decided that affects a result, as sentences."""
    jumps: tuple[Jump, ...] = ()

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice) -> Self:
        """The same prices over a slice of the bars."""
        cut = {name: table[rows] for name, table in self.tables().items()}
        columns = {name: table[rows] for name, table in self.columns.items()}
        time = self.time[rows]
        jumps = tuple(jump for jump in self.jumps if jump.time in time)
        return replace(self, time=time, columns=columns, jumps=jumps, **cut)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        span = f", {stamp(self.time[0])} to {stamp(self.time[-1])}" if len(self) else ""
        return f"Prices({len(self):,} bars of {', '.join(self.symbols)}{span})"

    def _repr_html_(self) -> str:
        return self.to_frame().to_html(max_rows=10, max_cols=20)

    def tables(self) -> dict[str, Table]:
        """Those of open, high, low, close, volume and spread that exist."""
        return {name: table for name in FIELDS if (table := getattr(self, name)) is not None}

    def to_frame(self) -> pd.DataFrame:
        """A DataFrame by time. With several assets its columns are (field, symbol)."""
        tables = self.tables() | dict(self.columns)
        time = self.time.rename("time")
        if len(self.symbols) == 1:
            return pd.DataFrame({name: table[:, 0] for name, table in tables.items()}, index=time)
        return pd.concat({name: pd.DataFrame(t, time, self.symbols) for name, t in tables.items()}, axis=1)

    @property
    def dated(self) -> bool:
        """Whether the times are dates, and not row numbers."""
        return isinstance(self.time, pd.DatetimeIndex)

    @cached_property
    def bar_seconds(self) -> float | None:
        """The median time from one bar to the next."""
        if not self.dated or len(self) < 2:
            return None
        return float(np.median(np.diff(self.time.values) / np.timedelta64(1, "s")))

    @property
    def bars_per_year(self) -> float | None:
        """How many bars a year the time stamps show."""
        if not self.dated or self.time[-1] == self.time[0]:
            return None
        return (len(self) - 1) / ((self.time[-1] - self.time[0]) / YEAR)


def stamp(time: pd.Timestamp | int) -> str | int:
    """A time as JSON has it: ISO 8601, ending in Z if it has a zone; a row number stays a number."""
    return time.isoformat().replace("+00:00", "Z") if isinstance(time, pd.Timestamp) else int(time)
