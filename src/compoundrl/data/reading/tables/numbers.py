"""Columns of text as numbers, in whatever locale they were written."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from compoundrl.core.errors import InputError
from compoundrl.data.reading.tables.cells import is_missing, is_number, mostly
from compoundrl.data.reading.tables.sheet import Column, Pick, Sheet
from compoundrl.data.reading.vocabulary import CURRENCIES, MISSING, POWERS

Parsed: TypeAlias = tuple[NDArray[np.float64], NDArray[np.bool_] | None]
EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
"""The one form that is a number with either decimal mark."""
MARKS = {"point": (".", ","), "comma": (",", ".")}
CURRENCY = "(?:" + "|".join(CURRENCIES.split()) + ")"
REWRITES = (
    (r"^'|^=?\"|\"$", ""),
    (r"^[−–]", "-"),
    (r"^\((.+)\)$|^(.*\d)-$", r"-\1\2"),
    (rf"^([-+]?){CURRENCY} ?|(\d) ?{CURRENCY}$", r"\1\2"),
)
TRUTHS = dict.fromkeys(("true", "yes", "wahr", "vrai"), "1") | dict.fromkeys(("false", "no", "falsch", "faux"), "0")


def shows_mark(cells: Iterable[str], mark: str) -> bool:
    """Whether all of `cells` are plain numbers or empty, and some can only have this decimal `mark`."""
    sign = MARKS[mark][0]
    plain = rf"[-+]?(?:\d+[{sign}]?\d*|[{sign}]\d+)(?:[eE][-+]?\d{{1,4}})?"
    filled = [cell for cell in cells if cell not in ("", "null")]
    decides = any(sign in cell and not re.match(EITHER, cell) for cell in filled)
    return decides and all(re.fullmatch(plain, cell, re.ASCII) for cell in filled)


def is_numeric(column: Column) -> bool:
    """Whether the column is mostly numbers."""
    if not column.is_text:
        return not pa.types.is_timestamp(column.cells.type)
    return mostly(lambda cell: is_number(cell) or cell.lower() in TRUTHS, _telling(column))


def is_empty(column: Column) -> bool:
    """Whether a column of text has no value at all."""
    return column.is_text and not _telling(column)


def _telling(column: Column) -> list[str]:
    """Some of the cells that have a value, however few there are."""
    cells = [cell for cell in column.sample if not is_missing(cell)]
    return cells or column.cells.filter(pc.invert(_missing(column.cells)))[:50].to_pylist()


def _missing(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), pa.array(MISSING, cells.type))


def normalised(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text without outer spaces, and with plain digits and spaces for full-width and unbreakable ones."""
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        cells = pc.utf8_normalize(cells, "NFKC")
    return pc.utf8_trim_whitespace(cells)


def _floats(cells: pa.ChunkedArray) -> NDArray[np.float64]:
    return np.asarray(cells.cast(pa.float64(), safe=False).to_numpy(), np.float64)


