"""Some columns and rows of a table as one asset's numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.core.errors import InputError, require
from compoundrl.data.prices import FIELDS, YEAR
from compoundrl.data.reading.assets.returns import (
    UNITS,
    Values,
    as_returns,
    has_percent_signs,
    is_stray,
    returns_unit,
    stated,
)
from compoundrl.data.reading.assets.roles import Asset, is_wanted
from compoundrl.data.reading.assets.rows import Rows
from compoundrl.data.reading.options import ReadOptions
from compoundrl.data.reading.tables.numbers import Numbers
from compoundrl.data.reading.tables.sheet import Column, Pick, Place, picked
from compoundrl.data.reading.times.counts import is_count
from compoundrl.data.reading.times.timeline import Timeline
from compoundrl.data.reading.vocabulary import PRICES, VENDOR, WORDS, key, role_of


@dataclass(frozen=True)
class Parser:
    """Parses each column of a table once, however many assets share it."""

    line: Timeline
    numbers: Numbers
    features: Sequence[str]
    notes: tuple[str, ...]
    side_by_side: bool
    _vendor: dict[int, Values] = field(default_factory=dict)

    def sorted_out(self, assets: dict[str, tuple[Asset, Pick]], options: ReadOptions) -> tuple[str | None, list[str]]:
        """The unit of the returns that the assets show, or None for prices, and the symbols that do not fit it."""
        asked = [each for symbol, each in assets.items() if is_wanted(symbol, options.symbols)]
        judged, sheet = asked or list(assets.values()), self.line.sheet
        first, pick = judged[0]
        if "close" not in first.fields or first.fields.keys() & {"high", "bid", "adj_close"}:
            return options.returns, []

        def latest(asset: Asset, rows: Pick) -> tuple[Column, Values]:
            index = asset.fields.get("close", first.fields["close"])
            return sheet.columns[index], stated(self.numbers.lenient(index)[rows][-5000:])

        time = self.line.time[pick][-5000:]
        year = len(time) / years if self.line.dated and (years := (time.max() - time.min()) / YEAR) else None
        unit = options.returns or returns_unit(
            [latest(*each) for each in judged[:: len(judged) // 20 + 1]], sheet, year
        )
        columns = {symbol: latest(*each) for symbol, each in assets.items()} if self.side_by_side and not asked else {}
        strays = [symbol for symbol, (at, values) in columns.items() if is_stray(values, _unit_of(at, unit), year)]
        return unit, strays if len(strays) <= (len(assets) - 1 if unit in UNITS else len(assets) / 2) else []

    def rows(self, asset: Asset, pick: Pick, unit: str | None) -> Rows:
        """The numbers of `asset` in the rows to `pick`, which are returns if they have a `unit`."""
        sheet, checked = self.line.sheet, self._priced(asset, pick)
        values = {
            role: self._read(role, at, pick if role == "close" else checked, unit)[pick]
            for role, at in asset.fields.items()
        }
        own = {name: each[pick] for name, each in self._own(asset, checked).items()}
        titles = {"time": " and ".join(map(sheet.title, self.line.columns))} if self.line.columns else {}
        titles |= {role: sheet.title(index) for role, index in asset.fields.items() if role != "trade"}
        wanted = [name for name in own if is_wanted(name, self.features)]
        if key(titles.get("close", "")) in WORDS["midpoints"]:
            values["close"] = np.abs(values["close"])
        place = picked(sheet.place, pick)
        if sheet.short is not None:
            _check_short_rows(sheet.short[pick], place, values)
        rows = Rows(self.line.time[pick], values, own, wanted, titles, place, self.notes, {}, self.side_by_side)
        if unit in UNITS:
            require("close" in values, f"{sheet.source} has no column of returns. Name it with --columns close=NAME.")
            return as_returns(rows, _unit_of(sheet.columns[asset.fields["close"]], unit))
        if self.numbers.assumed & set(asset.fields.values()):
            return rows.noted("Every point has three digits after it, and was taken as a decimal point. See --decimal.")
        return rows

    def _read(self, role: str, index: int, checked: Pick, unit: str | None) -> Values:
        column = self.line.sheet.columns[index]
        if role not in (*VENDOR, "trade"):
            # CRSP writes letters for missing returns.
            strict = role_of(column.name)[0] != "total_return"
            return self.numbers.read(index, checked if strict else slice(0), price=role in PRICES and unit not in UNITS)
        if index not in self._vendor:
            is_name = role.endswith(("contract", "trade")) and not all(map(is_count, column.sample))
            self._vendor[index] = _coded(column) if is_name else stated(self.numbers.lenient(index))
        return self._vendor[index]

    def _priced(self, asset: Asset, pick: Pick) -> Pick:
        """The rows in which text is a fault. A row without a close may well say Holiday or Dividend."""
        if "close" not in asset.fields or "bid" in asset.fields:
            return pick
        close, text = self.numbers.parse(asset.fields["close"])
        if text is None:
            return pick
        blank = np.isnan(close[pick])
        return pick if blank.all() else np.flatnonzero(~blank) if isinstance(pick, slice) else pick[~blank]

    def _own(self, asset: Asset, checked: Pick) -> dict[str, Values]:
        """The features that are wanted, and the other columns that are all numbers."""
        own = {}
        for name, index in (asset.own | {self.line.sheet.columns[i].name: i for i in asset.fields.values()}).items():
            if is_wanted(name, self.features) and name.lower() not in FIELDS:
                own[name] = self.numbers.read(index, checked)
            elif name in asset.own and (values := self.numbers.optional(index)) is not None:
                own[name] = values
        return own


def _unit_of(column: Column, unit: str | None) -> str:
    """The unit of one column's numbers in a table of this `unit`."""
    without_percent = {"percent": "fraction", "log-percent": "log"}
    return without_percent[unit] if unit in without_percent and has_percent_signs(column) else unit or "no"


def _coded(column: Column) -> Values:
    """Names as numbers that are the same in every file."""
    names = column.text.to_numpy(False)
    return np.where(names == "", np.nan, pd.util.hash_array(names) >> 12)


def _check_short_rows(short: NDArray[np.bool_], place: Place, values: dict[str, Values]) -> None:
    """Refuse a row with too few cells, unless those that it has make sense where they stand."""
    close, high, low, adjusted = (values.get(role, np.nan) for role in ("close", "high", "low", "adj_close"))
    for row in np.flatnonzero(short & ((close > high) | (close < low) | (adjusted > 10 * close)))[:1].tolist():
        fault = "has fewer cells than the header has names, and its numbers do not fit their columns"
        raise InputError(f"{place(row)} {fault}. Put in the missing cell.")
