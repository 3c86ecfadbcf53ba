"""Each bar's best trade, by Newton's method on the dual. Plain Python on arrays, which Numba compiles for long runs.

    maximise    mean·w − ½ Σ variance·w² − ½ |loadings·w|² − Σ fee·|w − h| − ½ Σ impact·(w − h)² − interest
    subject to  lowest ≤ w ≤ highest, and each row's  on_long·w⁺ + on_short·w⁻ + on_trade·Σ|w − h| ≤ bound

Given a price for each factor and each row, the assets part, and each one's best position is a formula. So only those
few prices are searched for, from the last bar's, and the time for a bar is linear in the assets. General solvers take
hundreds of times as long; the tests hold this one to their answers.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

STEPS, SEARCHES = 100, 60
"""The most steps of Newton's for each row, and the most points on each one's line."""
USUAL_STEPS = 4
"""What a bar takes. After so many, each step first looks for a proof that the limits clash."""
TOLERANCE, ROUNDING = 1e-10, 1e-6
"""By how much a limit is broken, as a fraction of equity: as a rule, and at most."""
DAMPING = 1.0
"""Of a limit's step, for each unit of the largest excess (Levenberg and Marquardt). Undamped, a limit that no asset
answers to yet would take so long a step that the search, in cutting it short, stopped all the others too."""
DEAREST = 1e8
"""A price that passes this is that of a limit which cannot hold. Variances are to be of the order of 1."""


class Problem(NamedTuple):
    """One bar's. The first rows are the factors, whose price is their exposure, and the rest are limits."""

    on_long: NDArray
    """(rows, assets)."""
    on_short: NDArray
    on_trade: NDArray
    """By row, as are the next three."""
    bound: NDArray
    dearest: NDArray
    """The price at which a limit may be passed: infinite, or for cash the cost of borrowing."""
    is_factor: NDArray
    long_mean: NDArray
    """By asset, as are the rest: the expected return on a long position, and that on a short one with its sign kept."""
    short_mean: NDArray
    variance: NDArray
    """What the factors leave."""
    fee: NDArray
    impact: NDArray
    holding: NDArray
    lowest: NDArray
    highest: NDArray


class Work(NamedTuple):
    """Room to work in. The compiled code allocates nothing, which spares it counting references."""

    tolls: NDArray
    """(3, assets): what the prices charge for being long, for being short and for trading; and next, the step."""
    along: NDArray
    slopes: NDArray
    """By asset: how fast a toll would move its position."""
    pulls: NDArray
    """(rows, assets): how each price moves each asset's toll."""
    hessian: NDArray
    root: NDArray
    free: NDArray
    """The rows whose prices can move."""
    excess: NDArray
    step: NDArray
    prices: NDArray
    """Room for the caller: two sets of prices, and next two of positions."""
    positions: NDArray

    @classmethod
    def of(cls, problem: Problem) -> "Work":
        """For problems of the same size."""
        rows, assets = problem.on_long.shape
        shapes = (3, assets), (3, assets), assets, (rows, assets), (rows, rows), (rows, rows)
        rest = rows, rows, (2, rows), (2, assets)
        return cls(*map(np.zeros, shapes), np.zeros(rows, np.int64), *map(np.zeros, rest))  # type: ignore[call-arg]


def solve(problem: Problem, prices: NDArray, positions: NDArray, work: Work) -> bool:
    """Put the best positions into `positions`, searching from `prices`. False if the limits cannot all hold."""
    tolls, along, slopes, excess, step = work.tolls, work.along, work.slopes, work.excess, work.step
    _tolls(problem, prices, tolls)
    _respond(problem, tolls, along, 0.0, positions, slopes)
    damping = DAMPING
    for count in range(STEPS * len(prices)):
        largest = _excess(problem, prices, positions, excess)
        if largest <= TOLERANCE:
            return True
        if count >= USUAL_STEPS and _is_hopeless(problem, prices, step, along):
            return False
        _newton(problem, prices, positions, work, damping * largest)
        _tolls(problem, step, along)
        length = _search(problem, prices, step, excess, tolls, along, positions, slopes)
        if length == math.inf:
            return False
        damping *= 0.25 if length > 0.01 else 4.0
        for row in range(len(prices)):
            prices[row] += length * step[row]
            if not problem.is_factor[row]:
                prices[row] = (
                    0.0 if prices[row] <= -1e-12 * length * step[row] else min(prices[row], problem.dearest[row])
                )
            if prices[row] > DEAREST:
                return False
        _tolls(problem, prices, tolls)
    return _excess(problem, prices, positions, excess) <= ROUNDING


