"""Excess growth once two runs have the same volatility."""

import numpy as np
from numpy.typing import NDArray

from compoundrl.stats.bootstrap import ROUNDING


def excess_at_equal_risk(returns: NDArray, others: NDArray) -> NDArray[np.float64]:
    """Bar by bar, the log growth of `returns` less that of `others`, both of them returns over cash.

    The more volatile is diluted with cash, which unlike leverage costs nothing and cannot ruin. Riskless `others`
    have no risk to match, and leave `returns` as they are.
    """
    own, other = returns.std(), others.std()
    if other < ROUNDING:
        return np.log1p(returns) - np.log1p(others)
    return _diluted(returns, others) if own > other else -_diluted(others, returns)


def _diluted(wild: NDArray, calm: NDArray) -> NDArray[np.float64]:
    wild_squares, calm_squares = (np.square(series - series.mean()) for series in (wild, calm))
    diluted = wild * np.sqrt(calm_squares.sum() / wild_squares.sum())
    excess = np.log1p(diluted) - np.log1p(calm)
    if calm_squares.any():
        # The dilution is itself an estimate. Each bar's influence on it sums to zero, and brings its error into
        # the test: the delta method, as in Ledoit and Wolf's test of two Sharpe ratios (2008).
        influence = (calm_squares / calm_squares.sum() - wild_squares / wild_squares.sum()) / 2
        excess += (diluted / (1 + diluted)).sum() * influence
    return excess
