"""The options that settle what the reader would otherwise guess. Imports nothing heavy."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

from compoundrl.core.errors import require
from compoundrl.data.checks.answers import answers_of, written
from compoundrl.settings.costs import recorded
from compoundrl.settings.fields import hold_to_annotations

CHECKS = ("synthetic", "level", "stale", "prints", "leak", "lag", "dates", "negative", "all")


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
    feature_file: tuple[str, ...] = ()
    """Files of features by time, such as vix.csv or carry=FILE, joined as of each bar's close. Default: none."""
    funding: str | None = None
    """A file of the rates that a perpetual's longs paid, by time. Default: a column called funding, if any."""
    currency: str | None = None
    """The account's currency, such as EUR. Default: the one that all assets have."""
    fx: str | None = None
    """A file of exchange rates by time, with columns such as EURUSD, for assets in other currencies. Default: none."""
    splits: str = "stop"
    """At a move that may be a split: stop, adjust earlier prices, or accept it. For one, SNAP@2022-05-24=accept."""
    trust: tuple[str, ...] = ()
    """Checks to skip: synthetic, level, stale, prints, leak, lag, dates, or all; negative reads prices below 0."""
    columns: tuple[str, ...] = ()
    """Which column is which, by name or number from 1, as time=Day,close=5,open=none. Default: by name."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    """The order of day, month and year in dates. Default: what the whole column shows."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark in numbers. Default: what the whole file shows."""
    time_unit: Literal["s", "ms", "us", "ns", "excel", "row"] | None = None
    """What numeric times count: an epoch's unit, spreadsheet days or rows. Default: by their size."""
    timezone: tuple[str, ...] = ()
    """The zone of times that name none, as America/New_York or -05:00; FILE=ZONE for one file. Default: as written."""
    stamps: tuple[str, ...] = ()
    """Whether a bar is stamped with its start or its end; FILE=end for one file. Default: start."""
    dates: bool = True
    """Whether daily bars that are stamped with a local midnight are read as dates."""
    returns: Literal["fraction", "percent", "gross", "log", "log-percent", "no"] | None = None
    """The unit of returns that stand in place of prices, or no for prices. Default: what the numbers show."""
    parts: Literal["join", "separate"] | None = None
    """Whether files that name no symbol are parts of one series. Default: if their times and prices follow on."""
    wide: bool | None = None
    """Whether each numeric column is an asset's close. Default: by their names and how their numbers behave."""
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
        for name in ("start", "end", "funding", "fx"):  # Python and TOML have dates, paths and tables of their own
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, recorded(name, value) if hasattr(value, "to_csv") else str(value))
        for name in ("columns", "timezone", "stamps", "feature_file"):
            if isinstance(pairs := getattr(self, name), Mapping):
                object.__setattr__(self, name, [f"{key}={value}" for key, value in pairs.items()])
        object.__setattr__(self, "splits", written(self.splits))
        hold_to_annotations(self)
        answers_of(self.splits)
        object.__setattr__(self, "currency", self.currency and self.currency.strip().upper())
        for name in self.trust:
            require(name in CHECKS, f"--trust names {name!r}. Choose from: {', '.join(CHECKS)}.")
        require(0 <= self.skip_rows <= 100_000, f"--skip-rows is {self.skip_rows}. Give 0 to 100000.")
        for value in self.stamps:
            require(
                value.rpartition("=")[2] in ("start", "end"), f"--stamps has {value!r}. Give start, end or FILE=end."
            )

    def of(self, names: Container[str]) -> Self:
        """The options of the file that goes by `names`, in which its own zone and stamps come last."""

        def own(values: tuple[str, ...]) -> tuple[str, ...]:
            return (
                *(each for each in values if "=" not in each),
                *("=" + each.rpartition("=")[2] for each in values if each.rpartition("=")[0] in names),
            )

        return replace(self, timezone=own(self.timezone), stamps=own(self.stamps)) if self.files_named() else self

    def files_named(self) -> set[str]:
        """The files that have a zone or stamps of their own."""
        return {each.rpartition("=")[0] for each in self.timezone + self.stamps} - {""}

    def series_files(self) -> list[tuple[str, str]]:
        """The name, if any, and the path of each file of features."""
        return [("", each) if Path(each).exists() else each.rpartition("=")[::2] for each in self.feature_file]

    @property
    def zone(self) -> str:
        """One file's zone, if it is given any."""
        return "".join(self.timezone[-1:]).removeprefix("=")

    @property
    def at_end(self) -> bool:
        """Whether one file's bars are stamped with their ends."""
        return "".join(self.stamps[-1:]).endswith("end")

    def chosen(self) -> dict[str, Any]:
        """The options that are not at their defaults."""
        return {name: value for name, value in vars(self).items() if value != getattr(type(self), name)}


@dataclass(frozen=True, kw_only=True)
class Request(ReadOptions):
    """The options, and what the caller knows of the columns."""

    features: tuple[str, ...] = ()
    """Those that a study will use."""
    studied: tuple[str, ...] = ()
    """The symbols of the study whose later prices these are."""
