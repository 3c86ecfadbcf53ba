"""Whether live returns keep up with a backtest's, by a test that may be looked at after every bar.

A sceptic bets that each return will fall short of the backtest's mean. While they do not, the sceptic's wealth is a
supermartingale, so by Ville's inequality it ever reaches 1 / p times its start with a chance of at most p.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from compoundrl.stats.bootstrap import block_sums, standard_error

LEVEL = 0.05
WINSOR = 4.0
"""Returns count as at most this many deviations from their mean, which bounds what the sceptic can lose on a bar."""
BOLDEST = 0.2
"""The largest bet on a deviation. A return of `WINSOR` deviations leaves something of it."""
BAND = 1.645
"""Standard deviations each side of the expected path, which hold it nine times in ten on a given day."""


@dataclass(frozen=True)
class Expectation:
    """What a backtest's returns lead one to expect of a bar."""

    bars: int
    growth: float
    volatility: float
    """With `growth`, the mean and the deviation of the log return."""
    mean: float
    deviation: float
    least: float
    """The mean of the winsorised returns less its standard error, since a backtest has luck of its own."""

    @classmethod
    def of(cls, returns: NDArray) -> Self:
        """From the out-of-sample returns, after costs."""
        logs, mean, deviation = np.log(np.maximum(1 + returns, 1e-6)), float(returns.mean()), float(returns.std())
        sums = block_sums(np.clip(returns, mean - WINSOR * deviation, mean + WINSOR * deviation))
        least = float(sums.sum() - standard_error(sums)) / len(returns)
        return cls(len(returns), float(logs.mean()), float(logs.std()), mean, deviation, least)

    def p_values(self, live: NDArray) -> NDArray[np.float64]:
        """After each of the `live` returns, the chance of ever falling so far behind while the mean is `least`."""
        if self.deviation < 1e-12:  # the backtest took no risk, and so promised nothing
            return np.ones(len(live))
        cut = np.clip(live, self.mean - WINSOR * self.deviation, self.mean + WINSOR * self.deviation)
        shortfalls = (self.least - cut) / self.deviation
        # Kelly's bet against an edge that has died; and bolder ones, which notice a loss sooner.
        bets = np.geomspace(np.clip(self.least / self.deviation, 0.01, BOLDEST), BOLDEST, 3)
        logs = np.log(np.maximum(1 + bets[:, None] * shortfalls, 1e-12)).cumsum(axis=1)
        wealth = np.logaddexp.reduce(logs + np.log([[0.6], [0.3], [0.1]]), axis=0)
        return np.exp(-np.maximum.accumulate(wealth).clip(min=0))

    def band(self, bars: int) -> NDArray[np.float64]:
        """(low, middle, high) by (0 to `bars` bars on): equity from 1, allowing for the error of the mean."""
        steps = np.arange(bars + 1)
        spread = BAND * self.volatility * np.sqrt(steps + steps**2 / self.bars)
        return np.exp((self.growth * steps + np.outer([-1, 0, 1], spread)).clip(max=700))
