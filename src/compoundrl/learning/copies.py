"""Many copies of a Gymnasium or pure JAX environment, stepped as one, and what passes between them and a learner."""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import astuple
from types import ModuleType
from typing import Any, NamedTuple, Protocol, Self

import equinox as eqx
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree
from numpy.typing import NDArray

from compoundrl.core.books import Values
from compoundrl.core.errors import InputError, require
from compoundrl.gym.wrapper import ReturnReader, as_number
from compoundrl.learning.luck import Twin
from compoundrl.learning.spaces import ActionSpace, ObservationSpace
from compoundrl.nn.compilation import Closed, compiled
from compoundrl.nn.training import as_key

NEVER = 2**31 - 1
"""The steps left in an episode that has no time limit."""


class EnvTerms(NamedTuple):
    """How an environment's numbers are read."""

    observations: ObservationSpace
    actions: ActionSpace
    bet_fraction: float
    points: bool
    """Whether a reward may be mere points, so that only `info["return"]` can show ruin."""
    masked: bool
    memory: bool = False
    """Whether the policy remembers."""

    def fits(self, other: Self) -> bool:
        """Whether a policy for these spaces can act in the other's."""
        ours, theirs = (one.observations.counts[: one.observations.columns] for one in (self, other))
        return ours == theirs and self.actions == other.actions

    def to_json(self) -> list:
        """As text, since JSON has no infinity for an action's bounds."""
        shape, low, high, *kinds = astuple(self.actions)
        return [astuple(self.observations), (shape, [*map(str, low)], [*map(str, high)], *kinds), *self[2:]]

    @classmethod
    def from_json(cls, saved: list) -> Self:
        (counts, starts, positive, shape, horizon), (parts, low, high, *kinds), *rest = saved
        observations = ObservationSpace(
            tuple(counts), tuple(starts), tuple(positive), shape if shape is None else tuple(shape), horizon
        )
        return cls(
            observations, ActionSpace(tuple(parts), tuple(map(float, low)), tuple(map(float, high)), *kinds), *rest
        )


class Seen(NamedTuple):
    """What a policy decides on, a row for each copy."""

    rows: Values
    mask: Values
    """Which discrete actions are allowed. None if the environment has no masks."""
    memory: Values = None
    """What the policy keeps of the episode's earlier steps, if it remembers."""


class Outcome(NamedTuple):
    """What came of an action."""

    net_return: Values
    """f·R, the return on wealth."""
    following: Seen
    """Before any reset."""
    terminated: Values
    ended: Values
    """Terminated or truncated."""
    ruined: Values
    played: Values = None
    """False where a vector environment spent the step on a reset. None if it never does."""


class PythonCopies(ABC):
    """Copies that Python steps. An episode that ends begins anew at once."""

    def __init__(self, count: int, terms: EnvTerms, entropy: list[int]) -> None:
        self.terms, self._rng = terms, np.random.default_rng(entropy)
        self._returns = ReturnReader(0 if terms.points else terms.bet_fraction)
        self.observations: list = [None] * count
        self._masks: list = [None] * count

    def __len__(self) -> int:
        return len(self.observations)

    def reset(self, leaders: NDArray, steps_left: NDArray, mirrored: bool = False) -> Seen:
        """Begin episodes that are cut after `steps_left`. A copy begins anew when its leader does, with its seed.

        If `mirrored`, every other group to begin meets the opposite of the luck of the one before.
        """
        self._leaders, self._steps_left = leaders, steps_left.copy()
        self._is_mirrored = mirrored
        self._unmatched: np.random.SeedSequence | None = None
        self._begin(np.ones(len(self), bool), self._seeds())
        return self._seen()

    @abstractmethod
    def step(self, actions: Any) -> tuple[Seen, Outcome]:
        """What the copies now see, and what came of the `actions`."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _begin(self, which: NDArray[np.bool_], seeds: list[int]) -> None: ...

    def _outcome(
        self, returns: NDArray, following: Seen, terminated: NDArray, ended: NDArray, declared: Any
    ) -> Outcome:
        """`declared` is where the return is the info's."""
        self._returns.check(returns, terminated | declared)
        returns = returns * self.terms.bet_fraction
        ruined = (returns <= -1) & declared if self.terms.points else returns <= -1
        return Outcome(returns.astype(np.float32), following, terminated | ruined, ended | ruined, ruined)

    def _continued(self, outcome: Outcome) -> tuple[Seen, Outcome]:
        self._steps_left -= 1
        if not (ended := outcome.ended | (self._steps_left == 0)).any():
            return outcome.following, outcome
        ended |= (ended | np.isin(np.arange(len(self)), self._leaders[outcome.ruined]))[self._leaders]
        self._begin(ended, self._seeds())
        self._steps_left[ended] = NEVER
        return self._seen(), outcome._replace(ended=ended)

    def _mirror(self, envs: Sequence[gymnasium.Env], which: NDArray[np.bool_], seeds: list[int]) -> None:
        """After a reset, give each copy whose `np_random` took its seed a `Twin` in its place."""
        for leader in np.unique(self._leaders[which]):
            is_mirror = self._unmatched is not None
            luck = self._unmatched or np.random.SeedSequence([seeds[leader], 0, 1])
            self._unmatched = None if is_mirror else luck
            for copy in np.flatnonzero(which & (self._leaders == leader)).tolist():
                if (env := envs[copy]).np_random_seed == seeds[copy]:
                    env.np_random = Twin(env.np_random.bit_generator, np.random.default_rng(luck), is_mirror)

    def _seeds(self) -> list[int]:
        return self._rng.integers(2**31, size=len(self))[self._leaders].tolist()

    def _seen(self) -> Seen:
        rows, count = self.terms.observations.rows(self.observations), len(self)
        if len(rows) != count:
            raise InputError(f"The observation {self.observations[0]} does not fit the observation_space.")
        return Seen(rows, self.terms.actions.checked_masks(self._masks, count) if self.terms.masked else None)


