"""Exact values of a return-based MDP by policy iteration: equations 9 and 10, and their optimum."""

import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import spsolve

from compoundrl.core.compounding import check_bet_and_discount
from compoundrl.core.errors import require
from compoundrl.core.objective import Objective
from compoundrl.markets.mdp import ReturnMDP, check_size
from compoundrl.rl.tabular.safety import allowed_in, aversion_of, reward_until_ruin
from compoundrl.settings.study import Settings

ENDLESS = (
    "With discount 1 the values are undefined, because an episode can go on for ever. Give a discount below 1, "
    "such as 0.99, or a horizon."
)


def solve(
    mdp: ReturnMDP,
    bet_fraction: ArrayLike = 1.0,
    discount: float = 0.9,
    *,
    objective: Objective = "compound",
    policy: ArrayLike | None = None,
    by_step: bool = False,
    drawdown_limit: float | None = None,
    drawdown_probability: float = Settings.drawdown_probability,
) -> NDArray[np.float64]:
    """Q*, (states, actions); with a `policy`, its Qπ (equation 10).

    A policy is one action per state, or probabilities of the shape (states, actions). With a finite horizon it
    may have a first axis of steps, and the values are those at the first step, or with `by_step` at each.

    What can end in ruin is worth −∞, and so is what breaks a `drawdown_limit`. Where every action can, Q* keeps the
    growth until then for the safest ones, so that its largest entry is still the action to take.
    """
    aversion = aversion_of(drawdown_limit, drawdown_probability)
    require(policy is None or not aversion, "A drawdown limit chooses the policy. Give only one of the two.")
    require(mdp.horizon or not by_step, "Without a horizon the values are the same at every step. Leave by_step out.")
    problem = Planner.of(mdp, bet_fraction, discount, objective)
    if policy is None:
        allowed, notes = allowed_in(mdp, bet_fraction, objective, aversion)
        q = problem.best(allowed)
        for note in notes:
            warnings.warn(note, stacklevel=2)
    else:
        choices = as_probabilities(mdp, policy)
        q = np.where(problem.can_be_ruined(choices), -np.inf, problem.action_values(choices))
    return q[0] if mdp.horizon and not by_step else q


def state_values(
    mdp: ReturnMDP,
    bet_fraction: ArrayLike = 1.0,
    discount: float = 0.9,
    *,
    objective: Objective = "compound",
    policy: ArrayLike | None = None,
    by_step: bool = False,
) -> NDArray[np.float64]:
    """V*, (states,); with a `policy`, its Vπ (equation 9). It is −∞ where ruin can follow."""
    q = solve(mdp, bet_fraction, discount, objective=objective, policy=policy, by_step=by_step or bool(mdp.horizon))
    choices = greedy(q) if policy is None else as_probabilities(mdp, policy)
    q = np.where(Planner.of(mdp, bet_fraction, discount, objective).can_be_ruined(choices), -np.inf, q)
    values = np.vecdot(choices, np.where(choices > 0, q, 0))
    return values[0] if mdp.horizon and not by_step else values


def improving(
    values_of: Callable[[NDArray], NDArray], choices: NDArray, allowed: ArrayLike = True
) -> Iterator[NDArray[np.float64]]:
    """Qπ of the policy `choices`, and then of each better one among the `allowed` actions. The last is Q*.

    A policy gives each action's probability. It has the shape of its Q, with the actions on the last axis.
    """
    tried = set()
    while (policy := choices.tobytes()) not in tried:
        tried.add(policy)
        yield (offered := np.where(allowed, q := values_of(choices), -np.inf))
        # Only a gain beyond rounding changes an action, or tied actions could take turns.
        better = offered.max(axis=-1) - np.vecdot(choices, q) > 1e-12 * np.abs(q).max()
        choices = np.where(better[..., None], greedy(offered), choices)


def greedy(q: NDArray) -> NDArray[np.float64]:
    """The policy that always takes the action of the highest value."""
    return np.eye(q.shape[-1])[q.argmax(axis=-1)]


