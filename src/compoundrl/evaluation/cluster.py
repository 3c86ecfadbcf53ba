"""The same fits on a Dask cluster."""

import warnings
from collections.abc import Generator, Sequence
from inspect import ismodule

from threadpoolctl import threadpool_limits

from compoundrl.agents.agent import Agent, agent_named
from compoundrl.core.errors import InputError
from compoundrl.core.settings import Settings
from compoundrl.data.prices import Prices
from compoundrl.evaluation.job import Job
from compoundrl.evaluation.policy import Policy
from compoundrl.markets.history import History

PATIENCE = 3
"""Seconds to wait for the scheduler; ten times that for its first worker."""


def on_cluster(tasks: Sequence[tuple[Job, int]], address: str) -> Generator[tuple[tuple[Job, int], Policy]]:
    """Each task's policy as it is finished. The tasks share their prices."""
    try:
        import distributed
    except ImportError:
        raise InputError("--cluster needs Dask. Install compoundrl with its `cluster` extra.") from None
    try:
        client = distributed.Client(address, timeout=PATIENCE, set_as_default=False)
    except (OSError, ValueError, AssertionError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Start one, or correct --cluster."
        ) from None
    with client, warnings.catch_warnings():
        try:
            client.wait_for_workers(1, timeout=10 * PATIENCE)
        except TimeoutError:
            raise InputError(f"The scheduler at {address} has no workers. Start one: dask worker {address}") from None
        # Scattered data dies with its worker. As a task the prices are sent once, and the scheduler has them.
        warnings.filterwarnings("ignore", "Sending large graph")
        prices = {job.data_hash: job.prices for job, _ in tasks}
        sent = {key: client.submit(_same, [table], key=f"prices-{key}") for key, table in prices.items()}
        jobs = {job.history_key: job for job, _ in tasks}
        histories = {
            key: client.submit(_history, sent[job.data_hash], job.settings, pure=False) for key, job in jobs.items()
        }
        running = {
            client.submit(
                _learn,
                None if ismodule(job.agent) else job.agent,
                histories[job.history_key],
                bar,
                job.settings,
                pure=False,
            ): (job, bar)
            for job, bar in tasks
        }
        for future in distributed.as_completed(running, loop=client.loop):
            yield running[future], future.result()


def _same(wrapped: list[Prices]) -> Prices:
    return wrapped[0]


def _history(prices: Prices, settings: Settings) -> History:
    return History.of(prices, settings, settings.features)


def _learn(agent: Agent | None, history: History, bar: int, settings: Settings) -> Policy:
    threadpool_limits(1, "blas")
    return Policy.learn(agent or agent_named(settings.agent), history, bar, settings)
