import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from compoundrl import InputError, read_prices
from compoundrl.data.features import Columns, Scaler, compute_features
from compoundrl.data.folds import walk_forward


def bars(seed, count=300):
    rng = np.random.default_rng(seed)
    open_, close = np.exp(rng.normal(0, 0.01, 2 * count).cumsum()).reshape(-1, 2).T
    high, low = np.maximum(open_, close) * 1.001, np.minimum(open_, close) / 1.002
    own = np.where(rng.random(count) < 0.2, np.nan, rng.normal(size=count))
    columns = {
        "open": open_,
        "high": high,
        "low": low,
        "close": close,
        "volume": rng.integers(0, 99, count),
        "Own": own,
    }
    return pd.DataFrame(columns, pd.date_range("2024-01-01", periods=count, freq="h"))


def features(frame):
    return compute_features(read_prices(frame, splits="accept"), ["own"])[:]


@given(st.integers(0, 1000), st.integers(20, 298))
def test_no_feature_knows_a_later_bar(seed, bar):
    frame = bars(seed)
    changed = pd.concat([frame[: bar + 1], bars(seed + 1)[bar + 1 :]])
    for other in (changed, frame[: bar + 1]):
        np.testing.assert_array_equal(features(other)[: bar + 1], features(frame)[: bar + 1])


def test_features_do_not_depend_on_the_unit_of_price_or_volume():
    frame = bars(0)
    assert features(frame * [1e-9, 1e-9, 1e-9, 1e-9, 1e6, 1]) == pytest.approx(features(frame), abs=1e-4, nan_ok=True)


def test_flat_prices_without_volume_have_finite_features():
    flat = read_prices(bars(0, 50).assign(open=100, high=100, low=100, close=100, volume=0))
    assert np.isfinite(compute_features(flat)[:]).all()


def test_a_policy_refuses_prices_without_the_columns_that_it_learned_from():
    wanted = compute_features(read_prices(bars(0))).names
    with pytest.raises(InputError, match="volume"):
        compute_features(read_prices(bars(0).drop(columns="volume")), wanted=wanted)


def test_the_scaler_knows_only_the_training_values():
    scaler = Scaler.fit(np.array([[1.0, 7], [2, 7], [3, 7], [np.nan, 7]]))
    assert Scaler.restore(scaler.tensors())(np.array([[10.0, 9], [np.nan, 7], [2.5, 7]])).tolist() == [
        [8, 0],
        [0, 0],
        [0.5, 0],
    ]


def test_folds_cover_the_later_half_and_keep_ticks_of_one_stamp_together():
    assert walk_forward(pd.RangeIndex(200), 2) == [range(100, 150), range(150, 200)]
    assert walk_forward(pd.Index(np.arange(200) // 7), 2) == [range(98, 147), range(147, 200)]


def test_too_few_rows_are_counted():
    with pytest.raises(InputError, match=r"There are 30 rows .* at least 100"):
        walk_forward(pd.RangeIndex(30), 5)


@given(st.integers(0, 10**6))
def test_a_blank_in_a_column_repeats_the_value_before_it_in_any_cut(seed):
    rng = np.random.default_rng(seed)
    tables = rng.choice([1, 2, 3, np.nan, np.inf], (2, 300, 3))
    expected = np.dstack([pd.DataFrame(table).replace(np.inf, np.nan).ffill() for table in tables])
    cut, bars = slice(int(rng.integers(100)), -int(rng.integers(1, 100))), rng.integers(50, size=5)
    found = Columns.of([*tables], 300, 3).cut(cut).cut(slice(1, None))
    for index in (bars, slice(None, None, 7), -1):
        np.testing.assert_array_equal(found[index], expected[cut][1:][index])
