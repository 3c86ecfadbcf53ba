"""Price files and DataFrames to `Prices`."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from compoundrl.core.errors import require
from compoundrl.data.options import ReadOptions
from compoundrl.data.prices import FIELDS, Prices


def read_prices(source: Any, *, features: Sequence[str] = (), **options: Any) -> Prices:
    """The prices in `source`. The keywords are the fields of `ReadOptions`."""
    chosen = ReadOptions(**options)
    if isinstance(source, list | tuple) and len(source) == 1:
        source = source[0]
    if isinstance(source, Prices):
        return source
    if isinstance(source, list | tuple | Mapping):
        parts = source if isinstance(source, Mapping) else {Path(s).name.split(".")[0]: s for s in source}
        frames = {symbol: read_prices(part).to_frame() for symbol, part in parts.items()}
        source = pd.concat(frames, axis=1, sort=True).swaplevel(axis=1)
    stem = "asset"
    if isinstance(source, str | Path):
        stem = Path(source).name.split(".")[0]
        source = pd.read_csv(sys.stdin if str(source) == "-" else source, float_precision="round_trip")
    frame = pd.DataFrame(source)
    for name in frame.columns:
        if str(name).lower() in ("time", "date", "timestamp"):
            frame = frame.set_index(name)
    time = frame.index if frame.index.dtype.kind in "iM" else pd.to_datetime(frame.index)
    if isinstance(frame.columns, pd.MultiIndex):
        symbols = tuple(frame.columns.unique(1))
        tables = {name: frame[name][list(symbols)].to_numpy(float) for name in frame.columns.unique(0)}
    elif "close" in map(str.lower, map(str, frame.columns)):
        symbols, tables = (stem,), {str(name): frame[[name]].to_numpy(float) for name in frame.columns}
    else:
        frame = frame[list(chosen.symbols)] if chosen.symbols else frame
        symbols, tables = tuple(map(str, frame.columns)), {"close": frame.to_numpy(float)}
    fields: dict[str, Any] = {name.lower(): table for name, table in tables.items() if name.lower() in FIELDS}
    require(
        not np.any(fields["close"] <= 0), "A price is at or below zero. Choose a span with --start and --end."
    )
    own = {name: table for name, table in tables.items() if name.lower() not in FIELDS}
    return Prices(time=time, symbols=symbols, columns=own, named=len(symbols) > 1, **fields)
