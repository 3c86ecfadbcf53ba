"""Judging positions from anywhere: the books and the baselines that they meet, and what comes of that."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from compoundrl.books.backtest import Backtest, backtest
from compoundrl.books.calendars import in_universe, is_current
from compoundrl.books.costs import Paid
from compoundrl.books.history import History
from compoundrl.books.venue import Venue
from compoundrl.core.account import Account
from compoundrl.core.kelly import kelly_weights
from compoundrl.core.notes import FIRST, note_of, ranked
from compoundrl.data.features import WARM_UP
from compoundrl.data.folds import LEAST_BARS
from compoundrl.data.prices import Prices
from compoundrl.portfolio.schedule import on_schedule
from compoundrl.settings.study import Settings
from compoundrl.storage.encoding import strict
from compoundrl.strategies.constant import constant_kelly
from compoundrl.studies.baselines import Benchmark, average_mix, buy_and_hold, reinvesting, uniform, with_changes
from compoundrl.studies.market import Market
from compoundrl.studies.policy import Policy
from compoundrl.studies.stress import STRESS_TESTS, Outcome, StrategyRun
from compoundrl.studies.verdict import (
    PLAIN,
    Sample,
    Sums,
    Verdict,
    block_growth,
    block_returns,
    deciding,
)

DEEPEST_FALL = 0.75
"""Nobody would hold a constant position through a deeper drawdown than this, unless buy-and-hold had it too."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Judgement:
    """A run, the runs that it is measured by, and the verdict. Every run starts at bar `first_bar`."""

    prices: Prices
    settings: Settings
    folds: list[range]
    """The bars of each fold. The constant baseline is estimated anew for each."""
    positions: NDArray[np.float64]
    """(judged bars, assets), NaN for no order."""
    strategy: Backtest
    stressed: dict[str, Outcome]
    """The strategy under each of `STRESS_TESTS` that changes it."""
    doubts: list[str]
    """What flatters the strategy's figures, as sentences."""
    shortfalls: list[str]
    """What kept its positions below their targets."""
    baselines: dict[str, Backtest]
    """cash, buy_and_hold and constant; for several assets, uniform too; and any benchmark."""
    ceiling: Backtest | None
    """For several assets, the best rebalanced portfolio in hindsight, which nobody could have known."""
    verdict: Verdict
    learned: bool
    """Whether the positions come from fits on earlier bars, and so are known to be out of sample."""

    @property
    def first_bar(self) -> int:
        """The first bar that is judged."""
        return self.folds[0].start

    @property
    def delayed(self) -> Outcome:
        """The strategy with every fill one bar later."""
        return self.stressed["delayed"]

    @cached_property
    def paid(self) -> Paid:
        """What the strategy paid."""
        return Paid.of(self.strategy)

    @property
    def held_back(self) -> list[str]:
        """Those of the `shortfalls` that are large enough to stand beside the verdict."""
        return [note for note in self.shortfalls if note_of(note).stake == FIRST]

    @cached_property
    def notes(self) -> list[str]:
        """All that a reader must know, with what matters most first."""
        return ranked([*self.shortfalls, *self.doubts, *self.strategy.notes()])

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The judgement as JSON."""
        return strict(self._record())

    def _record(self) -> dict[str, Any]:
        evidence = asdict(self.verdict)
        return {
            "verdict": evidence.pop("name"),
            "sentence": evidence.pop("sentence"),
            "held_back": self.held_back,
            "p_value": evidence.pop("p_value"),
            "strategy": self.strategy.metrics,
            "baselines": {name: run.metrics for name, run in self.baselines.items()},
            **{key: self.stressed[key].metrics if key in self.stressed else None for key in STRESS_TESTS},
            "hindsight_ceiling": self.ceiling and self.ceiling.metrics,
            "evidence": evidence,
            "costs": asdict(self.paid),
            "optimistic": self.settings.fill == "same-close",
            "notes": self.notes,
        }


@dataclass(frozen=True, eq=False)
class Evaluator:
    """What strategies on the same prices, settings and folds share. Each part is made when it is first needed."""

    prices: Prices
    settings: Settings
    folds: list[range]
    history: History
    benchmark: Benchmark | None = None
    estimated: Sequence[list[float]] = ()
    """The `constants`, where fitting has found them already."""

    @classmethod
    def of(cls, market: Market, settings: Settings, history: History, policies: Sequence[Policy]) -> Self:
        """For a strategy with the `policies` of its folds. A rule has none."""
        return cls(market.prices, settings, market.folds, history, market.benchmark, [one.constant for one in policies])

    @cached_property
    def venue(self) -> Venue:
        """Where the orders fill."""
        return Venue.of(self.prices, self.settings)

    @cached_property
    def past(self) -> History:
        """All that the bars show."""
        return self.history.past(len(self.prices))

    @cached_property
    def constants(self) -> list[list[float]]:
        """The constant baseline's weights in each fold."""
        return list(self.estimated) or [self._constant(bars).tolist() for bars in self.folds]

    @cached_property
    def baselines(self) -> dict[str, Backtest]:
        """The runs to measure a strategy by."""
        first, live = self.folds[0].start, self._live
        bought = reinvesting(buy_and_hold(live, first), self.venue, first, bool(self.settings.rebalance))
        bought = with_changes(bought, self._members[first:], live[first:], self.history.close[first:])
        held = {"cash": np.zeros(live[first:].shape), "buy_and_hold": bought}
        if self.history.assets > 1:
            held["uniform"] = uniform(live, first)
        held["constant"] = self._constant_positions

        def run(name: str) -> Backtest:
            return self.run(on_schedule(held[name], self.prices.time, first, self.settings))

        runs = {name: run(name) for name in held}
        while runs["constant"].metrics["max_drawdown"] > max(
            DEEPEST_FALL, runs["buy_and_hold"].metrics["max_drawdown"] + 0.01
        ):
            held["constant"] = held["constant"] / 2
            runs["constant"] = run("constant")
        return runs | ({"benchmark": self.benchmark.run(self.settings, first)} if self.benchmark else {})

    @cached_property
    def baseline_sums(self) -> dict[str, dict[str, Sums]]:
        """As in every `sample`. Each stress test's are added when a run first meets it."""
        return {PLAIN: {name: block_returns(self.baselines[name].account) for name in deciding(self.baselines)}}

    def run(self, positions: NDArray) -> Backtest:
        """The books of `positions`, which has a row for each bar of the folds and an order in the first."""
        return backtest(self.prices, positions, self.settings, self.venue, skip=True)

    def sample(self, tried: StrategyRun, stressed: Mapping[str, Account] = {}) -> Sample:
        """What the test sees of a run. Its average mix is one more run, and so comes only with the `stressed` ones."""
        shared = {key: STRESS_TESTS[key].rerun for key in stressed if STRESS_TESTS[key].on_baselines}
        for key in shared.keys() - self.baseline_sums.keys():
            runs = {name: self.baselines[name] for name in deciding(self.baselines)}
            self.baseline_sums[key] = {
                name: block_returns((shared[key](run) or run).account) for name, run in runs.items()
            }
        accounts = {PLAIN: tried.run.account, **stressed}
        sample = Sample(
            growth=block_growth(tried.run.account),
            own={key: block_returns(account) for key, account in accounts.items()},
            baselines=self.baseline_sums,
            average_mix={},
            short=bool((tried.run.targets < 0).any()),
            ruined=[key for key, account in accounts.items() if account.ruined],
            bias=tried.bias,
        )
        if self.benchmark or not stressed:
            return sample
        mix = self.run(average_mix(tried.run, self._live[tried.run.first_bar :]))
        sums = {key: block_returns((rerun(mix) or mix).account) for key, rerun in shared.items()}
        return replace(sample, average_mix={PLAIN: block_returns(mix.account)} | sums)

    def judge(self, tried: StrategyRun) -> Judgement:
        """All that there is to say of a run."""
        strategy = tried.run
        positions, ceiling = strategy.orders, None
        if self.history.assets > 1:
            rates = (column[self.folds[0].start :].mean(axis=0).squeeze() for column in self.history.interest)
            best = kelly_weights(strategy.price_returns, None, self.settings.limits, *rates)
            ceiling = self.run(np.broadcast_to(best, positions.shape))
        learned = bool(self.estimated)
        settled = learned and np.allclose(strategy.targets, self._constant_positions * self.settings.kelly_fraction)
        runs = tried.stressed(self.sample(tried).may_pass())
        stressed = {key: Outcome(run.account.without_assets(), run.metrics) for key, run in runs}
        accounts = {key: one.account for key, one in stressed.items()}
        return Judgement(
            prices=self.prices,
            settings=self.settings,
            folds=self.folds,
            positions=positions,
            strategy=strategy,
            stressed=stressed,
            doubts=tried.doubts(),
            shortfalls=tried.shortfalls(),
            baselines=self.baselines,
            ceiling=ceiling,
            verdict=Verdict.of(
                self.sample(tried, accounts), strategy, accounts["delayed"], self.baselines, learned, settled
            ),
            learned=learned,
        )

    @cached_property
    def _members(self) -> NDArray[np.bool_]:
        return in_universe(self.prices, self.settings.universe)

    @cached_property
    def _live(self) -> NDArray[np.bool_]:
        """A baseline has no features to warm up, so it can start as early as any positions do."""
        return is_current(self.prices) & self._members if self.folds[0].start <= WARM_UP else self.history.live

    @property
    def _constant_positions(self) -> NDArray:
        return np.repeat(self.constants, [len(bars) for bars in self.folds], axis=0) * self._live[self.folds[0].start :]

    def _constant(self, bars: range) -> NDArray:
        """A fold with next to no past takes its own bars, with hindsight."""
        least = LEAST_BARS // 2
        if len(self.prices) < least:
            return uniform(self._live, bars.start)[0]
        known = bars.start if bars.start >= least else max(bars.stop, least)
        return constant_kelly(self.history.past(known), self.settings)


def limits_of(positions: NDArray) -> dict[str, Any]:
    """The settings under which given `positions` are allowed, so that the constant baseline may do as much."""
    gross = float(np.nansum(abs(positions), axis=1).max())
    return {"short": bool((positions < 0).any()), "max_leverage": min(gross, 100.0) if gross > 1 + 1e-9 else 1.0}
