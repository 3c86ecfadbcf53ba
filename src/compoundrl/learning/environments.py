"""What passes between a learner and the copies of an environment."""

from dataclasses import astuple
from typing import NamedTuple, Self

from compoundrl.core.books import Values
from compoundrl.learning.spaces import Actions, Observations

NEVER = 2**31 - 1
"""The steps left in an episode that has no time limit."""


class Terms(NamedTuple):
    """How an environment's numbers are read."""

    observations: Observations
    actions: Actions
    bet_fraction: float
    points: bool
    """Whether a reward may be mere points, so that only `info["return"]` can show ruin."""
    masked: bool

    def fits(self, other: Self) -> bool:
        """Whether a policy for these spaces can act in the other's."""
        ours, theirs = (one.observations.counts[: one.observations.columns] for one in (self, other))
        return ours == theirs and self.actions == other.actions

    def to_json(self) -> list:
        """As text, since JSON has no infinity for an action's bounds."""
        shape, low, high, discrete = astuple(self.actions)
        return [astuple(self.observations), (shape, [*map(str, low)], [*map(str, high)], discrete), *self[2:]]

    @classmethod
    def from_json(cls, saved: list) -> Self:
        (counts, starts, positive, shape, horizon), (parts, low, high, discrete), *rest = saved
        observations = Observations(
            tuple(counts), tuple(starts), tuple(positive), shape if shape is None else tuple(shape), horizon
        )
        return cls(
            observations, Actions(tuple(parts), tuple(map(float, low)), tuple(map(float, high)), discrete), *rest
        )


class Seen(NamedTuple):
    """What a policy decides on, a row for each copy."""

    rows: Values
    mask: Values
    """Which discrete actions are allowed. None if the environment has no masks."""


class Outcome(NamedTuple):
    """What came of an action."""

    net_return: Values
    """f·R, the return on wealth."""
    following: Seen
    """Before any reset."""
    terminated: Values
    ended: Values
    """Terminated or truncated."""
