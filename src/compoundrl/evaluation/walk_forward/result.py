"""What a study found."""

from dataclasses import asdict, dataclass
from functools import cache
from importlib.metadata import version
from typing import Any

from compoundrl.agents.agent import Breakdown
from compoundrl.data.features import Features
from compoundrl.data.prices import stamp
from compoundrl.evaluation.backtest import Backtest
from compoundrl.evaluation.judging.judgement import Judgement
from compoundrl.evaluation.walk_forward.members import members_record, stakes_record
from compoundrl.evaluation.walk_forward.policy import Policy
from compoundrl.evaluation.walk_forward.user_code import Code
from compoundrl.markets.history import History
from compoundrl.markets.rates import default_costs

LIBRARIES = ("compoundrl", "jax", "equinox", "optax", "numpy", "pandas")


@dataclass(frozen=True, kw_only=True, eq=False)
class Study(Judgement):
    """A finished walk-forward study."""

    data_hash: str
    options: dict[str, Any]
    """Those of `settings` and the agent's own."""
    code: Code | None
    """Of a user's agent."""
    history: History
    """Of every bar, in and out of sample."""
    policies: list[Policy]
    """What traded in each fold."""
    final: Policy
    """The same procedure on all of the bars: what `signal` trades."""
    breakdown: Breakdown | None
    """Of the final policy's last decision, if the agent is a pool."""
    seed_growth: list[list[float]]
    """By seed and fold, the log growth of one seed trading alone. Empty if no fold depends on a seed."""
    device: str

    def _record(self) -> dict[str, Any]:
        time = self.prices.time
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
        return super()._record() | {
            "models": [policy.fit.model for policy in self.policies],
            "folds": folds,
            "policy": _described(self.final),
            "members": members_record(self.breakdown),
            "stakes": stakes_record(self.breakdown, time),
            "data": data_record(self, self.data_hash, self.history.features),
            "settings": self.options | default_costs(self.settings),
            "default_costs": list(default_costs(self.settings)),
            "code": self.code and asdict(self.code),
            "versions": versions(),
            "device": self.device,
        }


def data_record(judged: Judgement, data_hash: str, features: Features) -> dict[str, Any]:
    """What a summary says of the prices."""
    prices = judged.prices
    return {
        "rows": len(prices),
        "first_time": stamp(prices.time[0]),
        "last_time": stamp(prices.time[-1]),
        "symbols": prices.symbols,
        "bar_seconds": prices.bar_seconds,
        "bars_per_year": judged.strategy.bars_per_year,
        "features": features.names,
        "hash": data_hash,
    }


@cache
def versions() -> dict[str, str]:
    """Of the libraries that a result depends on."""
    return {name: version(name) for name in LIBRARIES}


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
        "refit_after_bars": fit.lasts,
    }
