import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from compoundrl.core import compounding
from compoundrl.core.errors import InputError

RETURNS = st.lists(st.floats(-0.95, 3), min_size=1, max_size=30)


def test_wheel_b_compounds_to_the_papers_74_million():
    mean = compounding.geometric_mean([-0.5, 0, 0, 0.5, 0.5, 1])
    assert mean == pytest.approx(0.1447142, abs=1e-7)
    assert 100 * (1 + mean) ** 100 == pytest.approx(74_081_307, abs=1)


def test_one_total_loss_is_never_made_up():
    assert compounding.geometric_mean([-1, 0, 0, 1, 1, 2]) == -1
    assert compounding.compound_return([2, -1, 2]) == 0
    assert compounding.compound_return([2, -1], discount=0) == pytest.approx(3)


@given(RETURNS, st.floats(0.01, 1), st.floats(0, 1))
def test_the_discounted_compound_return_is_equation_7(returns, f, discount):
    product = math.prod((1 + f * r) ** discount**k for k, r in enumerate(returns))
    assert compounding.compound_return(returns, f, discount) == pytest.approx(product)
    assert compounding.log_compound_return(returns, f, discount) == pytest.approx(math.log(product), abs=1e-9)
    assert np.prod(1 + compounding.double_exponential_discount(returns, f, discount)) == pytest.approx(product)


def test_the_returns_of_prices_compound_to_last_over_first():
    returns = compounding.simple_returns([100, 110, 99, 118.8])
    assert returns == pytest.approx([0.1, -0.1, 0.2])
    assert compounding.compound_return(returns) == pytest.approx(1.188)


@pytest.mark.parametrize("arguments", [([],), ([np.nan],), ([0.1], 0), ([0.1], 1.5), ([0.1], 1, 2)])
def test_impossible_input_is_refused(arguments):
    with pytest.raises(InputError):
        compounding.compound_return(*arguments)
