import numpy as np
import pytest

import compoundrl as crl
from compoundrl.core.errors import InputError
from compoundrl.markets import simulate

KINDS = ["trend", "reversion", "time-of-day", "regimes", "column", "interaction", "rotation"]


def market(kind, **options):
    return simulate(kind, 30_000, strength=0.2, volatility=0.01, assets=3 if kind == "rotation" else 1, **options)


@pytest.mark.parametrize("kind", KINDS)
def test_the_best_policy_earns_in_the_books_what_is_expected_of_it(kind):
    drawn = market(kind)
    equity = crl.backtest(drawn.prices, drawn.best).equity.to_numpy()
    rewards = np.diff(np.log(equity))
    assert rewards.mean() == pytest.approx(drawn.growth(drawn.best), abs=3.5 * rewards.std() / len(rewards) ** 0.5)
    assert drawn.growth(drawn.best) > drawn.growth(drawn.constant)
    assert (drawn.gain_share(drawn.best), drawn.gain_share(drawn.constant)) == pytest.approx((1, 0))


def test_without_fees_the_best_policy_is_kellys():
    drawn = simulate("trend", 20_000, strength=0.03, volatility=0.06, fee_bps=0)
    assert drawn.gain_share((drawn.process.mean / drawn.process.variance).clip(0, 1)) == pytest.approx(1, abs=0.01)


def test_no_threshold_rule_beats_the_best_policy_with_fees():
    drawn = simulate("trend", 30_000, strength=0.08, volatility=0.003)
    mean = drawn.process.mean[:, 0]
    for threshold in (0, 5e-5, 1e-4, 2e-4, 4e-4):
        last = np.maximum.accumulate(np.arange(len(mean)) * (abs(mean) > threshold))
        assert drawn.gain_share(mean[last] > 0) < 1.01


def test_another_path_is_fresh_prices_under_the_same_law():
    one, other = market("time-of-day"), market("time-of-day", path=1)
    np.testing.assert_array_equal(one.process.mean, other.process.mean)
    assert not np.allclose(one.prices.close, other.prices.close)


@pytest.mark.parametrize("options", [{"bars": 0}, {"seed": -1}, {"volatility": 0.9}, {"strength": float("nan")}])
def test_a_market_that_cannot_exist_is_refused(options):
    with pytest.raises(InputError):
        simulate("trend", **{"bars": 500} | options)
