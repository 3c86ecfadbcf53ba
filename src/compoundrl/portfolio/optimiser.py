"""The best orders within all of the limits: for a view of expected returns, or the nearest in risk to a rule's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from compoundrl.books.history import Observations
from compoundrl.books.instruments import Instrument, read_instruments
from compoundrl.core.compiled import Loop
from compoundrl.core.errors import InputError, require
from compoundrl.data.prices import YEAR, Table, spoken, stamps_of
from compoundrl.portfolio import loop, risk, solver
from compoundrl.portfolio.schedule import bars_per_year, is_due
from compoundrl.settings.fields import flag
from compoundrl.settings.study import Settings

LOOP = Loop(loop.run, (solver, loop), {"_nrt": False, "fastmath": {"reassoc", "nsz"}})
"""Sums may be taken in any order, which the processor's vector instructions need. That changes only the rounding."""
WORK = 12
"""How many of the ledger's steps one asset's bar takes here."""
FORCED = 1e4
"""The price of turnover at which its limit gives way: to another limit, never to a view."""
USUAL_TRADE = 0.05
"""The fraction of equity around which the square root of impact is taken for a straight line."""
BOUNDS = "the min_weight and max_weight of --instruments"


@dataclass(frozen=True)
class View:
    """What an agent may give in place of positions. Tables are (bars, assets).

    The orders maximise mean·w − aversion/2 · (w − target)ᵀΣ(w − target) − costs/horizon, within the limits.
    """

    target: Table
    """The positions that it would hold without the `mean`."""
    mean: Table
    """The expected return on each bar, beyond what `target` stands for, averaged over the `horizon`."""
    horizon: float
    """The bars that a trade is taken to last, over which its cost is spread."""
    aversion: float = 1.0
    """To risk: 1 is Kelly's, and 2 half Kelly's."""
    short_cost: NDArray | float = 0.0
    """What a short pays on each bar, with the interest that its proceeds forgo."""
    borrowing_cost: float = 0.0
    """What borrowed money costs on each bar, above the cash rate."""
    bounds: tuple[Any, Any] = (-np.inf, np.inf)
    """The agent's own on each position, which yield to the user's."""


class Row(NamedTuple):
    """A limit on a sum over the assets, as `solver.Problem` has it."""

    name: str
    on_long: NDArray
    on_short: NDArray
    bound: float
    dearest: float = np.inf
    on_trade: float = 0.0

    def used(self, positions: NDArray) -> Any:
        """The sum at `positions`, (..., assets)."""
        return positions.clip(min=0) @ self.on_long - positions.clip(max=0) @ self.on_short


