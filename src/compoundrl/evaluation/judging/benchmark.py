"""The user's own yardstick: a symbol or a mix, which need not be traded."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from compoundrl.core.errors import InputError, require
from compoundrl.data.prices import Prices, spoken
from compoundrl.evaluation.backtest import Backtest, backtest
from compoundrl.evaluation.pacing import on_schedule
from compoundrl.markets.calendars import is_current
from compoundrl.settings.mix import mix_of
from compoundrl.settings.study import Settings


@dataclass(frozen=True, eq=False)
class Benchmark:
    """Fixed weights, on prices that have the same bars as those that are traded."""

    prices: Prices
    """Of the traded symbols and the benchmark's, so that any cost by symbol applies."""
    weights: NDArray[np.float64]

    @classmethod
    def of(cls, settings: Settings, traded: Prices, offered: Prices | None = None) -> Self | None:
        """The benchmark that `settings` name, if any. Its symbols are among the `traded`, or those `offered`."""
        if not settings.benchmark:
            return None
        prices = traded if offered is None else _on_bars_of(traded, offered)
        return cls(prices, np.array(mix_of(settings.benchmark, "benchmark").weights(prices.symbols)))

    def run(self, settings: Settings, first: int) -> Backtest:
        """Its books from bar `first` on, rebalanced as the other baselines are."""
        missing = ~is_current(self.prices)[first:] & (self.weights != 0)
        if missing.any():
            bar, asset = np.argwhere(missing)[0]
            priced = self.prices.time[~np.isnan(self.prices.close[:, asset])]
            gap, name = self.prices.time[first + bar], self.prices.symbols[asset]
            require(len(priced), f"The benchmark {name} has no price at any of the traded bars. Give --bar 1d.")
            before = priced[priced < gap]
            remedy = f"--end {spoken(before[-1])}" if len(before) else f"--start {spoken(priced[0])}"
            raise InputError(f"The benchmark {name} has no prices at {spoken(gap)}. Give {remedy}, or another one.")
        orders = on_schedule(np.broadcast_to(self.weights, missing.shape), self.prices.time, first, settings)
        return backtest(self.prices, orders, settings, skip=True)


def _on_bars_of(traded: Prices, offered: Prices) -> Prices:
    if len(offered) == len(traded):
        return offered
    return replace(offered.taken(offered.time.isin(traded.time)), jumps=())
