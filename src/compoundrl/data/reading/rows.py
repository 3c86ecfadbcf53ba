"""One asset's numbers, between the sheet that they came from and the bars that they become."""

from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.data.reading.roles import Asset
from compoundrl.data.reading.tables.sheet import Sheet

Series: TypeAlias = dict[str, NDArray[np.float64]]


@dataclass(frozen=True)
class Rows:
    """One asset's numbers as its source has them."""

    sheet: Sheet
    asset: Asset
    rows: NDArray[np.intp] | None
    """Their rows in the sheet; None for all."""
    time: pd.Index
    fields: Series
    own: Series
    wanted: list[str]
    """The user's columns that a study will use."""
    vendor: Series

    def row(self, index: int) -> int:
        """The sheet's row for an index into these arrays."""
        return int(index if self.rows is None else self.rows[index])

    def without(self, *roles: str) -> Self:
        """The same rows, lacking some fields."""
        return replace(self, fields={role: values for role, values in self.fields.items() if role not in roles})
