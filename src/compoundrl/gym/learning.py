"""The tabular learners on any environment with discrete observations and actions."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import gymnasium
import jax
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from compoundrl.core.compounding import reward
from compoundrl.core.errors import require
from compoundrl.core.updates import WorstCase
from compoundrl.gym.stepping import Floats
from compoundrl.gym.wrapper import ReturnReader, terms
from compoundrl.markets.mdp import check_steps
from compoundrl.rl.tabular.learned import FARTHEST, Learned, StartValues, validated
from compoundrl.rl.tabular.options import Options
from compoundrl.rl.tabular.safety import Experience
from compoundrl.rl.tabular.step import INDEX, TableState, Transition, arrived, learn_from

BUDGET = 10**6
"""The most steps, over all runs, that are taken unasked."""
REVIEW, CHECKS = 100, 10
"""The fewest steps between two reviews of the allowed actions, and the most greedy policies that are checked."""
# Donated, or each step would copy the tables.
_arrived, _learn_from = jax.jit(arrived), jax.jit(learn_from, donate_argnums=1)


def learn(
    env: gymnasium.Env,
    bet_fraction: float | None = None,
    discount: float = 0.9,
    *,
    horizon: int | None = None,
    **options: Any,
) -> Learned:
    """`q_learning` on an environment. Its return is `info["return"]` if there is one, and else its reward.

    The bet fraction, the objective and the finite horizon default to the environment's own. An observation of
    several discrete parts is numbered as `numpy.ravel_multi_index` does it.
    """
    bet_fraction, objective = terms(env, bet_fraction, options.pop("objective", None))
    chosen = Options.of({"bet_fraction": bet_fraction, "objective": objective, "discount": discount, **options})
    check_steps(horizon=horizon)
    require(
        isinstance(env.action_space, spaces.Discrete),
        f"The actions are {env.action_space}, but a table needs Discrete ones. Wrap the environment to bin them.",
    )
    require(
        chosen.initial is not None or not isinstance(chosen.rule, WorstCase),
        "WorstCase must start above every value. Give initial=, such as the best reward over 1 − discount.",
    )
    rows = _Rows(env, chosen, horizon or env.metadata.get("horizon"))
    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        budget = None if "steps" in options else BUDGET // chosen.runs
        return validated(chosen, partial(_train, rows), budget)


class _Rows:
    """An environment whose states are the rows of a table: one for each observation, and with a horizon each step."""

    def __init__(self, env: gymnasium.Env, options: Options, horizon: int | None) -> None:
        self._env, self._options, self.horizon, self.has_terminated = env, options, horizon, False
        self._returns = ReturnReader(options.first_fraction * (options.objective == "compound"))
        states, self._number = _numbering(env.observation_space)
        (actions,), (self._first_action,) = _parts(env.action_space)
        self.shape = (horizon, states, actions) if horizon else (states, actions)

    def begin(self, seed: int) -> np.int64:
        """A new run, with no experience."""
        self.experience = Experience(math.prod(self.shape[:-1]), self.shape[-1], self._options.aversion)
        return self.reset(seed)

    def reset(self, seed: int | None = None) -> np.int64:
        self._age, self.row = 0, self._number(self._env.reset(seed=seed)[0])
        self.experience.began(int(self.row))
        return self.row

    def step(self, action: int, bet_fraction: float) -> Transition:
        observation, paid, terminated, truncated, info = self._env.step(action + self._first_action)
        net_return, self._age = self._returns.read(paid, terminated, info), self._age + 1
        factor, objective = 1 + bet_fraction * net_return, self._options.objective
        ruined = factor <= 0 and objective == "compound"
        row = self._number(observation) + (self._age * self.shape[1] if self.horizon else 0)
        terminated = bool(terminated or ruined or self._age == self.horizon)
        self.has_terminated |= terminated
        self.experience.add(int(self.row), action, factor, ruined, None if terminated else int(row))
        ended, earned = bool(terminated or truncated), 0.0 if ruined else float(reward(factor, objective, Floats, 0.0))
        self.row = self.reset() if ended else row
        return Transition(earned, net_return, row, terminated, ended, self.row)


def _train(rows: _Rows, options: Options) -> tuple[Learned, StartValues | None]:
    firsts = options.first_states(rows.shape, 0.0 if options.initial is None else options.initial)
    tables, ruins, last, notes, values = zip(*(_run(rows, options, *first) for first in firsts), strict=True)
    require(
        rows.has_terminated or options.discount < 1 or not options.is_discounted,
        "With discount 1 the values are undefined, because no episode has terminated. Give a discount below 1, "
        "or horizon= if the time limit is the end of the problem.",
    )
    history = np.reshape(tables, (options.runs, -1, *rows.shape)).swapaxes(0, 1)
    learned = Learned.of(options, history, np.transpose(ruins), last, chain(*notes))
    return learned, StartValues(*np.transpose(values)) if options.is_validated else None


def _run(rows: _Rows, options: Options, learner: TableState, rng: np.random.Generator) -> tuple:
    """By snapshot the table and the ruins so far; the last train state; notes; and a part of the `StartValues`."""
    plan, snapshots = jax.device_put(options.plan(rows.horizon)), set(options.snapshot_steps().tolist())
    learner = _arrived(plan, learner, rows.begin(int(rng.integers(2**32))), rng.random())
    experience, review, tables, ruins = rows.experience, REVIEW, [], []
    for done in range(1, options.steps + 1):
        # A rare risk shows only in many tries, which ε alone would not give to any but the greedy action.
        if learner.allowed is not None and rng.random() < 0.5 and (trial := experience.to_try(rows.row)) is not None:
            learner = learner._replace(action=INDEX(trial))
        action, fraction = int(learner.action), options.bet_fraction
        if options.learn_fraction:
            fraction = float(np.asarray(learner.fractions)[rows.row, action])
        transition = rows.step(action, fraction)
        if done == review:
            before, learner = _table(learner), _reviewed(learner, experience)
            review = done + max(done // 10, REVIEW)
            if learner.visits is not None and 2 * done < options.steps and _has_barred_its_choice(before, learner):
                learner = learner._replace(visits=np.zeros(before.shape))  # the values counted on that action
        learner = _learn_from(plan, learner, transition, rng.random())
        if done in snapshots:
            tables.append(np.array(learner.q))
            ruins.append(experience.ruins)
    learner, values = _reviewed(learner, experience), None
    if options.validate:
        learner, values = _checked(rows, options, learner)
    return tables, ruins, learner, experience.allowed.notes, values


def _reviewed(learner: TableState, experience: Experience) -> TableState:
    return learner._replace(allowed=experience.allowed.actions) if experience.review() else learner


def _table(learner: TableState) -> NDArray:
    return np.where(True if learner.allowed is None else learner.allowed, learner.q, -np.inf)


def _has_barred_its_choice(before: NDArray, learner: TableState) -> bool:
    return bool(np.isinf(np.take_along_axis(_table(learner), before.argmax(axis=1, keepdims=True), 1)).any())


def _checked(rows: _Rows, options: Options, learner: TableState) -> tuple[TableState, tuple]:
    """By greedy episodes, for a fifth as many steps as were learned from. If they bar an action, there are more."""
    fractions = np.broadcast_to(
        options.bet_fraction if learner.fractions is None else learner.fractions, learner.q.shape
    )
    for _ in range(CHECKS):
        values = _greedy_episodes(rows, replace(options, steps=options.steps // 5 + 1), q := _table(learner), fractions)
        learner = _reviewed(learner, rows.experience)
        if not _has_barred_its_choice(q, learner):
            break
    return learner, values


def _greedy_episodes(rows: _Rows, options: Options, q: NDArray, fractions: NDArray) -> tuple[Any, ...]:
    """One run's `StartValues`. After a cut the table's value stands in, unless nothing is discounted."""
    policy, values, discount = q.argmax(axis=1).tolist(), q.max(axis=1), options.discount
    episodes: list[tuple[float, float]] = []
    rewards: list[float] = []
    while len(rewards) < options.steps or len(episodes) < 2:
        first = row = rows.reset()
        earned, weight = 0.0, 1.0
        for _ in range(rows.horizon or FARTHEST):
            step = rows.step(policy[row], fractions[row, policy[row]])
            earned, weight, row = earned + weight * step.reward, weight * discount, step.next_state
            rewards.append(step.reward)
            if step.ended or weight < 0.01:
                break
        episodes.append((values[first], earned + (0 if step.terminated or discount == 1 else weight * values[row])))
    estimated, earned = np.transpose(episodes)
    error = 3 * np.std(estimated - earned, ddof=1) / np.sqrt(len(episodes))
    return np.mean(estimated), np.mean(earned), np.std(rewards), error


def _numbering(space: gymnasium.Space) -> tuple[int, Callable[[Any], np.int64]]:
    """How many observations there are, and each one's number."""
    sizes, firsts = _parts(space)
    return math.prod(sizes), lambda seen: np.int64(np.ravel_multi_index(np.ravel(seen) - firsts, sizes))


def _parts(space: gymnasium.Space) -> tuple[list[int], list[int]]:
    """The size and the first value of each discrete part."""
    if isinstance(space, spaces.MultiDiscrete):
        return space.nvec.ravel().tolist(), space.start.ravel().tolist()
    parts = list(space) if isinstance(space, spaces.Tuple) else [space]
    discrete = [part for part in parts if isinstance(part, spaces.Discrete)]
    require(
        len(discrete) == len(parts),
        f"The observations are {space}, but a table needs Discrete or MultiDiscrete ones, or a Tuple of "
        "Discrete. Wrap the environment to bin them, as gymnasium.wrappers.DiscretizeObservation does.",
    )
    return [int(part.n) for part in discrete], [int(part.start) for part in discrete]
