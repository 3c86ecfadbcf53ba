"""Loops of many tiny operations, compiled as one kernel.

On a CPU, XLA calls each operation in a loop on its own, unless the loop is very small. For a few dozen numbers a
bar, those calls cost more than the arithmetic.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
from jax.experimental.xla_metadata import set_xla_metadata


def one_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` of arrays, which may hold no matrix product, as one kernel; and its gradient as another."""
    fused = jax.custom_vjp(partial(_call, function))
    fused.defvjp(partial(_call, partial(jax.vjp, function)), partial(_call, lambda pull, slopes: pull(slopes)))
    return fused


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    results = jax.jit(function)(*arguments)
    if jax.default_backend() != "cpu":
        return results
    return set_xla_metadata(results, xla_cpu_small_call="true", inlineable="false")
