"""Any source of a table as a sheet, with a row for each time."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from compoundrl.core.errors import InputError, require
from compoundrl.data.reading.delimited import read_delimited
from compoundrl.data.reading.files import Grid, Text, cell_text, is_file, is_path, pages, refusing
from compoundrl.data.reading.header import find_header
from compoundrl.data.reading.options import ReadOptions
from compoundrl.data.reading.sheet import (
    SAMPLE,
    Column,
    Sheet,
    check_size,
    in_turn,
    is_clock,
    is_date,
    listed,
    mostly,
    picked,
    quoted,
)
from compoundrl.data.reading.vocabulary import EVENTS, MONTH_OF, PATTERNS, field_likeness, folded, is_word, role_of

Key = TypeVar("Key")
NUMBERS = ("floating", "integer", "mixed-integer-float", "decimal")
"""What pandas calls a column of objects that are all numbers."""
TYPED = (pa.types.is_floating, pa.types.is_integer, pa.types.is_timestamp, pa.types.is_boolean)
CHART_EVENTS = {"dividends": "Dividends", "capitalGains": "Capital Gains", "splits": "Stock Splits"}
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


def load_sheet(source: Any, options: ReadOptions) -> Sheet:
    """The table in a path, "-", an open file, or a table of pandas, Polars or Arrow. Of several, the likeliest."""
    name = "The input" if is_file(source) else "The DataFrame"
    name = os.fspath(source) if is_path(source) and str(source) != "-" else name
    sheets, refusals = [], []
    for title, page in pages(source, name, options.encoding, options.sheet):
        try:
            sheets.append(_sheet(page, title, options, in_file=is_file(source)))
        except InputError as refusal:
            refusals.append(refusal)
    if not sheets:
        raise next(iter(refusals), InputError(f"{name} holds no table. Save the prices as CSV or Parquet."))
    return ungridded(_likeliest(sheets) if len(sheets) > 1 else sheets[0])


def _sheet(page: Any, name: str, options: ReadOptions, *, in_file: bool) -> Sheet:
    if isinstance(page, Text):
        return replace(read_delimited(page.data, name, options), guessed=page.guessed)
    if isinstance(page, Grid):
        return _read_grid(page.rows, name, options)
    if isinstance(page, pd.Series):
        page = page.to_frame("close" if page.name is None else page.name)
    if isinstance(page, pd.DataFrame):
        text = _text_with_header(page)
        return read_delimited(text, name, options) if text else _read_frame(page, name)
    require(in_file, f"A {type(page).__name__} cannot be read as a table. Give a path or a DataFrame.")
    return replace(_read_frame(frame_in(page, name), name), decimal="point")


def _likeliest(sheets: list[Sheet]) -> Sheet:
    """The one of a workbook's `sheets` that holds its prices."""
    best = max(sheets, key=lambda sheet: (len(sheet) > 10, bool(sheet.named("time")), bool(sheet.named("close"))))
    titles = [sheet.source.rpartition(", sheet ")[2] for sheet in sheets if sheet is not best]
    events = [title for title in titles if re.search(PATTERNS["event_table"], title[1:-1])]
    require(
        not events or any(map(best.named, (*EVENTS, "adj_close"))),
        f"{best.source} has no column of dividends or splits, and the sheet {listed(events)} would not be used. Put "
        "them in a column beside the prices, or name the sheet of prices with --sheet if those are adjusted.",
    )
    return best.noted(f"Of {len(sheets)} sheets with numbers, {best.source} was read. --sheet chooses another.")


def _read_grid(rows: list[list[Any]], name: str, options: ReadOptions) -> Sheet:
    header = find_header([list(map(cell_text, row)) for row in rows[: options.skip_rows + SAMPLE]], name, options)
    return Sheet(
        source=name,
        columns=header.columns(map(_cells, zip(*rows[header.first_row :], strict=True))),
        place=lambda row: f"{name}, row {header.first_row + row + 1}",
        continental=True,
        titles=header.titles,
    )


def _cells(values: Sequence[Any]) -> pa.ChunkedArray:
    if all(value == "" or type(value) in (int, float) for value in values):
        return pa.chunked_array([[None if value == "" else float(value) for value in values]], pa.float64())
    return pa.chunked_array([list(map(cell_text, values))], pa.string())


