"""The limits on a workbook. A sheet is held as a full grid, so two cells far apart could exhaust the memory."""

import io
import re
import zipfile
from collections.abc import Iterator
from itertools import accumulate
from typing import IO
from xml.etree import ElementTree

from compoundrl.core.errors import require
from compoundrl.data.reading.tables.unpack import ZIP, Bytes

MOST_XML = 1 << 29
MOST_CELLS = 20_000_000
REMEDY = "Save the prices as CSV or Parquet."
TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"


def check_extent(source: str, rows: int, columns: int) -> None:
    """Refuse a sheet whose values reach too far down and to the right."""
    require(
        rows * columns <= MOST_CELLS,
        f"{source} has values as far as row {rows:,} and column {columns:,}, and the limit is {MOST_CELLS:,} "
        f"cells a sheet. {REMEDY}",
    )


def check_packed(data: Bytes, source: str) -> None:
    """Refuse an xlsx or ods workbook that is too large, before any grid is built."""
    if data[:4] != ZIP:
        return
    archive = zipfile.ZipFile(io.BytesIO(data))
    unpacked = sum(item.file_size for item in archive.infolist())
    require(unpacked <= MOST_XML, f"{source} unpacks to more than the limit of {MOST_XML >> 20} MiB. {REMEDY}")
    for name in archive.namelist():
        if "worksheets/" in name:
            check_extent(source, *_xlsx_extent(archive.read(name)))
        elif name == "content.xml":
            for extent in _ods_extents(archive.open(name)):
                check_extent(source, *extent)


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
