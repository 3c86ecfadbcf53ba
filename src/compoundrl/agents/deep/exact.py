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
from compoundrl.agents.deep.practice import Practice
from compoundrl.agents.deep.trading import POLICY, Trader
from compoundrl.markets.history import History, Observations
from compoundrl.nn.networks import Network, Outputs
from compoundrl.nn.optimiser import Trainee
from compoundrl.nn.training import Statistics
from compoundrl.settings.study import Settings


class Exact(eqx.Module):
    """Climbs the expected reward of episodes that start on a random level."""

    practice: Practice
    levels: Levels

    def start(self, key: PRNGKeyArray) -> Trainee:
        """A new network."""
        return self.practice.start(key)

    def update(self, state: Trainee, batch: Episodes, key: PRNGKeyArray) -> tuple[Trainee, Statistics]:
        """One step on `batch`."""
        return self.practice.descent.step(state, partial(self.loss, episodes=batch))

    def loss(self, network: Network, episodes: Episodes) -> tuple[Array, Statistics]:
        """Minus the expected reward a bar. Tables have the axes (bars, to, from, episodes)."""
        positions = self.levels.positions[:, None, None]
        factors = self.levels.factors(episodes, positions, positions[:, None])
        rewards = jnp.moveaxis(self.practice.rewards(factors), 2, 0)
        outputs = network(episodes.features)
        held, moves, logs, entropy = self._follow(jax.lax.stop_gradient(outputs))
        paid, slopes = _slopes(held, moves, rewards - self.practice.bonus(logs))
        scores = self.levels.scores(outputs, self.levels.every(3))
        loss = -_with_slopes(paid, scores, jnp.moveaxis(slopes, 0, 2)) / episodes.returns.size
        mean_reward = -loss - self.practice.bonus(entropy.mean())
        return loss, {"mean_reward": mean_reward * self.practice.volatility, "entropy": entropy.mean()}

    def _follow(self, outputs: Outputs) -> tuple[Array, Array, Array, Array]:
        """By bar: the chance of holding each level, that of each move, its logarithm, and the entropy."""

        def forward(held: Array, bar: Array) -> tuple[Array, tuple[Array, Array, Array, Array]]:
            logs = jax.nn.log_softmax(self.levels.scores(bar, self.levels.every(2)), axis=0)
            moves = jnp.exp(logs)
            return (moves * held).sum(axis=1), (
                held,
                moves,
                logs,
                -((moves * logs).sum(axis=0) * held).sum(axis=0),
            )

        anywhere = jnp.full((len(self.levels), outputs.shape[-1]), 1 / len(self.levels))
        return jax.lax.scan(forward, anywhere, outputs.swapaxes(0, 1))[1]


def _slopes(held: Array, moves: Array, rewards: Array) -> tuple[Array, Array]:
    """The episodes' expected total reward, and its slope along each move's score.

    By the policy gradient theorem a slope is the move's chance times its advantage, which takes half the time
    that differentiating the recursion does.
    """

    def backward(later: Array, bar: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        held, moves, rewards = bar
        worth = rewards + later[:, None]
        value = (moves * worth).sum(axis=0)
        return value, held * moves * (worth - value)

    value, slopes = jax.lax.scan(backward, jnp.zeros_like(held[0]), (held, moves, rewards), reverse=True)
    return (held[0] * value).sum(), slopes


@jax.custom_vjp
def _with_slopes(value: Array, scores: Array, slopes: Array) -> Array:
    """`value`, whose gradient along `scores` is known to be `slopes`."""
    return value


_with_slopes.defvjp(lambda value, _, slopes: (value, slopes), lambda slopes, seed: (None, seed * slopes, None))


@dataclass(frozen=True, kw_only=True)
class ExactAgent(PolicyOptions):
    """The exact policy gradient on one asset."""

    def fit(self, past: History, settings: Settings, seed: int) -> Fit:
        """Learn from `past`."""
        require_one_bar_reward("exact", self)
        return fit_on_levels("exact", self, Exact, POLICY, past, settings, seed)

    def decide(
        self, fit: Fit, seen: Observations, start: int, holding: NDArray, settings: Settings, state: State
    ) -> NDArray:
        """Positions from bar `start` on."""
        return Trader.restore(fit, POLICY, self, settings).positions(seen, start, float(holding[0]))