class GymCopies(PythonCopies):
    """Gymnasium environments."""

    def __init__(self, make: Callable[[], gymnasium.Env], count: int, terms: EnvTerms, entropy: list[int]) -> None:
        super().__init__(count, terms, entropy)
        self.envs = [make() for _ in range(count)]
        require(
            len({id(env.unwrapped) for env in self.envs}) == count,
            "The function gave the same environment twice. Make it build a new one at each call.",
        )
        self._generators = [list(_generators(env)) for env in self.envs]

    def step(self, actions: Any) -> tuple[Seen, Outcome]:
        steps = [env.step(action) for env, action in zip(self.envs, actions, strict=True)]
        observations, rewards, terminated, truncated, infos = zip(*steps, strict=True)
        self.observations = list(observations)
        if self.terms.masked:
            for copy, info in enumerate(infos):
                self._saw(copy, observations[copy], info)
        returns = np.array([as_number(info.get("return", paid)) for info, paid in zip(infos, rewards, strict=True)])
        stopped, cut, declared = np.array(
            [[*map(bool, terminated)], [*map(bool, truncated)], ["return" in one for one in infos]]
        )
        return self._continued(self._outcome(returns, self._seen(), stopped, stopped | cut, declared))

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _begin(self, which: NDArray[np.bool_], seeds: list[int]) -> None:
        for copy in np.flatnonzero(which).tolist():
            for index, generator in enumerate(self._generators[copy], 1):
                _seed(generator, index << 32 | seeds[copy])
            self._saw(copy, *self.envs[copy].reset(seed=seeds[copy]))
        if self._is_mirrored:
            self._mirror(self.envs, which, seeds)

    def _saw(self, copy: int, observation: Any, info: dict) -> None:
        self.observations[copy] = observation
        # An episode's last step may come without a mask, which then means nothing.
        if self.terms.masked and (mask := mask_of(self.envs[copy], observation, info)) is not None:
            self._masks[copy] = mask


def _generators(env: gymnasium.Env) -> Iterator[Any]:
    """The random generators among an environment's attributes, and theirs.

    `reset(seed)` may not reach them. Copies would then replay one random sequence, and be taken for many.
    """
    waiting: list[Any] = [env]
    visited = set()
    while waiting:
        holder = waiting.pop()
        if id(holder) not in visited and not isinstance(holder, type | ModuleType | gymnasium.Space):
            visited.add(id(holder))
            waiting.extend(getattr(holder, "__dict__", {}).values())
            if isinstance(holder, np.random.Generator | np.random.RandomState | random.Random):
                yield holder


def _seed(generator: Any, seed: int) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    else:
        generator.seed(seed if isinstance(generator, random.Random) else divmod(seed, 2**32))


def mask_in(source: Any) -> Any:
    """The mask in an observation or an info, if there is one."""
    return source.get("action_mask") if isinstance(source, Mapping) else None


def mask_of(env: gymnasium.Env, observation: Any, info: Mapping[str, Any]) -> Any:
    """By Gymnasium's convention, PettingZoo's or sb3-contrib's."""
    if (mask := mask_in(info)) is not None or (mask := mask_in(observation)) is not None:
        return mask
    return env.get_wrapper_attr("action_masks")() if env.has_wrapper_attr("action_masks") else None


