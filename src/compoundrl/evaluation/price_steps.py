"""Prices that move in steps larger than the fee. No spread is narrower than a step, so the fee is then too kind."""

from dataclasses import replace
from typing import TypeAlias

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
Stepped: TypeAlias = list[tuple[int, NDArray, NDArray, NDArray]]
"""Each asset that moves in steps, and at each fill half a step, the fee and the fraction traded."""


def at_half_a_step(run: Backtest, stepped: Stepped) -> Venue | None:
    """The venue of `run` with no fee below half a price step; None if no trade would pay more there."""
    fee = None
    for asset, halves, paid, traded in stepped:
        if traded @ (halves > paid):
            fee = run.venue.fee.copy() if fee is None else fee
            fee[run.first_bar :, asset] = np.maximum(halves, paid)
    return None if fee is None else replace(run.venue, fee=fee)


def coarse_notes(run: Backtest, stepped: Stepped) -> list[str]:
    """A warning, if `run` trades much of an asset whose steps are far above its fee."""
    coarse = [
        (traded @ halves / traded.sum(), run.prices.symbols[asset])
        for asset, halves, paid, traded in stepped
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


def stepped_assets(run: Backtest) -> Stepped:
    """The steps that the prices show over the bars of `run`."""
    found = []
    for asset, closes in enumerate(run.prices.close[run.first_bar :].T):
        halves = _half_steps(closes)
        if halves.any():
            traded = abs(run.account.traded[:, asset])
            found.append((asset, halves.repeat(STRETCH)[: len(traded)], run.venue.fee[run.first_bar :, asset], traded))
    return found


def _half_steps(closes: NDArray[np.float64]) -> NDArray[np.float64]:
    """Half of each stretch's step, as a share of the price; 0 where none shows."""
    halves, bars = np.zeros(-(-len(closes) // STRETCH)), np.flatnonzero(~np.isnan(closes))
    moves, stretch = abs(np.diff(np.log(closes[bars]))), bars[1:] // STRETCH
    repeating = np.bincount(stretch, moves == 0) > REPEATS * np.bincount(stretch)
    telling = repeating[stretch] & (moves > 0)
    if telling.any():
        sizes = pd.Series(moves[telling]).groupby(stretch[telling]).quantile([0.05, 0.1, 0.2]).unstack()
        # Closes also repeat over holidays. But only in steps are the smallest moves all about one size.
        if (sizes[0.2] / sizes[0.05]).median() < 2.25:
            halves[sizes.index] = sizes[0.1] / 2
    return halves
