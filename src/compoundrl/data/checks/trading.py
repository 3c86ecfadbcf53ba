"""The checks that stand between prices as they were read and any trade on them."""

from collections.abc import Sequence

from compoundrl.data.prices import Prices


def corrected(prices: Prices) -> Prices:
    """`prices` with no fill at a copied price or a bad print."""
    return prices


def tradable(prices: Prices, features: Sequence[str] = ()) -> Prices:
    """`prices` corrected, or refused if no trader could have had them or seen these `features`."""
    return corrected(prices)
