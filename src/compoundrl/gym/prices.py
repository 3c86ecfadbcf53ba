"""Trading a price history, through the same books as a backtest."""

from typing import Any

import gymnasium
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.core.books import after_fees, alone
from compoundrl.core.objective import reward
from compoundrl.gym.moves import Moves
from compoundrl.gym.scalars import FLOATS, chosen, reset_needed
from compoundrl.gym.tape import Tape


class PriceEnv(gymnasium.Env):
    """One account that starts in cash. The options are `Tape`'s. Ruin terminates; the data's end truncates.

    An episode's compound rewards sum to the log of its final equity. `info["return"]` is equity's net return.
    """

    def __init__(self, prices: Any, **options: Any) -> None:
        self.tape = tape = Tape(prices, **options)
        self.observation_space, self.action_space = tape.observation_space, tape.action_space
        self._objective, self._moves = tape.settings.objective, Moves.of(tape)
        self._numbers = {} if tape.levels is None else {number: number for number in range(len(tape.levels))}
        self._floats: list[memoryview] = []
        self._first = self._bar = self._end = 0
        self._holding: Any = 0.0
        self._ordered: list[Any] = []

    @property
    def positions(self) -> pd.DataFrame:
        """This episode's decisions so far, as `backtest` takes them."""
        prices, bars = self.tape.prices, slice(self._first, self._bar)
        table = np.reshape(self._ordered, (-1, self.tape.assets)) * self.tape.history.live[bars]
        columns = prices.symbols if self.tape.assets > 1 else ["position"]
        return pd.DataFrame(table, prices.time[bars].rename("time"), columns)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[NDArray, dict]:
        super().reset(seed=seed)
        self._first, self._end = (int(bars[0]) for bars in self.tape.episodes(self.np_random, 1))
        self._bar, self._holding, self._ordered = self._first, 0.0, []
        return self.tape.observe(self._bar, 0.0), {}

    def step(self, action: Any) -> tuple[NDArray[np.float32], float, bool, bool, dict[str, Any]]:
        bar = self._bar
        if bar >= self._end:
            raise reset_needed()
        factor, observation = self._on_levels(bar, action) if self._moves else self._on_weights(bar, action)
        self._bar, truncated = bar + 1, bar + 1 == self._end
        if ruined := factor <= 0.0:
            self._end = 0
        return (
            observation,
            reward(factor, self._objective, FLOATS),
            ruined,
            truncated,
            {"return": factor - 1.0},
        )

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_floats": []}  # a memoryview cannot be copied; the next step makes new ones

    def _on_weights(self, bar: int, action: Any) -> tuple[float, NDArray[np.float32]]:
        position = self.tape.orders(bar, self._holding, action)
        factor, self._holding, shown = self.tape.step(bar, self._holding, position)
        self._ordered.append(position)
        return float(factor), self.tape.observe(bar + 1, shown)

    def _on_levels(self, bar: int, action: Any) -> tuple[float, NDArray[np.float32]]:
        """`Moves.step` on Python's floats, which memoryviews give. Arrays of one number are far slower."""
        if not self._floats:
            self._floats = [table.data for table in self._moves or ()]
        levels, grown, holding, shown, fee = self._floats
        choice = chosen(self._numbers, action)
        position, cell = levels[choice], bar * len(levels) + choice
        factor = after_fees(abs(position - self._holding), fee[bar], alone) * grown[cell]
        self._holding = holding[cell]
        self._ordered.append(position)
        observation = self.tape.observations[bar + 1].copy()
        observation[-1] = shown[cell]
        return factor, observation
