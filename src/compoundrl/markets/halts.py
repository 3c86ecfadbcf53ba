"""Bars that have a price at which an order cannot fill: halts, and markets locked at a daily limit."""

import numpy as np
from numpy.typing import NDArray

from compoundrl.data.prices import Prices
from compoundrl.markets.calendars import last_known, latest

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
