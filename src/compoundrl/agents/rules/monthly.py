"""What the textbook rules share: they trade on the first bar of each month, and leave the account alone between."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.agents.agent import Fit, State
from compoundrl.agents.rules.lookback import Lookback, in_months
from compoundrl.markets.history import History, Observations
from compoundrl.settings.study import Settings


class MonthlyRule(ABC):
    """An agent that is all in its `weights`."""

    model: ClassVar[str]
    ignores = ("objective", "features")
    learns = False

    @abstractmethod
    def weights(self, past: Lookback, short: bool) -> NDArray:
        """The positions at a leverage of 1. Only with `short` may they be negative."""

    def fit(self, past: History, settings: Settings, seed: int) -> Fit:
        """Nothing is learned."""
        return Fit(self.model)

    def decide(
        self, fit: Fit, seen: Observations, start: int, holding: NDArray, settings: Settings, state: State
    ) -> NDArray:
        """The weights times the limit on leverage. An empty account takes up this month's at once."""
        time, clock = seen.time, in_months(seen.time, settings)
        month = 12 * time.year + time.month if isinstance(time, pd.DatetimeIndex) else np.floor(clock + 1e-9)
        firsts = np.flatnonzero(np.diff(month, prepend=-1))
        bars = firsts[firsts.searchsorted(start, "right") - 1 :]
        weights = self.weights(Lookback(seen, clock, bars), settings.short) * settings.gross_limit
        orders = np.full((len(seen) - start, seen.assets), np.nan)
        orders[(bars - start).clip(min=0)] = weights
        if bars[0] < start and holding.any():
            orders[0] = np.nan
        return orders
