"""Algorithm 1 of the paper, with the objective and the update rule as arguments."""

import math
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Self

import jax
import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.tabular.loop import Dynamics, advance, begin, scalar_work
from compoundrl.agents.tabular.step import FRACTIONS, INDEX, Plan, TrainState
from compoundrl.core.compounding import check_bet_and_discount
from compoundrl.core.errors import require
from compoundrl.core.objective import Objective
from compoundrl.core.updates import ProfitSharing, QLearning, Rule, Step, WorstCase, check_rule
from compoundrl.markets.mdp import ReturnMDP, check_objective
from compoundrl.nn.pytrees import stacked
from compoundrl.progress import checkpoint
from compoundrl.settings.fields import sort_keywords

CHUNK = 20_000_000
"""Steps, over all runs, between two chances to hear Ctrl-C."""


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
    discount: float = 0.9
    """The paper's γ."""
    epsilon: float = 0.1
    """The chance of a random action."""
    temperature: float | None = None
    """Choose by softmax at this temperature, and not ε-greedily."""
    step_size: float | None = None
    """The paper's α. Default: 1 / (1 + max(1 − γ, 0.01)·n) at a pair's n-th visit, which meets Theorem 1."""
    step_decay: float = 0.0
    """With a `step_size`, the n-th visit's step is step_size / (1 + step_decay·n)."""
    initial: float | None = None
    """Every value before learning. Default: 0, and for `WorstCase` the most that any policy could earn."""
    steps: int = 100_000
    """Steps of each run."""
    runs: int = 1
    """Independent runs. A run's result does not depend on how many others there are."""
    snapshots: int = 1
    """How many evenly spaced copies of the tables to keep, for learning curves."""
    seed: int = 0

    @classmethod
    def of(cls, given: dict[str, Any]) -> Self:
        """From keywords, naming any that is unknown."""
        return cls(**sort_keywords(given, cls)[0])

    def __post_init__(self) -> None:
        check_rule(self.rule)
        check_objective(self.objective)
        check_bet_and_discount(self.bet_fraction, self.discount)
        for name, least in (("steps", 1), ("runs", 1), ("snapshots", 1), ("seed", 0)):
            count = getattr(self, name)
            whole = isinstance(count, Integral) and int(count) >= least
            require(whole, f"{name} is {count}. Give a whole number of at least {least}.")
        for name, fits, remedy in (
            ("epsilon", 0 <= self.epsilon <= 1, "a probability from 0 to 1"),
            ("temperature", self.temperature is None or self.temperature > 0, "a positive number"),
            ("step_size", self.step_size is None or 0 < self.step_size <= 1, "more than 0, up to 1"),
            ("step_decay", 0 <= self.step_decay < math.inf, "0 or more"),
            ("step_decay", self.step_size or not self.step_decay, "a step_size with it"),
            ("initial", math.isfinite(self.initial or 0), "a finite number"),
            ("objective", self.objective == "compound" or not self.learn_fraction, "compound to learn f"),
        ):
            require(fits, f"{name} is {getattr(self, name)}. Give {remedy}.")

    @property
    def first_fraction(self) -> float:
        """The f of the first step."""
        return float(np.clip(self.bet_fraction, *FRACTIONS)) if self.learn_fraction else self.bet_fraction

    def plan(self) -> Plan:
        """What the compiled step needs, all as floats, so that 1 and 1.0 share a compilation."""
        size, decay = self.step_size, self.step_decay
        if size is None:  # these two rules average nothing, so their steps have no reason to shrink
            steady = isinstance(self.rule, WorstCase | ProfitSharing)
            size, decay = 1.0, 0.0 if steady else max(1 - self.discount, 0.01)
        plan = Plan(self.rule, self.discount, size, decay or None, self.epsilon, self.temperature)
        return jax.tree.map(float, plan)

    def first_state(self, shape: tuple[int, int], initial: float, rng: np.random.Generator) -> TrainState:
        """One run's tables before learning."""
        # Values that differ in their last digits break ties at random, and at no cost in the loop.
        q = initial + 1e-13 * (1 + abs(initial)) * rng.random(shape)
        traced = self.rule.update(Step(0.0, 0.0, 0.0, 0.0)).trace_kept is not None
        used = self.plan().step_decay, traced, self.learn_fraction, self.learn_fraction
        firsts = 0.0, 0.0, self.first_fraction, 0.0
        tables = (np.full(shape, first) if use else None for use, first in zip(used, firsts, strict=True))
        return TrainState(INDEX(0), INDEX(0), INDEX(0), q, np.float64(0), *tables)

    def generators(self) -> list[np.random.Generator]:
        """One for each run."""
        return [np.random.default_rng([self.seed, run]) for run in range(self.runs)]

    def snapshot_steps(self) -> NDArray[np.int64]:
        """The steps after which the tables are kept."""
        count = min(self.snapshots, self.steps)
        return np.arange(1, count + 1) * self.steps // count


