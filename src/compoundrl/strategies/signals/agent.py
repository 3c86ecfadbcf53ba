"""The default agent with the user's columns: its members' positions, and on top of them the signals' expected returns.

The two views add. The market's premium is held as the members have it, and each signal tilts that by its evidence.
"""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from compoundrl.books.history import History, Observations
from compoundrl.portfolio.optimiser import View
from compoundrl.portfolio.schedule import standing_targets
from compoundrl.settings.study import Settings
from compoundrl.stats.bootstrap import t_statistic
from compoundrl.strategies.agent import Breakdown, Fit, State, prefixed, under
from compoundrl.strategies.lookback import in_months
from compoundrl.strategies.pool.agent import FIRST_FIT, Pool, is_start_of
from compoundrl.strategies.pool.member import FEW_ASSETS, MOST_LOST
from compoundrl.strategies.pool.sharpe import posterior_sharpe
from compoundrl.strategies.signals.model import SignalModel

Seen = TypeVar("Seen", bound=Observations)
RECENT = 256
"""The bars whose mean interest rates are taken to go on."""


@dataclass(frozen=True)
class WithSignals:
    """A pool, and a `SignalModel` that learns whenever its members do."""

    pool: Pool

    keeps_schedule = True

    def fit(self, past: History, settings: Settings, seed: int) -> Fit:
        """Go through `past` from its first bar."""
        return self.refit(None, past, settings)

    def refit(self, earlier: Fit | None, past: History, settings: Settings) -> Fit:
        """The same as `fit`, which is quicker given an `earlier` one on the first bars of `past`."""
        if past.assets < FEW_ASSETS and not settings.forecast:
            # Too few to learn one law across them. The members find what holds for one asset, or for one pair.
            return self.pool.refit(earlier, past, settings)
        prices_only, fit = _without_columns(past), None
        own: dict[str, Any] = {}
        if earlier and "signals/learned" in earlier.tensors and is_start_of(earlier, in_months(past.time, settings)):
            fit, own = _of_pool(earlier), under("signals", earlier.tensors)
        model = SignalModel.restore(own) if own else SignalModel.blank(past, settings)
        own = {"learned": 1, "done": 0, "due": FIRST_FIT, "target": np.zeros(past.assets), "aversion": 1, **own}
        learned, done, due = (int(own[name]) for name in ("learned", "done", "due"))
        target, aversion = np.asarray(own["target"]), float(own["aversion"])
        while fit is None or done < len(past):
            done = min(due, len(past))
            known = prices_only.cut(slice(done))
            fit = self.pool.refit(fit, known, settings)
            if done == due:
                # A bar is learned from once all of its assets have had time to earn their return.
                base = replace(_base(target, past, done), aversion=aversion)
                model = model.after(past.settled(done - 1), slice(learned, done - 1), base, settings)
                aversion = _implied_aversion(fit)
                held = self.pool.decide(fit, known.observed(done), done - 1, 0 * target, settings, {})
                learned, due, target = done - 1, done + (fit.lasts or done), np.nan_to_num(held[0])
        base = _base(target, past, len(past))
        own = model.tensors() | {"learned": learned, "done": done, "due": due, "target": target, "aversion": aversion}
        own |= {"short_cost": base.short_cost, "borrowing_cost": base.borrowing_cost}
        tensors = fit.tensors | prefixed("signals", own)
        return replace(fit, tensors=tensors, validation=model.returns if len(model.returns) > 1 else None)

    def decide(
        self, fit: Fit, seen: Observations, start: int, holding: NDArray, settings: Settings, state: State
    ) -> NDArray | View:
        """The members' standing targets with the signals' expected returns. Some fits have none."""
        if not (own := under("signals", fit.tensors)):
            return self.pool.decide(fit, seen, start, holding, settings, state)
        standing, members = state.get("standing", np.zeros(seen.assets)), under("pool", state)
        orders = self.pool.decide(_of_pool(fit), _without_columns(seen), start, standing, settings, members)
        targets = standing_targets(standing, orders, seen.live[start:])
        state.clear()
        state.update(prefixed("pool", members), standing=targets[-1].copy())
        base = View(targets, targets, 1, float(own["aversion"]), own["short_cost"], float(own["borrowing_cost"]))
        falls, rises = ((side * fit.tensors["shared/worst"]).max(axis=0, initial=1e-9) for side in (-1, 1))
        base = replace(base, bounds=(-MOST_LOST / rises, MOST_LOST / falls))
        return SignalModel.restore(own).view(base, seen, start, settings)

    def remembers(self, fit: Fit) -> int:
        """The bars after which an account that starts from cash holds much what an older one does."""
        own = under("signals", fit.tensors)
        return RECENT + round(8 * SignalModel.restore(own).horizon) if own else self.pool.remembers(fit)

    def explain(self, fit: Fit, seen: Observations, settings: Settings, state: State) -> Breakdown:
        """Of the decision at the last bar of `seen`, which left `state`."""
        if not (own := under("signals", fit.tensors)):
            return self.pool.explain(fit, seen, settings, state)
        found = self.pool.explain(_of_pool(fit), _without_columns(seen), settings, under("pool", state))
        return replace(found, signals=SignalModel.restore(own).explain(seen, settings))


def _implied_aversion(fit: Fit) -> float:
    """The aversion to risk at which the members' record would call for just the positions that they hold.

    Signals are sized at no less, or one with the same evidence would outweigh them (Black and Litterman, 1992).
    """
    if fit.validation is None or not fit.validation.std():
        return 1.0
    excess, year = fit.validation - fit.tensors["shared/conditions/cash"], 12 / fit.tensors["shared/conditions/bar"]
    chance, sharpe = posterior_sharpe(t_statistic(excess), len(excess) / year)
    return float(chance * sharpe / (excess.std() * np.sqrt(year)))


def _of_pool(fit: Fit) -> Fit:
    return replace(fit, tensors={name: one for name, one in fit.tensors.items() if not name.startswith("signals/")})


def _without_columns(seen: Seen) -> Seen:
    """What the members see. Had they the columns too, each effect would be bet on twice."""
    return replace(seen, features=seen.features.without_own())


def _base(target: NDArray, past: History, stop: int) -> View:
    cash, borrowing, shorting = (rates[max(stop - RECENT, 0) : stop].mean(axis=0) for rates in past.interest)
    return View(target, 0 * target, 1, short_cost=cash + shorting, borrowing_cost=float((borrowing - cash)[0]))
