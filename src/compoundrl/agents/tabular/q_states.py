"""The market's part of a tabular state: one number made of the features, cut into bins.

A table over even three features has more cells than prices can fill. So the features are first reduced to a
score, forecast return over forecast variance, and the bins are quantiles of that on the training bars.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.tabular.q_forecast import Forecast, credible_means
from compoundrl.data.features import Features
from compoundrl.markets.history import History

BINS = 32
CENTRES = np.linspace(-2.5, 2.5, BINS)
"""Each bin's place in a normal distribution. The outer bins are the smallest, as the best bets are rare."""


@dataclass(frozen=True)
class Binning:
    """Everything in it is fitted on training bars."""

    forecast: Forecast
    edges: NDArray[np.float64]

    @classmethod
    def fit(cls, past: History) -> tuple[Self, NDArray[np.intp], NDArray[np.float64]]:
        """From one asset's training bars; with each one's bin, and its return without the bin's luck, as a column.

        Luck is what a bin earned beyond the forecast, unless the bins differ from it by more than chance.
        Left in, it would outweigh most real signals. Each bin's spread and tails stay as they were.
        """
        forecast = Forecast.fit(past)
        mean, size = forecast(past.features)
        scores = _score(mean, size)
        edges = np.quantile(scores, [NormalDist().cdf(border) for border in (CENTRES[1:] + CENTRES[:-1]) / 2])
        bins, surprise = np.searchsorted(edges, scores), past.returns[:, 0] - mean
        surprise -= credible_means(bins, surprise, size, BINS)[bins]
        luck = np.bincount(bins, surprise, BINS) / np.bincount(bins, minlength=BINS).clip(min=1)
        return cls(forecast, edges), bins, past.returns - luck[bins, None]

    def __call__(self, features: Features) -> NDArray[np.intp]:
        """Each bar's bin."""
        return np.searchsorted(self.edges, _score(*self.forecast(features)))

    def tensors(self) -> dict[str, NDArray]:
        """The binning as a fit stores it."""
        return self.forecast.tensors() | {"edges": self.edges}

    @classmethod
    def restore(cls, tensors: Mapping[str, NDArray]) -> Self:
        """The binning that `tensors` stored."""
        return cls(Forecast.restore(tensors), tensors["edges"])


def _score(mean: NDArray, size: NDArray) -> NDArray[np.float64]:
    return mean / size**2
