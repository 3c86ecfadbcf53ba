"""Executing positions on prices."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.books.calendars import delisted, last_bars, last_known, standing
from compoundrl.books.instruments import ROLLS_PER_YEAR, currencies_of
from compoundrl.books.rates import default_rate_notes
from compoundrl.books.statement import Holdings, Ledger, Statement
from compoundrl.books.venue import Venue, market_of
from compoundrl.core.account import Account, keep_books, may_borrow
from compoundrl.core.errors import require
from compoundrl.core.metrics import Metrics, metrics
from compoundrl.core.notes import FIRST, Note, listed
from compoundrl.data.prices import YEAR, Prices, counted, spoken, stamp
from compoundrl.settings.costs import Costs


@dataclass(frozen=True, eq=False)
class Backtest:
    """The books of a run. Row i of `account` belongs to the decision at bar `first_bar` + i."""

    prices: Prices
    costs: Costs
    venue: Venue
    first_bar: int
    account: Account
    orders: NDArray[np.float64]
    """The positions that were placed, from `first_bar` to the last bar."""
    targets: NDArray[np.float64]
    """The same before any was skipped for not paying its commission."""
    statement: Statement | None
    """The run in money and units, where it was kept so."""

    def again(
        self, prices: Prices | None = None, costs: Costs | None = None, venue: Venue | None = None, late: bool = False
    ) -> "Backtest":
        """The same orders on other terms."""
        venue = venue or (None if prices or costs else self.venue)
        return backtest(prices or self.prices, self.orders, costs or self.costs, venue, late)

    @property
    def fill_times(self) -> pd.Index:
        """The bar at which each period's order was filled."""
        return self.prices.time[self.first_bar + self.venue.delay :]

    @property
    def mark_times(self) -> pd.Index:
        """The bar at which each period's equity was marked. The last period ends at the last close."""
        return self.fill_times[1:].append(self.prices.time[-1:])

    @property
    def price_returns(self) -> NDArray[np.float64]:
        """(periods, assets): each price's return over each period."""
        path = self.venue.path[self.first_bar :]
        return path[1:] / path[:-1] - 1

    @property
    def bars_per_year(self) -> float | None:
        """How many bars make a year."""
        return self.costs.bars_per_year or self.prices.bars_per_year

    @cached_property
    def metrics(self) -> Metrics:
        """Final equity, yearly growth, Sharpe ratio, drawdown, turnover and ruin."""
        time, years = self.prices.time, None
        if self.costs.bars_per_year:
            years = (len(time) - 1 - self.first_bar) / self.costs.bars_per_year
        elif self.prices.dated:
            stamps = self.prices.stamps  # a pandas index takes far longer to look into
            years = float((stamps[-1] - stamps[self.first_bar]) / np.timedelta64(1, "s")) / YEAR.total_seconds()
        factors = self.account.factors
        excess = factors - (1 + self.venue.interest.cash[self.first_bar :, 0] if self.costs.cash_rate else 1)
        if self.venue.fills_at_close and len(excess) > 1:
            # The last fill is at the last close. Its period has no length, so its fee joins the one before.
            excess = excess[:-1]
            excess[-1] += factors[-2] * (factors[-1] - 1)
        return metrics(self.account, excess, years, self.bars_per_year)

    @cached_property
    def standing(self) -> NDArray[np.float64]:
        """(periods, assets): the latest order at each fill."""
        return standing(self.orders[: len(self.account.factors)])

    @property
    def free_rolls(self) -> NDArray[np.bool_]:
        """Which assets change contracts but are held as shares, and so pay for no roll."""
        events, held = self.prices.events, self.account.positions.any(axis=0) & ~self.venue.is_contract
        return held & np.any(
            [np.nan_to_num(events[kind]).any(axis=0) for kind in events.keys() & {"roll", "gap"}], axis=0
        )

    def notes(self) -> list[str]:
        """What a reader of these figures must know, each with its stake where the run shows that."""
        notes, positions = list(self.prices.notes), self.account.positions
        if self.costs.fill == "same-close":
            text = "Optimistic: orders fill at the very close that they were decided on, which no trader can do."
            notes.append(Note(text, FIRST))
        if not self.bars_per_year:
            notes.append("The times do not show how long a year is, so yearly figures are null. Give --bars-per-year.")
        if may_borrow(paid_for := positions * [one.kind == "cash" for one in self.venue.instruments]):
            interest = abs(self.venue.interest.cut(slice(self.first_bar, None)).on(paid_for)).sum()
            notes += [Note(text, interest) for text in default_rate_notes(self.costs, bool(self.bars_per_year))]
        return [*notes, *self._assumed(), *self._currencies(), *self._unfilled(), *self._ended(), *self._jumps()]

    def _assumed(self) -> Iterator[str]:
        """The costs that nobody named."""
        symbols, events = np.array(self.prices.symbols), self.prices.events
        if (free := self.free_rolls).any():
            yield (
                f"The rolls of {listed(symbols[free].tolist())} cost nothing here, since it is held as a share. "
                "Give it the kind future in --instruments."
            )
        if self.statement is None:
            return
        # A payment weighs by the equity of its time, which the geometric mean stands for.
        equity = self.statement.equity
        paid = {kind: money / np.exp(np.log(equity[equity > 0]).mean()) for kind, money in self.statement.paid.items()}
        if self.costs.impact is None and paid["impact"]:
            yield Note(
                f"Orders paid {self.statement.paid['impact']:,.0f} for their impact, estimated from volume and "
                "volatility. --impact sets its size, and --impact 0 turns it off.",
                paid["impact"],
            )
        is_shown = np.any(
            [np.nan_to_num(table).any(axis=0) for kind, table in events.items() if kind != "funding"], axis=0
        )
        guessed = np.array([one.kind == "future" and one.rolls_per_year is None for one in self.venue.instruments])
        if paid["rolls"] and (guessed := guessed & ~is_shown).any():
            yield Note(
                f"The prices of {listed(symbols[guessed].tolist())} show no rolls, so {ROLLS_PER_YEAR:g} a year were "
                "charged. Give rolls_per_year in --instruments.",
                paid["rolls"],
            )
        if paid["funding"] and not self.costs.instruments:
            perpetuals = listed(symbols[self.venue.is_contract].tolist())
            yield Note(f"Since there is funding for {perpetuals}, it was traded as a perpetual.", paid["funding"])

    def _currencies(self) -> list[str]:
        stated, account = currencies_of(self.prices, self.venue.instruments)
        if not (foreign := {code: asset for asset, code in enumerate(stated) if code not in ("", account)}):
            return []
        if self.venue.fx.size == 1:
            return [
                f"Contracts in {listed(sorted(foreign))} earned their own returns, with no exchange rate. See --fx."
            ]
        rates = ", ".join(f"1 {code} was {self.venue.fx[-1, asset]:.4g} {account}" for code, asset in foreign.items())
        return [f"Figures are in {account}. At {spoken(self.prices.time[-1])}, {rates}."]

    def _unfilled(self) -> list[str]:
        if self.statement is None:
            return []
        notes: list[str] = []
        fills, locks, first_fill = self.statement.fills, self.venue.locks, self.first_bar + self.venue.delay
        if locks is not None and (count := int(np.count_nonzero(locks[self.first_bar :]))):
            missed = ((self.standing - self.account.positions) * self.price_returns)[locks[first_fill:] != 0].sum()
            text = f"Purchases waited at a locked limit up, and sales at one down, in {counted(count, 'bar')}."
            notes.append(Note(text, missed))
        if len(calls := fills.loc[fills["forced"], "bar"].unique()):
            lost = self.account.log_returns[(calls - first_fill - self.venue.fills_at_close).clip(min=0)].sum()
            when = f"{counted(len(calls), 'time')}, first at {spoken(self.prices.time[calls[0]])}"
            notes.append(Note(f"Equity fell below the margin {when}, and all was sold.", lost))
        never = (np.nan_to_num(self.targets[:-1]) != 0).any(axis=0) & ~self.account.traded.any(axis=0)
        if self.costs.equity and never.any() and not self.account.ruined:
            symbols = listed(np.array(self.prices.symbols)[never].tolist())
            text = f"{symbols} never traded: with this --equity no order came to a lot that pays its costs."
            notes.append(Note(text, abs(self.standing[:, never]).sum(axis=1).mean()))
        return notes

    def _ended(self) -> list[str]:
        """All that was held at a last price is at stake, since a holder may have got nothing."""
        notes: list[str] = []
        last, stated, held = last_bars(self.prices), delisted(self.prices)[-1], self.account.positions
        for asset in np.flatnonzero((np.isnan(self.prices.close[-1]) | stated) & held.any(axis=0)):
            symbol, time = self.prices.symbols[asset], self.prices.last_time(asset)
            weight = held[: self.fill_times.searchsorted(time) + (not self.venue.fills_at_close), asset][-1:].sum()
            if weight and stated[asset]:
                got = last_known(self.prices.events["delisting"][:, [asset]])[-1, 0]
                text = f"{symbol} was delisted after {spoken(time)}, and its holders' return then was {got:+.0%}."
                notes.append(Note(text, weight * got, "delisted", [symbol]))
            elif weight:
                fate = "closed" if np.isfinite(last[asset]) else "valued"
                text = f"The prices of {symbol} end at {stamp(time)}; what was held of it then was {fate}"
                notes.append(Note(f"{text} at that last price.", weight, f"ended and {fate}", [symbol]))
        return notes

    def _jumps(self) -> list[str]:
        notes: list[str] = []
        total, returns = self.metrics["log_growth"], self.price_returns if self.prices.jumps else np.empty(0)
        for jump in (jump for jump in self.prices.jumps if jump.time >= self.fill_times[0]):
            # With opens, a move from close to close spreads over the periods on both sides of the bar's open.
            end = int(self.fill_times.searchsorted(jump.time)) + (not self.venue.fills_at_close)
            periods = slice(max(end - 1 - (not self.venue.fills_at_close), 0), end)
            asset = self.prices.symbols.index(jump.symbol)
            gains = self.account.positions[periods, asset] * returns[periods, asset]
            gain = float(np.prod((1 + gains).clip(min=0)))
            if gain != 1:
                share = f", {np.log(gain) / total:.0%} of the whole log growth" if total and gain else ""
                text = (
                    f"The jump of {jump.symbol} at {stamp(jump.time)} (price ×{jump.ratio:.3g}) may be "
                    f"a split or a bad print. It changed equity by {gain - 1:+.1%}{share}."
                )
                notes.append(Note(text, np.log(gain) if gain else FIRST, "jump", [jump.symbol]))
        return notes


