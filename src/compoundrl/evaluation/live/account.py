"""A followed account, worked out afresh from its record: on paper from the positions, or from the broker's fills."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.core.errors import require
from compoundrl.core.ledger import terms
from compoundrl.data.prices import Table, spoken
from compoundrl.evaluation.backtest import backtest
from compoundrl.evaluation.live.fills import Slippage, booked
from compoundrl.evaluation.live.orders import Ticket
from compoundrl.markets.ledger import Holdings, Ledger, Orders, Statement
from compoundrl.settings.study import Settings

FILL = ["time", "symbol", "units", "price", "cost"]


@dataclass(frozen=True, eq=False)
class Live:
    """An account from the journal's first close to its last."""

    equity: NDArray[np.float64]
    """At each close, as if nothing had been deposited or withdrawn."""
    holdings: Holdings
    target: NDArray[np.float64]
    """The positions that `orders` are for; NaN for none."""
    orders: Orders
    fills: pd.DataFrame
    slippage: Slippage = field(default_factory=Slippage)

    @property
    def returns(self) -> NDArray[np.float64]:
        """From each close to the next, until any ruin."""
        before = self.equity[:-1]
        return self.equity[1:][before > 0] / before[before > 0] - 1

    @property
    def position(self) -> NDArray[np.float64]:
        """The `target`, and what is held where there is none. A ruined account holds nothing."""
        return np.where(np.isnan(self.target) | (self.orders.equity <= 0), self.orders.holding, self.target)

    @classmethod
    def on_paper(cls, ledger: Ledger, settings: Settings, positions: Table, target: NDArray, size: float) -> Self:
        """The account that began with `size` in cash and ordered `positions`, the last of them for `target`."""
        statement = _before_last_order(ledger, positions, size)
        equity, holdings = statement.equity, statement.closing
        if settings.equity is None and equity[-1] > 0 and len(positions) > 1:
            # The books of fractions, which `backtest` keeps here, differ from the ledger by a fee on each fee.
            ratio = size * backtest(ledger.prices, positions, settings).account.equity[-1] / equity[-1]
            equity = np.append(equity[:-1], equity[-1] * ratio)
            holdings = replace(holdings, cash=holdings.cash * ratio, units=holdings.units * ratio)
        orders = _orders(ledger, holdings, positions[-1], False)
        return cls(equity, holdings, target, orders, statement.fills[FILL])

    @classmethod
    def of_fills(cls, ledger: Ledger, fills: pd.DataFrame, targets: Table, size: float) -> Self:
        """The account that began with `size` in cash, and had these `fills` and transfers.

        The books still pay its interest, its dividends and its funding. A target stands until its asset is traded.
        """
        start, last, given = len(ledger.prices) - len(targets), len(ledger.prices) - 1, fills
        fills = booked(given, ledger)
        equity, holdings = _through(fills, ledger, start, size)
        trades = fills[fills["asset"] >= 0]
        ordered = pd.DataFrame(np.where(np.isnan(targets), np.nan, np.arange(start, last + 1)[:, None])).max()
        traded = trades.groupby("asset")["bar"].max().reindex(ordered.index)
        standing = np.where(traded > ordered, np.nan, pd.DataFrame(targets).ffill().to_numpy()[-1])
        orders, slippage = _orders(ledger, holdings, standing, True), Slippage.of(trades[trades["bar"] <= last], ledger)
        return cls(equity, holdings, standing, orders, given.loc[trades.index, FILL], slippage)


def placed(ledger: Ledger, positions: Table, targets: Iterable[NDArray], start: int, size: float) -> Iterator[NDArray]:
    """What a paper account that has ordered `positions` from bar `start` on orders of each further target."""
    none = np.full((1, positions.shape[1]), np.nan)
    holdings, bar = Holdings.opening(size, np.zeros(none.size)), start + len(positions) - 1
    if len(positions):
        holdings = ledger.run(positions, start, holdings).closing
    for target in targets:
        if bar < start:  # a run starts at its first order, so this bar has one
            run = ledger.run(np.nan_to_num(target)[None], start, holdings, skip=True)
            yield np.nan_to_num(run.orders[-1])
        else:
            run = ledger.run(np.vstack([none, target]), bar, holdings, skip=True)
            yield np.where(run.equity[-1] > 0, run.orders[-1], np.nan)
        holdings, bar = run.closing, bar + 1


def _before_last_order(ledger: Ledger, positions: Table, size: float) -> Statement:
    opening = Holdings.opening(size, np.zeros(positions.shape[1]))
    return ledger.run(np.vstack([positions[:-1], np.nan * positions[-1]]), len(ledger.prices) - len(positions), opening)


def _orders(ledger: Ledger, holdings: Holdings, target: NDArray, skip: bool) -> Orders:
    if (worth := _worth(holdings, ledger.market, -1)) > 0:
        return Ticket(ledger, holdings).orders(target, skip)
    none = np.zeros(len(target))
    return Orders(none, ledger.market.close[-1], none, none, none, none, max(worth, 0.0))


def _worth(holdings: Holdings, market: terms.Market, bar: int) -> float:
    return holdings.cash + float((holdings.units * market.close[bar] * market.multiplier) @ market.paid_for)


def _through(fills: pd.DataFrame, ledger: Ledger, start: int, size: float) -> tuple[NDArray[np.float64], Holdings]:
    """The equity at each close from `start` on, net of transfers, and the last holdings."""
    market, last, none = ledger.market, len(ledger.prices) - 1, 0 * ledger.market.lot
    # A broker pays dividends in cash, which the ledger does where there are lots; and reports its own margin calls.
    idle = replace(ledger, market=market._replace(lot=np.fmax(market.lot, 1e-9), margin_share=none, margin_money=none))
    by_bar: dict[int, list[Any]] = {}
    for fill in fills.itertuples():
        by_bar.setdefault(min(fill.bar, last), []).append(fill)
    holdings, bar, equity, worth = Holdings.opening(size, none), start, [size], size
    for until in sorted({*by_bar, last}):
        run, today = idle.run(np.full((until - bar + 1, len(none)), np.nan), bar, holdings), by_bar.get(until, [])
        holdings = _filled(run.closing, today, market, until)
        values = np.append(run.equity[:-1], _worth(holdings, market, until) - sum(fill.deposit for fill in today))
        equity[-1:] = (equity[-1] * values.clip(min=0) / worth if worth > 0 else equity[-1] + 0 * values).tolist()
        bar, worth = until, _worth(holdings, market, until)
        require(
            worth >= -0.01 * values[-1] or values[-1] <= 0,
            f"A withdrawal at {spoken(ledger.prices.time[bar])} is more than the account's {values[-1]:,.2f}. "
            "Correct it, or add the deposits that are missing.",
        )
    return np.array(equity), holdings


def _filled(holdings: Holdings, fills: Iterable[Any], market: terms.Market, bar: int) -> Holdings:
    cash, units = holdings.cash, holdings.units.copy()
    for fill in fills:
        cash += fill.deposit - fill.cost
        if (asset := fill.asset) >= 0:
            units[asset] += fill.units
            # A future is not paid for, but settled at the close.
            each = fill.price - market.close[bar, asset] * (not market.paid_for[asset])
            cash -= fill.units * market.multiplier[asset] * each
    return replace(holdings, cash=float(cash), units=units)
