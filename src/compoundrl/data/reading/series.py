"""Tables that hold no prices: as DataFrames, and joined to bars as features."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from compoundrl.core.errors import require
from compoundrl.data.prices import FIELDS, Prices, spoken, stamps_of
from compoundrl.data.reading.clock import DAY, Stamps, are_dates, bar_length, spans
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
    return _numbers(frame_of(timeline(source, ReadOptions())), source).tz_localize(None)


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


def frame_of(line: Timeline) -> pd.DataFrame:
    """The other columns by time: numbers as floats, with NaN for an empty cell, and symbols and the rest as text."""
    free = {i: each for i, each in enumerate(line.sheet.columns) if i not in line.columns and not is_counter(each)}
    numeric = [i for i, each in free.items() if is_numeric(each) and role_of(each.name)[0] != "symbol"]
    numbers = Numbers(line.sheet, numeric, None)
    columns = {
        each.name or f"column{i + 1}": numbers.read(i) if i in numeric else each.text.to_numpy(False)
        for i, each in free.items()
    }
    return pd.DataFrame(columns, line.time)


def _numbers(frame: pd.DataFrame, source: Any) -> pd.DataFrame:
    numbers = frame.select_dtypes(float)
    name = source if is_path(source) else "The table"
    require(numbers.shape[1], f"{name} has no column of numbers beside its times. Give it one.")
    return numbers.sort_index(kind="stable")


class FeatureFile:
    """A file of features, with a column each, a column for each symbol, or a column of symbols."""

    def __init__(self, name: str, path: str, options: ReadOptions) -> None:
        """`name` is what the user calls its feature, if anything."""
        own = options.of(names_of(path))
        self.name, self.path, self.at_end, self.line = name, path, own.at_end, timeline(path, own)
        self.frame = frame_of(self.line)

    @cached_property
    def lists_members(self) -> bool:
        """Whether it only says who is in, time after time. Whoever a time leaves out is then out, and not as before."""
        numbers = self.frame.select_dtypes(float)
        labels = [name for name in self.frame if role_of(name)[0] == "symbol"]
        has_repeats = self.frame.duplicated(labels).any() if labels else (numbers.count() > 1).any()
        return bool(has_repeats and (numbers.fillna(1) == 1).all(axis=None))

    def columns_for(self, prices: Prices, symbols: list[str]) -> pd.DataFrame:
        """What the file has for one asset among the `symbols`, on its clock and under the features' names."""
        frame, symbol, stem = self.frame, prices.symbols[0].casefold(), self.name or bare(self.path).name
        require(prices.dated, f"{self.path} is joined by time, but the prices have row numbers. Give them dates.")
        frame = frame.set_axis(self.line.in_own_zone().time) if prices.time.tz else frame
        by_date = are_dates(stamps_of(frame.index)) or are_dates(prices.stamps)
        require(
            by_date or bool(frame.index.tz) == bool(prices.time.tz),
            f"Of {self.path} and the prices, only one has a time zone. Name the other's with --timezone FILE=ZONE.",
        )
        known, numbers = {each.casefold() for each in symbols}, _numbers(frame, self.path)
        for labels in (frame[name].str.casefold() for name in frame if role_of(name)[0] == "symbol"):
            if labels.nunique() > 1 or labels.iloc[0] in known:
                require(labels.isin(known).any(), f"{self.path} has none of the prices' symbols. Name them alike.")
                numbers = _numbers(frame[labels == symbol], self.path)
        by_symbol = numbers.rename(columns=str.casefold)
        if numbers.shape[1] > 1 and 2 * len(known & set(by_symbol)) >= min(len(known), numbers.shape[1]):
            return by_symbol.reindex(columns=[symbol]).set_axis([stem], axis=1)
        if closes := [name for name in numbers if role_of(name)[0] in ("close", "funding")]:
            numbers = numbers if not any(key(name) in FIELDS for name in numbers) else numbers[closes[:1]]
        if numbers.shape[1] == 1 and (self.name or key(numbers.columns[0]) in (*VALUE_NAMES, *FIELDS)):
            return numbers.set_axis([stem], axis=1)
        return numbers.add_prefix(self.name and f"{self.name}_")

    def features(self, prices: Prices, at_end: bool, symbols: list[str]) -> Prices:
        """One asset's `prices` with the latest values that were complete at each bar's close."""
        frame, columns = self.columns_for(prices, symbols), dict(prices.columns)
        if self.lists_members:
            times = (self.line.in_own_zone() if prices.time.tz else self.line).time.unique()
            frame = frame.groupby(level=0).max().reindex(times.sort_values()).fillna(0.0)
        for name in frame:
            require(
                name.casefold() not in (each.casefold() for each in (*columns, *FIELDS)),
                f"{self.path} has a column {name!r}, as the prices have. Give --feature-file NAME={self.path}.",
            )
            values = frame[name][np.isfinite(frame[name])].groupby(level=0).last()
            columns[name] = np.full(prices.close.shape, np.nan)
            if len(values):
                stamps = stamps_of(values.index)
                known, closes = spans(stamps, self.at_end)[1], _closes(prices, at_end, bar_length(stamps))
                latest = np.searchsorted(np.maximum.accumulate(known), closes, "right")
                columns[name] = np.r_[np.nan, values][latest, None]
                uses = np.bincount(latest, minlength=len(values) + 1)[1:]
                is_behind = uses[-1] > uses[-250:-1].max(initial=1) and bar_length(stamps) <= bar_length(prices.stamps)
                if is_behind or closes[-1] - known[-1] > 5 * DAY + 2 * max(np.diff(known[-20:]), default=DAY):
                    last = spoken(values.index[-1])
                    prices = prices.noted(f"{name} ends at {last}, and later bars repeat that value.")
        return replace(prices, columns=columns, features=(*prices.features, *frame))


def _closes(prices: Prices, at_end: bool, pace: np.timedelta64) -> Stamps:
    """The earliest time at which each bar can have closed, for values that come at this `pace`."""
    stamps, dated = prices.stamps, are_dates(prices.stamps)
    ends = spans(stamps, at_end)[1]
    if pace < 0.8 * bar_length(stamps) and prices.open is None:
        ends = np.minimum(ends, stamps + DAY * dated)  # a lone price may be of the moment at which it stands
    # A date does not say at what hour its market closed, unless that never does.
    hidden = dated and pace < DAY and not (prices.time.tz and prices.time.day_of_week.nunique() == 7)
    return ends - DAY * hidden
