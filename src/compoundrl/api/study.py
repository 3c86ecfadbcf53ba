"""`compoundrl.study`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from compoundrl.agents.agent import Agent
from compoundrl.api.config import read_config
from compoundrl.api.result import Result
from compoundrl.api.saving import check_folder
from compoundrl.core.choices import sort_keywords
from compoundrl.core.errors import require
from compoundrl.core.settings import Settings
from compoundrl.data.options import ReadOptions
from compoundrl.data.reader import read_prices
from compoundrl.evaluation.study import run_study


def study(
    prices: Any,
    *,
    out: str | Path | None = None,
    config: str | Path | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    progress: Callable[[float], None] | None = None,
    **options: Any,
) -> Result:
    """Train on each fold's past, trade the later half of `prices` out of sample, and judge the result.

    Args:
        prices: Anything that `read_prices` takes.
        out: A folder to save the study in.
        config: A TOML file of options, or a saved study's folder, to run it again. Keywords win over it.
        workers: Threads to fit on. Default: one a core.
        cluster: The address of a Dask scheduler to fit on.
        progress: Hears the share of the training that is done.
        **options: The command's options, such as `fee_bps` and `features`. `agent` may also be an object of
            the user's with `fit` and `decide`: see `Agent`.
    """
    chosen, reading = sort_keywords((read_config(config) if config else {}) | options, Settings, ReadOptions)
    own: Agent | None = None
    if not isinstance(chosen.get("agent", ""), str):
        own = chosen["agent"]
        require(
            hasattr(own, "fit") and hasattr(own, "decide"),
            "An agent is a name, or an object with fit and decide.",
        )
        chosen["agent"] = f"user:{getattr(own, '__name__', type(own).__name__)}"
    settings = Settings(**chosen)
    if out is not None:
        check_folder(Path(out).expanduser())
    prices = read_prices(prices, features=settings.features, **reading)
    result = Result.of(
        run_study(prices, settings, agent=own, progress=progress, workers=workers, cluster=cluster),
        reading,
        own,
    )
    if out is not None:
        result.save(out)
    return result
