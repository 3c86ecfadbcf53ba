"""The options that settle what the reader would otherwise guess. Imports nothing heavy."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a price file."""

    symbols: tuple[str, ...] = ()
    """The assets to keep, separated by commas. Default: all."""
    start: str | None = None
    """The first time to keep, as 2020-01-31 or 2020-01-31T09:30, or a row number. Default: the first."""
    end: str | None = None
    """The last time to keep; a date includes its whole day. Default: the last."""
    bar: str | None = None
    """Resample to bars of this length, such as 10s, 1min, 4h, 1d, 1w or 1mo. Default: the file's own."""
    splits: Literal["stop", "adjust", "accept"] = "stop"
    """At a gap that looks like an unadjusted split: stop, adjust earlier prices, or accept it as a return."""
    columns: tuple[str, ...] = ()
    """Which column is which, by name or number from 1, as time=Day,close=5,open=none. Default: by name."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    """The order of day, month and year in dates. Default: what the whole column shows."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark in numbers. Default: what the whole file shows."""
