"""Running every fold's fit: on threads, or on a Dask cluster."""

import os
import sys
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import dataclass
from threading import Event

from compoundrl.core.errors import require
from compoundrl.evaluation.job import Job, Task
from compoundrl.evaluation.policy import Policy
from compoundrl.markets.history import History
from compoundrl.progress import listener


@dataclass(frozen=True)
class Fitted:
    """A job's policies, one a fold and then the final one."""

    policies: list[Policy]
    device: str


def fit_all(
    jobs: Sequence[Job],
    histories: Mapping[str, History],
    progress: Callable[[float], None] | None,
    workers: int | None,
    cluster: str | None,
) -> list[Fitted]:
    """Every job's policies. Those that an interrupted run finished are not fitted again."""
    require(
        workers is None or 1 <= workers <= 1024,
        f"--workers is {workers}. Give a whole number from 1 to 1024.",
    )
    policies = {(job, bar): job.finished_fit(bar) for job in jobs for bar in job.bars}
    shares = {task: float(policy is not None) for task, policy in policies.items()}
    # The longest first, so that no thread is left alone with it at the end.
    tasks = sorted((task for task, policy in policies.items() if policy is None), key=lambda task: -task[1])

    def advance(task: Task, share: float) -> None:
        shares[task] = max(shares[task], share)
        if progress:
            progress(sum(shares.values()) / len(shares))

    if cluster and tasks:
        from compoundrl.evaluation.cluster import on_cluster

        finished = on_cluster(tasks, cluster)
    else:
        finished = _on_threads(tasks, histories, advance, workers or cores())
    with closing(finished):
        for (job, bar), policy in finished:
            policies[job, bar] = policy
            job.keep_fit(bar, policy)
            advance((job, bar), 1.0)
    device = "cluster" if cluster else local_device()
    return [Fitted([kept for bar in job.bars if (kept := policies[job, bar])], device) for job in jobs]


def _on_threads(
    tasks: Sequence[Task],
    histories: Mapping[str, History],
    advance: Callable[[Task, float], None],
    workers: int,
) -> Generator[tuple[Task, Policy]]:
    stopped = Event()

    def learn(job: Job, bar: int) -> Policy:
        def hear(share: float) -> None:
            if stopped.is_set():
                raise CancelledError
            advance((job, bar), share)

        listener.set(hear)
        return Policy.learn(job.strategy.agent, histories[job.history_key], bar, job.settings)

    threads = ThreadPoolExecutor(workers)
    try:
        running = {threads.submit(learn, *task): task for task in tasks}
        for future in as_completed(running):
            yield running[future], future.result()
    finally:
        stopped.set()
        threads.shutdown(cancel_futures=True)


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def local_device() -> str:
    """JAX's, if any fit has needed JAX."""
    jax = sys.modules.get("jax")
    return jax.devices()[0].device_kind if jax else "cpu"
