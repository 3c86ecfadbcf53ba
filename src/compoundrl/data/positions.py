"""Positions files: each decision stamped with the bar at whose close it was made."""

from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from compoundrl.core.errors import InputError, require
from compoundrl.data.prices import Prices, Table, counted, spoken, stamps_of
from compoundrl.data.reading.clock import DAY, are_dates, spans
from compoundrl.data.reading.columns import rows_by_symbol
from compoundrl.data.reading.files import is_file
from compoundrl.data.reading.numbers import Numbers, is_empty, is_numeric, unit_in_name
from compoundrl.data.reading.options import ReadOptions
from compoundrl.data.reading.sheet import Pick, Sheet, listed, picked, quoted
from compoundrl.data.reading.tables import load_sheet
from compoundrl.data.reading.times import Timeline, UnsettledOrderError, is_counter, is_dated, read_timeline
from compoundrl.data.reading.vocabulary import role_of

LONG_WEEKEND = 4 * DAY


@dataclass(frozen=True)
class Orders:
    """Target positions on the bars of some prices."""

    positions: Table
    """(bars, assets), NaN where there is no order."""
    in_sample: int = 0
    """How many rows the source flags as bars that the policy was trained on."""
    note: str = ""


def positions_frame(prices: Prices, first_bar: int, positions: Table) -> pd.DataFrame:
    """`positions`, the first of them decided at `first_bar`, in the columns of a positions file."""
    names = ["position"] if len(prices.symbols) == 1 else list(prices.symbols)
    taken = [name for name in names if name.strip() in ("time", "in_sample")]
    require(not taken, f"A positions file needs the name {listed(taken)} for itself. Rename that asset.")
    frame = pd.DataFrame(np.asarray(positions, np.float64).reshape(-1, len(names)), columns=names)
    frame.insert(0, "time", prices.time[first_bar : first_bar + len(frame)], allow_duplicates=True)
    return frame


def read_positions(source: Any, prices: Prices) -> Orders:
    """The orders in a file, a DataFrame, a Series, or an array with one row for each bar of `prices`."""
    if isinstance(source, pd.Series):
        source = source.to_frame("position" if len(prices.symbols) == 1 else source.name)
    if not (is_file(source) or isinstance(source, pd.DataFrame)):
        return Orders(_from_array(source, prices))
    options = ReadOptions(time_unit=None if prices.dated else "row", dates=not prices.dated or not prices.time.tz)
    sheet = load_sheet(source, options)
    try:
        return _orders(read_timeline(sheet, {}, options), prices)
    except UnsettledOrderError:
        return _in_fitting_order(sheet, prices)


def _in_fitting_order(sheet: Sheet, prices: Prices) -> Orders:
    """The orders of a file whose dates allow the day or the month first, if only one reading has bars."""
    fitting, refusals = [], []
    orders: tuple[Literal["dmy", "mdy"], ...] = ("dmy", "mdy")
    for order in orders:
        try:
            fitting.append(_orders(read_timeline(sheet, {}, ReadOptions(date_order=order)), prices))
        except InputError as refusal:
            refusals.append(refusal)
    if not fitting:
        raise refusals[0]
    require(
        len(fitting) == 1 or np.array_equal(fitting[0].positions, fitting[1].positions, equal_nan=True),
        f"{sheet.source}: the dates are bars of the prices both with the day first and with the month first. "
        "Write them as 2020-01-31.",
    )
    return fitting[0]


def _from_array(source: Any, prices: Prices) -> Table:
    try:
        positions = np.asarray(source, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"The positions are not numbers ({error}). Give a file, DataFrame or array.") from error
    table = positions[:, None] if positions.ndim == 1 else positions
    require(
        table.shape == prices.close.shape,
        f"The positions have the shape {positions.shape}, but the prices have {counted(len(prices), 'bar')} "
        f"of {counted(len(prices.symbols), 'asset')}. Give one row a bar, with NaN for no order, or give "
        "times.",
    )
    if np.isinf(table).any():
        raise InputError(f"The position in row {np.isinf(table).any(axis=1).argmax()} is infinite. Give a number.")
    return table


