"""The options that settle what the reader would otherwise guess. Imports nothing heavy."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from compoundrl.core.errors import require
from compoundrl.settings.fields import hold_to_annotations

Check: TypeAlias = Literal["synthetic", "level", "stale", "prints", "leak", "lag", "all"]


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
    trust: tuple[Check, ...] = ()
    """Checks to skip, separated by commas: synthetic, level, stale, prints, leak, lag, or all. Default: none."""
    columns: tuple[str, ...] = ()
    """Which column is which, by name or number from 1, as time=Day,close=5,open=none. Default: by name."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    """The order of day, month and year in dates. Default: what the whole column shows."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark in numbers. Default: what the whole file shows."""
    time_unit: Literal["s", "ms", "us", "ns", "excel", "row"] | None = None
    """What numeric times count: an epoch's unit, spreadsheet days or rows. Default: by their size."""
    timezone: str | None = None
    """The zone of times that name none, such as America/New_York. Default: they stay as written."""
    wide: bool | None = None
    """Whether each numeric column is an asset's close. Default: only if no column is named as a close."""
    ticks: bool | None = None
    """Whether rows are ticks, which may share a time stamp. Default: by how fast they come."""
    separator: Literal[",", ";", "|", "tab", "space"] | None = None
    """What separates the cells of a row. Default: the one that gives the most numbers."""
    encoding: str | None = None
    """The text encoding, such as cp1252 or gbk. Default: detected."""
    skip_rows: int = 0
    """Lines at the top to ignore. Titles above the header are skipped without it."""
    sheet: str | None = None
    """The name of the sheet to read in a workbook. Default: the first that holds prices."""

    def __post_init__(self) -> None:
        for name in ("start", "end"):  # Python and TOML have dates and row numbers of their own
            if (time := getattr(self, name)) is not None:
                object.__setattr__(self, name, str(time))
        if isinstance(self.columns, Mapping):
            object.__setattr__(self, "columns", [f"{role}={name}" for role, name in self.columns.items()])
        hold_to_annotations(self)
        require(0 <= self.skip_rows <= 100_000, f"--skip-rows is {self.skip_rows}. Give 0 to 100000.")

    def chosen(self) -> dict[str, Any]:
        """The options that are not at their defaults."""
        return {name: value for name, value in vars(self).items() if value != getattr(ReadOptions, name)}
