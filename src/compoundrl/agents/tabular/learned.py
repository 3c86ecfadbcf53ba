"""What the tabular learners give."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.tabular.options import Options
from compoundrl.agents.tabular.step import TrainState
from compoundrl.core.errors import require


@dataclass(frozen=True, eq=False)
class Learned:
    """What the runs learned. With a finite horizon, these are the tables of an episode's first step."""

    history: NDArray[np.float64]
    """The tables at each snapshot, (snapshots, runs, states, actions)."""
    steps: NDArray[np.int64]
    """The steps taken by each snapshot."""
    bet_fractions: NDArray[np.float64]
    """f at the end, (runs, states, actions)."""
    average: NDArray[np.float64]
    """Each run's estimate of the mean reward, for the rules that keep one."""
    by_step: "Learned | None" = None
    """With a finite horizon, the same for every step: an axis of steps stands before the states."""

    @classmethod
    def of(cls, options: Options, history: NDArray, last: Sequence[TrainState]) -> Self:
        """From the snapshots, and each run's train state at the end."""
        require(
            np.isfinite(history).all(),
            "The values grew without bound. Give a smaller step_size, trace_decay or discount.",
        )
        fractions = np.full(history.shape[1:], float(options.bet_fraction))
        if options.learn_fraction:
            fractions = np.array([run.fractions for run in last]).reshape(fractions.shape)
        whole = cls(history, options.snapshot_steps(), fractions, np.array([run.average for run in last]))
        if history.ndim == 4:
            return whole
        return replace(whole, history=history[:, :, 0], bet_fractions=fractions[:, 0], by_step=whole)

    @property
    def q(self) -> NDArray[np.float64]:
        """The final tables, (runs, states, actions)."""
        return self.history[-1]

    @property
    def policy(self) -> NDArray[np.intp]:
        """The greedy actions, (runs, states)."""
        return self.q.argmax(axis=-1)

    def __repr__(self) -> str:
        return f"Learned(q of the shape {self.q.shape}, after {self.steps[-1]:,} steps)"
