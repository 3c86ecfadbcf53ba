"""What trading costs, from each bar's price, spread and volume, and from the account's size."""

import numpy as np
import pandas as pd

from compoundrl.core.errors import require
from compoundrl.data.checks.ticks import implied_fees
from compoundrl.data.prices import Prices, Table
from compoundrl.markets.calendars import last_known
from compoundrl.markets.instruments import instruments_of
from compoundrl.settings.costs import Costs

IMPACT_BARS = 20
"""The bars whose volatility and mean volume set the impact."""


def fees(prices: Prices, costs: Costs) -> Table:
    """The cost of each fraction traded at each bar, whatever the order's size."""
    by_asset = {symbol.casefold(): fee for symbol, fee in (costs.asset_fee_bps or {}).items()}
    unknown = by_asset.keys() - {symbol.casefold() for symbol in prices.symbols}
    require(
        not unknown,
        f"--asset-fee-bps names {', '.join(sorted(unknown))}, but the symbols are {', '.join(prices.symbols)}.",
    )
    instruments = zip(prices.symbols, instruments_of(prices.symbols, costs), strict=True)
    own = np.array([by_asset.get(symbol.casefold(), one.fee_bps) for symbol, one in instruments], float)
    fee = np.where(np.isnan(own), costs.flat_fee_bps, own) / 10_000
    if costs.fee_bps is None and (shown := implied_fees(prices)) is not None:
        fee = np.maximum(fee, shown * np.isnan(own))
    if prices.spread is None:
        return np.broadcast_to(fee, prices.close.shape)
    return fee + pd.DataFrame(prices.spread).ffill().fillna(0.0).to_numpy() / 2


def impact(prices: Prices, costs: Costs) -> Table:
    """The square-root law, K · volatility · √(units / volume), for an order of one unit at each bar."""
    if not costs.impact:
        return np.zeros((1, 1))
    volume = np.zeros(prices.close.shape) if prices.volume is None else prices.volume
    for asset in np.flatnonzero(~(volume > 0).any(axis=0)):
        require(False, f"--impact needs volumes, and {prices.symbols[asset]} has none. Add them, or leave it out.")
    moves = pd.DataFrame(np.log(prices.close)).ffill().diff().where(prices.fillable)
    variance = (moves**2).rolling(IMPACT_BARS, min_periods=1).mean().ffill().fillna(0.0)
    traded = pd.DataFrame(volume).rolling(IMPACT_BARS, min_periods=1).mean().to_numpy()
    return costs.impact * np.sqrt(variance.to_numpy().clip(min=0) / last_known(np.where(traded > 0, traded, np.nan)))


def with_order_costs(fee: Table, prices: Prices, costs: Costs) -> Table:
    """`fee` as agents meet it: with the commission and impact of an order for an equal share of the first equity."""
    if costs.equity is None:
        return fee
    amount = costs.equity / len(prices.symbols)
    multipliers = [instrument.multiplier for instrument in instruments_of(prices.symbols, costs)]
    units = amount / (last_known(prices.traded_close) * multipliers)
    commission = np.maximum(costs.commission + costs.per_share_fee * units, costs.min_commission)
    return fee + np.minimum(commission / amount + impact(prices, costs) * np.sqrt(units), 0.25)