def ungridded(sheet: Sheet) -> Sheet:
    """A grid of years by months, or of months by years, as a row for each month. Any other sheet as it is."""
    if len(sheet) > 500 or len(sheet.columns) < 3:
        return sheet
    # A column called Year may also be each year's total.
    labels = (sheet.columns[index].text.to_pylist() for index in (0, *sheet.named("year")))
    down = max(labels, key=lambda texts: len(_years(texts)))
    across = [column.name for column in sheet.columns[:500]]
    for rows, columns in ((_years(down), _months(across)), (_months(down), _years(across))):
        # Totals and averages are named for neither.
        cells = sorted((max(a, b), min(a, b), row, column) for row, a in rows.items() for column, b in columns.items())
        if len({month for _, month, _, _ in cells}) == 12 and len({cell[:2] for cell in cells}) == len(cells):
            values = _chained([sheet.columns[column].cells[row : row + 1] for *_, row, column in cells], sheet.decimal)
            dates = pa.chunked_array([[f"{year}-{month:02}" for year, month, _, _ in cells]])
            place = picked(sheet.place, np.array([row for *_, row, _ in cells]))
            return replace(sheet, columns=(Column("date", dates), Column("value", values)), place=place, short=None)
    return sheet


def _years(labels: list[str]) -> dict[int, int]:
    return {place: int(text[:4]) for place, text in enumerate(labels) if re.fullmatch(r"(18|19|20)\d\d(\.0|\*)?", text)}


def _months(labels: list[str]) -> dict[int, int]:
    numbers = {str(month): month for month in range(1, 13)} if len(labels) < 16 else {}
    found = (MONTH_OF.get(name := folded(text).strip(". %")) or numbers.get(name) for text in labels)
    return {place: month for place, month in enumerate(found) if month}


def stacked(sheets: Mapping[Key, Sheet], kind: Callable[[Key], Hashable]) -> dict[Key, Sheet]:
    """Sheets of one `kind` and header that each list many symbols, as one under the first's key.

    So an exchange's daily files are parsed once, and not once for each symbol and day.
    """
    groups = defaultdict(list)
    for key, sheet in sheets.items():
        groups[(kind(key), *(column.name for column in sheet.columns)) if _lists_symbols(sheet) else key].append(key)
    return {keys[0]: _stack([_dated(sheets[key]) for key in keys]) for keys in groups.values()}


def _lists_symbols(sheet: Sheet) -> bool:
    return any(len(set(sheet.columns[index].sample)) > 1 for index in sheet.named("symbol")[:1])


def _dated(sheet: Sheet) -> Sheet:
    """One day's symbols or times of day, with the date that only their file's name gives."""
    found = re.search(r"\d{4}-\d\d-\d\d|\d{8}|\d\d-?[A-Za-z]{3}-?\d{4}|\d{6}", Path(sheet.source).name)
    if not found or not sheet.has_header or any(mostly(is_date, column.sample[:5]) for column in sheet.columns):
        return sheet
    times = [sheet.columns[index].sample for index in sheet.named("time")]
    if not (all(mostly(is_clock, cells) for cells in times) if times else _lists_symbols(sheet)):
        return sheet
    return replace(sheet, columns=(*sheet.columns, Column("date", pa.chunked_array([[found[0]] * len(sheet)]))))


def _stack(sheets: Sequence[Sheet]) -> Sheet:
    if len(sheets) == 1:
        return sheets[0]
    decimal = next(filter(None, (sheet.decimal for sheet in sheets)), None)
    columns = zip(*(sheet.columns for sheet in sheets), strict=False)
    return replace(
        sheets[0],
        source=f"{sheets[0].source} and {len(sheets) - 1:,} more",
        columns=tuple(replace(alike[0], cells=_chained([each.cells for each in alike], decimal)) for alike in columns),
        place=in_turn([sheet.place for sheet in sheets], list(map(len, sheets))),
        short=np.concatenate([np.zeros(len(each), bool) if each.short is None else each.short for each in sheets]),
        decimal=decimal,
    )


