"""The comparison that the paper leaves for later: compound Q-learning against risk-sensitive rivals."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from numpy.typing import NDArray

from compoundrl.agents.tabular.learning import q_learning
from compoundrl.agents.tabular.planning import solve
from compoundrl.core.updates import QLearning, RiskSensitive, RLearning, Rule, VariancePenalised, WorstCase
from compoundrl.experiments.paper.risk_market import POSITIONS, REGIMES, risk_market
from compoundrl.experiments.paper.settings import PaperSettings
from compoundrl.experiments.reproduction import Reproduction
from compoundrl.markets.mdp import PLAYS, ReturnMDP

STEPS, EPSILON, TUNING_RUNS, RUNS, TRIALS = 200_000, 0.5, 8, 24, 251
RUIN = 0.1
"""A trial is ruined if its wealth ever falls below this share of the start."""
TIE = 0.01
"""A learner ties with the best if it is within this share of its growth, or within two standard errors."""
OPTIMUM, MYOPIC = "exact optimum", "exact, with γ = 0"
DISCOUNTS: dict[str, tuple[float, ...]] = {"discount": (0.0, 0.7, 0.8, 0.9)}
CONTENDERS: dict[str, tuple[Callable[..., Rule], dict[str, tuple[float, ...]]]] = {
    "compound": (QLearning, DISCOUNTS),
    "simple": (QLearning, DISCOUNTS),
    "risk-sensitive": (RiskSensitive, {"kappa": (0.2, 0.26, 0.3, 0.35, 0.45), **DISCOUNTS}),
    "variance-penalised": (VariancePenalised, {"penalty": (0.25, 0.4, 0.55, 0.8), **DISCOUNTS}),
    "worst-case": (WorstCase, DISCOUNTS),
    "R-learning": (RLearning, {"average_step": (1e-4, 1e-2, 0.1)}),
}
"""Each learner's rule, and the values tried for each of its parameters, in every combination."""


def run(given: PaperSettings) -> Reproduction:
    """Each learner's best parameter is chosen on some runs, and it is then judged on fresh ones."""
    mdp, seed = risk_market(), given.seed
    entries = Parallel(n_jobs=-1, prefer="threads")(delayed(_compete)(mdp, name, seed) for name in CONTENDERS)
    policies = {
        name: solve(mdp, 1, discount).argmax(axis=1)[None] for name, discount in ((OPTIMUM, 1 - 1e-5), (MYOPIC, 0))
    }
    policies |= {name: learned for name, (_, learned) in zip(CONTENDERS, entries, strict=True)}
    tuning = pd.concat([tried for tried, _ in entries], ignore_index=True)
    results = {name: _judged(mdp, chosen, seed) for name, chosen in policies.items()}
    exact = {name: results.pop(name) for name in (OPTIMUM, MYOPIC)}
    best = max(results.values(), key=lambda one: one["geometric_return"])
    for row in tuning[tuning["chosen"]].itertuples():
        result = results[row.learner]
        behind = best["geometric_return"] - result["geometric_return"]
        margin = max(2 * np.hypot(best["standard_error"], result["standard_error"]), TIE * best["geometric_return"])
        result |= {"parameters": row.parameters, "ties_for_best": bool(behind <= margin)}
    settings = {
        "steps": STEPS,
        "epsilon": EPSILON,
        "tuning_runs": TUNING_RUNS,
        "runs": RUNS,
        "trials": TRIALS,
    }
    summary = {
        "experiment": "risk",
        "optimum": exact[OPTIMUM],
        "myopic_optimum": exact[MYOPIC],
        "learners": results,
        "settings": settings | {"plays": PLAYS, "ruin": RUIN, "tie": TIE, "seed": seed},
    }
    judged = pd.DataFrame([{"learner": name, **one} for name, one in (exact | results).items()])
    return Reproduction(summary, {"results": judged, "tuning": tuning, "positions": _positions(policies)})


def long_run_growth(mdp: ReturnMDP, policies: NDArray) -> NDArray[np.float64]:
    """The exact geometric return per step, from the first state, of deterministic policies (..., states)."""
    stay, taken = np.eye(mdp.states), (np.arange(mdp.states), policies)
    moves = np.einsum("sao,saon->san", mdp.probabilities, stay[mdp.next_states])[taken]
    # Pausing half of the time changes no state's share, and lets a policy that goes round in a cycle settle.
    occupied = np.linalg.matrix_power((moves + stay) / 2, 2**20)[..., 0, :]
    return np.expm1(np.vecdot(occupied, np.vecdot(mdp.probabilities, mdp.rewards(1.0))[taken]))


def _compete(mdp: ReturnMDP, name: str, seed: int) -> tuple[pd.DataFrame, NDArray]:
    """How each choice of parameters did, and the policies that fresh runs learn with the best."""
    rule, grid = CONTENDERS[name]
    choices = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    objective = "compound" if name == "compound" else "simple"

    def policies(runs: int, seed: int, discount: float = 0.9, **own: float) -> NDArray:
        options: dict[str, Any] = {"objective": objective, "steps": STEPS, "epsilon": EPSILON, "validate": False}
        return q_learning(mdp, 1.0, discount, rule=rule(**own), runs=runs, seed=seed, **options).policy

    scores = [long_run_growth(mdp, policies(TUNING_RUNS, 2 * seed, **choice)).mean() for choice in choices]
    labels = [", ".join(f"{key} {value:g}" for key, value in choice.items()) for choice in choices]
    tried = pd.DataFrame({"learner": name, "parameters": labels, "geometric_return": scores})
    best = int(np.argmax(scores))
    return tried.assign(chosen=tried.index == best), policies(RUNS, 2 * seed + 1, **choices[best])


def _judged(mdp: ReturnMDP, policies: NDArray, seed: int) -> dict[str, Any]:
    growth = long_run_growth(mdp, policies)
    logs = _log_wealth(mdp, np.broadcast_to(policies, (RUNS, mdp.states)), np.random.default_rng(seed))
    return {
        "geometric_return": float(np.mean(growth)),
        "standard_error": float(np.std(growth, ddof=1) / np.sqrt(len(growth))) if len(growth) > 1 else 0.0,
        "median_max_drawdown": float(np.median(1 - np.exp((logs - np.maximum.accumulate(logs)).min(axis=0)))),
        "ruined": float(np.mean(logs.min(axis=0) < np.log(RUIN))),
    }


def _log_wealth(mdp: ReturnMDP, policies: NDArray, rng: np.random.Generator) -> NDArray:
    """(plays + 1, runs, trials), from cash in the calm regime. One seed gives one set of markets."""
    states = np.zeros((len(policies), TRIALS), np.intp)
    logs = [np.zeros(states.shape)]
    for _ in range(PLAYS):
        states, returns = mdp.sample(states, np.take_along_axis(policies, states, axis=1), rng)
        logs.append(logs[-1] + np.log1p(returns))
    return np.array(logs)


def _positions(policies: dict[str, NDArray]) -> pd.DataFrame:
    """The position taken in each regime, averaged over the runs and over what was held before."""
    sizes = [POSITIONS[chosen].reshape(len(chosen), len(REGIMES), -1).mean(axis=(0, 2)) for chosen in policies.values()]
    return pd.DataFrame(sizes, pd.Index(policies, name="learner"), REGIMES).reset_index()
