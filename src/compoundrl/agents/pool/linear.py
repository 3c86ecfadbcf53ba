"""The linear forecast of the next return, in units of its volatility."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.pool.bars import chunks, over_live
from compoundrl.agents.pool.effects import Family, sparse_regression
from compoundrl.data.features import CYCLES, SLOTS, Features
from compoundrl.data.scaler import Scaler
from compoundrl.markets.history import History

WEEKDAYS = 7
LONGEST_STRETCH = 16
"""Half hours in the longest part of the day that is a candidate effect of its own."""
PAIRED = 6
"""Among this many of the user's columns, one may also say which way another one points."""


@dataclass(frozen=True)
class Linear:
    """Weights on the `inputs`. What moves all assets together is forecast apart from the rest."""

    market: NDArray
    """On the assets' mean inputs."""
    relative: NDArray
    """On how each asset's inputs stand against that mean. Zero for one asset."""
    calendar: NDArray
    """For each half hour of the week."""

    @classmethod
    def fit(cls, past: History, scaler: Scaler, shocks: NDArray, weights: NDArray) -> tuple[Self, float]:
        """A sparse regression of `shocks`, (bars, assets), in which each bar has one of `weights`.

        With it comes the chance that any of its effects is real.
        """
        features = past.features
        slots, weekdays = (
            np.bincount(values, minlength=size) / len(past)
            for values, size in ((features.slot, SLOTS), (features.weekday, WEEKDAYS))
        )
        seen = np.flatnonzero(slots)
        slot_rows = (np.eye(SLOTS) - slots)[:, seen].astype(np.float32) * (slots > 0)[:, None]
        weekday_rows = (np.eye(WEEKDAYS) - weekdays).astype(np.float32) * (weekdays > 0)[:, None]
        width = len(features.names) + len(pairs(features))
        market, relative = _Sums(width + len(seen) + WEEKDAYS), _Sums(width)
        for bars in chunks(slice(0, len(past)), past.assets):
            rows, live, weight = inputs(features, scaler(features[bars])), past.live[bars], weights[bars]
            mean, mean_shock = over_live(rows, live), over_live(shocks[bars], live)
            calendar = slot_rows[features.slot[bars], None], weekday_rows[features.weekday[bars], None]
            market.add(np.concatenate([mean, *calendar], axis=-1), mean_shock, weight[:, None], weight.sum())
            if past.assets > 1:
                count = weight @ (live.sum(axis=1) - 1).clip(min=0)
                relative.add(rows - mean, shocks[bars] - mean_shock, weight[:, None] * live, count)
        common, common_chance = market.regress(
            [*_feature_families(features, len(market.gram)), *_calendar_families(features, seen)]
        )
        own, own_chance = relative.regress(list(_feature_families(features, width)))
        calendar = np.add.outer(weekday_rows @ common[-WEEKDAYS:], slot_rows @ common[width:-WEEKDAYS]).ravel()
        # The cycles join the table, so that it holds all that the clock foretells.
        cycles, cells = np.flatnonzero(features.of_kind(*CYCLES)), half_hours(features)
        scores = (features.built_in[:, 0, cycles] - scaler.mean[cycles]) / scaler.deviation[cycles]
        calendar += np.bincount(cells, scores @ common[cycles], len(calendar)) / np.bincount(
            cells, None, len(calendar)
        ).clip(min=1)
        common[cycles] = 0
        return cls(common[:width], own, calendar), max(common_chance, own_chance)

    def __call__(self, features: Features, scores: NDArray, live: NDArray[np.bool_]) -> NDArray:
        """The forecasts, (bars, assets), given the standard `scores` of `features`."""
        rows = inputs(features, scores).astype(np.float64)
        common = over_live(np.vecdot(rows, self.market - self.relative), live)
        common += self.calendar[half_hours(features), None]
        return common + np.vecdot(rows, self.relative) if live.shape[1] > 1 else common


def half_hours(features: Features) -> NDArray[np.intp]:
    """Each bar's half hour of the week."""
    return features.weekday.astype(np.intp) * SLOTS + features.slot


def pairs(features: Features) -> list[tuple[int, int]]:
    """The features whose product with another's sign is an input. With its own sign, a column gives its size."""
    return list(product(np.flatnonzero(features.of_kind("own"))[:PAIRED].tolist(), repeat=2))


def inputs(features: Features, scores: NDArray) -> NDArray:
    """The standard `scores` of `features`, followed by their pairs."""
    if not (paired := pairs(features)):
        return scores
    first, second = np.transpose(paired)
    mean_size = (np.sqrt(2 / np.pi) * (first == second)).astype(scores.dtype)  # of a normal score
    return np.concatenate([scores, scores[..., first] * np.sign(scores[..., second]) - mean_size], axis=-1)


class _Sums:
    """All that a regression needs of its rows."""

    def __init__(self, width: int) -> None:
        self.gram, self.moment, self.square, self.rows = np.zeros((width, width)), np.zeros(width), 0.0, 0.0

    def add(self, design: NDArray, target: NDArray, weights: NDArray, rows: float) -> None:
        """Add rows, of which `design` is overwritten."""
        roots = np.sqrt(weights, dtype=np.float32)
        design *= roots[..., None]
        flat, target = design.reshape(-1, design.shape[-1]), (target * roots).ravel()
        self.gram += flat.T @ flat
        self.moment += target @ flat
        self.square += float(target @ target)
        self.rows += rows

    def regress(self, families: list[Family]) -> tuple[NDArray, float]:
        return sparse_regression(self.gram, self.moment, self.square / max(self.rows, 1), self.rows, families)


def _feature_families(features: Features, width: int) -> Iterator[Family]:
    columns = np.eye(width)
    # Prices seem to revert to any average that is slow beside the sample, so such averages wait for more bars.
    yield columns[:, np.flatnonzero(features.of_kind("return") & (features.half_lives <= len(features) / 8))], []
    yield columns[:, np.flatnonzero(features.of_kind("volatility", "bar"))], []
    own = np.flatnonzero(features.of_kind("own"))
    yield columns[:, own], [own] if len(own) > 1 else []
    yield columns[:, len(features.names) + np.arange(len(pairs(features)))], []


def _calendar_families(features: Features, slots: NDArray) -> Iterator[Family]:
    """Cycles and whole patterns of the day and the week; then single stretches of the day, and single days."""
    first = len(features.names) + len(pairs(features))
    columns = np.eye(first + len(slots) + WEEKDAYS)
    cycles = [np.flatnonzero(features.of_kind(cycle)) for cycle in CYCLES]
    by_slot, by_day = first + np.arange(len(slots)), first + len(slots) + np.arange(WEEKDAYS)
    yield columns[:, :0], [group for group in (*cycles, by_slot, by_day) if len(group)]
    yield np.hstack([columns[:, by_slot] @ _stretches(tuple(slots.tolist())), columns[:, by_day]]), []


@cache
def _stretches(slots: tuple[int, ...]) -> NDArray[np.bool_]:
    """(slots, stretches): which of these half hours lie in each stretch of the day."""
    after = np.subtract.outer(slots, slots) % SLOTS
    return np.unique(np.hstack([after < length for length in range(1, LONGEST_STRETCH + 1)]), axis=1)
