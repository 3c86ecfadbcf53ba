"""The checks that one asset's bars pass as they are read."""

from dataclasses import replace

from compoundrl.data.checks.jumps import without_splits
from compoundrl.data.checks.quality import quality_notes
from compoundrl.data.prices import Prices


def checked_asset(prices: Prices, splits: str, source: str) -> Prices:
    """One asset's bars, oldest first, with their `vendor` columns applied, splits settled and oddities noted."""
    prices = without_splits(prices, splits, source)
    return replace(prices, notes=prices.notes + quality_notes(prices))
