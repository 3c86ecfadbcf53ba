"""The post's example: a price of 70 in a rise from 65 to 75, and in a fall from 80 to 60.

The trader sees two prices, and may buy only at the second, 70, for one bar. If it could buy at 65, its
inventory would be its memory.
"""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from compoundrl.agents.deep.episodes import Episodes
from compoundrl.agents.deep.recipe import Recipe
from compoundrl.agents.deep.reinforce import Reinforce
from compoundrl.agents.deep.rollouts import Rollouts, sample
from compoundrl.core import books
from compoundrl.core.objective import reward
from compoundrl.experiments.blog.settings import BlogSettings
from compoundrl.experiments.blog.states import FALL, RISE
from compoundrl.experiments.blog.trial import RMSProp
from compoundrl.nn.compilation import compiled
from compoundrl.nn.networks import Architecture, Network, Outputs, uniform
from compoundrl.nn.pytrees import stacked
from compoundrl.nn.training import train

PATHS = np.array([RISE, FALL]).T
RETURNS = PATHS[2] / PATHS[1] - 1
UPDATES = 512


class OneBet(eqx.Module):
    """Stay in cash (0), or buy with all of it (1) for this bar alone."""

    def scores(self, outputs: Outputs, held: Array) -> Array:
        """The network's outputs are the logits."""
        return jnp.broadcast_to(outputs[:, None], (len(outputs), *held.shape))

    def roll_out(self, outputs: Outputs, episodes: Episodes, key: PRNGKeyArray, rollouts: int) -> Rollouts:
        """Sample the policy `rollouts` times on each episode."""
        chosen = sample(outputs[:, None], uniform(key, rollouts, *episodes.returns.shape))
        return Rollouts(jnp.zeros_like(chosen), chosen, books.growth(chosen, episodes.returns, total=books.alone))


def seventy(network: str, seeds: int, seed: int) -> dict[str, Any]:
    """How often the seeds of a `network` buy at 70 in the rise and the fall, and their log growth."""
    features = ((PATHS[:2] - PATHS[:2].mean()) / PATHS[:2].std())[..., None].astype(np.float32)
    both = Episodes(features, np.array([0 * RETURNS, RETURNS], np.float32), None, None, None)
    batches = jax.tree.map(lambda table: np.broadcast_to(table, (UPDATES, *table.shape)), both)
    architecture = Architecture(network, 1, BlogSettings.widths, 2, BlogSettings.activation)
    recipe = Recipe(architecture, RMSProp(3e-3), "compound", np.float32(RETURNS.std()))
    [(states, _)] = train(Reinforce(recipe, OneBet(), 8, 0.0, 0.1), lambda _: batches, 1, seeds, seed, together=True)
    buys = np.asarray(_buys(stacked(states).network, features))
    growth = reward(books.growth(buys, RETURNS, total=books.alone), "compound", np)
    return {"buys_in_rise": buys[:, 0].mean(), "buys_in_fall": buys[:, 1].mean(), "growth": growth.mean()}


def best_growth() -> float:
    """Log growth a visit of the trader that buys in the rise alone."""
    return float(np.log1p(np.maximum(RETURNS, 0)).mean())


@compiled
def _buys(networks: Network, features: Array) -> Array:
    return jax.vmap(lambda network: network(features)[:, -1].argmax(axis=0))(networks)
