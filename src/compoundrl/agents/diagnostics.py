"""Signs of how training went, and words for the bad ones."""

from collections.abc import Mapping, Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray

from compoundrl.agents.networks import ACTIVATIONS, Inputs, Network

FLAT = 1e-3
"""A unit whose slope is below this on every bar passes no gradient on."""
DEAD, STUCK = 0.5, 0.99
"""The share of dead units, and of bars with one decision, from which an agent is called dead, and stuck."""


@eqx.filter_jit
def dead_share(network: Network, inputs: Inputs) -> Array:
    """The share of hidden units that no bar of `inputs` can move. An LSTM's gates are not counted."""
    drives = network.run(inputs, network.blank(inputs.shape[1]))[2]
    if not drives:
        return jnp.zeros(())
    slopes = jax.grad(lambda drive: ACTIVATIONS[network.activation](drive).sum())(jnp.hstack(drives))
    return (slopes < FLAT).all(axis=0).mean()


def findings(curves: Mapping[str, Sequence[float]], decisions: NDArray, one_decision: str) -> list[str]:
    """What went wrong, from the training `curves` and the `decisions` made on training bars.

    `one_decision` is the format in which to name a decision.
    """
    found = []
    noise = np.asarray(curves["gradient_variance"])
    if not np.isfinite([curves["loss"], noise]).all():
        return ["Training diverged: the loss stopped being a number. Lower --learning-rate."]
    if noise[-1] > 1e3 * noise[0] > 0:
        found.append(
            "Training is diverging: the gradient's variance grew over 1,000-fold. Lower --learning-rate."
        )
    if (dead := curves["dead_units"][-1]) >= DEAD:
        found.append(
            f"The network is dead: {dead:.0%} of its hidden units respond to no input. "
            "Lower --learning-rate, or use --activation elu."
        )
    values, counts = np.unique(decisions, return_counts=True)
    if (share := counts.max() / decisions.size) >= STUCK:
        found.append(
            f"The agent is stuck on one action: it chose {one_decision.format(values[counts.argmax()])} on "
            f"{share:.0%} of the training bars. That is right only if nothing in them can be predicted."
        )
    return found
