"""Parts of a fit or of a state, kept flat under names such as `forecast/drift`."""

from collections.abc import Mapping
from dataclasses import fields
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Tensors: TypeAlias = Mapping[str, NDArray]
Part = TypeVar("Part")


def under(prefix: str, tensors: Tensors) -> dict[str, NDArray]:
    """The tensors whose names start with `prefix` and a slash, by the rest of their names."""
    start, length = prefix + "/", len(prefix) + 1
    return {name[length:]: tensor for name, tensor in tensors.items() if name[:length] == start}


def prefixed(prefix: str, tensors: Tensors) -> dict[str, NDArray]:
    """The inverse of `under`."""
    return {f"{prefix}/{name}": np.asarray(tensor) for name, tensor in tensors.items()}


def restored(kind: type[Part], prefix: str, tensors: Tensors) -> Part:
    """The dataclass of arrays that `prefixed(prefix, vars(part))` stored."""
    return kind(*(tensors[f"{prefix}/{field.name}"] for field in fields(kind)))  # type: ignore[arg-type]
