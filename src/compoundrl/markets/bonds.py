"""The paper's choice of five-year government bonds (section 5.2). Its Table 1 was not available."""

from collections.abc import Sequence
from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from compoundrl.core.errors import require
from compoundrl.markets.mdp import ReturnMDP

Yields: TypeAlias = Literal["matched", "market", "recalled"]

COUNTRIES = ("USA", "Germany", "UK")
# The end of 2010. The UK's two figures are recalled: no source was opened for them.
DEFAULTS = 0.036, 0.052, 0.064
MARKET_YIELDS = 0.0201, 0.01844, 0.022
RECALLED_YIELDS = 0.01929, 0.02222, 0.02413
"""Recalled as the paper's Table 1, with no source opened."""
COUPONS, LOSS = 10, 0.75


def bonds(yields: Yields | Sequence[float] = "matched", defaults: Sequence[float] = DEFAULTS) -> ReturnMDP:
    """One state and three bonds. Outcome k is a default after k half-yearly coupons; the last is none."""
    probabilities, coupons, losses = _outcomes(defaults)
    returns = yearly_yields(yields, defaults)[:, None] * coupons - losses
    return ReturnMDP([probabilities], [np.zeros(returns.shape)], [returns], action_names=COUNTRIES)


def yearly_yields(yields: Yields | Sequence[float], defaults: Sequence[float] = DEFAULTS) -> NDArray[np.float64]:
    """A table of yields, by name or as given. The `matched` ones give each bond the USA's mean return."""
    if np.shape(yields) == (len(COUNTRIES),):
        return np.array(yields, float)
    require(yields in get_args(Yields), f"yields is {yields!r}. Choose matched, market or recalled, or give three.")
    if yields != "matched":
        return np.array(MARKET_YIELDS if yields == "market" else RECALLED_YIELDS)
    probabilities, coupons, losses = _outcomes(defaults)
    years_paid, mean_loss = probabilities @ coupons, probabilities @ losses
    return (MARKET_YIELDS[0] * years_paid[0] - mean_loss[0] + mean_loss) / years_paid


def _outcomes(defaults: Sequence[float]) -> tuple[NDArray, NDArray, NDArray]:
    """Each bond's probabilities, and each outcome's years of interest and loss of principal."""
    paid, chances = np.arange(COUPONS + 1), np.array(defaults)[:, None]
    probabilities = np.where(paid < COUPONS, chances / COUPONS, 1 - chances)
    return probabilities, paid / 2, LOSS * (paid < COUPONS)
