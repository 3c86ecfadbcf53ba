"""Operations written so that XLA makes quick code of them on a CPU. Each gives what its plain form does."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
from jax import Array
from jax.experimental.xla_metadata import set_xla_metadata


def uniform(key: Array, *shape: int, lowest: float = 0.0) -> Array:
    """`jax.random.uniform`'s numbers. Drawn on one axis, they compile several times as fast."""
    return jax.random.uniform(key, (math.prod(shape),), minval=lowest).reshape(shape)


@jax.custom_vjp
def product(rows: Array, weight: Array) -> Array:
    """`rows @ weight`."""
    return rows @ weight


def _product_slopes(kept: tuple[Array, Array], slope: Array) -> tuple[Array, Array]:
    """XLA sums over both operands' rows slowly. A barrier has it transpose the smaller first."""
    rows, weight = kept
    barrier = jax.lax.optimization_barrier
    if rows.shape[1] > slope.shape[1]:
        return slope @ weight.T, barrier(barrier(slope.T) @ rows).T
    return slope @ barrier(weight.T), barrier(rows.T) @ slope


product.defvjp(lambda rows, weight: (rows @ weight, (rows, weight)), _product_slopes)


def one_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` of arrays, which should hold no matrix product, as one kernel; and its gradient as another.

    XLA otherwise calls each operation in a loop on its own, unless the loop is very small. For a few dozen
    numbers a bar, those calls cost more than the arithmetic.
    """
    fused = jax.custom_vjp(partial(_call, function))
    fused.defvjp(partial(_call, partial(jax.vjp, function)), partial(_call, lambda pull, slopes: pull(slopes)))
    return fused


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    results = jax.jit(function)(*arguments)
    if jax.default_backend() != "cpu":
        return results
    return set_xla_metadata(results, xla_cpu_small_call="true", inlineable="false")
