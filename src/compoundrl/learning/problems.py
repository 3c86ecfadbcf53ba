"""Whatever a user gives as an environment, as one kind of problem."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import equinox as eqx
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import iterate
from jaxtyping import Array, PRNGKeyArray

from compoundrl.core.books import Values
from compoundrl.core.compounding import check_bet_and_discount
from compoundrl.core.errors import InputError, require
from compoundrl.core.objective import Objective
from compoundrl.gym.mdp import MDPEnv
from compoundrl.gym.problems import ProblemEnv
from compoundrl.gym.wrapper import terms
from compoundrl.learning.copies import EnvTerms, GymCopies, JaxEnv, PythonCopies, SteppedJaxCopies, mask_of
from compoundrl.learning.spaces import ActionSpace, ObservationSpace
from compoundrl.learning.vector import VectorCopies, masks_of
from compoundrl.markets.mdp import ReturnMDP, check_objective
from compoundrl.nn.networks import Categorical

KINDS = "a Gymnasium environment or vector, its id or a function that makes one, a ReturnMDP, or a pure JAX environment"


@dataclass(frozen=True)
class Task:
    """An environment, and the terms on which it is played."""

    terms: EnvTerms
    objective: Objective
    make: Callable[[], Any]
    """Makes a copy of a Gymnasium environment."""
    jax_env: JaxEnv | None
    mdp: ReturnMDP | None
    vector: VectorEnv | None = None
    """A vector environment, which is played itself."""
    is_ours: bool = True
    """Whether we made it, and so must close it."""

    @classmethod
    def of(cls, given: Any, bet_fraction: float | None, objective: Objective | None) -> Self:
        """Without a bet fraction or an objective, the environment's own count."""
        env, make = _made(given)
        vector = env if isinstance(env, VectorEnv) else None
        if vector or isinstance(env, gymnasium.Env):
            bet_fraction, objective = terms(env, bet_fraction, objective)
            # Ours have compiled twins, which know nothing of a wrapper or a subclass.
            env = env.mdp if type(env) is MDPEnv else env.jax_env if type(env) is ProblemEnv else env
        bet_fraction, objective = 1.0 if bet_fraction is None else bet_fraction, objective or "compound"
        check_bet_and_discount(bet_fraction, 1)
        check_objective(objective)
        mdp = env if isinstance(env, ReturnMDP) else None
        env = _in_jax(env)
        require(
            all(hasattr(env, name) for name in ("reset", "step", "observation_space", "action_space")),
            f"The environment is a {type(env).__name__}. Give {KINDS}.",
        )
        shown, actions = (
            getattr(env, "single_" * bool(vector) + name) for name in ("observation_space", "action_space")
        )
        observations = ObservationSpace.of(shown).with_horizon(mdp.horizon if mdp else None)
        read = EnvTerms(observations, ActionSpace.of(actions), float(bet_fraction), objective == "simple", _masked(env))
        jax_env = None if isinstance(env, gymnasium.Env | VectorEnv) else env
        return cls(read, objective, make, jax_env, mdp, vector, env is not given)

    def copies(self, count: int, entropy: list[int], index: int = 0) -> PythonCopies | SteppedJaxCopies:
        """For Python to step. A vector environment has its own count, and is made anew for an `index` above 0."""
        if self.vector:
            return VectorCopies(self.make() if index else self.vector, self.terms, entropy, self.is_ours or index > 0)
        if self.jax_env is None:
            return GymCopies(self.make, count, self.terms, entropy)
        return SteppedJaxCopies(self.jax_env, count, self.terms, entropy)


def _made(given: Any) -> tuple[Any, Callable[[], Any]]:
    """An environment, and the way to make another. A single one that the user holds is never stepped."""
    if isinstance(given, str):
        given = partial(_registered, given)
    is_function = isinstance(given, type) or (callable(given) and not hasattr(given, "step"))
    env = given() if is_function else given
    make = given if is_function else partial(_copied, env)
    return make() if isinstance(env, gymnasium.Env) and not is_function else env, make


