"""The laws of the simulated markets. Row t of each array is about the return that follows bar t's close."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray


@dataclass(frozen=True)
class Draw:
    """What a market is made from."""

    law: np.random.Generator
    """Draws the parameters."""
    rng: np.random.Generator
    """Draws the path."""
    bars: int
    assets: int
    strength: float
    volatility: float

    def between(self, low: float, high: float) -> float:
        """A parameter, uniform in its logarithm."""
        return float(np.exp(self.law.uniform(np.log(low), np.log(high))))

    def shocks(self, correlation: float = 0.0) -> NDArray:
        """Standard normal noise, (bars, assets)."""
        own, shared = (self.rng.standard_normal((self.bars, width)) for width in (self.assets, 1))
        return np.sqrt(1 - correlation) * own + np.sqrt(correlation) * shared


@dataclass(frozen=True)
class Process:
    """Returns, and their mean and variance given all that can be seen at the time; each (bars, assets)."""

    returns: NDArray
    mean: NDArray
    variance: NDArray
    state: NDArray
    """One number a bar that sums up what can be seen."""
    columns: dict[str, NDArray] = field(default_factory=dict)
    correlation: float | NDArray = 0.0
    """Between any two assets, or as a matrix."""
    legs: NDArray | None = None
    """(assets,): where all of the gain lies in one trade among several assets, its weights."""


def trend(draw: Draw) -> Process:
    """A hidden drift that wanders with a half-life of 10 to 200 bars, as its Kalman filter sees it."""
    shocks = draw.shocks()
    return _forecastable(draw, _ema(shocks, draw.between(10, 200)), shocks)


def reversion(draw: Draw) -> Process:
    """A price pulled back to a fair value that may itself wander. A weaker pull is a slower one."""
    shocks = draw.shocks()
    pull = min(2 * (draw.strength / draw.law.uniform(0.3, 1)) ** 2 + 1e-9, 0.5)
    return _forecastable(draw, -_ema(shocks, np.log(0.5) / np.log1p(-pull)), shocks)


def time_of_day(draw: Draw) -> Process:
    """A drift that follows the hour: a smooth cycle, one good and one bad stretch, or any pattern at all."""
    hours, start, length = np.arange(24), draw.law.integers(24), draw.law.integers(1, 7)
    stretch = (hours < length) * 1.0
    shapes = [
        np.sin(2 * np.pi * hours / 24),
        stretch - np.roll(stretch, draw.law.integers(7, 18)),
        draw.law.normal(size=24),
    ]
    shape = np.roll(shapes[draw.law.integers(3)], start)
    hour = np.arange(draw.bars) % 24
    return _forecastable(draw, ((shape - shape.mean()) / shape.std())[hour, None], draw.shocks(), state=hour)


def column(draw: Draw) -> Process:
    """One of five columns on odd scales forecasts the return. The others are noise."""
    series = _wandering(draw)
    signal = series[draw.law.integers(len(series))] * draw.law.choice([-1, 1])
    return _forecastable(draw, signal, draw.shocks(), columns=_disguised(draw, series))


def interaction(draw: Draw) -> Process:
    """One column says which way another one points, so that no linear forecast sees anything."""
    series = _wandering(draw)
    return _forecastable(draw, np.sign(series[0]) * series[1], draw.shocks(), columns=_disguised(draw, series))


def regimes(draw: Draw) -> Process:
    """One drift in calm and in wild spells. Volatility is set so that Kelly's bet is below 1 in wild ones."""
    wild = float(np.clip(draw.volatility, 0.04, 0.06))
    calm, switch = wild / draw.law.uniform(2, 4), 1 / draw.between(100, 1000)
    drift = min(draw.strength * calm, 0.5 * wild**2)
    is_wild = np.cumsum(draw.rng.random(draw.bars) < switch) % 2 == 1
    noise = np.where(is_wild, wild, calm)[:, None] * draw.shocks()
    odds = calm / wild * np.exp(np.minimum(noise[:, 0] ** 2 * (calm**-2 - wild**-2) / 2, 50))
    chance, chances = 0.5, []
    for evidence in odds.tolist():
        chances.append(chance)
        chance = chance * evidence / (chance * evidence + 1 - chance)
        chance += switch * (1 - 2 * chance)
    state = np.array(chances)
    variance = (state * wild**2 + (1 - state) * calm**2)[:, None]
    return Process(drift + noise, np.full_like(variance, drift), variance, state)


def rotation(draw: Draw) -> Process:
    """Correlated assets take hidden turns, 200 to 1,000 bars long, at having all of the drift."""
    volatility, correlation = min(draw.volatility, 0.015), draw.law.uniform(0, 0.5)
    switch, excess = 1 / draw.between(200, 1000), 2 * draw.strength * volatility
    turns = np.cumsum(draw.rng.random(draw.bars) < switch)
    leader = draw.rng.integers(draw.assets, size=turns[-1] + 1)[turns]
    returns = excess * (np.eye(draw.assets)[leader] - 1 / draw.assets) + volatility * draw.shocks(correlation)
    likelihoods = np.exp(excess * (returns - returns.mean(axis=1, keepdims=True)) / ((1 - correlation) * volatility**2))
    chances = np.full_like(returns, 1 / draw.assets)
    for bar in range(draw.bars - 1):
        belief = chances[bar] * likelihoods[bar]
        chances[bar + 1] = (1 - switch) / belief.sum() * belief + switch / draw.assets
    mean = excess * (chances - 1 / draw.assets)
    return Process(returns, mean, np.full_like(mean, volatility**2), mean[:, 0], correlation=correlation)


