"""How continuous actions are explored: by finite differences within a group of copies that meet the same luck.

A group's members step away from the policy's action towards the corners of a simplex, so their differences show the
slope of the return in every direction, with the luck taken out. Two members step by plus and minus the width. Unlike
normal noise a step is bounded, so it never strays into a disaster, and every step says as much as any other.
"""

import math
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray

from compoundrl.core.books import Values
from compoundrl.learning.steps import long_mean

FIRST_WIDTH, LAST_WIDTH, NARROWEST = 0.25, 0.1, 0.002
"""On the scale where an action's bounds are −1 and 1. The widest allowed falls from the first to the last."""
LAST_MARGIN = 0.05
"""Beside ruin the width is a margin, since probes meet it before the policy does. It falls to this."""
SHRINKING = 1 / 3
"""The share of a run in which the width can shrink from the first to the narrowest."""
KURTOSIS = 150
"""Above this the slopes rest on rare events. Those may be jumps in the action, which a narrow step would never meet."""


class Width(NamedTuple):
    """How far copies step.

    A wide step blurs kinks, such as a fee's. A narrow one costs nothing where luck is shared and the return has no
    jumps; elsewhere its slopes are noisier. So some groups step half as far, and the width shrinks for as long as
    their slopes are hardly noisier than the others', or than all were at the start.
    """

    now: Array
    variances: Array
    """Lately, of the slopes at the full width and at half."""
    first_variance: Array
    powers: Array
    """The mean square and fourth power of all slopes so far."""

    @classmethod
    def first(cls) -> Self:
        return cls(jnp.float32(FIRST_WIDTH), jnp.zeros(2), jnp.zeros(()), jnp.zeros(2))

    def updated(self, slopes: Array, unit: Array, group: int, count: Array, updates: Values, is_wary: Values) -> Self:
        """With `slopes`, (steps, copies), of about `unit`. A learner that `is_wary` of ruin keeps a margin from it."""
        is_half = _halved(slopes.shape[1], group)
        squares = (slopes / unit * np.where(is_half, 2, 1)) ** 2
        latest = unit**2 * jnp.stack([squares[:, ~is_half].mean(), squares[:, is_half].mean()])
        variances = self.variances + (latest - self.variances) / jnp.minimum(count + 1, 30)
        first = jnp.where(count < 8, variances[0], self.first_variance)
        powers = long_mean(self.powers, jnp.stack([squares.mean(), (squares**2).mean()]), count, 1)
        is_smooth = (variances[1] < jnp.maximum(1.5 * variances[0], first)) & (powers[1] < KURTOSIS * powers[0] ** 2)
        now = self.now * (FIRST_WIDTH / NARROWEST) ** (jnp.where(is_smooth, -1, 1) / (SHRINKING * updates))
        widest = FIRST_WIDTH + (LAST_WIDTH - FIRST_WIDTH) * count / updates
        margin = FIRST_WIDTH * (LAST_MARGIN / FIRST_WIDTH) ** jnp.minimum(1.5 * count / updates, 1)
        return type(self)(jnp.where(is_wary, margin, now.clip(NARROWEST, widest)), variances, first, powers)


def reaches(width: Array, copies: int, group: int) -> Array:
    """How far each copy steps."""
    return width * np.where(_halved(copies, group), 0.5, 1)


def _halved(copies: int, group: int) -> NDArray[np.bool_]:
    """A pair of twin groups in four. Their luck cancels only if they step alike."""
    return np.arange(copies) // (2 * group) % 4 == 1


def directions(chance: Array, group: int) -> Array:
    """From uniform numbers, (..., parts, copies): Hartley's basis with random signs.

    Over a group each part has a mean of 0 and a mean square of 1, and two parts have no correlation if there are
    fewer parts than members.
    """
    parts, copies = chance.shape[-2:]
    angles = 2 * math.pi * np.outer(1 + np.arange(parts) % max(group - 1, 1), np.arange(copies)) / group
    signs = jnp.repeat(jnp.where(chance[..., :: 2 * group] < 0.5, 1, -1), 2 * group, axis=-1)[..., :copies]
    return signs * (np.cos(angles) + np.sin(angles)).astype(np.float32)
