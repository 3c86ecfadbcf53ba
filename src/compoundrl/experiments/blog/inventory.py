"""The blog's actions: buy, sell or hold one unit, against cash and inventory."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from compoundrl.agents.deep.episodes import Episodes
from compoundrl.agents.deep.rollouts import Rollouts, sample
from compoundrl.core import books
from compoundrl.nn.networks import Outputs, uniform

ACTIONS = ("sell", "hold", "buy")


class Inventory(eqx.Module):
    """An episode starts in cash. A purchase that the cash cannot pay for, or a sale of nothing, is a hold."""

    units: int = eqx.field(static=True, default=4)
    """How many units the starting cash buys at an episode's first price."""

    def scores(self, outputs: Outputs, held: Array) -> Array:
        """The network's outputs are the logits, whatever is held."""
        return jnp.broadcast_to(outputs[:, None], (len(outputs), *held.shape))

    def roll_out(self, outputs: Outputs, episodes: Episodes, key: PRNGKeyArray, rollouts: int) -> Rollouts:
        """Sample the policy `rollouts` times on each episode."""
        chosen = sample(outputs[:, None], uniform(key, rollouts, *episodes.returns.shape))
        return Rollouts(jnp.zeros_like(chosen), chosen, self.execute(chosen, episodes)[1])

    def execute(self, chosen: Array, episodes: Episodes) -> tuple[Array, Array]:
        """The positions and equity's factors that the actions `chosen`, (rollouts, bars, episodes), lead to."""

        def trade(account: tuple, bar: tuple) -> tuple[tuple, tuple[Array, Array]]:
            units, unit_share, holding = account
            action, price_return, fee = bar
            wanted = units + action - ACTIONS.index("hold")
            units = jnp.where((wanted >= 0) & (wanted * unit_share <= 1 + 1e-5), wanted, units)
            position = jnp.minimum(units * unit_share, 1)
            factor, holding = books.step(holding, position, price_return, fee, total=books.alone)
            return (units, books.drifted(unit_share, price_return, factor), holding), (position, factor)

        none = jnp.zeros_like(chosen[:, 0])
        bars = chosen.swapaxes(0, 1), episodes.returns, episodes.fee
        positions, factors = jax.lax.scan(trade, (none, none + 1 / self.units, none), bars)[1]
        return positions.swapaxes(0, 1), factors.swapaxes(0, 1)
