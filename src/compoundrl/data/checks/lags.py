"""Assets whose returns agree at a lag, because their files keep different clocks."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.data.checks.foresight import is_beyond
from compoundrl.data.checks.leaks import ASYNCHRONOUS
from compoundrl.data.checks.series import SAMPLE, Indices, windows
from compoundrl.data.prices import Prices, Table, counted, spoken

WINDOW = 256
"""Bars that are also judged alone, since summer time can put two clocks apart for only some weeks."""
CEILING, WINDOW_CEILING = 0.4, 0.6
SURE = 4.5
"""Standard errors, of which signs need half as many again."""
LEADERS = 16
"""Each asset is compared with this many others at most. A wrong clock shows against any related one."""
HOUR, DAY = 3600, 86_400


@np.errstate(all="ignore")
def lag(prices: Prices) -> str:
    """Which asset repeats another's returns some bars later, or nothing."""
    assets = len(prices.symbols)
    if assets < 2 or len(prices) < 50:
        return ""
    at = windows(len(prices) - 1, WINDOW, max(4 * WINDOW, 4 * SAMPLE // assets)) + 1
    some = np.unique(np.linspace(0, assets - 1, LEADERS).astype(int))
    close = latest = prices.close
    if not (fillable := prices.fillable).all():
        close = np.where(fillable, close, np.nan)
        latest = pd.DataFrame(close).ffill().to_numpy()
    own = _signs(close, latest, at)
    together = np.abs(_correlations(own[..., some], own)[0])
    for rows, offset, ceiling in _offsets(prices, at):
        later = _signs(close, latest, rows)
        for leads in (True, False) if assets > LEADERS else (True,):
            found, counts = _correlations(own[..., some], later) if leads else _correlations(later[..., some], own)
            ceilings = np.r_[ceiling, np.full(len(at), max(ceiling, WINDOW_CEILING))][:, None, None]
            if not (suspect := np.abs(found) > np.maximum(ceilings, together + 0.2)).any():
                continue
            if (beyond := suspect & is_beyond(np.abs(found), counts, ceilings, SURE)).any():
                place = span, one, other = np.unravel_index(beyond.argmax(), beyond.shape)
                first, second = (prices.symbols[asset] for asset in (some[one], other)[:: 1 if leads else -1])
                when = " from {} to {}".format(*map(spoken, prices.time[at[span - 1, [0, -1]]])) if span else ""
                return (
                    f"{second} repeats the returns of {first} {offset} later{when} (a correlation of "
                    f"{found[place]:.2f}, against {together[place]:.2f} at the same time), so their clocks differ and "
                    "the one foretells the other. Give a file its own zone with --timezone FILE=ZONE, or --stamps "
                    "FILE=end if it stamps the ends of its bars. --trust lag trades them as they are."
                )
    return ""


def _offsets(prices: Prices, at: Indices) -> Iterator[tuple[Indices, str, float]]:
    """For each offset that clocks can have: the rows so long after `at`, 0 for none; its name; and its ceiling."""
    seconds = prices.bar_seconds or DAY
    if seconds > 0.9 * DAY:
        for bars in range(1, 6):
            # An exchange that closes earlier shows today's news in tomorrow's close.
            ceiling = ASYNCHRONOUS if bars == 1 and seconds < 2 * DAY else CEILING
            yield np.where(at + bars < len(prices), at + bars, 0), counted(bars, "bar"), ceiling
        return
    stamps, zones = prices.stamps, np.arange(0, 26.5 * HOUR, HOUR / 2)
    length = np.median(np.diff(stamps[prices.fillable[:, 0]][:SAMPLE])) / np.timedelta64(1, "s")  # Bars may interleave
    for offset in np.unique(zones[:, None] + [-seconds, 0, seconds, 2 * seconds]):
        wanted = stamps[at] + np.timedelta64(round(1000 * offset), "ms")
        rows = stamps.searchsorted(wanted.astype(stamps.dtype)).clip(max=len(stamps) - 1)
        if offset > 0 and (exists := stamps[rows] == wanted).mean() > 0.05:
            yield rows * exists, _spoken(offset), CEILING if offset >= length else ASYNCHRONOUS


def _spoken(seconds: float) -> str:
    parts = pd.Timedelta(seconds=seconds).components
    counts = {"hour": 24 * parts.days + parts.hours, "minute": parts.minutes, "second": seconds % 60}
    return " and ".join(counted(count, unit) for unit, count in counts.items() if count)


def _signs(close: Table, latest: Table, rows: Indices) -> NDArray[np.float32]:
    """(windows, bars, assets): 1 where the bar on each of `rows` rose, −1 where it fell, else 0."""
    after, before = close[rows], latest[np.maximum(rows - 1, 0)]
    return np.subtract(after > before, after < before, dtype=np.float32)


def _correlations(one: NDArray, other: NDArray) -> tuple[Table, Table]:
    """(1 + windows, assets of one, assets of other): over all windows and then in each; and on how many bars.

    Signs are quick, and blind to outliers and to changes of volatility. The sine makes theirs that of normal returns.
    """
    each = (left.transpose(0, 2, 1) @ right for left, right in ((one, other), (np.abs(one), np.abs(other))))
    agreeing, counts = (np.concatenate([sums.sum(axis=0, keepdims=True), sums]) for sums in each)
    return np.sin(np.float32(np.pi / 2) * agreeing / np.maximum(counts, 1)), counts
