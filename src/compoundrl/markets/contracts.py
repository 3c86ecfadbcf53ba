"""A venue in traded prices and units, as the ledger needs it."""

from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike, NDArray

from compoundrl.core.account import Interest
from compoundrl.core.ledger import terms
from compoundrl.data.prices import Prices, Table
from compoundrl.markets.calendars import last_known
from compoundrl.markets.fees import impact
from compoundrl.markets.venue import Venue

ROLL = 1e-4
"""A future whose adjusted and traded prices part by more than this has changed contracts."""
_MARKETS: WeakKeyDictionary[Venue, terms.Market] = WeakKeyDictionary()


def market_of(venue: Venue) -> terms.Market:
    """The tables of `venue`, by bar. Runs on one venue share them."""
    if venue not in _MARKETS:
        _MARKETS[venue] = _market(venue)
    return _MARKETS[venue]


def as_shares(venue: Venue, returns: Table, interest: Interest) -> tuple[Table, Interest]:
    """Each period's returns and rates, restated so that the books of shares give those of futures and perpetuals.

    A contract takes no cash, so beside a share it keeps the interest on its size. Where shares are held too,
    leverage still pays the borrowing rate, which errs on the side of less.
    """
    is_contract = np.array([one.kind != "cash" for one in venue.instruments])
    if not is_contract.any():
        return returns, interest
    market, none = market_of(venue), np.zeros(len(is_contract))
    funding, rolls = (
        venue.by_period(np.broadcast_to(t, market.close.shape), none) for t in (market.funding, market.rolls)
    )
    rolling = 2 * rolls * venue.fee
    shorting = np.where(is_contract, 2 * rolling - interest.cash, interest.shorting)
    borrowing = interest.cash if is_contract.all() else interest.borrowing
    return returns + interest.cash * is_contract - funding - rolling, Interest(interest.cash, borrowing, shorting)


def _market(venue: Venue) -> terms.Market:
    prices, costs, instruments = venue.prices, venue.costs, venue.instruments
    scale = np.ones((1, 1)) if prices.traded_close is prices.close else last_known(prices.traded_close / prices.close)
    adjustment = np.vstack([np.ones_like(scale[:1]), scale[:-1] / scale[1:]])

    def traded(table: Table) -> Table:
        return _fixed(table if scale.size == 1 else table * scale)

    def by_bar(table: NDArray) -> NDArray:
        return table if table.strides[0] == 0 else np.pad(table, ((venue.delay, 0), (0, 0)), mode="edge")

    close = _fixed(last_known(prices.traded_close))
    low, high = map(traded, venue.bar_extremes)
    cash, borrowing, shorting = map(_table, venue.bar_interest)
    margin = np.array([one.margin for one in instruments])
    timing = terms.SAME_CLOSE if not venue.delay else terms.NEXT_CLOSE if venue.fills_at_close else terms.NEXT_OPEN
    return terms.Market(
        close=close,
        open=close if venue.fills_at_close else traded(by_bar(venue.path[:-1])),
        low=low,
        high=high,
        access=_table(_access(venue), np.int8),
        fee=_table(by_bar(venue.fee)),
        impact=_table(impact(prices, costs)),
        adjustment=_table(adjustment),
        rolls=_table(_rolls(prices, adjustment) * [one.kind == "future" for one in instruments]),
        funding=_table(venue.funding),
        cash=cash,
        borrowing=borrowing,
        shorting=shorting,
        multiplier=_fixed([one.multiplier for one in instruments]),
        lot=_fixed([one.lot or 0.0 for one in instruments]),
        paid_for=_fixed([one.kind == "cash" for one in instruments], bool),
        margin_share=_fixed(margin * (margin <= 1)),
        margin_money=_fixed(margin * (margin > 1)),
        commission=costs.commission,
        per_share_fee=costs.per_share_fee,
        min_commission=costs.min_commission,
        timing=timing,
        sized_at_fill=costs.equity is None,
    )


def _access(venue: Venue) -> NDArray:
    first = ~np.isnan(venue.prices.close[: venue.delay])
    tradable, listed = np.vstack([first, venue.tradable]), np.vstack([first, venue.listed])
    sides = np.int8(terms.CAN_BUY | terms.CAN_SELL)
    if venue.locks is not None:
        sides = np.select([venue.locks > 0, venue.locks < 0], [terms.CAN_SELL, terms.CAN_BUY], sides)  # type: ignore[assignment]
    return np.where(listed, tradable * sides, np.int8(terms.UNLISTED | terms.CAN_BUY | terms.CAN_SELL))


def _rolls(prices: Prices, adjustment: Table) -> NDArray:
    return abs(adjustment - 1) > ROLL if prices.rolls is None else np.nan_to_num(prices.rolls)


def _table(values: NDArray, kind: type = float) -> NDArray:
    return _fixed(values[:1] if values.strides[0] == 0 else values, kind)


def _fixed(values: ArrayLike, kind: type = float) -> NDArray:
    """Contiguous and read-only, since Numba compiles anew for each other form of array."""
    array: NDArray = np.ascontiguousarray(values, kind).view()
    array.flags.writeable = False
    return array
