"""Problems with a known optimum: bets at varying odds, a coin game with a capped prize, and a fishery.

Their dynamics are plain arithmetic, which JAX, NumPy and Python's floats can all run. So as Gymnasium environments
they need no JAX.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple, TypeAlias

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from compoundrl.core.books import Values
from compoundrl.core.compounding import reward
from compoundrl.core.errors import require
from compoundrl.core.objective import Objective
from compoundrl.gym.stepping import (
    Batch,
    Floats,
    Stepped,
    checked_choices,
    checked_share,
    checked_shares,
    chosen,
    reset_needed,
)
from compoundrl.markets.mdp import ReturnMDP, check_objective, check_steps
from compoundrl.settings.fields import sort_keywords

ProblemState: TypeAlias = tuple[Values, ...]

# Bets at varying odds, on which the size of the bet is what there is to learn.
LEAST_OFFER, BEST_OFFER = (0.3, 0.5), (0.7, 2.5)
"""The chance of winning, and what a win pays on each unit staked, are drawn evenly between these."""
LARGEST_BET = 0.95

# The Kelly coin game with a cap on the prize, in which the best bet depends on wealth and on the flips left.
STAKES = 20
"""Action k stakes k twentieths of wealth. No action stakes all, whose loss would have no logarithm."""

# A fishery, in which today's catch lowers every later return.
FIRST_STOCK, LEAST_STOCK, LARGEST_CATCH, FISHING_COST = 0.5, 0.01, 0.9, 0.3
PRICES, BREEDING = (0.5, 2.5), (0.2, 0.8)
"""Each season draws one of the two prices, and one of the two rates of logistic growth, all equally likely."""
STOCKS, CATCHES = np.linspace(LEAST_STOCK, 1, 199), np.linspace(0, LARGEST_CATCH, 91)
"""The grid on which the optimum is computed."""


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
    def first(self, uniforms: Values) -> ProblemState:
        """An episode's first state."""

    @abstractmethod
    def move(
        self, state: ProblemState, action: Values, uniforms: Values, xp: Any
    ) -> tuple[ProblemState, Values, Values]:
        """The next state, the rate of return on wealth, and whether the episode has terminated."""

    @abstractmethod
    def optimum(self) -> Optimum:
        """The best policy and its growth."""

    def observe(self, state: ProblemState) -> ProblemState:
        """The parts of the observation."""
        return state

    def reset(self, key: Any) -> tuple[Values, ProblemState]:
        """In JAX: the first observation and state."""
        import jax

        return self._observed(self.first(jax.random.uniform(key, (self.draws,))))

    def step(
        self, key: Any, state: ProblemState, action: Values
    ) -> tuple[Values, ProblemState, Values, Values, dict[str, Any]]:
        """In JAX: the observation, the state, the return, whether the episode has terminated, and no info."""
        import jax

        uniforms = jax.random.uniform(key, (self.draws,))
        state, net_return, terminated = self.move(state, jax.numpy.reshape(action, ()), uniforms, jax.numpy)
        return *self._observed(state), net_return, jax.numpy.asarray(terminated), {}

    def _observed(self, state: ProblemState) -> tuple[Values, ProblemState]:
        import jax.numpy as jnp

        state = tuple(jnp.asarray(part, jnp.float32) for part in state)
        return jnp.stack(self.observe(state)), state


@dataclass(frozen=True)
class Bets(Problem):
    """Each step offers a new bet, whose chance and odds are seen. The action is the share of wealth to stake."""

    horizon: int = 100

    draws = 3
    observation_space = spaces.Box(np.array(LEAST_OFFER, np.float32), np.array(BEST_OFFER, np.float32))
    action_space = spaces.Box(0, LARGEST_BET, (1,))

    def __post_init__(self) -> None:
        check_steps(horizon=self.horizon)

    def first(self, uniforms: Values) -> ProblemState:
        return tuple(LEAST_OFFER[part] + (BEST_OFFER[part] - LEAST_OFFER[part]) * uniforms[part] for part in range(2))

    def move(
        self, state: ProblemState, action: Values, uniforms: Values, xp: Any
    ) -> tuple[ProblemState, Values, Values]:
        chance, odds = state
        return self.first(uniforms), action * ((uniforms[2] < chance) * (1 + odds) - 1), False

    def optimum(self) -> Optimum:
        """Kelly's bet on each offer, and its growth by the midpoint rule."""
        midpoints = (np.arange(500) + 0.5) / 500
        chance, odds = offers = self.first(np.meshgrid(midpoints, midpoints))
        bet = _kelly(np.stack(offers, axis=-1))[..., 0]
        return Optimum(float(np.mean(chance * np.log1p(bet * odds) + (1 - chance) * np.log1p(-bet))), _kelly)


def _kelly(observation: NDArray) -> NDArray:
    chance, odds = np.split(np.asarray(observation), 2, axis=-1)
    return np.maximum(chance - (1 - chance) / odds, 0)


