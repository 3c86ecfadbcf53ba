"""How the assets move together: a few factors, at a cost that is linear in the number of assets."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from compoundrl.markets.history import Observations

FACTORS, SHRINKAGE, WILD = 20, 0.5, 4.0
"""The most factors; the identity's share in the shrunk matrix; and the volatilities at which a return is cut."""
PERIODS = 260
"""The newest returns that are used: five years of weeks."""


@dataclass(frozen=True)
class Correlation:
    """The largest principal components of a correlation matrix. All the others are given their mean variance."""

    loadings: NDArray[np.float64]
    """(factors, assets), orthonormal."""
    variances: NDArray[np.float64]
    """Of each factor, and last of any other direction."""
    known: NDArray[np.bool_]
    """The assets that have moved. The others count as unrelated."""

    @classmethod
    def of(cls, seen: Observations, bars: NDArray[np.intp]) -> Self:
        """From the returns between `bars`. Over a week, it hardly matters that markets close hours apart."""
        bars = bars[-PERIODS - 1 :]
        volatility = seen.features.volatility(bars[:-1], 60) * np.sqrt(np.diff(bars))[:, None]
        moves = np.diff(np.log(seen.close[bars]), axis=0) * seen.live[bars[:-1]]
        return cls.fit(np.divide(moves, volatility, out=0 * moves, where=volatility > 0).clip(-WILD, WILD))

    @classmethod
    def fit(cls, returns: NDArray) -> Self:
        """From `returns`, (periods, assets), in units of their volatility and 0 where there are none."""
        known = np.count_nonzero(returns, axis=0) > 0
        scaled = returns / np.where(known, np.linalg.norm(returns, axis=0), 1)
        is_wide = len(scaled) < scaled.shape[1]
        variances, vectors = np.linalg.eigh(scaled @ scaled.T if is_wide else scaled.T @ scaled)
        kept = np.flatnonzero(variances > 1e-9)[-FACTORS:]
        variances, vectors = variances[kept], vectors[:, kept].T
        rest = max(known.sum() - variances.sum(), 0) / max(known.sum() - len(kept), 1)
        return cls(
            vectors @ scaled / np.sqrt(variances)[:, None] if is_wide else vectors, np.r_[variances, rest], known
        )

    def deviation(self, risks: NDArray) -> NDArray:
        """The volatility of each row of `risks`, which are positions times volatilities, as a column."""
        return np.sqrt(np.vecdot(risks, self._times(self.variances, risks)).clip(min=0))[..., None]

    def spread(self, risks: NDArray) -> NDArray:
        """`risks` times the inverse square root of the shrunk matrix, so that assets which move alike share one bet."""
        return self._times((SHRINKAGE + (1 - SHRINKAGE) * self.variances) ** -0.5, risks)

    def _times(self, values: NDArray, rows: NDArray) -> NDArray:
        """`rows` times the matrix with these factors and eigen`values`."""
        product = values[-1] * rows + (rows @ self.loadings.T * (values[:-1] - values[-1])) @ self.loadings
        return np.where(self.known, product, rows)
