"""The paper's choice of five-year government bonds (section 5.2). Its Table 1 was not available."""

from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from compoundrl.core.errors import require
from compoundrl.markets.mdp import ReturnMDP

Yields: TypeAlias = Literal["matched", "market"]

COUNTRIES = ("USA", "Germany", "UK")
# The end of 2010. The UK's two figures are recalled: no source was opened for them.
DEFAULTS = np.array([0.036, 0.052, 0.064])
MARKET_YIELDS = np.array([0.0201, 0.01844, 0.022])
COUPONS, LOSS = 10, 0.75


def bonds(yields: Yields = "matched") -> ReturnMDP:
    """One state and three bonds. Outcome k is a default after k half-yearly coupons; the last is none."""
    probabilities, coupons, losses = _outcomes()
    returns = yearly_yields(yields)[:, None] * coupons - losses
    return ReturnMDP([probabilities], [np.zeros(returns.shape)], [returns], action_names=COUNTRIES)


def yearly_yields(yields: Yields) -> NDArray[np.float64]:
    """The market's yields, or `matched` ones, constructed to give each bond the USA's mean return."""
    require(yields in get_args(Yields), f"yields is {yields!r}. Choose matched or market.")
    if yields == "market":
        return MARKET_YIELDS
    probabilities, coupons, losses = _outcomes()
    years_paid, mean_loss = probabilities @ coupons, probabilities @ losses
    return (MARKET_YIELDS[0] * years_paid[0] - mean_loss[0] + mean_loss) / years_paid


def _outcomes() -> tuple[NDArray, NDArray, NDArray]:
    """Each bond's probabilities, and each outcome's years of interest and loss of principal."""
    paid = np.arange(COUPONS + 1)
    probabilities = np.where(paid < COUPONS, DEFAULTS[:, None] / COUPONS, 1 - DEFAULTS[:, None])
    return probabilities, paid / 2, LOSS * (paid < COUPONS)
