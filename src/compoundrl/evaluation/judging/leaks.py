"""Positions that know more about the returns that follow them than anything real does."""

import numpy as np
from numpy.typing import NDArray

from compoundrl.data.checks.foresight import foresight, is_beyond
from compoundrl.evaluation.backtest import Backtest

SAMPLE = 20_000
"""Periods that are enough to show a leak."""
PORTFOLIO_CEILING = 0.6
"""Many assets can add up to more than one does, but to no more than a Sharpe ratio of 0.75 a bar."""
HORIZONS, SUREST = range(1, 24), 0.97
"""Nothing real calls the direction over up to a month of days this often."""


def leak(run: Backtest) -> str:
    """How the positions of `run` foretell returns, in words; empty if they do not, or if the user trusts them."""
    if {"leak", "all"} & set(run.prices.trusted):
        return ""
    periods = np.arange(0, len(run.account.factors), -(-len(run.account.factors) // SAMPLE))
    held, bars = run.account.positions[periods], run.first_bar + periods
    returns = run.venue.path[bars + 1] / run.venue.path[bars] - 1
    timed = np.flatnonzero(held.std(axis=0) > 1e-9)
    for asset in timed:
        symbol = run.prices.symbols[asset]
        if (correlation := foresight(held[:, asset], returns[:, asset])) > 0:
            return f"the positions in {symbol} have a correlation of {correlation:.2f} with the returns that follow"
        if horizon := _called_horizon(held[:, asset], run.prices.close[:, asset], bars):
            return f"the positions in {symbol} all but always call the close {horizon} bar{'s' * (horizon > 1)} ahead"
    gains = ((held - held.mean(axis=0)) * (returns - returns.mean(axis=0)))[:, timed].sum(axis=1)
    if gains.any() and is_beyond(gains.mean() / np.sqrt(np.mean(gains**2)), len(gains), PORTFOLIO_CEILING):
        return "the positions pick the next bar's winners"
    return ""


def objection(run: Backtest, in_sample: int = 0) -> str:
    """Why `run`, with so many positions `in_sample`, is no evidence of an edge; empty if it may be."""
    if found := leak(run):
        return (
            f"{found}, as nothing real does. That is a likely leak of later prices. Stamp each position with "
            "the bar at whose close it could be decided, or give --trust leak if the prices are made up"
        )
    return "the policy was trained on the bars of these positions, so they prove nothing" if in_sample else ""


def _called_horizon(held: NDArray, close: NDArray, bars: NDArray) -> int:
    """The horizon over which both the larger and the smaller positions are nearly always right; else 0."""
    every = -(-len(bars) // 1000)
    is_larger, bars = (held > (held.min() + held.max()) / 2)[::every], bars[::every]
    moves = close.take(bars + np.array(HORIZONS)[:, None], mode="clip") - close[bars]
    rose, fell = moves > 0, moves < 0
    rights = (rose & is_larger).sum(axis=1), (fell & ~is_larger).sum(axis=1)
    wrongs = (fell & is_larger).sum(axis=1), (rose & ~is_larger).sum(axis=1)
    is_called = np.all([(r > 50) & (r > SUREST * (r + w)) for r, w in zip(rights, wrongs, strict=True)], axis=0)
    return HORIZONS[int(np.argmax(sum(rights) * is_called))] if is_called.any() else 0
