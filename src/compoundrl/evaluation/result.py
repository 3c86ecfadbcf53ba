"""What a study found."""

from dataclasses import asdict, dataclass
from functools import cached_property
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compoundrl.data.features import Features
from compoundrl.data.prices import Prices, stamp
from compoundrl.evaluation.backtest import Backtest
from compoundrl.evaluation.policy import Policy
from compoundrl.evaluation.verdict import Verdict
from compoundrl.settings.study import Settings
from compoundrl.storage.record import strict

LIBRARIES = ("compoundrl", "jax", "equinox", "optax", "numpy", "pandas")


@dataclass(frozen=True, kw_only=True, eq=False)
class Study:
    """A finished walk-forward study. Every run in it starts at bar `first_bar`."""

    prices: Prices
    data_hash: str
    settings: Settings
    options: dict[str, Any]
    """Those of `settings` and the agent's own."""
    features: Features
    """Of every bar, in and out of sample."""
    folds: list[range]
    """The bars that each fold traded."""
    policies: list[Policy]
    """What traded in each fold."""
    final: Policy
    """The same procedure on all of the bars: what `signal` trades."""
    positions: NDArray[np.float64]
    """(out-of-sample bars, assets)."""
    strategy: Backtest
    delayed: Backtest
    """The strategy with every fill one bar later."""
    stepped: Backtest | None
    """The strategy paying half a price step, if that is more than a fee."""
    doubts: list[str]
    """What flatters the strategy's figures, as sentences."""
    baselines: dict[str, Backtest]
    """cash, buy_and_hold and constant; for several assets, uniform too."""
    ceiling: Backtest | None
    """For several assets, the best rebalanced portfolio in hindsight, which nobody could have known."""
    seed_growth: list[list[float]]
    """By seed and fold, the log growth of one seed trading alone. Empty if no fold depends on a seed."""
    verdict: Verdict
    device: str

    @property
    def first_bar(self) -> int:
        """The first out-of-sample bar."""
        return self.folds[0].start

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The study as JSON."""
        verdict, time = self.verdict, self.prices.time
        growth = {
            name: growth_by_fold(run, self.folds) for name, run in {"strategy": self.strategy, **self.baselines}.items()
        }
        folds = [
            {
                "first_time": stamp(time[bars.start]),
                "last_time": stamp(time[bars.stop - 1]),
                "bars": len(bars),
                **_described(policy),
                "log_growth": {name: values[index] for name, values in growth.items()},
                "seed_log_growth": [values[index] for values in self.seed_growth],
            }
            for index, (bars, policy) in enumerate(zip(self.folds, self.policies, strict=True))
        ]
        return strict(
            {
                "verdict": verdict.name,
                "sentence": verdict.sentence,
                "p_value": verdict.p_value,
                "models": [policy.fit.model for policy in self.policies],
                "strategy": self.strategy.metrics,
                "baselines": {name: run.metrics for name, run in self.baselines.items()},
                "delayed": self.delayed.metrics,
                "stepped": self.stepped and self.stepped.metrics,
                "hindsight_ceiling": self.ceiling and self.ceiling.metrics,
                "evidence": {
                    key: value for key, value in asdict(verdict).items() if key not in ("name", "sentence", "p_value")
                },
                "optimistic": self.settings.fill == "same-close",
                "folds": folds,
                "policy": _described(self.final),
                "notes": [*self.strategy.notes(), *self.doubts],
                "data": {
                    "rows": len(time),
                    "first_time": stamp(time[0]),
                    "last_time": stamp(time[-1]),
                    "symbols": self.prices.symbols,
                    "bar_seconds": self.prices.bar_seconds,
                    "bars_per_year": self.strategy.bars_per_year,
                    "features": self.features.names,
                    "hash": self.data_hash,
                },
                "settings": self.options,
                "versions": {name: version(name) for name in LIBRARIES},
                "device": self.device,
            }
        )


def growth_by_fold(run: Backtest, folds: list[range]) -> list[float]:
    """The log growth that each fold's decisions earned in `run`."""
    log_returns = run.account.log_returns
    return [float(log_returns[bars.start - run.first_bar : bars.stop - run.first_bar].sum()) for bars in folds]


def _described(policy: Policy) -> dict[str, Any]:
    fit = policy.fit
    return {
        "model": fit.model,
        "scale": policy.scale,
        "constant": policy.constant,
        "findings": fit.findings,
        "details": fit.details,
    }
