"""The one rule of the pool: a member's stake grows with what it compounds after costs.

This is Cover's universal portfolio over policies, with a learning rate, and with the fixed share of Herbster and
Warmuth, which deals a little of the whole out anew so that a record is slowly forgotten.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from compoundrl.settings.study import Settings

EDGE = 0.015
"""The learning rate suits an excess return with this Sharpe ratio a bar, or a day where bars are longer."""
HASTE = 2.0
"""On a short record it is higher, so that a standard error moves a stake's logarithm by at least this."""
FORGETTING = 0.15
"""The share of the stakes that is dealt out anew while the record grows by a factor of e."""
CAUTION = 25_000
"""With leverage, members are scored at half Kelly on a record of so many bars, and more warily on a shorter one."""
DUST = 0.01
"""So much comes off each stake that is traded, so that a member with next to none places no orders."""
DAY = 12 / 252
"""In months."""


@dataclass
class Record:
    """What the members have done. Its arrays are replaced as bars arrive, and never changed in place."""

    prior: NDArray
    stakes: NDArray
    """They sum to 1, as the prior does."""
    rewards: NDArray
    """Since the last review: each member's sum of rewards."""
    straying: NDArray
    """Since the last review: each member's sum of squared returns above those of the prior's mix."""
    spread: NDArray
    """The members' mean straying over the whole record, which is the scale of a reward."""
    growth: NDArray
    """Each member's log growth over the whole record."""
    bars: NDArray
    """Those scored up to the last review, and since."""
    rate: NDArray
    """The learning rate at the last review."""

    @classmethod
    def blank(cls, prior: NDArray) -> Self:
        """Before any bar."""
        return cls(prior, prior, 0 * prior, 0 * prior, np.zeros(()), 0 * prior, np.zeros(2), np.ones(()))

    def traded(self, conviction: NDArray) -> NDArray:
        """The stakes, with what some members abstain from shared among the others, and the dust left out."""
        stakes = np.maximum(self.stakes * conviction / (self.stakes @ conviction) - DUST, 0)
        return stakes / stakes.sum()

    def score(self, returns: NDArray, conviction: NDArray, aversion: float) -> None:
        """Add the members' net `returns`, (bars, members), of bars with no review before their last."""
        growth, prior = np.log1p(np.maximum(returns, -0.99)).sum(axis=0), self.prior * conviction
        straying = np.square(returns - (returns @ prior / prior.sum())[:, None]).sum(axis=0)
        self.rewards = self.rewards + aversion * growth + (1 - aversion) * returns.sum(axis=0)
        self.straying = self.straying + straying
        self.spread = self.spread + straying @ conviction / conviction.sum()
        self.growth, self.bars = self.growth + growth, self.bars + np.array([0, len(returns)])

    def review(self, bar: float, conviction: NDArray) -> None:
        """Move the stakes by the rewards since the last review. A bar lasts `bar` months.

        A stake compounds as if it had been bet, levered by the learning rate, on the member's return above the
        prior's mix. So one that strays far must earn more: a hurdle that is set by the day, not by the bar.
        """
        days, bars = bar / DAY, self.bars.sum()
        rate = np.sqrt((EDGE**2 * max(days, 1) * bars + HASTE**2) / (self.spread + 1e-30))
        gains = rate * self.rewards - min(days, 1) * rate**2 * self.straying / 2
        # As the rate falls, what was learned at a higher one is scaled down to it.
        logs = np.log(self.stakes / self.prior) * min(rate / self.rate, 1)
        logs += (gains - gains @ self.traded(conviction)) * conviction
        grown, dealt = self.prior * np.exp(logs - logs.max()), FORGETTING * self.bars[1] / max(bars, 1)
        self.stakes = (1 - dealt) * grown / grown.sum() + dealt * self.prior
        self.rewards = self.straying = np.zeros(len(grown))
        self.bars, self.rate = np.array([bars, 0]), rate

    def aversion(self, settings: Settings) -> float:
        """To risk, in a reward: 0 makes it the return, and 1 log growth.

        Full Kelly on an estimate overbets, which an account that can borrow is free to do. There it starts higher.
        """
        caution = CAUTION / (self.bars[0] + 1000) if settings.gross_limit > 1 else 0.0
        return 1 + caution if settings.objective == "compound" else 0.0
