import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from compoundrl.nn.kernels import one_kernel

RATES = np.random.default_rng(0).uniform(-0.1, 0.1, (20, 500)).astype(np.float32)


def compounded(rates):
    return jax.lax.scan(lambda wealth, rate: (wealth * (1 + rate), None), jnp.ones(500), rates)[0]


def test_one_kernel_gives_the_same_value_and_gradient():
    value, slopes = jax.jit(jax.value_and_grad(lambda rates: one_kernel(compounded)(rates).sum()))(RATES)
    wealth = (1 + RATES).prod(axis=0)
    assert value == pytest.approx(wealth.sum(), rel=1e-5)
    np.testing.assert_allclose(slopes, wealth / (1 + RATES), rtol=1e-5)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="only the CPU's compiler is asked")
def test_the_compiler_keeps_the_request():
    plain, fused = (jax.jit(one).lower(RATES).compile().as_text() for one in (compounded, one_kernel(compounded)))
    assert [bool(re.search(r' call\(.*inlineable="false"', text)) for text in (plain, fused)] == [False, True]
