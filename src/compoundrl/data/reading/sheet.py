"""A table as its source holds it, the limits on its size, and what its cells look like.

The loose tests of a cell only find the table. Strict parsers then read it.
"""

import re
import unicodedata
from bisect import bisect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Self, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from compoundrl.core.errors import InputError, require
from compoundrl.data.reading.vocabulary import MISSING, MONTH_OF, role_of

Pick: TypeAlias = NDArray[np.intp] | slice
"""Some rows."""
Place: TypeAlias = Callable[[int], str]
"""The file and line of a row."""
Notes: TypeAlias = tuple[str, ...]
MOST_COLUMNS = 20_000
MOST_CELLS = 500_000_000
SAMPLE = 200
"""The rows that show what kind of thing a column holds. Formats are decided from all of its rows."""
_WORD = r"[^\W\d_]{3,12}\.?"
_MONTH = "|".join(name for name in MONTH_OF if len(name) == 3)
_DATE = re.compile(
    rf"""(?:[^\W\d_]{{2,10}}\.?,?\ )?(?:
        \d{{1,4}}(?P<mark>[-/.])\ ?\d{{1,2}}(?P=mark)\ ?(?:\d{{4}}|\d\d?)(?!\d)
      | \d{{1,4}}(?:st|nd|rd|th|er|\.)?[-/ ]?(?:de\ )?{_WORD}[-/, ]*(?:de\ )?\d{{1,4}}
      | {_WORD}[-/ ]\d{{1,2}}(?:st|nd|rd|th)?[-/, ]+\d{{2,4}}
      | (?:{_WORD}[- ]|\d\d?[-/])(?:18|19|20)\d\d$ | (?i:{_MONTH})[-\ ]\d\d$
      | (?:18|19|20)\d\d(?:[-/:Mm]\d\d?$|[-\ ]?(?i:Q[1-4]|{_MONTH})$|\ ?[年년]|\d{{4}}[ T_-]+\d)
    )""",
    re.VERBOSE,
)
_NUMBER = re.compile(
    r"[-+−(]?(?:[A-Z]{0,2}[^\w\s#]|[A-Z]{3} |Rs\.? ?)? ?[-−]?\d[\d.,'’ ]*(?:[eE][-+]?\d+)? ?[^\d\s;|,:]{0,4}"
)
_PLAIN = re.compile(r"\d+\.?\d*")
"""As nearly every cell is, which spares it the slow tests."""
_CLOCK = re.compile(r"\d{1,2}(?::\d\d(?::\d\d(?:[.,:]\d+)?)?(?: ?[ap]\.?m\.?)?|[- ]?[ap]m)(?: ?[-+a-z].*)?", re.I)