def _orders(line: Timeline, prices: Prices) -> Orders:
    sheet = line.sheet
    free = [index for index in range(len(sheet.columns)) if index not in line.columns]
    numbers = Numbers(sheet, free, None, grouped=False)
    flags = [index for index in sheet.named("in_sample") if sheet.columns[index].name not in prices.symbols]
    in_sample = sum(int(np.count_nonzero(np.nan_to_num(numbers.read(index)))) for index in flags[:1])
    positions = np.full(prices.close.shape, np.nan)
    has_row = np.zeros(prices.close.shape, bool)
    assets = _assets(line, [index for index in free if index not in flags], prices)
    if len({column for _, column, _ in assets}) == 1:
        _check_sides(numbers, assets[0][1])
    every = cache(partial(_bars_of, line, prices))
    for asset, column, rows in assets:
        pick = slice(None) if rows is None else rows
        values = numbers.read(column, pick)[pick]
        if role_of(sheet.columns[column].name)[0] == "position":
            values = values * unit_in_name(sheet.columns[column])
        if np.isinf(values).any():
            row = np.arange(len(sheet))[pick][np.isinf(values).argmax()]
            raise sheet.refusal(row, column, "is infinite. Give a fraction of equity.")
        if rows is None:
            bars, latest = every()
        else:
            part = replace(sheet, place=picked(sheet.place, rows))
            bars, latest = _bars_of(replace(line, sheet=part, time=line.time[rows]), prices)
        positions[bars, asset], has_row[bars, asset] = values[latest], True
    if len(assets) > 1 and assets[0][2] is not None:
        return _with_omitted(Orders(positions, in_sample), has_row, sheet.source, prices)
    return Orders(positions, in_sample)


def _check_sides(numbers: Numbers, column: int) -> None:
    """Refuse positions that are short by the word of another column, and long by their sign."""
    for words in (
        each for each in numbers.sheet.columns if each.is_text and not is_numeric(each) and not is_dated(each)
    ):
        is_short = pc.equal(pc.utf8_lower(words.text), "short").to_numpy(False)
        for row in np.flatnonzero(is_short & (numbers.lenient(column) > 0) & (role_of(words.name)[0] != "symbol"))[:1]:
            complaint = f"is long, but {quoted(words.name)} calls it short. Give a short position below 0."
            raise numbers.sheet.refusal(row, column, complaint)


def _with_omitted(orders: Orders, has_row: NDArray[np.bool_], source: str, prices: Prices) -> Orders:
    """The orders of a file with a row for each symbol, where some times leave out a symbol that is held.

    A log of orders closes a position with a 0. A list of portfolios does not, and would be levered if it were a log.
    """
    bars = np.flatnonzero(has_row.any(axis=1))
    given = orders.positions[bars]
    held = pd.DataFrame(given).ffill().fillna(0).to_numpy()
    omitted = ~has_row[bars] & (held != 0)
    levered = abs(held).sum(axis=1).max() > 1.001 * max(1, np.nansum(abs(given), axis=1).max())
    if not omitted.any() or ((given == 0).any() and not levered):
        return orders
    row, asset = np.argwhere(omitted)[0]
    first = f"{prices.symbols[asset]} has no row at {spoken(prices.time[bars[row]])}"
    require(
        levered and not (given == 0).any(),
        f"{source}: {first} while it is held, so it may be kept or sold. Give every such symbol a row, with 0 to "
        "sell it or an empty position to keep it; or give each symbol a column.",
    )
    orders.positions[bars] = np.where(omitted, 0, given)
    return replace(orders, note=f"Each time's rows were taken as the whole portfolio: {first}, and is sold.")


def _assets(line: Timeline, free: list[int], prices: Prices) -> list[tuple[int, int, NDArray[np.intp] | None]]:
    """Each asset that has orders, with their column, and their rows unless that is all of them."""
    sheet = line.sheet
    exact = {symbol.strip().lstrip("'"): asset for asset, symbol in enumerate(prices.symbols)}
    known = {symbol.casefold(): asset for symbol, asset in exact.items()} | exact
    wanted = "called position" if len(exact) == 1 else f"for each of {listed(list(prices.symbols))}"

    def find(name: str) -> int | None:
        return known.get(name := name.lstrip("'").strip(), known.get(name.casefold()))

    def places(names: list[str]) -> list[int]:
        found: dict[int, str] = {}
        for name in names:
            fault = f"{sheet.source} has positions for {quoted(name)}"
            if (asset := find(name)) is None:
                raise InputError(f"{fault}, which is no symbol of the prices. Give it a column {wanted}.")
            require(asset not in found, f"{fault} twice. Remove one.")
            found[asset] = name
        return list(found)

    columns = {index: sheet.columns[index] for index in free}
    roles = {index: role_of(column.name) for index, column in columns.items() if find(column.name) is None}
    if any(role_of(column.name)[0] == "symbol" and not is_numeric(column) for column in columns.values()):
        roles = {index: role_of(column.name) for index, column in columns.items()}  # whatever the symbols are called
    held = sorted((index for index, (role, _) in roles.items() if role == "position"), key=lambda i: roles[i][1])
    labels = [index for index, (role, _) in roles.items() if role == "symbol"]
    if held and labels:
        groups = rows_by_symbol(line, labels[0])
        if len(groups) == len(prices.symbols) == 1 and not prices.named:
            return [(0, held[0], None)]
        return [(asset, held[0], rows) for asset, rows in zip(places(list(groups)), groups.values(), strict=True)]
    if len(prices.symbols) == 1 and (held or (len(free) == 1 and columns[free[0]].name in ("", "0"))):
        return [(0, (held or free)[0], None)]
    # A remark or a row count beside the positions is no asset.
    strange = [index for index in roles if is_numeric(columns[index]) and not is_counter(columns[index])]
    named = [index for index in free if index not in roles or (index in strange and not is_empty(columns[index]))]
    require(named, f"{sheet.source} has no positions. Give it a column {wanted}.")
    assets = places([columns[index].name for index in named])
    return [(asset, index, None) for asset, index in zip(assets, named, strict=True)]


