"""Expected returns from the user's columns, which add to whatever else the default agent holds.

A signal forecasts each asset's next return in units of its volatility. There is one for each column's ranks and one for
its levels, one for the user's own forecast, and one for all that is not linear. Where one flickers, its lasting part
and the rest are two signals. Every bar is first met with what the earlier ones taught, and only then learned from. So
all evidence is out of sample.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from compoundrl.books.calendars import latest
from compoundrl.books.history import History, Observations
from compoundrl.data.prices import Table
from compoundrl.portfolio import risk
from compoundrl.portfolio.optimiser import View, optimised
from compoundrl.portfolio.schedule import bars_per_year
from compoundrl.progress import checkpoint
from compoundrl.settings.study import Settings
from compoundrl.strategies.agent import SignalRecord, State, Tensors, prefixed, under
from compoundrl.strategies.pool.member import FEW_ASSETS, RISK_NEUTRAL
from compoundrl.strategies.signals import evidence, scores
from compoundrl.strategies.signals.evidence import BELIEF_ERROR

CONSTANT, FORECAST, NONLINEAR, COLUMNS = range(4)
"""What the signals come from, in order. From `COLUMNS` on come each column's ranks, and then each one's levels."""
LAGS = np.array([1, 2, 4, 8, 16, 32])
"""In bars, at which the signals' decay is measured."""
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
CELLS = 400_000
"""Bars times assets times columns that are worked on at a time."""


