"""Where training runs. Deciding always runs on the CPU, so that a saved policy gives the same orders anywhere.

A loop over bars or steps is slow on a GPU, and many seeds at once are quick. Imports JAX only to look for one.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal, TypeAlias

from compoundrl.core.errors import require

Device: TypeAlias = Literal["auto", "cpu", "gpu"]
MANY_SEEDS = 32
"""From this many, an H100 was two to three times as quick as eight cores. With four seeds it was no quicker."""
OURS = "COMPOUNDRL_SET_PLATFORMS"
"""Marks a JAX_PLATFORMS that is not the user's own."""


@dataclass
class Request:
    """The device that the user asked for, and the one that training then used."""

    asked: Device
    used: str = "cpu"


_request: ContextVar[Request | None] = ContextVar("device", default=None)


@contextmanager
def asking_for(device: Device) -> Iterator[Request]:
    """Within this, and in this thread, training heeds `device`."""
    token = _request.set(request := Request(device))
    try:
        yield request
    finally:
        _request.reset(token)


def may_use_gpu(device: Device, seeds: int) -> bool:
    """Whether so many seeds go to a GPU, if there is one and their work suits it."""
    return device == "gpu" or (device == "auto" and seeds >= MANY_SEEDS)


def training_platform(seeds: int) -> str:
    """`gpu` or `cpu`, for so many seeds that gain from being one batch."""
    request = _request.get()
    if not request or not may_use_gpu(request.asked, seeds):
        return "cpu"
    import jax

    found = jax.default_backend() == "gpu"
    require(
        found or request.asked == "auto",
        "--device is gpu, but JAX finds none. Install compoundrl[cuda], or leave --device out.",
    )
    request.used = "gpu" if found else "cpu"
    return request.used


def start_cpu_alone() -> None:
    """For the command line, whose process is ours: merely starting CUDA takes seconds."""
    if "JAX_PLATFORMS" not in os.environ:
        os.environ.update({"JAX_PLATFORMS": "cpu", OURS: "1"})


def start_gpu_too() -> None:
    """Undo `start_cpu_alone`, before JAX has run anything."""
    if os.environ.pop(OURS, None):
        import jax

        jax.config.update("jax_platforms", None)
