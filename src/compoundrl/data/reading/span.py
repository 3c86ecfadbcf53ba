"""The span that `--start` and `--end` select."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.core.errors import InputError, require
from compoundrl.data.prices import spoken
from compoundrl.data.reading.options import ReadOptions


def in_span(time: pd.Index, options: ReadOptions, source: str) -> NDArray[np.bool_]:
    """Which of the times lie from the start to the end, both included. A span without any is refused."""
    keep = np.ones(len(time), bool)
    if options.start is not None:
        keep &= time >= _bound(options.start, "--start", time, options.timezone)
    if options.end is not None:
        keep &= time <= _bound(options.end, "--end", time, options.timezone)
    if len(keep) and not keep.any():
        raise InputError(
            f"{source} has 0 rows between --start and --end: it runs from {spoken(time.min())} to "
            f"{spoken(time.max())}. Choose a span within that."
        )
    return keep


def _bound(value: str, option: str, time: pd.Index, zone: str | None) -> pd.Timestamp | int:
    text = value.strip()
    if not isinstance(time, pd.DatetimeIndex):
        require(
            re.fullmatch(r"-?\d{1,18}", text),
            f"{option} is {text!r}, but the times are row numbers. Give one.",
        )
        return int(text)
    try:
        if re.fullmatch(r"\d{4}(-\d\d){0,2}|\d{8}", text):
            period = pd.Period(text)
            bound = period.start_time if option == "--start" else period.end_time
        else:
            bound = pd.to_datetime(text, format="ISO8601")
        if bound is not pd.NaT:
            return bound if time.tz and bound.tz else bound.tz_localize(time.tz and (zone or "UTC"))
    except (ValueError, KeyError):
        pass
    raise InputError(f"{option} is {text!r}, which is no time. Write it as 2020-01-31 or 2020-01-31T09:30.")
