"""The actions that a table may choose among. Ruin comes first, then any drawdown limit, and only then growth.

No finite penalty will do for ruin, since a large enough gain would outweigh it. So an action is barred if another
leads to less ruin, now or later, and growth is maximised over those that are left.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.sparse.linalg import spsolve

from compoundrl.core.errors import require
from compoundrl.core.kelly import drawdown_excess, risk_aversion
from compoundrl.core.objective import Objective
from compoundrl.markets.mdp import ReturnMDP, check_size

PATIENCE = 1 - 1e-4
"""The discount on a later risk. Where every policy is ruined in the end, the one that lasts longest is the safest."""
ERRORS, FEW = 3.0, 30
"""An action is tried on purpose until its risk is so many standard errors from a rival's, and at least so often."""
RUIN_NOTE = (
    "No policy was found that avoids ruin, so its growth is −∞. This one makes ruin as rare as it can, and its table "
    "holds the growth until then. A lower bet_fraction may avoid it."
)
CLOSE_NOTE = "Some risks of ruin were too close to tell apart. Unless they are equal, more steps may lower the risk."
DRAWDOWN_NOTE = "No policy was found that is sure to keep to drawdown_limit. This one comes nearest."


class Allowed(NamedTuple):
    """What is left to choose from."""

    actions: NDArray[np.bool_]
    """([steps,] states, actions). Every state has one."""
    notes: tuple[str, ...] = ()
    """What could not be avoided from the start."""


def reward_until_ruin(factors: ArrayLike, objective: Objective) -> NDArray:
    """The reward of each factor 1 + f·R, and 0 for ruin, which is weighed apart."""
    return np.log(np.where(np.greater(factors, 0), factors, 1)) if objective == "compound" else np.subtract(factors, 1)


def aversion_of(limit: float | None, probability: float) -> float | None:
    """The λ of a drawdown limit, which holds if every step has E (1 + f·R)^−λ ≤ 1."""
    for name, value in ("drawdown_limit", limit), ("drawdown_probability", probability):
        require(value is None or 0 < value < 1, f"{name} is {value}. Give a fraction between 0 and 1.")
    return None if limit is None else risk_aversion(limit, probability)


def allowed_in(mdp: ReturnMDP, bet_fraction: ArrayLike, objective: Objective, aversion: float | None) -> Allowed:
    """By the MDP's own probabilities, since no sample shows a ruin that is rare enough."""
    shape = (mdp.horizon, mdp.states, mdp.actions) if mdp.horizon else (mdp.states, mdp.actions)
    check_size(*shape)
    onward, hazards = mdp.surviving(bet_fraction, objective), {}
    if (lost := (mdp.probabilities - onward).sum(axis=-1)).any():
        hazards[RUIN_NOTE] = lost
    if aversion:
        hazards[DRAWDOWN_NOTE] = _hazard(np.vecdot(onward, drawdown_excess(mdp.factors(bet_fraction) - 1, aversion)))
    allowed, notes = np.ones(shape, bool), []
    for note, hazard in hazards.items():
        risks = least_risks(hazard, _moves(mdp, onward), allowed)
        least = risks.min(axis=-1, keepdims=True)
        allowed = risks <= least * (1 + 1e-9)
        notes += [note] * bool(least.reshape(-1, mdp.states)[0, mdp.starts].any())
    return Allowed(allowed, tuple(notes))


def _moves(mdp: ReturnMDP, chances: NDArray) -> sparse.csr_array:
    """A row for each state and action: the `chances` of its outcomes, by next state."""
    pairs, outcomes = np.nonzero(flat := chances.reshape(-1, mdp.outcomes))
    following = mdp.next_states.reshape(flat.shape)[pairs, outcomes]
    return sparse.csr_array((flat[pairs, outcomes], (pairs, following)), shape=(len(flat), mdp.states))


def least_risks(hazard: NDArray, moves: sparse.csr_array, allowed: NDArray[np.bool_]) -> NDArray[np.float64]:
    """For each action, its `hazard` plus the least that `allowed` actions can be expected to meet after it.

    It is exactly 0 where all hazard can be avoided for ever, and infinite for an action that is not allowed.
    """

    def ahead(values: NDArray) -> NDArray:
        return (moves @ values).reshape(hazard.shape)

    states = len(hazard)
    if allowed.ndim == 3:
        by_step = np.zeros((len(allowed) + 1, *hazard.shape))
        for step in reversed(range(len(allowed))):
            by_step[step] = np.where(allowed[step], hazard + ahead(by_step[step + 1].min(axis=1)), np.inf)
        return by_step[:-1]
    safe = allowed & (hazard == 0)
    while (doomed := safe & (ahead(~safe.any(axis=1)) > 0)).any():
        safe &= ~doomed
    # Policy iteration, on the states that have no safe action.
    exposed, values = np.flatnonzero(~safe.any(axis=1)), np.zeros(states)
    choices, tried = allowed[exposed].argmax(axis=1), set()
    while len(exposed) and (policy := choices.tobytes()) not in tried:
        tried.add(policy)
        system = sparse.eye_array(len(exposed)) - PATIENCE * moves[exposed * hazard.shape[1] + choices][:, exposed]
        values[exposed] = np.maximum(spsolve(system.tocsc(), hazard[exposed, choices]), 1e-300)
        risks = np.where(allowed, hazard + PATIENCE * ahead(values), np.inf)[exposed]
        choices = np.where(risks.min(axis=1) < values[exposed] * (1 - 1e-10), risks.argmin(axis=1), choices)
    return np.where(allowed, np.maximum(hazard + PATIENCE * ahead(values), 1e-300) * ~safe, np.inf)


