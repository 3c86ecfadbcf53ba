"""Many accounts on one price history, stepped as arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from compoundrl.core.objective import reward
from compoundrl.gym.actions import reset_needed
from compoundrl.gym.batch import Batch, Stepped
from compoundrl.gym.moves import stepper
from compoundrl.gym.tape import Tape


class PriceVectorEnv(Batch):
    """`num_envs` of `PriceEnv` on one copy of the data. Give `episode_bars` to spread them over it."""

    def __init__(self, num_envs: int, prices: Any, *, render_mode: str | None = None, **options: Any) -> None:
        self.tape = tape = Tape(prices, **options)
        super().__init__(num_envs, tape.observation_space, tape.action_space)
        self.metadata["objective"] = tape.settings.objective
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
