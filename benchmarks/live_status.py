"""How often `follow` calls sound live results behind the backtest, and how soon it notices a dead edge.

Each trial draws a backtest of ten years of daily returns, fat-tailed and with clustered volatility, then ten
years of live ones with the same mean or with none. The status is looked at every day.
"""

import numpy as np
from scipy.signal import lfilter

from compoundrl.stats.sequential import LEVEL, Expectation

YEAR, TRIALS = 252, 2000


def noise(rng, bars):
    volatility = np.exp(lfilter([0.08], [1, -0.98], rng.normal(size=bars + 200))[200:] - 0.16)
    return 0.01 * volatility * rng.standard_t(5, bars) / np.sqrt(5 / 3)


def alarm_years(rng, sharpe, alive):
    mean = 0.01 * sharpe / np.sqrt(YEAR)
    returns = noise(rng, 20 * YEAR) + np.repeat([mean, mean * alive], 10 * YEAR)
    alarms = Expectation.of(returns[: 10 * YEAR]).p_values(returns[10 * YEAR :]) <= LEVEL
    return (alarms.argmax() + 1) / YEAR if alarms.any() else np.inf


print("| Sharpe ratio | False alarms in ten years | Dead edge noticed in ten years | Median time to notice |")
print("|--:|--:|--:|--:|")
for sharpe in (0.5, 1, 2, 4):
    rng = np.random.default_rng(1)
    sound, dead = ([alarm_years(rng, sharpe, alive) for _ in range(TRIALS)] for alive in (1, 0))
    median = f"{np.median(dead):.1f} years" if np.isfinite(np.median(dead)) else "over 10 years"
    print(f"| {sharpe} | {np.isfinite(sound).mean():.1%} | {np.isfinite(dead).mean():.0%} | {median} |")
