"""The assets that a sheet holds. Each is parsed only if it is asked for."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from compoundrl.core.errors import require
from compoundrl.data.prices import FIELDS, Prices
from compoundrl.data.reading.bars import to_bars
from compoundrl.data.reading.options import ReadOptions
from compoundrl.data.reading.roles import Asset, Chosen, chosen_columns, find_assets, is_wanted
from compoundrl.data.reading.rows import Rows
from compoundrl.data.reading.symbols import rows_by_symbol, symbol_column
from compoundrl.data.reading.tables.numbers import Numbers, is_numeric
from compoundrl.data.reading.tables.sheet import Column, Sheet, listed
from compoundrl.data.reading.tables.time_columns import is_counter, is_dated
from compoundrl.data.reading.tables.timeline import Timeline
from compoundrl.data.reading.vocabulary import PRICES, role_of


@dataclass(frozen=True)
class Listing:
    """One asset of a source."""

    symbol: str
    """Empty if the data names none."""
    load: Callable[[], Prices]


def list_assets(
    line: Timeline, keep: NDArray[np.bool_], options: ReadOptions, features: Sequence[str]
) -> list[Listing]:
    """The assets in the rows to `keep`, in the order in which they first appear."""
    if not keep.all():
        line = replace(line, sheet=line.sheet.kept(keep), time=line.time[keep])
    sheet = line.sheet
    chosen = chosen_columns(sheet, options.columns)
    symbols = symbol_column(line, chosen)
    free = _free_columns(line, symbols, chosen, features)
    numbers = Numbers(sheet, [index for index in free if is_numeric(sheet.columns[index])], options.decimal)
    assets = find_assets(numbers, free, chosen, features, options.wide)
    if len(assets) > 1:
        _check_one_calendar(line)
        require(
            symbols is None or len(rows_by_symbol(line, symbols)) == 1,
            f"{sheet.source} has a column of symbols and none that is named as the close. Name it with "
            "--columns close=NAME.",
        )
    line = replace(line, sheet=sheet.noted(*_layout_notes(sheet, free, assets)))
    load = partial(_load, line, numbers, options, features, len(assets) > 1)
    if symbols is None or len(assets) > 1:
        return [Listing(asset.symbol, partial(load, asset, None)) for asset in assets]
    return [
        Listing(symbol, partial(load, replace(assets[0], symbol=symbol), rows))
        for symbol, rows in rows_by_symbol(line, symbols).items()
    ]


def _free_columns(line: Timeline, symbols: int | None, chosen: Chosen, features: Sequence[str]) -> list[int]:
    """The columns that may hold an asset's numbers."""
    free = []
    for index, column in enumerate(line.sheet.columns):
        asked = index in chosen.values() or is_wanted(column.name, features)
        # DATA and T are tickers too.
        other_time = role_of(column.name)[0] == "time" and not _has_decimals(column)
        numbering = (line.sheet.has_header or (index == 0 and line.columns)) and is_counter(column)
        unnamed_index = index == 0 and line.sheet.has_header and not column.name
        if index not in (*line.columns, symbols) and (asked or not (other_time or numbering or unnamed_index)):
            free.append(index)
    return free


def _has_decimals(column: Column) -> bool:
    return is_numeric(column) and any(re.search(r"[.,]0*[1-9]", cell) for cell in column.sample)


def _check_one_calendar(line: Timeline) -> None:
    """Refuse assets that stand side by side with dates of their own."""
    sheet = line.sheet
    for index, column in enumerate(sheet.columns):
        if line.columns and index not in line.columns and is_dated(column):
            first = sheet.columns[line.columns[0]]
            require(
                column.sample == first.sample,
                f"{sheet.source}: columns {line.columns[0] + 1} and {index + 1} hold different dates, so "
                "the prices on a row may not be of one time. Save each asset as a file of its own; files "
                "are joined by time.",
            )


def _layout_notes(sheet: Sheet, free: list[int], assets: list[Asset]) -> tuple[str, ...]:
    notes = []
    if not sheet.has_header and len(assets) == 1:
        roles = ",".join(f"{role}={index + 1}" for role, index in assets[0].fields.items())
        notes.append(f"There is no header, so the columns were read as --columns {roles}.")
    used = {index for asset in assets for index in (*asset.fields.values(), *asset.own.values())}
    unused = [sheet.title(index) for index in free if index not in used and sheet.columns[index].name]
    if len(assets) > 1 and unused:
        notes.append(f"Columns without prices were left out: {listed(unused)}.")
    return tuple(notes)


def _rows_with_prices(numbers: Numbers, asset: Asset, rows: NDArray[np.intp] | None) -> NDArray[np.intp] | None:
    """Those of `rows` in which text is a fault. A row without a close may well say Holiday or Dividend."""
    if "close" not in asset.fields or "bid" in asset.fields:
        return rows
    close, text = numbers.parse(asset.fields["close"])
    if text is None:
        return rows
    rows = np.arange(len(close)) if rows is None else rows
    priced = ~np.isnan(close[rows])
    return rows[priced] if priced.any() else rows


def _stated(numbers: Numbers, role: str, index: int) -> NDArray[np.float64] | None:
    """A vendor's column as numbers. A contract's name becomes one that is the same in every file."""
    if role.endswith("contract") and (index not in numbers.columns or numbers.optional(index) is None):
        names = numbers.sheet.columns[index].cells.cast(pa.string()).fill_null("").to_numpy()
        return np.where(names == "", np.nan, pd.util.hash_array(names) >> 12)
    return numbers.parse(index)[0] if index in numbers.columns else None


def _load(
    line: Timeline,
    numbers: Numbers,
    options: ReadOptions,
    features: Sequence[str],
    beside_others: bool,
    asset: Asset,
    rows: NDArray[np.intp] | None,
) -> Prices:
    sheet = line.sheet
    pick = slice(None) if rows is None else rows
    checked = _rows_with_prices(numbers, asset, rows)
    fields = {
        role: numbers.read(index, rows if role == "close" else checked, price=role in PRICES)[pick]
        for role, index in asset.fields.items()
    }
    own = {}
    for name, index in (asset.own | {sheet.columns[i].name: i for i in asset.fields.values()}).items():
        if is_wanted(name, features) and name.lower() not in FIELDS:
            own[name] = numbers.read(index, checked)[pick]
        elif name in asset.own and index in numbers.columns and (values := numbers.optional(index)) is not None:
            own[name] = values[pick]
    vendor = {role: _stated(numbers, role, index) for role, index in asset.vendor.items()}
    wanted = [name for name in own if is_wanted(name, features)]
    stated = {role: values[pick] for role, values in vendor.items() if values is not None}
    found = Rows(sheet, asset, rows, line.time[pick], fields, own, wanted, stated)
    prices = to_bars(found, options, beside_others)
    names = {"time": " and ".join(map(sheet.title, line.columns))} if line.columns else {}
    if numbers.assumed & set(asset.fields.values()):
        prices = prices.noted("Every point has three digits after it, and was taken as a decimal point. See --decimal.")
    return replace(prices, read_from=names | dict(prices.read_from))
