"""One asset's numbers, between the sheet that they came from and the bars that they become."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.core.errors import InputError, require
from compoundrl.data.prices import spoken, stamps_of

Series: TypeAlias = dict[str, NDArray[np.float64]]
CLOSES = ("adj_close", "close", "bid", "ask", "returns")
"""The roles that give a row a price."""


@dataclass(frozen=True)
class Rows:
    """One asset's numbers as its source has them."""

    time: pd.Index
    values: Series
    """By role."""
    own: Series
    """The other columns, by name."""
    wanted: Sequence[str]
    """Those of them that a study will use."""
    titles: dict[str, str]
    """The source's column for each role."""
    place: Callable[[int], str]
    """The file and line of a row."""
    notes: tuple[str, ...] = ()
    counts: dict[str, int] = field(default_factory=dict)
    beside_others: bool = False
    """Whether other assets share the rows, so that an empty cell is no fault."""

    def taken(self, rows: NDArray[np.intp]) -> Self:
        """Some of the rows."""
        values, own = ({name: each[rows] for name, each in series.items()} for series in (self.values, self.own))
        return replace(self, time=self.time[rows], values=values, own=own, place=lambda row: self.place(rows[row]))

    def noted(self, note: str, **counts: int) -> Self:
        """The same rows with one more note."""
        return replace(self, notes=(*self.notes, note), counts=self.counts | counts)

    def refusal(self, row: int, role: str, complaint: str) -> InputError:
        """The error for one value: its place and time, then `complaint`."""
        value = f"{self.values[role][row]:.10g} at {spoken(self.time[row])}".replace("nan", "the cell")
        return InputError(f"{self.place(row)}, column {self.titles[role]}: {value} {complaint}")

    def series(self, *roles: str) -> pd.Series:
        """The positive values of the first of `roles` that there is, in order and one for each time."""
        values = pd.Series(
            next((self.values[role] for role in roles if role in self.values), np.nan), stamps_of(self.time)
        )
        return values[values > 0].groupby(level=0).last()


def end_to_end(parts: Sequence[Rows]) -> Rows:
    """The rows of all `parts`. Where one lacks a column, that is empty."""
    for part in parts:
        require(
            part.values.keys() & {"adj_close", "returns"} == parts[0].values.keys() & {"adj_close", "returns"},
            f"Of {parts[0].place(0)} and {part.place(0)}, only one has adjusted closes or returns, so they cannot be "
            "one series. Give --columns adj_close=none, or export both alike.",
        )
    parts = [part.taken(np.arange(len(part.time))[::-1]) if part.time[0] > part.time[-1] else part for part in parts]
    starts = np.cumsum([0, *(len(part.time) for part in parts)])

    def chained(series: list[Series]) -> Series:
        blanks = [np.full(len(part.time), np.nan) for part in parts]
        names = dict.fromkeys(name for each in series for name in each)
        return {name: np.concatenate(list(map(dict.get, series, [name] * len(parts), blanks))) for name in names}

    def place(row: int) -> str:
        part = int(np.searchsorted(starts, row, "right")) - 1
        return parts[part].place(row - starts[part])

    return replace(
        parts[0],
        time=parts[0].time.append([part.time for part in parts[1:]]),
        values=chained([part.values for part in parts]),
        own=chained([part.own for part in parts]),
        titles={role: title for part in parts for role, title in part.titles.items()},
        place=place,
        notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
    )