def _chained(parts: list[pa.ChunkedArray], decimal: str | None) -> pa.ChunkedArray:
    """Columns end to end: as text, if they were not all parsed alike."""
    if len({part.type for part in parts}) > 1:
        marks = ("," if decimal == "comma" and pa.types.is_floating(part.type) else "." for part in parts)
        parts = [pc.replace_substring(part.cast(pa.string()), ".", next(marks)) for part in parts]
    return pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type)


def _read_frame(frame: pd.DataFrame, source: str) -> Sheet:
    """The index and columns of `frame`. Numbers are shared with it, not copied."""
    check_size(source, 1, frame.shape[1])
    require(frame.shape[1], f"{source} has an index and no columns. Check the separator that it was read with.")
    require(len(frame), f"{source} has 0 rows of data. Check what loaded it.")
    index = frame.index
    # As pandas reads a file without a header. Numbered columns of floats alone are assets.
    numbered = _is_plain(index) and list(frame.columns) == list(range(frame.shape[1]))
    headerless = numbered and (frame.dtypes[0].kind != "f" or frame[0].median() > 1e8)
    labels = [("", "")] * frame.shape[1] if headerless else _labels(frame.columns, source)
    # Taking a column out of a frame costs more than all that is done with it here.
    floats = frame.shape[1] > 20 and (frame.dtypes == np.float64).all()
    cells = map(_typed, frame.to_numpy().T if floats else (column for _, column in frame.items()))
    columns = [Column(name, each, symbol) for (name, symbol), each in zip(labels, cells, strict=True)]
    if not _is_plain(index):
        levels = (index.get_level_values(level) for level in range(index.nlevels))
        columns[:0] = [Column(_index_name(level, index.nlevels), _typed(level)) for level in levels]
    return Sheet(source=source, columns=tuple(columns), place=lambda row: f"{source}, row {row} (counting from 0)")


def _is_plain(index: pd.Index) -> bool:
    return isinstance(index, pd.RangeIndex) and index.name is None and (index.start, index.step) == (0, 1)


def _text_with_header(frame: pd.DataFrame) -> bytes | None:
    """The file that `frame` came from, if pandas left the lower rows of its header among the data."""
    if frame.empty or frame.columns.nlevels > 1:
        return None
    corner = frame.iloc[0, 0] if _is_plain(frame.index) else frame.index[0]
    if not isinstance(corner, str) or not is_word(corner) or any(kind.kind != "O" for kind in frame.dtypes):
        return None
    text = frame.to_csv(header=list(map(_label, frame.columns)), index=not _is_plain(frame.index))
    return text.encode(errors="replace")


def _typed(values: Any) -> pa.ChunkedArray:
    """A pandas column as numbers, time stamps, or else text."""
    if isinstance(values.dtype, pd.PeriodDtype):
        values = pd.PeriodIndex(values).to_timestamp()
    if values.dtype.kind == "m":
        values = (pd.Timestamp(0) + pd.TimedeltaIndex(values)).strftime("%H:%M:%S.%f")
    if values.dtype == object and pd.api.types.infer_dtype(values) in NUMBERS:
        values = pd.to_numeric(values)
    # Arrow would force objects into the type of the first: 43833 below a date would be a moment of 1970.
    if values.dtype != object:
        with suppress(pa.ArrowException, TypeError, OverflowError):
            # Marking each NaN as null would cost a pass over the numbers, for nothing.
            cells = _chunked(pa.array(values, from_pandas=values.dtype not in (np.float32, float)))
            cells = cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells
            cells = cells.cast(pa.timestamp("us")) if pa.types.is_date(cells.type) else cells
            if any(kind(cells.type) for kind in TYPED):
                return cells
    return _chunked(pa.array(pd.Series(values, copy=False).astype("str").fillna(""), pa.large_string()))


def _chunked(cells: pa.Array | pa.ChunkedArray) -> pa.ChunkedArray:
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])


def _label(label: Hashable) -> str:
    return "" if label is None or str(label).startswith("Unnamed: ") else str(label).strip()


def _index_name(level: pd.Index, levels: int) -> str:
    if level.dtype.kind == "M" and role_of(_label(level.name))[0] != "time":
        return "time"
    if level.name is None and levels > 1 and level.dtype.kind == "O" and not str(level[0])[:1].isdigit():
        return "symbol"
    return _label(level.name)


