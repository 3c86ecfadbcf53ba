"""Prices as named arrays, and as a file that gives them back exactly."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from compoundrl.data.prices import Prices, Table
from compoundrl.storage.encoding import in_pieces, unpacked

GROUPS = ("columns", "vendor", "events")


def all_tables(prices: Prices) -> dict[str, Table]:
    """Every (bars, assets) table: the fields by their names, the others as `GROUP/NAME`."""
    grouped = {f"{group}/{name}": table for group in GROUPS for name, table in getattr(prices, group).items()}
    return prices.tables() | prices.marks() | grouped


def with_tables(prices: Prices, time: pd.Index, tables: Mapping[str, Table]) -> Prices:
    """`prices` with these times, and these tables, named as by `all_tables`, in place of all of their own."""
    found: dict[str, Any] = dict.fromkeys(prices.tables() | prices.marks()) | {group: {} for group in GROUPS}
    for key, table in tables.items():
        group, is_grouped, name = key.partition("/")
        (found[group] if is_grouped else found)[name or key] = table
    return replace(prices, time=time, **found)


def prices_bytes(prices: Prices) -> bytes:
    """The file's content. The reader's notes are not kept."""
    return b"".join(prices_in_pieces(prices))


def prices_in_pieces(prices: Prices) -> list[Any]:
    """The same without a copy of the tables."""
    tables = all_tables(prices)
    about = {
        "symbols": prices.symbols,
        "named": prices.named,
        "trusted": sorted(prices.trusted),
        "finished": prices.finished,
        "unit": prices.time.unit if prices.dated else None,
        "utc": prices.dated and prices.time.tz is not None,
        "order": list(tables),
        "currencies": prices.currencies,
        "currency": prices.currency,
        "fx": None if prices.fx is None else list(prices.fx),
    }
    if prices.fx is not None:
        tables |= {"fx/time": prices.fx.index.as_unit("us").asi8, "fx/rates": prices.fx.to_numpy()}
    return in_pieces({"time": prices.stamps.astype(np.int64), **tables}, prices=about)


def prices_from(content: bytes) -> Prices:
    """The prices that `prices_bytes` wrote."""
    tensors, header = unpacked(content)
    about, time = header["prices"], pd.Index(tensors["time"])
    if about["unit"]:
        time = pd.DatetimeIndex(tensors["time"].view(f"M8[{about['unit']}]"), tz="UTC" if about["utc"] else None)
    fx = None
    if about["fx"] is not None:
        fx = pd.DataFrame(tensors["fx/rates"], tensors["fx/time"].view("M8[us]"), about["fx"])
    bare = Prices(
        time=time,
        symbols=tuple(about["symbols"]),
        close=tensors["close"],
        named=about["named"],
        trusted=frozenset(about["trusted"]),
        finished=about["finished"],
        currencies=tuple(about["currencies"]),
        currency=about["currency"],
        fx=fx,
    )
    return with_tables(bare, time, {name: tensors[name] for name in about["order"]})
