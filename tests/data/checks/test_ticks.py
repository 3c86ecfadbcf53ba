import numpy as np
import pandas as pd
import pytest

import compoundrl as crl
from compoundrl.data.checks.ticks import implied_fees


def fees(close):
    found = implied_fees(crl.read_prices(pd.DataFrame({"close": close})))
    return np.zeros(len(close)) if found is None else found[:, 0]


@pytest.fixture
def level(random):
    """A price near 20 that moves by 1% a bar."""
    return 20 * np.exp(
        0.1 * pd.Series(random.normal(0, 10, 4000)).ewm(alpha=0.01, adjust=False).mean().to_numpy()[1000:]
    )


@pytest.mark.parametrize("drift", [0, 1e-9, 2e-4])
def test_half_a_tick_shows_however_the_prices_were_rescaled(level, drift):
    close = np.round(level * 8) / 8
    found = fees(3.7 * close * (1 + drift) ** np.arange(3000))
    assert np.median(found * close) == pytest.approx(1 / 16, rel=0.12)


def test_half_the_bounce_shows(level, random):
    assert np.median(fees(level * (1 + 0.008 * random.choice([-1, 1], 3000)))) == pytest.approx(0.008, rel=0.12)


def test_a_slight_bounce_is_charged_where_orders_would_fill_at_it(random):
    close = np.exp(random.normal(0, 0.01, 8000).cumsum()) * (1 + 0.004 * random.choice([-1, 1], 8000))
    found = implied_fees(crl.read_prices(pd.DataFrame({"open": np.r_[1, close[:-1]], "close": close})))
    assert np.quantile(found[4000:], [0.05, 0.95]) == pytest.approx(0.004, rel=0.25)


def test_the_rounding_of_steady_growth_is_no_bounce():
    assert not fees((100 * 1.01 ** np.arange(500)).round(4)).any()


def test_holidays_fine_ticks_and_reversion_show_no_cost(level, random):
    assert not fees(pd.Series(level).mask(np.arange(3000) % 7 > 4).ffill()).any()
    assert not fees(level.round(2)).any()
    assert not fees(np.exp(pd.Series(random.normal(0, 0.03, 3000)).ewm(alpha=0.4).mean())).any()


def test_later_prices_do_not_change_earlier_fees(level):
    close = np.round(level * 8) / 8
    np.testing.assert_array_equal(fees(np.r_[close[:1000], level[1000:]])[:1000], fees(close)[:1000])


def test_the_tick_is_charged_unless_a_fee_is_named(level, held):
    frame = pd.DataFrame({"close": np.round(level * 8) / 8})
    free = held(frame, 500)
    assert 1 - held(frame, 500, fee_bps=None) / free == pytest.approx(1 / 16 / level[500], rel=0.2)
    assert 1 - held(frame, 500, fee_bps=5) / free == pytest.approx(5e-4)
    assert 1 - held(frame, 500, fee_bps=None, asset_fee_bps={"asset": 2}) / free == pytest.approx(2e-4)