def _labels(columns: pd.Index, source: str) -> list[tuple[str, str]]:
    """Each column's field and symbol. Of two levels, the fields are the one that looks more like them."""
    if columns.nlevels == 1:
        return [(_label(label[0] if isinstance(columns, pd.MultiIndex) else label), "") for label in columns]
    require(columns.nlevels == 2, f"{source} has {columns.nlevels} levels of columns. Keep field and symbol.")
    levels = [[_label(label) for label in columns.get_level_values(level)] for level in range(2)]
    fields, symbols = sorted(levels, key=field_likeness, reverse=True)
    return [(field, symbol) if field else (symbol, "") for field, symbol in zip(fields, symbols, strict=True)]


def frame_in(document: Any, source: str) -> pd.DataFrame:
    """The longest table in a JSON document, wherever that is. Tables alike under several keys are assets."""
    with refusing(MALFORMED, f"{source} is no readable JSON", "Download it again."):
        tables = dict(_tables(document, ""))
    if not tables:
        raise InputError(f"{source} is not a table: it holds {quoted(json.dumps(document))}. Export it again.")
    best = max(tables.values(), key=lambda table: (len(table), table.shape[1]))
    alike = {name: table for name, table in tables.items() if name.isupper() and table.columns.equals(best.columns)}
    if len(alike) > 1 and "symbol" not in best and 0 not in best:
        return pd.concat(alike, names=["symbol", None]).reset_index("symbol").reset_index(drop=True)
    return best


def _tables(node: Any, name: str) -> Iterator[tuple[str, pd.DataFrame]]:
    if isinstance(node, list) and len(node) == 1:
        yield from _tables(node[0], name)
    elif isinstance(node, list) and node and isinstance(node[0], list | dict):
        yield name, pd.json_normalize(node, sep="_") if isinstance(node[0], dict) else pd.DataFrame(node)
    elif isinstance(node, dict):
        if (table := _keyed(node)) is not None:
            yield name, table
        for key, child in node.items():
            yield from _tables(child, key)


def _keyed(node: dict[str, Any]) -> pd.DataFrame | None:
    """The table in a mapping: names beside rows, a value or record for each time, or a list or record a column."""
    for key in ("columns", "column_names", "fields"):
        if "data" in node and isinstance(names := node.get(key), list) and all(isinstance(n, str) for n in names):
            return pd.DataFrame(node["data"], node.get("index"), names)
    children = list(node.values())
    if children[1:] and all(isinstance(each, dict) and each.keys() == children[0].keys() for each in children):
        by_time = all(key[:1].isdigit() for key in node) and len(node) > len(children[0])
        return pd.DataFrame.from_dict(node, "index" if by_time else "columns")
    if children[1:] and all(key[:1].isdigit() and not isinstance(each, list | dict) for key, each in node.items()):
        return pd.DataFrame({"time": list(node), "value": children})
    columns = dict(_lists(node))
    is_table = len(columns) > 1 and len(set(map(len, columns.values()))) == 1
    return _with_chart_events(pd.DataFrame(columns), node) if is_table else None


def _with_chart_events(table: pd.DataFrame, chart: dict[str, Any]) -> pd.DataFrame:
    """`table` with the events and the currency that Yahoo's chart keeps beside it, in the columns of yfinance."""
    if "timestamp" not in chart or "indicators" not in chart:
        return table
    for kind, events in chart.get("events", {}).items():
        if name := CHART_EVENTS.get(kind):
            listed = events.values() if isinstance(events, dict) else events
            sizes = [
                (e["date"], e["numerator"] / e["denominator"] if kind == "splits" else e["amount"]) for e in listed
            ]
            table = table.merge(pd.DataFrame(sizes, columns=["timestamp", name]), "outer").fillna({name: 0})
    return table.assign(currency=chart.get("meta", {}).get("currency"))


def _lists(node: Any) -> Iterator[tuple[str, list[Any]]]:
    """The lists of plain values in and below a mapping, such as one for each column."""
    for key, child in node.items() if isinstance(node, dict) else ():
        if isinstance(child, list) and len(child) > 1 and not isinstance(child[0], list | dict):
            yield key, child
        elif key != "meta":
            yield from _lists(child[0] if isinstance(child, list) and len(child) == 1 else child)
