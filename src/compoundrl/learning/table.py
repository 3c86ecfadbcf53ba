"""`compoundrl.learn` with a table."""

from typing import Any

import numpy as np

from compoundrl import gym
from compoundrl.core.errors import require
from compoundrl.learning.policy import FORBIDDEN, TablePolicy
from compoundrl.learning.problems import Task
from compoundrl.learning.run import Run
from compoundrl.rl.tabular.learning import q_learning


def learn_table(problem: Task, options: dict[str, Any]) -> Run:
    """A run of `q_learning`, or of its twin for Gymnasium, with their `options`."""
    terms = problem.terms
    require(not terms.masked, "A table takes no action masks. Use dqn or ppo.")
    require(not problem.vector, "A table learns from one environment at a time. Give a single one.")
    require(not options.get("learn_fraction"), "A run has one bet fraction. For learn_fraction, call q_learning.")
    options = {"snapshots": 20, "bet_fraction": terms.bet_fraction, "objective": problem.objective} | options
    learned = q_learning(problem.mdp, **options) if problem.mdp else gym.learn(problem.make(), **options)
    tables, counts = (learned.by_step or learned).history[-1], [count for count in terms.observations.counts if count]
    if tables.ndim == 4:  # by step: as a last column, the steps left count down to 1
        terms = terms._replace(observations=terms.observations.with_horizon(tables.shape[1]))
        tables, counts = np.moveaxis(tables[:, ::-1], 1, 2), [*counts, tables.shape[1]]
    # Less each state's best, so that float32 keeps the differences between large values.
    advantages = (tables - tables.max(axis=-1, keepdims=True)).clip(min=FORBIDDEN).astype(np.float32)
    values = learned.history.max(axis=-1).reshape(len(learned.steps), len(tables), -1).mean(axis=-1)
    seeds, steps = np.meshgrid(range(len(tables)), learned.steps, indexing="ij")
    curves = {"seed": seeds, "step": steps, "value": np.where(learned.ruin, -np.inf, values).T, "ruin": learned.ruin.T}
    policies = [TablePolicy(terms, one.reshape(*counts, -1)) for one in advantages]
    return Run(
        "q", problem.objective, None, policies, {name: one.ravel() for name, one in curves.items()}, learned.notes
    )
