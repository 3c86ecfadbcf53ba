"""Python's floats in place of arrays: on one number at a time they are many times quicker than NumPy."""

import math
from array import array
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Floats:
    """The array namespace of floats."""

    log = math.log

    @staticmethod
    def maximum(first: float, second: float) -> float:
        """The larger one. The built-in `max` takes twice as long."""
        return first if first > second else second

    @staticmethod
    def clip(value: float, low: float, high: float) -> float:
        """The nearest value from `low` to `high`."""
        return low if value < low else high if value > high else value


class _Taken:
    """A table whose rows are gathered by `take`, in a quarter of the time that indexing needs."""

    def __init__(self, table: NDArray) -> None:
        self._table = table

    def __getitem__(self, rows: NDArray[np.intp]) -> NDArray:
        return self._table.take(rows, 0)


def rows_of(table: NDArray, many: bool, asset_axis: bool = False) -> Any:
    """`table` in the form that is quickest to index by `many` rows, or by one. One lone number is a float."""
    table = np.ascontiguousarray(table)
    if many:
        return _Taken(table) if asset_axis else table.ravel()
    return table if asset_axis and table.shape[1] > 1 else array("d", table.tobytes())
