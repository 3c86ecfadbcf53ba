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
from compoundrl.agents.deep.practice import Practice
from compoundrl.agents.deep.rollouts import Actions, against_other_plays, likelihood
from compoundrl.agents.deep.trading import POLICY, Trader
from compoundrl.core.rewards import discounted
from compoundrl.markets.history import History, Observations
from compoundrl.nn.networks import Network
from compoundrl.nn.optimiser import Trainee
from compoundrl.nn.training import Statistics
from compoundrl.settings.study import Settings


class Reinforce(eqx.Module):
    """Learns at the end of each batch of episodes. With one play of each it has no baseline."""

    practice: Practice
    actions: Actions
    plays: int = eqx.field(static=True)

    def start(self, key: PRNGKeyArray) -> Trainee:
        """A new network."""
        return self.practice.start(key)

    def update(self, state: Trainee, batch: Episodes, key: PRNGKeyArray) -> tuple[Trainee, Statistics]:
        """Play `batch`, and take one step."""
        return self.practice.descent.step(state, partial(self.loss, episodes=batch, key=key))

    def loss(self, network: Network, episodes: Episodes, key: PRNGKeyArray) -> tuple[Array, Statistics]:
        """A loss whose gradient is minus a sampled policy gradient."""
        outputs = network(episodes.features)
        played = self.actions.play(jax.lax.stop_gradient(outputs), episodes, key, self.plays)
        rewards = self.practice.rewards(played.factors)
        returns = discounted(against_other_plays(rewards), self.practice.discount, jnp)
        logs, entropy = likelihood(self.actions, outputs, played.held, played.chosen)
        loss = -(logs * returns).mean() - self.practice.bonus(entropy)
        return loss, {"mean_reward": rewards.mean() * self.practice.volatility, "entropy": entropy}


@dataclass(frozen=True, kw_only=True)
class ReinforceAgent(SamplingOptions):
    """Sampled policy gradients."""

    def fit(self, past: History, settings: Settings, seed: int) -> Fit:
        """Learn from `past`."""
        return fit_on_levels("reinforce", self, partial(Reinforce, plays=self.rollouts), POLICY, past, settings, seed)

    def decide(
        self, fit: Fit, seen: Observations, start: int, holding: NDArray, settings: Settings, state: State
    ) -> NDArray:
        """Positions from bar `start` on."""
        return Trader.restore(fit, POLICY, self, settings).positions(seen, start, float(holding[0]))
