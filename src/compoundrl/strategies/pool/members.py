"""The pool's built-in members. One line of `MEMBERS` names each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from compoundrl.books.history import History
from compoundrl.stats.bootstrap import t_statistic
from compoundrl.strategies.agent import Agent, State, Tensors
from compoundrl.strategies.constant import all_in, constant_kelly
from compoundrl.strategies.lookback import shares
from compoundrl.strategies.pool import pairs
from compoundrl.strategies.pool.allocation import allocate, banded, hurdle, worth_trading
from compoundrl.strategies.pool.bars import moving_average
from compoundrl.strategies.pool.exact import TiltedPortfolio
from compoundrl.strategies.pool.forecaster import CLIP, Forecaster, Linear, half_hours, still_holds
from compoundrl.strategies.pool.member import AVERSION, CONVICTION, SMOOTHING, Member, Span
from compoundrl.strategies.pool.sharpe import posterior_sharpe
from compoundrl.strategies.rules import Momentum, MonthlyRule, RiskParity, Trend

WATCHED = 65_536
"""The forecasts are checked on the newest quarter of the bars, up to so many bars times assets."""
ANY, ONE, SEVERAL = range(1, 2**31), range(1, 2), range(2, 2**31)


class Equal(Member):
    """Equal weights, which is what the pool holds until another member shows better."""

    is_slow = True

    def learn(self, past: Span[History], earlier: Tensors) -> Tensors:
        """It learns nothing."""
        return {}

    def positions(self, learned: Tensors, span: Span, state: State) -> NDArray:
        """See `Member`."""
        return span.held(span.sized(span.equal, state), state)


class Constant(Member):
    """Kelly's weights, or under the simple objective all that the limits allow."""

    def learn(self, past: Span[History], earlier: Tensors) -> Tensors:
        """As far as Kelly's weights borrow or short, it abstains until their premium is likelier than not."""
        if past.settings.objective != "compound":
            return {"weights": all_in(past.seen, past.settings)}
        weights = constant_kelly(past.seen, past.settings)
        if not (borrowed := 1.0 if weights.min() < 0 else float(np.clip(weights.sum() - 1, 0, 1))):
            return {"weights": weights}
        gains = past.seen.returns @ weights - past.conditions.cash * weights.sum()
        chance, _ = posterior_sharpe(t_statistic(gains), len(past) * past.conditions.bar / 12)
        return {"weights": weights, CONVICTION: np.array(1 - borrowed * min(2 - 2 * chance, 1))}

    def positions(self, learned: Tensors, span: Span, state: State) -> NDArray:
        """See `Member`."""
        return np.broadcast_to(learned["weights"], span.live.shape)


@dataclass(frozen=True)
class Textbook(Member):
    """The mean of some rules, which it moves towards a little at each rebalance date and not all at once each month."""

    rules: Sequence[MonthlyRule]
    spreads_risk: bool
    """Whether assets that move alike share one bet."""
    smoothing: float = SMOOTHING

    is_slow = True

    def learn(self, past: Span[History], earlier: Tensors) -> Tensors:
        """A rule learns nothing."""
        return {}

    def positions(self, learned: Tensors, span: Span, state: State) -> NDArray:
        """See `Member`. Until the prices are long enough for any rule, it holds equal weights."""
        past = span.lookback
        weights = np.sum([rule.weights(past, short=True) for rule in self.rules], axis=0)
        if self.spreads_risk:
            volatility = past.volatility()
            weights = span.correlation.spread(weights * np.nan_to_num(volatility, posinf=0.0)) / volatility
        weights = np.where(np.any(weights, axis=1, keepdims=True), shares(weights), span.equal)
        weights = weights if span.settings.short else weights.clip(min=0)
        weights = moving_average(weights, span.rate(self.smoothing), state.get("smoothed"))
        if len(weights):
            state["smoothed"] = weights[-1]
        return span.held(span.sized(weights, state), state)


