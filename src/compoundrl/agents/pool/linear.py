"""The linear forecast of the next return, in units of its volatility, and of the bars after it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.pool.bars import BLOCKS, held_out, over_live
from compoundrl.agents.pool.effects import Family, sparse_regression
from compoundrl.data.features import CYCLES, SLOTS, Features
from compoundrl.data.scaler import Scaler
from compoundrl.markets.history import History

HORIZONS = (1, 3, 12)
"""The forecast is the average over about so many bars ahead. How long a gain lasts decides if it pays a fee."""
WEEKDAYS = 7
LONGEST_STRETCH = 16
"""Half hours in the longest part of the day that is a candidate effect of its own."""


@dataclass(frozen=True)
class Linear:
    """Weights, with a last axis of horizons. What moves all assets together is forecast apart from the rest."""

    market: NDArray[np.float32]
    """On the assets' mean features."""
    relative: NDArray[np.float32]
    """On how each asset's features stand against that mean. Zero for one asset."""
    slot: NDArray[np.float32]
    """For each half hour of the day."""
    weekday: NDArray[np.float32]

    def __call__(self, scores: NDArray, live: NDArray[np.bool_], slot: NDArray, weekday: NDArray) -> NDArray:
        """The forecasts, (bars, assets, horizons)."""
        mean = over_live(scores, live)[:, 0]
        common = mean @ (self.market - self.relative) + self.slot[slot] + self.weekday[weekday]
        if live.shape[1] == 1:
            return common[:, None]
        return common[:, None] + (scores.reshape(-1, scores.shape[-1]) @ self.relative).reshape(*live.shape, -1)


def fit_linear(past: History, scaler: Scaler, shocks: NDArray) -> tuple[list[Linear], float]:
    """Forecasts of `shocks`, one without each block and then one from all; and the log odds of any effect."""
    features = past.features
    slots, weekdays = (
        np.bincount(values, minlength=size) / len(past)
        for values, size in ((features.slot, SLOTS), (features.weekday, WEEKDAYS))
    )
    seen = np.flatnonzero(slots)
    slot_rows = (np.eye(SLOTS) - slots)[:, seen].astype(np.float32) * (slots > 0)[:, None]
    weekday_rows = (np.eye(WEEKDAYS) - weekdays).astype(np.float32) * (weekdays > 0)[:, None]
    width = len(features.names)
    market, relative = _Sums(width + len(seen) + WEEKDAYS), _Sums(width)
    for block, bars in held_out(len(past), past.assets):
        scores, live = scaler(features[bars]), past.live[bars]
        mean, mean_shock = over_live(scores, live), over_live(shocks[bars], live)
        calendar = slot_rows[features.slot[bars], None], weekday_rows[features.weekday[bars], None]
        market.add(block, np.concatenate([mean, *calendar], axis=-1), mean_shock, len(live))
        if past.assets > 1:
            rows = (live.sum(axis=1) - 1).clip(min=0).sum()
            relative.add(block, (scores - mean) * live[..., None], (shocks[bars] - mean_shock) * live, rows)

    together, odds = market.regress(
        [*_feature_families(features, len(market.lagged)), *_calendar_families(features, seen)]
    )
    apart, relative_odds = relative.regress(list(_feature_families(features, width)))
    models = []
    for common, own in zip(together, apart, strict=True):
        parts = common[:width], own, slot_rows @ common[width:-WEEKDAYS], weekday_rows @ common[-WEEKDAYS:]
        models.append(Linear(*(part.astype(np.float32) for part in parts)))
    return models, max(odds, relative_odds)


class _Sums:
    """All that a regression needs of its rows, by block."""

    def __init__(self, width: int) -> None:
        self.gram, self.moment = np.zeros((BLOCKS, width, width)), np.zeros((BLOCKS, width))
        self.square, self.rows = np.zeros(BLOCKS), np.zeros(BLOCKS)
        self.lagged = np.zeros((width, width))

    def add(self, block: int, design: NDArray, target: NDArray, rows: int) -> None:
        flat, assets = design.reshape(-1, design.shape[-1]), design.shape[1]
        self.gram[block] += flat.T @ flat
        self.lagged += flat[:-assets].T @ flat[assets:]
        self.moment[block] += target.ravel() @ flat
        self.square[block] += np.square(target).sum()
        self.rows[block] += rows

    def regress(self, families: list[Family]) -> tuple[list[NDArray], float]:
        """Weights, (columns, horizons), without each block and then with all; and the last one's log odds."""
        gram, identity = self.gram.sum(axis=0), np.eye(len(self.lagged))
        # Features follow their own past, x[t+1] ≈ x[t]·onward, which carries a forecast to later bars.
        onward = np.linalg.solve(gram + (1e-4 * self.rows.sum() + 1) * identity, self.lagged)
        ahead = [np.linalg.inv(identity - (1 - 1 / bars) * onward) / bars for bars in HORIZONS]
        found, odds = [], -np.inf
        for used in 1 - np.eye(BLOCKS + 1, BLOCKS):
            rows = float(used @ self.rows)
            noise = float(used @ self.square) / max(rows, 1)
            weights, odds = sparse_regression(
                np.tensordot(used, self.gram, 1), used @ self.moment, noise, rows, families
            )
            found.append(np.stack([matrix @ weights for matrix in ahead], axis=-1))
        return found, odds


def _feature_families(features: Features, width: int) -> Iterator[Family]:
    columns = np.eye(width)
    # Prices seem to revert to any average that is slow beside the sample, so such averages wait for more bars.
    yield columns[:, np.flatnonzero(features.of_kind("return") & (features.half_lives <= len(features) / 8))], []
    yield columns[:, np.flatnonzero(features.of_kind("volatility", "bar"))], []
    own = np.flatnonzero(features.of_kind("own"))
    yield columns[:, own], [own] if len(own) > 1 else []


def _calendar_families(features: Features, slots: NDArray) -> Iterator[Family]:
    """Cycles and whole patterns of the day and the week; then single stretches of the day, and single days."""
    first = len(features.names)
    columns = np.eye(first + len(slots) + WEEKDAYS)
    cycles = [np.flatnonzero(features.of_kind(cycle)) for cycle in CYCLES]
    by_slot, by_day = first + np.arange(len(slots)), first + len(slots) + np.arange(WEEKDAYS)
    yield columns[:, :0], [group for group in (*cycles, by_slot, by_day) if len(group)]
    after = (slots[:, None] - slots) % SLOTS
    stretches = np.unique(np.hstack([after < length for length in range(1, LONGEST_STRETCH + 1)]), axis=1)
    yield np.hstack([columns[:, by_slot] @ stretches, columns[:, by_day]]), []