class JaxEnv(Protocol):
    """One episode as pure functions. It may also have `horizon`, a time limit, and `action_mask(state)`."""

    observation_space: Any
    action_space: Any

    def reset(self, key: PRNGKeyArray) -> tuple[PyTree, PyTree]:
        """The first observation and state."""

    def step(self, key: PRNGKeyArray, state: PyTree, action: Array) -> tuple[PyTree, PyTree, Array, Array, dict]:
        """The observation, the state, the rate of return, whether the episode has terminated, and any info."""


class CopiesState(NamedTuple):
    """The state of the copies of a pure JAX environment."""

    seen: Seen
    state: PyTree
    steps_left: Array


class JaxCopies(eqx.Module):
    """Copies of a pure JAX environment, inside compiled code."""

    env: Closed
    terms: EnvTerms = eqx.field(static=True)

    @classmethod
    def of(cls, env: JaxEnv, terms: EnvTerms) -> Self:
        return cls(Closed.of(env), terms)

    def reset(self, keys: PRNGKeyArray) -> CopiesState:
        """A copy for each key."""
        return jax.vmap(self._reset)(keys)

    def step(self, episodes: CopiesState, actions: Array, keys: PRNGKeyArray) -> tuple[CopiesState, Outcome]:
        """A step of each copy, with no reset."""
        return jax.vmap(self._step)(episodes, actions, keys)

    def _reset(self, key: PRNGKeyArray) -> CopiesState:
        env = self.env.opened()
        observation, state = env.reset(key)
        # Arrays of fixed types, since a loop's state may not change type, and a Python number has none.
        state = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), state)
        return CopiesState(self._seen(observation, state), state, jnp.int32(getattr(env, "horizon", None) or NEVER))

    def _step(self, now: CopiesState, action: Array, key: Array) -> tuple[CopiesState, Outcome]:
        observation, state, reward, terminated, info = self.env.opened().step(key, now.state, action)
        net_return = self.terms.bet_fraction * jnp.reshape(info.get("return", reward), ()).astype(jnp.float32)
        ruined = (net_return <= -1) & ("return" in info or not self.terms.points)
        terminated = jnp.reshape(terminated, ()).astype(bool) | ruined
        after = CopiesState(self._seen(observation, state), state, now.steps_left - 1)
        return after, Outcome(net_return, after.seen, terminated, terminated | (after.steps_left == 0), ruined)

    def _seen(self, observation: PyTree, state: PyTree) -> Seen:
        env = self.env.opened()
        row = jnp.concatenate([jnp.ravel(part).astype(jnp.float32) for part in jax.tree.leaves(observation)])
        require(
            len(row) == len(self.terms.observations.counts),
            f"An observation is {len(row)} numbers, which does not fit the observation_space. Make them agree.",
        )
        masks = self.terms.actions.checked_masks(env.action_mask(state), 1, jnp) if self.terms.masked else [None]
        return Seen(row, masks[0])


class SteppedJaxCopies:
    """A pure JAX environment that Python steps, as it does `GymCopies`, for one episode in each copy."""

    def __init__(self, env: JaxEnv, count: int, terms: EnvTerms, entropy: list[int]) -> None:
        self._copies, self._count, self._rng = JaxCopies.of(env, terms), count, np.random.default_rng(entropy)

    def __len__(self) -> int:
        return self._count

    @property
    def observations(self) -> list:
        return self._copies.terms.observations.as_given(np.asarray(self._episodes.seen.rows))

    def reset(self, leaders: NDArray, steps_left: NDArray) -> Seen:
        self._episodes = _reset(self._copies, self._key_data())
        return jax.device_get(self._episodes.seen)

    def step(self, actions: Any) -> tuple[Seen, Outcome]:
        space = self._copies.terms.actions
        given = np.reshape(actions, (self._count, -1))
        actions = given.clip(space.low, space.high)
        require(
            given.shape[1] == len(space.low) and not (space.discrete and (actions.round() != given).any()),
            "The policy gave an action that is not in the action_space. Make it keep to that.",
        )
        actions = actions.reshape(-1, *space.shape).astype(np.int32 if space.discrete else np.float32)
        self._episodes, outcome = _step(self._copies, self._episodes, actions, self._key_data())
        outcome = jax.device_get(outcome)
        return outcome.following, outcome

    def close(self) -> None:
        """It holds nothing."""

    def _key_data(self) -> NDArray[np.uint32]:
        return self._rng.integers(2**32, size=(self._count, 2), dtype=np.uint32)


_reset = compiled(lambda copies, keys: copies.reset(as_key(keys)))


_step = compiled(lambda copies, episodes, actions, keys: copies.step(episodes, actions, as_key(keys)))
