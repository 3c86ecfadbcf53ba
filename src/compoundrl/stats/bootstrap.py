"""The block bootstrap, and its studentised test of whether a mean is above zero by more than luck.

Resampling block sums, where `arch` would resample bars, costs the same for any length of file, and one matrix
product serves any number of series. Series lie along the last axis.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

RESAMPLES, FEWEST_BLOCKS, MOST_BLOCKS = 1999, 10, 400
ROUNDING = 1e-12


@dataclass(frozen=True)
class Total:
    """The sum of a series, and how sure it is."""

    value: float
    error: float
    """The standard error. Infinite for a series that is too short to test."""
    low: float
    high: float
    """With `low`, a 90% interval: each end is a one-sided test at 5%."""
    p_value: float
    """One-sided, against a true sum of zero or less."""


@lru_cache(maxsize=16)
def block_starts(bars: int) -> NDArray[np.intp]:
    """Where adjacent blocks start. Each is about the cube root of `bars` long, or longer, and keeps dependence."""
    blocks = min(math.ceil(bars ** (2 / 3)), MOST_BLOCKS)
    return np.arange(blocks) * bars // blocks


def block_sums(series: NDArray) -> NDArray[np.float64]:
    """The sum over each block."""
    return np.add.reduceat(series, block_starts(series.shape[-1]), axis=-1)


@lru_cache(maxsize=4)
def resampled_counts(blocks: int, seed: int = 0) -> NDArray[np.float32]:
    """(resamples, blocks): how often each block is drawn. Tests keep one seed, so none can be shopped for."""
    draws = np.random.default_rng(seed).integers(blocks, size=(RESAMPLES, blocks))
    draws += blocks * np.arange(RESAMPLES)[:, None]
    return np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape).astype(np.float32)


def standard_error(sums: NDArray) -> NDArray[np.float64]:
    """Of the total of block sums."""
    blocks = sums.shape[-1]
    if blocks < 2:
        return np.full(sums.shape[:-1], np.inf)
    centred = sums - sums.sum(axis=-1, keepdims=True) / blocks
    return np.sqrt(np.vecdot(centred, centred) * (blocks / (blocks - 1)))


def t_statistic(series: NDArray) -> float:
    """The mean of `series` in standard errors, from its blocks; 0 if it never varies from 0."""
    return float(t_of(block_sums(series)))


def t_of(sums: NDArray) -> NDArray[np.float64]:
    """The same from block sums."""
    return sums.sum(axis=-1) / (standard_error(sums) + ROUNDING)


def resampled_totals(scaled: NDArray) -> NDArray[np.float32]:
    """The total of each resample of block sums that are `scaled` to a standard error of at most 1.

    Single precision is twice as quick. In multiples of 2⁻¹⁹ its sums are exact too, so a series gets the same
    result alone as among thousands, in whatever order the machine adds.
    """
    return (np.rint(scaled * 2**19) / 2**19).astype(np.float32) @ resampled_counts(scaled.shape[-1]).T


def null_scores(sums: NDArray) -> NDArray[np.float32]:
    """The t-statistics that block sums like these would have with a true mean of zero, one a resample.

    Series of one length meet the same draws, so their scores keep the dependence between them.
    """
    blocks = sums.shape[-1]
    scaled = (sums - sums.mean(axis=-1, keepdims=True)) / np.maximum(standard_error(sums), ROUNDING)[..., None]
    totals, variances = resampled_totals(scaled), resampled_totals(scaled**2 * (blocks / (blocks - 1)))
    variances -= totals**2 / (blocks - 1)
    # A resample that misses the few blocks that vary has next to no error, and would score without bound.
    return np.divide(totals, np.sqrt(np.maximum(variances, 0.01, out=variances), out=variances), out=totals)


def share_as_high(null: NDArray, scores: NDArray) -> NDArray[np.float64]:
    """The p-value of each of `scores` among its resamples' scores."""
    return (1 + (null >= scores.astype(null.dtype)[..., None]).sum(axis=-1, dtype=np.int16)) / (RESAMPLES + 1)


def p_values(sums: NDArray, null: NDArray) -> NDArray[np.float64]:
    """Of the totals of `sums`, whose `null_scores` are given.

    Where only a few blocks differ from 0 the bootstrap is too sure, so none is below the normal approximation's.
    """
    totals, errors = sums.sum(axis=-1), standard_error(sums)
    scores = np.asarray(totals / np.maximum(errors, ROUNDING))
    normal = np.vectorize(math.erfc)(scores / math.sqrt(2)) / 2
    certain = np.where(totals > 1e-9, 1 / (RESAMPLES + 1), 1.0)
    return np.where(
        (errors < ROUNDING) | (abs(totals) + errors < 1e-9), certain, np.maximum(share_as_high(null, scores), normal)
    )


def may_pass(sums: NDArray) -> bool:
    """False if the p-value of some series of block `sums` is sure to be above 5%. It takes no resamples."""
    return bool(sums.sum(axis=-1).min() > 0 and t_of(sums).min() >= 1.64)


def total_of(sums: NDArray) -> Total:
    """The total of block `sums`, with its interval and p-value."""
    value, error = float(sums.sum()), float(standard_error(sums))
    if len(sums) < FEWEST_BLOCKS:
        return Total(value, math.inf, -math.inf, math.inf, 1.0)
    null = null_scores(sums)
    below, above = np.quantile(null, [0.05, 0.95]).tolist()
    low, high = value - max(above, 1.645) * error, value - min(below, -1.645) * error
    return Total(value, error, low, high, float(p_values(sums, null)))
