"""Candidates tried on a market, each boiled down to the few kilobytes that ranking and correcting need."""

import json
from base64 import b64decode, b64encode
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from compoundrl.books.backtest import backtest
from compoundrl.books.calendars import standing
from compoundrl.books.history import History
from compoundrl.core.errors import InputError
from compoundrl.core.metrics import Metrics
from compoundrl.core.notes import Note, note_of, ranked
from compoundrl.stats.selection import moments
from compoundrl.studies.candidates import Candidate
from compoundrl.studies.executor import Executor, Kind, Shared, Task
from compoundrl.studies.fitting import fit_all
from compoundrl.studies.hindsight import bias_of
from compoundrl.studies.judgement import Evaluator
from compoundrl.studies.market import Market, digest
from compoundrl.studies.policy import Policy
from compoundrl.studies.stress import StrategyRun
from compoundrl.studies.study import strategy_run
from compoundrl.studies.user_code import LookAheadError
from compoundrl.studies.verdict import Sample, Sums

Work: TypeAlias = tuple[Market, "Batch"]
ARRAY = "float64"
WORTH_KEEPING = 1.0
"""The seconds of work from which outcomes are kept for resuming."""


@dataclass(frozen=True)
class Trial:
    """One candidate's run."""

    metrics: Metrics
    sample: Sample
    growth_so_far: list[float]
    """The log growth that was known as each fold after the first began."""
    moments: tuple[float, float, float] | None
    """Of the returns over cash: the Sharpe ratio a bar, skew and kurtosis."""
    models: list[str]
    notes: list[str]


@dataclass(frozen=True)
class Outcome:
    """The trials of a batch, and the baselines that they share."""

    trials: list[Trial] = field(default_factory=list)
    baselines: dict[str, Metrics] = field(default_factory=dict)
    baseline_sums: dict[str, dict[str, Sums]] = field(default_factory=dict)
    """Those of every trial's sample."""
    errors: dict[str, str] = field(default_factory=dict)
    """Why each candidate that has no trial has none, by its name."""

    def to_json(self) -> bytes:
        """For a run that resumes."""
        return json.dumps(self, default=_to_json).encode()

    @classmethod
    def from_json(cls, text: bytes) -> Self:
        """What `to_json` wrote."""
        found = json.loads(text, object_hook=lambda one: np.frombuffer(b64decode(one[ARRAY])) if ARRAY in one else one)
        for trial in found["trials"]:
            trial["sample"] = Sample(**trial["sample"], baselines=found["baseline_sums"])
            trial["notes"] = [Note(**note) for note in trial["notes"]]
        return cls(**found | {"trials": [Trial(**trial) for trial in found["trials"]]})


def _to_json(value: Any) -> Any:
    """Writing each float as text would take longer than the trial did."""
    if isinstance(value, Trial):
        return vars(value) | {"notes": [{"text": note, **vars(note_of(note))} for note in value.notes]}
    if isinstance(value, Sample):
        return {name: part for name, part in vars(value).items() if name != "baselines"}
    return {ARRAY: b64encode(value.tobytes()).decode()} if isinstance(value, np.ndarray) else vars(value)