class Signals(NamedTuple):
    """At some bars, as (bars, signals, assets)."""

    values: NDArray[np.float32]
    """Of the signals at `places`. The others are 0."""
    places: NDArray[np.intp]
    raw: NDArray[np.float32]
    """Before they were parted."""
    shapes: NDArray[np.float32]
    columns: NDArray[np.float64]
    """As the user gave them, with NaN where an asset cannot be held."""
    volatility: Table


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
    """Of the columns: see `scores.Moments`."""
    level: NDArray
    """The sum of the user's forecast in volatilities, of its square, and of 1."""
    gradient: NDArray
    """Of growth with respect to each signal's coefficient. The next two are as `evidence` has them."""
    curvature: NDArray
    noise: NDArray
    products: NDArray
    """Those three for each product of two shapes."""
    lagged: NDArray
    """(2, lags, signals): each signal times itself so many bars before, and times itself."""
    raw_lagged: NDArray
    """The same before they are parted."""
    changes: NDArray
    """Each signal's mean square change from one bar to the next."""
    span: NDArray
    """The bars, their years, and the sums of squared returns and of a mean fee, both in volatilities."""
    coefficients: NDArray
    least: NDArray
    """Of each coefficient: 0 for the ranks and levels of the user's forecast, or they could reverse it."""
    interactions: NDArray
    """The coefficient of each product of two shapes."""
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
        columns, least = len(names), [0.0 if _is_forecast(name, settings) else -np.inf for name in names]
        raw, shapes = COLUMNS + 2 * columns, 1 + 3 * columns
        signals = 2 * raw - 1
        sizes: dict[str, Any] = {field.name: signals for field in fields(cls)[:-1]}
        sizes |= {"moments": (5, columns, seen.assets), "level": 3, "span": 4, "outcomes": 3, "returns": 0}
        sizes |= {"curvature": (signals, signals), "products": (3, shapes, shapes), "interactions": (shapes, shapes)}
        sizes |= {"lagged": (2, len(LAGS), signals), "raw_lagged": (2, len(scores.FILTER_LAGS), raw)}
        blank = {name: np.zeros(size) for name, size in sizes.items()} | {"patience": np.array(2.0)}
        return cls.restore(blank | {"least": _parted([-np.inf] * COLUMNS + least * 2)})._solved()

    @classmethod
    def restore(cls, tensors: Tensors) -> Self:
        """The model that `tensors` stored."""
        arrays = {field.name: tensors[field.name] for field in fields(cls)[:-1]}
        return cls(**arrays, accounts=under("accounts", tensors))

    def tensors(self) -> dict[str, NDArray]:
        """As a fit stores it."""
        return {field.name: getattr(self, field.name) for field in fields(self)[:-1]} | prefixed(
            "accounts", self.accounts
        )

    def view(self, base: View, seen: Observations, start: int, settings: Settings) -> View:
        """`base`, which is of the bars from `start` on, with the signals' expected returns and their horizon."""
        horizon, parts = self.horizon, self._chunks(slice(start, len(seen)), seen)
        means = [self._mean(self.signals(seen, bars, settings), horizon) for bars in parts]
        return replace(base, mean=np.concatenate(means), horizon=horizon, aversion=self._aversion(base, seen, settings))

    def after(self, past: History, bars: slice, base: View, settings: Settings) -> Self:
        """Once it has traded `bars` on paper, beside the one row of positions in `base`, and learned from them."""
        sums: dict[str, NDArray] = {}
        samples, step = [], -(-past.assets // SAMPLED)
        horizons = [max(self.horizon * STEP**power, 1.0) for power in (-1, 0, 1)]
        returns, factors = [self.returns], dict[int, risk.Factors]()
        accounts, growth = [under(str(place), self.accounts) for place in range(3)], np.zeros(3)
        for part in self._chunks(bars, past):
            checkpoint(0.0)
            signals, seen = self.signals(past, part, settings), past.observed(part.stop)
            found = self._sums(signals, past, part, settings)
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
        sums |= self._decay_sums(*map(np.concatenate, zip(*samples, strict=True)), places=signals.places)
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

    def signals(self, seen: Observations, bars: slice, settings: Settings) -> Signals:
        """At `bars`, with the scales, the interactions and the filters that are known."""
        gains, decays = scores.kalman_filters(self.raw_lagged)
        noisy = np.flatnonzero(gains < 1)
        first = max(bars.start - scores.FILTER_BARS, 0) if len(noisy) else bars.start
        raw, *rest = self._raw(seen, slice(first, bars.stop), settings)
        lasting = scores.filtered(raw[:, noisy], gains[noisy], decays[noisy])[bars.start - first :]
        raw, shapes, columns, volatility = (one[bars.start - first :] for one in (raw, *rest))
        values = raw
        if len(noisy):
            lasting *= seen.live[bars, None]
            values = np.concatenate([raw, raw[:, noisy] - lasting], axis=1)
            values[:, noisy] = lasting
        return Signals(values, np.r_[0, 1 : 2 * len(gains) - 1 : 2, 2 * noisy], raw, shapes, columns, volatility)

    def _raw(self, seen: Observations, bars: slice, settings: Settings) -> tuple[NDArray, NDArray, NDArray, Table]:
        """The signals before they are parted; and the shapes, the columns and the volatility of `Signals`."""
        live, volatility, moments = seen.live[bars], risk.volatility(seen, bars), scores.Moments(self.moments)
        places = column_names(seen, settings)
        columns = np.empty((len(live), len(places), seen.assets))
        for at, place in enumerate(places.values()):
            columns[:, at] = seen.features.own.column(place, bars)
        np.copyto(columns, np.nan, where=~live[:, None])
        ranks, counts = scores.ranks(columns), live.sum(axis=1).clip(min=1)[:, None, None]
        # A size or a ratio is only compared across assets, if there are enough of them and they differ in it.
        is_common = self.raw_lagged[1, 0, COLUMNS : COLUMNS + len(places)] == 0
        has_level = moments.is_signed | is_common | (np.count_nonzero(self.moments[0].any(axis=0)) < FEW_ASSETS)
        levels = moments.levels(columns) * has_level[:, None]
        common = (levels.sum(axis=-1, keepdims=True) / counts).astype(np.float32) * live[:, None]
        shapes = scores.shapes(ranks + common, live)
        nonlinear = np.einsum("bsa,bsa->ba", self.interactions.astype(np.float32) @ shapes, shapes)
        total, squares, count = self.level
        # The forecast's mean level is left to the members, which hold the market's premium already.
        mean, most = total / max(count, 1), 5 * np.sqrt(squares / count) if squares else np.inf
        forecast = np.nan_to_num(self._forecast(columns, volatility, places, settings).clip(-most, most) - mean)
        firsts = np.stack([live, forecast, nonlinear], axis=1)
        return np.concatenate([firsts, ranks, levels], axis=1, dtype=np.float32), shapes, columns, volatility

    def explain(self, seen: Observations, settings: Settings) -> dict[str, SignalRecord]:
        """By column, and last for all that is not linear. Each is described by its form that has most evidence."""
        names, found = column_names(seen, settings), {}
        forms = {name: self.sources == COLUMNS + at for at, name in enumerate(names)}
        for name in (name for name in names if _is_forecast(name, settings)):
            forms[name] |= self.sources == FORECAST
        last = self.signals(seen, slice(len(seen) - 1, len(seen)), settings)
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

    @property
    def sources(self) -> NDArray[np.intp]:
        """What each signal comes from. A column's ranks and levels count as one."""
        return _parted(np.r_[:COLUMNS, COLUMNS + np.tile(np.arange(self.moments.shape[1]), 2)])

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

    @staticmethod
    def _forecast(columns: NDArray, volatility: Table, places: dict[str, int], settings: Settings) -> Table:
        """The user's, in volatilities. NaN for none."""
        found = [at for at, name in enumerate(places) if _is_forecast(name, settings)]
        return columns[:, found[0]] / volatility if found else np.nan * volatility

    def _sums(self, signals: Signals, past: History, bars: slice, settings: Settings) -> dict[str, NDArray]:
        """What the outcomes of `bars` add to the sums."""
        known = past.live[bars] & past.tradable[bars]
        excess = ((past.returns[bars] - past.cash[bars]) / signals.volatility).clip(-5, 5) * known
        share = _common_share(excess, known)

        def whitened(values: NDArray) -> NDArray:
            return values - values.sum(axis=-1, keepdims=True) * (share if values.ndim == 2 else share[:, None])

        values, returns = whitened(signals.values * known[:, None]), whitened(excess.astype(np.float32))
        linear = (self.coefficients * (self.sources != NONLINEAR))[signals.places].astype(np.float32)
        shapes = signals.shapes * known[:, None]
        by_bar, by_shape = np.vecdot(values, returns[:, None]), whitened(returns - linear @ values)
        forecast = self._forecast(signals.columns, signals.volatility, column_names(past, settings), settings)
        years = len(known) / bars_per_year(past.time, np.array([bars.stop - 1]), settings)[0]
        fees = np.vecdot(past.quoted_fee[bars] / signals.volatility, known) / known.sum(axis=1).clip(min=1)
        places = np.eye(len(self.sources))[signals.places]
        return {
            "moments": scores.Moments(0 * self.moments).after(signals.columns).sums,
            "level": np.array([np.nansum(forecast), np.nansum(forecast**2), np.count_nonzero(~np.isnan(forecast))]),
            "gradient": by_bar.sum(axis=0, dtype=float) @ places,
            "curvature": places.T @ _gram(values) @ places,
            "noise": np.square(by_bar, dtype=float).sum(axis=0) @ places,
            "products": _product_sums(shapes, by_shape),
            "span": np.array([len(known), years, np.square(returns, dtype=float).sum(), fees.sum()]),
        }

    def _decay_sums(self, sample: NDArray, raw: NDArray, *, places: NDArray) -> dict[str, NDArray]:
        """What a `sample` of the signals at `places`, and of the `raw` ones, adds to the sums."""
        spread = np.eye(len(self.sources))[places]
        changes = np.square(np.diff(sample, axis=0)).sum(axis=(0, 2), dtype=float)
        return {
            "lagged": _lag_sums(sample, LAGS) @ spread,
            "raw_lagged": _lag_sums(raw, scores.FILTER_LAGS),
            "changes": changes @ spread / max(sample[:, CONSTANT].sum() / len(sample), 1),
        }

    def _chunks(self, bars: slice, seen: Observations) -> Iterator[slice]:
        """With a filter each also goes through the bars before it, so it is no shorter than those."""
        least = scores.FILTER_BARS if (scores.kalman_filters(self.raw_lagged)[0] < 1).any() else 16
        size = max(CELLS // (seen.assets * seen.features.own.shape[-1]), least)
        return (slice(first, min(first + size, bars.stop)) for first in range(bars.start, bars.stop, size))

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


def column_names(seen: Observations, settings: Settings) -> dict[str, int]:
    """The user's columns that are signals, with their places among the features' own. The universe is none."""
    own = seen.features.names[len(seen.features.names) - seen.features.own.shape[-1] :]
    return {name: place for place, name in enumerate(own) if name.casefold() != (settings.universe or "").casefold()}


def _parted(raw: Any) -> NDArray:
    """By signal, given by raw one: the constant, and then each other's lasting part and its rest."""
    return np.repeat(raw, 2)[1:]


def _is_forecast(name: str, settings: Settings) -> bool:
    return name.casefold() == (settings.forecast or "").strip().casefold()


def _common_share(returns: Table, known: NDArray[np.bool_]) -> NDArray[np.float32]:
    """What to take off each asset, of its bar's sum, to leave `returns` uncorrelated if all pairs are alike.

    Taking out further factors would take out the premium of a column such as size, which is one of them.
    """
    counts, own = known.sum(axis=1, keepdims=True).clip(min=1), np.square(returns).sum()
    shared = (np.square(returns.sum(axis=1)).sum() - own) / max((counts * (counts - 1)).sum(), 1)
    correlation = np.clip(shared / (own / counts.sum() + 1e-12), 0, 0.95)
    return ((1 - (1 + counts * correlation / (1 - correlation)) ** -0.5) / counts * known).astype(np.float32)


def _gram(values: NDArray) -> NDArray[np.float64]:
    flat = values.transpose(1, 0, 2).reshape(values.shape[1], -1)
    return (flat @ flat.T).astype(float)


def _lag_sums(values: NDArray, lags: Iterable[int]) -> NDArray[np.float64]:
    def summed(later: NDArray) -> list[NDArray]:
        return [np.vecdot(later, other).sum(axis=0, dtype=float) for other in (values[: len(later)], later)]

    return np.stack([summed(values[lag:]) for lag in lags], axis=1)


def _product_sums(shapes: NDArray, residuals: Table) -> NDArray[np.float64]:
    """The gradient, the curvature and the noise of each product of two `shapes`."""
    if shapes.shape[-1] == 1:  # a matrix for each bar of one asset would be slow, and is its outer product
        weighted = shapes[..., 0] * residuals
        return np.array([weighted.T @ shapes[..., 0], _gram(shapes**2), (weighted**2).T @ shapes[..., 0] ** 2])
    by_bar = shapes * residuals[:, None] @ shapes.transpose(0, 2, 1)
    return np.array([by_bar.sum(axis=0, dtype=float), _gram(shapes**2), np.square(by_bar).sum(axis=0, dtype=float)])


def _held(orders: Table, holding: NDArray, close: Table) -> tuple[Table, Table]:
    """The positions and the trades of `orders`, roughly: each fills at its own close, and equity stands still."""
    rows = np.vstack([holding, orders])
    positions = np.take_along_axis(rows / close, latest(~np.isnan(rows)), axis=0) * close
    return positions[1:], abs(positions[1:] - positions[:-1] * close[1:] / close[:-1])
