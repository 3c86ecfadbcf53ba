"""The blog's trader, and each remedy in turn, on a market with a known optimum and on the user's prices."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from compoundrl.core.errors import require
from compoundrl.data.prices import Prices
from compoundrl.experiments.blog.settings import BlogSettings
from compoundrl.experiments.blog.seventy import best_growth, seventy
from compoundrl.experiments.blog.trial import ROUND, Ground, Trial, try_rung
from compoundrl.experiments.blog.variants import EPISODE, Rung, ladder
from compoundrl.experiments.reproduction import Reproduction
from compoundrl.markets.simulated import simulate
from compoundrl.settings.costs import Costs
from compoundrl.storage.record import strict

BARS, STRENGTH, VOLATILITY = 40_000, 0.15, 0.005


def run(prices: Prices | None, settings: BlogSettings, tell: Callable[[str], None] | None = None) -> Reproduction:
    """Climb the ladder on the simulated market and on `prices`; `tell` hears of each rung that ends."""
    seed, seeds, episodes, fee_bps = settings.seed, settings.seeds, settings.episodes, settings.fee_bps
    rungs = ladder(settings)
    costs = Costs(fee_bps=fee_bps, borrow_rate=0.0)
    market = simulate("trend", BARS, seed, strength=STRENGTH, volatility=VOLATILITY, fee_bps=fee_bps)
    # The simulated market knows each bar's true mean, so its growth is free of the luck of the path.
    grounds = {"simulated": replace(Ground.of(market.prices, costs), growth=market.growth)}
    if prices is not None:
        _require_usable(prices)
        grounds["file"] = Ground.of(prices, costs)

    def trials(rung: Rung) -> dict[str, Trial]:
        # Both markets in one thread, so that the second finds the rung compiled.
        found = {name: try_rung(rung, ground, episodes, seeds, seed) for name, ground in grounds.items()}
        if tell:
            tell(rung.name)
        return found

    jobs = [partial(trials, rung) for rung in rungs] + [partial(seventy, kind, seeds, seed) for kind in ("mlp", "lstm")]
    *tried, without, with_memory = Parallel(n_jobs=-1, backend="threading")(delayed(job)() for job in jobs)
    markets = {
        name: _market(ground) | {"rungs": [_row(rung, one[name]) for rung, one in zip(rungs, tried, strict=True)]}
        for name, ground in grounds.items()
    }
    markets["simulated"]["best"] = grounds["simulated"].growth(market.best[grounds["simulated"].split :])
    summary = {
        "settings": asdict(settings) | {"episodes": -(-episodes // ROUND) * ROUND},
        "symbol": None if prices is None else prices.symbols[0],
        "rungs": [asdict(rung) for rung in rungs],
        "markets": markets,
        "seventy": {"mlp": without, "lstm": with_memory, "best_growth": best_growth()},
    }
    return Reproduction(strict(summary), _tables(rungs, tried))


def _require_usable(prices: Prices) -> None:
    require(
        len(prices.symbols) == 1,
        f"The blog trades one asset, and this file has {', '.join(prices.symbols)}. Choose one with --symbols.",
    )
    require(
        len(prices) >= EPISODE,
        f"The file has {len(prices)} bars, and an episode alone has {EPISODE}. Give a longer file or a shorter --bar.",
    )


def _market(ground: Ground) -> dict[str, Any]:
    bars = len(ground.seen["prices"])
    held = ground.growth(np.ones((bars - ground.split, 1)))
    return {"bars": bars, "discount": ground.discount, "buy_and_hold": held}


def _row(rung: Rung, trial: Trial) -> dict[str, Any]:
    return {
        "name": rung.name,
        "growth": np.mean(trial.growth),
        "spread": np.std(trial.growth, ddof=1),
        "by_seed": trial.growth,
        "gradient_variance": np.median(trial.curves["gradient_variance"]),
        "dead_units": trial.dead_units,
        "stuck_seeds": trial.stuck_seeds,
    }


def _tables(rungs: list[Rung], tried: list[dict[str, Trial]]) -> dict[str, pd.DataFrame]:
    growth, curves = [], []
    for rung, trials in zip(rungs, tried, strict=True):
        for market, trial in trials.items():
            place = {"market": market, "rung": rung.name}
            growth.append(pd.DataFrame(place | {"seed": range(len(trial.growth)), "growth": trial.growth}))
            episodes = ROUND * np.arange(1, len(trial.curves["loss"]) + 1)
            curves.append(pd.DataFrame(place | {"episodes": episodes} | trial.curves))
    return {"growth": pd.concat(growth, ignore_index=True), "training": pd.concat(curves, ignore_index=True)}
