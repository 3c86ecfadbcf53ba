"""Alpha: the part of a series of returns that no fixed holding of some others explains.

All are simple returns over cash, summed by block of the bootstrap. Unlike logarithms they scale with a position, so
its size cancels out of every test. And a block, unlike a bar, sees the beta of a price that moves late.
"""

from functools import cache
from itertools import product

import numpy as np
from numpy.typing import ArrayLike, NDArray

from compoundrl.stats.bootstrap import FEWEST_BLOCKS, ROUNDING

EXPLAINED = 1e-6
"""A residual below this share of the returns is rounding."""
RISK_AVERSION = 2.0
"""That of half Kelly."""


def alpha_by_block(returns: NDArray, passive: NDArray, short: ArrayLike = False) -> NDArray[np.float64]:
    """A series whose total is the alpha of `returns` over the rows of `passive`, and whose spread is its error.

    The betas are those of least squares, but none is negative unless the holdings may be `short`. That also keeps
    two that are nearly the same from being set against each other, which would explain anything. All three arguments
    may have a first axis of runs.
    """
    holdings, blocks = passive.shape[-2:]
    if blocks < FEWEST_BLOCKS or not holdings:
        return returns
    mean, means = returns.sum(axis=-1, keepdims=True) / blocks, passive.sum(axis=-1, keepdims=True) / blocks
    own, centred = returns - mean, passive - means
    sides = np.where((centred @ own[..., None] < 0) & np.asarray(short)[..., None, None], -1.0, 1.0)
    means, centred = sides * means, sides * centred
    estimator = _long_only(own, centred)
    betas = own[..., None, :] @ estimator.mT
    residuals = own - (betas @ centred)[..., 0, :]
    # Each block also moves alpha through the betas, which are estimates, and hides part of its own residual by
    # pulling them towards itself. This is the jackknife's account of both (HC3, MacKinnon and White, 1985).
    leverage = 1 / blocks + (centred * estimator).sum(axis=-2)
    influence = residuals * (1 - blocks * (means.mT @ estimator)[..., 0, :]) / np.maximum(1 - leverage, 0.1)
    alphas = influence + (mean - (betas @ means)[..., 0] - influence.sum(axis=-1, keepdims=True) / blocks)
    is_explained = np.vecdot(residuals, residuals) < EXPLAINED**2 * np.vecdot(own, own)
    return np.where(betas.any(axis=-1), np.where(is_explained[..., None], 0.0, alphas), returns)


def half_kelly_mix(returns: NDArray, other: NDArray, doubt: float) -> tuple[float, float]:
    """The shares of equity in `returns` and in `other` at half Kelly, in whole per cent, without shorts or borrowing.

    The total of `returns` is taken to be lower by `doubt`. Of mixes that are as good, the smallest is taken.
    """
    mixes = np.array([(own, rest) for own in range(101) for rest in range(101 - own)]) / 100
    totals, covariance = [returns.sum() - doubt, other.sum()], np.cov(returns, other) * len(returns)
    utility = mixes @ totals - RISK_AVERSION / 2 * (mixes @ covariance * mixes).sum(axis=1)
    own, rest = mixes[utility.round(10).argmax()].tolist()
    return own, rest


def _long_only(own: NDArray, centred: NDArray) -> NDArray:
    """The matrix that gives the betas with which rows of `centred` fit `own` best, where none may be negative.

    There are at most three, so every subset is tried. Of those that fit as well, the smallest is taken.
    """
    unit, products = np.eye(centred.shape[-2]), (own[..., None, :] @ centred.mT)[..., None]
    held = _subsets(len(unit)) & (abs(centred).max(axis=-1) > ROUNDING)[..., None, :]
    gram = (centred @ centred.mT * (1 + ROUNDING * unit))[..., None, :, :]
    grams = np.where(held[..., None] & held[..., None, :], gram, unit)
    betas = np.linalg.solve(grams, products * held[..., None])
    explained = (betas * products).sum(axis=(-2, -1)) * (betas.min(axis=(-2, -1)) >= 0)
    best = (explained * (1 + ROUNDING) >= explained.max(axis=-1, keepdims=True)).argmax(axis=-1)
    chosen = (*np.indices(best.shape), best)
    return np.linalg.solve(grams[chosen], centred * held[chosen][..., None])


@cache
def _subsets(count: int) -> NDArray[np.bool_]:
    return np.array(sorted(product((True, False), repeat=count), key=sum))
