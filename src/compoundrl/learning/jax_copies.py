"""Many copies of a pure JAX environment, stepped as one."""

from typing import Any, NamedTuple, Protocol, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree
from numpy.typing import NDArray

from compoundrl.core.errors import require
from compoundrl.learning.environments import NEVER, Outcome, Seen, Terms
from compoundrl.nn.closed import Closed
from compoundrl.nn.compilation import compiled
from compoundrl.nn.training import as_key


class JaxEnv(Protocol):
    """One episode as pure functions. It may also have `horizon`, a time limit, and `action_mask(state)`."""

    observation_space: Any
    action_space: Any

    def reset(self, key: PRNGKeyArray) -> tuple[PyTree, PyTree]:
        """The first observation and state."""

    def step(self, key: PRNGKeyArray, state: PyTree, action: Array) -> tuple[PyTree, PyTree, Array, Array, dict]:
        """The observation, the state, the rate of return, whether the episode has terminated, and any info."""


class Episodes(NamedTuple):
    """The state of the copies of a pure JAX environment."""

    seen: Seen
    state: PyTree
    steps_left: Array


class JaxCopies(eqx.Module):
    """Copies of a pure JAX environment, inside compiled code."""

    env: Closed
    terms: Terms = eqx.field(static=True)

    @classmethod
    def of(cls, env: JaxEnv, terms: Terms) -> Self:
        return cls(Closed.of(env), terms)

    def reset(self, keys: PRNGKeyArray) -> Episodes:
        """A copy for each key."""
        return jax.vmap(self._reset)(keys)

    def step(self, episodes: Episodes, actions: Array, keys: PRNGKeyArray) -> tuple[Episodes, Outcome]:
        """A step of each copy, with no reset."""
        return jax.vmap(self._step)(episodes, actions, keys)

    def _reset(self, key: PRNGKeyArray) -> Episodes:
        env = self.env.opened()
        observation, state = env.reset(key)
        # Arrays of fixed types, since a loop's state may not change type, and a Python number has none.
        state = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), state)
        return Episodes(self._seen(observation, state), state, jnp.int32(getattr(env, "horizon", None) or NEVER))

    def _step(self, now: Episodes, action: Array, key: Array) -> tuple[Episodes, Outcome]:
        observation, state, reward, terminated, info = self.env.opened().step(key, now.state, action)
        net_return = self.terms.bet_fraction * jnp.reshape(info.get("return", reward), ()).astype(jnp.float32)
        terminated = jnp.reshape(terminated, ()).astype(bool)
        if "return" in info or not self.terms.points:
            terminated |= net_return <= -1
        after = Episodes(self._seen(observation, state), state, now.steps_left - 1)
        return after, Outcome(net_return, after.seen, terminated, terminated | (after.steps_left == 0))

    def _seen(self, observation: PyTree, state: PyTree) -> Seen:
        env = self.env.opened()
        row = jnp.concatenate([jnp.ravel(part).astype(jnp.float32) for part in jax.tree.leaves(observation)])
        require(
            len(row) == len(self.terms.observations.counts),
            f"An observation is {len(row)} numbers, which does not fit the observation_space. Make them agree.",
        )
        return Seen(row, jnp.asarray(env.action_mask(state), bool) if hasattr(env, "action_mask") else None)


class SteppedJaxCopies:
    """A pure JAX environment that Python steps, as it does `GymCopies`, for one episode in each copy."""

    def __init__(self, env: JaxEnv, count: int, terms: Terms, entropy: list[int]) -> None:
        self._copies, self._count, self._rng = JaxCopies.of(env, terms), count, np.random.default_rng(entropy)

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
