"""The built-in members of the pool: agents that work from a `Span`, which they share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from compoundrl.books.history import History, Observations
from compoundrl.core import books
from compoundrl.portfolio.stage import within
from compoundrl.settings.study import Settings
from compoundrl.strategies.agent import Agent, Fit, State, Tensors, prefixed, restored
from compoundrl.strategies.lookback import Lookback, in_months, shares
from compoundrl.strategies.pool.forecaster import Forecaster
from compoundrl.strategies.pool.risk import Correlation
from compoundrl.strategies.pool.sharpe import posterior_sharpe

Seen = TypeVar("Seen", bound=Observations, covariant=True)
WEEK = 7 * 12 / 365.25
"""In months, as all times here are."""
REBALANCE_BARS, REBALANCE_FEES = 32, 10
"""Slow members and stakes are rebalanced weekly, or sooner: after so many bars, once prices move by so many fees."""
MEMORY = 15 * 12
"""The half-life of a bar's weight in a fit."""
LONG_PAST = 2_000_000
"""Bars. Beside so many, another year's change a fit too little to repay going through them all again."""
SMOOTHING = 3 * WEEK
"""The half-life with which a slow member follows its signals."""
USUAL_SHARPE, LEVERED_VOLATILITY = 0.5, 0.15
"""A slow member borrows up to a yearly volatility of max(USUAL_SHARPE / risk aversion, LEVERED_VOLATILITY)."""
LEAST_VOLATILITY = 0.04
"""An asset's yearly volatility counts as at least this. A peg shows none until it breaks."""
OUTLIER = 4.0
"""The standard deviations at which a return is cut in a slow member's record."""
MOST_LOST, WORST_BARS = 0.75, 8
"""The share of equity that a past bar may take if it comes again, and how many of each kind of worst bar are kept.
A bet that is sized by variance knows nothing of a rare crash, and a member's stake would outgrow its ruin on paper."""
CAUTION = 25_000
"""Full Kelly on an estimate overbets. So risk aversion = 1 + `gearing` × CAUTION / (bars + 1000)."""
RISK_NEUTRAL = 0.02
"""The aversion to risk under the simple objective. With none at all, equal assets would have no best mix."""
FEW_ASSETS = 10
"""Among fewer, ranks say too little to learn one law across them."""
CONVICTION = "conviction"
"""A member may learn a share by this name. It abstains for the rest, which then neither trades nor counts."""
AVERSION = "aversion"
"""A member may learn an aversion to risk of its own by this name. It sizes its bets by that, and is scored by it."""


@dataclass(frozen=True)
class Conditions:
    """The pace of the bars, the mean interest on one and the aversion to risk, as the last refit measured them."""

    period: float
    """From one rebalance date to the next, or less where bars are longer than that."""
    bar: float
    """The mean time from one bar to the next."""
    cash: float
    borrowing: float
    shorting: NDArray
    """By asset."""
    aversion: float
    """To risk, in sizing Kelly's bets and in scoring: 1 is log growth's, 2 half Kelly's, and nearly 0 a return's."""

    @classmethod
    def of(cls, past: History, clock: NDArray, settings: Settings) -> Self:
        """Those of `past`, whose bars are at the times `clock`."""
        bar = max(float(clock[-1] - clock[0]) / (len(clock) - 1), 1e-12)
        moved = float(past.returns[-1024:].std()) + 1e-12
        bars = max(REBALANCE_BARS, (REBALANCE_FEES * float(past.quoted_fee[-1].mean()) / moved) ** 2)
        # A power of two, so that the dates keep their times from one refit to the next.
        period = WEEK * min(1.0, 2.0 ** round(np.log2(bars * bar / WEEK)))
        year = slice(-max(round(12 / bar), 1), None)
        rates = past.cash[year].mean(), past.borrowing[year].mean(), past.shorting[year].mean(axis=0)
        caution = gearing(settings) * CAUTION / (len(past) + 1000)
        return cls(period, bar, *rates, 1 + caution if settings.objective == "compound" else RISK_NEUTRAL)

    @property
    def has_interest(self) -> bool:
        """Whether any position earns or pays interest."""
        return bool(self.cash or self.borrowing or self.shorting.any())


