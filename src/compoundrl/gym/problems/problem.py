"""A problem's dynamics as plain arithmetic, which JAX, NumPy and Python's floats can all run."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, TypeAlias

from gymnasium import spaces
from numpy.typing import NDArray

from compoundrl.core.books import Values

State: TypeAlias = tuple[Values, ...]


class Optimum(NamedTuple):
    """The most that a learner can reach."""

    growth: float
    """Expected log growth a step, over whole episodes."""
    policy: Callable[[NDArray], NDArray]
    """The action for an observation, or for many on leading axes."""


class Problem(ABC):
    """`reset` and `step` make it a pure JAX environment, and `ProblemEnv` a Gymnasium one.

    `uniforms` are `draws` random numbers from [0, 1), and `xp` is the array namespace. The state is observed whole.
    """

    draws: ClassVar[int]
    observation_space: ClassVar[spaces.Box]
    action_space: ClassVar[spaces.Box | spaces.Discrete]
    horizon: int
    """The steps of an episode."""

    @abstractmethod
    def first(self, uniforms: Values) -> State:
        """An episode's first state."""

    @abstractmethod
    def move(self, state: State, action: Values, uniforms: Values, xp: Any) -> tuple[State, Values, Values]:
        """The next state, the rate of return on wealth, and whether the episode has terminated."""

    @abstractmethod
    def optimum(self) -> Optimum:
        """The best policy and its growth."""

    def observe(self, state: State) -> State:
        """The parts of the observation."""
        return state

    def reset(self, key: Any) -> tuple[Values, State]:
        """In JAX: the first observation and state."""
        import jax

        return self._observed(self.first(jax.random.uniform(key, (self.draws,))))

    def step(self, key: Any, state: State, action: Values) -> tuple[Values, State, Values, Values, dict[str, Any]]:
        """In JAX: the observation, the state, the return, whether the episode has terminated, and no info."""
        import jax

        uniforms = jax.random.uniform(key, (self.draws,))
        state, net_return, terminated = self.move(state, jax.numpy.reshape(action, ()), uniforms, jax.numpy)
        return *self._observed(state), net_return, jax.numpy.asarray(terminated), {}

    def _observed(self, state: State) -> tuple[Values, State]:
        import jax.numpy as jnp

        state = tuple(jnp.asarray(part, jnp.float32) for part in state)
        return jnp.stack(self.observe(state)), state
