"""Text with separators: how it is cut into lines and cells, and the sheet that it makes."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow

from compoundrl.core.errors import InputError, require
from compoundrl.data.reading.files import GLANCE, SEPARATORS, Bytes, in_arrow
from compoundrl.data.reading.header import find_header
from compoundrl.data.reading.numbers import MARKS, shows_mark
from compoundrl.data.reading.options import ReadOptions
from compoundrl.data.reading.sheet import SAMPLE, Notes, Sheet, check_size, is_date, is_number, is_value, mostly, quoted
from compoundrl.data.reading.times import iso_times
from compoundrl.data.reading.vocabulary import is_word, role_of

HEAD_BYTES = 1 << 20
LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
OPEN_QUOTE = re.compile(rb'(?:^|[,;|\t])"[^",;|\t]{0,200}\Z')
MOST_RAGGED_CELLS = 30_000_000
WORDY_LINES = rb'\n((?:(?![ "]*\d)[^\n]*\n){2,}+)'
"""Lines that begin with no digit: between rows that do, perhaps the title and header of another table."""


def separated(data: Bytes, source: str, options: ReadOptions) -> tuple[Bytes, str]:
    """`data` with one character between its cells, and that character."""
    data = _unwrapped(data, first_lines(data, source, options))
    given = options.separator or _separator(first_lines(data, source, options)[options.skip_rows :])
    if given == "space":
        return re.sub(rb"[ \t]+", b"\t", re.sub(rb"(?m)^[ \t]+|[ \t]+(?=\r?$)", b"", data)), "\t"
    return data, "\t" if given == "tab" else given


def first_lines(data: Bytes, source: str, options: ReadOptions) -> list[bytes]:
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
    if not filled or not all(map(wrapped.match, filled)) or is_number(split_cells(filled[0], ",")[0]):
        return data
    return wrapped.sub(lambda line: line[1].replace(b'""', b'"'), data)


def split_cells(line: bytes | str, separator: str) -> list[str]:
    """The cells of one line."""
    text = line if isinstance(line, str) else line.decode(errors="replace")
    try:
        return next(csv.reader([text.rstrip("\r\n")], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return [text]


def numbered_lines(text: str, separator: str, name: str) -> Iterator[tuple[str, list[str]]]:
    """The place and the cells of each line of a small table, which may have any shape."""
    reader, begins = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True), 1
    row_inside = re.compile(rf"(?m)[\r\n](?:.*[{separator}]\d.*[{separator}][-\d]|[^ \r\n]*[{separator}]-?[\d.]+\s*$)")
    try:
        for cells in reader:
            place, begins = f"{name}, line {begins}", reader.line_num + 1
            if any(map(row_inside.search, cells)):
                raise InputError(f"{place} opens a quote that runs on over the rows below. Close or remove it.")
            yield place, cells
    except csv.Error as error:
        raise InputError(f"{name}, line {begins} is no row of a table ({error}). Export it again, as CSV.") from error


def _separator(lines: list[bytes]) -> str:
    """The separator that cuts the lines into the most numbers and dates."""
    texts = [line[:1000].decode(errors="replace").strip() for line in lines if line.strip()]
    if texts and is_word(texts[0]) and all(is_number(text) and "." not in text for text in texts[1:]):
        return ";"  # One column, whose commas are its numbers' own.
    lines = [line[:1000] for line in lines if re.search(rb"\d", line)][-40:]

    def values(separator: str) -> int:
        rows = (split_cells(line, separator) for line in lines)
        return sum(is_value(cell) for row in rows if len(row) > 1 for cell in row)

    counts = {separator: values(separator) for separator in SEPARATORS}
    best = max(counts, key=lambda separator: counts[separator])
    # Dates and numbers have spaces and commas of their own.
    if counts[best] < len(lines) and values(" ") > max(counts[best], len(lines)):
        return "space"
    shared = [mark for mark in "\t;|" if 2 * counts[mark] > len(lines) and 3 * counts[mark] >= counts[best]]
    return best if best != "," or not shared else shared[0]


def read_delimited(data: Bytes, source: str, options: ReadOptions) -> Sheet:
    """The table in `data`, which is UTF-8."""
    data, separator = separated(data, source, options)
    lines = first_lines(data, source, options)
    rows = [split_cells(line, separator) for line in lines]
    header = find_header(rows, source, options)
    width = len(header.names)
    whole = [row for row in rows[header.first_row :] if len(row) == width]
    samples = list(zip(*whole or [[""] * width], strict=True))
    marks = [options.decimal] if options.decimal else list(MARKS)
    mark = next((mark for mark in marks if any(shows_mark(cells, mark) for cells in samples)), None)
    body = _Body(data, sum(map(len, lines[: header.first_row])), separator, width, source)
    types = [_type(cells, name, mark) for cells, name in zip(samples, header.names, strict=True)]
    table = body.read(types, MARKS[mark or "point"][0])
    text = b"".join(lines[header.first_row :])
    bare = separator == "," and b'"' not in text
    return Sheet(
        source=source,
        columns=header.columns(table.columns),
        place=body.place,
        short=np.isin(np.arange(len(table)), body.short) if body.short else None,
        decimal=mark,
        continental=separator == ";" or (not bare and bool(re.search(rb"\b\d\d\.\d\d\.\d{4}\b", text))),
        titles=header.titles,
        notes=body.notes,
    )


def _type(cells: tuple[str, ...], name: str, mark: str | None) -> pa.DataType:
    """Arrow parses, as it reads, the columns whose first `cells` leave no doubt. The rest are text."""
    if mark and shows_mark(cells, mark):
        return pa.float64()
    # Other whole numbers may be codes or times of day, whose leading zeros matter.
    if all(map(str.isdecimal, cells)) and (role_of(name)[0] == "volume" or len(cells[0].lstrip("0")) >= 10):
        return pa.int64()
    times = iso_times(pa.chunked_array([cells], pa.string())) if is_date(cells[0]) else None
    return pa.string() if times is None else times.type


class _Body:
    """The rows from the header to the footer."""

    def __init__(self, data: Bytes, start: int, separator: str, width: int, source: str) -> None:
        self.separator, self.width, self.source = separator, width, source
        self.first_line = len(data[:start].splitlines()) + 1
        stop = len(data) - self._footer_size(data[max(start, len(data) - GLANCE) :])
        self.notes: Notes = ()
        self.short: list[int] = []
        # Only a file with titles or a footer is searched for further tables, since that takes a pass over it.
        if self.first_line > 2 or stop < len(data):
            stop = self._end_of_first_table(data, start, stop)
        self.text = in_arrow(data)[start:stop]
        self.has_quotes = data.find(b'"', start, stop) >= 0

    def _end_of_first_table(self, data: Bytes, start: int, stop: int) -> int:
        """Where a table with a title of its own follows, or else `stop`."""
        wordy = re.compile(WORDY_LINES.replace(rb"\n", data[start - 1 : start] or b"\n"))  # as the header's line ends
        for found in (found for found in wordy.finditer(data, start, stop) if found.end() < stop):
            lines = (line.strip(b' \t,;"') for line in found[1][-GLANCE:].splitlines())
            *_, title, header = [b"#", b"", *filter(None, lines)]
            names = split_cells(header, self.separator)
            is_new = (
                title not in data[:start]
                and not title.startswith(b"#")
                and not is_value(split_cells(title, self.separator)[-1])
            )
            if is_new and not mostly(is_value, names) and not any(map(is_date, names)):
                skip, shown = len(data[: found.start(1)].splitlines()), quoted(title.decode(errors="replace"))
                self.notes = (f"The first table was read. --skip-rows {skip} reads the next, {shown}.",)
                return found.start(1)
        return stop

    def _footer_size(self, tail: bytes) -> int:
        """The bytes of the remarks below the table. Left in, they would have every cell above read as text."""
        size = 0
        for line in reversed(tail.splitlines(keepends=True)[1:]):
            cells = split_cells(line, self.separator)
            if len(cells) == self.width or any(map(is_value, cells)) or line.count(b'"') % 2:
                break
            size += len(line)
        return size

    def read(self, types: list[pa.DataType], decimal_mark: str) -> pa.Table:
        """The table with columns of these `types`, or else all of text."""
        try:
            table = self._parse(types, decimal_mark)
        except pa.ArrowInvalid:
            table = self._read_untidy()
        check_size(self.source, len(table), self.width)
        if self.has_quotes:
            self._check_quotes(table)
        return table

    def place(self, row: int) -> str:
        """The line on which `row` begins. Blank lines are no rows, and quotes may hold line ends."""
        stream = io.TextIOWrapper(pa.BufferReader(self.text), "utf-8", "replace", newline="")
        reader, before = csv.reader(stream, delimiter=self.separator), 0
        with suppress(csv.Error):
            for cells in reader:
                if (row := row - bool(cells)) < 0:
                    break
                before = reader.line_num
        return f"{self.source}, line {self.first_line + before}"

    def _parse(self, types: list[pa.DataType], mark: str, ragged: list[arrow.InvalidRow] | None = None) -> pa.Table:
        def set_aside(row: arrow.InvalidRow) -> str:
            assert ragged is not None
            ragged.append(row)
            return "skip" if len(ragged) * max(self.width, 6) < MOST_RAGGED_CELLS else "error"

        named = {str(index): kind for index, kind in enumerate(types)}
        return arrow.read_csv(
            pa.BufferReader(self.text),
            # Arrow numbers the rows that it sets aside only when it reads with one thread.
            arrow.ReadOptions(column_names=list(named), block_size=1 << 22, use_threads=ragged is None),
            arrow.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=self.has_quotes,
                invalid_row_handler=None if ragged is None else set_aside,
            ),
            arrow.ConvertOptions(column_types=named, null_values=["", "null"], decimal_point=mark),
        )

    def _read_untidy(self) -> pa.Table:
        """Every cell as text, with rows of another length padded and put back in their places."""
        ragged: list[arrow.InvalidRow] = []
        try:
            table = self._parse([pa.string()] * self.width, ".", ragged)
        except pa.ArrowInvalid as error:
            fault = f"{self.source} is not a table of {self.width} columns ({quoted(error)})"
            raise InputError(f"{fault}. Check its quotes, or give --separator.") from error
        last = ragged[-1] if ragged and ragged[-1].number == len(table) + len(ragged) else None
        if last and last.actual_columns < self.width and self.text[-1] not in b"\r\n" and is_date(last.text):
            self.notes += (f"The last line, {quoted(ragged.pop().text)}, is cut off and was left out.",)
        if not ragged:
            return table
        self.short = [row.number - 1 for row in ragged if row.actual_columns < self.width]
        padded = pa.table(list(map(list, zip(*map(self._padded, ragged), strict=True))), schema=table.schema)
        places = np.array([row.number - 1 for row in ragged])
        whole = np.delete(np.arange(len(table) + len(ragged)), places)
        return pa.concat_tables([table, padded]).take(np.argsort(np.r_[whole, places], kind="stable"))

    def _padded(self, row: arrow.InvalidRow) -> list[str]:
        cells = split_cells(row.text, self.separator)
        spills = any(cell.strip() for cell in cells[self.width :])
        if row.text.count("\n") > 1 or (spills and any(map(is_value, cells[: self.width]))):
            raise InputError(
                f"{self.place(row.number - 1)}: {quoted(row.text)} has {row.actual_columns} cells where the other "
                f"rows have {self.width}. Mend the row, and any quote that it leaves open."
            )
        return (cells + [""] * self.width)[: self.width]

    def _check_quotes(self, table: pa.Table) -> None:
        """Refuse a quote that is never closed, which would take the rows after it for one cell."""
        row_inside = rf"[\r\n][^\r\n]*\d[^\r\n]*{re.escape(self.separator)}|[\r\n].*{re.escape(self.separator)}\d"
        for cells in (cells for cells in table.columns if pa.types.is_string(cells.type)):
            if (row := pc.index(pc.match_substring_regex(cells, row_inside), True).as_py()) >= 0:
                fault = f"a quote opens at {quoted(cells[row])} and runs on over the rows below"
                raise InputError(f"{self.place(row)}: {fault}. Close or remove it.")
