"""The cash rates that an edge must survive where the user has named none."""

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from compoundrl.evaluation.backtest import Backtest
from compoundrl.markets.rates import yearly_rates
from compoundrl.markets.venue import Venue

LOW, HIGH = -0.01, 0.02
"""About the lowest rate that cash has paid, and its mean in recent decades."""
STEADY = 0.015
"""An asset whose yearly volatility is below this is a kind of cash, and shows what rates were."""
_VENUES: WeakKeyDictionary[Venue, list[Venue]] = WeakKeyDictionary()


def at_another_cash_rate(run: Backtest, higher: bool) -> Backtest | None:
    """`run` with cash at a low rate, or a `higher` one. None if the rate was named, or a year's length is unknown."""
    if run.costs.cash_rate is not None or not (year := run.bars_per_year):
        return None
    if run.venue not in _VENUES:
        _, borrowing, shorting = yearly_rates(run.costs, 0.0)
        terms = replace(run.costs, borrow_rate=borrowing, short_fee=shorting)
        rates = _rates(run.venue, year)
        _VENUES[run.venue] = [replace(run.venue, costs=replace(terms, cash_rate=rate)) for rate in rates]
    venue = _VENUES[run.venue][higher]
    return run.again(costs=venue.costs, venue=venue)


def _rates(venue: Venue, year: float) -> tuple[float, float]:
    """`LOW` and `HIGH`, widened to the worst and the best year of any steady asset."""
    logs, span = np.log(venue.path), min(max(round(year), 1), len(venue.path) - 1)
    steady = logs[:, np.diff(logs, axis=0).std(axis=0) * np.sqrt(year) < STEADY]
    rates = np.expm1(((steady[span:] - steady[:-span]) * year / span).clip(-0.5, 0.5))
    return float(rates.min(initial=LOW)), float(rates.max(initial=HIGH))
