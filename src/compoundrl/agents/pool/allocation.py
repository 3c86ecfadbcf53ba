"""From what each asset is worth to positions within the user's limits."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.pool.member import Terms, within
from compoundrl.core.books import over_assets
from compoundrl.core.limits import Limits

HALVINGS = 10


def allocate(
    value: NDArray,
    risk: NDArray,
    correlation: float,
    live: NDArray[np.bool_],
    limits: Limits,
    terms: Terms,
    hurdle: NDArray | float = 0.0,
    holding: NDArray | None = None,
) -> NDArray:
    """The positions, (..., assets), with the most `value` less half of their variance, after interest.

    `risk` is each asset's variance. A trade from `holding` costs `hurdle`. Several assets share two prices, each
    found by bisection: that of the risk they have in common, and that of room under the gross limit.
    """
    own_risk = risk * (1 - correlation)
    long_rate = max(terms.cash, terms.borrowing * (limits.gross > 1))

    def toward(value: NDArray) -> NDArray:
        if holding is None:
            return value / own_risk
        return np.minimum(np.maximum(holding, (value - hurdle) / own_risk), (value + hurdle) / own_risk)

    def positions(value: NDArray, room: NDArray | float) -> NDArray:
        held = toward(value - (long_rate + room)).clip(0, limits.highest)
        if limits.lowest:
            held += toward(value + (terms.shorting + room)).clip(limits.lowest, 0)
        return held * live

    if live.shape[-1] == 1:
        return positions(value, 0)
    deviation = np.sqrt(risk)
    shared, most = correlation * deviation, limits.gross * over_assets(deviation * live) / over_assets(live).clip(min=1)
    exposure = _root(lambda held: over_assets(deviation * positions(value - shared * held, 0)) - held, -most, most)
    net = value - shared * exposure
    dearest = np.max((abs(net) + hurdle) * live, -1, keepdims=True) + abs(long_rate) + abs(terms.shorting).max()
    room = _root(lambda room: over_assets(abs(positions(net, room))) - limits.gross, 0 * dearest, dearest)
    return within(positions(net, room), limits)


def _root(falling: Callable[[NDArray], NDArray], low: NDArray, high: NDArray) -> NDArray:
    """Where `falling` crosses zero, or the nearer end. The last step is a secant."""
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        beyond = falling(middle) > 0
        low, high = np.where(beyond, middle, low), np.where(beyond, high, middle)
    above, below = falling(low), falling(high)
    crosses = (above > 0) & (below <= 0)
    return low + (high - low) * np.where(crosses, above / np.where(crosses, above - below, 1), above > 0)
