"""Assets whose returns agree at a lag, because their files keep different clocks."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.data.checks.leaks import foretold, is_beyond
from compoundrl.data.checks.series import SAMPLE, WINDOW, Bars, windows
from compoundrl.data.prices import Indices, Prices, Table, counted, spoken

LEAST = 100
CEILING, WINDOW_CEILING = 0.4, 0.6
"""Each window is also judged alone, since summer time can put two clocks apart for only some weeks."""
OVERLAPPING, FROM_THE_OPEN = 0.75, 0.5
"""Tokyo's close shows New York's last move a day later, but most of it is over when Tokyo opens."""
SURE = 4.5
"""Standard errors, of which signs need half as many again."""
LEADERS = 16
"""Each asset is compared with this many others at most. A wrong clock shows against any related one."""
HOUR, DAY = 3600, 86_400


class Offset(NamedTuple):
    """By how much two clocks may differ."""

    size: int | pd.Timedelta
    """In bars, or in time."""
    rows: Indices
    """The rows that lie so long after those of the sample; 0 for none."""
    ceiling: float = CEILING
    from_the_open: bool = False


@np.errstate(all="ignore")
def lag(prices: Prices) -> str:
    """Which asset repeats another's returns some bars later, or nothing."""
    assets = len(prices.symbols)
    if assets < 2 or len(prices) < LEAST:
        return ""
    at = windows(len(prices) - 1, max(4 * WINDOW, 4 * SAMPLE // assets)) + 1
    some = np.unique(np.linspace(0, assets - 1, LEADERS).astype(int))
    close = latest = prices.close
    if not (fillable := prices.fillable).all():
        close = np.where(fillable, close, np.nan)
        latest = pd.DataFrame(close).ffill().to_numpy()
    own = _signs(close[at], latest[at - 1])
    together = np.abs(_correlations(own[..., some], own)[0])
    for offset, rows, ceiling, from_the_open in _offsets(prices, at):
        before = prices.open[rows] if from_the_open and prices.open is not None else latest[rows - 1]
        later = _signs(close[rows], before) * (rows > 0)[..., None]
        ceilings = np.r_[ceiling, np.full(len(at), max(ceiling, WINDOW_CEILING))][:, None, None]
        for leads in (True, False) if assets > LEADERS else (True,):
            found, counts = _correlations(own[..., some], later) if leads else _correlations(later[..., some], own)
            suspect = (np.abs(found) > np.maximum(ceilings, together + 0.2)) & (counts >= LEAST)
            if suspect.any() and (beyond := suspect & is_beyond(np.abs(found), counts, ceilings, SURE)).any():
                place = span, one, other = np.unravel_index(beyond.argmax(), beyond.shape)
                first, second = (prices.symbols[asset] for asset in (some[one], other)[:: 1 if leads else -1])
                when = " from {} to {}".format(*map(spoken, prices.time[at[span - 1, [0, -1]]])) if span else ""
                return (
                    f"{second} repeats the returns of {first} {_spoken(offset)} later{when} (a correlation of "
                    f"{found[place]:.2f}, against {together[place]:.2f} at the same time), so their clocks differ and "
                    f"the one foretells the other. {_remedy(first, second, offset)}"
                )
    return ""


@np.errstate(all="ignore")
def early_stamps(prices: Prices) -> str:
    """Which asset has a week's or a month's last price on its first day, beside daily ones, or nothing."""
    fillable = prices.fillable
    if fillable.all():
        return ""
    span = len(prices) - fillable.argmax(axis=0) - fillable[::-1].argmax(axis=0)
    sparse = fillable.sum(axis=0) < 0.4 * span
    # A share that was long suspended has few prices too, but those follow each other.
    apart = (fillable[1:] & fillable[:-1]).sum(axis=0) < fillable.sum(axis=0) / 2
    for asset in np.flatnonzero(sparse & apart)[:LEADERS]:
        known = pd.Series(prices.close[:, asset]).ffill().to_numpy()
        for bars in islice(Bars.each(prices, ~sparse), LEADERS // 4):
            if finding := foretold(bars, known):
                return (
                    f"{prices.symbols[asset]} has prices before they were known: it foretells {finding}. Stamp each "
                    "with the time at which it was traded, or give --trust lag to trade them as they are."
                )
    return ""


def _offsets(prices: Prices, at: Indices) -> Iterator[Offset]:
    seconds = prices.bar_seconds or DAY
    if seconds > 0.9 * DAY:
        for bars in range(1, 6):
            rows, overlaps = (at + bars) * (at + bars < len(prices)), bars == 1 and seconds < 2 * DAY
            yield Offset(bars, rows, OVERLAPPING if overlaps else CEILING)
            if overlaps and prices.open is not None:
                yield Offset(bars, rows, FROM_THE_OPEN, from_the_open=True)
        return
    stamps, offsets = prices.stamps, np.r_[seconds, 2 * seconds, HOUR * np.arange(1, 15)]
    if len(prices.symbols) <= LEADERS:  # Half-hour zones too, and a zone together with stamps at the end
        offsets = np.arange(0, 26.5 * HOUR, HOUR / 2)[:, None] + [-seconds, 0, seconds, 2 * seconds]
    length = np.median(np.diff(stamps[prices.fillable[:, 0]][:SAMPLE])) / np.timedelta64(1, "s")  # Bars may interleave
    for offset in np.unique(offsets):
        wanted = stamps[at] + np.timedelta64(round(1000 * offset), "ms")
        rows = stamps.searchsorted(wanted.astype(stamps.dtype)).clip(max=len(stamps) - 1)
        if offset > 0 and (exists := stamps[rows] == wanted).mean() > 0.05:
            yield Offset(pd.Timedelta(seconds=offset), rows * exists, CEILING if offset >= length else OVERLAPPING)


def _spoken(offset: int | pd.Timedelta) -> str:
    if isinstance(offset, int):
        return counted(offset, "bar")
    parts = offset.components
    counts = {"hour": 24 * parts.days + parts.hours, "minute": parts.minutes, "second": parts.seconds}
    return " and ".join(counted(count, unit) for unit, count in counts.items() if count) or str(offset)


def _remedy(first: str, second: str, offset: int | pd.Timedelta) -> str:
    minutes = 0 if isinstance(offset, int) else round(offset.total_seconds() / 900) * 15
    zone = f"-{minutes // 60:02}:{minutes % 60:02}" if 0 < minutes <= 12 * 60 else "ZONE"
    return (
        f"Correct the times, or give each file its zone, as in --timezone UTC,{first}={zone}, or --stamps "
        f"{second}=end if that file stamps the ends of its bars. --trust lag trades them as they are."
    )


def _signs(after: Table, before: Table) -> NDArray[np.float32]:
    """1 where the price rose, −1 where it fell, and 0 where it stayed or is blank."""
    return np.subtract(after > before, after < before, dtype=np.float32)


def _correlations(one: NDArray, other: NDArray) -> tuple[Table, Table]:
    """(1 + windows, assets of one, assets of other): over all windows and then in each; and on how many bars.

    Signs are quick, and blind to outliers and to changes of volatility. The sine makes theirs that of normal returns.
    """
    each = (left.transpose(0, 2, 1) @ right for left, right in ((one, other), (np.abs(one), np.abs(other))))
    agreeing, counts = (np.concatenate([sums.sum(axis=0, keepdims=True), sums]) for sums in each)
    return np.sin(np.float32(np.pi / 2) * agreeing / np.maximum(counts, 1)), counts
