"""Compound Q-learning on prices: a table over the market's bin and the position held.

A small trader does not move the price, so each bar shows what every action would have earned from every
holding. Averaged over the bars, equation 12's update then has a fixed point that can be solved for. That is
where Algorithm 1 would settle on the same bars, without the noise of sampling actions, so no seed is needed.
"""

from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Self

import numpy as np
from numpy.typing import NDArray

from compoundrl.books.history import History, Observations
from compoundrl.core import books
from compoundrl.core.compounding import reward
from compoundrl.core.errors import require
from compoundrl.core.updates import Step
from compoundrl.data.features import Features
from compoundrl.progress import checkpoint
from compoundrl.rl.prices.options import level_positions, survivable
from compoundrl.rl.tabular.planning import greedy, improving
from compoundrl.settings.fields import check, check_positive, check_ranges, hold_to_annotations
from compoundrl.settings.study import Settings
from compoundrl.strategies.agent import Fit, State, Tensors
from compoundrl.strategies.pool.forecaster import Forecaster, Outlook

BINS = 32
CENTRES = np.linspace(-2.5, 2.5, BINS)
"""Each bin's place in a normal distribution. The outer bins are the smallest, as the best bets are rare."""
SHARING = 0.2
"""A bar's reward also counts for the bins about this many standard deviations round its own."""
WATCHED = 10_000
"""The most bars, of training and of validation, on which a curve's growth is measured."""
MEMORY = 500_000
"""The newest bars that are learned from. It bounds the memory that a fit needs."""


@dataclass(frozen=True)
class Binning:
    """The market's part of a state: one number made of the features, cut into bins. All is fitted on training bars.

    A table over even three features has more cells than prices can fill. So the features are first reduced to a
    score, forecast return over forecast variance, and the bins are quantiles of that.
    """

    forecaster: Forecaster
    edges: NDArray[np.float64]
    sizes: NDArray[np.float64] | None = None
    """In a study of format 1, the score's unit is this sum of a constant and of the recent volatilities."""

    @classmethod
    def fit(cls, past: History) -> tuple[Self, NDArray[np.intp], NDArray[np.float64]]:
        """From one asset's training bars; with each one's bin, and its denoised return, as a column.

        What a bin earned beyond the forecast is taken out as noise, unless the bins differ from it by more than
        chance. Left in, it would outweigh most real signals. Each bin's spread and tails stay as they were.
        """
        forecaster = Forecaster.fit(past, np.ones(len(past)))
        outlook = forecaster(past.features, past.live)
        scores = _score(outlook)
        edges = np.quantile(scores, [NormalDist().cdf(border) for border in (CENTRES[1:] + CENTRES[:-1]) / 2])
        bins, residuals = np.searchsorted(edges, scores), (past.returns - outlook.mean)[:, 0]
        residuals -= _credible_means(bins, residuals, outlook.volatility[:, 0])[bins]
        noise = np.bincount(bins, residuals, BINS) / np.bincount(bins, minlength=BINS).clip(min=1)
        return cls(forecaster, edges), bins, past.returns - noise[bins, None]

    def __call__(self, features: Features) -> NDArray[np.intp]:
        """Each bar's bin."""
        outlook = self.forecaster(features, np.ones((len(features), 1), bool))
        if self.sizes is not None:
            recent = np.exp(features[:][..., features.of_kind("volatility")], dtype=np.float64)
            size = np.maximum(self.sizes[0] + recent @ self.sizes[1:], 0.1 * recent[..., -1])
            outlook = outlook._replace(volatility=size)
        return np.searchsorted(self.edges, _score(outlook))

    def tensors(self) -> dict[str, NDArray]:
        """The binning as a fit stores it."""
        return self.forecaster.tensors() | {"edges": self.edges}

    @classmethod
    def restore(cls, tensors: Tensors) -> Self:
        """The binning that `tensors` stored."""
        return cls(Forecaster.restore(tensors), tensors["edges"], tensors.get("sizes"))


def _score(outlook: Outlook) -> NDArray[np.float64]:
    return (outlook.mean / outlook.volatility**2)[:, 0]


