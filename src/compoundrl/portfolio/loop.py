"""An account taken through bars in fractions of equity, with each bar's trade solved for. Numba compiles it."""

import math
from typing import NamedTuple

from numpy.typing import NDArray

from compoundrl.portfolio.solver import ROUNDING, TOLERANCE, Problem, Work, is_within, solve

LEAST_TRADE = 0.05
"""A trade of less than this share of its position is not worth an order."""
SIZING_RATE, LARGEST_SIZE = 0.07, 8.0
"""How much of the gap to a target for volatility is closed in a bar, and how far that may enlarge a bet."""


class Bars(NamedTuple):
    """What is known at each close. Tables are (bars, assets), and returns are in units of a typical volatility."""

    target: NDArray
    """The positions to stay near in risk. NaN keeps a holding, unless a limit forbids that."""
    mean: NDArray
    """The expected returns that are a reason to leave them."""
    volatility: NDArray
    fee: NDArray
    impact: NDArray
    until_fill: NDArray
    """The plain return from the close before to the last order's fill, and in the next table from there on."""
    since_fill: NDArray
    filled: NDArray
    live: NDArray
    is_due: NDArray
    """By bar, as is the next: whether it trades."""
    allowance: NDArray
    """The turnover that has accrued since the bar before."""


class Terms(NamedTuple):
    """What holds for all of those bars."""

    loadings: NDArray
    """(factors, assets), of the correlations. The next three are by asset."""
    residual: NDArray
    lowest: NDArray
    highest: NDArray
    short_cost: NDArray
    target_volatility: float
    """Of a bar. 0 for none."""
    most_saved: float
    """The turnover that may be kept for later. Infinite without a limit, which is else the problem's last row."""
    is_given: bool
    """Whether the targets are a rule's own orders, which stand as they are wherever the limits allow."""


class Account(NamedTuple):
    """Changed in place. Its holding is the problem's."""

    waiting: NDArray
    """The positions ordered and not yet filled, or NaN."""
    budget: NDArray
    """The turnover that is left, and what was lent of it for the first purchase and is still to be repaid."""
    size: NDArray
    """The multiple of the bet that meets the target for volatility, and the bars since it was set."""


def run(
    problem: Problem, terms: Terms, bars: Bars, account: Account, holding: NDArray, orders: NDArray, work: Work
) -> int:
    """Fill in `orders`, given the `holding` at the first close. Gives a bar at which the limits clash, or −1."""
    positions = work.positions[0]
    is_free = terms.is_given and terms.most_saved == math.inf  # an order for what is held still trades a bar's drift
    for bar in range(len(orders)):
        _advance(problem.holding, bars, account, bar)
        for asset in range(len(holding)):
            if bar == 0 and not math.isnan(holding[asset]):
                problem.holding[asset] = holding[asset]
            is_held = problem.holding[asset] != 0 or abs(account.waiting[asset]) > 0
            orders[bar, asset] = 0.0 if is_held and not bars.live[bar, asset] else math.nan
        if bars.is_due[bar]:
            _pose(problem, terms, bars, account, bar, positions)
            if not _trade(problem, terms, bars, account, bar, work):
                return bar
            for asset in range(len(holding)):
                is_asked = is_free and not math.isnan(bars.target[bar, asset])
                # An order for the solver's rounding would trade a bar's drift, so results would hang on the last digit.
                if abs(positions[asset]) < TOLERANCE:
                    positions[asset] = 0.0
                least = ROUNDING if positions[asset] else 0.0
                is_trade = abs(positions[asset] - problem.holding[asset]) > least
                if is_asked or is_trade or not math.isnan(account.waiting[asset]):
                    orders[bar, asset] = positions[asset]
        for asset in range(len(holding)):
            if not math.isnan(orders[bar, asset]):
                account.waiting[asset] = orders[bar, asset]
        if bars.is_due[bar]:
            _keep_budget(problem, terms, account)
    return -1


def _advance(holding: NDArray, bars: Bars, account: Account, bar: int) -> None:
    """From the close before `bar` to its own."""
    repaid = min(account.budget[1], bars.allowance[bar])
    account.budget[0] += bars.allowance[bar] - repaid
    account.budget[1] -= repaid
    account.size[1] += 1
    _drift(holding, bars.until_fill[bar])
    for asset in range(len(holding)):
        if bars.filled[bar, asset] and not math.isnan(account.waiting[asset]):
            account.budget[0] -= abs(account.waiting[asset] - holding[asset])
            holding[asset], account.waiting[asset] = account.waiting[asset], math.nan
    _drift(holding, bars.since_fill[bar])


def _drift(holding: NDArray, returns: NDArray) -> None:
    grown = 1.0
    for asset in range(len(holding)):
        grown += holding[asset] * returns[asset]
    for asset in range(len(holding)):
        holding[asset] *= (1 + returns[asset]) / grown if grown > 0 else 0.0


