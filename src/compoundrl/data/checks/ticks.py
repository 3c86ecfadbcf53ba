"""What prices show of their market: its tick, the bounce between bid and ask, and its daily limits."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from compoundrl.data.checks.leaks import standardised
from compoundrl.data.checks.series import Bars, once_for_each, trailing_mean, volatility
from compoundrl.data.prices import Flags, Prices, Table, Values
from compoundrl.settings.costs import DEFAULT_FEE_BPS

STRETCH = 128
"""Bars that are measured together. As a share of the price, a tick grows as the price falls."""
REPEATS = 0.1
"""The share of closes that must repeat for a tick to show."""
NIL = 0.05
"""A move of this share of the mean move is a repeat, in prices that were since rescaled bar by bar."""
BOUNCE, WITHIN_REACH = 0.1, 0.04
"""The share of a move that real markets reverse with no spread to speak of; less if an order could catch it."""
MEMORY = 32
"""Stretches over which bounce is measured."""
FAR_ABOVE = 2e-4 * DEFAULT_FEE_BPS
"""The half spread from which the default fee is plainly too low."""
LIMITS = (0.05, 0.07, 0.1, 0.15, 0.2, 0.3)
"""The daily price limits of the exchanges of China, India, Taiwan and Korea."""


@once_for_each
def half_ticks(prices: Prices) -> Table | None:
    """Half of the tick size that each bar's past shows, as a share of the price; 0 for none; None if never any."""
    return _table(prices, lambda bars, moves: _ticks(np.abs(moves)) / 2)


@once_for_each
def implied_fees(prices: Prices) -> Table | None:
    """The same for the tick or the bounce, whichever is wider, and only where it is far above the default fee."""

    def estimate(bars: Bars, moves: Values) -> Values:
        bounces = _bounces(moves, WITHIN_REACH if _opens_at_the_close(bars) else BOUNCE)
        halves = np.maximum(_ticks(np.abs(moves)) / 2, bounces)
        return halves * (halves > FAR_ABOVE)

    return None if prices.trusts("all") else _table(prices, estimate, 0.7 * FAR_ABOVE)


def _table(prices: Prices, estimate: Callable[[Bars, Values], Values], least_volatility: float = 0.0) -> Table | None:
    """An asset with a quoted spread needs no estimate."""
    table = None
    for bars in Bars.each(prices):
        if len(bars) < STRETCH // 2 or bars.field("spread") is not None or volatility(bars.close) < least_volatility:
            continue
        length = min(STRETCH, len(bars.moves))
        halves = estimate(bars, bars.moves[: len(bars.moves) // length * length].reshape(-1, length))
        if halves.any():
            table = np.zeros(prices.close.shape) if table is None else table
            # Each stretch prices the next. The first has only itself.
            starts = bars.row(length * np.arange(2, len(halves) + 1))
            table[:, bars.asset] = np.repeat(halves, np.diff(np.r_[0, starts, len(prices)]))
    return table


def _ticks(sizes: Values) -> Values:
    """Closes also repeat over holidays. But only on a grid is there no move between none and one tick."""
    sizes = np.sort(sizes, axis=1)
    length = sizes.shape[1]
    nil = (sizes <= NIL * sizes.mean(axis=1, keepdims=True)).sum(axis=1)
    if not (repeating := trailing_mean(nil, 4) > REPEATS * length).any():
        return np.zeros(len(sizes))
    smallest, tick = (
        sizes[np.arange(len(sizes)), np.minimum(nil + (length - nil) * share // 100, length - 1)] for share in (3, 12)
    )
    evenness = pd.Series(smallest / np.where(tick > 0, tick, np.nan)).rolling(8, min_periods=1).median().to_numpy()
    return np.where(repeating & (evenness > 0.7), tick, 0.0)


def _opens_at_the_close(bars: Bars) -> bool:
    """Whether the first bars open at the close before, so that an order would fill at the bid that it saw."""
    opens = bars.field("open")
    return opens is not None and np.isclose(opens[1:STRETCH], bars.close[:STRETCH][:-1], 1e-7, 0).mean() > 0.5


def _bounces(moves: Values, least: float) -> Values:
    """Roll's (1984) estimate. Bounce undoes part of the last move only, and reversion part of the earlier ones too."""
    varies = moves.std(axis=1) > np.abs(moves.mean(axis=1))  # In steady growth, all that varies is the rounding
    scores = standardised(moves) * varies[:, None]
    first, second = (trailing_mean((scores[:, lag:] * scores[:, :-lag]).mean(axis=1), MEMORY) for lag in (1, 2))
    error = 1 / np.sqrt(moves.shape[1] * np.arange(1, len(moves) + 1).clip(max=MEMORY))
    bouncing = -first + 2 * np.minimum(second + error, 0) > least + 3 * error
    deviation = 1.25 * trailing_mean(np.abs(moves).mean(axis=1), 2)
    return np.where(bouncing, deviation * np.sqrt((-first).clip(0, 0.5)), 0.0)


def limit_runs(moves: Values) -> Flags:
    """The log `moves` that are among three or more in a row by one limit, along the last axis."""
    returns, runs = np.expm1(moves), np.zeros(moves.shape, bool)
    # Only moves that are about as large as the next can begin a run.
    first, second, third = returns[..., :-2], returns[..., 1:-1], returns[..., 2:]
    at = np.nonzero((np.abs(first) > 0.9 * LIMITS[0]) & (np.abs(second - first) < np.abs(first) / 4))
    threes = np.array([first[at], second[at], third[at]])[..., None] / np.r_[LIMITS, np.negative(LIMITS)]
    begins = (np.abs(threes - 1) < 0.1).all(axis=0).any(axis=-1)
    for shift in range(3):
        runs[(*at[:-1], at[-1] + shift)] |= begins
    return runs & (runs.mean() < 0.4)  # Or else they are bricks, or tosses of a coin


@once_for_each
def with_limits_locked(prices: Prices) -> Prices | None:
    """Prices without ranges, given none on their runs at a limit and a sliver elsewhere. None without such runs."""
    if prices.high is not None and prices.low is not None:
        return None
    runs = limit_runs(np.diff(np.log(prices.close.T), prepend=np.nan)).T
    return replace(prices, high=prices.close * (1 + 1e-9 * ~runs), low=prices.close) if runs.any() else None
