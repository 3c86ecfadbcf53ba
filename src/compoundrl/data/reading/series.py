"""Files of numbers by time that are no prices: rates, features and funding."""

from typing import Any

import pandas as pd

from compoundrl.core.errors import require
from compoundrl.data.prices import stamps_of
from compoundrl.data.reading.options import ReadOptions
from compoundrl.data.reading.tables.load import load_sheet
from compoundrl.data.reading.tables.numbers import Numbers, is_numeric
from compoundrl.data.reading.tables.time_columns import is_counter
from compoundrl.data.reading.tables.timeline import read_timeline


def read_series(source: Any) -> pd.DataFrame:
    """The numeric columns of a file, a DataFrame or a Series, oldest first. Times with a zone are given in UTC."""
    options = ReadOptions()
    line = read_timeline(
        load_sheet(source.to_frame() if isinstance(source, pd.Series) else source, options), {}, options
    )
    sheet = line.sheet
    require(isinstance(line.time, pd.DatetimeIndex), f"{sheet.source} has no dates. Give it a column called time.")
    free = [
        i for i, each in enumerate(sheet.columns) if i not in line.columns and is_numeric(each) and not is_counter(each)
    ]
    require(free, f"{sheet.source} has no column of numbers beside its times. Give it one.")
    numbers = Numbers(sheet, free, None, grouped=False)
    columns = {sheet.columns[index].name or "value": numbers.read(index) for index in free}
    return pd.DataFrame(columns, stamps_of(line.time)).sort_index(kind="stable")
