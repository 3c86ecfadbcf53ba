"""Tables that hold no prices: as DataFrames, and joined to bars as features."""

import io
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from compoundrl.core.errors import InputError, require
from compoundrl.data.prices import FIELDS, Prices, spoken, stamps_of
from compoundrl.data.reading.clock import DAY, SECOND, Stamps, are_dates, bar_length, spans
from compoundrl.data.reading.columns import Groups, rows_by_symbol, symbol_column
from compoundrl.data.reading.delimited import numbered_lines
from compoundrl.data.reading.files import SEPARATORS, is_path
from compoundrl.data.reading.numbers import Numbers, is_numeric
from compoundrl.data.reading.options import ReadOptions, Request
from compoundrl.data.reading.sheet import Sheet, listed
from compoundrl.data.reading.sources import names_of, sources_of
from compoundrl.data.reading.tables import load_sheet
from compoundrl.data.reading.times import Timeline, is_counter, read_timeline
from compoundrl.data.reading.vocabulary import VALUE_NAMES, bare, key, role_of


def read_series(source: Any) -> pd.DataFrame:
    """The columns of numbers in a file or a DataFrame, oldest first. Times with a zone are given in UTC, without it."""
    return _numbers(frame_of(timeline(source, ReadOptions())), source).sort_index(kind="stable").tz_localize(None)


def read_titled(text: str, name: str, titles: Mapping[str, str]) -> pd.DataFrame:
    """A small table with a row for each symbol, whose columns may have the `titles` of each term.

    It may hold no number to tell it by, and a symbol such as LOW may pass for a name, so its header is known by them.
    """
    known, readings = " ".join(titles.values()).split(), {mark: numbered_lines(text, mark, name) for mark in SEPARATORS}
    lines = {mark: [line for line in reading if "".join(line[1]).strip()] for mark, reading in readings.items()}
    heads = [(mark, at, cells) for mark in lines for at, (_, cells) in enumerate(lines[mark][:50])]
    require(heads, f"{name} is empty. Give a table with a column called symbol.")
    mark, at, header = max(heads, key=lambda head: (sum(key(c) in known for c in head[2]), -head[1], len(head[2])))
    places = [header.index(cell) for title in titles["symbol"].split() for cell in header if key(cell) == title]
    require(places or not header[0], f"{name} has no column symbol. Give that, and any of {listed([*titles][1:])}.")
    header[places[0] if places else 0], rows = "symbol", lines[mark][at + 1 :]
    for place, cells in rows:
        require(not "".join(cells[len(header) :]).strip(), f"{place} has more cells than the header.")
    texts = (["".join(cells[index : index + 1]) for _, cells in rows] for index in range(len(header)))
    sheet = Sheet.of(name, zip(header, texts, strict=True), [place for place, _ in rows], continental=mark == ";")
    return frame_of(Timeline(sheet, pd.RangeIndex(len(rows)), ()))


def side_tables(given: str, options: ReadOptions) -> Iterator[tuple[str, Timeline]]:
    """Each file at the path that an option gives, or the table whose text it holds, after the symbol in its name."""
    is_text = "\n" in given
    for source in sources_of(io.StringIO(given) if is_text else given, Request()):
        yield source.symbol, timeline(source.content, options.of(() if is_text else names_of(given)))


def timeline(source: Any, options: ReadOptions) -> Timeline:
    """The dated rows of a file or a DataFrame. Of the `options`, only those on times are for such a table too."""
    own = ReadOptions(**{name: getattr(options, name) for name in ("timezone", "stamps", "date_order", "dates")})
    line = read_timeline(load_sheet(source, own), {}, own)
    require(line.dated, f"{line.sheet.source} has no dates. Give it a column called time.")
    return line


def frame_of(line: Timeline, assets: Container[str] = ()) -> pd.DataFrame:
    """The other columns by time: numbers as floats, with NaN for an empty cell, and symbols and the rest as text.

    One of the `assets`, in lower case, may be called as columns of symbols are.
    """
    free = {i: each for i, each in enumerate(line.sheet.columns) if i not in line.columns and not is_counter(each)}
    labels = [i for i in line.sheet.named("symbol") if line.sheet.columns[i].name.casefold() not in assets]
    numeric = [i for i, each in free.items() if is_numeric(each) and i not in labels]
    numbers = Numbers(line.sheet, numeric, None)
    columns: dict[str, np.ndarray] = {}
    for index, each in free.items():
        name = each.name or f"column{index + 1}"
        cells = numbers.read(index) if index in numeric else each.text.to_numpy(False)
        require(
            name not in columns or index not in numeric or pd.Series(cells).equals(pd.Series(columns[name])),
            f"{line.sheet.source} has several columns called {name!r}. Give each its own name, in one row.",
        )
        columns[name] = cells
    return pd.DataFrame(columns, line.time)


def _numbers(frame: pd.DataFrame, source: Any) -> pd.DataFrame:
    numbers = frame.select_dtypes(float)
    name = source if is_path(source) else "The table"
    require(numbers.shape[1], f"{name} has no column of numbers beside its times. Give it one.")
    return numbers


