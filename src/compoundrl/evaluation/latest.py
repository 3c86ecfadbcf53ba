"""The prices that a saved policy decides on: a later file, checked against the study's and joined to them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from compoundrl.core.errors import InputError
from compoundrl.data.checks.trading import corrected
from compoundrl.data.overlap import Overlap
from compoundrl.data.prices import Prices, spoken
from compoundrl.evaluation.familiarity import Training


@dataclass(frozen=True, eq=False)
class Latest:
    """Finished bars only, with the assets in the study's order."""

    prices: Prices
    first_bar: int
    """The first that the file gave. Those before it are the study's."""
    quoted: Prices
    """`prices` with any unfinished bar, whose close is the one that orders are sized at."""

    @classmethod
    def of(cls, given: Prices, known: Prices | None, training: Training, features: Sequence[str]) -> Self:
        """A file of recent bars goes on from the `known` ones. One that differs from them stands alone, with a note."""
        given = training.matched(given, known)
        prices, first = finished(given), 0
        if known is None or known.dated != given.dated:
            return cls(training.compared(prices), first, given)
        overlap = Overlap(finished(known, noted=False), prices)
        refuse_swapped(overlap)
        if change := next(overlap.changes(features), None):
            prices = prices.noted(
                f"This history differs from the study's: {change}. Is this another asset, or a revised file?"
            )
        elif overlap.continues and prices.stamps[0] > known.stamps[0]:
            whole = corrected(overlap.joined())
            whole = whole[: int(whole.stamps.searchsorted(prices.stamps[-1], "right"))]
            prices, first = whole, int(whole.stamps.searchsorted(prices.stamps[0]))
        return cls(prices, first, prices if given.finished else given)


def finished(prices: Prices, *, noted: bool = True) -> Prices:
    """`prices` without a last bar that may still get rows."""
    if prices.finished:
        return prices
    note = f"The bar that began at {spoken(prices.time[-1])} is not finished, so the decision is at the one before."
    return replace(prices[:-1], notes=(*prices.notes, *[note] * noted))


def refuse_swapped(overlap: Overlap) -> None:
    """Orders for one asset on another's prices are never what is meant."""
    if swap := overlap.swapped():
        raise InputError(
            "The history of {} in these prices is that of {} in the study's: columns or symbols are swapped. "
            "Correct the file, or run a study on it.".format(*swap)
        )
