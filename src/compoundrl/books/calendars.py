"""Assets that do not all have a price on every bar. Tables are (bars, assets)."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.core.errors import InputError, require
from compoundrl.data.features import user_column
from compoundrl.data.prices import Prices, Table, spoken

HOLIDAY = 10
"""Bars without a price that are only a pause, even in an asset that has never paused before."""


def latest(flags: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The last row so far at which each column is flagged; -1 before the first."""
    return np.maximum.accumulate(np.where(flags, np.arange(len(flags))[:, None], -1))


def last_known(table: Table) -> Table:
    """Each asset's latest value. Before its first it is that one, so that nothing moves until then."""
    return pd.DataFrame(table).ffill().bfill().fillna(1.0).to_numpy() if np.isnan(table).any() else table


def standing(orders: Table) -> Table:
    """Each asset's latest order, and 0 before its first."""
    return pd.DataFrame(orders).ffill().fillna(0.0).to_numpy() if np.isnan(orders).any() else orders


def is_current(prices: Prices) -> NDArray[np.bool_]:
    """Whether each asset still has prices, as far as each bar can tell.

    It has not once it is delisted, or missing for longer than a holiday and than twice its longest pause so far.
    """
    priced = ~np.isnan(prices.close)
    if priced.all():
        return priced & ~delisted(prices) if "delisting" in prices.events else priced
    last = latest(priced)
    missing = np.where(last < 0, 0, np.arange(len(prices))[:, None] - last)
    pauses = np.maximum.accumulate(np.pad(missing[:-1], ((1, 0), (0, 0))) * priced)
    return (last >= 0) & (missing <= np.maximum(HOLIDAY, 2 * pauses)) & ~delisted(prices)


def in_universe(prices: Prices, column: str | None) -> NDArray[np.bool_]:
    """Where the `column` of that name is true. A blank is false, except on a bar where the asset has no price."""
    if column is None:
        return np.broadcast_to(True, prices.close.shape)
    flags = user_column(prices, column)[1]
    for bar, asset in np.argwhere(~(np.isnan(flags) | (flags == 0) | (flags == 1)))[:1]:
        raise InputError(
            f"--universe is {flags[bar, asset]:g} for {prices.symbols[asset]} at {spoken(prices.time[bar])}. Give a "
            "column that is true or false, or 1 or 0."
        )
    require((flags == 1).any(), f"--universe names {column!r}, which is never true, so nothing could be held.")
    stated = latest(~(np.isnan(flags) & np.isnan(prices.close)))
    return np.take_along_axis(flags == 1, stated.clip(min=0), axis=0)


def delisted(prices: Prices) -> NDArray[np.bool_]:
    """The bars from an asset's stated delisting on, until any later price."""
    if (returns := prices.events.get("delisting")) is None:
        return np.broadcast_to(False, prices.close.shape)
    stated = latest(~np.isnan(returns))
    return (stated >= 0) & (stated >= latest(~np.isnan(prices.close)))


def after_delisting(close: Table, prices: Prices) -> Table:
    """`close`, where a delisted asset stands at what its holders got. A total loss leaves a trace, to divide by."""
    if (returns := prices.events.get("delisting")) is None:
        return close
    return close * np.where(delisted(prices), (1 + last_known(returns)).clip(min=1e-12), 1.0)


def last_bars(prices: Prices) -> NDArray[np.float64]:
    """The bar of each asset's last price if its prices have ended, else infinity."""
    last = len(prices) - 1 - np.isnan(prices.close)[::-1].argmin(axis=0)
    return np.where(is_current(prices)[-1], np.inf, last)


def waiting_for_prices(orders: Table, tradable: NDArray[np.bool_]) -> Table:
    """`orders` as they fill: each at its asset's next price, unless a later one has replaced it.

    While a sale waits, its money is not there, so the other assets' orders shrink by what spare cash cannot cover.
    """
    placed, traded = latest(~np.isnan(orders)), latest(tradable)
    wanted = np.where(placed < 0, 0, np.take_along_axis(orders, placed, axis=0))
    is_due = tradable & (placed > np.pad(traded[:-1], ((1, 0), (0, 0)), constant_values=-1))
    filled = np.where(traded < 0, 0, np.take_along_axis(wanted, traded, axis=0))
    room = np.maximum(abs(wanted).sum(axis=1, keepdims=True), 1)
    locked = (abs(filled).sum(axis=1, keepdims=True) - room).clip(min=0)
    due = (abs(wanted) * is_due).sum(axis=1, keepdims=True)
    return np.where(is_due, wanted * (1 - locked / np.maximum(due, 1e-300)).clip(min=0), np.nan)


def one_fill_later(orders: Table, tradable: NDArray[np.bool_]) -> Table:
    """Each order of those that fill, moved on to its own asset's next price. The first fill is of nothing."""
    earlier = np.pad(latest(tradable)[:-1], ((1, 0), (0, 0)), constant_values=-1)
    return np.where(tradable, np.where(earlier < 0, 0, np.take_along_axis(orders, earlier, axis=0)), np.nan)


def fill_to_fill(returns: Table, tradable: NDArray[np.bool_]) -> Table:
    """`returns` with all that an asset did while it could not be traded credited to its last fill."""
    fills = latest(tradable)
    moved = np.zeros(returns.shape)
    with np.errstate(divide="ignore"):
        np.add.at(moved, (fills, np.arange(returns.shape[1])), np.log1p(returns) * (fills >= 0))
    return np.expm1(moved)


# Bars that have a price at which an order cannot fill: halts, and markets locked at a daily limit.
SMALLEST_LIMIT = 0.019
"""A bar without a range that moved less than this is only a quiet one."""
RECENT = 20
"""The unlocked bars before a jump, most of which must have had a range for it to be a lock."""


def halted(prices: Prices) -> NDArray[np.bool_]:
    """Where nothing traded and the price stood still, in an asset that has had volume before."""
    if prices.volume is None or not (idle := prices.volume == 0).any():
        return np.broadcast_to(False, prices.close.shape)
    close = last_known(prices.close)
    idle[1:] &= close[1:] == close[:-1]
    if prices.high is not None and prices.low is not None:
        idle &= ~(prices.high > prices.low)
    return idle & np.maximum.accumulate(prices.volume > 0)


def locked(prices: Prices) -> NDArray[np.float64] | None:
    """1 where a bar is locked at its upper limit, −1 at its lower, and else 0. None if no bar is.

    Such a bar jumps and then has no range, though most of the asset's other recent bars had one. The lock lasts
    until the price moves.
    """
    if prices.high is None or prices.low is None or not (flat := prices.high == prices.low).any():
        return None
    close = last_known(prices.close)
    moves = np.diff(np.log(close), axis=0, prepend=np.log(close[:1]))
    jumped = flat & (abs(moves) >= SMALLEST_LIMIT) & prices.fillable
    if not jumped.any():
        return None
    since = latest(~flat | (moves != 0)).clip(min=0)
    sides = np.take_along_axis(np.sign(moves) * jumped, since, axis=0)
    for asset in np.flatnonzero(jumped.any(axis=0)):
        others = (sides[:, asset] == 0) & prices.fillable[:, asset]
        ranged, before = np.r_[0, np.cumsum(~flat[others, asset])], np.cumsum(others)
        earlier = (before - RECENT).clip(min=0)
        sides[:, asset] *= 2 * (ranged[before] - ranged[earlier]) > before - earlier
    return sides if sides.any() else None
