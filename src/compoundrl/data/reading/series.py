"""Tables that hold no prices, such as rates, features, holdings and fills, as DataFrames."""

from typing import Any

import numpy as np
import pandas as pd

from compoundrl.core.errors import require
from compoundrl.data.reading.options import ReadOptions
from compoundrl.data.reading.tables.load import load_sheet
from compoundrl.data.reading.tables.numbers import Numbers, is_numeric
from compoundrl.data.reading.tables.time_columns import is_counter
from compoundrl.data.reading.tables.timeline import Timeline, read_timeline
from compoundrl.data.reading.vocabulary import role_of


def read_table(source: Any, *, timed: bool = False, options: ReadOptions | None = None) -> pd.DataFrame:
    """The columns of a file or a DataFrame, in any form that prices may have, and by time if it is `timed`.

    Columns of numbers are floats, with NaN for an empty cell. Symbols and all other columns are text.
    """
    options = options or ReadOptions()
    sheet = load_sheet(source.to_frame() if isinstance(source, pd.Series) else source, options)
    line = read_timeline(sheet, {} if timed else {"time": None}, options)
    require(not timed or line.time.dtype.kind == "M", f"{sheet.source} has no dates. Give it a column called time.")
    return pd.DataFrame(_columns(line, options), line.time)


def _columns(line: Timeline, options: ReadOptions) -> dict[str, np.ndarray]:
    free = {i: each for i, each in enumerate(line.sheet.columns) if i not in line.columns}
    numeric = [i for i, each in free.items() if is_numeric(each) and role_of(each.name)[0] != "symbol"]
    numbers = Numbers(line.sheet, numeric, options.decimal)
    return {
        each.name or f"column{i + 1}": numbers.read(i) if i in numeric else each.text.to_numpy(False)
        for i, each in free.items()
        if not is_counter(each)
    }


def read_series(source: Any) -> pd.DataFrame:
    """The columns of numbers in `read_table`, oldest first. Times with a zone are given in UTC, without it."""
    frame = read_table(source, timed=True).select_dtypes(float)
    require(frame.shape[1], f"{source} has no column of numbers beside its times. Give it one.")
    return frame.tz_localize(None).sort_index(kind="stable")