def _as_digits(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column that is true or false throughout as 1 and 0, and any other as it is."""
    found = pc.index_in(pc.utf8_lower(cells), pa.array(TRUTHS, cells.type))
    return pa.array(TRUTHS.values(), cells.type).take(found) if found.null_count == cells.null_count else cells


class _Text:
    """One column of text, cleared of all but digits and marks."""

    def __init__(self, cells: pa.ChunkedArray) -> None:
        cells = normalised(cells)
        cells = pc.if_else(_missing(cells), pa.scalar(None, cells.type), cells)
        self.power: NDArray[np.int64] | None = None
        if pc.any(pc.match_substring_regex(cells, r"[^-\d., ]|-$")).as_py():
            cells = _as_digits(cells)
            for pattern, replacement in REWRITES:
                cells = pc.replace_substring_regex(cells, pattern, replacement)
            cells = self._without_suffixes(cells)
        self.cells = cells

    def _without_suffixes(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        suffix = "(?i)^(?P<number>.*?) ?(?P<suffix>" + "|".join(POWERS) + r")\.?$"
        if not pc.any(pc.match_substring_regex(cells, r"[^\d.]\.?$")).as_py():
            return cells
        parts = pc.extract_regex(cells, suffix)
        found = pc.index_in(pc.utf8_lower(pc.struct_field(parts, "suffix")), pa.array(POWERS, cells.type))
        self.power = np.array(list(POWERS.values()))[found.fill_null(0).to_numpy()]
        return pc.coalesce(pc.struct_field(parts, "number"), cells)

    @cached_property
    def valid(self) -> dict[str, pa.ChunkedArray]:
        """For each decimal mark, the cells that are numbers with it."""
        found = {}
        for name, (mark, group) in MARKS.items():
            whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:(?:[{group} '’]\d\d)*[{group} '’]\d{{3}})+)"
            number = rf"^[-+]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d{{1,4}})?$"
            found[name] = pc.match_substring_regex(self.cells, number).fill_null(False)
        return found

    @cached_property
    def mark(self) -> str | None:
        """The decimal mark with which more cells are numbers."""
        point, comma = (pc.sum(self.valid[name], min_count=0).as_py() for name in MARKS)
        return None if point == comma else "point" if point > comma else "comma"

    @np.errstate(over="ignore")
    def read(self, mark: str) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """The numbers with this decimal mark, and the cells that are neither numbers nor empty."""
        cells = pc.if_else(self.valid[mark], self.cells, pa.scalar(None, self.cells.type))
        for sign in (MARKS[mark][1], " ", "'", "’"):
            cells = pc.replace_substring(cells, sign, "")
        values = _floats(pc.replace_substring(cells, ",", "."))
        if self.power is not None:
            values = values * 10.0 ** np.maximum(self.power, 0) / 10.0 ** np.maximum(-self.power, 0)
        return values, self.cells.is_valid().to_numpy() & ~self.valid[mark].to_numpy()


class Numbers:
    """The numeric columns of a sheet. One column's decimal mark settles those that fit either."""

    def __init__(self, sheet: Sheet, columns: Sequence[int], decimal: str | None, *, grouped: bool = True) -> None:
        """Numbers that are not `grouped` never reach a thousand, so that any mark in them is decimal."""
        self.grouped = grouped
        self.sheet, self.columns, self.decimal = sheet, frozenset(columns), decimal
        self.assumed: set[int] = set()
        """The columns whose point was taken as decimal only because that is usual in such a file."""
        self._texts: dict[int, _Text] = {}
        self._parsed: dict[int, Parsed] = {}

    def read(self, column: int, pick: Pick = slice(None), *, price: bool = False) -> NDArray[np.float64]:
        """The numbers in `column`, NaN where it is empty. Text in a row to `pick` is refused."""
        values, text = self.parse(column)
        if text is None:
            return values
        bad = text[pick]
        if price and (power := self._text(column).power) is not None:
            bad = bad | (power[pick] < 0)  # A percentage is no price.
        if bad.any():
            row = np.arange(len(values))[pick][bad.argmax()]
            raise self.sheet.refusal(
                row,
                column,
                f"is not a {'price' if price else 'number'}. Correct or empty the cell; --decimal sets the "
                "decimal mark.",
            )
        return values

    def parse(self, column: int) -> Parsed:
        """The numbers in `column`, and its cells that hold text, if any can."""
        if column not in self._parsed:
            self._parsed[column] = self._parse(column)
        return self._parsed[column]

    def _parse(self, column: int) -> Parsed:
        source = self.sheet.columns[column]
        if pa.types.is_timestamp(source.cells.type):
            raise self.sheet.refusal(0, column, "is a time, not a number. Name the columns with --columns.")
        if not source.is_text:
            return _floats(source.cells), None
        if (plain := self._plain(source)) is not None:
            return plain, None
        return self._text(column).read(self.decimal or self._mark(column))

    def _plain(self, column: Column) -> NDArray[np.float64] | None:
        """The quick way, for a column of whole numbers or of plain decimals."""
        try:
            if self.decimal != "comma" and shows_mark(column.sample, "point"):
                return _floats(column.cells)
            if pc.all(pc.ascii_is_decimal(column.cells)).as_py():
                return _floats(column.cells)
        except pa.ArrowInvalid:
            pass
        return None

    def _text(self, column: int) -> _Text:
        if column not in self._texts:
            self._texts[column] = _Text(self.sheet.columns[column].cells)
        return self._texts[column]

    @cached_property
    def _file_marks(self) -> set[str]:
        texts = (self._text(column) for column in self.columns if self.sheet.columns[column].is_text)
        return set(filter(None, (self.sheet.decimal, *(text.mark for text in texts))))

    def _mark(self, column: int) -> str:
        text = self._text(column)
        row = pc.index(pc.match_substring_regex(text.cells, EITHER), True).as_py()
        if text.mark or row < 0:
            return text.mark or "point"
        if not self.grouped:
            return "point" if "." in text.cells[row].as_py() else "comma"
        if len(self._file_marks) == 1:
            return next(iter(self._file_marks))
        readings = {mark: text.read(mark)[0] for mark in MARKS}
        if smooth := _smoother(readings):
            return smooth
        if "." in text.cells[row].as_py() and not self.sheet.continental and not self._file_marks:
            self.assumed.add(column)
            return "point"
        point, comma = (f"{values[row]:g}" for values in readings.values())
        raise self.sheet.refusal(
            row,
            column,
            f"is {point} with --decimal point and {comma} with --decimal comma, and nothing in the file "
            "settles which. Give one of them.",
        )

    def lenient(self, column: int) -> NDArray[np.float64]:
        """The numbers in `column`, NaN for any text, and for every cell if they cannot be settled."""
        try:
            return self.parse(column)[0]
        except InputError:
            return np.full(len(self.sheet), np.nan)

    def optional(self, column: int) -> NDArray[np.float64] | None:
        """The numbers in a column that nobody asked for, or None if it is not all numbers."""
        values = self.lenient(column) if column in self.columns else None
        if column not in self._parsed or ((text := self._parsed[column][1]) is not None and text.any()):
            return None
        return values


def _smoother(readings: dict[str, NDArray[np.float64]]) -> str | None:
    """The mark under which 998 and 1.002 are neighbours, if the other makes them a thousandfold apart."""
    steps = {mark: np.abs(np.diff(np.log10(values[values > 0]))).max(initial=0) for mark, values in readings.items()}
    best, worst = sorted(steps, key=lambda mark: steps[mark])
    return best if steps[best] < 1 and steps[worst] > 2 else None
