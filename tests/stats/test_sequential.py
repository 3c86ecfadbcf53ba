import numpy as np
import pytest

from compoundrl.stats.sequential import LEVEL, Expectation


def alarms(mean_live, trials=200):
    rng = np.random.default_rng(0)
    backtests, lives = (mean + 0.01 * rng.standard_t(4, (trials, 2000)) / 2**0.5 for mean in (0.002, mean_live))
    return [Expectation.of(backtest).p_values(live) <= LEVEL for backtest, live in zip(backtests, lives, strict=True)]


def test_looking_every_day_seldom_raises_a_false_alarm():
    assert np.mean([days.any() for days in alarms(0.002)]) <= LEVEL


def test_a_dead_edge_is_noticed_and_stays_noticed():
    found = np.array(alarms(0.0))
    assert found[:, 500].mean() > 0.8
    assert (np.diff(found.astype(int)) >= 0).all()


def test_the_band_holds_equity_nine_times_in_ten():
    returns = np.expm1(np.random.default_rng(0).normal(0.001, 0.01, (1000, 2, 500)))
    inside = [
        (band := Expectation.of(past).band(500))[0, -1] < np.prod(1 + live) < band[2, -1] for past, live in returns
    ]
    assert np.mean(inside) == pytest.approx(0.9, abs=0.03)
