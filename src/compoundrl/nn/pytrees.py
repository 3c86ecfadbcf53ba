"""Between several trees of arrays, one a seed or a run, and one tree that has them on a first axis."""

from collections.abc import Sequence
from operator import itemgetter

import jax
import numpy as np
from jaxtyping import PyTree


def stacked(trees: Sequence[PyTree]) -> PyTree:
    """The trees as one, with a first axis over them."""
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def unstacked(tree: PyTree) -> list[PyTree]:
    """One tree for each place on the first axis."""
    return [jax.tree.map(itemgetter(index), tree) for index in range(len(jax.tree.leaves(tree)[0]))]
