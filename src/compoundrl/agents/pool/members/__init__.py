"""The policies in the pool. Each is a `member.Member`, and one line here names it."""

from typing import NamedTuple

from compoundrl.agents.pool.member import Member
from compoundrl.agents.pool.members import pairs
from compoundrl.agents.pool.members.constant import Constant
from compoundrl.agents.pool.members.exact import Exact
from compoundrl.agents.pool.members.forecast import Forecast
from compoundrl.agents.pool.members.textbook import Textbook
from compoundrl.agents.pool.members.trained_band import TrainedBand
from compoundrl.agents.rules.momentum import Momentum
from compoundrl.agents.rules.risk_parity import RiskParity
from compoundrl.agents.rules.trend import Trend
from compoundrl.settings.study import Settings

ANY, ONE, SEVERAL = range(1, 2**31), range(1, 2), range(2, 2**31)


class Seat(NamedTuple):
    """A member's place in the pool."""

    member: Member
    prior: float
    """Its first stake, against the others'. Theory alone earns more, and a search among many signals less."""
    assets: range
    """The numbers of assets for which it is in the pool."""
    does: str
    """In a trader's words."""
    is_cautious: bool = False
    """Whether it gives up return for lower risk, which only leverage can turn into growth."""

    def first_stake(self, settings: Settings) -> float:
        """The prior on these terms."""
        return self.prior / 2 if self.is_cautious and settings.gross_limit <= 1 else self.prior


SEATS = {
    "constant": Seat(Constant(), 1, ANY, "holds the fixed weights that would have grown fastest"),
    "volatility": Seat(Forecast(signals=False), 6, ONE, "holds less when the market is wild"),
    "risk-parity": Seat(
        Textbook([RiskParity()], spreads_risk=True), 1, SEVERAL, "gives each asset the same risk", is_cautious=True
    ),
    "trend": Seat(
        Textbook([Trend(months=months) for months in (1, 3, 12)], spreads_risk=True),
        1,
        ANY,
        "follows each asset's trend over 1, 3 and 12 months",
        is_cautious=True,
    ),
    # A half-life of a month lags as much as the rule does, which skips a month and then holds for one.
    "momentum": Seat(
        Textbook([Momentum(skip=0)], spreads_risk=False, smoothing=1.0), 1, SEVERAL, "holds the last year's best third"
    ),
    "exact": Seat(Exact(), 1, ANY, "tilts by past returns and your columns, as training on growth taught it"),
    "forecast": Seat(Forecast(signals=True), 0.5, ANY, "bets on a forecast of the next bar where that pays its fees"),
    "pairs": Seat(pairs.Pairs(), 0.5, range(2, pairs.MOST_ASSETS + 1), "trades spreads, and assets that follow others"),
    "trained-band": Seat(TrainedBand(), 1, range(0), "trades the band that a study of format 1 trained"),
}