class Experience:
    """What each action has led to in an environment whose probabilities are unknown. One that is untried is safe."""

    def __init__(self, states: int, actions: int, aversion: float | None) -> None:
        self._aversion, self._moves = aversion, Counter[tuple[int, int]]()
        self._tries, self._ruins, self._excess, self._squares = np.zeros((4, states, actions))
        self._starts: set[int] = set()
        self.ruins = 0
        self.allowed = Allowed(np.ones((states, actions), bool))
        self._doubtful = np.zeros((states, actions), bool)

    def began(self, state: int) -> None:
        self._starts.add(state)

    def add(self, state: int, action: int, factor: float, is_ruin: bool, following: int | None) -> None:
        """A step that multiplied wealth by `factor`, and went on to a `following` state unless it terminated."""
        self._tries[state, action] += 1
        if following is not None:
            self._moves[state * self._tries.shape[1] + action, following] += 1
        if is_ruin:
            self._ruins[state, action] += 1
            self.ruins += 1
        elif self._aversion:
            self._excess[state, action] += (excess := drawdown_excess(factor - 1, self._aversion))
            self._squares[state, action] += excess**2

    def to_try(self, state: int | np.integer) -> int | None:
        """The least tried of the actions that cannot yet be told from their rivals, or from the limit."""
        doubtful = np.flatnonzero(self._doubtful[state])
        return int(doubtful[self._tries[state, doubtful].argmin()]) if len(doubtful) else None

    def review(self) -> bool:
        """Weigh the evidence so far. False if there is no risk to weigh."""
        if not (self.ruins or self._aversion):
            return False
        tries, starts = np.maximum(self._tries, 1), list(self._starts)
        pairs, following = np.reshape(list(self._moves), (-1, 2)).astype(int).T
        shares = np.array(list(self._moves.values())) / tries.ravel()[pairs]
        moves = sparse.csr_array((shares, (pairs, following)), shape=(tries.size, len(tries)))
        risks = least_risks(self._ruins / tries, moves, np.ones(tries.shape, bool))
        least, best = risks.min(axis=1, keepdims=True), risks.argmin(axis=1, keepdims=True)
        # One ruin proves that an action is not safe. Among those that are not, it takes a test of two proportions.
        squares = self._ruins + tries * (moves @ (PATIENCE * least[:, 0]) ** 2).reshape(tries.shape)
        spread, rival_tries = np.maximum(squares - tries * risks**2, 0), np.take_along_axis(tries, best, 1)
        variance = (spread + np.take_along_axis(spread, best, 1)) / (tries * rival_tries)
        gap = np.where(tries < FEW, 0, np.maximum(risks - least - 1e-9, 0)) / np.sqrt(variance + 1e-300)
        # Ruin comes first, so the bar is the lowest that equal risks still pass in the long run (Hannan and Quinn).
        allowed = np.where(least > 0, gap**2 <= 2 * np.log(np.log(self.ruins + np.e)), risks == 0)
        rivals = (least > 0) & (gap <= ERRORS)
        self._doubtful = rivals & (rivals.sum(axis=1, keepdims=True) > 1)
        notes = []
        if least[starts].any():
            notes = [RUIN_NOTE, CLOSE_NOTE] if self._doubtful.any() else [RUIN_NOTE]
        if self._aversion:
            mean = self._excess / tries
            error = np.sqrt(np.maximum(self._squares / tries - mean**2, 0) / tries)
            self._doubtful |= allowed & ((abs(mean) < ERRORS * error) | (tries < FEW))
            # As in a study, the estimate is taken to be a standard error too kind.
            risks = least_risks(_hazard(mean + error), moves, allowed)
            least = risks.min(axis=1, keepdims=True)
            allowed, notes = risks <= least * (1 + 1e-9), notes + [DRAWDOWN_NOTE] * bool(least[starts].any())
        self.allowed = Allowed(allowed, tuple(notes))
        return True


def _hazard(excess: NDArray) -> NDArray:
    """How far a step whose mean excess this is breaks a drawdown limit: 0 if it does not."""
    return np.log1p(excess * (excess > 1e-12))
