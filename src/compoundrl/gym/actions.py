"""Reading an agent's actions, and refusing the impossible ones."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from numpy.typing import NDArray

from compoundrl.core.errors import InputError

WHOLE = (int, np.integer)


def chosen(by_action: dict[Any, Any], action: Any) -> Any:
    """The entry for a discrete action. A list would take −1 for the last."""
    try:
        return by_action[action if isinstance(action, WHOLE) else np.asarray(action).item()]
    except (KeyError, TypeError, ValueError):
        raise InputError(f"The action is {action}. Give a whole number from 0 to {len(by_action) - 1}.") from None


def checked_choices(episodes: int, count: int, actions: Any) -> NDArray[np.intp]:
    """One whole number below `count` for each episode."""
    choices = np.asarray(actions)
    if choices.shape == (episodes,) and choices.dtype.kind in "iu":
        choices = choices.astype(np.intp, copy=False)
        # Seen as unsigned, the negative ones are huge, so one comparison checks both ends.
        if not np.count_nonzero(choices.view(np.uintp) >= count):
            return choices
    raise InputError(f"The actions are {actions}. Give {episodes} whole numbers from 0 to {count - 1}.")


def level_reader(count: int, episodes: int | None) -> Callable[[Any], Any]:
    """What reads a choice among `count` levels for each of the `episodes`, or with None just one."""
    return partial(checked_choices, episodes, count) if episodes else partial(chosen, {n: n for n in range(count)})


def checked_shares(shape: tuple[int, ...], actions: Any) -> NDArray[np.float64]:
    """Finite numbers of `shape`, give or take axes of length 1. With one asset they come without its axis."""
    try:
        shares = np.asarray(actions, float)
    except (TypeError, ValueError):
        pass
    else:
        if shares.shape != shape and shares.squeeze().shape == tuple(size for size in shape if size > 1):
            shares = shares.reshape(shape)
        if shares.shape == shape and np.count_nonzero(np.isfinite(shares)) == shares.size:
            return shares if shape[-1] > 1 else shares[..., 0]
    raise InputError(f"The action is {actions}. Give finite numbers of the shape {shape}.")


def checked_share(action: Any) -> float:
    """One finite number, as Python's float."""
    share = action.item() if type(action) is np.ndarray and action.size == 1 else action
    return share if type(share) is float and math.isfinite(share) else checked_shares((1,), action).item()


def reset_needed() -> ResetNeeded:
    """The error for a step before an episode has begun, or after it has ended."""
    return ResetNeeded("No episode is running. Call reset() before step().")
