"""Expected returns from the user's columns, which add to whatever else the default agent holds.

Every bar is first met with what the earlier ones taught, and only then learned from. So all evidence is out of sample.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from compoundrl.books.calendars import latest
from compoundrl.books.history import History, Observations
from compoundrl.data.prices import Table
from compoundrl.portfolio import risk
from compoundrl.portfolio.optimiser import View, optimised
from compoundrl.progress import checkpoint
from compoundrl.settings.study import Settings
from compoundrl.strategies.agent import SignalRecord, State, Tensors, prefixed, under
from compoundrl.strategies.pool.member import RISK_NEUTRAL
from compoundrl.strategies.signals import evidence, scores
from compoundrl.strategies.signals.evidence import BELIEF_ERROR
from compoundrl.strategies.signals.sums import LAGS, of_decay, of_outcomes
from compoundrl.strategies.signals.transform import (
    COLUMNS,
    CONSTANT,
    FORECAST,
    NONLINEAR,
    Signals,
    Transform,
    by_signal,
    column_names,
    is_forecast,
)

LONGEST_HORIZON, STEP = 250.0, 1 / 0.6
"""In bars; and the factor by which the paper accounts on either side trade faster and slower."""
WORTHWHILE = 0.001
"""A difference in yearly growth between those accounts that is worth a whole step."""
AVERSION = 2.0
"""The least to risk among many assets, where an optimiser bets on the risk model's errors too. For one it is 1."""
DEATH = 0.1
"""The odds that an effect dies while its record doubles."""
MOST_RETURNS = 65_536
SAMPLED = 64
"""The assets in which decay is measured."""


class PaperRun(NamedTuple):
    """A paper account over some bars."""

    growth: float
    """As the signals expect it. Real returns are so noisy that they would drown the difference between horizons."""
    exposures: NDArray
    """To each signal, of the positions beyond the members'."""
    positions: Table
    costs: NDArray
    variance: float
    """Of the returns on the positions beyond the members', as the risk model expects it."""


