"""The books: how a position, a fee and a price move change equity.

Plain arithmetic only, so that the same lines run on JAX in training, on float64 NumPy in a backtest and on
floats in a Gymnasium step. Positions carry assets on their last axis; pass `total=alone` where there is one
asset and no such axis.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

Values: TypeAlias = Any
"""A float, a NumPy array or a JAX array."""
Total: TypeAlias = Callable[[Values], Values]


def over_assets(values: Values) -> Values:
    """The sum over the asset axis, which stays, with length 1, so that it broadcasts against positions."""
    return values if values.shape[-1] == 1 else values.sum(axis=-1, keepdims=True)


def alone(values: Values) -> Values:
    """The sum over assets where there is one asset and no asset axis."""
    return values


def positive(values: Values) -> Values:
    """max(values, 0)."""
    return values * (values > 0)


def interest(
    position: Values, cash: Values, borrowing: Values, total: Total = over_assets, shorting: Values = None
) -> Values:
    """Interest as a share of equity, given the period's returns on `cash`, on `borrowing` and on `shorting`.

    Equity not spent on longs earns interest, and longs beyond equity are borrowed. Shorts pay for `shorting`,
    which may differ by asset, or else for `borrowing`.
    """
    longs, shorts = total(positive(position)), positive(-position)
    short_fees = total(shorts * (borrowing if shorting is None else shorting))
    return cash * positive(1 - longs) - borrowing * positive(longs - 1) - short_fees


def growth(position: Values, price_return: Values, earned: Values = 0.0, total: Total = over_assets) -> Values:
    """What equity is multiplied by from one fill to the next, with `earned` interest. Zero is ruin."""
    return positive(total(position * price_return) + (1 + earned))


def drifted(position: Values, price_return: Values, grown: Values) -> Values:
    """The share of equity that `position` has become once equity has `grown`. A ruined account holds none."""
    return position * (1 + price_return) * (grown > 0) / (grown + (grown <= 0))


def drift(position: Values, price_return: Values, total: Total = over_assets) -> Values:
    """What `position` has become after `price_return`, with no interest earned."""
    return drifted(position, price_return, growth(position, price_return, total=total))


def survives(position: Values, to_low: Values, to_high: Values, total: Total = over_assets) -> Values:
    """Whether equity is left with every price at its low, and with every price at its high, given as returns."""
    return (total(position * to_low) > -1) * (total(position * to_high) > -1)


def after_fees(traded: Values, fee: Values, total: Total = over_assets) -> Values:
    """What equity is multiplied by at a fill that trades the fractions `traded`."""
    return positive(1 - total(fee * traded))


def step(
    holding: Values,
    position: Values,
    price_return: Values,
    fee: Values,
    earned: Values = 0.0,
    total: Total = over_assets,
) -> tuple[Values, Values]:
    """Trade from `holding` to `position` and hold to the next fill: equity's factor, and the new holding."""
    grown = growth(position, price_return, earned, total)
    return after_fees(abs(position - holding), fee, total) * grown, drifted(position, price_return, grown)
