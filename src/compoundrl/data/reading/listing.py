"""The assets that a table holds, and the numbers in the columns and rows of each."""

import re
from functools import cache, partial

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from compoundrl.core.errors import InputError, require
from compoundrl.data.prices import FIELDS, YEAR, Values
from compoundrl.data.reading.bars import CLOSES, Rows
from compoundrl.data.reading.columns import (
    Arrangement,
    Asset,
    chosen_columns,
    is_wanted,
    ordinary_shares,
    rows_by_symbol,
    symbol_column,
)
from compoundrl.data.reading.money import (
    StatedCurrencies,
    check_all_used,
    check_not_events,
    event_values,
    events_among_prices,
)
from compoundrl.data.reading.numbers import Numbers, is_numeric, unit_in_name
from compoundrl.data.reading.options import Request
from compoundrl.data.reading.returns import as_returns, is_stray, returns_unit, stated, unit_of
from compoundrl.data.reading.sheet import Column, Pick, Place, Sheet, garbled, is_missing, listed, picked
from compoundrl.data.reading.times import Timeline, is_calendar, is_count, is_counter, is_dated
from compoundrl.data.reading.vocabulary import EVENTS, PATTERNS, PRICES, VENDOR, WORDS, folded, key, role_of


class Listing:
    """A table's assets by symbol, which is empty if the data names none. Each column is parsed once, when asked for."""

    def __init__(self, line: Timeline, options: Request) -> None:
        self.options, self.chosen = options, chosen_columns(line.sheet, options.columns)
        symbols = symbol_column(line, self.chosen)
        self.line = line = line if symbols is None else ordinary_shares(line, symbols)
        self.sheet, groups = line.sheet, {} if symbols is None else rows_by_symbol(line, symbols)
        free = [i for i in range(len(self.sheet.columns)) if i not in (*line.columns, symbols) and self._is_free(i)]
        self.numbers = Numbers(self.sheet, [i for i in free if is_numeric(self.sheet.columns[i])], options.decimal)
        assets = Arrangement(self.numbers, free, self.chosen, options).assets(long=bool(groups))
        self.side_by_side = len(assets) > 1
        self.assets: dict[str, tuple[Asset, Pick]] = {asset.symbol: (asset, slice(None)) for asset in assets}
        if self.side_by_side:
            _check_side_by_side(line, len(groups))
        elif groups:
            self.assets = {name: (assets[0], rows if len(groups) > 1 else slice(None)) for name, rows in groups.items()}
        if "close" not in self.chosen and not options.wide:
            check_not_events(line, self.numbers, *next(iter(self.assets.values())))
        unasked = [index for index in free if not is_wanted(self.sheet.columns[index].name, options.features)]
        check_all_used(self.numbers, unasked, assets, self.chosen)
        self.unit, strays = self._unit_and_strays()
        self.notes = _layout_notes(self.sheet, unasked, assets)
        if strays:
            kind = "returns beside prices" if self.unit == "no" else "no returns of one bar"
            self.notes += (f"Columns that look like {kind} were left out: {listed(strays)}. --symbols reads them.",)
        self.symbols = [symbol for symbol in self.assets if symbol not in strays]
        self._currencies, self._vendor = StatedCurrencies(self.sheet), cache(partial(_vendor, self.numbers))
        self._among_prices = cache(partial(events_among_prices, self.numbers))

    def rows(self, symbol: str) -> Rows:
        """The numbers of one of the `symbols`."""
        (asset, pick), sheet = self.assets[symbol], self.sheet
        fields = {role: at for role, at in asset.fields.items() if role != "currency"}
        titles = {"time": " and ".join(map(sheet.title, self.line.columns))} if self.line.columns else {}
        titles |= {role: sheet.title(index) for role, index in fields.items() if role != "trade"}
        values, closed = {}, pick
        for index in (index for role, index in fields.items() if role in PRICES):
            for role, events in self._among_prices(index).items():
                values[role], titles[role] = events[pick], titles.get(role, sheet.title(index))
                closed = np.intersect1d(np.arange(len(sheet))[closed], np.flatnonzero(np.isnan(events)))
        checked = self._priced(asset, pick)
        for role, index in fields.items():
            read = self._read(role, index, closed if role == "close" else checked)[pick]
            values[role] = np.fmax(values[role], read) if role in values else read
        own = {name: each[pick] for name, each in self._own(asset, checked).items()}
        wanted = [name for name in own if is_wanted(name, self.options.features)]
        if key(titles.get("close", "")) in WORDS["midpoints"] and self.unit == "no":
            values["close"] = np.abs(values["close"])
        place = picked(sheet.place, pick)
        if sheet.short is not None:
            _check_short_rows(sheet.short[pick], place, values)
        lead = next(fields[role] for role in CLOSES if role in fields)
        currency = "" if self.chosen.get("currency", 0) is None else self._currencies.of(asset.fields, lead, pick)
        rows = Rows(self.line.time[pick], values, own, wanted, titles, place, self.notes, currency, self.side_by_side)
        if self.unit != "no":
            require("close" in values, f"{sheet.source} has no column of returns. Name it with --columns close=NAME.")
            return as_returns(rows, unit_of(sheet.columns[asset.fields["close"]], self.unit))
        if self.numbers.assumed & set(asset.fields.values()):
            return rows.noted("Every point has three digits after it, and was taken as a decimal point. See --decimal.")
        return rows

    def _is_free(self, index: int) -> bool:
        """Whether a column may hold an asset's numbers."""
        column, headed = self.sheet.columns[index], self.sheet.has_header
        asked = index in self.chosen.values() or is_wanted(column.name, self.options.features)
        other_time = role_of(column.name)[0] == "time" and (not is_numeric(column) or is_calendar(column))
        numbering = (headed or (index == 0 and self.line.columns)) and is_counter(column)
        return asked or not (other_time or numbering or (index == 0 and headed and not column.name))

    def _unit_and_strays(self) -> tuple[str, list[str]]:
        """The unit of the returns that the assets show, or no for prices, and the symbols that are of another kind."""
        (first, pick), assets, options = next(iter(self.assets.values())), self.assets, self.options
        if "close" not in first.fields or first.fields.keys() & {"high", "bid", "adj_close"}:
            return options.returns or "no", []
        time = self.line.time[pick][-5000:]
        year = len(time) / years if self.line.dated and (years := (time.max() - time.min()) / YEAR) else None

        def latest(symbol: str) -> tuple[Column, Values]:
            asset, rows = assets[symbol]
            index = asset.fields.get("close", first.fields["close"])
            return self.sheet.columns[index], stated(self.numbers.lenient(index)[rows][-5000:])

        def unit_in(some: list[str]) -> str:
            return options.returns or returns_unit(list(map(latest, some[:: len(some) // 20 + 1])), self.sheet, year)

        unit, asked = unit_in(list(assets)), [symbol for symbol in assets if is_wanted(symbol, options.symbols)]
        if asked or not self.side_by_side:
            return unit_in(asked) if asked and self.side_by_side and unit == "no" else unit, []
        columns = zip(assets, map(latest, assets), strict=True)
        strays = [symbol for symbol, (column, values) in columns if is_stray(values, unit_of(column, unit), year)]
        # Where most columns are returns, one that is not may be an index or a rate, and is not what was meant.
        return unit, strays if len(strays) <= (len(assets) / 2 if unit == "no" else len(assets) - 1) else []

    def _read(self, role: str, index: int, checked: Pick) -> Values:
        if role in (*VENDOR, *EVENTS, "trade"):
            return self._vendor(index, role)
        # CRSP writes letters for missing returns.
        checked = slice(0) if role_of(self.sheet.columns[index].name)[0] == "total_return" else checked
        return self.numbers.read(index, checked, price=role in PRICES and self.unit == "no")

    def _priced(self, asset: Asset, pick: Pick) -> Pick:
        """The rows in which text is a fault. A row without a close may well say Holiday or Dividend."""
        if "close" not in asset.fields or "bid" in asset.fields:
            return pick
        blank = np.isnan(self.numbers.parse(asset.fields["close"])[0][pick])
        return pick if blank.all() or not blank.any() else np.arange(len(self.sheet))[pick][~blank]

    def _own(self, asset: Asset, checked: Pick) -> dict[str, Values]:
        """The features that are wanted, and the other columns that are all numbers."""
        own = {}
        for name, index in (asset.own | {self.sheet.columns[i].name: i for i in asset.fields.values()}).items():
            is_feature = is_wanted(name, self.options.features) and name.lower() not in FIELDS
            if (is_feature or name in asset.own) and (cells := self.sheet.columns[index].cells).type == pa.float32():
                own[name] = cells.to_numpy()  # A large panel is widened only as it is joined
            elif is_feature:
                own[name] = self.numbers.read(index, checked)
            elif name in asset.own and (values := self.numbers.optional(index)) is not None:
                own[name] = values
        return own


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
    is_wide = all(asset.fields.keys() <= {"close", "currency"} for asset in assets)
    used = {i for asset in assets for i in (*asset.fields.values(), *(() if is_wide else asset.own.values()))}
    if len(assets) > 1 and (unused := [sheet.title(i) for i in free if i not in used and sheet.columns[i].name]):
        notes.append(f"Columns without prices were left out: {listed(unused)}.")
    claims = [asset.symbol for asset in assets if role_of(asset.symbol)[0] in ("close", "adj_close", "returns")]
    if claims and is_wide:
        notes.append(f"{listed(claims)} moved like the other columns, so each was read as an asset. See --no-wide.")
    for name in assets[0].own if not roles.keys() & {"adj_close", "factor"} else ():
        if re.search(PATTERNS["adjusted"], folded(name).replace("_", " ")):
            remedy = "If it holds adjusted closes, give --columns adj_close=NAME."
            notes.append(f"The column {name!r} was not used. {remedy}")
    if sheet.guessed and (unknown := [name for name in assets[0].own if garbled(name)]):
        notes.append(f"The columns {listed(unknown)} are not known.{garbled(unknown[0])}")
    return tuple(notes)


def _vendor(numbers: Numbers, index: int, role: str) -> Values:
    """The numbers in a column that says something about the prices. Names get one that is the same in every file."""
    column = numbers.sheet.columns[index]
    if role in EVENTS:
        return event_values(numbers, index, role)
    if role.endswith(("contract", "trade")) and not all(is_count(cell) or is_missing(cell) for cell in column.sample):
        names = column.text.to_numpy(False)
        return np.where(names == "", np.nan, pd.util.hash_array(names) >> 12)
    return stated(numbers.lenient(index)) * (unit_in_name(column) if role == "funding" else 1)


def _check_short_rows(short: NDArray[np.bool_], place: Place, values: dict[str, Values]) -> None:
    """Refuse a row with too few cells, unless those that it has make sense where they stand."""
    close, high, low, adjusted = (values.get(role, np.nan) for role in ("close", "high", "low", "adj_close"))
    for row in np.flatnonzero(short & ((close > high) | (close < low) | (adjusted > 10 * close)))[:1].tolist():
        fault = "has fewer cells than the header has names, and its numbers do not fit their columns"
        raise InputError(f"{place(row)} {fault}. Put in the missing cell.")
