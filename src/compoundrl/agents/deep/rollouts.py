"""Rollouts of a policy, and what the sampling learners compute from them."""

from typing import NamedTuple, Protocol

from jaxtyping import Array, Float, PRNGKeyArray

from compoundrl.agents.deep.episodes import Episodes
from compoundrl.nn.distributions import Categorical
from compoundrl.nn.networks import Outputs


class Rollouts(NamedTuple):
    """Several rollouts of each episode."""

    held: Float[Array, "rollouts bars episodes"]
    """The state before each action."""
    chosen: Float[Array, "rollouts bars episodes"]
    factors: Float[Array, "rollouts bars episodes"]
    """What each action multiplied equity by."""


class Actions(Protocol):
    """What a policy can do. Prices do not depend on it, so the network has run before any action is taken."""

    def scores(self, outputs: Outputs, held: Array) -> Array:
        """Each action's logit, on a new first axis."""

    def roll_out(self, outputs: Outputs, episodes: Episodes, key: PRNGKeyArray, rollouts: int) -> Rollouts:
        """Sample the policy `rollouts` times on each episode."""


def sample(scores: Array, chance: Array) -> Array:
    """The action that each uniform number `chance` picks, as a float, since states are levels' numbers."""
    return Categorical(scores).sample(chance).astype(scores.dtype)


def likelihood(actions: Actions, outputs: Outputs, held: Array, chosen: Array) -> tuple[Array, Array]:
    """The log probability of each `chosen` action from the state `held`, and the policy's mean entropy."""
    # With bars and episodes as one long axis, a CPU takes a third less time.
    outputs, held, picks = (table.reshape(len(table), -1) for table in (outputs, held, chosen))
    policy = Categorical(actions.scores(outputs, held))
    return policy.log_probability(picks).reshape(chosen.shape), policy.entropy()


def leave_one_out(values: Array) -> Array:
    """Each rollout's values less the mean of the others', which met the same prices. A lone rollout's stay.

    Most of a return is the market's doing, and this removes it. No rollout's baseline depends on its own
    actions, so the gradient stays unbiased.
    """
    rollouts = len(values)
    return values if rollouts == 1 else (values - values.mean(axis=0)) * rollouts / (rollouts - 1)
