"""The loop that the online portfolio rules share.

A rule fits nothing ahead. It updates its weights at every close from the file's first bar on, so a decision
depends on the closes so far, and neither on the fold nor on the account. Like the published rules it is long
only, fully invested and blind to fees. One asset alone leaves nothing to choose, so there cash is the second.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.agent import Fit
from compoundrl.agents.progress import checkpoint
from compoundrl.core.settings import Settings
from compoundrl.markets.history import Observations

Update: TypeAlias = Callable[[NDArray, NDArray, NDArray[np.bool_]], NDArray]
"""The next weights, from the last weights and each close over the one before.

Both cover the live assets only. The third argument marks those among all of the assets.
"""
BARS_BETWEEN_CHECKPOINTS = 4096


def unfitted(model: str, settings: Settings) -> Fit:
    """The fit of a rule, which holds only its name and the settings that have no effect on it."""
    given = {
        "--objective": settings.objective != "compound",
        "--network": settings.network != "auto",
        "--features": settings.features,
        "--short": settings.short,
        "leverage": settings.gross_limit > settings.bet_fraction,
    }
    unused = ", ".join(name for name, is_given in given.items() if is_given)
    return Fit(model, findings=[f"The {model} rule is fixed, and ignores {unused}."] if unused else [])


def follow(rule: Callable[[int], Update], seen: Observations, start: int, settings: Settings) -> NDArray:
    """The positions from bar `start` on. `rule` begins an update for a number of assets."""
    close, live = seen.close, seen.live
    if seen.assets == 1:
        close, live = np.hstack([close, np.ones_like(close)]), np.hstack([live, live])
    weights = _weights(rule(close.shape[1]), close, live)[start:, : seen.assets]
    # Leverage is a limit and no target. What a limit per asset cuts off stays in cash.
    return np.minimum(weights * min(settings.bet_fraction, settings.gross_limit), settings.highest)


def _weights(update: Update, close: NDArray, live: NDArray[np.bool_]) -> NDArray:
    weights = np.zeros(close.shape)
    changes = np.asarray(np.diff(live, axis=0, prepend=False).any(axis=1))
    held = np.zeros(close.shape[1], bool)
    current = np.zeros(0)
    for bar in range(len(close)):
        if bar % BARS_BETWEEN_CHECKPOINTS == 0:
            checkpoint(bar / len(close))
        if len(current):
            current = update(current, (close[bar] / close[bar - 1])[held], held)
        if changes[bar]:
            current, held = _relisted(current, held, live[bar]), live[bar]
        weights[bar, held] = current
    return weights


def _relisted(current: NDArray, held: NDArray[np.bool_], live: NDArray[np.bool_]) -> NDArray:
    """A newcomer gets an equal share, and the assets that stay divide the rest as before."""
    weights = live / max(live.sum(), 1)
    staying = current[live[held]]
    if staying.sum() > 0:
        weights[held & live] = staying / staying.sum() * weights[held & live].sum()
    return weights[live]
