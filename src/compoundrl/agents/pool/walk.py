"""The pool going through bars: each member trades on paper and is scored, and the account holds their sum by stake."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.agent import State
from compoundrl.agents.pool.bars import chunks
from compoundrl.agents.pool.member import AVERSION, CONVICTION, Member, Span
from compoundrl.agents.pool.stakes import Record, traded
from compoundrl.agents.tensors import Tensors, prefixed, restored, under
from compoundrl.core import books
from compoundrl.markets.calendars import latest
from compoundrl.progress import checkpoint

ROWS = 32_768
"""Bars times assets that are walked at a time."""


class Walked(NamedTuple):
    """One row a bar."""

    positions: NDArray
    stakes: NDArray
    returns: NDArray
    """The pool's net return up to the bar's close, without what netting the members' trades saves."""


@dataclass(frozen=True)
class Walk:
    """The members with what they have learned."""

    members: Mapping[str, Member]
    learned: Tensors
    scoring: bool = True
    """Off for bars that the members have learned from, where the stakes stay as they are."""

    def __call__(self, span: Span, state: State) -> Walked:
        """Walk `span`, going on from `state`, which holds at least a record and is changed in place."""
        parts = []
        for bars in chunks(span.bars, span.seen.assets, ROWS):
            checkpoint(0.0)
            parts.append(self._chunk(span.over(bars, opening="orders" not in state), state))
        return Walked(*map(np.concatenate, zip(*parts, strict=True)))

    def stakes(self, state: Tensors) -> NDArray:
        """Those that are traded now."""
        return traded(state["record/stakes"], self._conviction)

    @cached_property
    def _conviction(self) -> NDArray:
        return np.array([self.learned.get(f"{name}/{CONVICTION}", 1.0) for name in self.members]).clip(min=1e-9)

    def _chunk(self, span: Span, state: State) -> Walked:
        orders = np.empty((len(self.members), *span.live.shape))
        for place, (name, member) in enumerate(self.members.items()):
            own = under(name, state)
            np.multiply(member.positions(under(name, self.learned), span, own), span.live, out=orders[place])
            state |= {key: value.copy() for key, value in prefixed(name, own).items()}
        record, reviews = restored(Record, "record", state), span.reviews - span.bars.start
        returns, stakes = np.zeros((len(span), len(orders))), np.tile(record.stakes, (len(reviews) + 1, 1))
        if self.scoring:
            returns = paper_returns(orders, span, state)
            aversions = [self.learned.get(f"{name}/{AVERSION}", span.terms.aversion) for name in self.members]
            record, stakes = record.after(returns, reviews, self._conviction, np.array(aversions), span.terms.bar)
        state |= prefixed("record", vars(record)) | {"orders": orders[:, -1].copy()}
        # Those that were held into each bar, and after the last.
        stakes = traded(stakes, self._conviction)[reviews.searchsorted(np.arange(len(span) + 1))]
        return Walked(np.einsum("bm,mba->ba", stakes[1:], orders), stakes[1:], np.vecdot(stakes[:-1], returns))


def paper_returns(orders: NDArray, span: Span, state: State) -> NDArray:
    """(bars, members): the return from the close before to each bar's, after costs, of accounts that place `orders`.

    An order fills as the account's would, during the next bar that has a price.
    """
    seen, terms = span.seen, span.terms
    before = np.arange(span.bars.start - 1, span.bars.stop - 1).clip(min=0)
    moves, since_fill = seen.close[span.bars] / seen.close[before] - 1, seen.since_fill[span.bars]
    until_fill, fee, filled = (1 + moves) / (1 + since_fill) - 1, seen.quoted_fee[span.bars], seen.filled[span.bars]
    held, placed = (state.get(name, np.zeros(orders[:, 0].shape))[:, None] for name in ("held", "orders"))
    held = np.concatenate([held, placed, orders[:, :-1]], axis=1)
    if not filled.all():
        held[:, 1:] = held[:, latest(filled) + 1, np.arange(seen.assets)]
    old, new = held[:, :-1], held[:, 1:]
    state["held"] = new[:, -1].copy()
    # Each order trades back the drift of a whole bar, which falls on either side of the close.
    drifted = old * (1 + moves) / np.maximum(1 + np.vecdot(old, moves), 1e-2)[..., None]
    earned = (
        books.interest(new, terms.cash, terms.borrowing, shorting=terms.shorting)[..., 0] if terms.has_interest else 0
    )
    factors = (
        -np.vecdot(abs(new - drifted), fee * filled),
        np.vecdot(old, until_fill + seen.carry[span.bars]),
        np.vecdot(new, since_fill) + earned,
    )
    return (books.positive(1 + np.array(factors)).prod(axis=0) - 1).T
