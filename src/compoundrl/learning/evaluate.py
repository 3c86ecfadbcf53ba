"""`compoundrl.evaluate` and `compoundrl.compare_runs`: a policy's figures with their 90% intervals, exact on an MDP."""

import math
import warnings
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, fields, replace
from itertools import count
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from compoundrl.core.errors import require
from compoundrl.learning.copies import NEVER, PythonCopies, Seen, SteppedJaxCopies
from compoundrl.learning.problems import Task
from compoundrl.learning.run import Episode, Run
from compoundrl.markets.mdp import ReturnMDP, check_steps
from compoundrl.rl.tabular.planning import as_probabilities
from compoundrl.settings.study import Settings

LEVEL = 0.95
"""Each end of an interval is a one-sided test at 5%, as in a study."""
Decide: TypeAlias = Callable[[Seen, list, int], Any]
"""From what the copies see, flattened and as the environment gave it, and the step: their actions."""
EPISODES, FEWEST_STEPS, MOST_STEPS, LONGEST = 2000, 100_000, 500_000, 10_000
WORST_LOSS = 0.999
"""No sample bounds a loss that it has not met, so the intervals allow for one of this share of the stake."""
DRAWS, GROUPS = 4000, 250
"""The weightings of a sample from which an interval is read, and the most parts that the sample is weighted in."""


class Estimate(float):
    """A number, which also has the ends of its 90% interval. An exact one is its own ends."""

    low: float
    high: float

    def __new__(cls, value: float, low: float | None = None, high: float | None = None) -> Self:
        estimate = super().__new__(cls, value)
        estimate.low, estimate.high = (float(value if end is None else end) for end in (low, high))
        return estimate

    def reaching(self, low: float, high: float) -> Self:
        """With its interval widened to these ends, if they are numbers."""
        return type(self)(self, np.fmin(self.low, low), np.fmax(self.high, high))

    def __repr__(self) -> str:
        return f"{self:.4g}" + ("" if not self.low < self.high else f" ({self.low:.4g} to {self.high:.4g})")


@dataclass(frozen=True)
class Evaluation:
    """How a policy fares, without exploration. Each figure is a number that also has a `low` and a `high`."""

    growth: Estimate
    """Log growth a step. It is −∞ if any episode ends in ruin. Where rewards are points, only the score is a number."""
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
    worst_loss: float = WORST_LOSS,
    seed: int = 0,
) -> Evaluation:
    """Growth, drawdown and ruin with 90% intervals, which allow for a loss too rare to have been met.

    Args:
        env: Anything that `learn` takes.
        policy: A run; a function from one observation to its action; or, if it remembers, an object whose `episode()`
            gives a fresh such function. For an MDP also a table, as `solve` takes.
        episodes: Default: 2,000, or as near as 100,000 to 500,000 steps allow, and at least 100.
        horizon: The steps at which an episode is cut, if it has not ended. Default: 10,000.
        bet_fraction: Default: the run's, or else the environment's.
        worst_loss: The most of its stake that the policy could lose in a step, short of ruin.
        seed: Of the environment's chance events, which differ from those of any training.
    """
    return _played(env, policy, seed, episodes, horizon, bet_fraction, worst_loss).evaluation()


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
    seeds = count(options.pop("seed", 0))
    sides = [[_played(env, one, next(seeds), **options) for one in run.seeds] for run in (first, second)]
    found = difference(*(np.array([getattr(one.evaluation(), figure) for one in side]) for side in sides))
    # Seeds agree on a loss that none of them has met, so each run's episodes are also judged as one sample.
    ours, theirs = (getattr(Played.joined(side).evaluation(), figure) for side in sides)
    below, above = math.hypot(ours - ours.low, theirs.high - theirs), math.hypot(ours.high - ours, theirs - theirs.low)
    return found.reaching(found - below, found + above)


