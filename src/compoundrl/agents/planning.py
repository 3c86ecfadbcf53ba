"""Exact values of a return-based MDP: equations 9 and 10, and their optimum."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order
from scipy.sparse.linalg import spsolve

from compoundrl.core.compounding import check_bet_and_discount
from compoundrl.core.errors import require
from compoundrl.core.settings import Objective
from compoundrl.markets.mdp import ReturnMDP


def solve(
    mdp: ReturnMDP,
    bet_fraction: float = 1.0,
    discount: float = 0.9,
    *,
    objective: Objective = "compound",
    policy: ArrayLike | None = None,
) -> NDArray[np.float64]:
    """Q*, (states, actions), by policy iteration; with a `policy`, its Qπ (equation 10).

    A policy is one action per state, or probabilities of the shape (states, actions).
    """
    check_bet_and_discount(bet_fraction, discount)
    rewards = (mdp.probabilities * mdp.rewards(bet_fraction, objective)).sum(axis=-1)
    if policy is not None:
        return _action_values(mdp, rewards, discount, _as_probabilities(mdp, policy))
    choices = np.full(rewards.shape, 1 / mdp.actions)
    while True:
        q = _action_values(mdp, rewards, discount, choices)
        # Only a gain beyond rounding changes an action, or tied actions could take turns for ever.
        better = q.max(axis=1) - (choices * q).sum(axis=1) > 1e-12 * np.abs(q).max()
        if not better.any():
            return q
        choices[better] = np.eye(mdp.actions)[q.argmax(axis=1)[better]]


def state_values(
    mdp: ReturnMDP,
    bet_fraction: float = 1.0,
    discount: float = 0.9,
    *,
    objective: Objective = "compound",
    policy: ArrayLike | None = None,
) -> NDArray[np.float64]:
    """V*, (states,); with a `policy`, its Vπ (equation 9)."""
    q = solve(mdp, bet_fraction, discount, objective=objective, policy=policy)
    return q.max(axis=1) if policy is None else (_as_probabilities(mdp, policy) * q).sum(axis=1)


def transitions(mdp: ReturnMDP, policy: ArrayLike) -> sparse.csr_array:
    """The chance of moving from each state to each under `policy`, (states, states)."""
    weights = _as_probabilities(mdp, policy)[..., None] * mdp.probabilities
    taken = weights > 0
    moves = np.nonzero(taken)[0], mdp.next_states[taken]
    return sparse.csr_array((weights[taken], moves), shape=(mdp.states, mdp.states))


def _action_values(mdp: ReturnMDP, rewards: NDArray, discount: float, choices: NDArray) -> NDArray:
    moves = sparse.diags_array(1.0 * ~mdp.terminal) @ transitions(mdp, choices)
    require(
        discount < 1 or _always_ends(mdp, moves),
        "With discount 1 the values are undefined, because an episode can go on for ever. Give a discount "
        "below 1, such as 0.99.",
    )
    system = sparse.eye_array(mdp.states) - discount * moves
    values = np.atleast_1d(spsolve(system.tocsc(), (choices * rewards).sum(axis=1)))
    return rewards + discount * (mdp.probabilities * values[mdp.next_states]).sum(axis=-1)


def _always_ends(mdp: ReturnMDP, moves: sparse.csr_array) -> bool:
    """Whether every state leads to a terminal one."""
    leading = [breadth_first_order(moves.T, end)[0] for end in np.flatnonzero(mdp.terminal)]
    return bool(leading) and len(np.unique(np.concatenate(leading))) == mdp.states


def _as_probabilities(mdp: ReturnMDP, policy: ArrayLike) -> NDArray[np.float64]:
    given = np.asarray(policy, float)
    choices = 1.0 * (given[:, None] == np.arange(mdp.actions)) if given.ndim == 1 else given
    require(
        choices.shape == (mdp.states, mdp.actions) and choices.min() >= 0 and np.allclose(choices.sum(1), 1),
        f"The policy does not fit the MDP. Give an action from 0 to {mdp.actions - 1} for each of the "
        f"{mdp.states} states, or probabilities of the shape {mdp.states, mdp.actions} whose rows sum to 1.",
    )
    return choices
