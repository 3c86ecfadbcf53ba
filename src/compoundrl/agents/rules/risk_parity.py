"""Risk parity in its plain form, which takes the correlations to be alike."""

from dataclasses import dataclass
from typing import ClassVar

from numpy.typing import NDArray

from compoundrl.agents.rules.lookback import Lookback, shares
from compoundrl.agents.rules.monthly import MonthlyRule
from compoundrl.settings.fields import check_positive, hold_to_annotations


@dataclass(frozen=True, kw_only=True)
class RiskParity(MonthlyRule):
    """Weights in inverse proportion to volatility, so that each asset brings the same risk."""

    model: ClassVar[str] = "risk parity"
    months: float = 12.0
    """The months over which volatility is measured."""

    def __post_init__(self) -> None:
        hold_to_annotations(self)
        check_positive(self, months=1200)

    def weights(self, past: Lookback, short: bool) -> NDArray:
        """Among the assets whose prices have moved."""
        return shares(1 / past.volatility(self.months))
