"""The trading policy: a small network, shared by all assets, that sets a no-trade band around Kelly's bet.

With proportional fees the best policy leaves a holding alone inside a band, and trades to the nearer edge from
outside it. For each asset the network gives the `value` of holding it, its `risk`, and the `hurdle` that a
trade must clear; the band is (value ± hurdle) / risk. It starts at what theory gives, and training corrects it.
"""

from typing import Any, NamedTuple, TypeAlias

import jax.numpy as jnp

from compoundrl.core.books import Values

Network: TypeAlias = dict[str, Any]
UNITS, OUTPUTS = 12, 3


class Outlook(NamedTuple):
    """What the policy is told about each asset at each bar; (..., assets)."""

    drift: Values
    volatility: Values
    signals: Values
    """(..., assets, signals), in units of volatility: the next bar's forecast, then those further ahead."""
    fee: Values
    live: Values

    @property
    def mean(self) -> Values:
        """The expected return to the next fill."""
        return self.drift + self.volatility * self.signals[..., 0]


class Scales(NamedTuple):
    """Typical sizes in training, which make the network's inputs and outputs about 1."""

    volatility: Values
    signal: Values
    """Of the forecast, over volatility."""
    churn: Values
    """Of the change from bar to bar in the gain from holding more, over volatility."""
    aversion: Values
    """1 for the compound objective; nearly 0 for the simple one, to which risk is nothing."""


class Band(NamedTuple):
    """The policy's output for each asset, in returns a bar."""

    value: Values
    hurdle: Values
    risk: Values


def band_inputs(outlook: Outlook, scales: Scales) -> Values:
    """The signals, volatility, and how the asset's expected return stands against the mean and the best."""
    signals = outlook.signals / scales.signal
    columns = [jnp.log(outlook.volatility / scales.volatility)]
    if outlook.live.shape[-1] > 1:
        mean = outlook.mean / (scales.volatility * scales.signal) * outlook.live
        average = mean.sum(axis=-1, keepdims=True) / jnp.maximum(outlook.live.sum(axis=-1, keepdims=True), 1)
        columns += [mean - average, mean - mean.max(axis=-1, keepdims=True)]
    return jnp.concatenate([signals, jnp.stack(columns, axis=-1)], axis=-1).clip(-5, 5)


def hidden_units(network: Network, inputs: Values) -> Values:
    """The hidden layer, one row for each asset at each bar."""
    return jnp.tanh(inputs.reshape(-1, inputs.shape[-1]) @ network["weight"] + network["bias"])


def corrections(network: Network, inputs: Values) -> Values:
    """The network's corrections to theory's band, (..., assets, outputs)."""
    direct = inputs.reshape(-1, inputs.shape[-1]) @ network["direct"] + network["offset"]
    outputs = hidden_units(network, inputs) @ network["output"] + direct
    return outputs.reshape(*inputs.shape[:-1], OUTPUTS)


def band_of(outlook: Outlook, scales: Scales, corrected: Values) -> Band:
    """The band. Theory's hurdle is the cube-root law for small fees, and never more than the fee itself."""
    volatility = outlook.volatility
    hurdle = jnp.minimum(outlook.fee, jnp.cbrt(1.5 * outlook.fee * (scales.churn * volatility) ** 2))
    return Band(
        outlook.mean + volatility * scales.signal * corrected[..., 0],
        hurdle * jnp.exp(corrected[..., 1].clip(-3, 3)),
        volatility**2 * scales.aversion * jnp.exp(corrected[..., 2].clip(-3, 3)),
    )
