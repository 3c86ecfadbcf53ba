"""A saved policy's decisions on prices that it is given later."""

from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from compoundrl.books.calendars import is_current
from compoundrl.books.history import History, Observations
from compoundrl.core import books
from compoundrl.core.errors import require
from compoundrl.data.features import WARM_UP
from compoundrl.data.positions import positions_frame
from compoundrl.data.prices import Prices
from compoundrl.live.latest import Latest
from compoundrl.live.training import Training
from compoundrl.portfolio import stage
from compoundrl.portfolio.optimiser import View
from compoundrl.settings.study import Settings
from compoundrl.strategies.agent import Agent, Breakdown, State
from compoundrl.strategies.runner import Decided, Runner
from compoundrl.studies.policy import Policy

LONG = 200_000
"""Bars times assets from which going through all of them for one decision takes too long."""


@dataclass(frozen=True, eq=False)
class Decisions:
    """A policy following some prices from their first bars to their last."""

    agent: Agent
    policy: Policy
    settings: Settings
    training: Training
    latest: Latest
    studied: History | None = None
    """The history of these very prices, where a study has just built it."""
    is_whole: bool = False
    """Whether to go through all bars, even for an agent that says how few of them its last position `remembers`."""

    def __post_init__(self) -> None:
        require(
            len(self.prices) > WARM_UP,
            f"There are {len(self.prices)} rows of prices, and a decision needs at least {WARM_UP + 1}. "
            "Give the study's history with the new bars added.",
        )

    @property
    def prices(self) -> Prices:
        """The bars that are decided on."""
        return self.latest.prices

    @cached_property
    def history(self) -> History:
        """The prices as the policy was trained to see them."""
        if self.studied is not None and len(self.studied) == len(self.prices):  # not so after an unfinished bar
            return self.studied
        return History.of(self.prices, self.settings, self.settings.columns, self.training.features)

    @cached_property
    def positions(self) -> NDArray:
        """From the first bar that can be decided, starting in cash. NaN is no order."""
        if self._first > WARM_UP:
            return replace(self, is_whole=True).positions
        return np.vstack([self._earlier[1].placed, self._last().placed])

    @property
    def has_order(self) -> bool:
        """Whether the policy, left to itself, trades at the last bar."""
        return not np.isnan(self._last().placed).all()

    @property
    def standing(self) -> tuple[NDArray, int | None]:
        """The position in each asset's latest order, and the bar of the latest of all. None if it never ordered."""
        placed = pd.DataFrame(np.vstack([self._earlier[1].placed, self._last().placed]))
        row = placed.last_valid_index()
        return placed.ffill().fillna(0.0).to_numpy()[-1], None if row is None else self._first + row

    def frame(self) -> pd.DataFrame:
        """`positions` as a positions file has them."""
        first = max(WARM_UP, self.latest.first_bar)
        frame = positions_frame(self.prices, first, self.positions[first - WARM_UP :])
        return frame.assign(in_sample=self.training.in_sample(self.prices)[first:])

    def last(self, holding: NDArray | None, now: bool = False) -> tuple[NDArray, NDArray]:
        """The last bar's position and the holding that it trades from: `holding`, or else the policy's own.

        Between the days of `--rebalance` the two are the same, unless it is to trade `now`.
        """
        since_fill, held = self.history.since_fill[-1], None
        # An agent knows nothing of these, but the optimiser that trades a view does.
        is_view = isinstance(self._earlier[1].wanted, View)
        is_scheduled = (self.settings.rebalance or self.settings.target_volatility) and not is_view
        if holding is None:
            filled = self.history.cut(slice(self._first, -1)).last_held(self._earlier[1].placed)
            # As in the study, an asset whose prices have ended was sold at the last.
            holding = np.where(is_current(self.prices)[-2:].any(axis=0), books.drift(filled, since_fill), 0.0)
        elif not (holding.any() and is_scheduled):
            held = books.drift(holding, 1 / (1 + since_fill) - 1)
        decided = self._last(held, now and is_view)
        position = self._latest(decided.targets, holding) if now and not is_view else decided.placed[-1]
        return np.where(np.isnan(position), holding, position), holding

    @cached_property
    def breakdown(self) -> Breakdown | None:
        """The last decision by member, if the agent has members."""
        return self.policy.explain(self.agent, self._seen, self.settings, self.state)

    @property
    def state(self) -> State:
        """A copy of the agent's, before the last bar."""
        return deepcopy(self._earlier[0].state)

    @property
    def _first(self) -> int:
        remembers = getattr(self.agent, "remembers", None)
        # A schedule's last order may be older than all that the agent remembers.
        if self.is_whole or remembers is None or self.settings.rebalance or self.prices.close.size < LONG:
            return WARM_UP
        return max(len(self.prices) - remembers(self.policy.fit), WARM_UP)

    @property
    def _seen(self) -> Observations:
        return self.history.observed(len(self.prices))

    @cached_property
    def _earlier(self) -> tuple[Runner, Decided]:
        """The runner before the last bar, and what it has decided."""
        runner, none = Runner.of(self.agent, self.settings, self.history.assets), np.zeros((0, self.history.assets))
        if len(self.prices) == WARM_UP + 1:
            return runner, Decided(none, none, none)
        return runner, self._advanced(runner, self.history.observed(len(self.prices) - 1), self._first)

    def _last(self, held: NDArray | None = None, now: bool = False) -> Decided:
        (runner, earlier), settings = self._earlier, replace(self.settings, rebalance=None) if now else self.settings
        if held is None:  # by the account's books, in which an asset without prices has not been sold
            held = self.history.cut(slice(self._first, -1)).last_held(earlier.targets)
        runner = replace(runner, settings=settings, state=self.state, stage_state=deepcopy(runner.stage_state))
        return self._advanced(runner, self._seen, len(self.prices) - 1, held)

    def _latest(self, last: NDArray, holding: NDArray) -> NDArray:
        """Each asset's latest target, as the first order of a run, which no schedule holds back."""
        targets = pd.DataFrame(np.vstack([self._earlier[1].targets, last])).ffill().to_numpy()[-1:]
        return stage.orders(targets, self._seen, len(self.prices) - 1, holding, self.settings, {}).placed[0]

    def _advanced(self, runner: Runner, seen: Observations, start: int, held: NDArray | None = None) -> Decided:
        fit = replace(self.policy.fit, banded=False)  # a band would follow a paper account, and not the user's
        with threadpool_limits(1, "blas"):  # as in the study, so that sums are made in the same order
            return runner.advance(fit, seen, start, self.policy.scale, held)
