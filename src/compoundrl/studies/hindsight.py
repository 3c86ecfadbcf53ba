"""Look-ahead that only a run's results show: positions that foretell returns, and slow inputs that are stamped early.

A slow input changes only daily, weekly or monthly. A month's figure that is stamped on its first day leaks too little
into any one bar to be refused, and a delay of one bar leaves nearly all of the leak. A delay of a month leaves none,
and most of a real signal that persists.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.books.backtest import Backtest, backtest
from compoundrl.core.errors import InputError
from compoundrl.data.checks.leaks import foresight, is_beyond, standardised
from compoundrl.data.prices import Prices, Table, counted
from compoundrl.portfolio.schedule import periods_of

PERIOD_DAYS = {"1y": 365.25, "1q": 91.31, "1mo": 30.44, "1w": 7.0, "1d": 1.0}
"""The mean length of each in days."""
SLACK, REGULAR, FEWEST_GAPS = 0.16, 0.85, 8
"""Changes keep to a period if, give or take this share of it, so many of at least these gaps are whole periods."""
MOST_CORRELATION = 0.2
"""No real signal's change on a period's first bar has this correlation with the rest of that period's return."""
CALENDAR_CYCLE = 10_227
"""The days, 28 years, after which dates fall on the same weekdays again."""
SAMPLE = 20_000
"""Periods that are enough to show a leak."""
PORTFOLIO_CEILING = 0.6
"""Many assets can add up to more than one does, but to no more than a Sharpe ratio of 0.75 a bar."""
HORIZONS, MOST_HIT_RATE = range(1, 24), 0.97
"""Nothing real calls the direction over up to a month of days this often."""
PERIOD_ENDS = {"day": "1d", "week": "1w", "month": "1mo"}
"""Nor the close at which one of these ends."""
MOST_ASSETS = 256
"""So many show the period of an input as well as all do."""


def bias_of(run: Backtest, in_sample: int = 0) -> str:
    """Why `run`, with so many positions `in_sample`, is no evidence of an edge; empty if it may be."""
    if found := _leak(run):
        return (
            f"{found}, as nothing real does. That is a likely leak of later prices. Stamp each position with "
            "the bar at whose close it could be decided, or give --trust leak if the prices are made up"
        )
    return "the policy was trained on the bars of these positions, so they prove nothing" if in_sample else ""


