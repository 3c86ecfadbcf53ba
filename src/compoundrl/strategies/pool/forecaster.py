"""The forecast of each asset's next return and of its volatility.

The return's is a regression that believes in few effects, and averages over which ones they are: a sum of single
effects (Wang, Sarkar, Carbonetto and Stephens, 2020), where a candidate may be a group of columns. Among features that
are nearly alike, as returns over neighbouring horizons are, it blends where a lasso would pick one, and with no
evidence it shrinks to nothing.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from compoundrl.books.history import History
from compoundrl.data.features import CYCLES, SLOTS, Features, Scaler
from compoundrl.strategies.agent import Tensors, prefixed, restored
from compoundrl.strategies.pool.bars import chunks, over_live, sample
from compoundrl.strategies.pool.risk import Volatility, common_correlation, drifts

Family: TypeAlias = tuple[NDArray, Sequence[NDArray]]
"""Candidates that share one prior weight: single directions, (columns, count), and groups of column numbers."""

EFFECTS, SWEEPS = 6, 4
DEATH = 0.1
"""The prior odds that an effect has died within the bars that are watched."""
SIZES = np.array([0.01, 0.02, 0.04, 0.08, 0.16, 0.4, 1.0])
"""The prior on an effect's size: the deviation of its forecast over that of the noise."""
WEEKDAYS = 7
LONGEST_STRETCH = 16
"""Half hours in the longest part of the day that is a candidate effect of its own."""
ENOUGH_BARS = 100_000
"""To average a cycle over each half hour of the week."""
PAIRED = 6
"""Among this many of the user's columns, one may also say which way another one points."""
CLIP = 5.0
"""Standardised returns are cut here for the regression, so that one crash is not taken for a law."""
TRACE, VOLATILITY_TRACE = 0.005, 0.05
"""A standard deviation of an input that moves the forecasts by less than these shares of volatility is a trace."""


def sparse_regression(
    gram: NDArray, moment: NDArray, noise: float, rows: float, families: Sequence[Family]
) -> tuple[NDArray, float]:
    """The posterior mean of the weights, given XᵀX and Xᵀy, and the chance that there is any effect."""
    if noise < 1e-12:
        return np.zeros(len(gram)), 0.0
    directions, candidate, log_prior = _candidates(gram, rows, families)
    if not len(log_prior):
        return np.zeros(len(gram)), 0.0
    kept, prior = effect_priors(rows, np.bincount(candidate)[:, None])
    prior = prior + log_prior[:, None]
    effects, any_effect = np.zeros((EFFECTS, len(gram))), 0.0
    for index in list(range(EFFECTS)) * SWEEPS:
        effects[index] = 0
        scores = (moment - gram @ effects.sum(axis=0)) @ directions
        evidence = prior + kept * np.bincount(candidate, scores**2 / noise)[:, None] / 2
        # One effect is as likely as none, and each further one less so.
        chances = posterior(evidence, 1 + 2 * index)
        any_effect = max(any_effect, float(chances.sum()))
        effects[index] = directions @ (scores * (chances * kept).sum(axis=1)[candidate])
    return effects.sum(axis=0), any_effect


def effect_priors(rows: float, dimensions: NDArray | int) -> tuple[NDArray, NDArray]:
    """For each size: the share of an estimate that is kept, and the log of prior times Bayes factor at t = 0."""
    spread = rows * SIZES**2 / dimensions
    return spread / (1 + spread), -np.log(len(SIZES)) - dimensions / 2 * np.log1p(spread)


def posterior(evidence: NDArray, against: float) -> NDArray:
    """The chance of each candidate, from the log of its prior times its Bayes factor, and the prior `against` any."""
    highest = max(float(evidence.max()), 0.0)
    odds = np.exp(evidence - highest)
    return odds / (odds.sum() + against * np.exp(-highest))


def _candidates(gram: NDArray, rows: float, families: Sequence[Family]) -> tuple[NDArray, NDArray, NDArray]:
    """Directions that are orthonormal in the data within each candidate, their candidates, and its log prior."""
    least = 1e-4 * rows
    directions, sizes, priors = [np.zeros((len(gram), 0))], [], []
    for singles, groups in families:
        norms = np.einsum("pc,pc->c", singles, gram @ singles)
        directions.append(singles[:, norms > least] / np.sqrt(norms[norms > least]))
        found = [1] * directions[-1].shape[1]
        for columns in groups:
            values, vectors = np.linalg.eigh(gram[np.ix_(columns, columns)])
            if (real := values > least).any():
                directions.append(np.eye(len(gram))[:, columns] @ (vectors[:, real] / np.sqrt(values[real])))
                found.append(int(real.sum()))
        sizes += found
        priors += [1 / max(len(found), 1)] * len(found)
    return (
        np.hstack(directions),
        np.repeat(np.arange(len(sizes)), sizes),
        np.log(np.array(priors) / (sum(priors) or 1)),
    )


def still_holds(forecasts: NDArray, outcomes: NDArray) -> float:
    """The chance that `forecasts` of the newest `outcomes`, both (bars, series), have not died at one of these bars.

    A regression on years of bars is slow to notice. This sets the forecasts against zero from each bar on.
    """
    promised, delivered = np.vecdot(forecasts, forecasts), np.vecdot(forecasts, outcomes)
    noise = np.square(delivered - promised).sum() / (promised.sum() + 1e-300) + 1e-300
    evidence = np.cumsum((promised / 2 - delivered)[::-1]) / noise
    return float(np.exp(-np.logaddexp(0, np.logaddexp.reduce(evidence) + np.log(DEATH / len(evidence)))))