def _keep_budget(problem: Problem, terms: Terms, account: Account) -> None:
    ordered = 0.0
    for asset in range(len(account.waiting)):
        if not math.isnan(account.waiting[asset]):
            ordered += abs(account.waiting[asset] - problem.holding[asset])
    account.budget[0] = min(account.budget[0], ordered + terms.most_saved)


def _pose(problem: Problem, terms: Terms, bars: Bars, account: Account, bar: int, target: NDArray) -> None:
    """Set up the problem of `bar`, and put its `target` in place. The returns that would make that best are added."""
    size, volatility = account.size[0], bars.volatility[bar]
    for asset in range(len(target)):
        wanted = bars.target[bar, asset]
        target[asset] = (problem.holding[asset] if math.isnan(wanted) else size * wanted) * bars.live[bar, asset]
        problem.variance[asset] = volatility[asset] ** 2 * terms.residual[asset]
        problem.long_mean[asset] = size * bars.mean[bar, asset] + problem.variance[asset] * target[asset]
        problem.fee[asset], problem.impact[asset] = size * bars.fee[bar, asset], size * bars.impact[bar, asset]
    for factor in range(len(terms.loadings)):
        exposure = 0.0
        for asset in range(len(target)):
            loading = terms.loadings[factor, asset] * volatility[asset]
            problem.on_long[factor, asset], problem.on_short[factor, asset] = loading, -loading
            exposure += loading * target[asset]
        for asset in range(len(target)):
            problem.long_mean[asset] += problem.on_long[factor, asset] * exposure
    for asset in range(len(target)):
        # A short that is a target has been judged after its fee already.
        problem.short_mean[asset] = problem.long_mean[asset] + size * terms.short_cost[asset] * (target[asset] >= 0)
    if terms.most_saved < math.inf:
        problem.bound[-1] = max(account.budget[0], 0.0)


def _trade(problem: Problem, terms: Terms, bars: Bars, account: Account, bar: int, work: Work) -> bool:
    """Turn the target in the first of `work.positions` into the best that the limits allow."""
    held, prices, positions = problem.holding, work.prices[0], work.positions[0]
    _free(problem, terms, bars.live[bar])
    if terms.is_given:
        for asset in range(len(held)):
            if math.isnan(bars.target[bar, asset]) and bars.live[bar, asset]:
                problem.lowest[asset] = problem.highest[asset] = held[asset]
        if is_within(problem, positions, 0.0) or _solved(problem, prices, positions, work):
            return True
        _free(problem, terms, bars.live[bar])
    is_solved = _solved(problem, prices, positions, work)
    if terms.is_given or not is_solved:
        return is_solved
    if terms.target_volatility:
        _resize(problem, terms, account, positions)
    small, large = 0, 0
    for asset in range(len(held)):
        trade = abs(positions[asset] - held[asset])  # the solver's rounding is none, even from a holding of 0
        if trade <= max(LEAST_TRADE * max(abs(positions[asset]), abs(held[asset])), ROUNDING):
            problem.lowest[asset] = problem.highest[asset] = held[asset]
            small += trade > ROUNDING
        else:
            large += 1
    # The large trades are solved for again without the small ones, so that the limits on sums still hold.
    trial, rough = work.prices[1], work.positions[1]
    _copy(prices, trial)
    _copy(held, rough)
    if small and (solve(problem, trial, rough, work) if large else is_within(problem, rough, LEAST_TRADE)):
        _copy(rough, positions)
    return True


def _copy(source: NDArray, copy: NDArray) -> None:
    """Numba takes seconds to compile an assignment to a slice."""
    for place in range(len(source)):
        copy[place] = source[place]


def _free(problem: Problem, terms: Terms, live: NDArray) -> None:
    for asset in range(len(live)):
        problem.lowest[asset] = terms.lowest[asset] * live[asset]
        problem.highest[asset] = terms.highest[asset] * live[asset]


def _solved(problem: Problem, prices: NDArray, positions: NDArray, work: Work) -> bool:
    if solve(problem, prices, positions, work):
        return True
    prices.fill(0.0)
    return False


def _resize(problem: Problem, terms: Terms, account: Account, positions: NDArray) -> None:
    """Move the size of later bets towards that at which `positions` would have had the target volatility."""
    variance = 0.0
    for asset in range(len(positions)):
        variance += problem.variance[asset] * positions[asset] ** 2
    for factor in range(len(terms.loadings)):
        exposure = 0.0
        for asset in range(len(positions)):
            exposure += problem.on_long[factor, asset] * positions[asset]
        variance += exposure**2
    if variance > 0:
        rate = 1 - (1 - SIZING_RATE) ** account.size[1]
        account.size[0] = min(account.size[0] * (terms.target_volatility**2 / variance) ** (rate / 2), LARGEST_SIZE)
    account.size[1] = 0
