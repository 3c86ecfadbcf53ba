"""The settings of the agents that learn on position levels."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Learning:
    """How a named agent or network learns."""

    def __post_init__(self) -> None:
        """Refuse values that cannot work."""
