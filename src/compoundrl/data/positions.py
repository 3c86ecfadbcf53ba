"""Positions files: each decision stamped with the bar at whose close it was made."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from compoundrl.core.errors import require
from compoundrl.data.prices import Prices, Table, stamp


@dataclass(frozen=True)
class Orders:
    """Target positions on the bars of some prices."""

    positions: Table
    """(bars, assets), NaN where there is no order."""
    in_sample: int = 0
    """How many rows the source flags as bars that the policy was trained on."""


def read_positions(source: Any, prices: Prices) -> Orders:
    """The orders in a file, DataFrame, Series or array, on the bars of `prices`."""
    if isinstance(source, np.ndarray | list):
        return Orders(np.asarray(source, float).reshape(len(prices), -1))
    frame = pd.read_csv(source, float_precision="round_trip") if isinstance(source, str | Path) else source
    frame = frame.to_frame("position") if isinstance(frame, pd.Series) else frame
    frame = frame.set_index("time") if "time" in frame else frame
    rows = prices.time.get_indexer(pd.to_datetime(frame.index) if prices.dated else frame.index)
    require((rows >= 0).all(), "A time in the positions is not a bar of the prices.")
    names = ["position"] if "position" in frame else list(prices.symbols)
    positions = np.full(prices.close.shape, np.nan)
    positions[rows] = frame.reindex(columns=names).to_numpy(float)
    return Orders(positions, int(frame["in_sample"].sum()) if "in_sample" in frame else 0)


def positions_frame(prices: Prices, first_bar: int, positions: Table) -> pd.DataFrame:
    """`positions`, the first of them decided at `first_bar`, in the columns of a positions file."""
    names = ["position"] if len(prices.symbols) == 1 else list(prices.symbols)
    frame = pd.DataFrame(np.asarray(positions, np.float64).reshape(-1, len(names)), columns=names)
    frame.insert(0, "time", prices.time[first_bar : first_bar + len(frame)], allow_duplicates=True)
    return frame


def write_csv(frame: pd.DataFrame, target: Any) -> None:
    """Write `frame` with ISO 8601 times and floats that read back exactly."""
    frame.assign(time=frame["time"].map(stamp)).to_csv(target, index=False)
