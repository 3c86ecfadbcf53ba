"""How a text is cut into lines and cells."""

import csv
import re
from itertools import islice

from compoundrl.core.errors import require
from compoundrl.data.reading.options import ReadOptions
from compoundrl.data.reading.tables.cells import is_number, is_value
from compoundrl.data.reading.tables.sheet import SAMPLE
from compoundrl.data.reading.tables.unpack import Bytes
from compoundrl.data.reading.vocabulary import is_word

SEPARATORS = "\t;|,"
HEAD_BYTES = 1 << 20
LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
OPEN_QUOTE = re.compile(rb'(?:^|[,;|\t])"[^",;|\t]{0,200}\Z')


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