def _credible_means(bins: NDArray, values: NDArray, volatility: NDArray) -> NDArray[np.float64]:
    """Each bin's mean, shrunk to 0 as far as chance explains them all. A value weighs 1 / `volatility`²."""
    weights, sums = (np.bincount(bins, part / volatility**2, BINS) for part in (1, values))
    means = np.divide(sums, weights, out=np.zeros(BINS), where=weights > 0)
    seen, noise = np.count_nonzero(weights), np.mean((values / volatility) ** 2)
    # Chance alone gives a chi-squared of `seen`, give or take the root of twice that.
    found, by_chance = means @ sums, noise * (seen + 2 * np.sqrt(2 * seen))
    return means * (1 - noise * seen / found) if found > by_chance else np.zeros(BINS)


@dataclass(frozen=True, kw_only=True)
class Q:
    """Compound Q-learning on binned features."""

    levels: int | None = None
    """Number of positions to choose from, the limits and 0 among them. Default: 11, or 15 with --short."""
    discount: float = 0.999
    """What a reward one bar later is worth. A position can take hundreds of bars to earn its fee back."""
    validation_share: float = 0.1
    """The share, up to 0.5, of each fold's newest training bars that a trial fit holds out."""

    def __post_init__(self) -> None:
        hold_to_annotations(self)
        check_ranges(self, levels=(2, 101))
        check(self, "discount", 0 <= self.discount < 1, "a fraction below 1, at which values have no limit")
        check_positive(self, validation_share=0.5)

    def fit(self, past: History, settings: Settings, seed: int) -> Fit:
        """The table of all of `past`. Its diagnostics come from a trial that holds the newest bars out."""
        require(
            past.assets == 1,
            f"Agent q keeps a table for one asset, and these prices hold {past.assets}. Choose one with "
            "--symbols, or use the default agent.",
        )
        require(len(past) >= 4, f"Agent q has only {len(past)} bars to learn from. Give a longer file.")
        past = past.cut(slice(-MEMORY, None))
        levels = level_positions(settings, self.levels, shares := survivable(past, settings, settings.highest))
        curves, validation = _trial(self, past, levels, settings)
        checkpoint(0.5)
        binning, bins, returns = Binning.fit(past)
        *_, (q, _) = _rounds(replace(past, returns=returns), bins, levels, self.discount, settings)
        used = binning.forecaster.used(past.features)
        blind = "No feature told the training bars apart, so the table has learned one state of the market."
        details = {"features": used, "bins": BINS, "discount": self.discount}
        tensors = binning.tensors() | {"q": q, "survivable": shares}
        return Fit("Q table", tensors, curves, [] if used else [blind], details, validation)

    def decide(
        self, fit: Fit, seen: Observations, start: int, holding: NDArray, settings: Settings, state: State
    ) -> NDArray:
        """The greedy action from the level nearest to the account's holding."""
        seen = seen.cut(slice(start, None))
        bins = Binning.restore(fit.tensors)(seen.features)
        levels = level_positions(settings, self.levels, fit.tensors.get("survivable", (1, 1)))
        return _trade(fit.tensors["q"], bins, seen, float(holding[0]), levels)


def _rounds(
    past: History, bins: NDArray, levels: NDArray, discount: float, settings: Settings
) -> Iterator[tuple[NDArray, float]]:
    """After each round of policy iteration: Q, (bins, level held, level chosen), and the largest error left in it."""
    rewards = _mean_rewards(past, bins, levels, settings)
    moves = np.bincount(bins[:-1] * BINS + bins[1:], minlength=BINS**2).reshape(BINS, BINS)
    # One more move, to wherever the market usually is, gives even a bin that no bar fell in a future.
    moves = (moves + np.bincount(bins, minlength=BINS) / len(bins)) / (moves.sum(axis=1, keepdims=True) + 1)
    states = BINS * len(levels)

    def values_of(choices: NDArray) -> NDArray:
        onward = (moves[:, None, :, None] * choices[:, :, None]).reshape(states, states)
        values = np.linalg.solve(np.eye(states) - discount * onward, np.vecdot(choices, rewards).ravel())
        return rewards + discount * (moves @ values.reshape(BINS, -1))[:, None]

    for q in improving(values_of, greedy(rewards)):
        yield q, float(np.abs(Step(rewards, discount, q, (moves @ q.max(axis=-1))[:, None]).error).max())


