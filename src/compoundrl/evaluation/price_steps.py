"""Prices that move in steps larger than the fee. No spread is narrower than a step, so the fee is then too kind."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.evaluation.backtest import Backtest
from compoundrl.markets.venue import Venue

BUSY = 10
"""The turnover in an asset from which its spread is worth a note."""
REPEATS = 0.1
"""The share of closes that must repeat for a step to show."""
STRETCH = 128
"""Bars over which a step is measured. As a share of the price it grows as the price falls."""


def at_half_a_step(run: Backtest) -> Venue | None:
    """The venue of `run` with no fee below half a price step; None if no trade would pay more there."""
    fee = None
    for asset, halves, paid, traded in _stepped_assets(run):
        if traded @ (halves > paid):
            fee = run.venue.fee.copy() if fee is None else fee
            fee[run.first_bar :, asset] = np.maximum(halves, paid)
    return None if fee is None else replace(run.venue, fee=fee)


def coarse_notes(run: Backtest) -> list[str]:
    """A warning, if `run` trades much of an asset whose steps are far above its fee."""
    coarse = [
        (traded @ halves / traded.sum(), run.prices.symbols[asset])
        for asset, halves, paid, traded in _stepped_assets(run)
        if traded.sum() > BUSY and traded @ halves > 2 * traded @ paid
    ]
    if not coarse:
        return []
    half, symbol = max(coarse)
    others = f" and of {len(coarse) - 1} more" if coarse[1:] else ""
    return [
        f"The prices of {symbol}{others} move in coarse steps. Half a step, about {1e4 * half:.1f} basis points, is "
        "the least that a spread costs, and more than the fee. These figures flatter the strategy: raise --fee-bps."
    ]


def _stepped_assets(run: Backtest) -> Iterator[tuple[int, NDArray, NDArray, NDArray]]:
    """Each asset that moves in steps, and at each fill half a step, the fee and the fraction traded."""
    for asset, closes in enumerate(run.prices.close[run.first_bar :].T):
        bars = np.flatnonzero(~np.isnan(closes))
        moves = abs(np.diff(np.log(closes[bars])))
        if not len(moves) or not REPEATS < np.mean(moves == 0) < 1:
            continue
        # Closes also repeat over holidays. But only in steps are the smallest moves all about one size.
        smallest, small = np.quantile(moves[moves > 0], [0.02, 0.1])
        if small < 3 * smallest:
            stretches = pd.Series(np.where(moves > 0, moves, np.nan)).groupby(bars[1:] // STRETCH)
            steps = stretches.quantile(0.1)[stretches.count() < (1 - REPEATS) * stretches.size()]
            traded = abs(run.account.traded[:, asset])
            halves = steps.reindex(np.arange(len(traded)) // STRETCH).fillna(0.0).to_numpy() / 2
            yield asset, halves, run.venue.fee[run.first_bar :, asset], traded
