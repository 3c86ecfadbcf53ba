"""Features that hold the future: they know more of the returns that follow them than anything real does."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from compoundrl.data.checks.series import SAMPLE, WINDOW, Bars, windows
from compoundrl.data.prices import Flags, Prices, Table, Values

CEILING = 0.35
"""No real forecast has this correlation with a bar's return. On daily bars it is a Sharpe ratio above 5."""
SURE = 3.0
"""Standard errors by which an estimate must pass a ceiling."""
OUTLIER = 4
"""Multiples of the mean distance from the mean at which a value is cut off."""
PERIODS, PERIOD_CEILING = (3, 4, 6, 9, 14, 20, 23, 29, 42, 62, 90), 0.8
"""A real forecast that lasts can know much of a whole period's return, so this ceiling is high."""
HORIZON = 260
"""The most bars ahead that are looked at."""
ASYNCHRONOUS = 0.7
"""The most that a market which closes later can know of a move that no order can still catch."""
SEARCHED = 12
"""The assets in which a column is searched for a leak. One that leaks does so in nearly all."""


def standardised(values: NDArray) -> NDArray[np.float64]:
    """`values` with mean 0 and deviation 1 along the last axis, outliers cut off, and 0 for a blank."""
    known = np.isfinite(values)
    shares = known / np.maximum(known.sum(axis=-1, keepdims=True), 1)

    def mean(values: NDArray) -> NDArray:
        return np.vecdot(values, shares)[..., None]

    values = np.where(known, values, 0.0)
    for _ in range(2):  # A wild outlier sways the first limit
        values = values - mean(values)
        limit = OUTLIER * mean(np.abs(values))
        values = np.minimum(np.maximum(values, -limit), limit)
    values = (values - mean(values)) * known
    return values / np.maximum(np.sqrt(mean(values**2)), 1e-150)


def among(tries: int, sure: float = SURE) -> float:
    """The standard errors that chance passes in one of so many `tries` about as seldom as it passes `sure` in one."""
    return float(np.sqrt(sure**2 + 2 * np.log(max(tries, 1))))


def is_beyond(correlation: ArrayLike, count: ArrayLike, ceiling: ArrayLike = CEILING, sure: float = SURE) -> Flags:
    """Whether a `correlation` measured on `count` pairs is above `ceiling` by more than chance explains."""
    margin = sure / np.sqrt(np.maximum(count, 4) - 3)
    return np.greater(count, 30) & (np.arctanh(np.clip(correlation, 0, 0.999)) - margin > np.arctanh(ceiling))


def foresight(signal: NDArray, returns: NDArray, sure: float = SURE) -> float:
    """The correlation of `signal` with the `returns` that it claims to precede, if no real one is so high; else 0."""
    known = np.isfinite(signal) & np.isfinite(returns)
    count = int(known.sum())
    correlation = float(standardised(signal[known]) @ standardised(returns[known])) / max(count, 1)
    return correlation if is_beyond(abs(correlation), count, sure=sure) else 0.0


@np.errstate(all="ignore")
def to_search(prices: Prices, feature: Table) -> Flags:
    """Assets from all over that have many values of `feature`, and the two whose next returns it fits best."""
    if (assets := len(prices.symbols)) <= SEARCHED:
        return np.ones(assets, bool)
    counts = np.count_nonzero(np.isfinite(feature) & prices.fillable, axis=0)
    chosen = [some[counts[some].argmax()] for some in np.array_split(np.arange(assets), SEARCHED - 2)]
    at = windows(len(prices) - 1, 4 * WINDOW).ravel()
    fits = standardised(feature[at].T) * standardised((prices.close[at + 1] / prices.close[at]).T)
    scores = np.abs(fits.sum(axis=1)) / np.sqrt(np.count_nonzero(fits, axis=1) + 1)
    return np.isin(np.arange(assets), [*chosen, *scores.argsort()[-2:]])


@np.errstate(all="ignore")
def leak(bars: Bars, name: str, feature: Values) -> str:
    """Why the column `name` cannot have been known at each bar's close, or nothing."""
    return (finding := foretold(bars, feature)) and (
        f"The feature {name} leaks the future: it foretells {finding}, far better than anything real. Shift it to the "
        "bar at whose close it was known, leave it out of --features, or give --trust leak."
    )


@np.errstate(all="ignore")
def early_volume(bars: Bars) -> str:
    """Why an asset's volume, which is a built-in feature, cannot have been known at each bar's close, or nothing."""
    if (volume := bars.field("volume")) is None or len(bars) < 60 or bars.is_cash_like:
        return ""
    last = slice(-8 * WINDOW, None)
    volume, close, opens = np.log(volume[last]), bars.close[last], bars.field("open")
    changes, moves = np.diff(volume, prepend=np.nan), np.diff(np.log(close), prepend=np.log(close[0]))
    caught = None if opens is None else np.log(close / opens[last])
    finding = _next_bar((volume, changes), moves, caught, SURE) or _later_bars(changes, moves, SURE)
    # Volume goes with the size of its own bar's move. From a later row it would tell when to stand aside.
    sizes = np.diff(np.abs(moves), prepend=np.nan)
    own, early = foresight(changes, sizes), foresight(changes[:-1], sizes[1:])
    if not finding and early > max(own, 0):
        finding = f"the size of the next move of {{}} with a correlation of {early:.2f}"
    return finding and (
        f"The volume leaks the future: it foretells {finding.format(bars.symbol)}. Move it to the bar on which it was "
        "traded, leave it out with --columns volume=none, or give --trust leak."
    )


