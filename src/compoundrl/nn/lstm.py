"""An LSTM's recurrence, with its gradient written out.

Automatic differentiation would update the weights' gradient and store a dozen arrays at every bar. Here
the two loops hold only what depends on the bar before, and all else is one batch over the bars.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

GATES = 4
"""Write, keep, read, and the content to write."""


@jax.custom_vjp
def lstm(
    recurrent: Float[Array, "units gates"], drives: Float[Array, "bars episodes gates"]
) -> Float[Array, "bars episodes units"]:
    """The output at each bar, from a blank memory and what each bar's inputs add to the gates."""
    return _forward(recurrent, drives)[0]


def _gates(drive: Array) -> Array:
    """Sigmoids and the content's tanh, in one pass. The keep gate starts open, to let gradients back."""
    units = drive.shape[-1] // GATES
    scale, shift, floor = (
        jnp.repeat(jnp.array(by_gate), units) for by_gate in ([0.5, 0.5, 0.5, 1], [0, 0.5, 0, 0], [0.5, 0.5, 0.5, 0])
    )
    return floor + scale * jnp.tanh(scale * drive + shift)


def _forward(recurrent: Array, drives: Array) -> tuple[Array, tuple[Array, ...]]:
    def remember(memory: tuple[Array, Array], drive: Array) -> tuple[tuple[Array, Array], tuple[Array, ...]]:
        output, cell = memory
        gates = _gates(drive + output @ recurrent)
        write, keep, read, content = jnp.split(gates, GATES, axis=-1)
        cell = keep * cell + write * content
        output = read * jnp.tanh(cell)
        return (output, cell), (output, cell, gates)

    blank = jnp.zeros((drives.shape[1], len(recurrent)), drives.dtype)
    outputs, cells, gates = jax.lax.scan(remember, (blank, blank), drives)[1]
    return outputs, (recurrent, outputs, cells, gates)


def _backward(kept: tuple[Array, ...], slopes: Array) -> tuple[Array, Array]:
    recurrent, outputs, cells, gates = kept
    write, keep, read, content = jnp.split(gates, GATES, axis=-1)
    shown = jnp.tanh(cells)
    earlier, fed_back = (jnp.pad(table[:-1], ((1, 0), (0, 0), (0, 0))) for table in (cells, outputs))
    by_gate = (
        content * write * (1 - write),
        earlier * keep * (1 - keep),
        shown * read * (1 - read),
        write * (1 - content**2),
    )
    back = jax.lax.optimization_barrier(recurrent.T)  # transposed once, not at every bar

    def recall(later: tuple[Array, Array], bar: tuple) -> tuple[tuple[Array, Array], Array]:
        slope, through_output, keep, by_gate = bar
        output = slope + later[0]
        cell = output * through_output + later[1]
        drive = jnp.concatenate([a * b for a, b in zip((cell, cell, output, cell), by_gate, strict=True)], axis=-1)
        return (drive @ back, cell * keep), drive

    none, bars = jnp.zeros_like(slopes[0]), (slopes, read * (1 - shown**2), keep, by_gate)
    drives = jax.lax.scan(recall, (none, none), bars, reverse=True)[1]
    fed_back = jax.lax.optimization_barrier(fed_back.reshape(-1, len(recurrent)).T)
    return fed_back @ drives.reshape(-1, drives.shape[-1]), drives


lstm.defvjp(_forward, _backward)
