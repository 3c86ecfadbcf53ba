"""The passive positions that a strategy is measured by, for the bars from `first` on."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from compoundrl.books.backtest import Backtest, backtest
from compoundrl.books.calendars import is_current
from compoundrl.books.venue import Venue
from compoundrl.core.errors import InputError, require
from compoundrl.data.prices import Prices, spoken
from compoundrl.portfolio.schedule import on_schedule
from compoundrl.settings.study import Settings, mix_of


def buy_and_hold(live: NDArray[np.bool_], first: int) -> NDArray:
    """Equal weights in the assets that are live at `first`, each bought at its first fill and left alone."""
    positions = np.full(live[first:].shape, np.nan)
    positions[0] = uniform(live[: first + 1], first)
    return positions


def reinvesting(orders: NDArray, venue: Venue, first: int, is_scheduled: bool) -> NDArray:
    """The `orders` of `buy_and_hold` for an account in money, in which dividends would pile up as cash.

    What the first weights have grown to is ordered as a dividend comes, or for a schedule to pick from at every bar.
    """
    if not venue.costs.equity or (dividends := venue.prices.events.get("dividend")) is None:
        return orders
    values = orders[0] * venue.in_account(venue.close)[first + 1 :] / venue.path[first]
    is_due = ((dividends[first + 1 :] > 0) & (orders[0] > 0)).any(axis=1)
    is_due = np.maximum.accumulate(is_due) if is_scheduled else is_due
    orders[1:][is_due] = values[is_due] / values[is_due].sum(axis=1, keepdims=True)
    return orders


def with_changes(orders: NDArray, members: NDArray[np.bool_], live: NDArray[np.bool_], close: NDArray) -> NDArray:
    """The `orders` of `buy_and_hold` in a changing universe, or it would end in cash and be easy to beat.

    Whenever the `members` change, each newcomer gets an equal share, and those that stay share the rest as they stand.
    """
    if not len(changes := np.flatnonzero((members[1:] != members[:-1]).any(axis=1)) + 1):
        return orders
    weights, since, orders = orders[0], 0, orders.copy()
    orders[changes[0] :] = np.nan
    for bar in changes.tolist():
        values = np.nan_to_num(weights * close[bar] / close[min(since + 1, bar)]) * live[bar]
        newcomers = live[bar] * (values == 0) / max(live[bar].sum(), 1)
        orders[bar] = weights = newcomers + values * (1 - newcomers.sum()) / (values.sum() or 1)
        since = bar
    return orders


def average_mix(run: Backtest, live: NDArray[np.bool_]) -> NDArray:
    """The orders of `run` without their timing: each is for its asset's average target while it was `live`.

    They come when the run's do, so a fixed mix is its own average, however it is rebalanced and whatever that costs.
    Only placed orders count, so that a study's positions get the same verdict from `backtest`.
    """
    standing = run.standing
    counted = live[: len(standing)] | (standing != 0)
    average = standing.sum(axis=0) / np.maximum(counted.sum(axis=0), 1)
    return np.where(np.isnan(run.orders), np.nan, average * (live | (run.orders != 0)))


def uniform(live: NDArray[np.bool_], first: int) -> NDArray:
    """Equal weights in the live assets, rebalanced every bar."""
    return live[first:] / np.maximum(live[first:].sum(axis=1, keepdims=True), 1)


@dataclass(frozen=True, eq=False)
class Benchmark:
    """The user's own baseline: fixed weights in symbols that need not be traded, on the bars of those that are."""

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
