"""The assets that a table holds, each with the call that parses its rows."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.core.errors import InputError, require
from compoundrl.data.prices import FIELDS, YEAR
from compoundrl.data.reading.assets.returns import UNITS, Clues, returns_unit, stated
from compoundrl.data.reading.assets.roles import Asset, Chosen, chosen_columns, find_assets, is_wanted
from compoundrl.data.reading.assets.rows import Rows
from compoundrl.data.reading.assets.symbols import ordinary_shares, rows_by_symbol, symbol_column
from compoundrl.data.reading.options import ReadOptions
from compoundrl.data.reading.tables.numbers import Numbers, is_numeric
from compoundrl.data.reading.tables.sheet import Sheet, garbled, listed
from compoundrl.data.reading.times.columns import is_counter, is_dated
from compoundrl.data.reading.times.counts import is_count
from compoundrl.data.reading.times.timeline import Timeline
from compoundrl.data.reading.vocabulary import ADJUSTED, MIDPOINTS, PRICES, VENDOR, folded, key, role_of

Pick = NDArray[np.intp] | slice


def list_assets(line: Timeline, options: ReadOptions, features: Sequence[str]) -> dict[str, Callable[[], Rows]]:
    """The assets by symbol, which is empty if the data names none, in the order in which they first appear."""
    chosen = chosen_columns(line.sheet, options.columns)
    symbols = symbol_column(line, chosen)
    line = line if symbols is None else ordinary_shares(line, symbols)
    sheet, groups = line.sheet, {} if symbols is None else rows_by_symbol(line, symbols)
    free = _free_columns(line, symbols, chosen, features)
    numbers = Numbers(sheet, [index for index in free if is_numeric(sheet.columns[index])], options.decimal)
    assets = find_assets(numbers, free, chosen, features, options, long=len(groups) > 1)
    found: dict[str, tuple[Asset, Pick]] = {asset.symbol: (asset, slice(None)) for asset in assets}
    if len(assets) > 1:
        _check_side_by_side(line, len(groups))
    elif groups:
        found = {symbol: (assets[0], rows if len(groups) > 1 else slice(None)) for symbol, rows in groups.items()}
    parser = _Parser(line, numbers, features, _layout_notes(sheet, free, assets), len(assets) > 1)
    unit = options.returns or parser.unit_in(list(found.values()))
    return {symbol: partial(parser.rows, asset, pick, unit) for symbol, (asset, pick) in found.items()}


def _free_columns(line: Timeline, symbols: int | None, chosen: Chosen, features: Sequence[str]) -> list[int]:
    """The columns that may hold an asset's numbers."""
    free, headed = [], line.sheet.has_header
    for index, column in enumerate(line.sheet.columns):
        asked = index in chosen.values() or is_wanted(column.name, features)
        # DATA and T are tickers too.
        other_time = role_of(column.name)[0] == "time" and not (
            is_numeric(column) and any(re.search(r"[.,]0*[1-9]", cell) for cell in column.sample)
        )
        numbering = (headed or (index == 0 and line.columns)) and is_counter(column)
        unnamed_index = index == 0 and headed and not column.name
        if index not in (*line.columns, symbols) and (asked or not (other_time or numbering or unnamed_index)):
            free.append(index)
    return free


def _check_side_by_side(line: Timeline, symbols: int) -> None:
    """Refuse assets in columns of their own that also have dates of their own, or a column of symbols."""
    sheet = line.sheet
    for index, column in enumerate(sheet.columns):
        if line.columns and index not in line.columns and is_dated(column):
            require(
                column.sample == sheet.columns[line.columns[0]].sample,
                f"{sheet.source}: columns {line.columns[0] + 1} and {index + 1} hold different dates, so the prices "
                "on a row may not be of one time. Save each asset as a file of its own; files are joined by time.",
            )
    require(
        symbols < 2,
        f"{sheet.source} has a column of symbols and none named as the close. Name it with --columns close=NAME.",
    )


def _layout_notes(sheet: Sheet, free: list[int], assets: list[Asset]) -> tuple[str, ...]:
    notes, roles = list(sheet.notes), assets[0].fields
    if not sheet.has_header and len(assets) == 1:
        numbered = ",".join(f"{role}={index + 1}" for role, index in roles.items() if role != "trade")
        notes.append(f"There is no header, so the columns were read as --columns {numbered}.")
    used = {index for asset in assets for index in (*asset.fields.values(), *asset.own.values())}
    if len(assets) > 1 and (unused := [sheet.title(i) for i in free if i not in used and sheet.columns[i].name]):
        notes.append(f"Columns without prices were left out: {listed(unused)}.")
    for name in assets[0].own if not roles.keys() & {"adj_close", "factor"} else ():
        if re.search(ADJUSTED, folded(name).replace("_", " ")):
            notes.append(
                f"The column {name!r} was not used. If it holds adjusted closes, give --columns adj_close=NAME."
            )
    if sheet.guessed and (unknown := [name for name in assets[0].own if garbled(name)]):
        notes.append(f"The columns {listed(unknown)} are not known.{garbled(unknown[0])}")
    return tuple(notes)


