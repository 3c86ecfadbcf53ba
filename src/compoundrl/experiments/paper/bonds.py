"""The choice of government bonds: the paper's Table 1 and Figures 6 and 7, on each table of yields."""

from dataclasses import asdict
from typing import Any, get_args

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from compoundrl.experiments.paper.bandit import PROCEDURE, endings, learning_curves
from compoundrl.experiments.paper.settings import BondsSettings
from compoundrl.experiments.reproduction import Reproduction
from compoundrl.markets.bonds import COUNTRIES, DEFAULTS, Yields, bonds, yearly_yields
from compoundrl.storage.record import strict

STATED: dict[str, Any] = {"discount": 0.9, "epsilon": 0.2, "step_size": 0.001}


def run(settings: BondsSettings) -> Reproduction:
    """Section 5.2. The headline is on the given yields, or else the matched; the others have keys of their own."""
    chosen = {"given": settings.yields} if settings.yields else {name: name for name in get_args(Yields)}
    results = Parallel(n_jobs=-1, prefer="threads")(delayed(_on)(yields, settings) for yields in chosen.values())
    inputs, curves, ended = (dict(zip(chosen, part, strict=True)) for part in zip(*results, strict=True))
    first, *others = chosen
    summary = {
        "experiment": "bonds",
        "yields": first,
        **ended[first],
        **{f"{name}_yields": ended[name] for name in others},
        "settings": asdict(settings) | STATED | PROCEDURE,
    }
    tables = {"table1_bonds": pd.concat(inputs, names=["yields"]).reset_index(level=0)}
    return Reproduction(strict(summary), tables | {f"figures6_7_{name}_yields": curves[name] for name in chosen})


def _on(yields: Any, settings: BondsSettings) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, Any]]:
    """Table 1, the learning curves and where they end, on one table of yields."""
    defaults, bet_fraction = settings.default_probabilities or DEFAULTS, settings.bet_fraction
    mdp = bonds(yields, defaults)
    inputs = {
        "bond": COUNTRIES,
        "yield": yearly_yields(yields, defaults),
        "default_probability": defaults,
        "mean_return": np.vecdot(mdp.probabilities, mdp.returns)[0],
        "mean_log_return": np.vecdot(mdp.probabilities, mdp.rewards(bet_fraction))[0],
    }
    curves = learning_curves(mdp, bet_fraction, settings.seed, settings.steps, **STATED)
    return pd.DataFrame(inputs), curves, endings(curves, mdp, bet_fraction)