@dataclass(frozen=True)
class Linear:
    """The next return in units of its volatility. What moves all assets together is forecast apart from the rest."""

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
            if past.assets > 1:
                count = weight @ (live.sum(axis=1) - 1).clip(min=0)
                relative.add(rows - mean, shocks[bars] - mean_shock, weight[:, None] * live, count)
            slot, weekday = features.slot[bars], features.weekday[bars]
            starts = np.flatnonzero(np.r_[True, (slot[1:] != slot[:-1]) | (weekday[1:] != weekday[:-1])])
            calendar = np.hstack([slot_rows[slot[starts]], weekday_rows[weekday[starts]]])
            market.add_steps(calendar, starts, mean[:, 0], mean_shock[:, 0], weight)
            market.add(mean, mean_shock, weight[:, None], weight.sum())
        common, common_chance = market.regress(
            [*_feature_families(features, len(market.gram)), *_calendar_families(features, seen)]
        )
        own, own_chance = relative.regress(list(_feature_families(features, width)))
        calendar = np.add.outer(weekday_rows @ common[-WEEKDAYS:], slot_rows @ common[width:-WEEKDAYS]).ravel()
        # The cycles join the table, so that it holds all that the clock foretells.
        cycles, some = np.flatnonzero(features.of_kind(*CYCLES)), sample(len(past), 1, ENOUGH_BARS)
        cells = half_hours(features)[some]
        scores = (features.built_in[some, 0][:, cycles] - scaler.mean[cycles]) / scaler.deviation[cycles]
        sums, counts = (np.bincount(cells, each, len(calendar)) for each in (scores @ common[cycles], None))
        calendar += sums / counts.clip(min=1)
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
        """Add the first columns of rows, of which `design` is overwritten."""
        roots, first = np.sqrt(weights, dtype=np.float32), slice(design.shape[-1])
        design *= roots[..., None]
        flat, target = design.reshape(-1, design.shape[-1]), (target * roots).ravel()
        self.gram[first, first] += flat.T @ flat
        self.moment[first] += target @ flat
        self.square += float(target @ target)
        self.rows += rows

    def add_steps(self, levels: NDArray, starts: NDArray, design: NDArray, target: NDArray, weights: NDArray) -> None:
        """Add the other columns, which have a row of `levels` from each of `starts` to the next."""
        first, last = slice(design.shape[1]), slice(design.shape[1], None)
        weights = weights.astype(np.float32)
        parts = weights, weights * target, weights[:, None] * design
        totals, targets, designs = (np.add.reduceat(one, starts) if len(starts) < len(one) else one for one in parts)
        self.gram[last, last] += levels.T @ (levels * totals[:, None])
        self.gram[last, first] += levels.T @ designs
        self.gram[first, last] = self.gram[last, first].T
        self.moment[last] += targets @ levels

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


class Outlook(NamedTuple):
    """The next return's mean and standard deviation, each (bars, assets)."""

    mean: NDArray
    volatility: NDArray


@dataclass(frozen=True)
class Forecaster:
    """Each asset's drift, plus its volatility times a linear forecast."""

    scaler: Scaler
    volatility: Volatility
    linear: Linear
    drift: NDArray
    correlation: float
    """The assets' average one."""
    chance: float
    """That the linear forecast has found anything real."""

    @classmethod
    def fit(cls, past: History, weights: NDArray) -> Self:
        """From `past`, in which each bar has one of `weights`."""
        scaler = past.scaler()
        model, volatility = Volatility.fit(past, scaler), np.empty(past.live.shape, np.float32)
        for bars in chunks(slice(0, len(past)), past.assets):
            volatility[bars] = model(scaler(past.features[bars]))
        drift = drifts(past.returns, volatility, past.live * weights[:, None])
        shocks = ((past.returns - drift).astype(np.float32) / volatility).clip(-CLIP, CLIP) * past.live
        linear, chance = Linear.fit(past, scaler, shocks, weights)
        return cls(scaler, model, linear, drift, common_correlation(shocks, past.live), chance)

    def __call__(self, features: Features, live: NDArray[np.bool_]) -> Outlook:
        """The outlook at each bar of `features`."""
        outlook = Outlook(np.empty(live.shape), np.empty(live.shape))
        for bars in chunks(slice(0, len(live)), live.shape[1]):
            # In float64, where how a product is summed, which depends on the number of bars, changes no order.
            scores = self.scaler(features[bars]).astype(np.float64)
            outlook.volatility[bars] = volatility = self.volatility(scores)
            outlook.mean[bars] = self.drift + volatility * self.linear(features.cut(bars), scores, live[bars])
        return outlook

    def used(self, features: Features) -> list[str]:
        """What the forecasts depend on, by more than a trace."""
        names = features.names
        inputs = [*names, *(f"{names[first]} × sign of {names[second]}" for first, second in pairs(features))]
        sizes = abs(self.linear.market) + abs(self.linear.relative)
        sizes[: len(names)] += abs(self.volatility.weights).sum(axis=0) * TRACE / VOLATILITY_TRACE
        named = zip([*inputs, "time of day or week"], [*sizes, self.linear.calendar.std()], strict=True)
        return sorted(name for name, size in named if size > TRACE)

    def tensors(self) -> dict[str, NDArray]:
        """The forecaster as a fit stores it."""
        parts = prefixed("volatility", vars(self.volatility)) | prefixed("linear", vars(self.linear))
        numbers = {"drift": self.drift, "correlation": np.array(self.correlation), "chance": np.array(self.chance)}
        return parts | self.scaler.tensors() | numbers

    @classmethod
    def restore(cls, tensors: Tensors) -> Self:
        """The forecaster that `tensors` stored."""
        parts = restored(Volatility, "volatility", tensors), restored(Linear, "linear", tensors)
        return cls(
            Scaler.restore(tensors), *parts, tensors["drift"], float(tensors["correlation"]), float(tensors["chance"])
        )
