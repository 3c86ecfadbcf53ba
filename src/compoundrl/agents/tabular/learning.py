"""Algorithm 1 of the paper, with the objective and the update rule as arguments."""

from functools import partial
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike, NDArray

from compoundrl.agents.tabular.learned import Learned
from compoundrl.agents.tabular.loop import Dynamics, advance, begin
from compoundrl.agents.tabular.options import Options
from compoundrl.agents.tabular.validation import evaluated_in, validated
from compoundrl.core.errors import require
from compoundrl.core.updates import WorstCase
from compoundrl.markets.mdp import ReturnMDP
from compoundrl.progress import checkpoint

CHUNK = 20_000_000
"""Steps, over all runs, between two chances to hear Ctrl-C."""
BUDGET, TOTAL_BUDGET = 10**7, 2 * 10**8
"""The most steps that are taken unasked, in a run and over all runs. A horizon's replays leave a tenth."""


def q_learning(mdp: ReturnMDP, bet_fraction: float = 1.0, discount: float = 0.9, **options: Any) -> Learned:
    """Algorithm 1, or with `rule=` any of its relatives. The keywords are the fields of `Options`."""
    require(
        isinstance(mdp, ReturnMDP),
        f"q_learning needs a ReturnMDP, not {type(mdp).__name__}. For an environment, use compoundrl.gym.learn.",
    )
    chosen = Options.of({"bet_fraction": bet_fraction, "discount": discount, **options})
    if discount == 1 and chosen.is_discounted and not mdp.horizon:
        from compoundrl.agents.tabular.planning import solve

        solve(mdp, chosen.first_fraction, 1, objective=chosen.objective)  # refuses values that do not exist
    budget = None if "steps" in options else min(BUDGET, TOTAL_BUDGET // chosen.runs) // (10 if mdp.horizon else 1)
    return validated(chosen, partial(_train, mdp), partial(evaluated_in, mdp, chosen), budget)


def _train(mdp: ReturnMDP, options: Options) -> Learned:
    rewards = mdp.rewards(options.first_fraction, options.objective)
    shape = (mdp.horizon, mdp.states, mdp.actions) if mdp.horizon else (mdp.states, mdp.actions)
    snapshots, chunk = options.snapshot_steps(), max(CHUNK // options.runs, 1)
    with jax.enable_x64(True):  # once, and not at each call for each run
        plan, dynamics = jax.device_put((options.plan(mdp.horizon), Dynamics.of(mdp, rewards)), jax.devices("cpu")[0])
    firsts = options.first_states(shape, _initial(options, rewards, mdp.horizon))
    runs = tuple(begin(plan, dynamics, first, rng.integers(2**64, dtype=np.uint64)) for first, rng in firsts)
    history = np.empty((len(snapshots), options.runs, *shape))
    for done in range(0, options.steps, chunk):
        checkpoint(done / options.steps)
        # The way to each snapshot is a stretch. Those outside the chunk are empty, so that one shape serves all.
        stretches, ahead = np.diff(snapshots.clip(done, done + chunk), prepend=done), snapshots > done
        runs, tables = zip(*(advance(plan, dynamics, run, stretches) for run in runs), strict=True)
        history[ahead] = np.stack(tables, axis=1).reshape(history.shape)[ahead]
    history[..., mdp.terminal, :] = 0
    return Learned.of(options, history, [run.learner for run in runs])


def _initial(options: Options, rewards: NDArray, horizon: int | None) -> ArrayLike:
    if options.initial is not None:
        return options.initial
    steps_that_count = horizon or (1 / (1 - options.discount) if options.discount < 1 else len(rewards))
    return max(rewards.max(), 0.0) * steps_that_count if isinstance(options.rule, WorstCase) else 0.0
