"""How far a Sharpe ratio can be believed, after Bailey and López de Prado. Every ratio here is per bar."""

import math
from statistics import NormalDist

from numpy.typing import NDArray

from compoundrl.core.metrics import ROUNDING

EULER = 0.5772156649015329
NORMAL = NormalDist()


def moments(returns: NDArray) -> tuple[float, float, float] | None:
    """The Sharpe ratio, skew and kurtosis of `returns`; None if they do not vary."""
    count = len(returns)
    mean = float(returns.sum()) / count
    centred = returns - mean
    squares = centred * centred
    variance = float(squares.sum()) / count
    if variance <= ROUNDING**2:
        return None
    skew, kurtosis = float(squares @ centred) / count / variance**1.5, float(squares @ squares) / count / variance**2
    return mean / math.sqrt(variance * count / (count - 1)), skew, kurtosis


def probabilistic_sharpe(
    sharpe: float, bars: int, skew: float = 0.0, kurtosis: float = 3.0, benchmark: float = 0.0
) -> float:
    """The confidence that the true ratio exceeds `benchmark`, if returns are independent. NaN if undefined.

    `kurtosis` is the plain one, which is 3 for normal returns.
    """
    variance = 1 - skew * sharpe + (kurtosis - 1) / 4 * sharpe**2
    if bars < 2 or not variance > 0:
        return math.nan
    return NORMAL.cdf((sharpe - benchmark) * math.sqrt((bars - 1) / variance))


def luckiest_sharpe(trials: int, variance: float) -> float:
    """The expected best ratio of `trials` independent ones without skill, whose ratios have `variance`."""
    if trials < 2:
        return 0.0
    quantiles = NORMAL.inv_cdf(1 - 1 / trials), NORMAL.inv_cdf(1 - 1 / (trials * math.e))
    return math.sqrt(variance) * ((1 - EULER) * quantiles[0] + EULER * quantiles[1])


def deflated_sharpe(sharpe: float, bars: int, skew: float, kurtosis: float, *, trials: int, variance: float) -> float:
    """The confidence that the true ratio is positive, given that it was picked as the best of `trials`."""
    return probabilistic_sharpe(sharpe, bars, skew, kurtosis, luckiest_sharpe(trials, variance))
