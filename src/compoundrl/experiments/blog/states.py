"""What the blog's trader sees of a price history, and the post's example of a price of 70."""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from compoundrl.data.prices import Prices
from compoundrl.markets.history import History

LAGS = 16
"""Returns in the window that takes the place of prices."""
RISE, FALL = (65.0, 70.0, 75.0), (80.0, 70.0, 60.0)


def seeing_prices(history: History, prices: Prices) -> History:
    """`history` with the post's state: high, low and price. The close stands in for what is missing."""
    close = history.close
    tables = [close if one is None else np.where(np.isnan(one), close, one) for one in (prices.high, prices.low)]
    return _seeing(history, ("high", "low", "price"), np.hstack([*tables, close]))


def seeing_returns(history: History) -> History:
    """`history` with the last `LAGS` log returns for a state."""
    returns = np.pad(np.diff(np.log(history.close[:, 0])), (LAGS, 0))
    return _seeing(history, tuple(f"lag_{lag}" for lag in range(LAGS)), sliding_window_view(returns, LAGS)[:, ::-1])


def _seeing(history: History, names: tuple[str, ...], table: NDArray) -> History:
    none = history.features.built_in[..., :0]
    return replace(history, features=replace(history.features, names=names, built_in=none, own=table[:, None]))
