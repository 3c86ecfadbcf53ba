"""Prices that may be smoothed, but too lightly to be refused: a real trend or an old index can look the same."""

import numpy as np

from compoundrl.data.checks.foresight import standardised
from compoundrl.data.checks.series import WINDOW, Bars, once_for_each, windows
from compoundrl.data.prices import Prices

CEILINGS = {(1, 2): 0.25, (2, 3, 4): 0.2}
"""Mean autocorrelations that no liquid market has, by their lags."""
GONE, LONGEST = 0.05, 30
"""The autocorrelation that counts as none, and the last lag that is looked at."""


@once_for_each
@np.errstate(all="ignore")
def smoothing_span(prices: Prices) -> int:
    """The most rows over which an asset's moves echo, where they do so as strongly as an average's; else 0."""
    return max(map(_span, Bars.each(prices, not prices.trusts("synthetic"))), default=0)


def _span(bars: Bars) -> int:
    if len(bars) <= WINDOW or bars.is_cash_like:
        return 0
    scores = standardised(bars.moves[windows(len(bars) - 1)])

    def autocorrelation(lag: int) -> float:
        return float(np.mean(scores[:, lag:] * scores[:, :-lag]))

    if all(np.mean([autocorrelation(lag) for lag in lags]) < ceiling for lags, ceiling in CEILINGS.items()):
        return 0
    lag = next((lag for lag in range(3, LONGEST) if autocorrelation(lag) < GONE), LONGEST)
    rows_a_bar = np.ptp(bars.row(np.array([0, len(bars) - 1]))) / (len(bars) - 1)
    return round(1.5 * lag * rows_a_bar)  # The echo's tail is lost in the noise
