import pytest

from compoundrl.core.errors import InputError
from compoundrl.evaluation.variants import variant
from compoundrl.settings.study import Settings


def test_a_spec_changes_only_what_it_names():
    spec = "ppo:objective=simple:max-leverage=2:short:seeds=3:widths=8+4:features=vix+1:max_weight=none"
    assert variant(spec, Settings(fee_bps=9, max_weight=0.5)) == Settings(
        agent="ppo",
        objective="simple",
        max_leverage=2,
        short=True,
        seeds=3,
        widths=(8, 4),
        features=("vix", "1"),
        fee_bps=9,
    )
    assert variant("eg:short=false:features=", Settings(short=True, features=("a",))) == Settings(agent="eg")


@pytest.mark.parametrize(
    ("spec", "remedy"),
    [
        ("exact:objective=best", "one of compound, simple"),
        ("ppo:reward=fame", "one of market-value"),
        ("exact:seeds=1.5", "a whole number"),
        ("exact:seeds=0", "from 1 to 64"),
        ("exact:widths=a", "a whole number"),
        ("exact:short=maybe", "true or false"),
        ("exact:seeds", "Write seeds=VALUE"),
        ("exact:colour=red", "no option 'colour'"),
        ("exact:fee-bps=0", "Give it once, as --fee-bps"),
        ("exact:folds=2", "Give it once, as --folds"),
    ],
)
def test_a_bad_spec_is_named_with_its_remedy(spec, remedy):
    with pytest.raises(InputError, match=f"In --agents {spec}: .*{remedy}"):
        variant(spec, Settings())
