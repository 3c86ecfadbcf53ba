"""The choice of government bonds: the paper's Table 1 and Figures 6 and 7, on both tables of yields."""

from typing import Any, get_args

import pandas as pd
from joblib import Parallel, delayed

from compoundrl.experiments.paper.bandit import RUNS, TRIALS, endings, learning_curves
from compoundrl.experiments.reproduction import Reproduction
from compoundrl.markets.bonds import COUNTRIES, DEFAULTS, Yields, bonds, yearly_yields
from compoundrl.markets.mdp import PLAYS

SETTINGS: dict[str, Any] = {
    "bet_fraction": 1.0,
    "discount": 0.9,
    "epsilon": 0.2,
    "step_size": 0.001,
    "steps": 100_000,
}


def run(seed: int = 0) -> Reproduction:
    """Section 5.2. The headline is on the matched yields; `market_yields` has the same on the market's."""
    names = get_args(Yields)
    learning = (delayed(learning_curves)(bonds(name), seed=seed, snapshots=25, **SETTINGS) for name in names)
    curves = dict(zip(names, Parallel(n_jobs=-1, prefer="threads")(learning), strict=True))
    summary = {
        "experiment": "bonds",
        "yields": "matched",
        **endings(curves["matched"], bonds("matched")),
        "market_yields": endings(curves["market"], bonds("market")),
        "settings": {**SETTINGS, "runs": RUNS, "trials": TRIALS, "plays": PLAYS, "seed": seed},
    }
    tables = {"table1_bonds": pd.concat(map(_table, names))}
    return Reproduction(summary, tables | {f"figures6_7_{name}_yields": table for name, table in curves.items()})


def _table(yields: Yields) -> pd.DataFrame:
    mdp = bonds(yields)
    return pd.DataFrame(
        {
            "yields": yields,
            "bond": COUNTRIES,
            "yield": yearly_yields(yields),
            "default_probability": DEFAULTS,
            "mean_return": (mdp.probabilities * mdp.returns)[0].sum(axis=-1),
            "mean_log_return": (mdp.probabilities * mdp.rewards(1.0))[0].sum(axis=-1),
        }
    )
