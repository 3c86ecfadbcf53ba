"""What a stretch of bars adds to the sums that the signal model learns from. The keys are its fields."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from compoundrl.books.history import History
from compoundrl.data.prices import Table
from compoundrl.portfolio.schedule import bars_per_year
from compoundrl.settings.study import Settings
from compoundrl.strategies.pool.risk import common_correlation
from compoundrl.strategies.signals import scores
from compoundrl.strategies.signals.transform import CONSTANT, Signals

LAGS = np.array([1, 2, 4, 8, 16, 32])
"""In bars, at which the signals' decay is measured."""


def of_outcomes(
    signals: Signals, linear: NDArray, past: History, bars: slice, settings: Settings
) -> dict[str, NDArray]:
    """From the returns that followed `signals`. Products of shapes meet what the `linear` coefficients leave."""
    known = past.live[bars] & past.tradable[bars]
    excess = ((past.returns[bars] - past.cash[bars]) / signals.volatility).clip(-5, 5) * known
    share = _common_share(excess, known)

    def whitened(values: NDArray) -> NDArray:
        return values - values.sum(axis=-1, keepdims=True) * (share if values.ndim == 2 else share[:, None])

    values, returns = whitened(signals.values * known[:, None]), whitened(excess.astype(np.float32))
    by_bar = np.vecdot(values, returns[:, None])
    residuals = whitened(returns - linear[signals.places].astype(np.float32) @ values)
    years = len(known) / bars_per_year(past.time, np.array([bars.stop - 1]), settings)[0]
    fees = np.vecdot(past.quoted_fee[bars] / signals.volatility, known) / known.sum(axis=1).clip(min=1)
    forecast, places = signals.forecast, np.eye(len(linear))[signals.places]
    return {
        "moments": scores.Moments.of(signals.columns).sums,
        "level": np.array([np.nansum(forecast), np.nansum(forecast**2), np.count_nonzero(~np.isnan(forecast))]),
        "gradient": by_bar.sum(axis=0, dtype=float) @ places,
        "curvature": places.T @ _gram(values) @ places,
        "noise": np.square(by_bar, dtype=float).sum(axis=0) @ places,
        "products": _product_sums(signals.shapes * known[:, None], residuals),
        "span": np.array([len(known), years, np.square(returns, dtype=float).sum(), fees.sum()]),
    }


def of_decay(values: NDArray, raw: NDArray, places: NDArray) -> dict[str, NDArray]:
    """From some assets' `values` of the signals at `places`, and their `raw` ones."""
    spread = np.eye(2 * raw.shape[1] - 1)[places]
    changes = np.square(np.diff(values, axis=0)).sum(axis=(0, 2), dtype=float)
    return {
        "lagged": _lag_sums(values, LAGS) @ spread,
        "raw_lagged": _lag_sums(raw, scores.FILTER_LAGS),
        "changes": changes @ spread / max(values[:, CONSTANT].sum() / len(values), 1),
    }


def _common_share(returns: Table, known: NDArray[np.bool_]) -> NDArray[np.float32]:
    """What to take off each asset, of its bar's sum, to leave `returns` uncorrelated if all pairs are alike.

    Taking out further factors would take out the premium of a column such as size, which is one of them.
    """
    counts, correlation = known.sum(axis=1, keepdims=True).clip(min=1), common_correlation(returns, known)
    return ((1 - (1 + counts * correlation / (1 - correlation)) ** -0.5) / counts * known).astype(np.float32)


def _gram(values: NDArray) -> NDArray[np.float64]:
    flat = values.transpose(1, 0, 2).reshape(values.shape[1], -1)
    return (flat @ flat.T).astype(float)


def _lag_sums(values: NDArray, lags: Iterable[int]) -> NDArray[np.float64]:
    def summed(later: NDArray) -> list[NDArray]:
        return [np.vecdot(later, other).sum(axis=0, dtype=float) for other in (values[: len(later)], later)]

    return np.stack([summed(values[lag:]) for lag in lags], axis=1)


def _product_sums(shapes: NDArray, residuals: Table) -> NDArray[np.float64]:
    """The gradient, the curvature and the noise of each product of two `shapes`."""
    if shapes.shape[-1] == 1:  # a matrix for each bar of one asset would be slow, and is its outer product
        weighted = shapes[..., 0] * residuals
        return np.array([weighted.T @ shapes[..., 0], _gram(shapes**2), (weighted**2).T @ shapes[..., 0] ** 2])
    by_bar = shapes * residuals[:, None] @ shapes.transpose(0, 2, 1)
    return np.array([by_bar.sum(axis=0, dtype=float), _gram(shapes**2), np.square(by_bar).sum(axis=0, dtype=float)])
