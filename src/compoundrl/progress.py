"""How a running fit tells its caller how far it is, and how the caller stops it."""

from collections.abc import Callable
from contextvars import ContextVar

listener: ContextVar[Callable[[float], None] | None] = ContextVar("listener", default=None)
"""Set by whoever runs a fit. It hears the share done, and stops the fit by raising."""


def checkpoint(done: float) -> None:
    """Say that the share `done` of the current stage is finished."""
    if hear := listener.get():
        hear(done)
