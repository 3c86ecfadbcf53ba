"""`compoundrl.compare`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from compoundrl.agents.agent import Agent
from compoundrl.api.config import read_config
from compoundrl.api.own_agent import OwnAgent
from compoundrl.core.errors import require
from compoundrl.data.reading.options import ReadOptions
from compoundrl.data.reading.reader import read_prices
from compoundrl.evaluation.compare import ranked
from compoundrl.evaluation.study import run_studies
from compoundrl.evaluation.variants import variant
from compoundrl.report.comparison import comparison_html
from compoundrl.settings.fields import sort_keywords
from compoundrl.settings.study import Settings

Candidates = str | Sequence[str] | Mapping[str, str | Agent]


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
        **options: A study's options, for all of the candidates.
    """
    chosen, reading = sort_keywords((read_config(config) if config else {}) | options, Settings, ReadOptions)
    shared, candidates = Settings(**chosen), _by_name(agents)
    require(config or shared.agent == Settings.agent, "compare takes no --agent. Put every one in --agents.")
    variants = [
        variant(one, shared) if isinstance(one, str) else replace(shared, agent=f"user:{name}")
        for name, one in candidates.items()
    ]
    features = dict.fromkeys(name for settings in variants for name in settings.features)
    studies = run_studies(
        read_prices(prices, features=tuple(features), **reading),
        variants,
        agents=[
            None if isinstance(one, str) else OwnAgent(one, f"The candidate {name}") for name, one in candidates.items()
        ],
        progress=progress,
        workers=workers,
        cluster=cluster,
    )
    return Comparison(ranked(dict(zip(candidates, studies, strict=True))))


def _by_name(agents: Candidates) -> Mapping[str, str | Agent]:
    if isinstance(agents, str):
        agents = [spec.strip() for spec in agents.split(",") if spec.strip()]
    require(len(agents), "--agents is empty. Name the candidates, as in --agents exact,eg.")
    if isinstance(agents, Mapping):
        return agents
    for place, spec in enumerate(agents):
        require(isinstance(spec, str), 'An agent of your own needs a name. Give agents={"mine": agent, ...}.')
        require(spec not in agents[:place], f"--agents names {spec} twice. Give each candidate once.")
    return {spec: spec for spec in agents}