class Planner(NamedTuple):
    """An MDP on given terms. Ruin ends an episode, and values hold the rewards before it."""

    mdp: ReturnMDP
    onward: NDArray
    """The probabilities of the outcomes that are not ruin."""
    rewards: NDArray
    ruin: NDArray
    """The last two are expected ones, (states, actions)."""
    discount: float

    @classmethod
    def of(cls, mdp: ReturnMDP, bet_fraction: ArrayLike, discount: float, objective: Objective) -> Self:
        check_bet_and_discount(1, discount)
        onward = mdp.surviving(bet_fraction, objective)
        rewards = np.vecdot(onward, reward_until_ruin(mdp.factors(bet_fraction), objective))
        return cls(mdp, onward, rewards, (mdp.probabilities - onward).sum(axis=-1), discount)

    def best(self, allowed: NDArray[np.bool_]) -> NDArray:
        if self.mdp.horizon:
            return np.where(
                allowed, self._backwards(lambda step, q: q.max(1, initial=-np.inf, where=allowed[step])), -np.inf
            )
        *_, q = improving(self.action_values, allowed / allowed.sum(axis=1, keepdims=True), allowed)
        require(self.discount < 1 or not _can_put_off_a_loss(self.mdp, q), ENDLESS)
        return q

    def action_values(self, choices: NDArray) -> NDArray:
        mdp = self.mdp
        if mdp.horizon:
            return self._backwards(lambda step, q: np.vecdot(choices[step] if choices.ndim == 3 else choices, q))
        moves = self._moves(choices)
        ends = mdp.terminal | (np.vecdot(choices, self.ruin) > 0)
        require(self.discount < 1 or _leading_to(ends, moves).all(), ENDLESS)
        system = sparse.eye_array(mdp.states) - self.discount * moves
        return self._before(np.atleast_1d(spsolve(system.tocsc(), np.vecdot(choices, self.rewards))))

    def can_be_ruined(self, choices: NDArray) -> NDArray[np.bool_] | bool:
        """For each action, if the policy `choices` follows it."""
        if not self.ruin.any():
            return False
        chances = self._replace(rewards=self.ruin, discount=1.0)
        if self.mdp.horizon:
            return chances.action_values(choices) > 0
        return chances._before(_leading_to(np.vecdot(choices, self.ruin) > 0, self._moves(choices))) > 0

    def _before(self, values: NDArray) -> NDArray:
        return self.rewards + self.discount * np.vecdot(self.onward, values[self.mdp.next_states])

    def _backwards(self, value_of: Callable[[int, NDArray], NDArray]) -> NDArray:
        check_size(horizon := self.mdp.horizon or 0, *self.rewards.shape)
        q, values = np.empty((horizon, *self.rewards.shape)), np.zeros(self.mdp.states)
        for step in reversed(range(horizon)):
            q[step] = self._before(values)
            values = value_of(step, q[step])
        return q

    def _moves(self, choices: NDArray) -> sparse.csr_array:
        mdp = self.mdp
        weights = (choices * ~mdp.terminal[:, None])[..., None] * self.onward
        taken = weights > 0
        places = np.nonzero(taken)[0], mdp.next_states[taken]
        return sparse.csr_array((weights[taken], places), shape=(mdp.states, mdp.states))


def _leading_to(ends: NDArray[np.bool_], moves: sparse.csr_array) -> NDArray[np.bool_]:
    """The states from which one of the `ends` can be reached."""
    if not ends.any():
        return ends
    return np.isfinite(dijkstra(moves.T, indices=np.flatnonzero(ends), unweighted=True, min_only=True))


def _can_put_off_a_loss(mdp: ReturnMDP, q: NDArray) -> bool:
    """Whether the best actions can stay for ever among states of negative value, which would beat that value."""
    values, rounding = q.max(axis=1), 1e-9 * np.abs(q[np.isfinite(q)]).max()
    is_best, losing = q >= values[:, None] - rounding, values < -rounding
    while True:
        stays = (losing[mdp.next_states] | (mdp.probabilities == 0)).all(axis=-1)
        still = losing & (is_best & stays).any(axis=1)
        if np.array_equal(still, losing):
            return bool(losing.any())
        losing = still


def as_probabilities(mdp: ReturnMDP, policy: ArrayLike) -> NDArray[np.float64]:
    given, shape = np.asarray(policy), (mdp.states, mdp.actions)
    names_actions = given.ndim == 1 or (given.shape == (mdp.horizon, mdp.states) and given.dtype.kind in "iu")
    choices = 1.0 * (given[..., None] == np.arange(mdp.actions) if names_actions else given)
    require(
        choices.shape in (shape, (mdp.horizon, *shape)) and choices.min() >= 0 and np.allclose(choices.sum(-1), 1),
        f"The policy does not fit the MDP. Give an action from 0 to {mdp.actions - 1} for each of the "
        f"{mdp.states} states, or probabilities of the shape {shape} whose rows sum to 1."
        + (f" Either may have a first axis of {mdp.horizon} steps." if mdp.horizon else ""),
    )
    return choices
