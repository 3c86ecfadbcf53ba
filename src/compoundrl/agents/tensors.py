"""Between networks and the named arrays that a fit stores."""

from collections.abc import Mapping, Sequence

import jax
import numpy as np
from jaxtyping import PyTree
from numpy.typing import NDArray

from compoundrl.agents.agent import BY_SEED


def to_tensors(networks: Sequence[PyTree], prefix: str = BY_SEED) -> dict[str, NDArray]:
    """The seeds' networks, stacked. Field names become tensor names, and so are part of the saved format."""
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *jax.device_get(list(networks)))
    return {_name(prefix, path): leaf for path, leaf in jax.tree.leaves_with_path(stacked)}


def from_tensors(like: PyTree, tensors: Mapping[str, NDArray], prefix: str = BY_SEED) -> list[PyTree]:
    """The seeds' networks again. Only the structure of `like` is used: `eqx.filter_eval_shape` makes one."""
    stacked = jax.tree.map_with_path(lambda path, _: tensors[_name(prefix, path)], like)
    seeds = len(jax.tree.leaves(stacked)[0])
    return [jax.tree.map(lambda leaf, i=index: leaf[i], stacked) for index in range(seeds)]


def _name(prefix: str, path: tuple) -> str:
    return prefix + jax.tree_util.keystr(path, simple=True, separator="/")
