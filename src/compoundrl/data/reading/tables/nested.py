"""The table in a JSON document, wherever a vendor has put it."""

import json
from collections.abc import Iterator
from typing import Any

import pandas as pd

from compoundrl.core.errors import InputError, require
from compoundrl.data.reading.tables.sheet import quoted

MOST_BYTES = 1 << 29
"""Python's objects take some ten times the room of their text."""


def read_json(text: bytes, source: str) -> pd.DataFrame:
    """The longest table in a document, or in one document a line. Tables alike under several keys are assets."""
    require(len(text) <= MOST_BYTES, f"{source} is JSON past the limit of {MOST_BYTES >> 20} MiB. Save it as CSV.")
    try:
        first, _, rest = text.strip().partition(b"\n")
        in_lines = rest and first.rstrip().endswith((b"}", b"]"))
        document = [json.loads(line) for line in text.splitlines() if line.strip()] if in_lines else json.loads(text)
        tables = dict(_tables(document, ""))
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{source} is no readable JSON: {error}. Download it again.") from error
    require(tables, f"{source} is not a table: it holds {quoted(text[:99].decode(errors='replace'))}. Export it again.")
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
    return pd.DataFrame(columns) if len(columns) > 1 and len(set(map(len, columns.values()))) == 1 else None


def _lists(node: Any) -> Iterator[tuple[str, list[Any]]]:
    """The lists of plain values in and below a mapping, such as one for each column."""
    for key, child in node.items() if isinstance(node, dict) else ():
        if isinstance(child, list) and len(child) > 1 and not isinstance(child[0], list | dict):
            yield key, child
        elif key != "meta":
            yield from _lists(child[0] if isinstance(child, list) and len(child) == 1 else child)
