"""Prices that move in steps larger than the fee. No spread is narrower than a step, so the fee is then too kind."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from compoundrl.evaluation.backtest import Backtest
from compoundrl.markets.venue import Venue

BUSY = 10
"""The turnover in an asset from which its spread is worth a note."""


def at_half_a_step(run: Backtest) -> Venue | None:
    """The venue of `run` with no fee below half a price step; None if none is below it anyway."""
    halves, venue = _half_steps(run), run.venue
    return replace(venue, fee=np.maximum(venue.fee, halves)) if (halves > _fees(run)).any() else None


def coarse_notes(run: Backtest) -> list[str]:
    """A warning, if `run` trades much of an asset whose steps are far above its fee."""
    halves = _half_steps(run)
    coarse = (halves > 2 * _fees(run)) & (abs(run.account.traded).sum(axis=0) > BUSY)
    if not coarse.any():
        return []
    worst = int(np.argmax(halves * coarse))
    others = f" and of {coarse.sum() - 1} more" if coarse.sum() > 1 else ""
    return [
        f"The prices of {run.prices.symbols[worst]}{others} move in coarse steps. Half a step, about "
        f"{1e4 * halves[worst]:.1f} basis points, is the least that a spread costs, and more than the fee. These "
        "figures flatter the strategy: raise --fee-bps."
    ]


def _half_steps(run: Backtest) -> NDArray[np.float64]:
    """By asset, as a share of the price, over the bars of `run`; 0 where no step shows."""
    halves = np.zeros(len(run.prices.symbols))
    for asset, closes in enumerate(run.prices.close[run.first_bar :].T):
        moves = abs(np.diff(np.log(closes[~np.isnan(closes)])))
        if len(moves) and 0.1 < np.mean(moves == 0) < 1:
            # Closes also repeat over holidays. But only in steps are the smallest moves all about one size.
            smallest, small = np.quantile(moves[moves > 0], [0.02, 0.1])
            halves[asset] = small / 2 if small < 3 * smallest else 0
    return halves


def _fees(run: Backtest) -> NDArray[np.float64]:
    return run.venue.fee[run.first_bar :].mean(axis=0)
