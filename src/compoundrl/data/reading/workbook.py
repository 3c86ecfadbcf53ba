"""The cells of Excel and OpenDocument workbooks, and of the XML and HTML that vendors hand out as such."""

import io
import re
import zipfile
from collections.abc import Iterator
from html.parser import HTMLParser
from itertools import accumulate
from typing import IO, Any
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook

from compoundrl.core.errors import require
from compoundrl.data.reading.files import DAMAGE, MOST_PARSED, WORKBOOKS, ZIP, Bytes, refusing
from compoundrl.data.reading.sheet import listed

MOST_IN_GRID = 20_000_000
REMEDY = "Save the prices as CSV or Parquet."
TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"


def grids(data: Bytes, source: str, sheet: str | None) -> Iterator[tuple[str, list[list[Any]]]]:
    """The name and the cells of each sheet, or of one. `data` is a workbook's, or markup in UTF-8."""

    def chosen(names: list[str]) -> list[str]:
        require(sheet in (None, *names), f"{source} has no sheet {sheet!r}. Give --sheet one of: {listed(names)}.")
        return names if sheet is None else [sheet]

    if not data[:8].startswith(WORKBOOKS):
        require(len(data) <= MOST_PARSED, f"{source} is past the limit of {MOST_PARSED >> 20} MiB. {REMEDY}")
        (markup := _Markup()).feed(data[:].decode(errors="replace"))
        for name in chosen(list(markup.pages)):
            rows = markup.pages[name]
            _check_extent(source, len(rows), width := max(map(len, rows), default=0))
            yield name, [row + [""] * (width - len(row)) for row in rows]
        return
    errors = (CalamineError, ElementTree.ParseError, *DAMAGE)
    with refusing(errors, f"{source} is no readable workbook", "Save it again, or as CSV."):
        _check_packed(data, source)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for name in chosen(book.sheet_names):
            page = book.get_sheet_by_name(name, load_merged_cells=False)
            _check_extent(source, *(last + 1 for last in page.end or (0, 0)))
            yield name, page.to_python(skip_empty_area=False, preserve_errors=True)


class _Markup(HTMLParser):
    """The tables of HTML or of Excel 2003's XML. Funds' exports are seldom well-formed, so no XML parser will do."""

    def __init__(self) -> None:
        super().__init__()
        self.pages: dict[str, list[list[Any]]] = {}
        self.rows: list[list[Any]] = []
        self.name, self.cell, self.span, self.is_number = "", False, 0, False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        tag, given = tag.rpartition(":")[2], {name.rpartition(":")[2]: value or "" for name, value in attrs}
        counts = {name: int(value) for name, value in given.items() if re.fullmatch("[0-9]{1,3}", value)}
        if tag == "worksheet":
            self.name = given.get("name", "")
        elif tag == "table":
            self.rows = self.pages.setdefault(self.name or str(len(self.pages) + 1), [])
        elif tag in ("row", "tr"):
            self.rows.append([])
            self.cell, self.span = False, 0
        elif tag in ("cell", "td", "th") and self.rows:
            # Cells that are empty or merged with the one before are not written.
            self.rows[-1] += [""] * (1 + max(self.span, counts.get("index", 0) - 1 - len(self.rows[-1])))
            self.cell, self.span = True, counts.get("mergeacross", counts.get("colspan", 1) - 1)
        self.is_number = given.get("type") == "Number"

    def handle_endtag(self, tag: str) -> None:
        self.cell &= tag.rpartition(":")[2] not in ("data", "cell", "td", "th", "table")

    def handle_data(self, data: str) -> None:
        if self.cell and self.rows and self.rows[-1] and isinstance(before := self.rows[-1][-1], str):
            is_number = self.is_number and re.fullmatch(r"-?\d+(\.\d+)?([eE][-+]?\d+)?", data)
            self.rows[-1][-1] = float(data) if is_number else f"{before} {data}".strip()


def _check_extent(source: str, rows: int, columns: int) -> None:
    """Refuse a sheet whose values lie far apart, since it is held as a full grid."""
    require(
        rows * columns <= MOST_IN_GRID,
        f"{source} has values as far as row {rows:,} and column {columns:,}, and the limit is {MOST_IN_GRID:,} "
        f"cells a sheet. {REMEDY}",
    )


def _check_packed(data: Bytes, source: str) -> None:
    """Refuse an xlsx or ods workbook that is too large, before any grid is built."""
    if data[:4] != ZIP:
        return
    archive = zipfile.ZipFile(io.BytesIO(data))
    unpacked = sum(item.file_size for item in archive.infolist())
    require(unpacked <= MOST_PARSED, f"{source} unpacks to more than the limit of {MOST_PARSED >> 20} MiB. {REMEDY}")
    for name in archive.namelist():
        if "worksheets/" in name:
            _check_extent(source, *_xlsx_extent(archive.read(name)))
        elif name == "content.xml":
            for extent in _ods_extents(archive.open(name)):
                _check_extent(source, *extent)


def _xlsx_extent(xml: bytes) -> tuple[int, int]:
    # A cell that closes itself has a style and no value.
    rows = (int(cell[1]) for cell in re.finditer(rb' r="[A-Z]+(\d{1,9})"[^>/]*>', xml))
    names = set(re.findall(rb' r="([A-Z]{1,4})\d+"[^>/]*>', xml))
    columns = (sum(26**place * (letter - 64) for place, letter in enumerate(name[::-1])) for name in names)
    return max(rows, default=0), max(columns, default=0)


def _ods_extents(xml: IO[bytes]) -> Iterator[tuple[int, int]]:
    """How far a sheet's values reach, after each row that has any."""
    rows = columns = 0
    for _, element in ElementTree.iterparse(xml):
        if element.tag == f"{TABLE}table":
            rows = columns = 0
        elif element.tag == f"{TABLE}table-row":
            rows += int(element.get(f"{TABLE}number-rows-repeated", 1))
            ends = accumulate(int(cell.get(f"{TABLE}number-columns-repeated", 1)) for cell in element)
            if filled := [end for end, cell in zip(ends, element, strict=True) if VALUE_TYPE in cell.attrib]:
                columns = max(columns, filled[-1])
                yield rows, columns
            element.clear()
