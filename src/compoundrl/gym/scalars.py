"""What environments share: the reward on plain floats, and the answer to a step out of turn."""

import math
from types import SimpleNamespace

from gymnasium.error import ResetNeeded

FLOATS = SimpleNamespace(log=math.log, maximum=lambda a, b: a if a > b else b)
"""The array namespace of Python's floats, which are many times quicker than NumPy's one at a time."""


def reset_needed() -> ResetNeeded:
    """The error for a step before an episode has begun, or after it has ended."""
    return ResetNeeded("No episode is running. Call reset() before step().")