@dataclass(frozen=True)
class CappedCoin(Problem):
    """Even-money flips of a coin that wins with `chance`, in whole dollars, from `wealth` to at most `cap`.

    A player at the cap sits the remaining flips out, so that growth a step ranks policies as final wealth does.
    """

    chance: float = 0.6
    wealth: int = 25
    cap: int = 250
    horizon: int = 300

    draws = 1
    observation_space = spaces.Box(0, 1, (2,))
    action_space = spaces.Discrete(STAKES)

    def __post_init__(self) -> None:
        check_steps(horizon=self.horizon, wealth=self.wealth, cap=self.cap)
        require(0 < self.chance < 1, f"chance is {self.chance}. Give a probability between 0 and 1.")
        require(self.wealth < self.cap <= 100_000, f"cap is {self.cap}. Give more than the wealth, up to 100,000.")

    def first(self, uniforms: Values) -> ProblemState:
        return self.wealth, self.horizon

    def observe(self, state: ProblemState) -> ProblemState:
        """Wealth as a share of the cap, and the share of the flips that is left."""
        return state[0] / self.cap, state[1] / self.horizon

    def action_mask(self, state: ProblemState) -> Values:
        """The stakes up to the first that can reach the cap. Any larger one would be cut to the same."""
        return (np.arange(STAKES) - 1) * state[0] // STAKES < self.cap - state[0]

    def move(
        self, state: ProblemState, action: Values, uniforms: Values, xp: Any
    ) -> tuple[ProblemState, Values, Values]:
        wealth, left = state
        gain = xp.clip(action * wealth // STAKES, 0, self.cap - wealth) * (2 * (uniforms[0] < self.chance) - 1)
        return (wealth + gain, left - 1), gain / wealth, left == 1

    def mdp(self) -> ReturnMDP:
        """The same game, whose state is the wealth in dollars. State 0 is never reached."""
        wealth, action, lost = np.indices((self.cap + 1, STAKES, 2))
        (after, _), returns, _ = self.move((wealth.clip(1), 0), action, [lost], np)
        chances = np.where(lost, 1 - self.chance, self.chance)
        return ReturnMDP(chances, after, returns, start=self.wealth, horizon=self.horizon)

    def optimum(self) -> Optimum:
        """By backward induction over every wealth and flip."""
        from compoundrl.rl.tabular.planning import solve

        q = solve(self.mdp(), discount=1, by_step=True)
        best = q.argmax(axis=-1)

        def policy(observation: NDArray) -> NDArray:
            counts = np.rint(np.multiply(observation, (self.cap, self.horizon))).astype(int)
            return best[-counts[..., 1], counts[..., 0]]

        return Optimum(float(q[0, self.wealth].max() / self.horizon), policy)


@dataclass(frozen=True)
class Fishery(Problem):
    """The stock of fish is seen, as a share of what the sea can hold. The action is the share of it to catch.

    The return is catch × (price × stock − cost), and the fish that are left then breed.
    """

    horizon: int = 200

    draws = 2
    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Box(0, LARGEST_CATCH, (1,))

    def __post_init__(self) -> None:
        check_steps(horizon=self.horizon)

    def first(self, uniforms: Values) -> ProblemState:
        return (FIRST_STOCK,)

    def move(
        self, state: ProblemState, action: Values, uniforms: Values, xp: Any
    ) -> tuple[ProblemState, Values, Values]:
        (stock,) = state
        price, breeding = (
            low + (high - low) * (uniforms[draw] >= 0.5) for draw, (low, high) in enumerate((PRICES, BREEDING))
        )
        left = stock * (1 - action)
        bred = xp.clip(left + breeding * left * (1 - left), LEAST_STOCK, 1)
        return (bred,), action * (price * stock - FISHING_COST), False

    def mdp(self, **options: Any) -> ReturnMDP:
        """The fishery on `STOCKS` and `CATCHES`, with `ReturnMDP`'s options.

        A stock between two points of the grid goes to either, with the chances that keep its mean.
        """
        stock, catch, price, breeding, upper = np.indices((len(STOCKS), len(CATCHES), 2, 2, 2))
        (bred,), returns, _ = self.move((STOCKS[stock],), CATCHES[catch], (price, breeding), np)
        place = np.interp(bred, STOCKS, np.arange(len(STOCKS)))
        chances = np.where(upper, place % 1, 1 - place % 1) / 4
        tables = chances, np.where(upper, np.ceil(place), np.floor(place)), returns
        return ReturnMDP(*(np.reshape(table, (*stock.shape[:2], -1)) for table in tables), **options)

    def optimum(self) -> Optimum:
        """The policy that grows fastest in the long run, since the end of an episode cannot be seen coming."""
        from compoundrl.rl.tabular.planning import solve, state_values

        best = solve(self.mdp(), discount=1 - 1e-5).argmax(axis=1)
        values = state_values(self.mdp(horizon=self.horizon), discount=1, policy=best)
        growth = np.interp(FIRST_STOCK, STOCKS, values) / self.horizon
        return Optimum(float(growth), lambda observation: np.interp(observation, STOCKS, CATCHES[best]))


PROBLEMS = {kind.__name__: kind for kind in (Bets, CappedCoin, Fishery)}


class ProblemEnv(gymnasium.Env):
    """One episode at a time. The options are the problem's fields. An action outside its bounds is cut to them."""

    def __init__(
        self, problem: str, objective: Objective = "compound", render_mode: str | None = None, **options: Any
    ) -> None:
        self.jax_env = self.problem = _made(problem, objective, options)
        self.optimum, self.metadata = self.problem.optimum, self.metadata | {"objective": objective}
        # Copies, because a space holds a random generator, and the problem's spaces are shared.
        self.observation_space, self.action_space = (
            copy(self.problem.observation_space),
            copy(self.problem.action_space),
        )
        self._objective, self._steps_left, space = objective, 0, self.problem.action_space
        self._action: Callable[[Any], float] = (
            partial(chosen, {number: number for number in range(space.n)})
            if isinstance(space, spaces.Discrete)
            else partial(_clipped, space.low.item(), space.high.item())
        )

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[NDArray, dict]:
        super().reset(seed=seed)
        self._state, self._steps_left = self.problem.first(self._uniforms()), self.problem.horizon
        return np.array(self.problem.observe(self._state), np.float32), _mask(self.problem, self._state)

    def step(self, action: Any) -> tuple[NDArray, float, bool, bool, dict[str, Any]]:
        if not self._steps_left:
            raise reset_needed()
        problem = self.problem
        self._state, net_return, terminated = problem.move(self._state, self._action(action), self._uniforms(), Floats)
        self._steps_left = 0 if terminated else self._steps_left - 1
        observation = np.array(problem.observe(self._state), np.float32)
        paid = reward(1 + net_return, self._objective, Floats)
        info = {"return": net_return, **_mask(problem, self._state)}
        return observation, paid, terminated, not (terminated or self._steps_left), info

    def _uniforms(self) -> list[float]:
        return self.np_random.random(self.problem.draws).tolist()


class ProblemVectorEnv(Batch):
    """`num_envs` of `ProblemEnv`, stepped as arrays."""

    def __init__(
        self,
        num_envs: int,
        problem: str,
        objective: Objective = "compound",
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        self.jax_env = self.problem = _made(problem, objective, options)
        super().__init__(num_envs, self.problem.observation_space, self.problem.action_space)
        self.optimum, self.metadata["objective"] = self.problem.optimum, objective
        self._state: ProblemState = (0.0,) * self.problem.observation_space.shape[0]
        self._ages = np.zeros(num_envs, np.int64)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[NDArray, dict]:
        super().reset(seed=seed)
        return self._begun(self._to_reset(options))

    def step(self, actions: Any) -> Stepped:
        if self._ended is None:
            raise reset_needed()
        playing = ~self._ended
        self._state, returns, terminated = self.problem.move(self._state, self._actions(actions), self._uniforms(), np)
        self._ages += 1
        observations, info = self._begun(self._ended)
        returns, terminated = returns * playing, terminated & playing
        self._ended = terminated | (self._ages == self.problem.horizon)
        rewards = reward(1 + returns, self.metadata["objective"], np)
        info |= {"return": returns, "_return": playing}
        return observations, rewards, terminated, self._ended & ~terminated, info

    def _begun(self, which: NDArray[np.bool_]) -> tuple[NDArray, dict[str, Any]]:
        """The observations and info, once the episodes `which` have begun anew."""
        if which.any():
            first, self._ages[which] = self.problem.first(self._uniforms()), 0
            self._state = tuple(np.where(which, *parts) for parts in zip(first, self._state, strict=True))
        columns = tuple(part[:, None] for part in self._state)
        return np.hstack(self.problem.observe(columns), dtype=np.float32), _mask(self.problem, columns)

    def _actions(self, actions: Any) -> NDArray:
        space = self.problem.action_space
        if isinstance(space, spaces.Discrete):
            return checked_choices(self.num_envs, int(space.n), actions)
        return checked_shares((self.num_envs, 1), actions).clip(space.low, space.high)

    def _uniforms(self) -> NDArray:
        return self.np_random.random((self.problem.draws, self.num_envs))


def _clipped(low: float, high: float, action: Any) -> float:
    return Floats.clip(checked_share(action), low, high)


def _made(name: str, objective: Objective, options: dict[str, Any]) -> Problem:
    check_objective(objective)
    return PROBLEMS[name](**sort_keywords(options, PROBLEMS[name])[0])


def _mask(problem: Problem, state: ProblemState) -> dict[str, Any]:
    return {"action_mask": problem.action_mask(state).astype(np.int8)} if hasattr(problem, "action_mask") else {}