class Played(NamedTuple):
    """A policy's episodes."""

    tallies: NDArray
    """A column for each, and the rows of `_rollouts`."""
    worst_loss: float
    """As a share of wealth."""
    expected: "Expected | None" = None

    @classmethod
    def joined(cls, samples: list[Self]) -> Self:
        """As one sample."""
        parts = [one.expected for one in samples if one.expected]
        exact = Expected(*np.mean(parts, axis=0)) if parts else None
        return cls(np.hstack([one.tallies for one in samples]), samples[0].worst_loss, exact)

    def evaluation(self) -> Evaluation:
        growth, deepest, total, steps, gains, ruins, debts = self.tallies
        # Rewards are points if play goes on after ruin and never gains, or if it keeps losing more than everything.
        if (ruins.any() and not gains.any()) or debts.sum() > steps.sum() / 10:
            undefined = Estimate(math.nan)
            return Evaluation(undefined, undefined, undefined, undefined, mean_of(total), len(steps))
        crash, drawdowns = math.log1p(-self.worst_loss), -np.expm1(-deepest)
        found = Evaluation(
            growth=allowing_for(crash, growth, steps),
            drawdown=allowing_for(self.worst_loss * (1 - drawdowns.mean()), drawdowns),
            ruin=share_of(growth == -np.inf),
            episode_growth=allowing_for(crash, growth),
            episode_return=allowing_for(-self.worst_loss, total),
            episodes=len(steps),
        )
        if self.expected is None:
            return found
        exact: dict[str, Any] = {name: Estimate(value) for name, value in self.expected._asdict().items()}
        return replace(found, exact=True, **exact)


def _played(
    env: Any,
    policy: Any,
    seed: int,
    episodes: int | None = None,
    horizon: int | None = None,
    bet_fraction: float | None = None,
    worst_loss: float = WORST_LOSS,
) -> Played:
    check_steps(horizon=horizon, episodes=episodes)
    require(episodes != 1, "An interval needs two episodes or more.")
    require(0 <= worst_loss < 1, f"worst_loss is {worst_loss}. Give a fraction below 1, such as 0.5 for half.")
    policy = policy.run if isinstance(policy, Episode) else policy
    run, entropy = policy if isinstance(policy, Run) else None, [Settings(seed=seed).seed, 0, 2]
    if run and bet_fraction is None:
        bet_fraction = run.terms.bet_fraction
    problem = Task.of(env, bet_fraction, run.objective if run else "simple")
    longest, remembers = min(horizon or LONGEST, NEVER), run.terms.memory if run else hasattr(policy, "episode")
    if run:
        require(
            run.terms.fits(problem.terms), "The run learned on other observations or actions. Give its environment."
        )
    else:
        require(
            callable(policy) or remembers or problem.mdp, "Give a run, or a function from an observation to its action."
        )
    table = Tabulated(problem.mdp, policy, entropy) if problem.mdp and not remembers else None
    copies = problem.copies(min(episodes or EPISODES, 100 if problem.jax_env is None or not run else 500), entropy)
    tallies = np.empty((7, 0))
    with closing(copies):
        require(
            not getattr(problem.vector or getattr(copies, "envs", [None])[0], "metadata", {}).get("replays"),
            "Every episode on prices replays the same history, so more of them say nothing about luck. Judge the "
            "learner with a study: compoundrl.study(prices, agent=compoundrl.gym.agent(train)).",
        )
        while tallies.shape[1] < episodes if episodes else _is_short(tallies[3]):
            decide = table.decide if table else _deciding(policy, len(copies))
            tallies = np.hstack([tallies, _rollouts(copies, decide, longest)])[:, :episodes]
    growth, deepest, _, _, gains, *_ = tallies
    if not table and np.isfinite(growth[0]) and deepest[0] and gains[0] and (tallies == tallies[:, :1]).all():
        warnings.warn(
            "Every episode met the same gains and losses, so the intervals hold none of their luck. If the "
            "environment replays prices, judge the learner with a study, through compoundrl.gym.agent.",
            stacklevel=3,
        )
    fraction = problem.terms.bet_fraction
    expected = table.expected(fraction, longest) if table and table.is_faithful else None
    return Played(tallies, fraction * worst_loss, expected)


