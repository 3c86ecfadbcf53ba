"""Trading a price history, one account or many, through the same books as a backtest."""

from typing import Any

import gymnasium
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.core.books import Values
from compoundrl.core.compounding import reward
from compoundrl.gym.books import stepper
from compoundrl.gym.stepping import Batch, Floats, Stepped, reset_needed
from compoundrl.gym.tape import Tape


class PriceEnv(gymnasium.Env):
    """One account that starts in cash. The options are `Tape.read`'s. Ruin terminates; the data's end truncates.

    An episode's compound rewards sum to the log of its final equity. `info["return"]` is equity's net return.
    """

    def __init__(self, prices: Any, *, render_mode: str | None = None, **options: Any) -> None:
        self.tape = tape = prices if isinstance(prices, Tape) else Tape.read(prices, **options)
        self.observation_space, self.action_space = tape.observation_space, tape.action_space
        self._objective, self._stepper = tape.settings.objective, stepper(tape)
        self.metadata = self.metadata | {"objective": self._objective, "replays": True}
        self._first = self._bar = self._end = 0
        self._holding: Values = 0.0
        self._ordered: list[Values] = []

    @property
    def positions(self) -> pd.DataFrame:
        """This episode's decisions so far, as `backtest` takes them. An asset without a price has no order."""
        tape, bars = self.tape, slice(self._first, self._bar)
        table = np.where(tape.frozen[bars], np.nan, np.reshape(self._ordered, (-1, tape.assets)))
        columns = tape.prices.symbols if tape.assets > 1 else ["position"]
        return pd.DataFrame(table, tape.prices.time[bars].rename("time"), columns)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[NDArray, dict]:
        super().reset(seed=seed)
        self._first, self._end = (int(bars[0]) for bars in self.tape.episodes(self.np_random, 1))
        self._bar, self._holding, self._ordered = self._first, 0.0, []
        return self.tape.observe(self._bar, 0.0), {}

    def step(self, action: Any) -> tuple[NDArray[np.float32], float, bool, bool, dict[str, Any]]:
        bar = self._bar
        if bar >= self._end:
            raise reset_needed()
        position, factor, self._holding, shown = self._stepper.step(bar, self._holding, action)
        self._ordered.append(position)
        self._bar = bar = bar + 1
        # As `Tape.observe`, which would take as long as all the rest of a step on floats.
        observation = self.tape.observations[bar].copy()
        observation[self.tape.holdings] = shown
        ruined, truncated = factor <= 0.0, bar == self._end
        if ruined:
            self._end = 0
        return observation, reward(factor, self._objective, Floats), ruined, truncated, {"return": factor - 1.0}


class PriceVectorEnv(Batch):
    """`num_envs` of `PriceEnv` on one copy of the data. Give `episode_bars` to spread them over it."""

    def __init__(self, num_envs: int, prices: Any, *, render_mode: str | None = None, **options: Any) -> None:
        self.tape = tape = prices if isinstance(prices, Tape) else Tape.read(prices, **options)
        super().__init__(num_envs, tape.observation_space, tape.action_space)
        self.metadata |= {"objective": tape.settings.objective, "replays": True}
        self._stepper = stepper(tape, num_envs)
        self._bars, self._ends = np.zeros((2, num_envs), np.intp)
        self._holding, self._shown = np.zeros((2, num_envs, tape.assets) if tape.assets > 1 else (2, num_envs))
        if tape.venue.needs_ledger:
            self._holding = np.zeros(num_envs, object)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[NDArray, dict]:
        super().reset(seed=seed)
        self._begin(self._to_reset(options))
        return self.tape.observe(self._bars, self._shown), {}

    def step(self, actions: Any) -> Stepped:
        tape, ended = self.tape, self._ended
        if ended is None:
            raise reset_needed()
        if restarts := np.count_nonzero(ended):
            self._bars[ended] = tape.start  # they may stand at the last bar, from which no step exists
        _, factors, self._holding, self._shown = self._stepper.step(self._bars, self._holding, actions)
        factors = factors.ravel()
        self._bars += 1
        if restarts:
            factors[ended] = 1.0
            self._begin(ended)
        ruined, truncated = factors <= 0.0, self._bars == self._ends
        self._ended = ruined | truncated
        rewards, info = reward(factors, tape.settings.objective, np), {"return": factors - 1.0, "_return": ~ended}
        return tape.observe(self._bars, self._shown), rewards, ruined, truncated, info

    def _begin(self, which: NDArray[np.bool_]) -> None:
        self._bars[which], self._ends[which] = self.tape.episodes(self.np_random, int(which.sum()))
        self._holding[which] = self._shown[which] = 0.0
