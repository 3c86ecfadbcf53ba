"""Proximal policy optimisation (Schulman and others 2017), with generalised advantage estimates."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray
from numpy.typing import NDArray

from compoundrl.agents.agent import Fit, State
from compoundrl.agents.deep.episodes import Episodes
from compoundrl.agents.deep.fitting import fit_on_levels
from compoundrl.agents.deep.levels import Levels
from compoundrl.agents.deep.options import SamplingOptions
from compoundrl.agents.deep.recipe import Recipe
from compoundrl.agents.deep.rollouts import leave_one_out, likelihood
from compoundrl.agents.deep.trading import POLICY, Head, LevelPolicy
from compoundrl.core.rewards import discounted
from compoundrl.markets.history import History, Observations
from compoundrl.nn.losses import clipped_surrogate, td_error
from compoundrl.nn.networks import Network, Outputs, uniform
from compoundrl.nn.optimiser import TrainState
from compoundrl.nn.training import Statistics
from compoundrl.settings.fields import check, check_positive, check_ranges
from compoundrl.settings.study import Settings

HEAD = Head(POLICY.outputs + 2, POLICY.scores)
"""The critic shares the policy's network, and has its last two outputs."""
CRITIC_WEIGHT = 0.05


class Experience(NamedTuple):
    """What the policy did, with axes (rollouts, bars, episodes), and how that turned out."""

    held: Array
    chosen: Array
    logs: Array
    """The log probability that each action had."""
    advantages: Array
    returns: Array


class PPO(eqx.Module):
    """Rolls out on a batch, then takes several steps on it, none far from the policy that sampled it."""

    recipe: Recipe
    levels: Levels
    options: "PPOAgent" = eqx.field(static=True)

    def start(self, key: PRNGKeyArray) -> TrainState:
        """A new network."""
        return self.recipe.start(key)

    def update(self, state: TrainState, batch: Episodes, key: PRNGKeyArray) -> tuple[TrainState, Statistics]:
        """Roll out on `batch` and learn from it. Minibatches hold whole episodes, as a memory needs."""
        rollout_key, order_key = jax.random.split(key)
        experience, mean_reward = self._experience(state.network, batch, rollout_key)

        def step(state: TrainState, part: Array) -> tuple[TrainState, Statistics]:
            if self.options.minibatches == 1:
                loss = partial(self._loss, features=batch.features, old=experience)
            else:
                old = jax.tree.map(lambda table: table[..., part], experience)
                loss = partial(self._loss, features=batch.features[:, part], old=old)
            return state.step(self.recipe.optimiser, loss)

        orders = jnp.argsort(uniform(order_key, self.options.passes, batch.returns.shape[1]))
        state, statistics = jax.lax.scan(
            step, state, orders.reshape(self.options.passes * self.options.minibatches, -1)
        )
        # Only the first step's batch is independent of the one before, as the gradient's variance assumes.
        return state, {name: values[0] for name, values in statistics.items()} | {"mean_reward": mean_reward}

    def value(self, outputs: Outputs, held: Array) -> Array:
        """The critic's estimate of the discounted rewards to come, from the levels `held`."""
        *_, lowest, slope = outputs
        return lowest + slope * held / (len(self.levels) - 1)

    def _experience(self, network: Network, episodes: Episodes, key: PRNGKeyArray) -> tuple[Experience, Array]:
        outputs = network(episodes.features)
        held, chosen, factors = self.levels.roll_out(outputs, episodes, key, self.options.rollouts)
        rewards, values = self.recipe.rewards(factors), self.value(outputs, held)
        # An episode is cut short, not ended, so its last bar stands in for the one after.
        later = (
            jnp.concatenate([table[:, 1:], last[:, -1:]], axis=1)
            for table, last in ((outputs, outputs), (held, chosen))
        )
        following = self.value(*later)
        td_errors = td_error(values, rewards, self.options.discount, following)
        advantages = discounted(td_errors, self.options.discount * self.options.gae_lambda, jnp)
        logs = likelihood(self.levels, outputs, held, chosen)[0]
        experience = Experience(held, chosen, logs, leave_one_out(advantages), advantages + values)
        return experience, rewards.mean() * self.recipe.volatility

    def _loss(self, network: Network, features: Array, old: Experience) -> tuple[Array, Statistics]:
        outputs = network(features)
        logs, entropy = likelihood(self.levels, outputs, old.held, old.chosen)
        actor = clipped_surrogate(logs, old.logs, old.advantages, self.options.clip).mean()
        error = ((self.value(outputs, old.held) - old.returns) ** 2).mean()
        return CRITIC_WEIGHT * error + actor - self.options.entropy_bonus * entropy, {"entropy": entropy}


@dataclass(frozen=True, kw_only=True)
class PPOAgent(SamplingOptions):
    """Proximal policy optimisation."""

    passes: int = 2
    """Epochs on each batch."""
    minibatches: int = 1
    """Parts that a batch's episodes are split into, with one step on each."""
    clip: float = 0.2
    """The fraction by which an action's probability may change on one batch."""
    gae_lambda: float = 0.95
    """How far sampled rewards (1) are trusted over the critic (0)."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_ranges(self, passes=(1, 32), minibatches=(1, 1024), gae_lambda=(0, 1))
        check_positive(self, clip=1)
        divides = self.batch % self.minibatches == 0
        check(self, "minibatches", divides, f"a number that divides --batch, which is {self.batch}")

    def fit(self, past: History, settings: Settings, seed: int) -> Fit:
        """Learn from `past`."""
        return fit_on_levels("ppo", self, partial(PPO, options=self), HEAD, past, settings, seed)

    def decide(
        self, fit: Fit, seen: Observations, start: int, holding: NDArray, settings: Settings, state: State
    ) -> NDArray:
        """Positions from bar `start` on."""
        return LevelPolicy.restore(fit, HEAD, self, settings, seen.assets).positions(seen, start, holding)