class Expected(NamedTuple):
    """As in an `Evaluation`."""

    growth: float
    ruin: float
    episode_growth: float
    episode_return: float


class Tabulated:
    """Any policy as each action's probability in each state, and with a finite horizon at each step."""

    def __init__(self, mdp: ReturnMDP, policy: Any, entropy: list[int]) -> None:
        self._mdp, self._rng, self._function = mdp, np.random.default_rng([*entropy, 1]), None
        self.is_faithful = True
        """False once a function has answered otherwise than its table: it is random, or has a memory."""
        if isinstance(policy, Run):
            states = Seen(np.arange(mdp.states, dtype=np.float32)[:, None], None)
            by_step = [policy.greedy(states, step) for step in range(mdp.horizon or 1)]
            policy = np.array(by_step if mdp.horizon else by_step[0])
        elif callable(policy):
            self._function, policy = policy, [0 if end else policy(state) for state, end in enumerate(mdp.terminal)]
        self._choices = as_probabilities(mdp, policy).reshape(-1, mdp.states, mdp.actions)

    def decide(self, seen: Seen, observations: list, step: int) -> NDArray:
        """Sampled actions."""
        choices = self._at(step)[seen.rows[:, 0].astype(int)]
        drawn = (choices.cumsum(axis=1) > self._rng.random((len(choices), 1))).argmax(axis=1)
        if self._function is None:
            return drawn
        actions = np.array([self._function(state) for state in observations])
        self.is_faithful &= np.array_equal(actions, drawn)
        return actions

    def expected(self, bet_fraction: float, longest: int) -> Expected:
        """By following the chance of each state from step to step, until the episode has ended."""
        mdp = self._mdp
        returns = bet_fraction * mdp.returns
        ruins = returns <= -1
        figures = np.vecdot(mdp.probabilities, [np.log1p(returns * ~ruins), ruins, returns, np.ones_like(returns)])
        chances: NDArray = np.bincount(mdp.starts, minlength=mdp.states) / len(mdp.starts)
        totals = np.zeros(4)
        onward = mdp.probabilities * ~ruins * ~mdp.terminal[mdp.next_states]
        for step in range(min(mdp.time_limit or longest, longest)):
            taken = np.nonzero(pairs := chances[:, None] * self._at(step))
            totals += figures[:, *taken] @ pairs[taken]
            flows = pairs[taken][:, None] * onward[taken]
            if not (chances := np.bincount(mdp.next_states[taken].ravel(), flows.ravel(), mdp.states)).any():
                break
        growth, ruin, total, steps = totals.tolist()
        growth = -math.inf if ruin else growth
        return Expected(growth / steps, min(ruin, 1.0), growth, total)

    def _at(self, step: int) -> NDArray:
        return self._choices[step % len(self._choices)]


def mean_of(totals: NDArray, counts: NDArray | None = None) -> Estimate:
    """The mean of independent `totals`; or their sum over the sum of `counts`, by the delta method."""
    counts = np.ones(len(totals)) if counts is None else counts
    value = totals.sum() / counts.sum()
    if not math.isfinite(value):
        return Estimate(value)
    return _around(value, np.var(totals - value * counts, ddof=1) / len(totals) / counts.mean() ** 2, len(totals) - 1)


