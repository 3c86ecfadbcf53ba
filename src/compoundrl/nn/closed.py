"""A user's network or environment, in the form that compiled code takes."""

from contextlib import suppress
from dataclasses import dataclass, field
from inspect import ismethod
from typing import Any, Self

import equinox as eqx
import jax
from jaxtyping import PyTree


@dataclass(frozen=True)
class Rest:
    """All of an object but its arrays. Two are equal, and share a compiled program, only if neither can change."""

    tree: PyTree = field(compare=False)
    identity: Any


class Closed(eqx.Module):
    """A user's object as a tree of arrays alone. Its functions, numbers and the like are static."""

    arrays: PyTree
    rest: Rest = eqx.field(static=True)

    @classmethod
    def of(cls, tree: PyTree) -> Self:
        arrays, rest = eqx.partition(tree, eqx.is_array)
        leaves, structure = jax.tree.flatten(rest)
        return cls(arrays, Rest(rest, (structure, leaves) if all(map(_is_value, leaves)) else object()))

    def opened(self) -> PyTree:
        """The object again."""
        return eqx.combine(self.arrays, self.rest.tree)


def _is_value(leaf: Any) -> bool:
    """Whether it is hashed by its content, as a number or a frozen dataclass is, which promises no change."""
    with suppress(TypeError):
        owner = leaf.__self__ if ismethod(leaf) else leaf
        return hash(owner) != object.__hash__(owner)
    return False