@dataclass(frozen=True, eq=False)
class Learned:
    """What the runs learned."""

    history: NDArray[np.float64]
    """The tables at each snapshot, (snapshots, runs, states, actions)."""
    steps: NDArray[np.int64]
    """The steps taken by each snapshot."""
    bet_fractions: NDArray[np.float64]
    """f at the end, (runs, states, actions)."""
    average: NDArray[np.float64]
    """Each run's estimate of the mean reward, for the rules that keep one."""

    @classmethod
    def of(cls, options: Options, history: NDArray, last: TrainState) -> Self:
        """From the snapshots, and the runs' stacked train states at the end."""
        require(
            np.isfinite(history).all(),
            "The values grew without bound. Give a smaller step_size, trace_decay or discount.",
        )
        fractions = np.full(last.q.shape, options.bet_fraction) if last.fractions is None else last.fractions
        return cls(history, options.snapshot_steps(), np.array(fractions, float), np.array(last.average))

    @property
    def q(self) -> NDArray[np.float64]:
        """The final tables, (runs, states, actions)."""
        return self.history[-1]

    @property
    def policy(self) -> NDArray[np.intp]:
        """The greedy actions, (runs, states)."""
        return self.q.argmax(axis=-1)

    def __repr__(self) -> str:
        return f"Learned(q of the shape {self.q.shape}, after {self.steps[-1]:,} steps)"


def q_learning(mdp: ReturnMDP, bet_fraction: float = 1.0, discount: float = 0.9, **options: Any) -> Learned:
    """Algorithm 1, or with `rule=` any of its relatives. The keywords are the fields of `Options`."""
    require(
        isinstance(mdp, ReturnMDP),
        f"q_learning needs a ReturnMDP, not {type(mdp).__name__}. For an environment, use compoundrl.gym.learn.",
    )
    chosen = Options.of({"bet_fraction": bet_fraction, "discount": discount, **options})
    rewards = mdp.rewards(chosen.first_fraction, chosen.objective)
    shape, initial = (mdp.states, mdp.actions), _initial(chosen, rewards)
    snapshots, chunk = chosen.snapshot_steps(), max(CHUNK // chosen.runs, 1)
    history = np.empty((len(snapshots), chosen.runs, *shape))
    with scalar_work():
        plan, dynamics = jax.device_put((chosen.plan(), Dynamics.of(mdp, rewards)))
        runs = tuple(
            begin(plan, dynamics, chosen.first_state(shape, initial, rng), rng.integers(2**64, dtype=np.uint64))
            for rng in chosen.generators()
        )
        for done in range(0, chosen.steps, chunk):
            checkpoint(done / chosen.steps)
            # The way to each snapshot is a stretch. Those outside the chunk are empty, so that one shape serves all.
            stretches, ahead = np.diff(snapshots.clip(done, done + chunk), prepend=done), snapshots > done
            runs, tables = zip(*(advance(plan, dynamics, run, stretches) for run in runs), strict=True)
            history[ahead] = np.stack(tables, axis=1)[ahead]
    history[:, :, mdp.terminal] = 0
    return Learned.of(chosen, history, stacked([run.learner for run in runs]))


def _initial(options: Options, rewards: NDArray) -> float:
    if options.initial is not None or not isinstance(options.rule, WorstCase):
        return options.initial or 0.0
    steps_that_count = 1 / (1 - options.discount) if options.discount < 1 else len(rewards)
    return max(rewards.max(), 0.0) * steps_that_count
