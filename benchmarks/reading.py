"""Time the reader beside pandas: python benchmarks/reading.py [ROWS]."""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from compoundrl.data.positions import positions_frame, read_positions
from compoundrl.data.reading.reader import read_prices
from compoundrl.data.writing import csv_bytes


def market(rows):
    random = np.random.default_rng(0)
    close = 1500 * np.exp(random.normal(0, 2e-4, rows).cumsum())
    opens = np.r_[1500, close[:-1]]
    bars = {"open": opens, "high": np.maximum(opens, close) + 0.1, "low": np.minimum(opens, close) - 0.1}
    frame = pd.DataFrame(bars | {"close": close, "volume": random.integers(1, 10_000, rows)}).round(2)
    frame.insert(0, "time", pd.date_range("2010-01-01", periods=rows, freq="min"))
    return frame


def write_untidy(frame, path):
    """Newest first, with a title, a footer, semicolons, decimal commas and the day first."""
    table = pa.Table.from_pandas(frame[::-1], preserve_index=False)
    cells = [pc.strftime(table["time"], "%d.%m.%Y %H:%M")]
    cells += [pc.replace_substring(column.cast(pa.string()), ".", ",") for column in table.columns[1:]]
    style = csv.WriteOptions(include_header=False, delimiter=";", quoting_style="none")
    with path.open("wb") as file:
        file.write("Kurse\n\nDatum;Eröffnung;Hoch;Tief;Schluss;Volumen\n".encode())
        csv.write_csv(pa.table(cells, names=table.column_names), file, style)
        file.write(b"Quelle: eine Bank\n")


def best(*jobs, repeats=3):
    """The least wall and processor seconds of each job. They take turns, so that noise falls on all."""
    seconds = np.empty((repeats, len(jobs), 2))
    for repeat in range(repeats):
        for number, job in enumerate(jobs):
            wall, processor = time.perf_counter(), time.process_time()
            job()
            seconds[repeat, number] = time.perf_counter() - wall, time.process_time() - processor
    return seconds.min(axis=0)


def show(work, figures, unit="s"):
    print(f"{work:<52}{figures[0]:8.3f} {unit} wall{figures[1]:8.3f} {unit} processor")


def main(rows):
    frame = market(rows)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "prices.csv"
        path.write_bytes(csv_bytes(frame))
        ours, theirs = best(partial(read_prices, path), partial(pd.read_csv, path, engine="pyarrow"))
        show(f"clean CSV, {rows:,} rows", ours)
        show("pandas.read_csv with pyarrow", theirs)
        show("ratio", ours / theirs, "×")
        for count in (rows // 50, rows // 5):
            write_untidy(frame[:count], path)
            show(f"untidy CSV, {count:,} rows", *best(partial(read_prices, path), repeats=1))
        frame = frame[: rows // 5]
        show(f"DataFrame, {len(frame):,} rows", *best(partial(read_prices, frame)))
        prices = read_prices(frame)
        positions = positions_frame(prices, 0, np.random.default_rng(0).random(len(prices)))
        show("positions from a DataFrame", *best(partial(read_positions, positions, prices)))
        show("positions to CSV", *best(lambda: path.write_bytes(csv_bytes(positions))))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 5_000_000)