def gearing(settings: Settings) -> float:
    """How far the account counts as one that borrows: 0 up to a leverage limit of 1, rising to 1 at a limit of 2."""
    return min(max(settings.gross_limit - 1, 0.0), 1.0)


def _worst_bars(past: History, settings: Settings) -> NDArray:
    """For a long and for a short, in all assets and in one. None where nothing is borrowed, or risk does not count."""
    if not settings.may_borrow or settings.objective != "compound":
        return np.zeros((0, past.assets))
    returns = past.returns * past.live
    total = returns.sum(axis=1)
    kinds, count = (total, -total, returns.min(axis=1), -returns.max(axis=1)), min(WORST_BARS, len(past))
    return returns[np.unique([kind.argpartition(count - 1)[:count] for kind in kinds])]


def rebalance_bars(clock: NDArray, bars: slice, period: float, opening: bool) -> NDArray[np.intp]:
    """Those of `bars` that are the first of a `period`, and with `opening` the first of them all."""
    periods = np.floor(clock[max(bars.start - 1, 0) : bars.stop] / period + 1e-3)
    is_first = np.diff(periods, prepend=periods[0])[bars.start - bars.stop :] > 0
    is_first[0] |= opening
    return bars.start + np.flatnonzero(is_first)


@dataclass(frozen=True)
class Span(Generic[Seen]):
    """Consecutive `bars` of `seen`, with what the members share."""

    seen: Seen
    clock: NDArray[np.float64]
    """The time of every bar of `seen`."""
    bars: slice
    settings: Settings
    conditions: Conditions
    correlation: Correlation
    worst: NDArray
    """(bars, assets): the returns on the past's worst bars."""
    opening: bool = False
    """Whether the first bar is a rebalance date whatever its time, since nothing is held yet."""
    scoring: bool = True
    """Whether these bars count towards the members' records. Those that they have learned from do not."""

    @classmethod
    def to_learn(cls, past: History, clock: NDArray, settings: Settings) -> "Span[History]":
        """All of `past`, with the conditions and the correlation that it shows."""
        conditions, bars = Conditions.of(past, clock, settings), slice(0, len(past))
        correlation = Correlation.of(past, rebalance_bars(clock, bars, conditions.period, opening=True))
        return Span(past, clock, bars, settings, conditions, correlation, _worst_bars(past, settings), opening=True)

    @classmethod
    def to_trade(
        cls, stored: Tensors, seen: Observations, clock: NDArray, start: int, settings: Settings, opening: bool
    ) -> "Span[Observations]":
        """The bars of `seen` from `start` on, with the estimates that `tensors` has `stored`."""
        estimates = restored(Conditions, "conditions", stored), restored(Correlation, "correlation", stored)
        worst = stored.get("worst", np.zeros((0, seen.assets)))
        return cls(seen, clock, slice(start, len(seen)), settings, *estimates, worst, opening)  # type: ignore[arg-type]

    def tensors(self) -> dict[str, NDArray]:
        """The estimates, as a fit stores them."""
        estimates = prefixed("conditions", vars(self.conditions)) | prefixed("correlation", vars(self.correlation))
        return estimates | {"worst": self.worst}

    @property
    def lasts(self) -> int:
        """The bars for which a fit on this span is traded.

        That is a year, or until the past has grown by a quarter (early on, doubled). It is at least 4% of the past,
        which keeps the time that all refits take linear in the bars, and a quarter of a `LONG_PAST`.
        """
        bars, year = len(self) + 1, round(12 / self.conditions.bar)
        return max(min(year, max(bars // 4, min(bars, 256))), bars // (4 if bars > LONG_PAST else 25), 8)

    def __len__(self) -> int:
        return self.bars.stop - self.bars.start

    @property
    def live(self) -> NDArray[np.bool_]:
        """Which assets may be held at each bar."""
        return self.seen.live[self.bars]

    @property
    def gearing(self) -> float:
        """See `gearing`."""
        return gearing(self.settings)

    @property
    def least_volatility(self) -> float:
        """Of a bar."""
        return LEAST_VOLATILITY * np.sqrt(self.conditions.bar / 12)

    def volatility(self, half_life: float) -> NDArray[np.float64]:
        """Each asset's at each rebalance date, as a moving average over so many bars. 0 where the price is flat."""
        found = self.seen.features.volatility(self.rebalances, half_life)
        return np.maximum(found, self.least_volatility * (found > 0))

    @cached_property
    def rebalances(self) -> NDArray[np.intp]:
        """The bars of `seen` in this span that are the first of a period."""
        return rebalance_bars(self.clock, self.bars, self.conditions.period, self.opening)

    @cached_property
    def lookback(self) -> Lookback:
        """The past from each rebalance date. Volatility is a moving average with a half-life of about two months."""
        bars = np.clip(2 / self.conditions.bar, 20, 1000)
        return Lookback(self.seen, self.clock, self.rebalances, self.volatility(bars))

    @cached_property
    def equal(self) -> NDArray[np.float64]:
        """At each rebalance date, equal weights in the assets whose prices move."""
        return shares(1.0 * np.isfinite(self.lookback.volatility()))

    @cached_property
    def recency(self) -> NDArray[np.float64]:
        """Each bar's weight in a fit."""
        return 0.5 ** ((self.clock[self.bars.stop - 1] - self.clock[self.bars]) / MEMORY)

    @cached_property
    def forecaster(self: "Span[History]") -> Forecaster:
        """Fitted once for the members that use it."""
        return Forecaster.fit(self.seen, self.recency)

    def aversion_given(self: "Span[History]", chance: float) -> float:
        """For an effect that is real with this `chance`, and whose estimate is shrunk already.

        Caution is left for the doubt, and for the share of the account that the largest move would take at the limit.
        """
        spared = max(1 - self.settings.gross_limit * float(abs(self.seen.returns).max()), 0)
        return min(self.conditions.aversion, 1 + (self.conditions.aversion - 1) * (1 - chance * spared))

    def rate(self, half_life: float) -> float:
        """How far a moving average with this half-life moves at each rebalance date."""
        return 1 - 0.5 ** (max(self.conditions.period, self.conditions.bar) / half_life)

    def sized(self, weights: NDArray, state: State) -> NDArray:
        """The rebalance dates' `weights`, which are for a leverage of 1, at the size that their own record supports.

        That is Kelly's bet on the posterior Sharpe ratio. An account that may not short takes a premium
        for granted, and stays invested. Money is borrowed only once a premium is likelier than not, only up to a set
        volatility, and less of it while volatility is above its usual level.
        """
        settings, aversion, limit = self.settings, self.conditions.aversion, self.settings.gross_limit
        if not (settings.may_borrow and len(weights)):
            return within(weights * limit, settings.limits)
        recent, usual = (self.correlation.deviation(weights * risks) + 1e-12 for risks in self._recent_and_usual)
        chance, sharpe = posterior_sharpe(*self._record(weights, recent, state))
        yearly = recent * np.sqrt(12 / self.conditions.bar)
        kelly = (chance * sharpe)[:, None] / yearly / min(aversion, 1)
        cap = np.minimum(max(USUAL_SHARPE / aversion, LEVERED_VOLATILITY) / yearly, limit * usual / recent)
        borrowing = np.minimum((2 * chance[:, None] - 1) * kelly, cap)
        size = np.maximum(np.minimum(kelly, 1) if settings.short else 1, borrowing)
        return within(weights * np.minimum(size, limit), settings.limits)

    @cached_property
    def _recent_and_usual(self) -> tuple[NDArray, NDArray]:
        return self.volatility(np.clip(1 / self.conditions.bar, 20, 1000)), self.volatility(1000)

    def _record(self, weights: NDArray, risk: NDArray, state: State) -> tuple[NDArray, NDArray]:
        """At each rebalance date: the t-statistic of what such weights have earned over cash and costs, and the years.

        A return counts in units of the `risk` that was forecast for it, as it would at a constant volatility.
        """
        seen, rates, sums = self.seen, self.conditions, np.zeros((len(weights), 3))
        if self.scoring:
            last = min(self.clock.searchsorted(state["dated"]), self.bars.start) if "dated" in state else None
            dates = np.r_[self.rebalances[0] if last is None else last, self.rebalances]
            held = np.vstack([state.get("unsized", 0 * weights[0]), weights[:-1]])
            bars, carry = np.diff(dates), np.cumsum(seen.carry[dates[0] : dates[-1] + 1], axis=0)[dates - dates[0]]
            moves = seen.close[dates[1:]] / seen.close[dates[:-1]] - 1 + np.diff(carry, axis=0)
            interest = books.interest(held, rates.cash, rates.borrowing, shorting=rates.shorting)[:, 0] - rates.cash
            earned = (
                np.vecdot(held, moves) + bars * interest - np.vecdot(abs(weights - held), seen.quoted_fee[dates[1:]])
            )
            bound = OUTLIER * np.sqrt(bars)
            scores = np.clip(earned / np.r_[state.get("risk", 1.0), risk[:-1, 0]], -bound, bound)
            sums = np.column_stack([scores, scores**2, bars * rates.bar / 12])
            state |= {"dated": np.array(self.clock[dates[-1]]), "unsized": weights[-1], "risk": risk[-1]}
        sums = np.cumsum(np.vstack([state.get("record", np.zeros(3)), sums]), axis=0)[1:]
        state["record"] = sums[-1]
        total, squares, years = sums.T
        # Returns that were calmer than their forecast, as a peg's are beside the floor, prove no more for that.
        return total / np.sqrt(np.maximum(squares, years * 12 / rates.bar) + 1e-9), years

    def held(self, weights: NDArray, state: State) -> NDArray:
        """The rebalance dates' `weights` at every bar. Before the first, those that `state` kept are held."""
        rows = np.vstack([state.get("weights", np.zeros(self.seen.assets)), weights])
        state["weights"] = rows[-1]
        return rows[self.rebalances.searchsorted(np.arange(self.bars.start, self.bars.stop), "right")]

    def since(self, bar: int) -> Self:
        """The same without the bars before `bar`."""
        return replace(self, bars=slice(bar, self.bars.stop), opening=False)


@dataclass(frozen=True)
class Member(ABC):
    """An agent that is all in its `learn` and its `positions`."""

    shared: Span | None = field(default=None, kw_only=True)
    """The span of the next call, where a pool has made one for all of its members. Else it makes its own."""

    is_slow: ClassVar[bool] = False
    """Whether it changes its position only on rebalance dates."""

    @abstractmethod
    def learn(self, past: Span[History], earlier: Tensors) -> Tensors:
        """What it learns from `past`. It may start from what it learned at the refit before, which is `earlier`."""

    @abstractmethod
    def positions(self, learned: Tensors, span: Span, state: State) -> NDArray:
        """(bars, assets). `state` is as the span before left it, or empty; change it in place."""

    def fit(self, past: History, settings: Settings, seed: int) -> Fit:
        """See `Agent`."""
        return self.refit(None, past, settings)

    def refit(self, earlier: Fit | None, past: History, settings: Settings) -> Fit:
        """See `Agent`. The estimates of a shared span are the pool's to store."""
        span = self.shared or Span.to_learn(past, in_months(past.time, settings), settings)
        if earlier and self.shared and len(span) < earlier.tensors.get("waits_for", 0):
            return replace(earlier, lasts=span.lasts)
        learned = dict(self.learn(span, earlier.tensors if earlier else {}))
        if (doubt := 0.5 - learned.get(CONVICTION, 1)) > 0:
            # Evidence grows as the root of the bars, and a search of many assets is most of a study's time.
            learned["waits_for"] = np.array(len(span) * (1 + doubt * max(1 - FEW_ASSETS / past.assets, 0)))
        return Fit(type(self).__name__, learned if self.shared else learned | span.tensors(), lasts=span.lasts)

    def decide(
        self, fit: Fit, seen: Observations, start: int, holding: NDArray, settings: Settings, state: State
    ) -> NDArray:
        """See `Agent`."""
        span = self.shared or Span.to_trade(
            fit.tensors, seen, in_months(seen.time, settings), start, settings, opening=not state
        )
        positions = self.positions(fit.tensors, span, state)
        if not len(span.worst):
            return positions
        return positions / np.maximum((positions @ -span.worst.T).max(axis=1, keepdims=True) / MOST_LOST, 1)


def sharing(agent: Agent, span: Span | None) -> Agent:
    """`agent` with a pool's `span`, if it has a use for one."""
    return replace(agent, shared=span) if isinstance(agent, Member) else agent