@dataclass(frozen=True)
class SignalModel:
    """What the bars so far have taught. All of it is arrays, and sums run over those bars."""

    moments: NDArray
    """This and the next three are the `transform`."""
    level: NDArray
    raw_lagged: NDArray
    interactions: NDArray
    gradient: NDArray
    """Of growth with respect to each signal's coefficient. The next two are as `evidence` has them."""
    curvature: NDArray
    noise: NDArray
    products: NDArray
    """Those three for each product of two shapes."""
    lagged: NDArray
    """(2, lags, signals): each signal times itself so many bars before, and times itself."""
    changes: NDArray
    """Each signal's mean square change from one bar to the next."""
    span: NDArray
    """The bars, their years, and the sums of squared returns and of a mean fee, both in volatilities."""
    coefficients: NDArray
    least: NDArray
    """Of each coefficient: 0 for the ranks and levels of the user's forecast, or they could reverse it."""
    death: NDArray
    """The odds that each signal has stopped working."""
    patience: NDArray
    """The `horizon` over that of the cube-root law."""
    earned: NDArray
    """By signal, on paper: the returns that its part of the positions got, less its part of the costs."""
    exposures: NDArray
    """To each signal, of the paper account's positions beyond the members'."""
    outcomes: NDArray
    """Of those positions: their return, its square, and the variance that was expected."""
    returns: NDArray
    """The newest of the paper account, after costs."""
    accounts: Tensors
    """The states of the paper accounts."""

    @classmethod
    def blank(cls, seen: Observations, settings: Settings) -> Self:
        """Before any bar."""
        names = column_names(seen, settings)
        columns, least = len(names), [0.0 if is_forecast(name, settings) else -np.inf for name in names]
        raw, shapes = COLUMNS + 2 * columns, 1 + 3 * columns
        signals = 2 * raw - 1
        sizes: dict[str, Any] = {field.name: signals for field in fields(cls)[:-1]}
        sizes |= {"moments": (5, columns, seen.assets), "level": 3, "span": 4, "outcomes": 3, "returns": 0}
        sizes |= {"curvature": (signals, signals), "products": (3, shapes, shapes), "interactions": (shapes, shapes)}
        sizes |= {"lagged": (2, len(LAGS), signals), "raw_lagged": (2, len(scores.FILTER_LAGS), raw)}
        blank = {name: np.zeros(size) for name, size in sizes.items()} | {"patience": np.array(2.0)}
        return cls.restore(blank | {"least": by_signal([-np.inf] * COLUMNS + least * 2)})._solved()

    @classmethod
    def restore(cls, tensors: Tensors) -> Self:
        """The model that `tensors` stored."""
        arrays = {field.name: tensors[field.name] for field in fields(cls)[:-1]}
        return cls(**arrays, accounts=under("accounts", tensors))

    def tensors(self) -> dict[str, NDArray]:
        """As a fit stores it."""
        arrays = {field.name: getattr(self, field.name) for field in fields(self)[:-1]}
        return arrays | prefixed("accounts", self.accounts)

    def view(self, base: View, seen: Observations, start: int, settings: Settings) -> View:
        """`base`, which is of the bars from `start` on, with the signals' expected returns and their horizon."""
        horizon, parts = self.horizon, self.transform.chunks(slice(start, len(seen)), seen)
        means = [self._mean(self.transform(seen, bars, settings), horizon) for bars in parts]
        return replace(base, mean=np.concatenate(means), horizon=horizon, aversion=self._aversion(base, seen, settings))

    def after(self, past: History, bars: slice, base: View, settings: Settings) -> Self:
        """Once it has traded `bars` on paper, beside the one row of positions in `base`, and learned from them."""
        sums: dict[str, NDArray] = {}
        samples, step = [], -(-past.assets // SAMPLED)
        horizons = [max(self.horizon * STEP**power, 1.0) for power in (-1, 0, 1)]
        returns, factors = [self.returns], dict[int, risk.Factors]()
        accounts, growth = [under(str(place), self.accounts) for place in range(3)], np.zeros(3)
        for part in self.transform.chunks(bars, past):
            checkpoint(0.0)
            signals, seen = self.transform(past, part, settings), past.observed(part.stop)
            found = of_outcomes(signals, self.coefficients * (self.sources != NONLINEAR), past, part, settings)
            samples.append((signals.values[..., ::step].copy(), signals.raw[..., ::step].copy()))
            for place, (state, horizon) in enumerate(zip(accounts, horizons, strict=True)):
                paper = self._on_paper(signals, seen, replace(base, horizon=horizon), settings, state, factors)
                growth[place] += paper.growth
                if place == 1:
                    tilt = np.vecdot(
                        paper.positions - base.target * past.live[part], past.returns[part] - past.cash[part]
                    )
                    outcomes = np.array([tilt.sum(), tilt @ tilt, paper.variance])
                    found |= {"exposures": paper.exposures, "costs": paper.costs.sum(), "outcomes": outcomes}
                    returns.append(np.vecdot(paper.positions, past.returns[part]) - paper.costs)
            sums = {name: sums.get(name, 0) + value for name, value in found.items()}
        values, raw = map(np.concatenate, zip(*samples, strict=True))
        sums |= of_decay(values, raw, signals.places)
        added = {name: getattr(self, name) + sums[name] for name in sums.keys() & vars(self).keys()}
        model = replace(
            self,
            **added,
            patience=self._patience(growth / sums["span"][1]),
            returns=np.concatenate(returns)[-MOST_RETURNS:],
            earned=self.earned + self._earned(sums),
            accounts={name: t for place, one in enumerate(accounts) for name, t in prefixed(str(place), one).items()},
        )._solved()
        return replace(model, death=model._death(sums, self.coefficients))

    def explain(self, seen: Observations, settings: Settings) -> dict[str, SignalRecord]:
        """By column, and last for all that is not linear. Each is described by its form that has most evidence."""
        names, found = column_names(seen, settings), {}
        forms = {name: self.sources == COLUMNS + at for at, name in enumerate(names)}
        for name in (name for name in names if is_forecast(name, settings)):
            forms[name] |= self.sources == FORECAST
        last = self.transform(seen, slice(len(seen) - 1, len(seen)), settings)
        expected = np.zeros((len(self.sources), seen.assets))
        expected[last.places] = self._weights(last.places, self.horizon)[:, None] * last.values[0] * last.volatility
        # Net of the constant, or a column that is mostly positive would be credited with the market's drift.
        shares = self.curvature[CONSTANT] / (self.curvature[CONSTANT, CONSTANT] + 1e-12)
        gradient = self.gradient - shares * self.gradient[CONSTANT]
        sizes = (self.curvature.diagonal() - shares * self.curvature[CONSTANT]).clip(min=0) * self.span[2]
        statistics, kept = gradient / np.sqrt(self.noise + 1e-12), self.autocorrelations.clip(max=1 - 1e-6)
        for name, places in (forms | {"(not linear)": self.sources == NONLINEAR}).items():
            best = np.where(places, abs(statistics), -1).argmax()
            lag = max(int((kept[:, best] > 0.5).sum()) - 1, 0)
            found[name] = SignalRecord(
                float(gradient[best] / np.sqrt(sizes[best] + 1e-12)),
                float(statistics[best]),
                float(LAGS[lag] * np.log(0.5) / np.log(kept[lag, best])),
                float(self.earned[places].sum() / max(self.span[1], 1e-12)),
                expected[places].sum(axis=0),
            )
        return found

    @cached_property
    def transform(self) -> Transform:
        """From columns to signals."""
        return Transform(self.moments, self.level, self.raw_lagged, self.interactions)

    @property
    def sources(self) -> NDArray[np.intp]:
        """What each signal comes from. A column's ranks and levels count as one."""
        return by_signal(np.r_[:COLUMNS, COLUMNS + np.tile(np.arange(self.moments.shape[1]), 2)])

    @property
    def traded(self) -> NDArray:
        """The coefficients, as far as their signals are still alive and the paper account has earned what they say.

        An optimiser hedges, and what it hedges away may be what earned the return. So it can earn less than promised.
        """
        alive = self.coefficients / (1 + self.death) * (self.sources != CONSTANT)
        promised, (earned, squares, _) = alive @ self.exposures, self.outcomes
        prior = squares / BELIEF_ERROR**2 + 1e-300
        return alive * np.clip((promised * earned + prior) / (promised**2 + prior), 0, 1)

    @property
    def horizon(self) -> float:
        """The bars that a trade is taken to last. The more the forecast changes against the fee, the fewer they are."""
        bars = max(self.span[0], 1)
        churn = self.traded**2 @ self.changes / bars
        law = np.cbrt((self.span[3] / bars) ** 2 / (1.5 * churn + 1e-30))
        return float(np.clip(self.patience * law, 1, LONGEST_HORIZON))

    @property
    def autocorrelations(self) -> NDArray:
        """(lags, signals). Where a lag is too long to have been seen, the one before it goes on at its own rate."""
        found, earlier = np.ones(self.lagged.shape[1:]), np.full(len(self.death), 0.9)
        for place, (products, squares) in enumerate(self.lagged.transpose(1, 0, 2)):
            found[place] = earlier = np.where(squares > 0, products / squares.clip(min=1e-12), earlier**2).clip(0.01, 1)
        return found

    def _weights(self, places: NDArray, horizon: float) -> NDArray[np.float32]:
        """Each coefficient times the mean share of its signal that is left during a holding of about `horizon` bars."""
        ahead, logs = np.arange(round(6 * horizon) + 1), np.log(self.autocorrelations[:, places])
        lags, logs = np.r_[0, LAGS, 1e6], np.vstack([0 * logs[0], logs, logs[-1] * 1e6 / LAGS[-1]])
        held = (1 - 1 / horizon) ** ahead
        lasting = np.array([held @ np.exp(np.interp(ahead, lags, one)) for one in logs.T]) / held.sum()
        return (self.traded[places] * lasting).astype(np.float32)

    def _mean(self, signals: Signals, horizon: float) -> Table:
        return self._weights(signals.places, horizon) @ signals.values * signals.volatility

    def _on_paper(
        self,
        signals: Signals,
        seen: Observations,
        base: View,
        settings: Settings,
        state: State,
        factors: dict[int, risk.Factors],
    ) -> PaperRun:
        """The account that left `state`, trading the last bars of `seen` at the horizon of `base`."""
        mean = self._mean(signals, base.horizon)
        bars, aversion = slice(len(seen) - len(mean), len(seen)), self._aversion(base, seen, settings)
        target, before = base.target * seen.live[bars], np.array(state.get("optimiser/holding", 0 * mean[0]))
        if not (mean.any() or state):
            return PaperRun(0.0, np.zeros(len(self.death)), target, np.zeros(len(mean)), 0.0)
        view = replace(base, target=target, mean=mean, aversion=aversion)
        orders = optimised(view, seen, bars.start, None, settings, state, estimates=factors)
        positions, traded = _held(orders, before, seen.close[bars.start - 1 : bars.stop])
        active, costs = (positions - target) * signals.volatility, np.vecdot(traded, seen.quoted_fee[bars])
        exposures = np.zeros(len(self.sources))
        exposures[signals.places] = np.vecdot(signals.values, active[:, None].astype(np.float32)).sum(
            axis=0, dtype=float
        )
        variance = risk.Factors(state["optimiser/loadings"]).variance(active).sum()
        growth = self.traded @ exposures - aversion / 2 * variance - costs.sum()
        return PaperRun(growth, exposures, positions, costs, variance)

    def _aversion(self, base: View, seen: Observations, settings: Settings) -> float:
        """No less than the members', and raised by as much as the risk model has understated the tilts' variance."""
        if settings.objective != "compound":
            return RISK_NEUTRAL
        _, squares, expected = self.outcomes
        return max(1 + (AVERSION - 1) * (1 - seen.assets**-0.5), base.aversion) * max(squares / (expected + 1e-300), 1)

    def _patience(self, growth: NDArray) -> NDArray:
        """Part of Newton's step up the paper accounts' yearly `growth`, in the logarithm of the horizon."""
        slope, bend = (growth[2] - growth[0]) / 2, 2 * growth[1] - growth[0] - growth[2]
        return np.clip(self.patience * STEP ** np.clip(0.6 * slope / max(bend, WORTHWHILE), -1, 1), 1, 16)

    def _death(self, sums: dict[str, NDArray], before: NDArray) -> NDArray:
        """Shiryaev's odds of a change, from how the coefficients `before` the latest bars did on them against none.

        A regression on all bars is slow to notice. A column's ranks and levels live and die together.
        """
        alike = np.equal.outer(self.sources, self.sources)
        within = sums["curvature"] * alike
        old, new = (alike @ (one * (within @ one)) for one in (before, self.coefficients))
        tested = before * np.minimum(1, 2 * np.sqrt(new.clip(min=0) / old.clip(min=1e-300)))  # a wrong unit is no death
        delivered = sums["gradient"] - (sums["curvature"] - within) @ self.coefficients
        noise = (alike @ self.noise / (alike @ self.curvature.diagonal() + 1e-12)).clip(min=0.3)
        against = alike @ (tested * (within @ tested / 2 - delivered)) / noise
        hazard = DEATH * -np.log2(max(1 - sums["span"][0] / self.span[0], 0.5)) * (old > 0)
        return ((self.death + hazard) * np.exp(against.clip(-50, 50))).clip(max=1000)

    def _earned(self, sums: dict[str, NDArray]) -> NDArray:
        """Each signal's exposure times the coefficient that these bars turned out to have, less its share of costs."""
        curvature, exposures = sums["curvature"], sums["exposures"]
        realised = np.linalg.solve(curvature + np.diag(1e-3 * curvature.diagonal() + 1e-12), sums["gradient"])
        expected = (self.traded * exposures).clip(min=0)
        return realised * exposures - sums["costs"] * expected / max(expected.sum(), 1e-300)

    def _solved(self) -> Self:
        """With the coefficients that the sums give."""
        years, columns = float(self.span[1]), self.moments.shape[1]
        first, second = np.triu_indices(len(self.interactions), 1)
        column = np.r_[-1, np.tile(np.arange(columns), 3)]
        interactions = np.zeros(self.interactions.shape)
        for family in ((first == 0) & (second > columns), (first > 0) & (column[first] != column[second])):
            at = first[family], second[family]
            gradient, curvature, noise = (sums[at] for sums in self.products)
            interactions[at] = evidence.apart(gradient, curvature, noise, years)
        interactions[abs(interactions) < 1e-20] = 0  # subnormal numbers are many times slower
        used, coefficients = np.flatnonzero((self.sources < COLUMNS) | (self.noise > 0)), 0 * self.coefficients
        sums, believed = (self.gradient[used], self.curvature[np.ix_(used, used)], self.noise[used]), 2 * NONLINEAR
        coefficients[used] = evidence.coefficients(*sums, years, believed, self.least[used])
        # A signal that was never parted has one coefficient for both parts.
        coefficients[2::2] = np.where(self.noise[2::2] > 0, coefficients[2::2], coefficients[1::2])
        return replace(self, coefficients=coefficients, interactions=interactions)


def _held(orders: Table, holding: NDArray, close: Table) -> tuple[Table, Table]:
    """The positions and the trades of `orders`, roughly: each fills at its own close, and equity stands still."""
    rows = np.vstack([holding, orders])
    positions = np.take_along_axis(rows / close, latest(~np.isnan(rows)), axis=0) * close
    return positions[1:], abs(positions[1:] - positions[:-1] * close[1:] / close[:-1])