def _mean_rewards(past: History, bins: NDArray, levels: NDArray, settings: Settings) -> NDArray[np.float64]:
    """(bins, level held, level chosen). Holding a level includes the cost of trading its drift back."""
    sharing = np.exp(-0.5 * ((CENTRES[:, None] - CENTRES) / SHARING) ** 2)
    sharing /= (sharing @ np.bincount(bins, minlength=BINS))[:, None]

    def by_bin(values: NDArray) -> NDArray:
        return sharing @ np.bincount(bins, values[:, 0], BINS)

    def held(level: float) -> NDArray:
        earned = books.interest(level, past.cash, past.borrowing, books.alone, past.shorting)
        factor, drifted = books.step(level, level, past.returns, past.fee, earned)
        return by_bin(reward(factor * books.after_fees(abs(drifted - level), past.fee), settings.objective, np))

    kept = books.after_fees(abs(levels[:, None] - levels), by_bin(past.fee)[:, None, None], books.alone)
    return np.column_stack([held(level) for level in levels])[:, None] + reward(kept, settings.objective, np)


def _trade(q: NDArray, bins: NDArray, seen: Observations, holding: float, levels: NDArray) -> NDArray:
    # Of actions that tie, as all do on a flat price without fees, the smallest position is taken.
    order = np.argsort(np.abs(levels), kind="stable")
    # One more row of choices, all cash, serves the bars on which the asset may not be held.
    choices = [*order[q[..., order].argmax(axis=-1)].tolist(), [int(order[0])] * len(levels)]
    rows = np.where(seen.live[:, 0], bins, len(q))
    borders, sizes = ((levels[1:] + levels[:-1]) / 2).tolist(), levels.tolist()
    drifts = np.append(seen.since_fill[1:, 0], 0.0)
    drifts[np.abs(drifts) <= _harmless(levels, borders)] = 0
    held, chosen = bisect(borders, holding), bytearray()
    for row, drift in zip(rows.data, drifts.data, strict=False):
        chosen.append(held := choices[row][held])
        if drift:
            held = bisect(borders, books.drift(sizes[held], drift, books.alone))
    return levels[np.frombuffer(chosen, np.uint8), None]


def _harmless(levels: NDArray, borders: list[float]) -> float:
    """A price move up to which every level, once it has drifted, is still nearest to itself."""
    moves = 0.5 ** np.arange(1, 20, 0.25)
    drifted = books.drift(levels, np.multiply.outer([-1, 1], moves)[..., None], books.alone)
    stays = (np.searchsorted(borders, drifted, "right") == np.arange(len(levels))).all(axis=(0, 2))
    return float(moves[stays].max(initial=0))


def _trial(agent: Q, past: History, levels: NDArray, settings: Settings) -> tuple[dict[str, list[float]], NDArray]:
    """The curves of learning on the older bars alone, and the net returns that this earns on the newest."""
    split = len(past) - max(int(len(past) * agent.validation_share), 1)
    first = max(split - WATCHED, 0)
    older, watched = past.cut(slice(split)), past.cut(slice(first, split + WATCHED))
    binning, bins, returns = Binning.fit(older)
    watched_bins, rounds = binning(watched.features), []
    for q, error in _rounds(replace(older, returns=returns), bins, levels, agent.discount, settings):
        checkpoint(0.4)
        factors = 1 + watched.net_returns(_trade(q, watched_bins, watched, 0.0, levels))
        training, validation = np.split(factors, [split - first])
        growths = (reward(part, "compound", np).mean() for part in (training, validation))
        rounds.append((error, reward(training, settings.objective, np).mean(), *growths))
    names = "loss", "mean_reward", "training_growth", "validation_growth"
    return dict(zip(names, np.transpose(rounds).tolist(), strict=True)), validation - 1