def is_within(problem: Problem, positions: NDArray, slack: float) -> bool:
    """Whether `positions` keep to all of the limits, or pass those on sums by a share of at most `slack`."""
    for asset in range(len(positions)):
        if not problem.lowest[asset] - ROUNDING <= positions[asset] <= problem.highest[asset] + ROUNDING:
            return False
    for row in range(len(problem.bound)):
        if not problem.is_factor[row] and _used(problem, row, positions) > problem.bound[row] * (1 + slack) + ROUNDING:
            return False
    return True


def _is_hopeless(problem: Problem, prices: NDArray, weights: NDArray, tolls: NDArray) -> bool:
    """Whether no positions keep to the sum of the firm limits, each times its price. That proves a clash (Farkas)."""
    room = 0.0
    for row in range(len(prices)):
        weights[row] = 0.0 if problem.is_factor[row] or problem.dearest[row] < math.inf else prices[row]
        room += weights[row] * (problem.bound[row] + TOLERANCE)
    _tolls(problem, weights, tolls)
    for asset in range(tolls.shape[1]):
        low, high, least = problem.lowest[asset], problem.highest[asset], math.inf
        for corner in (low, high, 0.0, problem.holding[asset]):
            position = min(max(corner, low), high)
            toll = tolls[0, asset] * max(position, 0.0) - tolls[1, asset] * min(position, 0.0)
            least = min(least, toll + tolls[2, asset] * abs(position - problem.holding[asset]))
        room -= least
    return room < 0


def _used(problem: Problem, row: int, positions: NDArray) -> float:
    used, on_trade = 0.0, problem.on_trade[row]
    for asset in range(len(positions)):
        position = positions[asset]
        used += problem.on_long[row, asset] * max(position, 0.0) - problem.on_short[row, asset] * min(position, 0.0)
        used += on_trade * abs(position - problem.holding[asset])
    return used


def _tolls(problem: Problem, prices: NDArray, tolls: NDArray) -> None:
    """What `prices` charge each asset for being long, for being short and for trading."""
    tolls.fill(0.0)
    for row in range(len(prices)):
        price = prices[row]
        if price:
            for asset in range(tolls.shape[1]):
                tolls[0, asset] += price * problem.on_long[row, asset]
                tolls[1, asset] += price * problem.on_short[row, asset]
                tolls[2, asset] += price * problem.on_trade[row]


def _respond(
    problem: Problem, tolls: NDArray, along: NDArray, length: float, positions: NDArray, slopes: NDArray
) -> float:
    """Each asset's best position under `tolls` plus `length` times `along`, and how fast a toll would move it.

    Gives the sum of `along` on those positions.
    """
    total = 0.0
    for asset in range(len(positions)):
        held, impact = problem.holding[asset], problem.impact[asset]
        slope = 1 / (problem.variance[asset] + impact)
        fee = (problem.fee[asset] + tolls[2, asset] + length * along[2, asset]) * slope
        long = (problem.long_mean[asset] - tolls[0, asset] - length * along[0, asset] + impact * held) * slope
        short = (problem.short_mean[asset] + tolls[1, asset] + length * along[1, asset] + impact * held) * slope
        # The holding stays unless it lies outside the positions that are best for a buyer and for a seller.
        best = min(
            max(held, max(long - fee, 0.0) + min(short - fee, 0.0)), max(long + fee, 0.0) + min(short + fee, 0.0)
        )
        positions[asset] = position = min(max(best, problem.lowest[asset]), problem.highest[asset])
        slopes[asset] = slope if position == best and best != 0 and best != held else 0.0
        total += along[0, asset] * max(position, 0.0) - along[1, asset] * min(position, 0.0)
        total += along[2, asset] * abs(position - held)
    return total


def _excess(problem: Problem, prices: NDArray, positions: NDArray, excess: NDArray) -> float:
    """The dual's gradient: each row's use beyond its bound, or 0 where its price cannot follow. Gives the largest."""
    largest = 0.0
    for row in range(len(prices)):
        excess[row] = _used(problem, row, positions) - (prices[row] if problem.is_factor[row] else problem.bound[row])
        # Rounding in a row that no asset answers to would raise its price without end, as if the limits clashed.
        if abs(excess[row]) < TOLERANCE / 100 or _is_stuck(problem, prices, row, excess[row]):
            excess[row] = 0.0
        largest = max(largest, abs(excess[row]))
    return largest


