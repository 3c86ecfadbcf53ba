"""Tables as CSV that reads back exactly, and that does nothing when a spreadsheet opens it."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from compoundrl.data.prices import stamps_of

FORMULA = r"^(\s*[-+=@＝＋－＠]|[\t\r])"


def csv_bytes(frame: pd.DataFrame) -> bytes:
    """The columns of `frame` as a CSV file, with ISO 8601 times and exact floats.

    Text that a spreadsheet would run as a formula gets an apostrophe before it, which the readers drop.
    """
    names = _inert(pa.array([str(name) for name in frame.columns], pa.string())).to_pylist()
    # Arrow quotes all text or none, and times are text by the time that it sees them.
    quoting = "none" if all(kind.kind in "fiubM" for kind in frame.dtypes) else "needed"
    file = io.BytesIO()
    file.write((",".join(map(_quoted, names)) + "\n").encode())
    table = pa.table([_cells(column) for _, column in frame.items()], names)
    csv.write_csv(table, file, csv.WriteOptions(include_header=False, quoting_style=quoting, batch_size=1 << 16))
    return file.getvalue()


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"' if set(name) & set(',;|\t"\r\n') else name


def _inert(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(text, FORMULA, r"'\1")


def _cells(column: pd.Series) -> pa.Array:
    if column.dtype.kind == "M":
        stamps = stamps_of(pd.DatetimeIndex(column))
        known = stamps[~np.isnat(stamps)]
        unit = next(unit for unit in ("s", "ms", "us", "ns") if (known.astype(f"M8[{unit}]") == known).all())
        text = pa.array(stamps.astype(f"M8[{unit}]"), from_pandas=True).cast(pa.large_string())
        text = pc.binary_replace_slice(text, 10, 11, "T")
        return pc.binary_replace_slice(text, 99, 99, "Z") if column.dt.tz else text
    if column.dtype.kind in "fiub":
        return pa.array(column, pa.float64() if column.dtype.kind == "f" else None, from_pandas=True)
    return _inert(pa.array(column.astype("str"), pa.string(), from_pandas=True))
