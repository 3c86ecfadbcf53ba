"""Figures with their 90% intervals."""

import math
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

LEVEL = 0.95
"""Each end of an interval is a one-sided test at 5%, as in a study."""


class Estimate(float):
    """A number, which also has the ends of its 90% interval. An exact one is its own ends."""

    low: float
    high: float

    def __new__(cls, value: float, low: float | None = None, high: float | None = None) -> Self:
        estimate = super().__new__(cls, value)
        estimate.low, estimate.high = (float(value if end is None else end) for end in (low, high))
        return estimate

    def __repr__(self) -> str:
        return f"{self:.4g}" + ("" if self.low == self.high else f" ({self.low:.4g} to {self.high:.4g})")


def mean_of(totals: NDArray, counts: NDArray | None = None) -> Estimate:
    """The mean of independent `totals`; or their sum over the sum of `counts`, by the delta method."""
    counts = np.ones(len(totals)) if counts is None else counts
    value = totals.sum() / counts.sum()
    if not math.isfinite(value):
        return Estimate(value)
    return _around(value, np.var(totals - value * counts, ddof=1) / len(totals) / counts.mean() ** 2, len(totals) - 1)


def share_of(events: NDArray[np.bool_]) -> Estimate:
    """With Clopper and Pearson's interval, which leaves room for what has not yet happened."""
    seen, unseen = int(events.sum()), int((~events).sum())
    low = special.betaincinv(seen, unseen + 1, 1 - LEVEL) if seen else 0
    return Estimate(events.mean(), low, special.betaincinv(seen + 1, unseen, LEVEL) if unseen else 1)


def difference(first: NDArray, second: NDArray) -> Estimate:
    """Between the means of two independent samples, with Welch's interval."""
    if not np.isfinite([*first, *second]).all():
        return Estimate(float(first.mean()) - float(second.mean()), -math.inf, math.inf)
    variances, sizes = np.transpose([(one.var(ddof=1) / len(one), len(one)) for one in (first, second)])
    freedom = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum() if variances.any() else 1
    return _around(first.mean() - second.mean(), variances.sum(), freedom)


def _around(value: float, variance: float, freedom: float) -> Estimate:
    reach = special.stdtrit(freedom, LEVEL) * math.sqrt(variance)
    return Estimate(value, value - reach, value + reach)
