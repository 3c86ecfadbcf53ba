"""The positions that an agent with discrete actions chooses from."""

import numpy as np
from numpy.typing import NDArray

from compoundrl.core.errors import require
from compoundrl.settings.study import Settings


def level_positions(settings: Settings, count: int | None = None) -> NDArray[np.float64]:
    """Levels between the limits, lowest first. With leverage they crowd towards 0, where most Kelly bets are."""
    count = count or (15 if settings.short else 11)
    require(
        count % 2 or not settings.short,
        f"--levels is {count}. With --short give an odd number, so that 0 is among the levels.",
    )
    steps = np.arange(-(count // 2), count // 2 + 1) if settings.short else np.arange(count)
    shares = steps / steps[-1]
    return settings.highest * shares * max(settings.highest, 1.0) ** (np.abs(shares) - 1)