@dataclass(frozen=True)
class Constraints:
    """All of the limits on positions."""

    lowest: NDArray[np.float64]
    highest: NDArray[np.float64]
    rows: tuple[Row, ...]
    is_plain: bool
    """Whether there are none but the leverage, and one bound for all assets."""

    @classmethod
    def of(cls, symbols: tuple[str, ...], settings: Settings, scale: float = 1.0) -> Self:
        """Those of `settings`, for a bet that is cut to a `scale` of the leverage and the weights that they allow."""
        table, ones = read_instruments(settings.instruments), np.ones(len(symbols))
        instruments = [table.get(symbol.casefold(), Instrument()) for symbol in symbols] if table else [Instrument()]
        least, most = np.array([(one.min_weight, one.max_weight) for one in instruments], float).T * ones
        groups = np.array([one.group for one in instruments])
        rows = [Row(flag("max_leverage"), ones, ones, scale * settings.gross_limit)]
        for name in ("max_net", "max_group", "max_group_net"):
            if (bound := getattr(settings, name)) is None:
                continue
            members = [ones] if name == "max_net" else [1.0 * (groups == group) for group in sorted({*groups} - {""})]
            require(members, f"{flag(name)} needs each asset's group. Give --instruments a column called group.")
            signs = [(1, 1)] if name == "max_group" else [(1, -1), (-1, 1)][: 1 + settings.short]
            rows += [Row(flag(name), long * one, short * one, bound) for one in members for long, short in signs]
        is_plain = len(rows) == 1 and np.isnan([least, most]).all() and settings.max_turnover is None
        lowest, highest = np.fmax(least, scale * settings.lowest), np.fmin(most, scale * settings.highest)
        return cls(lowest, highest, tuple(rows), bool(is_plain))

    def check(self, symbols: tuple[str, ...]) -> None:
        """Refuse limits that cannot all hold, by name."""
        for asset in np.flatnonzero(self.lowest > self.highest):
            raise InputError(
                f"No position in {symbols[asset]} keeps to {BOUNDS}, and to --max-weight, --max-leverage and --short: "
                f"it would be from {self.lowest[asset]:g} to {self.highest[asset]:g}. Loosen one of them."
            )
        if (self.lowest <= 0).all() and (self.highest >= 0).all():
            return
        if not self._can_hold(self.rows):
            names = [*dict.fromkeys(row.name for row in self.rows)]
            for name in names.copy():  # those that are left clash only together
                if not self._can_hold(tuple(row for row in self.rows if row.name in {*names} - {name})):
                    names.remove(name)
            raise InputError(f"{' and '.join(names)} cannot hold together with {BOUNDS}. Loosen one of them.")

    def broken_by(self, positions: Table, settings: Settings) -> list[str]:
        """The names of the limits that some of `positions` pass. A limit on turnover may always have been."""
        rounding = solver.ROUNDING
        beyond = (positions > self.highest + rounding) | (positions < self.lowest - rounding)
        is_heavy = abs(positions) > settings.kelly_fraction * settings.highest + rounding
        found: dict[str, object] = {flag("max_weight"): is_heavy.any(), BOUNDS: (beyond & ~is_heavy).any()}
        found |= {row.name: True for row in self.rows if row.used(positions).max() > row.bound + rounding}
        return [
            name for name, is_broken in (found | {flag("max_turnover"): settings.max_turnover}).items() if is_broken
        ]

    def problem(self, factors: int, holding: NDArray) -> solver.Problem:
        """With room for so many `factors`, and no means or costs yet."""
        blank = np.zeros(len(holding))
        rows = [*[Row("", blank, blank, 0.0)] * factors, *self.rows]
        _, on_long, on_short, bound, dearest, on_trade = (np.array(column) for column in zip(*rows, strict=True))
        means, costs, is_factor = (
            np.zeros((2, len(holding))),
            np.zeros((2, len(holding))),
            np.arange(len(rows)) < factors,
        )
        limits = on_long, on_short, on_trade, bound.astype(float), dearest, is_factor
        return solver.Problem(*limits, *means, blank + 1, *costs, holding, self.lowest.copy(), self.highest.copy())  # type: ignore[call-arg]

    def _can_hold(self, rows: tuple[Row, ...]) -> bool:
        problem = replace(self, rows=rows).problem(1, 0 * self.lowest)
        return solver.solve(problem, 0 * problem.bound, 0 * self.lowest, solver.Work.of(problem))


