"""The walk-forward study: learn from each fold's past, trade the fold, and judge the whole."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from compoundrl.agents.agent import State
from compoundrl.evaluation.backtest import Backtest
from compoundrl.evaluation.judging.benchmark import Benchmark
from compoundrl.evaluation.judging.leaks import objection
from compoundrl.evaluation.judging.testbed import Testbed
from compoundrl.evaluation.pacing import paced
from compoundrl.evaluation.walk_forward.fitting import Fitted, cores, fit_all
from compoundrl.evaluation.walk_forward.job import Job
from compoundrl.evaluation.walk_forward.policy import Policy
from compoundrl.evaluation.walk_forward.result import Study, growth_by_fold
from compoundrl.evaluation.walk_forward.strategy import Strategy
from compoundrl.markets.history import History


def run_study(
    job: Job,
    benchmark: Benchmark | None = None,
    progress: Callable[[float], None] | None = None,
    workers: int | None = None,
    cluster: str | None = None,
) -> Study:
    """Fit on threads or on the Dask `cluster`, and judge. The fits are kept until the caller has `job` forget them."""
    # Threads go to folds. BLAS on one thread also sums in one order, whatever the machine's cores.
    with threadpool_limits(1, "blas"):
        history = History.of(job.prices, job.settings, job.settings.features)
        [fitted] = fit_all([job], {job.history_key: history}, progress, workers, cluster)
        return _studied(job, history, fitted, benchmark, workers)


def _studied(job: Job, history: History, fitted: Fitted, benchmark: Benchmark | None, workers: int | None) -> Study:
    *policies, final = fitted.policies
    bed = Testbed(job.prices, job.settings, job.folds, history, benchmark, [policy.constant for policy in policies])

    def run(policies: Sequence[Policy]) -> Backtest:
        return bed.run(walk(job.strategy, history, job.folds, policies))

    def growth_alone(seed: int) -> list[float]:
        return growth_by_fold(run([replace(policy, fit=policy.fit.alone(seed)) for policy in policies]), job.folds)

    with ThreadPoolExecutor(cores(workers)) as threads:
        seed_growth = list(threads.map(growth_alone, range(max((one.fit.seeds for one in policies), default=0))))
    traded = run(policies or [final])
    return Study(
        **vars(bed.judge(traded, objection(traded) if job.strategy.may_leak else "")),
        data_hash=job.data_hash,
        options=job.strategy.options,
        code=job.strategy.code,
        history=history,
        policies=policies or [replace(final, constant=constant) for constant in bed.constants],
        final=final,
        breakdown=final.explain(job.strategy.agent, history.observed(len(history)), job.settings, State()),
        seed_growth=seed_growth,
        device=fitted.device,
    )


def walk(strategy: Strategy, history: History, folds: list[range], policies: Sequence[Policy]) -> NDArray:
    """Each fold's decisions, with the holding and the agent's state carried from one policy to the next.

    A rule's one policy decides all of the folds at once.
    """
    first, agent = folds[0].start, strategy.agent
    positions, state = np.empty((len(history) - first, history.assets)), State()
    held = np.zeros(history.assets)
    turns = [turn for bars, one in zip(folds, policies, strict=False) for turn in ((bars.start, one), *one.refits)]
    for (start, policy), stop in zip(turns, [*(bar for bar, _ in turns[1:]), len(history)], strict=True):
        if start > first:
            held = history.cut(slice(first, start)).last_held(positions[: start - first])
        seen = history.observed(stop)
        positions[start - first : stop - first] = policy.decide(agent, seen, start, held, strategy.settings, state)
    positions[0, np.isnan(positions[0])] = 0  # every run starts on this bar, in cash
    return paced(positions, history.observed(len(history)), first, strategy.settings)
