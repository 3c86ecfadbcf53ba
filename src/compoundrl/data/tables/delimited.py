"""Text with separators, as a sheet."""

import csv
import io
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow

from compoundrl.core.errors import InputError, require
from compoundrl.data.options import ReadOptions
from compoundrl.data.tables.cells import is_date, is_number
from compoundrl.data.tables.header import Header, find_header
from compoundrl.data.tables.numbers import shows_point
from compoundrl.data.tables.sheet import SAMPLE, Column, Sheet, check_size, quoted
from compoundrl.data.tables.times import iso_times
from compoundrl.data.tables.unpack import Bytes
from compoundrl.data.vocabulary import is_word, role_of

SEPARATORS = "\t;|,"
HEAD_BYTES = 1 << 20
MOST_RAGGED_CELLS = 30_000_000
LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
OPEN_QUOTE = re.compile(rb'(?:^|[,;|\t])"[^",;|\t]{0,200}\Z')


def read_delimited(data: Bytes, source: str, options: ReadOptions) -> Sheet:
    """The table in `data`, which is UTF-8."""
    require(
        not re.match(rb'\s*(?:<(?:!|\?xml|html)|[{\[]\s*[{\["\d]|%PDF)', data[:100], re.I),
        f"{source} is not a table: it begins {quoted(data[:30].decode(errors='replace'))}. Give a CSV, "
        "Parquet or Excel file.",
    )
    data = _unwrapped(data, _head(data, source, options))
    separator = {"tab": "\t", "space": " ", **{mark: mark for mark in SEPARATORS}}.get(options.separator or "")
    separator = separator or _separator(_head(data, source, options)[options.skip_rows :])
    if separator == " ":
        data, separator = re.sub(rb"[ \t]+", b"\t", re.sub(rb"(?m)^[ \t]+|[ \t]+(?=\r?$)", b"", data)), "\t"
    lines = _head(data, source, options)
    rows = [_cells(line, separator) for line in lines]
    header = find_header(rows, source, options)
    body = _Body(data, sum(map(len, lines[: header.first_row])), separator, header, source)
    types = _types(rows[header.first_row :], header.names, options)
    table, short, notes = body.read(types)
    text = b"".join(lines[header.first_row :])
    bare = separator == "," and b'"' not in text
    return Sheet(
        source=source,
        columns=tuple(map(Column, header.names, table.columns, header.symbols)),
        locate=partial(_line, body),
        has_header=any(header.names),
        short_rows=np.array(short, np.intp),
        shows_point=pa.float64() in types,
        continental=separator == ";" or (not bare and bool(re.search(rb"\b\d\d\.\d\d\.\d{4}\b", text))),
        notes=notes,
    )


def _head(data: Bytes, source: str, options: ReadOptions) -> list[bytes]:
    """The first lines, with their ends."""
    lines: list[bytes] = []
    size = 0
    for found in islice(LINE.finditer(data), options.skip_rows + SAMPLE):
        require(
            found.end() - found.start() < HEAD_BYTES,
            f"{source}, line {len(lines) + 1} is longer than the limit of 1 MiB. Give a table with one bar "
            "on each line, and fewer columns.",
        )
        if lines and lines[-1].count(b'"') % 2 and OPEN_QUOTE.search(lines[-1]) and b'"' in found[0]:
            lines[-1] += found[0]  # A cell in quotes holds a line end.
        else:
            lines.append(found[0])
        size += len(found[0])
        if size > HEAD_BYTES and len(lines) > options.skip_rows + 20:
            break
    return lines


def _unwrapped(data: Bytes, lines: list[bytes]) -> Bytes:
    """`data` without the quotes that a spreadsheet puts round each line that it has not split."""
    wrapped = re.compile(rb'"((?:[^"\r\n]|"")*[,;\t](?:[^"\r\n]|"")*)";*(?=[\r\n]|$)')
    filled = [line for line in lines if line.strip()]
    if not filled or not all(map(wrapped.match, filled)) or is_number(_cells(filled[0], ",")[0]):
        return data
    return wrapped.sub(lambda line: line[1].replace(b'""', b'"'), data)


