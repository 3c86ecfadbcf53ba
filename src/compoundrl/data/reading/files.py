"""What a source holds, once it is unpacked and decoded: text, a workbook's grids, a DataFrame or a JSON document.

A file's kind is told from its content, not its name.
"""

import bz2
import datetime
import gzip
import io
import json
import lzma
import mmap
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from compoundrl.core.errors import InputError, require
from compoundrl.data.reading.numbers import EITHER
from compoundrl.data.reading.sheet import SAMPLE, check_size, is_number, listed, mostly, quoted
from compoundrl.storage.folder import path_of

Bytes: TypeAlias = bytes | mmap.mmap
CHUNK = 1 << 24
MOST_RATIO, RATIO_FROM = 100, 1 << 27
"""How many times its packed size a file may be, and the size from which that counts."""
OPENERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda stream: pa.CompressedInputStream(stream, "zstd"),
}
ZIP = b"PK\x03\x04"
WORKBOOKS = (ZIP, b"\xd0\xcf\x11\xe0")
DAMAGE = (OSError, EOFError, RuntimeError, ValueError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
MOST_PARSED = 1 << 29
"""The bytes of JSON or XML. Python's objects take some ten times the room of their text."""
SEPARATORS = "\t;|,"
GLANCE = 1 << 16
"""The bytes at either end of a text that show whether it is binary, and where its footer begins."""
MOST_BYTES = 2 * 1024**3


@dataclass(frozen=True)
class Text:
    """Lines in UTF-8."""

    data: Bytes
    guessed: bool = False
    """Whether they were decoded from an old encoding that nobody named."""


@dataclass(frozen=True)
class Grid:
    """The cells of a workbook's sheet."""

    rows: list[list[Any]]


def is_path(source: Any) -> bool:
    """Whether `source` is the path of a file, or "-"."""
    return isinstance(source, str | os.PathLike)


def is_file(source: Any) -> bool:
    """Whether `source` is a path or an open file."""
    return is_path(source) or (hasattr(source, "read") and not hasattr(source, "columns"))


def pages(source: Any, name: str, encoding: str | None = None, sheet: str | None = None) -> Iterator[tuple[str, Any]]:
    """What `source` holds, under its name for messages. Only a workbook has several pages, of which `sheet` picks one.

    A page is a `Text`, a `Grid`, a DataFrame, or the lists and dicts of JSON. Any other object is its own page.
    """
    if not is_file(source):
        is_arrow = hasattr(source, "__arrow_c_stream__") and not isinstance(source, pd.DataFrame | pd.Series)
        with refusing((pa.ArrowException,), f"A {type(source).__name__} is no table", "Give a path or a DataFrame."):
            yield name, pa.table(source).to_pandas(date_as_object=False) if is_arrow else source
        return
    data = _decompressed(read_bytes(source, name), name)
    if data[:8].startswith((b"PAR1", b"ARROW1")):
        yield name, _read_columns(data, name)
        return
    require(data[257:262] != b"ustar", f"{name} is a tar archive. Unpack it and give the folder.")
    text = data if (is_book := data[:8].startswith(WORKBOOKS)) else as_utf8(data, name, encoding)
    if is_book or (re.match(rb"\s*<", text[:100]) and re.search(rb"(?i)<(\w+:)?table\b[^>]*>\s*<", text)):
        from compoundrl.data.reading.workbook import grids

        yield from ((f"{name}, sheet {title!r}", _page(rows)) for title, rows in grids(text, name, sheet))
    elif re.match(rb'\s*(\{\s*["}]|\[\s*[{\[\]])', text[:100]):
        yield name, _read_json(text[:], name)
    else:
        _check_is_text(text[:GLANCE], name)
        yield name, Text(text, guessed=not encoding and len(text) > len(data))


def _check_is_text(head: bytes, name: str) -> None:
    remedy = "Give a CSV, JSON, Parquet or Excel file."
    require(head.count(0) < 0.01 * len(head) + 1, f"{name} is not a table: it holds binary data. {remedy}")
    require(
        not re.match(rb"\s*(<([!?]|html|table|ofx|flex|\w+ \w+=)|%PDF|OFXHEADER)", head[:100], re.I),
        f"{name} is not a table: it begins {quoted(head[:30].decode(errors='replace'))}, as HTML, XML, OFX or PDF "
        f"does. {remedy}",
    )


def _read_json(text: bytes, name: str) -> Any:
    """One document, or a list of those on each line."""
    require(len(text) <= MOST_PARSED, f"{name} is JSON past the limit of {MOST_PARSED >> 20} MiB. Save it as CSV.")
    first, _, rest = text.strip().partition(b"\n")
    with refusing((ValueError, RecursionError), f"{name} is no readable JSON", "Download it again."):
        if rest and first.rstrip().endswith((b"}", b"]")):
            return [json.loads(line) for line in text.splitlines() if line.strip()]
        return json.loads(text)


def _page(rows: list[list[Any]]) -> Grid | Text:
    """A spreadsheet that expects another separator leaves each line of a CSV file whole, in one cell."""
    last = [cell_text(cell) for row in rows[:SAMPLE] for cell in row[-1:]]
    are_lines = mostly(lambda cell: not is_number(cell) and set(cell) & set(SEPARATORS), last)
    if are_lines and not any(any(row[:-1]) for row in rows[:SAMPLE]):
        return Text("".join(f"{cell_text(row[-1])}\n" for row in rows).encode())
    return Grid(rows)


def cell_text(value: Any) -> str:
    """A cell of a workbook or a DataFrame as text."""
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if not isinstance(value, float | np.floating):
        return str(getattr(value, "value", value))  # which for a workbook's error is its text, such as #N/A
    # The number 1.234 is not in doubt, as that text would be.
    return str(int(value)) if value.is_integer() else str(value) + "0" * bool(re.match(EITHER, str(value)))


class _Mapped(mmap.mmap):
    """A large file where it lies: copying it would take a quarter as long as parsing it."""

    in_arrow: pa.Buffer
    """The same file, mapped by Arrow."""


def in_arrow(data: Bytes) -> pa.Buffer:
    """`data` in memory that Arrow owns.

    Its threads may let go of their input after a read has returned. Letting go of a Python object takes the GIL, and
    a thread that asks for that while the interpreter shuts down is killed, which aborts the process.
    """
    if isinstance(data, _Mapped):
        return data.in_arrow
    buffer = pa.allocate_buffer(len(data))
    pa.FixedSizeBufferWriter(buffer).write(data)
    return buffer


class Member(zipfile.Path):
    """A file in a zip archive, whose path is as if the archive were a folder."""

    __fspath__ = zipfile.Path.__str__


def zip_members(path: Path) -> dict[str, Member]:
    """The files in the archive at `path`, if it is one."""
    if not zipfile.is_zipfile(path):
        return {}
    with _unpacking(str(path)):
        archive = zipfile.ZipFile(path)
    _check_unpacked(sum(item.file_size for item in archive.infolist()), str(path), path.stat().st_size)
    return {name: Member(archive, name) for name in sorted(archive.namelist())}


def read_bytes(source: Any, name: str) -> Bytes:
    """The content of a path, of "-" for standard input, or of an open file."""
    if isinstance(source, Member):
        with _unpacking(name):
            return source.read_bytes()
    if hasattr(source, "read"):
        return _drained(source, name)
    if str(source) == "-":
        return _drained(getattr(sys.stdin, "buffer", sys.stdin), name)
    path = path_of(source)
    try:
        size = path.stat().st_size
        _check_unpacked(size, name)
        with path.open("rb") as file:
            if size <= CHUNK:
                return _drained(file, name)
            mapped = _Mapped(file.fileno(), 0, access=mmap.ACCESS_READ)
        mapped.in_arrow = pa.memory_map(os.fsencode(path)).read_buffer()
        return mapped
    except OSError as error:
        raise InputError(f"{name} cannot be opened: {error.strerror}. Give the path of a file.") from error


def _decompressed(data: Bytes, name: str) -> Bytes:
    """`data` without its gzip, bzip2, xz, zstd or zip wrapping. A workbook is left as it is."""
    with _unpacking(name):
        stream = _opened(data, name)
        return data if stream is None else _drained(stream, name, len(data))


def _unpacking(name: str) -> AbstractContextManager[None]:
    return refusing(DAMAGE, f"{name} cannot be unpacked", "Download or export it again.")


def as_utf8(data: Bytes, name: str, encoding: str | None) -> Bytes:
    """`data` in UTF-8, with no byte-order mark."""
    if not encoding and np.frombuffer(data, np.int8).min(initial=1) > 0:
        return data  # ASCII is UTF-8 already, and copying it would take a third as long as parsing it.
    import chardet

    # Numbers are the same in every encoding, and would drown the few letters that tell which it is.
    words, modern = re.sub(rb'[-+\d\s.,;:/"TZ]{4,}', b" ", data), chardet.EncodingEra.MODERN_WEB
    encoding = encoding or chardet.detect(words, encoding_era=modern, max_bytes=len(data))["encoding"]
    try:
        return _drained(io.TextIOWrapper(pa.BufferReader(data), encoding or "utf-8", "replace", newline=""), name)
    except (LookupError, UnicodeError) as error:
        raise InputError(f"--encoding {encoding} cannot read {name}. Give one such as utf-8 or cp1252.") from error


def _drained(stream: IO[Any], name: str, packed: int = MOST_BYTES) -> bytes:
    """All that is left in `stream`. Text comes as UTF-8, without the byte-order marks of files that were joined."""
    held = io.BytesIO()
    while chunk := stream.read(CHUNK):
        held.write(chunk.replace("\ufeff", "").encode(errors="replace") if isinstance(chunk, str) else chunk)
        _check_unpacked(held.tell(), name, packed)
    return held.getvalue()


def _opened(data: Bytes, name: str) -> IO[bytes] | None:
    if magic := next(filter(data[:8].startswith, OPENERS), None):
        return OPENERS[magic](pa.BufferReader(data))
    if data[:4] != ZIP:
        return None
    archive = zipfile.ZipFile(io.BytesIO(data))
    if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
        return None
    files = [item for item in archive.infolist() if not item.is_dir() and "__MACOSX" not in item.filename]
    tables = [item for item in files if item.filename.lower().endswith(".csv")] or files
    require(
        len(tables) == 1,
        f"{name} holds {len(tables)} files ({listed([item.filename for item in tables])}). Unzip it and give "
        "the folder.",
    )
    _check_unpacked(tables[0].file_size, name)
    return archive.open(tables[0])


def _check_unpacked(size: int, name: str, packed: int = MOST_BYTES) -> None:
    """Refuse a file of `packed` bytes that unpacks to `size`, if that is past a limit."""
    require(
        size <= MOST_BYTES,
        f"{name} holds more than the limit of {MOST_BYTES >> 30} GiB, uncompressed. Export a shorter span or "
        "longer bars.",
    )
    require(
        size <= max(RATIO_FROM, MOST_RATIO * packed),
        f"{name} unpacks to more than the limit of {MOST_RATIO} times its size, as no prices do. If it is a price "
        "file, save it uncompressed.",
    )


def _read_columns(data: Bytes, name: str) -> pd.DataFrame:
    """A Parquet or Feather file. Its size is judged from its metadata, before anything is unpacked."""
    from pyarrow import dataset

    kind = dataset.ParquetFileFormat() if data[:4] == b"PAR1" else dataset.IpcFileFormat()
    errors = (pa.ArrowException, KeyError, TypeError, *DAMAGE)
    with refusing(errors, f"{name} is no readable Parquet or Feather file", "Export it again."):
        file = kind.make_fragment(in_arrow(data))
        rows, columns = file.count_rows(), len(file.physical_schema)
        check_size(name, rows, columns)
        stored = sum(group.total_byte_size for group in getattr(file, "row_groups", ()))
        _check_unpacked(max(4 * rows * columns, stored), f"{name}, with {rows:,} rows,", len(data))
        return file.to_table().to_pandas(date_as_object=False, split_blocks=True, self_destruct=True)


@contextmanager
def refusing(errors: tuple[type[Exception], ...], fault: str, remedy: str) -> Iterator[None]:
    """Turns a library's `errors` into a refusal."""
    try:
        yield
    except InputError:
        raise
    except errors as error:
        raise InputError(f"{fault}: {error}. {remedy}") from error