def period(prices: Prices, *tables: Table) -> int:
    """The bars in the period at which `tables`, of the last bars of `prices`, change. 0 if they keep to none."""
    assets: slice | NDArray = slice(None)
    if tables and len(prices.symbols) > MOST_ASSETS:
        varying = np.flatnonzero(np.any([np.fmax.reduce(table) > np.fmin.reduce(table) for table in tables], axis=0))
        assets = varying[:: len(varying) // MOST_ASSETS + 1]
    tables = tuple(table[:, assets] for table in tables)
    filled = [(pd.DataFrame(table).ffill().to_numpy() if np.isnan(table).any() else table).T for table in tables]
    # A slow signal may be sized afresh at each bar, and then only its sign shows the pace.
    found = _period(prices, filled) or _period(prices, [np.sign(table) for table in filled])
    return found or max((_period_foretold(prices, table.T, assets) for table in filled), default=0)


def later(table: Table, bars: int) -> Table:
    """`table` so many `bars` later. Its first row stands in for those before it."""
    return np.pad(table[: len(table) - bars], ((bars, 0), (0, 0)), mode="edge") if bars else table


def orders_later(run: Backtest, bars: int) -> Backtest:
    """`run` with each order so many `bars` late, and in cash until the first."""
    return backtest(run.prices, np.pad(run.orders, ((bars, 0), (0, 0)))[:-bars], run.costs, run.venue)


def positions_later(run: Backtest, wanted: Table | None = None) -> Backtest | None:
    """`run` as late as the pace of its positions, or of those `wanted`, shows that its unknown inputs may be slow."""
    if run.prices.trusts("leak") or not (bars := period(run.prices, run.targets if wanted is None else wanted)):
        return None
    return orders_later(run, bars)


def weights_later(weights_on: Callable[[Prices], Table], prices: Prices) -> Table | None:
    """A function's weights with its slow columns, and any slow table that it brings along, later. None if the same."""
    weights = weights_on(prices)
    columns = {name: later(table, period(prices, table)) for name, table in prices.columns.items()}
    late, bars = replace(prices, columns=columns), _period_outside(weights_on, prices, weights)
    # Under the stamps of a period before, the function finds each bar's prices beside older rows of its own table.
    found = _tried(weights_on, replace(late.taken(slice(bars, None)), time=prices.time[: len(prices) - bars]))
    if found is None:
        found = weights[: len(prices) - (bars or period(prices, weights))]
    found = np.pad(found, ((len(prices) - len(found), 0), (0, 0)), constant_values=np.nan)
    return None if _same(found, weights) else found


def _period_outside(weights_on: Callable[[Prices], Table], prices: Prices, weights: Table) -> int:
    """The period of what a function reads from elsewhere. Flat prices leave nothing else to move its weights."""
    flat = [found for share in (0.25, 0.5, 0.75) if (found := _tried(weights_on, _flat(prices, share))) is not None]
    elsewhen = replace(
        prices, time=prices.time + (pd.Timedelta(days=CALENDAR_CYCLE) if prices.dated else CALENDAR_CYCLE)
    )
    if _same(_tried(weights_on, elsewhen), weights) and not any(_same(one, weights) for one in flat):
        return 0  # it follows the prices, and looks up nothing by their times
    return period(prices, weights) or period(prices, *flat)


def _flat(prices: Prices, share: float) -> Prices:
    """`prices` with each series standing still at one of its quantiles."""

    def flat(table: Table) -> Table:
        return table * 0 + pd.DataFrame(table).quantile(share).to_numpy()

    columns = {name: flat(table) for name, table in prices.columns.items()}
    return replace(prices, columns=columns, **{name: flat(table) for name, table in prices.tables().items()})  # type: ignore[arg-type]


def _tried(weights_on: Callable[[Prices], Table], prices: Prices) -> Table | None:
    """The weights, unless the function cannot do with prices that are not the user's."""
    try:
        with np.errstate(all="ignore"):
            return weights_on(prices)
    except InputError:
        return None


def _same(one: Table | None, other: Table) -> bool:
    return one is not None and np.allclose(one, other, atol=1e-6, equal_nan=True)


def _period(prices: Prices, tables: list[NDArray]) -> int:
    """The same of tables that are (assets, bars). Each asset may change on days of its own."""
    if not tables:
        return 0
    series = np.vstack(tables)
    changes = abs(np.diff(series)) > 1e-9 * abs(series[:, 1:])
    if 2 * np.count_nonzero(changes[:, 1:] & changes[:, :-1]) > np.count_nonzero(changes):  # as is usual, and quicker
        return 0
    asset, bar = np.nonzero(changes)
    bar, follows = bar + 1 + len(prices) - series.shape[1], np.diff(asset) == 0
    gaps = np.diff(bar)[follows]
    if len(gaps) < FEWEST_GAPS or (usual := int(np.median(gaps))) < 2:
        return 0
    if _are_whole(gaps / usual, 1) and len(np.unique(series[asset, bar - len(prices)])) <= 2:
        return 0  # what only ever switches back and forth on time is a timetable, and knows nothing
    shortest = usual if prices.dated else int(np.quantile(gaps, 0.1))
    bars = shortest if _are_whole(gaps / shortest, 1 if prices.dated else np.inf) else 0
    if prices.dated:
        days = (prices.stamps - prices.stamps[0]) / np.timedelta64(1, "D")
        lengths = (length for length, mean in PERIOD_DAYS.items() if _are_whole(np.diff(days[bar])[follows] / mean))
        bars = max(bars, next((_bars_in(prices, length) for length in lengths), 0))
    return bars if bars > 1 else 0


def _period_foretold(prices: Prices, table: Table, assets: slice | NDArray) -> int:
    """Mixed with a quick input, a slow one shows only in what `table` learns as each period begins."""
    logs = np.log(prices.close[-len(table) :, assets])
    for length in PERIOD_DAYS if prices.dated else ():
        firsts = np.flatnonzero(np.diff(periods_of(prices.time[-len(table) :], length))) + 1
        if FEWEST_GAPS < len(firsts) < len(table) / 3:
            news, moves = (table[firsts] - table[firsts - 1])[:-1], logs[firsts[1:] - 1] - logs[firsts[:-1]]
            products = standardised(news.T) * standardised(moves.T)
            if products.any() and is_beyond(abs(products[products.any(axis=1)].mean()), len(news), MOST_CORRELATION):
                return _bars_in(prices, length)
    return 0


def _bars_in(prices: Prices, length: str) -> int:
    """Of all but the fullest periods."""
    return int(np.quantile(np.unique(periods_of(prices.time, length), return_counts=True)[1], 0.9, method="higher"))


def _are_whole(periods: NDArray, most: float = np.inf) -> bool:
    return bool(np.mean(abs(periods - periods.round().clip(1, most)) <= SLACK) >= REGULAR)


def _leak(run: Backtest) -> str:
    """How the positions of `run` foretell returns, in words; empty if they do not, or if the user trusts them."""
    if run.prices.trusts("leak"):
        return ""
    periods = np.arange(0, len(run.account.factors), -(-len(run.account.factors) // SAMPLE))
    held, bars = run.account.positions[periods], run.first_bar + periods
    returns = run.venue.path[bars + 1] / run.venue.path[bars] - 1
    timed = np.flatnonzero(held.std(axis=0) > 1e-9)
    every = -(-len(bars) // 1000)
    ends = _horizons(run.prices, sample := bars[::every]) if len(timed) else {}
    for asset in timed:
        symbol = run.prices.symbols[asset]
        if (correlation := foresight(held[:, asset], returns[:, asset])) > 0:
            return f"the positions in {symbol} have a correlation of {correlation:.2f} with the returns that follow"
        if horizon := _called_horizon(held[::every, asset], run.prices.close[:, asset], sample, ends):
            return f"the positions in {symbol} all but always call the close {horizon}"
    gains = ((held - held.mean(axis=0)) * (returns - returns.mean(axis=0)))[:, timed].sum(axis=1)
    if gains.any() and is_beyond(gains.mean() / np.sqrt(np.mean(gains**2)), len(gains), PORTFOLIO_CEILING):
        return "the positions pick the next bar's winners"
    return ""


def _horizons(prices: Prices, bars: NDArray) -> dict[str, NDArray]:
    """The later bars whose close may have leaked into each of `bars`, by how a sentence has them."""
    ends = {f"{counted(horizon, 'bar')} ahead": bars + horizon for horizon in HORIZONS}
    for name, length in PERIOD_ENDS.items() if prices.dated else ():
        periods = periods_of(prices.time, length)
        ends[f"at the {name}'s end"] = periods.searchsorted(periods[bars], "right") - 1
    return ends


def _called_horizon(held: NDArray, close: NDArray, bars: NDArray, ends: dict[str, NDArray]) -> str:
    """Those of the `ends` for which both the larger and the smaller positions are nearly always right; else nothing."""
    is_larger = held > (held.min() + held.max()) / 2
    moves = close.take(list(ends.values()), mode="clip") - close[bars]
    rose, fell = moves > 0, moves < 0
    rights = (rose & is_larger).sum(axis=1), (fell & ~is_larger).sum(axis=1)
    wrongs = (fell & is_larger).sum(axis=1), (rose & ~is_larger).sum(axis=1)
    is_called = np.all([(r > 50) & (r > MOST_HIT_RATE * (r + w)) for r, w in zip(rights, wrongs, strict=True)], axis=0)
    return list(ends)[int(np.argmax(sum(rights) * is_called))] if is_called.any() else ""
