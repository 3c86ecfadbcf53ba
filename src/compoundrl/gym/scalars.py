"""What environments share: a step on plain numbers, and the answer to a step out of turn."""

import math
from types import SimpleNamespace
from typing import Any

from gymnasium.error import ResetNeeded
from numpy import ndarray

from compoundrl.core.errors import InputError

FLOATS = SimpleNamespace(log=math.log, maximum=lambda a, b: a if a > b else b)
"""The array namespace of Python's floats, which are many times quicker than NumPy's one at a time."""


def chosen(by_action: dict[int, Any], action: Any) -> Any:
    """The entry for a discrete action. A list would take −1 for the last."""
    try:
        return by_action[action.item() if type(action) is ndarray else action]
    except (KeyError, TypeError, ValueError):
        raise InputError(f"The action is {action}. Give a whole number from 0 to {len(by_action) - 1}.") from None


def reset_needed() -> ResetNeeded:
    """The error for a step before an episode has begun, or after it has ended."""
    return ResetNeeded("No episode is running. Call reset() before step().")
