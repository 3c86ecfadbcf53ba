"""The exact policy gradient on position levels.

An action changes nothing but the position. So a policy is a matrix of moves P[t] at each bar, the chance of
each level follows as d[t] = d[t−1]·P[t], and the expected reward is a sum that can be differentiated.
"""

from dataclasses import dataclass
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray
from numpy.typing import NDArray

from compoundrl.agents.agent import Fit, State
from compoundrl.agents.deep.episodes import Episodes
from compoundrl.agents.deep.fitting import fit_on_levels, require_one_bar_reward
from compoundrl.agents.deep.levels import Levels
from compoundrl.agents.deep.options import PolicyOptions
from compoundrl.agents.deep.recipe import Recipe
from compoundrl.agents.deep.trading import POLICY, LevelPolicy
from compoundrl.markets.history import History, Observations
from compoundrl.nn.networks import Network, Outputs
from compoundrl.nn.optimiser import TrainState
from compoundrl.nn.training import Statistics
from compoundrl.settings.study import Settings


class Exact(eqx.Module):
    """Climbs the expected reward of episodes that start on a random level."""

    recipe: Recipe
    levels: Levels
    entropy_bonus: float = eqx.field(static=True, default=0.0)

    def start(self, key: PRNGKeyArray) -> TrainState:
        """A new network."""
        return self.recipe.start(key)

    def update(self, state: TrainState, batch: Episodes, key: PRNGKeyArray) -> tuple[TrainState, Statistics]:
        """One step on `batch`."""
        return state.step(self.recipe.optimiser, partial(self.loss, episodes=batch))

    def loss(self, network: Network, episodes: Episodes) -> tuple[Array, Statistics]:
        """Minus the expected reward a bar. Tables have the axes (bars, to, from, episodes)."""
        positions = self.levels.positions[:, None, None]
        factors = self.levels.factors(episodes, positions, positions[:, None])
        rewards = jnp.moveaxis(self.recipe.rewards(factors), 2, 0)
        outputs = network(episodes.features)
        held, moves, logs, entropy = self._follow(jax.lax.stop_gradient(outputs))
        paid, gradient = _policy_gradient(held, moves, rewards - self.entropy_bonus * logs)
        scores = self.levels.scores(outputs, self.levels.every(3))
        surrogate = (scores * jnp.moveaxis(gradient, 0, 2)).sum()
        loss = -(paid + (surrogate - jax.lax.stop_gradient(surrogate))) / episodes.returns.size
        mean_reward = paid / episodes.returns.size - self.entropy_bonus * entropy.mean()
        return loss, {"mean_reward": mean_reward * self.recipe.volatility, "entropy": entropy.mean()}

    def _follow(self, outputs: Outputs) -> tuple[Array, Array, Array, Array]:
        """By bar: the chance of holding each level, that of each move, its logarithm, and the entropy."""

        def forward(held: Array, bar: Array) -> tuple[Array, tuple[Array, Array, Array, Array]]:
            logs = jax.nn.log_softmax(self.levels.scores(bar, self.levels.every(2)), axis=0)
            moves = jnp.exp(logs)
            return (moves * held).sum(axis=1), (held, moves, logs, -((moves * logs).sum(axis=0) * held).sum(axis=0))

        anywhere = jnp.full((len(self.levels), outputs.shape[-1]), 1 / len(self.levels))
        return jax.lax.scan(forward, anywhere, outputs.swapaxes(0, 1))[1]


def _policy_gradient(held: Array, moves: Array, rewards: Array) -> tuple[Array, Array]:
    """The episodes' expected total reward, and its gradient by each move's score.

    By the policy gradient theorem that is the move's chance times its advantage. Differentiating the recursion
    instead makes a whole study take half as long again.
    """

    def backward(later: Array, bar: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        held, moves, rewards = bar
        worth = rewards + later[:, None]
        value = (moves * worth).sum(axis=0)
        return value, held * moves * (worth - value)

    value, gradient = jax.lax.scan(backward, jnp.zeros_like(held[0]), (held, moves, rewards), reverse=True)
    return (held[0] * value).sum(), gradient


@dataclass(frozen=True, kw_only=True)
class ExactAgent(PolicyOptions):
    """The exact policy gradient on one asset."""

    def fit(self, past: History, settings: Settings, seed: int) -> Fit:
        """Learn from `past`."""
        require_one_bar_reward("exact", self)
        return fit_on_levels(
            "exact", self, partial(Exact, entropy_bonus=self.entropy_bonus), POLICY, past, settings, seed
        )

    def decide(
        self, fit: Fit, seen: Observations, start: int, holding: NDArray, settings: Settings, state: State
    ) -> NDArray:
        """Positions from bar `start` on."""
        return LevelPolicy.restore(fit, POLICY, self, settings, seen.assets).positions(seen, start, holding)