def _cells(line: bytes | str, separator: str) -> list[str]:
    text = line if isinstance(line, str) else line.decode(errors="replace")
    try:
        return next(csv.reader([text.rstrip("\r\n")], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return [text]


def _separator(lines: list[bytes]) -> str:
    """The separator that cuts the lines into the most numbers and dates."""
    texts = [line[:1000].decode(errors="replace").strip() for line in lines if line.strip()]
    if texts and is_word(texts[0]) and all(is_number(text) and "." not in text for text in texts[1:]):
        return ";"  # One column, whose commas are its numbers' own.
    lines = [line[:1000] for line in lines if re.search(rb"\d", line)][-40:]

    def values(separator: str) -> int:
        rows = (_cells(line, separator) for line in lines)
        return sum(is_number(cell) or is_date(cell) for row in rows if len(row) > 1 for cell in row)

    counts = {separator: values(separator) for separator in SEPARATORS}
    best = max(counts, key=lambda separator: counts[separator])
    # Dates and numbers have spaces and commas of their own.
    if counts[best] < len(lines) and values(" ") > max(counts[best], len(lines)):
        return " "
    shared = [mark for mark in "\t;|" if 2 * counts[mark] > len(lines) and 3 * counts[mark] >= counts[best]]
    return best if best != "," or not shared else shared[0]


def _types(rows: list[list[str]], names: list[str], options: ReadOptions) -> list[pa.DataType]:
    """Arrow parses, as it reads, the columns whose first rows leave no doubt. The rest are text."""
    columns = zip(*[row for row in rows if len(row) == len(names)] or [[""] * len(names)], strict=True)
    return [_type(cells, name, options) for cells, name in zip(columns, names, strict=True)]


def _type(cells: tuple[str, ...], name: str, options: ReadOptions) -> pa.DataType:
    if options.decimal != "comma" and shows_point(cells):
        return pa.float64()
    # Other whole numbers may be codes or times of day, whose leading zeros matter.
    if all(map(str.isdecimal, cells)) and (role_of(name)[0] == "volume" or len(cells[0].lstrip("0")) >= 10):
        return pa.int64()
    times = iso_times(pa.chunked_array([cells], pa.string())) if is_date(cells[0]) else None
    return pa.string() if times is None else times.type


class _Body:
    """The rows below the header."""

    def __init__(self, data: Bytes, offset: int, separator: str, header: Header, source: str) -> None:
        self.data, self.offset, self.separator, self.source = data, offset, separator, source
        self.first_line, self.width = len(data[:offset].splitlines()) + 1, len(header.names)
        self.has_quotes = data.find(b'"', offset) >= 0

    def read(self, types: list[pa.DataType]) -> tuple[pa.Table, list[int], tuple[str, ...]]:
        """The table, its rows that were short of cells, and notes."""
        try:
            found: tuple[pa.Table, list[int], tuple[str, ...]] = self._parse(types), [], ()
        except pa.ArrowInvalid:
            found = self._read_untidy()
        check_size(self.source, found[0].num_rows, self.width)
        if self.has_quotes:
            self._check_quotes(found[0])
        return found

    def _parse(self, types: list[pa.DataType], ragged: list[arrow.InvalidRow] | None = None) -> pa.Table:
        def set_aside(row: arrow.InvalidRow) -> str:
            assert ragged is not None
            ragged.append(row)
            return "skip" if len(ragged) * max(self.width, 6) < MOST_RAGGED_CELLS else "error"

        names = [str(index) for index in range(self.width)]
        return arrow.read_csv(
            pa.BufferReader(pa.py_buffer(self.data).slice(self.offset)),
            # Arrow numbers the rows that it sets aside only when it reads with one thread.
            arrow.ReadOptions(column_names=names, block_size=1 << 22, use_threads=ragged is None),
            arrow.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=self.has_quotes,
                invalid_row_handler=None if ragged is None else set_aside,
            ),
            arrow.ConvertOptions(column_types=dict(zip(names, types, strict=True)), null_values=["", "null"]),
        )

    def _read_untidy(self) -> tuple[pa.Table, list[int], tuple[str, ...]]:
        """Every cell as text, with rows of another length padded and put back in their places."""
        ragged: list[arrow.InvalidRow] = []
        try:
            table = self._parse([pa.string()] * self.width, ragged)
        except pa.ArrowInvalid as error:
            raise InputError(
                f"{self.source} is not a table of {self.width} columns ({quoted(error)}). Check its quotes, "
                "or give --separator."
            ) from error
        total = table.num_rows + len(ragged)
        notes: tuple[str, ...] = ()
        last = ragged[-1] if ragged and ragged[-1].number == total else None
        if last and last.actual_columns < self.width and self.data[-1:] not in b"\r\n" and is_date(last.text):
            ragged.pop()
            notes = (f"The last line, {quoted(last.text)}, is cut off and was left out.",)
        if not ragged:
            return table, [], notes
        padded = pa.table(list(map(list, zip(*map(self._padded, ragged), strict=True))), schema=table.schema)
        places = np.array([row.number - 1 for row in ragged])
        whole = np.delete(np.arange(table.num_rows + len(ragged)), places)
        table = pa.concat_tables([table, padded]).take(np.argsort(np.r_[whole, places], kind="stable"))
        return table, [row.number - 1 for row in ragged if row.actual_columns < self.width], notes

    def _padded(self, row: arrow.InvalidRow) -> list[str]:
        cells = _cells(row.text, self.separator)
        spills = any(cell.strip() for cell in cells[self.width :])
        swallows = row.text.count("\n") > 1
        if swallows or (spills and any(is_number(cell) or is_date(cell) for cell in cells[: self.width])):
            raise InputError(
                f"{self.source}, {_line(self, row.number - 1)}: {quoted(row.text)} has {row.actual_columns} "
                f"cells where the other rows have {self.width}. Mend the row, and any quote that it leaves "
                "open."
            )
        return (cells + [""] * self.width)[: self.width]

    def _check_quotes(self, table: pa.Table) -> None:
        """Refuse a quote that is never closed, which would take the rows after it for one cell."""
        row_inside = rf"[\r\n][^\r\n]*\d[^\r\n]*{re.escape(self.separator)}|[\r\n].*{re.escape(self.separator)}\d"
        for cells in table.columns:
            if pa.types.is_string(cells.type):
                row = pc.index(pc.match_substring_regex(cells, row_inside), True).as_py()
                if row >= 0:
                    raise InputError(
                        f"{self.source}, {_line(self, row)}: a quote opens at {quoted(cells[row])} and runs "
                        "on over the rows below. Close or remove it."
                    )

    def first_lines(self) -> Iterator[int]:
        """The line on which each row begins. Blank lines are no rows, and quotes may hold line ends."""
        stream = io.BytesIO(self.data)
        stream.seek(self.offset)
        reader = csv.reader(io.TextIOWrapper(stream, "utf-8", "replace", newline=""), delimiter=self.separator)
        before = 0
        try:
            for cells in reader:
                if cells:
                    yield self.first_line + before
                before = reader.line_num
        except csv.Error:
            yield self.first_line + before


def _line(body: _Body, row: int) -> str:
    return f"line {next(islice(body.first_lines(), row, None), body.first_line + row)}"
