"""The market's part of a tabular state: one number made of the features, cut into bins.

A table over even three features has more cells than prices can fill. So the features are first reduced to a
score, forecast return over forecast variance, and the bins are quantiles of that on the training bars.
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.pool.forecast import Forecaster, Outlook
from compoundrl.agents.tensors import Tensors
from compoundrl.data.features import Features
from compoundrl.markets.history import History

BINS = 32
CENTRES = np.linspace(-2.5, 2.5, BINS)
"""Each bin's place in a normal distribution. The outer bins are the smallest, as the best bets are rare."""


@dataclass(frozen=True)
class Binning:
    """Everything in it is fitted on training bars."""

    forecaster: Forecaster
    edges: NDArray[np.float64]
    sizes: NDArray[np.float64] | None = None
    """In a study of format 1, the score's unit is this sum of a constant and of the recent volatilities."""

    @classmethod
    def fit(cls, past: History) -> tuple[Self, NDArray[np.intp], NDArray[np.float64]]:
        """From one asset's training bars; with each one's bin, and its denoised return, as a column.

        What a bin earned beyond the forecast is taken out as noise, unless the bins differ from it by more than
        chance. Left in, it would outweigh most real signals. Each bin's spread and tails stay as they were.
        """
        forecaster = Forecaster.fit(past, np.ones(len(past)))
        outlook = forecaster(past.features, past.live)
        scores = _score(outlook)
        edges = np.quantile(scores, [NormalDist().cdf(border) for border in (CENTRES[1:] + CENTRES[:-1]) / 2])
        bins, residuals = np.searchsorted(edges, scores), (past.returns - outlook.mean)[:, 0]
        residuals -= _credible_means(bins, residuals, outlook.volatility[:, 0])[bins]
        noise = np.bincount(bins, residuals, BINS) / np.bincount(bins, minlength=BINS).clip(min=1)
        return cls(forecaster, edges), bins, past.returns - noise[bins, None]

    def __call__(self, features: Features) -> NDArray[np.intp]:
        """Each bar's bin."""
        outlook = self.forecaster(features, np.ones((len(features), 1), bool))
        if self.sizes is not None:
            recent = np.exp(features[:][..., features.of_kind("volatility")], dtype=np.float64)
            size = np.maximum(self.sizes[0] + recent @ self.sizes[1:], 0.1 * recent[..., -1])
            outlook = outlook._replace(volatility=size)
        return np.searchsorted(self.edges, _score(outlook))

    def tensors(self) -> dict[str, NDArray]:
        """The binning as a fit stores it."""
        return self.forecaster.tensors() | {"edges": self.edges}

    @classmethod
    def restore(cls, tensors: Tensors) -> Self:
        """The binning that `tensors` stored."""
        return cls(Forecaster.restore(tensors), tensors["edges"], tensors.get("sizes"))


def _score(outlook: Outlook) -> NDArray[np.float64]:
    return (outlook.mean / outlook.volatility**2)[:, 0]


def _credible_means(bins: NDArray, values: NDArray, volatility: NDArray) -> NDArray[np.float64]:
    """Each bin's mean, shrunk to 0 as far as chance explains them all. A value weighs 1 / `volatility`²."""
    weights, sums = (np.bincount(bins, part / volatility**2, BINS) for part in (1, values))
    means = np.divide(sums, weights, out=np.zeros(BINS), where=weights > 0)
    seen, noise = np.count_nonzero(weights), np.mean((values / volatility) ** 2)
    # Chance alone gives a chi-squared of `seen`, give or take the root of twice that.
    found, by_chance = means @ sums, noise * (seen + 2 * np.sqrt(2 * seen))
    return means * (1 - noise * seen / found) if found > by_chance else np.zeros(BINS)
