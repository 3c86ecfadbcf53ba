"""The loop that the online portfolio rules share.

A rule fits nothing ahead. It updates its weights at every close from the file's first bar on, so a decision
depends on the closes so far, and neither on the fold nor on the account. Like the published rules it is long
only, fully invested and blind to fees. One asset alone leaves nothing to choose, so there cash is the second.
"""

from collections.abc import Callable
from hashlib import sha256
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.agent import Fit
from compoundrl.markets.history import Observations
from compoundrl.progress import checkpoint
from compoundrl.settings.study import Settings

Update: TypeAlias = Callable[[NDArray, NDArray, NDArray[np.bool_]], NDArray]
"""The next weights, from the last weights and each close over the one before.

Both cover the live assets only. The third argument marks those among all of the assets.
"""
Rule: TypeAlias = Callable[[int], Update]
"""Begins an update, with a memory of its own, for a number of assets."""
BARS_BETWEEN_CHECKPOINTS = 4096


class Pause(NamedTuple):
    """A rule after the bars that have this `digest`."""

    digest: bytes
    update: Update
    weights: NDArray
    """Of the assets that were live on the last of them."""


_pauses: dict[Rule, Pause] = {}
"""Where each rule last stopped. The next fold starts there, and need not replay the bars before it."""


def unfitted(model: str, settings: Settings) -> Fit:
    """The fit of a rule, which holds only its name and the settings that have no effect on it."""
    given = {
        "--objective": settings.objective != "compound",
        "--reward": settings.reward is not None,
        "--network": settings.network != "auto",
        "--features": settings.features,
        "--short": settings.short,
        "leverage": settings.gross_limit > settings.bet_fraction,
    }
    unused = ", ".join(name for name, is_given in given.items() if is_given)
    return Fit(model, findings=[f"The {model} rule is fixed, and ignores {unused}."] if unused else [])


def follow(rule: Rule, seen: Observations, start: int, settings: Settings) -> NDArray:
    """The positions from bar `start` on."""
    close, live = seen.close, seen.live
    if seen.assets == 1:
        close, live = np.hstack([close, np.ones_like(close)]), np.hstack([live, live])
    pause = _pauses.pop(rule, None)  # taken, so that no other thread goes on with the same memory
    if pause and pause.digest == _digest(close[:start], live[:start]):
        update, current, first = pause.update, pause.weights, start
    else:
        update, current, first = rule(close.shape[1]), np.zeros(0), 0
    weights = _weights(update, current, first, close, live)
    _pauses[rule] = Pause(_digest(close, live), update, weights[-1, live[-1]])
    # Leverage is a limit and no target. What a limit per asset cuts off stays in cash.
    return np.minimum(
        weights[start:, : seen.assets] * min(settings.bet_fraction, settings.gross_limit), settings.highest
    )


def _digest(close: NDArray, live: NDArray[np.bool_]) -> bytes:
    return sha256(repr(close.shape).encode() + close.tobytes() + live.tobytes()).digest()


def _weights(update: Update, current: NDArray, first: int, close: NDArray, live: NDArray[np.bool_]) -> NDArray:
    """Each bar's weights, filled in from `first` on. `current` are those of the bar before it."""
    weights = np.zeros(close.shape)
    changes = np.asarray(np.diff(live, axis=0, prepend=False).any(axis=1))
    held = live[first - 1] if first else np.zeros(close.shape[1], bool)
    for bar in range(first, len(close)):
        if bar % BARS_BETWEEN_CHECKPOINTS == 0:
            checkpoint(bar / len(close))
        if len(current):
            current = update(current, (close[bar] / close[bar - 1])[held], held)
        if changes[bar]:
            current, held = _relisted(current, held, live[bar]), live[bar]
        weights[bar][held] = current
    return weights


def _relisted(current: NDArray, held: NDArray[np.bool_], live: NDArray[np.bool_]) -> NDArray:
    """A newcomer gets an equal share, and the assets that stay divide the rest as before."""
    weights = live / max(live.sum(), 1)
    staying = current[live[held]]
    if staying.sum() > 0:
        weights[held & live] = staying / staying.sum() * weights[held & live].sum()
    return weights[live]