def optimised(
    wanted: View | Table,
    seen: Observations,
    start: int,
    holding: NDArray | None,
    settings: Settings,
    state: dict[str, NDArray],
    scale: float = 1.0,
    estimates: dict[int, risk.Factors] | None = None,
) -> Table:
    """The orders from bar `start` on, NaN for none. A table is a rule's own, which only a limit changes.

    `holding` is the account at the close of bar `start`, or None for what the orders that left `state` have made of it.
    Runs on the same bars may share their `estimates` of the factors.
    """
    is_given, is_first = not isinstance(wanted, View), "optimiser/holding" not in state
    view = wanted if isinstance(wanted, View) else View(wanted, np.broadcast_to(0.0, wanted.shape), np.inf)
    constraints = Constraints.of(seen.prices.symbols, settings, scale)
    if is_first:
        constraints.check(seen.prices.symbols)
    seen = risk.with_volatility(seen)
    own, account = _account(state, seen.assets, settings)
    due: Any = ~np.isnan(view.target).all(axis=1) if is_given else is_due(seen.time, start, settings, is_first)
    orders, none = np.empty(view.target.shape), np.full(seen.assets, np.nan)
    for bars, factors in _blocks(seen, start, state, {} if estimates is None else estimates):
        rows = slice(bars.start - start, bars.stop - start)
        volatility = risk.volatility(seen, bars)
        unit = float(np.median(volatility[0]))
        # With the objective divided by this, the solver meets numbers of the order of 1.
        weight = (1 if is_given else scale) / (view.aversion * unit**2)
        problem = replace(constraints, rows=(*constraints.rows, *_soft_rows(view, weight, settings, seen.assets)))
        year = float(bars_per_year(seen.time, state["optimiser/estimated"][None].clip(min=1), settings)[0])
        terms = loop.Terms(
            factors.loadings,
            factors.residual,
            np.clip(view.bounds[0], constraints.lowest, constraints.highest),
            np.clip(view.bounds[1], constraints.lowest, constraints.highest),
            weight * np.broadcast_to(view.short_cost, seen.assets).clip(min=0),
            0.0 if is_given else (settings.target_volatility or 0.0) / np.sqrt(year) / unit,
            (settings.max_turnover or np.inf) / 12,
            is_given,
        )
        before = np.arange(bars.start - 1, bars.stop - 1).clip(min=0)
        tables = loop.Bars(
            view.target[rows] * (1 if is_given else scale),
            weight * view.mean[rows],
            volatility / unit,
            weight / view.horizon * seen.quoted_fee[bars],
            weight / view.horizon * 2 / np.sqrt(USUAL_TRADE) * seen.impact[bars],
            seen.close[bars] / seen.close[before] / (1 + seen.since_fill[bars]) - 1,
            seen.since_fill[bars],
            seen.filled[bars],
            seen.live[bars],
            due[rows],
            _years(seen, before, bars, settings) * (settings.max_turnover or 0.0),
        )
        tables = loop.Bars(*(np.array(table, order="C") for table in tables))
        first = none if holding is None or bars.start > start else np.array(holding, float)
        run = LOOP.for_work(WORK * int(due[rows].sum()) * seen.assets + orders[rows].size)
        posed = problem.problem(len(factors.loadings), own)
        if (clash := run(posed, terms, tables, account, first, orders[rows], solver.Work.of(posed))) >= 0:
            names = ", ".join(dict.fromkeys(row.name for row in constraints.rows))
            raise InputError(
                f"With the assets that can be held at {spoken(seen.time[bars.start + clash])}, {names} cannot hold "
                f"together with {BOUNDS}. Loosen one of them."
            )
    return orders + 0.0


def _account(state: dict[str, NDArray], assets: int, settings: Settings) -> tuple[NDArray, loop.Account]:
    """The holding and the account in `state`, as fresh arrays there. The first purchase's turnover is lent."""
    lent = min(settings.gross_limit, settings.max_turnover or 0.0)
    blank = {"holding": np.zeros(assets), "waiting": np.full(assets, np.nan), "budget": [lent, lent], "size": [1, 0]}
    for name, value in blank.items():
        state[f"optimiser/{name}"] = np.array(state.get(f"optimiser/{name}", value), float)
    holding, *account = (state[f"optimiser/{name}"] for name in blank)
    return holding, loop.Account(*account)


def _blocks(
    seen: Observations, start: int, state: dict[str, NDArray], estimates: dict[int, risk.Factors]
) -> Iterator[tuple[slice, risk.Factors]]:
    """The bars from `start` on, in stretches that share their correlations. Those are estimated at fixed bars."""
    while start < len(seen):
        length = 2 ** max(start.bit_length() - 4, 4)
        first, stop = start - start % length, min(start - start % length + length, len(seen))
        if state.get("optimiser/estimated", -1) != first:
            state["optimiser/estimated"] = np.array(first)
            estimates[first] = estimates.get(first) or risk.Factors.at(seen, first)
            state["optimiser/loadings"] = estimates[first].loadings
        yield slice(start, stop), risk.Factors(np.array(state["optimiser/loadings"]))
        start = stop


def _soft_rows(view: View, weight: float, settings: Settings, assets: int) -> Iterator[Row]:
    """The limits that can be passed at a price: that of cash, and last that of turnover."""
    none = np.zeros(assets)
    if view.borrowing_cost > 0 and settings.gross_limit > 1:
        yield Row("", none + 1, none, 1.0, weight * view.borrowing_cost)
    if settings.max_turnover is not None:
        yield Row("", none, none, 0.0, FORCED, on_trade=1.0)


def _years(seen: Observations, before: NDArray[np.intp], bars: slice, settings: Settings) -> NDArray[np.float64]:
    if settings.bars_per_year or not seen.prices.dated:
        return np.full(len(before), 1 / bars_per_year(seen.time, before[:1], settings)[0])
    stamps = stamps_of(seen.time)
    return (stamps[bars] - stamps[before]) / YEAR.to_timedelta64()