def _is_stuck(problem: Problem, prices: NDArray, row: int, change: float) -> bool:
    return not problem.is_factor[row] and (prices[row] <= 0 if change <= 0 else prices[row] >= problem.dearest[row])


def _newton(problem: Problem, prices: NDArray, positions: NDArray, work: Work, damping: float) -> None:
    """The step to where the excess would vanish, in those prices that are free to take it."""
    free, hessian, pulls, step = work.free, work.hessian, work.pulls, work.step
    count, stiffest = 0, 0.0
    for asset in range(len(positions)):
        stiffest = max(stiffest, problem.variance[asset] + problem.impact[asset])
    for row in range(len(prices)):
        if work.excess[row] or problem.is_factor[row] or 0 < prices[row] < problem.dearest[row]:
            free[count], count = row, count + 1
    for one in range(count):
        row, on_trade = free[one], problem.on_trade[free[one]]
        for asset in range(len(positions)):
            long, short = problem.on_long[row, asset], -problem.on_short[row, asset]
            traded = on_trade if positions[asset] >= problem.holding[asset] else -on_trade
            pulls[one, asset] = (long if positions[asset] > 0 else short) + traded
        for other in range(one + 1):
            total = 0.0
            for asset in range(len(positions)):
                total += work.slopes[asset] * pulls[one, asset] * pulls[other, asset]
            hessian[one, other] = total
        hessian[one, one] += 1.0 if problem.is_factor[row] else damping / stiffest + 1e-11 * hessian[one, one]
    is_done = False
    while not is_done:
        step.fill(0.0)
        _cholesky_solve(hessian, work.root, free[:count], work.excess, step)
        is_done = True
        for one in range(count):
            if (
                is_done
                and hessian[one, one] < math.inf
                and step[free[one]]
                and _is_stuck(problem, prices, free[one], step[free[one]])
            ):
                hessian[one, one], is_done = math.inf, False


def _cholesky_solve(matrix: NDArray, root: NDArray, places: NDArray, right: NDArray, solution: NDArray) -> None:
    """Solve for the `places` of `solution`, given the lower triangle of `matrix`. An infinite diagonal gives a 0."""
    count = len(places)
    for one in range(count):
        for other in range(one + 1):
            rest = matrix[one, other]
            for earlier in range(other):
                rest -= root[one, earlier] * root[other, earlier]
            root[one, other] = math.sqrt(max(rest, 1e-300)) if one == other else rest / root[other, other]
        rest = right[places[one]]
        for earlier in range(one):
            rest -= root[one, earlier] * solution[places[earlier]]
        solution[places[one]] = rest / root[one, one]
    for one in range(count - 1, -1, -1):
        rest = solution[places[one]]
        for later in range(one + 1, count):
            rest -= root[later, one] * solution[places[later]]
        solution[places[one]] = rest / root[one, one]


def _search(
    problem: Problem,
    prices: NDArray,
    step: NDArray,
    excess: NDArray,
    tolls: NDArray,
    along: NDArray,
    positions: NDArray,
    slopes: NDArray,
) -> float:
    """How far along `step` the dual improves, with `positions` left at that point. Infinite if it does so for ever."""
    first, fixed, curvature, longest = 0.0, 0.0, 0.0, math.inf
    for row in range(len(prices)):
        first += step[row] * excess[row]
        if problem.is_factor[row]:
            fixed, curvature = fixed + step[row] * prices[row], curvature + step[row] ** 2
        elif step[row]:
            fixed += step[row] * problem.bound[row]
            longest = min(longest, ((problem.dearest[row] if step[row] > 0 else 0.0) - prices[row]) / step[row])
    low, high, rise, fall, length = 0.0, math.inf, first, 0.0, min(1.0, longest)
    for count in range(SEARCHES):
        gradient = _respond(problem, tolls, along, length, positions, slopes) - fixed - length * curvature
        if -1e-9 * first <= gradient <= 0.1 * first or (gradient > 0 and length == longest):
            return length
        if gradient > 0:
            low, rise = length, gradient
        else:
            high, fall = length, gradient
        if high == math.inf:
            length = min(4 * length, longest)
        elif count % 2 == 0:
            length = low + (high - low) * rise / (rise - fall)
        else:  # the gradient is flat in stretches, where a secant crawls
            length = (low + high) / 2 if low else high / 16
    _respond(problem, tolls, along, low, positions, slopes)
    return low if high < math.inf else math.inf