@dataclass(frozen=True)
class _Parser:
    """Turns some columns and rows of a table into an asset's `Rows`."""

    line: Timeline
    numbers: Numbers
    features: Sequence[str]
    notes: tuple[str, ...]
    side_by_side: bool

    def unit_in(self, assets: list[tuple[Asset, Pick]]) -> str | None:
        """The unit of returns that a sample of the assets shows, or None for prices."""
        sheet, (first, pick) = self.line.sheet, assets[0]
        if "close" not in first.fields or first.fields.keys() & {"high", "bid", "adj_close"}:
            return None
        sample, column = assets[:: len(assets) // 20 + 1], sheet.columns[first.fields["close"]]
        columns = [self.numbers.lenient(asset.fields["close"])[rows][-5000:] for asset, rows in sample]
        time, role = self.line.time[pick][-5000:], role_of(column.name)[0]
        years = (time.max() - time.min()) / YEAR if self.line.dated else 0
        words = " ".join([Path(sheet.source).name, sheet.titles, column.name])
        role = "returns" if role in ("returns", "total_return") else role * (role == "close")
        signed = any(cell.endswith("%") for cell in column.sample) and all(
            cell[-1] not in "0123456789" for cell in column.sample
        )
        return returns_unit(
            columns, Clues(sheet.source, words, role, (len(time) - 1) / years if years else 252, signed)
        )

    def rows(self, asset: Asset, pick: Pick, unit: str | None) -> Rows:
        """The numbers of `asset` in the rows to `pick`."""
        sheet, numbers, notes = self.line.sheet, self.numbers, self.notes
        places, checked, has_returns = (
            np.arange(len(sheet))[pick] if sheet.short_rows else None,
            self._priced(asset, pick),
            unit in UNITS,
        )
        values = {}
        for role, index in asset.fields.items():
            if role in (*VENDOR, "trade") or key(sheet.columns[index].name) in MIDPOINTS:
                values[role] = self._coded(role, index)[pick]
            else:
                price = role in PRICES and not has_returns
                values[role] = numbers.read(index, pick if role == "close" else checked, price=price)[pick]
        titles = {role: sheet.title(index) for role, index in asset.fields.items() if role != "trade"}
        if has_returns:
            require("close" in values, f"{sheet.source} has no column of returns. Name it with --columns close=NAME.")
            values, titles = {"returns": UNITS[str(unit)](stated(values["close"]))}, {"returns": titles["close"]}
            notes += (f"The numbers were read as returns ({unit}), and compounded from 1. --returns sets the unit.",)
        if numbers.assumed & set(asset.fields.values()) and not has_returns:
            notes += ("Every point has three digits after it, and was taken as a decimal point. See --decimal.",)
        if self.line.columns:
            titles = {"time": " and ".join(map(sheet.title, self.line.columns))} | titles
        own = {name: each[pick] for name, each in self._own(asset, checked).items()}
        wanted = [name for name in own if is_wanted(name, self.features)]

        def place(row: int) -> str:
            return sheet.place(row if isinstance(pick, slice) else pick[row])

        if places is not None:
            _check_short_rows(sheet, places, values)
        return Rows(self.line.time[pick], values, own, wanted, titles, place, notes, {}, self.side_by_side)

    def _priced(self, asset: Asset, pick: Pick) -> Pick:
        """The rows in which text is a fault. A row without a close may well say Holiday or Dividend."""
        if "close" not in asset.fields or "bid" in asset.fields:
            return pick
        close, text = self.numbers.parse(asset.fields["close"])
        priced = None if text is None else np.arange(len(close))[pick][~np.isnan(close[pick])]
        return pick if priced is None or not len(priced) else priced

    def _own(self, asset: Asset, checked: Pick) -> dict[str, NDArray[np.float64]]:
        """The features that are wanted, and the other columns that are all numbers."""
        own = {}
        for name, index in ({self.line.sheet.columns[i].name: i for i in asset.fields.values()} | asset.own).items():
            if is_wanted(name, self.features) and name.lower() not in FIELDS:
                own[name] = self.numbers.read(index, checked)
            elif name in asset.own and (values := self.numbers.optional(index)) is not None:
                own[name] = values
        return own

    @cached_property
    def _coded(self) -> Callable[[str, int], NDArray[np.float64]]:
        """A vendor's column as numbers. A name becomes one that is the same in every file."""

        def coded(role: str, index: int) -> NDArray[np.float64]:
            column = self.line.sheet.columns[index]
            if role.endswith(("contract", "trade")) and not (is_numeric(column) and all(map(is_count, column.sample))):
                names = column.text.to_numpy(False)
                return np.where(names == "", np.nan, pd.util.hash_array(names) >> 12)
            values = self.numbers.lenient(index)
            return np.abs(values) if role == "close" else stated(values) if role == "total_return" else values

        return cache(coded)


def _check_short_rows(sheet: Sheet, places: NDArray[np.intp], values: dict[str, NDArray[np.float64]]) -> None:
    """Refuse a row with too few cells, unless those that it has make sense where they stand."""
    close = values.get("close", np.nan)
    wrong = (
        (close > values.get("high", np.inf))
        | (close < values.get("low", 0))
        | (values.get("adj_close", 0) > 10 * close)
    )
    for row in places[wrong & np.isin(sheet.source_rows(places), sheet.short_rows)][:1]:
        raise InputError(
            f"{sheet.place(row)} has fewer cells than the header has names, and its numbers do not fit their columns. "
            "Put in the missing cell."
        )
