"""A followed account, worked out afresh from its record: on paper from the positions, or from the broker's fills."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.core.ledger import terms
from compoundrl.data.prices import Table, stamps_of
from compoundrl.evaluation.backtest import backtest
from compoundrl.evaluation.orders import Ticket
from compoundrl.markets.ledger import Holdings, Ledger, Orders, Statement
from compoundrl.settings.study import Settings

FILL = ["time", "symbol", "units", "price", "cost"]


@dataclass(frozen=True)
class Slippage:
    """What real fills cost over the books' fill prices, fees included, and what the books assume. In basis points."""

    fills: int = 0
    slippage_bps: float | None = None
    assumed_bps: float | None = None


@dataclass(frozen=True, eq=False)
class Live:
    """An account from the journal's first close to its last."""

    equity: NDArray[np.float64]
    """At each close, as if nothing had been deposited or withdrawn."""
    holdings: Holdings
    orders: Orders
    fills: pd.DataFrame
    slippage: Slippage = Slippage()

    @property
    def returns(self) -> NDArray[np.float64]:
        """From each close to the next, until any ruin."""
        before = self.equity[:-1]
        return self.equity[1:][before > 0] / before[before > 0] - 1

    @classmethod
    def on_paper(cls, ledger: Ledger, settings: Settings, positions: Table, size: float) -> Self:
        """The account that began with `size` in cash, and ordered `positions` on the last bars."""
        statement = _before_last_order(ledger, positions, size)
        equity, holdings = statement.equity, statement.closing
        if settings.equity is None and equity[-1] > 0 and len(positions) > 1:
            # The books of fractions, which `backtest` keeps here, differ from the ledger by a fee on each fee.
            ratio = size * backtest(ledger.prices, positions, settings).account.equity[-1] / equity[-1]
            equity = np.append(equity[:-1], equity[-1] * ratio)
            holdings = replace(holdings, cash=holdings.cash * ratio, units=holdings.units * ratio)
        return cls(equity, holdings, _orders(ledger, holdings, positions[-1], False), statement.fills[FILL])

    @classmethod
    def of_fills(cls, ledger: Ledger, fills: pd.DataFrame, targets: Table, size: float) -> Self:
        """The account that began with `size` in cash, and had these `fills` and transfers.

        The books still pay its interest, its dividends and its funding. A target stands until its asset is traded.
        """
        prices, market = ledger.prices, ledger.market
        start, last = len(prices) - len(targets), len(prices) - 1
        # A broker pays dividends in cash, which the ledger does where there are lots; and reports its own margin calls.
        none = 0 * market.lot
        idle = Ledger(prices, market._replace(lot=np.fmax(market.lot, 1e-9), margin_share=none, margin_money=none))
        fills = _placed(fills, ledger)
        holdings, bar, equity, worth = Holdings.opening(size, none), start, [size], size
        for until in sorted({*fills["bar"].clip(upper=last), last}):
            run = idle.run(np.full((until - bar + 1, len(none)), np.nan), bar, holdings)
            today = fills[fills["bar"].clip(upper=last) == until]
            holdings = _filled(run.closing, today, market, until)
            values = np.append(run.equity[:-1], _worth(holdings, market, until) - today["deposit"].sum())
            equity[-1:] = (equity[-1] * values.clip(min=0) / worth if worth > 0 else equity[-1] + 0 * values).tolist()
            bar, worth = until, _worth(holdings, market, until)
        trades = fills[fills["asset"] >= 0]
        ordered = pd.DataFrame(np.where(np.isnan(targets), np.nan, np.arange(start, last + 1)[:, None])).max()
        traded = trades.groupby("asset")["bar"].max().reindex(ordered.index)
        standing = np.where(traded > ordered, np.nan, pd.DataFrame(targets).ffill().to_numpy()[-1])
        orders = _orders(ledger, holdings, standing, True)
        return cls(np.array(equity), holdings, orders, trades[FILL], _slippage(trades[trades["bar"] <= last], ledger))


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


def _placed(fills: pd.DataFrame, ledger: Ledger) -> pd.DataFrame:
    """`fills` with their assets, −1 for a transfer, and their bars. The one after the last is for later fills."""
    stamps, times = ledger.prices.stamps, stamps_of(pd.Index(fills["time"]))
    ends = np.append(stamps, stamps[-1] + np.diff(stamps[-50:]).min())
    bars = ends.searchsorted(times.astype(ends.dtype), "right") - 1
    return fills.assign(bar=bars, asset=pd.Index(ledger.prices.symbols).get_indexer(fills["symbol"]))


def _filled(holdings: Holdings, fills: pd.DataFrame, market: terms.Market, bar: int) -> Holdings:
    cash, units = holdings.cash + fills["deposit"].sum() - fills["cost"].sum(), holdings.units.copy()
    for asset, count, price in fills.loc[fills["asset"] >= 0, ["asset", "units", "price"]].itertuples(index=False):
        units[asset] += count
        # A future is not paid for, but settled at the close.
        cash -= count * market.multiplier[asset] * (price - market.close[bar, asset] * (not market.paid_for[asset]))
    return replace(holdings, cash=float(cash), units=units)


def _slippage(trades: pd.DataFrame, ledger: Ledger) -> Slippage:
    if not (trades["units"] != 0).any():
        return Slippage()
    market, bars, assets = ledger.market, trades["bar"].to_numpy(), trades["asset"].to_numpy()
    amounts, assumed = trades["units"] * market.multiplier[assets], market.open[bars, assets]
    paid = (amounts * (trades["price"] - assumed) + trades["cost"]).sum()
    costs = sum(map(ledger.cost_at_fill, bars, assets, trades["units"]))
    value = (abs(amounts) * assumed).sum()
    return Slippage(len(trades), float(1e4 * paid / value), float(1e4 * costs / value))
