"""Training the forecasting networks, each without its own block of bars."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, PRNGKeyArray, PyTree
from numpy.typing import NDArray

from compoundrl.agents.pool.bars import BLOCKS, sample
from compoundrl.agents.pool.nonlinear import UNITS, Nonlinear, network_inputs
from compoundrl.core.books import Values
from compoundrl.data.scaler import Scaler
from compoundrl.markets.history import History
from compoundrl.nn.optimiser import pruned
from compoundrl.nn.training import Statistics, train

ROWS, BATCH, UPDATES, MOST_ROUNDS, PASSES = 200_000, 512, 50, 8, 6
RATE, PRUNING = 0.02, 0.15


class Regression(eqx.Module):
    """Least squares, with a group lasso that drops the features which no unit needs."""

    steps: Values
    width: int = eqx.field(static=True)

    def start(self, key: PRNGKeyArray) -> PyTree:
        """Random hidden units, and a forecast near zero."""
        drawn = jax.random.normal(key, (self.width + 2, BLOCKS * UNITS))
        network = {
            "weight": drawn[2:] * self.width**-0.5,
            "bias": drawn[1] / 2,
            "output": drawn[0] / 100,
            "offset": jnp.zeros(BLOCKS),
        }
        return network, optax.scale_by_adam().init(network)

    def update(self, state: PyTree, batch: PyTree, key: PRNGKeyArray) -> tuple[PyTree, Statistics]:
        """One step of every network on the rows outside its block."""
        (network, moments), (inputs, target, block) = state, batch

        def loss(network: PyTree) -> Array:
            errors = Nonlinear(**network)(inputs) - target[:, None]
            return jnp.mean(errors**2 * (block[:, None] != jnp.arange(BLOCKS)))

        value, gradient = jax.value_and_grad(loss)(network)
        rate = RATE * (1 - moments.count / self.steps)
        direction, moments = optax.scale_by_adam().update(gradient, moments)
        direction["output"] /= 10  # a forecast is a small part of a return
        network = jax.tree.map(lambda weight, way: weight - rate * way, network, direction)
        network["weight"] = pruned(network["weight"], BLOCKS, rate * PRUNING)
        return (network, moments), {"loss": value}


def fit_nonlinear(past: History, scaler: Scaler, residuals: NDArray, seed: int) -> Nonlinear:
    """Networks that forecast `residuals`, (bars, assets)."""
    bars = sample(len(past), past.assets, ROWS)
    live = past.live[bars]
    inputs, target = network_inputs(scaler(past.features[bars]), live), residuals[bars].ravel()
    block, rows = np.repeat(bars * BLOCKS // len(past), past.assets).astype(np.int32), np.flatnonzero(live)

    def draw(rng: np.random.Generator) -> PyTree:
        drawn = rng.choice(rows, (UPDATES, BATCH))
        return inputs.take(drawn, axis=0), target[drawn], block[drawn]

    rounds = int(np.clip(PASSES * len(rows) // (UPDATES * BATCH), 1, MOST_ROUNDS))
    *_, (states, _) = train(
        Regression(np.asarray(rounds * UPDATES, np.float32), inputs.shape[1]), draw, rounds, 1, seed
    )
    return Nonlinear(**jax.device_get(states[0][0]))