def _bars_of(line: Timeline, prices: Prices) -> tuple[Pick, Pick]:
    """The bars that have a row, and those rows."""
    sheet, time = line.sheet, line.time
    if not line.columns:
        require(
            len(time) == len(prices),
            f"{sheet.source} has no time column, and {counted(len(time), 'row')} for "
            f"{counted(len(prices), 'bar')}. Give it a column called time.",
        )
        return slice(None), slice(None)
    _check_comparable(line, prices)
    wanted, stamps = stamps_of(time), prices.stamps
    first = int(np.searchsorted(stamps, wanted[0]))
    if np.array_equal(wanted, stamps[first : first + len(wanted)]):
        return slice(first, first + len(wanted)), slice(None)
    # Of ticks that share a stamp, the first row belongs to the first tick, and so on.
    step = -1 if wanted[0] > wanted[-1] else 1
    repeat = pd.Series(wanted[::step]).groupby(wanted[::step], sort=False).cumcount().to_numpy()[::step]
    bars = np.searchsorted(stamps, wanted) + repeat
    strays = (bars >= len(stamps)) | (stamps.take(bars, mode="clip") != wanted)
    if not strays.any():
        return bars, slice(None)
    if are_dates(wanted) and are_dates(stamps):
        # A day on which the market was shut counts from the last close, if the next bar starts after it.
        starts, ends = spans(stamps)
        bars = np.searchsorted(stamps, wanted, "right") - 1
        follows = (bars + 1 == len(stamps)) | (wanted < starts.take(bars + 1, mode="clip"))
        strays &= ~((bars >= 0) & (repeat == 0) & follows & (wanted < ends[bars] + LONG_WEEKEND))
    if strays.any():
        raise _stray(line, prices, strays, repeat)
    order = np.argsort(wanted)
    latest = order[np.r_[np.diff(bars[order]) > 0, True]]
    return bars[latest], latest


def _check_comparable(line: Timeline, prices: Prices) -> None:
    source, time = line.sheet.source, line.time
    if isinstance(time, pd.DatetimeIndex) != prices.dated:
        raise InputError(
            f"{source} begins at {spoken(time[0])} and the prices at {spoken(prices.time[0])}: one has "
            "dates and the other row numbers. Stamp each position with the time of its bar."
        )
    if prices.dated and (time.tz is None) != (prices.time.tz is None):
        # Taking local times for UTC could place an order hours before it was decided. Dates are safe.
        require(
            (time == time.normalize()).all() and (prices.bar_seconds or 0) > 80_000,
            f"{source} has times such as {spoken(time[0])} and the prices such as {spoken(prices.time[0])}: "
            "only one has a time zone. Write the positions' times as the prices have them, with Z for UTC.",
        )


def _stray(line: Timeline, prices: Prices, strays: NDArray[np.bool_], repeat: NDArray[np.int64]) -> InputError:
    row = int(strays.argmax())
    place = f"{line.sheet.place(row)}: {spoken(line.time[row])}"
    if repeat[row] and stamps_of(line.time)[row] in prices.stamps:
        return InputError(f"{place} has a position already. Keep one row for each bar.")
    return InputError(
        f"{place} is not a bar of the prices, which run from {spoken(prices.time[0])} to "
        f"{spoken(prices.time[-1])} ({counted(int(strays.sum()), 'such row')}). Stamp each position with "
        "the bar at whose close it was decided, and give the same prices, --start, --end and --bar."
    )
