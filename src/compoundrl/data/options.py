"""The options that settle what the reader would otherwise guess. Imports nothing heavy."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a price file."""

    symbols: tuple[str, ...] = ()
    """The assets to keep, separated by commas. Default: all."""
