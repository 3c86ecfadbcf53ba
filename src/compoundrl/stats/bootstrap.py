"""Whether a mean is above zero by more than luck: a studentised block bootstrap."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

RESAMPLES, MOST_BLOCKS = 1999, 400


@dataclass(frozen=True)
class Total:
    """The sum of a series, and how sure it is."""

    value: float
    error: float
    """The standard error."""
    low: float
    high: float
    """With `low`, a 90% interval: each end is a one-sided test at 5%."""
    p_value: float
    """One-sided, against a true sum of zero or less."""


def block_sums(series: NDArray) -> NDArray:
    """Sums over adjacent blocks of at least the cube root of the length, which keep dependence inside them."""
    blocks = min(math.ceil(len(series) ** (2 / 3)), MOST_BLOCKS)
    return np.add.reduceat(series, np.arange(blocks) * len(series) // blocks)


def t_statistic(series: NDArray) -> float:
    """The mean of `series` in standard errors, from its blocks; 0 if it never varies from 0."""
    sums = block_sums(series)
    return float(sums.sum() / (_error(sums) + 1e-12))


def bootstrap_total(series: NDArray) -> Total:
    """The sum of `series` with its interval and p-value.

    Resampling block sums, where `arch` would resample bars, costs the same for any length of file. Where
    only a few blocks differ from 0 the bootstrap is too sure, so neither figure is let be surer than the
    normal approximation's.
    """
    sums = block_sums(series)
    value, error = float(sums.sum()), _error(sums)
    if error < 1e-12:
        return Total(value, error, value, value, 1 / (RESAMPLES + 1) if value > 1e-9 else 1.0)
    scores = lucky_scores(sums)
    below, above = np.quantile(scores, [0.05, 0.95])
    resampled = share_as_high(scores, value / error)
    normal = math.erfc(value / error / math.sqrt(2)) / 2
    low, high = value - max(above, 1.645) * error, value - min(below, -1.645) * error
    return Total(value, error, float(low), float(high), float(max(resampled, normal)))


def lucky_scores(sums: NDArray) -> NDArray:
    """The t-statistics that luck alone gives block sums like these, one a resample.

    Series of one length meet the same draws, so their scores keep the dependence between them.
    """
    centred, blocks = sums - sums.mean(), len(sums)
    totals, squares = _counts(blocks) @ centred, _counts(blocks) @ centred**2
    errors = np.sqrt((squares - totals**2 / blocks).clip(min=0) * blocks / (blocks - 1))
    return totals / np.maximum(errors, _error(sums) / 10)


def share_as_high(scores: NDArray, score: float) -> float:
    """The p-value of `score` among the resamples' `scores`."""
    return (1 + np.count_nonzero(scores >= score)) / (len(scores) + 1)


def _error(sums: NDArray) -> float:
    return float(sums.std(ddof=1) * math.sqrt(len(sums))) if len(sums) > 1 else math.inf


@lru_cache(maxsize=2)
def _counts(blocks: int) -> NDArray:
    """How often each resample draws each block. The draws are fixed, so no seed can be shopped for a verdict."""
    draws = np.random.default_rng(0).integers(blocks, size=(RESAMPLES, blocks))
    draws += blocks * np.arange(RESAMPLES)[:, None]
    return np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape).astype(float)