@dataclass(frozen=True, eq=False)
class Column:
    """One column: text, numbers or times."""

    name: str
    cells: pa.ChunkedArray
    symbol: str = ""
    """The asset that a second row of the header gives it."""
    unit: str = ""
    """The currency that another row gives it."""

    @property
    def is_text(self) -> bool:
        """Whether the cells are still to be parsed."""
        return bool(pa.types.is_string(self.cells.type) or pa.types.is_large_string(self.cells.type))

    @property
    def text(self) -> pa.Array:
        """The cells as text, without the spaces and the apostrophe that spreadsheets put round it."""
        return pc.utf8_trim(self.cells.cast(pa.string()).fill_null(""), " \t'\0\xa0").combine_chunks()

    @cached_property
    def sample(self) -> list[str]:
        """Some cells that are not empty, from the top and from all over, as text."""
        rows = np.r_[: min(len(self.cells), SAMPLE // 4), : len(self.cells) : len(self.cells) // SAMPLE + 1]
        cells = (self.cells[int(row)].as_py() for row in np.unique(rows))
        return [text for cell in cells if cell is not None and (text := str(cell).strip())]


@dataclass(frozen=True, kw_only=True)
class Sheet:
    """Columns of equal length, and where each row came from."""

    source: str
    """The file's name, for messages."""
    columns: tuple[Column, ...]
    place: Place
    short: NDArray[np.bool_] | None = None
    """The rows that had fewer cells than the header, if any had."""
    decimal: str | None = None
    """The decimal mark, point or comma, of the columns that were parsed as the text was read."""
    continental: bool = False
    """Whether the file looks to come from where 1.234 means 1234."""
    titles: str = ""
    """The text above the header."""
    guessed: bool = False
    """Whether the text was decoded from an old encoding that nobody named."""
    notes: Notes = ()

    @classmethod
    def of(cls, source: str, texts: Iterable[tuple[str, Sequence[str]]], places: Sequence[str], **known: Any) -> Self:
        """From the name and the text of each column, and the place of each row."""
        columns = tuple(Column(name.strip(), pa.chunked_array([cells], pa.string())) for name, cells in texts)
        return cls(source=source, columns=columns, place=places.__getitem__, **known)

    def __len__(self) -> int:
        return len(self.columns[0].cells)

    @cached_property
    def has_header(self) -> bool:
        """Whether any column has a name."""
        return any(column.name for column in self.columns)

    def noted(self, *notes: str) -> Self:
        """The same sheet with more notes."""
        return replace(self, notes=self.notes + notes)

    def taken(self, rows: NDArray[np.intp]) -> Self:
        """The same sheet with only these rows."""
        columns = tuple(replace(column, cells=column.cells.take(rows)) for column in self.columns)
        short = None if self.short is None else self.short[rows]
        return replace(self, columns=columns, place=picked(self.place, rows), short=short)

    def named(self, role: str) -> list[int]:
        """The columns that are named for `role`, the best first."""
        found = [index for index, column in enumerate(self.columns) if role_of(column.name)[0] == role]
        return sorted(found, key=lambda index: role_of(self.columns[index].name)[1])

    def title(self, column: int) -> str:
        """A column as a message names it."""
        named = self.columns[column]
        return quoted(f"{named.name} {named.symbol}".strip()) if named.name else str(column + 1)

    def refusal(self, row: int, column: int, complaint: str) -> InputError:
        """The error for one cell: its place and value, then `complaint`."""
        value = self.columns[column].cells[int(row)].as_py()
        shown = quoted("" if value is None else value)
        return InputError(f"{self.place(int(row))}, column {self.title(column)}: {shown} {complaint}{garbled(shown)}")


def picked(place: Place, rows: Pick) -> Place:
    """The places of some `rows`, of which a slice is all."""
    return place if isinstance(rows, slice) else lambda row: place(int(rows[row]))


def in_turn(places: Sequence[Place], lengths: Sequence[int]) -> Place:
    """The places of the rows of tables that are put end to end."""
    starts = np.cumsum([0, *lengths])
    return lambda row: places[part := bisect(starts, row) - 1](int(row - starts[part]))


def quoted(value: object) -> str:
    """A value from a file, short enough for a message."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def garbled(text: str) -> str:
    """What to add to a message that shows `text`, whose letters a wrong encoding would have changed."""
    return "" if text.isascii() else " If the letters look wrong, give --encoding, such as cp1252 or gbk."


def listed(names: list[str], most: int = 12) -> str:
    """Some names, and the count of the rest. A long one keeps its end, which tells paths apart."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(name if len(name) <= 40 else f"{name[:12]}...{name[-25:]}" for name in names[:most]) + rest


def check_size(source: str, rows: int, columns: int) -> None:
    """Refuse a table that is too large to hold."""
    require(
        columns <= MOST_COLUMNS,
        f"{source} has {columns:,} columns, and the limit is {MOST_COLUMNS:,}. Export fewer assets.",
    )
    require(
        rows * columns <= MOST_CELLS,
        f"{source} has {rows * columns:,} cells, and the limit is {MOST_CELLS:,}. Export a shorter span.",
    )


def _tidy(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell[:80]).strip().lstrip("'")


def is_missing(cell: str) -> bool:
    """Whether the cell is empty, or says that it is."""
    return cell.strip().lower() in MISSING


@lru_cache(maxsize=4096)
def is_date(cell: str) -> bool:
    """Whether the cell begins with something like a date that is not a plain number."""
    return not _PLAIN.fullmatch(cell) and bool(_DATE.match(_tidy(cell)))


def is_clock(cell: str) -> bool:
    """Whether the cell is a time of day."""
    return bool(_CLOCK.fullmatch(_tidy(cell)))


@lru_cache(maxsize=4096)
def is_number(cell: str) -> bool:
    """Whether the cell is something like a number, in any locale."""
    return bool(_PLAIN.fullmatch(cell) or (not is_date(cell) and _NUMBER.fullmatch(_tidy(cell))))


def is_value(cell: str) -> bool:
    """Whether the cell is something like a number or a date."""
    return is_number(cell) or is_date(cell)


def mostly(test: Callable[[str], object], cells: Sequence[str]) -> bool:
    """Whether `test` holds for at least half of the cells that have a value, and for some."""
    filled = [cell for cell in cells if not is_missing(cell)]
    return bool(filled) and 2 * sum(bool(test(cell)) for cell in filled) >= len(filled)
