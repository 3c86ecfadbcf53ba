"""Training the band by the exact gradient of the reward after costs, through drift and fees."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, PRNGKeyArray, PyTree

from compoundrl.agents.ladder.allocation import Terms, allocate, follow
from compoundrl.agents.ladder.band import (
    OUTPUTS,
    UNITS,
    Network,
    Outlook,
    Scales,
    band_inputs,
    band_of,
    corrections,
)
from compoundrl.agents.training import Statistics, train, windows
from compoundrl.core import books
from compoundrl.core.books import Values
from compoundrl.core.objective import reward
from compoundrl.core.settings import Objective, Settings
from compoundrl.markets.history import History

ROUNDS, UPDATES, WINDOW, ROWS = 4, 16, 96, 24
RATE = 0.03


class Stretches(NamedTuple):
    """Windows of training bars; (bars, windows, assets)."""

    outlook: Outlook
    returns: Values
    fee: Values
    cash: Values
    borrowing: Values


class BandLearner(eqx.Module):
    """Climbs the mirrored reward.

    Each bar is scored on its real return and on that return's mirror image about the forecast. Tails and
    correlations stay real, but a lucky run cancels, so the band cannot learn noise that the forecast refused.
    """

    scales: Scales
    terms: Terms
    objective: Objective = eqx.field(static=True)
    width: int = eqx.field(static=True)

    def start(self, key: PRNGKeyArray) -> PyTree:
        """Random hidden units, and no corrections yet."""
        drawn = jax.random.normal(key, (self.width + 1, UNITS))
        shapes = {"output": (UNITS, OUTPUTS), "direct": (self.width, OUTPUTS), "offset": (OUTPUTS,)}
        network = {"weight": drawn[1:] * self.width**-0.5, "bias": drawn[0]} | {
            name: jnp.zeros(shape) for name, shape in shapes.items()
        }
        return network, optax.scale_by_adam().init(network), jax.tree.map(jnp.zeros_like, network)

    def update(self, state: PyTree, batch: Stretches, key: PRNGKeyArray) -> tuple[PyTree, Statistics]:
        """One step on `batch`."""
        network, moments, previous = state
        (loss, statistics), gradient = jax.value_and_grad(self.loss, has_aux=True)(network, batch)
        # A bar on the edge of a narrow band has a steep gradient, and must not steer a whole run.
        gradient = jax.tree.map(lambda part: jnp.nan_to_num(part).clip(-1, 1), gradient)
        rate = RATE * (1 - moments.count / (ROUNDS * UPDATES))
        direction, moments = optax.scale_by_adam(b1=0.8, b2=0.95).update(gradient, moments)
        direction["output"] /= UNITS**0.5
        network = jax.tree.map(lambda weight, way: weight - rate * way, network, direction)
        changes = jax.tree.map(lambda new, old: jnp.sum((new - old) ** 2), gradient, previous)
        return (network, moments, gradient), statistics | {
            "loss": loss,
            "gradient_variance": sum(jax.tree.leaves(changes)) / 2,
        }

    def loss(self, network: Network, batch: Stretches) -> tuple[Array, Statistics]:
        """Minus the mean reward, in units of a typical forecast."""
        outlook, terms = batch.outlook, self.terms
        inputs = band_inputs(outlook, self.scales, jnp)
        bands = band_of(outlook, self.scales, corrections(network, inputs, jnp), jnp)
        first, last = (jax.lax.stop_gradient(jax.tree.map(lambda part, i=i: part[i], bands)) for i in (0, -1))
        opening, _ = allocate(jnp.zeros_like(first.value), first._replace(hurdle=0.0), outlook.live[0], terms)
        _, (positions, holdings) = follow(opening, bands, outlook.live, batch.returns, terms)

        earned = books.interest(positions, batch.cash, batch.borrowing)
        images = jnp.stack([batch.returns, 2 * outlook.mean - batch.returns])
        factors = books.after_fees(abs(positions - holdings), batch.fee) * books.growth(
            positions, images, earned
        )
        rewards = reward(factors, self.objective, jnp)
        # What is held when a window ends saves a later fee, in full at the band's edge. Else trades look too dear.
        _, worth = allocate(jax.lax.stop_gradient(positions[-1]), last, outlook.live[-1], terms)
        saved = outlook.fee[-1] * (worth / (last.hurdle + 1e-12)).clip(-1, 1) * positions[-1]
        total = rewards.mean() + (saved - jax.lax.stop_gradient(saved)).sum(axis=-1).mean() / len(positions)
        return -total / (self.scales.volatility * self.scales.signal), {"mean_reward": rewards[0].mean()}


def fit_bands(
    past: History, outlook: Outlook, scales: Scales, terms: Terms, settings: Settings, seed: int
) -> tuple[list[Network], dict[str, list[float]]]:
    """Each seed's network, and the curves of their training."""
    whole = Stretches(
        outlook,
        *(np.asarray(part, np.float32) for part in (past.returns, past.fee, past.cash, past.borrowing)),
    )
    width = band_inputs(jax.tree.map(lambda part: part[:1], outlook), scales, np).shape[-1]

    def draw(rng: np.random.Generator) -> Stretches:
        bars = windows(
            rng, len(past), UPDATES, WINDOW, max(ROWS // past.assets, 2 if past.assets < 100 else 1)
        )
        return jax.tree.map(lambda part: part.take(bars, axis=0), whole)

    rounds = list(
        train(BandLearner(scales, terms, settings.objective, width), draw, ROUNDS, settings.seeds, seed)
    )
    curves = {name: [statistics[name] for _, statistics in rounds] for name in rounds[0][1]}
    return [jax.device_get(state[0]) for state in rounds[-1][0]], curves
