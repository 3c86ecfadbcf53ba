"""`compoundrl.compare`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from compoundrl.api.config import gathered
from compoundrl.core.errors import require
from compoundrl.data.reading.reader import read_tradable
from compoundrl.evaluation.candidates import Candidates, candidates
from compoundrl.evaluation.compare import ranked
from compoundrl.evaluation.study import run_studies
from compoundrl.report.comparison import comparison_html
from compoundrl.settings.study import Settings


@dataclass(frozen=True, repr=False)
class Comparison:
    """Candidates ranked by growth out of sample, with verdicts that allow for having picked among them."""

    summary: dict[str, Any]
    """What `compoundrl compare --json` prints."""

    @property
    def best(self) -> str:
        """The candidate that grew most, which need not have an edge."""
        return self.summary["best"]

    @property
    def verdict(self) -> str:
        """The best one's: `edge`, `fragile` or `no-edge`."""
        return self.summary["verdict"]

    def to_frame(self) -> pd.DataFrame:
        """One row a candidate, the best first."""
        tests = ("verdict", "p_value", "uncorrected_p_value", "deflated_sharpe")
        rows = {one["name"]: {key: one[key] for key in tests} | one["strategy"] for one in self.summary["ranking"]}
        return pd.DataFrame.from_dict(rows, "index")

    def __repr__(self) -> str:
        return f"Comparison({self.summary['sentence']!r})"

    def _repr_html_(self) -> str:
        return comparison_html(self.summary)


def compare(
    prices: Any,
    agents: Candidates,
    *,
    config: str | Path | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    progress: Callable[[float], None] | None = None,
    **options: Any,
) -> Comparison:
    """Study several candidates on the same folds, rank them, and correct for having picked the best.

    Args:
        prices: Anything that `read_prices` takes.
        agents: Such as `["exact", "exact:objective=simple", "eg"]`, or the same with commas. In a mapping
            from names of the user's choice, a candidate may also be an object with `fit` and `decide`.
        config: A TOML file of options, or a saved study's folder. Keywords win over it.
        workers: Threads to fit on. Default: one a core.
        cluster: The address of a Dask scheduler to fit on.
        progress: Hears the share of the training that is done.
        **options: A study's options, and agents' own, for all of the candidates that they apply to.
    """
    reading, shared, defaults = gathered(config, options)
    require(config or shared.get("agent") in (None, Settings.agent), "compare takes no --agent. Use --agents.")
    strategies = candidates(agents, shared, defaults)
    features = dict.fromkeys(name for strategy in strategies.values() for name in strategy.settings.features)
    prices = read_tradable(prices, features=tuple(features), **reading)
    studies = run_studies(
        prices,
        [each.seeing(prices.features) for each in strategies.values()],
        progress=progress,
        workers=workers,
        cluster=cluster,
    )
    return Comparison(ranked(dict(zip(strategies, studies, strict=True))))
