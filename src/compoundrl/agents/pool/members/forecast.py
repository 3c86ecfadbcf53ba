"""The member that bets on the forecast of the next bar, inside a no-trade band. It wins where signals are strong."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.agent import State
from compoundrl.agents.pool.allocation import allocate
from compoundrl.agents.pool.band import banded, hurdle, worth_trading
from compoundrl.agents.pool.effects import still_holds
from compoundrl.agents.pool.forecast import WILD, Forecaster
from compoundrl.agents.pool.linear import Linear, half_hours
from compoundrl.agents.pool.member import AVERSION, CONVICTION, Span
from compoundrl.agents.tensors import Tensors
from compoundrl.markets.history import History

WATCHED = 65_536
"""The forecasts are watched on the newest quarter of the bars, up to so many bars times assets."""


@dataclass(frozen=True)
class Forecast:
    """Kelly's bet on forecasts of the return and of the variance, each followed at the distance that fees ask."""

    signals: bool
    """Without them the return's forecast is its drift, and only volatility moves the bet."""

    def learn(self, past: Span[History], earlier: Tensors) -> Tensors:
        """The forecaster, how much its forecasts change from bar to bar, and the chance that they hold."""
        forecaster = past.forecaster
        if not self.signals:
            blank = Linear(*(0 * weights for weights in vars(forecaster.linear).values()))
            forecaster = replace(forecaster, linear=blank)
        newest = slice(-max(min(len(past) // 4, WATCHED // past.seen.assets), 32), None)
        live, cells, calendar = past.live[newest], half_hours(past.seen.features), forecaster.linear.calendar
        mean, volatility = forecaster(past.seen.features.cut(newest), live)
        signals, both = (mean - forecaster.drift) / volatility * live, live[1:] & live[:-1]
        # The clock's part is known ahead, so its trades are planned and need no band.
        changes = np.diff(signals - calendar[cells[newest], None], axis=0), 2 * np.diff(np.log(volatility), axis=0)
        churn = np.array([np.sqrt(np.sum(change**2, where=both) / max(both.sum(), 1)) for change in changes])
        learned = forecaster.tensors() | {"churn": churn}
        if not self.signals:
            # Caution cuts only what would be borrowed, so that allowing leverage never lowers the bet.
            kelly = np.sum(abs(forecaster.drift) / np.square(volatility).mean(axis=0))
            return learned | {AVERSION: np.array(min(past.terms.aversion, max(kelly, 1)))}
        bars, visits = np.bincount(cells), np.bincount(cells[np.diff(cells, prepend=-1) != 0])
        fee, seen, planned = np.median(past.seen.quoted_fee[newest] / volatility), np.flatnonzero(bars), 0 * calendar
        planned[seen] = worth_trading(calendar[seen], bars[seen] / visits[seen], fee)
        shocks = ((past.seen.returns[newest] - forecaster.drift) / volatility).clip(-WILD, WILD)
        conviction = forecaster.chance * still_holds(signals, shocks)
        # Among several assets the bet also rests on many drifts and one average correlation, which stay in doubt.
        aversion = past.aversion_given(conviction) if past.seen.assets == 1 else past.terms.aversion
        return learned | {"linear/calendar": planned, CONVICTION: np.array(conviction), AVERSION: np.array(aversion)}

    def positions(self, learned: Tensors, span: Span, state: State) -> NDArray:
        """See `Member`."""
        forecaster, live, fee = Forecaster.restore(learned), span.live, span.seen.quoted_fee[span.bars]
        mean, volatility = forecaster(span.seen.features.cut(span.bars), live)
        mean_churn, variance_churn = learned["churn"]
        value = banded(mean * live, hurdle(fee, mean_churn * volatility) * live, state, "value")
        # The variance's part in the worth of an equal share of the account, which has its own hurdle.
        cost = volatility**2 * span.settings.gross_limit / live.sum(axis=1, keepdims=True).clip(min=1)
        width = np.minimum(hurdle(fee, variance_churn * cost) / cost, 1) * live
        variance = np.exp(banded(2 * np.log(volatility), width, state, "variance"))
        risk = learned.get(AVERSION, span.terms.aversion) * variance
        return allocate(value, risk, forecaster.correlation, live, span.settings.limits, span.terms)