@dataclass(frozen=True)
class Forecast(Member):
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
            drift = _likely_drift(forecaster.drift, volatility, past)
            kelly = np.sum(abs(drift) / np.square(volatility).mean(axis=0))
            aversion = min(past.conditions.aversion, max(kelly, 1))
            size = (abs(drift) / volatility**2).clip(1e-3, 1).mean()
            return learned | {"drift": drift, AVERSION: np.array(aversion), "size": size}
        bars, visits = np.bincount(cells), np.bincount(cells[np.diff(cells, prepend=-1) != 0])
        fee, seen, planned = np.median(past.seen.quoted_fee[newest] / volatility), np.flatnonzero(bars), 0 * calendar
        planned[seen] = worth_trading(calendar[seen], bars[seen] / visits[seen], fee)
        shocks = ((past.seen.returns[newest] - forecaster.drift) / volatility).clip(-CLIP, CLIP)
        # An effect may be real and yet too small for its fees, so that hardly any of it gets through the band.
        traded = signals + (planned - calendar)[cells[newest], None] * live
        followed = banded(traded, hurdle(past.seen.quoted_fee[newest] / volatility, churn[0]) * live, {}, "value")
        passed = np.clip(np.vdot(followed, traded) / (np.vdot(traded, traded) + 1e-300), 0, 1)
        chance = forecaster.chance * still_holds(signals, shocks)
        # Among several assets the bet also rests on many drifts and one average correlation, which stay in doubt.
        aversion = past.aversion_given(chance) if past.seen.assets == 1 else past.conditions.aversion
        return learned | {"linear/calendar": planned, CONVICTION: passed * chance, AVERSION: np.array(aversion)}

    def positions(self, learned: Tensors, span: Span, state: State) -> NDArray:
        """See `Member`."""
        forecaster, live, fee = Forecaster.restore(learned), span.live, span.seen.quoted_fee[span.bars]
        mean, volatility = forecaster(span.seen.features.cut(span.bars), live)
        mean_churn, variance_churn = learned["churn"]
        value = banded(mean * live, hurdle(fee, mean_churn * volatility) * live, state, "value")
        # The variance's part in the worth of a usual position, which has its own hurdle.
        size = learned.get("size", 1) * span.settings.gross_limit
        cost = volatility**2 * size / live.sum(axis=1, keepdims=True).clip(min=1)
        width = np.minimum(hurdle(fee, variance_churn * cost) / cost, 1) * live
        variance = np.exp(banded(2 * np.log(volatility), width, state, "variance"))
        risk = learned[AVERSION] * np.maximum(variance, span.least_volatility**2)
        return allocate(value, risk, forecaster.correlation, span)


def _likely_drift(drift: NDArray, volatility: NDArray, past: Span[History]) -> NDArray:
    """The posterior mean of one asset's `drift`, with a premium taken for granted unless the account may short."""
    cash, bars, year = past.conditions.cash, past.recency @ past.live, 12 / past.conditions.bar
    typical = np.mean(volatility**-2.0) ** -0.5  # calm bars weigh more in the drift
    chance, sharpe = posterior_sharpe((drift - cash) / typical * np.sqrt(bars), bars / year)
    return cash + (chance if past.settings.short else 1) * sharpe * typical / np.sqrt(year) * past.seen.returns.any()


class Entry(NamedTuple):
    """An agent as a member of the pool."""

    agent: Agent
    prior: float
    """Its first stake, against the others'. Theory alone earns more, and what trades much earns less."""
    assets: range
    """The numbers of assets that it can trade."""
    does: str
    """In a trader's words."""
    is_default: bool = True
    """Else it is in the pool only where `--members` names it."""


READ_COLUMNS = ("volatility", "exact", "forecast", "pairs")
"""The members that can learn from the user's columns."""
MEMBERS = {
    "equal": Entry(Equal(), 4, SEVERAL, "holds equal weights"),
    "constant": Entry(Constant(), 1, ANY, "holds constant Kelly weights"),
    "volatility": Entry(Forecast(signals=False), 6, ONE, "holds less when volatility is high"),
    "risk-parity": Entry(Textbook([RiskParity()], spreads_risk=True), 1, SEVERAL, "gives each asset the same risk"),
    "trend": Entry(
        Textbook([Trend(months=months) for months in (1, 3, 12)], spreads_risk=True),
        0.5,
        ANY,
        "follows each asset's trend over 1, 3 and 12 months",
        is_default=False,  # it added nothing to `exact`, which learns from the same returns
    ),
    # A half-life of a month lags as much as the rule does, which skips a month and then holds for one.
    "momentum": Entry(
        Textbook([Momentum(skip=0)], spreads_risk=False, smoothing=1.0),
        1,
        SEVERAL,
        "holds the top third by 12-month return",
    ),
    "exact": Entry(
        TiltedPortfolio(), 1, ANY, "is a learned policy on past returns, and among few assets on your columns"
    ),
    "forecast": Entry(
        Forecast(signals=True), 0.5, ANY, "trades a forecast of the next return, where it exceeds the fees"
    ),
    "pairs": Entry(
        pairs.Pairs(), 0.5, range(2, pairs.MOST_ASSETS + 1), "trades spreads, and assets that follow others"
    ),
}