class FeatureFile:
    """A file of features, with a column each, a column for each symbol, or a column of symbols."""

    def __init__(self, name: str, path: str, options: ReadOptions, symbols: Sequence[str]) -> None:
        """`name` is what the user calls its feature, if anything, and `symbols` are those of the prices."""
        own, known = options.of(names_of(path)), {each.casefold() for each in symbols}
        self.path, self.at_end, self.stem = path, own.at_end, name or bare(path).name
        self.line, self.rows = _without_symbols(timeline(path, own), known)
        frame = frame_of(self.line, known)
        numbers = _numbers(frame.assign(value=1.0) if self.rows and frame.empty else frame, path)
        has_repeats = len(self.rows) < len(numbers) if self.rows else (numbers.count() > 1).any()
        self.lists_members = has_repeats and (numbers.fillna(1) == 1).all(axis=None)
        """Whether it only says who is in, time after time. Whoever a time leaves out is then out, and not as before."""
        self.wide = {title.casefold(): column.to_numpy() for title, column in numbers.items()}
        if len(self.wide) < 2 or 2 * len(known & self.wide.keys()) < min(len(known), len(self.wide)):
            self.wide = {}
        if closes := [title for title in numbers if role_of(title)[0] in ("close", "funding")]:
            numbers = numbers[closes[:1]] if any(key(title) in FIELDS for title in numbers) else numbers
        is_unnamed = numbers.shape[1] == 1 and (name or key(numbers.columns[0]) in (*VALUE_NAMES, *FIELDS))
        self.numbers = numbers.set_axis([self.stem], axis=1) if is_unnamed else numbers.add_prefix(name and f"{name}_")

    @cached_property
    def _zoned_time(self) -> pd.Index:
        return self.line.in_own_zone().time

    def _own(self, prices: Prices) -> pd.DataFrame:
        """What the file has for one asset, on its clock and under the features' names."""
        require(prices.dated, f"{self.path} is joined by time, but the prices have row numbers. Give them dates.")
        symbol, time = prices.symbols[0].casefold(), self._zoned_time if prices.time.tz else self.line.time
        require(
            bool(time.tz) == bool(prices.time.tz) or are_dates(stamps_of(time)) or are_dates(prices.stamps),
            f"Of {self.path} and the prices, only one has a time zone. Name the other's with --timezone FILE=ZONE.",
        )
        frame = pd.DataFrame({self.stem: self.wide.get(symbol, np.nan)}, self.line.time) if self.wide else self.numbers
        frame = frame.set_axis(time).iloc[self.rows.get(symbol, slice(0)) if self.rows else slice(None)]
        return frame.groupby(level=0).max().reindex(time.unique()).fillna(0.0) if self.lists_members else frame

    def features(self, prices: Prices, at_end: bool) -> Prices:
        """One asset's `prices` with the latest values that were complete at each bar's close."""
        frame, columns = self._own(prices), dict(prices.columns)
        for name, column in frame.items():
            require(
                name.casefold() not in (each.casefold() for each in (*columns, *FIELDS)),
                f"{self.path} has a column {name!r}, as the prices have. Give --feature-file NAME={self.path}.",
            )
            values = self._once(column[np.isfinite(column)])
            if values.empty:
                columns[name] = np.full(prices.close.shape, np.nan)
                prices = prices.noted(f"{self.path} has no value of {name} for it.")
                continue
            stamps = stamps_of(values.index)
            known, closes = spans(stamps, self.at_end)[1], _closes(prices, at_end, bar_length(stamps))
            latest = np.searchsorted(np.maximum.accumulate(known), closes, "right")
            columns[name] = np.r_[np.nan, values][latest, None]
            uses = np.bincount(latest, minlength=len(values) + 1)[1:]
            is_behind = uses[-1] > uses[-250:-1].max(initial=1) and bar_length(stamps) <= bar_length(prices.stamps)
            if is_behind or closes[-1] - known[-1] > 5 * DAY + 2 * max(np.diff(known[-20:]), default=DAY):
                prices = prices.noted(f"{name} ends at {spoken(values.index[-1])}, and later bars repeat that value.")
        return replace(prices, columns=columns, features=(*prices.features, *frame))

    def _once(self, values: pd.Series) -> pd.Series:
        """One value for each time, in order. Only ticks may differ, since a revised figure would hold the future."""
        by_time = values.groupby(level=0)
        last = by_time.last()
        if len(last) < len(values) and bar_length(stamps_of(last.index)) >= 60 * SECOND:
            for time in last.index[by_time.nunique() > 1]:
                raise InputError(
                    f"{self.path} has several values of {values.name} at {spoken(time)}. Keep the one that was known "
                    "then. If they are of different assets, name those in a column called symbol."
                )
        return last


def _without_symbols(line: Timeline, known: set[str]) -> tuple[Timeline, Groups]:
    """`line` without its column of the `known` symbols, and the rows of each. A single series has neither."""
    column = symbol_column(line, {})
    if column is None:  # Beside dates alone, codes such as 600519 pass for values unless the prices have them.
        column = next((i for i in line.sheet.named("symbol") if known & set(line.sheet.columns[i].sample)), None)
    if column is None or (line.time.is_unique and line.sheet.columns[column].name.casefold() in known):
        return line, {}
    rows = {symbol.casefold(): each for symbol, each in rows_by_symbol(line, column).items()}
    if known.isdisjoint(rows):
        is_one = len(rows) == 1 or (line.time.is_unique and column not in line.sheet.named("symbol"))
        require(is_one, f"{line.sheet.source} has none of the prices' symbols. Name them alike.")
        rows = {}
    ids = line.sheet.named("permanent_id")
    return replace(line, columns=(*line.columns, column, *ids)), rows


def _closes(prices: Prices, at_end: bool, pace: np.timedelta64) -> Stamps:
    """The earliest time at which each bar can have closed, for values that come at this `pace`."""
    stamps, dated = prices.stamps, are_dates(prices.stamps)
    ends = spans(stamps, at_end)[1]
    if pace < 0.8 * bar_length(stamps) and prices.open is None:
        ends = np.minimum(ends, stamps + DAY * dated)  # a lone price may be of the moment at which it stands
    # A date does not say at what hour its market closed, unless that never does.
    hidden = dated and pace < DAY and not (prices.time.tz and prices.time.day_of_week.nunique() == 7)
    return ends - DAY * hidden
