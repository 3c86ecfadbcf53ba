"""The books kept over a whole run of orders, in float64 and without a loop over bars."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from compoundrl.core import books

BLOCK = 16_384
"""Values worked on at a time: the books' intermediate arrays then stay in the processor's cache."""


@dataclass(frozen=True)
class Account:
    """One row a holding period, from a fill to the next mark."""

    factors: NDArray[np.float64]
    """What equity was multiplied by, the fill's fee included: 0 at ruin, and 1 from then on."""
    positions: NDArray[np.float64]
    """(periods, assets): what was held after the fill."""
    traded: NDArray[np.float64]
    """(periods, assets): the signed fractions of equity that the fill traded."""

    @property
    def log_returns(self) -> NDArray[np.float64]:
        """The compound rewards. They sum to the log of final equity; ruin's is minus infinity."""
        with np.errstate(divide="ignore"):
            return np.log(self.factors)

    @cached_property
    def log_equity(self) -> NDArray[np.float64]:
        """Log equity at the end of each period, which stays in range where equity itself would overflow."""
        log_returns = self.log_returns
        return np.cumsum(log_returns, out=log_returns)

    @property
    def equity(self) -> NDArray[np.float64]:
        """Equity at the end of each period, from 1."""
        with np.errstate(over="ignore"):
            return np.exp(self.log_equity)

    @cached_property
    def ruined(self) -> bool:
        """Whether equity reached zero."""
        return bool(self.factors.min() == 0)


def keep_books(
    path: NDArray,
    orders: NDArray,
    fee: NDArray | float = 0.0,
    cash: NDArray | None = None,
    debt: NDArray | None = None,
) -> Account:
    """Execute `orders`, (periods, assets), from cash. NaN places no order, and that holding drifts on.

    `path` holds the fill prices and then the last close. `cash` and `debt` are columns beside it: what 1 lent
    and 1 borrowed have grown to.
    """
    unordered = np.isnan(orders)
    has_gaps = unordered.any()
    positions = _with_drift(path, orders, unordered, cash, debt) if has_gaps else orders
    fee = np.broadcast_to(fee, orders.shape)
    factors, traded = np.empty(len(orders)), np.empty(orders.shape)
    holding = np.zeros(orders.shape[1])
    rows = max(BLOCK // orders.shape[1], 1)
    for first in range(0, len(orders), rows):
        block, marks = slice(first, first + rows), slice(first, first + rows + 1)
        held, trades, moves = positions[block], traded[block], _returns(path[marks])
        earned = (
            0.0 if cash is None or debt is None else books.interest(held, _returns(cash[marks]), _returns(debt[marks]))
        )
        grown = books.growth(held, moves, earned)
        drifted = books.drifted(held, moves, grown)
        trades[0], trades[1:], holding = held[0] - holding, held[1:] - drifted[:-1], drifted[-1]
        if has_gaps:
            trades[unordered[block]] = 0
        factors[block] = (books.after_fees(abs(trades), fee[block]) * grown)[:, 0]
    if factors.min() == 0:
        after = int(factors.argmin()) + 1
        positions = positions.copy()
        factors[after:], positions[after:], traded[after:] = 1, 0, 0
    return Account(factors, positions, traded)


def _returns(marks: NDArray) -> NDArray:
    return marks[1:] / marks[:-1] - 1


def _with_drift(
    path: NDArray, orders: NDArray, unordered: NDArray, cash: NDArray | None, debt: NDArray | None
) -> NDArray:
    """`orders` with each gap filled by what the holding has drifted to."""

    def left_alone(position: NDArray, since: NDArray | int, until: NDArray | int) -> NDArray:
        # books.drifted over many periods, in values: as a return, a fall to 1e-17 would round to ruin.
        values = position * (path[until] / path[since])
        equity = books.over_assets(values) + (1 - books.over_assets(position))
        if cash is not None and debt is not None:
            equity = equity + books.interest(position, cash[until] / cash[since] - 1, debt[until] / debt[since] - 1)
        return np.divide(values, equity, out=np.zeros_like(values), where=equity > 0)

    anchored = np.atleast_1d(~unordered.all(axis=1))
    if cash is not None and (orders < 0).any():  # a short's interest follows its price, period by period
        anchored[:] = True
    anchored[0] = True
    rows = np.arange(len(orders))
    anchor = np.maximum.accumulate(rows * anchored)
    positions = np.where(unordered, 0.0, orders)
    for row in np.flatnonzero(anchored & unordered.any(axis=1) & (rows > 0)).tolist():
        since = anchor[row - 1]
        positions[row] = np.where(unordered[row], left_alone(positions[since], since, row), orders[row])
    free = rows[~anchored]
    positions[free] = left_alone(positions[anchor[free]], anchor[free], free)
    return positions
