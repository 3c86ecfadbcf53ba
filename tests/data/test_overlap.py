from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from compoundrl.data.archive import prices_bytes, prices_from
from compoundrl.data.overlap import Overlap
from compoundrl.data.prices import Prices

DAYS = pd.bdate_range("2024-01-01", periods=100)
CLOSE = (40 * np.exp(np.random.default_rng(0).normal(0, 0.01, (100, 2)).cumsum(axis=0))).round(2)
WHOLE = Prices(time=DAYS, symbols=("A", "B"), close=CLOSE, open=(CLOSE * 0.999).round(2))


def scaled(before, factor):
    factors = np.where(np.arange(100)[:, None] < before, [factor, 1], 1)
    return replace(WHOLE, close=(CLOSE * factors).round(2), open=(WHOLE.open * factors).round(2))


@given(st.integers(0, 78), st.integers(1, 99), st.sampled_from([1, 0.995, 0.95, 0.5, 0.1, 10]))
def test_a_readjusted_file_continues_the_history_on_its_own_scale(first, ex_date, factor):
    assume(ex_date != first + 1)  # one close alone may as well be revised
    new = scaled(ex_date, factor)
    overlap = Overlap(WHOLE[:80], new[first:])
    assert list(overlap.changes()) == []
    joined = overlap.joined()
    assert joined.time.equals(DAYS)
    np.testing.assert_allclose(joined.close[80:], new.close[80:])
    np.testing.assert_allclose(joined.close[first:80], new.close[first:80], atol=0.012)  # the rounding of two files
    events = {kind: table[~np.isnan(table)].tolist() for kind, table in joined.events.items()}
    if factor == 1 or ex_date <= first:
        assert not events
    elif 0.9 < factor < 1:
        assert events == {"dividend": [pytest.approx((1 - factor) * CLOSE[min(ex_date, 80) - 1, 0], abs=0.011)]}
    else:
        assert events == {"split": [1 / factor]}
    np.testing.assert_array_equal(joined.traded_close[:80], CLOSE[:80])
    np.testing.assert_allclose(joined.close[:first] / joined.close[first], CLOSE[:first] / CLOSE[first])


@given(st.integers(1, 79), st.sampled_from([0.5, 0.99, 1.01, 3]), st.sampled_from(["open", "close"]))
def test_one_changed_price_is_named(bar, factor, field):
    table = getattr(WHOLE, field).copy()
    table[bar, 1] *= factor
    assert f"the {field} of B at 2024" in next(Overlap(WHOLE[:80], replace(WHOLE, **{field: table})).changes())


def test_a_bar_that_is_gone_or_new_is_named():
    fewer = WHOLE.taken(np.arange(100) != 7)
    assert list(Overlap(WHOLE, fewer).changes()) == ["the bar of 2024-01-10 is gone"]
    assert list(Overlap(fewer, WHOLE).changes()) == ["there is a new bar at 2024-01-10"]


@pytest.mark.parametrize(("first", "continues"), [(70, True), (80, True), (81, False)])
def test_a_file_continues_unless_a_bar_may_be_missing(first, continues):
    assert Overlap(WHOLE[:80], WHOLE[first:]).continues == continues  # bar 79 is a Friday


@pytest.mark.parametrize("time", [DAYS, DAYS.tz_localize("UTC"), pd.RangeIndex(100)])
def test_saved_prices_come_back_exactly(time):
    prices = replace(WHOLE, time=time, columns={"z/1": CLOSE * 2, "a": CLOSE}, stale=0 * CLOSE)
    back = prices_from(prices_bytes(prices))
    assert back.to_frame().equals(prices.to_frame())
    assert back.stale is not None
