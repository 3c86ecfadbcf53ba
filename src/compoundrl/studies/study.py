"""The walk-forward study: learn from each fold's past, trade the fold, and judge the whole."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.books.backtest import Backtest
from compoundrl.books.history import History
from compoundrl.books.rates import default_costs
from compoundrl.data.features import Columns, Features
from compoundrl.data.prices import Prices, Table, stamp
from compoundrl.portfolio.schedule import check_times
from compoundrl.strategies.agent import Breakdown, State
from compoundrl.strategies.function import FunctionRule
from compoundrl.studies.baselines import Benchmark
from compoundrl.studies.executor import Executor, one_blas_thread, versions
from compoundrl.studies.fitting import fit_all
from compoundrl.studies.held_back import by_limits
from compoundrl.studies.hindsight import bias_of, later, period, positions_later, weights_later
from compoundrl.studies.judgement import Evaluator, Judgement
from compoundrl.studies.market import Market
from compoundrl.studies.policy import Policy, walk
from compoundrl.studies.strategy import Strategy
from compoundrl.studies.stress import StrategyRun
from compoundrl.studies.user_code import Code

MOST_TIMES, MOST_REASONS = 200, 10
"""At which a summary gives the members' stakes."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Study(Judgement):
    """A finished walk-forward study."""

    data_hash: str
    options: dict[str, Any]
    """Those of `settings` and the agent's own."""
    code: Code | None
    """Of a user's agent."""
    history: History
    """Of every bar, in and out of sample."""
    policies: list[Policy]
    """What traded in each fold."""
    final: Policy
    """The same procedure on all of the bars: what `signal` trades."""
    breakdown: Breakdown | None
    """Of the final policy's last decision, if the agent is a pool."""
    seed_growth: list[list[float]] = field(default_factory=list)
    """By seed and fold, the log growth of one seed trading alone. Empty if no fold depends on a seed."""
    device: str = "cpu"

    @classmethod
    def of(
        cls, judged: Judgement, strategy: Strategy, market: Market, history: History, policies: Sequence[Policy]
    ) -> Self:
        """The study of `strategy`, whose `policies` are one a fold and then the final one."""
        *traded, final = policies
        return cls(
            **vars(judged),
            data_hash=market.data_hash,
            options=strategy.options,
            code=strategy.code,
            history=history,
            policies=traded,
            final=final,
            breakdown=final.explain(strategy.agent, history.observed(len(history)), strategy.settings, State()),
        )

    def _record(self) -> dict[str, Any]:
        time = self.prices.time
        growth = {
            name: growth_by_fold(run, self.folds) for name, run in {"strategy": self.strategy, **self.baselines}.items()
        }
        folds = [
            {
                "first_time": stamp(time[bars.start]),
                "last_time": stamp(time[bars.stop - 1]),
                "bars": len(bars),
                **_described(policy),
                "log_growth": {name: values[index] for name, values in growth.items()},
                "seed_log_growth": [values[index] for values in self.seed_growth],
            }
            for index, (bars, policy) in enumerate(zip(self.folds, self.policies, strict=True))
        ]
        return super()._record() | {
            "models": [policy.fit.model for policy in self.policies],
            "folds": folds,
            "policy": _described(self.final),
            "members": members_record(self.breakdown),
            "stakes": _stakes_record(self.breakdown, time),
            **signals_record(self.breakdown, self.strategy.account.positions[-1], self.prices.symbols),
            "data": data_record(self, self.data_hash, self.history.features),
            "settings": self.options | default_costs(self.settings),
            "default_costs": list(default_costs(self.settings)),
            "code": self.code and asdict(self.code),
            "versions": versions(),
            "device": self.device,
        }


def members_record(breakdown: Breakdown | None) -> dict[str, dict[str, Any]] | None:
    """Each member's stake, its share of the last decision's gross position, and its log growth a year on paper."""
    if breakdown is None:
        return None
    gross = abs(breakdown.positions).sum(axis=1)
    rows = zip(
        breakdown.members.items(), breakdown.stakes[-1], gross / (gross.sum() or 1), breakdown.growth, strict=True
    )
    return {
        name: {"does": does, "stake": stake, "share": share, "growth": growth}
        for (name, does), stake, share, growth in rows
    }


def signals_record(breakdown: Breakdown | None, position: NDArray, symbols: Sequence[str]) -> dict[str, Any]:
    """`signals`, each column's record; and `reasons`, what speaks for each of the largest parts of `position`."""
    if breakdown is None or not breakdown.signals:
        return {"signals": None, "reasons": None}
    signals, members = breakdown.signals, breakdown.positions.sum(axis=0)
    largest = [asset for asset in np.argsort(-abs(position), kind="stable")[:MOST_REASONS] if position[asset]]
    return {
        "signals": {
            name: {key: value for key, value in vars(one).items() if key != "expected"} for name, one in signals.items()
        },
        "reasons": {
            symbols[asset]: {
                "position": position[asset],
                "members": members[asset],
                "expected_bps": {name: 1e4 * one.expected[asset] for name, one in signals.items()},
            }
            for asset in largest
        },
    }


