"""The books kept over a whole run of orders, in float64 and without a loop over bars."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from compoundrl.core import books

BLOCK = 16_384
"""Values worked on at a time: the books' intermediate arrays then stay in the processor's cache."""


class Interest(NamedTuple):
    """Each period's return on 1 in cash, 1 borrowed and 1 sold short, as columns. The last may have one an asset."""

    cash: NDArray[np.float64]
    borrowing: NDArray[np.float64]
    shorting: NDArray[np.float64]

    def cut(self, periods: slice | NDArray) -> "Interest":
        """The same over some of the periods."""
        return Interest(*(column[periods] for column in self))

    def on(self, positions: NDArray) -> NDArray[np.float64]:
        """What `positions`, one row a period, earn as a share of equity."""
        return books.interest(positions, self.cash, self.borrowing, shorting=self.shorting)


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

    def without_assets(self) -> "Account":
        """Only its `factors`."""
        none = np.zeros((len(self.factors), 0))
        return Account(self.factors, none, none)


def keep_books(
    path: NDArray,
    orders: NDArray,
    fee: NDArray | float = 0.0,
    interest: Interest | None = None,
    extremes: tuple[NDArray, NDArray] | None = None,
) -> Account:
    """Execute `orders`, (periods, assets), from cash. NaN places no order, and that holding drifts on.

    `path` holds the fill prices and then the last close. `extremes` are each period's lows and highs.
    """
    unordered = np.isnan(orders)
    has_gaps = unordered.any()
    positions = _with_drift(path, orders, unordered, interest) if has_gaps else orders
    fee = np.broadcast_to(fee, orders.shape)
    factors, traded = np.empty(len(orders)), np.empty(orders.shape)
    holding = np.zeros(orders.shape[1])
    rows = max(BLOCK // orders.shape[1], 1)
    for first in range(0, len(orders), rows):
        block, marks = slice(first, first + rows), path[first : first + rows + 1]
        held, trades, moves = positions[block], traded[block], marks[1:] / marks[:-1] - 1
        grown = books.growth(held, moves, interest.cut(block).on(held) if interest else 0.0)
        if extremes:
            lows, highs = (prices[block] / marks[:-1] - 1 for prices in extremes)
            grown *= books.survives(held, lows, highs)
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


def may_borrow(orders: NDArray) -> bool:
    """Whether `orders` can leave an account short or in debt. Orders for only some of the assets always can."""
    longs = books.over_assets(orders)
    if np.fmin.reduce(orders, None) < 0 or np.fmax.reduce(longs, None) > 1 + 1e-12:
        return True
    return orders.shape[1] > 1 and not np.isnan(orders[np.isnan(longs[:, 0])]).all()


def _with_drift(path: NDArray, orders: NDArray, unordered: NDArray, interest: Interest | None) -> NDArray:
    """`orders` with each gap filled by what the holding has drifted to."""
    positions = np.where(unordered, 0.0, orders)
    has_shorts = interest is not None and positions.min() < 0
    if interest and not has_shorts:
        cash, debt = (np.cumsum(np.log1p(np.vstack([[0.0], column])), axis=0) for column in interest[:2])

    def left_alone(since: NDArray | int, until: NDArray | int) -> NDArray:
        # books.drifted over many periods, in values: as a return, a fall to 1e-17 would round to ruin.
        position = positions[since]
        values = position * (path[until] / path[since])
        balance = 1 - books.over_assets(position)
        if interest and has_shorts:
            balance = balance + _interest_beside_shorts(path, positions, since, until, interest)
        elif interest:
            balance *= np.exp(np.where(balance > 0, cash[until] - cash[since], debt[until] - debt[since]))
        equity = books.over_assets(values) + balance
        return np.divide(values, equity, out=np.zeros_like(values), where=equity > 0)

    anchored = np.atleast_1d(~unordered.all(axis=1))
    anchored[0] = True
    rows = np.arange(len(orders))
    anchor = np.maximum.accumulate(rows * anchored)
    for row in np.flatnonzero(anchored & unordered.any(axis=1) & (rows > 0)).tolist():
        if (since := anchor[row - 1]) == row - 1:  # the usual case, made quick
            drifted = _after_one_period(positions[since], path[row] / path[since], interest, since)
        else:
            drifted = left_alone(since, rows[since + 1 : row + 1])[-1] if has_shorts else left_alone(since, row)
        positions[row] = np.where(unordered[row], drifted, orders[row])
    for free in np.array_split(rows[~anchored], 1 if has_shorts else 1 + orders.size // BLOCK):
        positions[free] = left_alone(anchor[free], free)
    return positions


def _after_one_period(position: NDArray, ratios: NDArray, interest: Interest | None, period: int) -> NDArray:
    values, earned = position * ratios, 0.0
    if interest:
        earned = books.interest(
            position, interest.cash.item(period), interest.borrowing.item(period), _sum, interest.shorting[period]
        )
    equity = _sum(values) + (1 - _sum(position) + earned)
    return values / equity if equity > 0 else 0 * values


def _sum(values: NDArray) -> float:
    return float(np.add.reduce(values))


def _interest_beside_shorts(
    path: NDArray, positions: NDArray, since: NDArray | int, until: NDArray | int, interest: Interest
) -> NDArray:
    """All that was earned from the rows `since` to the rows `until`, which follow each of those without a gap.

    A short's gains change the balance that bears interest, so there is no closed form.
    """
    periods, position = np.asarray(until) - 1, positions[since]
    shorts, rates = books.positive(-position) * (path[periods] / path[since]), interest.cut(periods)
    balances = 1 - position.sum(axis=-1) - shorts.sum(axis=1)
    columns = periods > since, balances, rates.cash[:, 0], rates.borrowing[:, 0], (shorts * rates.shorting).sum(axis=1)

    def accrued(earned: float, period: tuple) -> float:
        goes_on, balance, cash, borrowing, short_fees = period
        balance += earned * goes_on
        return earned * goes_on + balance * (cash if balance > 0 else borrowing) - short_fees

    rows = zip(*(column.tolist() for column in columns), strict=True)
    return np.fromiter(accumulate(rows, accrued, initial=0.0), float)[1:, None]
