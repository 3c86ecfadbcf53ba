"""What the tabular learners give, and holding a table's value against what its greedy policy earns.

Q-learning's maximum over noisy estimates overestimates, and the excess adds up over the steps of a long episode.
A table that has had too few visits can therefore promise a gain from a policy that loses.
"""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from compoundrl.core.errors import require
from compoundrl.markets.mdp import ReturnMDP
from compoundrl.rl.tabular.options import Options
from compoundrl.rl.tabular.safety import CLOSE_NOTE, reward_until_ruin
from compoundrl.rl.tabular.step import TableState

TOLERANCE = 0.1
"""A table may overestimate by this share of the true value, or of the rewards' spread if that is larger."""
CAUSE = "Its values have had too few visits to settle, and the maximum over noisy values is too high."
FARTHEST = 10_000
"""The most steps ahead that an evaluation looks."""


@dataclass(frozen=True, eq=False)
class Learned:
    """What the runs learned. With a finite horizon, these are the tables of an episode's first step."""

    history: NDArray[np.float64]
    """The tables at each snapshot, (snapshots, runs, states, actions). An action that is barred has −∞."""
    steps: NDArray[np.int64]
    """The steps taken by each snapshot."""
    bet_fractions: NDArray[np.float64]
    """f at the end, (runs, states, actions)."""
    average: NDArray[np.float64]
    """Each run's estimate of the mean reward, for the rules that keep one."""
    by_step: "Learned | None" = None
    """With a finite horizon, the same for every step: an axis of steps stands before the states."""
    ruin: NDArray[np.float64] = field(default_factory=lambda: np.zeros((0, 0)))
    """The share of the steps before each snapshot, since the last, that lost everything: (snapshots, runs)."""
    notes: tuple[str, ...] = ()
    """What could not be avoided."""

    @classmethod
    def of(
        cls, options: Options, history: NDArray, ruins: NDArray, last: Sequence[TableState], notes: Iterable[str]
    ) -> Self:
        """From the snapshots with the `ruins` up to each, and each run's train state at the end."""
        require(
            np.isfinite(history).all(),
            "The values grew without bound. Give a smaller step_size, trace_decay or discount.",
        )
        fractions = np.full(history.shape[1:], float(options.bet_fraction))
        if options.learn_fraction:
            fractions = np.array([run.fractions for run in last]).reshape(fractions.shape)
        for index, run in enumerate(last):
            if run.allowed is not None:
                history[:, index, ~np.reshape(run.allowed, history.shape[2:])] = -np.inf
        steps, average = options.snapshot_steps(), np.array([run.average for run in last])
        ruin = np.diff(ruins, axis=0, prepend=0) / np.diff(steps, prepend=0)[:, None]
        whole = cls(history, steps, fractions, average, None, ruin, tuple(dict.fromkeys(notes)))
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


class StartValues(NamedTuple):
    """By run, at the start of an episode."""

    estimated: NDArray
    """The table's value."""
    earned: NDArray
    """Its greedy policy's."""
    spread: NDArray | float
    """The standard deviation of one step's reward."""
    error: NDArray | float = 0.0
    """How far `earned` may be too low."""

    @property
    def excess(self) -> NDArray:
        """By how much more than the `TOLERANCE` the table overestimates."""
        return self.estimated - self.earned - self.error - TOLERANCE * np.maximum(abs(self.earned), self.spread) - 1e-9


def validated(
    options: Options, train: Callable[[Options], tuple[Learned, StartValues | None]], budget: int | None
) -> Learned:
    """Tables that leave no doubt, from up to `budget` steps a run. Without a budget, the steps are the caller's.

    Past the budget, a table that promises a gain from a losing policy is refused. Any other doubt is a warning.
    """
    while True:
        learned, values = train(options)
        # More steps would not cure the noise of a step size that the caller set.
        is_curable = values is not None and values.excess.max() > 0 and not options.step_size
        if budget is None or 10 * options.steps > budget or not (is_curable or CLOSE_NOTE in learned.notes):
            break
        options = replace(options, steps=10 * options.steps)
    if values is not None and values.excess[run := values.excess.argmax()] > 0:
        fault = (
            f"After {options.steps:,} steps the table values the start at {values.estimated[run]:.3g}, but its greedy "
            f"policy earns {values.earned[run]:.3g}. {CAUSE}"
        )
        misleads = (values.estimated > 0) & (values.earned + values.error < 0) & (values.excess > 0)
        require(
            budget is None or not is_curable or not misleads.any(),
            f"{fault} Use solve for exact values, or a network. To go on with a table, give steps=.",
        )
        learned = replace(learned, notes=(*learned.notes, f"{fault} Give more steps, or a step size that decays."))
    for note in learned.notes:
        warnings.warn(note, stacklevel=3)
    return learned


def evaluated_in(mdp: ReturnMDP, options: Options, learned: Learned) -> StartValues:
    """By iterative policy evaluation, since a linear solve can take far longer than the learning on a large MDP."""
    whole = learned.by_step or learned
    policies, discount = whole.policy, options.discount
    fractions = np.take_along_axis(whole.bet_fractions, policies[..., None], -1)
    values, ahead = np.zeros((options.runs, mdp.states)), discount / max(1 - discount, 1 / FARTHEST)
    onward = mdp.surviving(options.first_fraction, options.objective)
    can_be_ruined = (onward < mdp.probabilities).any()
    for back in range(mdp.horizon or FARTHEST):
        if mdp.horizon or not back:
            step = (slice(None), -1 - back) if mdp.horizon else slice(None)
            taken = np.arange(mdp.states), policies[step]
            chances, next_states = onward[taken], mdp.next_states[taken]
            rewards = np.vecdot(chances, reward_until_ruin(1 + fractions[step] * mdp.returns[taken], options.objective))
        change = rewards + discount * np.vecdot(chances, np.take_along_axis(values[..., None], next_states, 1)) - values
        values += change
        # MacQueen's bounds: what is still to come lies between `ahead` times the least and the largest change.
        reach = abs(change) if can_be_ruined else np.ptp(change, axis=1)  # after ruin, nothing changes
        if not mdp.horizon and ahead * reach.max() <= 1e-3 * abs(values).max():
            values += ahead * change
            break
    spread = reward_until_ruin(mdp.factors(options.first_fraction), options.objective)[mdp.probabilities > 0].std()
    return StartValues(learned.q.max(axis=-1)[:, mdp.starts].mean(axis=1), values[:, mdp.starts].mean(axis=1), spread)
