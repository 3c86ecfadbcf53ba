"""The moving-average rule."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.agent import Fit, State
from compoundrl.core import books
from compoundrl.markets.history import History, Observations
from compoundrl.settings.fields import check_ranges
from compoundrl.settings.study import Settings


@dataclass(frozen=True, kw_only=True)
class MovingAverage:
    """Holds all while the close is above its mean, and else cash, or with --short a short. Assets share equally."""

    window: int = 200
    """The closes in the mean, the latest included. Until an asset has so many, it is not held."""

    ignores = ("objective", "features")
    learns = False

    def __post_init__(self) -> None:
        check_ranges(self, window=(2, 10**7))

    def fit(self, past: History, settings: Settings, seed: int) -> Fit:
        """Nothing is learned."""
        return Fit("moving average")

    def decide(
        self, fit: Fit, seen: Observations, start: int, holding: NDArray, settings: Settings, state: State
    ) -> NDArray:
        """Each asset's share of the limit on leverage, by the side of its mean that it closed on."""
        sides = np.zeros(seen.close.shape)
        for asset, close in enumerate(seen.prices.close.T):
            if (priced := ~np.isnan(close)).all():
                sides[:, asset] = self._sides(close, settings.short)
            else:  # the mean is of the asset's own bars, and between them its side stays
                sides[:, asset] = np.append(0, self._sides(close[priced], settings.short))[priced.cumsum()]
        if seen.assets > 1:
            sides /= np.maximum(books.over_assets(seen.live), 1)
        return sides[start:] * settings.gross_limit

    def _sides(self, close: NDArray, short: bool) -> NDArray:
        sides, window = np.zeros(len(close)), self.window
        if len(close) >= window:
            totals = np.zeros(len(close) + 1)
            close.cumsum(out=totals[1:])
            above = window * close[window - 1 :] - (totals[window:] - totals[:-window])
            rounding = 2e-16 * window * totals[window:]  # of the running totals; a flat price is on neither side
            sides[window - 1 :] = above > rounding
            if short:
                sides[window - 1 :] -= above < -rounding
        return sides
