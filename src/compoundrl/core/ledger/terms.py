"""What the ledger works on, and what an order costs."""

import math
from typing import NamedTuple

from numpy.typing import NDArray

NEXT_OPEN, NEXT_CLOSE, SAME_CLOSE = range(3)
CAN_BUY, CAN_SELL, UNLISTED = 1, 2, 4
KINDS = ("fees", "commissions", "impact", "rolls", "funding", "borrowing", "short_fees", "interest")
"""What is paid. The fees include half the spread, and interest on cash is paid to the account, so is negative."""
FEES, COMMISSIONS, IMPACT, ROLLS, FUNDING, BORROWING, SHORT_FEES, INTEREST = range(len(KINDS))


class Market(NamedTuple):
    """Tables are (bars, assets), or have one row or column where all are alike. Prices are those traded."""

    close: NDArray
    open: NDArray
    low: NDArray
    high: NDArray
    access: NDArray
    """The flags CAN_BUY, CAN_SELL and UNLISTED."""
    fee: NDArray
    """The cost of each amount traded, as a share of it."""
    impact: NDArray
    """That share for an order of one unit. It grows with the root of the units."""
    adjustment: NDArray
    """The units that one unit is worth after the bar's split, dividend or change of contract."""
    rolls: NDArray
    funding: NDArray
    """What a long pays at the bar's close, as a share of its size."""
    cash: NDArray
    """The return on cash from this bar to the next."""
    borrowing: NDArray
    shorting: NDArray
    multiplier: NDArray
    """By asset, as are the next four."""
    lot: NDArray
    """0 where any fraction of a unit trades."""
    paid_for: NDArray
    """False for a future or a perpetual, which takes no cash, and settles its gains in cash."""
    margin_share: NDArray
    margin_money: NDArray
    commission: float
    per_share_fee: float
    min_commission: float
    timing: int
    sized_at_fill: bool
    """Whether positions are met at the fill's price, as they are in an account of no stated size."""


class Book(NamedTuple):
    """An account, changed in place. All but `cash` and `paid` are by asset."""

    cash: NDArray
    """One number."""
    units: NDArray
    waiting: NDArray
    """The units ordered and not yet filled. NaN for an order that is to be sized at its fill."""
    targets: NDArray
    """The position last ordered."""
    prices: NDArray
    """Those at which the holdings stand."""
    orders: NDArray
    """The units being worked on."""
    paid: NDArray
    """By `KINDS`."""


def at(table: NDArray, bar: int, asset: int) -> float:
    """A value of one of the market's tables."""
    return table[bar if table.shape[0] > 1 else 0, asset if table.shape[1] > 1 else 0]


def unit_value(market: Market, book: Book, asset: int) -> float:
    """One unit in money."""
    return book.prices[asset] * market.multiplier[asset]


def equity_of(market: Market, book: Book) -> float:
    """Cash and all that was paid for."""
    equity = book.cash[0]
    for asset in range(len(book.units)):
        if market.paid_for[asset]:
            equity += book.units[asset] * unit_value(market, book, asset)
    return equity


def free_cash(market: Market, book: Book) -> float:
    """Cash without the proceeds of short sales. Below zero it is debt."""
    free = book.cash[0]
    for asset in range(len(book.units)):
        if market.paid_for[asset] and book.units[asset] < 0:
            free += book.units[asset] * unit_value(market, book, asset)
    return free


def costs_of(market: Market, book: Book, bar: int, asset: int, units: float) -> tuple[float, float, float]:
    """The fees, the commission and the impact of an order, in money."""
    size = abs(units)
    value = size * unit_value(market, book, asset)
    commission = max(market.commission + market.per_share_fee * size, market.min_commission)
    return at(market.fee, bar, asset) * value, commission, at(market.impact, bar, asset) * math.sqrt(size) * value


def cost_of(market: Market, book: Book, bar: int, asset: int, units: float) -> float:
    """Those three together."""
    fees, commission, impact = costs_of(market, book, bar, asset, units)
    return fees + commission + impact
