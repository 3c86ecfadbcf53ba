"""The figures that describe a run. An undefined one is None."""

import math
from collections.abc import Iterator
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from compoundrl.core.account import BLOCK, Account

ROUNDING = 1e-12
"""A deviation or a trade smaller than this is floating-point noise."""
LARGEST_LOG = 709.0
"""The exponential of more than this is beyond float64."""


class Metrics(TypedDict):
    """A run's figures, under their names in JSON."""

    final_equity: float | None
    log_growth: float | None
    cagr: float | None
    sharpe: float | None
    volatility: float | None
    max_drawdown: float
    turnover: float
    trades: int
    ruined: bool
    years: float | None


def drawdowns(log_equity: NDArray) -> NDArray[np.float64]:
    """How far equity is below its peak so far, as a positive fraction. The starting equity is the first peak."""
    return -np.expm1(np.concatenate(list(_below_peak(log_equity))))


def volatility(returns: NDArray, periods_per_year: float | None = 1.0) -> float | None:
    """The sample deviation, times the root of `periods_per_year`."""
    if periods_per_year is None or len(returns) < 2:
        return None
    mean = float(returns.sum()) / len(returns)
    deviation = math.sqrt(sum(np.square(part - mean).sum() for part in _parts(returns)) / (len(returns) - 1))
    return deviation * math.sqrt(periods_per_year) if deviation > ROUNDING else 0.0


def sharpe(returns: NDArray, periods_per_year: float | None = 1.0) -> float | None:
    """Mean over sample deviation, times the root of `periods_per_year`."""
    return _sharpe(returns, volatility(returns, periods_per_year), periods_per_year)


def metrics(account: Account, excess_returns: NDArray, years: float | None, bars_per_year: float | None) -> Metrics:
    """The metrics of `account`, which ran for `years` and earned `excess_returns` over cash, bar by bar."""
    log_growth = float(account.log_equity[-1])
    risk = volatility(excess_returns, bars_per_year)
    turnover, trades = 0.0, 0
    for sizes in map(abs, _parts(account.traded.ravel())):
        turnover, trades = turnover + sizes.sum(), trades + int(np.count_nonzero(sizes > ROUNDING))
    return {
        "final_equity": math.exp(log_growth) if log_growth < LARGEST_LOG else None,
        "log_growth": None if account.ruined else log_growth,
        "cagr": math.expm1(log_growth / years) if years and log_growth / years < LARGEST_LOG else None,
        "sharpe": None if account.ruined else _sharpe(excess_returns, risk, bars_per_year),
        "volatility": risk,
        "max_drawdown": 0.0 - math.expm1(min(part.min() for part in _below_peak(account.log_equity))),
        "turnover": float(turnover),
        "trades": trades,
        "ruined": account.ruined,
        "years": years,
    }


def _sharpe(returns: NDArray, risk: float | None, periods_per_year: float | None) -> float | None:
    return float(returns.sum()) / len(returns) * periods_per_year / risk if risk and periods_per_year else None


def _below_peak(log_equity: NDArray) -> Iterator[NDArray[np.float64]]:
    peak = 0.0
    for part in _parts(log_equity):
        peaks = np.maximum(np.fmax.accumulate(part), peak)
        peak = peaks[-1]
        yield part - peaks


def _parts(values: NDArray) -> Iterator[NDArray]:
    """Blocks of `values`. On a long run, new memory for whole arrays would cost more than the arithmetic."""
    return (values[first : first + BLOCK] for first in range(0, len(values), BLOCK))
