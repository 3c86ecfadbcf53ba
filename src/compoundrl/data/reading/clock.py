"""What time stamps show about their bars: how long they last, and when the next one comes."""

from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Stamps: TypeAlias = NDArray[np.datetime64]
SECOND, DAY = np.timedelta64(1, "s"), np.timedelta64(1, "D")


def bar_length(stamps: Stamps) -> np.timedelta64:
    """The usual gap between rows that follow on. Ticks have none, so theirs is the resolution of their stamps."""
    gaps = np.diff(stamps[-100_000:])
    gaps = gaps[gaps > np.timedelta64(0, "s")]
    if not len(gaps):
        return np.timedelta64(0, "s")
    usual = np.quantile(gaps.view(np.int64), 0.1, method="lower").astype(gaps.dtype)
    if usual >= 20 * DAY or np.mean(gaps == usual) >= 0.25:
        return usual
    return np.gcd.reduce(gaps.view(np.int64)).astype(gaps.dtype)


def next_row(stamps: Stamps) -> np.datetime64:
    """The earliest time at which another row is to be expected, by the sessions and weekdays of the latest rows."""
    last, length = stamps[-1], bar_length(stamps)
    if length >= 20 * DAY:
        return (last.astype("datetime64[M]") + round(length / DAY / 30.4)).astype(last.dtype)
    recent = pd.DatetimeIndex(stamps[np.searchsorted(stamps, last - 35 * DAY) :])
    today = recent[-1].normalize()
    # Fridays may close early, so the same weekday tells best. Its two latest sessions allow for a half day.
    earlier = recent[recent < today]
    alike = earlier[earlier.day_of_week == today.day_of_week]
    sessions = pd.Series(alike if len(alike) > 1 else earlier)
    closes = sessions.groupby(sessions.dt.normalize()).max()[-2:]
    if length < DAY and not last - today >= (closes - closes.index).max():
        return last + length
    open_days = [day in recent.day_of_week or day < 5 or len(earlier) < 5 for day in range(7)]
    following = np.busday_offset(last.astype("datetime64[D]") + 1, 0, "forward", weekmask=open_days)
    return max(following, last + length)
