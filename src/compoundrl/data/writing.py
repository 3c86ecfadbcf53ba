"""Tables as CSV that reads back exactly, and that does nothing when a spreadsheet opens it."""

import io
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from compoundrl.data.prices import stamps_of
from compoundrl.data.reading.files import is_path

FORMULA = r"^(\s*[-+=@＝＋－＠]|[\t\r])"
CHUNK = 1 << 18


def write_csv(frame: pd.DataFrame, target: Any) -> None:
    """Write the columns of `frame` to a path or an open file, with ISO 8601 times and exact floats.

    Text that a spreadsheet would run as a formula gets an apostrophe before it, which the readers drop.
    """
    if is_path(target):
        with Path(target).open("wb") as file:
            _write(frame, file)
    else:
        _write(frame, target)


def csv_bytes(frame: pd.DataFrame) -> bytes:
    """`frame` as a CSV file."""
    file = io.BytesIO()
    write_csv(frame, file)
    return file.getvalue()


def _write(frame: pd.DataFrame, file: IO[Any]) -> None:
    def put(data: bytes) -> None:
        file.write(data.decode() if isinstance(file, io.TextIOBase) else data)

    names = _inert(pa.array([str(name) for name in frame.columns], pa.string())).to_pylist()
    put((",".join(map(_quoted, names)) + "\n").encode())
    columns = [frame.iloc[:, index] for index in range(frame.shape[1])]
    table = pa.Table.from_arrays([_typed(column) for column in columns], names=names)
    # Arrow quotes all text or none, and times are text by the time that it sees them.
    has_text = any(column.dtype.kind not in "fiubM" for column in columns)
    style = csv.WriteOptions(include_header=False, quoting_style="needed" if has_text else "none")
    for batch in table.to_batches(CHUNK):
        cells = [_iso(column) if pa.types.is_timestamp(column.type) else column for column in batch.columns]
        sink = pa.BufferOutputStream()
        csv.write_csv(pa.Table.from_arrays(cells, names=names), sink, style)
        put(sink.getvalue().to_pybytes())


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"' if set(name) & set(',;|\t"\r\n') else name


def _inert(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(text, FORMULA, r"'\1")


def _typed(column: pd.Series) -> pa.Array:
    if column.dtype.kind == "M":
        stamps = stamps_of(pd.DatetimeIndex(column))
        known = stamps[~np.isnat(stamps)]
        unit = next(unit for unit in ("s", "ms", "us", "ns") if (known.astype(f"M8[{unit}]") == known).all())
        return pa.array(stamps.astype(f"M8[{unit}]"), pa.timestamp(unit, column.dt.tz and "UTC"), from_pandas=True)
    if column.dtype.kind in "fiub":
        return pa.array(column, pa.float64() if column.dtype.kind == "f" else None, from_pandas=True)
    return _inert(pa.array(column.astype("str"), pa.string(), from_pandas=True))


def _iso(times: pa.Array) -> pa.Array:
    text = pc.binary_replace_slice(times.cast(pa.timestamp(times.type.unit)).cast(pa.string()), 10, 11, "T")
    return pc.binary_join_element_wise(text, "Z", "") if times.type.tz else text
