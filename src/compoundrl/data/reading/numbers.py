"""Columns of text as numbers, in whatever locale they were written."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from compoundrl.core.errors import InputError
from compoundrl.data.reading.sheet import Column, Pick, Sheet, is_missing, is_number, mostly
from compoundrl.data.reading.vocabulary import KNOWN, MISSING, WORDS, by_word

Parsed: TypeAlias = tuple[NDArray[np.float64], NDArray[np.bool_] | None]
EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
"""The one form that is a number with either decimal mark."""
MARKS = {"point": (".", ","), "comma": (",", ".")}
CURRENCY = f"(?:{'|'.join(WORDS['currencies'])})"
POWERS = {"": 0} | by_word("powers")
TRUTHS = dict.fromkeys(WORDS["true"], "1") | dict.fromkeys(WORDS["false"], "0")


def shows_mark(cells: Iterable[str], mark: str) -> bool:
    """Whether all of `cells` are plain numbers or empty, and some can only have this decimal `mark`."""
    sign = MARKS[mark][0]
    plain = rf"[-+]?(?:\d+[{sign}]?\d*|[{sign}]\d+)(?:[eE][-+]?\d{{1,4}})?"
    filled = [cell for cell in cells if cell not in ("", "null")]
    decides = any(sign in cell and not re.match(EITHER, cell) for cell in filled)
    return decides and all(map(re.compile(plain, re.ASCII).fullmatch, filled))


def is_numeric(column: Column) -> bool:
    """Whether the column is mostly numbers."""
    if not column.is_text:
        return not pa.types.is_timestamp(column.cells.type)
    return mostly(lambda cell: is_number(cell) or cell.lower() in TRUTHS, _telling(column))


def is_empty(column: Column) -> bool:
    """Whether a column of text has no value at all."""
    return column.is_text and not _telling(column)


def unit_in_name(column: Column) -> float:
    """What a 1 is in a column whose name says percent or basis points, unless its cells have said so themselves."""
    unit = re.search(r"(?i)(%|percent|pct)|(?<![a-z])bps(?![a-z])", column.name)
    return 1 if not unit or any("%" in cell for cell in column.sample) else 0.01 if unit[1] else 1e-4


def _telling(column: Column) -> list[str]:
    """Some of the cells that have a value, however few there are."""
    cells = [cell for cell in column.sample if not is_missing(cell)]
    return cells or column.cells.filter(pc.invert(_missing(column.cells)))[:50].to_pylist()


def _missing(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), pa.array(list(MISSING), cells.type))


def normalised(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text without outer spaces, and with plain digits and spaces for full-width and unbreakable ones."""
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        cells = pc.utf8_normalize(cells, "NFKC")
    return pc.utf8_trim_whitespace(cells)


def rewritten(cells: pa.ChunkedArray, kind: str) -> pa.ChunkedArray:
    """Text in which each number or time, as `kind` says, has its usual spelling."""
    for pattern, replacement in KNOWN["rewrites"][kind]:
        if pc.any(pc.match_substring_regex(cells, pattern := pattern.replace("CURRENCY", CURRENCY))).as_py():
            cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells


def _floats(cells: pa.ChunkedArray) -> NDArray[np.float64]:
    return np.asarray(cells.cast(pa.float64(), safe=False).to_numpy(), np.float64)


