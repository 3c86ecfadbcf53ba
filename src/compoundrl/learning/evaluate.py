"""`compoundrl.evaluate` and `compoundrl.compare_runs`."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, fields, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.core.errors import require
from compoundrl.learning.environments import NEVER, Seen
from compoundrl.learning.estimates import Estimate, difference, mean_of, share_of
from compoundrl.learning.exact import Tabulated
from compoundrl.learning.gym_copies import GymCopies
from compoundrl.learning.jax_copies import SteppedJaxCopies
from compoundrl.learning.problems import Problem
from compoundrl.learning.run import Run
from compoundrl.markets.mdp import check_steps
from compoundrl.settings.study import Settings

Decide: TypeAlias = Callable[[Seen, list, int], Any]
"""From what the copies see, flattened and as the environment gave it, and the step: their actions."""
EPISODES, FEWEST_STEPS, MOST_STEPS, LONGEST = 2000, 100_000, 500_000, 10_000


@dataclass(frozen=True)
class Evaluation:
    """How a policy fares, without exploration. Each figure is a number that also has a `low` and a `high`."""

    growth: Estimate
    """Log growth a step. It is −∞ if any episode ends in ruin."""
    drawdown: Estimate
    """The mean over episodes of wealth's deepest fall from a peak, as a fraction."""
    ruin: Estimate
    """The chance that an episode loses everything."""
    episode_growth: Estimate
    """Log growth an episode."""
    episode_return: Estimate
    """The sum of an episode's returns. Where rewards are points, this is the score."""
    episodes: int
    exact: bool = False
    """Whether all but the drawdown were computed from an MDP's probabilities."""

    def to_frame(self) -> pd.DataFrame:
        """A row for each figure."""
        figures = {name: one for name, one in vars(self).items() if isinstance(one, Estimate)}
        rows = [(float(one), one.low, one.high) for one in figures.values()]
        return pd.DataFrame(rows, list(figures), ["value", "low", "high"])


def evaluate(
    env: Any,
    policy: Any,
    *,
    episodes: int | None = None,
    horizon: int | None = None,
    bet_fraction: float | None = None,
    seed: int = 0,
) -> Evaluation:
    """Growth, drawdown and ruin with 90% intervals.

    Args:
        env: Anything that `learn` takes.
        policy: A run, or a function from one observation to its action. For an MDP also a table, as `solve` takes.
        episodes: Default: 2,000, or as near as 100,000 to 500,000 steps allow, and at least 100.
        horizon: The steps at which an episode is cut, if it has not ended. Default: 10,000.
        bet_fraction: Default: the run's, or else the environment's.
        seed: Of the environment's chance events, which differ from those of any training.
    """
    check_steps(horizon=horizon, episodes=episodes)
    require(episodes != 1, "An interval needs two episodes or more.")
    run, entropy = policy if isinstance(policy, Run) else None, [Settings(seed=seed).seed, 0, 2]
    if run and bet_fraction is None:
        bet_fraction = run.terms.bet_fraction
    problem = Problem.of(env, bet_fraction, run.objective if run else "simple")
    longest = min(horizon or LONGEST, NEVER)
    if run:
        require(
            run.terms.fits(problem.terms), "The run learned on other observations or actions. Give its environment."
        )
    else:
        require(callable(policy) or problem.mdp, "Give a run, or a function from an observation to its action.")
    table = Tabulated(problem.mdp, policy, entropy) if problem.mdp else None
    decide = table.decide if table else _deciding(policy)
    count = min(episodes or EPISODES, 100 if problem.jax_env is None or not run else 500)
    copies = (
        GymCopies(problem.make, count, problem.terms, entropy)
        if problem.jax_env is None
        else SteppedJaxCopies(problem.jax_env, count, problem.terms, entropy)
    )
    played = np.empty((4, 0))
    with closing(copies):
        while played.shape[1] < episodes if episodes else _is_short(played[3]):
            played = np.hstack([played, _rollouts(copies, count, decide, longest)])[:, :episodes]
    growth, deepest, total, steps = played
    figures = mean_of(growth, steps), mean_of(-np.expm1(-deepest)), share_of(growth == -np.inf)
    found = Evaluation(*figures, mean_of(growth), mean_of(total), len(steps))
    if table and table.is_faithful:
        expected = table.expected(problem.terms.bet_fraction, longest)
        exact: dict[str, Any] = {name: Estimate(value) for name, value in expected._asdict().items()}
        found = replace(found, exact=True, **exact)
    return found


def compare_runs(env: Any, first: Run, second: Run, figure: str = "growth", **options: Any) -> Estimate:
    """How far a seed of `first` beats one of `second`, with a 90% interval over the seeds.

    Each seed is evaluated on episodes of its own, with `evaluate`'s `options`, so the interval covers their noise.
    """
    figures = [field.name for field in fields(Evaluation) if field.type is Estimate]
    require(figure in figures, f"There is no figure called {figure!r}. Choose from: {', '.join(figures)}.")
    require(
        all(isinstance(run, Run) and len(run.policies) > 1 for run in (first, second)),
        "An interval over seeds needs two runs of several seeds each. Learn them with seeds=10.",
    )
    runs = enumerate([*first.seeds, *second.seeds], options.pop("seed", 0))
    found = np.array([getattr(evaluate(env, run, seed=seed, **options), figure) for seed, run in runs])
    return difference(*np.split(found, [len(first.policies)]))


def _is_short(steps: NDArray) -> bool:
    """Whether episodes of these lengths are too little to judge by, if no number was asked for."""
    return steps.sum() < (MOST_STEPS if len(steps) < EPISODES else FEWEST_STEPS)


def _deciding(policy: Any) -> Decide:
    if isinstance(policy, Run):
        return lambda seen, _, step: policy.terms.actions.as_given(policy.greedy(seen, step))
    return lambda _, observations, step: [policy(observation) for observation in observations]


def _rollouts(copies: GymCopies | SteppedJaxCopies, count: int, decide: Decide, longest: int) -> NDArray:
    """One episode in each copy: rows of its log growth, deepest log drawdown, summed returns and steps."""
    seen, playing = copies.reset(np.arange(count), np.full(count, longest)), np.ones(count, bool)
    growth, deepest, total, steps = tallies = np.zeros((4, count))
    below_peak = np.zeros(count)
    for step in range(longest):
        seen, outcome = copies.step(decide(seen, copies.observations, step))
        returns = np.where(playing, outcome.net_return, 0.0).astype(float)
        require(np.isfinite(returns).all(), "The environment gave a return that is not finite. Check the actions.")
        logs = np.log1p(returns, where=returns > -1, out=np.full(count, -math.inf))
        below_peak = np.maximum(below_peak - logs, 0)
        np.maximum(deepest, below_peak, out=deepest)
        growth += logs
        total += returns
        steps += playing
        if not (playing := playing & ~outcome.ended).any():
            break
    return tallies
