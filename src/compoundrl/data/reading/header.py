"""Where a table begins among titles and comments, and what its columns are called."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, compress
from typing import NamedTuple, TypeAlias

import pandas as pd
import pyarrow as pa

from compoundrl.core.errors import InputError, require
from compoundrl.data.prices import counted
from compoundrl.data.reading.currencies import currency_of
from compoundrl.data.reading.options import ReadOptions
from compoundrl.data.reading.sheet import (
    Column,
    check_size,
    is_clock,
    is_date,
    is_missing,
    is_number,
    is_value,
    mostly,
    quoted,
)
from compoundrl.data.reading.vocabulary import MONTH_OF, field_likeness, folded, is_word, role_of

Cells: TypeAlias = Sequence[str]
SCANNED = 40
"""The columns that are searched for the times."""


class Header(NamedTuple):
    """The columns of a table, the row where its data begins, and the text above it."""

    first_row: int
    names: list[str]
    """All empty in a file without a header."""
    symbols: list[str]
    units: list[str]
    titles: str

    def columns(self, cells: Iterable[pa.ChunkedArray]) -> tuple[Column, ...]:
        """The `cells` of each column under its names."""
        return tuple(map(Column, self.names, cells, self.symbols, self.units))


def find_header(rows: Sequence[Cells], source: str, options: ReadOptions) -> Header:
    """The header among the first `rows` of a source."""
    check_size(source, 1, max(map(len, rows), default=0))
    skipped = min(options.skip_rows, len(rows))
    skipped += any(map(_only_numbers_columns, rows[skipped : skipped + 1]))
    first, names, symbols = _header(rows[skipped:], source)
    above = rows[: skipped + first]
    # A row of currencies that are not the names themselves gives each column's.
    units = next((row for row in above if mostly(currency_of, row[1:]) and {*row[1:]} - {*names, *symbols}), ())
    units = [_cell(units, index) for index in range(len(names))]
    return Header(len(above), names, symbols, units, " ".join(chain(*above[:-1])))


def _header(rows: Sequence[Cells], source: str) -> tuple[int, list[str], list[str]]:
    if rows[1:] and not _cell(rows[0], 0) and MONTH_OF.get(folded(_cell(rows[1], 0))) == 1:
        rows = [["month", *rows[0][1:]], *rows[1:]]  # the empty corner of a grid
    anchor, first = _first_data(rows, source)
    body = [row for row in rows[first:] if any(map(is_value, row))]
    width = Counter(map(len, body)).most_common(1)[0][0]
    half = min(width, SCANNED) / 2
    used = 0
    for row in (row for row in body if len(row) > used):
        used = max(used, len(row) - sum(map(is_missing, row)))
    above = [index for index in range(first) if _may_name(rows[index], used, anchor)]
    if not above:
        # A garbled first row of a file without a header is data to be refused, not a title.
        return next((i for i in range(first) if _has_numbers(rows[i], width, half)), first), [""] * width, [""] * width
    above = [index for index in above if sum(map(bool, rows[index])) <= width] or above
    if _is_stacked(rows[above[0] + 1 : first], anchor):
        rows = [*map(_unnumbered, rows[:first]), *rows[first:]]
    top = max(above, key=lambda index: (*_merit(rows[index], anchor), index))
    # Tickers such as PX and NAV may outnumber the fields in the row beside them.
    beside = [index for index in above if abs(index - top) == 1 and any(_symbols(rows[index], [rows[top]], anchor))]
    top = max([top, *beside], key=lambda index: field_likeness(_but(rows[index], anchor)))
    # Without dates to go by, one number makes a row data.
    least = half if is_date(_cell(rows[first], anchor)) else 1
    garbled = (i for i in range(top + 1, first) if _has_numbers(rows[i], width, least) and not is_word(rows[i][0]))
    first = next(garbled, first)
    names = _fitted([cell.strip() for cell in rows[top]], body, width, anchor, source)
    neighbours = [*rows[top + 1 : first], *reversed(rows[max(top - 2, 0) : top])]
    symbols = _symbols(names, neighbours, anchor)
    if anchor < len(names) and role_of(names[anchor])[0] != "time" and _is_stacked(rows[top + 1 : first], anchor):
        names[anchor] = "time"
    return first, names, symbols


def _cell(row: Cells, index: int) -> str:
    return row[index].strip() if index < len(row) else ""


def _only_numbers_columns(row: Cells) -> bool:
    """Whether `row` is 0, 1, 2, ..., which pandas writes above columns that have no names."""
    return len(row) > 2 and list(row) == [str(number) for number in range(len(row))]


def _numbers(row: Cells) -> int:
    return sum(map(is_number, row[:SCANNED]))


def _has_numbers(row: Cells, width: int, least: float) -> bool:
    return len(row) == width and _numbers(row) >= least


def _first_data(rows: Sequence[Cells], source: str) -> tuple[int, int]:
    """The column that shows best where data is, which is the dates if there are any, and its first row."""
    require(
        any(map(is_value, chain(*rows))),
        f"{source} has 0 rows of data. Give a table with a time and numbers on each row; if many lines of other text "
        "come before it, give --skip-rows.",
    )
    anchor, fits = _anchor(rows)
    if role_of(_cell(rows[0], 0))[0] == "month" and rows[1:] and fits is is_number:
        return anchor, 1  # the names of its columns may be years
    anchored = [index for index, row in enumerate(rows) if fits(_cell(row, anchor))]
    usual = sorted(_numbers(rows[index]) for index in anchored)[len(anchored) // 2]
    first = next(index for index in anchored if 2 * _numbers(rows[index]) >= usual)
    # Rows with few numbers are data too if they lead up to it: holidays, or assets that are not listed yet.
    for index in range(first - 1, -1, -1):
        if fits(_cell(rows[index], anchor)):
            first = index
        elif any(cell.strip() for cell in rows[index]):
            break
    return anchor, first


def _anchor(rows: Sequence[Cells]) -> tuple[int, Callable[[str], bool]]:
    def tally(test: Callable[[str], bool]) -> Counter[int]:
        return Counter(chain.from_iterable(compress(range(SCANNED), map(test, row)) for row in rows))

    dates, numbers = tally(is_date), tally(is_number)
    most = max((dates + numbers).values(), default=0)
    for counts, test in ((dates, is_date), (numbers, is_number)):
        if enough := [index for index, count in counts.items() if 2 * count >= most]:
            return min(enough), test
    return 0, lambda cell: True


def _may_name(row: Cells, used: int, anchor: int) -> bool:
    """Whether `row` could be the header: it names at least half of the `used` columns, which hold data."""
    filled = [cell.strip() for cell in row if cell.strip()]
    if not filled or (filled[0].startswith(("#", "`")) and not any(map(is_word, filled))):
        return False
    if len(filled) == 1 and len(row) < used:
        return used == 2 and is_word(filled[0])
    is_data = any(map(str.isdigit, _cell(row, anchor))) and _numbers(row) and not any(map(is_word, filled))
    return (2 * len(filled) >= used or sum(map(is_word, filled)) >= 2) and not is_data


def _merit(row: Cells, anchor: int) -> tuple[bool, int, bool, bool, int]:
    fields = sum(role_of(cell)[0] in ("close", "adj_close", "open", "bid", "position") for cell in _but(row, anchor))
    names, role = {cell.strip() for cell in _but(row, anchor)} - {""}, role_of(_cell(row, anchor))[0]
    # A long name may be spelled down several rows, of which the last is the fullest.
    return (
        role == "time" and len(names) > max(5, 0.5 * len(row)),
        fields,
        bool(names) and role in ("time", "symbol"),
        bool(names) and any(map(is_word, row)) and not _numbers(row),
        len(names),
    )


def _but(row: Cells, index: int) -> list[str]:
    return [*row[:index], *row[index + 1 :]]


def _is_stacked(below: Sequence[Cells], anchor: int) -> bool:
    """Whether a lower row of the header names the times, as in what pandas writes for two levels."""
    return any(role_of(_cell(row, anchor))[0] in ("time", "symbol") for row in below)


def _unnumbered(row: Cells) -> list[str]:
    """`row` without the .1, .2, ... that pandas puts after names that repeat."""
    names = set(row)
    return [stem if (stem := re.sub(r"\.\d+$", "", cell)) in names else cell for cell in row]


def _fitted(names: list[str], body: Sequence[Cells], width: int, anchor: int, source: str) -> list[str]:
    """`names`, one for each cell of a row."""
    while len(names) > width and not names[-1]:
        names.pop()
    usual = [row for row in body if len(row) == width]
    if len(names) >= width or not any(cell.strip() for row in usual for cell in row[len(names) :]):
        return names + [""] * (width - len(names))
    if len(names) == width - 1 and is_clock(_cell(usual[0], anchor + 1)):  # One name spans date and time of day.
        return [*names[: anchor + 1], "", *names[anchor + 1 :]]
    # R writes no name above the row names.
    dated = is_date(usual[0][anchor]) or re.fullmatch(r"(19|20)\d{4}(\d\d)?", usual[0][0])
    labels = [row[0].strip() for row in usual]
    numbered = labels == [str(number + 1) for number in range(len(labels))]
    if len(names) == width - 1 and (dated or numbered) and role_of(_cell(names, anchor))[0] != "time":
        return ["", *names]
    raise InputError(
        f"{source}: the header names {counted(len(names), 'column')}, but rows such as "
        f"{quoted(' | '.join(usual[0]))} have {width}. Name every column, and put numbers that hold the "
        "separator in quotes or give --separator."
    )


def _symbols(names: Cells, neighbours: Sequence[Cells], anchor: int) -> list[str]:
    """Each column's asset, if another row of the header gives it."""
    fields = [name for name in _but(names, anchor) if role_of(name)[0] in ("close", "adj_close", "bid")]
    repeats = len(set(fields)) < len(fields) and len(set(names)) <= 0.5 * len(names) + 1
    for row in neighbours:
        cells = [_cell(row, index) for index in range(len(names))]
        labelled = role_of(cells[anchor])[0] == "symbol" if anchor < len(cells) else False
        if labelled or cells[0].lower() in ("symbols", "tickers"):
            cells[anchor] = ""
        # A merged cell spans the empty ones to its right.
        spread = list(pd.Series([cell or None for cell in cells], dtype=object).ffill().fillna(""))
        pairs = [pair for pair in zip(names, spread, strict=True) if pair[0] in fields]
        distinct = len(set(pairs)) == len(pairs) and all(symbol for _, symbol in pairs)
        filled = all(cell for index, cell in enumerate(cells) if names[index] and index != anchor)
        if pairs and distinct and (repeats or (labelled and filled)):
            return spread
    return [""] * len(names)