def foretold(bars: Bars, feature: Values) -> str:
    """Which of an asset's later returns `feature` knows too well, or nothing."""
    last = slice(-4 * SAMPLE, None)
    feature = feature[bars.rows][last]
    feature = feature[np.maximum.accumulate(np.arange(len(feature)) * np.isfinite(feature))]
    close, opens = bars.close[last], bars.field("open")
    known = slice(int(np.isfinite(feature).argmax()), None)
    feature, close = feature[known], close[known]
    if len(close) < 60 or not np.ptp(feature) > 0:
        return ""
    moves = np.diff(np.log(close), prepend=np.log(close[0]))
    caught = None if opens is None else np.log(close / opens[last][known])
    news = _news(feature, moves)
    # A series that moves in steps has news only then, and is tried only so many times.
    steps = np.diff(feature, prepend=feature[0]) != 0
    fresh = np.where(steps | (steps.mean() > 1 / 3), news, np.nan)
    sure = among(len(bars.prices.symbols))
    finding = _next_bar((feature, fresh), moves, caught, sure) or _later_bars(fresh, moves, sure)
    finding = finding or _period(feature, news, close, sure)
    return "" if not finding or bars.is_cash_like else finding.format(bars.symbol)


def _next_bar(signals: tuple[Values, ...], moves: Values, caught: Values | None, sure: float) -> str:
    """The move to the next close is partly over when an order fills. From the next open it is all `caught`."""
    for signal in signals:
        whole = abs(foresight(signal[:-1], moves[1:], sure))
        traded = 0 if caught is None else abs(foresight(signal[:-1], caught[1:], sure))
        if found := whole if whole > ASYNCHRONOUS else traded:
            return f"the next bar of {{}} with a correlation of {found:.2f}"
    return ""


def _later_bars(news: Values, moves: Values, sure: float) -> str:
    """What is new in a leaking feature is made of later returns, however many it sums or averages.

    Returns are all but independent, so the squares of their correlations with it add up. Bars beyond the horizon
    show what chance and the seasons add to that sum.
    """
    count, tried = len(moves), np.count_nonzero(np.isfinite(news))
    if tried < 30:
        return ""
    horizon = min(HORIZON, count // 8)
    sizes = pd.Series(np.abs(moves)).ewm(halflife=30).mean().to_numpy()
    scores = standardised(moves / np.maximum(sizes, 1e-12))
    size = 1 << (count + 2 * horizon).bit_length()
    spectra = np.fft.rfft(standardised(news), size).conj() * np.fft.rfft(scores, size)
    leads = np.arange(2, 2 * horizon + 2)
    squares = (np.fft.irfft(spectra, size)[leads] / (tried * (1 - leads / count))) ** 2
    chance = squares[horizon:].mean()
    explained, terms = np.cumsum(squares[:horizon] - chance), np.arange(1, horizon + 1)
    error = np.sqrt(2 * terms * (1 + terms / horizon) * chance**2 + 4 * CEILING**2 / tried)
    best = int((explained - sure * error).argmax())
    if explained[best] - sure * error[best] < CEILING**2:
        return ""
    correlation, reach = np.sqrt(min(explained[best], 1)), leads[(explained > 0.9 * explained[best]).argmax()]
    return f"the returns of {{}} up to {reach} bars ahead with a correlation of {correlation:.2f}"


def _period(feature: Values, news: Values, close: Values, sure: float) -> str:
    """A week's or a month's figure that is stamped with its start has news only then, of all that period's return."""
    levels = np.log(close)
    signals = np.array([feature, news, feature / close])
    for bars in PERIODS:
        length = bars + 1 + bars // 8
        blocks = np.abs(news[: (len(news) - bars) // length * length]).reshape(-1, length)
        at = blocks.argmax(axis=1) + length * np.arange(len(blocks))
        scores = standardised(np.vstack([signals.take(at, axis=1), levels[at + bars] - levels[at]]))
        found = np.abs(scores[:-1] @ scores[-1]).max() / max(len(at), 1)
        if is_beyond(found, len(at), PERIOD_CEILING, sure):
            return f"the return of {{}} over the next {bars} bars with a correlation of {found:.2f} whenever it changes"
    return ""


def _news(feature: Values, moves: Values) -> Values:
    """The part of `feature` that its own past and the latest moves do not explain."""
    values = np.log(feature) if feature.min() > 0 else feature
    values = np.clip(values, *np.quantile(values, [0.001, 0.999]))
    values = (values - values.mean()) / (values.std() or 1.0)
    past = np.column_stack([values[1:-1], values[:-2], moves[2:], moves[1:-1], np.ones(len(values) - 2)])
    news = values[2:] - past @ np.linalg.lstsq(past, values[2:])[0]
    return np.r_[0, 0, news] if news.std() > 1e-4 else np.zeros(len(values))
