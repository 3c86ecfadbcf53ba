import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from compoundrl.books.history import History
from compoundrl.core.account import keep_books
from compoundrl.data.prices import Prices
from compoundrl.portfolio.band import orders_outside_band
from compoundrl.settings.study import Settings

START, BARS = 20, 300
LEVERED = Settings(fee_bps=5, short=True, max_leverage=2)


def history_of(close, settings):
    symbols = tuple(f"S{asset}" for asset in range(close.shape[1]))
    return History.of(Prices(time=pd.bdate_range("2020", periods=len(close)), symbols=symbols, close=close), settings)


def wandering(seed):
    """Prices, and targets that are often at the limit."""
    rng = np.random.default_rng(seed)
    targets = rng.normal(0, 0.02, (BARS - START, 8)).cumsum(axis=0) + 0.2
    targets /= np.maximum(abs(targets).sum(axis=1, keepdims=True) / 2, 1)
    return np.exp(rng.normal(0, 0.02, (BARS, 8)).cumsum(axis=0)), targets


@given(st.integers(0, 10**6))
def test_stretches_of_any_length_that_see_no_later_bar_give_the_same_orders(seed):
    close, targets = wandering(seed)
    history, state = history_of(close, LEVERED), {}
    parts = [
        orders_outside_band(targets[bars - START], history.observed(bars[-1] + 1), bars[0], LEVERED, state)
        for bars in np.split(np.arange(START, BARS), np.unique(np.random.default_rng(seed).integers(1, 280, 30)))
    ]
    np.testing.assert_array_equal(np.vstack(parts), orders_outside_band(targets, history, START, LEVERED, {}))


@given(st.integers(0, 10**6))
def test_the_account_stays_near_its_target_and_within_its_limit_on_few_orders(seed):
    close, targets = wandering(seed)
    orders = orders_outside_band(targets, history_of(close, LEVERED), START, LEVERED, {})
    held = keep_books(np.vstack([close[START:], close[-1:]]), orders).positions
    assert abs(held - targets).sum(axis=1).max() < np.cbrt(3 * 5e-4 * 2**2)
    assert abs(held[~np.isnan(orders).all(axis=1)]).sum(axis=1).max() <= 2 + 1e-9
    assert np.isnan(orders).mean() > 0.4


@pytest.mark.parametrize(("step", "is_ordered"), [(0.055, False), (0.06, True)])
def test_one_asset_has_the_band_of_the_cube_root_law(step, is_ordered):
    """Around a weight of a half, (6 × 0.0005 × 0.5² × 0.5²)^(1/3) is 0.057."""
    settings = Settings(fee_bps=5)
    history = history_of(np.ones((START + 2, 1)), settings)
    orders = orders_outside_band(np.array([[0.5 - step], [0.5]]), history, START, settings, {})
    assert np.isfinite(orders[1, 0]) == is_ordered


def test_an_account_that_cannot_borrow_orders_all_of_its_assets_or_none():
    close, targets = wandering(0)
    settings = Settings(fee_bps=5)
    ordered = np.isfinite(orders_outside_band(abs(targets) / 2, history_of(close, settings), START, settings, {}))
    assert set(ordered.sum(axis=1)) == {0, 8}


def test_a_small_holding_whose_prices_end_is_sold_at_once():
    close = np.ones((BARS, 2))
    close[100:, 1] = np.nan
    history = history_of(close, LEVERED)
    orders = orders_outside_band([1, 0.001] * history.live[START:], history, START, LEVERED, {})
    assert orders[history.live[START:, 1].argmin(), 1] == 0
