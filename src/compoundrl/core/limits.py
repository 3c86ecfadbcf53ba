"""The positions that an account may hold."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    """The positions allowed: each within `lowest`..`highest`, and their absolute sum at most `gross`."""

    lowest: float = 0.0
    highest: float = 1.0
    gross: float = 1.0