def allowing_for(unseen: float, totals: NDArray, counts: NDArray | None = None) -> Estimate:
    """`mean_of`, with room for rare events: those in the sample, and one that would add `unseen` to a total.

    Each end is Gaffke's bound (2005): a quantile of the mean under flat Dirichlet weights, after one more total as
    extreme as could be. On totals of 0 and 1 that is Clopper and Pearson's. Its room for the unseen shrinks as 1/n.
    """
    counts = np.ones(len(totals)) if counts is None else counts
    if not math.isfinite(found := mean_of(totals, counts)):
        return found
    excess = totals - found * counts
    extremes = min(excess.min(), unseen), max(excess.max(), unseen)
    # Sums of several episodes are independent too, and weighting them costs less.
    groups = np.arange(len(totals)) % GROUPS
    weights = np.random.default_rng(0).standard_exponential((groups.max() + 2, DRAWS))
    shifts, sizes = np.bincount(groups, excess) @ weights[1:], np.bincount(groups, counts) @ weights[1:]
    low, high = ((shifts + extreme * weights[0]) / (sizes + counts.mean() * weights[0]) for extreme in extremes)
    return found.reaching(found + np.quantile(low, 1 - LEVEL), found + np.quantile(high, LEVEL))


def share_of(events: NDArray[np.bool_]) -> Estimate:
    """With Clopper and Pearson's interval, which leaves room for what has not yet happened."""
    seen, unseen = int(events.sum()), int((~events).sum())
    low = special.betaincinv(seen, unseen + 1, 1 - LEVEL) if seen else 0
    return Estimate(events.mean(), low, special.betaincinv(seen + 1, unseen, LEVEL) if unseen else 1)


def difference(first: NDArray, second: NDArray) -> Estimate:
    """Between the means of two independent samples, with Welch's interval."""
    if not np.isfinite([*first, *second]).all():
        return Estimate(float(first.mean()) - float(second.mean()), -math.inf, math.inf)
    variances, sizes = np.transpose([(one.var(ddof=1) / len(one), len(one)) for one in (first, second)])
    freedom = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum() if variances.any() else 1
    return _around(first.mean() - second.mean(), variances.sum(), freedom)


def _around(value: float, variance: float, freedom: float) -> Estimate:
    reach = special.stdtrit(freedom, LEVEL) * math.sqrt(variance)
    return Estimate(value, value - reach, value + reach)


def _is_short(steps: NDArray) -> bool:
    """Whether episodes of these lengths are too little to judge by, if no number was asked for."""
    return steps.sum() < (MOST_STEPS if len(steps) < EPISODES else FEWEST_STEPS)


def _deciding(policy: Any, size: int) -> Decide:
    """For one episode in each of so many copies."""
    if isinstance(policy, Run):
        episode = policy.episode()
        return lambda seen, _, step: policy.terms.actions.as_given(episode.decide(seen))
    acts = [policy.episode() if hasattr(policy, "episode") else policy for _ in range(size)]
    return lambda _, observations, step: [act(one) for act, one in zip(acts, observations, strict=True)]


def _rollouts(copies: PythonCopies | SteppedJaxCopies, decide: Decide, longest: int) -> NDArray:
    """One episode in each copy. The rows are its log growth, deepest log drawdown, summed returns and steps; and of
    the steps that it went on from, those that gained, that lost everything, and that lost more.
    """
    size = len(copies)
    seen, playing = copies.reset(np.arange(size), np.full(size, longest)), np.ones(size, bool)
    growth, deepest, total, steps, gains, ruins, debts = tallies = np.zeros((7, size))
    below_peak = np.zeros(size)
    for step in range(longest):
        seen, outcome = copies.step(decide(seen, copies.observations, step))
        returns = np.where(playing, outcome.net_return, 0.0).astype(float)
        require(np.isfinite(returns).all(), "The environment gave a return that is not finite. Check the actions.")
        logs = np.log1p(returns, where=returns > -1, out=np.full(size, -math.inf))
        below_peak = np.maximum(below_peak - logs, 0)
        np.maximum(deepest, below_peak, out=deepest)
        growth += logs
        total += returns
        steps += playing
        gains += (returns > 0) & ~outcome.terminated
        ruins += (returns <= -1) & ~outcome.terminated
        debts += (returns < -1) & ~outcome.terminated
        if not (playing := playing & ~outcome.ended).any():
            break
    return tallies
