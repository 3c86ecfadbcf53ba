"""The two wheels: the paper's Figures 1 to 5 and 8."""

from typing import Any

import numpy as np
import pandas as pd

from compoundrl.core.compounding import double_exponential_discount, geometric_mean
from compoundrl.core.objective import reward
from compoundrl.experiments.paper.bandit import RUNS, TRIALS, endings, learning_curves
from compoundrl.experiments.reproduction import Reproduction
from compoundrl.markets.mdp import PLAYS
from compoundrl.markets.wheels import BET_FRACTION, PAYBACKS, wheels

SETTINGS: dict[str, Any] = {"discount": 0.9, "epsilon": 0.1, "step_size": 0.01, "steps": 10_000}
WEALTH = 100.0


def run(seed: int = 0) -> Reproduction:
    """Sections 2 and 5.1 at full size."""
    mdp = wheels()
    curves = learning_curves(mdp, BET_FRACTION, seed, snapshots=50, **SETTINGS)
    returns = dict(zip(mdp.action_names, mdp.returns[0], strict=True))
    rng = np.random.default_rng(seed)
    spins = pd.DataFrame({name: np.r_[0, rng.choice(sides, PLAYS)] for name, sides in returns.items()})
    spins.index.name = "play"
    summary = {
        "experiment": "wheels",
        **endings(curves, mdp),
        "wheels": {name: _describe(sides) for name, sides in returns.items()},
        "settings": {
            "bet_fraction": BET_FRACTION,
            **SETTINGS,
            "runs": RUNS,
            "trials": TRIALS,
            "plays": PLAYS,
            "seed": seed,
        },
    }
    tables = {
        "figure1_paybacks": pd.DataFrame(PAYBACKS),
        "figure2_betting_one_dollar": (WEALTH + spins.cumsum()).reset_index(),
        "figure3_betting_everything": (WEALTH * (1 + spins).cumprod()).reset_index(),
        "figure4_discounting": _discounted_returns(),
        "figure5_learning": curves,
        "figure8_reinforcement": _rewards_by_return(),
    }
    return Reproduction(summary, tables)


def _describe(returns: np.ndarray) -> dict[str, float]:
    all_in = geometric_mean(returns).item()
    return {
        "arithmetic_return": returns.mean(),
        "geometric_return": geometric_mean(returns, BET_FRACTION).item(),
        "geometric_return_all_in": all_in,
        "typical_wealth_all_in": WEALTH * (1 + all_in) ** PLAYS,
    }


def _discounted_returns() -> pd.DataFrame:
    delay, discount = np.arange(41), SETTINGS["discount"]
    curves = [
        {
            "return": size,
            "delay": delay,
            "double_exponential": double_exponential_discount(np.full(len(delay), size), 1.0, discount),
            "exponential": size * discount**delay,
        }
        for size in (1.0, 0.5, 0.1)
    ]
    return pd.concat(map(pd.DataFrame, curves))


def _rewards_by_return() -> pd.DataFrame:
    returns = np.arange(-95, 101) / 100
    compound = {f"compound, f = {f:g}": reward(1 + f * returns, "compound", np) for f in (1.0, 0.5, 0.1)}
    return pd.DataFrame({"return": returns, "simple": returns, **compound})
