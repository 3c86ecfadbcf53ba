"""The two wheels: the paper's Figures 1 to 5 and 8."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from compoundrl.core.compounding import double_exponential_discount, geometric_mean
from compoundrl.core.objective import reward
from compoundrl.experiments.paper.bandit import PROCEDURE, endings, learning_curves
from compoundrl.experiments.paper.settings import WheelsSettings
from compoundrl.experiments.reproduction import Reproduction
from compoundrl.markets.mdp import PLAYS
from compoundrl.markets.wheels import BET_FRACTION, PAYBACKS, wheels
from compoundrl.storage.record import strict

STATED: dict[str, Any] = {"discount": 0.9, "epsilon": 0.1, "step_size": 0.01}
WEALTH = 100.0


def run(settings: WheelsSettings) -> Reproduction:
    """Sections 2 and 5.1 at full size."""
    paybacks = {"A": settings.paybacks_a or PAYBACKS["A"], "B": settings.paybacks_b or PAYBACKS["B"]}
    mdp, bet_fraction = wheels(*paybacks.values()), settings.bet_fraction or BET_FRACTION
    curves = learning_curves(mdp, bet_fraction, settings.seed, settings.steps, **STATED)
    returns, rng = (
        {name: np.subtract(sides, 1) for name, sides in paybacks.items()},
        np.random.default_rng(settings.seed),
    )
    spins = pd.DataFrame({name: np.r_[0, rng.choice(sides, PLAYS)] for name, sides in returns.items()})
    typical = {f"{name} typical": (1 + geometric_mean(sides)) ** spins.index for name, sides in returns.items()}
    summary = {
        "experiment": "wheels",
        **endings(curves, mdp, bet_fraction),
        "wheels": {name: _describe(sides, bet_fraction) for name, sides in returns.items()},
        "settings": asdict(settings) | STATED | PROCEDURE | {"bet_fraction": bet_fraction},
    }
    tables = {
        "figure1_paybacks": pd.DataFrame({name: pd.Series(sides) for name, sides in paybacks.items()}),
        "figure2_betting_one_dollar": (WEALTH + spins.cumsum()).reset_index(names="play"),
        "figure3_betting_everything": (WEALTH * (1 + spins).cumprod().assign(**typical)).reset_index(names="play"),
        "figure4_discounting": _discounted_returns(),
        "figure5_learning": curves,
        "figure8_reinforcement": _rewards_by_return(),
    }
    return Reproduction(strict(summary), tables)


def _describe(returns: np.ndarray, bet_fraction: float) -> dict[str, float]:
    all_in = geometric_mean(returns).item()
    return {
        "arithmetic_return": returns.mean(),
        "geometric_return": geometric_mean(returns, bet_fraction).item(),
        "geometric_return_all_in": all_in,
        "typical_wealth_all_in": WEALTH * (1 + all_in) ** PLAYS,
    }


def _discounted_returns() -> pd.DataFrame:
    delay, discount = np.arange(41), STATED["discount"]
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
