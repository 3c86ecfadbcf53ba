"""How far the pool has come through a history, and when its members learn anew."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.agent import State
from compoundrl.agents.pool.correlation import Correlation
from compoundrl.agents.pool.member import Member, Span, Terms, review_bars
from compoundrl.agents.pool.stakes import Record
from compoundrl.agents.pool.walk import Walk
from compoundrl.agents.tensors import Tensors, prefixed, under
from compoundrl.markets.history import History
from compoundrl.settings.study import Settings

FIRST_FIT = 32
"""Bars. The shortest study has this many before its first fold."""
MOST_RETURNS, MOST_STAKES = 65_536, 2048
"""What a fit keeps of the pool's newest returns, and of its stakes, which are thinned out."""


@dataclass
class Progress:
    """All that a later refit needs in order to go on."""

    learned: Tensors
    state: State
    done: int
    """The bars that have been gone through."""
    due: int
    """The bars after which the members learn next."""
    returns: NDArray
    stakes: NDArray
    """A row for each review: its time, and each member's stake."""

    @classmethod
    def blank(cls, prior: NDArray, bars: int) -> Self:
        """Before the first of so many `bars`."""
        first, record = min(FIRST_FIT, bars), Record.blank(prior / prior.sum())
        return cls({}, prefixed("record", vars(record)), first, first, np.zeros(0), np.zeros((0, 1 + len(prior))))

    @classmethod
    def resumed(cls, tensors: Tensors, clock: NDArray) -> Self | None:
        """What `tensors` stored, if that was of the first bars at the times `clock`."""
        done, due = tensors["bars"].tolist()
        if not 0 < done <= len(clock) or clock[done - 1] != tensors["end"][0]:
            return None
        return cls(under("learned", tensors), under("state", tensors), done, due, tensors["returns"], tensors["stakes"])

    def tensors(self, clock: NDArray) -> dict[str, NDArray]:
        """As a fit stores it. Ticks may share a time, so the last bar is known by that and by how many have it."""
        end = np.array([clock[-1], len(clock) - clock.searchsorted(clock[-1])])
        numbers = {"bars": np.array([self.done, self.due]), "end": end, "returns": self.returns, "stakes": self.stakes}
        return numbers | prefixed("learned", self.learned) | prefixed("state", self.state)

    @staticmethod
    def first_new(end: NDArray, clock: NDArray) -> int:
        """The first bar at the times `clock` that comes after the `end` that `tensors` stored."""
        return int(min(clock.searchsorted(end[0]) + end[1], clock.searchsorted(end[0], "right")))

    def through(self, members: Mapping[str, Member], past: History, clock: NDArray, settings: Settings) -> None:
        """Go on to the end of `past`, whose bars are at the times `clock`."""
        while True:
            if self.done == self.due:
                self._learn(members, _settled(past, self.done - 1), clock[: self.done - 1], settings)
            if self.done == len(past):
                return
            span = Span.of(self.learned, past, clock, slice(self.done, min(self.due, len(past))), settings)
            walked = Walk(members, self.learned)(span, self.state)
            reviewed = np.column_stack([clock[span.reviews], walked.stakes[span.reviews - self.done]])
            self.done, self.returns = span.bars.stop, np.append(self.returns, walked.returns)[-MOST_RETURNS:]
            self.stakes = np.vstack([self.stakes, reviewed])
            if len(self.stakes) > 2 * MOST_STAKES:
                times = np.linspace(self.stakes[0, 0], self.stakes[-1, 0], MOST_STAKES)
                self.stakes = self.stakes[np.unique(self.stakes[:, 0].searchsorted(times))]

    def _learn(self, members: Mapping[str, Member], past: History, clock: NDArray, settings: Settings) -> None:
        terms, bars = Terms.of(past, clock, settings), slice(0, len(past))
        correlation = Correlation.of(past, review_bars(clock, bars, terms.period, opening=True))
        span = Span(past, clock, bars, settings, terms, correlation, opening=True)
        learned = prefixed("terms", vars(terms)) | prefixed("correlation", vars(correlation))
        for name, member in members.items():
            learned |= prefixed(name, member.learn(span, under(name, self.learned)))
        self.learned, self.due = learned, self.due + between_refits(self.done, round(12 / terms.bar))


def _settled(past: History, bars: int) -> History:
    """The first `bars` of `past`. An asset that then waits for a price has not yet earned its last fill's return."""
    known, waiting = past.cut(slice(bars)), np.flatnonzero(~past.tradable[bars])
    if not len(waiting):
        return known
    returns = known.returns.copy()
    returns[bars - 1 - known.tradable[::-1, waiting].argmax(axis=0), waiting] = 0
    return replace(known, returns=returns)


def between_refits(bars: int, year: int) -> int:
    """The bars until the next refit, after one on so many `bars`.

    That is a `year`, or sooner once the past has grown by a quarter (early on, doubled). It is at least 4% of
    the past, which keeps the time that all refits take linear in the bars.
    """
    return max(min(year, max(bars // 4, min(bars, 256))), bars // 25, 8)
