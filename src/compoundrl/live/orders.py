"""From a position to the orders that an account types in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from compoundrl.books.instruments import Instrument, currencies_of
from compoundrl.books.statement import Holdings, Ledger, Orders
from compoundrl.core import books
from compoundrl.core.errors import require
from compoundrl.data.brokers import LARGEST
from compoundrl.data.brokers.options import BrokerOptions
from compoundrl.data.prices import Prices
from compoundrl.settings.study import Settings

UNCHANGED = 1e-6
"""A trade of less than this share of equity is rounding."""


@dataclass(frozen=True, eq=False)
class Ticket:
    """An account at a close of some prices, by default the last, ready to be given orders."""

    ledger: Ledger
    holdings: Holdings
    bar: int = -1

    @classmethod
    def of_weights(cls, prices: Prices, settings: Settings, holding: NDArray, equity: float) -> Self:
        """The account of this size that holds these fractions of it, to the nearest lot."""
        require(0 < equity <= LARGEST, f"--equity is {equity}. Give the account's value, a positive number.")
        ledger = Ledger.of(prices, settings)
        each, lot = ledger.unit_values(), ledger.market.lot
        units = holding * equity / each
        units = np.where(lot > 0, np.round(units / np.where(lot > 0, lot, 1)) * lot, units)
        return cls(ledger, Holdings.opening(equity - (units * each) @ ledger.market.paid_for, units))

    @property
    def holding(self) -> NDArray:
        """The fractions of equity held."""
        return self.orders(np.full(len(self.holdings.units), np.nan)).holding

    def orders(self, position: NDArray, skip: bool = True) -> Orders:
        """The orders that reach `position`, with any that still wait. With `skip`, only those that pay."""
        holdings, market = self.holdings, self.ledger.market
        unsized = np.isnan(holdings.waiting)
        position = np.where(np.isnan(position) & unsized, holdings.targets, position)
        holdings = replace(holdings, waiting=np.where(unsized, 0.0, holdings.waiting))
        if market.sized_at_fill and not np.isnan(position).all():
            # The books of fractions meet a position after its fee.
            held = self.ledger.value(holdings, self.bar)[1]
            position = position * books.after_fees(
                np.nan_to_num(abs(position - held)), market.fee[min(self.bar, len(market.fee) - 1)]
            )
        return self.ledger.orders(position, holdings, skip, self.bar)


def orders_for(ledger: Ledger, holdings: Holdings, position: NDArray, bar: int, skip: bool = True) -> Orders:
    """A `Ticket`'s orders at any bar. An account that is worth nothing can only close what it holds."""
    if (worth := ledger.worth(holdings, bar)) > 0:
        return Ticket(ledger, holdings, bar).orders(position, skip)
    none, units = np.zeros(len(position)), np.where(np.isnan(position), 0.0, 0.0 - holdings.units)
    return Orders(units, ledger.market.close[bar], units * ledger.unit_values(bar), none, none, none, worth)


def for_broker(
    prices: Prices, options: BrokerOptions, instruments: Sequence[Instrument]
) -> tuple[Prices, BrokerOptions, NDArray[np.float64]]:
    """The prices, options and multipliers that a broker's file is read with, given what `--instruments` says."""
    currencies, account = currencies_of(prices, instruments)
    futures = tuple(symbol for symbol, one in zip(prices.symbols, instruments, strict=True) if one.kind == "future")
    quoted = replace(prices, currencies=tuple(currencies), currency=account or None)
    return quoted, replace(options, futures=futures), np.array([one.multiplier or 1.0 for one in instruments])


def by_symbol(orders: Orders, symbols: tuple[str, ...]) -> dict[str, dict[str, float]]:
    """The orders as JSON, in the order in which to place them: sales first."""
    keys = "value", "units", "price", "cost"
    first = np.argsort(orders.units >= 0, kind="stable")
    return {symbols[asset]: {key: float(getattr(orders, key)[asset]) for key in keys} for asset in first}


def shown(weights: NDArray, symbols: tuple[str, ...]) -> float | dict[str, float]:
    """One asset's value as it is; several by symbol."""
    return weights[0] if len(symbols) == 1 else dict(zip(symbols, weights, strict=True))
