"""Features that hold the future."""

import numpy as np
import pandas as pd

from compoundrl.data.checks.foresight import CEILING, SURE, foresight, is_beyond, standardised
from compoundrl.data.checks.series import SAMPLE, Bars, Values

PERIODS, PERIOD_CEILING = (3, 4, 6, 9, 14, 20, 23, 29, 42, 62, 90), 0.8
"""A real forecast that lasts can know much of a whole period's return, so this ceiling is high."""
HORIZON = 260
"""The most bars ahead that are looked at."""
ASYNCHRONOUS = 0.7
"""The most that a market which closes later can know of a move that no order can still catch."""


@np.errstate(all="ignore")
def leak(bars: Bars, name: str, feature: Values) -> str:
    """Why the column `name` cannot have been known at each bar's close, or nothing."""
    return (finding := foretold(bars, feature)) and (
        f"The feature {name} leaks the future: it foretells {finding}, far better than anything real. Shift it to the "
        "bar at whose close it was known, leave it out of --features, or give --trust leak."
    )


def foretold(bars: Bars, feature: Values) -> str:
    """Which of an asset's later returns `feature` knows too well, or nothing."""
    last = slice(-4 * SAMPLE, None)
    feature = pd.Series(feature[bars.rows][last]).replace([np.inf, -np.inf], np.nan).ffill().to_numpy()
    close, opens = bars.close[last], bars.field("open")
    known = slice(int(np.isfinite(feature).argmax()), None)
    feature, close = feature[known], close[known]
    if len(close) < 60 or not np.ptp(feature) > 0:
        return ""
    moves = np.diff(np.log(close), prepend=np.log(close[0]))
    caught = None if opens is None else np.log(close / opens[last][known])
    news = _news(feature, moves)
    finding = _next_bar(feature, news, moves, caught) or _later_bars(news, moves) or _period(feature, news, close)
    return "" if not finding or bars.is_cash_like else finding.format(bars.symbol)


def _next_bar(feature: Values, news: Values, moves: Values, caught: Values | None) -> str:
    """The move to the next close is partly over when an order fills. From the next open it is all `caught`."""
    for signal in (feature, news):
        whole = abs(foresight(signal[:-1], moves[1:]))
        found = whole if whole > ASYNCHRONOUS else 0 if caught is None else abs(foresight(signal[:-1], caught[1:]))
        if found:
            return f"the next bar of {{}} with a correlation of {found:.2f}"
    return ""


def _later_bars(news: Values, moves: Values) -> str:
    """What is new in a leaking feature is made of later returns, however many it sums or averages.

    Returns are all but independent, so the squares of their correlations with it add up. Bars beyond the horizon
    show what chance and the seasons add to that sum.
    """
    count = len(moves)
    horizon = min(HORIZON, count // 8)
    sizes = pd.Series(np.abs(moves)).ewm(halflife=30).mean().to_numpy()
    scores = standardised(moves / np.maximum(sizes, 1e-12))
    size = 1 << (count + 2 * horizon).bit_length()
    spectra = np.fft.rfft(standardised(news), size).conj() * np.fft.rfft(scores, size)
    leads = np.arange(2, 2 * horizon + 2)
    squares = (np.fft.irfft(spectra, size)[leads] / (count - leads)) ** 2
    chance = squares[horizon:].mean()
    explained, terms = np.cumsum(squares[:horizon] - chance), np.arange(1, horizon + 1)
    error = np.sqrt(2 * terms * (1 + terms / horizon) * chance**2 + 4 * CEILING**2 / count)
    best = int((explained - SURE * error).argmax())
    if explained[best] - SURE * error[best] < CEILING**2:
        return ""
    correlation, reach = np.sqrt(min(explained[best], 1)), leads[(explained > 0.9 * explained[best]).argmax()]
    return f"the returns of {{}} up to {reach} bars ahead with a correlation of {correlation:.2f}"


def _period(feature: Values, news: Values, close: Values) -> str:
    """A week's or a month's figure that is stamped with its start has news only then, of all that period's return."""
    levels = np.log(close)
    signals = np.array([feature, news, feature / close])
    for bars in PERIODS:
        length = bars + 1 + bars // 8
        blocks = np.abs(news[: (len(news) - bars) // length * length]).reshape(-1, length)
        at = blocks.argmax(axis=1) + length * np.arange(len(blocks))
        found = np.abs(standardised(signals[:, at]) @ standardised(levels[at + bars] - levels[at])).max() / max(
            len(at), 1
        )
        if is_beyond(found, len(at), PERIOD_CEILING):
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
