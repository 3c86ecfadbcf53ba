"""Tables in which a column says which asset each row is about."""

from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from compoundrl.data.reading.roles import Chosen
from compoundrl.data.reading.tables.numbers import is_empty, is_numeric
from compoundrl.data.reading.tables.sheet import Sheet
from compoundrl.data.reading.tables.time_columns import is_dated
from compoundrl.data.reading.tables.timeline import Timeline
from compoundrl.data.reading.vocabulary import folded, key, role_of


def rows_by_symbol(line: Timeline, column: int) -> dict[str, NDArray[np.intp] | None]:
    """The rows of each symbol in `column`; None for all rows."""
    cells = pc.utf8_trim(line.sheet.columns[column].cells.cast(pa.string()).fill_null(""), " \t'\0\xa0")
    coded = cells.combine_chunks().dictionary_encode()
    names, codes = coded.dictionary.to_pylist(), coded.indices.to_numpy()
    if len([name for name in names if name]) <= 1:
        return {max(names): None}
    if "" in names:
        row = int((codes == names.index("")).argmax())
        raise line.sheet.refusal(row, column, "names no symbol. Fill it in, or give --columns symbol=none.")
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    spellings: dict[str, dict[str, NDArray[np.intp]]] = defaultdict(dict)
    for name, rows in zip(names, groups, strict=True):
        spellings[folded(name).rstrip(".")][name] = rows
    return {name: rows for alike in spellings.values() for name, rows in _merged(alike, line).items()}


def _merged(alike: dict[str, NDArray[np.intp]], line: Timeline) -> dict[str, NDArray[np.intp]]:
    """aapl and AAPL as one symbol, in its commonest spelling, unless both have a row at one time."""
    if len(alike) == 1:
        return alike
    rows = np.sort(np.concatenate(list(alike.values())))
    if line.time[rows].nunique() < sum(line.time[each].nunique() for each in alike.values()):
        return alike
    return {max(alike, key=lambda name: len(alike[name])): rows}


def symbol_column(line: Timeline, chosen: Chosen) -> int | None:
    """The column that names each row's asset, if there is one."""
    if "symbol" in chosen:
        return chosen["symbol"]
    sheet = line.sheet
    columns = {i: each for i, each in enumerate(sheet.columns) if i not in (*line.columns, *chosen.values())}
    words = {index for index, column in columns.items() if not is_numeric(column) and not is_dated(column)}
    words = {index for index in words if not is_empty(columns[index])}
    named = [index for index, column in columns.items() if role_of(column.name)[0] == "symbol"]
    # A column of prices may be called stock or asset; a code such as 600519 is a whole number.
    named = [index for index in named if index in words or _is_code(sheet, index)]
    if named:
        return min(named, key=lambda index: role_of(columns[index].name)[1])
    labels = [
        index
        for index in sorted(words)
        if role_of(columns[index].name)[0] == "label" or key(columns[index].name) == "contract"
    ]
    labels = labels if sheet.has_header else [index for index in sorted(words)[:1] if index < 2]
    # A column that says USD throughout names no asset.
    return next((index for index in labels if len(columns[index].cells.unique()) > 1), None)


def _is_code(sheet: Sheet, index: int) -> bool:
    cells = sheet.columns[index].sample
    codes = all(cell.removesuffix(".0").isdecimal() or not cell[-1].isdigit() or cell[0] == "'" for cell in cells)
    return bool(cells) and codes and len(sheet.columns) > 2
