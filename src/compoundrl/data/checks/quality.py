"""Oddities of one asset's bars that are read as they are, but bear on a result."""

import numpy as np

from compoundrl.data.prices import Prices, counted, spoken

SLACK = 1e-3
"""Rounding may put a close this far outside its bar's range."""


def quality_notes(prices: Prices) -> tuple[str, ...]:
    """A sentence for each oddity."""
    checks = (_outside_range, _missing_opens, _interleaved, _long_gap)
    return tuple(note for check in checks if (note := check(prices)))


def _long_gap(prices: Prices) -> str:
    """One mistyped year stretches the span, from which the number of bars a year is taken."""
    if not prices.dated or len(prices) < 10:
        return ""
    stamps = prices.stamps.view(np.int64)
    # A gap over a quarter of the span holds one of its fifths, so no pass over all the bars is needed.
    bars = np.searchsorted(stamps, stamps[0] + (stamps[-1] - stamps[0]) // 5 * np.arange(1, 5)).clip(1, len(stamps) - 1)
    gaps = stamps[bars] - stamps[bars - 1]
    if gaps.max() < 0.25 * (stamps[-1] - stamps[0]):
        return ""
    before, after = prices.time[bars[gaps.argmax()] + np.array([-1, 0])]
    if (after - before).days < 300:
        return ""
    return (
        f"There is no price from {spoken(before)} to {spoken(after)}, and figures per year count that time. Check "
        "those dates, or choose a span with --start and --end."
    )


def _outside_range(prices: Prices) -> str:
    if prices.high is None or prices.low is None:
        return ""
    high, low, close = prices.high[:, 0], prices.low[:, 0], prices.close[:, 0]
    bars = np.flatnonzero((close > high) | (close < low))
    bars = bars[(close[bars] > high[bars] * (1 + SLACK)) | (close[bars] < low[bars] * (1 - SLACK))]
    if not len(bars):
        return ""
    return (
        f"The close lies outside the low and the high on {counted(len(bars), 'bar')}, the first at "
        f"{spoken(prices.time[bars[0]])}. Check those prices, and which column is which."
    )


def _interleaved(prices: Prices) -> str:
    """Rows of several assets, taken for one, leap to and fro between their levels, which is easy to trade."""
    levels = np.log(prices.close[:1000, 0])
    steps = np.abs(np.diff(levels))
    if len(steps) < 50 or steps.max() <= 0.1 or not np.quantile(steps, 0.75) > max(0.1, levels.std()):
        return ""
    return "The close leaps to and fro, as if the rows were of several assets. See --columns symbol=NAME."


def _missing_opens(prices: Prices) -> str:
    count = 0 if prices.open is None else np.count_nonzero(np.isnan(prices.open))
    return f"There is no open on {counted(int(count), 'bar')}, where orders fill at the close." if count else ""