def noise(draw: Draw) -> Process:
    """Fat tails and clustered volatility, and no drift: nothing beats cash."""
    freedom, correlation = draw.law.uniform(3.5, 8), draw.law.uniform(0.2, 0.7) * (draw.assets > 1)
    swing = draw.law.uniform(0.2, 0.6)
    volatility = draw.volatility * np.exp(swing * _ema(draw.shocks(0.5), draw.between(20, 300)) - swing**2)
    tails = np.sqrt((freedom - 2) / draw.rng.chisquare(freedom, (draw.bars, 1)))
    returns = np.clip(volatility * tails * draw.shocks(correlation), -0.6, 0.6)
    return Process(returns, np.zeros_like(returns), volatility**2, volatility[:, 0], correlation=correlation)


def bounce(draw: Draw) -> Process:
    """Trades that land on the bid or the ask of a driftless price. The reversals are real, and untradable."""
    half_spread = draw.volatility * draw.law.uniform(0.1, 0.6)
    quoted = 1 + half_spread * draw.rng.choice([-1, 1], (draw.bars + 1, 1))
    returns = (1 + draw.volatility * draw.shocks()) * quoted[1:] / quoted[:-1] - 1
    return Process(returns, np.zeros_like(returns), np.full_like(returns, returns.var()), np.zeros(draw.bars))


def hedged_pair(draw: Draw) -> Process:
    """Two assets move almost as one, and a column forecasts their difference. At the other assets it is noise."""
    column = _ema(draw.shocks(), draw.between(10, 100))
    column[:, 1] = -column[:, 0]
    return replace(_paired(draw, column[:, :1], draw.shocks()), columns={"x": column})


def cointegration(draw: Draw) -> Process:
    """Two assets move almost as one, and their difference is pulled back to where it began."""
    shocks, pull = draw.shocks(), min(2 * draw.strength**2 + 1e-9, 0.5)
    return _paired(draw, -_ema(shocks[:, 1:2], np.log(0.5) / np.log1p(-pull)), shocks)


def leader(draw: Draw) -> Process:
    """The second asset follows the first one's returns, with a half-life of 1 to 8 bars."""
    shocks, follower = draw.shocks(), np.eye(draw.assets)[1]
    signal = _ema(shocks[:, :1], draw.between(1, 8))
    mean = draw.volatility * draw.strength * signal * follower
    variance = np.full_like(mean, draw.volatility**2)
    return Process(mean + draw.volatility * shocks, mean, variance, signal[:, 0], legs=follower)


def dying(draw: Draw) -> Process:
    """A column forecasts the return in the first half of the bars, and means nothing from then on."""
    column = _ema(draw.shocks(), draw.between(3, 100))
    alive = np.arange(draw.bars)[:, None] < draw.bars // 2
    return _forecastable(draw, column * alive, draw.shocks(), columns={"x": column})


PROCESSES: dict[str, Callable[[Draw], Process]] = {
    "trend": trend,
    "reversion": reversion,
    "time-of-day": time_of_day,
    "regimes": regimes,
    "column": column,
    "interaction": interaction,
    "rotation": rotation,
    "noise": noise,
    "bounce": bounce,
    "hedged-pair": hedged_pair,
    "cointegration": cointegration,
    "leader": leader,
    "dying": dying,
}
"""A market's place here seeds its draws, so new ones go last."""


def _forecastable(
    draw: Draw,
    signal: NDArray,
    shocks: NDArray,
    state: NDArray | None = None,
    columns: dict[str, NDArray] | None = None,
) -> Process:
    """Returns whose mean is `signal`, of unit variance, at the drawn strength, on top of a small drift."""
    mean = draw.volatility * draw.strength * (signal + draw.law.uniform(-0.1, 0.3))
    variance = np.full_like(mean, draw.volatility**2)
    return Process(
        mean + draw.volatility * shocks,
        mean,
        variance,
        signal[:, 0] if state is None else state,
        columns or {},
    )


def _paired(draw: Draw, signal: NDArray, shocks: NDArray) -> Process:
    """The first two assets share the first shock. Half of their difference is the second, and follows `signal`."""
    share, sides = draw.law.uniform(0.15, 0.35), np.r_[1.0, -1.0, np.zeros(draw.assets - 2)]
    mean = draw.volatility * share * draw.strength * signal * sides
    noise = np.where(sides, np.sqrt(1 - share**2) * shocks[:, :1] + share * shocks[:, 1:2] * sides, shocks)
    correlation = np.eye(draw.assets)
    correlation[0, 1] = correlation[1, 0] = 1 - 2 * share**2
    variance = np.full_like(mean, draw.volatility**2)
    return Process(
        mean + draw.volatility * noise, mean, variance, signal[:, 0], correlation=correlation, legs=sides / 2
    )


def _ema(shocks: NDArray, half_life: float) -> NDArray:
    """The exponential moving average of the shocks before each bar, scaled to unit variance."""
    decay = 0.5 ** (1 / half_life)
    earlier = pd.DataFrame(np.pad(shocks[:-1], ((1, 0), (0, 0))))
    return earlier.ewm(halflife=half_life, adjust=False).mean().to_numpy() * np.sqrt((1 + decay) / (1 - decay))


def _wandering(draw: Draw) -> list[NDArray]:
    return [_ema(draw.shocks(), draw.between(3, 100)) for _ in range(5)]


def _disguised(draw: Draw, series: list[NDArray]) -> dict[str, NDArray]:
    return {
        f"x{index + 1}": draw.between(1e-6, 1e6) * (values + draw.law.choice([0, 3, -1000]))
        for index, values in enumerate(series)
    }
