"""Prices as a file that gives them back exactly."""

from typing import Any

import numpy as np
import pandas as pd

from compoundrl.data.prices import Prices, all_tables, with_tables
from compoundrl.storage.encoding import in_pieces, unpacked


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