def _masked(env: Any) -> bool:
    if isinstance(env, VectorEnv):
        batch, info = env.reset(seed=0)
        return masks_of(env, list(iterate(env.observation_space, batch)), info)[0] is not None
    if isinstance(env, gymnasium.Env):
        return mask_of(env, *env.reset(seed=0)) is not None
    return hasattr(env, "action_mask")


def _in_jax(env: Any) -> Any:
    """A `JaxEnv` in place of an MDP or of a gymnax environment."""
    return CompiledMDP.of(env) if isinstance(env, ReturnMDP) else Gymnax(env) if hasattr(env, "step_env") else env


def _registered(name: str) -> gymnasium.Env:
    try:
        return gymnasium.make(name)
    except gymnasium.error.Error as error:
        raise InputError(f"Cannot make the environment {name!r}: {error}") from None


def _copied(env: gymnasium.Env) -> gymnasium.Env:
    try:
        return deepcopy(env)
    except (TypeError, RuntimeError) as error:
        raise InputError(f"The environment cannot be copied: {error}. Give a function that makes one.") from None


class CompiledMDP(eqx.Module):
    """A `ReturnMDP` in JAX. With a finite horizon, the observation is the state and the steps left."""

    logits: Values
    next_states: Values
    returns: Values
    terminal: Values
    starts: Values
    horizon: int | None
    finite: bool

    @classmethod
    def of(cls, mdp: ReturnMDP) -> Self:
        with np.errstate(divide="ignore"):
            logits = np.log(mdp.probabilities)
        return cls(logits, mdp.next_states, mdp.returns, mdp.terminal, mdp.starts, mdp.time_limit, bool(mdp.horizon))

    @property
    def observation_space(self) -> spaces.Space:
        return spaces.Discrete(len(self.terminal))

    @property
    def action_space(self) -> spaces.Discrete:
        return spaces.Discrete(self.returns.shape[1])

    def reset(self, key: PRNGKeyArray) -> tuple[Any, Any]:
        state = jax.random.choice(key, self.starts), jnp.int32(self.horizon or 0)
        return state[: 1 + self.finite], state

    def step(self, key: PRNGKeyArray, state: Any, action: Array) -> tuple[Any, Any, Array, Array, dict]:
        place = state[0], action, Categorical(self.logits[state[0], action]).sample(jax.random.uniform(key))
        state, net_return = (self.next_states[place], state[1] - 1), self.returns[place]
        terminated = self.terminal[state[0]] | (self.finite and state[1] == 0)
        return state[: 1 + self.finite], state, net_return, terminated, {"return": net_return}


class Gymnax:
    """A gymnax environment with its default parameters. Its `done` at the time limit is a truncation."""

    def __init__(self, env: Any) -> None:
        self.env, self.params = env, env.default_params
        self.horizon = int(self.params.max_steps_in_episode)
        self.observation_space, self.action_space = (
            spaces.Discrete(space.n)
            if hasattr(space, "n")
            else spaces.Box(np.full(space.shape, space.low, np.float32), np.full(space.shape, space.high, np.float32))
            for space in (env.observation_space(self.params), env.action_space(self.params))
        )

    def reset(self, key: PRNGKeyArray) -> tuple[Any, Any]:
        observation, state = self.env.reset(key, self.params)
        return observation, (observation, state, 0)

    def step(self, key: PRNGKeyArray, state: Any, action: Array) -> tuple[Any, Any, Array, Array, dict]:
        # Only `step` passes through wrappers. It resets when done, so the observation before stands in for the last.
        before, inner, time = state
        observation, inner, reward, done, info = self.env.step(key, inner, action, self.params)
        observation = jax.tree.map(partial(jnp.where, done), before, observation)
        return observation, (observation, inner, time + 1), reward, done & (time + 1 < self.horizon), info