def _stakes_record(breakdown: Breakdown | None, time: pd.Index) -> dict[str, list] | None:
    """Each member's stake at evenly spread reviews, the last bar among them."""
    if breakdown is None:
        return None
    rows = np.unique(np.linspace(0, len(breakdown.bars) - 1, MOST_TIMES).round().astype(int))
    stakes = dict(zip(breakdown.members, breakdown.stakes[rows].T.round(4).tolist(), strict=True))
    return {"time": [stamp(one) for one in time[breakdown.bars[rows]]], **stakes}


def data_record(judged: Judgement, data_hash: str, features: Features) -> dict[str, Any]:
    """What a summary says of the prices."""
    prices = judged.prices
    return {
        "rows": len(prices),
        "first_time": stamp(prices.time[0]),
        "last_time": stamp(prices.time[-1]),
        "symbols": prices.symbols,
        "bar_seconds": prices.bar_seconds,
        "bars_per_year": judged.strategy.bars_per_year,
        "features": features.names,
        "hash": data_hash,
    }


def growth_by_fold(run: Backtest, folds: list[range]) -> list[float]:
    """The log growth that each fold's decisions earned in `run`."""
    log_returns = run.account.log_returns
    return [float(log_returns[bars.start - run.first_bar : bars.stop - run.first_bar].sum()) for bars in folds]


def _described(policy: Policy) -> dict[str, Any]:
    fit = policy.fit
    return {
        "model": fit.model,
        "scale": policy.scale,
        "constant": policy.constant,
        "findings": fit.findings,
        "details": fit.details,
        "refit_after_bars": policy.lasts,
    }


def run_study(
    prices: Prices,
    strategy: Strategy,
    benchmark: Benchmark | None = None,
    executor: Executor | None = None,
    progress: Callable[[float], None] | None = None,
) -> Study:
    """Fit and judge. The `executor` keeps the fits until the caller has it forget them."""
    check_times(prices, strategy.settings)
    market, executor = Market(prices, strategy.folds(prices), benchmark), executor or Executor(resumes=False)
    with one_blas_thread():
        [(history, [*policies, final])] = fit_all(executor, market, [strategy], progress)
        evaluator = Evaluator.of(market, strategy.settings, history, policies)
        with ThreadPoolExecutor(executor.cores) as threads:
            seeds = range(max((one.fit.seeds for one in policies), default=0))
            seed_growth = list(threads.map(partial(_growth_alone, strategy, evaluator, policies), seeds))
        judged = evaluator.judge(strategy_run(strategy, evaluator, policies or [final]))
        traded = policies or [replace(final, constant=constant) for constant in evaluator.constants]
        study = Study.of(judged, strategy, market, history, [*traded, final])
    return replace(study, seed_growth=seed_growth, device="cluster" if executor.cluster else final.device)


def _growth_alone(strategy: Strategy, evaluator: Evaluator, policies: Sequence[Policy], seed: int) -> list[float]:
    alone = [replace(policy, fit=policy.fit.alone(seed)) for policy in policies]
    orders, _ = walk(strategy.agent, strategy.settings, evaluator.history, evaluator.folds, alone)
    return growth_by_fold(evaluator.run(orders), evaluator.folds)


def strategy_run(strategy: Strategy, evaluator: Evaluator, policies: Sequence[Policy]) -> StrategyRun:
    """The run of `strategy` with the `policies` of its folds."""
    orders, wanted = walk(strategy.agent, strategy.settings, evaluator.history, evaluator.folds, policies)
    run = evaluator.run(orders)
    return StrategyRun(
        run,
        "" if strategy.is_built_in else bias_of(run),  # the user's code can bring along data that nothing checked
        lambda: _with_late_inputs(strategy, evaluator, policies, run, wanted),
        lambda: by_limits(run, wanted, evaluator.history, strategy.settings),
    )


def _with_late_inputs(
    strategy: Strategy, evaluator: Evaluator, policies: Sequence[Policy], run: Backtest, wanted: Table
) -> Backtest | None:
    """The same policies' run if each slow input came one of its own periods later. None if there is none."""
    history, prices = evaluator.history, evaluator.prices
    if prices.trusts("leak"):
        return None
    if isinstance(strategy.given, FunctionRule):
        if (weights := weights_later(strategy.given.weights, prices)) is None:
            return None
        strategy = replace(strategy, given=FunctionRule(lambda frame: weights[: len(frame)]))
    elif not strategy.is_built_in and (late := positions_later(run, wanted)):
        return late
    else:
        own = history.features.own
        columns = {} if strategy.is_built_in else prices.columns  # which the user's agent can reach too
        periods = [period(prices, own.column(place)) for place in range(own.shape[-1])]
        if not any(periods) and not any(period(prices, table) for table in columns.values()):
            return None
        late_own = Columns.of([*map(later, own.tables, periods)], *prices.close.shape)
        prices = replace(prices, columns={name: later(table, period(prices, table)) for name, table in columns.items()})
        history = replace(history, prices=prices, features=replace(history.features, own=late_own))
    return evaluator.run(walk(strategy.agent, strategy.settings, history, evaluator.folds, policies)[0])
