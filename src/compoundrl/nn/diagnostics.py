"""Signs of how training went, and words for the bad ones."""

from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray

from compoundrl.core.books import Values
from compoundrl.nn.compilation import compiled
from compoundrl.nn.networks import ACTIVATIONS, Network

FLAT = 1e-3
"""A unit whose derivative is below this on every bar passes no gradient on."""
DEAD, STUCK = 0.5, 0.99
"""The share of dead units, and of bars with one decision, from which an agent is called dead, and stuck."""


@compiled
def dead_share(network: Network, inputs: Values) -> Array:
    """The share of units, in the worst hidden layer, that no bar of `inputs` can move. Gates do not count."""
    derivative = jax.grad(lambda drive: ACTIVATIONS[network.activation](drive).sum())
    return jnp.array([0.0, *((derivative(drive) < FLAT).all(axis=0).mean() for drive in network.run(inputs)[1])]).max()


def stuck_on(decisions: NDArray) -> float | None:
    """The decision that nearly all of `decisions` are, if there is one."""
    values, counts = np.unique(decisions, return_counts=True)
    return float(values[counts.argmax()]) if counts.max() >= STUCK * decisions.size else None


def findings(curves: Mapping[str, Sequence[float]], positions: NDArray) -> list[str]:
    """What went wrong, from the training `curves` and the `positions` taken on training bars."""
    found = []
    noise = np.asarray(curves["gradient_variance"])
    if not np.isfinite([*curves["loss"], *noise]).all():
        return ["Training diverged: the loss stopped being a number. Lower --learning-rate."]
    if noise[-1] > 1e3 * noise[0] > 0:
        found.append("Training is diverging: the gradient's variance grew over 1,000-fold. Lower --learning-rate.")
    if (dead := curves["dead_units"][-1]) >= DEAD:
        found.append(
            f"The network is dead: {dead:.0%} of a hidden layer's units respond to no input. "
            "Lower --learning-rate, or use --activation elu."
        )
    if (position := stuck_on(positions)) is not None:
        found.append(
            f"The agent is stuck on one action: it held the position {position:.2f} on nearly every training "
            "bar. That is right only if nothing in them can be predicted."
        )
    return found
