"""Growth-optimal constant bets, and how far a drawdown limit scales a bet down."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compoundrl.core import books
from compoundrl.core.account import BLOCK
from compoundrl.core.limits import Limits


def kelly_weights(
    returns: NDArray,
    probabilities: NDArray | None = None,
    limits: Limits = Limits(),
    cash: float = 0.0,
    borrowing: float = 0.0,
    shorting: NDArray | float | None = None,
) -> NDArray[np.float64]:
    """The weights, rebalanced every period without fees, that maximise E log(1 + w·R + interest).

    `returns` is (outcomes, assets), equally likely unless `probabilities` are given. `cash`, `borrowing` and
    `shorting` are rates per period, as in `books.interest`. Limits must be finite.
    """
    chances = np.full(len(returns), 1 / len(returns)) if probabilities is None else probabilities
    if not chances.all():
        returns, chances = returns[chances > 0], chances[chances > 0]
    shorting = borrowing if shorting is None else shorting
    if limits.gross <= 1 or cash == borrowing:
        return _ascend(returns, chances, limits, limits.gross, cash, shorting)
    # Interest has a kink where the longs use up the cash: solve on each side of it.
    lending = _ascend(returns, chances, limits, 1.0, cash, shorting)
    levered = _ascend(returns, chances, limits, limits.gross, borrowing, shorting)
    return max(lending, levered, key=lambda weights: log_growth(weights, returns, chances, cash, borrowing, shorting))


def log_growth(
    weights: NDArray,
    returns: NDArray,
    probabilities: NDArray | None = None,
    cash: float = 0.0,
    borrowing: float = 0.0,
    shorting: NDArray | float | None = None,
) -> float:
    """E log(1 + w·R + interest) a period; minus infinity if an outcome is ruin."""
    factors = 1 + returns @ weights + books.interest(weights, cash, borrowing, shorting=shorting)
    possible = slice(None) if probabilities is None else probabilities > 0
    if factors[possible].min() <= 0:
        return -math.inf
    chances = None if probabilities is None else probabilities[possible]
    return float(np.average(np.log(factors[possible]), weights=chances))


def risk_aversion(limit: float, probability: float) -> float:
    """The λ of a drawdown limit. A small bet keeps to the limit at 2 / (1 + λ) of Kelly's."""
    return math.log(probability) / math.log1p(-limit)


def drawdown_excess(returns: books.Values, aversion: float, xp: Any = np, most: float = 100.0) -> books.Values:
    """(1 + R)^−λ − 1. A drawdown limit holds where its mean is at most 0 (Busseti, Ryu and Boyd, 2016).

    Against overflow, it rises only in a line once the power passes e^`most`, which is also what ruin counts as.
    """
    is_ruin = returns <= -1
    exponent = xp.where(is_ruin, most, -aversion * xp.log1p(xp.where(is_ruin, 0, returns)))
    return xp.expm1(xp.minimum(exponent, most)) * (1 + xp.maximum(exponent - most, 0))


def drawdown_scale(returns: NDArray, probabilities: NDArray | None, limit: float, probability: float) -> float:
    """The largest share, up to 1, of a bet with these `returns` that keeps to a drawdown limit.

    Wealth then ever falls `limit` below its start with at most `probability`.
    """
    aversion = risk_aversion(limit, probability)

    def is_safe(share: float) -> bool:
        return bool(np.average(drawdown_excess(share * returns, aversion), weights=probabilities) <= 0)

    if is_safe(1.0):
        return 1.0
    safe, unsafe = 0.0, 1.0
    for _ in range(40):
        middle = (safe + unsafe) / 2
        safe, unsafe = (middle, unsafe) if is_safe(middle) else (safe, middle)
    return safe


def _ascend(
    returns: NDArray, chances: NDArray, limits: Limits, longs: float, rate: float, short_rate: NDArray | float
) -> NDArray:
    """Projected gradient ascent with Barzilai-Borwein steps. The longs sum to at most `longs`.

    For one asset that is the secant method. For many, a step is linear in their number, where SciPy's
    constrained solvers are cubic.
    """

    def evaluate(weights: NDArray) -> tuple[float, NDArray, float]:
        carry = rate * (1 - weights.clip(min=0).sum()) + (short_rate * weights.clip(max=0)).sum()
        value, gradient, mass = 0.0, np.zeros(len(weights)), 0.0
        for first in range(0, len(returns), BLOCK):
            rows, shares = returns[first : first + BLOCK], chances[first : first + BLOCK]
            gains = np.dot(rows, weights) + carry
            if gains.min() <= -1:
                return -math.inf, weights, 0.0
            pull = shares / (1 + gains)
            value += float(shares @ np.log1p(gains))
            gradient, mass = gradient + np.dot(pull, rows), mass + float(pull.sum())
        return value, gradient, mass

    weights = np.zeros(returns.shape[1])
    value, gradient, mass = evaluate(weights)
    step = 1 / max(float(np.einsum("n,na,na->", chances, returns, returns)), 1e-300)
    values = [value]
    for _ in range(5000):
        moved = weights + step * gradient
        # Each weight goes long or short, after that side's interest. Only a negative rate lets it want both.
        long, short = moved - step * mass * rate, (moved + step * mass * short_rate) * (limits.lowest < 0)
        move = _project(np.where(long > -short, long.clip(min=0), short.clip(max=0)), limits, longs) - weights
        while abs(move).max() > 1e-10 and (tried := evaluate(weights + move))[0] < min(values[-10:]):
            move /= 2
        if abs(move).max() <= 1e-10:
            break
        curvature = move @ (gradient - tried[1])
        step = (move @ move) / curvature if curvature > 0 else step
        weights, (value, gradient, mass) = weights + move, tried
        values.append(value)
    return _project(weights, limits, longs)


def _project(weights: NDArray, limits: Limits, longs: float) -> NDArray:
    """The nearest allowed weights."""
    is_long = weights > 0
    most = np.where(is_long, limits.highest, -limits.lowest).astype(float)
    if longs < limits.gross:
        most[is_long] = _shrunk(weights[is_long], most[is_long], longs)
    return np.sign(weights) * _shrunk(abs(weights), most, limits.gross) + 0.0


def _shrunk(sizes: NDArray, most: NDArray, total: float) -> NDArray:
    """`sizes` less the one amount that brings their sum within `total`, each kept from 0 to its `most`."""
    if (capped := np.minimum(sizes, most)).sum() <= total:
        return capped
    # As the amount falls, the sum rises in straight lines, which bend where a size leaves 0 or reaches its most.
    bends = np.concatenate([sizes, sizes - most])
    order = np.argsort(-bends, kind="stable")
    amounts, rising = bends[order], np.cumsum(np.where(order < len(sizes), 1, -1))
    sums = np.concatenate([[0], np.cumsum(rising[:-1] * -np.diff(amounts))])
    shrunk = (sizes - np.interp(total, sums, amounts)).clip(0, most)
    return shrunk * (total / max(shrunk.sum(), total))  # rounding must not break the limit
