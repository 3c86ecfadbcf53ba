"""Whether a series knows more about the returns that follow it than anything real does."""

import numpy as np
from numpy.typing import NDArray

CEILING = 0.35
"""No real forecast has this correlation with a bar's return. On daily bars it is a Sharpe ratio above 5."""
SURE = 3.0
"""Standard errors by which an estimate must pass a ceiling."""


def standardised(values: NDArray) -> NDArray[np.float64]:
    """`values` with mean 0 and deviation 1, outliers pulled in, and 0 for a blank."""
    known = np.isfinite(values)
    if not known.any():
        return np.zeros(len(values))
    values = values.clip(*np.quantile(values[known], [0.005, 0.995]))
    centred = np.where(known, values - values[known].mean(), 0.0)
    return centred / (centred.std() or 1.0)


def is_beyond(correlation: float, count: int, ceiling: float = CEILING) -> bool:
    """Whether a `correlation` measured on `count` pairs is above `ceiling` by more than chance explains."""
    return count > 30 and np.arctanh(min(correlation, 0.999)) - SURE / np.sqrt(count - 3) > np.arctanh(ceiling)


def foresight(signal: NDArray, returns: NDArray) -> float:
    """The correlation of `signal` with the `returns` that it claims to precede, if no real one is so high; else 0."""
    known = np.isfinite(signal) & np.isfinite(returns)
    if not known.any():
        return 0.0
    correlation = float(np.mean(standardised(signal[known]) * standardised(returns[known])))
    return correlation if is_beyond(abs(correlation), int(known.sum())) else 0.0
