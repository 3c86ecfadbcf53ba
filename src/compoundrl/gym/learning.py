"""The tabular learners on any environment with discrete observations and actions."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import jax
import numpy as np
from gymnasium import spaces

from compoundrl.agents.tabular.learning import Learned, Options
from compoundrl.agents.tabular.loop import scalar_work
from compoundrl.agents.tabular.step import TrainState, Transition, arrived, learn_from
from compoundrl.core.errors import InputError, require
from compoundrl.core.objective import reward
from compoundrl.core.updates import WorstCase
from compoundrl.gym.returns import ReturnReader, terms
from compoundrl.gym.scalars import Floats
from compoundrl.nn.pytrees import stacked

_arrived, _learn_from = jax.jit(arrived), jax.jit(learn_from)


def learn(env: gymnasium.Env, bet_fraction: float | None = None, discount: float = 0.9, **options: Any) -> Learned:
    """`q_learning` on an environment. Its return is `info["return"]` if there is one, and else its reward.

    The bet fraction and the objective default to the environment's own. An observation of several discrete
    parts is numbered as `numpy.ravel_multi_index` does it.
    """
    bet_fraction, objective = terms(env, bet_fraction, options.pop("objective", None))
    chosen = Options.of({"bet_fraction": bet_fraction, "objective": objective, "discount": discount, **options})
    require(
        isinstance(env.action_space, spaces.Discrete),
        f"The actions are {env.action_space}, but a table needs Discrete ones. Wrap the environment to bin them.",
    )
    require(
        chosen.initial is not None or not isinstance(chosen.rule, WorstCase),
        "WorstCase must start above every value. Give initial=, such as the best reward over 1 − discount.",
    )
    with scalar_work():
        runs = [list(_run(env, chosen, rng)) for rng in chosen.generators()]
    history = np.array([[learner.q for learner in run] for run in runs]).swapaxes(0, 1)
    return Learned.of(chosen, history, stacked([run[-1] for run in runs]))


def _run(env: gymnasium.Env, options: Options, rng: np.random.Generator) -> Iterator[TrainState]:
    """One run's train state at each snapshot."""
    states, number = _numbering(env.observation_space)
    (actions,), (first_action,) = _parts(env.action_space)
    plan, snapshots = jax.device_put(options.plan()), set(options.snapshot_steps().tolist())
    learner = options.first_state((states, actions), options.initial or 0.0, rng)
    state = number(env.reset(seed=int(rng.integers(2**32)))[0])
    learner = _arrived(plan, learner, state, rng.random())
    returns = ReturnReader(0)  # `_reward` refuses all ruin
    for done in range(1, options.steps + 1):
        action = int(learner.action)
        observation, paid, terminated, truncated, info = env.step(action + first_action)
        net_return, ended = returns.read(paid, terminated, info), bool(terminated or truncated)
        learned = None if learner.fractions is None else np.asarray(learner.fractions)[state, action]
        earned = _reward(options, learned or options.bet_fraction, net_return)
        next_state = number(observation)
        state = number(env.reset()[0]) if ended else next_state
        transition = Transition(earned, net_return, next_state, bool(terminated), ended, state)
        learner = _learn_from(plan, learner, transition, rng.random())
        if done in snapshots:
            yield jax.device_get(learner)


def _reward(options: Options, bet_fraction: float, net_return: float) -> float:
    factor = 1 + bet_fraction * net_return
    if factor <= 0 and options.objective == "compound":
        raise InputError(
            f"The environment reported a return of {net_return:g}, which with bet_fraction {bet_fraction:g} "
            f"loses everything. Give a bet_fraction below {-1 / net_return:g}, or objective='simple' if its "
            "rewards are not rates of return."
        )
    return float(reward(factor, options.objective, Floats, floor=0.0))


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
