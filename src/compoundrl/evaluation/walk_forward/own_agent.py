"""The user's own agent, held to the rules that the built-in ones are tested for."""

from copy import deepcopy
from dataclasses import dataclass, replace
from inspect import signature
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.agent import Fit, State
from compoundrl.core.errors import InputError, require
from compoundrl.data.prices import spoken
from compoundrl.evaluation.walk_forward.policy import Policy
from compoundrl.evaluation.walk_forward.policy_file import policy_bytes
from compoundrl.markets.history import History, Observations
from compoundrl.markets.rates import default_costs
from compoundrl.settings.study import Settings

TOLERANCE = 1e-3
"""Of equity. Sums in float32 differ by less with the length of a batch."""


class LookAheadError(InputError):
    """A fault of the agent, whichever prices showed it."""


@dataclass(frozen=True)
class OwnAgent:
    """An agent that stops the study if it looks ahead, or learns what cannot be saved."""

    agent: Any

    def __post_init__(self) -> None:
        require(
            hasattr(self.agent, "fit") and hasattr(self.agent, "decide"),
            f"{self.name} is no agent. An agent is a name, a function of prices, or an object with fit and decide.",
        )
        require(
            not isinstance(self.agent, type),
            f"The agent {self.name} is a class. Give an instance: {self.name}().",
        )

    @property
    def name(self) -> str:
        """The agent's module's, or its class's."""
        return getattr(self.agent, "__name__", type(self.agent).__name__)

    def fit(self, past: History, settings: Settings, seed: int) -> Fit:
        """The agent's fit, once it is known that a study could be saved with it."""
        fit: Any = self.agent.fit(past, replace(settings, **default_costs(settings)), seed)
        require(
            isinstance(fit, Fit),
            f"{self.name}.fit returned {type(fit).__name__}. Return compoundrl.Fit(model, tensors).",
        )
        try:
            policy_bytes(Policy(fit, 1.0, []))
        except Exception as error:
            raise InputError(
                f"What {self.name}.fit returned cannot be saved ({error}). "
                "Put arrays of numbers in tensors, and JSON in details."
            ) from error
        return fit

    def decide(
        self, fit: Fit, seen: Observations, start: int, holding: NDArray, settings: Settings, state: State
    ) -> NDArray:
        """The agent's positions. It sees a whole fold, so some are decided again without the later bars."""
        before, settings = deepcopy(state), replace(settings, **default_costs(settings))
        takes_state = "state" in signature(self.agent.decide).parameters

        def decided(seen: Observations, state: State) -> NDArray:
            carried = {"state": state} if takes_state else {}
            return np.array(self.agent.decide(fit, seen, start, holding.copy(), settings, **carried), float)

        positions, bars = decided(seen, state), len(seen) - start
        if positions.shape != (bars, seen.assets):
            return positions  # the policy refuses these, and says why
        for kept in self._cuts(positions):
            early = decided(seen.cut(slice(start + kept)), deepcopy(before))
            require(early.shape == (kept, seen.assets), f"{self.name} does not give one row for each bar that it sees.")
            differs = ~np.isclose(early, positions[:kept], rtol=0, atol=TOLERANCE, equal_nan=True)
            if differs.any():
                row, asset = np.argwhere(differs)[0]
                before_cut, after_cut = (_order(table[row, asset]) for table in (positions, early))
                raise LookAheadError(
                    f"{self.name} looks ahead: its position in {seen.prices.symbols[asset]} at "
                    f"{spoken(seen.time[start + row])} is {before_cut}, but {after_cut} once the bars after "
                    f"{spoken(seen.time[start + kept - 1])} are removed. Use only each bar's own past: no shift(-1), "
                    "centred window, backward fill or statistic of the whole file, and no unseeded chance."
                )
        return positions

    def _cuts(self, positions: NDArray) -> list[int]:
        """How many bars each shortened copy keeps. A peek shows best where the position changes."""
        learns, bars = getattr(self.agent, "learns", True), len(positions)
        changes = np.flatnonzero((abs(np.diff(np.nan_to_num(positions, nan=1e9), axis=0)) > TOLERANCE).any(axis=1))
        count = 2 if learns else 7  # a rule decides all of the folds in one call
        chosen = changes[np.linspace(0, len(changes) - 1, count).astype(int)] if len(changes) else changes
        cuts = {bars // 4, bars // 2, *((1, 2) if learns else ()), *(chosen + 1).tolist(), *(chosen + 2).tolist()}
        return sorted(cut for cut in cuts if 0 < cut < bars)


def _order(position: float) -> str:
    return "no order" if np.isnan(position) else f"{position:.4g}"