def _as_digits(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column that is true or false throughout as 1 and 0, and any other as it is."""
    found = pc.index_in(pc.utf8_lower(cells), pa.array(TRUTHS, cells.type))
    return pa.array(TRUTHS.values(), cells.type).take(found) if found.null_count == cells.null_count else cells


class _Digits:
    """One column of text, cleared of all but digits and marks."""

    def __init__(self, cells: pa.ChunkedArray) -> None:
        cells = normalised(cells)
        self.cells, self.power = pc.if_else(_missing(cells), None, cells), np.zeros(len(cells), int)
        if pc.any(pc.match_substring_regex(self.cells, r"[^-\d., ]|-$")).as_py():
            suffix = rf"(?i)^(?P<number>.*?) ?(?P<suffix>{'|'.join(POWERS)})\.?$"
            cells = rewritten(_as_digits(self.cells), "number")
            numbers, suffixes = pc.extract_regex(cells, suffix).flatten()
            found = pc.index_in(pc.utf8_lower(suffixes), pa.array(POWERS, cells.type)).fill_null(0)
            self.cells, self.power = pc.coalesce(numbers, cells), np.array([*POWERS.values()])[found.to_numpy()]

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
        cells = pc.if_else(self.valid[mark], self.cells, None)
        for sign in (MARKS[mark][1], " ", "'", "’"):
            cells = pc.replace_substring(cells, sign, "")
        values = _floats(pc.replace_substring(cells, ",", "."))
        if self.power.any():
            values = values * 10.0 ** self.power.clip(min=0) / 10.0 ** -self.power.clip(max=0)
        return values, self.cells.is_valid().to_numpy() & ~self.valid[mark].to_numpy()


class Numbers:
    """The numeric columns of a sheet. One column's decimal mark settles those that fit either."""

    def __init__(self, sheet: Sheet, columns: Sequence[int], decimal: str | None, *, grouped: bool = True) -> None:
        """Numbers that are not `grouped` never reach a thousand, so that any mark in them is decimal."""
        self.sheet, self.columns, self.decimal, self.grouped = sheet, frozenset(columns), decimal, grouped
        self.assumed: set[int] = set()
        """The columns whose point was taken as decimal only because that is usual in such a file."""
        self._text = cache(lambda column: _Digits(sheet.columns[column].cells))
        self._parsed: dict[int, Parsed] = {}

    def parse(self, column: int) -> Parsed:
        """The numbers in `column`, and its cells that hold text, if any can."""
        if column not in self._parsed:  # a cached method would be a cycle, which keeps the whole file in memory
            self._parsed[column] = self._parse(column)
        return self._parsed[column]

    def read(self, column: int, pick: Pick = slice(None), *, price: bool = False) -> NDArray[np.float64]:
        """The numbers in `column`, NaN where it is empty. Text or a `price` in percent is refused in rows to `pick`."""
        values, text = self.parse(column)
        if text is not None and (bad := (text[pick] | (price & (self._text(column).power[pick] < 0)))).any():
            mark = f" with --decimal {self.decimal}" if self.decimal else ""
            complaint = f"is not a {'price' if price else 'number'}{mark}. Correct or empty the cell."
            raise self.sheet.refusal(np.arange(len(values))[pick][bad.argmax()], column, complaint)
        return values

    def _parse(self, column: int) -> Parsed:
        source = self.sheet.columns[column]
        if pa.types.is_timestamp(source.cells.type):
            raise self.sheet.refusal(0, column, "is a time, not a number. Name the columns with --columns.")
        # Arrow alone is much quicker, where the column has only whole numbers or plain decimals.
        pointed = source.is_text and self.decimal != "comma" and shows_mark(source.sample, "point")
        if not source.is_text or pointed or pc.all(pc.ascii_is_decimal(source.cells)).as_py():
            with suppress(pa.ArrowInvalid):
                return _floats(source.cells), None
        return self._text(column).read(self.decimal or self._mark(column))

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
        small, large = sorted((values[row] for values in readings.values()), key=abs)
        remedy = f"or write it as {large:g} or {small:.4f}."
        both = f"is {point} with --decimal point and {comma} with --decimal comma"
        raise self.sheet.refusal(
            row, column, f"{both}, and nothing in the file settles which. Give one of them, {remedy}"
        )

    def lenient(self, column: int) -> NDArray[np.float64]:
        """The numbers in `column`, NaN for any text, and for every cell if they cannot be settled."""
        try:
            return self.parse(column)[0]
        except InputError:
            return np.full(len(self.sheet), np.nan)

    def optional(self, column: int) -> NDArray[np.float64] | None:
        """The numbers in a column that nobody asked for, or None if it is not all numbers."""
        with suppress(InputError):
            return self.read(column) if column in self.columns else None
        return None


def _smoother(readings: dict[str, NDArray[np.float64]]) -> str | None:
    """The mark under which 998 and 1.002 are neighbours, if the other makes them a thousandfold apart."""
    steps = {mark: np.abs(np.diff(np.log10(values[values > 0]))).max(initial=0) for mark, values in readings.items()}
    best, worst = sorted(steps, key=lambda mark: steps[mark])
    return best if steps[best] < 1 and steps[worst] > 2 else None
