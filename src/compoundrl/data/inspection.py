"""What the reader understood, as a record."""

from typing import Any

import numpy as np

from compoundrl.data.prices import Prices, stamp


def inspect_prices(prices: Prices) -> dict[str, Any]:
    """The span, columns and oddities of `prices`. Rows, times and closes describe the first symbol."""
    bars = np.flatnonzero(~np.isnan(prices.close[:, 0]))
    return {
        "rows": len(bars),
        "first_time": stamp(prices.time[bars[0]]),
        "last_time": stamp(prices.time[bars[-1]]),
        "first_close": float(prices.close[bars[0], 0]),
        "last_close": float(prices.close[bars[-1], 0]),
        "symbols": list(prices.symbols),
        "notes": list(prices.notes),
    }
