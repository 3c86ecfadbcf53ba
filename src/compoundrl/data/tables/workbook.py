"""Excel and OpenDocument workbooks, as a sheet."""

import datetime
import io
import re
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError

from compoundrl.core.errors import InputError, require
from compoundrl.data.options import ReadOptions
from compoundrl.data.tables.header import find_header
from compoundrl.data.tables.numbers import EITHER
from compoundrl.data.tables.sheet import SAMPLE, Column, Sheet, listed
from compoundrl.data.tables.unpack import DAMAGE, Bytes
from compoundrl.data.vocabulary import role_of

MOST_XML = 1 << 29
MOST_CELLS = 20_000_000


def read_workbook(data: Bytes, source: str, options: ReadOptions) -> Sheet:
    """The table on the sheet that `options` names, or else on the likeliest one."""
    try:
        _check_size(data, source)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = [name for name in book.sheet_names if options.sheet in (None, name)]
        pages = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    except InputError:
        raise
    except (CalamineError, *DAMAGE) as error:
        raise InputError(f"{source} is no readable workbook: {error}. Save it again, or as CSV.") from error
    require(pages, f"{source} has no sheet {options.sheet!r}. Give --sheet one of: {listed(book.sheet_names)}.")
    tables, refusals = [], []
    for page in pages:
        try:
            tables.append(_table(page, f"{source}, sheet {page.name!r}", options))
        except InputError as refusal:
            refusals.append(refusal)
    if not tables:
        raise refusals[0]
    best = max(tables, key=_merit)
    note = f"Of {len(tables)} sheets with numbers, {best.source} was read. --sheet chooses another."
    return replace(best, notes=(note,)) if len(tables) > 1 else best


def _merit(sheet: Sheet) -> tuple[bool, bool, bool]:
    roles = {role_of(column.name)[0] for column in sheet.columns}
    return len(sheet) > 10, "time" in roles, "close" in roles


def _check_size(data: Bytes, source: str) -> None:
    """A sheet is held as a full grid, so two cells far apart could exhaust the memory."""
    if not data[:8].startswith(b"PK"):
        return
    archive = zipfile.ZipFile(io.BytesIO(data))
    remedy = "Save the prices as CSV or Parquet."
    unpacked = sum(item.file_size for item in archive.infolist())
    require(unpacked <= MOST_XML, f"{source} unpacks to more than the limit of {MOST_XML >> 20} MiB. {remedy}")
    for name in archive.namelist():
        if "worksheets/" in name:
            rows, letters = 0, b"A"
            for cell in re.finditer(rb' r="([A-Z]+)(\d{1,9})"[^>/]*>', archive.read(name)):
                rows, letters = (
                    max(rows, int(cell[2])),
                    max(letters, cell[1].rjust(4), key=lambda x: x.rjust(4)),
                )
            width = sum(26**place * (letter - 64) for place, letter in enumerate(letters.strip()[::-1]))
            require(rows * width <= MOST_CELLS, f"{source} spans over the limit of {MOST_CELLS:,} cells. {remedy}")


def _table(page: CalamineSheet, source: str, options: ReadOptions) -> Sheet:
    rows = page.to_python(skip_empty_area=False, preserve_errors=True)
    head = [[_text(cell) for cell in row] for row in rows[: options.skip_rows + SAMPLE]]
    header = find_header(head, source, options)
    cells = map(_cells, zip(*rows[header.first_row :], strict=True))
    return Sheet(
        source=source,
        columns=tuple(map(Column, header.names, cells, header.symbols)),
        locate=lambda row: f"row {header.first_row + row + 1}",
        has_header=any(header.names),
        continental=True,
    )


def _cells(values: Sequence[Any]) -> pa.ChunkedArray:
    if all(value == "" or type(value) in (int, float) for value in values):
        return pa.chunked_array([[None if value == "" else float(value) for value in values]], pa.float64())
    return pa.chunked_array([[_text(value) for value in values]], pa.string())


def _text(value: Any) -> str:
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, CellError):
        return value.value
    if not isinstance(value, float):
        return str(value)
    # The number 1.234 is not in doubt, as that text would be.
    return str(int(value)) if value.is_integer() else str(value) + "0" * bool(re.match(EITHER, str(value)))
