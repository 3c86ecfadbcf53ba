"""Training the band by the exact gradient of the reward after costs, through drift and fees."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, PRNGKeyArray, PyTree

from compoundrl.agents.pool.allocation import Terms, follow
from compoundrl.agents.pool.band import (
    OUTPUTS,
    UNITS,
    Band,
    Network,
    Outlook,
    Scales,
    band_inputs,
    band_of,
    corrections,
    hidden_units,
)
from compoundrl.core import books
from compoundrl.core.books import Values
from compoundrl.core.objective import Objective, reward
from compoundrl.markets.history import History
from compoundrl.nn.diagnostics import FLAT
from compoundrl.nn.optimiser import gradient_variance
from compoundrl.nn.training import Statistics, train, windows
from compoundrl.settings.study import Settings

ROUNDS, UPDATES, WINDOW, ROWS = 4, 16, 96, 24
RATE, BLUR = 0.05, 2.0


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
        left = 1 - moments.count / (ROUNDS * UPDATES)
        (loss, statistics), gradient = jax.value_and_grad(self.loss, has_aux=True)(network, batch, left)
        # A bar on the edge of a narrow band has a steep gradient, and must not steer a whole run.
        gradient = jax.tree.map(lambda part: jnp.nan_to_num(part).clip(-1, 1), gradient)
        rate = RATE * left
        direction, moments = optax.scale_by_adam(b1=0.8, b2=0.95).update(gradient, moments)
        direction["output"] /= UNITS**0.5
        network = jax.tree.map(lambda weight, way: weight - rate * way, network, direction)
        statistics |= {"loss": loss, "gradient_variance": gradient_variance(gradient, previous)}
        return (network, moments, gradient), statistics

    def loss(self, network: Network, batch: Stretches, left: Array) -> tuple[Array, Statistics]:
        """Minus the mean reward, in units of a typical forecast, with the share `left` of training to go."""
        outlook, terms = batch.outlook, self.terms
        inputs = band_inputs(outlook, self.scales)
        bands = band_of(outlook, self.scales, corrections(network, inputs))
        # A window opens, for free and beyond the gradient's reach, on the bet that no fee would hinder.
        later = jnp.arange(len(batch.fee))[:, None, None] > 0
        bands = self._blurred(bands, outlook.volatility, left) if batch.fee.shape[-1] == 1 else bands
        bands = Band(*(jnp.where(later, part, jax.lax.stop_gradient(part)) for part in bands))
        bands = bands._replace(hurdle=bands.hurdle * later)
        _, (holdings, positions, worth) = follow(0 * bands.value[0], bands, outlook.live, batch.returns, terms)

        earned = books.interest(positions, batch.cash, batch.borrowing)
        images = batch.returns, 2 * outlook.mean - batch.returns
        kept = books.after_fees(abs(positions - holdings), batch.fee * later)
        factors = [kept * books.growth(positions, returns, earned) for returns in images]
        real, mirrored = (reward(image, self.objective, jnp).mean() for image in factors)
        # What is held when a window ends saves a later fee, in full at the band's edge. Without it, trades
        # near the end would look too dear.
        saving = jax.lax.stop_gradient(outlook.fee[-1] * (worth[-1] / (bands.hurdle[-1] + 1e-12)).clip(-1, 1))
        saved = books.over_assets(saving * (positions[-1] - jax.lax.stop_gradient(positions[-1])))
        loss = -((real + mirrored) / 2 + saved.mean() / len(positions)) / (self.scales.volatility * self.scales.signal)
        signs = _signs(network, inputs, factors, (positions - terms.lowest) / (terms.highest - terms.lowest))
        return loss, signs | {"mean_reward": real}

    def _blurred(self, bands: Band, volatility: Array, left: Array) -> Band:
        """Where Kelly's bet is far beyond the limits, a position is all or nothing, and has no gradient.

        So early in training it is made to cross its range no faster than the forecast changes.
        """
        lowest, highest = self.terms.lowest, self.terms.highest
        blur = jnp.maximum(BLUR * left * self.scales.churn * volatility / (highest - lowest) - bands.risk, 0)
        return bands._replace(value=bands.value + blur * (lowest + highest) / 2, risk=bands.risk + blur)


def _signs(network: Network, inputs: Array, factors: list[Array], places: Array) -> Statistics:
    """Diagnostics. The band trains on mirrored returns, so the real ones, on held-out forecasts, validate it."""
    real, mirrored = (reward(image, "compound", jnp).mean() for image in factors)
    shares = jnp.mean(jnp.round(places[::8, ..., None] * 10) == jnp.arange(11), axis=(0, 1, 2))
    return {
        "training_growth": (real + mirrored) / 2,
        "validation_growth": real,
        "entropy": jax.scipy.special.entr(shares).sum(),
        "dead_units": (1 - hidden_units(network, inputs[::8]) ** 2 < FLAT).all(axis=0).mean(),
    }


def fit_bands(
    past: History, outlook: Outlook, scales: Scales, terms: Terms, settings: Settings, seed: int
) -> tuple[list[Network], dict[str, list[float]]]:
    """Each seed's network, and the curves of their training."""
    whole = Stretches(
        outlook,
        *(np.asarray(part, np.float32) for part in (past.returns, past.fee, past.cash, past.borrowing)),
    )
    width = jax.eval_shape(band_inputs, jax.tree.map(lambda part: part[:1], outlook), scales).shape[-1]

    def draw(rng: np.random.Generator) -> Stretches:
        bars = windows(rng, len(past), UPDATES, WINDOW, max(ROWS // past.assets, 2 if past.assets < 100 else 1))
        return jax.tree.map(lambda part: part.take(bars, axis=0), whole)

    rounds = list(train(BandLearner(scales, terms, settings.objective, width), draw, ROUNDS, settings.seeds, seed))
    curves = {name: [float(statistics[name].mean()) for _, statistics in rounds] for name in rounds[0][1]}
    return [jax.device_get(state[0]) for state in rounds[-1][0]], curves
