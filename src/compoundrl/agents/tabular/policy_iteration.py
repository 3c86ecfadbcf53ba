"""Policy iteration, for any way of finding a policy's values."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray


def improving(values_of: Callable[[NDArray], NDArray], choices: NDArray) -> Iterator[NDArray[np.float64]]:
    """Qπ of the policy `choices`, and then of each better one. The last is Q*.

    A policy gives each action's probability. It has the shape of its Q, with the actions on the last axis.
    """
    tried = set()
    while (policy := choices.tobytes()) not in tried:
        tried.add(policy)
        yield (q := values_of(choices))
        # Only a gain beyond rounding changes an action, or tied actions could take turns.
        better = q.max(axis=-1) - np.vecdot(choices, q) > 1e-12 * np.abs(q).max()
        choices = np.where(better[..., None], greedy(q), choices)


def greedy(q: NDArray) -> NDArray[np.float64]:
    """The policy that always takes the action of the highest value."""
    return np.eye(q.shape[-1])[q.argmax(axis=-1)]
