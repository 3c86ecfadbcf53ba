"""A saved policy's decisions on prices that it is given later."""

import math
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from compoundrl.agents.agent import Agent, Breakdown, State
from compoundrl.core import books
from compoundrl.core.errors import InputError, require
from compoundrl.data.features import WARM_UP
from compoundrl.data.positions import positions_frame
from compoundrl.data.prices import Prices
from compoundrl.evaluation.familiarity import Training
from compoundrl.evaluation.latest import Latest
from compoundrl.evaluation.policy import Policy
from compoundrl.markets.history import History
from compoundrl.settings.study import Settings


@dataclass(frozen=True, eq=False)
class Decisions:
    """A policy following some prices from their first bars to their last."""

    agent: Agent
    policy: Policy
    settings: Settings
    training: Training
    latest: Latest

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
        return History.of(self.prices, self.settings, self.settings.features, self.training.features)

    @cached_property
    def positions(self) -> NDArray:
        """From the first bar that can be decided, starting in cash."""
        return np.vstack([self._earlier[0], self._last(self._held)])

    def frame(self) -> pd.DataFrame:
        """`positions` as a positions file has them."""
        first = max(WARM_UP, self.latest.first_bar)
        frame = positions_frame(self.prices, first, self.positions[first - WARM_UP :])
        return frame.assign(in_sample=self.training.in_sample(self.prices)[first:])

    def last(self, holding: NDArray | None) -> tuple[NDArray, NDArray]:
        """The last bar's decision and the holding that it trades from: `holding`, or else the policy's own."""
        since_fill, held = self.history.since_fill[-1], self._held
        if holding is None:
            holding = books.drift(held, since_fill)
        else:
            held = books.drift(holding, 1 / (1 + since_fill) - 1)
        position = self._last(held)[0]
        return np.where(np.isnan(position), holding, position), holding

    @cached_property
    def breakdown(self) -> Breakdown | None:
        """The last decision by member, if the agent is a pool."""
        seen = self.history.observed(len(self.history))
        return self.policy.explain(self.agent, seen, self.settings, deepcopy(self._earlier[1]))

    def orders(self, position: NDArray, holding: NDArray, equity: float) -> dict[str, dict[str, float]]:
        """What to trade of each asset, in money and in units at the last close, so as to hold `position`."""
        require(0 < equity < math.inf, f"--equity is {equity}. Give the account's value, a positive number.")
        kept = books.after_fees(abs(position - holding), self.history.quoted_fee[-1])
        values = np.where(abs(position - holding) > 1e-6, equity * (position * kept - holding), 0.0)
        return {
            symbol: {"value": value, "units": value / price, "price": price}
            for symbol, value, price in zip(self.prices.symbols, values, self.latest.quotes, strict=True)
        }

    @cached_property
    def _earlier(self) -> tuple[NDArray, State]:
        """The decisions before the last bar, and the agent's state after them."""
        state, cash = State(), np.zeros(self.history.assets)
        if len(self.prices) == WARM_UP + 1:
            return cash[None][:0], state
        return self._decide(WARM_UP, len(self.prices) - 1, cash, state), state

    @property
    def _held(self) -> NDArray:
        return self.history.cut(slice(WARM_UP, -1)).last_held(self._earlier[0])

    def _last(self, held: NDArray) -> NDArray:
        return self._decide(len(self.prices) - 1, len(self.prices), held, deepcopy(self._earlier[1]))

    def _decide(self, start: int, stop: int, held: NDArray, state: State) -> NDArray:
        with threadpool_limits(1, "blas"):  # as in the study, so that sums are made in the same order
            return self.policy.decide(self.agent, self.history.observed(stop), start, held, self.settings, state)


def holding_of(given: Any, symbols: tuple[str, ...]) -> NDArray:
    """A holding as a number, a sequence, a mapping by symbol, or text such as "0.5" or "AAA=0.3,BBB=0.2"."""
    example = "0.5" if len(symbols) == 1 else f"{symbols[0]}=0.3,{symbols[1]}=0.2"
    refusal = InputError(f"--holding is {given!r}. Give fractions of equity, from -100 to 100, such as {example}.")
    if isinstance(given, str):
        given = dict(part.rpartition("=")[::2] for part in given.split(",")) if "=" in given else given.split(",")
    if isinstance(given, Mapping | pd.Series):
        held = {str(symbol).strip().casefold(): fraction for symbol, fraction in given.items()}
        unknown = held.keys() - {symbol.casefold() for symbol in symbols}
        require(
            not unknown,
            f"--holding names {', '.join(sorted(unknown))}, but the symbols are {', '.join(symbols)}.",
        )
        given = [held.get(symbol.casefold(), 0) for symbol in symbols]
    try:
        holding = np.array(given, float).ravel()
    except (TypeError, ValueError):
        raise refusal from None
    if holding.tolist() == [0]:
        return np.zeros(len(symbols))
    if len(holding) != len(symbols) or not (abs(holding) <= 100).all():
        raise refusal
    return holding
