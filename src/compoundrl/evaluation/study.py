"""The walk-forward study: learn from each fold's past, trade the fold, and judge the whole."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from compoundrl.agents.agent import State
from compoundrl.core.kelly import kelly_weights
from compoundrl.data.prices import Prices
from compoundrl.evaluation.backtest import backtest
from compoundrl.evaluation.baselines import buy_and_hold, uniform
from compoundrl.evaluation.fitting import Fitted, cores, fit_all
from compoundrl.evaluation.job import Job, digest
from compoundrl.evaluation.policy import Policy
from compoundrl.evaluation.price_steps import at_half_a_step, coarse_notes, stepped_assets
from compoundrl.evaluation.result import Study, growth_by_fold
from compoundrl.evaluation.strategy import Strategy
from compoundrl.evaluation.verdict import judge
from compoundrl.markets.history import History
from compoundrl.markets.venue import Venue


def run_studies(
    prices: Prices,
    strategies: Sequence[Strategy],
    *,
    progress: Callable[[float], None] | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    keep_fits: bool = False,
) -> list[Study]:
    """One study for each of `strategies`, with all of their fits sharing the threads or the Dask `cluster`.

    `progress` hears the share done. With `keep_fits` the finished fits stay, for the caller to forget once the
    studies are safe.
    """
    data_hash = digest(prices)
    jobs = [Job.of(prices, data_hash, strategy) for strategy in strategies]
    # Threads go to folds. BLAS on one thread also sums in one order, whatever the machine's cores.
    with threadpool_limits(1, "blas"):
        histories = {job.history_key: job for job in jobs}
        built = {key: History.of(prices, job.settings, job.settings.features) for key, job in histories.items()}
        fitted = fit_all(jobs, built, progress, workers, cluster)
        studies = [_judged(job, built[job.history_key], done, workers) for job, done in zip(jobs, fitted, strict=True)]
    for job in () if keep_fits else jobs:
        job.forget_fits()
    return studies


def _judged(job: Job, history: History, fitted: Fitted, workers: int | None) -> Study:
    *policies, final = fitted.policies
    prices, settings = job.prices, job.settings
    venue = Venue.of(prices, settings)
    run = partial(backtest, prices, costs=settings, venue=venue)

    def growth_alone(seed: int) -> list[float]:
        alone = [replace(policy, fit=policy.fit.alone(seed)) for policy in policies]
        return growth_by_fold(run(_walk(job, history, alone)), job.folds)

    positions = _walk(job, history, policies)
    with ThreadPoolExecutor(workers or cores()) as threads:
        seed_growth = list(threads.map(growth_alone, range(max(policy.fit.seeds for policy in policies))))
    strategy, delayed = run(positions), run(positions, late=True)
    steps = stepped_assets(strategy)
    coarse = at_half_a_step(strategy, steps)
    stepped = run(positions, venue=coarse) if coarse else None
    held = dict(_baselines(job, history, policies))
    baselines = {name: run(weights) for name, weights in held.items()}
    ceiling = None
    if history.assets > 1:
        best = kelly_weights(strategy.price_returns, None, settings.limits)
        ceiling = run(np.broadcast_to(best, positions.shape))
    settled = np.allclose(positions, held["constant"] * settings.kelly_fraction)
    return Study(
        prices=prices,
        data_hash=job.data_hash,
        settings=settings,
        options=job.strategy.options,
        features=history.features,
        folds=job.folds,
        policies=policies,
        final=final,
        positions=positions,
        strategy=strategy,
        delayed=delayed,
        stepped=stepped,
        doubts=coarse_notes(strategy, steps),
        baselines=baselines,
        ceiling=ceiling,
        seed_growth=seed_growth,
        verdict=judge(strategy, delayed, stepped, baselines, settled),
        device=fitted.device,
    )


def _walk(job: Job, history: History, policies: Sequence[Policy]) -> NDArray:
    """Each fold's decisions, with the holding and the agent's state carried from one fold into the next."""
    first, agent = job.folds[0].start, job.strategy.agent
    positions, state = np.empty((len(history) - first, history.assets)), State()
    for bars, policy in zip(job.folds, policies, strict=True):
        held = history.cut(slice(first, bars.start)).last_held(positions[: bars.start - first])
        seen = history.observed(bars.stop)
        positions[bars.start - first : bars.stop - first] = policy.decide(
            agent, seen, bars.start, held, job.settings, state
        )
    positions[0] = np.nan_to_num(positions[0])  # every run starts on this bar, in cash
    return positions


def _baselines(job: Job, history: History, policies: Sequence[Policy]) -> Iterator[tuple[str, NDArray]]:
    first = job.folds[0].start
    yield "cash", np.zeros(history.live[first:].shape)
    yield "buy_and_hold", buy_and_hold(history.live, first)
    if history.assets > 1:
        yield "uniform", uniform(history.live, first)
    constant = np.repeat([policy.constant for policy in policies], [len(bars) for bars in job.folds], axis=0)
    yield "constant", constant * history.live[first:]
