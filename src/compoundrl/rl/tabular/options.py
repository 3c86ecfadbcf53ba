"""The options of the tabular learners, and the first state of a run that they give."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Self

import jax
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from compoundrl.core.compounding import check_bet_and_discount
from compoundrl.core.errors import InputError, require
from compoundrl.core.objective import Objective
from compoundrl.core.updates import ProfitSharing, QLearning, RLearning, Rule, Sarsa, Step, WorstCase, check_rule
from compoundrl.markets.mdp import check_objective, check_size
from compoundrl.rl.tabular.safety import aversion_of
from compoundrl.rl.tabular.step import FRACTIONS, INDEX, LONGEST_TRACE, Plan, TableState, Traces
from compoundrl.settings.fields import sort_keywords
from compoundrl.settings.study import Settings

SCHEDULE_PARTS = 1000
"""A schedule for ε is read at this many evenly spaced steps."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """How a tabular learner learns."""

    rule: Rule = field(default_factory=QLearning)
    """The update rule, from `compoundrl.core.updates` or one's own."""
    objective: Objective = "compound"
    """`compound` learns from log(1 + f·R), `simple` from f·R."""
    bet_fraction: float = 1.0
    """The paper's f."""
    learn_fraction: bool = False
    """Learn f for each state and action, starting from `bet_fraction`."""
    drawdown_limit: float | None = None
    """Take only actions under which wealth seldom falls this fraction below its start."""
    drawdown_probability: float = Settings.drawdown_probability
    """The chance that is allowed for that."""
    discount: float = 0.9
    """The paper's γ."""
    epsilon: float | Sequence[float] | Callable[[int], float] = 0.1
    """The chance of a random action: a number, several to pass through evenly, or a function of the step."""
    temperature: float | None = None
    """Choose by softmax at this temperature, and not ε-greedily."""
    step_size: float | None = None
    """The paper's α. Default: 1 / (1 + max(1 − γ, 1 / horizon, 0.01)·n) at the n-th visit, which meets Theorem 1."""
    step_decay: float = 0.0
    """With a `step_size`, the n-th visit's step is step_size / (1 + step_decay·n)."""
    initial: ArrayLike | None = None
    """The value or the table before learning. Default: 0, and for `WorstCase` the most that a policy could earn."""
    steps: int = 100_000
    """Steps of each run. If they are not given, there are more where the tables would overstate their policies."""
    runs: int = 1
    """Independent runs. After the same steps, a run's result does not depend on how many others there are."""
    snapshots: int | Sequence[int] = 1
    """How many evenly spaced copies of the tables to keep for learning curves, or after which steps."""
    validate: bool = True
    """Hold each table against what its greedy policy earns."""
    seed: int = 0

    @classmethod
    def of(cls, given: dict[str, Any]) -> Self:
        """From keywords, naming any that is unknown."""
        return cls(**sort_keywords(given, cls)[0])

    def __post_init__(self) -> None:
        check_rule(self.rule)
        check_objective(self.objective)
        require(
            np.ndim(self.bet_fraction) == 0, "Give one bet_fraction. With learn_fraction=True each pair has its own."
        )
        check_bet_and_discount(self.bet_fraction, self.discount)
        for name, least in (("steps", 1), ("runs", 1), ("seed", 0)):
            count = getattr(self, name)
            whole = isinstance(count, Integral) and int(count) >= least
            require(whole, f"{name} is {count}. Give a whole number of at least {least}.")
        epsilons, snapshots = self._epsilons(), np.asarray(self.snapshots)
        for name, fits, remedy in (
            ("snapshots", snapshots.dtype.kind in "iu" and (snapshots > 0).all(), "whole numbers of at least 1"),
            ("epsilon", epsilons.size and ((epsilons >= 0) & (epsilons <= 1)).all(), "probabilities from 0 to 1"),
            ("temperature", self.temperature is None or self.temperature > 0, "a positive number"),
            ("step_size", self.step_size is None or 0 < self.step_size <= 1, "more than 0, up to 1"),
            ("step_decay", 0 <= self.step_decay < math.inf, "0 or more"),
            ("step_decay", self.step_size or not self.step_decay, "a step_size with it"),
            ("objective", self.objective == "compound" or not self.learn_fraction, "compound to learn f"),
            ("learn_fraction", not (self.aversion and self.learn_fraction), "either it or a drawdown_limit"),
        ):
            require(fits, f"{name} is {getattr(self, name)}. Give {remedy}.")

    @property
    def first_fraction(self) -> float:
        """The f of the first step."""
        return float(np.clip(self.bet_fraction, *FRACTIONS)) if self.learn_fraction else self.bet_fraction

    @property
    def aversion(self) -> float | None:
        """The λ of any drawdown limit."""
        return aversion_of(self.drawdown_limit, self.drawdown_probability)

    @property
    def is_discounted(self) -> bool:
        """Whether the table holds discounted sums, which at discount 1 exist only where episodes end."""
        return not isinstance(self.rule, RLearning | ProfitSharing)

    @property
    def is_validated(self) -> bool:
        """Whether the table is held against its policy. Other rules' tables do not hold a policy's values."""
        return self.validate and isinstance(self.rule, QLearning | Sarsa)

    def plan(self, horizon: int | None) -> Plan:
        """What the compiled step needs, all as floats, so that 1 and 1.0 share a compilation."""
        plan = Plan(self.rule, self.discount, *self._step_sizes(horizon), None, self.steps, self.temperature)
        return jax.tree.map(float, plan)._replace(epsilon=self._epsilons())

    def first_states(self, shape: tuple[int, ...], initial: ArrayLike) -> Iterator[tuple[TableState, Generator]]:
        """Each run's tables before learning, and its generator. `shape` is ([horizon,] states, actions)."""
        check_size(len(self.snapshot_steps()), self.runs, *shape)
        try:
            tables = np.broadcast_to(np.asarray(initial, float), (self.runs, *shape))
        except ValueError:
            raise InputError(f"initial does not fit. Give one number, or a table of the shape {shape}.") from None
        require(np.isfinite(tables).all(), "initial is not finite. Give finite numbers.")
        _, decay = self._step_sizes(shape[0] if len(shape) == 3 else None)
        # A table counts as experience, or the default step size would overwrite it at the first visits.
        visits = 9 / decay if decay and np.ndim(initial) and self.step_size is None else 0.0
        is_traced = self.rule.update(Step(0.0, 0.0, 0.0, 0.0)).trace_kept is not None
        for run, table in enumerate(tables):
            rng, q = np.random.default_rng([self.seed, run]), table.reshape(-1, shape[-1])
            # Values that differ in their last digits break ties at random, and at no cost in the loop.
            q = q + 1e-13 * (1 + abs(q)) * rng.random(q.shape)
            traces = Traces(np.zeros((LONGEST_TRACE, 4)), np.False_) if is_traced else None
            firsts = (visits, decay), (self.first_fraction, self.learn_fraction), (0.0, self.learn_fraction)
            others = (np.full(q.shape, first) if is_used else None for first, is_used in firsts)
            yield TableState(INDEX(0), INDEX(0), INDEX(0), q, np.float64(0), np.int64(0), traces, *others), rng

    def snapshot_steps(self) -> NDArray[np.int64]:
        """The steps after which the tables are kept."""
        if not isinstance(self.snapshots, int | Integral):
            return np.union1d(np.minimum(self.snapshots, self.steps), [self.steps])
        count = min(int(self.snapshots), self.steps)
        return np.arange(1, count + 1) * self.steps // count

    def _step_sizes(self, horizon: int | None) -> tuple[float, float]:
        if self.step_size is not None:
            return self.step_size, self.step_decay
        if isinstance(self.rule, WorstCase | ProfitSharing):  # they average nothing, so their steps need not shrink
            return 1.0, 0.0
        return 1.0, max(1 - self.discount, 1 / (horizon or math.inf), 0.01)

    def _epsilons(self) -> NDArray[np.float64]:
        parts = min(self.steps, SCHEDULE_PARTS)
        if callable(self.epsilon):
            return np.array([self.epsilon(part * self.steps // parts) for part in range(parts)], float)
        given = np.ravel(self.epsilon).astype(float)
        return np.interp(np.linspace(0, 1, parts), np.linspace(0, 1, len(given)), given) if len(given) > 1 else given
