import numpy as np
import pytest

from compoundrl.core.errors import InputError
from compoundrl.settings.study import Settings


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("bet_fraction", 0),
        ("bet_fraction", 1.5),
        ("max_leverage", float("inf")),
        ("kelly_fraction", float("nan")),
        ("drawdown_limit", 30),
        ("cash_rate", 4),
        ("folds", 0),
        ("folds", 2.5),
        ("seeds", 10**9),
        ("seed", -1),
        ("objective", "compund"),
        ("short", "no"),
    ],
)
def test_an_absurd_value_is_refused_by_its_option(name, value):
    with pytest.raises(InputError, match="--" + name.replace("_", "-")):
        Settings(**{name: value})


def test_values_are_taken_as_python_users_give_them():
    assert Settings(features="a, b", seed=np.int64(3), fee_bps=2) == Settings(features=("a", "b"), seed=3, fee_bps=2.0)
    assert Settings(features=["a,b", "c"]).features == ("a", "b", "c")
