"""Between networks and the named arrays that a fit stores."""

from collections.abc import Mapping, Sequence

import jax
from jaxtyping import PyTree
from numpy.typing import NDArray

from compoundrl.agents.agent import BY_SEED
from compoundrl.nn.pytrees import stacked, unstacked


def to_tensors(networks: Sequence[PyTree], prefix: str = BY_SEED) -> dict[str, NDArray]:
    """The seeds' networks, stacked. Field names become tensor names, and so are part of the saved format."""
    return {_name(prefix, path): leaf for path, leaf in jax.tree.leaves_with_path(stacked(networks))}


def from_tensors(like: PyTree, tensors: Mapping[str, NDArray], prefix: str = BY_SEED) -> list[PyTree]:
    """The seeds' networks again. Only the structure of `like` is used: `eqx.filter_eval_shape` makes one."""
    return unstacked(jax.tree.map_with_path(lambda path, _: tensors[_name(prefix, path)], like))


def tensor_shapes(like: PyTree) -> dict[str, tuple[int, ...]]:
    """One seed's part of each tensor that `from_tensors` would read."""
    return {_name(BY_SEED, path): leaf.shape for path, leaf in jax.tree.leaves_with_path(like)}


def _name(prefix: str, path: tuple) -> str:
    return prefix + jax.tree_util.keystr(path, simple=True, separator="/")
