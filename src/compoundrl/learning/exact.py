"""A policy's figures on an MDP, from its probabilities."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.tabular.planning import as_probabilities
from compoundrl.learning.environments import Seen
from compoundrl.learning.run import Run
from compoundrl.markets.mdp import ReturnMDP


class Expected(NamedTuple):
    """As in an `Evaluation`."""

    growth: float
    ruin: float
    episode_growth: float
    episode_return: float


class Tabulated:
    """Any policy as each action's probability in each state, and with a finite horizon at each step."""

    def __init__(self, mdp: ReturnMDP, policy: Any, entropy: list[int]) -> None:
        self._mdp, self._rng, self._function = mdp, np.random.default_rng([*entropy, 1]), None
        self.is_faithful = True
        """False once a function has answered otherwise than its table: it is random, or has a memory."""
        if isinstance(policy, Run):
            states = Seen(np.arange(mdp.states, dtype=np.float32)[:, None], None)
            by_step = [policy.greedy(states, step) for step in range(mdp.horizon or 1)]
            policy = np.array(by_step if mdp.horizon else by_step[0])
        elif callable(policy):
            self._function, policy = policy, [0 if end else policy(state) for state, end in enumerate(mdp.terminal)]
        self._choices = as_probabilities(mdp, policy).reshape(-1, mdp.states, mdp.actions)

    def decide(self, seen: Seen, observations: list, step: int) -> NDArray:
        """Sampled actions."""
        choices = self._at(step)[seen.rows[:, 0].astype(int)]
        drawn = (choices.cumsum(axis=1) > self._rng.random((len(choices), 1))).argmax(axis=1)
        if self._function is None:
            return drawn
        actions = np.array([self._function(state) for state in observations])
        self.is_faithful &= np.array_equal(actions, drawn)
        return actions

    def expected(self, bet_fraction: float, longest: int) -> Expected:
        """By following the chance of each state from step to step, until the episode has ended."""
        mdp = self._mdp
        returns = bet_fraction * mdp.returns
        ruins = returns <= -1
        figures = np.vecdot(mdp.probabilities, [np.log1p(returns * ~ruins), ruins, returns, np.ones_like(returns)])
        chances: NDArray = np.bincount(mdp.starts, minlength=mdp.states) / len(mdp.starts)
        totals = np.zeros(4)
        onward = mdp.probabilities * ~ruins * ~mdp.terminal[mdp.next_states]
        for step in range(min(mdp.time_limit or longest, longest)):
            taken = np.nonzero(pairs := chances[:, None] * self._at(step))
            totals += figures[:, *taken] @ pairs[taken]
            flows = pairs[taken][:, None] * onward[taken]
            if not (chances := np.bincount(mdp.next_states[taken].ravel(), flows.ravel(), mdp.states)).any():
                break
        growth, ruin, total, steps = totals.tolist()
        growth = -math.inf if ruin else growth
        return Expected(growth / steps, min(ruin, 1.0), growth, total)

    def _at(self, step: int) -> NDArray:
        return self._choices[step % len(self._choices)]
