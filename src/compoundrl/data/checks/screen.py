"""A quick look at all assets at once, so that the checks examine only those that they could find fault with."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from compoundrl.data.checks.series import SAMPLE, WINDOW, Flags, Values
from compoundrl.data.prices import Prices


@dataclass(frozen=True)
class Suspects:
    """For each check, the assets that show a loose sign of what it looks for."""

    copies: Flags
    prints: Flags
    synthetic: Flags
    wild: Flags

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, prices: Prices) -> Self:
        """The suspects among `prices`. Blanks break up patterns, so an asset with any is examined."""
        close = prices.close
        moves = _returns(close[1:], close[:-1])
        known = np.full(close.shape[1], len(moves))
        if np.isnan(moves).any():
            moves = _returns(close[1:], pd.DataFrame(close[:-1]).ffill().to_numpy())
            known -= _count(np.isnan(moves))
        sizes = np.abs(moves)
        usual = np.fmax(sizes, 0).sum(axis=0, dtype=float) / known
        least = np.maximum(4.5 * usual, 0.004).astype(np.float32)
        nil, leaps = sizes <= np.clip(2e-3 * usual, 3e-7, 1.1e-5).astype(np.float32), sizes > least
        leaps = leaps | (prices.open is not None and np.abs(_returns(prices.open[1:], close[1:])) > least)
        has_range, has_blanks = prices.open is not None or prices.high is not None, known < len(moves)
        patterned = len(moves) <= 4 * SAMPLE and _is_patterned(moves, sizes) | _goes_on(close[::5])
        return cls(
            copies=(_count(nil) > (0 if has_range else 8)) | (nil[1:] & nil[:-1]).any(axis=0) | has_blanks | patterned,
            prints=(_count(leaps) > (0 if has_range else 5)) | (sizes > 0.25).any(axis=0),
            synthetic=has_blanks | patterned | (has_range or len(moves) > 4 * SAMPLE),
            wild=usual > 0.015,
        )


def _returns(after: Values, before: Values) -> np.ndarray:
    return np.divide(after, before, out=np.empty(after.shape, np.float32), casting="same_kind") - 1


def _count(flags: Flags) -> np.ndarray:
    return flags.sum(axis=0, dtype=np.int32)


def _goes_on(close: Values) -> Flags:
    rising = close[1:] > close[:-1]
    return _count(rising[1:] == rising[:-1]) > 0.57 * (len(rising) - 1)


def _is_patterned(moves: np.ndarray, sizes: np.ndarray) -> Flags:
    """Whether moves keep or change their direction far more often than not, anywhere, or are often equal."""
    rising = moves > 0
    kept = rising[1:] == rising[:-1]
    each = kept[: len(kept) // WINDOW * WINDOW].reshape(-1, WINDOW, kept.shape[1]).sum(axis=1, dtype=np.int32) / WINDOW
    equal = _count(np.abs(moves[1:] - moves[:-1]) < 0.04 * sizes[1:])
    return (np.abs(_count(kept) / len(kept) - 0.5) > 0.04) | (each > 0.62).any(axis=0) | (equal > 0.025 * len(kept))
