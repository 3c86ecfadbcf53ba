"""The no-trade band: with proportional fees, an account should follow its target only at a distance.

The account is left to drift until it is a band's width from its target, and then its larger gaps are closed in full.
The width is that of the cube-root law (Rogers, 2004), for the position as a whole. At 5 basis points it is 11% of an
account that is spread over many assets, and 6% of one that is half in a single asset.
"""

import numpy as np
from numpy.typing import NDArray

from compoundrl.books.history import Observations
from compoundrl.core import books
from compoundrl.data.prices import Table
from compoundrl.settings.study import Settings

HOLDING = "band/holding"
"""In a state: what the account held at the last close, once that bar's orders are filled."""
FIRST_LOOK = 16
"""The bars that are searched for the next order. Each look that finds none is twice as long."""


def orders_outside_band(
    targets: Table, seen: Observations, start: int, settings: Settings, state: dict[str, NDArray]
) -> Table:
    """The orders, NaN for none, that follow `targets`: weights for every asset at each bar of `seen` from `start` on.

    Each bar's depend on the bars up to its own. `state` carries the holding into the next call; while it is empty, the
    first bar orders all of its targets.
    """
    bars = slice(start, start + len(targets))
    close, before = seen.close[bars], np.arange(start - 1, bars.stop - 1).clip(min=0)
    sizes, counts = abs(targets), np.count_nonzero(targets, axis=1).clip(min=1)
    # Several assets count as so many bets, were they correlated by a half. One alone hardly drifts near a weight of 1.
    drifting = np.where(counts > 1, 2 * counts / (counts + 1), np.square(1 - targets.sum(axis=1)).clip(min=0.01))
    # The law's factor is 6 for orders to the band's middle. Among several assets 3/2 did better on real panels.
    widths = np.cbrt(
        np.where(counts > 1, 1.5, 6) * drifting * np.vecdot(sizes, seen.quoted_fee[bars]) * sizes.sum(axis=1)
    )
    if not seen.quoted_fee[bars].any():  # where trading is free, every bar would have to be visited
        state[HOLDING] = targets[-1].copy()
        return targets
    # What is left open is at most half a band in all, so the next order needs a real move.
    least_gaps = widths / (2 * counts)
    widths[(seen.live[before] > seen.live[bars]).any(axis=1)] = -1  # an asset that ends is sold at once
    orders = np.full(targets.shape, np.nan)
    if HOLDING in state:
        holding, priced, bar = state[HOLDING], seen.close[before[0]], 0
    else:
        orders[0] = holding = targets[0]
        priced, bar = close[0], 1
    look = FIRST_LOOK
    while bar < len(targets):
        ahead = slice(bar, bar + look)
        drifted = books.drift(holding, close[ahead] / priced - 1)
        is_outside = abs(targets[ahead] - drifted).sum(axis=1) > widths[ahead]
        if not is_outside[first := int(is_outside.argmax())]:
            bar, look = bar + look, 2 * look
            continue
        bar += first
        orders[bar], holding = _closed(targets[bar], drifted[first], least_gaps[bar], settings)
        priced, bar, look = close[bar], bar + 1, FIRST_LOOK
    state[HOLDING] = books.drift(holding, close[-1] / priced - 1)
    return orders


def _closed(target: NDArray, holding: NDArray, least_gap: float, settings: Settings) -> tuple[NDArray, NDArray]:
    """The orders that close each gap above `least_gap`, and the holding after them.

    All are closed where the small ones would break a limit. So they are in an account that cannot borrow, which orders
    for only some assets could overdraw: the rest drift until the fill.
    """
    if not settings.may_borrow:
        return target, target
    is_kept = (abs(target - holding) <= least_gap * (target != 0)) & (abs(holding) <= settings.highest)
    after = np.where(is_kept, holding, target)
    return (np.where(is_kept, np.nan, target), after) if abs(after).sum() <= settings.gross_limit else (target, target)
