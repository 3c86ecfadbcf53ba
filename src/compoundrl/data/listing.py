"""The assets that a sheet holds. Each is parsed only if it is asked for."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from compoundrl.core.errors import require
from compoundrl.data.bars import Rows, to_bars
from compoundrl.data.options import ReadOptions
from compoundrl.data.prices import FIELDS, Prices
from compoundrl.data.roles import PRICES, Asset, Chosen, chosen_columns, find_assets, is_wanted
from compoundrl.data.span import in_span
from compoundrl.data.tables.numbers import Numbers, is_empty, is_numeric
from compoundrl.data.tables.sheet import Column, Sheet, listed
from compoundrl.data.tables.timeline import Timeline, is_counter, is_dated, read_timeline
from compoundrl.data.vocabulary import folded, role_of


@dataclass(frozen=True)
class Listing:
    """One asset of a source."""

    symbol: str
    """Empty if the data names none."""
    load: Callable[[], Prices]


def list_assets(sheet: Sheet, options: ReadOptions, features: Sequence[str]) -> list[Listing]:
    """The assets of `sheet`, in the order in which they first appear."""
    chosen = chosen_columns(sheet, options.columns)
    line = read_timeline(sheet, chosen, options)
    keep = in_span(line.time, options, sheet.source)
    if not keep.all():
        line = replace(line, sheet=line.sheet.kept(keep), time=line.time[keep])
    sheet = line.sheet
    symbols = chosen["symbol"] if "symbol" in chosen else _symbol_column(line, chosen)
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
    notes = _layout_notes(sheet, free, assets)
    line = replace(line, sheet=replace(sheet, notes=sheet.notes + notes))
    load = partial(_load, line, numbers, options, features, len(assets) > 1)
    if symbols is None or len(assets) > 1:
        return [Listing(asset.symbol, partial(load, asset, None)) for asset in assets]
    return [
        Listing(symbol, partial(load, replace(assets[0], symbol=symbol), rows))
        for symbol, rows in rows_by_symbol(line, symbols).items()
    ]


def rows_by_symbol(line: Timeline, column: int) -> dict[str, NDArray[np.intp] | None]:
    """The rows of each symbol in `column`; None for all rows."""
    cells = pc.utf8_trim(line.sheet.columns[column].cells.cast(pa.string()).fill_null(""), " \t'\0\xa0")
    coded = cells.combine_chunks().dictionary_encode()
    names, codes = coded.dictionary.to_pylist(), coded.indices.to_numpy()
    if len([name for name in names if name]) <= 1:
        return {max(names): None}
    if "" in names:
        row = int((codes == names.index("")).argmax())
        raise line.sheet.refusal(row, column, "names no symbol. Fill it in, or give --columns symbol=none.")
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    spellings: dict[str, dict[str, NDArray[np.intp]]] = defaultdict(dict)
    for name, rows in zip(names, groups, strict=True):
        spellings[folded(name).rstrip(".")][name] = rows
    return {name: rows for alike in spellings.values() for name, rows in _merged(alike, line).items()}


def _merged(alike: dict[str, NDArray[np.intp]], line: Timeline) -> dict[str, NDArray[np.intp]]:
    """aapl and AAPL as one symbol, in its commonest spelling, unless both have a row at one time."""
    if len(alike) == 1:
        return alike
    rows = np.sort(np.concatenate(list(alike.values())))
    if line.time[rows].nunique() < sum(line.time[each].nunique() for each in alike.values()):
        return alike
    return {max(alike, key=lambda name: len(alike[name])): rows}


def _symbol_column(line: Timeline, chosen: Chosen) -> int | None:
    sheet = line.sheet
    columns = {i: each for i, each in enumerate(sheet.columns) if i not in (*line.columns, *chosen.values())}
    words = {index for index, column in columns.items() if not is_numeric(column) and not is_dated(column)}
    words = {index for index in words if not is_empty(columns[index])}
    named = [index for index, column in columns.items() if role_of(column.name)[0] == "symbol"]
    # A column of prices may be called stock or asset; a code such as 600519 is a whole number.
    named = [index for index in named if index in words or _is_code(sheet, index)]
    if named:
        return min(named, key=lambda index: role_of(columns[index].name)[1])
    labels = [index for index in sorted(words) if role_of(columns[index].name)[0] == "label"]
    labels = labels if sheet.has_header else [index for index in sorted(words)[:1] if index < 2]
    # A column that says USD throughout names no asset.
    return next((index for index in labels if len(columns[index].cells.unique()) > 1), None)


def _is_code(sheet: Sheet, index: int) -> bool:
    cells = sheet.columns[index].sample
    codes = all(cell.removesuffix(".0").isdecimal() or not cell[-1].isdigit() or cell[0] == "'" for cell in cells)
    return bool(cells) and codes and len(sheet.columns) > 2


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
    found = Rows(sheet, asset, rows, line.time[pick], fields, own, [name for name in own if is_wanted(name, features)])
    prices = to_bars(found, options, beside_others)
    names = {"time": " and ".join(map(sheet.title, line.columns))} if line.columns else {}
    if numbers.assumed & set(asset.fields.values()):
        prices = prices.noted("Every point has three digits after it, and was taken as a decimal point. See --decimal.")
    return replace(prices, read_from=names | dict(prices.read_from))