@dataclass(frozen=True, eq=False)
class Batch:
    """Candidates with the same settings, which share an evaluator. One that learns is alone."""

    candidates: list[Candidate]
    thorough: bool
    """Whether each is stress tested and gets its notes. Else only those that could be an edge do."""
    policies: list[Policy] = field(default_factory=list)
    """Of the one that learns, if it is fitted already: one a fold, and then the final one."""

    @property
    def learns(self) -> bool:
        """Whether it needs fitting."""
        return self.candidates[0].strategy.learns

    def outcome(self, market: Market) -> Outcome:
        """The trials. What is wrong with one candidate stops no other."""
        try:
            evaluator, policies = self.prepared(market)
            baselines = {name: run.metrics for name, run in evaluator.baselines.items()}
        except InputError as error:
            return Outcome(errors={one.name: str(error) for one in self.candidates})
        trials, errors = [], {}
        for one in self.candidates:
            try:
                trials.append(self._trial(one, evaluator, policies))
            except LookAheadError:  # the check samples, so other variants of this code may have slipped through it
                raise
            except InputError as error:
                errors[one.name] = str(error)
        return Outcome(trials, baselines, evaluator.baseline_sums, errors)

    def prepared(self, market: Market) -> tuple[Evaluator, list[Policy]]:
        """The evaluator; and for one that learns, its policies."""
        strategy, policies = self.candidates[0].strategy, self.policies
        settings = strategy.settings
        if not strategy.learns:
            history = History.of(market.prices, settings, wanted=())
        elif policies:
            history = History.of(market.prices, settings, settings.columns)
        else:
            [(history, policies)] = fit_all(Executor(workers=1, resumes=False), market, [strategy])
        return Evaluator.of(market, settings, history, policies[:-1]), policies

    def _trial(self, candidate: Candidate, evaluator: Evaluator, policies: Sequence[Policy]) -> Trial:
        tried, policies = run_of(candidate, evaluator, policies)
        run = tried.run
        sample, notes = evaluator.sample(tried), list(policies[-1].fit.findings) if policies else []
        if (may_pass := sample.may_pass()) or self.thorough:
            stressed = {key: one.account.without_assets() for key, one in tried.stressed(may_pass)}
            sample = evaluator.sample(tried, stressed)
            notes += [*tried.shortfalls(), *tried.doubts(), *run.notes()]
        cash, models = evaluator.baselines["cash"], [policy.fit.model for policy in policies]
        # A decision's outcome shows two bars later.
        known = [max(bars.start - run.first_bar - 3, 0) for bars in evaluator.folds[1:]]
        return Trial(
            metrics=run.metrics,
            sample=sample,
            growth_so_far=run.account.log_equity[known].tolist(),
            moments=None if run.account.ruined else moments(run.account.factors - cash.account.factors),
            models=models[:-1] or models * len(evaluator.folds),
            notes=ranked(notes),
        )


def run_of(
    candidate: Candidate, evaluator: Evaluator, policies: Sequence[Policy]
) -> tuple[StrategyRun, Sequence[Policy]]:
    """The books of `candidate`, and its policies, the final one last. Only one that learns is given them."""
    strategy, first = candidate.strategy, evaluator.folds[0].start
    if candidate.positions is not None:
        orders = taken_up(candidate.positions.positions, first)
        run = backtest(evaluator.prices, orders, evaluator.settings, evaluator.venue)
        return StrategyRun(run, bias_of(run, candidate.positions.in_sample)), []
    if not policies:
        fit = strategy.agent.fit(evaluator.past, strategy.settings, strategy.settings.seed)
        policies = [Policy(fit, strategy.settings.kelly_fraction, [])]
    return strategy_run(strategy, evaluator, policies[:-1] or policies), policies


def taken_up(orders: NDArray, row: int) -> NDArray:
    """`orders` from `row` on, for an account that joins there and so places each asset's latest."""
    return np.vstack([standing(orders[: row + 1])[-1], orders[row + 1 :]])


def outcomes(executor: Executor, work: Sequence[Work], progress: Callable[[float], None] | None) -> list[Outcome]:
    """One for each batch on its market."""
    shared = {market: Shared(partial(copy, market)) for market, _ in work}
    tasks = [
        Task(batch.outcome, shared[market], _key(market, batch), is_local=bool(batch.policies))
        for market, batch in work
    ]
    kind = Kind("trials", Outcome.to_json, Outcome.from_json, needs_processes=True, keep_after=WORTH_KEEPING)
    found = executor.map(tasks, kind, progress)
    return [found[task] for task in tasks]


def _key(market: Market, batch: Batch) -> object:
    """None where the outcome rests on more than can be hashed, or where fits are kept already."""
    strategies = [one.strategy for one in batch.candidates]
    if batch.policies or not all(one.is_built_in or (one.code and one.code.source) for one in strategies):
        return None
    benchmark = market.benchmark and digest(market.benchmark.prices)
    terms = market.data_hash, market.prices.trusted, market.symbol, market.folds, benchmark, strategies[0].settings
    tried = [(one.settings.agent, one.code, one.own_options) for one in strategies]
    return terms, batch.thorough, tried, [one.name for one in batch.candidates]
