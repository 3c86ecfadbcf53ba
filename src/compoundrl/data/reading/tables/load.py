"""Any source of a table, as a sheet. A file's kind is told from its content, not its name."""

import os
from typing import Any

import pandas as pd
import pyarrow as pa

from compoundrl.core.errors import InputError, require
from compoundrl.data.reading.options import ReadOptions
from compoundrl.data.reading.tables.delimited import read_delimited
from compoundrl.data.reading.tables.frames import read_frame, text_with_header
from compoundrl.data.reading.tables.sheet import MOST_BYTES, Sheet, check_size
from compoundrl.data.reading.tables.unpack import ZIP, Bytes, as_utf8, decompressed, read_bytes


def is_path(source: Any) -> bool:
    """Whether `source` is the path of a file, or "-"."""
    return isinstance(source, str | os.PathLike)


def load_sheet(source: Any, options: ReadOptions) -> Sheet:
    """The table in a path, "-", an open file or a DataFrame."""
    if isinstance(source, pd.DataFrame):
        text = text_with_header(source)
        return read_delimited(text, "The DataFrame", options) if text else read_frame(source, "The DataFrame")
    require(
        is_path(source) or hasattr(source, "read"),
        f"A {type(source).__name__} cannot be read as a table. Give a path, a DataFrame or a Series.",
    )
    name = "The input" if not is_path(source) or str(source) == "-" else os.fspath(source)
    data = decompressed(read_bytes(source, name), name)
    if data[:8].startswith(b"PAR1"):
        return read_frame(_parquet(data, name), name)
    if data[:8].startswith((ZIP, b"\xd0\xcf\x11\xe0")):
        from compoundrl.data.reading.tables.workbook import read_workbook

        return read_workbook(data, name, options)
    require(data[257:262] != b"ustar", f"{name} is a tar archive. Unpack it and give the files to read.")
    return read_delimited(as_utf8(data, name, options.encoding), name, options)


def _parquet(data: Bytes, name: str) -> pd.DataFrame:
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(pa.BufferReader(data))
        about = file.metadata
        check_size(name, about.num_rows, about.num_columns)
        size = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
        require(size <= MOST_BYTES, f"{name} unpacks to over the limit of {MOST_BYTES >> 30} GiB. Export less.")
        return file.read().to_pandas(date_as_object=False)
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{name} is no readable Parquet file: {error}. Export it again.") from error
