"""REINFORCE (Williams 1992): make each sampled action likelier by the return that followed it."""

from dataclasses import dataclass
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray
from numpy.typing import NDArray

from compoundrl.agents.agent import Fit, State
from compoundrl.agents.deep.episodes import Episodes
from compoundrl.agents.deep.fitting import fit_on_levels
from compoundrl.agents.deep.options import SamplingOptions
from compoundrl.agents.deep.recipe import Recipe
from compoundrl.agents.deep.rollouts import Actions, leave_one_out, likelihood
from compoundrl.agents.deep.trading import POLICY, LevelPolicy
from compoundrl.core.rewards import discounted
from compoundrl.markets.history import History, Observations
from compoundrl.nn.losses import policy_gradient
from compoundrl.nn.networks import Network
from compoundrl.nn.optimiser import TrainState
from compoundrl.nn.training import Statistics
from compoundrl.settings.study import Settings


class Reinforce(eqx.Module):
    """Learns at the end of each batch of episodes. With one rollout of each it has no baseline."""

    recipe: Recipe
    actions: Actions
    rollouts: int = eqx.field(static=True)
    discount: float = eqx.field(static=True)
    entropy_bonus: float = eqx.field(static=True, default=0.0)

    def start(self, key: PRNGKeyArray) -> TrainState:
        """A new network."""
        return self.recipe.start(key)

    def update(self, state: TrainState, batch: Episodes, key: PRNGKeyArray) -> tuple[TrainState, Statistics]:
        """Roll out on `batch`, and take one step."""
        return state.step(self.recipe.optimiser, partial(self.loss, episodes=batch, key=key))

    def loss(self, network: Network, episodes: Episodes, key: PRNGKeyArray) -> tuple[Array, Statistics]:
        """A loss whose gradient is minus a sampled policy gradient."""
        outputs = network(episodes.features)
        sampled = self.actions.roll_out(jax.lax.stop_gradient(outputs), episodes, key, self.rollouts)
        rewards = self.recipe.rewards(sampled.factors)
        returns = discounted(leave_one_out(rewards), self.discount, jnp)
        logs, entropy = likelihood(self.actions, outputs, sampled.held, sampled.chosen)
        loss = policy_gradient(logs, logs, returns).mean() - self.entropy_bonus * entropy
        return loss, {"mean_reward": rewards.mean() * self.recipe.volatility, "entropy": entropy}


@dataclass(frozen=True, kw_only=True)
class ReinforceAgent(SamplingOptions):
    """Sampled policy gradients."""

    def fit(self, past: History, settings: Settings, seed: int) -> Fit:
        """Learn from `past`."""
        learner = partial(Reinforce, rollouts=self.rollouts, discount=self.discount, entropy_bonus=self.entropy_bonus)
        return fit_on_levels("reinforce", self, learner, POLICY, past, settings, seed)

    def decide(
        self, fit: Fit, seen: Observations, start: int, holding: NDArray, settings: Settings, state: State
    ) -> NDArray:
        """Positions from bar `start` on."""
        return LevelPolicy.restore(fit, POLICY, self, settings, seen.assets).positions(seen, start, holding)
