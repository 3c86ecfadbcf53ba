"""A user's network or environment, in the form that compiled code takes."""

from collections.abc import Callable
from functools import partial
from typing import Self

import equinox as eqx
from jaxtyping import PyTree


class Closed(eqx.Module):
    """A user's object as a tree of arrays alone. Its functions, numbers and the like are static."""

    arrays: PyTree
    combine: Callable[[PyTree], PyTree] = eqx.field(static=True)
    """A new function each time, so that no program compiled before the user changed the object is used again."""

    @classmethod
    def of(cls, tree: PyTree) -> Self:
        arrays, rest = eqx.partition(tree, eqx.is_array)
        return cls(arrays, partial(eqx.combine, rest))

    def opened(self) -> PyTree:
        """The object again."""
        return self.combine(self.arrays)