def backtest(
    prices: Prices, positions: NDArray, costs: Costs, venue: Venue | None = None, late: bool = False, skip: bool = False
) -> Backtest:
    """Execute `positions`, (bars, assets) and NaN for no order, on the last bars of `prices`.

    The run starts at the first order. Runs on the same prices and costs can share their `venue`. If
    `late`, each order fills at its asset's second price after the decision, not its first. With `skip`,
    orders that do not pay their commission are left out, as an agent or a baseline would leave them.
    """
    venue = venue or Venue.of(prices, costs)
    skipped = int(np.isnan(positions).all(axis=1).argmin()) if np.isnan(positions[0]).all() else 0
    first = len(prices) - len(positions) + skipped
    orders = positions[skipped : len(positions) - venue.delay]
    require(
        len(orders) and not np.isnan(orders[0]).all(),
        "No position can be filled: an order fills at the bar after its own. Give one before the last bar.",
    )
    positions = positions[skipped:]
    if venue.needs_ledger:
        due = np.vstack([venue.executable(orders, late), positions[len(orders) :]]) if late else positions
        opening = Holdings.opening(costs.equity or 1.0, np.zeros(positions.shape[1]))
        statement = Ledger(prices, market_of(venue)).run(due, first, opening, skip)
        placed = statement.orders if skip else positions
        if skip:
            placed[0] = np.nan_to_num(placed[0])  # so that the run still starts here
        return Backtest(prices, costs, venue, first, statement.account(venue.delay), placed, positions, statement)
    orders = venue.executable(orders, late)
    borrows = may_borrow(orders)
    interest = venue.interest.cut(slice(first, None)) if borrows or costs.cash_rate else None
    account = keep_books(
        venue.path[first:], orders, venue.fee[first:], interest, venue.extremes(first) if borrows else None
    )
    return Backtest(prices, costs, venue, first, account, positions, positions, None)
