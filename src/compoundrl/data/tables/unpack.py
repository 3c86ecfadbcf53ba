"""A source's bytes, decompressed and within the limit of size."""

import bz2
import gzip
import io
import lzma
import mmap
import sys
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, TypeAlias

import pyarrow as pa

from compoundrl.core.errors import InputError, require
from compoundrl.data.tables.sheet import MOST_BYTES, listed

Bytes: TypeAlias = bytes | mmap.mmap
CHUNK = 1 << 24
HELD = 1 << 27
"""More than this is first counted without being kept, so that refusing it takes little memory."""
MOST_RATIO = 100
"""How many times its packed size a file may be, once it is past `HELD`."""
OPENERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda stream: pa.CompressedInputStream(stream, "zstd"),
}
DAMAGE = (OSError, EOFError, RuntimeError, ValueError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def read_bytes(source: Any, name: str) -> Bytes:
    """The content of a path, of "-" for standard input, or of an open file."""
    if hasattr(source, "read"):
        return _drained(source, name)
    if str(source) == "-":
        return _drained(getattr(sys.stdin, "buffer", sys.stdin), name)
    path = Path(source).expanduser()
    try:
        size = path.stat().st_size
        _check(size, name)
        with path.open("rb") as file:
            # Copying a large file would take a quarter as long as parsing it.
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if size > CHUNK else _drained(file, name)
    except OSError as error:
        raise InputError(f"{name} cannot be opened: {error.strerror}. Give the path of a file.") from error


def decompressed(data: Bytes, name: str) -> Bytes:
    """`data` without its gzip, bzip2, xz, zstd or zip wrapping. A workbook is left as it is."""
    try:
        opener = _opener(data, name)
        if opener is None:
            return data
        with opener() as stream:
            held = stream.read(HELD)
            size = len(held)
            while chunk := stream.read(CHUNK):
                size += len(chunk)
                _check(size, name)
                require(
                    size <= MOST_RATIO * len(data),
                    f"{name} unpacks to more than the limit of {MOST_RATIO} times its size, as no prices "
                    "do. If it is a price file, unpack it first.",
                )
        if size == len(held):
            return held
        with opener() as stream:
            return stream.read(size)
    except InputError:
        raise
    except DAMAGE as error:
        raise InputError(f"{name} cannot be unpacked: {error}. Download or export it again.") from error


def _opener(data: Bytes, name: str) -> Callable[[], Any] | None:
    if magic := next(filter(data[:8].startswith, OPENERS), None):
        return lambda: OPENERS[magic](io.BytesIO(data))
    if not data[:8].startswith(b"PK\x03\x04"):
        return None
    archive = zipfile.ZipFile(io.BytesIO(data))
    if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
        return None
    files = [item for item in archive.infolist() if not item.is_dir() and "__MACOSX" not in item.filename]
    tables = [item for item in files if item.filename.lower().endswith(".csv")] or files
    require(
        len(tables) == 1,
        f"{name} holds {len(tables)} files ({listed([item.filename for item in tables])}). Unzip it and give "
        "the ones to read.",
    )
    _check(tables[0].file_size, name)
    return lambda: archive.open(tables[0])


def _drained(stream: IO[Any], name: str) -> bytes:
    held = io.BytesIO()
    while chunk := stream.read(CHUNK):
        held.write(chunk.encode(errors="replace") if isinstance(chunk, str) else chunk)
        _check(held.tell(), name)
    return held.getvalue()


def _check(size: int, name: str) -> None:
    require(
        size <= MOST_BYTES,
        f"{name} holds more than the limit of {MOST_BYTES >> 30} GiB, uncompressed. Export a shorter span or "
        "longer bars.",
    )
