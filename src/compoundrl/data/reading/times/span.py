"""The span that `--start` and `--end` select."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.core.errors import InputError, require
from compoundrl.data.reading.options import ReadOptions
from compoundrl.data.reading.times.zones import zone_called


def in_span(time: pd.Index, options: ReadOptions) -> NDArray[np.bool_]:
    """Which of the times lie from the start to the end, both included."""
    keep = np.ones(len(time), bool)
    if options.start is not None:
        keep &= time >= _bound(options.start, "--start", time, options.zone)
    if options.end is not None:
        keep &= time <= _bound(options.end, "--end", time, options.zone)
    return keep


def _bound(value: str, option: str, time: pd.Index, zone: str) -> pd.Timestamp | int:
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
            return bound if time.tz and bound.tz else bound.tz_localize(time.tz and zone_called(zone or "UTC"))
    except (ValueError, KeyError):
        pass
    raise InputError(f"{option} is {text!r}, which is no time. Write it as 2020-01-31 or 2020-01-31T09:30.")
